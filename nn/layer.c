#include "nn/layer.h"

#include <math.h>

#include "ops/random/generator.h"

/* ---- Arguments ---- */

const struct value *tgi_layer_input(const tg_tensor *x, dtype_set dtypes, int rank, const char *who,
                                    const char *argument)
{
    const struct value *value = value_of(x, who, argument);
    if (!value || tgi_check_tensor_dtype(value->dtype, dtypes, who, argument)) return NULL;
    if (value->shape.count >= rank) return value;
    return tgi_fail_null(TG_ERROR_SHAPE, "%s: '%s' must have a rank of at least %d, but has shape %s", who,
                         argument, rank, DIMS_TEXT(&value->shape));
}

const struct value *tgi_layer_sequence(const tg_tensor *x, const char *who, const char *argument)
{
    const struct value *value = tgi_layer_input(x, FLOAT_DTYPES, 0, who, argument);
    if (!value || value->shape.count == 3) return value;
    return tgi_fail_null(TG_ERROR_SHAPE, "%s: '%s' must be [batch, steps, width], but has shape %s", who,
                         argument, DIMS_TEXT(&value->shape));
}

bool tgi_is_size(int64_t size, const char *who, const char *argument)
{
    if (size >= 1 && size <= MAX_ELEMENTS) return true;
    tg_fail(TG_ERROR_ARGUMENT, "%s: '%s' must be from 1 to 2^56, but got %lld", who, argument, (long long)size);
    return false;
}

bool tgi_is_rate(double rate, const char *who, const char *argument)
{
    if (rate >= 0 && rate < 1) return true;
    tg_fail(TG_ERROR_ARGUMENT, "%s: '%s' must be at least 0 and below 1, but got %g", who, argument, rate);
    return false;
}

/* ---- Layouts ---- */

static tg_dims permutation_to(enum axis_order layout, int rank)
{
    tg_dims order = {rank};
    for (int theirs = 0; theirs < rank; theirs++) {
        int ours = theirs < 2 ? rank - 1 - theirs : theirs - 2;
        order.at[layout == AS_FILTER ? ours : theirs] = layout == AS_FILTER ? theirs : ours;
    }
    return order;
}

tg_dims tgi_shape_in_layout(const tg_dims *shape, enum axis_order from, enum axis_order to)
{
    if (from == to) return *shape;
    tg_dims changed = permutation_to(to, shape->count);
    for (int i = 0; i < changed.count; i++) changed.at[i] = shape->at[changed.at[i]];
    return changed;
}

tg_tensor *tgi_change_layout(tg_tensor *x, enum axis_order from, enum axis_order to)
{
    return !x || from == to ? x : tg_transpose(x, permutation_to(to, value_at(x)->shape.count));
}

/* ---- The call ---- */

bool tgi_begin_layer(struct layer *layer, enum layer_kind kind, tg_model *model, const char *name,
                     const char *who)
{
    struct part *part = part_of(model, who);
    if (!part || !is_given(name, who, "name") || tgi_join_names(&layer->name, &part->name, name, who))
        return false;
    mark_used(part);
    layer->who = who;
    layer->kind = kind;
    layer->model = part->model;
    layer->old_count = part->model->count;
    layer->has_failed = false;
    layer->was_muted = tg_mute_error_handler(true);
    layer->formula = tgi_begin_formula(NULL);
    return true;
}

tg_tensor *tgi_end_layer(struct layer *layer, tg_tensor **results, int count)
{
    tgi_end_formula(layer->formula, results, count);
    tg_mute_error_handler(layer->was_muted);
    if (*results) return *results;
    tgi_forget_entries(layer->model, layer->old_count);
    const char *cause = tg_error_message();
    size_t length = strlen(layer->who);
    if (strncmp(cause, layer->who, length) == 0 && cause[length] == ':') cause += length + strlen(": ");
    return tgi_fail_null(tg_error(), "%s '%s': %s", layer->who, layer->name.text, cause);
}

void tgi_leave_layer(struct layer *const *layer)
{
    const struct guard *formula = &(*layer)->formula;
    if (formula->thread->scopes.depth == formula->scope_depth) return;
    tgi_unwind(formula);
    tg_mute_error_handler((*layer)->was_muted);
    tgi_forget_entries((*layer)->model, (*layer)->old_count);
}

static tg_tensor *initial_value(const struct model *model, const struct name *name, const struct recipe *recipe)
{
    tg_dtype dtype = recipe->dtype ? recipe->dtype : model->dtype;
    if (recipe->initial) return recipe->initial;
    if (recipe->bound == 0 && recipe->deviation == 0) return tg_fill(dtype, recipe->shape, recipe->mean);
    /* Each name has a stream of its own, so that adding a layer leaves the others as they were. */
    tg_generator *generator = tg_generator_new(word_at((struct generator){model->seed}, 0) ^ name->hash);
    tg_tensor *x = recipe->bound > 0
                       ? tg_random_uniform(generator, dtype, recipe->shape, -recipe->bound, recipe->bound)
                       : tg_random_normal(generator, dtype, recipe->shape, recipe->mean, recipe->deviation);
    tg_generator_free(generator);
    return x;
}

COLD static const struct entry *make(struct layer *layer, const struct name *name, const struct recipe *recipe)
{
    /* Unwatched, so that to a program that is being captured it is a tensor from outside like any other. */
    if (tell(tgi_thread(), STARTS_VARIABLE, layer->who, recipe->initial)) return NULL;
    struct guard unseen = tgi_begin_unseen(tgi_thread());
    tg_tensor *variable = tg_variable(initial_value(layer->model, name, recipe));
    tgi_unwind(&unseen);

    struct entry entry = {.variable = variable,
                          .original = layer->model->count,
                          .layout = recipe->layout,
                          .user = layer->kind,
                          .is_buffer = recipe->is_buffer,
                          .is_optional = recipe->is_optional};
    const struct entry *added = variable ? tgi_add_tensor(layer->model, name, entry, layer->who) : NULL;
    if (!added) tg_dispose(variable);
    return added;
}

