#include "ops/softmax/softmax.h"

#include "ops/attrs.h"
#include "ops/elements/convert.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/fused.h"
#include "ops/promote.h"
#include "ops/registry.h"
#include "runtime/platform/pool.h"

#define WORK_PER_ELEMENT 0.5

struct softmax {
    int axis;
    double scale;
};

static const struct attr softmax_attrs[] = {AXIS_ATTR(softmax, -1), NUMBER_ATTR(softmax, scale, 1)};
static const struct attr log_softmax_attrs[] = {AXIS_ATTR(softmax, -1), INNER_ATTR(softmax, scale)};

static tg_status softmax_shape(struct call *call)
{
    if (call->count == 2 && tgi_equal_shapes(call)) return TG_ERROR_SHAPE;
    return tgi_resolve_axis(&((struct softmax *)call->attrs)->axis, &call->out->shape, call->who);
}

struct job {
    enum softmax_loop loop;
    const struct value *first, *second;
    void *result;
    double scale;
    struct around_axis x;
    float *scratch; /* for 16-bit slabs that do not fit on the stack */
};

static void run_slabs(void *context, int64_t begin, int64_t end, int worker)
{
    const struct job *job = context;
    tg_dtype dtype = job->first->dtype;
    int64_t slab_size = job->x.length * job->x.inner;
    void (*loop)(const struct softmax_work *) = softmax_loops(dtype)->at[job->loop];
    struct softmax_work work = {element_at(job->first->data, begin * slab_size, dtype),
                                element_at(job->second->data, begin * slab_size, dtype),
                                element_at(job->result, begin * slab_size, dtype),
                                end - begin,
                                job->x.length,
                                job->x.inner,
                                job->scale,
                                job->x.outer == 1};
    if (dtype_in(dtype, REAL_DTYPES)) {
        loop(&work);
        return;
    }
    union piece piece;
    work.first = work.second = work.result = job->scratch ? job->scratch + worker * slab_size : piece.floats;
    for (int64_t slab = begin; slab < end; slab += work.slabs) {
        work.slabs = min64(end - slab, max64(PIECE_FLOATS / slab_size, 1));
        tgi_read_elements(work.result, TG_FLOAT32, job->first, slab * slab_size, work.slabs * slab_size);
        loop(&work);
        tgi_convert(element_at(job->result, slab * slab_size, dtype), dtype, work.result, TG_FLOAT32,
                    work.slabs * slab_size);
    }
}

/* An op's family is its loop. A backward one takes dy and y. */
HOT static tg_status softmax_kernel(const struct call *call)
{
    const struct softmax *attrs = call->attrs;
    const struct value *x = call->in[0];
    enum softmax_loop loop = *(const enum softmax_loop *)call->op->family;
    if (x->size == x->shape.at[attrs->axis] && dtype_in(x->dtype, REAL_DTYPES)) { /* one line needs no job */
        softmax_loops(x->dtype)->at[loop](&(struct softmax_work){
            x->data, call->in[call->count - 1]->data, call->out->data, 1, x->size, 1, attrs->scale, true});
        return TG_OK;
    }
    struct job job = {
        loop, x, call->in[call->count - 1], call->out->data, attrs->scale, around_axis(&x->shape, attrs->axis)};
    int64_t slab_size = job.x.length * job.x.inner;
    if (!dtype_in(x->dtype, HALF_DTYPES) || slab_size <= PIECE_FLOATS) {
        parallel_for(run_slabs, &job, job.x.outer, 1, (double)slab_size * WORK_PER_ELEMENT);
        return TG_OK;
    }
    int workers = tgi_workers_for(job.x.outer, (double)x->size * WORK_PER_ELEMENT);
    if (!(job.scratch = tgi_alloc((size_t)slab_size, (size_t)workers * sizeof(float), call->who)))
        return TG_ERROR_MEMORY;
    tgi_run_on_workers(run_slabs, &job, job.x.outer, 1, workers);
    tgi_free(job.scratch);
    return TG_OK;
}

