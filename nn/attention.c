/* Multi-head attention, and its cache of keys and values. */
#include <math.h>

#include "nn/layer.h"
#include "nn/write_steps.h"

enum { QUERY, KEY, VALUE, PROJECTIONS };

struct attention {
    struct layer layer;
    tg_nn_attention_options options;
    tg_tensor *x, *mask;
    int64_t batch, steps, width, heads;
    int64_t kv_heads;         /* whatever the options say */
    const struct part *cache; /* or NULL */
    size_t old_cache_count;
    tg_tensor *of[PROJECTIONS]; /* each [batch, heads, steps or keys, width / heads] */
};

/* ---- The cache ---- */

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
        if (!cached || (positions ? !tgi_cache_steps(cached, call->of[i], positions)
                                  : tg_assign(cached, call->of[i]) != TG_OK))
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

/* ---- Rotary positions. Element i of a head and element i + half are a pair, which turns by an angle of
 * position / base^(i / half). ---- */

static void rotate(struct attention *call)
{
    int64_t half = call->width / call->heads / 2;
    tg_tensor *positions =
        call->options.positions ? call->options.positions : tg_range(TG_INT64, 0, (double)call->steps, 1);
    tg_tensor *rates = tg_exp(
        tg_scale(tg_range(TG_FLOAT64, 0, (double)half, 1), -log(call->options.rotary_base) / (double)half));
    tg_tensor *angles = tg_mul(tg_expand_dims(positions, 1), rates);
    if (contains(call->of, PROJECTIONS, NULL)) return;
    tg_dtype dtype = value_at(call->of[QUERY])->dtype;
    tg_tensor *cosines = tg_cast(tg_cos(angles), dtype), *sines = tg_cast(tg_sin(angles), dtype), *parts[2];
    for (int i = QUERY; i <= KEY; i++) {
        tg_split(call->of[i], -1, parts, 2);
        call->of[i] = tg_concat((tg_tensor *[]){tg_sub(tg_mul(parts[0], cosines), tg_mul(parts[1], sines)),
                                                tg_add(tg_mul(parts[1], cosines), tg_mul(parts[0], sines))},
                                2, -1);
    }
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
    call->kv_heads = call->options.kv_heads ? call->options.kv_heads : call->heads;
    if (call->kv_heads < 0 || call->heads % call->kv_heads)
        return tg_fail(TG_ERROR_ARGUMENT, "%s: 'kv_heads' must divide the %lld heads, but got %lld", who,
                       (long long)call->heads, (long long)call->kv_heads);
    if (!call->options.cache && !call->options.cache_steps &&
        (!call->options.positions || call->options.rotary_base != 0))
        return TG_OK;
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
                   TG_DIMS(shape->at[0], shape->at[1], count, first == QUERY ? call->heads : call->kv_heads,
                           call->width / call->heads));
    tg_unstack(tg_transpose(y, TG_DIMS(2, 0, 3, 1, 4)), 0, call->of + first, count);
}

/* As Llama has them: each is a dense layer of its own. With no memory, only that of the queries is used. */
static void project_by_layers(struct attention *call, tg_tensor *memory)
{
    static const char *const leaves[PROJECTIONS][2] = {
        {"q_proj.weight", "q_proj.bias"}, {"k_proj.weight", "k_proj.bias"}, {"v_proj.weight", "v_proj.bias"}};
    for (int i = 0; i < (memory == TG_NO_TENSOR ? 1 : PROJECTIONS); i++) {
        tg_tensor *x = i == QUERY ? call->x : memory;
        tg_dims shape = TG_DIMS(last_length(&value_at(x)->shape),
                                i == QUERY ? call->width : call->width / call->heads * call->kv_heads);
        tg_tensor *weight = layer_weight(&call->layer, leaves[i][0], shape, tgi_usual_bound(&shape));
        project(
            call, x, weight,
            layer_bias(&call->layer, leaves[i][1], shape.at[1], tgi_usual_bound(&shape), call->options.no_bias),
            i, 1);
    }
}

/* Gives x a further axis for the heads that share keys and values, along which those then broadcast. */
static tg_tensor *in_groups(const struct attention *call, tg_tensor *x)
{
    if (x == TG_NO_TENSOR || call->kv_heads == call->heads || value_at(x)->shape.count < 3) return x;
    tg_dims shape = value_at(x)->shape;
    int axis = shape.count - 3;
    if (shape.at[axis] != call->heads) return tg_expand_dims(x, axis + 1);
    tgi_insert_axis(&shape, axis, call->kv_heads);
    shape.at[axis + 1] = call->heads / call->kv_heads;
    return tg_reshape(x, shape);
}

