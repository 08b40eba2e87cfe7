/* The operations of vector.h in plain C, for any CPU and any width. */
#ifndef TAPEGRAD_OPS_SIMD_PORTABLE_H
#define TAPEGRAD_OPS_SIMD_PORTABLE_H

#ifndef VECTOR_REGISTERS
#define VECTOR_REGISTERS 16
#endif

ALWAYS_INLINE vreal v_fma(vreal a, vreal b, vreal c)
{
#if VECTOR_BYTES == 64 /* in place of AVX-512, it must round as machine code does */
    for (int i = 0; i < LANES; i++) c[i] = BY_PRECISION(__builtin_fmaf, __builtin_fma)(a[i], b[i], c[i]);
    return c;
#else
    return a * b + c;
#endif
}
ALWAYS_INLINE vreal v_select(vmask mask, vreal a, vreal b)
{
    return (vreal)((mask & (vmask)a) | (~mask & (vmask)b));
}
ALWAYS_INLINE vreal v_min(vreal a, vreal b) { return v_select(a < b, a, b); }
ALWAYS_INLINE vreal v_max(vreal a, vreal b) { return v_select(a > b, a, b); }
ALWAYS_INLINE vmask v_are_numbers(vreal a, vreal b) { return (a < b) | (a >= b); }
ALWAYS_INLINE vreal v_sqrt(vreal x) { return v_each(LIBM(sqrt), x); }
static inline vreal v_floor(vreal x) { return v_each(LIBM(floor), x); }
static inline vreal v_ceil(vreal x) { return v_each(LIBM(ceil), x); }

/* roundeven, which few C libraries have. */
static inline real nearest_even(real x)
{
    real nearest = LIBM(round)(x);
    return LIBM(fabs)(nearest - x) == (real)0.5 ? 2 * LIBM(round)(x / 2) : nearest;
}
static inline vreal v_round(vreal x) { return v_each(nearest_even, x); }

ALWAYS_INLINE bool v_any(vmask mask)
{
    real_mask any = 0;
    for (int i = 0; i < LANES; i++) any |= mask[i];
    return any != 0;
}
ALWAYS_INLINE bool v_any_nan(vreal a, vreal b) { return v_any(~v_are_numbers(a, b)); }

ALWAYS_INLINE vreal v_zip_from(int64_t first, vreal a, vreal b)
{
    vreal zipped = a;
#pragma GCC unroll 16
    for (int i = 0; i < LANES; i++)
        zipped[i] = (i % 2 ? b : a)[i - i % GROUP_LANES + first + i % GROUP_LANES / 2];
    return zipped;
}
ALWAYS_INLINE vreal v_zip_low(vreal a, vreal b) { return v_zip_from(0, a, b); }
ALWAYS_INLINE vreal v_zip_high(vreal a, vreal b) { return v_zip_from(GROUP_LANES / 2, a, b); }

#include "ops/simd/parts.h"

#endif
