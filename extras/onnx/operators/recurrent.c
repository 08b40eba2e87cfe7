/* LSTM and GRU. The usual kinds are tg_lstm and tg_gru, and the others go step by step. */
#include <stdlib.h>

#include "extras/onnx/operators/operator.h"

enum { X, W, R, B, LENGTHS, INITIAL_H, INITIAL_C, PEEPHOLES };

/* One direction, with the batch first and the gates in our order. */
struct direction {
    tg_tensor *x, *w, *r, *bias, *recurrent_bias, *lengths, *peepholes;
    tg_tensor *h, *c; /* the state, before and then after */
    int64_t units;
    bool is_lstm, is_reverse;
};

/* ONNX's gates are i, o, f, c, or z, r, h. */
static tg_tensor *in_our_order(const struct direction *d, tg_tensor *gates)
{
    if (!is_present(gates)) return gates;
    static const int32_t lstm[] = {0, 2, 3, 1}, gru[] = {1, 0, 2};
    tg_tensor *parts[4];
    int count = d->is_lstm ? 4 : 3;
    for (int i = 0; i < count; i++)
        parts[i] = tg_rows(gates, (d->is_lstm ? lstm : gru)[i] * d->units, d->units);
    return tg_transpose(tg_concat(parts, count, 0), TG_ALL_AXES);
}

static tg_tensor *picked(tg_tensor *x, int axis, int index)
{
    return is_present(x) ? tg_squeeze(part_along(x, axis, index, 1), TG_DIMS(axis)) : x;
}

static tg_tensor *gate(const struct direction *d, tg_tensor *gates, int index)
{
    return part_along(gates, (int)max64(rank_of(gates) - 1, 0), index * d->units, d->units);
}

/* Peepholes are in the order i, o, f. */
static void step_lstm(const struct direction *d, tg_tensor *from_x, tg_tensor **h, tg_tensor **c)
{
    tg_tensor *gates = tg_add(from_x, tg_dense(*h, d->r, d->recurrent_bias, "identity"));
    tg_tensor *input = tg_sigmoid(tg_add(gate(d, gates, 0), tg_mul(gate(d, d->peepholes, 0), *c)));
    tg_tensor *forget = tg_sigmoid(tg_add(gate(d, gates, 1), tg_mul(gate(d, d->peepholes, 2), *c)));
    *c = tg_add(tg_mul(forget, *c), tg_mul(input, tg_tanh(gate(d, gates, 2))));
    *h = tg_mul(tg_sigmoid(tg_add(gate(d, gates, 3), tg_mul(gate(d, d->peepholes, 1), *c))), tg_tanh(*c));
}

/* The reset gate comes before the product, where PyTorch has it after. */
static void step_gru(const struct direction *d, tg_tensor *from_x, tg_tensor *candidate_weights, tg_tensor **h)
{
    if (is_present(d->recurrent_bias)) from_x = tg_add(from_x, d->recurrent_bias);
    tg_tensor *gates = tg_sigmoid(tg_add(from_x, tg_matmul(*h, d->r)));
    tg_tensor *candidate =
        tg_tanh(tg_add(gate(d, from_x, 2), tg_matmul(tg_mul(gate(d, gates, 0), *h), candidate_weights)));
    *h = tg_add(candidate, tg_mul(gate(d, gates, 1), tg_sub(*h, candidate)));
}

static tg_tensor *run_stepwise(struct direction *d)
{
    int64_t steps = tg_dim(d->x, 1);
    tg_tensor *from_x = tg_dense(d->x, d->w, d->bias, "identity"), *candidate_weights = gate(d, d->r, 2);
    tg_tensor *zeros = tg_zeros(tg_dtype_of(d->x), TG_DIMS(tg_dim(d->x, 0), d->units));
    if (!from_x || !zeros || !candidate_weights) return NULL;
    if (!is_present(d->h)) d->h = zeros;
    if (!is_present(d->c)) d->c = zeros;
    if (steps == 0 || tg_size(zeros) == 0) return gate(d, from_x, 0);
    tg_tensor **ys = steps <= INT_MAX ? tgi_onnx_alloc((size_t)steps, sizeof(void *)) : NULL;
    for (int i = 0; ys && i < steps; i++) {
        int t = d->is_reverse ? (int)steps - 1 - i : i;
        tg_scope_begin();
        tg_tensor *h = d->h, *c = d->c;
        d->is_lstm ? step_lstm(d, picked(from_x, 1, t), &h, &c)
                   : step_gru(d, picked(from_x, 1, t), candidate_weights, &h);
        tg_tensor *results[] = {h, h, c};
        if (is_present(d->lengths)) {
            tg_tensor *is_live = laid_along(tg_less(whole(t), d->lengths), 0, 2);
            results[0] = tg_where(is_live, h, zeros), results[1] = tg_where(is_live, h, d->h),
            results[2] = tg_where(is_live, c, d->c);
        }
        tg_scope_return_all(results, COUNT(results));
        ys[t] = results[0], d->h = results[1], d->c = results[2];
    }
    tg_tensor *y = ys ? tg_stack(ys, (int)steps, 1) : NULL;
    free(ys);
    return y;
}

