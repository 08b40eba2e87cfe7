/* Multi-head attention, and its cache of keys and values. */
#include <math.h>

#include "nn/layer.h"
#include "ops/elements/convert.h"

enum { QUERY, KEY, VALUE, PROJECTIONS };

struct attention {
    struct layer layer;
    tg_nn_attention_options options;
    tg_tensor *x, *mask;
    int64_t batch, steps, width, heads;
    const struct part *cache; /* or NULL */
    size_t old_cache_count;
    tg_tensor *of[PROJECTIONS]; /* each [batch, heads, steps or keys, width / heads] */
};

/* ---- The cache ---- */

/* Writes step i at place positions[i] of the cache. Place 0
 * begins a new sequence, which no mask would shield from an old one's NaN. */
static tg_status write_steps(const struct call *call)
{
    struct thread *thread = call->thread;
    const struct value *steps = call->in[1], *positions = call->in[2];
    struct value *cache = value_at(*call->inputs);
    struct around_axis places = around_axis(&cache->shape, 2);
    bool begins = false;
    for (int64_t i = 0; i < positions->size; i++) {
        int64_t place = whole_at(positions->data, i, positions->dtype);
        begins |= place == 0;
        if (place < 0 || place >= places.length)
            return tg_fail(TG_ERROR_SHAPE, "%s: position %lld is outside the cache's %lld places", call->who,
                           (long long)place, (long long)places.length);
    }
    if (prepare_write(thread, cache, call->who)) return tg_error();
    if (begins) memset(cache->data, 0, bytes_of(cache));
    for (int64_t head = 0; head < places.outer; head++)
        for (int64_t i = 0; i < positions->size; i++) {
            int64_t place = head * places.length + whole_at(positions->data, i, positions->dtype);
            memcpy(element_at(cache->data, place * places.inner, cache->dtype),
                   element_at(steps->data, (head * positions->size + i) * places.inner, cache->dtype),
                   (size_t)places.inner * dtype_size(cache->dtype));
        }
    commit_write(thread, cache);
    return TG_OK;
}

static const struct op write_steps_op = {
    "write_steps", INPUTS({"cache", ALL_DTYPES, 0}, {"steps", ALL_DTYPES, 0}, {"positions", ALL_DTYPES, 0}),
    .flags = OP_WRITES_INPUTS, .kernel = write_steps};

static tg_status remember_steps(tg_tensor *cache, tg_tensor *steps, tg_tensor *positions, const char *who)
{
    return tgi_act(&write_steps_op, who, (tg_tensor *[]){cache, steps, positions}, 3, NULL, 1);
}

static const char *const cached_names[PROJECTIONS] = {[KEY] = "keys", [VALUE] = "values"};

/* The layer under its own name, but in the cache. */
static tg_status enter_cache(const struct attention *call, struct layer *in_cache)
{
    *in_cache = (struct layer){call->layer.who, call->cache->model};
    return tgi_join_names(&in_cache->name, &call->cache->name, call->layer.name.text, in_cache->who);
}

/* Another memory may have another batch and length. */
static tg_status refit(const struct layer *layer, const char *leaf, const struct value *wanted)
{
    struct thread *thread = tgi_thread();
    struct name name;
    if (tgi_join_names(&name, &layer->name, leaf, layer->who)) return tg_error();
    const struct entry *entry = tgi_find_tensor(layer->model, &name);
    struct value *old = entry ? value_in(entry, layer->who) : NULL, room = *wanted;
    if (!old || same_shape(&old->shape, &wanted->shape)) return entry && !old ? tg_error() : TG_OK;
    room.buffer = NULL;
    if (tgi_copy_elements(thread, &room, layer->who)) return TG_ERROR_MEMORY;
    release_value(thread, old);
    *old = room;
    commit_write(thread, old);
    return TG_OK;
}

/* Writes the new keys and values, at the positions if there are any, and puts the cache's in their place. */
static tg_status write_cache(struct attention *call, tg_tensor *positions)
{
    struct layer layer;
    if (contains(call->of, PROJECTIONS, NULL) || enter_cache(call, &layer)) return tg_error();
    for (int i = KEY; i <= VALUE; i++) {
        struct recipe recipe = {value_at(call->of[i])->shape, .dtype = value_at(call->of[i])->dtype,
                                .is_buffer = true};
        if (positions) recipe.shape.at[2] = call->options.cache_steps;
        if (!positions && refit(&layer, cached_names[i], value_at(call->of[i]))) return tg_error();
        tg_tensor *cached = tgi_layer_tensor(&layer, cached_names[i], &recipe);
        if (!cached || (positions ? remember_steps(cached, call->of[i], positions, layer.who)
                                  : tg_assign(cached, call->of[i])))
            return tg_error();
        call->of[i] = cached;
    }
    return TG_OK;
}

