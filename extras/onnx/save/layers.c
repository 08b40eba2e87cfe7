/* Products and layers, as the operators that ONNX has for them. */
#include "extras/onnx/save/writer.h"

/* ---- Products ---- */

static int factor(struct writer *writer, int index, const char *flag)
{
    struct symbol x = input_of(writer, index);
    tg_dims perm = axes_between(0, x.shape.count);
    if (number_of(writer, flag) == 0 || perm.count < 2) return plain_id(writer, x);
    perm.at[perm.count - 2]++, perm.at[perm.count - 1]--;
    return plain_id(writer, tgi_onnx_permuted(writer, x, perm));
}

static struct symbol matmul(struct writer *writer, const char *op)
{
    return plain_result(writer,
                        EMIT(writer, op, {factor(writer, 0, "transpose_a"), factor(writer, 1, "transpose_b")}));
}

static struct symbol dense(struct writer *writer, const char *formula)
{
    int ids[] = {plain_input(writer, 0), plain_input(writer, 1), plain_input(writer, 2)};
    if (writer->entry->shape.count == 2) formula = "Gemm(a, b, c)";
    return plain_result(
        writer, tgi_onnx_evaluate(writer, ids[2] ? formula : "MatMul(a, b)", writer->entry->dtype, ids));
}

/* ---- Images ---- */

static int images(struct writer *writer)
{
    return tgi_onnx_id(writer,
                       tgi_onnx_channels_first(writer, input_of(writer, 0), writer->entry->shape.count));
}

/* ONNX has all that goes before, and then all that goes after. */
static struct setting pads(const struct writer *writer)
{
    tg_dims ours = dims_of(writer, "padding"), theirs = ours;
    for (int i = 0; i < ours.count; i++) theirs.at[i / 2 + i % 2 * ours.count / 2] = ours.at[i];
    return dims_setting("pads", theirs);
}

static struct symbol convolution(struct writer *writer, const char *op)
{
    int rank = writer->entry->shape.count;
    tg_dims perm = TG_DIMS(rank - 1, rank - 2), extra = dims_of(writer, "output_padding");
    for (; perm.count < rank; perm.count++) perm.at[perm.count] = perm.count - 2;
    int filter = plain_id(writer, tgi_onnx_permuted(writer, input_of(writer, 1), perm));
    int id = EMIT(writer, op, {images(writer), filter, plain_input(writer, 2)},
                  {pads(writer), dims_setting("strides", dims_of(writer, "strides")),
                   dims_setting("dilations", dims_of(writer, "dilations")),
                   int_setting("group", number_of(writer, "groups")),
                   dims_setting(extra.count ? "output_padding" : NULL, extra)});
    return result(writer, id, writer->entry->dtype, true);
}

static struct symbol pool(struct writer *writer, const char *op)
{
    int id = EMIT(writer, op, {images(writer)},
                  {pads(writer), dims_setting("strides", dims_of(writer, "strides")),
                   dims_setting("kernel_shape", dims_of(writer, "window"))});
    return result(writer, id, writer->entry->dtype, true);
}

/* ---- Norms ---- */

/* The scale or the offset, as a vector. */
static int per_column(struct writer *writer, int index)
{
    tg_dims shape = writer->entry->shape, row = TG_DIMS(shape.at[shape.count - 1]);
    if (index == 1 && !input_of(writer, 1).id) return constant_id(writer, tg_ones(writer->entry->dtype, row));
    return plain_id(writer, tgi_onnx_reshaped(writer, input_of(writer, index), row));
}

static struct symbol layer_norm(struct writer *writer, const char *op)
{
    return plain_result(writer,
                        EMIT(writer, op, {plain_input(writer, 0), per_column(writer, 1), per_column(writer, 2)},
                             {float_setting("epsilon", number_of(writer, "epsilon"))}));
}

/* RMSNormalization is newer than many a runtime. */
static struct symbol rms_norm(struct writer *writer, const char *formula)
{
    int x = plain_input(writer, 0), ids[] = {x, per_column(writer, 1), dims_id(writer, TG_DIMS(-1))};
    return plain_result(writer, tgi_onnx_evaluate(writer, formula, writer->entry->dtype, ids));
}

/* ---- Recurrent layers ---- */

