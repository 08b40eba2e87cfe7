/* Between floats and quantized codes. */
#include "ops/attrs.h"
#include "ops/elements/convert.h"
#include "ops/registry.h"

struct quantize {
    tg_dtype dtype;
    double scale, offset;
};

static const struct attr quantize_attrs[] = {DTYPE_ATTR(quantize, NULL, true), REQUIRED_ATTR(quantize, scale),
                                             NUMBER_ATTR(quantize, offset, 0)};

static tg_status quantize_shape(struct call *call)
{
    const struct quantize *attrs = call->attrs;
    if (tgi_check_dtype(attrs->dtype, QUANTIZED_DTYPES, call->who)) return TG_ERROR_DTYPE;
    call->out->dtype = attrs->dtype;
    return tgi_make_quantization(attrs->dtype, attrs->scale, attrs->offset, call->who,
                                 &call->out->quantization);
}

static tg_status quantize_kernel(const struct call *call)
{
    const struct value *out = call->out;
    for (int64_t at = 0; at < out->size; at += PIECE_FLOATS) {
        union piece piece;
        int64_t count = min64(out->size - at, PIECE_FLOATS);
        tgi_read_elements(piece.floats, TG_FLOAT32, call->in[0], at, count);
        tgi_quantize(element_at(out->data, at, out->dtype), out->dtype, out->quantization, piece.floats, count);
    }
    return TG_OK;
}

static tg_status dequantize_shape(struct call *call)
{
    call->out->dtype = TG_FLOAT32;
    return TG_OK;
}

static tg_status dequantize_kernel(const struct call *call)
{
    const struct value *x = call->in[0];
    tgi_dequantize(call->out->data, x->data, x->dtype, x->quantization, x->size);
    return TG_OK;
}

static const struct op quantize_op = {"quantize",
                                      "round(x / scale) + offset, saturated; ties go away from zero",
                                      INPUTS({"x", FLOAT_DTYPES, 0}),
                                      ATTRS(quantize, quantize_attrs),
                                      .traits = WORKS_ALONG_AXES,
                                      .shape = quantize_shape,
                                      .kernel = quantize_kernel};
static const struct op dequantize_op = {"dequantize",
                                        "(x - offset) scale, as float32",
                                        INPUTS({"x", QUANTIZED_DTYPES, 0}),
                                        .traits = WORKS_ALONG_AXES,
                                        .shape = dequantize_shape,
                                        .kernel = dequantize_kernel};

const struct op *const tgi_quantization_ops[] = {&quantize_op, &dequantize_op, NULL};

tg_tensor *tg_quantize(tg_tensor *x, tg_dtype dtype, double scale, int offset)
{
    return tgi_run(&quantize_op, &x, 1, &(struct quantize){dtype, scale, offset});
}

tg_tensor *tg_dequantize(tg_tensor *x) { return tgi_run(&dequantize_op, &x, 1, NULL); }
