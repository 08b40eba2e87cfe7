/* Reading and checking the header of a safetensors file. */
#include <errno.h>
#include <stdlib.h>

#include "io/safetensors/safetensors.h"
#include "runtime/platform/text.h"

/* Jansson recurses, and its own limit is fixed and too deep for a small stack. */
static tg_status check_nesting(const struct source *source, const char *text, size_t size)
{
    size_t depth = 0;
    bool is_in_string = false;
    for (size_t i = 0; i < size; i++) {
        if (text[i] == '"')
            is_in_string = !is_in_string;
        else if (is_in_string)
            i += text[i] == '\\';
        else if (text[i] == '}' || text[i] == ']')
            depth -= depth > 0;
        else if ((text[i] == '{' || text[i] == '[') && ++depth > source->limits.max_nesting)
            return tgi_fail_format(source, "the header nests deeper than max_nesting of tg_file_limits, %zu",
                                   source->limits.max_nesting);
    }
    return TG_OK;
}

struct feed {
    const char *at, *end;
};

/* When Jansson cannot grow a token, it drops a byte and carries on. So it gets one byte at a time, and none
 * once malloc has set errno. */
static size_t feed_byte(void *buffer, size_t capacity, void *context)
{
    (void)capacity;
    struct feed *feed = context;
    if (errno == ENOMEM || feed->at == feed->end) return 0;
    *(char *)buffer = *feed->at++;
    return 1;
}

static tg_status parse(const struct source *source, const char *text, size_t size, json_t **json)
{
    if (check_nesting(source, text, size)) return TG_ERROR_FORMAT;
    json_error_t error;
    errno = 0;
    *json = json_load_callback(feed_byte, &(struct feed){text, text + size}, JSON_REJECT_DUPLICATES, &error);
    if (errno == ENOMEM) return tg_fail(TG_ERROR_MEMORY, "%s: out of memory for the header", source->who);
    if (*json) return TG_OK;
    return tgi_fail_format(source, "the header is not valid JSON at its byte %d: %s", error.position,
                           error.text);
}

/* Reads an array of at most TG_MAX_RANK whole numbers, none negative. */
static bool read_counts(const json_t *array, tg_dims *counts)
{
    if (!json_is_array(array) || json_array_size(array) > TG_MAX_RANK) return false;
    counts->count = (int)json_array_size(array);
    for (int i = 0; i < counts->count; i++) {
        const json_t *number = json_array_get(array, (size_t)i);
        counts->at[i] = json_integer_value(number);
        if (!json_is_integer(number) || counts->at[i] < 0) return false;
    }
    return true;
}

static tg_status read_entry(const struct source *source, size_t data_start, const char *name,
                            const json_t *json, struct entry *entry)
{
    *entry = (struct entry){.name = name, .type_name = json_string_value(json_object_get(json, "dtype"))};
    struct stored_array *array = &entry->array;
    tg_dims range;
    if (!entry->type_name) return tgi_fail_format(source, "tensor '%s' has no dtype", name);
    if (!read_counts(json_object_get(json, "shape"), &array->shape))
        return tgi_fail_format(source, "the shape of tensor '%s' is not a list of at most %d lengths", name,
                               TG_MAX_RANK);
    if (!read_counts(json_object_get(json, "data_offsets"), &range) || range.count != 2 ||
        range.at[0] > range.at[1])
        return tgi_fail_format(source, "the data_offsets of tensor '%s' are not a start and an end", name);
    array->offset = data_start + (size_t)range.at[0];
    entry->end = data_start + (size_t)range.at[1];

    array->type = tgi_element_type_named(entry->type_name);
    if (!array->type) return TG_OK; /* the other tensors are still of use */
    entry->dtype = array->type->dtype;
    size_t bytes = 0;
    if (tgi_count_bytes(&array->shape, array->type->size, &bytes) && bytes == entry->end - array->offset)
        return TG_OK;
    return tgi_fail_format(source, "tensor '%s' has %zu bytes, which is wrong for %s %s", name,
                           entry->end - array->offset, entry->type_name, DIMS_TEXT(&array->shape));
}

static int compare_places(const void *a, const void *b)
{
    const struct entry *x = a, *y = b;
    if (x->array.offset != y->array.offset) return x->array.offset < y->array.offset ? -1 : 1;
    return (x->end > y->end) - (x->end < y->end);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct entry *)a)->name, ((const struct entry *)b)->name);
}

struct entry *tgi_find_entry(const struct catalog *catalog, const char *name)
{
    struct entry key = {.name = name};
    return bsearch(&key, catalog->entries, (size_t)catalog->entry_count, sizeof key, compare_names);
}

/* The format wants every byte to belong to exactly one tensor. */
static tg_status check_places(const struct source *source, size_t data_start, struct catalog *catalog)
{
    qsort(catalog->entries, (size_t)catalog->entry_count, sizeof *catalog->entries, compare_places);
    size_t end = data_start;
    for (int i = 0; i < catalog->entry_count; i++) {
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

static tg_status read_entries(const struct source *source, size_t data_start, struct catalog *catalog)
{
    catalog->entries = tgi_alloc(json_object_size(catalog->json), sizeof *catalog->entries, source->who);
    if (!catalog->entries) return TG_ERROR_MEMORY;
    const char *name = NULL;
    json_t *json = NULL;
    json_object_foreach(catalog->json, name, json)
    {
        if (same_text(name, METADATA_NAME)) continue;
        if (read_entry(source, data_start, name, json, &catalog->entries[catalog->entry_count++]))
            return TG_ERROR_FORMAT;
    }
    if (check_places(source, data_start, catalog)) return TG_ERROR_FORMAT;
    qsort(catalog->entries, (size_t)catalog->entry_count, sizeof *catalog->entries, compare_names);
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

static tg_status read_metadata(const struct source *source, struct catalog *catalog)
{
    json_t *metadata = catalog->metadata = json_object_get(catalog->json, METADATA_NAME);
    if (!metadata || json_is_null(metadata)) return TG_OK;
    if (!json_is_object(metadata)) return tgi_fail_format(source, "the metadata is not a JSON object");
    catalog->keys = tgi_alloc(json_object_size(metadata), sizeof *catalog->keys, source->who);
    if (!catalog->keys) return TG_ERROR_MEMORY;

    const char *key = NULL;
    json_t *json = NULL;
    json_object_foreach(metadata, key, json)
    {
        const char *text = json_string_value(json), *name = quantized_name_in(key);
        if (!text) return tgi_fail_format(source, "metadata '%s' is not a string", key);
        if (!is_reserved(key)) catalog->keys[catalog->key_count++] = key;
        /* Another program may have dropped a tensor and kept the metadata. */
        struct entry *entry = name ? tgi_find_entry(catalog, name) : NULL;
        if (entry && !read_quantization(text, entry, source->who))
            return tgi_fail_format(source, "'%s' is no dtype, scale and offset for tensor '%s'", text, name);
    }
    return TG_OK;
}

tg_status tgi_read_catalog(const struct source *source, struct catalog *catalog)
{
    uint64_t size = 0;
    if (tgi_read_source(source, 0, &size, sizeof size)) return tg_error();
    char *text = tgi_read_header(source, sizeof size, size);
    if (!text) return tg_error();
    tg_status status = parse(source, text, size, &catalog->json);
    tgi_free(text);
    if (status || read_entries(source, sizeof size + size, catalog)) return tg_error();
    return read_metadata(source, catalog);
}

void tgi_free_catalog(struct catalog *catalog)
{
    json_decref(catalog->json);
    tgi_free(catalog->entries);
    tgi_free(catalog->keys);
}
