/* Operators along axes: reductions, scans, softmax and order. */
#include "extras/onnx/operators/operator.h"

static tg_tensor *run_reduction(struct use *use)
{
    int rank = rank_of(use->in[0]);
    tg_dims axes = tgi_onnx_axes(use, "axes", 1, rank), held = {0};
    if (axes.count == 0 && !int_of(use, "noop_with_empty_axes", 0)) axes = axes_between(0, rank);
    for (; held.count < axes.count; held.count++) held.at[held.count] = held_axis(use, axes.at[held.count]);
    bool keeps = int_of(use, "keepdims", 1), is_image = use->is_channels_last;
    tg_tensor *y = like_first(use, use->row->reduce(use->in[0], held, keeps || is_image));
    if (keeps || !is_image) return y;
    use->is_channels_last = false;
    return tg_squeeze(channels_first(y), axes);
}

static tg_tensor *extreme(tg_tensor *x, tg_dims axes, bool keep_dims, bool is_max)
{
    if (tg_size(x) != 0) return (is_max ? tg_max_with : tg_min_with)(x, axes, keep_dims);
    /* That of nothing is the other end of the dtype's range, where a cast saturates. But the largest of no
     * integers is 0, as in ONNX Runtime, since that is how PyTorch writes `any`. */
    tg_tensor *zeros = tg_sum_with(tg_cast(x, TG_FLOAT64), axes, keep_dims);
    return is_max && !is_float(tg_dtype_of(x)) ? zeros : tg_shift(zeros, is_max ? -HUGE_VAL : HUGE_VAL);
}

static tg_tensor *largest(tg_tensor *x, tg_dims axes, bool keep_dims)
{
    return extreme(x, axes, keep_dims, true);
}
static tg_tensor *smallest(tg_tensor *x, tg_dims axes, bool keep_dims)
{
    return extreme(x, axes, keep_dims, false);
}
static tg_tensor *mean(tg_tensor *x, tg_dims axes, bool keep_dims)
{
    return tg_mean_with(as_float(x), axes, keep_dims);
}
static tg_tensor *l1(tg_tensor *x, tg_dims axes, bool keep_dims)
{
    return tg_sum_with(tg_abs(x), axes, keep_dims);
}
static tg_tensor *l2(tg_tensor *x, tg_dims axes, bool keep_dims)
{
    return tg_norm_with(as_float(x), axes, keep_dims, 2);
}

static tg_tensor *sum_of_squares(tg_tensor *x, tg_dims axes, bool keep_dims)
{
    return tg_sum_with(tg_square(x), axes, keep_dims);
}

static tg_tensor *log_of_sum(tg_tensor *x, tg_dims axes, bool keep_dims)
{
    return tg_log(tg_sum_with(as_float(x), axes, keep_dims));
}

static tg_tensor *log_of_sum_of_exp(tg_tensor *x, tg_dims axes, bool keep_dims)
{
    return (tg_size(x) == 0 ? log_of_sum : tg_logsumexp_with)(as_float(x), axes, keep_dims);
}

static tg_tensor *run_global_pool(struct use *use)
{
    return use->row->reduce(use->in[0], axes_between(1, rank_of(use->in[0]) - 1), true);
}

static tg_tensor *index_of_extreme(struct use *use, tg_tensor *(*find)(tg_tensor *, int))
{
    tg_tensor *x = use->in[0];
    int axis = axis_attribute(use, 0);
    bool takes_last = int_of(use, "select_last_index", 0);
    tg_tensor *index = tg_cast(find(takes_last ? tg_reverse(x, TG_DIMS(axis)) : x, axis), TG_INT64);
    if (takes_last) index = tg_sub(whole(tg_shape(x).at[axis] - 1), index);
    return int_of(use, "keepdims", 1) ? tg_expand_dims(index, axis) : index;
}

static tg_tensor *run_arg_max(struct use *use) { return index_of_extreme(use, tg_argmax); }
static tg_tensor *run_arg_min(struct use *use) { return index_of_extreme(use, tg_argmin); }

