/* The operations of vector.h for AVX-512. */
#ifndef TAPEGRAD_OPS_SIMD_AVX512_H
#define TAPEGRAD_OPS_SIMD_AVX512_H

#include <immintrin.h>

#define HAS_FMA
#define VECTOR_REGISTERS 32
#define AVX(name) BY_PRECISION(_mm512_##name##_ps, _mm512_##name##_pd)

#ifdef HAS_SLEEF
#include <sleef.h>
#define SLEEF(name, accuracy) \
    BY_PRECISION(Sleef_##name##f16_##accuracy##avx512f, Sleef_##name##d8_##accuracy##avx512f)
#endif

typedef BY_PRECISION(__mmask16, __mmask8) lane_bits;

ALWAYS_INLINE lane_bits first_lane_bits(int64_t count) { return (lane_bits)((1U << count) - 1); }

ALWAYS_INLINE vreal v_fma(vreal a, vreal b, vreal c) { return AVX(fmadd)(a, b, c); }
ALWAYS_INLINE vreal v_select(vmask mask, vreal a, vreal b)
{
    return (vreal)((mask & (vmask)a) | (~mask & (vmask)b));
}
ALWAYS_INLINE vreal v_min(vreal a, vreal b) { return AVX(min)(a, b); }
ALWAYS_INLINE vreal v_max(vreal a, vreal b) { return AVX(max)(a, b); }
ALWAYS_INLINE bool v_any(vmask mask) { return _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask) != 0; }
ALWAYS_INLINE vreal v_floor(vreal x) { return AVX(floor)(x); }
ALWAYS_INLINE vreal v_ceil(vreal x) { return AVX(ceil)(x); }
ALWAYS_INLINE vreal v_load_part(const real *from, int64_t count)
{
    return AVX(maskz_loadu)(first_lane_bits(count), from);
}
ALWAYS_INLINE void v_store_part(real *to, vreal x, int64_t count)
{
    AVX(mask_storeu)(to, first_lane_bits(count), x);
}

ALWAYS_INLINE vreal v_zip_low(vreal a, vreal b) { return AVX(unpacklo)(a, b); }
ALWAYS_INLINE vreal v_zip_high(vreal a, vreal b) { return AVX(unpackhi)(a, b); }
ALWAYS_INLINE vreal v_load_groups(const real *from, int64_t stride)
{
    __m512 x = _mm512_castps128_ps512(_mm_loadu_ps((const float *)from));
    x = _mm512_insertf32x4(x, _mm_loadu_ps((const float *)(from + stride)), 1);
    x = _mm512_insertf32x4(x, _mm_loadu_ps((const float *)(from + 2 * stride)), 2);
    return (vreal)_mm512_insertf32x4(x, _mm_loadu_ps((const float *)(from + 3 * stride)), 3);
}
ALWAYS_INLINE void v_store_groups(real *to, int64_t stride, vreal x)
{
    _mm_storeu_ps((float *)to, _mm512_castps512_ps128((__m512)x));
    _mm_storeu_ps((float *)(to + stride), _mm512_extractf32x4_ps((__m512)x, 1));
    _mm_storeu_ps((float *)(to + 2 * stride), _mm512_extractf32x4_ps((__m512)x, 2));
    _mm_storeu_ps((float *)(to + 3 * stride), _mm512_extractf32x4_ps((__m512)x, 3));
}

ALWAYS_INLINE vreal v_exchange(vreal x, int distance)
{
    __m512 words = (__m512)x;
    switch (distance * (int)sizeof(real)) {
    case 4: return (vreal)_mm512_permute_ps(words, 0xB1);
    case 8: return (vreal)_mm512_permute_ps(words, 0x4E);
    case 16: return (vreal)_mm512_shuffle_f32x4(words, words, 0xB1);
    default: return (vreal)_mm512_shuffle_f32x4(words, words, 0x4E);
    }
}

/* The compiler keeps its own comparisons in mask registers, which it does not do for an intrinsic's. */
ALWAYS_INLINE vmask v_are_numbers(vreal a, vreal b)
{
    return (a == a) & (b == b); // NOLINT(misc-redundant-expression)
}
ALWAYS_INLINE bool v_any_nan(vreal a, vreal b)
{
    return BY_PRECISION(_mm512_cmp_ps_mask(a, b, _CMP_UNORD_Q), _mm512_cmp_pd_mask(a, b, _CMP_UNORD_Q)) != 0;
}

/* Markstein's iteration rounds as the instruction does, in half the time, and leaves the divider free. It holds
 * for zeros, and for finite numbers whose last remainder cannot underflow. */
ALWAYS_INLINE vreal v_sqrt(vreal x)
{
    const vbits lowest = (vbits)v_splat(BY_PRECISION(0x1p-78, 0x1p-916)),
                span = (vbits)v_splat(HUGE_VAL) - lowest;
    lane_bits nonzero = BY_PRECISION(_mm512_cmp_ps_mask(x, v_splat(0), _CMP_NEQ_UQ),
                                     _mm512_cmp_pd_mask(x, v_splat(0), _CMP_NEQ_UQ));
    lane_bits beyond =
        BY_PRECISION(_mm512_mask_cmpge_epu32_mask(nonzero, (__m512i)((vbits)x - lowest), (__m512i)span),
                     _mm512_mask_cmpge_epu64_mask(nonzero, (__m512i)((vbits)x - lowest), (__m512i)span));
    if (__builtin_expect(beyond, 0)) return AVX(sqrt)(x);
    vreal inverse = AVX(maskz_rsqrt14)(nonzero, x), root = x * inverse, half_inverse = inverse / 2;
#pragma GCC unroll 2
    for (int bits = 14; bits < BY_PRECISION(FLT_MANT_DIG, DBL_MANT_DIG); bits *= 2) {
        vreal error = v_fma(-root, half_inverse, v_splat(0.5));
        root = v_fma(root, error, root);
        half_inverse = v_fma(half_inverse, error, half_inverse);
    }
    return v_fma(v_fma(-root, root, x), half_inverse, root);
}

ALWAYS_INLINE vreal v_round(vreal x)
{
    enum { TO_NEAREST = _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC };
    return BY_PRECISION(_mm512_roundscale_ps(x, TO_NEAREST), _mm512_roundscale_pd(x, TO_NEAREST));
}

#if PRECISION == 32
#define HAS_FLOAT16_VECTORS
ALWAYS_INLINE vreal v_load_float16(const void *from) { return _mm512_cvtph_ps(_mm256_loadu_si256(from)); }
ALWAYS_INLINE void v_store_float16(void *to, vreal x)
{
    _mm256_storeu_si256(to, _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}
#endif

#endif
