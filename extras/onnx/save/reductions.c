/* Ops along axes. ONNX Runtime's own pass over a NaN, so each of these looks for one apart. */
#include "extras/onnx/save/writer.h"

static struct symbol of_nothing(struct writer *writer)
{
    const char *op = writer->entry->op;
    bool gives_one = same_text(op, "prod") || same_text(op, "all");
    return filled_with(writer, same_text(op, "mean") ? (double)NAN : gives_one);
}

static struct symbol reduce_in(struct writer *writer, const char *formula, tg_dtype dtype)
{
    if (size_of(input_of(writer, 0).shape) == 0) return of_nothing(writer);
    struct symbol x = tgi_onnx_cast(writer, input_of(writer, 0), dtype);
    tg_dims axes = axes_of(writer);
    bool keeps = number_of(writer, "keep_dims") != 0;
    if (!keeps) x = tgi_onnx_plain(writer, x);
    for (int i = 0; i < axes.count; i++) axes.at[i] = place_of(x, axes.at[i]);
    if (axes.count == 0) return x;
    int id = EVALUATE(writer, formula, dtype, {tgi_onnx_id(writer, x), dims_id(writer, axes)},
                      {int_setting("keepdims", keeps)});
    return result(writer, id, dtype, x.is_channels_first);
}

static struct symbol reduce(struct writer *writer, const char *formula)
{
    return reduce_in(writer, formula, arithmetic_dtype(writer->entry->dtype));
}

static struct symbol sum(struct writer *writer, const char *formula)
{
    return reduce_in(writer, formula,
                     dtype_for_sum(writer, size_of(input_of(writer, 0).shape) / size_of(writer->entry->shape)));
}

/* ONNX Runtime's ReduceMax and ReduceMin misorder int64s whose upper halves are equal. */
static struct symbol whole_extreme(struct writer *writer, const char *op)
{
    struct symbol x = tgi_onnx_plain(writer, input_of(writer, 0));
    tg_dims axes = axes_of(writer);
    for (int i = 0; i < axes.count; i++) {
        struct setting axis = int_setting("axis", (double)axes.at[i]);
        int id = tgi_onnx_id(writer, x);
        x = (struct symbol){EMIT(writer, "GatherElements", {id, EMIT(writer, op, {id}, {axis})}, {axis}),
                            x.dtype, x.shape};
        x.shape.at[axes.at[i]] = 1;
    }
    return tgi_onnx_reshaped(writer, x, writer->entry->shape);
}

static struct symbol find_extreme(struct writer *writer, const char *formula)
{
    struct symbol x = numbers_of(writer, 0);
    int axis = axis_of(writer, input_of(writer, 0).shape.count);
    int id = EVALUATE(writer, formula, x.dtype, {plain_id(writer, x), dims_id(writer, TG_DIMS(axis))},
                      {int_setting("axis", axis)});
    x.shape.at[axis] = 1;
    return tgi_onnx_reshaped(writer, (struct symbol){id, TG_INT64, x.shape}, writer->entry->shape);
}

static int order_of(struct writer *writer, int keys, int axis)
{
    return 1 + EMIT(writer, "TopK", {keys, dims_id(writer, TG_DIMS(writer->entry->shape.at[axis]))},
                    {int_setting("axis", axis), int_setting("largest", number_of(writer, "descending"))}, 1);
}

/* Ties keep their order, so a second sort can move the NaNs past the infinities. */
static struct symbol argsort(struct writer *writer, UNUSED const char *text)
{
    struct symbol x = numbers_of(writer, 0);
    int axis = axis_of(writer, input_of(writer, 0).shape.count), id = plain_id(writer, x);
    if (!is_float(x.dtype)) return result(writer, order_of(writer, id, axis), TG_INT64, false);
    int order = order_of(writer, EVALUATE(writer, "Where(IsNaN(a), inf, a)", x.dtype, {id}), axis);
    int nans = EVALUATE(writer, "GatherElements_(flag(IsNaN(a)), b)", x.dtype, {id, order},
                        {int_setting("axis", axis)});
    order = EMIT(writer, "GatherElements", {order, order_of(writer, nans, axis)}, {int_setting("axis", axis)});
    return result(writer, order, TG_INT64, false);
}

static struct symbol cumsum(struct writer *writer, const char *op)
{
    int axis = axis_of(writer, writer->entry->shape.count);
    struct symbol x =
        tgi_onnx_cast(writer, input_of(writer, 0), dtype_for_sum(writer, writer->entry->shape.at[axis]));
    int id = EMIT(writer, op, {plain_id(writer, x), constant_id(writer, whole(axis))},
                  {int_setting("exclusive", number_of(writer, "exclusive")),
                   int_setting("reverse", number_of(writer, "reverse"))});
    return result(writer, id, x.dtype, false);
}

/* The formula has the logits less the largest, then the largest, and the axes. Infinite logits that are the
 * largest become 0. */
static struct symbol softmax(struct writer *writer, const char *formula)
{
    struct symbol x = numbers_of(writer, 0);
    int axis = axis_of(writer, input_of(writer, 0).shape.count), id = plain_id(writer, x),
        axes = dims_id(writer, TG_DIMS(axis));
    int largest = EMIT(writer, "ReduceMax", {id, axes});
    id = EVALUATE(writer, "Where(Equal(a, b), 0, Sub(a, b))", x.dtype, {id, largest});
    return result(writer, EVALUATE(writer, formula, x.dtype, {id, largest, axes}, {int_setting("axis", axis)}),
                  x.dtype, false);
}

const struct translation tgi_onnx_along_axes[] = {
    {"sum", sum, "ReduceSum_(a, b)"},
    {"mean", sum, "finite_or(ReduceMean_(a, b), Mul(ReduceMean_(Div(a, 0x1p40), b), 0x1p40))"},
    {"prod", reduce, "ReduceProd_(a, b)"},
    {"max", whole_extreme, "ArgMax", TG_DTYPE_BIT(TG_INT64)},
    {"max", reduce, "ReduceMax_(a, b)", WHOLES},
    {"max", reduce, "or_nan(ReduceSum_(or_nan(a, 0), b), ReduceMax_(a, b))"},
    {"min", whole_extreme, "ArgMin", TG_DTYPE_BIT(TG_INT64)},
    {"min", reduce, "ReduceMin_(a, b)", WHOLES},
    {"min", reduce, "or_nan(ReduceSum_(or_nan(a, 0), b), ReduceMin_(a, b))"},
    {"all", reduce, "ReduceMin_(a, b)"},
    {"any", reduce, "ReduceMax_(a, b)"},
    {"argmax", find_extreme, "ArgMax_(a)", WHOLES},
    {"argmax", find_extreme, "Where(IsNaN(ReduceSum(or_nan(a, 0), b)), ArgMax_(flag(IsNaN(a))), ArgMax_(a))"},
    {"argmin", find_extreme, "ArgMin_(a)", WHOLES},
    {"argmin", find_extreme, "Where(IsNaN(ReduceSum(or_nan(a, 0), b)), ArgMax_(flag(IsNaN(a))), ArgMin_(a))"},
    {"argsort", argsort},
    {"cumsum", cumsum, "CumSum"},
    {"softmax", softmax, "Mul(Softmax_(a), Where(Equal(b, -inf), 0, scale))"},
    {"log_softmax", softmax, "Sub(a, Sub(Log(ReduceSum(Exp(a), c)), Where(Equal(b, -inf), -inf, 0)))", DOUBLES},
    {"log_softmax", softmax, "Add(LogSoftmax_(a), Where(Equal(b, -inf), -inf, 0))"},
    {NULL},
};
