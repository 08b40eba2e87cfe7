/* Reading .npy: the magic, a version, the header's length, the header as a Python dict, and the elements. */
#include "extras/files/npy/npy.h"
#include "extras/files/streams/elements.h"
#include "extras/files/streams/encoding.h"
#include "extras/files/streams/formats.h"
#include "ops/elements/strided.h"
#include "runtime/platform/text.h"

struct header {
    struct stored_array array; /* its type is NULL for strings */
    char descr[24];
    bool is_fortran_order;
    size_t element_size;
};

/* ---- The dict. Each function moves *at past what it takes. ---- */

static void skip_spaces(const char **at) { *at += strspn(*at, " \t\r\n"); }

static bool take(const char **at, const char *token)
{
    skip_spaces(at);
    if (strncmp(*at, token, strlen(token)) != 0) return false;
    *at += strlen(token);
    return true;
}

static bool take_string(const char **at, char *text, size_t capacity)
{
    if (!take(at, "'") && !take(at, "\"")) return false;
    const char *end = strchr(*at, (*at)[-1]);
    if (!end || (size_t)(end - *at) >= capacity) return false;
    *(char *)mempcpy(text, *at, (size_t)(end - *at)) = '\0';
    *at = end + 1;
    return true;
}

static bool take_count(const char **at, int64_t *count)
{
    skip_spaces(at);
    const char *start = *at;
    for (*count = 0; **at >= '0' && **at <= '9'; ++*at) {
        if (*count > INT64_MAX / 100) return false;
        *count = *count * 10 + (**at - '0');
    }
    return *at > start;
}

/* Counts the axes that do not fit, too. */
static bool take_shape(const char **at, tg_dims *shape)
{
    if (!take(at, "(")) return false;
    for (shape->count = 0; !take(at, ")");) {
        if (!take_count(at, &shape->at[min64(shape->count, TG_MAX_RANK - 1)])) return false;
        shape->count += shape->count <= TG_MAX_RANK;
        take(at, "L"); /* Python 2's long */
        if (!take(at, ",")) return take(at, ")");
    }
    return true;
}

static bool take_flag(const char **at, bool *flag)
{
    *flag = take(at, "True");
    return *flag || take(at, "False");
}

/* Returns what is wrong, or NULL. */
static const char *parse_dict(const char *at, struct header *header)
{
    const char *malformed = "the header is not a dict of descr, fortran_order and shape";
    bool has_descr = false, has_order = false, has_shape = false;
    if (!take(&at, "{")) return malformed;
    for (int i = 0; i < 3; i++) {
        char key[16];
        if ((i > 0 && !take(&at, ",")) || !take_string(&at, key, sizeof key) || !take(&at, ":"))
            return malformed;
        if (same_text(key, "descr") && take(&at, "["))
            return "it holds a structured array; save each field as an array of its own";
        if (same_text(key, "descr")) has_descr = take_string(&at, header->descr, sizeof header->descr);
        if (same_text(key, "fortran_order")) has_order = take_flag(&at, &header->is_fortran_order);
        if (same_text(key, "shape")) has_shape = take_shape(&at, &header->array.shape);
    }
    take(&at, ",");
    if (!has_descr || !has_order || !has_shape || !take(&at, "}")) return malformed;
    skip_spaces(&at);
    return *at ? malformed : NULL;
}

/* From "<f4": a byte order, a kind and a size. */
static tg_status parse_descr(const struct source *source, struct header *header)
{
    const char *descr = header->descr, *at = descr + 2;
    if (descr[1] == 'O')
        return tgi_fail_format(source,
                               "it holds pickled Python objects; convert them with astype before saving");
    int64_t size = 0;
    if (strspn(descr, "<>|=") == 1 && descr[1] && take_count(&at, &size) && !*at && size > 0) {
        header->array.is_big_endian = descr[0] == '>';
        header->element_size = (size_t)size * (descr[1] == 'U' ? sizeof(uint32_t) : 1);
        header->array.type = tgi_element_type((enum element_kind)(uint8_t)descr[1], (size_t)size);
        if (header->array.type || descr[1] == 'U' || descr[1] == 'S') return TG_OK;
    }
    return tgi_fail_format(source, "there is no dtype here for NumPy's '%s'", descr);
}

