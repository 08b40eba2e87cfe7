/* Reading and checking the header of a safetensors file. */
#include <math.h>
#include <stdlib.h>

#include "extras/files/safetensors/json.h"
#include "extras/files/safetensors/safetensors.h"
#include "extras/files/streams/encoding.h"
#include "runtime/platform/text.h"

/* What a header has shown so far. */
struct scan {
    size_t bytes, values, depth;
    bool is_in_string, is_escaped;
};

/* No list of tensors has more than one value in four bytes. */
static const char *scan_byte(struct scan *scan, char c, size_t max_nesting)
{
    enum { FREE_VALUES = 1 << 20, BYTES_PER_VALUE = 4 };
    scan->bytes++;
    if (c == '\0') return "has a zero byte, so it is not valid JSON";
    if (c == '"' && !scan->is_escaped) scan->is_in_string = !scan->is_in_string;
    scan->is_escaped = scan->is_in_string && c == '\\' && !scan->is_escaped;
    if (scan->is_in_string) return NULL;
    if (c == '}' || c == ']') scan->depth -= scan->depth > 0;
    if ((c == '{' || c == '[') && ++scan->depth > max_nesting)
        return "nests deeper than max_nesting of tg_file_limits";
    scan->values += c == ',' || c == '{' || c == '[';
    return scan->values > FREE_VALUES + scan->bytes / BYTES_PER_VALUE
               ? "has too many values for a list of tensors"
               : NULL;
}

/* In pieces, so that a hostile file is refused before the length that it claims is allocated. */
static tg_status scan_header(const struct source *source, size_t offset, size_t size)
{
    struct scan scan = {0};
    for (char piece[4096]; scan.bytes < size;) {
        size_t count = size - scan.bytes < sizeof piece ? size - scan.bytes : sizeof piece;
        if (tgi_read_source(source, offset + scan.bytes, piece, count)) return tg_error();
        for (size_t i = 0; i < count; i++) {
            const char *wrong = scan_byte(&scan, piece[i], source->limits.max_nesting);
            if (wrong) return tgi_fail_format(source, "the header %s", wrong);
        }
    }
    return TG_OK;
}

/* The text, if it is valid JSON, for the caller to free. */
static char *read_json(const struct source *file, size_t offset, size_t size)
{
    struct source source = *file;
    source.limits.max_header_bytes = file->max_listing_bytes;
    if (size <= file->max_listing_bytes && scan_header(file, offset, size)) return NULL;
    char *text = tgi_read_header(&source, offset, size);
    if (!text) return NULL;
    char *end = text;
    bool is_utf8 = tgi_is_utf8(text);
    if (is_utf8 && tgi_json_skip(&end) && !*end) return text;
    tgi_fail_format(file, is_utf8 ? "the header is not valid JSON at its byte %td" : "the header is not UTF-8",
                    end - text);
    tgi_free(text);
    return NULL;
}

/* Reads an array of whole numbers, none negative. It counts one more than fit, and -1 for anything else. */
static void read_counts(char **at, tg_dims *counts)
{
    bool is_array = tgi_json_enter(at, '['), is_valid = is_array;
    for (counts->count = 0; is_array && tgi_json_has_item(at);) {
        double number = tgi_json_number(at);
        is_valid &= number >= 0 && number == floor(number);
        if (is_valid && counts->count < TG_MAX_RANK) counts->at[counts->count] = (int64_t)fmin(number, 0x1p62);
        counts->count += counts->count <= TG_MAX_RANK;
    }
    if (!is_valid) counts->count = -1;
}

/* A tensor that we cannot hold is listed all the same, since the others are still of use. */
static tg_status read_entry(const struct source *source, size_t data_start, const char *name, char **at,
                            struct entry *entry)
{
    const char *type_name = NULL;
    struct stored_array *array = &entry->array;
    tg_dims range = {0};
    array->shape.count = -1;
    for (bool is_object = tgi_json_enter(at, '{'); is_object && tgi_json_has_item(at);) {
        const char *field = tgi_json_text(at);
        if (same_text(field, "dtype"))
            type_name = tgi_json_text(at);
        else if (same_text(field, "shape"))
            read_counts(at, &array->shape);
        else if (same_text(field, "data_offsets"))
            read_counts(at, &range);
        else
            tgi_json_skip(at);
    }
    if (!type_name) return tgi_fail_format(source, "tensor '%s' has no dtype", name);
    if (array->shape.count < 0)
        return tgi_fail_format(source, "the shape of tensor '%s' is not a list of lengths", name);
    if (range.count != 2 || range.at[0] > range.at[1])
        return tgi_fail_format(source, "the data_offsets of tensor '%s' are not a start and an end", name);
    if (as_size(range.at[1]) > PTRDIFF_MAX)
        return tgi_fail_format(source, "the file is cut short: tensor '%s' lies past its end", name);
    array->offset = data_start + (size_t)range.at[0];
    entry->end = data_start + (size_t)range.at[1];

