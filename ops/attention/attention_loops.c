/* A tile holds its scores as [keys, queries], so each query has a lane and its softmax never crosses lanes. A
 * tile of one query spreads its keys over the lanes instead. */
#include "ops/attention/attention.h"
#include "ops/elements/transpose.h"
#include "ops/matmul/gemm.h"
#include "ops/simd/exponential.h"

#define LARGEST BY_PRECISION((double)FLT_MAX, DBL_MAX)
#define HIDDEN (-(real)INFINITY)

struct tile {
    const struct attention_plan *plan;
    const struct attention_head *head;
    int64_t first_query, queries;
    int64_t width, stride;        /* of an array with a column for each query, and between its vectors */
    int64_t first_key, keys, end; /* the keys at hand, and the end of those that any query sees */
    real *q, *sums, *dy, *rows;   /* [depth, width], but for the last, which is [queries, depth] */
    real *scores, *slopes, *kept; /* [keys, width] */
    void *for_products;
};

static int64_t depth_room(const struct attention_plan *plan)
{
    return round_up(max64(plan->depth, plan->value_depth), LANES) * plan->tile_queries;
}

static size_t scratch_bytes(const struct attention_plan *plan)
{
    int64_t side = max64(max64(plan->depth, plan->value_depth),
                         max64(TILE_QUERIES, min64(plan->keys, TILE_SCORES / plan->tile_queries)));
    return (size_t)(4 * depth_room(plan) + 3 * (int64_t)TILE_SCORES) * sizeof(real) +
           SIBLING_LOOPS(gemm)->scratch_bytes(&(struct product){REAL_DTYPE, side, side, side});
}

static inline real mask_at(const struct tile *t, int64_t index)
{
    static const real biases[] = {HIDDEN, 0};
    const void *mask = t->head->in[MASK];
    return t->plan->is_mask_bool ? biases[((const uint8_t *)mask)[index] != 0] : ((const real *)mask)[index];
}

static struct tile begin_tile(const struct attention_plan *plan, const struct attention_head *head,
                              int64_t first, real *scratch)
{
    struct tile t = {plan, head, first, min64(plan->tile_queries, plan->queries - first), .end = plan->keys};
    t.stride = round_up(t.queries, LANES);
    t.width = plan->tile_queries == 1 ? 1 : t.stride;
    t.scores = scratch;
    t.slopes = t.scores + TILE_SCORES;
    t.kept = t.slopes + TILE_SCORES;
    t.q = t.kept + TILE_SCORES;
    t.sums = t.q + depth_room(plan);
    t.dy = t.sums + depth_room(plan);
    t.rows = t.dy + depth_room(plan);
    t.for_products = t.rows + depth_room(plan);

    if (plan->attrs.causal) t.end = min64(t.end, first + t.queries + plan->attrs.offset);
    if (head->in[MASK] && plan->mask_query_stride == 0) {
        while (t.end > 0 && mask_at(&t, (t.end - 1) * plan->mask_key_stride) == HIDDEN) t.end--;
        while (t.first_key < t.end && mask_at(&t, t.first_key * plan->mask_key_stride) == HIDDEN) t.first_key++;
    }
    return t;
}

/* ---- Arrays with a column for each query ---- */

/* The elements that so many rows span, in whole vectors. */
static inline int64_t span_of(const struct tile *t, int64_t rows) { return round_up(rows * t->width, LANES); }

ALWAYS_INLINE vreal over_query(const struct tile *t, vreal (*combine)(vreal, vreal), vreal x)
{
    return t->width == 1 ? v_across(combine, x) : x;
}

/* From the tile's rows of an array [all queries, depth]. */
static void turn_in(const struct tile *t, real *to, const void *from, int64_t depth)
{
    if (t->queries < t->stride) memset(to, 0, (size_t)span_of(t, depth) * sizeof(real));
    SIBLING_LOOPS(transpose)->copy(to, t->width, (const real *)from + t->first_query * depth, depth, t->queries,
                                   depth);
}

static void turn_out(const struct tile *t, real *to, const real *from, int64_t depth)
{
    SIBLING_LOOPS(transpose)->copy(to, depth, from, t->width, depth, t->queries);
}

