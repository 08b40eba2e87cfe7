/* The commonest functions of <math.h> in vectors, for targets that fuse a multiply and an add. They are right
 * to about 2 ULP, but for tan's 4 and erfc's 6. */
#ifndef TAPEGRAD_OPS_ELEMENTWISE_FUNCTIONS_H
#define TAPEGRAD_OPS_ELEMENTWISE_FUNCTIONS_H

#include "ops/elementwise/polynomials.h"
#include "ops/simd/exponential.h"

#define POLYNOMIALS BY_PRECISION(tgi_polynomials_32, tgi_polynomials_64)
#define POLYNOMIAL(name, x) v_polynomial(x, POLYNOMIALS.name, COUNT(POLYNOMIALS.name))

/* A short formula's result. Rare arguments, such as subnormal or huge ones, are left to a general one. */
struct estimate {
    vreal value;
    vmask is_beyond;
};

/* Squares of these neither overflow nor underflow. */
#define LARGE BY_PRECISION(1e18, 1e150)
#define SMALL (1 / LARGE)

ALWAYS_INLINE vmask v_is_outside(vreal x, double lowest, double highest)
{
    return ~((x >= (real)lowest) & (x <= (real)highest));
}

ALWAYS_INLINE struct estimate exp_estimate(vreal x)
{
    return (struct estimate){v_exp_of(v_exponential_in_range(x)), v_abs(x) > (real)BY_PRECISION(86, 707)};
}

/* ---- Logarithms ---- */

/* A constant as the sum of two doubles, since a long double is no longer than one on some systems. */
struct constant {
    double high, low;
};
#define UNITY ((struct constant){1, 0})
#define LN_2 ((struct constant){M_LN2, 0x1.abc9e3b39803fp-56})
#define LOG2_E ((struct constant){M_LOG2E, 0x1.777d0ffda0d24p-56})
#define LOG10_E ((struct constant){M_LOG10E, 0x1.95355baaafad3p-57})
#define LOG10_2 ((struct constant){0x1.34413509f79ffp-2, -0x1.9dc1da994fd21p-59})
#define HALF_PI ((struct constant){M_PI_2, 0x1.1a62633145c07p-54})

/* The same as the sum of two reals. */
ALWAYS_INLINE vreal v_high_part(struct constant c) { return v_splat(c.high); }
ALWAYS_INLINE vreal v_low_part(struct constant c) { return v_splat(c.high - (double)(real)c.high + c.low); }

/* unit (ln x + extra), for a tiny extra, given unit ln 2. The terms are added from the smallest up. */
ALWAYS_INLINE struct estimate scaled_log(vreal x, struct constant unit, struct constant of_two, vreal extra)
{
    struct binary_parts parts = v_binary_parts(x);
    vreal f = parts.mantissa - 1;
    vreal rest = v_fma(POLYNOMIAL(log, f), f * f, extra);
    vreal low = parts.exponent * v_low_part(of_two), high = v_high_part(unit);
    vreal near =
        unit.high == 1 ? f + (rest + low) : v_fma(f, high, v_fma(rest, high, v_fma(f, v_low_part(unit), low)));
    return (struct estimate){
        v_fma(parts.exponent, v_high_part(of_two), near),
        v_is_outside(x, BY_PRECISION((double)FLT_MIN, DBL_MIN), BY_PRECISION((double)FLT_MAX, DBL_MAX))};
}

ALWAYS_INLINE struct estimate log_estimate(vreal x) { return scaled_log(x, UNITY, LN_2, v_splat(0)); }
ALWAYS_INLINE struct estimate log2_estimate(vreal x) { return scaled_log(x, LOG2_E, UNITY, v_splat(0)); }
ALWAYS_INLINE struct estimate log10_estimate(vreal x) { return scaled_log(x, LOG10_E, LOG10_2, v_splat(0)); }

/* The extra term gives back what rounding the sum lost. */
ALWAYS_INLINE struct estimate log1p_estimate(vreal x)
{
    vreal sum = 1 + x;
    struct estimate log = scaled_log(sum, UNITY, LN_2, (x - (sum - 1)) / sum);
    return (struct estimate){v_select(x == 0, x, log.value), log.is_beyond};
}

/* ---- Angles ---- */

/* |x| as whole quarter turns, and the sine and cosine of what is left. */
struct angle {
    vbits quarters; /* only its low bits count */
    vreal sine, cosine;
    vmask is_beyond;
};

/* A shorter chain still than v_by_pairs has. */
ALWAYS_INLINE vreal v_by_halves(vreal x, const real *coefficients, int count)
{
    if (count <= 4) return v_by_pairs(x, coefficients, count);
    return v_fma(v_by_pairs(x, coefficients, count - 4), (x * x) * (x * x),
                 v_by_pairs(x, coefficients + count - 4, 4));
}

