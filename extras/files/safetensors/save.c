/* Writing named tensors, as safetensors unless the path asks for .npz. */
#include "extras/files/npy/npy.h"
#include "extras/files/safetensors/named.h"
#include "extras/files/safetensors/safetensors.h"
#include "extras/files/streams/encoding.h"
#include "extras/files/streams/formats.h"
#include "runtime/platform/text.h"

enum { WIDEST_ELEMENT = 8, SAVED_DTYPES = (NUMERIC_DTYPES | QUANTIZED_DTYPES) & ~TG_DTYPE_BIT(TG_COMPLEX128) };

struct save {
    const char *who;
    cJSON *header, *metadata;
    struct chunk *chunks; /* the header, then each tensor */
    size_t chunk_count, data_size;
};

static tg_status check_made(const struct save *save, const void *json)
{
    return json ? TG_OK : tg_fail(TG_ERROR_MEMORY, "%s: out of memory for the header", save->who);
}

static tg_status add_text(const struct save *save, cJSON *object, const char *name, const char *text)
{
    return check_made(save, cJSON_AddStringToObject(object, name, text));
}

static tg_status fail_reserved(const char *name, const char *who)
{
    return tg_fail(TG_ERROR_ARGUMENT, "%s: '%s' is reserved", who, name);
}

static tg_status add_quantization(const struct save *save, const char *name, const struct value *x)
{
    char *key = tgi_alloc(sizeof QUANTIZATION_KEY + strlen(name), 1, save->who);
    if (!key) return TG_ERROR_MEMORY;
    stpcpy(stpcpy(key, QUANTIZATION_KEY), name);
    char text[64];
    tgi_format(text, sizeof text, "%s %.17g %d", tg_dtype_name(x->dtype), (double)x->quantization.scale,
               x->quantization.offset);
    tg_status status = add_text(save, save->metadata, key, text);
    tgi_free(key);
    return status;
}

/* As text, since cJSON's own numbers are doubles. */
static tg_status add_counts(const struct save *save, cJSON *object, const char *name, const tg_dims *counts)
{
    char text[TG_MAX_RANK * 21 + 2] = "[";
    for (int i = 0; i < counts->count; i++)
        tgi_append(text, sizeof text, "%s%lld", i ? "," : "", (long long)counts->at[i]);
    tgi_append(text, sizeof text, "]");
    return check_made(save, cJSON_AddRawToObject(object, name, text));
}

static tg_status add_tensor(struct save *save, const char *name, const struct value *x)
{
    tg_dims range = TG_DIMS((int64_t)save->data_size, (int64_t)(save->data_size + bytes_of(x)));
    save->chunks[save->chunk_count++] = (struct chunk){x->data, bytes_of(x)};
    save->data_size += bytes_of(x);
    cJSON *entry = cJSON_AddObjectToObject(save->header, name);
    if (check_made(save, entry) || add_text(save, entry, "dtype", tgi_element_type_of(x->dtype)->name) ||
        add_counts(save, entry, "shape", &x->shape) || add_counts(save, entry, "data_offsets", &range))
        return tg_error();
    return dtype_in(x->dtype, QUANTIZED_DTYPES) ? add_quantization(save, name, x) : TG_OK;
}

static tg_status add_tensors(struct save *save, const char *const *names, tg_tensor *const *tensors, int count)
{
    for (int i = 0; i < count; i++) {
        const struct value *x = value_at(tensors[i]);
        if (same_text(names[i], METADATA_NAME)) return fail_reserved(names[i], save->who);
        if (!dtype_in(x->dtype, SAVED_DTYPES))
            return tg_fail(TG_ERROR_DTYPE,
                           "%s: '%s' is a %s tensor, which safetensors cannot hold but .npy and .npz can",
                           save->who, names[i], tg_dtype_name(x->dtype));
    }
    /* Widest first, so that each tensor is aligned for a reader that maps the file. */
    for (size_t width = WIDEST_ELEMENT; width > 0; width /= 2)
        for (int i = 0; i < count; i++) {
            const struct value *x = value_at(tensors[i]);
            if (dtype_size(x->dtype) == width && add_tensor(save, names[i], x)) return tg_error();
        }
    return TG_OK;
}

static tg_status add_metadata(struct save *save, const struct metadata *metadata)
{
    save->metadata = cJSON_AddObjectToObject(save->header, METADATA_NAME);
    if (check_made(save, save->metadata)) return TG_ERROR_MEMORY;
    for (int i = 0; i < metadata->count; i++) {
        const char *key = metadata->keys[i], *text = metadata->values[i];
        if (!is_given(text, save->who, "metadata_values")) return TG_ERROR_ARGUMENT;
        if (!tgi_is_utf8(text))
            return tg_fail(TG_ERROR_ARGUMENT, "%s: the text under '%s' is not UTF-8", save->who, key);
        if (is_reserved(key) && !metadata->may_be_reserved) return fail_reserved(key, save->who);
        if (add_text(save, save->metadata, key, text)) return TG_ERROR_MEMORY;
    }
    return TG_OK;
}

static tg_status write_file(struct save *save, const char *path)
{
    if (check_not_captured(save->who)) return tg_error();
    if (!save->metadata->child) cJSON_DeleteItemFromObjectCaseSensitive(save->header, METADATA_NAME);
    char *text = cJSON_PrintUnformatted(save->header);
    if (!text) return check_made(save, text);
    size_t length = strlen(text);
    uint64_t padded = (uint64_t)round_up((int64_t)length, WIDEST_ELEMENT);
    save->chunks[0] = (struct chunk){&padded, sizeof padded};
    save->chunks[1] = (struct chunk){text, length};
    save->chunks[2] = (struct chunk){"       ", padded - length};
    tg_status status = tgi_replace_file(path, save->chunks, save->chunk_count, save->who);
    cJSON_free(text);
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
    enum { HEADER_CHUNKS = 3 };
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

    struct save save = {who, .chunks = tgi_alloc((size_t)count + HEADER_CHUNKS, sizeof *save.chunks, who),
                        .chunk_count = HEADER_CHUNKS};
    if (!save.chunks) return TG_ERROR_MEMORY;
    save.header = cJSON_CreateObject();
    bool has_failed = check_made(&save, save.header) || add_metadata(&save, &metadata) ||
                      add_tensors(&save, names, tensors, count) || write_file(&save, path);
    cJSON_Delete(save.header);
    tgi_free(save.chunks);
    return has_failed ? tg_error() : TG_OK;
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
