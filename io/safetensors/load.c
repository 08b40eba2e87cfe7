/* Open safetensors files, and what can be asked of them. */
#include "io/safetensors/named.h"
#include "io/safetensors/safetensors.h"
#include "io/streams/formats.h"
#include "runtime/platform/object.h"

struct file {
    struct source source;
    struct catalog catalog;
    char path[];
};

static const struct file *file_of(const tg_safetensors *handle, const char *who)
{
    return tgi_object_of(handle, SAFETENSORS_OBJECT, who, "file");
}

static void free_file(struct file *file)
{
    if (!file) return;
    tgi_free_catalog(&file->catalog);
    tgi_close_source(&file->source);
    tgi_free(file);
}

static struct file *read_file(const char *path, const tg_file_limits *limits, const char *who)
{
    if (!is_given(path, who, "path")) return NULL;
    size_t path_size = strlen(path) + 1;
    struct file *file = tgi_alloc(1, sizeof *file + path_size, who);
    if (!file) return NULL;
    *file = (struct file){0};
    memcpy(file->path, path, path_size);
    if (tgi_open_source(&file->source, file->path, limits, who) == TG_OK &&
        tgi_expect_format(&file->source, SAFETENSORS_FORMAT) == TG_OK &&
        tgi_read_catalog(&file->source, &file->catalog) == TG_OK)
        return file;
    free_file(file);
    return NULL;
}

tg_safetensors *tgi_safetensors_open(const char *path, const tg_file_limits *limits, const char *who)
{
    struct file *file = read_file(path, limits, who);
    tg_safetensors *handle = tgi_publish_object(file, SAFETENSORS_OBJECT, who);
    if (!handle) free_file(file);
    return handle;
}

tg_safetensors *tg_safetensors_open(const char *path) { return tgi_safetensors_open(path, NULL, __func__); }

tg_safetensors *tg_safetensors_open_with(const char *path, const tg_file_limits *limits)
{
    return tgi_safetensors_open(path, limits, __func__);
}

void tg_safetensors_close(tg_safetensors *file)
{
    free_file(tgi_retire_object(file, SAFETENSORS_OBJECT, __func__, "file"));
}

/* ---- Tensors ---- */

static bool is_index(int index, int count, const char *who)
{
    if (index >= 0 && index < count) return true;
    tg_fail(TG_ERROR_ARGUMENT, "%s: index %d is out of range for a count of %d", who, index, count);
    return false;
}

int tg_safetensors_count(tg_safetensors *file)
{
    const struct file *open = file_of(file, __func__);
    return open ? open->catalog.entry_count : -1;
}

const char *tg_safetensors_name(tg_safetensors *file, int index)
{
    const struct file *open = file_of(file, __func__);
    return open && is_index(index, open->catalog.entry_count, __func__) ? open->catalog.entries[index].name
                                                                        : NULL;
}

bool tg_safetensors_has(tg_safetensors *file, const char *name)
{
    const struct file *open = file_of(file, __func__);
    return open && is_given(name, __func__, "name") && tgi_find_entry(&open->catalog, name);
}

static const struct entry *entry_of(const struct file *file, const char *name, const char *who)
{
    if (!file || !is_given(name, who, "name")) return NULL;
    const struct entry *entry = tgi_find_entry(&file->catalog, name);
    if (!entry)
        return tgi_fail_null(TG_ERROR_ARGUMENT, "%s: %s has no tensor named '%s'", who, file->path, name);
    if (entry->array.type) return entry;
    return tgi_fail_null(TG_ERROR_FORMAT, "%s: %s: tensor '%s' is %s, for which there is no dtype here", who,
                         file->path, name, entry->type_name);
}

tg_dtype tgi_safetensors_dtype(tg_safetensors *file, const char *name, const char *who)
{
    const struct entry *entry = entry_of(file_of(file, who), name, who);
    return entry ? entry->dtype : TG_NO_DTYPE;
}

tg_dtype tg_safetensors_dtype(tg_safetensors *file, const char *name)
{
    return tgi_safetensors_dtype(file, name, __func__);
}

tg_dims tg_safetensors_shape(tg_safetensors *file, const char *name)
{
    const struct entry *entry = entry_of(file_of(file, __func__), name, __func__);
    return entry ? entry->array.shape : (tg_dims){.count = FAILED_DIMS};
}

static tg_tensor *load(const struct file *file, const char *name, const char *who)
{
    const struct entry *entry = entry_of(file, name, who);
    if (!entry) return NULL;
    struct source source = file->source;
    source.who = who;
    tg_tensor *x = tgi_read_array(&source, &entry->array, entry->dtype);
    if (x) value_at(x)->quantization = entry->quantization;
    return x;
}

tg_tensor *tgi_safetensors_load(tg_safetensors *file, const char *name, const char *who)
{
    return load(file_of(file, who), name, who);
}

tg_tensor *tg_safetensors_load(tg_safetensors *file, const char *name)
{
    return tgi_safetensors_load(file, name, __func__);
}

tg_tensor *tg_load_named(const char *path, const char *name)
{
    struct file *file = read_file(path, NULL, __func__);
    tg_tensor *x = load(file, name, __func__);
    free_file(file);
    return x;
}

/* ---- Metadata ---- */

int tg_safetensors_metadata_count(tg_safetensors *file)
{
    const struct file *open = file_of(file, __func__);
    return open ? open->catalog.key_count : -1;
}

const char *tg_safetensors_metadata_key(tg_safetensors *file, int index)
{
    const struct file *open = file_of(file, __func__);
    return open && is_index(index, open->catalog.key_count, __func__) ? open->catalog.keys[index] : NULL;
}

const char *tg_safetensors_metadata(tg_safetensors *file, const char *key)
{
    const struct file *open = file_of(file, __func__);
    if (!open || !is_given(key, __func__, "key")) return NULL;
    return json_string_value(json_object_get(open->catalog.metadata, key));
}
