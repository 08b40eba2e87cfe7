/* GridSample: a weighted sum of gathers, with gradients for the images and the grid. */
#include "extras/onnx/operators/operator.h"

/* Each tap's weight, as a polynomial in the point's distance past its pixel, from the highest power down. */
static const struct filter {
    int taps;
    double weights[4][4];
} nearest = {1, {{0}, {1}}}, linear = {2, {{-1, 1}, {1, 0}}},
  cubic = {4, {{-0.75, 1.25, -1.25, 0.75}, {1.5, -2.25, 1.5, -0.75}, {-0.75, 0, 0.75, 0}, {0, 1, 0, 0}}};

static const struct filter *filter_of(const struct use *use)
{
    if (text_is(use, "mode", "nearest")) return &nearest;
    return text_is(use, "mode", "cubic") || text_is(use, "mode", "bicubic") ? &cubic : &linear;
}

static bool pads_with_zeros(const struct use *use)
{
    return !text_is(use, "padding_mode", "border") && !text_is(use, "padding_mode", "reflection");
}

/* From coordinates [..., 1] between -1 and 1, to the pixels [..., taps] around them and their weights. */
static tg_tensor *taps_along(const struct use *use, tg_tensor *x, double length, tg_tensor **weights)
{
    const struct filter *filter = filter_of(use);
    bool aligns = int_of(use, "align_corners", 0);
    x = tg_linear(x, (length - aligns) / 2, (length - 1) / 2);
    tg_tensor *pixel = (filter == &nearest ? tg_round : tg_floor)(x), *past = tg_sub(x, pixel);
    for (int i = 0; i < (filter == &cubic ? 4 : 2); i++) {
        tg_tensor *terms = tg_cast(tg_from_doubles(TG_DIMS(filter->taps), filter->weights[i]), tg_dtype_of(x));
        *weights = i == 0 ? terms : tg_add(tg_mul(*weights, past), terms);
    }
    int first = filter == &cubic ? -1 : 0;
    tg_tensor *taps = tg_add(pixel, tg_range(tg_dtype_of(x), first, first + filter->taps, 1));
    if (text_is(use, "padding_mode", "reflection")) {
        double period = fmax(2 * (length - aligns), 1);
        taps = tg_mod(taps, tg_scalar(period));
        taps = tg_minimum(taps, tg_linear(taps, -1, period - !aligns));
    }
    return tg_cast(pads_with_zeros(use) ? tg_clip(tg_shift(taps, 1), 0, length + 1)
                                        : tg_clip(taps, 0, fmax(length - 1, 0)),
                   TG_INT64);
}

static tg_tensor *run_grid_sample(struct use *use)
{
    tg_tensor *x = use->in[0], *grid = use->in[1];
    tg_dims images = tg_shape(x), shape = tg_shape(grid);
    int last = images.count - 1;
    if (last < 2 || shape.count != images.count || shape.at[last] != last - 1 || *shape.at != *images.at)
        return tgi_onnx_refuse(
            use, TG_ERROR_SHAPE,
            "the grid must have the images' batch, and a coordinate for each of their lengths");
    int64_t batch = *shape.at, points = product_between(&shape, 1, last), taps = 1;
    grid = tg_reshape(tg_dtype_of(grid) == TG_FLOAT64 ? grid : in_dtype(grid, TG_FLOAT32),
                      TG_DIMS(batch, points, 1, last - 1));
    tg_tensor *ids = laid_along(counting(batch), 0, 4), *weights = tg_scalar(1);
    for (int axis = 1; axis < last; axis++) {
        tg_tensor *factors = NULL, *pixels = taps_along(use, part_along(grid, 3, last - 1 - axis, 1),
                                                        (double)images.at[axis], &factors);
        if (pads_with_zeros(use)) x = padded_along(x, axis, 1, 1, 0);
        tg_dims column = TG_DIMS(batch, points, taps *= filter_of(use)->taps, 1);
        ids = tg_reshape(tg_add(tg_mul(ids, whole(tg_dim(x, axis))), pixels), column);
        if (!(weights = tg_reshape(tg_mul(weights, factors), column)) || !x) return NULL;
    }
    tg_dims padded = tg_shape(x);
    shape.at[last] = images.at[last];
    tg_tensor *y = tg_gather(tg_reshape(x, TG_DIMS(product_between(&padded, 0, last), shape.at[last])),
                             tg_squeeze(ids, TG_DIMS(3)), 0);
    return like_first(use, tg_reshape(tg_sum(tg_mul(as_float(y), weights), TG_DIMS(2)), shape));
}

const struct operator_row tgi_onnx_sampling[] = {
    {"GridSample", 16, 2, 2,
     "mode:s=nearest|linear|bilinear|cubic|bicubic padding_mode:s=zeros|border|reflection align_corners:i",
     run_grid_sample, AS_IMAGE},
    {NULL},
};
