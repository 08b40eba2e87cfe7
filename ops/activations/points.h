/* An activation's value and slope at a point, and the pieces that several activations share. */
#ifndef TAPEGRAD_OPS_ACTIVATIONS_POINTS_H
#define TAPEGRAD_OPS_ACTIVATIONS_POINTS_H

#include "ops/elements/wholes.h"
#include "ops/simd/exponential.h"

struct point {
    vreal value, slope;
};

struct parameters {
    double alpha, beta;
};

/* The heads of a formula file's functions of numbers. */
#define AT(name) ALWAYS_INLINE struct point name##_at(vreal x, UNUSED struct parameters p)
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

/* With m = 1 - e^(-2|x|), tanh |x| = m / (2 - m), which is +0 at 0. The slope 1 - t t would cancel, and is also
 * e^(-2|x|) (1 + t)^2. */
ALWAYS_INLINE struct point tanh_point(vreal x)
{
    struct exponential parts = v_exponential(v_minus_abs(x + x));
    vreal m = v_fma(-parts.scale, parts.rest, 1 - parts.scale), e = v_exp_of(parts);
    vreal t = m / (2 - m);
    return (struct point){v_times_sign(t, x), v_fma(e * t, t + 2, e)};
}

/* ln(1 + e^x) = max(x, 0) + ln(1 + e^-|x|), whose exponent is never positive. */
ALWAYS_INLINE struct point softplus_point(vreal x)
{
    return (struct point){v_at_least(x, 0) + v_log1p(v_exp(v_minus_abs(x))), v_logistic(x).value};
}

/* x s(u), given u and x du/dx. Its slope is s(u) + x u' s(u) s(-u). */
ALWAYS_INLINE struct point gated_point(vreal x, vreal u, vreal x_du)
{
    struct logistic s = v_logistic(u);
    return (struct point){v_at_least(x, -FAR_OUT) * s.value, v_fma(x_du, s.slope, s.value)};
}

ALWAYS_INLINE struct point bounded_relu_point(vreal x, double highest)
{
    return (struct point){v_clamp(x, 0, highest), v_slope_where(x, (x > 0) & (x <= (real)highest), 1)};
}

#endif
