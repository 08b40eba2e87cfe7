/* Stacked and bidirectional LSTM and GRU. */
#include <math.h>

#include "nn/layer.h"
#include "runtime/platform/text.h"

enum { H, C, STATES };
enum { GRU_GATES = 3, LSTM_GATES = 4 };

struct recurrence {
    struct layer layer;
    tg_nn_recurrent_options options;
    int gates, directions;
    int64_t units;
    tg_tensor *lengths;
    tg_tensor *first[STATES]; /* or TG_NO_TENSOR */
    tg_tensor **last[STATES]; /* the caller's, or NULL */
    tg_tensor *ends[STATES];  /* the last states of the sweeps so far, or TG_NO_TENSOR */
};

/* A weight from that many inputs, or with none a bias. */
static tg_tensor *parameter(struct recurrence *call, const char *stem, int sweep, const int64_t *inputs)
{
    char leaf[48];
    tgi_format(leaf, sizeof leaf, "%s_l%d%s", stem, sweep / call->directions,
               sweep % call->directions ? "_reverse" : "");
    int64_t outputs = call->gates * call->units;
    double bound = 1 / sqrt((double)call->units);
    return inputs ? layer_weight(&call->layer, leaf, TG_DIMS(*inputs, outputs), bound)
                  : layer_bias(&call->layer, leaf, outputs, bound, call->options.no_bias);
}

static tg_tensor *joined(tg_tensor *a, tg_tensor *b, int axis)
{
    return a == TG_NO_TENSOR ? b : tg_concat((tg_tensor *[]){a, b}, 2, axis);
}

/* One direction of one layer. Sweeps are numbered as the rows of the states are. */
static tg_tensor *run_sweep(struct recurrence *call, tg_tensor *x, int sweep)
{
    tg_tensor *input_weights = parameter(call, "weight_ih", sweep, &value_at(x)->shape.at[2]);
    tg_tensor *recurrent_weights = parameter(call, "weight_hh", sweep, &call->units);
    tg_tensor *bias = parameter(call, "bias_ih", sweep, NULL),
              *recurrent_bias = parameter(call, "bias_hh", sweep, NULL);
    if (call->layer.has_failed) return NULL;

    tg_tensor *first[STATES], *end[STATES] = {NULL, NULL}, **wanted[STATES];
    for (int i = 0; i < STATES; i++) {
        first[i] = call->first[i];
        if (first[i] != TG_NO_TENSOR) first[i] = tg_squeeze(tg_rows(first[i], sweep, 1), TG_DIMS(0));
        wanted[i] = call->last[i] ? &end[i] : NULL;
    }
    bool is_reversed = sweep % call->directions;
    tg_tensor *y = call->gates == GRU_GATES
                       ? tg_gru_with(x, input_weights, recurrent_weights, bias, recurrent_bias, first[H],
                                     call->lengths, is_reversed, wanted[H])
                       : tg_lstm_with(x, input_weights, recurrent_weights,
                                      bias == TG_NO_TENSOR ? bias : tg_add(bias, recurrent_bias), first[H],
                                      first[C], call->lengths, is_reversed, wanted[H], wanted[C]);
    for (int i = 0; y && i < STATES; i++)
        if (wanted[i] && !(call->ends[i] = joined(call->ends[i], tg_expand_dims(end[i], 0), 0))) return NULL;
    return y;
}

static tg_tensor *run_layers(struct recurrence *call, tg_tensor *x)
{
    double dropout = call->options.dropout;
    if (tgi_find_dropout(&call->layer, &dropout)) return NULL;
    for (int level = 0; x && level < call->options.layers; level++) {
        if (level > 0 && dropout > 0) x = tg_dropout(call->layer.model->generator, x, dropout);
        tg_tensor *y = x ? TG_NO_TENSOR : NULL;
        for (int i = 0; y && i < call->directions; i++)
            y = joined(y, run_sweep(call, x, level * call->directions + i), -1);
        x = y;
    }
    return x;
}

