#include "ops/recurrent/recurrent.h"

#include "ops/attrs.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/fused.h"
#include "ops/indexing/indexing.h"
#include "ops/promote.h"
#include "ops/registry.h"

static const struct attr recurrent_attrs[] = {NUMBER_ATTR(recurrent, reverse, 0),
                                              NUMBER_ATTR(recurrent, appends_states, 0)};

static tg_status check_shape(const struct call *call, int input, tg_dims wanted)
{
    if (!call->in[input] || same_shape(&call->in[input]->shape, &wanted)) return TG_OK;
    return tg_fail(TG_ERROR_SHAPE, "%s: '%s' must have shape %s, but has shape %s, and 'x' has shape %s",
                   call->who, call->op->inputs[input].name, DIMS_TEXT(&wanted),
                   DIMS_TEXT(&call->in[input]->shape), DIMS_TEXT(&call->in[SEQUENCE]->shape));
}

static tg_status recurrent_shape(struct call *call)
{
    const struct cell *cell = call->op->family;
    const tg_dims *x = &call->in[SEQUENCE]->shape, *weights = &call->in[RECURRENT_WEIGHTS]->shape;
    if (x->count != 3) return tgi_fail_shape(call, "the shape must be [batch, steps, in]", SEQUENCE);
    if (weights->count != 2 || weights->at[1] != cell->gates * weights->at[0])
        return tg_fail(TG_ERROR_SHAPE, "%s: 'recurrent_weights' must have shape [h, %d h], but has shape %s",
                       call->who, cell->gates, DIMS_TEXT(weights));
    int64_t batch = x->at[0], hidden = weights->at[0], width = weights->at[1];
    if (check_shape(call, INPUT_WEIGHTS, TG_DIMS(x->at[2], width)) ||
        check_shape(call, LENGTHS, TG_DIMS(batch)))
        return TG_ERROR_SHAPE;
    for (int i = INPUT_BIAS; i < LENGTHS; i++)
        if (check_shape(call, i, i < first_state_of(cell) ? TG_DIMS(width) : TG_DIMS(batch, hidden)))
            return TG_ERROR_SHAPE;
    bool appends_states = ((const struct recurrent *)call->attrs)->appends_states;
    call->out->shape = TG_DIMS(batch, x->at[1] + (appends_states ? cell->states : 0), hidden);
    return TG_OK;
}

static tg_status recurrent_check(const struct call *call)
{
    return call->in[LENGTHS] ? tgi_check_indices(call, LENGTHS, call->in[SEQUENCE]->shape.at[1] + 1) : TG_OK;
}

static void lstm_step(tg_tensor *from_x, tg_tensor *from_h, tg_tensor **states)
{
    tg_tensor *gates[4];
    tg_split(tg_add(from_x, from_h), 1, gates, COUNT(gates));
    states[1] =
        tg_add(tg_mul(tg_sigmoid(gates[1]), states[1]), tg_mul(tg_sigmoid(gates[0]), tg_tanh(gates[2])));
    states[0] = tg_mul(tg_sigmoid(gates[3]), tg_tanh(states[1]));
}

static void gru_step(tg_tensor *from_x, tg_tensor *from_h, tg_tensor **states)
{
    tg_tensor *x[3], *h[3];
    tg_split(from_x, 1, x, COUNT(x));
    tg_split(from_h, 1, h, COUNT(h));
    tg_tensor *n = tg_tanh(tg_add(x[2], tg_mul(tg_sigmoid(tg_add(x[0], h[0])), h[2])));
    tg_tensor *update = tg_add(x[1], h[1]);
    states[0] = tg_add(tg_mul(tg_sigmoid(tg_neg(update)), n), tg_mul(tg_sigmoid(update), states[0]));
}

static tg_tensor *affine(tg_tensor *x, tg_tensor *weights, tg_tensor *bias)
{
    return bias == TG_NO_TENSOR ? tg_matmul(x, weights) : tg_add(tg_matmul(x, weights), bias);
}

/* The body of a scan. After the states comes the part of the gates that is from x, and then, if there are
 * lengths, which rows are running. */