/* A factor of 0 clears even NaN. */
ALWAYS_INLINE void scale_column(const struct tile *t, real *array, int64_t rows, int64_t column, vreal factor)
{
    for (int64_t at = column, end = span_of(t, rows), stride = t->stride; at < end; at += stride)
        v_store(array + at, v_if(factor != 0, v_load(array + at) * factor));
}

/* c = a b or c += a b, with c [m, n] dense. A column is better found as a row. */
static void multiply_tile(const struct tile *t, real *c, int64_t m, int64_t n, int64_t k, struct matrix a,
                          struct matrix b, bool accumulates)
{
    struct product product = {REAL_DTYPE, m, n, k, a, b, NULL, n, accumulates};
    if (n == 1)
        product = (struct product){
            REAL_DTYPE, 1, m,          k, {b.data, k, b.row_stride}, {a.data, a.column_stride, a.row_stride},
            NULL,       m, accumulates};
    product.c = c;
    if (m > 0 && n > 0) SIBLING_LOOPS(gemm)->multiply(&product, t->for_products);
}

/* to [keys, width] = the keys at hand of an operand, times columns [depth, width]. */
static void multiply_keys(const struct tile *t, real *to, int operand, int64_t depth, const real *columns)
{
    const real *rows = (const real *)t->head->in[operand] + t->first_key * depth;
    multiply_tile(t, to, t->keys, t->width, depth, row_major(rows, depth, false),
                  row_major(columns, t->width, false), false);
}

/* Adds the keys at hand of an operand to the sums, with weights [keys, width]. */
static void add_keys(const struct tile *t, int operand, int64_t depth, const real *weights)
{
    const real *rows = (const real *)t->head->in[operand] + t->first_key * depth;
    multiply_tile(t, t->sums, depth, t->width, t->keys, row_major(rows, depth, true),
                  row_major(weights, t->width, false), true);
}

/* Adds rows [queries, depth] to the keys at hand of an operand's gradient, if that is wanted. */
static void add_to_keys(const struct tile *t, int operand, int64_t depth, const real *weights, const real *rows)
{
    if (t->head->dx[operand])
        multiply_tile(t, (real *)t->head->dx[operand] + t->first_key * depth, t->keys, depth, t->queries,
                      row_major(weights, t->width, false), row_major(rows, depth, false), true);
}

/* ---- Scores ---- */

static inline int64_t mask_index(const struct tile *t, int64_t key)
{
    return t->first_query * t->plan->mask_query_stride + (t->first_key + key) * t->plan->mask_key_stride;
}

/* The mask's elements for one query and the keys at hand. */
static void read_biases(const struct tile *t, real *restrict row, int64_t query)
{
    int64_t index = mask_index(t, 0) + query * t->plan->mask_query_stride, keys = t->keys;
    const void *mask = t->head->in[MASK];
    if (t->plan->mask_key_stride == 0)
        for (int64_t key = 0; key < keys; key += LANES)
            v_store_up_to(row + key, v_broadcast(mask_at(t, index)), keys - key);
    else if (t->plan->is_mask_bool)
        for (int64_t key = 0; key < keys; key++) row[key] = ((const uint8_t *)mask)[index + key] ? 0 : HIDDEN;
    else
        memcpy(row, (const real *)mask + index, (size_t)keys * sizeof(real));
}

/* Lays the mask out as the scores are, in place of the slopes. Returns whether any query may look. */
static bool find_biases(const struct tile *t)
{
    real *biases = t->slopes, *rows = t->kept;
    int64_t span = span_of(t, t->keys), length = round_up(t->keys, LANES);
    if (t->width == 1) {
        v_store(biases + span - LANES, v_broadcast(HIDDEN));
        read_biases(t, biases, 0);
    } else if (t->plan->mask_query_stride == 0) {
        for (int64_t key = 0; key < t->keys; key++)
            for (int64_t i = 0; i < t->width; i += LANES)
                v_store(biases + key * t->width + i, v_broadcast(mask_at(t, mask_index(t, key))));
    } else {
        for (int64_t end = t->width; end <= span; end += t->width)
            v_store(biases + end - LANES, v_broadcast(HIDDEN));
        for (int64_t i = 0; i < t->queries; i++) read_biases(t, rows + i * length, i);
        SIBLING_LOOPS(transpose)->copy(biases, t->width, rows, length, t->queries, t->keys);
    }
    for (int64_t at = 0; at < span; at += LANES)
        if (v_any(v_load(biases + at) != HIDDEN)) return true;
    return false;
}

