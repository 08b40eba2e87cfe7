/* A model's lifetime, and its table of names. */
#include "nn/model.h"

#include "runtime/platform/text.h"

/* ---- The table ---- */

/* Also gives the number under which the name is, or would be. One that leads past the entries is free again. */
static struct entry *find(const struct model *model, const struct name *name, bool is_part, uint64_t *number)
{
    for (*number = name->hash;; ++*number) {
        size_t place = (size_t)tgi_look_up(&model->places, *number);
        if (place >= model->count) return NULL;
        struct entry *entry = &model->entries[place];
        if ((entry->part != NULL) == is_part && same_text(entry->name, name->text)) return entry;
    }
}

struct entry *tgi_find_tensor(const struct model *model, const struct name *name)
{
    uint64_t number = 0;
    return find(model, name, false, &number);
}

static struct entry *add(struct model *model, const struct name *name, struct entry entry, const char *who)
{
    if (model->count == model->capacity) {
        struct entry *entries = tgi_grow(model->entries, &model->capacity, 1, sizeof entry, who);
        if (!entries) return NULL;
        model->entries = entries;
    }
    uint64_t number = 0;
    find(model, name, entry.part != NULL, &number);
    entry.name =
        tgi_map(&model->places, number, (int)model->count, who) ? NULL : tgi_copy_text(name->text, who);
    if (entry.name && entry.variable && entry.original == model->count)
        slot_at(entry.variable)->name = entry.name;
    return entry.name ? memcpy(&model->entries[model->count++], &entry, sizeof entry) : NULL;
}

tg_status tgi_check_open(const struct model *model, const char *name, const char *change, const char *who)
{
    for (const struct part *part = model->closed; part; part = part->next_closed)
        if (rest_of_name(&part->name, name))
            return tg_fail(
                TG_ERROR_ARGUMENT,
                "%s: '%s' cannot be %s after tg_model_trainable, since the optimizer would not know; "
                "do that first, or call tg_model_reopen and make a new optimizer",
                who, name, change);
    return TG_OK;
}

struct entry *tgi_add_tensor(struct model *model, const struct name *name, struct entry entry, const char *who)
{
    return entry.is_buffer || tgi_check_open(model, name->text, "made", who) == TG_OK
               ? add(model, name, entry, who)
               : NULL;
}

static void end_part(struct part *part)
{
    tgi_retire_object(part->handle, MODEL_OBJECT, "", "");
    tgi_free(part->trainable);
}

void tgi_forget_entries(struct model *model, size_t count)
{
    while (model->count > count) {
        struct entry *entry = &model->entries[--model->count];
        if (entry->part) end_part(entry->part);
        if (entry->original == model->count) tg_dispose(entry->variable);
        tgi_free(entry->part);
        tgi_free(entry->name);
    }
}

const char *tgi_first_name_in(const struct part *part, size_t i)
{
    const struct entry *entries = part->model->entries;
    const char *name = name_in(part, i);
    for (size_t earlier = entries[i].original; name && earlier < i; earlier++)
        if (entries[earlier].variable == entries[i].variable && name_in(part, earlier)) return NULL;
    return name;
}

static bool has_match(const struct part *part, const char *alternative)
{
    for (size_t i = 0; i < part->model->count; i++)
        if (name_in(part, i) && tgi_matches_first(alternative, name_in(part, i))) return true;
    return false;
}

tg_status tgi_check_built(const struct part *part, const char *who)
{
    if (has_match(part, "*")) return TG_OK;
    return tg_fail(TG_ERROR_ARGUMENT, "%s: the model has no tensors yet; call its layers once first", who);
}

tg_status tgi_check_pattern(const struct part *part, const char *pattern, const char *who)
{
    if (!is_given(pattern, who, "pattern") || tgi_check_built(part, who)) return tg_error();
    while (pattern && has_match(part, pattern)) pattern = next_alternative(pattern);
    if (!pattern) return TG_OK;
    return tg_fail(TG_ERROR_ARGUMENT, "%s: no name matches '%.*s' as a whole; '*' stands for any text", who,
                   (int)strcspn(pattern, "|"), pattern);
}

/* ---- Lifetime ---- */

static void free_model(struct model *model)
{
    tgi_forget_entries(model, 0);
    end_part(&model->whole);
    tg_generator_free(model->generator);
    tgi_free(model->entries);
    tgi_free(model->places.places);
    tgi_free(model);
}

static tg_model *new_model(uint64_t seed, tg_dtype dtype, const char *who)
{
    struct model *model = tgi_check_dtype(dtype, FLOAT_DTYPES, who) ? NULL : tgi_alloc(1, sizeof *model, who);
    if (!model) return NULL;
    /* Dropout must not repeat the numbers of a generator to which the caller gave the same seed. */
    *model = (struct model){{model, .is_training = true}, seed, dtype, tg_generator_new(~seed)};
    model->modes = &model->whole;
    if (model->generator) model->whole.handle = tgi_publish_object(&model->whole, MODEL_OBJECT, who);
    if (model->whole.handle) return model->whole.handle;
    free_model(model);
    return NULL;
}

tg_model *tg_model_new(uint64_t seed) { return new_model(seed, TG_FLOAT32, __func__); }

tg_model *tg_model_new_with(uint64_t seed, tg_dtype dtype) { return new_model(seed, dtype, __func__); }