static tg_status read_cache(struct attention *call)
{
    struct layer layer;
    struct name name;
    if (enter_cache(call, &layer)) return tg_error();
    for (int i = KEY; i <= VALUE; i++) {
        if (tgi_join_names(&name, &layer.name, cached_names[i], layer.who)) return tg_error();
        const struct entry *entry = tgi_find_tensor(layer.model, &name);
        if (!entry) return tg_fail(TG_ERROR_ARGUMENT, "the cache is empty, so this call needs its 'memory'");
        call->of[i] = entry->variable;
    }
    return TG_OK;
}

/* Causality as a mask, since it depends on the elements of the positions. */
static tg_tensor *mask_up_to(tg_tensor *positions, int64_t places, tg_tensor *mask)
{
    tg_tensor *is_seen = tg_less_equal(tg_range(value_at(positions)->dtype, 0, (double)places, 1),
                                       tg_expand_dims(positions, -1));
    if (mask == TG_NO_TENSOR) return is_seen;
    return value_at(mask)->dtype == TG_BOOL ? tg_logical_and(is_seen, mask)
                                            : tg_where(is_seen, mask, tg_scalar(-HUGE_VAL));
}

/* ---- What both layers do ---- */

static tg_status read_call(struct attention *call, const tg_nn_attention_options *given, const char *who)
{
    if (given) call->options = *given;
    const struct value *value = tgi_layer_sequence(call->x, who, "x");
    if (!value || !tgi_is_size(call->heads, who, "heads") || !is_tensor_or_none(call->mask, who, "mask") ||
        !tgi_is_rate(call->options.dropout, who, "dropout"))
        return tg_error();
    call->batch = value->shape.at[0];
    call->steps = value->shape.at[1];
    call->width = value->shape.at[2];
    if (call->width == 0 || call->width % call->heads)
        return tg_fail(TG_ERROR_SHAPE, "%s: %lld heads must divide the width of 'x', which has shape %s", who,
                       (long long)call->heads, DIMS_TEXT(&value->shape));
    if (!call->options.cache && !call->options.cache_steps && !call->options.positions) return TG_OK;
    call->cache = tgi_object_of(call->options.cache, MODEL_OBJECT, who, "cache");
    if (!call->cache) return tg_error();
    call->old_cache_count = call->cache->model->count;
    if (!keeps_derivatives(tgi_thread())) return TG_OK;
    return tg_fail(TG_ERROR_GRADIENT,
                   "%s: a cache carries no gradient; use it under no transform, and end or pause the tape",
                   who);
}

/* From [in, out], with Glorot's uniform distribution. */
static tg_tensor *projection(struct attention *call, const char *leaf, int64_t in, int64_t out)
{
    return layer_weight(&call->layer, leaf, TG_DIMS(in, out), sqrt(6 / (double)(in + out)));
}

static tg_tensor *projection_bias(struct attention *call)
{
    return layer_bias(&call->layer, "in_proj_bias", PROJECTIONS * call->width, 0, call->options.no_bias);
}

/* Sets count of the projections, from the first on. */
static void project(struct attention *call, tg_tensor *x, tg_tensor *weight, tg_tensor *bias, int first,
                    int count)
{
    const tg_dims *shape = &value_at(x)->shape;
    tg_tensor *y =
        tg_reshape(tg_dense(x, weight, bias, "identity"),
                   TG_DIMS(shape->at[0], shape->at[1], count, call->heads, call->width / call->heads));
    tg_unstack(tg_transpose(y, TG_DIMS(2, 0, 3, 1, 4)), 0, call->of + first, count);
}

static tg_tensor *attend(struct attention *call, bool causal)
{
    struct layer *layer = &call->layer;
    tg_attention_options options = {
        .dropout = call->options.dropout, .generator = layer->model->generator, .causal = causal};
    tg_dims shape = TG_DIMS(call->width, call->width);
    tg_tensor *weight = layer_weight(layer, "out_proj.weight", shape, tgi_usual_bound(&shape));
    tg_tensor *bias = layer_bias(layer, "out_proj.bias", call->width, 0, call->options.no_bias);
    if (!weight || !bias || !call->mask || contains(call->of, PROJECTIONS, NULL) ||
        tgi_find_dropout(layer, &options.dropout))
        return NULL;
    tg_tensor *y = tg_attention_with(call->of[QUERY], call->of[KEY], call->of[VALUE], call->mask, &options);
    y = tg_reshape(tg_swap_axes(y, 1, 2), TG_DIMS(call->batch, call->steps, call->width));
    return tg_dense(y, weight, bias, "identity");
}

static tg_tensor *end_attention(struct attention *call, tg_tensor *y)
{
    if (!y && call->cache) tgi_forget_entries(call->cache->model, call->old_cache_count);
    return end_layer(&call->layer, y);
}

/* ---- Self-attention ---- */

