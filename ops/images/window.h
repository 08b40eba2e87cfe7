/* A window that slides over images: what convolution and pooling share. */
#ifndef TAPEGRAD_OPS_IMAGES_WINDOW_H
#define TAPEGRAD_OPS_IMAGES_WINDOW_H

#include "ops/attrs.h"

struct window_axis {
    int64_t input, output; /* lengths of the images */
    int64_t taps, stride, dilation;
    int64_t padding; /* before the first element */
};

enum { DEEP, DOWN, ACROSS, WINDOW_AXES };

/* The images have the last `rank` of the axes. The others are of length 1. */
struct window {
    int64_t images, channels;
    struct window_axis axes[WINDOW_AXES];
    int rank;
};

static inline int64_t span_of(const struct window_axis *axis) { return (axis->taps - 1) * axis->dilation + 1; }

static inline bool reaches_padding(const struct window_axis *axis)
{
    return axis->padding != 0 || (axis->output - 1) * axis->stride + span_of(axis) > axis->input;
}

static inline int64_t taps_of(const struct window *window)
{
    return window->axes[DEEP].taps * window->axes[DOWN].taps * window->axes[ACROSS].taps;
}

static inline int64_t output_pixels(const struct window *window)
{
    return window->images * window->axes[DEEP].output * window->axes[DOWN].output * window->axes[ACROSS].output;
}

/* How the user asked for it. Empty dims are defaults. */
struct window_attrs {
    tg_dims strides, dilations, padding;
};

/* Into a tg_dims, from "valid", "same" or dims. */
attr_parser tgi_parse_padding;

/* The rows of attributes for a struct window. */
// NOLINTBEGIN(bugprone-macro-parentheses): the field is a designator
#define MADE_WINDOW_ATTRS(owner, field)                                                                \
    INNER_ATTR(owner, field.images), INNER_ATTR(owner, field.channels), INNER_ATTR(owner, field.axes), \
        INNER_ATTR(owner, field.rank)
// NOLINTEND(bugprone-macro-parentheses)

/* Fails unless dims holds `count` numbers from `least` up. */
tg_status tgi_check_settings(const tg_dims *dims, int count, int64_t least, const char *who, const char *name);

/* Checks the attributes against images of rank 3 to 5, and works the window out. It has taps[i] along axis i.
 */
tg_status tgi_make_window(struct window *window, const tg_dims *images, const int64_t *taps,
                          const struct window_attrs *attrs, const char *who);

/* The same from the shape of the outputs. The images are the smallest that give it, and then longer by `extra`,
 * which may be empty. Leaves the channels unset. */
tg_status tgi_make_window_back(struct window *window, const tg_dims *outputs, const int64_t *taps,
                               const struct window_attrs *attrs, const tg_dims *extra, const char *who);

static inline tg_dims shape_under(const struct window *window, bool is_output, int64_t channels)
{
    tg_dims shape = TG_DIMS(window->images);
    for (int i = WINDOW_AXES - window->rank; i < WINDOW_AXES; i++)
        shape.at[shape.count++] = is_output ? window->axes[i].output : window->axes[i].input;
    shape.at[shape.count++] = channels;
    return shape;
}

static inline tg_dims input_shape(const struct window *window)
{
    return shape_under(window, false, window->channels);
}

static inline tg_dims output_shape(const struct window *window, int64_t channels)
{
    return shape_under(window, true, channels);
}

#endif
