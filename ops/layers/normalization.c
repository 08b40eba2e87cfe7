#include <math.h>

#include "ops/attrs.h"
#include "ops/promote.h"
#include "ops/reductions/statistics.h"
#include "ops/registry.h"

struct norm {
    double epsilon;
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

static tg_tensor *inverse_deviation(const struct call *call, tg_tensor *variance)
{
    return tg_rsqrt(tg_shift(variance, ((const struct norm *)call->attrs)->epsilon));
}

static tg_tensor *times(tg_tensor *x, tg_tensor *scale) { return scale == TG_NO_TENSOR ? x : tg_mul(x, scale); }
static tg_tensor *plus(tg_tensor *x, tg_tensor *offset)
{
    return offset == TG_NO_TENSOR ? x : tg_add(x, offset);
}

static tg_tensor *batch_norm_compose(const struct call *call)
{
    tg_tensor *const *in = call->inputs;
    return plus(tg_mul(tg_sub(in[0], in[1]), times(inverse_deviation(call, in[2]), in[4])), in[3]);
}

static tg_tensor *mean_square(tg_tensor *x) { return tg_mean_with(tg_square(x), TG_DIMS(-1), true); }

/* x / sqrt(mean(x x) + epsilon). If the squares are too large for the gradient's cubes, each row is first
 * divided by a constant near its size, and epsilon by that squared, which changes nothing else. */
static tg_tensor *normalized(const struct call *call, tg_tensor *x)
{
    tg_tensor *squares = mean_square(x);
    tg_tape_pause();
    tg_tensor *cubes = tg_mul(tg_square(squares), squares);
    bool is_too_large = cubes && call->out->size > 0 && tgi_finiteness(value_at(cubes)) != ALL_FINITE;
    tg_tensor *unit =
        is_too_large ? tg_reciprocal(tg_clip(tg_max_with(tg_abs(x), TG_DIMS(-1), true), 1, HUGE_VAL)) : cubes;
    tg_tape_resume();
    if (!unit) return NULL;
    if (!is_too_large) return tg_mul(x, inverse_deviation(call, squares));
    x = tg_mul(x, unit);
    return tg_mul(x, tg_rsqrt(tg_add(mean_square(x),
                                     tg_scale(tg_square(unit), ((const struct norm *)call->attrs)->epsilon))));
}

static tg_tensor *layer_norm_compose(const struct call *call)
{
    return plus(times(normalized(call, tgi_centered(call->inputs[0], TG_DIMS(-1))), call->inputs[1]),
                call->inputs[2]);
}

static tg_tensor *rms_norm_compose(const struct call *call)
{
    return times(normalized(call, call->inputs[0]), call->inputs[1]);
}

#define OPTIONAL(name)                     \
    {                                      \
        name, FLOAT_DTYPES, INPUT_OPTIONAL \
    }

#define NORM(name, summary, default_epsilon, shape_rule, ...)                                                  \
    static const struct attr name##_attrs[] = {NUMBER_ATTR(norm, epsilon, tgi_parse_number, default_epsilon)}; \
    static const struct op name##_op = {#name,                                                                 \
                                        summary,                                                               \
                                        INPUTS({"x", FLOAT_DTYPES, 0}, __VA_ARGS__),                           \
                                        ATTRS(norm, name##_attrs),                                             \
                                        COMPUTES_IN(REAL_DTYPES),                                              \
                                        .shape = (shape_rule),                                                 \
                                        .compose = name##_compose}

NORM(batch_norm, "(x - mean) / sqrt(variance + epsilon) scale + offset", 1e-3, norm_shape,
     {"mean", FLOAT_DTYPES, 0}, {"variance", FLOAT_DTYPES, 0}, OPTIONAL("offset"), OPTIONAL("scale"));
NORM(layer_norm, "the same, with the mean and variance of the last axis", 1e-5, last_axis_shape,
     OPTIONAL("scale"), OPTIONAL("offset"));
NORM(rms_norm, "x / sqrt(mean(x^2) + epsilon) scale, along the last axis", 1e-6, last_axis_shape,
     OPTIONAL("scale"));

const struct op *const tgi_normalization_ops[] = {&batch_norm_op, &layer_norm_op, &rms_norm_op, NULL};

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

tg_tensor *tg_rms_norm(tg_tensor *x, tg_tensor *scale, double epsilon)
{
    return tgi_run(&rms_norm_op, (tg_tensor *[]){x, scale}, 2, &(struct norm){epsilon});
}
