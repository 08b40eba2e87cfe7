/* A model's tensors to and from files with PyTorch's names and layouts. */
#include <math.h>

#include "extras/files/checkpoints/layout.h"
#include "extras/files/safetensors/named.h"
#include "nn/layer.h"
#include "ops/elements/convert.h"
#include "ops/promote.h"
#include "runtime/platform/text.h"

/* The part, if there is a path and something to save or load. */
static const struct part *checked_part(const char *path, tg_model *model, const char *who)
{
    const struct part *part = part_of(model, who);
    if (!part || !is_given(path, who, "path") || tgi_check_built(part, who) || check_not_captured(who))
        return NULL;
    for (size_t i = 0; i < part->model->count; i++)
        if (name_in(part, i) && !value_in(&part->model->entries[i], who)) return NULL;
    return part;
}

/* ---- Saving ---- */

static tg_status save(const char *path, const struct part *part, const char **names, tg_tensor **tensors,
                      const char *who)
{
    int count = 0;
    for (size_t i = 0; i < part->model->count; i++) {
        const struct entry *entry = &part->model->entries[i];
        if (!name_in(part, i)) continue;
        names[count] = name_in(part, i);
        tensors[count] = tgi_change_layout(entry->variable, entry->layout, AS_IN_PYTORCH);
        if (!tensors[count++]) return tg_error();
    }
    return tgi_save_named(path, names, tensors, count, (struct metadata){0}, who);
}

tg_status tg_save_state_dict(const char *path, tg_model *model)
{
    const struct part *part = checked_part(path, model, __func__);
    if (!part) return tg_error();
    if (tgi_matches("*.pt|*.pth", path))
        return tg_fail(
            TG_ERROR_ARGUMENT,
            "%s: torch.load could not read %s; name it .safetensors, for safetensors.torch.load_file", __func__,
            path);
    size_t count = part->model->count;
    const char **names = tgi_alloc(2 * count, sizeof(void *), __func__);
    if (!names) return TG_ERROR_MEMORY;
    tg_scope_begin();
    tg_tape_pause();
    tg_status status = save(path, part, names, (void *)(names + count), __func__);
    tg_tape_resume();
    tg_scope_end();
    tgi_free(names);
    return status;
}

/* ---- Comparing the names ---- */

enum misfit { MISSING, EXTRA, MISSHAPEN, MISFITS };
static const char *const misfit_names[MISFITS] = {"missing", "extra", "misshapen"};

enum { LISTED_BYTES = 750 }; /* what a message has room for, beside its path and counts */

struct load {
    const char *who, *path;
    const struct part *part;
    tg_state_dict_options options;
    tg_safetensors *file;
    struct source_of_entry {
        const char *name;  /* in the file, or NULL */
        bool is_covered;   /* in an original: the file has one of its names */
        tg_tensor *loaded; /* in an original */
    } * sources;
    struct {
        int count, listed;
        char text[LISTED_BYTES + 1];
    } misfits[MISFITS];
    size_t room; /* for each list */
};

static bool is_skipped(const struct load *load, const char *name)
{
    return tgi_matches(load->options.skip, name);
}

static void note(struct load *load, enum misfit misfit, const char *name, const char *detail)
{
    char *text = load->misfits[misfit].text;
    load->misfits[misfit].count++;
    if (load->options.report) fprintf(load->options.report, "%s: %s%s\n", misfit_names[misfit], name, detail);
    if (strlen(text) + strlen(", ") + strlen(name) + strlen(detail) > load->room) return;
    tgi_append(text, LISTED_BYTES + 1, "%s%s%s", load->misfits[misfit].listed++ ? ", " : "", name, detail);
}

/* Integers never become weights, since they may be codes. Floats become integers, as after {k: v.half()}. */
static bool converts(tg_dtype from, tg_dtype to)
{
    return from == to || (dtype_in(from, FLOAT_DTYPES) && dtype_in(to, FLOAT_DTYPES)) ||
           (dtype_in(from, FLOAT_DTYPES | WHOLE_DTYPES) && dtype_in(to, WHOLE_DTYPES));
}

