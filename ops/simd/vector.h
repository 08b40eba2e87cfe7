/* Vectors of `real`, for code that is written once and compiled for each TARGET and PRECISION.
 *
 * vreal is one of the compiler's vector types, so + - * / and comparisons work on it; a comparison gives a
 * vmask of all-ones and all-zeros lanes. Each target's header adds what has no operator:
 *
 *   v_fma(a, b, c)          a b + c, fused if HAS_FMA, which all but the portable target have
 *   v_min, v_max(a, b)      NaN if b is NaN; either if only a is
 *   v_select(mask, a, b)    a where the mask is set, else b
 *   v_any(mask)             whether any lane is set
 *   v_are_numbers(a, b)     set where neither is NaN
 *   v_any_nan(a, b)         whether any lane of either is NaN
 *   v_sqrt, v_floor, v_ceil, v_round
 *   v_load_part, v_store_part    the first count lanes; the others load as zeros
 *   v_load_groups, v_store_groups    each group of 16 bytes from, or to, a place of its own
 *   v_zip_low, v_zip_high(a, b)      in each group, alternate lanes of a and b from its lower or upper half
 *   v_exchange(x, distance)          lane i gets lane i ^ distance, for a constant power of two
 *   SLEEF(name, accuracy)        SLEEF's function for a vreal, if the build and the target have them
 *   v_load_float16, v_store_float16, if HAS_FLOAT16_VECTORS */
#ifndef TAPEGRAD_OPS_SIMD_VECTOR_H
#define TAPEGRAD_OPS_SIMD_VECTOR_H

#include <float.h>
#include <math.h>

#include "ops/simd/dispatch.h"

/* A file that only describes the loops sees them as this target has them. */
#ifndef TARGET
#define TARGET portable
#define TARGET_HEADER "ops/simd/portable.h"
#define VECTOR_BYTES 16
#define PRECISION 32
#endif

#include "ops/simd/real.h"

typedef real vreal __attribute__((vector_size(VECTOR_BYTES)));
typedef real_mask vmask __attribute__((vector_size(VECTOR_BYTES)));
typedef real_bits vbits __attribute__((vector_size(VECTOR_BYTES)));
typedef real unaligned_vreal __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(real)), may_alias));

#define LANES ((int64_t)(VECTOR_BYTES / sizeof(real)))

#define GROUP_LANES ((int64_t)(16 / sizeof(real)))

/* Subtracting zero, unlike adding it, changes no value, so this compiles to one broadcast. */
ALWAYS_INLINE vreal v_broadcast(real x) { return x - (vreal){0}; }
ALWAYS_INLINE vreal v_splat(double x) { return v_broadcast((real)x); }
ALWAYS_INLINE vreal v_load(const real *from) { return *(const unaligned_vreal *)from; }
ALWAYS_INLINE void v_store(real *to, vreal x) { *(unaligned_vreal *)to = x; }

ALWAYS_INLINE vmask v_lane_numbers(void)
{
    static const real_mask numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    vmask lanes;
    memcpy(&lanes, numbers, sizeof lanes);
    return lanes;
}

/* Set in the lanes below count. */
ALWAYS_INLINE vmask v_first_lanes(int64_t count) { return v_lane_numbers() < (real_mask)count; }

ALWAYS_INLINE vreal v_each(real (*f)(real), vreal x)
{
    for (int i = 0; i < LANES; i++) x[i] = f(x[i]);
    return x;
}

ALWAYS_INLINE vreal v_each_pair(real (*f)(real, real), vreal a, vreal b)
{
    for (int i = 0; i < LANES; i++) a[i] = f(a[i], b[i]);
    return a;
}

#include TARGET_HEADER

/* Programs spend their time in float32 on a vector target. Only there are unrolling and shortcuts worth their
 * size. */
#if defined(HAS_FMA) && PRECISION == 32
#define FAVOURS_SPEED true
#else
#define FAVOURS_SPEED false
#endif

