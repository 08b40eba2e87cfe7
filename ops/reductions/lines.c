#include "ops/reductions/lines.h"

#include "ops/elements/convert.h"
#include "ops/elements/strided.h"
#include "runtime/platform/pool.h"

enum { ARRAYS_PER_WORKER = 4 };

struct job {
    const struct call *call;
    line_task *task;
    struct around_axis x;
    int64_t out_length;
    union number *scratch;
};

static void run_lines(void *context, int64_t begin, int64_t end, int worker)
{
    const struct job *job = context;
    const struct value *x = job->call->in[0];
    int64_t length = job->x.length, inner = job->x.inner, size = (int64_t)dtype_size(x->dtype);
    union number *room = job->scratch + length * worker * ARRAYS_PER_WORKER;
    struct line line = {job->call, length,        dtype_in(x->dtype, FLOAT_DTYPES),
                        room,      room + length, {room + 2 * length, room + 3 * length}};

    for (int64_t index = begin, slab = begin / inner, column = begin % inner; index < end; index++) {
        const void *elements = element_at(x->data, slab * length * inner + column, x->dtype);
        if (inner > 1) tgi_copy_runs(line.spare[0], size, elements, inner * size, length, (size_t)size);
        tgi_convert(line.elements, line.is_real ? TG_FLOAT64 : TG_INT64, inner > 1 ? line.spare[0] : elements,
                    x->dtype, length);
        job->task(&line);
        int32_t *places = (int32_t *)job->call->out->data + slab * job->out_length * inner + column;
        for (int64_t i = 0; i < job->out_length; i++) places[i * inner] = (int32_t)line.places[i].whole;
        if (++column < inner) continue;
        column = 0;
        slab++;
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
