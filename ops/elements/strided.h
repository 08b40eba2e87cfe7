/* Copying between a dense array and a strided view of another. Broadcasts, transposes, slices, tiles, pads
 * and reversals are all this one loop. */
#ifndef TAPEGRAD_OPS_ELEMENTS_STRIDED_H
#define TAPEGRAD_OPS_ELEMENTS_STRIDED_H

#include "runtime/tensors/value.h"

/* Strides count elements, and may be 0 or negative. Tiling needs two axes for each of a tensor's. */
struct strided {
    size_t element_size;
    int rank;
    int64_t start;
    int64_t length[2 * TG_MAX_RANK], stride[2 * TG_MAX_RANK];
};

/* A view of one element, to which axes are then added from the outermost in. */
static inline void start_view(struct strided *view, tg_dtype dtype)
{
    view->element_size = dtype_size(dtype);
    view->rank = 1;
    view->start = view->stride[0] = 0;
    view->length[0] = 1;
}

/* Merges the axis with the one before it where it can, which makes the runs as long as they can be. */
static inline void add_view_axis(struct strided *view, int64_t length, int64_t stride)
{
    int last = view->rank - 1;
    if (length == 1) return;
    if (view->length[last] != 1 && view->stride[last] != length * stride) view->length[last = view->rank++] = 1;
    view->length[last] *= length;
    view->stride[last] = stride;
}

static inline int64_t stride_of(const tg_dims *shape, int axis)
{
    return product_of(shape, axis + 1, shape->count);
}

/* The view that repeats a value to fill a shape that it broadcasts to. */
void tgi_broadcast_view(struct strided *view, const struct value *value, const tg_dims *shape);

/* Copies the view's elements from begin up to end, in row-major order, to the start of dense. */
void tgi_gather_range(void *dense, const void *base, const struct strided *view, int64_t begin, int64_t end);

/* All of them, either way, on the pool if they are many. */
void tgi_gather_view(void *dense, const void *base, const struct strided *view);
void tgi_scatter_view(void *base, const struct strided *view, const void *dense);

/* Copies count runs of bytes, which start a number of bytes apart on each side. */
void tgi_copy_runs(void *to, int64_t to_step, const void *from, int64_t from_step, int64_t count, size_t bytes);

/* These add in an integer, real or complex dtype. The terms lie apart from the sums. */
void tgi_add_to_view(void *base, const struct strided *view, const void *dense, tg_dtype dtype);
void tgi_add_run(void *restrict sums, const void *restrict terms, int64_t count, tg_dtype dtype);

#endif
