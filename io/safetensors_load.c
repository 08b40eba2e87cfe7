/* Open safetensors files, and what can be asked of them. */
#include "io/formats.h"
#include "io/safetensors.h"

/* A handle is a number that is never used twice, so a closed one is told from any later file's. */
struct file {
    struct file *next;
    const tg_safetensors *handle;
    struct source source;
    struct catalog catalog;
    char path[];
};

/* Under the process's lock. */
static struct file *open_files;
static uintptr_t last_handle = UINT64_C(1) << 62;

static struct file **link_to(const tg_safetensors *handle)
{
    struct file **link = &open_files;
    while (*link && (*link)->handle != handle) link = &(*link)->next;
    return link;
}

/* NULL, with the error set, unless the handle is open. Like a NULL tensor, a NULL file keeps the first cause.
 */
static const struct file *file_of(const tg_safetensors *handle, const char *who)
{
    if (!is_made(handle, who, "file")) return NULL;
    tgi_lock();
    const struct file *file = *link_to(handle);
    tgi_unlock();
    if (file) return file;
    return tgi_fail_null(TG_ERROR_ARGUMENT, "Argument 'file' passed to '%s' is not an open safetensors file",
                         who);
}

static void free_file(struct file *file)
{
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

static tg_safetensors *publish(struct file *file)
{
    if (!file) return NULL;
    tgi_lock();
    tg_safetensors *handle = (tg_safetensors *)++last_handle;
    file->handle = handle;
    file->next = open_files;
    open_files = file;
    tgi_unlock();
    return handle;
}

tg_safetensors *tg_safetensors_open(const char *path) { return publish(read_file(path, NULL, __func__)); }

tg_safetensors *tg_safetensors_open_with(const char *path, const tg_file_limits *limits)
{
    return publish(read_file(path, limits, __func__));
}

void tg_safetensors_close(tg_safetensors *file)
{
    tgi_lock();
    struct file **link = link_to(file), *closed = *link;
    if (closed) *link = closed->next;
    tgi_unlock();
    if (closed) free_file(closed);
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

tg_dtype tg_safetensors_dtype(tg_safetensors *file, const char *name)
{
    const struct entry *entry = entry_of(file_of(file, __func__), name, __func__);
    return entry ? entry->dtype : TG_NO_DTYPE;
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

tg_tensor *tg_safetensors_load(tg_safetensors *file, const char *name)
{
    return load(file_of(file, __func__), name, __func__);
}

tg_tensor *tg_load_named(const char *path, const char *name)
{
    struct file *file = read_file(path, NULL, __func__);
    tg_tensor *x = load(file, name, __func__);
    if (file) free_file(file);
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
    if (!open || !is_given(key, __func__, "key") || quantized_name_in(key)) return NULL;
    return json_string_value(json_object_get(open->catalog.metadata, key));
}
