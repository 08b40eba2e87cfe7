/* The LSTM and the GRU. */
#include "ops/recurrent/recurrent.h"

#include "ops/registry.h"
#include "tests/ops/reference.h"

static const struct size {
    int64_t batch, steps, inputs, hidden;
    bool is_bare, has_lengths, reverse; /* the first has no bias and no first state */
} sizes[] = {
    {1, 1, 1, 1, true},
    {9, 6, 5, 35, false, true},
    {3, 4, 2, 16, false, true, true},
    {13, 3, 20, 67, true, false, true},
    {2, 0, 3, 2},
    {2, 3, 0, 5},
    {1, 300, 2, 3},
};

struct network {
    struct size size;
    bool is_lstm;
};

/* The result with the last states as further steps. */
static tg_tensor *recur(tg_tensor *const *x, const void *row)
{
    const struct network *net = row;
    tg_tensor *parts[3] = {NULL};
    parts[0] =
        net->is_lstm
            ? tg_lstm_with(x[0], x[1], x[2], x[3], x[4], x[5], x[6], net->size.reverse, &parts[1], &parts[2])
            : tg_gru_with(x[0], x[1], x[2], x[3], x[4], x[5], x[6], net->size.reverse, &parts[1]);
    for (int i = 1; i < 2 + net->is_lstm; i++) parts[i] = tg_expand_dims(parts[i], 1);
    return tg_concat(parts, 2 + net->is_lstm, 1);
}

static double sigmoid(double x) { return 1 / (1 + exp(-x)); }

static void affine(double *y, int64_t width, const double *x, int64_t depth, const double *weights,
                   const double *bias)
{
    for (int64_t j = 0; j < width; j++) {
        y[j] = bias ? bias[j] : 0;
        for (int64_t i = 0; i < depth; i++) y[j] += x[i] * weights[i * width + j];
    }
}

/* The state is h, and then the LSTM's c. */
static void naive_step(const struct network *net, double *state, const double *a, const double *b)
{
    for (int64_t j = 0, n = net->size.hidden; j < n; j++) {
        double first = sigmoid(a[j] + b[j]), second = sigmoid(a[n + j] + b[n + j]);
        if (net->is_lstm) {
            state[n + j] = second * state[n + j] + first * tanh(a[2 * n + j] + b[2 * n + j]);
            state[j] = sigmoid(a[3 * n + j] + b[3 * n + j]) * tanh(state[n + j]);
        } else {
            state[j] = (1 - second) * tanh(a[2 * n + j] + first * b[2 * n + j]) + second * state[j];
        }
    }
}

static tg_tensor *naive_recur(tg_tensor *const *x, const void *row)
{
    const struct network *net = row;
    struct size s = net->size;
    const double *in[LENGTHS + 1];
    for (int i = 0; i <= LENGTHS; i++) in[i] = elements_if_given(x[i]);
    int states = 1 + net->is_lstm;
    int64_t width = (2 + states) * s.hidden;
    tg_dims shape = TG_DIMS(s.batch, s.steps + states, s.hidden);
    double *all = zeroed_doubles(size_of(shape)), *a = zeroed_doubles(width), *b = zeroed_doubles(width);
    for (int64_t example = 0; example < s.batch; example++) {
        double *y = all + example * shape.at[1] * s.hidden, *state = y + s.steps * s.hidden;
        for (int i = 0; i < states && !s.is_bare; i++)
            memcpy(state + i * s.hidden, in[LENGTHS - states + i] + example * s.hidden,
                   (size_t)s.hidden * sizeof *state);
        int64_t length = in[LENGTHS] ? (int64_t)in[LENGTHS][example] : s.steps;
        for (int64_t step = 0; step < length; step++) {
            int64_t time = s.reverse ? length - 1 - step : step;
            affine(a, width, in[SEQUENCE] + (example * s.steps + time) * s.inputs, s.inputs, in[INPUT_WEIGHTS],
                   in[INPUT_BIAS]);
            affine(b, width, state, s.hidden, in[RECURRENT_WEIGHTS], net->is_lstm ? NULL : in[RECURRENT_BIAS]);
            naive_step(net, state, a, b);
            memcpy(y + time * s.hidden, state, (size_t)s.hidden * sizeof *state);
        }
    }
    return tensor_from(TG_FLOAT64, shape, all);
}

