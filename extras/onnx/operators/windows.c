/* Operators that slide a window: convolutions, pools and LRN. */
#include "extras/onnx/operators/operator.h"

/* Each list has a number for each of the images' lengths. */
struct window {
    tg_dims taps, strides, dilations, before, after;
};

static int64_t span_along(const struct window *window, int i)
{
    return (window->taps.at[i] - 1) * window->dilations.at[i] + 1;
}

/* The bound keeps every sum of products within int64. */
static tg_dims settings(struct use *use, const char *name, int count, int64_t least)
{
    enum { LARGEST = 1 << 24 };
    tg_dims given = attribute_of(use, name) ? tgi_onnx_dims(use, name, NO_INPUT) : repeated(count, least);
    bool is_valid = given.count == count;
    for (int i = 0; i < given.count; i++) is_valid = is_valid && given.at[i] >= least && given.at[i] <= LARGEST;
    if (is_valid) return given;
    tgi_onnx_refuse(use, TG_ERROR_SHAPE, "'%s' must be %d numbers from %d to %d", name, count, (int)least,
                    LARGEST);
    return repeated(count, least);
}

static bool pads_same(const struct use *use)
{
    return text_is(use, "auto_pad", "SAME_UPPER") || text_is(use, "auto_pad", "SAME_LOWER");
}

static void share_padding(const struct use *use, struct window *window, int i, int64_t total)
{
    window->before.at[i] = text_is(use, "auto_pad", "SAME_UPPER") ? total / 2 : total - total / 2;
    window->after.at[i] = total - window->before.at[i];
}

/* The taps are those of the filter [lengths..., a, b], unless that is TG_NO_TENSOR. */
static struct window window_of(struct use *use, tg_tensor *filter)
{
    tg_dims shape = tg_shape(use->in[0]);
    int count = shape.count - 2;
    struct window window = {settings(use, "kernel_shape", count, 1), settings(use, "strides", count, 1),
                            settings(use, "dilations", count, 1), repeated(count, 0), repeated(count, 0)};
    tg_dims pads = settings(use, "pads", 2 * count, 0);
    for (int i = 0; i < count; i++) {
        if (is_present(filter)) window.taps.at[i] = min64(tg_shape(filter).at[i], INT32_MAX);
        int64_t length = shape.at[i + 1], stride = window.strides.at[i];
        if (pads_same(use)) {
            share_padding(use, &window, i,
                          max64((divide_up(length, stride) - 1) * stride + span_along(&window, i) - length, 0));
        } else if (!text_is(use, "auto_pad", "VALID")) {
            window.before.at[i] = pads.at[i];
            window.after.at[i] = pads.at[count + i];
        }
    }
    return window;
}

static tg_dims padding_of(const struct window *window)
{
    tg_dims padding = {0};
    for (int i = 0; i < window->taps.count; i++) {
        padding.at[padding.count++] = window->before.at[i];
        padding.at[padding.count++] = window->after.at[i];
    }
    return padding;
}

/* ---- Convolutions ---- */

/* From [a, b, lengths...] to [lengths..., b, a]. */
static tg_tensor *filter_of(struct use *use)
{
    int rank = rank_of(use->in[0]);
    if (!tgi_onnx_has_rank(use, 0, 3, 5) || !tgi_onnx_has_rank(use, 1, rank, rank)) return NULL;
    tg_dims perm = axes_between(2, rank);
    perm.at[perm.count++] = 1;
    perm.at[perm.count++] = 0;
    return tgi_onnx_permute(use->in[1], perm);
}

static tg_conv_options options_of(const struct use *use, const struct window *window)
{
    return (tg_conv_options){window->strides, window->dilations, padding_of(window),
                             .groups = int_of(use, "group", 1)};
}

tg_tensor *tgi_onnx_run_conv(struct use *use)
{
    tg_tensor *filter = filter_of(use);
    if (!filter) return NULL;
    struct window window = window_of(use, filter);
    tg_conv_options options = options_of(use, &window);
    return tg_conv(use->in[0], filter, use->in[2], &options);
}