static tg_status check_positions(const struct attention *call, bool causal, const char *who)
{
    if (!causal) return tg_fail(TG_ERROR_ARGUMENT, "%s: with a cache, self-attention must be causal", who);
    const struct value *positions = tgi_layer_input(call->options.positions, INDEX_DTYPES, 0, who, "positions");
    if (!positions || !tgi_is_size(call->options.cache_steps, who, "cache_steps")) return tg_error();
    if (same_shape(&positions->shape, &TG_DIMS(call->steps))) return TG_OK;
    return tg_fail(TG_ERROR_SHAPE, "%s: 'positions' must have one for each of the %lld steps, but has shape %s",
                   who, (long long)call->steps, DIMS_TEXT(&positions->shape));
}

static tg_tensor *self_attention(tg_model *model, const char *name, tg_tensor *x, int64_t heads, bool causal,
                                 tg_tensor *mask, const tg_nn_attention_options *given, const char *who)
{
    struct attention call = {.x = x, .mask = mask, .heads = heads};
    if (read_call(&call, given, who) || (call.cache && check_positions(&call, causal, who)) ||
        !tgi_begin_layer(&call.layer, ATTENTION, model, name, who))
        return NULL;
    tg_tensor *weight = projection(&call, "in_proj_weight", call.width, PROJECTIONS * call.width);
    project(&call, x, weight, projection_bias(&call), QUERY, PROJECTIONS);
    if (call.cache)
        call.mask = write_cache(&call, call.options.positions)
                        ? NULL
                        : mask_up_to(call.options.positions, call.options.cache_steps, mask);
    return end_attention(&call, attend(&call, causal && !call.cache));
}

tg_tensor *tg_nn_self_attention(tg_model *model, const char *name, tg_tensor *x, int64_t heads, bool causal)
{
    return self_attention(model, name, x, heads, causal, TG_NO_TENSOR, NULL, __func__);
}

tg_tensor *tg_nn_self_attention_with(tg_model *model, const char *name, tg_tensor *x, int64_t heads,
                                     bool causal, tg_tensor *mask, const tg_nn_attention_options *options)
{
    return self_attention(model, name, x, heads, causal, mask, options, __func__);
}

/* ---- Cross-attention ---- */

/* PyTorch keeps the three weights as one, unless the memory has a width of its own. */
static bool has_one_weight(const struct attention *call, const struct value *memory)
{
    struct name name;
    if (memory) return memory->shape.at[2] == call->width;
    return tgi_join_names(&name, &call->layer.name, "q_proj_weight", call->layer.who) ||
           !tgi_find_tensor(call->layer.model, &name);
}

static tg_status project_apart(struct attention *call, tg_tensor *memory)
{
    static const char *const leaves[PROJECTIONS] = {"q_proj_weight", "k_proj_weight", "v_proj_weight"};
    const struct value *value = memory == TG_NO_TENSOR ? NULL : value_at(memory);
    int64_t width = call->width;
    int count = value ? PROJECTIONS : 1;
    bool is_joined = has_one_weight(call, value);
    tg_tensor *weights[PROJECTIONS];
    for (int i = 0; i < count; i++)
        weights[i] = is_joined ? tg_slice(projection(call, "in_proj_weight", width, PROJECTIONS * width),
                                          TG_DIMS(0, i * width), TG_DIMS(width, width))
                               : projection(call, leaves[i], i == QUERY ? width : value->shape.at[2], width);
    tg_tensor *bias = projection_bias(call);
    for (int i = 0; i < count; i++)
        project(call, i == QUERY ? call->x : memory, weights[i],
                bias == TG_NO_TENSOR ? bias : tg_rows(bias, i * width, width), i, 1);
    if (contains(call->of, count, NULL)) return tg_error();
    return !value ? read_cache(call) : call->cache ? write_cache(call, NULL) : TG_OK;
}

static tg_tensor *cross_attention(tg_model *model, const char *name, tg_tensor *x, tg_tensor *memory,
                                  int64_t heads, tg_tensor *mask, const tg_nn_attention_options *given,
                                  const char *who)
{
    struct attention call = {.x = x, .mask = mask, .heads = heads};
    if (read_call(&call, given, who) ||
        ((memory != TG_NO_TENSOR || !call.cache) && !tgi_layer_sequence(memory, who, "memory")) ||
        !tgi_begin_layer(&call.layer, ATTENTION, model, name, who))
        return NULL;
    return end_attention(&call, project_apart(&call, memory) ? NULL : attend(&call, false));
}

tg_tensor *tg_nn_cross_attention(tg_model *model, const char *name, tg_tensor *x, tg_tensor *memory,
                                 int64_t heads)
{
    return cross_attention(model, name, x, memory, heads, TG_NO_TENSOR, NULL, __func__);
}

tg_tensor *tg_nn_cross_attention_with(tg_model *model, const char *name, tg_tensor *x, tg_tensor *memory,
                                      int64_t heads, tg_tensor *mask, const tg_nn_attention_options *options)
{
    return cross_attention(model, name, x, memory, heads, mask, options, __func__);
}
