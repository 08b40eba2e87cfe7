/* Between quantized codes and the numbers that they stand for. */
#include "ops/elements/convert.h"
#include "runtime/tensors/tensor.h"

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
