/* The norms that users call, which check their arguments and run the fused ops of norm.h. */
#include "ops/attrs.h"
#include "ops/normalization/norm.h"
#include "ops/promote.h"
#include "ops/registry.h"

struct norm {
    double epsilon;
    int64_t groups;
};

static tg_status norm_shape(struct call *call)
{
    double epsilon = ((const struct norm *)call->attrs)->epsilon;
    if (!(epsilon >= 0))
        return tg_fail(TG_ERROR_ARGUMENT, "%s: 'epsilon' must be at least 0, but got %g", call->who, epsilon);
    for (int i = 1; i < call->count; i++)
        if (call->in[i] && !tgi_broadcasts_to(&call->in[i]->shape, &call->in[0]->shape))
            return tgi_fail_shapes(call, "each parameter must broadcast to x", 0, i);
    return TG_OK;
}

static tg_status last_axis_shape(struct call *call)
{
    return call->out->shape.count > 0 ? norm_shape(call)
                                      : tgi_fail_shape(call, "there must be an axis to normalize", 0);
}

static tg_status group_norm_shape(struct call *call)
{
    const tg_dims *shape = &call->out->shape;
    int64_t groups = ((const struct norm *)call->attrs)->groups;
    if (shape->count < 2) return tgi_fail_shape(call, "the shape must be [batch, ..., channels]", 0);
    if (groups < 1)
        return tg_fail(TG_ERROR_ARGUMENT, "%s: 'groups' must be at least 1, but got %lld", call->who,
                       (long long)groups);
    if (last_length(shape) % groups == 0) return norm_shape(call);
    return tg_fail(TG_ERROR_SHAPE, "%s: 'groups' must divide the channels, but is %lld and 'x' has shape %s",
                   call->who, (long long)groups, DIMS_TEXT(shape));
}

static double epsilon_of(const struct call *call) { return ((const struct norm *)call->attrs)->epsilon; }

static tg_tensor *batch_norm_compose(const struct call *call)
{
    tg_tensor *const *in = call->inputs;
    tg_tensor *factor = scaled_and_offset(tg_rsqrt(tg_shift(in[2], epsilon_of(call))), in[4], TG_NO_TENSOR);
    return tgi_scale_channels(in[0], factor, in[3], in[1]);
}

static tg_tensor *layer_norm_compose(const struct call *call)
{
    return tgi_normalize_rows(call->inputs[0], call->inputs[1], call->inputs[2], true, epsilon_of(call));
}

static tg_tensor *rms_norm_compose(const struct call *call)
{
    return tgi_normalize_rows(call->inputs[0], call->inputs[1], TG_NO_TENSOR, false, epsilon_of(call));
}

static tg_tensor *group_norm_compose(const struct call *call)
{
    tg_tensor *const *in = call->inputs;
    const tg_dims *shape = &call->in[0]->shape;
    int64_t groups = min64(((const struct norm *)call->attrs)->groups, last_length(shape));
    if (groups > 0 && product_of(shape, 1, shape->count - 1) == 1) { /* each group is a row */
        tg_tensor *z =
            tgi_normalize_rows(tg_reshape(in[0], TG_DIMS(shape->at[0], groups, last_length(shape) / groups)),
                               TG_NO_TENSOR, TG_NO_TENSOR, true, epsilon_of(call));
        return scaled_and_offset(tg_reshape(z, *shape), in[1], in[2]);
    }
    return tgi_normalize_channels(in[0], in[1], in[2],
                                  tgi_channel_moments(in[0], (struct channel_sets){shape->at[0], groups}),
                                  epsilon_of(call));
}

static const struct attr batch_norm_attrs[] = {NUMBER_ATTR(norm, epsilon, 1e-3)};
static const struct attr layer_norm_attrs[] = {NUMBER_ATTR(norm, epsilon, 1e-5)};
static const struct attr rms_norm_attrs[] = {NUMBER_ATTR(norm, epsilon, 1e-6)};
static const struct attr group_norm_attrs[] = {REQUIRED_ATTR(norm, groups), NUMBER_ATTR(norm, epsilon, 1e-5)};

#define OPTIONAL(name)                     \
    {                                      \
        name, FLOAT_DTYPES, INPUT_OPTIONAL \
    }

#define NORM(name, summary, shape_rule, ...)                                         \
    static const struct op name##_op = {#name,                                       \
                                        summary,                                     \
                                        INPUTS({"x", FLOAT_DTYPES, 0}, __VA_ARGS__), \
                                        ATTRS(norm, name##_attrs),                   \
                                        COMPUTES_IN(REAL_DTYPES),                    \
                                        .shape = (shape_rule),                       \
                                        .compose = name##_compose}

NORM(batch_norm, "(x - mean) / sqrt(variance + epsilon) scale + offset", norm_shape, {"mean", FLOAT_DTYPES, 0},
     {"variance", FLOAT_DTYPES, 0}, OPTIONAL("offset"), OPTIONAL("scale"));
NORM(layer_norm, "the same, with the mean and variance of the last axis", last_axis_shape, OPTIONAL("scale"),
     OPTIONAL("offset"));
NORM(group_norm, "the same, with those of each group of channels in each example", group_norm_shape,
     OPTIONAL("scale"), OPTIONAL("offset"));
NORM(rms_norm, "x / sqrt(mean(x^2) + epsilon) scale, along the last axis", last_axis_shape, OPTIONAL("scale"));

const struct op *const tgi_normalization_ops[] = {&batch_norm_op,
                                                  &layer_norm_op,
                                                  &group_norm_op,
                                                  &rms_norm_op,
                                                  &tgi_normalize_rows_op,
                                                  &tgi_channel_moments_op,
                                                  &tgi_normalize_channels_op,
                                                  &tgi_scale_channels_op,
                                                  NULL};

tg_tensor *tg_batch_norm(tg_tensor *x, tg_tensor *mean, tg_tensor *variance, tg_tensor *offset,
                         tg_tensor *scale, double epsilon)
{
    return tgi_run(&batch_norm_op, (tg_tensor *[]){x, mean, variance, offset, scale}, 5,
                   &(struct norm){epsilon});
}

tg_tensor *tg_layer_norm(tg_tensor *x, tg_tensor *scale, tg_tensor *offset, double epsilon)
{
    return tgi_run(&layer_norm_op, (tg_tensor *[]){x, scale, offset}, 3, &(struct norm){epsilon});
}

tg_tensor *tg_group_norm(tg_tensor *x, tg_tensor *scale, tg_tensor *offset, int64_t groups, double epsilon)
{
    return tgi_run(&group_norm_op, (tg_tensor *[]){x, scale, offset}, 3, &(struct norm){epsilon, groups});
}

tg_tensor *tg_rms_norm(tg_tensor *x, tg_tensor *scale, double epsilon)
{
    return tgi_run(&rms_norm_op, (tg_tensor *[]){x, scale}, 2, &(struct norm){epsilon});
}
