/* Resize, and its forerunner Upsample. Each axis in turn is a weighted sum of gathers, whose places and weights
 * are found on the host. */
#include <stdlib.h>

#include "extras/onnx/operators/operator.h"

/* What happens to one axis. */
struct stretch {
    int64_t from, to;
    double length;     /* `to` before it was rounded */
    double start, end; /* the region of interest, as shares of the axis */
};

static bool maps_by(const struct use *use, const char *mode)
{
    const char *name = "coordinate_transformation_mode";
    if (attribute_of(use, name)) return text_is(use, name, mode);
    return same_text(mode, use->opset < 11 ? "asymmetric" : "half_pixel");
}

static bool is_nearest(const struct use *use)
{
    return !text_is(use, "mode", "linear") && !text_is(use, "mode", "cubic");
}

/* Where in the old axis the new one's i-th element lies. Corners meet those of the rounded length, as in
 * PyTorch and ONNX Runtime, though not in ONNX's own tests. */
static double old_place(const struct use *use, const struct stretch *s, double i)
{
    double from = (double)s->from, centred = (i + 0.5) * from / s->length;
    if (maps_by(use, "asymmetric")) return i * from / s->length;
    if (maps_by(use, "align_corners")) return s->to > 1 ? i * (from - 1) / (double)(s->to - 1) : 0;
    if (maps_by(use, "tf_crop_and_resize"))
        return (from - 1) * (s->start + (s->end - s->start) * (s->to > 1 ? i / (double)(s->to - 1) : 0.5));
    if (maps_by(use, "tf_half_pixel_for_nn")) return centred;
    if (maps_by(use, "half_pixel_symmetric")) return centred - 0.5 + from / 2 * (1 - (double)s->to / s->length);
    return maps_by(use, "pytorch_half_pixel") && s->to == 1 ? 0 : centred - 0.5;
}

static double nearest_to(const struct use *use, const struct stretch *s, double place)
{
    /* A scale such as 1/3 is rounded, which must not take a place to the other side of a whole number. */
    place = (double)(float)place;
    if (use->opset < 11) return s->to < s->from ? ceil(place) : floor(place);
    if (text_is(use, "nearest_mode", "floor")) return floor(place);
    if (text_is(use, "nearest_mode", "ceil")) return ceil(place);
    return text_is(use, "nearest_mode", "round_prefer_ceil") ? floor(place + 0.5) : ceil(place - 0.5);
}