static tg_status read_call(struct recurrence *call, tg_tensor *x, const tg_nn_recurrent_options *given,
                           const char *who)
{
    static const char *const names[STATES] = {"h0", "c0"};
    enum { MOST_LAYERS = 1 << 16 };
    tg_nn_recurrent_options *options = &call->options;
    if (given) *options = *given;
    const struct value *value = tgi_layer_sequence(x, who, "x");
    if (!value || !tgi_is_size(call->units, who, "units") ||
        !is_tensor_or_none(call->lengths, who, "lengths") || !tgi_is_rate(options->dropout, who, "dropout"))
        return tg_error();
    if (options->layers < 0 || options->layers > MOST_LAYERS)
        return tg_fail(TG_ERROR_ARGUMENT, "%s: 'layers' must be from 1 to %d, but got %d", who, MOST_LAYERS,
                       options->layers);
    if (options->layers == 0) options->layers = 1;
    call->directions = options->bidirectional ? 2 : 1;

    tg_dims shape = TG_DIMS((int64_t)options->layers * call->directions, value->shape.at[0], call->units);
    for (int i = 0; i < STATES; i++) {
        if (!is_tensor_or_none(call->first[i], who, names[i])) return tg_error();
        if (call->first[i] != TG_NO_TENSOR && !same_shape(&value_at(call->first[i])->shape, &shape))
            return tg_fail(TG_ERROR_SHAPE, "%s: '%s' must have shape %s, but has shape %s", who, names[i],
                           DIMS_TEXT(&shape), DIMS_TEXT(&value_at(call->first[i])->shape));
        call->ends[i] = TG_NO_TENSOR;
    }
    return TG_OK;
}

static tg_tensor *recurrent(struct recurrence *call, tg_model *model, const char *name, tg_tensor *x,
                            const tg_nn_recurrent_options *given, const char *who)
{
    tg_tensor *results[1 + STATES] = {NULL};
    enum layer_kind kind = call->gates == GRU_GATES ? GRU : LSTM;
    if (read_call(call, x, given, who) == TG_OK && tgi_begin_layer(&call->layer, kind, model, name, who)) {
        results[0] = run_layers(call, x);
        memcpy(results + 1, call->ends, sizeof call->ends);
        tgi_end_layer(&call->layer, results, COUNT(results));
    }
    for (int i = 0; i < STATES; i++)
        if (call->last[i]) *call->last[i] = results[1 + i];
    return results[0];
}

tg_tensor *tg_nn_lstm(tg_model *model, const char *name, tg_tensor *x, int64_t units)
{
    struct recurrence call = {
        .gates = LSTM_GATES, .units = units, .lengths = TG_NO_TENSOR, .first = {TG_NO_TENSOR, TG_NO_TENSOR}};
    return recurrent(&call, model, name, x, NULL, __func__);
}

tg_tensor *tg_nn_lstm_with(tg_model *model, const char *name, tg_tensor *x, int64_t units, tg_tensor *h0,
                           tg_tensor *c0, tg_tensor *lengths, tg_tensor **last_h, tg_tensor **last_c,
                           const tg_nn_recurrent_options *options)
{
    struct recurrence call = {
        .gates = LSTM_GATES, .units = units, .lengths = lengths, .first = {h0, c0}, .last = {last_h, last_c}};
    return recurrent(&call, model, name, x, options, __func__);
}

tg_tensor *tg_nn_gru(tg_model *model, const char *name, tg_tensor *x, int64_t units)
{
    struct recurrence call = {
        .gates = GRU_GATES, .units = units, .lengths = TG_NO_TENSOR, .first = {TG_NO_TENSOR, TG_NO_TENSOR}};
    return recurrent(&call, model, name, x, NULL, __func__);
}

tg_tensor *tg_nn_gru_with(tg_model *model, const char *name, tg_tensor *x, int64_t units, tg_tensor *h0,
                          tg_tensor *lengths, tg_tensor **last_h, const tg_nn_recurrent_options *options)
{
    struct recurrence call = {
        .gates = GRU_GATES, .units = units, .lengths = lengths, .first = {h0, TG_NO_TENSOR}, .last = {last_h}};
    return recurrent(&call, model, name, x, options, __func__);
}
