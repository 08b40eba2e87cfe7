/* Operators that tell or change shapes, and that cut, join and pad. */
#include "extras/onnx/operators/operator.h"

/* Python's, for a bound that may count from the end. */
static int64_t clamped(int64_t bound, int64_t length, int64_t least, int64_t most)
{
    return max64(min64(bound < 0 ? bound + length : bound, most), least);
}

/* ---- From shapes and numbers ---- */

static tg_tensor *run_shape(struct use *use)
{
    tg_dims shape = onnx_shape(use);
    int64_t start = clamped(int_of(use, "start", 0), shape.count, 0, shape.count);
    int64_t end = clamped(int_of(use, "end", shape.count), shape.count, start, shape.count);
    use->is_channels_last = false;
    return tg_from_data(TG_INT64, TG_DIMS(end - start), shape.at + start);
}

static tg_tensor *run_size(struct use *use)
{
    use->is_channels_last = false;
    return whole(tg_size(use->in[0]));
}

static tg_tensor *run_constant_of_shape(struct use *use)
{
    tg_dims shape = tgi_onnx_dims(use, "input", 0);
    return use->count > 1 ? tg_broadcast_to(tg_reshape(use->in[1], TG_NO_DIMS), shape)
                          : tg_zeros(TG_FLOAT32, shape);
}

static tg_tensor *run_range(struct use *use)
{
    double start = tgi_onnx_number(use, 0, 0), limit = tgi_onnx_number(use, 1, 0),
           delta = tgi_onnx_number(use, 2, 1);
    double count = ceil((limit - start) / delta);
    if (!isfinite(count) || (!is_float(tg_dtype_of(use->in[0])) && fmax(fabs(start), fabs(limit)) >= 0x1p52))
        return tgi_onnx_refuse(use, TG_ERROR_ARGUMENT, "cannot count from %g to %g by %g", start, limit, delta);
    return like_first(use, tg_linear(tg_range(TG_FLOAT64, 0, fmax(count, 0), 1), delta, start));
}

/* ---- Views ---- */

static tg_tensor *run_reshape(struct use *use)
{
    tg_dims old = tg_shape(use->in[0]), shape = tgi_onnx_dims(use, "shape", 1);
    for (int axis = 0; axis < shape.count && !int_of(use, "allowzero", 0); axis++)
        if (shape.at[axis] == 0) shape.at[axis] = old.at[tgi_onnx_axis(use, axis, old.count)];
    return tg_reshape(use->in[0], shape);
}

static tg_tensor *run_flatten(struct use *use)
{
    tg_dims shape = tg_shape(use->in[0]);
    int axis = int_of(use, "axis", 1) == shape.count ? shape.count : axis_attribute(use, 1);
    return tg_reshape(use->in[0],
                      TG_DIMS(product_between(&shape, 0, axis), product_between(&shape, axis, shape.count)));
}

static tg_tensor *run_squeeze(struct use *use)
{
    tg_dims axes = tgi_onnx_dims(use, "axes", 1);
    return tg_squeeze(use->in[0], axes.count ? axes : TG_ALL_AXES);
}

static tg_tensor *run_unsqueeze(struct use *use)
{
    int added = tgi_onnx_dims(use, "axes", 1).count;
    if (!tgi_onnx_has_rank(use, 0, 0, TG_MAX_RANK - added)) return NULL;
    tg_dims old = tg_shape(use->in[0]), shape = {old.count + added},
            axes = tgi_onnx_axes(use, "axes", 1, shape.count);
    for (int i = 0; i < axes.count; i++) shape.at[axes.at[i]] = 1;
    for (int axis = 0, next = 0; axis < shape.count; axis++)
        if (shape.at[axis] == 0) shape.at[axis] = old.at[next++];
    return tg_reshape(use->in[0], shape);
}

/* ---- Rearranging ---- */

static tg_tensor *run_transpose(struct use *use)
{
    int rank = rank_of(use->in[0]);
    tg_dims perm = tgi_onnx_axes(use, "perm", NO_INPUT, rank);
    if (!attribute_of(use, "perm"))
        for (; perm.count < rank; perm.count++) perm.at[perm.count] = rank - 1 - perm.count;
    if (perm.count != rank)
        return tgi_onnx_refuse(use, TG_ERROR_SHAPE, "'perm' must have each of %d axes", rank);
    bool brings_channels_first =
        !use->is_channels_last && rank > 3 && perm.at[0] == 0 && perm.at[1] == rank - 1;
    for (int axis = 0; axis < rank; axis++) {
        brings_channels_first &= axis < 2 || perm.at[axis] == axis - 1;
        perm.at[axis] = held_axis(use, perm.at[axis]);
    }
    use->is_channels_last = brings_channels_first;
    return brings_channels_first ? use->in[0] : tgi_onnx_permute(use->in[0], perm);
}