static struct layer layer_for(const struct network *net)
{
    struct size s = net->size;
    int64_t width = (3 + net->is_lstm) * s.hidden;
    tg_dims state = TG_DIMS(s.batch, s.hidden);
    tg_dims shapes[] = {TG_DIMS(s.batch, s.steps, s.inputs),
                        TG_DIMS(s.inputs, width),
                        TG_DIMS(s.hidden, width),
                        TG_DIMS(width),
                        net->is_lstm ? state : TG_DIMS(width),
                        state};
    struct layer layer = {recur, naive_recur, net, LENGTHS + 1};
    for (int i = 0; i < LENGTHS; i++)
        layer.x[i] = s.is_bare && i >= INPUT_BIAS ? TG_NO_TENSOR : drawn(shapes[i], 0.5);
    layer.x[LENGTHS] =
        s.has_lengths ? tg_rows(LIST_OF(TG_INT64, 4, 0, 2, 6, 1, 6, 3, 5, 6), 0, s.batch) : TG_NO_TENSOR;
    return layer;
}

START_TEST(both_match_naive_loops)
{
    choose_threads(_i);
    for (int kind = 0; kind < CELL_KIND_COUNT; kind++) {
        struct network net = {sizes[_i], kind == LSTM_CELL};
        struct layer layer = layer_for(&net);
        check_layer(layer);
        ASSERT_NOTHING_WRONG(wrong_overall(
            by_formula(tgi_recurrent_ops[kind], layer.x, &(struct recurrent){net.size.reverse, true}),
            naive_recur(layer.x, &net), 1e-12));
    }
}
END_TEST

START_TEST(steps_past_a_length_may_hold_anything)
{
    struct network net = {{3, 4, 2, 3, false, true}, _i == LSTM_CELL};
    struct layer layer = layer_for(&net);
    tg_tensor *dy = drawn(tg_shape(recur(layer.x, &net)), 1);
    struct pass clean = pass_through(layer, dy, false);
    tg_tensor *is_read = tg_less(tg_range(TG_INT64, 0, 4, 1), tg_expand_dims(layer.x[LENGTHS], 1));
    layer.x[SEQUENCE] = tg_where(tg_expand_dims(is_read, 2), layer.x[SEQUENCE], tg_scalar((double)NAN));
    compare_passes(pass_through(layer, dy, false), clean, 0, "fused");
    compare_passes(pass_through(layer, dy, true), clean, 1e-13, "recorded");
}
END_TEST

START_TEST(a_saturated_gate_keeps_its_slope)
{
    /* Gates i and g are 1 and f meets no c, so h = s(o) tanh(1). */
    tg_tensor *bias = TG_VECTOR(100, 0, 100, 30), *weights = tg_zeros(TG_FLOAT32, TG_DIMS(1, 4));
    tg_tape_begin();
    tg_tensor *y = tg_lstm(tg_ones(TG_FLOAT32, TG_DIMS(1, 1, 1)), weights, weights, bias);
    ASSERT_CLOSE(backward_by(y, bias), 1e-6, 1e-35, 0, 0, 0, exp(-30) * tanh(1));
}
END_TEST

START_TEST(arguments_that_do_not_fit_are_refused)
{
    struct layer layer = layer_for(&(struct network){{3, 4, 2, 3}, true});
    tg_tensor **x = layer.x, *none = TG_NO_TENSOR, *h = x[0];
    ASSERT_NULL_WITH(tg_lstm(x[1], x[1], x[2], none), TG_ERROR_SHAPE, "[batch, steps, in]");
    ASSERT_NULL_WITH(tg_lstm(x[0], x[2], x[2], none), TG_ERROR_SHAPE,
                     "'input_weights' must have shape [2, 12]");
    ASSERT_NULL_WITH(tg_gru(x[0], x[1], x[2], none, none), TG_ERROR_SHAPE, "[h, 3 h]");
    ASSERT_NULL_WITH(tg_lstm_with(x[0], x[1], x[2], none, none, x[3], none, false, &h, NULL), TG_ERROR_SHAPE,
                     "'c0' must have shape [3, 3]");
    ck_assert_ptr_null(h);
    ASSERT_NULL_WITH(
        tg_lstm_with(x[0], x[1], x[2], none, none, none, LIST_OF(TG_INT32, 4, 5, 0), false, NULL, NULL),
        TG_ERROR_SHAPE, "'lengths' is 5");
}
END_TEST

void add_tests(TCase *cases)
{
    ADD_FOR_ROWS(both_match_naive_loops, sizes);
    tcase_add_loop_test(cases, steps_past_a_length_may_hold_anything, 0, CELL_KIND_COUNT);
    tcase_add_test(cases, a_saturated_gate_keeps_its_slope);
    tcase_add_test(cases, arguments_that_do_not_fit_are_refused);
}
