/* The operations of vector.h for AArch64. */
#ifndef TAPEGRAD_OPS_SIMD_NEON_H
#define TAPEGRAD_OPS_SIMD_NEON_H

#include <arm_neon.h>

#define HAS_FMA
#define VECTOR_REGISTERS 32
#define NEON(name) BY_PRECISION(name##q_f32, name##q_f64)

#ifdef HAS_SLEEF
#include <sleef.h>
#define SLEEF(name, accuracy) \
    BY_PRECISION(Sleef_##name##f4_##accuracy##advsimd, Sleef_##name##d2_##accuracy##advsimd)
#endif

ALWAYS_INLINE vreal v_fma(vreal a, vreal b, vreal c) { return NEON(vfma)(c, a, b); }
ALWAYS_INLINE vreal v_select(vmask mask, vreal a, vreal b) { return NEON(vbsl)((vbits)mask, a, b); }
ALWAYS_INLINE vreal v_min(vreal a, vreal b) { return NEON(vmin)(a, b); }
ALWAYS_INLINE vreal v_max(vreal a, vreal b) { return NEON(vmax)(a, b); }
ALWAYS_INLINE bool v_any(vmask mask) { return vmaxvq_u32((uint32x4_t)mask) != 0; }
ALWAYS_INLINE vmask v_are_numbers(vreal a, vreal b) { return (a < b) | (a >= b); }
ALWAYS_INLINE bool v_any_nan(vreal a, vreal b) { return v_any(~v_are_numbers(a, b)); }
ALWAYS_INLINE vreal v_sqrt(vreal x) { return NEON(vsqrt)(x); }
ALWAYS_INLINE vreal v_floor(vreal x) { return NEON(vrndm)(x); }
ALWAYS_INLINE vreal v_ceil(vreal x) { return NEON(vrndp)(x); }
ALWAYS_INLINE vreal v_round(vreal x) { return NEON(vrndn)(x); }
ALWAYS_INLINE vreal v_zip_low(vreal a, vreal b) { return NEON(vzip1)(a, b); }
ALWAYS_INLINE vreal v_zip_high(vreal a, vreal b) { return NEON(vzip2)(a, b); }

#include "ops/simd/parts.h"

#if PRECISION == 32
#define HAS_FLOAT16_VECTORS
ALWAYS_INLINE vreal v_load_float16(const void *from)
{
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
}
ALWAYS_INLINE void v_store_float16(void *to, vreal x) { vst1_u16(to, vreinterpret_u16_f16(vcvt_f16_f32(x))); }
#endif

#endif
