/* Marsaglia's polar method for normal numbers, which needs no sine. Only for float64, whose bits are then the
 * same everywhere. */
#ifndef TAPEGRAD_OPS_RANDOM_POLAR_H
#define TAPEGRAD_OPS_RANDOM_POLAR_H

#include "ops/random/stream.h"
#include "ops/simd/exponential.h"

/* Exactly 2 fraction_of(word) - 1, from bits, since few CPUs convert such integers in vectors. */
static inline double coordinate_of(uint64_t word)
{
    const uint64_t top = UINT64_C(1) << 52, one = 1023 * top;
    uint64_t bits[] = {one | word >> 11, one + (~word >> 11 & top)};
    double mantissa, one_or_two;
    memcpy(&mantissa, &bits[0], sizeof mantissa), memcpy(&one_or_two, &bits[1], sizeof one_or_two);
    return mantissa - one_or_two;
}

/* Gives a point's distance from 0 squared, and its first coordinate. */
ALWAYS_INLINE double draw_point(struct generator *stream, double *first)
{
    double u = *first = coordinate_of(next_word(stream)), v = coordinate_of(next_word(stream));
    return UNFUSED(u * u) + UNFUSED(v * v);
}

/* Such a point is drawn again. */
static inline bool misses_disc(double square) { return square >= 1 || square <= 0; }

/* To 1e-15 relative. With x = m 2^e and m near 1, ln m = 2 atanh((m - 1) / (m + 1)). */
ALWAYS_INLINE vreal v_reproducible_log(vreal x)
{
    struct binary_parts parts = v_binary_parts(x);
    vreal s = (parts.mantissa - 1) / (parts.mantissa + 1), series = v_splat(1.0 / 21);
#pragma GCC unroll 10
    for (int power = 19; power > 0; power -= 2) series = UNFUSED(series * (s * s)) + 1.0 / power;
    return UNFUSED(parts.exponent * M_LN2) + UNFUSED(2 * s * series);
}

/* The root of this, times a coordinate, is a standard normal number. */
ALWAYS_INLINE vreal v_polar_stretch(vreal square) { return -2 * v_reproducible_log(square) / square; }

#endif
