/* Writing safetensors files. */
#include <errno.h>

#include "io/safetensors/named.h"
#include "io/safetensors/safetensors.h"
#include "io/streams/sink.h"
#include "runtime/platform/text.h"

enum { WIDEST_ELEMENT = 8, SAVED_DTYPES = (NUMERIC_DTYPES | QUANTIZED_DTYPES) & ~TG_DTYPE_BIT(TG_COMPLEX128) };

struct save {
    const char *who;
    json_t *header, *metadata;
    struct chunk *chunks; /* the header, then each tensor */
    size_t chunk_count, data_size;
};

/* Jansson fails alike for want of memory and for text that is not UTF-8, but only malloc sets errno. */
static tg_status fail_json(const struct save *save, const char *name)
{
    if (errno == ENOMEM) return tg_fail(TG_ERROR_MEMORY, "%s: out of memory for the header", save->who);
    return tg_fail(TG_ERROR_ARGUMENT, "%s: '%s', or the text under it, is not UTF-8", save->who, name);
}

/* Takes over json, which may be NULL from a failure. */
static tg_status add_member(const struct save *save, json_t *object, const char *name, json_t *json)
{
    if (!json_object_get(object, name))
        return json_object_set_new(object, name, json) == 0 ? TG_OK : fail_json(save, name);
    json_decref(json);
    return tg_fail(TG_ERROR_ARGUMENT, "%s: '%s' is given twice", save->who, name);
}

static tg_status fail_reserved(const struct save *save, const char *name)
{
    return tg_fail(TG_ERROR_ARGUMENT, "%s: '%s' is reserved", save->who, name);
}

static tg_status add_quantization(const struct save *save, const char *name, const struct value *x)
{
    char *key = tgi_alloc(sizeof QUANTIZATION_KEY + strlen(name), 1, save->who);
    if (!key) return TG_ERROR_MEMORY;
    stpcpy(stpcpy(key, QUANTIZATION_KEY), name);
    char text[64];
    tgi_format(text, sizeof text, "%s %.17g %d", tg_dtype_name(x->dtype), (double)x->quantization.scale,
               x->quantization.offset);
    tg_status status = add_member(save, save->metadata, key, json_string(text));
    tgi_free(key);
    return status;
}

static json_t *counts_as_json(const tg_dims *counts)
{
    json_t *array = json_array();
    for (int i = 0; i < counts->count; i++)
        if (json_array_append_new(array, json_integer(counts->at[i]))) {
            json_decref(array);
            return NULL;
        }
    return array;
}

static tg_status add_tensor(struct save *save, const char *name, const struct value *x)
{
    tg_dims range = TG_DIMS((int64_t)save->data_size, (int64_t)(save->data_size + bytes_of(x)));
    save->chunks[save->chunk_count++] = (struct chunk){x->data, bytes_of(x)};
    save->data_size += bytes_of(x);
    json_t *entry = json_object();
    if (add_member(save, save->header, name, entry) ||
        add_member(save, entry, "dtype", json_string(tgi_element_type_of(x->dtype)->name)) ||
        add_member(save, entry, "shape", counts_as_json(&x->shape)) ||
        add_member(save, entry, "data_offsets", counts_as_json(&range)))
        return tg_error();
    return dtype_in(x->dtype, QUANTIZED_DTYPES) ? add_quantization(save, name, x) : TG_OK;
}

static tg_status add_tensors(struct save *save, const char *const *names, tg_tensor *const *tensors, int count)
{
    for (int i = 0; i < count; i++) {
        const struct value *x = value_of(tensors[i], save->who, "tensors");
        if (!x || !is_given(names[i], save->who, "names")) return tg_error();
        if (same_text(names[i], METADATA_NAME)) return fail_reserved(save, names[i]);
        if (!dtype_in(x->dtype, SAVED_DTYPES))
            return tg_fail(TG_ERROR_DTYPE,
                           "%s: '%s' is a %s tensor, which safetensors cannot hold but .npy can", save->who,
                           names[i], tg_dtype_name(x->dtype));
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
    const char *const *keys = metadata->keys, *const *values = metadata->values;
    save->metadata = json_object();
    if (add_member(save, save->header, METADATA_NAME, save->metadata)) return tg_error();
    for (int i = 0; i < metadata->count; i++) {
        if (!is_given(keys[i], save->who, "metadata_keys") ||
            !is_given(values[i], save->who, "metadata_values"))
            return TG_ERROR_ARGUMENT;
        if (is_reserved(keys[i]) && !metadata->may_be_reserved) return fail_reserved(save, keys[i]);
        if (add_member(save, save->metadata, keys[i], json_string(values[i]))) return tg_error();
    }
    return TG_OK;
}

static tg_status write_file(struct save *save, const char *path)
{
    if (json_object_size(save->metadata) == 0) json_object_del(save->header, METADATA_NAME);
    size_t length = json_dumpb(save->header, NULL, 0, JSON_COMPACT);
    uint64_t padded = (uint64_t)round_up((int64_t)length, WIDEST_ELEMENT);
    char *start = tgi_alloc(sizeof padded + padded, 1, save->who);
    if (!start) return TG_ERROR_MEMORY;
    memcpy(start, &padded, sizeof padded);
    memset(start + sizeof padded, ' ', padded);
    save->chunks[0] = (struct chunk){start, sizeof padded + padded};

    bool is_dumped =
        length > 0 && json_dumpb(save->header, start + sizeof padded, length, JSON_COMPACT) == length;
    tg_status status = is_dumped ? tgi_replace_file(path, save->chunks, save->chunk_count, save->who)
                                 : fail_json(save, METADATA_NAME);
    tgi_free(start);
    return status;
}

tg_status tgi_save_named(const char *path, const char *const *names, tg_tensor *const *tensors, int count,
                         struct metadata metadata, const char *who)
{
    if (!is_given(path, who, "path") || !tgi_is_array(names, count, who, "names") ||
        !tgi_is_array(tensors, count, who, "tensors") ||
        !tgi_is_array(metadata.keys, metadata.count, who, "metadata_keys") ||
        !tgi_is_array(metadata.values, metadata.count, who, "metadata_values"))
        return TG_ERROR_ARGUMENT;
    struct save save = {who, .chunks = tgi_alloc((size_t)count + 1, sizeof *save.chunks, who),
                        .chunk_count = 1};
    if (!save.chunks) return TG_ERROR_MEMORY;
    errno = 0;
    save.header = json_object();
    bool has_failed =
        add_metadata(&save, &metadata) || add_tensors(&save, names, tensors, count) || write_file(&save, path);
    json_decref(save.header);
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
