/* LSTM, GRU and RNN. The usual kinds are tg_lstm and tg_gru, and the others are scans. */
#include "extras/onnx/operators/operator.h"

enum { X, W, R, B, LENGTHS, INITIAL_H, INITIAL_C, PEEPHOLES };

/* By their numbers of gates. */
enum cell { RNN = 1, GRU = 3, LSTM = 4 };

/* One direction, with the batch first and the gates in our order. */
struct direction {
    tg_tensor *x, *w, *r, *bias, *recurrent_bias, *lengths, *peepholes;
    tg_tensor *states[2]; /* h and c, before and then after */
    int64_t units;
    enum cell cell;
    bool is_reverse, is_relu;
};

/* ONNX's gates are i, o, f, c, or z, r, h. */
static tg_tensor *in_our_order(const struct direction *d, tg_tensor *gates)
{
    if (!is_present(gates)) return gates;
    static const int orders[][LSTM] = {[GRU] = {1, 0, 2}, [LSTM] = {0, 2, 3, 1}};
    tg_tensor *parts[LSTM];
    for (int i = 0; i < (int)d->cell; i++) parts[i] = tg_rows(gates, orders[d->cell][i] * d->units, d->units);
    return tg_transpose(tg_concat(parts, (int)d->cell, 0), TG_ALL_AXES);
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
    tg_tensor *gates = tg_add(from_x, tg_matmul(*h, d->r));
    tg_tensor *input = tg_sigmoid(tg_add(gate(d, gates, 0), tg_mul(gate(d, d->peepholes, 0), *c)));
    tg_tensor *forget = tg_sigmoid(tg_add(gate(d, gates, 1), tg_mul(gate(d, d->peepholes, 2), *c)));
    *c = tg_add(tg_mul(forget, *c), tg_mul(input, tg_tanh(gate(d, gates, 2))));
    *h = tg_mul(tg_sigmoid(tg_add(gate(d, gates, 3), tg_mul(gate(d, d->peepholes, 1), *c))), tg_tanh(*c));
}

/* The reset gate comes before the product, where PyTorch has it after. */
static tg_tensor *step_gru(const struct direction *d, tg_tensor *from_x, tg_tensor *h)
{
    tg_tensor *gates = tg_sigmoid(tg_add(from_x, tg_matmul(h, d->r)));
    tg_tensor *candidate =
        tg_tanh(tg_add(gate(d, from_x, 2), tg_matmul(tg_mul(gate(d, gates, 0), h), gate(d, d->r, 2))));
    return tg_add(candidate, tg_mul(gate(d, gates, 1), tg_sub(h, candidate)));
}

/* From h, c, the part of the gates that is from x, and which rows are running; to h, c and y. */
static tg_status step(tg_tensor *const *in, tg_tensor **out, void *direction)
{
    const struct direction *d = direction;
    out[0] = in[0], out[1] = in[1];
    if (d->cell == LSTM) step_lstm(d, in[2], &out[0], &out[1]);
    if (d->cell == GRU) *out = step_gru(d, in[2], *in);
    if (d->cell == RNN) *out = (d->is_relu ? tg_relu : tg_tanh)(tg_add(in[2], tg_matmul(*in, d->r)));
    out[2] = *out;
    if (!is_present(d->lengths)) return TG_OK;
    out[2] = tg_where(in[3], *out, tg_scalar(0));
    for (int i = 0; i < 2; i++) out[i] = tg_where(in[3], out[i], in[i]);
    return TG_OK;
}

