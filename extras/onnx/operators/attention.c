/* Attention and rotary positions, on [batch, heads, steps, width] or on [batch, steps, heads width]. */
#include "extras/onnx/operators/operator.h"

static tg_tensor *by_heads(struct use *use, int input, const char *attribute)
{
    tg_tensor *x = use->in[input];
    if (!tgi_onnx_has_rank(use, input, 3, 4)) return NULL;
    if (rank_of(x) == 4) return x;
    int64_t heads = int_of(use, attribute, 0);
    if (heads < 1 || tg_dim(x, 2) % heads)
        return tgi_onnx_refuse(use, TG_ERROR_SHAPE, "'%s' must divide the last axis", attribute);
    return tg_swap_axes(tg_reshape(x, TG_DIMS(tg_dim(x, 0), tg_dim(x, 1), heads, tg_dim(x, 2) / heads)), 1, 2);
}

static tg_tensor *laid_as_first(const struct use *use, tg_tensor *y)
{
    if (!y || rank_of(use->in[0]) == 4) return y;
    return tg_reshape(tg_swap_axes(y, 1, 2), TG_DIMS(tg_dim(y, 0), tg_dim(y, 2), tg_dim(y, 1) * tg_dim(y, 3)));
}

/* ---- Attention ---- */

enum { Q, K, V, MASK, PAST_K, PAST_V, KEY_COUNTS };

static tg_tensor *only_seen(tg_tensor *is_seen, tg_tensor *scores)
{
    return tg_where(is_seen, scores, tg_scalar(-HUGE_VAL));
}

/* What is added to the scores; or TG_NO_TENSOR. */
static tg_tensor *bias_of(const struct use *use, int64_t keys)
{
    tg_tensor *mask = use->in[MASK], *zero = tg_zeros(tg_dtype_of(use->in[Q]), TG_NO_DIMS);
    if (is_present(mask) && tg_dtype_of(mask) == TG_BOOL) mask = only_seen(mask, zero);
    if (is_present(mask) && rank_of(mask) > 0)
        mask = padded_along(mask, rank_of(mask) - 1, 0, keys - tg_dim(mask, -1), -HUGE_VAL);
    if (!is_present(use->in[KEY_COUNTS])) return mask;
    return only_seen(tg_less(counting(keys), laid_along(use->in[KEY_COUNTS], 0, 4)),
                     is_present(mask) ? mask : zero);
}

/* With all the scores at once, which it may cap or give. A cap leaves hidden keys hidden. */
static tg_tensor *attend_openly(struct use *use, tg_tensor *const *of, const tg_attention_options *options)
{
    double cap = float_of(use, "softcap", 0);
    tg_tensor *stages[4] = {tg_matmul_with(tg_scale(of[Q], options->scale), of[K], false, true)};
    stages[1] = is_present(of[MASK]) ? tg_add(stages[0], of[MASK]) : stages[0];
    tg_tensor *last_keys = laid_along(tg_add(counting(tg_dim(of[Q], 2)), whole(options->offset)), 0, 2);
    if (options->causal) stages[1] = only_seen(tg_less_equal(counting(tg_dim(of[K], 2)), last_keys), stages[1]);
    stages[2] = cap <= 0 ? stages[1]
                         : only_seen(tg_not_equal(stages[1], tg_scalar(-HUGE_VAL)),
                                     tg_scaled_tanh(stages[1], cap, 1 / cap));
    stages[3] = tg_softmax(stages[2], -1);
    if (use->out_count > 3) use->out[3] = like_first(use, stages[int_of(use, "qk_matmul_output_mode", 0)]);
    return tg_matmul(stages[3], of[V]);
}

static tg_tensor *run_attention(struct use *use)
{
    tg_tensor *of[MASK + 1] = {by_heads(use, Q, "q_num_heads")};
    for (int i = K; i <= V; i++) {
        tg_tensor *past = use->in[PAST_K + i - K];
        of[i] = by_heads(use, i, "kv_num_heads");
        if (is_present(past)) of[i] = tg_concat((tg_tensor *[]){past, of[i]}, 2, 2);
        if (!of[Q] || !of[i]) return NULL;
        if (use->out_count > i) use->out[i] = tg_clone(of[i]);
        int64_t heads = tg_dim(of[Q], 1), own = tg_dim(of[i], 1);
        if (own == 0 || heads % own)
            return tgi_onnx_refuse(use, TG_ERROR_SHAPE,
                                   "the heads of keys and values must divide those of the queries");
        if (own > 1 && own < heads)
            of[i] = tg_gather(of[i], tg_floor_div(counting(heads), whole(heads / own)), 1);
    }
    if (!of[K] || !(of[MASK] = bias_of(use, tg_dim(of[K], 2)))) return NULL;
    tg_attention_options options = {.scale =
                                        float_of(use, "scale", 1 / sqrt((double)max64(tg_dim(of[Q], 3), 1))),
                                    .offset = is_present(use->in[PAST_K]) ? tg_dim(use->in[PAST_K], 2) : 0,
                                    .causal = int_of(use, "is_causal", 0)};
    bool is_plain = use->out_count <= 3 && float_of(use, "softcap", 0) <= 0 && options.scale != 0;
    return laid_as_first(use,
                         like_first(use, is_plain ? tg_attention_with(of[Q], of[K], of[V], of[MASK], &options)
                                                  : attend_openly(use, of, &options)));
}

/* ---- RotaryEmbedding ---- */

static tg_tensor *run_rotary(struct use *use)
{
    tg_tensor *x = by_heads(use, 0, "num_heads"), *turns[2], *parts[2];
    if (!x) return NULL;
    int64_t width =
        int_of(use, "rotary_embedding_dim", 0) ? int_of(use, "rotary_embedding_dim", 0) : tg_dim(x, 3);
    int pair_axis = int_of(use, "interleaved", 0) ? 4 : 3;
    tg_dims pairs = tg_shape(x), turned = pairs;
    pairs.count = 5, pairs.at[3] = pairs.at[4] = width / 2, pairs.at[pair_axis] = 2, turned.at[3] = width;
    for (int i = 0; i < 2; i++)
        turns[i] = tg_expand_dims(
            is_present(use->in[3]) ? tg_gather(use->in[1 + i], use->in[3], 0) : use->in[1 + i], -3);
    tg_unstack(tg_reshape(part_along(x, 3, 0, width), pairs), pair_axis, parts, 2);
    tg_tensor *y = tg_stack((tg_tensor *[]){tg_sub(tg_mul(turns[0], parts[0]), tg_mul(turns[1], parts[1])),
                                            tg_add(tg_mul(turns[1], parts[0]), tg_mul(turns[0], parts[1]))},
                            2, pair_axis);
    return laid_as_first(use, tg_slice_update(x, tg_reshape(y, turned), TG_NO_DIMS));
}

const struct operator_row tgi_onnx_attention[] = {
    {"Attention", 23, 3, 7,
     "is_causal:i q_num_heads:i kv_num_heads:i scale:f softcap:f softmax_precision:i "
     "qk_matmul_output_mode:i=0|1|2|3",
     run_attention, .more_outputs = 3},
    {"RotaryEmbedding", 23, 3, 4, "interleaved:i num_heads:i rotary_embedding_dim:i", run_rotary,
     .statistics = 3 << 1},
    {NULL},
};
