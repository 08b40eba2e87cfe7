/* Vectors of one lane. It stands in for the library's vector.h. */
#include "ops/simd/real.h"

typedef real vreal;
typedef real_bits vbits;
typedef int vmask; /* only its lowest bit counts, so that ~ works on it */

#define LANES 1
#define FAVOURS_SPEED 0
#define v_broadcast(x) (x)
#define v_splat(x) ((real)(x))
#define v_each(f, x) f(x)

ALWAYS_INLINE real_bits v_bits(real x)
{
    real_bits bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

ALWAYS_INLINE real v_from_bits(real_bits bits)
{
    real x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* Without a branch, which would keep a loop from being vectorized. */
ALWAYS_INLINE real v_select(int mask, real a, real b)
{
    real_bits bits = 0 - (real_bits)(mask & 1);
    return v_from_bits((bits & v_bits(a)) | (~bits & v_bits(b)));
}

ALWAYS_INLINE real v_fma(real a, real b, real c)
{
#if PRECISION == 32 ? defined(FP_FAST_FMAF) : defined(FP_FAST_FMA)
    return LIBM(fma)(a, b, c);
#else
    return a * b + c;
#endif
}

ALWAYS_INLINE real v_if(int mask, real x) { return v_select(mask, x, 0); }
ALWAYS_INLINE real v_unless(int mask, real x) { return v_select(mask, 0, x); }
ALWAYS_INLINE real v_min(real a, real b) { return v_select(a < b, a, b); }
ALWAYS_INLINE real v_max(real a, real b) { return v_select(a > b, a, b); }
ALWAYS_INLINE real v_abs(real x) { return LIBM(fabs)(x); }
ALWAYS_INLINE real v_minus_abs(real x) { return -LIBM(fabs)(x); }
ALWAYS_INLINE real v_times_sign(real x, real sign) { return x * LIBM(copysign)(1, sign); }
ALWAYS_INLINE real v_round(real x) { return LIBM(rint)(x); }
ALWAYS_INLINE bool v_any(int mask) { return mask & 1; }
ALWAYS_INLINE int v_is_nan(real x) { return x != x; }
ALWAYS_INLINE real v_sqrt(real x) { return LIBM(sqrt)(x); }
ALWAYS_INLINE int v_are_numbers(real a, real b) { return (a == a) & (b == b); }
ALWAYS_INLINE real v_keep_nan(real x, real y) { return v_select(x != x, x, y); }
ALWAYS_INLINE real v_load(const real *from) { return *from; }
ALWAYS_INLINE void v_store(real *to, real x) { *to = x; }

#include "ops/simd/lanewise.h"