/* What dropout multiplies each weight by. */
static void draw_kept(const struct tile *t)
{
    const struct attention_plan *plan = t->plan;
    uint32_t threshold = (uint32_t)(plan->attrs.dropout * 0x1p32);
    const real factors[] = {0, (real)(1 / (1 - plan->attrs.dropout))};
    memset(t->kept, 0, (size_t)span_of(t, t->keys) * sizeof(real));
    for (int64_t i = 0; i < t->queries; i++) {
        int64_t first = (t->head->index * plan->queries + t->first_query + i) * plan->keys + t->first_key;
        struct generator stream = plan->stream;
        skip_words(&stream, first / 2);
        for (int64_t key = -(first % 2); key < t->keys; key += 2) {
            uint64_t word = next_word(&stream);
            if (key >= 0) t->kept[key * t->width + i] = factors[(uint32_t)word >= threshold];
            if (key + 1 < t->keys) t->kept[(key + 1) * t->width + i] = factors[word >> 32 >= threshold];
        }
    }
}

static bool is_row_finite(const struct tile *t, int operand, int64_t key, int64_t depth)
{
    const real *row = (const real *)t->head->in[operand] + (t->first_key + key) * depth;
    vreal zeros = v_splat(0);
    for (int64_t i = 0; i < depth; i += LANES) zeros += 0 * v_load_up_to(row + i, depth - i);
    return !v_any(zeros != 0);
}

/* Whether no query sees a key, and yet its weights of 0 would not keep it out of the products. */
static bool would_leak(const struct tile *t, int64_t key)
{
    const struct attention_plan *plan = t->plan;
    int64_t first = plan->attrs.causal ? t->first_key + key - plan->attrs.offset - t->first_query : 0;
    for (int64_t i = t->queries - 1; i >= max64(first, 0); i--)
        if (t->slopes[key * t->width + i] != HIDDEN) return false;
    return !is_row_finite(t, KEYS, key, plan->depth) || !is_row_finite(t, VALUES, key, plan->value_depth);
}

/* Finds the biases, after cutting the keys at hand to a run that would all leak, or of which none would.
 * Returns whether they are to be used. */
static bool choose_keys(struct tile *t)
{
    if (!find_biases(t)) return false;
    bool leaks = would_leak(t, 0);
    int64_t run = 1;
    while (run < t->keys && would_leak(t, run) == leaks) run++;
    if (run == t->keys) return !leaks;
    t->keys = run;
    return !leaks && find_biases(t);
}

/* Moves on to the next keys that the mask does not wholly hide, if there are any, and finds their scores. */
static bool next_scores(struct tile *t)
{
    const void *mask = t->head->in[MASK];
    do {
        t->first_key += t->keys;
        t->keys = min64(t->end - t->first_key, t->width == 1 ? TILE_SCORES : TILE_SCORES / TILE_QUERIES);
        if (t->keys <= 0) return false;
    } while (mask && !choose_keys(t));

    real *scores = t->scores;
    int64_t span = span_of(t, t->keys);
    multiply_keys(t, scores, KEYS, t->plan->depth, t->q);
    for (int64_t at = t->keys * t->width; at < span; at++) scores[at] = HIDDEN;
    for (int64_t at = 0; mask && at < span; at += LANES) {
        vreal bias = v_load(t->slopes + at);
        v_store(scores + at, v_select(bias == HIDDEN, bias, v_load(scores + at) + bias));
    }
    if (t->plan->attrs.dropout > 0) draw_kept(t);
    return true;
}

/* Hides from a vector of queries the keys that come after them. Returns where those that all must miss begin;
 * their weights are already 0. */