static tg_tensor *run_conv_transpose(struct use *use)
{
    tg_tensor *filter = filter_of(use);
    if (!filter) return NULL;
    struct window window = window_of(use, filter);
    int count = window.taps.count;
    tg_dims extra = settings(use, "output_padding", count, 0),
            wanted = tgi_onnx_dims(use, "output_shape", NO_INPUT);
    if (wanted.count > 0)
        wanted = settings(use, "output_shape", wanted.count == count + 2 ? wanted.count : count, 0);
    for (int i = 0; i < count && (wanted.count > 0 || pads_same(use)); i++) {
        int64_t length = min64(tg_dim(use->in[0], i + 1), INT32_MAX), stride = window.strides.at[i];
        int64_t total = stride * (length - 1) + extra.at[i] + span_along(&window, i) -
                        (wanted.count > 0 ? wanted.at[wanted.count - count + i] : length * stride);
        share_padding(use, &window, i, max64(total, 0));
        extra.at[i] -= min64(total, 0);
    }
    tg_conv_options options = options_of(use, &window);
    options.output_padding = extra;
    return tg_conv_transpose(use->in[0], filter, use->in[2], &options);
}

/* ---- Pools ---- */

/* What ceil_mode adds after each axis, for a last window that starts before the padding at the end. */
static tg_dims overhang_of(const struct use *use, const struct window *window)
{
    tg_dims overhang = repeated(window->taps.count, 0);
    if (!int_of(use, "ceil_mode", 0) || pads_same(use) || text_is(use, "auto_pad", "VALID")) return overhang;
    for (int i = 0; i < overhang.count; i++) {
        int64_t end = window->before.at[i] + tg_dim(use->in[0], i + 1), stride = window->strides.at[i];
        int64_t room = end + window->after.at[i] - span_along(window, i), last_start = round_up(room, stride);
        if (last_start < end) overhang.at[i] = last_start - room;
    }
    return overhang;
}

/* Each window along one axis, with the i-th settings. Its taps become the next axis. */
static tg_tensor *windows_along(tg_tensor *x, int axis, const struct window *window, int i, double padding)
{
    x = padded_along(x, axis, window->before.at[i], window->after.at[i], padding);
    int64_t count = max64(tg_dim(x, axis) - span_along(window, i), 0) / window->strides.at[i] + 1;
    tg_tensor *places = tg_add(tg_mul(laid_along(counting(count), 0, 2), whole(window->strides.at[i])),
                               tg_mul(counting(window->taps.at[i]), whole(window->dilations.at[i])));
    return tg_gather(x, places, axis);
}

static tg_tensor *slide(tg_tensor *x, int axis, const struct window *window, int i, bool is_max)
{
    return (is_max ? tg_max : tg_sum)(windows_along(x, axis, window, i, is_max ? -HUGE_VAL : 0),
                                      TG_DIMS(axis + 1));
}

/* Where the first largest element of each window is, in the flattened input as ONNX has it. */
static tg_tensor *places_of_maxima(const struct use *use, tg_tensor *x, const struct window *window)
{
    tg_dims shape = onnx_shape(use), stored = shape, perm = axes_between(0, shape.count);
    for (int axis = 2; axis < shape.count && int_of(use, "storage_order", 0); axis++) {
        perm.at[axis] = shape.count + 1 - axis;
        stored.at[axis] = shape.at[perm.at[axis]];
    }
    tg_tensor *places =
        channels_last(tgi_onnx_permute(tg_reshape(counting(tg_size(use->in[0])), stored), perm));
    for (int axis = window->taps.count; axis > 0; axis--) {
        x = windows_along(x, axis, window, axis - 1, -HUGE_VAL);
        tg_tensor *tap = tg_expand_dims(tg_argmax(x, axis + 1), axis + 1);
        places =
            tg_squeeze(tg_take_along_axis(windows_along(places, axis, window, axis - 1, -1), tap, axis + 1),
                       TG_DIMS(axis + 1));
        x = tg_max(x, TG_DIMS(axis + 1));
    }
    return places;
}

static tg_tensor *slide_all(tg_tensor *x, const struct window *window, bool is_max)
{
    for (int i = 0; i < window->taps.count; i++) x = slide(x, i + 1, window, i, is_max);
    return x;
}

