/* Reading elements into the caller's memory. */
#include <math.h>

#include "ops/elements/convert.h"
#include "runtime/tensors/tensor.h"

static const struct value *readable_value(tg_tensor *x, const char *who)
{
    const struct value *value = elements_to_read(x, who, "x");
    return value && tgi_check_tensor_dtype(value->dtype, NUMERIC_DTYPES | QUANTIZED_DTYPES, who, "x") == TG_OK
               ? value
               : NULL;
}

static tg_status read_as(tg_tensor *x, tg_dtype dtype, void *values, int64_t count, const char *who)
{
    const struct value *value = readable_value(x, who);
    if (!value || tgi_check_dtype(dtype, NUMERIC_DTYPES, who) || !tgi_is_array(values, count, who, "values"))
        return tg_error();
    if (count != value->size)
        return tg_fail(TG_ERROR_SHAPE, "%s: 'x' has shape %s, which is %lld elements, not %lld", who,
                       DIMS_TEXT(&value->shape), (long long)value->size, (long long)count);
    tgi_read_elements(values, dtype, value, 0, count);
    return TG_OK;
}

tg_status tg_read(tg_tensor *x, tg_dtype dtype, void *values, int64_t count)
{
    return read_as(x, dtype, values, count, __func__);
}

tg_status tg_read_floats(tg_tensor *x, float *values, int64_t count)
{
    return read_as(x, TG_FLOAT32, values, count, __func__);
}

tg_status tg_read_doubles(tg_tensor *x, double *values, int64_t count)
{
    return read_as(x, TG_FLOAT64, values, count, __func__);
}

tg_status tg_read_int32s(tg_tensor *x, int32_t *values, int64_t count)
{
    return read_as(x, TG_INT32, values, count, __func__);
}

double tg_item(tg_tensor *x)
{
    double item = (double)NAN;
    read_as(x, TG_FLOAT64, &item, 1, __func__);
    return item;
}