void tg_model_free(tg_model *model)
{
    struct part *part = tgi_live_object(model, MODEL_OBJECT);
    if (part && part != &part->model->whole)
        tg_fail(TG_ERROR_ARGUMENT, "%s: '%s' is a part, which ends with its model", __func__, part->name.text);
    else if ((part = tgi_retire_object(model, MODEL_OBJECT, __func__, "model")))
        free_model(part->model);
}

static tg_model *new_part(struct model *model, const struct name *name, const char *who)
{
    struct part *part = tgi_alloc(1, sizeof *part, who);
    if (!part) return NULL;
    *part = (struct part){model, tgi_publish_object(part, MODEL_OBJECT, who), .name = *name};
    if (part->handle && add(model, name, (struct entry){.part = part}, who)) return part->handle;
    end_part(part);
    tgi_free(part);
    return NULL;
}

tg_model *tg_model_part(tg_model *model, const char *format, ...)
{
    const struct part *outer = part_of(model, __func__);
    if (!outer || !is_given(format, __func__, "format")) return NULL;
    char rest[LONGEST_NAME + 2] = ""; /* what this cuts is still too long */
    va_list arguments;
    va_start(arguments, format);
    tgi_format_list(rest, sizeof rest, format, arguments);
    va_end(arguments);

    struct name name;
    uint64_t number = 0;
    if (tgi_join_names(&name, &outer->name, rest, __func__)) return NULL;
    const struct entry *entry = find(outer->model, &name, true, &number);
    return !*rest ? model : entry ? entry->part->handle : new_part(outer->model, &name, __func__);
}

/* ---- Tensors ---- */

static struct entry *named(const struct part *part, const char *rest, const char *who, const char *argument)
{
    struct name name;
    if (!part || !is_given(rest, who, argument) || tgi_join_names(&name, &part->name, rest, who)) return NULL;
    struct entry *entry = tgi_find_tensor(part->model, &name);
    return entry ? entry : tgi_fail_null(TG_ERROR_ARGUMENT, "%s: the model has no tensor '%s'", who, name.text);
}

tg_tensor *tg_model_get(tg_model *model, const char *name)
{
    struct entry *entry = named(part_of(model, __func__), name, __func__, "name");
    if (!entry || !value_in(entry, __func__)) return NULL;
    if (entry->user == NO_LAYER) entry->user = OWN_LAYER;
    return entry->variable;
}

tg_tensor *tg_model_names(tg_model *model)
{
    const struct part *part = part_of(model, __func__);
    const char **names = part ? tgi_alloc(part->model->count, sizeof *names, __func__) : NULL;
    if (!names) return NULL;
    int64_t count = 0;
    for (size_t i = 0; i < part->model->count; i++)
        if (name_in(part, i)) names[count++] = name_in(part, i);
    tg_tensor *list = tg_from_data(TG_STRING, TG_DIMS(count), names);
    tgi_free(names);
    return list;
}

tg_status tg_model_tie(tg_model *model, const char *name, const char *original)
{
    const struct part *part = part_of(model, __func__);
    const struct entry *first = named(part, original, __func__, "original");
    struct name full;
    if (!first || !is_given(name, __func__, "name") || tgi_join_names(&full, &part->name, name, __func__))
        return tg_error();
    if (!*name) return tg_fail(TG_ERROR_ARGUMENT, "%s: 'name' must not be empty", __func__);
    const struct entry *second = tgi_find_tensor(part->model, &full);
    struct entry tie = *first;
    tie.user = NO_LAYER;
    if (!second) return status_of(tgi_add_tensor(part->model, &full, tie, __func__));
    if (second->variable == first->variable) return TG_OK;
    return tg_fail(TG_ERROR_ARGUMENT,
                   "%s: '%s' is another tensor already; tie it before its layer's first call", __func__,
                   full.text);
}

tg_status tg_model_print(FILE *stream, tg_model *model)
{
    enum { TRAINABLE, FROZEN, BUFFER };
    static const char *const notes[] = {"", "  frozen", "  buffer"};
    const struct part *part = part_of(model, __func__);
    if (!part || !is_given(stream, __func__, "stream")) return tg_error();
    const struct entry *entries = part->model->entries;
    int name_width = 0, shape_width = 0;
    for (size_t i = 0; i < part->model->count; i++) {
        if (!name_in(part, i)) continue;
        const struct value *value = value_in(&entries[i], __func__);
        if (!value) return tg_error();
        name_width = (int)max64(name_width, (int64_t)strlen(name_in(part, i)));
        shape_width = (int)max64(shape_width, (int64_t)strlen(DIMS_TEXT(&value->shape)));
    }
    long long totals[COUNT(notes)] = {0};
    for (size_t i = 0; i < part->model->count; i++) {
        if (!name_in(part, i)) continue;
        const struct value *value = value_at(entries[i].variable);
        int role = entries[i].is_buffer ? BUFFER : is_trainable(part->model, i) ? TRAINABLE : FROZEN;
        fprintf(stream, "%-*s  ", name_width, name_in(part, i));
        if (tgi_first_name_in(part, i)) {
            totals[role] += value->size;
            fprintf(stream, "%-8s %-*s %10lld%s\n", tg_dtype_name(value->dtype), shape_width,
                    DIMS_TEXT(&value->shape), (long long)value->size, notes[role]);
        } else {
            fprintf(stream, "tied to %s\n", entries[entries[i].original].name);
        }
    }
    fprintf(stream, "%lld trainable, %lld frozen, %lld in buffers\n", totals[TRAINABLE], totals[FROZEN],
            totals[BUFFER]);
    return tgi_finish_stream(stream, __func__);
}
