#include "ops/elements/convert.h"

#include "runtime/platform/float_mode.h"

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

/* Constructors, reading and printing come here from outside any kernel. */
static void convert_reals(void *to, tg_dtype to_dtype, const void *from, tg_dtype from_dtype, int64_t count)
{
    struct host_floats host = hide_exceptions();
    if (dtype_in(to_dtype, REAL_DTYPES))
        convert_loops(to_dtype)->to_real(to, from, from_dtype, count);
    else
        convert_loops(from_dtype)->from_real(to, to_dtype, from, count);
    restore_floats(host);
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
    } else {
        convert_reals(to, to_dtype, from, from_dtype, count);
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
    tgi_convert(count == 1 ? to : element, dtype, &value, TG_FLOAT64, 1);
    if (count != 1) tgi_repeat(to, element, dtype_size(dtype), count);
}