static tg_tensor *run_expand(struct use *use)
{
    tg_dims old = tg_shape(use->in[0]), given = tgi_onnx_dims(use, "shape", 1);
    tg_dims shape = old.count > given.count ? old : given;
    for (int back = 1; back <= old.count && back <= given.count; back++) {
        int64_t length = given.at[given.count - back];
        shape.at[shape.count - back] = length == 1 ? old.at[old.count - back] : length;
    }
    return tg_broadcast_to(use->in[0], shape);
}

static tg_tensor *run_tile(struct use *use) { return tg_tile(use->in[0], tgi_onnx_dims(use, "repeats", 1)); }

static tg_tensor *run_depth_to_space(struct use *use)
{
    if (!tgi_onnx_has_rank(use, 0, 4, 4)) return NULL;
    tg_dims shape = tg_shape(use->in[0]);
    int64_t block = int_of(use, "blocksize", 1), batch = shape.at[0], height = shape.at[1], width = shape.at[2];
    if (block < 1 || block > shape.at[3] / block || shape.at[3] % (block * block))
        return tgi_onnx_refuse(use, TG_ERROR_SHAPE, "the square of 'blocksize' must divide the channels");
    int64_t channels = shape.at[3] / (block * block);
    tg_tensor *blocks =
        text_is(use, "mode", "CRD")
            ? tg_transpose(tg_reshape(use->in[0], TG_DIMS(batch, height, width, channels, block, block)),
                           TG_DIMS(0, 1, 4, 2, 5, 3))
            : tg_swap_axes(tg_reshape(use->in[0], TG_DIMS(batch, height, width, block, block, channels)), 2, 3);
    return tg_reshape(blocks, TG_DIMS(batch, height * block, width * block, channels));
}

static tg_tensor *run_space_to_depth(struct use *use)
{
    if (!tgi_onnx_has_rank(use, 0, 4, 4)) return NULL;
    tg_dims shape = tg_shape(use->in[0]);
    int64_t block = int_of(use, "blocksize", 1), batch = shape.at[0], channels = shape.at[3];
    if (block < 1 || block > min64(shape.at[1], shape.at[2]) || shape.at[1] % block || shape.at[2] % block)
        return tgi_onnx_refuse(use, TG_ERROR_SHAPE, "'blocksize' must divide the height and the width");
    int64_t height = shape.at[1] / block, width = shape.at[2] / block;
    tg_tensor *blocks =
        tg_swap_axes(tg_reshape(use->in[0], TG_DIMS(batch, height, block, width, block, channels)), 2, 3);
    return tg_reshape(blocks, TG_DIMS(batch, height, width, block * block * channels));
}

/* ---- Cutting, joining and padding ---- */

static tg_tensor *run_concat(struct use *use)
{
    return tg_concat(use->in, use->count, held_axis(use, axis_attribute(use, 0)));
}

static tg_tensor *run_split(struct use *use)
{
    int axis = held_axis(use, axis_attribute(use, 0));
    struct list sizes = tgi_onnx_list(use, "split", 1);
    if ((sizes.count > 0 ? sizes.count : int_of(use, "num_outputs", use->out_count)) != use->out_count)
        return tgi_onnx_refuse(use, TG_ERROR_SHAPE, "it must have as many outputs as parts");
    int64_t length = tg_shape(use->in[0]).at[axis], first = 0;
    for (int i = 0; i < use->out_count && first >= 0; i++) {
        int64_t size = sizes.count > 0 ? sizes.at[i] : min64(divide_up(length, use->out_count), length - first);
        if (!(use->out[i] = part_along(use->in[0], axis, first, size))) return NULL;
        first = size < 0 ? -1 : first + size;
    }
    if (first == length) return use->out[0];
    return tgi_onnx_refuse(use, TG_ERROR_SHAPE, "the parts must add up to %lld", (long long)length);
}

static tg_tensor *run_slice(struct use *use)
{
    tg_dims shape = tg_shape(use->in[0]), axes = tgi_onnx_axes(use, "axes", 3, shape.count);
    tg_dims starts = tgi_onnx_dims(use, "starts", 1), ends = tgi_onnx_dims(use, "ends", 2);
    tg_dims steps = is_present(use->in[4]) ? tgi_onnx_dims(use, "steps", 4) : repeated(starts.count, 1);
    if (axes.count == 0) axes = axes_between(0, (int)min64(starts.count, shape.count));
    if (starts.count != axes.count || ends.count != axes.count || steps.count != axes.count)
        return tgi_onnx_refuse(use, TG_ERROR_SHAPE, "each axis must have one start, end and step");

    tg_dims begin = repeated(shape.count, 0), end = shape, size = shape, strides = repeated(shape.count, 1);
    bool has_strides = false;
    for (int i = 0; i < axes.count; i++) {
        int axis = held_axis(use, axes.at[i]), goes_back = steps.at[i] < 0;
        int64_t length = shape.at[axis];
        begin.at[axis] = clamped(starts.at[i], length, 0, length - goes_back);
        end.at[axis] = goes_back ? ends.at[i] : clamped(ends.at[i], length, begin.at[axis], length);
        size.at[axis] = goes_back ? 0 : end.at[axis] - begin.at[axis];
        strides.at[axis] = steps.at[i];
        has_strides |= steps.at[i] != 1;
    }
    return has_strides ? tg_strided_slice(use->in[0], begin, end, strides) : tg_slice(use->in[0], begin, size);
}

