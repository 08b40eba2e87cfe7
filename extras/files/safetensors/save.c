/* Writing named tensors, as safetensors unless the path asks for .npz. */
#include "extras/files/npy/npy.h"
#include "extras/files/safetensors/json.h"
#include "extras/files/safetensors/named.h"
#include "extras/files/safetensors/safetensors.h"
#include "extras/files/streams/encoding.h"
#include "extras/files/streams/formats.h"
#include "runtime/platform/text.h"

enum { WIDEST_ELEMENT = 8, SAVED_DTYPES = (NUMERIC_DTYPES | QUANTIZED_DTYPES) & ~TG_DTYPE_BIT(TG_COMPLEX128) };

enum { HEADER_CHUNKS = 3 }; /* its length, its text and its padding */

struct save {
    const char *const *names;
    tg_tensor *const *tensors;
    int count;
    struct metadata metadata;
    struct json_writer header;
    struct chunk *chunks; /* the header's, then each tensor */
};

static tg_status fail_reserved(const char *name, const char *who)
{
    return tg_fail(TG_ERROR_ARGUMENT, "%s: '%s' is reserved", who, name);
}

static tg_status check_content(const struct save *save, const char *who)
{
    for (int i = 0; i < save->metadata.count; i++) {
        const char *key = save->metadata.keys[i], *text = save->metadata.values[i];
        if (!is_given(text, who, "metadata_values")) return TG_ERROR_ARGUMENT;
        if (!tgi_is_utf8(text))
            return tg_fail(TG_ERROR_ARGUMENT, "%s: the text under '%s' is not UTF-8", who, key);
        if (is_reserved(key) && !save->metadata.may_be_reserved) return fail_reserved(key, who);
    }
    for (int i = 0; i < save->count; i++) {
        tg_dtype dtype = value_at(save->tensors[i])->dtype;
        if (same_text(save->names[i], METADATA_NAME)) return fail_reserved(save->names[i], who);
        if (!dtype_in(dtype, SAVED_DTYPES))
            return tg_fail(TG_ERROR_DTYPE,
                           "%s: '%s' is a %s tensor, which safetensors cannot hold but .npy and .npz can", who,
                           save->names[i], tg_dtype_name(dtype));
    }
    return check_not_captured(who);
}

/* The first note opens the metadata. */
static void put_note(struct json_writer *header, const char *prefix, const char *key, const char *text)
{
    if (header->length == strlen("{")) tgi_json_put(header, "\"" METADATA_NAME "\":{");
    tgi_json_put_name(header, prefix, key);
    tgi_json_put(header, "\"");
    tgi_json_put_escaped(header, text);
    tgi_json_put(header, "\"");
}

static void put_metadata(struct save *save)
{
    for (int i = 0; i < save->metadata.count; i++)
        put_note(&save->header, "", save->metadata.keys[i], save->metadata.values[i]);
    for (int i = 0; i < save->count; i++) {
        const struct value *x = value_at(save->tensors[i]);
        if (!dtype_in(x->dtype, QUANTIZED_DTYPES)) continue;
        char text[64];
        tgi_format(text, sizeof text, "%s %.17g %d", tg_dtype_name(x->dtype), (double)x->quantization.scale,
                   x->quantization.offset);
        put_note(&save->header, QUANTIZATION_KEY, save->names[i], text);
    }
    if (save->header.length > strlen("{")) tgi_json_put(&save->header, "}");
}

static void put_entry(struct json_writer *header, const char *name, const struct value *x, long long offset)
{
    char text[(TG_MAX_RANK + 2) * 21 + 64];
    tgi_format(text, sizeof text, "{\"dtype\":\"%s\",\"shape\":[", tgi_element_type_of(x->dtype)->name);
    for (int i = 0; i < x->shape.count; i++)
        tgi_append(text, sizeof text, "%s%lld", i ? "," : "", (long long)x->shape.at[i]);
    tgi_append(text, sizeof text, "],\"data_offsets\":[%lld,%lld]}", offset, offset + (long long)bytes_of(x));
    tgi_json_put_name(header, "", name);
    tgi_json_put(header, text);
}

