/* A window that slides over images: what convolution and pooling share. */
#ifndef TAPEGRAD_OPS_IMAGES_WINDOW_H
#define TAPEGRAD_OPS_IMAGES_WINDOW_H

#include "ops/attrs.h"
#include "ops/simd/dispatch.h"

struct window_axis {
    int64_t input, output; /* lengths of the images */
    int64_t taps, stride, dilation;
    int64_t padding; /* before the first element */
};

struct window {
    int64_t images, channels;
    struct window_axis down, across;
};

/* Where the window for one output starts, and which of its taps fall inside the input. */
struct taps {
    int64_t origin, first, end;
};

static inline struct taps taps_at(const struct window_axis *axis, int64_t output)
{
    int64_t origin = output * axis->stride - axis->padding, room = axis->input - origin;
    int64_t first = origin >= 0 ? 0 : axis->dilation == 1 ? -origin : divide_up(-origin, axis->dilation);
    int64_t end = min64(axis->taps, axis->dilation == 1 ? room : divide_up(room, axis->dilation));
    return first < end ? (struct taps){origin, first, end} : (struct taps){0, 0, 0};
}

/* How the user asked for it. Empty dims are defaults. */
struct window_attrs {
    tg_dims strides, dilations, padding;
};

/* Into a tg_dims, from "valid", "same" or dims. */
attr_parser tgi_parse_padding;

/* Checks the attributes against images of rank 4, and works the window out. */
tg_status tgi_make_window(struct window *window, const tg_dims *images, int64_t taps_down, int64_t taps_across,
                          const struct window_attrs *attrs, const char *who);

/* Fails unless dims holds two numbers above 0, or none if that is allowed. */
tg_status tgi_check_pair(const tg_dims *dims, bool may_be_empty, const char *who, const char *name);

static inline tg_dims input_shape(const struct window *window)
{
    return TG_DIMS(window->images, window->down.input, window->across.input, window->channels);
}

static inline tg_dims output_shape(const struct window *window, int64_t channels)
{
    return TG_DIMS(window->images, window->down.output, window->across.output, channels);
}

/* A patch is what one window covers, as [taps down, taps across, channels]. Pixels are outputs, counted over
 * all images. Patches need room for one more vector after them. */
struct window_loops {
    void (*read_patches)(const struct window *window, const void *images, void *patches, int64_t pixel,
                         int64_t count);
    void (*add_patches)(const struct window *window, void *images, const void *patches, int64_t pixel,
                        int64_t count);
    /* Of [count, taps, channels] patches, [taps, channels] weights and [count, channels] outputs, adds to one
     * the product of the other two. */
    void (*multiply_depthwise)(void *to, const void *a, const void *b, const int64_t strides[3][2],
                               int64_t count, int64_t taps, int64_t channels);
};
DECLARE_LOOPS(window)

#endif
