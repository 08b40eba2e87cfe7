/* Integer arithmetic that C lacks. It wraps as that of unsigned integers does. */
#ifndef TAPEGRAD_OPS_ELEMENTS_WHOLES_H
#define TAPEGRAD_OPS_ELEMENTS_WHOLES_H

#include <math.h>

#include "runtime/platform/base.h"

static inline int64_t saturated_int64(double x)
{
    return isnan(x) ? 0 : x >= 0x1p63 ? INT64_MAX : x <= -0x1p63 ? INT64_MIN : (int64_t)x;
}

static inline int64_t whole_power(int64_t base, int64_t exponent)
{
    if (exponent < 0) return base == 1 ? 1 : base == -1 ? 1 - 2 * (exponent & 1) : 0;
    uint64_t power = 1;
    for (uint64_t square = (uint64_t)base; exponent > 0; exponent /= 2, square *= square)
        if (exponent & 1) power *= square;
    return (int64_t)power;
}

/* A divisor of -1 is set apart because INT64_MIN / -1 traps. */
static inline int64_t whole_floor_div(int64_t a, int64_t b)
{
    return b == -1 ? (int64_t)(0 - (uint64_t)a) : a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static inline int64_t whole_mod(int64_t a, int64_t b)
{
    return (int64_t)((uint64_t)a - (uint64_t)whole_floor_div(a, b) * (uint64_t)b);
}

#endif