static tg_status compare_tensor(struct load *load, const struct entry *entry, const char *in_file,
                                const char *name)
{
    const struct value *value = value_at(entry->variable);
    tg_dtype dtype = tgi_safetensors_dtype(load->file, in_file, load->who);
    tg_dims shape = dtype ? tg_safetensors_shape(load->file, in_file) : (tg_dims){FAILED_DIMS};
    if (shape.count < 0) return tg_error();
    tg_dims wanted = tgi_shape_in_layout(&value->shape, entry->layout, AS_IN_PYTORCH);
    if (converts(dtype, value->dtype) && same_shape(&shape, &wanted)) return TG_OK;
    char detail[2 * sizeof(struct dims_text) + 64];
    tgi_format(detail, sizeof detail, " (%s%s in the file, %s%s here)", tg_dtype_name(dtype), DIMS_TEXT(&shape),
               tg_dtype_name(value->dtype), DIMS_TEXT(&wanted));
    note(load, MISSHAPEN, name, detail);
    return TG_OK;
}

/* Finds each entry's name in the file, and notes what does not fit. */
static tg_status compare_names(struct load *load)
{
    const struct part *part = load->part;
    const struct entry *entries = part->model->entries;
    const char *prefix = load->options.prefix ? load->options.prefix : "";
    for (int i = 0; i < tg_safetensors_count(load->file); i++) {
        const char *in_file = tg_safetensors_name(load->file, i);
        if (strncmp(in_file, prefix, strlen(prefix)) != 0) continue;
        const char *name = in_file + strlen(prefix);
        if (is_skipped(load, name)) continue;
        struct name full;
        bool can_be_ours = *name &&
                           part->name.length + (part->name.length > 0) + strlen(name) <= LONGEST_NAME &&
                           tgi_join_names(&full, &part->name, name, load->who) == TG_OK;
        const struct entry *entry = can_be_ours ? tgi_find_tensor(part->model, &full) : NULL;
        if (!entry) {
            note(load, EXTRA, name, "");
            continue;
        }
        if (compare_tensor(load, entry, in_file, name)) return tg_error();
        load->sources[entry - entries].name = in_file;
        load->sources[entry->original].is_covered = true;
    }
    for (size_t i = 0; i < part->model->count; i++) {
        const char *name = name_in(part, i);
        if (name && !load->sources[entries[i].original].is_covered && !entries[i].is_optional &&
            !is_skipped(load, name))
            note(load, MISSING, name, "");
    }
    return TG_OK;
}

/* Compares again, now that it is known how many lists share the room. */
static tg_status fail_for_misfits(struct load *load)
{
    size_t lists = 0;
    for (int i = 0; i < MISFITS; i++) lists += load->misfits[i].count > 0;
    load->room = LISTED_BYTES / (lists ? lists : 1);
    load->options.report = NULL;
    memset(load->misfits, 0, sizeof load->misfits);
    if (compare_names(load)) return tg_error();

    char text[2 * LISTED_BYTES] = "";
    for (int i = 0; i < MISFITS; i++) {
        if (load->misfits[i].count == 0) continue;
        tgi_append(text, sizeof text, "; %d %s: %s%s", load->misfits[i].count, misfit_names[i],
                   load->misfits[i].text, load->misfits[i].listed < load->misfits[i].count ? " and more" : "");
    }
    return tg_fail(TG_ERROR_ARGUMENT, "%s: %s does not fit the model%s", load->who, load->path,
                   lists ? text : ": no name is left to load");
}

static tg_status check_names(struct load *load)
{
    if (tg_safetensors_metadata(load->file, VERSION_KEY))
        return tg_fail(TG_ERROR_FORMAT,
                       "%s: %s is a checkpoint, whose weights have other layouts than a state dict's; read it "
                       "with tg_load_checkpoint_with",
                       load->who, load->path);
    if (compare_names(load) || (load->options.report && tgi_finish_stream(load->options.report, load->who)))
        return tg_error();
    bool has_any = false, is_whole = !load->misfits[MISSING].count && !load->misfits[EXTRA].count;
    for (size_t i = 0; i < load->part->model->count; i++) has_any |= load->sources[i].is_covered;
    bool fits = has_any && !load->misfits[MISSHAPEN].count && (is_whole || load->options.is_partial);
    return fits ? TG_OK : fail_for_misfits(load);
}