static tg_tensor *attend(struct attention *call, bool causal)
{
    struct layer *layer = &call->layer;
    bool has_layers = call->options.kv_heads;
    tg_attention_options options = {
        .dropout = call->options.dropout, .generator = layer->model->generator, .causal = causal};
    tg_dims shape = TG_DIMS(call->width, call->width);
    tg_tensor *weight =
        layer_weight(layer, has_layers ? "o_proj.weight" : "out_proj.weight", shape, tgi_usual_bound(&shape));
    tg_tensor *bias =
        layer_bias(layer, has_layers ? "o_proj.bias" : "out_proj.bias", call->width, 0, call->options.no_bias);
    if (!weight || !bias || !call->mask || contains(call->of, PROJECTIONS, NULL) ||
        tgi_find_dropout(layer, &options.dropout))
        return NULL;
    tg_dims scores = TG_DIMS(call->batch, call->heads, call->steps, value_at(call->of[KEY])->shape.at[2]);
    if (call->mask != TG_NO_TENSOR && has_layers && !tgi_broadcasts_to(&value_at(call->mask)->shape, &scores))
        return tgi_fail_null(TG_ERROR_SHAPE, "'mask' must broadcast to the scores, %s, but has shape %s",
                             DIMS_TEXT(&scores), DIMS_TEXT(&value_at(call->mask)->shape));
    tg_tensor *y = tg_attention_with(in_groups(call, call->of[QUERY]), in_groups(call, call->of[KEY]),
                                     in_groups(call, call->of[VALUE]), in_groups(call, call->mask), &options);
    if (call->kv_heads != call->heads) y = tg_reshape(y, value_at(call->of[QUERY])->shape);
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
    double base = call->options.rotary_base;
    if (!(base >= 0 && isfinite(base)) || (base > 0 && call->width / call->heads % 2))
        return tg_fail(
            TG_ERROR_ARGUMENT,
            "%s: 'rotary_base' must be positive, for heads of even width, but got %g for a width of %lld", who,
            base, (long long)(call->width / call->heads));
    if (!call->cache && !call->options.positions) return TG_OK;
    if (call->cache && !causal)
        return tg_fail(TG_ERROR_ARGUMENT, "%s: with a cache, self-attention must be causal", who);
    const struct value *positions = tgi_layer_input(call->options.positions, INDEX_DTYPES, 0, who, "positions");
    if (!positions || (call->cache && !tgi_is_size(call->options.cache_steps, who, "cache_steps")))
        return tg_error();
    if (same_shape(&positions->shape, &TG_DIMS(call->steps))) return TG_OK;
    return tg_fail(TG_ERROR_SHAPE, "%s: 'positions' must have one for each of the %lld steps, but has shape %s",
                   who, (long long)call->steps, DIMS_TEXT(&positions->shape));
}

static tg_tensor *self_attention(tg_model *model, const char *name, tg_tensor *x, int64_t heads, bool causal,
                                 tg_tensor *mask, const tg_nn_attention_options *given, const char *who)
{
    struct attention call = {.x = x, .mask = mask, .heads = heads};
    if (read_call(&call, given, who) || check_positions(&call, causal, who) ||
        !tgi_begin_layer(&call.layer, ATTENTION, model, name, who))
        return NULL;
    if (call.options.kv_heads) {
        project_by_layers(&call, x);
    } else {
        tg_tensor *weight = projection(&call, "in_proj_weight", call.width, PROJECTIONS * call.width);
        project(&call, x, weight, projection_bias(&call), QUERY, PROJECTIONS);
    }
    if (call.options.rotary_base > 0) rotate(&call);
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

static void project_apart(struct attention *call, tg_tensor *memory)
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
}

static tg_status project_across(struct attention *call, tg_tensor *memory)
{
    if (call->options.rotary_base != 0)
        return tg_fail(TG_ERROR_ARGUMENT, "'rotary_base' is for self-attention");
    (call->options.kv_heads ? project_by_layers : project_apart)(call, memory);
    if (contains(call->of, memory == TG_NO_TENSOR ? 1 : PROJECTIONS, NULL)) return tg_error();
    return memory == TG_NO_TENSOR ? read_cache(call) : call->cache ? write_cache(call, NULL) : TG_OK;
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
    return end_attention(&call, project_across(&call, memory) ? NULL : attend(&call, false));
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
