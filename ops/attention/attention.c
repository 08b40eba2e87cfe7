#include "ops/attention/attention.h"

#include <math.h>

#include "ops/attrs.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/fused.h"
#include "ops/promote.h"
#include "ops/registry.h"

/* A scale of NaN stands for the default. */
static const struct attr attention_attrs[] = {
    NUMBER_ATTR(attention, causal, 0), NUMBER_ATTR(attention, offset, 0),
    NUMBER_ATTR(attention, scale, (double)NAN), INNER_ATTR(attention, dropout)};

/* The shape of the scores; false, with the number of the first input that does not fit, if there is none. */
static bool find_scores_shape(const struct value *const *in, tg_dims *scores, int *misfit)
{
    *scores = TG_NO_DIMS;
    for (*misfit = QUERIES; *misfit <= VALUES; ++*misfit) {
        tg_dims batch = in[*misfit]->shape;
        batch.count -= 2;
        if (batch.count < 0 || !tgi_broadcast_shapes(scores, &batch)) return false;
    }
    scores->at[scores->count++] = steps_of(in[QUERIES]);
    scores->at[scores->count++] = steps_of(in[KEYS]);
    return true;
}

static tg_status attention_shape(struct call *call)
{
    const struct value *const *in = call->in;
    tg_dims scores;
    int misfit = 0;
    if (!find_scores_shape(in, &scores, &misfit))
        return in[misfit]->shape.count < 2
                   ? tgi_fail_shape(call, "the shape must be [..., steps, d]", misfit)
                   : tgi_fail_shapes(call, "the batch axes must broadcast", misfit - 1, misfit);
    int64_t depth = last_length(&in[QUERIES]->shape), count = 0;
    if (depth != last_length(&in[KEYS]->shape))
        return tgi_fail_shapes(call, "the last axes must be equal", QUERIES, KEYS);
    if (steps_of(in[KEYS]) != steps_of(in[VALUES]))
        return tgi_fail_shapes(call, "the steps must be equal", KEYS, VALUES);
    if (tgi_check_shape(&scores, call->who, &count)) return tg_error();
    if (in[MASK] && !tgi_broadcasts_to(&in[MASK]->shape, &scores))
        return tg_fail(TG_ERROR_SHAPE, "%s: 'mask' must broadcast to the scores, %s, but has shape %s",
                       call->who, DIMS_TEXT(&scores), DIMS_TEXT(&in[MASK]->shape));

    struct attention *attrs = call->attrs;
    if (isnan(attrs->scale)) attrs->scale = 1 / sqrt((double)max64(depth, 1));
    call->out->shape = scores;
    call->out->shape.at[scores.count - 1] = last_length(&in[VALUES]->shape);
    return TG_OK;
}

/* Where a query may look, with at least two axes; TG_NO_TENSOR for everywhere. */
static tg_tensor *visibility(const struct call *call)
{
    const struct attention *attrs = call->attrs;
    int64_t queries = steps_of(call->in[QUERIES]), keys = steps_of(call->in[KEYS]);
    tg_tensor *mask = call->inputs[MASK], *is_seen = TG_NO_TENSOR;
    if (attrs->causal) {
        double offset = (double)max64(-queries, min64(attrs->offset, keys));
        is_seen = tg_less_equal(tg_range(TG_INT64, 0, (double)keys, 1),
                                tg_expand_dims(tg_range(TG_INT64, offset, offset + (double)queries, 1), 1));
    }
    if (!call->in[MASK]) return is_seen;
    if (call->in[MASK]->dtype != TG_BOOL) mask = tg_not_equal(mask, tg_scalar(-HUGE_VAL));
    return tg_logical_and(mask, attrs->causal ? is_seen : tg_ones(TG_BOOL, TG_DIMS(1, 1)));
}