static tg_tensor *pool_densely(tg_tensor *x, const struct window *window, bool is_max)
{
    tg_dims taps = window->taps, strides = window->strides, padding = padding_of(window);
    if (taps.count == 3) return (is_max ? tg_max_pool3d : tg_avg_pool3d)(x, taps, strides, padding);
    if (taps.count == 2) return (is_max ? tg_max_pool_with : tg_avg_pool_with)(x, taps, strides, padding);
    struct window row = {TG_DIMS(1, taps.at[0]), TG_DIMS(1, strides.at[0]), .before = TG_DIMS(0, padding.at[0]),
                         .after = TG_DIMS(0, padding.at[1])};
    return tg_squeeze(pool_densely(tg_expand_dims(x, 1), &row, is_max), TG_DIMS(1));
}

static tg_tensor *pool(struct use *use, bool is_max)
{
    if (!tgi_onnx_has_rank(use, 0, 3, 5)) return NULL;
    tg_tensor *x = as_float(use->in[0]);
    struct window window = window_of(use, TG_NO_TENSOR);
    tg_dims overhang = overhang_of(use, &window);
    bool is_dense = true;
    for (int i = 0; i < window.taps.count; i++) {
        if (int_of(use, "count_include_pad", 0)) {
            x = padded_along(x, i + 1, window.before.at[i], window.after.at[i], 0);
            window.before.at[i] = window.after.at[i] = 0;
        }
        window.after.at[i] += overhang.at[i];
        is_dense = is_dense && window.dilations.at[i] == 1 &&
                   max64(window.before.at[i], window.after.at[i]) < window.taps.at[i];
    }
    if (use->out_count > 1) use->out[1] = places_of_maxima(use, x, &window);
    if (is_dense || is_max) return like_first(use, (is_dense ? pool_densely : slide_all)(x, &window, is_max));
    tg_tensor *ones = tg_ones_like(part_along(part_along(x, 0, 0, 1), window.taps.count + 1, 0, 1));
    return like_first(use, tg_div(slide_all(x, &window, false), slide_all(ones, &window, false)));
}

static tg_tensor *run_max_pool(struct use *use) { return pool(use, true); }
static tg_tensor *run_average_pool(struct use *use) { return pool(use, false); }

static tg_tensor *run_lrn(struct use *use)
{
    if (!tgi_onnx_has_rank(use, 0, 2, TG_MAX_RANK)) return NULL;
    tg_tensor *x = use->in[0];
    int64_t size = settings(use, "size", 1, 1).at[0];
    double bias = float_of(use, "bias", 1), beta = float_of(use, "beta", 0.75);
    double alpha = float_of(use, "alpha", 1e-4) / (double)size;
    if (size % 2 && rank_of(x) == 4) return tg_lrn(x, size / 2, bias, alpha, beta);
    struct window window = {TG_DIMS(size), TG_DIMS(1), TG_DIMS(1), TG_DIMS((size - 1) / 2), TG_DIMS(size / 2)};
    tg_tensor *sums = slide(tg_square(x), rank_of(x) - 1, &window, 0, false);
    return tg_mul(x, tg_pow(tg_linear(sums, alpha, bias), tg_scalar(-beta)));
}

const struct operator_row tgi_onnx_windows[] = {
    {"Conv", 1, 2, 3, CONVOLUTION, tgi_onnx_run_conv, AS_IMAGE, .parameters = 3 << 1},
    {"ConvTranspose", 1, 2, 3, CONVOLUTION "output_padding:I output_shape:I", run_conv_transpose, AS_IMAGE,
     .parameters = 3 << 1},
    {"MaxPool", 1, 1, 1, WINDOW "kernel_shape:I! ceil_mode:i storage_order:i", run_max_pool, AS_IMAGE, 1},
    {"AveragePool", 1, 1, 1, WINDOW "kernel_shape:I! ceil_mode:i count_include_pad:i", run_average_pool,
     AS_IMAGE},
    {"LRN", 1, 1, 1, "size:i! alpha:f beta:f bias:f", run_lrn, AS_IMAGE},
    {NULL},
};
