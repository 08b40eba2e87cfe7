/* Indices. */
#ifndef TAPEGRAD_OPS_INDEXING_INDEXING_H
#define TAPEGRAD_OPS_INDEXING_INDEXING_H

#include "runtime/op/op.h"

/* The attributes of segment_sum and add_to_segments. */
struct segment_sum {
    int64_t segments;
    int axis; /* where the ids' axes start in x; only gather's gradient has it above 0 */
};

extern const struct op tgi_gather_op, tgi_segment_sum_op, tgi_add_to_segments_op, tgi_scatter_add_op;

/* For int32 or int64 indices: whether each is from 0 up to but without limit. */
bool tgi_are_in_range(const struct value *indices, int64_t limit);

/* Whether one may come so often that a float32 sum of its terms would lose digits. */
bool tgi_has_frequent_index(const struct value *indices);

/* Fails unless each element of one of the call's inputs is from 0 up to but without limit. */
tg_status tgi_check_indices(const struct call *call, int input, int64_t limit);

/* Adds x, which is shaped like a gather from sums, to where it would come from. In place, and the ids must be
 * in range. */
tg_tensor *tgi_add_to_segments(tg_tensor *sums, tg_tensor *x, tg_tensor *ids, int axis);

#endif