static tg_tensor *attention_formula(const struct call *call)
{
    const struct attention *attrs = call->attrs;
    tg_tensor *q = call->inputs[QUERIES], *k = call->inputs[KEYS], *v = call->inputs[VALUES];
    tg_tensor *is_seen = visibility(call), *sees = TG_NO_TENSOR;
    if (is_seen != TG_NO_TENSOR) {
        /* A key that no query sees may hold anything. */
        tg_tensor *is_used = tg_expand_dims(tg_any(is_seen, TG_DIMS(-2)), -1);
        k = only_where(is_used, k);
        v = only_where(is_used, v);
    }
    /* So may a query that sees no key, and nothing that others see reaches it. */
    if (call->in[MASK] || (attrs->causal && attrs->offset < 0))
        q = only_where(sees = tg_any_with(is_seen, TG_DIMS(-1), true), q);
    /* Scaling q first keeps the products from overflowing early. */
    tg_tensor *scores = tg_matmul_with(tg_scale(q, attrs->scale), k, false, true);
    if (call->in[MASK] && call->in[MASK]->dtype != TG_BOOL) scores = tg_add(scores, call->inputs[MASK]);
    if (is_seen != TG_NO_TENSOR) scores = tg_where(is_seen, scores, tg_scalar(-HUGE_VAL));
    tg_tensor *weights = tg_softmax_in_place(scores, -1, 1);
    if (call->count > STREAM) {
        tg_dims shape = call->out->shape;
        shape.at[shape.count - 1] = steps_of(call->in[KEYS]);
        const struct op *dropout = tgi_dropout_ops[0]; /* whose one attribute is the rate */
        weights = tgi_run(dropout, (tg_tensor *[]){tg_broadcast_to(weights, shape), call->inputs[STREAM]}, 2,
                          &(double){attrs->dropout});
    }
    tg_tensor *y = tg_matmul(weights, v);
    return sees == TG_NO_TENSOR ? y : only_where(sees, y);
}

static bool describe_totals(const struct call *call, struct value *memo)
{
    const tg_dims *shape = &call->out->shape;
    describe_like(memo, call->out);
    memo->shape = TG_DIMS(product_of(shape, 0, shape->count - 2), 2, steps_of(call->out));
    return true;
}

static const struct op attention_op, dropping_op;

static tg_tensor *formula_of(tg_tensor *const *inputs, void *attrs)
{
    const struct value *in[OPERAND_COUNT];
    for (int i = 0; i < OPERAND_COUNT; i++) in[i] = inputs[i] == TG_NO_TENSOR ? NULL : value_at(inputs[i]);
    return attention_formula(
        &(struct call){.inputs = inputs, .in = in, .count = OPERAND_COUNT, .attrs = attrs});
}

/* The rows of q or of a mask that belong to some queries. */
static tg_tensor *for_queries(tg_tensor *x, int64_t first, int64_t count)
{
    if (x == TG_NO_TENSOR || value_at(x)->shape.count < 2 || steps_of(value_at(x)) == 1) return x;
    tg_dims size = value_at(x)->shape, begin = {size.count};
    begin.at[size.count - 2] = first, size.at[size.count - 2] = count;
    return tg_slice(x, begin, size);
}

/* The formula's, a few queries at a time, so that the scores never exist all at once. */
static tg_status attention_tangent(const struct call *call, tg_tensor **in, tg_tensor **out)
{
    int64_t queries = steps_of(call->out);
    int count = (int)max64(divide_up(queries, TILE_QUERIES), 1);
    SCOPED tg_tensor **parts = tgi_alloc((size_t)count, sizeof(void *), call->who);
    if (!parts) return TG_ERROR_MEMORY;
    for (int i = 0; i < count; i++) {
        int64_t first = (int64_t)i * TILE_QUERIES, length = min64(queries - first, TILE_QUERIES);
        struct attention attrs = *(const struct attention *)call->attrs;
        attrs.offset = max64(-queries, min64(attrs.offset, steps_of(call->in[KEYS]))) + first;
        tg_tensor *xs[OPERAND_COUNT], *tangents[OPERAND_COUNT];
        tg_scope_begin();
        for (int j = 0; j < OPERAND_COUNT; j++) {
            bool has_queries = j == QUERIES || j == MASK;
            xs[j] = has_queries ? for_queries(call->inputs[j], first, length) : call->inputs[j];
            tangents[j] = has_queries ? for_queries(in[j], first, length) : in[j];
        }
        parts[i] = tg_scope_return(tg_value_and_tangent(formula_of, &attrs, xs, OPERAND_COUNT, tangents, NULL));
        if (!parts[i]) return tg_error();
    }
    return status_of(*out = tg_concat(parts, count, -2));
}

