/* What training needs of a model: its modes, and the parameters to hand to an optimizer. */
#include "nn/model.h"

/* ---- Modes ---- */

/* Equal for equal modes, so that going back to a mode finds its plan again. */
static int64_t settings_of(const struct model *model)
{
    uint64_t settings = model->revision;
    for (const struct part *part = model->modes; part; part = part->next_mode)
        settings = hash_of(settings + 1, 64) ^ (2 * part->name.hash + part->is_training);
    return (int64_t)settings;
}

static bool has_settings(const void *handle, int64_t settings)
{
    const struct part *whole = tgi_live_object(handle, MODEL_OBJECT);
    return whole && settings_of(whole->model) == settings;
}

static tg_status assume_settings(const struct model *model, const char *who)
{
    return assume(tgi_thread(), (struct assumption){has_settings, model->whole.handle, settings_of(model)},
                  who);
}

tg_status tgi_find_mode(const struct model *model, const char *name, bool *is_training, const char *who)
{
    const struct part *part = model->modes;
    while (!rest_of_name(&part->name, name)) part = part->next_mode;
    *is_training = part->is_training;
    return assume_settings(model, who);
}

static bool has_layer(const struct part *part)
{
    for (size_t i = 0; !part->is_used && i < part->model->count; i++) {
        const struct entry *entry = &part->model->entries[i];
        if ((entry->part ? entry->part->is_used : entry->user != NO_LAYER) &&
            rest_of_name(&part->name, entry->name))
            return true;
    }
    return part->is_used;
}

/* Before the model's first call, there is no telling. */
static tg_status check_mode_matters(const struct part *part, const char *who)
{
    if (has_layer(part) || !has_layer(&part->model->whole)) return TG_OK;
    return tg_fail(TG_ERROR_ARGUMENT,
                   "%s: the part '%s' has no layer to follow its mode; is its name mistyped, or has it not "
                   "been called yet?",
                   who, part->name.text);
}

tg_status tg_model_set_training(tg_model *model, bool on)
{
    struct part *part = part_of(model, __func__);
    if (!part || check_mode_matters(part, __func__) || check_not_captured(__func__)) return tg_error();
    for (struct part **link = &part->model->modes; *link;)
        if (rest_of_name(&part->name, (*link)->name.text))
            *link = (*link)->next_mode;
        else
            link = &(*link)->next_mode;
    part->is_training = on;
    part->next_mode = part->model->modes;
    part->model->modes = part;
    return TG_OK;
}

bool tg_model_is_training(tg_model *model)
{
    struct part *part = part_of(model, __func__);
    if (part) mark_used(part); /* by a layer of the caller's own */
    bool is_training = false;
    return part && tgi_find_mode(part->model, part->name.text, &is_training, __func__) == TG_OK && is_training;
}

tg_generator *tg_model_generator(tg_model *model)
{
    const struct part *part = part_of(model, __func__);
    return part ? part->model->generator : NULL;
}

/* ---- Trainable parameters ---- */

/* The original of entry i, if freezing or thawing by the pattern changes it. */
static struct entry *changed(const struct part *part, size_t i, const char *pattern, bool on)
{
    if (!name_in(part, i) || !tgi_matches(pattern, name_in(part, i))) return NULL;
    struct entry *original = &part->model->entries[part->model->entries[i].original];
    return !original->is_buffer && original->is_frozen != on ? original : NULL;
}

tg_status tg_model_set_frozen(tg_model *model, const char *pattern, bool on)
{
    const struct part *part = part_of(model, __func__);
    if (!part || tgi_check_pattern(part, pattern, __func__) || check_not_captured(__func__)) return tg_error();
    const struct model *whole = part->model;
    for (size_t i = 0; i < whole->count; i++) {
        const struct entry *original = changed(part, i, pattern, on);
        for (size_t j = whole->entries[i].original; original && whole->closed && j < whole->count; j++)
            if (whole->entries[j].variable == original->variable &&
                tgi_check_open(whole, whole->entries[j].name, on ? "frozen" : "thawed", __func__))
                return tg_error();
    }
    for (size_t i = 0; i < whole->count; i++) {
        struct entry *original = changed(part, i, pattern, on);
        if (original) original->is_frozen = on;
    }
    return TG_OK;
}

/* Returns their count. list may be NULL. */
static int list_trainable(const struct part *part, tg_tensor **list)
{
    int count = 0;
    for (size_t i = 0; i < part->model->count; i++) {
        if (!tgi_first_name_in(part, i) || !is_trainable(part->model, i)) continue;
        if (list) list[count] = part->model->entries[i].variable;
        count++;
    }
    return count;
}

/* By now every layer has been called, so a mode or a tie that reaches none is a mistake. */
static tg_status check_all_used(const struct part *part, const char *who)
{
    const struct model *model = part->model;
    for (const struct part *mode = model->modes; mode; mode = mode->next_mode)
        if (rest_of_name(&part->name, mode->name.text) && check_mode_matters(mode, who)) return tg_error();
    for (size_t i = 0; i < model->count; i++) {
        const struct entry *entry = &model->entries[i];
        if (name_in(part, i) && entry->user == NO_LAYER)
            return tg_fail(TG_ERROR_ARGUMENT,
                           "%s: '%s' is tied to '%s', but no layer uses it; is its name mistyped?", who,
                           entry->name, model->entries[entry->original].name);
    }
    return TG_OK;
}

tg_tensor *const *tg_model_trainable(tg_model *model)
{
    struct part *part = part_of(model, __func__);
    if (!part || assume_settings(part->model, __func__)) return NULL;
    if (part->trainable || tgi_check_built(part, __func__) || check_all_used(part, __func__))
        return part->trainable;
    int count = list_trainable(part, NULL);
    if (count == 0)
        return tgi_fail_null(TG_ERROR_ARGUMENT, "%s: the model has only buffers and frozen parameters",
                             __func__);
    part->trainable = tgi_alloc((size_t)count, sizeof(void *), __func__);
    if (!part->trainable) return NULL;
    list_trainable(part, part->trainable);
    part->next_closed = part->model->closed;
    part->model->closed = part;
    return part->trainable;
}

int tg_model_trainable_count(tg_model *model)
{
    const struct part *part = part_of(model, __func__);
    return part ? list_trainable(part, NULL) : -1;
}

tg_status tg_model_reopen(tg_model *model)
{
    const struct part *given = part_of(model, __func__);
    if (!given || check_not_captured(__func__)) return tg_error();
    for (struct part *part = given->model->closed; part; part = part->next_closed) {
        tgi_free(part->trainable);
        part->trainable = NULL;
    }
    given->model->closed = NULL;
    given->model->revision++;
    return TG_OK;
}
