/* Open files of named tensors, in any format, and what can be asked of them. */
#include "extras/files/npy/npy.h"
#include "extras/files/safetensors/named.h"
#include "extras/files/safetensors/safetensors.h"
#include "extras/files/streams/formats.h"
#include "extras/files/streams/views.h"
#include "extras/files/torch/torch.h"
#include "runtime/platform/object.h"

struct file {
    struct source source;
    struct catalog catalog;
    struct spans spans;
    char path[];
};

static const struct file *file_of(const tg_safetensors *handle, const char *who)
{
    return check_not_captured(who) ? NULL : tgi_object_of(handle, SAFETENSORS_OBJECT, who, "file");
}

static void free_file(struct file *file)
{
    if (!file) return;
    tgi_free_spans(&file->spans);
    tgi_free_catalog(&file->catalog);
    tgi_close_source(&file->source);
    tgi_free(file);
}

static tg_status list(const struct source *source, struct catalog *catalog)
{
    enum format format = SAFETENSORS_FORMAT;
    if (tgi_detect_format(source, format, &format)) return tg_error();
    if (format == SAFETENSORS_FORMAT) return tgi_list_safetensors(source, catalog);
    if (format == TORCH_FORMAT) return tgi_list_torch(source, catalog);
    if (format != ZIP_FORMAT) return tgi_fail_other_format(source, format);
    catalog->archive = tgi_open_archive(source);
    if (!catalog->archive) return tg_error();
    return (tgi_find_torch_pickle(catalog->archive) < 0 ? tgi_list_npz : tgi_list_torch)(source, catalog);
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
        list(&file->source, &file->catalog) == TG_OK &&
        tgi_find_spans(&file->spans, &file->catalog, who) == TG_OK)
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

static bool is_index(int index, size_t count, const char *who)
{
    if (index >= 0 && (size_t)index < count) return true;
    tg_fail(TG_ERROR_ARGUMENT, "%s: index %d is out of range for a count of %zu", who, index, count);
    return false;
}

int tg_safetensors_count(tg_safetensors *file)
{
    const struct file *open = file_of(file, __func__);
    return open ? (int)open->catalog.entry_count : -1;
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
    if (!entry->obstacle) return entry;
    return tgi_fail_null(TG_ERROR_FORMAT, "%s: %s: tensor '%s' is %s, which no tensor here can hold", who,
                         file->path, name, entry->obstacle);
}

/* An array of a .npz file is looked at only now, so that one that we cannot hold does not block the rest. */
static bool describe(const struct file *file, const char *name, struct entry *described, const char *who)
{
    const struct entry *entry = entry_of(file, name, who);
    if (!entry) return false;
    *described = *entry;
    struct source source = tgi_member_source(&file->source, &entry->member, who);
    return !file->catalog.is_npz || tgi_describe_npy(&source, described) == TG_OK;
}

tg_dtype tgi_safetensors_dtype(tg_safetensors *file, const char *name, const char *who)
{
    struct entry entry;
    return describe(file_of(file, who), name, &entry, who) ? entry.dtype : TG_NO_DTYPE;
}

tg_dtype tg_safetensors_dtype(tg_safetensors *file, const char *name)
{
    return tgi_safetensors_dtype(file, name, __func__);
}

tg_dims tg_safetensors_shape(tg_safetensors *file, const char *name)
{
    struct entry entry;
    return describe(file_of(file, __func__), name, &entry, __func__) ? entry.array.shape
                                                                     : (tg_dims){.count = FAILED_DIMS};
}

static tg_tensor *load(const struct file *file, const char *name, const char *who)
{
    const struct entry *entry = entry_of(file, name, who);
    if (!entry) return NULL;
    struct source source = tgi_member_source(&file->source, &entry->member, who);
    if (file->catalog.is_npz) return tgi_read_npy(&source);
    if (entry->span) return tgi_read_view(&source, entry);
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
    return open ? (int)open->catalog.key_count : -1;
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
    return tgi_find_note(&open->catalog, key);
}
