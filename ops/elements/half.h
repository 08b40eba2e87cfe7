/* The two 16-bit floats, one element at a time. All round to nearest, ties to even. */
#ifndef TAPEGRAD_OPS_ELEMENTS_HALF_H
#define TAPEGRAD_OPS_ELEMENTS_HALF_H

#include <math.h>

#include "runtime/platform/base.h"

static inline uint32_t bits_of_float(float x)
{
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

static inline float float_of_bits(uint32_t bits)
{
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

static inline float float_of_bfloat16(uint16_t half) { return float_of_bits((uint32_t)half << 16); }

static inline uint16_t bfloat16_of_float(float x)
{
    uint32_t bits = bits_of_float(x);
    return (uint16_t)((isnan(x) ? bits | 0x400000 : bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

enum { FLOAT16_REBIAS = (127 - 15) << 23 };

static inline float float_of_float16(uint16_t half)
{
    uint32_t sign = (half & 0x8000U) << 16, rest = half & 0x7FFFU;
    uint32_t magnitude = rest < 0x400    ? bits_of_float((float)rest * 0x1p-24F)
                         : rest < 0x7C00 ? (rest << 13) + FLOAT16_REBIAS
                                         : (rest << 13) | 0x7F800000;
    return float_of_bits(sign | magnitude);
}

static inline uint16_t float16_of_float(float x)
{
    uint32_t bits = bits_of_float(x) & 0x7FFFFFFF;
    float size = fabsf(x);
    /* Near 0.5, floats are spaced as subnormal float16s are, so adding it does their rounding. */
    uint32_t magnitude = size < 0x1p-14F ? bits_of_float(size + 0.5F) - bits_of_float(0.5F)
                         : size < 65520  ? (bits - FLOAT16_REBIAS + 0xFFF + (bits >> 13 & 1)) >> 13
                         : isnan(x)      ? 0x7E00
                                         : 0x7C00;
    return (uint16_t)((bits_of_float(x) >> 16 & 0x8000) | magnitude);
}

/* The neighbour whose last bit is odd, unless x is exact. Rounding that again to fewer bits gives what
 * rounding x itself would. */
static inline float float_rounded_to_odd(double x)
{
    float nearest = (float)x;
    if ((double)nearest == x || isnan(x)) return nearest;
    return float_of_bits((bits_of_float(nearest) - (fabs((double)nearest) > fabs(x))) | 1);
}

#endif
