/* Means, variances, deviations and logsumexp. */
#include "ops/reductions/statistics.h"

#include <math.h>

#include "ops/elementwise/arithmetic.h"
#include "ops/reductions/averages.h"
#include "ops/reductions/wholes.h"
#include "ops/registry.h"

static tg_status mean_kernel(const struct call *call)
{
    return tgi_find_average(call, (struct average){.divisor = terms_of(call)});
}

static tg_status mean_square_kernel(const struct call *call)
{
    return tgi_find_average(call, (struct average){.squares = true, .divisor = terms_of(call)});
}

static tg_status variance_kernel(const struct call *call)
{
    return tgi_find_average(call,
                            (struct average){.centres = true, .squares = true, .divisor = terms_of(call)});
}

/* The distances from the mean, times a unit that keeps them and their norm from overflowing. */
static tg_tensor *distances_in(const struct call *call, tg_tensor **unit)
{
    tg_dims axes = ((const struct reduction *)call->attrs)->axes;
    tg_tape_pause();
    tg_tensor *is_large = tg_greater(tg_mean_with(tg_abs(call->inputs[0]), axes, true), tg_scalar(0x1p64));
    *unit = tg_where(is_large, tg_fill(call->out->dtype, TG_NO_DIMS, 0x1p-32), tg_scalar(1));
    tg_tape_resume();
    return tgi_centered(tg_mul(call->inputs[0], *unit), axes);
}

static tg_tensor *variance_formula(const struct call *call)
{
    tg_tensor *unit = NULL, *distances = distances_in(call, &unit);
    tg_tensor *variance = tgi_mean_square(distances, ((const struct reduction *)call->attrs)->axes, true);
    return tg_reshape(tg_div(variance, tg_square(unit)), call->out->shape);
}

/* What each of the terms of an average gets. */
static tg_tensor *share_of(const struct node *node, tg_tensor *dy, double factor)
{
    double count =
        (double)tgi_reduced_count(&node->in[0].shape, ((const struct reduction *)node->attrs)->reduced);
    return tgi_with_reduced_axes(node, tg_div(dy, tg_scalar(count / factor)));
}

static void mean_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    *dx = tg_broadcast_to(share_of(node, dy, 1), node->in[0].shape);
}

static tg_tensor *mean_square_formula(const struct call *call)
{
    const struct reduction *attrs = call->attrs;
    return tg_mean_with(tg_square(call->inputs[0]), attrs->axes, attrs->keep_dims);
}

static void mean_square_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    *dx = tgi_chain_mul(share_of(node, dy, 2), node->inputs[0]);
}

static void variance_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    tg_tensor *centered = tgi_centered(node->inputs[0], ((const struct reduction *)node->attrs)->axes);
    *dx = tgi_chain_mul(share_of(node, dy, 2), centered);
}

/* Twice, because the first mean is rounded to the spacing of a large offset, and the second removes what
 * that leaves. The first can count as a constant, since the second takes out any. */
tg_tensor *tgi_centered(tg_tensor *x, tg_dims axes)
{
    tg_tape_pause();
    tg_tensor *offset = tg_mean_with(x, axes, true);
    tg_tape_resume();
    tg_tensor *near_zero = tg_sub(x, offset);
    return tg_sub(near_zero, tg_mean_with(near_zero, axes, true));
}

/* Any constant shift gives the same result; the largest element keeps the exponentials in range. */
static tg_tensor *logsumexp_compose(const struct call *call)
{
    const struct reduction *attrs = call->attrs;
    tg_tensor *x = call->inputs[0];
    tg_tape_pause();
    tg_tensor *largest = call->in[0]->size ? tg_max_with(x, attrs->axes, true) : tg_scalar(0);
    tg_tensor *shift = only_where(tg_is_finite(largest), largest);
    tg_tape_resume();
    tg_tensor *sum = tg_sum_with(tg_exp(tg_sub(x, shift)), attrs->axes, true);
    return tg_reshape(tg_add(tg_log(sum), shift), call->out->shape);
}

#define STATISTIC(name, summary, dtypes, input_flags, ...)                             \
    static const struct op name##_op = {#name,                                         \
                                        summary,                                       \
                                        INPUTS({"x", dtypes, input_flags}),            \
                                        ATTRS(reduction, tgi_reduction_attrs),         \
                                        .native_dtypes = REAL_DTYPES | COMPLEX_DTYPES, \
                                        .traits = WORKS_ALONG_AXES,                    \
                                        .shape = tgi_reduction_shape,                  \
                                        __VA_ARGS__}

STATISTIC(mean, "the mean; float32 for integers, NaN for nothing", NUMERIC_DTYPES, 0, .adapt = tgi_adapt_mean,
          .kernel = mean_kernel, .gradient = mean_gradient);
STATISTIC(variance, "the variance, dividing by n", ORDERED_DTYPES, INPUT_SAVED, .adapt = tgi_adapt_spread,
          .kernel = variance_kernel, .formula = variance_formula, .gradient = variance_gradient);
STATISTIC(logsumexp, "ln(sum(e^x))", ORDERED_DTYPES, 0, .adapt = tgi_adapt_statistic,
          .compose = logsumexp_compose);
STATISTIC(mean_square, NULL, FLOAT_DTYPES, INPUT_SAVED, .adapt = tgi_adapt_statistic,
          .kernel = mean_square_kernel, .formula = mean_square_formula, .gradient = mean_square_gradient);

