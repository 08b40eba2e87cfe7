/* LSTM and GRU, as ONNX's own. Those have the steps first. */
#include "extras/onnx/save/writer.h"

enum { X, W, R, BIAS, LENGTHS = 6, THEIR_LENGTHS = 4, THEIR_STATES };

/* From [rows..., gates units] to [1, gates units, rows...], with the gates in ONNX's order. */
static int in_their_order(struct writer *writer, struct symbol x, bool is_lstm)
{
    static const int32_t lstm[] = {0, 3, 1, 2}, gru[] = {1, 0, 2};
    int64_t gates = is_lstm ? 4 : 3, units = writer->entry->shape.at[2],
            rows = x.shape.count == 2 ? x.shape.at[0] : 1;
    tg_dims shape = x.shape.count == 2 ? TG_DIMS(1, gates * units, rows) : TG_DIMS(1, gates * units);
    tg_tensor *order = tg_from_int32s(TG_DIMS(gates), is_lstm ? lstm : gru);
    if (!x.id) return constant_id(writer, tg_zeros(arithmetic_dtype(writer->entry->dtype), shape));
    x = tgi_onnx_permuted(writer, tgi_onnx_reshaped(writer, x, TG_DIMS(rows, gates, units)), TG_DIMS(1, 2, 0));
    if (x.constant)
        x = tgi_onnx_constant(writer, tg_gather(x.constant, order, 0));
    else
        x = (struct symbol){EMIT(writer, "Gather", {plain_id(writer, x), constant_id(writer, order)}), x.dtype,
                            x.shape};
    return plain_id(writer, tgi_onnx_reshaped(writer, x, shape));
}

/* ONNX Runtime's gates make a number of a NaN. This is [steps, batch, 1]: NaN where x has one, or two
 * infinities that may cancel; NaN throughout where a weight or the row's first state is not finite; and
 * otherwise 0. */
static int spoilage(struct writer *writer, const struct new_node *node, tg_dtype dtype)
{
    int last_axis = dims_id(writer, TG_DIMS(-1));
    int spoiled = EVALUATE(
        writer, "Where(Greater(ReduceSum(Add(flag(IsNaN(a)), flag(Not(is_finite(a)))), b), 1), nan, 0)", dtype,
        {node->in[0], last_axis});
    for (int i = W; i < COUNT(node->in); i++)
        if (node->in[i] && i != THEIR_LENGTHS)
            spoiled = EVALUATE(writer, "Add(a, ReduceSum(Sub(b, b), c))", dtype,
                               {spoiled, node->in[i], i >= THEIR_STATES ? last_axis : 0});
    return spoiled;
}

static struct symbol recurrent(struct writer *writer, const char *op)
{
    bool is_lstm = same_text(op, "LSTM"), is_reverse = number_of(writer, "reverse") != 0;
    int first_state = is_lstm ? 4 : 5, states = LENGTHS - first_state;
    struct symbol x = numbers_of(writer, X), lengths = indices_of(writer, LENGTHS, x.shape.at[1] + 1);
    int64_t batch = x.shape.at[0], steps = x.shape.at[1], units = writer->entry->shape.at[2];
    if (size_of(x.shape) == 0) return tgi_onnx_cannot_be(writer, "saved with an empty 'x'");
    int biases =
        EMIT(writer, "Concat",
             {in_their_order(writer, numbers_of(writer, BIAS), is_lstm),
              in_their_order(writer, is_lstm ? (struct symbol){0} : numbers_of(writer, BIAS + 1), is_lstm)},
             {int_setting("axis", 1)});
    struct new_node node = {op,
                            {plain_id(writer, tgi_onnx_permuted(writer, x, TG_DIMS(1, 0, 2))),
                             in_their_order(writer, numbers_of(writer, W), is_lstm),
                             in_their_order(writer, numbers_of(writer, R), is_lstm), biases,
                             plain_id(writer, tgi_onnx_cast(writer, lengths, TG_INT32))},
                            {int_setting("hidden_size", (double)units),
                             text_setting("direction", is_reverse ? "reverse" : "forward"),
                             int_setting(is_lstm ? NULL : "linear_before_reset", 1)},
                            states};
    int *first = &node.in[THEIR_STATES];
    for (int i = 0; i < states; i++)
        first[i] = plain_id(
            writer, tgi_onnx_reshaped(writer, numbers_of(writer, first_state + i), TG_DIMS(1, batch, units)));
    int y = tgi_onnx_emit(writer, &node), zero = constant_id(writer, whole(0));

    int ends = lengths.id ? plain_id(writer, tgi_onnx_reshaped(writer, lengths, TG_DIMS(batch, 1)))
                          : constant_id(writer, whole(steps));
    int is_live = EMIT(writer, "Less", {constant_id(writer, laid_along(counting(steps), 0, 3)), ends});
    int spoiled = EVALUATE(writer, "Where(b, a, 0)", x.dtype, {spoilage(writer, &node, x.dtype), is_live});
    struct symbol all = tgi_onnx_reshaped(writer, (struct symbol){y, x.dtype, TG_DIMS(steps, 1, batch, units)},
                                          TG_DIMS(steps, batch, units));
    int so_far = EMIT(writer, "CumSum", {spoiled, zero}, {int_setting("reverse", is_reverse)});
    all.id = EVALUATE(writer, "Add(a, Where(c, b, 0))", x.dtype, {all.id, so_far, is_live});
    if (number_of(writer, "appends_states") == 0) return tgi_onnx_permuted(writer, all, TG_DIMS(1, 0, 2));

    int last[2] = {0};
    for (int i = 0; i < states; i++) {
        last[i] = EVALUATE(writer, "Add(a, ReduceSum(b, c))", x.dtype,
                           {y + 1 + i, spoiled, dims_id(writer, TG_DIMS(0))});
        /* ONNX Runtime clears the state of a row of length 0. */
        if (first[i] && lengths.id)
            last[i] = EMIT(writer, "Where", {EMIT(writer, "Equal", {ends, zero}), first[i], last[i]});
    }
    all.id = EMIT(writer, "Concat", {all.id, last[0], last[1]}, {int_setting("axis", 0)});
    all.shape.at[0] += states;
    return tgi_onnx_permuted(writer, all, TG_DIMS(1, 0, 2));
}

const struct translation tgi_onnx_recurrent_layers[] = {
    {"lstm", recurrent, "LSTM"},
    {"gru", recurrent, "GRU"},
    {NULL},
};