static int64_t hide_future(const struct tile *t, int64_t column)
{
    int64_t span = span_of(t, t->keys);
    if (!t->plan->attrs.causal || t->width == 1) return span;
    int64_t last_of_first = t->first_query + column + t->plan->attrs.offset - t->first_key;
    for (int64_t key = max64(last_of_first + 1, 0); key < t->keys; key++) {
        real *scores = t->scores + key * t->width + column;
        int64_t hidden = key - last_of_first;
        v_store(scores, hidden >= LANES ? v_splat(0)
                                        : v_select(v_first_lanes(hidden), v_broadcast(HIDDEN), v_load(scores)));
    }
    return min64((last_of_first + LANES) * t->width, span);
}

/* Infinite scores count as the largest finite one, and so share everything. */
ALWAYS_INLINE vreal weight_of(vreal score, vreal largest) { return v_exp(v_at_most(score, LARGEST) - largest); }

/* ---- Forward ---- */

struct totals {
    vreal largest, sum;
};

/* Turns scores into weights, relative to the largest score so far, and brings the sums to that too. */
static void weigh(const struct tile *t, int64_t column, struct totals *totals)
{
    real *scores = t->scores;
    int64_t end = hide_future(t, column), stride = t->stride, at = column;
    vreal largest = totals->largest, other = largest, sum = v_splat(0);
    for (; at + stride < end; at += 2 * stride) {
        largest = v_max(v_load(scores + at), largest);
        other = v_max(v_load(scores + at + stride), other);
    }
    if (at < end) other = v_max(v_load(scores + at), other);
    largest = v_at_most(over_query(t, v_max, v_max(largest, other)), LARGEST);
#pragma GCC unroll 2
    for (at = column; at < end; at += stride) {
        vreal weight = weight_of(v_load(scores + at), largest);
        v_store(scores + at, weight);
        sum += weight;
    }
    for (at = column; t->plan->attrs.dropout > 0 && at < end; at += stride)
        v_store(scores + at, v_load(scores + at) * v_load(t->kept + at));
    vreal decay = weight_of(totals->largest, largest);
    if (v_any((decay != 1) & (totals->sum != 0))) scale_column(t, t->sums, t->plan->value_depth, column, decay);
    *totals = (struct totals){largest, v_fma(totals->sum, decay, over_query(t, v_add, sum))};
}

static void forward(const struct attention_plan *plan, const struct attention_head *head, int64_t first,
                    void *scratch)
{
    struct tile t = begin_tile(plan, head, first, scratch);
    struct totals totals[TILE_QUERIES / LANES];
    turn_in(&t, t.q, head->in[QUERIES], plan->depth);
    memset(t.sums, 0, (size_t)span_of(&t, plan->value_depth) * sizeof(real));
    for (int64_t column = 0; column < t.queries; column += LANES) {
        scale_column(&t, t.q, plan->depth, column, v_splat(plan->attrs.scale));
        totals[column / LANES] = (struct totals){v_splat(-LARGEST), v_splat(0)};
    }
    while (next_scores(&t)) {
        for (int64_t column = 0; column < t.queries; column += LANES)
            weigh(&t, column, &totals[column / LANES]);
        add_keys(&t, VALUES, plan->value_depth, t.scores);
    }
    for (int64_t column = 0; column < t.queries; column += LANES) {
        struct totals total = totals[column / LANES];
        vreal inverse = v_if(total.sum != 0, 1 / v_at_least(total.sum, 1));
        scale_column(&t, t.sums, plan->value_depth, column, inverse);
        if (!head->totals) continue;
        real *kept = (real *)head->totals + first + column;
        v_store_up_to(kept, total.largest, t.queries - column);
        v_store_up_to(kept + plan->queries, inverse, t.queries - column);
    }
    turn_out(&t, (real *)head->y + first * plan->value_depth, t.sums, plan->value_depth);
}

/* ---- Backward ---- */

/* Of a vector of queries. The mean slope is that of the weights, and equals the sum of dy y. */
struct queries {
    vreal largest, inverse, mean_slope;
};