/* ---- Loading ---- */

/* A float may round, but not overflow. An integer must be exact. */
static tg_tensor *converted(const struct load *load, const char *name, tg_tensor *x, tg_dtype dtype)
{
    tg_tensor *y = cast_if_other(x, dtype);
    if (!y || y == x) return y;
    tg_tensor *is_lost = dtype_in(dtype, FLOAT_DTYPES)
                             ? tg_not_equal(tg_is_finite(x), tg_is_finite(y))
                             : tg_not_equal(tg_cast(x, TG_FLOAT64), tg_cast(y, TG_FLOAT64));
    if (!is_lost) return NULL;
    const char *flags = value_at(is_lost)->data, *first = memchr(flags, true, (size_t)value_at(x)->size);
    if (!first) return y;
    double number = 0;
    tgi_read_elements(&number, TG_FLOAT64, value_at(x), first - flags, 1);
    return tgi_fail_null(TG_ERROR_ARGUMENT, "%s: '%s' holds %g in %s, which does not fit its %s here",
                         load->who, name, number, load->path, tg_dtype_name(dtype));
}

static tg_status read_tensor(struct load *load, size_t i)
{
    const struct entry *entries = load->part->model->entries, *entry = &entries[i];
    struct value *variable = value_at(entry->variable);
    tg_scope_begin();
    tg_tensor *x = tgi_safetensors_load(load->file, load->sources[i].name, load->who);
    /* float16 cannot count the batches of a long run, and nothing depends on their number. */
    if (x && entry->is_optional && isinf(tg_item(x))) x = tg_clone(entry->variable);
    x = converted(load, load->sources[i].name, x, variable->dtype);
    x = tg_scope_return(tgi_change_layout(x, AS_IN_PYTORCH, entry->layout));
    if (!x || prepare_write(tgi_thread(), variable, load->who)) return tg_error();

    tg_tensor **loaded = &load->sources[entry->original].loaded;
    if (!*loaded) *loaded = x;
    if (*loaded == x || memcmp(value_at(x)->data, value_at(*loaded)->data, bytes_of(variable)) == 0)
        return TG_OK;
    return tg_fail(TG_ERROR_ARGUMENT, "%s: '%s' is tied to '%s' here, but they differ in %s", load->who,
                   entry->name, entries[entry->original].name, load->path);
}

static tg_status load_tensors(struct load *load)
{
    const struct model *model = load->part->model;
    for (size_t i = 0; i < model->count; i++)
        if (load->sources[i].name && read_tensor(load, i)) return tg_error();
    for (size_t i = 0; i < model->count; i++) {
        if (!load->sources[i].loaded) continue;
        struct value *variable = value_at(model->entries[i].variable);
        memcpy(variable->data, value_at(load->sources[i].loaded)->data, bytes_of(variable));
        commit_write(tgi_thread(), variable);
    }
    return TG_OK;
}

static tg_status load_state_dict(const char *path, tg_model *model, const tg_state_dict_options *given,
                                 const char *who)
{
    struct load load = {who, path, checked_part(path, model, who)};
    if (!load.part) return tg_error();
    if (given) load.options = *given;
    load.file = tgi_safetensors_open(path, load.options.limits, who);
    size_t count = load.part->model->count;
    load.sources = load.file ? tgi_alloc(count, sizeof *load.sources, who) : NULL;
    if (load.sources) memset(load.sources, 0, count * sizeof *load.sources);

    tg_scope_begin();
    tg_tape_pause();
    bool has_failed = !load.sources || check_names(&load) || load_tensors(&load);
    tg_tape_resume();
    tg_scope_end();
    tgi_free(load.sources);
    tg_safetensors_close(load.file);
    return has_failed ? tg_error() : TG_OK;
}

tg_status tg_load_state_dict(const char *path, tg_model *model)
{
    return load_state_dict(path, model, NULL, __func__);
}

tg_status tg_load_state_dict_with(const char *path, tg_model *model, const tg_state_dict_options *options)
{
    return load_state_dict(path, model, options, __func__);
}
