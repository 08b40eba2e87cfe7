/* Normalizations. */
#include "extras/onnx/operators/operator.h"

static double epsilon_of(const struct use *use) { return float_of(use, "epsilon", 1e-5); }

static tg_tensor *run_batch_norm(struct use *use)
{
    return like_first(
        use, tg_batch_norm(use->in[0], use->in[3], use->in[4], use->in[2], use->in[1], epsilon_of(use)));
}

static tg_tensor *run_instance_norm(struct use *use)
{
    return tg_group_norm(use->in[0], use->in[1], use->in[2], tg_dim(use->in[0], -1), epsilon_of(use));
}

/* Before opset 21, the scale and the bias have a number for each group. */
static tg_tensor *run_group_norm(struct use *use)
{
    int64_t groups = int_of(use, "num_groups", 1), channels = tg_dim(use->in[0], -1);
    for (int i = 1; i <= 2 && use->opset < 21 && tg_size(use->in[i]) == groups && groups > 0; i++)
        use->in[i] =
            tg_reshape(tg_tile(laid_along(use->in[i], 0, 2), TG_DIMS(1, channels / groups)), TG_DIMS(-1));
    return tg_group_norm(use->in[0], use->in[1], use->in[2], groups, epsilon_of(use));
}

/* The first input, with the axes that are normalized together as its last. */
static tg_tensor *as_rows(struct use *use)
{
    tg_dims shape = tg_shape(use->in[0]), rows = shape;
    int axis = axis_attribute(use, -1);
    rows.count = axis + 1;
    rows.at[axis] = product_between(&shape, axis, shape.count);
    return tg_reshape(use->in[0], rows);
}

static bool is_along_last_axis(struct use *use) { return axis_attribute(use, -1) == rank_of(use->in[0]) - 1; }

static tg_tensor *run_layer_norm(struct use *use)
{
    tg_tensor *x = use->in[0], *bias = use->in[2], *mean = NULL, *variance = NULL;
    if (use->out_count > 1) {
        tg_moments(in_dtype(x, TG_FLOAT32), axes_between(axis_attribute(use, -1), rank_of(x)), true, &mean,
                   &variance);
        use->out[1] = mean;
    }
    if (use->out_count > 2) use->out[2] = tg_rsqrt(tg_shift(variance, epsilon_of(use)));
    if (is_along_last_axis(use)) return tg_layer_norm(x, use->in[1], bias, epsilon_of(use));
    tg_tensor *y = tg_layer_norm(as_rows(use), TG_NO_TENSOR, TG_NO_TENSOR, epsilon_of(use));
    y = tg_mul(tg_reshape(y, tg_shape(x)), use->in[1]);
    return is_present(bias) ? tg_add(y, bias) : y;
}

static tg_tensor *run_rms_norm(struct use *use)
{
    tg_tensor *x = use->in[0], *scale = use->in[1];
    tg_tensor *y =
        is_along_last_axis(use)
            ? tg_rms_norm(x, scale, epsilon_of(use))
            : tg_mul(tg_reshape(tg_rms_norm(as_rows(use), TG_NO_TENSOR, epsilon_of(use)), tg_shape(x)), scale);
    return in_dtype(y, tg_dtype_of(scale));
}

const struct operator_row tgi_onnx_norms[] = {
    {"BatchNormalization", 7, 5, 5, "epsilon:f momentum:f spatial:i=1 training_mode:i=0", run_batch_norm,
     AS_IMAGE, .statistics = 3 << 3},
    {"InstanceNormalization", 6, 3, 3, "epsilon:f", run_instance_norm, AS_IMAGE},
    {"GroupNormalization", 18, 3, 3, "num_groups:i! epsilon:f stash_type:i", run_group_norm, AS_IMAGE},
    {"LayerNormalization", 17, 2, 3, "axis:i epsilon:f stash_type:i=1", run_layer_norm, .more_outputs = 2},
    {"RMSNormalization", 23, 2, 2, "axis:i epsilon:f stash_type:i", run_rms_norm},
    {NULL},
};
