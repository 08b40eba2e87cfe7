/* Bringing features to mean 0 and variance 1: a whole data set once, or each batch as it is trained on. */
#include "ops/promote.h"
#include "runtime/scope.h"

/* Data may be integers, and their variance may not fit 16 bits. */
static tg_tensor *widened(tg_tensor *x)
{
    return value_at(x)->dtype == TG_FLOAT64 ? x : cast_if_other(x, TG_FLOAT32);
}

static const struct value *data_value(tg_tensor *x, const char *who, const char *argument)
{
    const struct value *value = value_of(x, who, argument);
    return value && tgi_check_tensor_dtype(value->dtype, ORDERED_DTYPES, who, argument) == TG_OK ? value : NULL;
}

/* Ends a scope that began when the tape had that length. After a failure, the tape keeps nothing of it. */
static tg_status end_formula(size_t tape_length, tg_tensor **results, int count)
{
    struct thread *thread = tgi_thread();
    if (contains(results, count, NULL)) forget_records_since(thread, tape_length);
    return tgi_end_scope_with_all(thread, results, count);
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

    size_t tape_length = tgi_thread()->tape.length;
    tg_scope_begin();
    tg_tensor *x = widened(reference);
    statistics[MEAN] = tg_mean_with(x, axes, true);
    /* In units of each feature's range, so that the squares neither overflow nor vanish. */
    tg_tape_pause();
    tg_tensor *range = tg_sub(tg_max_with(x, axes, true), tg_min_with(x, axes, true)), *one = tg_scalar(1);
    tg_tensor *is_constant = tg_equal(range, tg_scalar(0)), *unit = tg_where(is_constant, one, range);
    tg_tape_resume();
    tg_tensor *variance = tg_mean_with(tg_square(tg_div(tg_sub(x, statistics[MEAN]), unit)), axes, true);
    statistics[DEVIATION] = tg_mul(tg_sqrt(tg_where(is_constant, one, variance)), unit);
    return end_formula(tape_length, statistics, STATISTICS);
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
    size_t tape_length = tgi_thread()->tape.length;
    tg_scope_begin();
    tg_tensor *statistics[STATISTICS] = {NULL, NULL};
    if (find_statistics(reference, axes, statistics, __func__)) return tgi_end_scope_with(tgi_thread(), NULL);
    tg_tensor *y =
        tgi_broadcasts_to(&value_at(statistics[MEAN])->shape, &value->shape)
            ? tg_div(tg_sub(widened(x), statistics[MEAN]), statistics[DEVIATION])
            : tgi_fail_null(TG_ERROR_SHAPE, "%s: 'x' has shape %s, but the statistics of 'reference' have %s",
                            __func__, DIMS_TEXT(&value->shape), DIMS_TEXT(&value_at(statistics[MEAN])->shape));
    end_formula(tape_length, &y, 1);
    return y;
}

static tg_status check_running(tg_tensor *running, const tg_dims *shape, const char *who, const char *argument)
{
    const struct value *value = tgi_variable_value(running, who, argument);
    if (!value || tgi_check_tensor_dtype(value->dtype, FLOAT_DTYPES, who, argument)) return tg_error();
    if (!same_shape(&value->shape, &TG_DIMS(last_length(shape))))
        return tg_fail(TG_ERROR_SHAPE,
                       "%s: '%s' must have one element for each channel, but has shape %s and 'x' has shape %s",
                       who, argument, DIMS_TEXT(&value->shape), DIMS_TEXT(shape));
    return TG_OK;
}

static tg_status check_batch(tg_tensor *x, double momentum, const char *who)
{
    const struct value *value = value_of(x, who, "x");
    if (!value || tgi_check_tensor_dtype(value->dtype, FLOAT_DTYPES, who, "x")) return tg_error();
    if (product_of(&value->shape, 0, value->shape.count - 1) < 2)
        return tg_fail(TG_ERROR_SHAPE, "%s: each channel needs at least two values, but 'x' has shape %s", who,
                       DIMS_TEXT(&value->shape));
    if (!(momentum >= 0 && momentum <= 1))
        return tg_fail(TG_ERROR_ARGUMENT, "%s: 'momentum' must be from 0 to 1, but got %g", who, momentum);
    return TG_OK;
}

static tg_tensor *moved_towards(tg_tensor *running, tg_tensor *target, double momentum)
{
    tg_tensor *moved = tg_add(tg_scale(widened(running), 1 - momentum), tg_scale(target, momentum));
    return cast_if_other(moved, value_at(running)->dtype);
}

/* What tg_batch_norm gives for these inputs, so that a model has one dtype in training and in evaluation. */
static tg_dtype common_dtype(tg_tensor *const *inputs, int count)
{
    tg_dtype dtype = value_at(inputs[0])->dtype;
    for (int i = 1; i < count; i++)
        if (inputs[i] != TG_NO_TENSOR) dtype = tgi_promote_dtypes(dtype, value_at(inputs[i])->dtype);
    return dtype;
}

tg_tensor *tg_batch_norm_training(tg_tensor *x, tg_tensor *running_mean, tg_tensor *running_variance,
                                  tg_tensor *offset, tg_tensor *scale, double epsilon, double momentum)
{
    if (check_batch(x, momentum, __func__)) return NULL;
    const tg_dims shape = value_at(x)->shape;
    if (check_running(running_mean, &shape, __func__, "running_mean") ||
        check_running(running_variance, &shape, __func__, "running_variance"))
        return NULL;
    if (running_mean == running_variance)
        return tgi_fail_null(TG_ERROR_ARGUMENT, "%s: 'running_mean' and 'running_variance' are one variable",
                             __func__);
    tg_dims axes = {shape.count - 1, {0, 1, 2, 3, 4, 5, 6}};
    double n = (double)product_of(&shape, 0, axes.count);

    size_t tape_length = tgi_thread()->tape.length;
    tg_scope_begin();
    tg_tensor *wide = widened(x), *mean = NULL, *variance = NULL;
    tg_moments(wide, axes, false, &mean, &variance);
    tg_tensor *y = tg_batch_norm(wide, mean, variance, offset, scale, epsilon);
    if (y)
        y = cast_if_other(y,
                          common_dtype((tg_tensor *[]){x, running_mean, running_variance, offset, scale}, 5));

    tg_tape_pause();
    tg_tensor *next_mean = moved_towards(running_mean, mean, momentum);
    tg_tensor *next_variance = moved_towards(running_variance, tg_scale(variance, n / (n - 1)), momentum);
    tg_tape_resume();
    /* Both change or neither: an assignment to a prepared variable cannot fail. */
    if (!next_mean || !next_variance || !y || prepare_write(tgi_thread(), value_at(running_mean), __func__) ||
        prepare_write(tgi_thread(), value_at(running_variance), __func__)) {
        y = NULL;
    } else {
        tg_assign(running_mean, next_mean);
        tg_assign(running_variance, next_variance);
    }
    end_formula(tape_length, &y, 1);
    return y;
}
