#include "ops/reductions/lines.h"

#include "ops/data/convert.h"
#include "ops/data/strided.h"
#include "runtime/platform/pool.h"

enum { ARRAYS_PER_WORKER = 4 };

struct job {
    const struct call *call;
    line_task *task;
    struct around_axis x;
    int64_t out_length;
    union number *scratch;
};

static tg_dtype wide_dtype(tg_dtype dtype) { return dtype_in(dtype, FLOAT_DTYPES) ? TG_FLOAT64 : TG_INT64; }

static void view_line(struct strided *view, tg_dtype dtype, int64_t line, int64_t length, int64_t inner)
{
    start_view(view, dtype);
    add_view_axis(view, length, inner);
    view->start = line / inner * length * inner + line % inner;
}

static void run_lines(void *context, int64_t begin, int64_t end, int worker)
{
    const struct job *job = context;
    const struct call *call = job->call;
    const struct value *out = call->out;
    tg_dtype dtype = call->in[0]->dtype;
    int64_t length = job->x.length, inner = job->x.inner;
    union number *room = job->scratch + length * worker * ARRAYS_PER_WORKER;
    struct line line = {call,
                        length,
                        dtype_in(dtype, FLOAT_DTYPES),
                        {room, room + length},
                        room + 2 * length,
                        room + 3 * length};

    for (int64_t index = begin; index < end; index++) {
        struct strided view;
        view_line(&view, dtype, index, length, inner);
        for (int i = 0; i < call->count; i++) {
            if (inner > 1) tgi_gather_range(line.spare, call->in[i]->data, &view, 0, length);
            tgi_convert(line.in[i], wide_dtype(dtype),
                        inner > 1 ? line.spare : element_at(call->in[i]->data, view.start, dtype), dtype,
                        length);
        }
        job->task(&line);
        view_line(&view, out->dtype, index, job->out_length, inner);
        tgi_convert(inner > 1 ? line.spare : element_at(out->data, view.start, out->dtype), out->dtype,
                    line.out, wide_dtype(out->dtype), job->out_length);
        if (inner > 1) tgi_scatter_view(out->data, &view, line.spare);
    }
}

tg_status tgi_index_line_shape(struct call *call, int *axis)
{
    call->out->dtype = TG_INT32;
    if (tgi_resolve_axis(axis, &call->out->shape, call->who)) return tg_error();
    return call->out->shape.at[*axis] <= INT32_MAX ? TG_OK
                                                   : tgi_fail_shape(call, "an index must fit in int32", 0);
}

tg_status tgi_for_each_line(const struct call *call, int axis, line_task *task, double work_per_element)
{
    struct job job = {call, task, around_axis(&call->in[0]->shape, axis), call->out->shape.at[axis], NULL};
    int64_t lines = job.x.outer * job.x.inner;
    int workers = tgi_workers_for(lines, (double)call->in[0]->size * work_per_element);
    job.scratch =
        tgi_alloc((size_t)job.x.length, (size_t)workers * ARRAYS_PER_WORKER * sizeof(union number), call->who);
    if (!job.scratch) return TG_ERROR_MEMORY;
    tgi_run_on_workers(run_lines, &job, lines, 1, workers);
    tgi_free(job.scratch);
    return TG_OK;
}
