/* The exponential and its relatives, for arguments that cannot overflow. tools/fit_polynomials.sollya fits the
 * polynomials. All of these keep NaN. */
#ifndef TAPEGRAD_OPS_SIMD_EXPONENTIAL_H
#define TAPEGRAD_OPS_SIMD_EXPONENTIAL_H

#include "ops/simd/vector.h"

/* The coefficients run from the highest power down. */
ALWAYS_INLINE vreal v_polynomial(vreal x, const real *coefficients, int count)
{
    vreal sum = v_broadcast(coefficients[0]);
#pragma GCC unroll 32
    for (int i = 1; i < count; i++) sum = v_fma(sum, x, v_broadcast(coefficients[i]));
    return sum;
}

/* The same in a shorter chain, for float64's long ones. A core holds only so many waiting instructions, and a
 * simulation's next step often waits for one number. */
ALWAYS_INLINE vreal v_by_pairs(vreal x, const real *coefficients, int count)
{
    if (PRECISION == 32) return v_polynomial(x, coefficients, count);
    vreal sum = v_polynomial(x, coefficients, 2);
#pragma GCC unroll 8
    for (int i = 2; i < count - 1; i += 2) sum = v_fma(sum, x * x, v_polynomial(x, coefficients + i, 2));
    return count % 2 ? v_fma(sum, x, v_broadcast(coefficients[count - 1])) : sum;
}

/* Below this, v_exp gives exactly 0. */
#define LOWEST_EXPONENT BY_PRECISION(-88.0, -709.0)

/* e^x as scale (1 + rest), from which e^x and e^x - 1 both follow without cancellation. */
struct exponential {
    vreal scale, rest;
};

/* For |x| up to -LOWEST_EXPONENT. With x = n ln 2 + r, the scale is 2^n and the rest is e^r - 1. */
ALWAYS_INLINE struct exponential v_exponential_in_range(vreal x)
{
#if PRECISION == 32
    static const real coefficients[] = {0x1.6b7382p-10F, 0x1.12279ep-7F, 0x1.555716p-5F, 0x1.5554bp-3F,
                                        0x1.fffffep-2F};
#else
    static const real coefficients[] = {0x1.ae77f8c8fe473p-26, 0x1.28a2a321a8512p-22, 0x1.71de80d5cb11ep-19,
                                        0x1.a019a68fffa8p-16,  0x1.a01a0177fe5cbp-13, 0x1.6c16c17f33c9cp-10,
                                        0x1.1111111118825p-7,  0x1.55555555521p-5,    0x1.555555555553bp-3,
                                        0x1.0000000000005p-1};
#endif
    /* Adding this rounds to a whole number, and leaves it biased in the low bits, ready to shift into an
     * exponent. */
    const vreal rounder = v_splat(BY_PRECISION(0x1.8p23 + 127, 0x1.8p52 + 1023));
    /* The first part of ln 2 is short enough for n times it to be exact. */
    const double ln2_high = BY_PRECISION(0x1.62e4p-1, 0x1.62e42feep-1);
    const double ln2_low = BY_PRECISION(0x1.7f7d1cf79abcap-20, 0x1.a39ef35793c76p-33);

    vreal biased = v_fma(x, v_splat(M_LOG2E), rounder), n = biased - rounder;
    vreal r = v_fma(n, v_splat(-ln2_low), v_fma(n, v_splat(-ln2_high), x));
    return (struct exponential){v_from_bits(v_bits(biased) << BY_PRECISION(23, 52)),
                                v_fma(v_by_pairs(r, coefficients, COUNT(coefficients)), r * r, r)};
}

/* For x <= 0. Any other gives something to discard. */
ALWAYS_INLINE struct exponential v_exponential(vreal x)
{
    return v_exponential_in_range(v_at_least(x, LOWEST_EXPONENT));
}

ALWAYS_INLINE vreal v_exp_of(struct exponential e) { return v_fma(e.scale, e.rest, e.scale); }
ALWAYS_INLINE vreal v_expm1_of(struct exponential e) { return v_fma(e.scale, e.rest, e.scale - 1); }

/* For x <= 0. */
ALWAYS_INLINE vreal v_exp(vreal x) { return v_exp_of(v_exponential(x)); }

