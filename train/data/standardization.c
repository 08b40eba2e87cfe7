/* Bringing the features of a data set to mean 0 and variance 1. */
#include "ops/promote.h"
#include "ops/reductions/reduce.h"
#include "ops/reductions/wholes.h"

static const struct value *data_value(tg_tensor *x, const char *who, const char *argument)
{
    const struct value *value = value_of(x, who, argument);
    return value && tgi_check_tensor_dtype(value->dtype, ORDERED_DTYPES, who, argument) == TG_OK ? value : NULL;
}

enum { MEAN, DEVIATION, STATISTICS };

static tg_status check_reference(tg_tensor *reference, const tg_dims *axes, const char *who, axis_set *reduced)
{
    const struct value *value = data_value(reference, who, "reference");
    if (!value || tgi_resolve_axes(axes, &value->shape, who, reduced)) return tg_error();
    if (value->size > 0) return TG_OK;
    return tg_fail(TG_ERROR_SHAPE, "%s: there must be data, but 'reference' has shape %s", who,
                   DIMS_TEXT(&value->shape));
}

static bool is_whole(tg_tensor *x) { return x && dtype_in(value_at(x)->dtype, WHOLE_DTYPES); }

/* Integers stay as they are, since the statistics take them exactly. */
static void find_statistics(tg_tensor *reference, tg_dims axes, tg_tensor **statistics)
{
    tg_tensor *x = is_whole(reference) ? reference : widened(reference),
              *deviation = tg_deviation_with(x, axes, true, 0);
    statistics[MEAN] = tg_mean_with(x, axes, true);
    statistics[DEVIATION] = tg_where(tg_equal(deviation, tg_scalar(0)), tg_scalar(1), deviation);
}

tg_status tg_standardization(tg_tensor *reference, tg_dims axes, tg_tensor **mean, tg_tensor **deviation)
{
    tg_tensor *statistics[STATISTICS] = {NULL, NULL};
    if (is_given(mean, __func__, "mean") && is_given(deviation, __func__, "deviation") &&
        check_reference(reference, &axes, __func__, &(axis_set){0}) == TG_OK) {
        GUARDED formula = tgi_begin_formula(__func__);
        find_statistics(reference, axes, statistics);
        tgi_end_formula(formula, statistics, STATISTICS);
    }
    if (mean) *mean = statistics[MEAN];
    if (deviation) *deviation = statistics[DEVIATION];
    return status_of(statistics[MEAN]);
}

static tg_tensor *standardized(tg_tensor *x, tg_tensor *reference, tg_dims axes)
{
    tg_tensor *statistics[STATISTICS];
    find_statistics(reference, axes, statistics);
    return tg_div(tg_sub(widened(x), statistics[MEAN]), statistics[DEVIATION]);
}

/* float32 cannot tell large integers apart, so they are measured from the reference's least, in float64. */
static tg_tensor *standardized_widely(tg_tensor *x, tg_tensor *reference, tg_dims axes)
{
    bool gives_float64 = value_at(x)->dtype == TG_FLOAT64 || value_at(reference)->dtype == TG_FLOAT64;
    tg_tensor *origin = is_whole(reference) ? tg_min_with(reference, axes, true) : tg_scalar(0);
    tg_tensor *y = standardized(tgi_wide_difference(x, origin), tgi_wide_difference(reference, origin), axes);
    return gives_float64 ? y : tg_cast(y, TG_FLOAT32);
}

static bool may_exceed_float32(tg_tensor *x) { return dtype_in(value_at(x)->dtype, INDEX_DTYPES); }

tg_tensor *tg_standardize(tg_tensor *x, tg_tensor *reference, tg_dims axes)
{
    const struct value *value = data_value(x, __func__, "x");
    axis_set reduced = 0;
    if (!value || check_reference(reference, &axes, __func__, &reduced)) return NULL;
    tg_dims shape = tgi_kept_shape(&value_at(reference)->shape, reduced);
    if (!tgi_broadcasts_to(&shape, &value->shape))
        return tgi_fail_null(TG_ERROR_SHAPE, "%s: 'x' has shape %s, but the statistics of 'reference' have %s",
                             __func__, DIMS_TEXT(&value->shape), DIMS_TEXT(&shape));
    GUARDED formula = tgi_begin_formula(__func__);
    tg_tensor *y = (may_exceed_float32(x) || may_exceed_float32(reference) ? standardized_widely
                                                                           : standardized)(x, reference, axes);
    tgi_end_formula(formula, &y, 1);
    return y;
}
