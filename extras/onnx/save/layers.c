/* Products and layers, as the operators that ONNX has for them. */
#include "extras/onnx/save/writer.h"

/* ---- Products ---- */

/* As a stack of matrices with that rank, or more. ONNX Runtime misreads a vector beside a transposed matrix. */
static int factor(struct writer *writer, int index, const char *flag, int rank)
{
    struct symbol x = numbers_of(writer, index);
    tg_dims shape = x.shape, perm = axes_between(0, shape.count);
    /* It would also scale the product rather than the factor, which may be too late to avoid an overflow. */
    if (mark_of(writer, x.id).may_be_scaled) x.id = EMIT(writer, "Sum", {x.id});
    if (shape.count == 1) {
        x = tgi_onnx_reshaped(writer, x, index == 0 ? TG_DIMS(1, shape.at[0]) : TG_DIMS(shape.at[0], 1));
    } else if (shape.count > 1 && number_of(writer, flag) != 0) {
        perm.at[perm.count - 2]++, perm.at[perm.count - 1]--;
        x = tgi_onnx_permuted(writer, x, perm);
    }
    return plain_id(writer, with_rank(writer, x, rank));
}

/* ONNX Runtime fuses a transpose and a MatMul into an operator that it lacks for float64. */
static struct symbol product(struct writer *writer, const char *op)
{
    tg_dims a = input_of(writer, 0).shape, b = input_of(writer, 1).shape;
    if (size_of(a) == 0 || size_of(b) == 0) return filled_with(writer, 0);
    bool is_einsum = same_text(op, "Einsum");
    int rank = is_einsum ? (int)max64(a.count, b.count) : 0;
    int id = EMIT(writer, op, {factor(writer, 0, "transpose_a", rank), factor(writer, 1, "transpose_b", rank)},
                  {text_setting(is_einsum ? "equation" : NULL, "...ij,...jk->...ik")});
    if (a.count == 1 || b.count == 1) id = EMIT(writer, "Reshape", {id, dims_id(writer, writer->entry->shape)});
    return result(writer, id, arithmetic_dtype(writer->entry->dtype), false);
}

static int plain_numbers(struct writer *writer, int index)
{
    return plain_id(writer, numbers_of(writer, index));
}

static struct symbol dense(struct writer *writer, const char *op)
{
    tg_dims x = input_of(writer, 0).shape;
    int bias = plain_numbers(writer, 2);
    if (bias && x.count == 2 && size_of(x) > 0)
        return result(writer, EMIT(writer, "Gemm", {plain_numbers(writer, 0), plain_numbers(writer, 1), bias}),
                      arithmetic_dtype(writer->entry->dtype), false);
    struct symbol y = product(writer, op);
    if (bias) y.id = EVALUATE(writer, "Add(a, b)", y.dtype, {y.id, bias});
    return y;
}

/* ---- Images ---- */

static int images(struct writer *writer)
{
    return tgi_onnx_id(writer,
                       tgi_onnx_channels_first(writer, numbers_of(writer, 0), writer->entry->shape.count));
}

/* ONNX has all that goes before, and then all that goes after. */
static struct setting pads(const struct writer *writer)
{
    tg_dims ours = dims_of(writer, "padding"), theirs = ours;
    for (int i = 0; i < ours.count; i++) theirs.at[i / 2 + i % 2 * ours.count / 2] = ours.at[i];
    return dims_setting("pads", theirs);
}

/* ONNX Runtime misplaces everything if the output's padding is a whole stride. Zeros after the images take the
 * place of each such stride. */
static int lengthened(struct writer *writer, int x, tg_dims *extra)
{
    int64_t zeros[2 * TG_MAX_RANK] = {0}, total = 0, rank = writer->entry->shape.count;
    tg_dims strides = dims_of(writer, "strides");
    for (int i = 0; i < extra->count; i++) {
        total += zeros[rank + 2 + i] = extra->at[i] / strides.at[i];
        extra->at[i] %= strides.at[i];
    }
    return total
               ? EMIT(writer, "Pad", {x, constant_id(writer, tg_from_data(TG_INT64, TG_DIMS(2 * rank), zeros))})
               : x;
}

static struct symbol convolution(struct writer *writer, const char *op)
{
    int rank = writer->entry->shape.count;
    if (size_of(input_of(writer, 0).shape) == 0)
        return input_of(writer, 2).id ? expanded(writer, input_of(writer, 2)) : filled_with(writer, 0);
    tg_dims perm = TG_DIMS(rank - 1, rank - 2), extra = dims_of(writer, "output_padding");
    for (; perm.count < rank; perm.count++) perm.at[perm.count] = perm.count - 2;
    int filter = plain_id(writer, tgi_onnx_permuted(writer, numbers_of(writer, 1), perm));
    int x = lengthened(writer, images(writer), &extra);
    int id = EMIT(writer, op, {x, filter, plain_numbers(writer, 2)},
                  {pads(writer), dims_setting("strides", dims_of(writer, "strides")),
                   dims_setting("dilations", dims_of(writer, "dilations")),
                   int_setting("group", number_of(writer, "groups")),
                   dims_setting(extra.count ? "output_padding" : NULL, extra)});
    return result(writer, id, arithmetic_dtype(writer->entry->dtype), true);
}

