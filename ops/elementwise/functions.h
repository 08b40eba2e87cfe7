/* The commonest functions of <math.h> in vectors, for targets that fuse a multiply and an add. They are right
 * to about 2 ULP, but for erfc's 5. tools/fit_polynomials.sollya fits the polynomials. */
#ifndef TAPEGRAD_OPS_ELEMENTWISE_FUNCTIONS_H
#define TAPEGRAD_OPS_ELEMENTWISE_FUNCTIONS_H

#include "ops/simd/exponential.h"

#if PRECISION == 32
static const real log_coefficients[] = {-0x1.4a4fa2p-4F, 0x1.088f14p-3F,  -0x1.0bbab8p-3F,
                                        0x1.2245bep-3F,  -0x1.548f5ap-3F, 0x1.99a7bap-3F,
                                        -0x1.0001f8p-2F, 0x1.555548p-2F,  -0x1.fffffep-2F};
static const real sine_coefficients[] = {0x1.6d96e6p-19F, -0x1.a0132cp-13F, 0x1.11110ep-7F, -0x1.555556p-3F};
static const real cosine_coefficients[] = {0x1.9a398cp-16F, -0x1.6c0d6p-10F, 0x1.55554cp-5F, -0x1p-1F};
static const real atan_coefficients[] = {-0x1.0a1c14p-9F, 0x1.88d60cp-7F,  -0x1.100d9ep-5F,
                                         0x1.ebc7f6p-5F,  -0x1.5d42bep-4F, 0x1.c25da2p-4F,
                                         -0x1.244db4p-3F, 0x1.999632p-3F,  -0x1.55555p-2F};
static const real near_erf_coefficients[] = {0x1.4ae442p-14F, -0x1.a485b6p-11F, 0x1.5419eep-8F, -0x1.b7fbb4p-6F,
                                             0x1.ce2d2p-4F,   -0x1.81273ep-2F,  0x1.06eba8p-3F};
static const real far_erf_coefficients[] = {0x1.86c74ep-13F, -0x1.df8326p-10F, 0x1.443e6cp-7F, -0x1.53fe9cp-5F,
                                            -0x1.afad2p-1F,  -0x1.51c9aap1F,   -0x1.d97fcp0F};
static const real erfc_coefficients[] = {0x1.7db0fp-6F,  -0x1.38bfc4p-4F, 0x1.14801ap-4F,  -0x1.8e885p-8F,
                                         0x1.db7dd4p-6F, -0x1.c18cfap-9F, -0x1.82c038p-4F, -0x1.94e02cp-4F,
                                         0x1.b1859p-3F,  0x1.f228dcp-2F,  -0x1.41baeap0F};
#else
static const real log_coefficients[] = {-0x1.a4f937f11754ep-6, 0x1.dc6e37367a9c2p-5,  -0x1.fd8b56fcb6141p-5,
                                        0x1.b63fee3f3128ep-5,  -0x1.b4cbf9d1ced49p-5, 0x1.ddd847c82122cp-5,
                                        -0x1.00d5c3707adcdp-4, 0x1.1155ca87186dfp-4,  -0x1.24878da7fdf93p-4,
                                        0x1.3b0f015609dbap-4,  -0x1.55559f70da5adp-4, 0x1.745d465912056p-4,
                                        -0x1.999998bb8b1e5p-4, 0x1.c71c70b625d72p-4,  -0x1.ffffffffa4a52p-4,
                                        0x1.249249263da4fp-3,  -0x1.5555555558b9ep-3, 0x1.999999999737p-3,
                                        -0x1.fffffffffffbbp-3, 0x1.555555555555dp-2,  -0x1p-1};
static const real sine_coefficients[] = {-0x1.aaf74b0771507p-41, 0x1.612146d317ec5p-33,  -0x1.ae6453ca816a7p-26,
                                         0x1.71de3a5436322p-19,  -0x1.a01a01a0197d5p-13, 0x1.111111111111p-7,
                                         -0x1.5555555555555p-3};
static const real cosine_coefficients[] = {-0x1.8fd74cbd975dcp-37,
                                           0x1.1eea437b5dfaep-29,
                                           -0x1.27e4f897f1e4fp-22,
                                           0x1.a01a019d873a4p-16,
                                           -0x1.6c16c16c15a87p-10,
                                           0x1.555555555555p-5,
                                           -0x1p-1};
static const real atan_coefficients[] = {
    0x1.0047916681c02p-16, -0x1.6a52dee180ffdp-13, 0x1.e6180e57edb7dp-11, -0x1.9dfad206ed565p-9,
    0x1.fac11fd343d47p-8,  -0x1.e08a30e37cc85p-7,  0x1.75a421e4ebfa7p-6,  -0x1.f5050d20cfef8p-6,
    0x1.2fb622719ce5cp-5,  -0x1.5b66677a4144bp-5,  0x1.8389986d48b24p-5,  -0x1.ae92e5b9ed248p-5,
    0x1.e1c7aea5e9664p-5,  -0x1.110f5a39a36bbp-4,  0x1.3b1387e8af363p-4,  -0x1.745d149e23913p-4,
    0x1.c71c71aba0071p-4,  -0x1.2492492444138p-3,  0x1.9999999998dedp-3,  -0x1.5555555555553p-2};
static const real near_erf_coefficients[] = {
    0x1.06276771bf4fep-34, -0x1.38ac259d36c6cp-30, 0x1.f7b99daf14231p-27, -0x1.5f1f40e8d253p-23,
    0x1.b9df305744f48p-20, -0x1.f4d1e434008bap-17, 0x1.f9a321e4a97cp-14,  -0x1.c02db3db48bd2p-11,
    0x1.565bcd0dbd8c9p-8,  -0x1.b82ce31284f35p-6,  0x1.ce2f21a042b34p-4,  -0x1.812746b0379e6p-2,
    0x1.06eba8214db69p-3};
