/* Plain loops, which the compiler vectorizes for each target. */
#include "ops/elements/convert.h"
#include "ops/elements/half.h"
#include "ops/elements/saturation.h"

static inline float before_16_bits(real x) { return BY_PRECISION(x, float_rounded_to_odd(x)); }

#if PRECISION == 32
static void from_float16(real *to, const uint16_t *from, int64_t count)
{
    int64_t i = 0;
#ifdef HAS_FLOAT16_VECTORS
    for (; i + LANES <= count; i += LANES) v_store(to + i, v_load_float16(from + i));
#endif
    for (; i < count; i++) to[i] = float_of_float16(from[i]);
}

static void to_float16(uint16_t *to, const real *from, int64_t count)
{
    int64_t i = 0;
#ifdef HAS_FLOAT16_VECTORS
    for (; i + LANES <= count; i += LANES) v_store_float16(to + i, v_load(from + i));
#endif
    for (; i < count; i++) to[i] = float16_of_float(from[i]);
}
#else
/* Doubles go by way of floats, which CPUs convert in vectors. */
static void from_float16(real *to, const uint16_t *from, int64_t count)
{
    for (int64_t first = 0; first < count; first += PIECE_FLOATS) {
        union piece piece;
        int64_t length = min64(count - first, PIECE_FLOATS);
        convert_loops(TG_FLOAT32)->to_real(piece.floats, from + first, TG_FLOAT16, length);
        for (int64_t i = 0; i < length; i++) to[first + i] = (real)piece.floats[i];
    }
}

/* float_rounded_to_odd without its branches, for the range of normal floats, which holds all of float16's. */
static inline float cut_to_odd(double x)
{
    const uint64_t dropped = (UINT64_C(1) << (DBL_MANT_DIG - FLT_MANT_DIG)) - 1;
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    bits = (bits | ((bits & dropped) + dropped)) & ~dropped;
    memcpy(&x, &bits, sizeof x);
    return (float)x;
}

static void to_float16(uint16_t *to, const real *from, int64_t count)
{
    for (int64_t first = 0; first < count; first += PIECE_FLOATS) {
        union piece piece;
        int64_t length = min64(count - first, PIECE_FLOATS);
        for (int64_t i = 0; i < length; i++) piece.floats[i] = cut_to_odd(from[first + i]);
        convert_loops(TG_FLOAT32)->from_real(to + first, TG_FLOAT16, piece.floats, length);
    }
}
#endif

#define EACH(statement)                              \
    for (int64_t i = 0; i < count; i++) (statement); \
    break

static void to_real(void *restrict reals, const void *restrict from, tg_dtype dtype, int64_t count)
{
    real *to = reals;
    switch (dtype) {
    case TG_FLOAT16: from_float16(to, from, count); break;
    case TG_BFLOAT16: EACH(to[i] = (real)float_of_bfloat16(((const uint16_t *)from)[i]));
    case TG_FLOAT32: EACH(to[i] = (real)((const float *)from)[i]);
    case TG_FLOAT64: EACH(to[i] = (real)((const double *)from)[i]);
    case TG_INT32: EACH(to[i] = (real)((const int32_t *)from)[i]);
    case TG_INT64: EACH(to[i] = (real)((const int64_t *)from)[i]);
    case TG_UINT8: EACH(to[i] = ((const uint8_t *)from)[i]);
    default: EACH(to[i] = ((const uint8_t *)from)[i] ? 1 : 0);
    }
}

static void from_real(void *restrict to, tg_dtype dtype, const void *restrict reals, int64_t count)
{
    const real *from = reals;
    switch (dtype) {
    case TG_FLOAT16: to_float16(to, from, count); break;
    case TG_BFLOAT16: EACH(((uint16_t *)to)[i] = bfloat16_of_float(before_16_bits(from[i])));
    case TG_INT32: EACH(((int32_t *)to)[i] = saturated_int32(from[i]));
    case TG_INT64: EACH(((int64_t *)to)[i] = saturated_int64((double)from[i]));
    case TG_UINT8: EACH(((uint8_t *)to)[i] = saturated_uint8(from[i]));
    default: EACH(((uint8_t *)to)[i] = from[i] != 0);
    }
}

DEFINE_LOOPS(convert) = {to_real, from_real};