/* With y in the sums. A query whose dy is all zeros is taken to see nothing, so that it sends no NaN back. */
static struct queries recall(const struct tile *t, int64_t column)
{
    vreal sum = v_splat(0), size = v_splat(0);
    for (int64_t at = column; at < span_of(t, t->plan->value_depth); at += t->stride) {
        vreal dy = v_load(t->dy + at);
        sum += v_if(dy != 0, dy * v_load(t->sums + at));
        size += v_abs(dy);
    }
    const real *kept = (const real *)t->head->totals + t->first_query + column;
    vreal largest = over_query(t, v_add, v_load_up_to(kept, t->queries - column));
    vreal inverse = over_query(t, v_add, v_load_up_to(kept + t->plan->queries, t->queries - column));
    inverse = v_if(over_query(t, v_add, size) != 0, inverse);
    scale_column(t, t->q, t->plan->depth, column, v_if(inverse != 0, v_splat(t->plan->attrs.scale)));
    return (struct queries){largest, inverse, over_query(t, v_add, sum)};
}

/* Turns scores into weights, and the weights' slopes into the scores'. */
static void weigh_slopes(const struct tile *t, int64_t column, struct queries queries)
{
    real *scores = t->scores, *slopes = t->slopes;
    const real *kept = t->plan->attrs.dropout > 0 ? t->kept : NULL;
    int64_t end = hide_future(t, column), stride = t->stride, at = column;
    for (; at < end; at += stride) {
        vreal weight =
            v_if(queries.inverse != 0, weight_of(v_load(scores + at), queries.largest) * queries.inverse);
        vreal slope = kept ? v_load(slopes + at) * v_load(kept + at) : v_load(slopes + at);
        v_store(slopes + at, v_if(weight != 0, weight * (slope - queries.mean_slope)));
        v_store(scores + at, kept ? weight * v_load(kept + at) : weight);
    }
    for (end = span_of(t, t->keys); at < end; at += stride) v_store(slopes + at, v_splat(0));
}

static void add_to_mask(const struct tile *t)
{
    for (int64_t key = 0, step = t->plan->mask_query_stride; key < t->keys; key++) {
        real *sum = (real *)t->head->dx[MASK] + mask_index(t, key);
        for (int64_t i = 0; i < t->queries; i++, sum += step) *sum += t->slopes[key * t->width + i];
    }
}

static void gradient(const struct attention_plan *plan, const struct attention_head *head, int64_t first,
                     void *scratch)
{
    struct tile t = begin_tile(plan, head, first, scratch);
    struct queries queries[TILE_QUERIES / LANES];
    turn_in(&t, t.q, head->in[QUERIES], plan->depth);
    turn_in(&t, t.dy, head->dy, plan->value_depth);
    turn_in(&t, t.sums, head->y, plan->value_depth);
    for (int64_t column = 0; column < t.queries; column += LANES) queries[column / LANES] = recall(&t, column);
    turn_out(&t, t.rows, t.q, plan->depth);
    memset(t.sums, 0, (size_t)span_of(&t, plan->depth) * sizeof(real));
    while (next_scores(&t)) {
        v_store(t.slopes + span_of(&t, t.keys) - LANES, v_splat(0));
        multiply_keys(&t, t.slopes, VALUES, plan->value_depth, t.dy);
        for (int64_t column = 0; column < t.queries; column += LANES)
            weigh_slopes(&t, column, queries[column / LANES]);
        add_to_keys(&t, VALUES, plan->value_depth, t.scores,
                    (const real *)head->dy + first * plan->value_depth);
        add_to_keys(&t, KEYS, plan->depth, t.slopes, t.rows);
        if (head->dx[QUERIES]) add_keys(&t, KEYS, plan->depth, t.slopes);
        if (head->dx[MASK]) add_to_mask(&t);
    }
    if (!head->dx[QUERIES]) return;
    turn_out(&t, t.rows, t.sums, plan->depth);
    real *dq = (real *)head->dx[QUERIES] + first * plan->depth;
    for (int64_t at = 0, size = t.queries * plan->depth; at < size; at += LANES)
        v_store_up_to(dq + at,
                      v_fma(v_load_up_to(t.rows + at, size - at), v_splat(plan->attrs.scale),
                            v_load_up_to(dq + at, size - at)),
                      size - at);
}

DEFINE_LOOPS(attention) = {scratch_bytes, forward, gradient, (LANES + 3) / 4};
