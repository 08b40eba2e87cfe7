/* The operations of vector.h for AVX2 with FMA and F16C. */
#ifndef TAPEGRAD_OPS_SIMD_AVX2_H
#define TAPEGRAD_OPS_SIMD_AVX2_H

#include <immintrin.h>

#define HAS_FMA
#define VECTOR_REGISTERS 16
#define AVX(name) BY_PRECISION(_mm256_##name##_ps, _mm256_##name##_pd)

#ifdef HAS_SLEEF
#include <sleef.h>
#define SLEEF(name, accuracy) BY_PRECISION(Sleef_##name##f8_##accuracy##avx2, Sleef_##name##d4_##accuracy##avx2)
#endif

ALWAYS_INLINE vreal v_fma(vreal a, vreal b, vreal c) { return AVX(fmadd)(a, b, c); }
ALWAYS_INLINE vreal v_select(vmask mask, vreal a, vreal b) { return AVX(blendv)(b, a, (vreal)mask); }
ALWAYS_INLINE vreal v_min(vreal a, vreal b) { return AVX(min)(a, b); }
ALWAYS_INLINE vreal v_max(vreal a, vreal b) { return AVX(max)(a, b); }
ALWAYS_INLINE bool v_any(vmask mask) { return AVX(movemask)((vreal)mask) != 0; }
ALWAYS_INLINE vreal v_sqrt(vreal x) { return AVX(sqrt)(x); }
ALWAYS_INLINE vreal v_load_part(const real *from, int64_t count)
{
    return AVX(maskload)(from, (__m256i)v_first_lanes(count));
}

ALWAYS_INLINE vreal v_zip_low(vreal a, vreal b) { return AVX(unpacklo)(a, b); }
ALWAYS_INLINE vreal v_zip_high(vreal a, vreal b) { return AVX(unpackhi)(a, b); }
ALWAYS_INLINE vreal v_load_groups(const real *from, int64_t stride)
{
    return BY_PRECISION(_mm256_loadu2_m128, _mm256_loadu2_m128d)(from + stride, from);
}
ALWAYS_INLINE void v_store_groups(real *to, int64_t stride, vreal x)
{
    BY_PRECISION(_mm256_storeu2_m128, _mm256_storeu2_m128d)(to + stride, to, x);
}

ALWAYS_INLINE vreal v_exchange(vreal x, int distance)
{
    __m256 words = (__m256)x;
    switch (distance * (int)sizeof(real)) {
    case 4: return (vreal)_mm256_permute_ps(words, 0xB1);
    case 8: return (vreal)_mm256_permute_ps(words, 0x4E);
    default: return (vreal)_mm256_permute2f128_ps(words, words, 1);
    }
}

/* These intrinsics may be macros, which AVX() cannot name. */
ALWAYS_INLINE vmask v_are_numbers(vreal a, vreal b)
{
    return (vmask)BY_PRECISION(_mm256_cmp_ps(a, b, _CMP_ORD_Q), _mm256_cmp_pd(a, b, _CMP_ORD_Q));
}
ALWAYS_INLINE bool v_any_nan(vreal a, vreal b)
{
    return v_any((vmask)BY_PRECISION(_mm256_cmp_ps(a, b, _CMP_UNORD_Q), _mm256_cmp_pd(a, b, _CMP_UNORD_Q)));
}

#define ROUNDED(x, mode) \
    BY_PRECISION(_mm256_round_ps(x, (mode) | _MM_FROUND_NO_EXC), _mm256_round_pd(x, (mode) | _MM_FROUND_NO_EXC))
ALWAYS_INLINE vreal v_floor(vreal x) { return ROUNDED(x, _MM_FROUND_TO_NEG_INF); }
ALWAYS_INLINE vreal v_ceil(vreal x) { return ROUNDED(x, _MM_FROUND_TO_POS_INF); }
ALWAYS_INLINE vreal v_round(vreal x) { return ROUNDED(x, _MM_FROUND_TO_NEAREST_INT); }

/* In pieces, because a masked store takes dozens of cycles on AMD's cores. */
ALWAYS_INLINE void v_store_part(real *to, vreal x, int64_t count)
{
    size_t bytes = (size_t)count * sizeof(real);
    char *next = (char *)to;
    __m128 rest = _mm256_castps256_ps128((__m256)x);
    if (bytes & 16) {
        memcpy(next, &rest, 16);
        next += 16;
        rest = _mm256_extractf128_ps((__m256)x, 1);
    }
    if (bytes & 8) {
        memcpy(next, &rest, 8);
        next += 8;
        rest = _mm_movehl_ps(rest, rest);
    }
    if (bytes & 4) memcpy(next, &rest, 4);
}

#if PRECISION == 32
#define HAS_FLOAT16_VECTORS
ALWAYS_INLINE vreal v_load_float16(const void *from) { return _mm256_cvtph_ps(_mm_loadu_si128(from)); }
ALWAYS_INLINE void v_store_float16(void *to, vreal x)
{
    _mm_storeu_si128(to, _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}
#endif

#endif
