/* An activation's gradient. A pass that is not recorded takes one fused loop. One that is takes the slope as
 * a result of its own, whose rule is the activation's curvature. */
#include "ops/activations/activation.h"
#include "ops/elements/convert.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/promote.h"
#include "ops/registry.h"
#include "runtime/platform/pool.h"

struct job {
    const struct activation_use *use;
    const tg_kernel *kernel;
    const struct value *x;
    const void *dy;
    void *dx;
};

static void run_loop(const struct job *job, const void *dy, int64_t begin, int64_t end)
{
    job->kernel->gradient(element_at(job->x->data, begin, job->x->dtype), dy,
                          element_at(job->dx, begin, job->x->dtype), (size_t)(end - begin),
                          job->use->parameters, job->kernel->context);
}

static void times_slope(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const struct job *job = context;
    run_loop(job, const_element_at(job->dy, begin, job->x->dtype), begin, end);
}

static void slope_alone(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const struct job *job = context;
    union piece ones;
    tgi_fill(&ones, job->x->dtype, min64(end - begin, PIECE_DOUBLES), 1);
    for (int64_t at = begin; at < end; at += PIECE_DOUBLES)
        run_loop(job, &ones, at, min64(at + PIECE_DOUBLES, end));
}

static tg_status fail_unknown(const struct activation_use *use, const char *what)
{
    return tg_fail(TG_ERROR_GRADIENT, "%s: gradient function not found: the activation has no %s",
                   use->activation->op.name, what);
}

static tg_status run_job(range_task *task, const struct activation_use *use, const struct value *x,
                         const void *dy, void *dx)
{
    struct job job = {use, selected_gradient_kernel(use->activation, x->dtype), x, dy, dx};
    if (!job.kernel->gradient) return fail_unknown(use, "derivative");
    parallel_for(task, &job, x->size, PIECE_FLOATS, use->activation->work * 1.25);
    return TG_OK;
}

tg_status tgi_find_slopes(const struct activation_use *use, const struct value *x, void *slopes)
{
    return run_job(slope_alone, use, x, NULL, slopes);
}

static tg_status slope_kernel(const struct call *call)
{
    return tgi_find_slopes(call->attrs, call->in[0], call->out->data);
}

static tg_status times_slope_kernel(const struct call *call)
{
    const struct activation_use *use = call->attrs;
    const struct value *x = call->in[1];
    const tg_kernel *kernel = selected_kernel(use->activation, x->dtype);
    if (x->size > FEW_ELEMENTS || !kernel->gradient)
        return run_job(times_slope, use, x, call->in[0]->data, call->out->data);
    kernel->gradient(x->data, call->in[0]->data, call->out->data, (size_t)x->size, use->parameters,
                     kernel->context);
    return TG_OK;
}

/* What a gradient of the slope adds to that of x. */
static tg_tensor *through_slope(const struct node *node, tg_tensor *slope, tg_tensor *dy)
{
    const struct activation_use *use = node->attrs;
    if (!use->activation->curvature) {
        fail_unknown(use, "second derivative");
        return NULL;
    }
    tg_tensor *curvature = node->reminder ? *node->reminder : NULL;
    if (!curvature) curvature = use->activation->curvature(*node->inputs, slope, use);
    if (curvature == TG_NO_TENSOR) return curvature;
    if (node->reminder) *node->reminder = curvature; /* a Laplacian asks once for each axis */
    return tgi_chain_mul_in_place(dy, curvature);
}

static void slope_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    *dx = through_slope(node, node->output, dy);
}

struct slope {
    struct activation_use use;
};

static const struct attr slope_attrs[] = {INNER_ACTIVATION_ATTR(slope, use)};

const struct op tgi_slope_op = {"activation_slope",        INPUTS({"x", REAL_DTYPES, INPUT_SAVED}),
                                ATTRS(slope, slope_attrs), .flags = OP_SAVES_OUTPUT,
                                .traits = IS_POINTWISE,    .kernel = slope_kernel,
                                .gradient = slope_gradient};

const struct op tgi_times_slope_op = {
    "times_activation_slope", INPUTS({"dy", FLOAT_DTYPES, 0}, {"x", FLOAT_DTYPES, 0}),
    ATTRS(slope, slope_attrs), .traits = IS_POINTWISE, .kernel = times_slope_kernel};

/* In float32 for a 16-bit x, so that the product with dy is rounded once. */
static tg_tensor *slope_at(tg_tensor *x, struct activation_use use)
{
    if (dtype_in(value_at(x)->dtype, HALF_DTYPES)) x = tg_cast(x, TG_FLOAT32);
    return tgi_run(&tgi_slope_op, &x, 1, &use);
}

