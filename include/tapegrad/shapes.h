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

/* Repeats x along new leading axes and along its axes of length 1. */
TG_API tg_tensor *tg_broadcast_to(tg_tensor *x, tg_dims shape);

/* size elements from begin on each axis. A size of -1 is the rest, and missing trailing axes are whole. A
 * contiguous slice shares x's buffer. */
TG_API tg_tensor *tg_slice(tg_tensor *x, tg_dims begin, tg_dims size);

/* count rows from row first, sharing x's buffer. A count of -1 is the rest. */
TG_API tg_tensor *tg_rows(tg_tensor *x, int64_t first, int64_t count);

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

/* Reverses the order along the given axes. */
TG_API tg_tensor *tg_reverse(tg_tensor *x, tg_dims axes);

/* Picks along axis by int32 or int64 indices of any rank, whose shape takes the axis's place. */
TG_API tg_tensor *tg_gather(tg_tensor *x, tg_tensor *indices, int axis);

/* Adds row i of a numeric x to row ids[i] of a result with segments rows. */
TG_API tg_tensor *tg_segment_sum(tg_tensor *x, tg_tensor *ids, int64_t segments);

/* Adds an axis of length depth that is 1 at each index and 0 elsewhere, in a numeric dtype. */
TG_API tg_tensor *tg_one_hot(tg_tensor *indices, int64_t depth, tg_dtype dtype);

/* Zeros what lies more than lower below or upper above the diagonal of the last two axes of a numeric x.
 * A negative count keeps that whole side. */
TG_API tg_tensor *tg_band_part(tg_tensor *x, int64_t lower, int64_t upper);

TG_END_DECLARATIONS

#endif
