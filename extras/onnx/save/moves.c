/* Ops that rearrange, pick and reduce. */
#include <stdlib.h>

#include "extras/onnx/save/writer.h"

static int axis_of(const struct writer *writer, int rank)
{
    int axis = (int)number_of(writer, "axis");
    return axis < 0 ? axis + rank : axis;
}

static tg_dims axes_of(const struct writer *writer)
{
    tg_dims axes = dims_of(writer, "axes");
    int rank = input_of(writer, 0).shape.count;
    for (int i = 0; i < axes.count; i++) axes.at[i] += axes.at[i] < 0 ? rank : 0;
    return axes.count < 0 ? axes_between(0, rank) : axes;
}

/* Where a symbol is held with that axis. */
static int64_t place_of(struct symbol x, int64_t axis)
{
    if (!x.is_channels_first || axis == 0) return axis;
    return axis == x.shape.count - 1 ? 1 : axis + 1;
}

/* ---- Copies and views ---- */

static struct symbol same(struct writer *writer, UNUSED const char *text) { return input_of(writer, 0); }

static struct symbol filled(struct writer *writer, const char *number)
{
    int value = tgi_onnx_evaluate(writer, number, writer->entry->dtype, NULL);
    return plain_result(writer, EMIT(writer, "Expand", {value, dims_id(writer, writer->entry->shape)}));
}

static struct symbol reshape(struct writer *writer, UNUSED const char *text)
{
    return tgi_onnx_reshaped(writer, input_of(writer, 0), writer->entry->shape);
}

static struct symbol transpose(struct writer *writer, UNUSED const char *text)
{
    return tgi_onnx_permuted(writer, input_of(writer, 0), dims_of(writer, "perm"));
}

static struct symbol repeat(struct writer *writer, const char *op)
{
    int x = plain_input(writer, 0);
    return plain_result(writer, EMIT(writer, op,
                                     {x, dims_id(writer, same_text(op, "Tile") ? dims_of(writer, "reps")
                                                                               : writer->entry->shape)}));
}

/* ---- Cutting and joining ---- */

/* A window with the entry's shape. */
static struct symbol window(struct writer *writer, tg_dims begin, tg_dims strides)
{
    struct symbol x = input_of(writer, 0);
    tg_dims end = begin, axes = begin;
    for (int axis = 0; axis < begin.count; axis++) {
        end.at[axis] += strides.at[axis] * writer->entry->shape.at[axis];
        if (end.at[axis] < 0) end.at[axis] = INT64_MIN;
        axes.at[axis] = place_of(x, axis);
    }
    int id = EMIT(writer, "Slice",
                  {tgi_onnx_id(writer, x), dims_id(writer, begin), dims_id(writer, end), dims_id(writer, axes),
                   dims_id(writer, strides)});
    return result(writer, id, x.dtype, x.is_channels_first);
}

static struct symbol slice(struct writer *writer, UNUSED const char *text)
{
    tg_dims begin = dims_of(writer, "begin"), strides = dims_of(writer, "strides");
    return window(writer, begin, strides.count ? strides : repeated(begin.count, 1));
}

static struct symbol reverse(struct writer *writer, UNUSED const char *text)
{
    tg_dims shape = writer->entry->shape, axes = axes_of(writer), begin = repeated(shape.count, 0),
            strides = repeated(shape.count, 1);
    for (int i = 0; i < axes.count; i++)
        begin.at[axes.at[i]] = shape.at[axes.at[i]] - 1, strides.at[axes.at[i]] = -1;
    return window(writer, begin, strides);
}

/* To the entry's shape. */
static int padded(struct writer *writer, struct symbol x, tg_dims before, double value)
{
    int64_t pads[2 * TG_MAX_RANK] = {0};
    int rank = x.shape.count;
    for (int axis = 0; axis < rank; axis++) {
        pads[place_of(x, axis)] = axis < before.count ? before.at[axis] : 0;
        pads[rank + place_of(x, axis)] =
            writer->entry->shape.at[axis] - x.shape.at[axis] - pads[place_of(x, axis)];
    }
    return EMIT(writer, "Pad",
                {tgi_onnx_id(writer, x),
                 constant_id(writer, tg_from_data(TG_INT64, TG_DIMS(2 * (int64_t)rank), pads)),
                 constant_id(writer, tg_cast(tg_scalar(value), x.dtype))});
}

