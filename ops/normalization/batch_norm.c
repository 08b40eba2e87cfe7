/* Batch normalization while training: by the batch's own statistics, of which it keeps a running mean. */
#include "ops/normalization/batch_norm.h"

#include "ops/normalization/norm.h"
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

/* The neighbour of each element of a 16-bit tensor on its target's side, unless the target is nearer. */
static tg_tensor *one_step_towards(tg_tensor *running, tg_tensor *target)
{
    tg_dtype dtype = value_at(running)->dtype;
    double spacing = dtype == TG_FLOAT16 ? 0x1p-10 : 0x1p-7, finest = dtype == TG_FLOAT16 ? 0x1p-24 : 0x1p-133;
    tg_tensor *wide = widened(running),
              *step = tg_clip(tg_scale(tg_abs(wide), 0.6 * spacing), finest, HUGE_VAL);
    return tg_cast(tg_minimum(tg_maximum(target, tg_sub(wide, step)), tg_add(wide, step)), dtype);
}

/* The target is statistic / unit, which may overflow where its share does not. */
static tg_tensor *moved_towards(tg_tensor *running, tg_tensor *statistic, tg_tensor *unit, double momentum)
{
    tg_dtype dtype = value_at(running)->dtype;
    tg_tensor *share = tg_div(tg_scale(statistic, momentum), unit);
    tg_tensor *moved = cast_if_other(tg_add(tg_scale(widened(running), 1 - momentum), share), dtype);
    if (!dtype_in(dtype, HALF_DTYPES)) return moved;
    /* A move that rounds to nothing would leave the average short of its target for good. */
    return tg_where(tg_equal(moved, running), one_step_towards(running, tg_div(statistic, unit)), moved);
}

/* A NaN or an infinity would stay in the statistics for good, so a batch that brings one does not count. */
static tg_status update(const struct running *running, tg_tensor *moments, double n, const char *who)
{
    tg_tensor *of[NORM_MOMENTS];
    if (tg_unstack(tg_reshape(moments, TG_DIMS(NORM_MOMENTS, tg_size(running->mean))), 0, of, NORM_MOMENTS))
        return tg_error();
    tg_tensor *mean = moved_towards(running->mean, tg_add(of[CENTER], of[REST]), of[UNIT], running->momentum);
    tg_tensor *variance = moved_towards(
        running->variance, tg_div(tg_scale(of[VARIANCE], n / (n - 1)), of[UNIT]), of[UNIT], running->momentum);
    tg_tensor *counts = tg_all(tg_logical_and(tg_is_finite(mean), tg_is_finite(variance)), TG_ALL_AXES);
    tg_tensor *variables[] = {running->mean, running->variance, running->batches};
    tg_tensor *next[] = {tg_where(counts, mean, running->mean), tg_where(counts, variance, running->variance),
                         running->batches ? tg_add(running->batches, tg_cast(counts, TG_INT64)) : NULL};

    /* All change or none: an assignment to a prepared variable cannot fail. */
    int count = running->batches ? 3 : 2;
    for (int i = 0; i < count; i++)
        if (!next[i] || prepare_write(tgi_thread(), value_at(variables[i]), who)) return tg_error();
    for (int i = 0; i < count; i++) tg_assign(variables[i], next[i]);
    return TG_OK;
}

/* What tg_batch_norm gives for these inputs, so that a model has one dtype in training and in evaluation. */
static tg_dtype common_dtype(tg_tensor *const *inputs, int count)
{
    tg_dtype dtype = value_at(inputs[0])->dtype;
    for (int i = 1; i < count; i++)
        if (inputs[i] != TG_NO_TENSOR) dtype = tgi_promote_dtypes(dtype, value_at(inputs[i])->dtype);
    return dtype;
}

tg_tensor *tgi_batch_norm_training(tg_tensor *x, struct running running, tg_tensor *offset, tg_tensor *scale,
                                   double epsilon, const char *who)
{
    if (check_batch(x, epsilon, running.momentum, who)) return NULL;
    const tg_dims shape = value_at(x)->shape;
    if (check_running(running.mean, &shape, who, "running_mean") ||
        check_running(running.variance, &shape, who, "running_variance") ||
        check_parameter(offset, &shape, who, "offset") || check_parameter(scale, &shape, who, "scale"))
        return NULL;
    if (running.mean == running.variance)
        return tgi_fail_null(TG_ERROR_ARGUMENT, "%s: 'running_mean' and 'running_variance' are one variable",
                             who);
    double n = (double)product_of(&shape, 0, shape.count - 1);
    tg_dtype dtype = common_dtype((tg_tensor *[]){x, running.mean, running.variance, offset, scale}, 5);

    GUARDED formula = tgi_begin_formula(who);
    tg_tensor *wide = widened(x);
    tg_tensor *moments = tgi_channel_moments(wide, (struct channel_sets){1, last_length(&shape)});
    tg_tensor *y = cast_if_other(tgi_normalize_channels(wide, scale, offset, moments, epsilon), dtype);
    tg_tape_pause();
    if (y && running.momentum > 0 && update(&running, moments, n, who)) y = NULL;
    tg_tape_resume();
    tgi_end_formula(formula, &y, 1);
    return y;
}

tg_tensor *tg_batch_norm_training(tg_tensor *x, tg_tensor *running_mean, tg_tensor *running_variance,
                                  tg_tensor *offset, tg_tensor *scale, double epsilon, double momentum)
{
    return tgi_batch_norm_training(x, (struct running){running_mean, running_variance, momentum}, offset, scale,
                                   epsilon, __func__);
}