static tg_tensor *run_direction(const struct use *use, struct direction *d)
{
    if (d->is_lstm ? is_present(d->peepholes) : !int_of(use, "linear_before_reset", 0)) return run_stepwise(d);
    if (!d->is_lstm)
        return tg_gru_with(d->x, d->w, d->r, d->bias, d->recurrent_bias, d->h, d->lengths, d->is_reverse,
                           &d->h);
    tg_tensor *bias = is_present(d->bias) ? tg_add(d->bias, d->recurrent_bias) : TG_NO_TENSOR;
    return tg_lstm_with(d->x, d->w, d->r, bias, d->h, d->c, d->lengths, d->is_reverse, &d->h, &d->c);
}

static bool has_weights_for(struct use *use, int directions, int gates)
{
    for (int i = X; i <= R; i++)
        if (!tgi_onnx_has_rank(use, i, 3, 3)) return false;
    int64_t units = tg_dim(use->in[R], 2), rows = gates * units;
    bool fits = int_of(use, "hidden_size", units) == units;
    for (int i = W; i <= B && is_present(use->in[i]); i++)
        fits = fits && tg_shape(use->in[i]).at[0] == directions &&
               tg_shape(use->in[i]).at[1] == (i == B ? 2 * rows : rows);
    if (!fits) tgi_onnx_refuse(use, TG_ERROR_SHAPE, "the weights do not suit 'direction' and 'hidden_size'");
    return fits;
}

static tg_tensor *run_recurrent(struct use *use, bool is_lstm)
{
    tg_tensor **in = use->in, *results[3][2];
    int count = text_is(use, "direction", "bidirectional") ? 2 : 1, gates = is_lstm ? 4 : 3;
    bool is_batch_first = int_of(use, "layout", 0);
    if (!has_weights_for(use, count, gates)) return NULL;
    tg_tensor *x = is_batch_first ? in[X] : tgi_onnx_move_axis(in[X], 0, 1);
    for (int i = 0; i < count; i++) {
        struct direction d = {x,
                              .lengths = in[LENGTHS],
                              .peepholes = picked(in[PEEPHOLES], 0, i),
                              .h = picked(in[INITIAL_H], is_batch_first, i),
                              .c = picked(in[INITIAL_C], is_batch_first, i),
                              .units = tg_dim(in[R], 2),
                              .is_lstm = is_lstm,
                              .is_reverse = i == 1 || text_is(use, "direction", "reverse")};
        d.w = in_our_order(&d, picked(in[W], 0, i));
        d.r = in_our_order(&d, picked(in[R], 0, i));
        d.bias = d.recurrent_bias = picked(in[B], 0, i);
        if (is_present(in[B])) {
            d.recurrent_bias = in_our_order(&d, tg_rows(d.bias, gates * d.units, -1));
            d.bias = in_our_order(&d, tg_rows(d.bias, 0, gates * d.units));
        }
        results[0][i] = run_direction(use, &d);
        results[1][i] = d.h, results[2][i] = d.c;
    }
    for (int i = 1; i < use->out_count; i++) use->out[i] = tg_stack(results[i], count, is_batch_first);
    tg_tensor *y = tg_stack(results[0], count, 2);
    return is_batch_first ? y : tgi_onnx_move_axis(y, 0, 2);
}

static tg_tensor *run_lstm(struct use *use) { return run_recurrent(use, true); }
static tg_tensor *run_gru(struct use *use) { return run_recurrent(use, false); }

#define RECURRENT                                                                              \
    "direction:s=forward|reverse|bidirectional hidden_size:i layout:i=0|1 activation_alpha:F " \
    "activation_beta:F "

const struct operator_row tgi_onnx_recurrent[] = {
    {"LSTM", 7, 3, 8,
     RECURRENT "input_forget:i=0 activations:S=Sigmoid,Tanh,Tanh|Sigmoid,Tanh,Tanh,Sigmoid,Tanh,Tanh", run_lstm,
     .more_outputs = 2},
    {"GRU", 7, 3, 6, RECURRENT "linear_before_reset:i activations:S=Sigmoid,Tanh|Sigmoid,Tanh,Sigmoid,Tanh",
     run_gru, .more_outputs = 1},
    {NULL},
};
