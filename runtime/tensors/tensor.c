/* Tensors from the caller's memory, what a tensor is, and writes to it. */
#include "runtime/tensors/tensor.h"

#include <float.h>
#include <math.h>

#include "runtime/platform/float_mode.h"
#include "runtime/tensors/slots.h"

ALWAYS_INLINE tg_status describe(struct value *value, tg_dtype dtype, dtype_set allowed, const tg_dims *shape,
                                 const char *who)
{
    *value = (struct value){.dtype = dtype, .shape = *shape};
    if (tgi_check_shape(shape, who, &value->size)) return tg_error();
    return dtype_in(dtype, allowed) ? TG_OK : tgi_check_dtype(dtype, allowed, who);
}

/* Takes over the value's hold on its buffer, even on failure. */
static tg_tensor *publish(struct thread *thread, struct value *value, const char *who)
{
    struct slot *slot = reserve_slot(thread, who);
    if (!slot) return release_value(thread, value), NULL;
    slot->value = *value;
    slot->value.id = new_id(thread);
    return publish_slot(thread, slot);
}

tg_tensor *tgi_new_tensor(tg_dtype dtype, const tg_dims *shape, void **data, const char *who)
{
    struct thread *thread = own_thread();
    struct slot *slot = reserve_slot(thread, who);
    if (!slot) return NULL;
    if (describe(&slot->value, dtype, ALL_DTYPES, shape, who) || allocate_value(thread, &slot->value, who))
        return give_back_slot(thread, slot), NULL;
    *data = slot->value.data, slot->value.id = new_id(thread);
    return publish_slot(thread, slot);
}

tg_tensor *tgi_tensor_of(struct thread *thread, const struct value *value, const char *who)
{
    if (!value) return TG_NO_TENSOR;
    if (value->buffer) return tgi_handle_to(thread, value, who);
    struct value copy = *value;
    return tgi_copy_elements(thread, &copy, who) ? NULL : publish(thread, &copy, who);
}

/* Read-only elements enter a value here, and are copied or marked read-only before anyone can write. */
static void *without_const(const void *data) { return (void *)(uintptr_t)data; }

static tg_tensor *copy_in(struct value *value, const void *values, const char *who)
{
    if (value->size > 0 && !is_given(values, who, "values")) return NULL;
    for (int64_t i = 0; value->dtype == TG_STRING && i < value->size; i++)
        if (!((const char *const *)values)[i])
            return tgi_fail_null(TG_ERROR_ARGUMENT, "%s: string %lld of 'values' is NULL", who, (long long)i);

    struct thread *thread = tgi_thread();
    value->data = without_const(values);
    if (tgi_copy_elements(thread, value, who)) return NULL;
    uint8_t *flags = value->data;
    for (int64_t i = 0; value->dtype == TG_BOOL && i < value->size; i++) flags[i] = flags[i] != 0;
    return publish(thread, value, who);
}

static tg_tensor *from_data(tg_dtype dtype, const tg_dims *shape, const void *values, const char *who)
{
    struct value value;
    return describe(&value, dtype, ALL_DTYPES & ~QUANTIZED_DTYPES, shape, who) ? NULL
                                                                               : copy_in(&value, values, who);
}

tg_tensor *tg_from_data(tg_dtype dtype, tg_dims shape, const void *values)
{
    return from_data(dtype, &shape, values, __func__);
}

tg_tensor *tg_from_floats(tg_dims shape, const float *values)
{
    return from_data(TG_FLOAT32, &shape, values, __func__);
}

tg_tensor *tg_from_doubles(tg_dims shape, const double *values)
{
    return from_data(TG_FLOAT64, &shape, values, __func__);
}

tg_tensor *tg_from_int32s(tg_dims shape, const int32_t *values)
{
    return from_data(TG_INT32, &shape, values, __func__);
}

tg_status tgi_make_quantization(tg_dtype dtype, double scale, double offset, const char *who,
                                struct quantization *quantization)
{
    if (!(scale >= (double)FLT_MIN && scale <= (double)FLT_MAX))
        return tg_fail(TG_ERROR_ARGUMENT, "%s: the scale must be a positive float32, but got %g", who, scale);
    struct code_range offsets = dtype == TG_QINT16 ? (struct code_range){0, 0} : code_range(dtype);
    if (!(offset >= offsets.lowest && offset <= offsets.highest) || offset != floor(offset))
        return tg_fail(TG_ERROR_ARGUMENT,
                       "%s: the offset of %s must be a whole number from %d to %d, but got %g", who,
                       tg_dtype_name(dtype), offsets.lowest, offsets.highest, offset);
    *quantization = (struct quantization){(float)scale, (int32_t)offset};
    return TG_OK;
}