static tg_tensor *run_top_k(struct use *use)
{
    tg_tensor *x = use->in[0], *values = NULL, *indices = NULL;
    int axis = axis_attribute(use, -1);
    tg_dims k = tgi_onnx_dims(use, "k", 1);
    if (k.count != 1 || k.at[0] < 0) return tgi_onnx_refuse(use, TG_ERROR_ARGUMENT, "'k' must be one count");
    if (int_of(use, "largest", 1) && axis == rank_of(x) - 1) {
        tg_top_k(x, k.at[0], &values, &indices);
    } else {
        indices = part_along(tg_argsort(x, axis, int_of(use, "largest", 1)), axis, 0, k.at[0]);
        values = tg_take_along_axis(x, indices, axis);
    }
    if (use->out_count > 1) use->out[1] = tg_cast(indices, TG_INT64);
    return values;
}

static tg_tensor *run_cum_sum(struct use *use)
{
    tg_dims axes = tgi_onnx_axes(use, "axis", 1, rank_of(use->in[0]));
    if (axes.count != 1) return tgi_onnx_refuse(use, TG_ERROR_SHAPE, "it needs one axis");
    return like_first(use, tg_cumsum_with(use->in[0], (int)axes.at[0], int_of(use, "exclusive", 0),
                                          int_of(use, "reverse", 0)));
}

/* Before opset 13, it goes over all axes from the given one on. */
static tg_tensor *normalized(struct use *use, tg_tensor *(*normalize)(tg_tensor *, int))
{
    if (use->opset >= 13) return normalize(use->in[0], axis_attribute(use, -1));
    tg_dims shape = tg_shape(use->in[0]);
    int axis = axis_attribute(use, 1);
    tg_dims rows = TG_DIMS(product_between(&shape, 0, axis), product_between(&shape, axis, shape.count));
    return tg_reshape(normalize(tg_reshape(use->in[0], rows), 1), shape);
}

static tg_tensor *run_softmax(struct use *use) { return normalized(use, tg_softmax); }
static tg_tensor *run_log_softmax(struct use *use) { return normalized(use, tg_log_softmax); }

#define REDUCTION(name, function)                                                                \
    {                                                                                            \
        name, 1, 1, 2, "axes:I keepdims:i noop_with_empty_axes:i", run_reduction, FOLLOWS_FIRST, \
            .reads = 1 << 1, .reduce = (function)                                                \
    }

const struct operator_row tgi_onnx_reductions[] = {
    REDUCTION("ReduceL1", l1),
    REDUCTION("ReduceL2", l2),
    REDUCTION("ReduceLogSum", log_of_sum),
    REDUCTION("ReduceLogSumExp", log_of_sum_of_exp),
    REDUCTION("ReduceMax", largest),
    REDUCTION("ReduceMean", mean),
    REDUCTION("ReduceMin", smallest),
    REDUCTION("ReduceProd", tg_prod_with),
    REDUCTION("ReduceSum", tg_sum_with),
    REDUCTION("ReduceSumSquare", sum_of_squares),
    {"GlobalAveragePool", 1, 1, 1, "", run_global_pool, AS_IMAGE, .reduce = tg_mean_with},
    {"GlobalMaxPool", 1, 1, 1, "", run_global_pool, AS_IMAGE, .reduce = tg_max_with},
    {"ArgMax", 1, 1, 1, "axis:i keepdims:i select_last_index:i", run_arg_max},
    {"ArgMin", 1, 1, 1, "axis:i keepdims:i select_last_index:i", run_arg_min},
    {"TopK", 1, 1, 1, "k:i! axis:i", run_top_k, .more_outputs = 1},
    {"TopK", 10, 2, 2, "axis:i largest:i sorted:i", run_top_k, .more_outputs = 1, .reads = 1 << 1},
    {"CumSum", 11, 2, 2, "exclusive:i reverse:i", run_cum_sum, .reads = 1 << 1},
    {"Softmax", 1, 1, 1, "axis:i", run_softmax},
    {"LogSoftmax", 1, 1, 1, "axis:i", run_log_softmax},
    {NULL},
};
