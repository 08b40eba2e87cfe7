/* Saving a layout's fields as safetensors, and loading them back: all, or none. */
#include <math.h>
#include <stdlib.h>

#include "extras/files/checkpoints/layout.h"
#include "extras/files/safetensors/named.h"
#include "runtime/tensors/scope.h"

/* ---- Saving ---- */

/* tg_wrap, under the caller's name. */
static tg_tensor *view_of(struct field *field, const char *who)
{
    struct thread *thread = tgi_thread();
    struct value view = {data_of(field), tgi_foreign_buffer(thread->heap, true, who),
                         .size = product_of(&field->shape, 0, field->shape.count), .dtype = field->dtype,
                         .shape = field->shape};
    tg_tensor *x = view.buffer ? tgi_handle_to(thread, &view, who) : NULL;
    release_value(thread, &view);
    return x;
}

static tg_status write_fields(const struct layout *layout, const char *path, const char **names,
                              tg_tensor **tensors)
{
    int count = (int)layout->field_count, key_count = layout->item_count + 1;
    const char **keys = names + count, **values = keys + key_count;
    keys[0] = VERSION_KEY;
    values[0] = VERSION;
    for (int i = 0; i < layout->item_count; i++) {
        keys[i + 1] = layout->sections[i].key;
        values[i + 1] = layout->sections[i].kind;
    }
    for (int i = 0; i < count; i++) {
        struct field *field = &layout->fields[i];
        names[i] = field->name;
        tensors[i] = view_of(field, layout->who);
        if (!tensors[i]) return tg_error();
    }
    return tgi_save_named(path, names, tensors, count, (struct metadata){keys, values, key_count, true},
                          layout->who);
}

static tg_status save(const struct layout *layout, const char *path)
{
    size_t text_count = layout->field_count + 2 * ((size_t)layout->item_count + 1);
    const char **texts = tgi_alloc(text_count + layout->field_count, sizeof(void *), layout->who);
    if (!texts) return TG_ERROR_MEMORY;
    struct thread *thread = tgi_thread();
    begin_scope(thread);
    tg_status status = write_fields(layout, path, texts, (void *)(texts + text_count));
    tgi_end_scope(thread, NULL, 0);
    tgi_free(texts);
    return status;
}

tg_status tg_save_checkpoint(const char *path, const tg_checkpoint_item *items, int count)
{
    struct layout layout;
    bool has_failed = tgi_lay_out(&layout, items, count, __func__) || !is_given(path, __func__, "path") ||
                      save(&layout, path);
    tgi_free_layout(&layout);
    return has_failed ? tg_error() : TG_OK;
}

/* ---- Loading ---- */

struct load {
    const struct layout *layout;
    const char *who, *path;
    bool is_partial;
    tg_safetensors *file;
    tg_tensor **tensors; /* one for each field */
};

static tg_status check_version(const struct load *load)
{
    const char *version = tg_safetensors_metadata(load->file, VERSION_KEY);
    if (!version)
        return tg_fail(TG_ERROR_FORMAT,
                       "%s: %s is not a checkpoint; read it with tg_load_state_dict or tg_load_named",
                       load->who, load->path);
    if (same_text(version, VERSION)) return TG_OK;
    return tg_fail(TG_ERROR_FORMAT,
                   "%s: %s is a checkpoint of version %s, but this library reads only " VERSION, load->who,
                   load->path, version);
}

static tg_status check_kinds(const struct load *load)
{
    for (int i = 0; i < load->layout->item_count; i++) {
        const struct section *section = &load->layout->sections[i];
        const char *name = load->layout->items[i].name,
                   *kind = tg_safetensors_metadata(load->file, section->key);
        if (!kind) return tg_fail(TG_ERROR_ARGUMENT, "%s: %s has no item '%s'", load->who, load->path, name);
        if (!same_text(kind, section->kind))
            return tg_fail(TG_ERROR_ARGUMENT, "%s: '%s' is of kind %s here, but of kind %s in %s", load->who,
                           name, section->kind, kind, load->path);
    }
    return TG_OK;
}