/* A tent, or the cubic of Keys. */
static double weight_at(const struct use *use, double d)
{
    if (!text_is(use, "mode", "cubic")) return fmax(1 - d, 0);
    double a = float_of(use, "cubic_coeff_a", -0.75);
    if (d < 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
    return d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
}

/* The distance between old elements, as the weights see it. */
static double spacing_of(const struct use *use, const struct stretch *s)
{
    return int_of(use, "antialias", 0) ? fmin(s->length / (double)s->from, 1) : 1;
}

static int64_t inside(const struct stretch *s, double place)
{
    return (int64_t)fmin(fmax(place, 0), (double)(s->from - 1));
}

static void find_taps(const struct use *use, const struct stretch *s, double place, int64_t taps,
                      int64_t *places, double *weights)
{
    double total = 0, first = floor(place) + 1 - (double)taps / 2;
    for (int64_t t = 0; t < taps; t++) {
        double at = first + (double)t;
        places[t] = inside(s, at);
        bool counts = (double)places[t] == at || !int_of(use, "exclude_outside", 0);
        total += weights[t] = counts ? weight_at(use, fabs(at - place) * spacing_of(use, s)) : 0;
    }
    for (int64_t t = 0; t < taps && total != 0; t++) weights[t] /= total;
}

/* Also gives whether each new element lies within the old axis. */
static tg_tensor *resize_axis(struct use *use, tg_tensor *x, int axis, const struct stretch *s,
                              tg_tensor **is_within)
{
    int64_t taps =
        is_nearest(use) ? 1 : 2 * (int64_t)ceil((text_is(use, "mode", "cubic") ? 2 : 1) / spacing_of(use, s));
    tg_dims table = TG_DIMS(s->to, taps);
    tg_tensor *room = tg_zeros(TG_INT64, table); /* so that the memory limit is heard first */
    int64_t *places =
        room ? tgi_onnx_alloc((size_t)tg_size(room), sizeof(int64_t) + sizeof(double) + sizeof(bool)) : NULL;
    if (!places) return NULL;
    double *weights = (double *)(void *)(places + s->to * taps);
    bool *within = (bool *)(weights + s->to * taps);
    for (int64_t i = 0; i < s->to; i++) {
        double place = old_place(use, s, (double)i);
        within[i] = place >= 0 && place <= (double)(s->from - 1);
        if (taps == 1)
            places[i] = inside(s, nearest_to(use, s, place));
        else
            find_taps(use, s, place, taps, places + i * taps, weights + i * taps);
    }
    int rank = rank_of(use->in[0]);
    tg_tensor *y = tg_gather(x, tg_from_data(TG_INT64, taps == 1 ? TG_DIMS(s->to) : table, places), axis);
    if (taps > 1 && tgi_onnx_has_rank(use, 0, 1, TG_MAX_RANK - 1)) {
        tg_dims shape = repeated(rank + 1 - axis, 1);
        shape.at[0] = s->to, shape.at[1] = taps;
        y = tg_sum(tg_mul(y, like_first(use, tg_from_doubles(shape, weights))), TG_DIMS(axis + 1));
    }
    *is_within =
        tg_logical_and(*is_within, laid_along(tg_from_data(TG_BOOL, TG_DIMS(s->to), within), axis, rank));
    free(places);
    return y;
}

/* ---- The new lengths ---- */

/* Reads exactly that many numbers, or none. */
static bool read_numbers(struct use *use, int input, const char *name, double *numbers, int count)
{
    const Onnx__AttributeProto *given = attribute_of(use, name);
    tg_tensor *x = given ? tg_from_floats(TG_DIMS((int64_t)given->n_floats), given->floats) : use->in[input];
    if (!is_present(x) || tg_size(x) == 0) return false;
    if (tg_read_doubles(x, numbers, count) == TG_OK) return true;
    tgi_onnx_refuse(use, tg_error(), "'%s' is read on the host, as %d numbers: %s", name, count,
                    tg_error_message());
    return false;
}

/* The one scale that keep_aspect_ratio_policy asks for, or 0. */
static double common_scale(const struct use *use, const tg_dims *axes, const double *sizes)
{
    bool shrinks = text_is(use, "keep_aspect_ratio_policy", "not_larger");
    if (!shrinks && !text_is(use, "keep_aspect_ratio_policy", "not_smaller")) return 0;
    double scale = (double)NAN;
    for (int i = 0; i < axes->count; i++)
        scale = (shrinks ? fmin : fmax)(scale, sizes[i] / (double)onnx_shape(use).at[axes->at[i]]);
    return scale;
}

/* Fills one for each axis, as the input is held. */
static tg_status find_stretches(struct use *use, struct stretch *stretches)
{
    enum { LONGEST = 1 << 24 };
    tg_dims shape = tg_shape(use->in[0]);
    tg_dims axes = attribute_of(use, "axes") ? tgi_onnx_axes(use, "axes", NO_INPUT, shape.count)
                                             : axes_between(0, shape.count);
    double given[TG_MAX_RANK] = {0}, region[2 * TG_MAX_RANK] = {0};
    bool has_sizes = read_numbers(use, 3, "sizes", given, axes.count);
    if (!has_sizes && !read_numbers(use, use->opset < 11 ? 1 : 2, "scales", given, axes.count))
        tgi_onnx_refuse(use, TG_ERROR_ARGUMENT, "it needs scales or sizes");
    bool has_region = maps_by(use, "tf_crop_and_resize") && read_numbers(use, 1, "roi", region, 2 * axes.count);
    double common = has_sizes ? common_scale(use, &axes, given) : 0;

    for (int axis = 0; axis < shape.count; axis++)
        stretches[axis] = (struct stretch){shape.at[axis], shape.at[axis], (double)shape.at[axis], 0, 1};
    for (int i = 0; i < axes.count && !use->refusal; i++) {
        struct stretch *s = &stretches[held_axis(use, axes.at[i])];
        s->length = has_sizes && common == 0 ? given[i] : (has_sizes ? common : given[i]) * (double)s->from;
        /* ONNX's shape inference rounds the product to float32. */
        double to = has_sizes ? floor(s->length + 0.5) : floor((double)(float)s->length);
        if (s->length != (double)s->from && !(to >= 1 && to <= LONGEST && s->from >= 1 && s->from <= LONGEST))
            tgi_onnx_refuse(use, TG_ERROR_SHAPE, "cannot resize a length of %lld to %g", (long long)s->from,
                            s->length);
        else if (s->length != (double)s->from)
            s->to = (int64_t)to;
        if (has_region) s->start = region[i], s->end = region[axes.count + i];
    }
    return use->refusal;
}

static bool is_cropped(const struct stretch *s) { return s->start != 0 || s->end != 1; }

static bool changes(const struct stretch *s)
{
    return s->from > 0 && (s->length != (double)s->from || is_cropped(s));
}

/* PyTorch and ONNX Runtime copy what keeps its shape, whatever the scales. */
static bool is_copy(const struct stretch *s, int rank)
{
    for (int axis = 0; axis < rank; axis++)
        if (s[axis].to != s[axis].from || is_cropped(&s[axis])) return false;
    return true;
}

/* Whether tg_resize does the same. */
static bool is_plain_bilinear(const struct use *use, const struct stretch *s)
{
    if (!use->is_channels_last || rank_of(use->in[0]) != 4 || changes(&s[0]) || changes(&s[3])) return false;
    for (int axis = 1; axis <= 2; axis++)
        if (s[axis].to < 2 || s[axis].length != (double)s[axis].to) return false;
    return text_is(use, "mode", "linear") && !int_of(use, "antialias", 0) &&
           (maps_by(use, "half_pixel") || maps_by(use, "pytorch_half_pixel") || maps_by(use, "align_corners"));
}

static tg_tensor *run_resize(struct use *use)
{
    tg_tensor *x = use->in[0], *is_within = tg_ones(TG_BOOL, TG_NO_DIMS);
    struct stretch s[TG_MAX_RANK] = {{0}};
    if (find_stretches(use, s)) return NULL;
    if (is_copy(s, rank_of(x))) return x;
    if (!is_nearest(use) && !is_float(tg_dtype_of(x)))
        return tgi_onnx_refuse(use, TG_ERROR_DTYPE, "only the mode 'nearest' is supported for integers");
    if (is_plain_bilinear(use, s))
        return tg_resize_with(x, TG_DIMS(s[1].to, s[2].to), TG_RESIZE_BILINEAR, maps_by(use, "align_corners"));
    for (int axis = 0; axis < rank_of(use->in[0]) && x; axis++)
        if (changes(&s[axis])) x = resize_axis(use, x, axis, &s[axis], &is_within);
    if (!maps_by(use, "tf_crop_and_resize")) return x;
    return tg_where(is_within, x, like_first(use, tg_scalar(float_of(use, "extrapolation_value", 0))));
}

const struct operator_row tgi_onnx_resizing[] = {
    {"Upsample", 7, 1, 2, "mode:s=nearest|linear scales:F", run_resize, FOLLOWS_FIRST, .reads = 1 << 1},
    {"Upsample", 10, .run = NULL},
    {"Resize", 10, 2, 2, "mode:s=nearest|linear", run_resize, FOLLOWS_FIRST, .reads = 1 << 1},
    {"Resize", 11, 1, 4,
     "mode:s=nearest|linear|cubic antialias:i axes:I cubic_coeff_a:f exclude_outside:i extrapolation_value:f "
     "coordinate_transformation_mode:s=half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|"
     "asymmetric|"
     "tf_half_pixel_for_nn|tf_crop_and_resize keep_aspect_ratio_policy:s=stretch|not_larger|not_smaller "
     "nearest_mode:s=round_prefer_floor|round_prefer_ceil|floor|ceil",
     run_resize, FOLLOWS_FIRST, .reads = 7 << 1},
    {NULL},
};