/* Widest first, so that each tensor is aligned for a reader that maps the file. */
static void put_tensors(struct save *save)
{
    struct chunk *next = save->chunks + HEADER_CHUNKS;
    long long offset = 0;
    for (size_t width = WIDEST_ELEMENT; width > 0; width /= 2)
        for (int i = 0; i < save->count; i++) {
            const struct value *x = value_at(save->tensors[i]);
            if (dtype_size(x->dtype) != width) continue;
            put_entry(&save->header, save->names[i], x, offset);
            *next++ = (struct chunk){x->data, bytes_of(x)};
            offset += (long long)bytes_of(x);
        }
}

static tg_status write_file(struct save *save, const char *path, const char *who)
{
    size_t chunk_count = (size_t)save->count + HEADER_CHUNKS;
    SCOPED struct chunk *chunks = tgi_alloc(chunk_count, sizeof *chunks, who);
    if (!chunks) return TG_ERROR_MEMORY;
    save->chunks = chunks;
    tgi_json_put(&save->header, "{");
    put_metadata(save);
    put_tensors(save);
    tgi_json_put(&save->header, "}");

    size_t length = save->header.length;
    uint64_t padded = (uint64_t)round_up((int64_t)length, WIDEST_ELEMENT);
    chunks[0] = (struct chunk){&padded, sizeof padded};
    chunks[1] = (struct chunk){save->header.text, length};
    chunks[2] = (struct chunk){"       ", (size_t)padded - length};
    tg_status status =
        save->header.has_failed ? TG_ERROR_MEMORY : tgi_replace_file(path, chunks, chunk_count, who);
    tgi_free(save->header.text);
    return status;
}

/* Fails unless they are distinct UTF-8. */
static tg_status check_names(const char *const *names, int count, const char *who, const char *argument)
{
    if (!tgi_is_array(names, count, who, argument)) return TG_ERROR_ARGUMENT;
    for (int i = 0; i < count; i++) {
        if (!is_given(names[i], who, argument)) return TG_ERROR_ARGUMENT;
        if (!tgi_is_utf8(names[i])) return tg_fail(TG_ERROR_ARGUMENT, "%s: '%s' is not UTF-8", who, names[i]);
    }
    const char **sorted = tgi_alloc((size_t)count, sizeof *sorted, who);
    if (!sorted) return TG_ERROR_MEMORY;
    for (int i = 0; i < count; i++) sorted[i] = names[i];
    const char *twice = tgi_sort_by_name(sorted, (size_t)count, sizeof *sorted);
    tgi_free(sorted);
    return twice ? tg_fail(TG_ERROR_ARGUMENT, "%s: '%s' is given twice", who, twice) : TG_OK;
}

tg_status tgi_save_named(const char *path, const char *const *names, tg_tensor *const *tensors, int count,
                         struct metadata metadata, const char *who)
{
    if (!is_given(path, who, "path") || check_names(names, count, who, "names") ||
        !tgi_is_array(tensors, count, who, "tensors") ||
        check_names(metadata.keys, metadata.count, who, "metadata_keys") ||
        !tgi_is_array(metadata.values, metadata.count, who, "metadata_values"))
        return tg_error();
    for (int i = 0; i < count; i++)
        if (!value_of(tensors[i], who, "tensors")) return tg_error();
    if (tgi_has_ending(path, ".npz") && !metadata.may_be_reserved) {
        if (metadata.count == 0) return tgi_save_npz(path, names, tensors, count, who);
        return tg_fail(TG_ERROR_ARGUMENT, "%s: a .npz file cannot hold metadata, but safetensors can", who);
    }
    if (tgi_check_ending(path, ".safetensors", who)) return TG_ERROR_ARGUMENT;

    struct save save = {names, tensors, count, metadata, {who}};
    return check_content(&save, who) ? tg_error() : write_file(&save, path, who);
}

tg_status tg_save_named(const char *path, const char *const *names, tg_tensor *const *tensors, int count)
{
    return tgi_save_named(path, names, tensors, count, (struct metadata){0}, __func__);
}

tg_status tg_save_named_with(const char *path, const char *const *names, tg_tensor *const *tensors, int count,
                             const char *const *metadata_keys, const char *const *metadata_values,
                             int metadata_count)
{
    return tgi_save_named(path, names, tensors, count,
                          (struct metadata){metadata_keys, metadata_values, metadata_count}, __func__);
}