    array->type = tgi_element_type_named(type_name);
    entry->obstacle = !array->type ? type_name : array->shape.count > TG_MAX_RANK ? "of too many axes" : NULL;
    if (entry->obstacle) return TG_OK;
    entry->dtype = array->type->dtype;
    size_t bytes = 0;
    if (!tgi_count_bytes(&array->shape, array->type->size, &bytes))
        entry->obstacle = "empty, with too long an axis";
    if (bytes == entry->end - array->offset) return TG_OK;
    return tgi_fail_format(source, "tensor '%s' has %zu bytes, which is wrong for %s %s", name,
                           entry->end - array->offset, type_name, DIMS_TEXT(&array->shape));
}

static int compare_places(const void *a, const void *b)
{
    const struct entry *x = a, *y = b;
    if (x->array.offset != y->array.offset) return x->array.offset < y->array.offset ? -1 : 1;
    return (x->end > y->end) - (x->end < y->end);
}

/* The format wants every byte to belong to exactly one tensor. */
static tg_status check_places(const struct source *source, size_t data_start, struct catalog *catalog)
{
    if (catalog->entries)
        qsort(catalog->entries, catalog->entry_count, sizeof *catalog->entries, compare_places);
    size_t end = data_start;
    for (size_t i = 0; catalog->entries && i < catalog->entry_count; i++) {
        const struct entry *entry = &catalog->entries[i];
        if (entry->array.offset != end)
            return tgi_fail_format(source, "tensor '%s' %s", entry->name,
                                   entry->array.offset < end ? "overlaps another" : "follows a gap");
        end = entry->end;
    }
    if (end == source->size) return TG_OK;
    return tgi_fail_format(source, "the file is %s: it has %zu bytes, but its header describes %zu",
                           source->size < end ? "cut short" : "too long", source->size, end);
}

static tg_status read_metadata(const struct source *source, char **at, struct catalog *catalog)
{
    bool is_null = **at == 'n';
    if (!tgi_json_enter(at, '{'))
        return is_null ? TG_OK : tgi_fail_format(source, "the metadata is not a JSON object");
    while (tgi_json_has_item(at)) {
        const char *key = tgi_json_text(at), *text = tgi_json_text(at);
        if (!text) return tgi_fail_format(source, "metadata '%s' is not a string", key);
        if (tgi_add_note(catalog, key, text, strlen(text), source->who)) return TG_ERROR_MEMORY;
    }
    return TG_OK;
}

static tg_status read_members(const struct source *source, size_t data_start, char *at, struct catalog *catalog)
{
    for (bool is_object = tgi_json_enter(&at, '{'); is_object && tgi_json_has_item(&at);) {
        const char *name = tgi_json_text(&at);
        struct entry entry = {0};
        if (same_text(name, METADATA_NAME) ? read_metadata(source, &at, catalog)
                                           : read_entry(source, data_start, name, &at, &entry) ||
                                                 tgi_add_entry(catalog, name, &entry, source->who))
            return tg_error();
    }
    return TG_OK;
}

/* From "qint8 0.25 -3". */
static bool read_quantization(const char *text, struct entry *entry, const char *who)
{
    char dtype_name[8], *scale_end = NULL, *end = NULL;
    int length = (int)strcspn(text, " ");
    tgi_format(dtype_name, sizeof dtype_name, "%.*s", length, text);
    tg_dtype dtype = tgi_dtype_named(dtype_name);
    double scale = tgi_parse_double(text + length, &scale_end), offset = tgi_parse_double(scale_end, &end);
    if (!dtype_in(dtype, QUANTIZED_DTYPES) || tgi_element_type_of(dtype) != entry->array.type ||
        end == scale_end || *end)
        return false;
    entry->dtype = dtype;
    bool was_muted = tg_mute_error_handler(true); /* the fault is the file's, as the caller will say */
    tg_status status = tgi_make_quantization(dtype, scale, offset, who, &entry->quantization);
    tg_mute_error_handler(was_muted);
    return status == TG_OK;
}

tg_status tgi_list_safetensors(const struct source *source, struct catalog *catalog)
{
    uint64_t size = 0;
    if (tgi_read_source(source, 0, &size, sizeof size)) return tg_error();
    SCOPED char *header = read_json(source, sizeof size, as_size((int64_t)size));
    size_t data_start = sizeof size + (size_t)size;
    if (!header || read_members(source, data_start, header, catalog) ||
        check_places(source, data_start, catalog) || tgi_sort_catalog(source, catalog))
        return tg_error();
    for (size_t i = 0; i < catalog->note_count; i++) {
        const char *text = catalog->notes[i].text, *name = quantized_name_in(catalog->notes[i].key);
        /* Another program may have dropped a tensor and kept the metadata. */
        struct entry *entry = name ? tgi_find_entry(catalog, name) : NULL;
        if (entry && !read_quantization(text, entry, source->who))
            return tgi_fail_format(source, "'%s' is no dtype, scale and offset for tensor '%s'", text, name);
    }
    return TG_OK;
}