static tg_status step_in_ops(tg_tensor *const *inputs, tg_tensor **outputs, void *context)
{
    const struct call *call = context;
    const struct cell *cell = call->op->family;
    tg_tensor *bias = cell->kind == GRU_CELL ? call->inputs[RECURRENT_BIAS] : TG_NO_TENSOR;
    for (int i = 0; i < cell->states; i++) outputs[i] = inputs[i];
    cell->step(inputs[cell->states], affine(*inputs, call->inputs[RECURRENT_WEIGHTS], bias), outputs);
    outputs[cell->states] = *outputs;
    if (!call->in[LENGTHS]) return TG_OK;
    tg_tensor *is_running = inputs[cell->states + 1];
    outputs[cell->states] = only_where(is_running, *outputs);
    for (int i = 0; i < cell->states; i++) outputs[i] = tg_where(is_running, outputs[i], inputs[i]);
    return TG_OK;
}

/* Like a user's op, it knows loops only by their public function. */
static tg_tensor *recurrent_formula(const struct call *call)
{
    const struct cell *cell = call->op->family;
    const struct recurrent *attrs = call->attrs;
    const tg_dims *shape = &call->out->shape;
    /* Looking each length up refuses those that the check does, also where only this formula runs. */
    tg_tensor *lengths = call->in[LENGTHS]
                             ? tg_gather(tg_range(TG_INT64, 0, (double)call->in[SEQUENCE]->shape.at[1] + 1, 1),
                                         tg_expand_dims(call->inputs[LENGTHS], 1), 0)
                             : TG_NO_TENSOR;
    if (!lengths) return NULL;
    if (call->out->size == 0) return tg_zeros(call->out->dtype, *shape);
    tg_tensor *xs[] = {tg_swap_axes(call->inputs[SEQUENCE], 0, 1), TG_NO_TENSOR}, *parts[3] = {NULL},
              **states = parts + 1;
    if (lengths != TG_NO_TENSOR) {
        int64_t steps = call->in[SEQUENCE]->shape.at[1];
        xs[1] = tg_greater(lengths, tg_reshape(tg_range(TG_INT64, 0, (double)steps, 1), TG_DIMS(steps, 1, 1)));
        xs[0] = only_where(xs[1], xs[0]);
    }
    xs[0] = affine(xs[0], call->inputs[INPUT_WEIGHTS], call->inputs[INPUT_BIAS]);
    for (int i = 0, first = first_state_of(cell); i < cell->states; i++)
        states[i] = call->in[first + i] ? call->inputs[first + i]
                                        : tg_zeros(call->out->dtype, TG_DIMS(shape->at[0], shape->at[2]));
    if (tg_scan(step_in_ops, (void *)(uintptr_t)call, states, cell->states, xs, lengths == TG_NO_TENSOR ? 1 : 2,
                parts, 1, &(tg_scan_options){.reverse = attrs->reverse}))
        return NULL;
    if (!attrs->appends_states) return tg_swap_axes(*parts, 0, 1);
    for (int i = 0; i < cell->states; i++) states[i] = tg_expand_dims(states[i], 0);
    return tg_swap_axes(tg_concat(parts, 1 + cell->states, 0), 0, 1);
}

#define OPTIONAL (INPUT_SAVED | INPUT_OPTIONAL)
#define RECURS(fifth, sixth, backward_op)                                                      \
    INPUTS({"x", FLOAT_DTYPES, INPUT_SAVED}, {"input_weights", FLOAT_DTYPES, INPUT_SAVED},     \
           {"recurrent_weights", FLOAT_DTYPES, INPUT_SAVED}, {"bias", FLOAT_DTYPES, OPTIONAL}, \
           {fifth, FLOAT_DTYPES, OPTIONAL}, {sixth, FLOAT_DTYPES, OPTIONAL},                   \
           {"lengths", INDEX_DTYPES, OPTIONAL | INPUT_INDEXES}),                               \
        ATTRS(recurrent, recurrent_attrs), COMPUTES_IN(REAL_DTYPES),                           \
        .shape = recurrent_shape, .check = recurrent_check, .kernel = tgi_recurrent_kernel,    \
        .flags = OP_SKIPS_RESULTS, .memo = tgi_describe_history, .backward = &(backward_op),   \
        .formula = recurrent_formula, .gradient = tgi_gradient_by_backward