/* A positive normal number as mantissa 2^exponent, with a mantissa from sqrt(1/2) up to sqrt(2). */
struct binary_parts {
    vreal mantissa, exponent;
};

ALWAYS_INLINE struct binary_parts v_binary_parts(vreal x)
{
    enum { FRACTION_BITS = BY_PRECISION(23, 52), BIAS = BY_PRECISION(127, 1023) };
    const vbits one = v_bits(v_splat(1)), lowest = v_bits(v_splat(M_SQRT1_2));
    const vreal whole = v_splat(BY_PRECISION(0x1p23, 0x1p52)); /* its low bits count in ones */
    vbits biased = (v_bits(x) + (one - lowest)) >> FRACTION_BITS;
    return (struct binary_parts){v_from_bits(v_bits(x) + one - (biased << FRACTION_BITS)),
                                 v_from_bits(biased | v_bits(whole)) - (whole + BIAS)};
}

/* ln(1 + e), for e from 0 to 1. */
ALWAYS_INLINE vreal v_log1p(vreal e)
{
#if PRECISION == 32
    static const real coefficients[] = {-0x1.b22adep-9F, 0x1.4a9226p-6F,  -0x1.d7efa8p-5F,
                                        0x1.b53c48p-4F,  -0x1.3a6736p-3F, 0x1.935568p-3F,
                                        -0x1.ff2556p-3F, 0x1.554ddap-2F,  -0x1.ffffd2p-2F};
    return v_fma(v_polynomial(e, coefficients, COUNT(coefficients)), e * e, e);
#else
    static const real coefficients[] = {0x1.5c657bc340678p-3, 0x1.55c5076f7407dp-4, 0x1.efd3fabc2e81fp-4,
                                        0x1.1068062f07818p-3, 0x1.3b1dd6e8b69f3p-3, 0x1.745cb430a0566p-3,
                                        0x1.c71c741b47388p-3, 0x1.249249208e3a7p-2, 0x1.99999999a072bp-2,
                                        0x1.5555555555535p-1};
    vreal s = e / (2 + e), square = s * s; /* it is 2 atanh s, and 2 s = e - s e */
    return v_fma(s, v_fma(v_by_pairs(square, coefficients, COUNT(coefficients)), square, -e), e);
#endif
}

/* The same for any finite e that is not negative. Keeps NaN. */
ALWAYS_INLINE vreal v_log1p_of_any(vreal e)
{
    enum { FRACTION_BITS = BY_PRECISION(23, 52), BIAS = BY_PRECISION(127, 1023) };
    const vreal whole = v_splat(BY_PRECISION(0x1p23, 0x1p52));
    vbits sum = v_bits(1 + e), biased = sum >> FRACTION_BITS;
    vreal halvings = v_if(e > 1, v_from_bits(biased | v_bits(whole)) - (whole + BIAS));
    vreal mantissa = v_from_bits(sum - (biased << FRACTION_BITS) + v_bits(v_splat(1)));
    return v_fma(halvings, v_splat(M_LN2), v_log1p(v_select(e > 1, mantissa - 1, e)));
}

/* The chance that a standard normal number exceeds a >= 0, given bell = e^(-a a / 2). */
ALWAYS_INLINE vreal v_normal_tail(vreal a, vreal bell)
{
#if PRECISION == 32
    static const real coefficients[] = {0x1.d780bap-6F, -0x1.009248p-4F, -0x1.4e1f78p-5F,
                                        0x1.8323e2p-3F, 0x1.1faa42p-4F,  -0x1.9849f6p-1F,
                                        0x1.4ef3fcp0F,  -0x1.18843cp0F,  0x1p-1F};
    vreal u = a / (a + 4), p = v_polynomial(u, coefficients, COUNT(coefficients));
    return bell * v_fma(-u, p, p);
#else
    (void)bell;
    return v_each(erfc, a * M_SQRT1_2) * 0.5;
#endif
}

/* The sigmoid and its slope, from the sigmoid of -|x|. That is at most 1/2, so nothing cancels. */
struct logistic {
    vreal value, slope;
};

ALWAYS_INLINE struct logistic v_logistic(vreal x)
{
    vreal e = v_exp(v_minus_abs(x)), lower = e / (1 + e);
    return (struct logistic){v_select(x < 0, lower, 1 - lower), v_fma(-lower, lower, lower)};
}

#endif