static tg_status check_field(const struct load *load, const struct field *field)
{
    if (!tg_safetensors_has(load->file, field->name))
        return tg_fail(TG_ERROR_ARGUMENT, "%s: %s has no '%s'", load->who, load->path, field->name);
    tg_dtype dtype = tgi_safetensors_dtype(load->file, field->name, load->who);
    if (dtype == TG_NO_DTYPE) return tg_error();
    tg_dims shape = tg_safetensors_shape(load->file, field->name);
    if (dtype == field->dtype && same_shape(&shape, &field->shape)) return TG_OK;
    return tg_fail(dtype == field->dtype ? TG_ERROR_SHAPE : TG_ERROR_DTYPE,
                   "%s: '%s' is %s%s here, but %s%s in %s", load->who, field->name, tg_dtype_name(field->dtype),
                   DIMS_TEXT(&field->shape), tg_dtype_name(dtype), DIMS_TEXT(&shape), load->path);
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Walks the file's names beside the fields', which are among them. A partial load passes over other items, but
 * never over a part of one that it loads. */
static tg_status check_extras(const struct load *load)
{
    size_t count = load->layout->field_count, next = 0;
    const char **fields = tgi_alloc(count, sizeof *fields, load->who), *extra = NULL;
    if (!fields) return TG_ERROR_MEMORY;
    for (size_t i = 0; i < count; i++) fields[i] = load->layout->fields[i].name;
    qsort(fields, count, sizeof *fields, compare_texts);
    for (int i = 0; !extra && i < tg_safetensors_count(load->file); i++) {
        const char *name = tg_safetensors_name(load->file, i);
        if (next < count && same_text(name, fields[next]))
            next++;
        else if (!load->is_partial || tgi_has_item_for(load->layout, name))
            extra = name;
    }
    tgi_free(fields);
    if (!extra) return TG_OK;
    return tg_fail(TG_ERROR_ARGUMENT, "%s: %s has '%s', for which 'items' has no place", load->who, load->path,
                   extra);
}

static tg_status check_header(const struct load *load)
{
    if (check_version(load) || check_kinds(load)) return tg_error();
    for (size_t i = 0; i < load->layout->field_count; i++)
        if (check_field(load, &load->layout->fields[i])) return tg_error();
    return (size_t)tg_safetensors_count(load->file) == load->layout->field_count ? TG_OK : check_extras(load);
}

static tg_status check_demand(const struct load *load, const struct field *field, tg_tensor *loaded)
{
    if (field->demand == ANYTHING) return TG_OK;
    double number = tg_item(loaded);
    if (field->demand == UNCHANGED && number != (double)field->constant)
        return tg_fail(TG_ERROR_ARGUMENT, "%s: '%s' is %lld here, but %.0f in %s", load->who, field->name,
                       (long long)field->constant, number, load->path);
    /* A count must leave room to go on counting. */
    if (number >= 0 && number < (field->demand == A_RATE ? HUGE_VAL : 0x1p62)) return TG_OK;
    return tg_fail(TG_ERROR_FORMAT, "%s: %s: '%s' cannot be %g", load->who, load->path, field->name, number);
}

static tg_status read_fields(struct thread *thread, const struct load *load)
{
    for (size_t i = 0; i < load->layout->field_count; i++) {
        const struct field *field = &load->layout->fields[i];
        load->tensors[i] = tgi_safetensors_load(load->file, field->name, load->who);
        if (!load->tensors[i] || check_demand(load, field, load->tensors[i]) ||
            (field->variable && prepare_write(thread, field->variable, load->who)))
            return tg_error();
    }
    return TG_OK;
}

static void set_fields(struct thread *thread, const struct load *load)
{
    for (size_t i = 0; i < load->layout->field_count; i++) {
        struct field *field = &load->layout->fields[i];
        const struct value *loaded = value_at(load->tensors[i]);
        /* A variable's elements may have moved to a buffer of its own. */
        memcpy(field->variable ? field->variable->data : data_of(field), loaded->data, bytes_of(loaded));
        if (field->variable) commit_write(thread, field->variable);
    }
    tgi_update_items(load->layout);
}

static tg_status load_file(struct load *load, const tg_file_limits *limits)
{
    load->file = tgi_safetensors_open(load->path, limits, load->who);
    if (!load->file) return tg_error();
    load->tensors = tgi_alloc(load->layout->field_count, sizeof(void *), load->who);

    struct thread *thread = tgi_thread();
    begin_scope(thread);
    bool has_failed = !load->tensors || check_header(load) || read_fields(thread, load);
    if (!has_failed) set_fields(thread, load);
    tgi_end_scope(thread, NULL, 0);
    tgi_free(load->tensors);
    tg_safetensors_close(load->file);
    return has_failed ? tg_error() : TG_OK;
}

static tg_status load_checkpoint(const char *path, const tg_checkpoint_item *items, int count, bool is_partial,
                                 const tg_file_limits *limits, const char *who)
{
    struct layout layout;
    bool has_failed = tgi_lay_out(&layout, items, count, who) || !is_given(path, who, "path") ||
                      load_file(&(struct load){&layout, who, path, is_partial}, limits);
    tgi_free_layout(&layout);
    return has_failed ? tg_error() : TG_OK;
}

tg_status tg_load_checkpoint(const char *path, const tg_checkpoint_item *items, int count)
{
    return load_checkpoint(path, items, count, false, NULL, __func__);
}

tg_status tg_load_checkpoint_with(const char *path, const tg_checkpoint_item *items, int count, bool is_partial,
                                  const tg_file_limits *limits)
{
    return load_checkpoint(path, items, count, is_partial, limits, __func__);
}