static const struct op lstm_op, gru_op;
static const struct op lstm_backward_op = {"lstm_backward", ATTRS(recurrent, recurrent_attrs),
                                           BACKWARD(lstm_op, tgi_recurrent_backward_kernel)};
static const struct op gru_backward_op = {"gru_backward", ATTRS(recurrent, recurrent_attrs),
                                          BACKWARD(gru_op, tgi_recurrent_backward_kernel)};

static const struct op lstm_op = {
    "lstm",
    "h at each step of x [batch, steps, in], with gates i, f, g, o; 0 past a row's length. "
    "appends_states adds the last h and c as steps",
    RECURS("h0", "c0", lstm_backward_op), .family = &(const struct cell){LSTM_CELL, 4, 2, lstm_step}};
static const struct op gru_op = {"gru", "likewise, with PyTorch's gates r, z, n",
                                 RECURS("recurrent_bias", "h0", gru_backward_op),
                                 .family = &(const struct cell){GRU_CELL, 3, 1, gru_step}};

const struct op *const tgi_recurrent_ops[] = {&lstm_op, &gru_op, NULL};

/* Gives each last state to its place, unless that is NULL. */
NEVER_INLINE static tg_tensor *run_recurrent(const struct op *op, tg_tensor *const *inputs, bool reverse,
                                             tg_tensor **last_h, tg_tensor **last_c)
{
    struct recurrent attrs = {reverse, last_h || last_c};
    if (!attrs.appends_states) return tgi_run(op, inputs, op->input_count, &attrs);

    GUARDED formula = tgi_begin_formula(op->name);
    int states = ((const struct cell *)op->family)->states;
    tg_tensor *all = tgi_run(op, inputs, op->input_count, &attrs), *results[3] = {NULL},
              **places[] = {last_h, last_c};
    int count = 1;
    if (all) {
        int64_t steps = tg_dim(all, 1) - states;
        results[0] = tg_slice(all, TG_DIMS(0, 0), TG_DIMS(-1, steps));
        for (int i = 0; i < COUNT(places); i++)
            if (places[i])
                results[count++] = tg_squeeze(tg_slice(all, TG_DIMS(0, steps + i), TG_DIMS(-1, 1)), TG_DIMS(1));
    }
    tgi_end_formula(formula, results, count);
    for (int i = 0, next = 1; i < COUNT(places); i++)
        if (places[i]) *places[i] = results[next++];
    return results[0];
}

tg_tensor *tg_lstm(tg_tensor *x, tg_tensor *input_weights, tg_tensor *recurrent_weights, tg_tensor *bias)
{
    return tg_lstm_with(x, input_weights, recurrent_weights, bias, TG_NO_TENSOR, TG_NO_TENSOR, TG_NO_TENSOR,
                        false, NULL, NULL);
}

tg_tensor *tg_lstm_with(tg_tensor *x, tg_tensor *input_weights, tg_tensor *recurrent_weights, tg_tensor *bias,
                        tg_tensor *h0, tg_tensor *c0, tg_tensor *lengths, bool reverse, tg_tensor **last_h,
                        tg_tensor **last_c)
{
    return run_recurrent(&lstm_op, (tg_tensor *[]){x, input_weights, recurrent_weights, bias, h0, c0, lengths},
                         reverse, last_h, last_c);
}

tg_tensor *tg_gru(tg_tensor *x, tg_tensor *input_weights, tg_tensor *recurrent_weights, tg_tensor *bias,
                  tg_tensor *recurrent_bias)
{
    return tg_gru_with(x, input_weights, recurrent_weights, bias, recurrent_bias, TG_NO_TENSOR, TG_NO_TENSOR,
                       false, NULL);
}

tg_tensor *tg_gru_with(tg_tensor *x, tg_tensor *input_weights, tg_tensor *recurrent_weights, tg_tensor *bias,
                       tg_tensor *recurrent_bias, tg_tensor *h0, tg_tensor *lengths, bool reverse,
                       tg_tensor **last_h)
{
    return run_recurrent(
        &gru_op, (tg_tensor *[]){x, input_weights, recurrent_weights, bias, recurrent_bias, h0, lengths},
        reverse, last_h, NULL);
}
