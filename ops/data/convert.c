#include "ops/data/convert.h"

#include <math.h>

#include "runtime/tensor.h"

ALWAYS_INLINE void convert_wholes_from(void *restrict to, tg_dtype to_dtype, const void *restrict from,
                                       tg_dtype from_dtype, int64_t count)
{
    if (to_dtype == TG_INT64)
        for (int64_t i = 0; i < count; i++) ((int64_t *)to)[i] = whole_at(from, i, from_dtype);
    else if (to_dtype == TG_INT32)
        for (int64_t i = 0; i < count; i++) ((uint32_t *)to)[i] = (uint32_t)whole_at(from, i, from_dtype);
    else if (to_dtype == TG_UINT8)
        for (int64_t i = 0; i < count; i++) ((uint8_t *)to)[i] = (uint8_t)whole_at(from, i, from_dtype);
    else
        for (int64_t i = 0; i < count; i++) ((uint8_t *)to)[i] = whole_at(from, i, from_dtype) != 0;
}

static void convert_wholes(void *to, tg_dtype to_dtype, const void *from, tg_dtype from_dtype, int64_t count)
{
    switch (from_dtype) {
    case TG_INT32: convert_wholes_from(to, to_dtype, from, TG_INT32, count); break;
    case TG_INT64: convert_wholes_from(to, to_dtype, from, TG_INT64, count); break;
    case TG_UINT8: convert_wholes_from(to, to_dtype, from, TG_UINT8, count); break;
    default: convert_wholes_from(to, to_dtype, from, TG_BOOL, count);
    }
}

/* For count up to half a piece of doubles. */
static void convert_through_doubles(void *to, tg_dtype to_dtype, const void *from, tg_dtype from_dtype,
                                    int64_t count)
{
    union piece piece;
    double *numbers = piece.doubles;
    bool is_from_complex = dtype_in(from_dtype, COMPLEX_DTYPES),
         is_to_complex = dtype_in(to_dtype, COMPLEX_DTYPES);
    tgi_convert(numbers, TG_FLOAT64, from, part_dtype(from_dtype), is_from_complex ? 2 * count : count);
    for (int64_t i = 0; is_from_complex && i < count; i++)
        numbers[i] = to_dtype == TG_BOOL && numbers[2 * i] == 0 ? numbers[2 * i + 1] : numbers[2 * i];
    for (int64_t i = count - 1; is_to_complex && i >= 0; i--) {
        numbers[2 * i] = numbers[i];
        numbers[2 * i + 1] = 0;
    }
    tgi_convert(to, part_dtype(to_dtype), numbers, TG_FLOAT64, is_to_complex ? 2 * count : count);
}

void tgi_convert(void *to, tg_dtype to_dtype, const void *from, tg_dtype from_dtype, int64_t count)
{
    dtype_set both = TG_DTYPE_BIT(to_dtype) | TG_DTYPE_BIT(from_dtype);
    if (count == 0) return;
    if (to_dtype == from_dtype) {
        memcpy(to, from, (size_t)count * dtype_size(to_dtype));
    } else if (both == COMPLEX_DTYPES) {
        tgi_convert(to, part_dtype(to_dtype), from, part_dtype(from_dtype), 2 * count);
    } else if (!(both & ~(dtype_set)WHOLE_DTYPES)) {
        convert_wholes(to, to_dtype, from, from_dtype, count);
    } else if ((both & COMPLEX_DTYPES) || !(both & REAL_DTYPES)) {
        for (int64_t i = 0; i < count; i += PIECE_DOUBLES / 2)
            convert_through_doubles(element_at(to, i, to_dtype), to_dtype,
                                    const_element_at(from, i, from_dtype), from_dtype,
                                    min64(count - i, PIECE_DOUBLES / 2));
    } else if (dtype_in(to_dtype, REAL_DTYPES)) {
        convert_loops(to_dtype)->to_real(to, from, from_dtype, count);
    } else {
        convert_loops(from_dtype)->from_real(to, to_dtype, from, count);
    }
}

ALWAYS_INLINE void repeat_sized(char *restrict to, const void *restrict element, size_t size, int64_t count)
{
    for (int64_t i = 0; i < count; i++) memcpy(to + (size_t)i * size, element, size);
}

void tgi_repeat(void *to, const void *element, size_t size, int64_t count)
{
    switch (size) {
    case 1: memset(to, *(const uint8_t *)element, (size_t)count); break;
    case 2: repeat_sized(to, element, 2, count); break;
    case 4: repeat_sized(to, element, 4, count); break;
    case 8: repeat_sized(to, element, 8, count); break;
    default: repeat_sized(to, element, size, count);
    }
}

void tgi_fill(void *to, tg_dtype dtype, int64_t count, double value)
{
    _Alignas(double) char element[2 * sizeof(double)];
    tgi_convert(element, dtype, &value, TG_FLOAT64, 1);
    tgi_repeat(to, element, dtype_size(dtype), count);
}

void tgi_quantize(void *codes, tg_dtype dtype, struct quantization quantization, const float *values,
                  int64_t count)
{
    struct code_range range = code_range(dtype);
    float lowest = (float)(range.lowest - quantization.offset),
          highest = (float)(range.highest - quantization.offset);
    for (int64_t i = 0; i < count; i++) {
        float steps = values[i] / quantization.scale;
        steps = isnan(steps) ? 0 : steps < lowest ? lowest : steps > highest ? highest : steps;
        /* Adding a half is exact in double, so truncating rounds ties away from zero. */
        int32_t code = (int32_t)((double)steps + copysign(0.5, (double)steps)) + quantization.offset;
        if (dtype == TG_QINT16)
            ((int16_t *)codes)[i] = (int16_t)code;
        else
            ((uint8_t *)codes)[i] = (uint8_t)code;
    }
}

void tgi_dequantize(float *values, const void *codes, tg_dtype dtype, struct quantization quantization,
                    int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        int32_t code = dtype == TG_QINT16  ? ((const int16_t *)codes)[i]
                       : dtype == TG_QINT8 ? ((const int8_t *)codes)[i]
                                           : ((const uint8_t *)codes)[i];
        values[i] = (float)(code - quantization.offset) * quantization.scale;
    }
}

void tgi_read_elements(void *to, tg_dtype dtype, const struct value *value, int64_t first, int64_t count)
{
    if (!dtype_in(value->dtype, QUANTIZED_DTYPES)) {
        tgi_convert(to, dtype, element_at(value->data, first, value->dtype), value->dtype, count);
        return;
    }
    for (int64_t i = 0; i < count; i += PIECE_FLOATS) {
        union piece piece;
        int64_t length = min64(count - i, PIECE_FLOATS);
        tgi_dequantize(piece.floats, element_at(value->data, first + i, value->dtype), value->dtype,
                       value->quantization, length);
        tgi_convert(element_at(to, i, dtype), dtype, piece.floats, TG_FLOAT32, length);
    }
}