ALWAYS_INLINE struct angle v_angle(vreal x)
{
    static const real quarter[] = {BY_PRECISION(0x1.921fb6p0F, 0x1.921fb54442d18p0),
                                   BY_PRECISION(-0x1.777a5cp-25F, 0x1.1a62633145c07p-54),
                                   BY_PRECISION(-0x1.ee59dap-50F, -0x1.f1976b7ed8fbcp-110)};
    const vreal rounder = v_splat(BY_PRECISION(0x1.8p23, 0x1.8p52));
    vreal a = v_abs(x), biased = v_fma(a, v_splat(M_2_PI), rounder), minus_n = rounder - biased;
    vreal rough = v_fma(minus_n, v_broadcast(quarter[0]), a); /* which is exact */
    vreal near = v_fma(minus_n, v_broadcast(quarter[1]), rough), square = near * near;
    vreal r = v_fma(minus_n, v_broadcast(quarter[2]), near); /* which matters only where the square does not */
    return (struct angle){
        (vbits)biased, v_fma(v_by_halves(square, POLYNOMIALS.sine, COUNT(POLYNOMIALS.sine)), r * square, r),
        v_fma(v_by_halves(square, POLYNOMIALS.cosine, COUNT(POLYNOMIALS.cosine)), square, v_splat(1)),
        a > (real)BY_PRECISION(1e5, 1e12)};
}

ALWAYS_INLINE vmask v_is_odd(vbits n) { return (n & 1) != 0; }

/* Of the angle and that many more quarter turns. */
ALWAYS_INLINE vreal v_sine(struct angle angle, unsigned more_quarters)
{
    vbits quarters = angle.quarters + more_quarters;
    vreal sign = (vreal)(quarters << BY_PRECISION(30, 62));
    return v_times_sign(v_select(v_is_odd(quarters), angle.cosine, angle.sine), sign);
}

ALWAYS_INLINE struct estimate sin_estimate(vreal x)
{
    struct angle angle = v_angle(x);
    return (struct estimate){v_times_sign(v_sine(angle, 0), x), angle.is_beyond};
}

ALWAYS_INLINE struct estimate cos_estimate(vreal x)
{
    struct angle angle = v_angle(x);
    return (struct estimate){v_sine(angle, 1), angle.is_beyond};
}

ALWAYS_INLINE struct estimate tan_estimate(vreal x)
{
    struct angle angle = v_angle(x);
    return (struct estimate){v_times_sign(v_sine(angle, 0) / v_sine(angle, 1), x), angle.is_beyond};
}

/* Above 1, atan a = pi / 2 - atan(1 / a). */
ALWAYS_INLINE struct estimate atan_estimate(vreal x)
{
    vreal a = v_abs(x), z = v_min(1 / a, a), square = z * z;
    vreal near = v_fma(POLYNOMIAL(atan, square), z * square, z);
    vreal far = v_high_part(HALF_PI) - (near - v_low_part(HALF_PI));
    return (struct estimate){v_times_sign(v_select(a > 1, far, near), x)};
}

ALWAYS_INLINE struct estimate hypot_estimate(vreal a, vreal b)
{
    vreal sum = v_fma(a, a, b * b);
    return (struct estimate){v_sqrt(sum), v_is_outside(sum, SMALL, LARGE * LARGE)};
}

/* ---- The error function ---- */

ALWAYS_INLINE struct estimate erf_estimate(vreal x)
{
    vreal a = v_at_most(v_abs(x), BY_PRECISION(4, 6)); /* where it has reached 1 */
    struct exponential tail = v_exponential_in_range(POLYNOMIAL(far_erf, a - 1));
    vreal far = v_fma(-tail.scale, tail.rest, 1 - tail.scale);
    return (struct estimate){v_times_sign(v_select(a < 1, v_fma(POLYNOMIAL(near_erf, a * a), a, a), far), x)};
}

/* The exponential would magnify what rounding the square lost, so that is put back. Subnormal results are
 * beyond. */
ALWAYS_INLINE struct estimate erfc_estimate(vreal x)
{
    const double vanishes = BY_PRECISION(10.1, 27.3);
    vreal a = v_at_most(v_abs(x), vanishes), square = a * a, lost = v_fma(a, a, -square);
    vreal share = 1 / (a + 2), u = a * share, one_minus_u = v_select(a < 2, 1 - u, share + share);
    vreal ratio = v_fma(POLYNOMIAL(erfc, u) * u, one_minus_u, one_minus_u);
    vreal tail = v_exp(-square) * v_fma(-lost, ratio, ratio);
    return (struct estimate){v_select(x < 0, 2 - tail, tail),
                             (x > (real)BY_PRECISION(9, 26)) & (x < (real)vanishes)};
}

#endif
