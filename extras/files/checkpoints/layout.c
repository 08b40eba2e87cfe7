#include "extras/files/checkpoints/layout.h"

#include <stdlib.h>

#include "nn/model.h"
#include "ops/random/generator.h"
#include "train/data/batcher.h"
#include "train/optimizers/optimizer.h"

enum kind { VARIABLE = 1, OPTIMIZER, GENERATOR, BATCHER, NUMBER, INTEGER, MODEL };

tg_checkpoint_item tg_checkpoint_variable(const char *name, tg_tensor *variable)
{
    return (tg_checkpoint_item){name, VARIABLE, variable};
}

tg_checkpoint_item tg_checkpoint_optimizer(const char *name, tg_optimizer *optimizer)
{
    return (tg_checkpoint_item){name, OPTIMIZER, optimizer};
}

tg_checkpoint_item tg_checkpoint_generator(const char *name, tg_generator *generator)
{
    return (tg_checkpoint_item){name, GENERATOR, generator};
}

tg_checkpoint_item tg_checkpoint_batcher(const char *name, tg_batcher *batcher)
{
    return (tg_checkpoint_item){name, BATCHER, batcher};
}

tg_checkpoint_item tg_checkpoint_number(const char *name, double *number)
{
    return (tg_checkpoint_item){name, NUMBER, number};
}

tg_checkpoint_item tg_checkpoint_integer(const char *name, int64_t *integer)
{
    return (tg_checkpoint_item){name, INTEGER, integer};
}

tg_checkpoint_item tg_checkpoint_model(const char *name, tg_model *model)
{
    return (tg_checkpoint_item){name, MODEL, model};
}

/* ---- Fields ---- */

/* Parts that are NULL are left out. */
struct path {
    const char *parts[3];
};

static char *joined(struct path path, const char *who)
{
    size_t size = 0;
    for (int i = 0; i < COUNT(path.parts); i++) size += path.parts[i] ? strlen(path.parts[i]) + 1 : 0;
    char *text = tgi_alloc(size, 1, who), *end = text;
    for (int i = 0; text && i < COUNT(path.parts); i++)
        if (path.parts[i]) end = stpcpy(stpcpy(end, i ? "/" : ""), path.parts[i]);
    return text;
}

static tg_status add_field(struct layout *layout, struct path path, const struct field *field)
{
    if (layout->field_count == layout->field_capacity) {
        struct field *fields = tgi_grow(layout->fields, &layout->field_capacity, layout->field_count + 1,
                                        sizeof *fields, layout->who);
        if (!fields) return TG_ERROR_MEMORY;
        layout->fields = fields;
    }
    struct field *added = &layout->fields[layout->field_count++];
    *added = *field;
    added->name = joined(path, layout->who);
    return status_of(added->name);
}

COLD static tg_status add_scalar(struct layout *layout, struct path path, tg_dtype dtype, enum demand demand,
                                 void *data)
{
    return add_field(layout, path, &(struct field){.dtype = dtype, .demand = demand, .data = data});
}

COLD static tg_status add_constant(struct layout *layout, struct path path, int64_t constant)
{
    return add_field(layout, path,
                     &(struct field){.dtype = TG_INT64, .demand = UNCHANGED, .constant = constant});
}

COLD static tg_status add_tensor(struct layout *layout, struct path path, tg_tensor *tensor)
{
    struct value *value = value_at(tensor);
    struct field field = {.dtype = value->dtype, .shape = value->shape, .data = value->data};
    if (slot_at(tensor)->is_variable) field.variable = value;
    if (value->dtype == TG_COMPLEX128) { /* which safetensors lacks */
        field.dtype = TG_FLOAT64;
        if (field.shape.count < TG_MAX_RANK) field.shape.at[field.shape.count++] = 1;
        field.shape.at[field.shape.count - 1] *= 2;
    }
    return add_field(layout, path, &field);
}

/* ---- Items ---- */

/* Of two fields for one variable, the first names its state in an optimizer. */
static tg_status add_variable(struct layout *layout, struct path path, tg_tensor *variable)
{
    const char *name = path.parts[path.parts[1] != NULL];
    const struct value *value = tgi_variable_value(variable, layout->who, name);
    if (!value || tgi_check_tensor_dtype(value->dtype, NUMERIC_DTYPES, layout->who, name) ||
        (tgi_look_up(&layout->field_of_variable, (uintptr_t)variable) < 0 &&
         tgi_map(&layout->field_of_variable, (uintptr_t)variable, (int)layout->field_count, layout->who)))
        return tg_error();
    return add_tensor(layout, path, variable);
}