static tg_tensor *run_direction(const struct use *use, struct direction *d)
{
    tg_tensor **states = d->states;
    if (d->cell == GRU && int_of(use, "linear_before_reset", 0))
        return tg_gru_with(d->x, d->w, d->r, d->bias, d->recurrent_bias, *states, d->lengths, d->is_reverse,
                           states);
    tg_tensor *bias = is_present(d->bias) ? tg_add(d->bias, d->recurrent_bias) : TG_NO_TENSOR;
    if (d->cell == LSTM && !is_present(d->peepholes))
        return tg_lstm_with(d->x, d->w, d->r, bias, states[0], states[1], d->lengths, d->is_reverse, &states[0],
                            &states[1]);

    tg_tensor *xs[2] = {tg_dense(tgi_onnx_move_axis(d->x, 0, 1), d->w, bias, "identity")}, *y = NULL;
    for (int i = 0; i < 2; i++)
        if (!is_present(states[i])) states[i] = tg_zeros(tg_dtype_of(d->x), TG_DIMS(tg_dim(d->x, 0), d->units));
    if (is_present(d->lengths))
        xs[1] = tg_less(laid_along(counting(tg_dim(d->x, 1)), 0, 3), laid_along(d->lengths, 0, 2));
    /* Steps of nothing could be ever so many. */
    if (tg_size(*xs) == 0) return gate(d, tgi_onnx_move_axis(*xs, 0, 1), 0);
    tg_scan(step, d, states, 2, xs, 1 + is_present(d->lengths), &y, 1,
            &(tg_scan_options){.reverse = d->is_reverse});
    return tgi_onnx_move_axis(y, 0, 1);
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

static tg_tensor *run_recurrent(struct use *use, enum cell cell)
{
    tg_tensor **in = use->in, *results[3][2];
    int count = text_is(use, "direction", "bidirectional") ? 2 : 1, gates = (int)cell;
    bool is_batch_first = int_of(use, "layout", 0);
    const Onnx__AttributeProto *activations = attribute_of(use, "activations");
    if (!has_weights_for(use, count, gates)) return NULL;
    tg_tensor *x = is_batch_first ? in[X] : tgi_onnx_move_axis(in[X], 0, 1);
    for (int i = 0; i < count; i++) {
        struct direction d = {
            x,
            .lengths = in[LENGTHS],
            .peepholes = picked(in[PEEPHOLES], 0, i),
            .states = {picked(in[INITIAL_H], is_batch_first, i), picked(in[INITIAL_C], is_batch_first, i)},
            .units = tg_dim(in[R], 2),
            .cell = cell,
            .is_relu = activations && bytes_spell(*activations->strings, "Relu"),
            .is_reverse = i == 1 || text_is(use, "direction", "reverse")};
        d.w = in_our_order(&d, picked(in[W], 0, i));
        d.r = in_our_order(&d, picked(in[R], 0, i));
        d.bias = d.recurrent_bias = picked(in[B], 0, i);
        if (is_present(in[B])) {
            d.recurrent_bias = in_our_order(&d, tg_rows(d.bias, gates * d.units, -1));
            d.bias = in_our_order(&d, tg_rows(d.bias, 0, gates * d.units));
        }
        results[0][i] = run_direction(use, &d);
        results[1][i] = d.states[0], results[2][i] = d.states[1];
    }
    for (int i = 1; i < use->out_count; i++) use->out[i] = tg_stack(results[i], count, is_batch_first);
    tg_tensor *y = tg_stack(results[0], count, 2);
    return is_batch_first ? y : tgi_onnx_move_axis(y, 0, 2);
}

static tg_tensor *run_lstm(struct use *use) { return run_recurrent(use, LSTM); }
static tg_tensor *run_gru(struct use *use) { return run_recurrent(use, GRU); }
static tg_tensor *run_rnn(struct use *use) { return run_recurrent(use, RNN); }

#define RECURRENT                                                                              \
    "direction:s=forward|reverse|bidirectional hidden_size:i layout:i=0|1 activation_alpha:F " \
    "activation_beta:F "

const struct operator_row tgi_onnx_recurrent[] = {
    {"LSTM", 7, 3, 8,
     RECURRENT "input_forget:i=0 activations:S=Sigmoid,Tanh,Tanh|Sigmoid,Tanh,Tanh,Sigmoid,Tanh,Tanh", run_lstm,
     .parameters = 7 << W, .more_outputs = 2},
    {"GRU", 7, 3, 6, RECURRENT "linear_before_reset:i activations:S=Sigmoid,Tanh|Sigmoid,Tanh,Sigmoid,Tanh",
     run_gru, .parameters = 7 << W, .more_outputs = 1},
    {"RNN", 7, 3, 6, RECURRENT "activations:S=Tanh|Tanh,Tanh|Relu|Relu,Relu", run_rnn, .parameters = 7 << W,
     .more_outputs = 1},
    {NULL},
};