/* Layers of two kinds may need the same shapes, and would then share them unasked. */
static const struct entry *claimed(struct entry *entry, enum layer_kind kind)
{
    static const char *const names[NO_LAYER] = {[DENSE] = "a dense layer",
                                                [EMBEDDING] = "an embedding",
                                                [CONV] = "a convolution",
                                                [CONV_TRANSPOSE] = "a transposed convolution",
                                                [BATCH_NORM] = "a batch norm",
                                                [LAYER_NORM] = "a layer norm",
                                                [RMS_NORM] = "an RMS norm",
                                                [GROUP_NORM] = "a group norm",
                                                [ATTENTION] = "an attention layer",
                                                [LSTM] = "an LSTM",
                                                [GRU] = "a GRU"};
    enum layer_kind user = entry->user;
    if (user == kind) return entry;
    if (user == NO_LAYER || user == OWN_LAYER)
        entry->user = kind;
    else if (kind != OWN_LAYER)
        return tgi_fail_null(TG_ERROR_ARGUMENT,
                             "'%s' belongs to %s; use another name, and tg_model_tie if they are to share it",
                             entry->name, names[user]);
    return entry;
}

static const struct entry *checked(const struct layer *layer, struct entry *entry, const struct recipe *recipe)
{
    const struct value *value = value_in(entry, layer->who);
    if (!value) return NULL;
    if (entry->is_buffer != recipe->is_buffer)
        return tgi_fail_null(TG_ERROR_ARGUMENT, "'%s' is a %s already", entry->name,
                             entry->is_buffer ? "buffer" : "parameter");
    if (recipe->dtype && recipe->dtype != value->dtype)
        return tgi_fail_null(TG_ERROR_DTYPE, "'%s' is %s, but this call needs %s", entry->name,
                             tg_dtype_name(value->dtype), tg_dtype_name(recipe->dtype));
    tg_dims shape = tgi_shape_in_layout(&value->shape, entry->layout, recipe->layout);
    if (same_shape(&shape, &recipe->shape)) return claimed(entry, layer->kind);
    return tgi_fail_null(TG_ERROR_SHAPE, "'%s' has shape %s, but this call needs %s; %s", entry->name,
                         DIMS_TEXT(&shape), DIMS_TEXT(&recipe->shape),
                         entry->is_buffer ? "it keeps the shape of its first call" : "is its name used twice?");
}

const struct entry *tgi_layer_entry(struct layer *layer, const char *leaf, const struct recipe *recipe)
{
    struct name name;
    const struct entry *entry = NULL;
    if (!layer->has_failed && tgi_join_names(&name, &layer->name, leaf, layer->who) == TG_OK) {
        struct entry *found = tgi_find_tensor(layer->model, &name);
        entry = found ? checked(layer, found, recipe) : make(layer, &name, recipe);
    }
    layer->has_failed = !entry;
    return entry;
}

tg_tensor *tgi_layer_tensor(struct layer *layer, const char *leaf, const struct recipe *recipe)
{
    const struct entry *entry = tgi_layer_entry(layer, leaf, recipe);
    return entry ? tgi_change_layout(entry->variable, entry->layout, recipe->layout) : NULL;
}

double tgi_usual_bound(const tg_dims *shape)
{
    double fan_in = 1;
    for (int i = 0; i < shape->count - 1; i++) fan_in *= (double)shape->at[i];
    return fan_in > 0 ? 1 / sqrt(fan_in) : 0;
}

tg_status tgi_find_dropout(const struct layer *layer, double *rate)
{
    bool is_training = false;
    if (*rate > 0 && tgi_find_mode(layer->model, layer->name.text, &is_training, layer->who)) return tg_error();
    if (!is_training) *rate = 0;
    return TG_OK;
}

/* ---- Tensors for the caller's own layers ---- */

static tg_tensor *bare_tensor(tg_model *model, const char *name, const struct recipe *recipe, const char *who)
{
    struct layer layer;
    if (name && !*name) return tgi_fail_null(TG_ERROR_ARGUMENT, "%s: 'name' must not be empty", who);
    if (!tgi_begin_layer(&layer, OWN_LAYER, model, name, who)) return NULL;
    return end_layer(&layer, tgi_layer_tensor(&layer, "", recipe));
}

tg_tensor *tg_nn_parameter(tg_model *model, const char *name, tg_dims shape, double mean, double deviation)
{
    if (tgi_check_dims(&shape, __func__, "shape")) return NULL;
    return bare_tensor(model, name, &(struct recipe){shape, .mean = mean, .deviation = deviation}, __func__);
}

static tg_tensor *copy_of(tg_model *model, const char *name, tg_tensor *initial, bool is_buffer,
                          const char *who)
{
    const struct value *value =
        tgi_layer_input(initial, is_buffer ? NUMERIC_DTYPES : DIFFERENTIABLE_DTYPES, 0, who, "initial");
    if (!value) return NULL;
    struct recipe recipe = {value->shape, .initial = initial, .dtype = value->dtype, .is_buffer = is_buffer};
    return bare_tensor(model, name, &recipe, who);
}

tg_tensor *tg_nn_parameter_from(tg_model *model, const char *name, tg_tensor *initial)
{
    return copy_of(model, name, initial, false, __func__);
}

tg_tensor *tg_nn_buffer(tg_model *model, const char *name, tg_tensor *initial)
{
    return copy_of(model, name, initial, true, __func__);
}
