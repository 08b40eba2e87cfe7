/* Batch normalization while training: by the batch's own statistics, of which it keeps a running mean. */
#include "ops/promote.h"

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

static tg_status check_parameter(tg_tensor *parameter, const tg_dims *shape, const char *who,
                                 const char *argument)
{
    if (parameter == TG_NO_TENSOR) return TG_OK;
    const struct value *value = value_of(parameter, who, argument);
    if (!value || tgi_check_tensor_dtype(value->dtype, FLOAT_DTYPES, who, argument)) return tg_error();
    if (tgi_broadcasts_to(&value->shape, shape)) return TG_OK;
    return tg_fail(TG_ERROR_SHAPE, "%s: '%s' must broadcast to 'x', but has shape %s and 'x' has shape %s", who,
                   argument, DIMS_TEXT(&value->shape), DIMS_TEXT(shape));
}

static tg_status check_batch(tg_tensor *x, double epsilon, double momentum, const char *who)
{
    const struct value *value = value_of(x, who, "x");
    if (!value || tgi_check_tensor_dtype(value->dtype, FLOAT_DTYPES, who, "x")) return tg_error();
    if (product_of(&value->shape, 0, value->shape.count - 1) < 2)
        return tg_fail(TG_ERROR_SHAPE, "%s: each channel needs at least two values, but 'x' has shape %s", who,
                       DIMS_TEXT(&value->shape));
    if (!(epsilon >= 0))
        return tg_fail(TG_ERROR_ARGUMENT, "%s: 'epsilon' must be at least 0, but got %g", who, epsilon);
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
    if (check_batch(x, epsilon, momentum, __func__)) return NULL;
    const tg_dims shape = value_at(x)->shape;
    if (check_running(running_mean, &shape, __func__, "running_mean") ||
        check_running(running_variance, &shape, __func__, "running_variance") ||
        check_parameter(offset, &shape, __func__, "offset") ||
        check_parameter(scale, &shape, __func__, "scale"))
        return NULL;
    if (running_mean == running_variance)
        return tgi_fail_null(TG_ERROR_ARGUMENT, "%s: 'running_mean' and 'running_variance' are one variable",
                             __func__);
    tg_dims axes = {shape.count - 1, {0, 1, 2, 3, 4, 5, 6}};
    double n = (double)product_of(&shape, 0, axes.count);

    struct formula formula = tgi_begin_formula(__func__);
    tg_tensor *wide = widened(x), *mean = NULL, *variance = NULL;
    tg_moments(wide, axes, false, &mean, &variance);
    tg_tensor *y = tg_batch_norm(wide, mean, variance, offset, scale, epsilon);
    if (y)
        y = cast_if_other(y,
                          common_dtype((tg_tensor *[]){x, running_mean, running_variance, offset, scale}, 5));

    tg_tape_pause();
    tg_tensor *next_mean = y ? moved_towards(running_mean, mean, momentum) : NULL;
    tg_tensor *next_variance =
        next_mean ? moved_towards(running_variance, tg_scale(variance, n / (n - 1)), momentum) : NULL;
    tg_tape_resume();
    /* Both change or neither: an assignment to a prepared variable cannot fail. */
    if (!next_variance || prepare_write(tgi_thread(), value_at(running_mean), __func__) ||
        prepare_write(tgi_thread(), value_at(running_variance), __func__)) {
        y = NULL;
    } else {
        tg_assign(running_mean, next_mean);
        tg_assign(running_variance, next_variance);
    }
    tgi_end_formula(formula, &y, 1);
    return y;
}