static tg_tensor *run_pad(struct use *use)
{
    tg_tensor *x = use->in[0];
    int rank = rank_of(x);
    tg_dims axes = is_present(use->in[3]) ? tgi_onnx_axes(use, "axes", 3, rank) : axes_between(0, rank);
    struct list pads = tgi_onnx_list(use, "pads", 1);
    if (pads.count != 2 * (int64_t)axes.count)
        return tgi_onnx_refuse(use, TG_ERROR_SHAPE, "'pads' must have two numbers for each of %d axes",
                               axes.count);

    tg_dims before = repeated(rank, 0), after = before;
    for (int i = 0; i < axes.count; i++) {
        int axis = held_axis(use, axes.at[i]);
        int64_t length = tg_shape(use->in[0]).at[axis], first = pads.at[i], last = pads.at[axes.count + i];
        if (first < -length || last < -length - min64(first, 0))
            return tgi_onnx_refuse(use, TG_ERROR_SHAPE, "'pads' takes more from an axis than it has");
        if (first < 0 || last < 0)
            x = part_along(x, axis, -min64(first, 0), length + min64(first, 0) + min64(last, 0));
        before.at[axis] = max64(first, 0);
        after.at[axis] = max64(last, 0);
    }
    if (text_is(use, "mode", "reflect")) return tg_mirror_pad(x, before, after, TG_PAD_REFLECT);
    if (text_is(use, "mode", "edge")) return tg_mirror_pad(x, before, after, TG_PAD_EDGE);
    if (text_is(use, "mode", "wrap")) return tg_mirror_pad(x, before, after, TG_PAD_WRAP);
    if (!is_present(use->in[2]) || tg_dtype_of(x) != TG_INT64)
        return tg_pad(x, before, after, tgi_onnx_number(use, 2, float_of(use, "value", 0)));
    /* A double does not hold every int64, and integers wrap. */
    tg_tensor *value = tg_reshape(use->in[2], TG_NO_DIMS);
    return tg_add(tg_pad(tg_sub(x, value), before, after, 0), value);
}

const struct operator_row tgi_onnx_shapes[] = {
    {"Shape", 1, 1, 1, "start:i end:i", run_shape, FOLLOWS_FIRST, .describes = 1},
    {"Size", 1, 1, 1, "", run_size, FOLLOWS_FIRST, .describes = 1},
    {"ConstantOfShape", 9, 1, 1, "value:t", run_constant_of_shape, .reads = 1},
    {"Range", 11, 3, 3, "", run_range, .reads = 7},
    {"Reshape", 5, 2, 2, "allowzero:i", run_reshape, .reads = 1 << 1},
    {"Flatten", 1, 1, 1, "axis:i", run_flatten},
    {"Squeeze", 1, 1, 2, "axes:I", run_squeeze, .reads = 1 << 1},
    {"Unsqueeze", 1, 1, 1, "axes:I!", run_unsqueeze},
    {"Unsqueeze", 13, 2, 2, "", run_unsqueeze, .reads = 1 << 1},
    {"Transpose", 1, 1, 1, "perm:I", run_transpose, FOLLOWS_FIRST},
    {"Expand", 8, 2, 2, "", run_expand, .reads = 1 << 1},
    {"Tile", 6, 2, 2, "", run_tile, .reads = 1 << 1},
    {"DepthToSpace", 1, 1, 1, "blocksize:i! mode:s=DCR|CRD", run_depth_to_space, AS_IMAGE},
    {"SpaceToDepth", 1, 1, 1, "blocksize:i!", run_space_to_depth, AS_IMAGE},
    {"Concat", 4, 1, ANY_COUNT, "axis:i!", run_concat, ALL_ALIKE},
    {"Split", 2, 1, 2, "axis:i split:I num_outputs:i", run_split, FOLLOWS_FIRST, ANY_COUNT, .reads = 1 << 1},
    {"Slice", 1, 1, 1, "starts:I! ends:I! axes:I", run_slice, FOLLOWS_FIRST},
    {"Slice", 10, 3, 5, "", run_slice, FOLLOWS_FIRST, .reads = 15 << 1},
    {"Pad", 2, 1, 1, "pads:I! value:f mode:s=constant|reflect|edge", run_pad, FOLLOWS_FIRST},
    {"Pad", 11, 2, 4, "mode:s=constant|reflect|edge|wrap", run_pad, FOLLOWS_FIRST, .reads = 7 << 1},
    {NULL},
};
