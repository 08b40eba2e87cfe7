/* Vector norms. */
#include <math.h>

#include "ops/elementwise/arithmetic.h"
#include "ops/reductions/averages.h"
#include "ops/reductions/wholes.h"
#include "ops/registry.h"

/* In units of the element that weighs most, so that no power overflows and not all of them vanish. */
static tg_tensor *norm_of_order(const struct call *call, tg_tensor *sizes, double order)
{
    tg_dims axes = ((const struct reduction *)call->attrs)->axes;
    tg_tensor *one = tg_scalar(1), *zero = tg_scalar(0);
    tg_tape_pause();
    tg_tensor *weightiest =
        call->in[0]->size ? (order > 0 ? tg_max_with : tg_min_with)(sizes, axes, true) : one;
    tg_tensor *unit =
        tg_where(tg_logical_and(tg_is_finite(weightiest), tg_not_equal(weightiest, zero)), weightiest, one);
    tg_tape_resume();
    tg_tensor *sum = tg_sum_with(tg_pow(tg_div(sizes, unit), tg_scalar(order)), axes, true);
    /* The root has no slope at 0. */
    tg_tensor *is_zero = order > 0 ? tg_equal(sum, zero) : tg_is_inf(sum);
    tg_tensor *root = except_where(is_zero, tg_pow(tg_where(is_zero, one, sum), tg_scalar(1 / order)));
    return tg_reshape(tg_mul(root, unit), call->out->shape);
}

static tg_status euclidean_norm_kernel(const struct call *call)
{
    return tgi_find_average(call, (struct average){.squares = true, .divisor = 1, .takes_root = true});
}

static tg_tensor *euclidean_norm_formula(const struct call *call)
{
    return norm_of_order(call, tg_abs(call->inputs[0]), 2);
}

static void euclidean_norm_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    tg_tensor *direction = tg_div_no_nan(node->inputs[0], tgi_with_reduced_axes(node, node->output));
    *dx = tgi_chain_mul(tgi_with_reduced_axes(node, dy), direction);
}

static const struct op euclidean_norm_op = {"euclidean_norm",
                                            INPUTS({"x", REAL_DTYPES, INPUT_SAVED}),
                                            ATTRS(reduction, tgi_reduction_attrs),
                                            .flags = OP_SAVES_OUTPUT,
                                            .traits = WORKS_ALONG_AXES,
                                            .shape = tgi_reduction_shape,
                                            .kernel = euclidean_norm_kernel,
                                            .formula = euclidean_norm_formula,
                                            .gradient = euclidean_norm_gradient};

struct norm {
    struct reduction reduction;
    double order;
};

static const struct attr norm_attrs[] = {NUMBER_ATTR(norm, order, 2), REDUCTION_ATTRS};

static tg_status norm_shape(struct call *call)
{
    call->out->dtype = part_dtype(call->out->dtype);
    if (!isnan(((const struct norm *)call->attrs)->order)) return tgi_reduction_shape(call);
    return tg_fail(TG_ERROR_ARGUMENT, "%s: 'order' must not be NaN", call->who);
}

static tg_tensor *norm_compose(const struct call *call)
{
    const struct norm *attrs = call->attrs;
    tg_dims axes = attrs->reduction.axes;
    bool keep_dims = attrs->reduction.keep_dims;
    double order = attrs->order;
    tg_tensor *x = call->inputs[0];
    if (order == 2)
        return run_reduction(&euclidean_norm_op, dtype_in(call->in[0]->dtype, COMPLEX_DTYPES) ? tg_abs(x) : x,
                             axes, keep_dims);
    tg_tensor *sizes = tg_abs(x);
    if (order == 0 || order == 1) return tg_sum_with(order == 0 ? tg_sign(sizes) : sizes, axes, keep_dims);
    if (isinf(order)) return (order > 0 ? tg_max_with : tg_min_with)(sizes, axes, keep_dims);
    return norm_of_order(call, sizes, order);
}

static const struct op norm_op = {"norm",
                                  "sum(|x|^order)^(1 / order); its gradient is 0 where it is 0",
                                  INPUTS({"x", NUMERIC_DTYPES, 0}),
                                  ATTRS(norm, norm_attrs),
                                  .native_dtypes = REAL_DTYPES | COMPLEX_DTYPES,
                                  .adapt = tgi_adapt_statistic,
                                  .shape = norm_shape,
                                  .compose = norm_compose};

const struct op *const tgi_norm_ops[] = {&norm_op, &euclidean_norm_op, NULL};

tg_tensor *tg_norm(tg_tensor *x, tg_dims axes) { return tg_norm_with(x, axes, false, 2); }

tg_tensor *tg_norm_with(tg_tensor *x, tg_dims axes, bool keep_dims, double order)
{
    return tgi_run(&norm_op, &x, 1, &(struct norm){{axes, keep_dims, 0}, order});
}
