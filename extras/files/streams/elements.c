#include "extras/files/streams/elements.h"

/* The first row for a dtype is the one it is stored as. */
static const struct element_type types[] = {
    {FLOAT_KIND, 4, TG_FLOAT32, "F32"},     {FLOAT_KIND, 8, TG_FLOAT64, "F64"},
    {FLOAT_KIND, 2, TG_FLOAT16, "F16"},     {BFLOAT_KIND, 2, TG_BFLOAT16, "BF16"},
    {COMPLEX_KIND, 8, TG_COMPLEX64, "C64"}, {COMPLEX_KIND, 16, TG_COMPLEX128, ""},
    {SIGNED_KIND, 4, TG_INT32, "I32"},      {SIGNED_KIND, 8, TG_INT64, "I64"},
    {UNSIGNED_KIND, 1, TG_UINT8, "U8"},     {BOOL_KIND, 1, TG_BOOL, "BOOL"},
    {SIGNED_KIND, 1, TG_INT32, "I8"},       {SIGNED_KIND, 2, TG_INT32, "I16"},
    {UNSIGNED_KIND, 2, TG_INT32, "U16"},    {UNSIGNED_KIND, 4, TG_INT64, "U32"},
    {UNSIGNED_KIND, 8, TG_INT64, "U64"},
};

const struct element_type *tgi_element_type(enum element_kind kind, size_t size)
{
    for (int i = 0; i < COUNT(types); i++)
        if (types[i].kind == kind && types[i].size == size) return &types[i];
    return NULL;
}

const struct element_type *tgi_element_type_named(const char *name)
{
    for (int i = 0; *name && i < COUNT(types); i++)
        if (same_text(types[i].name, name)) return &types[i];
    return NULL;
}

const struct element_type *tgi_element_type_of(tg_dtype dtype)
{
    if (dtype_in(dtype, QUANTIZED_DTYPES))
        return tgi_element_type(dtype == TG_QUINT8 ? UNSIGNED_KIND : SIGNED_KIND, dtype_size(dtype));
    for (int i = 0; i < COUNT(types); i++)
        if (types[i].dtype == dtype) return &types[i];
    return NULL;
}

bool tgi_widen_elements(void *data, const struct element_type *type, int64_t count)
{
    uint8_t *bytes = data;
    size_t narrow = type->size, wide = dtype_size(type->dtype), size = (size_t)count;
    if (type->kind == BOOL_KIND)
        for (size_t i = 0; i < size; i++) bytes[i] = bytes[i] != 0;
    if (type->kind == UNSIGNED_KIND && narrow == sizeof(int64_t))
        for (size_t i = 0; i < size; i++)
            if (((const int64_t *)data)[i] < 0) return false;
    if (narrow == wide) return true;

    /* Backwards, so that no byte is overwritten before it is read. */
    for (size_t i = size; i-- > 0;) {
        const uint8_t *from = bytes + i * narrow;
        uint8_t extension = type->kind == SIGNED_KIND && from[narrow - 1] > INT8_MAX ? UINT8_MAX : 0;
        for (size_t j = wide; j-- > 0;) bytes[i * wide + j] = j < narrow ? from[j] : extension;
    }
    return true;
}

bool tgi_count_bytes(const tg_dims *shape, size_t element_size, size_t *bytes)
{
    int64_t product = 1;
    for (int i = 0; i < shape->count; i++)
        if (shape->at[i] < 0 || __builtin_mul_overflow(product, max64(shape->at[i], 1), &product) ||
            product > MAX_ELEMENTS)
            return false;
    return !__builtin_mul_overflow((size_t)product_of(shape, 0, shape->count), element_size, bytes);
}

tg_status tgi_check_array_fills(const struct source *source, const struct stored_array *array,
                                size_t element_size)
{
    size_t bytes = 0, rest = source->size - array->offset;
    if (!tgi_count_bytes(&array->shape, element_size, &bytes))
        return tgi_fail_format(source, "shape %s has too many elements", DIMS_TEXT(&array->shape));
    if (bytes == rest) return TG_OK;
    return tgi_fail_format(source, "the file is %s: shape %s needs %zu bytes, but %zu follow the header",
                           rest < bytes ? "cut short" : "too long", DIMS_TEXT(&array->shape), bytes, rest);
}

static void reverse_each(uint8_t *bytes, size_t total, size_t width)
{
    for (uint8_t *number = bytes; width > 1 && number < bytes + total; number += width)
        for (uint8_t *low = number, *high = number + width - 1; low < high; low++, high--) {
            uint8_t kept = *low;
            *low = *high;
            *high = kept;
        }
}

tg_status tgi_read_array_into(const struct source *source, const struct stored_array *array, tg_dtype dtype,
                              void *data)
{
    const struct element_type *type = array->type;
    int64_t count = product_of(&array->shape, 0, array->shape.count);
    size_t bytes = (size_t)count * type->size;
    if (tgi_read_source(source, array->offset, data, bytes)) return tg_error();
    if (array->is_big_endian)
        reverse_each(data, bytes, type->kind == COMPLEX_KIND ? type->size / 2 : type->size);
    if (dtype != type->dtype || tgi_widen_elements(data, type, count)) return TG_OK;
    return tgi_fail_format(source, "a uint64 element is too large for int64");
}

tg_tensor *tgi_read_array(const struct source *source, const struct stored_array *array, tg_dtype dtype)
{
    void *data = NULL;
    tg_tensor *x = tgi_new_tensor(dtype, &array->shape, &data, source->who);
    if (x && tgi_read_array_into(source, array, dtype, data) == TG_OK) return x;
    tg_dispose(x);
    return NULL;
}
