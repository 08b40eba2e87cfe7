/* Bringing the features of a data set to mean 0 and variance 1. */
#include "ops/promote.h"

static const struct value *data_value(tg_tensor *x, const char *who, const char *argument)
{
    const struct value *value = value_of(x, who, argument);
    return value && tgi_check_tensor_dtype(value->dtype, ORDERED_DTYPES, who, argument) == TG_OK ? value : NULL;
}

enum { MEAN, DEVIATION, STATISTICS };

static tg_status find_statistics(tg_tensor *reference, tg_dims axes, tg_tensor **statistics, const char *who)
{
    const struct value *value = data_value(reference, who, "reference");
    axis_set reduced = 0;
    if (!value || tgi_resolve_axes(&axes, &value->shape, who, &reduced)) return tg_error();
    if (value->size == 0)
        return tg_fail(TG_ERROR_SHAPE, "%s: there must be data, but 'reference' has shape %s", who,
                       DIMS_TEXT(&value->shape));

    struct formula formula = tgi_begin_formula(who);
    tg_tensor *x = widened(reference);
    statistics[MEAN] = tg_mean_with(x, axes, true);
    /* In units of each feature's range, so that the squares neither overflow nor vanish. */
    tg_tape_pause();
    tg_tensor *range = tg_sub(tg_max_with(x, axes, true), tg_min_with(x, axes, true)), *one = tg_scalar(1);
    tg_tensor *is_constant = tg_equal(range, tg_scalar(0)), *unit = tg_where(is_constant, one, range);
    tg_tape_resume();
    tg_tensor *variance = tg_mean_with(tg_square(tg_div(tg_sub(x, statistics[MEAN]), unit)), axes, true);
    statistics[DEVIATION] = tg_mul(tg_sqrt(tg_where(is_constant, one, variance)), unit);
    return tgi_end_formula(formula, statistics, STATISTICS);
}

tg_status tg_standardization(tg_tensor *reference, tg_dims axes, tg_tensor **mean, tg_tensor **deviation)
{
    tg_tensor *statistics[STATISTICS] = {NULL, NULL};
    if (is_given(mean, __func__, "mean") && is_given(deviation, __func__, "deviation"))
        find_statistics(reference, axes, statistics, __func__);
    if (mean) *mean = statistics[MEAN];
    if (deviation) *deviation = statistics[DEVIATION];
    return status_of(statistics[MEAN]);
}

tg_tensor *tg_standardize(tg_tensor *x, tg_tensor *reference, tg_dims axes)
{
    const struct value *value = data_value(x, __func__, "x");
    if (!value) return NULL;
    struct formula formula = tgi_begin_formula(__func__);
    tg_tensor *statistics[STATISTICS] = {NULL, NULL};
    tg_tensor *y = NULL;
    if (find_statistics(reference, axes, statistics, __func__) == TG_OK)
        y = tgi_broadcasts_to(&value_at(statistics[MEAN])->shape, &value->shape)
                ? tg_div(tg_sub(widened(x), statistics[MEAN]), statistics[DEVIATION])
                : tgi_fail_null(TG_ERROR_SHAPE,
                                "%s: 'x' has shape %s, but the statistics of 'reference' have %s", __func__,
                                DIMS_TEXT(&value->shape), DIMS_TEXT(&value_at(statistics[MEAN])->shape));
    tgi_end_formula(formula, &y, 1);
    return y;
}
