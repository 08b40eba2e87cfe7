/* A window of a tensor: along each axis, the elements from a first one on, a stride apart. */
#ifndef TAPEGRAD_OPS_SHAPES_WINDOW_H
#define TAPEGRAD_OPS_SHAPES_WINDOW_H

#include "ops/elements/strided.h"

/* Its size is that of the tensor that is read from it or written to it. */
struct slice_window {
    tg_dims begin;
    tg_dims strides; /* if there are none, all are 1 */
};

static inline int64_t window_stride(const struct slice_window *window, int axis)
{
    return window->strides.count ? window->strides.at[axis] : 1;
}

static inline void view_window(struct strided *view, const struct value *whole,
                               const struct slice_window *window, const tg_dims *size)
{
    start_view(view, whole->dtype);
    for (int axis = 0; axis < size->count; axis++) {
        int64_t stride = stride_of(&whole->shape, axis);
        view->start += window->begin.at[axis] * stride;
        add_view_axis(view, size->at[axis], window_stride(window, axis) * stride);
    }
}

#endif