static tg_status read_header(const struct source *source, struct header *header)
{
    struct {
        uint8_t magic[sizeof NPY_MAGIC - 1], major, minor;
    } start;
    if (tgi_read_source(source, 0, &start, sizeof start)) return tg_error();
    if (memcmp(start.magic, NPY_MAGIC, sizeof start.magic) != 0)
        return tgi_fail_format(source, "the array is not .npy");
    if (start.major < 1 || start.major > 3 || start.minor != 0)
        return tgi_fail_format(source, ".npy version %d.%d is not one of 1.0 to 3.0", start.major, start.minor);
    uint32_t length = 0;
    size_t length_size = start.major == 1 ? sizeof(uint16_t) : sizeof(uint32_t);
    if (tgi_read_source(source, sizeof start, &length, length_size)) return tg_error();
    header->array.offset = sizeof start + length_size + length;

    char *text = tgi_read_header(source, sizeof start + length_size, length);
    if (!text) return tg_error();
    const char *wrong = parse_dict(text, header);
    tgi_free(text);
    if (wrong) return tgi_fail_format(source, "%s", wrong);
    if (header->array.shape.count > TG_MAX_RANK)
        return tgi_fail_format(source, "the array has more than %d axes", TG_MAX_RANK);
    if (parse_descr(source, header)) return TG_ERROR_FORMAT;
    return tgi_check_array_fills(source, &header->array, header->element_size);
}

/* ---- The elements ---- */

/* Returns the end of the text, or NULL if a number is no character. */
static char *put_code_points(char *to, const char *from, size_t bytes, bool is_big_endian)
{
    for (size_t at = 0; at < bytes; at += sizeof(uint32_t)) {
        uint32_t bits = 0;
        memcpy(&bits, from + at, sizeof bits);
        int32_t character = (int32_t)(is_big_endian ? __builtin_bswap32(bits) : bits);
        if (!is_character(character)) return NULL;
        to = tgi_put_character(to, character);
    }
    return to;
}

/* Fixed-width strings are padded with zeros, and are bytes ('S') or code points ('U'). Each is decoded into a
 * place one byte wider than it was stored, which UTF-8 cannot outgrow. */
static tg_status decode_strings(const struct source *source, const struct header *header, const char **texts,
                                size_t count)
{
    size_t width = header->element_size;
    char *room = (char *)(texts + count), *stored = room + count * (width + 1);
    tg_status status = tgi_read_source(source, header->array.offset, stored, count * width);
    for (size_t i = 0; i < count && !status; i++) {
        char *text = room + i * (width + 1);
        char *end = header->descr[1] == 'U'
                        ? put_code_points(text, stored + i * width, width, header->array.is_big_endian)
                        : mempcpy(text, stored + i * width, width);
        while (end && end > text && !end[-1]) end--;
        if (end) *end = '\0';
        texts[i] = text;
        if (!end || text + strlen(text) != end || !tgi_is_utf8(text))
            status = tgi_fail_format(source, "string %zu is not valid text, or holds a NUL", i);
    }
    return status;
}

/* The view of column-major elements that lists them in row-major order. */
static struct strided fortran_view(tg_dtype dtype, const tg_dims *shape)
{
    struct strided view;
    start_view(&view, dtype);
    for (int axis = 0; axis < shape->count; axis++)
        add_view_axis(&view, shape->at[axis], product_of(shape, 0, axis));
    return view;
}

/* Reorders in place, because strings point into their own buffer. */
static tg_status to_row_major(const struct value *x, const char *who)
{
    void *copy = tgi_alloc(bytes_of(x), 1, who);
    if (!copy) return TG_ERROR_MEMORY;
    struct strided view = fortran_view(x->dtype, &x->shape);
    tgi_gather_view(x->data, memcpy(copy, x->data, bytes_of(x)), &view);
    tgi_free(copy);
    return TG_OK;
}

static tg_tensor *read_strings(const struct source *source, const struct header *header)
{
    const tg_dims *shape = &header->array.shape;
    size_t count = (size_t)product_of(shape, 0, shape->count);
    const char **texts = tgi_alloc(count, sizeof *texts + 2 * header->element_size + 1, source->who);
    tg_tensor *x = NULL;
    if (texts && decode_strings(source, header, texts, count) == TG_OK)
        x = tg_from_data(TG_STRING, *shape, texts);
    tgi_free(texts);
    return x;
}

tg_status tgi_describe_npy(const struct source *source, struct entry *entry)
{
    struct header header = {0};
    if (read_header(source, &header)) return tg_error();
    entry->array = header.array;
    entry->dtype = header.array.type ? header.array.type->dtype : TG_STRING;
    return TG_OK;
}

tg_tensor *tgi_read_npy(const struct source *source)
{
    struct header header = {0};
    if (read_header(source, &header)) return NULL;
    const struct element_type *type = header.array.type;
    tg_tensor *x = type ? tgi_read_array(source, &header.array, type->dtype) : read_strings(source, &header);
    if (!x || !header.is_fortran_order || to_row_major(value_at(x), source->who) == TG_OK) return x;
    tg_dispose(x);
    return NULL;
}
