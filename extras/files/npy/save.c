/* Writing .npy, version 1.0. */
#include "extras/files/npy/npy.h"
#include "extras/files/streams/encoding.h"
#include "extras/files/streams/formats.h"
#include "runtime/platform/text.h"

static void write_header(struct npy *npy, char kind, size_t size, const tg_dims *shape)
{
    enum { PREFIX = sizeof NPY_MAGIC - 1 + 4, ALIGNMENT = 64, CAPACITY = sizeof npy->header };
    char *dict = (char *)memcpy(npy->header, NPY_MAGIC "\x01", sizeof NPY_MAGIC + 1) + PREFIX;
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
    npy->parts[0] = (struct chunk){npy->header, (size_t)PREFIX + length};
}

static size_t count_code_points(const char *text)
{
    size_t count = 0;
    for (; *text; text++) count += (*text & 0xC0) != 0x80;
    return count;
}

static tg_status encode_strings(char *to, size_t width, const struct value *x, const char *name,
                                const char *who)
{
    const char *const *texts = x->data;
    memset(to, 0, (size_t)x->size * width);
    for (size_t i = 0; i < (size_t)x->size; i++) {
        char *place = to + i * width;
        for (const char *at = texts[i], *end = at + strlen(at); at < end;) {
            int32_t character = tgi_take_character(&at, end);
            if (character < 0)
                return tg_fail(TG_ERROR_ARGUMENT, "%s: string %zu of '%s' is not UTF-8", who, i, name);
            place = mempcpy(place, &character, sizeof character);
        }
    }
    return TG_OK;
}

/* NumPy's strings are all as wide as the longest, at four bytes to a code point. */
static tg_status widen_strings(struct npy *npy, const struct value *x, const char *name, const char *who)
{
    size_t longest = 1;
    for (int64_t i = 0; i < x->size; i++) {
        size_t length = count_code_points(((const char *const *)x->data)[i]);
        if (length > longest) longest = length;
    }
    size_t width = longest * sizeof(uint32_t);
    write_header(npy, 'U', longest, &x->shape);
    npy->strings = tgi_alloc((size_t)x->size, width, who);
    npy->parts[1] = (struct chunk){npy->strings, (size_t)x->size * width};
    if (npy->strings && encode_strings(npy->strings, width, x, name, who) == TG_OK) return TG_OK;
    tgi_free(npy->strings);
    return tg_error();
}

tg_status tgi_encode_npy(struct npy *npy, const struct value *x, const char *name, const char *who)
{
    if (x->dtype == TG_STRING) return widen_strings(npy, x, name, who);
    if (dtype_in(x->dtype, QUANTIZED_DTYPES | TG_DTYPE_BIT(TG_BFLOAT16)))
        return tg_fail(TG_ERROR_DTYPE,
                       "%s: '%s' is a %s tensor, which NumPy cannot hold but tg_save_named can, as safetensors",
                       who, name, tg_dtype_name(x->dtype));
    const struct element_type *type = tgi_element_type_of(x->dtype);
    write_header(npy, (char)type->kind, type->size, &x->shape);
    npy->strings = NULL;
    npy->parts[1] = (struct chunk){x->data, bytes_of(x)};
    return TG_OK;
}

tg_status tg_save(const char *path, tg_tensor *x)
{
    const struct value *value = value_of(x, __func__, "x");
    struct npy npy = {0};
    if (!value || !is_given(path, __func__, "path") || tgi_check_ending(path, ".npy", __func__) ||
        check_not_captured(__func__) || tgi_encode_npy(&npy, value, "x", __func__))
        return tg_error();
    tg_status status = tgi_replace_file(path, npy.parts, COUNT(npy.parts), __func__);
    tgi_free(npy.strings);
    return status;
}
