/* Attention. A tile has 64 queries and 64 keys or, for very few queries, 4096 keys. */
#include "ops/attention/attention.h"

#include "ops/registry.h"
#include "tests/ops/reference.h"

enum mask_kind { NO_MASK, TRUTHS, BIASES, PADDING, BAND };

static const struct shape {
    tg_dims q, k; /* v has k's shape, but for its depth */
    int64_t value_depth;
    struct attention attrs;
    enum mask_kind kind;
    tg_dims mask;
} shapes[] = {
    {DIMS_OF(2, 70, 5), DIMS_OF(2, 131, 5), 19},
    {DIMS_OF(1, 270, 17), DIMS_OF(1, 270, 17), 3, {true}}, /* two threads share one head's tiles */
    {DIMS_OF(65, 3), DIMS_OF(140, 3), 2, {true, 75, 0.3}},
    {DIMS_OF(2, 3, 90, 4), DIMS_OF(3, 66, 4), 4, {true, -20}, BIASES, DIMS_OF(90, 66)},
    {DIMS_OF(2, 1, 33, 2), DIMS_OF(1, 2, 80, 2), 33, {0}, TRUTHS, DIMS_OF(2, 1, 33, 80)},
    {DIMS_OF(4, 67, 8), DIMS_OF(4, 150, 8), 8, {true, 30}, PADDING, DIMS_OF(4, 1, 150)},
    {DIMS_OF(2, 1, 3), DIMS_OF(2, 4200, 3), 2, {true, 4150}},
    {DIMS_OF(3, 1, 20), DIMS_OF(1, 4099, 20), 17, {.dropout = 0.5}, BIASES, DIMS_OF(4099)},
    {DIMS_OF(2, 2, 3), DIMS_OF(2, 37, 3), 5, {true, -1}, TRUTHS, DIMS_OF(2, 37)},
    {DIMS_OF(3, 69, 6), DIMS_OF(3, 71, 6), 6, {true, 1, -2, 0.25}, TRUTHS, DIMS_OF(69, 1)},
    {DIMS_OF(5, 3), DIMS_OF(7, 3), 1, {true, INT64_MAX}, BIASES, DIMS_OF(5, 1)},
    {DIMS_OF(5, 3), DIMS_OF(7, 3), 1, {true, INT64_MIN}},
    {DIMS_OF(200, 3), DIMS_OF(210, 3), 2, {0}, BAND, DIMS_OF(200, 210)}, /* which hides whole tiles */
    {DIMS_OF(4, 1, 3), DIMS_OF(21, 3), 2, {0}, BIASES, DIMS_OF(4, 1, 1)},
    {DIMS_OF(5, 0), DIMS_OF(7, 0), 2},
    {DIMS_OF(5, 2), DIMS_OF(0, 2), 2, {true}},
    {DIMS_OF(9, 300), DIMS_OF(70, 300), 270},
};

enum { SEED = 7 };

static tg_tensor *attend(tg_tensor *const *x, const void *row)
{
    struct attention attrs = ((const struct shape *)row)->attrs;
    tg_generator *generator = tg_generator_new(SEED);
    tg_tensor *y = tg_attention_with(
        x[QUERIES], x[KEYS], x[VALUES], x[MASK],
        &(tg_attention_options){generator, attrs.scale, attrs.dropout, attrs.offset, attrs.causal});
    tg_generator_free(generator);
    return y;
}

static tg_dims with_last(tg_dims shape, int64_t length)
{
    shape.at[shape.count - 1] = length;
    return shape;
}

static tg_dims scores_shape(const struct shape *row)
{
    tg_dims shape = with_last(row->q, row->k.at[row->k.count - 2]);
    for (int place = 3; place <= row->k.count; place++)
        shape.at[shape.count - place] = max64(shape.at[shape.count - place], row->k.at[row->k.count - place]);
    return shape;
}

/* The rows of an operand that belong to a query's head. */
static const double *head_of(const double *elements, tg_dims shape, tg_dims position)
{
    position.at[position.count - 2] = position.at[position.count - 1] = 0;
    return elements + index_of(position, shape);
}

static double bias_at(const struct shape *row, const double *mask, tg_dims position)
{
    int64_t ahead = position.at[position.count - 1] - position.at[position.count - 2];
    if (row->attrs.causal && ahead > row->attrs.offset) return -HUGE_VAL;
    if (!mask) return 0;
    return row->kind == BIASES ? mask[index_of(position, row->mask)] : log(mask[index_of(position, row->mask)]);
}

