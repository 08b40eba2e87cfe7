/* An activation's gradient. A pass that is not recorded takes one fused loop. One that is takes the slope as
 * an op of its own, whose rule is the activation's curvature. */
#include "ops/activations/activation.h"
#include "ops/data/convert.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/promote.h"
#include "runtime/pool.h"

struct job {
    const struct activation_use *use;
    const tg_kernel *kernel;
    const struct value *x, *dy, *dx;
};

static void run_loop(const struct job *job, const void *dy, int64_t begin, int64_t end)
{
    job->kernel->gradient(element_at(job->x->data, begin, job->x->dtype), dy,
                          element_at(job->dx->data, begin, job->x->dtype), (size_t)(end - begin),
                          job->use->parameters, job->kernel->context);
}

static void times_slope(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const struct job *job = context;
    run_loop(job, element_at(job->dy->data, begin, job->dy->dtype), begin, end);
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

/* The inputs are x alone, or dy and x. */
static tg_status slope_kernel(const struct call *call)
{
    const struct activation_use *use = call->attrs;
    struct job job = {use, tgi_gradient_kernel(use->activation, call->out->dtype), call->in[call->count - 1],
                      call->in[0], call->out};
    parallel_for(call->count == 1 ? slope_alone : times_slope, &job, call->out->size, PIECE_FLOATS,
                 use->activation->work * 1.25);
    return TG_OK;
}

static tg_tensor *fail_unknown(const struct activation_use *use, const char *what)
{
    return tgi_fail_null(TG_ERROR_GRADIENT, "%s: gradient function not found: the activation has no %s",
                         use->activation->op.name, what);
}

static tg_tensor *curvature(const struct node *node)
{
    const struct activation_use *use = node->attrs;
    if (!use->activation->curvature) return fail_unknown(use, "second derivative");
    return use->activation->curvature(node->inputs[0], node->output, use);
}

static void slope_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    tg_tensor *factor = tgi_memoized(node, curvature);
    if (factor != TG_NO_TENSOR) *dx = tgi_chain_mul_in_place(dy, factor);
}

static const struct op slope_op = {"activation_slope",
                                   INPUTS({"x", REAL_DTYPES, INPUT_SAVED}),
                                   .attrs_size = sizeof(struct activation_use),
                                   .flags = OP_SAVES_OUTPUT,
                                   .kernel = slope_kernel,
                                   .gradient = slope_gradient};

static const struct op times_slope_op = {"activation_gradient",
                                         INPUTS({"dy", FLOAT_DTYPES, 0}, {"x", FLOAT_DTYPES, 0}),
                                         .attrs_size = sizeof(struct activation_use), .kernel = slope_kernel};

/* In float32 for a 16-bit x, so that the product with dy is rounded once. */
static tg_tensor *slope_at(tg_tensor *x, struct activation_use use)
{
    if (dtype_in(value_at(x)->dtype, HALF_DTYPES)) x = tg_cast(x, TG_FLOAT32);
    return tgi_run(&slope_op, &x, 1, &use);
}

static tg_tensor *saved_point(const struct node *node)
{
    return node->output == TG_NO_TENSOR ? node->inputs[0] : node->output;
}

static tg_tensor *slope_of_node(const struct node *node)
{
    return slope_at(saved_point(node), *(const struct activation_use *)node->attrs);
}

void tgi_activation_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    struct activation_use use = *(const struct activation_use *)node->attrs;
    if (!tgi_gradient_kernel(use.activation, node->out->dtype)->gradient)
        *dx = fail_unknown(&use, "derivative");
    else if (*node->memo || tgi_thread()->tape.is_recording)
        *dx = cast_if_other(tgi_chain_mul_in_place(dy, tgi_memoized(node, slope_of_node)), node->out->dtype);
    else
        *dx = tgi_run_in_place(&times_slope_op, (tg_tensor *[]){dy, saved_point(node)}, 2, &use);
}

/* ---- Without a tape ---- */

static tg_tensor *from_input(const struct call *call)
{
    struct activation_use *use = call->attrs;
    if (!tgi_gradient_kernel(use->activation, call->out->dtype)->gradient)
        return fail_unknown(use, "derivative");
    if (call->thread->tape.is_recording) return tgi_chain_mul(call->inputs[1], slope_at(call->inputs[0], *use));
    return tgi_run(&times_slope_op, (tg_tensor *[]){call->inputs[1], call->inputs[0]}, 2, use);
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
                         call->op->name, activation->op.name);
}

static const struct op from_input_op = {
    "tg_activation_gradient",  INPUTS({"x", FLOAT_DTYPES, 0}, {"dy", FLOAT_DTYPES, 0}),
    .flags = OP_READS_HALVES,  COMPUTES_IN(REAL_DTYPES),
    .shape = tgi_equal_shapes, .compose = from_input};
static const struct op from_output_op = {
    "tg_activation_gradient_from_output", INPUTS({"y", FLOAT_DTYPES, 0}, {"dy", FLOAT_DTYPES, 0}),
    COMPUTES_IN(REAL_DTYPES), .shape = tgi_equal_shapes, .compose = from_output};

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
