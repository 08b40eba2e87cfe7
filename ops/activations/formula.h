/* What a file in formulas/ is written with. It defines <name>_at, which gives value and slope over vectors, and
 * ends with
 *
 *     ACTIVATION(name, arguments, "value", traits, .slope = "slope", other fields of struct activation...)
 *
 * where arguments is how many parameters its typed function takes. The two texts are formulas
 * (tapegrad/formula.h) in x and the parameters. They go into the reference and into ONNX files, so they should
 * hold at the infinities, and the value at NaN too. loops.c compiles <name>_at for each target and precision,
 * and builtin.c makes an op of the rest. Whatever a loop does not use is optimized away. */
#ifndef TAPEGRAD_OPS_ACTIVATIONS_FORMULA_H
#define TAPEGRAD_OPS_ACTIVATIONS_FORMULA_H

#include "ops/activations/activation.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/simd/exponential.h"

struct point {
    vreal value, slope;
};

struct parameters {
    double alpha, beta;
};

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

/* The heads of the other functions. */
#define AT(name) ALWAYS_INLINE struct point name##_at(vreal x, UNUSED struct parameters p)
#define SLOPE_FROM_OUTPUT(name) \
    static inline tg_tensor *name##_slope_from_output(tg_tensor *y, UNUSED const double *parameters)
#define OF_INTEGER(name) static inline int64_t name##_of_integer(int64_t x, UNUSED const double *parameters)

/* factor x, where a factor of 0 gives 0 at an infinite x too. */
ALWAYS_INLINE vreal v_scale(vreal x, double factor)
{
    double bound = factor == 0 ? 1 : HUGE_VAL; /* rather than a branch, which would split an unrolled loop */
    return v_splat(factor) * v_clamp(x, -bound, bound);
}

/* A slope that is `inside` where the mask is set and 0 elsewhere, or NaN where x is. */
ALWAYS_INLINE vreal v_slope_where(vreal x, vmask mask, double inside)
{
    return v_keep_nan(x, v_if(mask, v_splat(inside)));
}

/* Past this, a smooth activation has reached its asymptotes. Limiting x to it keeps products finite. */
#define FAR_OUT 1000.0
#define NEAR_X "minimum(maximum(x, -1000), 1000)"

/* Pieces that several activations share. */

/* With m = 1 - e^(-2|x|), tanh |x| = m / (2 - m), which is +0 at 0. The slope does not come from 1 - y y, which
 * cancels. */
ALWAYS_INLINE struct point tanh_point(vreal x)
{
    struct exponential parts = v_exponential(v_minus_abs(x + x));
    vreal m = v_fma(-parts.scale, parts.rest, 1 - parts.scale), e = v_exp_of(parts);
    return (struct point){v_times_sign(m / (2 - m), x), 4 * e / v_fma(e, e + 2, v_splat(1))};
}

#define TANH_SLOPE(u) "(4 * sigmoid(2 * " u ") * sigmoid(-2 * " u "))"

/* ln(1 + e^x) = max(x, 0) + ln(1 + e^-|x|), whose exponent is never positive. */
ALWAYS_INLINE struct point softplus_point(vreal x)
{
    return (struct point){v_at_least(x, 0) + v_log1p(v_exp(v_minus_abs(x))), v_logistic(x).value};
}

/* x s(u), given u and x du/dx. Its slope is s(u) + x u' s(u) s(-u), with one division. */
ALWAYS_INLINE struct point gated_point(vreal x, vreal u, vreal x_du)
{
    vreal e = v_exp(v_minus_abs(u)), one = v_splat(1), sum = one + e, numerator = v_select(u < 0, e, one);
    return (struct point){v_at_least(x, -FAR_OUT) * numerator / sum,
                          v_fma(x_du, e, v_fma(numerator, e, numerator)) / v_fma(e, e + 2, one)};
}

ALWAYS_INLINE struct point bounded_relu_point(vreal x, double highest)
{
    return (struct point){v_clamp(x, 0, highest), v_slope_where(x, (x > 0) & (x <= (real)highest), 1)};
}

static inline tg_tensor *below_zero(tg_tensor *x, tg_tensor *y)
{
    return only_where(tg_less(x, tg_scalar(0)), y);
}

/* s(x) s(-x) */
static inline tg_tensor *sigmoid_slope(tg_tensor *x) { return tg_mul(tg_sigmoid(x), tg_sigmoid(tg_neg(x))); }

#endif