static struct symbol pool(struct writer *writer, const char *formula)
{
    tg_dtype dtype = arithmetic_dtype(writer->entry->dtype);
    tg_dims window = dims_of(writer, "window"), padding = dims_of(writer, "padding");
    bool has_empty_windows = size_of(input_of(writer, 0).shape) == 0;
    for (int i = 0; i < padding.count; i++) has_empty_windows |= padding.at[i] >= window.at[i / 2];
    if (has_empty_windows)
        return tgi_onnx_cannot_be(writer, "saved with a window that may lie wholly in the padding");
    int id = EVALUATE(writer, formula, dtype, {images(writer)},
                      {pads(writer), dims_setting("strides", dims_of(writer, "strides")),
                       dims_setting("kernel_shape", window)});
    return result(writer, id, dtype, true);
}

/* ---- Norms ---- */

/* The scale or the offset, as a vector. */
static int per_column(struct writer *writer, int index, tg_dtype dtype)
{
    tg_dims shape = writer->entry->shape, row = TG_DIMS(shape.at[shape.count - 1]);
    if (!input_of(writer, index).id) return constant_id(writer, tg_fill(dtype, row, index == 1));
    return plain_id(writer,
                    tgi_onnx_reshaped(writer, tgi_onnx_cast(writer, input_of(writer, index), dtype), row));
}

/* A row that is large enough for its squares to overflow is scaled down, though not so far that epsilon counts.
 */
static int in_range(struct writer *writer, int x, tg_dtype dtype)
{
    return EVALUATE(
        writer, "Div(a, finite_or(Max(Div(ReduceMax(Abs(a), b), c), 1), 1))", dtype,
        {x, dims_id(writer, TG_DIMS(-1)), EVALUATE(writer, dtype == TG_FLOAT64 ? "0x1p400" : "0x1p40", dtype)});
}

/* RMSNormalization is newer than many a runtime. */
static int standardized(struct writer *writer, int x, tg_dtype dtype, double epsilon)
{
    return EVALUATE(writer, "Div(a, Sqrt(Add(ReduceMean(square(a), b), c)))", dtype,
                    {in_range(writer, x, dtype), dims_id(writer, TG_DIMS(-1)),
                     constant_id(writer, tg_fill(dtype, TG_NO_DIMS, epsilon))});
}

static struct symbol rms_norm(struct writer *writer, const char *formula)
{
    struct symbol x = numbers_of(writer, 0);
    int y = standardized(writer, plain_id(writer, x), x.dtype, number_of(writer, "epsilon"));
    return result(writer, EVALUATE(writer, formula, x.dtype, {y, per_column(writer, 1, x.dtype)}), x.dtype,
                  false);
}

static int centered(struct writer *writer, int x, tg_dtype dtype)
{
    tg_dims shape = writer->entry->shape;
    return EVALUATE(writer, "Sub(a, ReduceSum(Div(a, c), b))", dtype,
                    {x, dims_id(writer, TG_DIMS(-1)),
                     constant_id(writer, tg_fill(dtype, TG_NO_DIMS, (double)shape.at[shape.count - 1]))});
}

/* ONNX Runtime takes the square of the mean from the mean of the squares, so rows come to it centered, and
 * halved lest that overflow. Its epsilon is a float. */
static struct symbol layer_norm(struct writer *writer, const char *op)
{
    struct symbol x = numbers_of(writer, 0);
    int rows = centered(writer, EVALUATE(writer, "Mul(a, 0.5)", x.dtype, {plain_id(writer, x)}), x.dtype);
    int scale = per_column(writer, 1, x.dtype), offset = per_column(writer, 2, x.dtype);
    double epsilon = number_of(writer, "epsilon") / 4;
    int id =
        x.dtype == TG_FLOAT64
            ? EVALUATE(writer, "Add(Mul(a, b), c)", x.dtype,
                       {standardized(writer, centered(writer, rows, x.dtype), x.dtype, epsilon), scale, offset})
            : EMIT(writer, op, {in_range(writer, rows, x.dtype), scale, offset},
                   {float_setting("epsilon", epsilon)});
    return result(writer, id, x.dtype, false);
}

const struct translation tgi_onnx_layers[] = {
    {"matmul", product, "Einsum", DOUBLES},
    {"matmul", product, "MatMul"},
    {"dense", dense, "Einsum", DOUBLES},
    {"dense", dense, "MatMul"},
    {"conv", convolution, "Conv"},
    {"conv_transpose", convolution, "ConvTranspose"},
    /* MaxPool passes over a NaN, and may start from the lowest finite number. */
    {"max_pool", pool, "by_kind(MaxPool_(Where(IsNaN(a), 2, flag(Greater(a, -inf)))), MaxPool_(a))"},
    {"avg_pool", pool, "finite_or(AveragePool_(a), Mul(AveragePool_(Div(a, 0x1p40)), 0x1p40))"},
    {"layer_norm", layer_norm, "LayerNormalization"},
    {"rms_norm", rms_norm, "Mul(a, b)"},
    {NULL},
};
