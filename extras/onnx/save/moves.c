/* Ops that rearrange and pick. */
#include <stdlib.h>

#include "extras/onnx/save/writer.h"

/* ---- Copies and views ---- */

static struct symbol same(struct writer *writer, UNUSED const char *text) { return input_of(writer, 0); }

static struct symbol zeros(struct writer *writer, UNUSED const char *text) { return filled_with(writer, 0); }
static struct symbol ones(struct writer *writer, UNUSED const char *text) { return filled_with(writer, 1); }

static struct symbol reshape(struct writer *writer, UNUSED const char *text)
{
    return tgi_onnx_reshaped(writer, input_of(writer, 0), writer->entry->shape);
}

static struct symbol transpose(struct writer *writer, UNUSED const char *text)
{
    return tgi_onnx_permuted(writer, input_of(writer, 0), dims_of(writer, "perm"));
}

static struct symbol broadcast(struct writer *writer, UNUSED const char *text)
{
    return expanded(writer, input_of(writer, 0));
}

static struct symbol tile(struct writer *writer, const char *op)
{
    struct symbol x = numbers_of(writer, 0);
    if (x.shape.count == 0) return x;
    return result(writer, EMIT(writer, op, {plain_id(writer, x), dims_id(writer, dims_of(writer, "reps"))}),
                  x.dtype, false);
}

/* ---- Cutting and joining ---- */

/* With no strides, they are 1. */
static struct symbol window(struct writer *writer, struct symbol x, tg_dims begin, tg_dims strides,
                            tg_dims shape)
{
    if (strides.count == 0) strides = repeated(begin.count, 1);
    if (begin.count == 0) return x;
    tg_dims end = begin, axes = begin;
    for (int axis = 0; axis < begin.count; axis++) {
        end.at[axis] += strides.at[axis] * shape.at[axis];
        if (end.at[axis] < 0) end.at[axis] = INT64_MIN;
        axes.at[axis] = place_of(x, axis);
    }
    int id = EMIT(writer, "Slice",
                  {tgi_onnx_id(writer, x), dims_id(writer, begin), dims_id(writer, end), dims_id(writer, axes),
                   dims_id(writer, strides)});
    return (struct symbol){id, x.dtype, shape, x.is_channels_first};
}

static struct symbol slice(struct writer *writer, UNUSED const char *text)
{
    return window(writer, input_of(writer, 0), dims_of(writer, "begin"), dims_of(writer, "strides"),
                  writer->entry->shape);
}

static struct symbol reverse(struct writer *writer, UNUSED const char *text)
{
    tg_dims shape = writer->entry->shape, axes = axes_of(writer), begin = repeated(shape.count, 0),
            strides = repeated(shape.count, 1);
    for (int i = 0; i < axes.count; i++)
        begin.at[axes.at[i]] = shape.at[axes.at[i]] - 1, strides.at[axes.at[i]] = -1;
    return window(writer, input_of(writer, 0), begin, strides, shape);
}

/* To the entry's shape. */
static struct symbol padded(struct writer *writer, struct symbol x, tg_dims before, double value)
{
    int64_t pads[2 * TG_MAX_RANK] = {0};
    int rank = x.shape.count;
    if (rank == 0) return x;
    if (size_of(x.shape) == 0) return filled_with(writer, value);
    for (int axis = 0; axis < rank; axis++) {
        pads[place_of(x, axis)] = axis < before.count ? before.at[axis] : 0;
        pads[rank + place_of(x, axis)] =
            writer->entry->shape.at[axis] - x.shape.at[axis] - pads[place_of(x, axis)];
    }
    int id = EMIT(writer, "Pad",
                  {tgi_onnx_id(writer, x),
                   constant_id(writer, tg_from_data(TG_INT64, TG_DIMS(2 * (int64_t)rank), pads)),
                   constant_id(writer, tg_cast(tg_fill(writer->entry->dtype, TG_NO_DIMS, value), x.dtype))});
    return result(writer, id, x.dtype, x.is_channels_first);
}

static struct symbol pad(struct writer *writer, UNUSED const char *text)
{
    return padded(writer, numbers_of(writer, 0), dims_of(writer, "before"), number_of(writer, "value"));
}

static struct symbol slice_update(struct writer *writer, const char *formula)
{
    struct symbol update = tgi_onnx_plain(writer, numbers_of(writer, 1));
    struct symbol mask = {EVALUATE(writer, "Expand(1, a)", update.dtype, {dims_id(writer, update.shape)}),
                          update.dtype, update.shape};
    if (size_of(update.shape) == 0) return input_of(writer, 0);
    int id = EVALUATE(writer, formula, update.dtype,
                      {tgi_onnx_id(writer, padded(writer, mask, dims_of(writer, "begin"), 0)),
                       tgi_onnx_id(writer, padded(writer, update, dims_of(writer, "begin"), 0)),
                       plain_id(writer, numbers_of(writer, 0))});
    return result(writer, id, update.dtype, false);
}

