/* Shapes and axes. */
#ifndef TAPEGRAD_RUNTIME_TENSORS_SHAPE_H
#define TAPEGRAD_RUNTIME_TENSORS_SHAPE_H

#include "runtime/platform/base.h"

/* The count of the dims that tg_shape gives on failure. */
enum { FAILED_DIMS = -2 };

/* Bounds the product of a shape's non-zero lengths, so that sums of lengths and counts of bytes cannot
 * overflow. */
#define MAX_ELEMENTS (INT64_C(1) << (HAS_WIDE_POINTERS ? 56 : 27))

/* Bit i stands for axis i. */
typedef unsigned axis_set;

static inline bool has_axis(axis_set axes, int axis) { return axes >> axis & 1; }

static inline bool same_shape(const tg_dims *a, const tg_dims *b)
{
    if (a->count != b->count) return false;
    for (int i = 0; i < a->count; i++)
        if (a->at[i] != b->at[i]) return false;
    return true;
}

/* Leaves alone the bytes that mean nothing. */
static inline void copy_dims(tg_dims *to, const tg_dims *from)
{
    to->count = from->count;
    for (int axis = 0; axis < from->count && axis < TG_MAX_RANK; axis++) to->at[axis] = from->at[axis];
}

/* The product of the lengths from axis first up to but without end. */
static inline int64_t product_of(const tg_dims *shape, int first, int end)
{
    int64_t product = 1;
    for (int i = first; i < end; i++) product *= shape->at[i];
    return product;
}

/* A tensor seen as [outer, length, inner] around one axis. */
struct around_axis {
    int64_t outer, length, inner;
};

static inline struct around_axis around_axis(const tg_dims *shape, int axis)
{
    return (struct around_axis){product_of(shape, 0, axis), shape->at[axis],
                                product_of(shape, axis + 1, shape->count)};
}

static inline int64_t last_length(const tg_dims *shape) { return shape->at[shape->count - 1]; }

/* The rank must have room. */
void tgi_insert_axis(tg_dims *shape, int axis, int64_t length);
void tgi_remove_axis(tg_dims *shape, int axis);

/* Fails unless the count is 0 to TG_MAX_RANK. An earlier failure of tg_shape keeps its error. */
tg_status tgi_check_dims(const tg_dims *dims, const char *who, const char *argument);

/* Checks a shape and counts its elements. */
tg_status tgi_check_shape(const tg_dims *shape, const char *who, int64_t *size);

/* Checks an axis of a shape, and turns a negative one round. */
tg_status tgi_resolve_axis(int *axis, const tg_dims *shape, const char *who);

/* The same for the place of a new axis. */
tg_status tgi_resolve_new_axis(int *axis, const tg_dims *shape, const char *who);

/* The same for a list, which may be TG_ALL_AXES and must not repeat an axis. */
tg_status tgi_resolve_axes(const tg_dims *axes, const tg_dims *shape, const char *who, axis_set *set);

/* Widens shape to what it and other broadcast to; false, and unchanged, if they do not. */
bool tgi_broadcast_shapes(tg_dims *shape, const tg_dims *other);

/* Whether from broadcasts to exactly to. */
bool tgi_broadcasts_to(const tg_dims *from, const tg_dims *to);

/* DIMS_TEXT(&shape) is "[2, 3]", for a message in the same expression. */
struct dims_text {
    char text[TG_MAX_RANK * 22 + 1];
};
struct dims_text tgi_dims_text(const tg_dims *dims);
#define DIMS_TEXT(dims) (tgi_dims_text(dims).text)

#endif
