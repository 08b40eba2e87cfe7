/* What a file in formulas/ is written with. It defines <name>_at, which gives value and slope over vectors, and
 * ends with
 *
 *     ACTIVATION(name, arguments, "value", traits, .slope = "slope", other fields of struct activation...)
 *
 * where arguments is how many parameters its typed function takes. The two texts are formulas
 * (tapegrad/formula.h) in x and the parameters. They go into the reference and into ONNX files, so they should
 * hold at the infinities, and the value at NaN too. loops.c compiles <name>_at for each target and precision,
 * and builtin.c makes an op of the rest. Whatever a loop does not use is optimized away.
 *
 * Exported C takes all that comes before the first CURVATURE, SLOPE_FROM_OUTPUT or ACTIVATION. */
#ifndef TAPEGRAD_OPS_ACTIVATIONS_FORMULA_H
#define TAPEGRAD_OPS_ACTIVATIONS_FORMULA_H

#include "ops/activations/activation.h"
#include "ops/activations/points.h"
#include "ops/elementwise/arithmetic.h"

enum activation_traits {
    ALGEBRAIC = 0,
    EXPONENTIAL = 1 << 0, /* costs several times as much */
    TAKES_INTEGERS = 1 << 1,
    TAKES_COMPLEX = 1 << 2,
    SAME_SLOPE_AT_OUTPUT = 1 << 3,  /* so the tape need not keep x */
    SAME_SLOPE_EVERYWHERE = 1 << 4, /* nor y */
};

/* Fields that name a parameter, and give its default. */
#define PARAMETER(index, name, fallback, is_required) \
    .attrs[index] = PARAMETER_ATTR(index, name, fallback, is_required)
#define ALPHA(fallback) PARAMETER(0, "alpha", fallback, false)
#define BETA(fallback) PARAMETER(1, "beta", fallback, false)

/* The curvature of an activation that is made of straight lines. */
static inline tg_tensor *flat(tg_tensor *x, tg_tensor *slope, const struct activation_use *use)
{
    (void)x;
    (void)slope;
    (void)use;
    return TG_NO_TENSOR;
}

/* The head of <name>_curvature, which has x, slope and use. */
#define CURVATURE(name)                                                                     \
    static inline tg_tensor *name##_curvature(UNUSED tg_tensor *x, UNUSED tg_tensor *slope, \
                                              UNUSED const struct activation_use *use)

#define SLOPE_FROM_OUTPUT(name) \
    static inline tg_tensor *name##_slope_from_output(tg_tensor *y, UNUSED const double *parameters)

/* Pieces of the texts, and of curvatures. */
#define NEAR_X "minimum(maximum(x, -1000), 1000)"
#define TANH_SLOPE(u) "(4 * sigmoid(2 * " u ") * sigmoid(-2 * " u "))"

static inline tg_tensor *below_zero(tg_tensor *x, tg_tensor *y)
{
    return only_where(tg_less(x, tg_scalar(0)), y);
}

/* s(x) s(-x) */
static inline tg_tensor *sigmoid_slope(tg_tensor *x) { return tg_mul(tg_sigmoid(x), tg_sigmoid(tg_neg(x))); }

#endif