tg_tensor *tg_from_codes(tg_dtype dtype, tg_dims shape, const void *codes, double scale, int offset)
{
    struct value value;
    if (describe(&value, dtype, QUANTIZED_DTYPES, &shape, __func__) ||
        tgi_make_quantization(dtype, scale, offset, __func__, &value.quantization) ||
        !tgi_is_array(codes, value.size, __func__, "codes"))
        return NULL;
    return copy_in(&value, codes, __func__);
}

tg_tensor *tg_scalar(double value)
{
    struct thread *thread = tgi_thread();
    struct value scalar = {.dtype = TG_FLOAT32, .size = 1, .is_weak = true};
    if (allocate_value(thread, &scalar, __func__)) return NULL;
    struct host_floats host = hide_exceptions(); /* it may be meant for a float64, and overflow here */
    set_weak_scalar(&scalar, value);
    restore_floats(host);
    return publish(thread, &scalar, __func__);
}

static tg_tensor *wrap(tg_dtype dtype, const tg_dims *shape, void *values, bool is_read_only,
                       tg_release_callback *release, void *context, const char *who)
{
    struct thread *thread = tgi_thread();
    struct value value;
    if (describe(&value, dtype, NUMERIC_DTYPES, shape, who) || !tgi_is_array(values, value.size, who, "values"))
        return NULL;
    if (check_not_captured(who)) return NULL; /* the caller's memory may change, or be gone, by the next run */
    if ((uintptr_t)values % dtype_size(part_dtype(dtype)))
        return tgi_fail_null(TG_ERROR_ARGUMENT, "%s: 'values' is not aligned for %s", who,
                             tg_dtype_name(dtype));

    struct block *buffer = value.buffer = tgi_foreign_buffer(thread->heap, is_read_only, who);
    if (!buffer) return NULL;
    value.data = values ? values : payload_of(buffer);
    tg_tensor *x = publish(thread, &value, who);
    if (x) tgi_on_buffer_release(buffer, release, context);
    return x;
}

tg_tensor *tg_wrap(tg_dtype dtype, tg_dims shape, const void *values, tg_release_callback *release,
                   void *context)
{
    return wrap(dtype, &shape, without_const(values), true, release, context, __func__);
}

tg_tensor *tg_wrap_mutable(tg_dtype dtype, tg_dims shape, void *values, tg_release_callback *release,
                           void *context)
{
    return wrap(dtype, &shape, values, false, release, context, __func__);
}

tg_dtype tg_dtype_of(tg_tensor *x)
{
    const struct value *value = value_of(x, __func__, "x");
    return value ? value->dtype : TG_NO_DTYPE;
}

tg_dims tg_shape(tg_tensor *x)
{
    const struct value *value = value_of(x, __func__, "x");
    tg_dims shape = {.count = value ? value->shape.count : FAILED_DIMS};
    for (int i = 0; i < shape.count; i++) shape.at[i] = value->shape.at[i];
    return shape;
}

int64_t tg_dim(tg_tensor *x, int axis)
{
    const struct value *value = value_of(x, __func__, "x");
    return value && tgi_resolve_axis(&axis, &value->shape, __func__) == TG_OK ? value->shape.at[axis] : -1;
}

int64_t tg_size(tg_tensor *x)
{
    const struct value *value = value_of(x, __func__, "x");
    return value ? value->size : -1;
}

tg_status tg_quantization_of(tg_tensor *x, double *scale, int *offset)
{
    const struct value *value = value_of(x, __func__, "x");
    if (!value || tgi_check_tensor_dtype(value->dtype, QUANTIZED_DTYPES, __func__, "x")) return tg_error();
    if (scale) *scale = (double)value->quantization.scale;
    if (offset) *offset = value->quantization.offset;
    return TG_OK;
}

HOT const void *tg_data(tg_tensor *x)
{
    const struct value *value = elements_to_read(x, __func__, "x");
    return value ? value->data : NULL;
}

void *tg_mutable_data(tg_tensor *x)
{
    struct thread *thread = tgi_thread();
    struct value *value = elements_to_read(x, __func__, "x");
    if (!value || tgi_check_tensor_dtype(value->dtype, NUMERIC_DTYPES | QUANTIZED_DTYPES, __func__, "x") ||
        prepare_write(thread, value, __func__))
        return NULL;
    commit_write(thread, value);
    return value->data;
}