/* From [rows..., gates units] to [1, gates units, rows...], with the gates in ONNX's order. */
static int in_their_order(struct writer *writer, struct symbol x, bool is_lstm)
{
    static const int32_t lstm[] = {0, 3, 1, 2}, gru[] = {1, 0, 2};
    int64_t gates = is_lstm ? 4 : 3, units = writer->entry->shape.at[2],
            rows = x.shape.count == 2 ? x.shape.at[0] : 1;
    tg_dims shape = x.shape.count == 2 ? TG_DIMS(1, gates * units, rows) : TG_DIMS(1, gates * units);
    tg_tensor *order = tg_from_int32s(TG_DIMS(gates), is_lstm ? lstm : gru);
    if (!x.id) return constant_id(writer, tg_zeros(writer->entry->dtype, shape));
    x = tgi_onnx_permuted(writer, tgi_onnx_reshaped(writer, x, TG_DIMS(rows, gates, units)), TG_DIMS(1, 2, 0));
    if (x.constant)
        x = tgi_onnx_constant(writer, tg_gather(x.constant, order, 0));
    else
        x = (struct symbol){EMIT(writer, "Gather", {plain_id(writer, x), constant_id(writer, order)}), x.dtype,
                            x.shape};
    return plain_id(writer, tgi_onnx_reshaped(writer, x, shape));
}

static struct symbol recurrent(struct writer *writer, const char *op)
{
    enum { X, W, R, BIAS, LENGTHS = 6 };
    bool is_lstm = same_text(op, "LSTM");
    int first_state = is_lstm ? 4 : 5, states = LENGTHS - first_state;
    struct symbol x = input_of(writer, X);
    tg_dims state = TG_DIMS(1, x.shape.at[0], writer->entry->shape.at[2]), steps = state;
    steps.at[0] = x.shape.at[1];
    int biases =
        EMIT(writer, "Concat",
             {in_their_order(writer, input_of(writer, BIAS), is_lstm),
              in_their_order(writer, is_lstm ? (struct symbol){0} : input_of(writer, BIAS + 1), is_lstm)},
             {int_setting("axis", 1)});
    struct new_node node = {
        op,
        {plain_id(writer, tgi_onnx_permuted(writer, x, TG_DIMS(1, 0, 2))),
         in_their_order(writer, input_of(writer, W), is_lstm),
         in_their_order(writer, input_of(writer, R), is_lstm), biases,
         plain_id(writer, tgi_onnx_cast(writer, input_of(writer, LENGTHS), TG_INT32))},
        {int_setting("hidden_size", (double)state.at[2]),
         text_setting("direction", number_of(writer, "reverse") != 0 ? "reverse" : "forward"),
         int_setting(is_lstm ? NULL : "linear_before_reset", 1)},
        states};
    for (int i = 0; i < states; i++)
        node.in[5 + i] = plain_id(writer, tgi_onnx_reshaped(writer, input_of(writer, first_state + i), state));
    int y = tgi_onnx_emit(writer, &node);

    struct symbol all = tgi_onnx_reshaped(
        writer, (struct symbol){y, x.dtype, TG_DIMS(steps.at[0], 1, steps.at[1], steps.at[2])}, steps);
    if (number_of(writer, "appends_states") != 0) {
        all.id = EMIT(writer, "Concat", {all.id, y + 1, is_lstm ? y + 2 : 0}, {int_setting("axis", 0)});
        all.shape.at[0] += states;
    }
    return tgi_onnx_permuted(writer, all, TG_DIMS(1, 0, 2));
}

const struct translation tgi_onnx_layers[] = {
    {"matmul", matmul, "MatMul"},
    {"dense", dense, "Add(MatMul(a, b), c)"},
    {"conv", convolution, "Conv"},
    {"conv_transpose", convolution, "ConvTranspose"},
    {"max_pool", pool, "MaxPool"},
    {"avg_pool", pool, "AveragePool"},
    {"layer_norm", layer_norm, "LayerNormalization"},
    {"rms_norm", rms_norm, "Mul(Div(a, Sqrt(Add(ReduceMean(Mul(a, a), c), epsilon))), b)"},
    {"lstm", recurrent, "LSTM"},
    {"gru", recurrent, "GRU"},
    {NULL},
};