static const real far_erf_coefficients[] = {
    -0x1.88335520dbd0bp-40, 0x1.6cc026811f506p-35,  -0x1.281708ed97511p-31, 0x1.0b7f1b7ddf706p-28,
    -0x1.072374ff03b76p-26, 0x1.30a2bb4d1bf37p-27,  0x1.42b2e173d4905p-22,  -0x1.30536fa0e1286p-19,
    0x1.4935798ce4ae9p-17,  -0x1.ca148b2e7e63fp-16, 0x1.ba1f41b60d41ep-16,  0x1.f1a4f45094a14p-13,
    -0x1.033f2c05b81ddp-9,  0x1.48c9d1a0a088ep-7,   -0x1.5477f08e418d9p-5,  -0x1.afabc11a33ee1p-1,
    -0x1.51c9b0006c16fp1,   -0x1.d97fbf27aa2a2p0};
static const real erfc_coefficients[] = {
    -0x1.0de611562f721p-5, 0x1.6492b0ff42078p-2, -0x1.b1f2f56498d51p0,  0x1.43b3d5a187237p2,
    -0x1.4c839a7dcd633p3,  0x1.f4e06c7c701e3p3,  -0x1.1f53ef22ee397p4,  0x1.0127ac238a843p4,
    -0x1.6ca0c194b47c3p3,  0x1.9d6ccd5da258ep2,  -0x1.78127e215cff1p1,  0x1.136608c47571fp0,
    -0x1.44e4040631dfdp-2, 0x1.14899e0a8e2c2p-4, -0x1.435491e71506p-6,  0x1.25030ec289c9ep-8,
    0x1.46ef1faaee28p-6,   0x1.d5ada9cfbd1b5p-6, -0x1.e12c7ecc7eb6dp-8, -0x1.7c4fb19445186p-4,
    -0x1.96013286292c1p-4, 0x1.b191393195635p-3, 0x1.f228afbd64594p-2,  -0x1.41baea08536dap0};
#endif
#define POLYNOMIAL(name, x) v_polynomial(x, name##_coefficients, COUNT(name##_coefficients))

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

/* A constant as the sum of two reals. */
ALWAYS_INLINE vreal v_high_part(long double c) { return v_broadcast((real)c); }
ALWAYS_INLINE vreal v_low_part(long double c) { return v_broadcast((real)(c - (long double)(real)c)); }

/* unit (ln x + extra), for a tiny extra. The terms are added from the smallest up. */
ALWAYS_INLINE struct estimate scaled_log(vreal x, long double unit, vreal extra)
{
    struct binary_parts parts = v_binary_parts(x);
    vreal f = parts.mantissa - 1;
    vreal rest = v_fma(POLYNOMIAL(log, f), f * f, extra);
    vreal low = parts.exponent * v_low_part(M_LN2l * unit), high = v_high_part(unit);
    vreal near =
        unit == 1 ? f + (rest + low) : v_fma(f, high, v_fma(rest, high, v_fma(f, v_low_part(unit), low)));
    return (struct estimate){
        v_fma(parts.exponent, v_high_part(M_LN2l * unit), near),
        v_is_outside(x, BY_PRECISION((double)FLT_MIN, DBL_MIN), BY_PRECISION((double)FLT_MAX, DBL_MAX))};
}

ALWAYS_INLINE struct estimate log_estimate(vreal x) { return scaled_log(x, 1, v_splat(0)); }
ALWAYS_INLINE struct estimate log2_estimate(vreal x) { return scaled_log(x, M_LOG2El, v_splat(0)); }
ALWAYS_INLINE struct estimate log10_estimate(vreal x) { return scaled_log(x, M_LOG10El, v_splat(0)); }

/* The extra term gives back what rounding the sum lost. */
ALWAYS_INLINE struct estimate log1p_estimate(vreal x)
{
    vreal sum = 1 + x;
    struct estimate log = scaled_log(sum, 1, (x - (sum - 1)) / sum);
    return (struct estimate){v_select(x == 0, x, log.value), log.is_beyond};
}

/* ---- Angles ---- */

/* |x| as whole quarter turns, and the sine and cosine of what is left. */
struct angle {
    vbits quarters; /* only its low bits count */
    vreal sine, cosine;
    vmask is_beyond;
};

ALWAYS_INLINE struct angle v_angle(vreal x)
{
    static const real quarter[] = {BY_PRECISION(0x1.921fb6p0F, 0x1.921fb54442d18p0),
                                   BY_PRECISION(-0x1.777a5cp-25F, 0x1.1a62633145c07p-54),
                                   BY_PRECISION(-0x1.ee59dap-50F, -0x1.f1976b7ed8fbcp-110)};
    const vreal rounder = v_splat(BY_PRECISION(0x1.8p23, 0x1.8p52));
    vreal a = v_abs(x), biased = v_fma(a, v_splat(M_2_PI), rounder), minus_n = rounder - biased;
    vreal rough = v_fma(minus_n, v_broadcast(quarter[0]), a); /* which is exact */
    vreal r = v_fma(minus_n, v_broadcast(quarter[2]), v_fma(minus_n, v_broadcast(quarter[1]), rough)),
          square = r * r;
    return (struct angle){(vbits)biased, v_fma(POLYNOMIAL(sine, square), r * square, r),
                          v_fma(POLYNOMIAL(cosine, square), square, v_splat(1)),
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
    vreal far = v_high_part(M_PI_2l) - (near - v_low_part(M_PI_2l));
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
