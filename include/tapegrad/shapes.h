/* Ops that move elements. They take any dtype unless they say otherwise. Axes may be negative; an index out
 * of range, a negative one included, is TG_ERROR_SHAPE. */
#ifndef TAPEGRAD_SHAPES_H
#define TAPEGRAD_SHAPES_H

#include "base.h"

TG_BEGIN_DECLARATIONS

/* The same buffer under another shape. One length may be -1, to be worked out. */
TG_API tg_tensor *tg_reshape(tg_tensor *x, tg_dims shape);

/* The same buffer with an axis of length 1 added. */
TG_API tg_tensor *tg_expand_dims(tg_tensor *x, int axis);

/* The same buffer without the given axes of length 1; TG_ALL_AXES drops all such. */
TG_API tg_tensor *tg_squeeze(tg_tensor *x, tg_dims axes);

/* Axis i of the result is axis perm.at[i] of x. TG_ALL_AXES reverses the axes. */
TG_API tg_tensor *tg_transpose(tg_tensor *x, tg_dims perm);

/* The transpose that exchanges two axes. */
TG_API tg_tensor *tg_swap_axes(tg_tensor *x, int first, int second);

/* Repeats x along new leading axes and along its axes of length 1. */
TG_API tg_tensor *tg_broadcast_to(tg_tensor *x, tg_dims shape);

/* size elements from begin on each axis. A size of -1 is the rest, and missing trailing axes are whole. A
 * contiguous slice shares x's buffer. */
TG_API tg_tensor *tg_slice(tg_tensor *x, tg_dims begin, tg_dims size);

/* count rows from row first, sharing x's buffer. A count of -1 is the rest. */
TG_API tg_tensor *tg_rows(tg_tensor *x, int64_t first, int64_t count);

/* x[index], without the first axis. A negative index counts from the end. */
TG_API tg_tensor *tg_at(tg_tensor *x, int64_t index);

/* A copy of Python's x[begin:end:strides]: a negative bound counts from the end, bounds are clamped, and a
 * negative stride goes backwards. INT64_MAX and INT64_MIN thus serve for an open end. The lists have one
 * length, and missing trailing axes are whole. */
TG_API tg_tensor *tg_strided_slice(tg_tensor *x, tg_dims begin, tg_dims end, tg_dims strides);

/* x with update, which has its rank, in the place of the slice that starts at begin. Missing trailing entries
 * of begin are 0. The dtypes promote. */
TG_API tg_tensor *tg_slice_update(tg_tensor *x, tg_tensor *update, tg_dims begin);

/* Gives x that result and returns x. Costs only the update, unless a clone, a contiguous slice or the tape
 * still holds the old elements. The update must have x's dtype, which is not string. */
TG_API tg_tensor *tg_slice_update_in_place(tg_tensor *x, tg_tensor *update, tg_dims begin);

/* tg_slice_update from the place along axis that an integer scalar gives. The update is as long as x on the
 * other axes. In a plan it costs only the update, if the old x is not used again or is the variable that the
 * result is assigned to. */
TG_API tg_tensor *tg_slice_update_at(tg_tensor *x, tg_tensor *update, tg_tensor *index, int axis);

/* Joins tensors along an axis that they have, or along a new one. Their dtypes promote. */
TG_API tg_tensor *tg_concat(tg_tensor *const *xs, int count, int axis);
TG_API tg_tensor *tg_stack(tg_tensor *const *xs, int count, int axis);

/* Cuts an axis into count equal parts. On failure every part is NULL. */
TG_API tg_status tg_split(tg_tensor *x, int axis, tg_tensor **parts, int count);

/* The opposite of tg_stack: count must be the length of the axis, which the parts lack. */
TG_API tg_status tg_unstack(tg_tensor *x, int axis, tg_tensor **parts, int count);

/* Repeats x reps.at[i] times along each axis i. */
TG_API tg_tensor *tg_tile(tg_tensor *x, tg_dims reps);

/* Adds elements of the given value before and after each axis. Strings are padded with "". */
TG_API tg_tensor *tg_pad(tg_tensor *x, tg_dims before, tg_dims after, double value);

/* What two elements before 1 2 3 are. */
typedef enum tg_pad_mode {
    TG_PAD_REFLECT,   /* 3 2 */
    TG_PAD_SYMMETRIC, /* 2 1 */
    TG_PAD_EDGE,      /* 1 1 */
    TG_PAD_WRAP,      /* 2 3 */
} tg_pad_mode;

/* Pads with x's own elements, as NumPy does. A border may be longer than its axis, which must not be empty. */
TG_API tg_tensor *tg_mirror_pad(tg_tensor *x, tg_dims before, tg_dims after, tg_pad_mode mode);

/* Moves each element shift places on along axis; what leaves at one end enters at the other. */
TG_API tg_tensor *tg_roll(tg_tensor *x, int64_t shift, int axis);

/* Reverses the order along the given axes. */
TG_API tg_tensor *tg_reverse(tg_tensor *x, tg_dims axes);

/* Picks along axis by int32 or int64 indices of any rank, whose shape takes the axis's place. */
TG_API tg_tensor *tg_gather(tg_tensor *x, tg_tensor *indices, int axis);

/* Adds row i of a numeric x to row ids[i] of a result with segments rows. */
TG_API tg_tensor *tg_segment_sum(tg_tensor *x, tg_tensor *ids, int64_t segments);

/* Picks one element for each index: along axis 1, y[i][j] = x[i][indices[i][j]]. The indices have x's rank, and
 * their other axes are no longer than x's. */
TG_API tg_tensor *tg_take_along_axis(tg_tensor *x, tg_tensor *indices, int axis);

/* A numeric x with each update added where tg_take_along_axis would read. The updates are shaped like the
 * indices, which may repeat. */
TG_API tg_tensor *tg_scatter_add(tg_tensor *x, tg_tensor *indices, tg_tensor *updates, int axis);

/* Adds an axis of length depth that is 1 at each index and 0 elsewhere, in a numeric dtype. */
TG_API tg_tensor *tg_one_hot(tg_tensor *indices, int64_t depth, tg_dtype dtype);

/* Zeros what lies more than lower below or upper above the diagonal of the last two axes of a numeric x.
 * A negative count keeps that whole side. */
TG_API tg_tensor *tg_band_part(tg_tensor *x, int64_t lower, int64_t upper);

/* The diagonal of the last two axes, which need not be equally long. */
TG_API tg_tensor *tg_diagonal(tg_tensor *x);

/* Square matrices of zeros, with the last axis of a numeric x as their diagonals. */
TG_API tg_tensor *tg_diagonal_matrix(tg_tensor *x);

TG_END_DECLARATIONS

#endif
