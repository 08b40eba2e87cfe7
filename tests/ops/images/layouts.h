/* Windows over images with up to three axes, for comparing ops with loops over every tap. */
#ifndef TAPEGRAD_TESTS_OPS_IMAGES_LAYOUTS_H
#define TAPEGRAD_TESTS_OPS_IMAGES_LAYOUTS_H

#include "tests/ops/naive.h"

struct axis {
    int64_t input, taps, stride, dilation, before, after, output;
};

struct layout {
    int64_t images, groups, in, out, rank; /* the channels are those of one group */
    struct axis axes[3];
    bool is_same;
    const char *why;
};

/* By TensorFlow's rules. */
static inline struct layout completed(struct layout l)
{
    for (struct axis *axis = l.axes; axis < l.axes + l.rank; axis++) {
        int64_t span = (axis->taps - 1) * axis->dilation + 1;
        if (l.is_same) {
            int64_t missing =
                ((axis->input + axis->stride - 1) / axis->stride - 1) * axis->stride + span - axis->input;
            axis->before = missing > 0 ? missing / 2 : 0;
            axis->after = missing > 0 ? missing - axis->before : 0;
        }
        axis->output = (axis->before + axis->input + axis->after - span) / axis->stride + 1;
    }
    return l;
}

static inline struct layout drawn_layout(int rank)
{
    struct layout l = {.images = draw_below(4), .groups = 1, .rank = rank};
    l.in = 1 + draw_below(19);
    l.out = 1 + draw_below(draw_below(2) ? 2 : 19);
    l.is_same = draw_below(2);
    bool has_strides = draw_below(2);
    for (struct axis *axis = l.axes; axis < l.axes + rank; axis++) {
        axis->taps = 1 + draw_below(3);
        axis->stride = 1 + has_strides * draw_below(3);
        axis->dilation = 1 + draw_below(2);
        axis->before = draw_below(axis->taps);
        axis->after = draw_below(axis->taps);
        axis->input = (axis->taps - 1) * axis->dilation + 1 + draw_below(rank == 3 ? 3 : 6);
    }
    return l;
}

/* What the ops take, and the pixels of all images. */
struct settings {
    tg_dims taps, strides, dilations, padding, inputs, outputs;
};

static inline tg_dims with_axis(tg_dims dims, int64_t length)
{
    dims.at[dims.count++] = length;
    return dims;
}

static inline struct settings settings_of(const struct layout *l)
{
    struct settings s = {.inputs = TG_DIMS(l->images), .outputs = TG_DIMS(l->images)};
    for (const struct axis *axis = l->axes; axis < l->axes + l->rank; axis++)
        s = (struct settings){
            with_axis(s.taps, axis->taps),          with_axis(s.strides, axis->stride),
            with_axis(s.dilations, axis->dilation), with_axis(with_axis(s.padding, axis->before), axis->after),
            with_axis(s.inputs, axis->input),       with_axis(s.outputs, axis->output)};
    if (l->is_same) s.padding = TG_PADDING_SAME;
    return s;
}

/* The pixel of the input under one tap of one output pixel's window, or -1 in the padding. */
static inline int64_t pixel_under(const struct layout *l, int64_t pixel, int64_t tap)
{
    int64_t under = 0, stride = 1;
    for (int64_t i = l->rank - 1; i >= 0; i--) {
        const struct axis *axis = &l->axes[i];
        if (axis->output == 0) return -1;
        int64_t at = pixel % axis->output * axis->stride + tap % axis->taps * axis->dilation - axis->before;
        if (at < 0 || at >= axis->input) return -1;
        under += at * stride;
        stride *= axis->input;
        pixel /= axis->output;
        tap /= axis->taps;
    }
    return under + pixel * stride;
}

/* Inputs, and what is expected of them. */
struct problem {
    tg_tensor *xs[2], *dy;
    double *y, *gradients[2];
};

static inline struct problem drawn_problem(tg_dtype dtype, tg_dims x, tg_dims filter, tg_dims y)
{
    struct problem p = {{drawn_wholes(dtype, x)}};
    p.xs[1] = drawn_wholes(dtype, filter);
    p.dy = drawn_wholes(dtype, y);
    p.y = zeroed_doubles(tg_size(p.dy));
    for (int i = 0; i < 2; i++) p.gradients[i] = zeroed_doubles(tg_size(p.xs[i]));
    return p;
}

/* Ends the tape that y is on. */
static inline const char *wrong_outcome(const struct problem *p, tg_tensor *y, int input_count,
                                        double tolerance)
{
    tg_tensor *gradients[2] = {NULL, NULL};
    tg_backward(y, p->dy, p->xs, input_count, gradients);
    const char *wrong = wrong_values(y, p->y, tg_size(p->dy), tolerance, tolerance);
    for (int i = 0; i < input_count && !wrong; i++)
        wrong = wrong_values(gradients[i], p->gradients[i], tg_size(p->xs[i]), tolerance, tolerance);
    return wrong;
}

#endif
