/* An activation's gradient. A pass that is not recorded takes one fused loop. One that is takes the slope as
 * an op of its own, whose rule is the activation's curvature. */
#include "ops/activations/activation.h"
#include "ops/elements/convert.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/elementwise/elementwise.h"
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
    return run_job(times_slope, call->attrs, call->in[1], call->in[0]->data, call->out->data);
}

static tg_tensor *curvature(const struct node *node)
{
    const struct activation_use *use = node->attrs;
    tg_tensor *x = node->inputs[node->count - 1];
    if (use->activation->curvature) return use->activation->curvature(x, node->output, use);
    fail_unknown(use, "second derivative");
    return NULL;
}

static void slope_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    tg_tensor *factor = tgi_memoized(node, curvature);
    if (factor != TG_NO_TENSOR) dx[node->count - 1] = tgi_chain_mul_in_place(dy, factor);
}

static const struct op slope_op = {"activation_slope",
                                   INPUTS({"x", REAL_DTYPES, INPUT_SAVED}),
                                   .attrs_size = sizeof(struct activation_use),
                                   .flags = OP_SAVES_OUTPUT,
                                   .traits = IS_POINTWISE,
                                   .kernel = slope_kernel,
                                   .gradient = slope_gradient};

/* The same where the forward pass has found the elements. */
static const struct op known_slope_op = {"known_activation_slope",
                                         INPUTS({"slope", REAL_DTYPES, 0}, {"x", REAL_DTYPES, INPUT_SAVED}),
                                         .attrs_size = sizeof(struct activation_use),
                                         .flags = OP_SAVES_OUTPUT,
                                         .shape = tgi_share_first_input,
                                         .gradient = slope_gradient};

static const struct op times_slope_op = {
    "times_activation_slope", INPUTS({"dy", FLOAT_DTYPES, 0}, {"x", FLOAT_DTYPES, 0}),
    .attrs_size = sizeof(struct activation_use), .traits = IS_POINTWISE, .kernel = times_slope_kernel};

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
    struct activation_use use = *(const struct activation_use *)node->attrs;
    const struct memo *memo = *node->memo;
    if (!memo || memo->value.dtype != node->out->dtype || watcher_needs(tgi_thread(), NEEDS_DERIVATIVES))
        return slope_at(saved_point(node), use);
    tg_tensor *known = tgi_handle_to(tgi_thread(), &memo->value, node->who);
    return tgi_run(&known_slope_op, (tg_tensor *[]){known, saved_point(node)}, 2, &use);
}

void tgi_activation_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    struct activation_use use = *(const struct activation_use *)node->attrs;
    bool is_line =
        use.activation->index == linear_index; /* whose slope needs no x, so a program can drop that */
    if (is_line && use.parameters[0] == 1)
        *dx = dy;
    else if (!*node->memo && !keeps_derivatives(tgi_thread()))
        *dx = tgi_run_in_place(&times_slope_op, (tg_tensor *[]){dy, is_line ? dy : saved_point(node)}, 2, &use);
    else
        *dx = cast_if_other(tgi_chain_mul_in_place(dy, tgi_memoized(node, slope_of_node)), node->out->dtype);
}

static void times_memo(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const struct job *job = context;
    tg_dtype dtype = job->x->dtype;
    chain_mul_elements(dtype, const_element_at(job->dy, begin, dtype), element_at(job->x->data, begin, dtype),
                       element_at(job->dx, begin, dtype), end - begin);
}

NEVER_INLINE static void multiply_by_memo(const struct memo *memo, const void *dy, void *dx)
{
    parallel_for(times_memo, &(struct job){.x = &memo->value, .dy = dy, .dx = dx}, memo->value.size,
                 PIECE_FLOATS, CHEAP);
}

tg_status tgi_activation_gradient_kernel(const struct node *node, const struct value *dy, void *const *dx)
{
    const struct memo *memo = *node->memo;
    if (memo && memo->value.dtype == dy->dtype) {
        multiply_by_memo(memo, dy->data, *dx);
        return TG_OK;
    }
    const struct activation_use *use = node->attrs;
    const struct value *x = node->in->buffer ? node->in : node->out;
    const tg_kernel *kernel = selected_kernel(use->activation, x->dtype);
    if (x->size > FEW_ELEMENTS || !kernel->gradient) return run_job(times_slope, use, x, dy->data, *dx);
    kernel->gradient(x->data, dy->data, *dx, (size_t)x->size, use->parameters, kernel->context);
    return TG_OK;
}

/* ---- Without a tape ---- */

static tg_tensor *from_input(const struct call *call)
{
    struct activation_use *use = call->attrs;
    if (keeps_derivatives(call->thread)) return tgi_chain_mul(call->inputs[1], slope_at(call->inputs[0], *use));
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
                         call->who, activation->op.name);
}

static const struct op from_input_op = {"tg_activation_gradient",
                                        INPUTS({"x", FLOAT_DTYPES, 0}, {"dy", FLOAT_DTYPES, 0}),
                                        .flags = OP_READS_HALVES,
                                        COMPUTES_IN(REAL_DTYPES),
                                        .attrs_size = sizeof(struct activation_use),
                                        .shape = tgi_equal_shapes,
                                        .compose = from_input};
static const struct op from_output_op = {"tg_activation_gradient_from_output",
                                         INPUTS({"y", FLOAT_DTYPES, 0}, {"dy", FLOAT_DTYPES, 0}),
                                         COMPUTES_IN(REAL_DTYPES),
                                         .attrs_size = sizeof(struct activation_use),
                                         .shape = tgi_equal_shapes,
                                         .compose = from_output};

const struct op *const tgi_slope_ops[] = {&slope_op,      &known_slope_op, &times_slope_op,
                                          &from_input_op, &from_output_op, NULL};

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