static tg_status add_generator(struct layout *layout, const char *name, struct generator *generator)
{
    return generator ? add_scalar(layout, (struct path){{name}}, TG_INT64, ANYTHING, &generator->state)
                     : tg_error();
}

static tg_status add_model(struct layout *layout, const char *name, const struct part *part)
{
    const struct model *model = part->model;
    if (tgi_check_built(part, layout->who)) return tg_error();
    for (size_t i = 0; i < model->count; i++)
        if (tgi_first_name_in(part, i) &&
            add_variable(layout, (struct path){{name, name_in(part, i)}}, model->entries[i].variable))
            return tg_error();
    return add_generator(layout, name, generator_of(model->generator, layout->who));
}

static tg_status add_states(struct layout *layout, const char *name, const char *owner,
                            const struct state *states)
{
    for (int i = 0; i < STATE_COUNT; i++)
        if (states[i].tensor &&
            add_tensor(layout, (struct path){{name, owner, states[i].name}}, states[i].tensor))
            return tg_error();
    return TG_OK;
}

/* State goes by its variable's name, so that reordering the variables cannot hand it to another. Shared state
 * does depend on the order, so there the order is stored too. */
static tg_status add_optimizer(struct layout *layout, const char *name, struct optimizer *optimizer,
                               struct section *section)
{
    section->kind = optimizer->method.name;
    if (optimizer->accumulations)
        return tg_fail(TG_ERROR_ARGUMENT, "%s: '%s' holds accumulated gradients; apply or discard them first",
                       layout->who, name);
    if (add_scalar(layout, (struct path){{name, "steps"}}, TG_INT64, A_COUNT, &optimizer->steps) ||
        add_scalar(layout, (struct path){{name, "learning_rate"}}, TG_FLOAT64, A_RATE,
                   &optimizer->schedule.base_rate) ||
        add_states(layout, name, NULL, optimizer->shared_state))
        return tg_error();

    for (int i = 0; i < optimizer->count; i++) {
        struct member *member = &optimizer->members[i];
        int field = tgi_look_up(&layout->field_of_variable, (uintptr_t)optimizer->variables[i]);
        if (field < 0)
            return tg_fail(TG_ERROR_ARGUMENT, "%s: variable number %d of '%s' is not among 'items'",
                           layout->who, i, name);
        const char *variable = layout->fields[field].name;
        if (add_scalar(layout, (struct path){{name, variable, "steps"}}, TG_INT64, A_COUNT, &member->steps) ||
            add_states(layout, name, variable, member->state) ||
            (optimizer->shared_state[0].tensor &&
             add_constant(layout, (struct path){{name, variable, "index"}}, i)))
            return tg_error();
    }
    return TG_OK;
}

static tg_status add_batcher(struct layout *layout, const char *name, const struct batcher *batcher,
                             struct section *section)
{
    static const char *const kinds[2][2] = {{"batcher_in_order", "batcher_in_order_drop_last"},
                                            {"batcher", "batcher_drop_last"}};
    section->kind = kinds[batcher->order != NULL][batcher->drops_last];
    section->batcher = batcher->state;
    tg_batcher_state *state = &section->batcher;
    bool has_failed =
        add_constant(layout, (struct path){{name, "rows"}}, state->rows) ||
        add_constant(layout, (struct path){{name, "batch_size"}}, state->batch_size) ||
        add_scalar(layout, (struct path){{name, "seed"}}, TG_INT64, ANYTHING, &state->seed) ||
        add_scalar(layout, (struct path){{name, "position"}}, TG_INT64, A_COUNT, &state->position);
    return has_failed ? tg_error() : TG_OK;
}

/* What an item's pointer stands for; NULL, with the error set, if it is none of its kind. */
static void *object_in(const tg_checkpoint_item *item, const char *who)
{
    switch (item->kind) {
    case OPTIMIZER: return tgi_object_of(item->object, OPTIMIZER_OBJECT, who, item->name);
    case GENERATOR: return tgi_object_of(item->object, GENERATOR_OBJECT, who, item->name);
    case BATCHER: return tgi_object_of(item->object, BATCHER_OBJECT, who, item->name);
    case MODEL: return tgi_object_of(item->object, MODEL_OBJECT, who, item->name);
    default: return is_made(item->object, who, item->name) ? item->object : NULL;
    }
}