static tg_tensor *naive_attention(tg_tensor *const *x, const void *given)
{
    const struct shape *row = given;
    tg_dims scores = scores_shape(row), queries = with_last(scores, 1);
    int64_t depth = tg_dim(x[KEYS], -1), keys = tg_dim(x[KEYS], -2), width = row->value_depth;
    double scale = row->attrs.scale != 0 ? row->attrs.scale : 1 / sqrt((double)depth);
    tg_generator *generator = tg_generator_new(SEED);
    const double *kept = elements_of(tg_dropout(generator, tg_ones(TG_FLOAT64, scores), row->attrs.dropout));
    tg_generator_free(generator);
    const double *q = elements_of(x[QUERIES]), *k = elements_of(x[KEYS]), *v = elements_of(x[VALUES]);
    const double *mask = elements_if_given(x[MASK]);
    double *y = zeroed_doubles(size_of(queries) * width);
    for (int64_t i = 0; i < size_of(queries); i++) {
        tg_dims at = position_of(i, queries);
        const double *query = q + index_of(at, row->q), *key = head_of(k, row->k, at),
                     *value = head_of(v, with_last(row->k, width), at);
        double total = 0;
        for (int64_t j = 0; j < keys; j++) {
            double score = bias_at(row, mask, with_last(at, j));
            for (int64_t d = 0; d < depth; d++) score += scale * query[d] * key[j * depth + d];
            double weight = exp(score);
            total += weight;
            for (int64_t d = 0; d < width; d++)
                y[i * width + d] += weight * kept[i * keys + j] * value[j * width + d];
        }
        for (int64_t d = 0; total > 0 && d < width; d++) y[i * width + d] /= total;
    }
    return tensor_from(TG_FLOAT64, with_last(scores, width), y);
}

static tg_tensor *mask_for(const struct shape *row)
{
    if (row->kind == NO_MASK) return TG_NO_TENSOR;
    if (row->kind == BAND) return tg_band_part(tg_ones(TG_BOOL, row->mask), 30, 0);
    if (row->kind == PADDING) { /* at either end, at both, and all through */
        tg_tensor *keys = tg_range(TG_INT32, 0, 150, 1);
        return tg_logical_and(tg_greater_equal(keys, TENSOR_OF(TG_INT32, TG_DIMS(4, 1, 1), 0, 70, 3, 0)),
                              tg_less(keys, TENSOR_OF(TG_INT32, TG_DIMS(4, 1, 1), 65, 150, 80, 0)));
    }
    tg_tensor *is_seen = tg_greater(drawn(row->mask, 1), tg_scalar(-0.5));
    return row->kind == TRUTHS ? is_seen : tg_where(is_seen, drawn(row->mask, 2), tg_scalar(-HUGE_VAL));
}

START_TEST(attention_matches_naive_loops)
{
    const struct shape *row = &shapes[_i];
    choose_threads(_i);
    struct layer layer = {attend, naive_attention, row, OPERAND_COUNT, {drawn(row->q, 1.5)}};
    layer.x[KEYS] = drawn(row->k, 1.5);
    layer.x[VALUES] = drawn(with_last(row->k, row->value_depth), 1);
    layer.x[MASK] = mask_for(row);
    check_layer(layer);
    struct attention attrs = {row->attrs.causal, row->attrs.offset,
                              row->attrs.scale != 0 ? row->attrs.scale : (double)NAN};
    if (row->attrs.dropout == 0)
        ASSERT_NOTHING_WRONG(
            wrong_overall(by_formula(tgi_attention_ops[0], layer.x, &attrs), attend(layer.x, row), 1e-12));
}
END_TEST

static tg_tensor *column(tg_tensor *x) { return tg_reshape(x, TG_DIMS(-1, 1)); }

START_TEST(padding_may_hold_anything)
{
    struct shape row = {0};
    struct layer layer = {attend,
                          NULL,
                          &row,
                          OPERAND_COUNT,
                          {column(TG_VECTOR(1, 1, NAN)), column(TG_VECTOR(NAN, 0, 0, INFINITY)),
                           column(TG_VECTOR(INFINITY, 2, 4, NAN)), LIST_OF(TG_BOOL, 0, 1, 1, 0)}};
    struct pass pass = pass_through(layer, column(TG_VECTOR(1, 1, 0)), false);
    ASSERT_EXACTLY(pass.y, 3, 3, NAN);
    ASSERT_EXACTLY(pass.dx[QUERIES], 0, 0, 0);
    ASSERT_EXACTLY(pass.dx[KEYS], 0, -1, 1, 0);
    ASSERT_EXACTLY(pass.dx[VALUES], 0, 1, 1, 0);
}
END_TEST