struct deviation {
    struct reduction reduction;
    double correction;
};

static const struct attr deviation_attrs[] = {NUMBER_ATTR(deviation, correction, 0), REDUCTION_ATTRS};

static tg_status deviation_shape(struct call *call)
{
    double correction = ((const struct deviation *)call->attrs)->correction;
    if (isgreaterequal(correction, 0)) return tgi_reduction_shape(call);
    return tg_fail(TG_ERROR_ARGUMENT, "%s: 'correction' must be at least 0, but got %g", call->who, correction);
}

static double degrees_of_freedom(const struct deviation *attrs, const struct value *x)
{
    return fmax((double)tgi_reduced_count(&x->shape, attrs->reduction.reduced) - attrs->correction, 0);
}

static tg_status deviation_kernel(const struct call *call)
{
    return tgi_find_average(call, (struct average){.centres = true,
                                                   .squares = true,
                                                   .divisor = degrees_of_freedom(call->attrs, call->in[0]),
                                                   .takes_root = true});
}

static tg_tensor *deviation_formula(const struct call *call)
{
    tg_tensor *unit = NULL, *distances = distances_in(call, &unit);
    tg_tensor *norm = tg_norm_with(distances, ((const struct reduction *)call->attrs)->axes, true, 2);
    return tg_reshape(tg_div(norm, tg_scale(unit, sqrt(degrees_of_freedom(call->attrs, call->in[0])))),
                      call->out->shape);
}

/* Elements that lie far apart are halved first, since their distance from the mean could overflow. */
static void deviation_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    const struct deviation *attrs = node->attrs;
    tg_tensor *y = tgi_with_reduced_axes(node, node->output), *one = tg_scalar(1);
    tg_tensor *unit = tg_where(tg_greater(y, one), tg_scalar(0.5), one);
    tg_tensor *scores =
        tg_div_no_nan(tgi_centered(tg_mul(node->inputs[0], unit), attrs->reduction.axes), tg_mul(y, unit));
    tg_tensor *share = tgi_chain_div(dy, tg_scalar(degrees_of_freedom(attrs, &node->in[0])));
    *dx = tgi_chain_mul(tgi_with_reduced_axes(node, share), scores);
}

static const struct op deviation_op = {
    "deviation",
    "the standard deviation, dividing by n - correction; its gradient is 0 where it is 0",
    INPUTS({"x", ORDERED_DTYPES, INPUT_SAVED}),
    ATTRS(deviation, deviation_attrs),
    .flags = OP_SAVES_OUTPUT,
    .native_dtypes = REAL_DTYPES,
    .adapt = tgi_adapt_spread,
    .traits = WORKS_ALONG_AXES,
    .shape = deviation_shape,
    .kernel = deviation_kernel,
    .formula = deviation_formula,
    .gradient = deviation_gradient};

const struct op *const tgi_statistics_ops[] = {&mean_op,      &variance_op,    &deviation_op,
                                               &logsumexp_op, &mean_square_op, NULL};

tg_tensor *tg_mean(tg_tensor *x, tg_dims axes) { return run_reduction(&mean_op, x, axes, false); }
tg_tensor *tg_variance(tg_tensor *x, tg_dims axes) { return run_reduction(&variance_op, x, axes, false); }
tg_tensor *tg_logsumexp(tg_tensor *x, tg_dims axes) { return run_reduction(&logsumexp_op, x, axes, false); }

tg_tensor *tg_mean_with(tg_tensor *x, tg_dims axes, bool keep_dims)
{
    return run_reduction(&mean_op, x, axes, keep_dims);
}

tg_tensor *tg_variance_with(tg_tensor *x, tg_dims axes, bool keep_dims)
{
    return run_reduction(&variance_op, x, axes, keep_dims);
}

tg_tensor *tg_logsumexp_with(tg_tensor *x, tg_dims axes, bool keep_dims)
{
    return run_reduction(&logsumexp_op, x, axes, keep_dims);
}

tg_tensor *tg_deviation(tg_tensor *x, tg_dims axes) { return tg_deviation_with(x, axes, false, 0); }

tg_tensor *tg_deviation_with(tg_tensor *x, tg_dims axes, bool keep_dims, double correction)
{
    return tgi_run(&deviation_op, &x, 1, &(struct deviation){{axes, keep_dims, 0}, correction});
}

tg_tensor *tgi_mean_square(tg_tensor *x, tg_dims axes, bool keep_dims)
{
    return run_reduction(&mean_square_op, x, axes, keep_dims);
}

tg_status tg_moments(tg_tensor *x, tg_dims axes, bool keep_dims, tg_tensor **mean, tg_tensor **variance)
{
    tg_tensor *results[2] = {NULL, NULL};
    const struct value *value = value_of(x, __func__, "x");
    axis_set reduced = 0;
    if (value && is_given(mean, __func__, "mean") && is_given(variance, __func__, "variance") &&
        tgi_check_tensor_dtype(value->dtype, ORDERED_DTYPES, __func__, "x") == TG_OK &&
        tgi_resolve_axes(&axes, &value->shape, __func__, &reduced) == TG_OK) {
        GUARDED formula = tgi_begin_formula(__func__);
        results[0] = tg_mean_with(x, axes, keep_dims);
        results[1] = tg_variance_with(x, axes, keep_dims);
        tgi_end_formula(formula, results, 2);
    }
    if (mean) *mean = results[0];
    if (variance) *variance = results[1];
    return status_of(results[0]);
}
