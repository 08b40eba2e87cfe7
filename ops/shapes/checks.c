#include "ops/shapes/checks.h"

tg_status tgi_check_counts(const struct call *call, const tg_dims *counts, const char *name)
{
    if (tgi_check_dims(counts, call->who, name)) return tg_error();
    bool is_valid = counts->count == call->in[0]->shape.count;
    for (int i = 0; i < counts->count; i++) {
        is_valid &= counts->at[i] >= 0;
        if (counts->at[i] > MAX_ELEMENTS)
            return tg_fail(TG_ERROR_SHAPE, "%s: '%s' is %s, which asks for too many elements", call->who, name,
                           DIMS_TEXT(counts));
    }
    if (is_valid) return TG_OK;
    return tg_fail(TG_ERROR_SHAPE,
                   "%s: '%s' must hold a count of 0 or more for each axis of shape %s, but got %s", call->who,
                   name, DIMS_TEXT(&call->in[0]->shape), DIMS_TEXT(counts));
}

tg_status tgi_check_quantization(const struct call *call, int input)
{
    const struct quantization *first = &call->in[0]->quantization, *other = &call->in[input]->quantization;
    if (!dtype_in(call->out->dtype, QUANTIZED_DTYPES) ||
        (first->scale == other->scale && first->offset == other->offset))
        return TG_OK;
    return tg_fail(TG_ERROR_DTYPE, "%s: inputs 0 and %d differ in scale or offset", call->who, input);
}
