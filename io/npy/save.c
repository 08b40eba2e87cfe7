/* Writing .npy, version 1.0. */
#include "io/streams/elements.h"
#include "io/streams/encoding.h"
#include "io/streams/formats.h"
#include "io/streams/sink.h"
#include "runtime/platform/text.h"

static tg_status write_file(const char *path, char kind, size_t size, const tg_dims *shape,
                            struct chunk elements, const char *who)
{
    enum { PREFIX = sizeof NPY_MAGIC - 1 + 4, ALIGNMENT = 64, CAPACITY = 6 * ALIGNMENT };
    char header[CAPACITY] = NPY_MAGIC "\x01", *dict = header + PREFIX;
    tgi_format(dict, CAPACITY - PREFIX, "{'descr': '%c%c%zu', 'fortran_order': False, 'shape': (",
               size == 1 && kind != 'U' ? '|' : '<', kind, size);
    for (int i = 0; i < shape->count; i++)
        tgi_append(dict, CAPACITY - PREFIX, "%s%lld", i ? ", " : "", (long long)shape->at[i]);
    tgi_append(dict, CAPACITY - PREFIX, "%s), }", shape->count == 1 ? "," : "");

    size_t used = strlen(dict);
    uint16_t length = (uint16_t)(round_up(PREFIX + (int64_t)used + 1, ALIGNMENT) - PREFIX);
    memcpy(dict - sizeof length, &length, sizeof length);
    memset(dict + used, ' ', length - used);
    dict[length - 1] = '\n';
    struct chunk chunks[] = {{header, (size_t)PREFIX + length}, elements};
    return tgi_replace_file(path, chunks, COUNT(chunks), who);
}

static size_t count_code_points(const char *text)
{
    size_t count = 0;
    for (; *text; text++) count += (*text & 0xC0) != 0x80;
    return count;
}

static tg_status encode_strings(char *to, size_t width, const struct value *x, const char *who)
{
    iconv_t converter = NULL;
    if (tgi_open_converter(&converter, "UCS-4LE", "UTF-8", who)) return tg_error();
    const char *const *texts = x->data;
    tg_status status = TG_OK;
    memset(to, 0, (size_t)x->size * width);
    for (size_t i = 0; i < (size_t)x->size && !status; i++) {
        char *place = to + i * width;
        if (!tgi_convert_text(converter, &place, place + width, texts[i], strlen(texts[i])))
            status = tg_fail(TG_ERROR_ARGUMENT, "%s: string %zu of 'x' is not UTF-8", who, i);
    }
    iconv_close(converter);
    return status;
}

/* NumPy's strings are all as wide as the longest, at four bytes to a code point. */
static tg_status save_strings(const char *path, const struct value *x, const char *who)
{
    size_t longest = 1;
    for (int64_t i = 0; i < x->size; i++) {
        size_t length = count_code_points(((const char *const *)x->data)[i]);
        if (length > longest) longest = length;
    }
    size_t width = longest * sizeof(uint32_t);
    char *encoded = tgi_alloc((size_t)x->size, width, who);
    if (!encoded) return TG_ERROR_MEMORY;
    tg_status status = encode_strings(encoded, width, x, who);
    if (!status)
        status =
            write_file(path, 'U', longest, &x->shape, (struct chunk){encoded, (size_t)x->size * width}, who);
    tgi_free(encoded);
    return status;
}

tg_status tg_save(const char *path, tg_tensor *x)
{
    const struct value *value = value_of(x, __func__, "x");
    if (!value || !is_given(path, __func__, "path")) return tg_error();
    if (value->dtype == TG_STRING) return save_strings(path, value, __func__);
    if (dtype_in(value->dtype, QUANTIZED_DTYPES | TG_DTYPE_BIT(TG_BFLOAT16)))
        return tg_fail(TG_ERROR_DTYPE, "%s: 'x' is a %s tensor, which .npy cannot hold but tg_save_named can",
                       __func__, tg_dtype_name(value->dtype));
    const struct element_type *type = tgi_element_type_of(value->dtype);
    return write_file(path, (char)type->kind, type->size, &value->shape,
                      (struct chunk){value->data, bytes_of(value)}, __func__);
}