static const struct op backward_op = {"attention_backward", ATTRS(attention, attention_attrs),
                                      BACKWARD(attention_op, tgi_attention_backward_kernel)};
static const struct op dropping_backward_op = {"attention_with_dropout_backward",
                                               ATTRS(attention, attention_attrs),
                                               BACKWARD(dropping_op, tgi_attention_backward_kernel)};

#define ATTENDS(...)                                                                                        \
    INPUTS({"q", FLOAT_DTYPES, INPUT_SAVED}, {"k", FLOAT_DTYPES, INPUT_SAVED},                              \
           {"v", FLOAT_DTYPES, INPUT_SAVED},                                                                \
           {"mask", FLOAT_DTYPES | BOOL_DTYPE, INPUT_SAVED | INPUT_OPTIONAL | INPUT_INDEXES}, __VA_ARGS__), \
        ATTRS(attention, attention_attrs),                                                                  \
        .flags = OP_SAVES_OUTPUT | OP_SKIPS_RESULTS, COMPUTES_IN(REAL_DTYPES), .shape = attention_shape,    \
        .kernel = tgi_attention_kernel, .memo = describe_totals, .formula = attention_formula,              \
        .gradient = tgi_gradient_by_backward

static const struct op attention_op = {"attention",
                                       "softmax(scale q k' + mask) v over [..., steps, d], with a scale of 1 / "
                                       "sqrt(d) by default; if causal, query i sees keys 0 to i + offset",
                                       ATTENDS(), .backward = &backward_op, .tangent = attention_tangent};
static const struct op dropping_op = {"attention_with_dropout", ATTENDS(STREAM_INPUT(0)),
                                      .backward = &dropping_backward_op};

const struct op *const tgi_attention_ops[] = {&attention_op, &dropping_op, NULL};

tg_tensor *tg_attention(tg_tensor *q, tg_tensor *k, tg_tensor *v, bool causal)
{
    return tgi_run(&attention_op, (tg_tensor *[]){q, k, v, TG_NO_TENSOR}, OPERAND_COUNT,
                   &(struct attention){causal, 0, (double)NAN});
}

/* That dropout takes: one for two weights. 0 for inputs that the op will refuse. */
static int64_t words_for(tg_tensor *const *inputs)
{
    const struct value *in[VALUES + 1];
    for (int i = QUERIES; i <= VALUES; i++) {
        const struct slot *slot = live_slot(inputs[i]);
        if (!slot) return 0;
        in[i] = &slot->value;
    }
    tg_dims scores;
    int misfit = 0;
    uint64_t count = find_scores_shape(in, &scores, &misfit);
    for (int axis = 0; axis < scores.count; axis++) count *= (uint64_t)scores.at[axis];
    return (int64_t)(count / 2 + count % 2);
}

tg_tensor *tg_attention_with(tg_tensor *q, tg_tensor *k, tg_tensor *v, tg_tensor *mask,
                             const tg_attention_options *options)
{
    tg_tensor *inputs[] = {q, k, v, mask, NULL};
    tg_attention_options known = {0};
    if (tg_error() && contains(inputs, OPERAND_COUNT, NULL)) return NULL;
    if (options) known = *options;
    if (!(known.dropout >= 0 && known.dropout < 1))
        return tgi_fail_null(TG_ERROR_ARGUMENT, "%s: 'dropout' must be from 0 up to but without 1, but got %g",
                             __func__, known.dropout);
    struct attention attrs = {known.causal, known.offset, known.scale == 0 ? (double)NAN : known.scale,
                              known.dropout};
    if (known.dropout == 0) return tgi_run(&attention_op, inputs, OPERAND_COUNT, &attrs);
    return tgi_run_drawing(&dropping_op, inputs, STREAM, &attrs, known.generator, words_for(inputs), __func__);
}