tg_tensor *tgi_value_and_slope(const struct call *call)
{
    struct activation_use use = *(const struct activation_use *)call->attrs;
    if (call->results) call->results[1] = slope_at(*call->inputs, use);
    return tgi_run(call->op, call->inputs, 1, &use);
}

static tg_tensor *through_value(const struct node *node, tg_tensor *dy)
{
    struct activation_use use = *(const struct activation_use *)node->attrs;
    double factor = use.parameters[0];
    if (use.activation->index == linear_index)
        return factor == 1 ? dy
               : isfinite(factor)
                   ? tgi_run_in_place(node->op, &dy, 1,
                                      &(struct activation_use){
                                          use.activation, {factor, -0.0}, use.out_scale, use.out_offset})
                   : tgi_chain_mul_in_place(dy, tg_scalar(factor));
    if (node->result_count > 1 && is_there(&node->out[1])) return tgi_chain_mul_in_place(dy, node->outputs[1]);
    tg_tensor *point = node->output == TG_NO_TENSOR ? node->inputs[0] : node->output;
    if (!keeps_derivatives(tgi_thread()))
        return tgi_run_in_place(&tgi_times_slope_op, (tg_tensor *[]){dy, point}, 2, &use);
    return cast_if_other(tgi_chain_mul_in_place(dy, slope_at(point, use)), node->out->dtype);
}

void tgi_activation_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    if (dy != TG_NO_TENSOR) *dx = through_value(node, dy);
    if (node->result_count == 1 || node->dys[1] == TG_NO_TENSOR) return;
    tg_tensor *more = through_slope(node, node->outputs[1], node->dys[1]);
    if (more != TG_NO_TENSOR) *dx = *dx == TG_NO_TENSOR ? more : tgi_add_in_place(more, *dx);
}

/* ---- Without a tape ---- */

static tg_tensor *from_input(const struct call *call)
{
    struct activation_use *use = call->attrs;
    if (use->activation->times_slope)
        return use->activation->times_slope(call->inputs[0], call->inputs[1], *use);
    if (keeps_derivatives(call->thread)) return tgi_chain_mul(call->inputs[1], slope_at(call->inputs[0], *use));
    return tgi_run(&tgi_times_slope_op, (tg_tensor *[]){call->inputs[1], call->inputs[0]}, 2, use);
}

static tg_tensor *from_output(const struct call *call)
{
    const struct activation_use *use = call->attrs;
    const struct activation *activation = use->activation;
    tg_tensor *slope = activation->slope_from_output
                           ? activation->slope_from_output(call->inputs[0], use->parameters)
                           : TG_NO_TENSOR;
    if (slope != TG_NO_TENSOR) return tgi_chain_mul(call->inputs[1], slope);
    return tgi_fail_null(TG_ERROR_GRADIENT,
                         "%s: the output of '%s' does not decide its slope; use tg_activation_gradient",
                         call->who, activation->op.name);
}

static const struct op from_input_op = {
    "tg_activation_gradient",  INPUTS({"x", FLOAT_DTYPES, 0}, {"dy", FLOAT_DTYPES, 0}),
    .flags = OP_READS_HALVES,  COMPUTES_IN(REAL_DTYPES),
    ATTRS(slope, slope_attrs), .shape = tgi_equal_shapes,
    .compose = from_input};
static const struct op from_output_op = {"tg_activation_gradient_from_output",
                                         INPUTS({"y", FLOAT_DTYPES, 0}, {"dy", FLOAT_DTYPES, 0}),
                                         COMPUTES_IN(REAL_DTYPES),
                                         ATTRS(slope, slope_attrs),
                                         .shape = tgi_equal_shapes,
                                         .compose = from_output};

const struct op *const tgi_slope_ops[] = {&tgi_slope_op, &tgi_times_slope_op, &from_input_op, &from_output_op,
                                          NULL};

tg_tensor *tg_activation_gradient(tg_tensor *x, tg_tensor *dy, const char *activation, const tg_attr *attrs,
                                  int attr_count)
{
    return tgi_run_with_activation(&from_input_op, (tg_tensor *[]){x, dy}, activation, attrs, attr_count,
                                   &(struct activation_use){0});
}

tg_tensor *tg_activation_gradient_from_output(tg_tensor *y, tg_tensor *dy, const char *activation,
                                              const tg_attr *attrs, int attr_count)
{
    return tgi_run_with_activation(&from_output_op, (tg_tensor *[]){y, dy}, activation, attrs, attr_count,
                                   &(struct activation_use){0});
}