static struct symbol pad(struct writer *writer, UNUSED const char *text)
{
    struct symbol x = input_of(writer, 0);
    return result(writer, padded(writer, x, dims_of(writer, "before"), number_of(writer, "value")), x.dtype,
                  x.is_channels_first);
}

static struct symbol slice_update(struct writer *writer, const char *formula)
{
    tg_dtype dtype = arithmetic_dtype(writer->entry->dtype);
    struct symbol update = tgi_onnx_plain(writer, tgi_onnx_cast(writer, input_of(writer, 1), dtype));
    struct symbol ones = {
        EMIT(writer, "Expand", {tgi_onnx_evaluate(writer, "1", dtype, NULL), dims_id(writer, update.shape)}),
        dtype, update.shape};
    int ids[] = {padded(writer, ones, dims_of(writer, "begin"), 0),
                 padded(writer, update, dims_of(writer, "begin"), 0),
                 plain_id(writer, tgi_onnx_cast(writer, input_of(writer, 0), dtype))};
    return result(writer, tgi_onnx_evaluate(writer, formula, dtype, ids), dtype, false);
}

static struct symbol join(struct writer *writer, UNUSED const char *text)
{
    const tg_program_entry *entry = writer->entry;
    int rank = entry->shape.count, axis = axis_of(writer, rank),
        *ids = tgi_onnx_alloc((size_t)entry->input_count, sizeof(int));
    if (!ids) return tgi_onnx_constant(writer, NULL);
    bool stacks = same_text(entry->op, "stack");
    struct symbol y = result(writer, 0, entry->dtype, !stacks && input_of(writer, 0).is_channels_first);
    tg_dims layer = entry->shape;
    layer.at[axis] = 1;
    for (int i = 0; i < entry->input_count; i++) {
        struct symbol x = tgi_onnx_cast(writer, input_of(writer, i), entry->dtype);
        if (stacks) x = tgi_onnx_reshaped(writer, x, layer);
        ids[i] = y.is_channels_first ? tgi_onnx_id(writer, tgi_onnx_channels_first(writer, x, rank))
                                     : plain_id(writer, x);
    }
    y.id = EMIT(writer, "Concat", .settings = {int_setting("axis", (double)place_of(y, axis))}, .list = ids,
                .list_count = entry->input_count);
    free(ids);
    return y;
}

/* ---- Picking ---- */

static struct symbol gather(struct writer *writer, const char *op)
{
    return plain_result(writer, EMIT(writer, op, {plain_input(writer, 0), plain_input(writer, 1)},
                                     {int_setting("axis", number_of(writer, "axis"))}));
}

static struct symbol segment_sum(struct writer *writer, const char *op)
{
    tg_dims tuples = input_of(writer, 1).shape;
    if (tuples.count == TG_MAX_RANK) return tgi_onnx_cannot_write(writer);
    tuples.at[tuples.count++] = 1;
    int ids = plain_id(writer,
                       tgi_onnx_reshaped(writer, tgi_onnx_cast(writer, input_of(writer, 1), TG_INT64), tuples));
    return plain_result(writer, EMIT(writer, op, {filled(writer, "0").id, ids, plain_input(writer, 0)},
                                     {text_setting("reduction", "add")}));
}

static struct symbol one_hot(struct writer *writer, const char *op)
{
    tg_dims shape = writer->entry->shape;
    int classes = constant_id(writer, counting(shape.at[shape.count - 1]));
    shape.at[shape.count - 1] = 1;
    int indices = plain_id(
        writer, tgi_onnx_reshaped(writer, tgi_onnx_cast(writer, input_of(writer, 0), TG_INT64), shape));
    return result(writer, EMIT(writer, op, {indices, classes}), TG_BOOL, false);
}

static struct symbol band_part(struct writer *writer, const char *op)
{
    int id = plain_input(writer, 0);
    int64_t lower = (int64_t)fmin(number_of(writer, "lower"), INT32_MAX),
            upper = (int64_t)fmin(number_of(writer, "upper"), INT32_MAX);
    if (lower >= 0) id = EMIT(writer, op, {id, constant_id(writer, whole(-lower))}, {int_setting("upper", 1)});
    if (upper >= 0) id = EMIT(writer, op, {id, constant_id(writer, whole(upper))}, {int_setting("upper", 0)});
    return plain_result(writer, id);
}