/* Every score is 0, so each query gets the mean of what it sees. One query and many take different paths. */
START_TEST(holes_may_hold_anything)
{
    enum { KEY_COUNT = 150 };
    tg_tensor *places = column(tg_range(TG_FLOAT32, 0, KEY_COUNT, 1)), *nan = tg_scalar(NAN);
    tg_tensor *is_kept = tg_equal(tg_mod(places, tg_scalar(3)), tg_scalar(1)); /* 1, 4, ..., 148 */
    tg_tensor *k = tg_where(is_kept, tg_scalar(1), tg_scalar(HUGE_VAL)), *v = tg_where(is_kept, places, nan);
    for (int64_t queries = 1; queries < 100; queries += 69) {
        struct shape row = {0};
        tg_tensor *q = tg_zeros(TG_FLOAT32, TG_DIMS(queries, 1));
        tg_tensor *mask = tg_broadcast_to(tg_reshape(is_kept, TG_DIMS(-1)), TG_DIMS(queries, KEY_COUNT));
        struct layer layer = {attend, NULL, &row, OPERAND_COUNT, {q, k, v, mask}};
        struct pass pass = pass_through(layer, tg_ones_like(q), false);
        ASSERT_NOTHING_WRONG(wrong_tensor(pass.y, tg_shift(q, 74.5), 1e-6, 0));
        ASSERT_NOTHING_WRONG(wrong_tensor(pass.dx[QUERIES], q, 0, 1e-4));
        ASSERT_NOTHING_WRONG(wrong_tensor(
            pass.dx[VALUES], tg_scale(tg_cast(is_kept, TG_FLOAT32), (double)queries / 50), 1e-5, 0));
    }
}
END_TEST

START_TEST(scores_keep_their_range)
{
    tg_tensor *q = column(TG_VECTOR(1, -1, 0)), *k = column(tg_range(TG_FLOAT32, 0, 200000, 1000));
    ASSERT_NEAR(tg_attention(q, k, k, false), 199000, 0, 99500);
    tg_tensor *v = column(TG_VECTOR(1, 2, 4));
    ASSERT_EXACTLY(tg_attention(column(TG_VECTOR(1e30)), column(TG_VECTOR(1e30, 1, 1e20)), v, false), 2.5);
    ASSERT_EXACTLY(tg_attention(q, column(TG_VECTOR(0, 0, NAN)), v, true), 1, 1.5, NAN);
}
END_TEST

START_TEST(dropout_moves_the_generator_as_it_would_for_the_weights)
{
    tg_generator *own = tg_generator_new(SEED), *other = tg_generator_new(SEED);
    tg_tensor *x = drawn(TG_DIMS(3, 5, 2), 1);
    tg_attention_options options = {.dropout = 0.5, .generator = own};
    ck_assert_ptr_nonnull(tg_attention_with(x, x, x, TG_NO_TENSOR, &options));
    ASSERT_NULL_WITH(tg_attention_with(x, x, x, x, &options), TG_ERROR_SHAPE,
                     "'mask' must broadcast to the scores");
    tg_dropout(other, tg_ones(TG_FLOAT32, TG_DIMS(3, 5, 5)), 0.5);
    ASSERT_COPY(tg_dropout(own, x, 0.5), tg_dropout(other, x, 0.5));
    tg_generator_free(own);
    tg_generator_free(other);
}
END_TEST

START_TEST(shapes_that_do_not_fit_are_refused)
{
    tg_tensor *x = drawn(TG_DIMS(3, 5, 2), 1), *fewer = drawn(TG_DIMS(2, 5, 2), 1),
              *turned = drawn(TG_DIMS(2, 5), 1);
    ASSERT_NULL_WITH(tg_attention(x, fewer, x, false), TG_ERROR_SHAPE, "the batch axes must broadcast");
    ASSERT_NULL_WITH(tg_attention(x, turned, turned, false), TG_ERROR_SHAPE, "the last axes must be equal");
    ASSERT_NULL_WITH(tg_attention(x, x, turned, false), TG_ERROR_SHAPE, "the steps must be equal");
}
END_TEST

void add_tests(TCase *cases)
{
    ADD_FOR_ROWS(attention_matches_naive_loops, shapes);
    tcase_add_test(cases, padding_may_hold_anything);
    tcase_add_test(cases, holes_may_hold_anything);
    tcase_add_test(cases, scores_keep_their_range);
    tcase_add_test(cases, dropout_moves_the_generator_as_it_would_for_the_weights);
    tcase_add_test(cases, shapes_that_do_not_fit_are_refused);
}
