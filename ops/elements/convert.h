/* Converting arrays between dtypes, by the rules of tg_cast. */
#ifndef TAPEGRAD_OPS_ELEMENTS_CONVERT_H
#define TAPEGRAD_OPS_ELEMENTS_CONVERT_H

#include <math.h>

#include "ops/elements/wholes.h"
#include "ops/simd/dispatch.h"
#include "runtime/tensors/value.h"

/* Both dtypes are numeric, and the arrays do not overlap. */
void tgi_convert(void *to, tg_dtype to_dtype, const void *from, tg_dtype from_dtype, int64_t count);

/* Sets every element of a numeric array to value. */
void tgi_fill(void *to, tg_dtype dtype, int64_t count, double value);

/* Copies one element of any size count times. */
void tgi_repeat(void *to, const void *element, size_t size, int64_t count);

void tgi_quantize(void *codes, tg_dtype dtype, struct quantization quantization, const float *values,
                  int64_t count);
void tgi_dequantize(float *values, const void *codes, tg_dtype dtype, struct quantization quantization,
                    int64_t count);

/* Converts count of a numeric or quantized value's elements, from the first given on. */
void tgi_read_elements(void *to, tg_dtype dtype, const struct value *value, int64_t first, int64_t count);

/* Of an integer or bool array. */
static inline int64_t whole_at(const void *data, int64_t index, tg_dtype dtype)
{
    switch (dtype) {
    case TG_INT32: return ((const int32_t *)data)[index];
    case TG_INT64: return ((const int64_t *)data)[index];
    case TG_BOOL: return ((const uint8_t *)data)[index] != 0;
    default: return ((const uint8_t *)data)[index];
    }
}

/* Room on the stack for converting an array a piece at a time, while it is in the nearest cache. */
enum {
    PIECE_BYTES = 4096,
    PIECE_FLOATS = PIECE_BYTES / sizeof(float),
    PIECE_DOUBLES = PIECE_BYTES / sizeof(double)
};
union piece {
    _Alignas(64) float floats[PIECE_FLOATS];
    double doubles[PIECE_DOUBLES];
    int64_t wholes[PIECE_DOUBLES];
};

/* Between the table's precision and any dtype that is not complex. */
struct convert_loops {
    void (*to_real)(void *reals, const void *from, tg_dtype dtype, int64_t count);
    void (*from_real)(void *to, tg_dtype dtype, const void *reals, int64_t count);
};
DECLARE_LOOPS(convert)

#endif