/* The few loops of plain arithmetic are worth it in float64 too, in which scientific programs spend theirs. */
#ifdef HAS_FMA
#define FAVOURS_ARITHMETIC true
#else
#define FAVOURS_ARITHMETIC false
#endif

/* A whole vector if count is at least LANES, else that many lanes. */
ALWAYS_INLINE vreal v_load_up_to(const real *from, int64_t count)
{
    return count >= LANES ? v_load(from) : v_load_part(from, count);
}

ALWAYS_INLINE void v_store_up_to(real *to, vreal x, int64_t count)
{
    if (count >= LANES)
        v_store(to, x);
    else
        v_store_part(to, x, count);
}

/* For code that exported C shares, where a cast would convert. */
ALWAYS_INLINE vbits v_bits(vreal x) { return (vbits)x; }
ALWAYS_INLINE vreal v_from_bits(vbits bits) { return (vreal)bits; }

/* x where the mask is set, or is not, and 0 elsewhere. */
ALWAYS_INLINE vreal v_if(vmask mask, vreal x) { return (vreal)(mask & (vmask)x); }
ALWAYS_INLINE vreal v_unless(vmask mask, vreal x) { return (vreal)(~mask & (vmask)x); }

ALWAYS_INLINE vmask v_sign_bit(void) { return (vmask)v_splat(-0.0); }
ALWAYS_INLINE vreal v_abs(vreal x) { return v_unless(v_sign_bit(), x); }
ALWAYS_INLINE vreal v_minus_abs(vreal x) { return (vreal)((vmask)x | v_sign_bit()); }

/* x, negated where the sign bit of `sign` is set. */
ALWAYS_INLINE vreal v_times_sign(vreal x, vreal sign)
{
    return (vreal)((vmask)x ^ ((vmask)sign & v_sign_bit()));
}

ALWAYS_INLINE vmask v_is_nan(vreal x) { return x != x; } // NOLINT(misc-redundant-expression)

/* y, but NaN where x is. A lane of all ones is a NaN. */
ALWAYS_INLINE vreal v_keep_nan(vreal x, vreal y) { return (vreal)((vmask)y | v_is_nan(x)); }

#include "ops/simd/lanewise.h"

/* Combines all lanes, in a fixed tree, and leaves the result in each. */
ALWAYS_INLINE vreal v_across(vreal (*combine)(vreal, vreal), vreal x)
{
#pragma GCC unroll 4
    for (int distance = LANES / 2; distance > 0; distance /= 2) x = combine(x, v_exchange(x, distance));
    return x;
}

ALWAYS_INLINE vreal v_add_halves(vreal a, vreal b) { return v_zip_low(a, b) + v_zip_high(a, b); }

/* Lane i gets the sum of the lanes of x[i]. Spoils x. */
ALWAYS_INLINE vreal v_sum_each(vreal x[LANES])
{
#pragma GCC unroll 4
    for (int64_t i = 0; i < VECTOR_BYTES / 16; i++) {
        const vreal *group = x + i * GROUP_LANES;
        x[i] = GROUP_LANES == 2 ? v_add_halves(group[0], group[1])
                                : v_add_halves(v_add_halves(group[0], group[GROUP_LANES - 2]),
                                               v_add_halves(group[1], group[GROUP_LANES - 1]));
    }
#pragma GCC unroll 4
    for (int distance = GROUP_LANES; distance < LANES; distance *= 2) {
        vmask is_odd = (v_lane_numbers() & distance) != 0;
#pragma GCC unroll 8
        for (int64_t i = 0; i < LANES / 2; i++)
            if (i < LANES / 2 / distance)
                x[i] = v_select(is_odd, x[2 * i + 1], x[2 * i]) +
                       v_exchange(v_select(is_odd, x[2 * i], x[2 * i + 1]), distance);
    }
    return *x;
}

ALWAYS_INLINE vreal v_add(vreal a, vreal b) { return a + b; }
ALWAYS_INLINE vreal v_mul(vreal a, vreal b) { return a * b; }

#endif
