/* The ops that are one run of the reduction loop. */
#include "ops/elementwise/arithmetic.h"
#include "ops/promote.h"
#include "ops/reductions/products.h"
#include "ops/reductions/reduce.h"
#include "ops/registry.h"

const struct attr tgi_reduction_attrs[3] = {REDUCTION_ATTRS};

tg_dims tgi_kept_shape(const tg_dims *shape, axis_set reduced)
{
    tg_dims kept = *shape;
    for (int axis = 0; axis < kept.count; axis++)
        if (has_axis(reduced, axis)) kept.at[axis] = 1;
    return kept;
}

int64_t tgi_reduced_count(const tg_dims *shape, axis_set reduced)
{
    int64_t count = 1;
    for (int axis = 0; axis < shape->count; axis++)
        if (has_axis(reduced, axis)) count *= shape->at[axis];
    return count;
}

tg_status tgi_reduction_shape(struct call *call)
{
    struct reduction *attrs = call->attrs;
    const tg_dims *shape = &call->in[0]->shape;
    tg_dims *result = &call->out->shape;
    if (tgi_resolve_axes(&attrs->axes, shape, call->who, &attrs->reduced)) return tg_error();
    result->count = 0;
    for (int axis = 0; axis < shape->count; axis++)
        if (!has_axis(attrs->reduced, axis) || attrs->keep_dims)
            result->at[result->count++] = has_axis(attrs->reduced, axis) ? 1 : shape->at[axis];
    return TG_OK;
}

static tg_status accumulating_shape(struct call *call)
{
    call->out->dtype = total_dtype(call->out->dtype);
    return tgi_reduction_shape(call);
}

static tg_status extreme_shape(struct call *call)
{
    if (tgi_reduction_shape(call)) return tg_error();
    if (tgi_reduced_count(&call->in[0]->shape, ((const struct reduction *)call->attrs)->reduced) > 0)
        return TG_OK;
    return tgi_fail_shape(call, "the reduced axes must not be empty", 0);
}

static tg_status reduction_kernel(const struct call *call)
{
    return tgi_reduce(call->op->family, call->in[0], ((const struct reduction *)call->attrs)->reduced,
                      call->out, call->who);
}

tg_tensor *tgi_with_reduced_axes(const struct node *node, tg_tensor *x)
{
    return tg_reshape(x, tgi_kept_shape(&node->in[0].shape, ((const struct reduction *)node->attrs)->reduced));
}

static void sum_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    *dx = tg_broadcast_to(tgi_with_reduced_axes(node, dy), node->in[0].shape);
}

/* A NaN result matches no element, and 0 / 0 then makes the gradient NaN too. */
static void extreme_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    tg_tensor *is_extreme =
        tg_cast(tg_equal(node->inputs[0], tgi_with_reduced_axes(node, node->output)), node->out->dtype);
    tg_tensor *ties = tg_sum_with(is_extreme, ((const struct reduction *)node->attrs)->axes, true);
    tg_tensor *share = tg_div(tg_div(ties, ties), ties);
    *dx = tgi_chain_mul(tgi_chain_mul(tgi_with_reduced_axes(node, dy), share), is_extreme);
}

#define REDUCTION(name, summary, dtypes, input_flags, how, op_traits, ...)        \
    static const struct op name##_op = {#name,                                    \
                                        summary,                                  \
                                        INPUTS({"x", dtypes, input_flags}),       \
                                        ATTRS(reduction, tgi_reduction_attrs),    \
                                        COMPUTES_IN((dtypes) & ~HALF_DTYPES),     \
                                        .traits = WORKS_ALONG_AXES | (op_traits), \
                                        .kernel = reduction_kernel,               \
                                        .family = &(how),                         \
                                        __VA_ARGS__}

REDUCTION(sum, "the sum; int32 for bool and uint8", NUMERIC_DTYPES, 0, tgi_by_sum, IS_LINEAR,
          .shape = accumulating_shape, .gradient = sum_gradient);
REDUCTION(prod, "the product; int32 for bool and uint8", ORDERED_DTYPES, INPUT_SAVED, tgi_by_prod, 0,
          .flags = OP_SAVES_OUTPUT, .shape = accumulating_shape, .gradient = tgi_prod_gradient);
REDUCTION(max, "the largest; ties share the gradient", ORDERED_DTYPES, INPUT_SAVED, tgi_by_max, 0,
          .flags = OP_SAVES_OUTPUT, .shape = extreme_shape, .gradient = extreme_gradient);
REDUCTION(min, "the smallest; ties share the gradient", ORDERED_DTYPES, INPUT_SAVED, tgi_by_min, 0,
          .flags = OP_SAVES_OUTPUT, .shape = extreme_shape, .gradient = extreme_gradient);
REDUCTION(all, "whether all are true", BOOL_DTYPE, 0, tgi_by_min, 0, .shape = tgi_reduction_shape);
REDUCTION(any, "whether any is true", BOOL_DTYPE, 0, tgi_by_max, 0, .shape = tgi_reduction_shape);

const struct op *const tgi_reduction_ops[] = {&sum_op, &prod_op, &max_op, &min_op, &all_op, &any_op, NULL};

tg_tensor *tg_sum(tg_tensor *x, tg_dims axes) { return run_reduction(&sum_op, x, axes, false); }
tg_tensor *tg_prod(tg_tensor *x, tg_dims axes) { return run_reduction(&prod_op, x, axes, false); }
tg_tensor *tg_max(tg_tensor *x, tg_dims axes) { return run_reduction(&max_op, x, axes, false); }
tg_tensor *tg_min(tg_tensor *x, tg_dims axes) { return run_reduction(&min_op, x, axes, false); }
tg_tensor *tg_all(tg_tensor *x, tg_dims axes) { return run_reduction(&all_op, x, axes, false); }
tg_tensor *tg_any(tg_tensor *x, tg_dims axes) { return run_reduction(&any_op, x, axes, false); }

tg_tensor *tg_sum_with(tg_tensor *x, tg_dims axes, bool keep_dims)
{
    return run_reduction(&sum_op, x, axes, keep_dims);
}

tg_tensor *tg_prod_with(tg_tensor *x, tg_dims axes, bool keep_dims)
{
    return run_reduction(&prod_op, x, axes, keep_dims);
}

tg_tensor *tg_max_with(tg_tensor *x, tg_dims axes, bool keep_dims)
{
    return run_reduction(&max_op, x, axes, keep_dims);
}

tg_tensor *tg_min_with(tg_tensor *x, tg_dims axes, bool keep_dims)
{
    return run_reduction(&min_op, x, axes, keep_dims);
}

tg_tensor *tg_all_with(tg_tensor *x, tg_dims axes, bool keep_dims)
{
    return run_reduction(&all_op, x, axes, keep_dims);
}

tg_tensor *tg_any_with(tg_tensor *x, tg_dims axes, bool keep_dims)
{
    return run_reduction(&any_op, x, axes, keep_dims);
}