static tg_tensor *times_jacobian(tg_tensor *y, tg_tensor *dy, const struct softmax *attrs)
{
    tg_tensor *sum = tg_sum_with(tgi_chain_mul(dy, y), TG_DIMS(attrs->axis), true);
    return tgi_chain_mul(tg_sub(dy, attrs->scale == 0 ? sum : tg_scale(sum, 1 / attrs->scale)), y);
}

static tg_tensor *softmax_backward_formula(const struct call *call)
{
    return times_jacobian(call->inputs[1], call->inputs[0], call->attrs);
}

static tg_tensor *log_softmax_backward_formula(const struct call *call)
{
    tg_tensor *dy = call->inputs[0], *y = call->inputs[1];
    tg_tensor *sum = tg_sum_with(dy, TG_DIMS(((const struct softmax *)call->attrs)->axis), true);
    tg_tensor *is_sure = tg_logical_and(tg_greater(y, tg_scalar(-0.25)), tg_is_finite(sum));
    return tg_sub(tg_where(is_sure, tg_sub(dy, sum), dy),
                  tgi_chain_mul(sum, tg_where(is_sure, tg_expm1(y), tg_exp(y))));
}

static void softmax_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    struct softmax attrs = *(const struct softmax *)node->attrs;
    *dx = tgi_run_in_place(node->op->backward, (tg_tensor *[]){dy, node->output}, 2, &attrs);
}

#define RUNS(loop, more_traits)                                                            \
    COMPUTES_IN(REAL_DTYPES), .traits = WORKS_ALONG_AXES | WORKS_IN_PLACE | (more_traits), \
                              .shape = softmax_shape, .kernel = softmax_kernel,            \
                              .family = &(const enum softmax_loop)                         \
    {                                                                                      \
        loop                                                                               \
    }
#define RUNS_FORWARD(name)                                                                       \
    INPUTS({"logits", FLOAT_DTYPES, 0}), ATTRS(softmax, name##_attrs),                           \
        .flags = OP_SAVES_OUTPUT | OP_READS_HALVES | OP_REUSES_DY, .gradient = softmax_gradient, \
        .backward = &name##_backward_op
#define RUNS_BACKWARD(name)                                                                                    \
    INPUTS({"dy", FLOAT_DTYPES, INPUT_SAVED}, {"y", FLOAT_DTYPES, INPUT_SAVED}), ATTRS(softmax, name##_attrs), \
        .gradient = tgi_gradient_of_formula, .formula = name##_backward_formula

static const struct op softmax_backward_op = {"softmax_backward", RUNS_BACKWARD(softmax),
                                              RUNS(SOFTMAX_GRADIENT, 0)};
static const struct op log_softmax_backward_op = {"log_softmax_backward", RUNS_BACKWARD(log_softmax),
                                                  RUNS(LOG_SOFTMAX_GRADIENT, 0)};
static const struct op softmax_op = {"softmax", "scale e^x over its sum along the axis; a logit of -inf gets 0",
                                     RUNS_FORWARD(softmax), RUNS(SOFTMAX, IS_SYMMETRIC)};
static const struct op log_softmax_op = {"log_softmax", "the logarithm of the softmax",
                                         RUNS_FORWARD(log_softmax), RUNS(LOG_SOFTMAX, 0)};

static tg_tensor *from_output(const struct call *call)
{
    return times_jacobian(call->inputs[0], call->inputs[1], call->attrs);
}

static const struct op from_output_op = {"tg_softmax_gradient_from_output",
                                         INPUTS({"y", FLOAT_DTYPES, 0}, {"dy", FLOAT_DTYPES, 0}),
                                         ATTRS(softmax, softmax_attrs),
                                         COMPUTES_IN(REAL_DTYPES),
                                         .shape = softmax_shape,
                                         .compose = from_output};

const struct op *const tgi_softmax_ops[] = {&softmax_op, &log_softmax_op, &from_output_op, NULL};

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
