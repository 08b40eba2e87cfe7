/* Reductions that are formulas in others. */
#include <math.h>

#include "ops/elementwise/arithmetic.h"
#include "ops/promote.h"
#include "ops/reductions/reduce.h"
#include "ops/reductions/statistics.h"
#include "ops/registry.h"
#include "runtime/scope.h"

static tg_tensor *mean_compose(const struct call *call)
{
    const struct reduction *attrs = call->attrs;
    double count = (double)tgi_reduced_count(&call->in[0]->shape, attrs->reduced);
    tg_tensor *x = call->inputs[0], *sum = tg_sum_with(x, attrs->axes, attrs->keep_dims);
    if (!sum || tgi_finiteness(value_at(sum)) == ALL_FINITE) return tg_div(sum, tg_scalar(count));
    /* The sum may have overflowed where the mean would not. */
    return tg_sum_with(tg_div(x, tg_scalar(count)), attrs->axes, attrs->keep_dims);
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

tg_tensor *tgi_mean_square(tg_tensor *x, tg_dims axes, bool keep_dims)
{
    tg_tensor *mean = tg_mean_with(tg_square(x), axes, keep_dims);
    if (!mean || tgi_finiteness(value_at(mean)) != HAS_INFINITY) return mean;
    double share = (double)value_at(mean)->size / (double)value_at(x)->size;
    return tg_sum_with(tg_square(tg_scale(x, sqrt(share))), axes, keep_dims);
}

static tg_tensor *variance_compose(const struct call *call)
{
    const struct reduction *attrs = call->attrs;
    return tgi_mean_square(tgi_centered(call->inputs[0], attrs->axes), attrs->axes, attrs->keep_dims);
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

#define STATISTIC(name, summary, dtypes)                                           \
    static const struct op name##_op = {#name,                                     \
                                        summary,                                   \
                                        INPUTS({"x", dtypes, 0}),                  \
                                        ATTRS(reduction, tgi_reduction_attrs),     \
                                        COMPUTES_IN(REAL_DTYPES | COMPLEX_DTYPES), \
                                        .shape = tgi_reduction_shape,              \
                                        .compose = name##_compose};                \
    REDUCTION_FUNCTIONS(name)

STATISTIC(mean, "the mean; float32 for integers, NaN for nothing", NUMERIC_DTYPES)
STATISTIC(variance, "the variance, dividing by n", ORDERED_DTYPES)
STATISTIC(logsumexp, "ln(sum(e^x))", ORDERED_DTYPES)

const struct op *const tgi_statistics_ops[] = {&mean_op, &variance_op, &logsumexp_op, NULL};

tg_status tg_moments(tg_tensor *x, tg_dims axes, bool keep_dims, tg_tensor **mean, tg_tensor **variance)
{
    tg_tensor *results[2] = {NULL, NULL};
    const struct value *value = value_of(x, __func__, "x");
    axis_set reduced = 0;
    if (value && is_given(mean, __func__, "mean") && is_given(variance, __func__, "variance") &&
        tgi_check_tensor_dtype(value->dtype, ORDERED_DTYPES, __func__, "x") == TG_OK &&
        tgi_resolve_axes(&axes, &value->shape, __func__, &reduced) == TG_OK) {
        tg_scope_begin();
        results[0] = tg_mean_with(x, axes, keep_dims);
        results[1] = tg_variance_with(x, axes, keep_dims);
        tgi_end_scope_with_all(tgi_thread(), results, 2);
    }
    if (mean) *mean = results[0];
    if (variance) *variance = results[1];
    return status_of(results[0]);
}
