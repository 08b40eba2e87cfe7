#include "ops/softmax/softmax.h"

#include "ops/attrs.h"
#include "ops/data/convert.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/promote.h"
#include "ops/registry.h"
#include "runtime/pool.h"

#define WORK_PER_ELEMENT 0.5

struct softmax {
    int axis;
    double scale;
};

static const struct attr softmax_attrs[] = {NUMBER_ATTR(softmax, axis, tgi_parse_int, -1),
                                            NUMBER_ATTR(softmax, scale, tgi_parse_number, 1)};
static const struct attr log_softmax_attrs[] = {NUMBER_ATTR(softmax, axis, tgi_parse_int, -1)};

static tg_status softmax_shape(struct call *call)
{
    if (call->count == 2 && tgi_equal_shapes(call)) return TG_ERROR_SHAPE;
    return tgi_resolve_axis(&((struct softmax *)call->attrs)->axis, &call->out->shape, call->op->name);
}

struct job {
    const struct call *call;
    struct around_axis x;
    float *scratch; /* for 16-bit slabs that do not fit on the stack */
};

static void run_slabs(void *context, int64_t begin, int64_t end, int worker)
{
    const struct job *job = context;
    const struct call *call = job->call;
    tg_dtype dtype = call->out->dtype;
    int64_t slab_size = job->x.length * job->x.inner;
    void (*loop)(const struct softmax_work *) =
        softmax_loops(dtype)->at[*(const enum softmax_loop *)call->op->family];
    struct softmax_work work = {element_at(call->in[0]->data, begin * slab_size, dtype),
                                element_at(call->in[call->count - 1]->data, begin * slab_size, dtype),
                                element_at(call->out->data, begin * slab_size, dtype),
                                end - begin,
                                job->x.length,
                                job->x.inner,
                                ((const struct softmax *)call->attrs)->scale};
    if (dtype_in(dtype, REAL_DTYPES)) {
        loop(&work);
        return;
    }
    union piece piece;
    work.first = work.second = work.result = job->scratch ? job->scratch + worker * slab_size : piece.floats;
    for (int64_t slab = begin; slab < end; slab += work.slabs) {
        work.slabs = min64(end - slab, max64(PIECE_FLOATS / slab_size, 1));
        tgi_read_elements(work.result, TG_FLOAT32, call->in[0], slab * slab_size, work.slabs * slab_size);
        loop(&work);
        tgi_convert(element_at(call->out->data, slab * slab_size, dtype), dtype, work.result, TG_FLOAT32,
                    work.slabs * slab_size);
    }
}

static tg_status softmax_kernel(const struct call *call)
{
    struct job job = {call, around_axis(&call->out->shape, ((const struct softmax *)call->attrs)->axis), NULL};
    int64_t slab_size = job.x.length * job.x.inner;
    int workers = tgi_workers_for(job.x.outer, (double)call->out->size * WORK_PER_ELEMENT);
    if (dtype_in(call->out->dtype, HALF_DTYPES) && slab_size > PIECE_FLOATS &&
        !(job.scratch = tgi_alloc((size_t)slab_size, (size_t)workers * sizeof(float), call->op->name)))
        return TG_ERROR_MEMORY;
    tgi_run_on_workers(run_slabs, &job, job.x.outer, 1, workers);
    tgi_free(job.scratch);
    return TG_OK;
}

#define RUNS(loop) \
    .shape = softmax_shape, .kernel = softmax_kernel, .family = &(const enum softmax_loop) { loop }

/* The gradients as one loop each, for passes that are not recorded. */
static const struct op softmax_gradient_op = {"softmax", INPUTS({"dy", REAL_DTYPES, 0}, {"y", REAL_DTYPES, 0}),
                                              RUNS(SOFTMAX_GRADIENT)};
static const struct op log_softmax_gradient_op = {
    "log_softmax", INPUTS({"dy", REAL_DTYPES, 0}, {"y", REAL_DTYPES, 0}), RUNS(LOG_SOFTMAX_GRADIENT)};

static tg_tensor *times_jacobian(tg_tensor *y, tg_tensor *dy, struct softmax attrs)
{
    if (!tgi_thread()->tape.is_recording)
        return tgi_run_in_place(&softmax_gradient_op, (tg_tensor *[]){dy, y}, 2, &attrs);
    tg_tensor *sum = tg_sum_with(tgi_chain_mul(dy, y), TG_DIMS(attrs.axis), true);
    return tgi_chain_mul(y, tg_sub(dy, attrs.scale == 0 ? sum : tg_scale(sum, 1 / attrs.scale)));
}

static void softmax_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    *dx = times_jacobian(node->output, dy, *(const struct softmax *)node->attrs);
}

static void log_softmax_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    struct softmax attrs = *(const struct softmax *)node->attrs;
    if (tgi_thread()->tape.is_recording)
        *dx = tg_sub(dy, tgi_chain_mul(tg_exp(node->output), tg_sum_with(dy, TG_DIMS(attrs.axis), true)));
    else
        *dx = tgi_run_in_place(&log_softmax_gradient_op, (tg_tensor *[]){dy, node->output}, 2, &attrs);
}

static const struct op softmax_op = {"softmax",
                                     "scale e^x over its sum along the axis; a logit of -inf gets 0",
                                     INPUTS({"logits", FLOAT_DTYPES, 0}),
                                     ATTRS(softmax, softmax_attrs),
                                     .flags = OP_SAVES_OUTPUT | OP_READS_HALVES,
                                     COMPUTES_IN(REAL_DTYPES),
                                     RUNS(SOFTMAX),
                                     .gradient = softmax_gradient};
static const struct op log_softmax_op = {"log_softmax",
                                         "the logarithm of the softmax",
                                         INPUTS({"logits", FLOAT_DTYPES, 0}),
                                         ATTRS(softmax, log_softmax_attrs),
                                         .flags = OP_SAVES_OUTPUT | OP_READS_HALVES,
                                         COMPUTES_IN(REAL_DTYPES),
                                         RUNS(LOG_SOFTMAX),
                                         .gradient = log_softmax_gradient};

static tg_tensor *from_output(const struct call *call)
{
    return times_jacobian(call->inputs[0], tg_clone(call->inputs[1]), *(const struct softmax *)call->attrs);
}

static const struct op from_output_op = {
    "tg_softmax_gradient_from_output", INPUTS({"y", FLOAT_DTYPES, 0}, {"dy", FLOAT_DTYPES, 0}),
    COMPUTES_IN(REAL_DTYPES), .shape = softmax_shape, .compose = from_output};

const struct op *const tgi_softmax_ops[] = {&softmax_op, &log_softmax_op, NULL};

tg_tensor *tg_softmax(tg_tensor *logits, int axis) { return tg_softmax_with(logits, axis, 1); }

tg_tensor *tg_softmax_with(tg_tensor *logits, int axis, double scale)
{
    return tgi_run(&softmax_op, &logits, 1, &(struct softmax){axis, scale});
}

tg_tensor *tg_softmax_in_place(tg_tensor *logits, int axis, double scale)
{
    return tgi_run_in_place(&softmax_op, &logits, 1, &(struct softmax){axis, scale});
}

tg_tensor *tg_softmax_gradient_from_output(tg_tensor *y, tg_tensor *dy, int axis)
{
    return tgi_run(&from_output_op, (tg_tensor *[]){y, dy}, 2, &(struct softmax){axis, 1});
}

tg_tensor *tg_log_softmax(tg_tensor *logits, int axis)
{
    return tgi_run(&log_softmax_op, &logits, 1, &(struct softmax){axis, 1});
}