static tg_status add_item(struct layout *layout, const tg_checkpoint_item *item, struct section *section)
{
    static const char *const kinds[] = {[VARIABLE] = "variable",
                                        [GENERATOR] = "generator",
                                        [NUMBER] = "number",
                                        [INTEGER] = "integer",
                                        [MODEL] = "model"};
    struct path path = {{item->name}};
    void *object = object_in(item, layout->who);
    section->kind = kinds[item->kind];
    section->key = joined((struct path){{VERSION_KEY, item->name}}, layout->who);
    if (!section->key) return TG_ERROR_MEMORY;
    switch (item->kind) {
    case VARIABLE: return add_variable(layout, path, object);
    case OPTIMIZER: return add_optimizer(layout, item->name, object, section);
    case GENERATOR: return add_generator(layout, item->name, object);
    case MODEL: return add_model(layout, item->name, object);
    case BATCHER: return add_batcher(layout, item->name, object, section);
    default: return add_scalar(layout, path, item->kind == NUMBER ? TG_FLOAT64 : TG_INT64, ANYTHING, object);
    }
}

static tg_status check_item(const tg_checkpoint_item *items, int index, const char *who)
{
    const tg_checkpoint_item *item = &items[index];
    if (item->kind < VARIABLE || item->kind > MODEL)
        return tg_fail(TG_ERROR_ARGUMENT, "%s: number %d of 'items' was not made by a tg_checkpoint_ function",
                       who, index);
    if (!item->name || !*item->name || strchr(item->name, '/'))
        return tg_fail(TG_ERROR_ARGUMENT, "%s: number %d of 'items' must have a name, without '/'", who, index);
    return status_of(object_in(item, who));
}

/* A name counts up to its slash, so that a field's finds its item. */
static int compare_names(const void *a, const void *b)
{
    const char *x = (*(const tg_checkpoint_item *const *)a)->name,
               *y = (*(const tg_checkpoint_item *const *)b)->name;
    size_t x_size = strcspn(x, "/"), y_size = strcspn(y, "/");
    return x_size == y_size ? memcmp(x, y, x_size) : x_size < y_size ? -1 : 1;
}

static tg_status sort_items(struct layout *layout, size_t count)
{
    layout->by_name = tgi_alloc(count, sizeof(void *), layout->who);
    if (!layout->by_name) return TG_ERROR_MEMORY;
    for (size_t i = 0; i < count; i++) layout->by_name[i] = &layout->items[i];
    qsort(layout->by_name, count, sizeof(void *), compare_names);
    for (size_t i = 1; i < count; i++)
        if (same_text(layout->by_name[i - 1]->name, layout->by_name[i]->name))
            return tg_fail(TG_ERROR_ARGUMENT, "%s: 'items' has the name '%s' twice", layout->who,
                           layout->by_name[i]->name);
    return TG_OK;
}

bool tgi_has_item_for(const struct layout *layout, const char *field_name)
{
    const tg_checkpoint_item *key = &(tg_checkpoint_item){field_name};
    return bsearch(&key, layout->by_name, (size_t)layout->item_count, sizeof(void *), compare_names) != NULL;
}

tg_status tgi_lay_out(struct layout *layout, const tg_checkpoint_item *items, int count, const char *who)
{
    *layout = (struct layout){who, items};
    if (count < 1) return tg_fail(TG_ERROR_ARGUMENT, "%s: 'count' must be at least 1, but got %d", who, count);
    if (!is_given(items, who, "items")) return TG_ERROR_ARGUMENT;
    for (int i = 0; i < count; i++)
        if (check_item(items, i, who)) return tg_error();
    if (sort_items(layout, (size_t)count)) return tg_error();

    layout->sections = tgi_alloc((size_t)count, sizeof *layout->sections, who);
    if (!layout->sections) return TG_ERROR_MEMORY;
    memset(layout->sections, 0, (size_t)count * sizeof *layout->sections);
    layout->item_count = count;
    /* Optimizers come last, since they go by the names of variables. */
    for (int is_last = 0; is_last <= 1; is_last++)
        for (int i = 0; i < count; i++)
            if ((items[i].kind == OPTIMIZER) == is_last && add_item(layout, &items[i], &layout->sections[i]))
                return tg_error();
    return TG_OK;
}

void tgi_free_layout(struct layout *layout)
{
    for (size_t i = 0; i < layout->field_count; i++) tgi_free(layout->fields[i].name);
    for (int i = 0; i < layout->item_count; i++) tgi_free(layout->sections[i].key);
    tgi_free(layout->by_name);
    tgi_free(layout->field_of_variable.places);
    tgi_free(layout->fields);
    tgi_free(layout->sections);
}

void tgi_update_items(const struct layout *layout)
{
    for (int i = 0; i < layout->item_count; i++)
        if (layout->items[i].kind == BATCHER) /* the fields' demands have ruled out a failure */
            tg_batcher_set_state(layout->items[i].object, &layout->sections[i].batcher);
}