/* ---- Along axes ---- */

static struct symbol reduce(struct writer *writer, const char *op)
{
    struct symbol x = tgi_onnx_cast(writer, input_of(writer, 0), arithmetic_dtype(writer->entry->dtype));
    tg_dims axes = axes_of(writer);
    bool keeps = number_of(writer, "keep_dims") != 0;
    if (!keeps) x = tgi_onnx_plain(writer, x);
    for (int i = 0; i < axes.count; i++) axes.at[i] = place_of(x, axes.at[i]);
    if (axes.count == 0) return x;
    int id =
        EMIT(writer, op, {tgi_onnx_id(writer, x), dims_id(writer, axes)}, {int_setting("keepdims", keeps)});
    return result(writer, id, x.dtype, x.is_channels_first);
}

static int numbers_of_input(struct writer *writer)
{
    return plain_id(writer,
                    tgi_onnx_cast(writer, input_of(writer, 0), arithmetic_dtype(input_of(writer, 0).dtype)));
}

static struct symbol find_extreme(struct writer *writer, const char *op)
{
    int id = EMIT(writer, op, {numbers_of_input(writer)},
                  {int_setting("axis", number_of(writer, "axis")), int_setting("keepdims", 0)});
    return result(writer, id, TG_INT64, false);
}

static struct symbol argsort(struct writer *writer, const char *op)
{
    int axis = axis_of(writer, writer->entry->shape.count);
    int values =
        EMIT(writer, op, {numbers_of_input(writer), dims_id(writer, TG_DIMS(writer->entry->shape.at[axis]))},
             {int_setting("axis", axis), int_setting("largest", number_of(writer, "descending"))}, 1);
    return result(writer, values + 1, TG_INT64, false);
}

static struct symbol cumsum(struct writer *writer, const char *op)
{
    int id = EMIT(writer, op,
                  {numbers_of_input(writer), constant_id(writer, whole((int64_t)number_of(writer, "axis")))},
                  {int_setting("exclusive", number_of(writer, "exclusive")),
                   int_setting("reverse", number_of(writer, "reverse"))});
    return result(writer, id, arithmetic_dtype(input_of(writer, 0).dtype), false);
}

static struct symbol softmax(struct writer *writer, const char *op)
{
    int id = EMIT(writer, op, {plain_input(writer, 0)}, {int_setting("axis", number_of(writer, "axis"))});
    if (attr_of(writer, "scale").name && number_of(writer, "scale") != 1)
        id = tgi_onnx_evaluate(writer, "Mul(a, scale)", writer->entry->dtype, (int[3]){id});
    return plain_result(writer, id);
}

const struct translation tgi_onnx_moves[] = {
    {"cast", same},
    {"zeros_like", filled, "0"},
    {"ones_like", filled, "1"},
    {"reshape", reshape},
    {"transpose", transpose},
    {"broadcast_to", repeat, "Expand"},
    {"tile", repeat, "Tile"},
    {"slice", slice},
    {"strided_slice", slice},
    {"reverse", reverse},
    {"pad", pad},
    {"slice_update", slice_update, "Where(Greater(a, 0), b, c)"},
    {"concat", join},
    {"stack", join},
    {"gather", gather, "Gather"},
    {"take_along_axis", gather, "GatherElements"},
    {"segment_sum", segment_sum, "ScatterND"},
    {"one_hot", one_hot, "Equal"},
    {"band_part", band_part, "Trilu"},
    {"sum", reduce, "ReduceSum"},
    {"mean", reduce, "ReduceMean"},
    {"prod", reduce, "ReduceProd"},
    {"max", reduce, "ReduceMax"},
    {"min", reduce, "ReduceMin"},
    {"all", reduce, "ReduceMin"},
    {"any", reduce, "ReduceMax"},
    {"argmax", find_extreme, "ArgMax"},
    {"argmin", find_extreme, "ArgMin"},
    {"argsort", argsort, "TopK"},
    {"cumsum", cumsum, "CumSum"},
    {"softmax", softmax, "Softmax"},
    {"log_softmax", softmax, "LogSoftmax"},
    {NULL},
};