static int counting_id(struct writer *writer, int64_t count)
{
    return EVALUATE(writer, "Range(0, a, 1)", TG_INT64, {constant_id(writer, whole(count))});
}

static struct symbol slice_update_at(struct writer *writer, const char *op)
{
    struct symbol x = numbers_of(writer, 0), update = numbers_of(writer, 1);
    int axis = axis_of(writer, x.shape.count);
    int64_t length = update.shape.at[axis];
    int first = plain_id(writer, indices_of(writer, 2, x.shape.at[axis] - length + 1));
    if (size_of(update.shape) == 0) return x;
    struct symbol places = {EMIT(writer, "Add", {counting_id(writer, length), first}), TG_INT64,
                            TG_DIMS(length)};
    tg_dims along = repeated(x.shape.count - axis, 1);
    along.at[0] = length;
    places = expanded_to(writer, tgi_onnx_reshaped(writer, places, along), update.shape);
    return result(writer,
                  EMIT(writer, op, {plain_id(writer, x), places.id, plain_id(writer, update)},
                       {int_setting("axis", axis)}),
                  x.dtype, false);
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

/* ---- Adding to slices ---- */

struct addition {
    int whole, part; /* entries */
    tg_dims begin, strides;
};

static struct symbol add_to_slice(struct writer *writer, UNUSED const char *text)
{
    if (size_of(input_of(writer, 1).shape) == 0) return input_of(writer, 0);
    if (tgi_onnx_grow(&writer->additions, writer->addition_count, sizeof(struct addition)))
        return tgi_onnx_constant(writer, NULL);
    const int *inputs = writer->entry->inputs;
    writer->additions[writer->addition_count++] =
        (struct addition){inputs[0], inputs[1], dims_of(writer, "begin"), dims_of(writer, "strides")};
    return (struct symbol){0, writer->entry->dtype, writer->entry->shape, .addition = writer->addition_count};
}

static int flat_id(struct writer *writer, struct symbol x)
{
    return plain_id(writer, tgi_onnx_reshaped(writer, tgi_onnx_cast(writer, x, arithmetic_dtype(x.dtype)),
                                              TG_DIMS(size_of(x.shape))));
}

static struct symbol sum_of_chain(struct writer *writer, struct symbol last)
{
    int count = 0;
    struct symbol x = last;
    for (; x.addition; x = writer->entries[writer->additions[x.addition - 1].whole]) count++;
    int first = flat_id(writer, x), *parts = tgi_onnx_alloc(2 * (size_t)count, sizeof(int));
    if (!parts) return tgi_onnx_constant(writer, NULL);
    tg_dims flat = TG_DIMS(size_of(x.shape));
    struct symbol places =
        tgi_onnx_reshaped(writer, (struct symbol){counting_id(writer, *flat.at), TG_INT64, flat}, x.shape);
    x = last;
    for (int i = count - 1; i >= 0; i--) {
        const struct addition *addition = &writer->additions[x.addition - 1];
        struct symbol part = writer->entries[addition->part];
        tg_scope_begin();
        parts[i] = flat_id(writer, part);
        parts[count + i] =
            flat_id(writer, window(writer, places, addition->begin, addition->strides, part.shape));
        tg_scope_end();
        x = writer->entries[addition->whole];
    }
    struct new_node joining = {"Concat", .settings = {int_setting("axis", 0)}, .list = parts,
                               .list_count = count};
    int updates = tgi_onnx_emit(writer, &joining);
    joining.list += count;
    int id = EMIT(writer, "ScatterElements", {first, tgi_onnx_emit(writer, &joining), updates},
                  {text_setting("reduction", "add")});
    free(parts);
    return tgi_onnx_cast(
        writer, tgi_onnx_reshaped(writer, (struct symbol){id, arithmetic_dtype(last.dtype), flat}, last.shape),
        last.dtype);
}

void tgi_onnx_settle(struct writer *writer)
{
    const tg_program_entry *entry = writer->entry;
    for (int i = entry->op && same_text(entry->op, "add_to_slice"); i < entry->input_count; i++)
        if (input_of(writer, i).addition)
            writer->entries[entry->inputs[i]] = sum_of_chain(writer, input_of(writer, i));
}

/* ---- Picking ---- */

static struct symbol gather(struct writer *writer, const char *op)
{
    struct symbol x = input_of(writer, 0);
    int axis = axis_of(writer, x.shape.count),
        indices = plain_id(writer, indices_of(writer, 1, x.shape.at[axis]));
    return plain_result(writer, EMIT(writer, op, {plain_id(writer, x), indices}, {int_setting("axis", axis)}));
}

/* ONNX Runtime's ScatterND loses terms, when threads add them to one place. */
static struct symbol added_at(struct writer *writer, struct symbol x, int indices, struct symbol updates,
                              int axis)
{
    if (size_of(updates.shape) == 0) return x;
    tg_dtype dtype = dtype_for_sum(writer, updates.shape.at[axis]);
    int id = EMIT(writer, "ScatterElements",
                  {plain_id(writer, tgi_onnx_cast(writer, x, dtype)), indices,
                   plain_id(writer, tgi_onnx_cast(writer, updates, dtype))},
                  {int_setting("axis", axis), text_setting("reduction", "add")});
    return (struct symbol){id, dtype, x.shape};
}

static struct symbol scatter_add(struct writer *writer, UNUSED const char *text)
{
    int axis = axis_of(writer, writer->entry->shape.count);
    int indices = plain_id(writer, indices_of(writer, 1, writer->entry->shape.at[axis]));
    return added_at(writer, input_of(writer, 0), indices, input_of(writer, 2), axis);
}

static struct symbol segment_sum(struct writer *writer, UNUSED const char *text)
{
    tg_dims shape = writer->entry->shape, rows = TG_DIMS(size_of(input_of(writer, 1).shape), 1);
    int ids = plain_id(writer, tgi_onnx_reshaped(writer, indices_of(writer, 1, shape.at[0]), rows));
    rows.at[1] = size_of(shape) / shape.at[0];
    struct symbol sums = tgi_onnx_reshaped(writer, filled_with(writer, 0), TG_DIMS(shape.at[0], rows.at[1]));
    if (rows.at[0] > 0)
        sums = added_at(writer, sums, EMIT(writer, "Expand", {ids, dims_id(writer, rows)}),
                        tgi_onnx_reshaped(writer, input_of(writer, 0), rows), 0);
    return tgi_onnx_reshaped(writer, sums, shape);
}

static struct symbol one_hot(struct writer *writer, const char *op)
{
    tg_dims shape = writer->entry->shape;
    int64_t depth = shape.at[shape.count - 1];
    shape.at[shape.count - 1] = 1;
    int indices = plain_id(writer, tgi_onnx_reshaped(writer, indices_of(writer, 0, depth), shape));
    return result(writer, EMIT(writer, op, {indices, constant_id(writer, counting(depth))}), TG_BOOL, false);
}

static struct symbol band_part(struct writer *writer, const char *op)
{
    tg_dtype dtype = arithmetic_dtype(writer->entry->dtype);
    if (dtype == TG_INT32) dtype = TG_INT64; /* for which ONNX Runtime has it */
    int id = plain_id(writer, tgi_onnx_cast(writer, input_of(writer, 0), dtype));
    int64_t lower = (int64_t)fmin(number_of(writer, "lower"), INT32_MAX),
            upper = (int64_t)fmin(number_of(writer, "upper"), INT32_MAX);
    if (lower >= 0) id = EMIT(writer, op, {id, constant_id(writer, whole(-lower))}, {int_setting("upper", 1)});
    if (upper >= 0) id = EMIT(writer, op, {id, constant_id(writer, whole(upper))}, {int_setting("upper", 0)});
    return result(writer, id, dtype, false);
}

const struct translation tgi_onnx_moves[] = {
    {"conj", same},
    {"imag", zeros},
    {"zeros_like", zeros},
    {"ones_like", ones},
    {"reshape", reshape},
    {"transpose", transpose},
    {"broadcast_to", broadcast},
    {"tile", tile, "Tile"},
    {"slice", slice},
    {"strided_slice", slice},
    {"reverse", reverse},
    {"pad", pad},
    {"slice_update", slice_update, "Where(Greater(a, 0), b, c)"},
    {"slice_update_at", slice_update_at, "ScatterElements"},
    {"add_to_slice", add_to_slice},
    {"concat", join},
    {"stack", join},
    {"gather", gather, "Gather"},
    {"take_along_axis", gather, "GatherElements"},
    {"scatter_add", scatter_add},
    {"segment_sum", segment_sum},
    {"one_hot", one_hot, "Equal"},
    {"band_part", band_part, "Trilu"},
    {NULL},
};
