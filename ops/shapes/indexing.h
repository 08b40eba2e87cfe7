/* Indices. */
#ifndef TAPEGRAD_OPS_SHAPES_INDEXING_H
#define TAPEGRAD_OPS_SHAPES_INDEXING_H

#include "runtime/op.h"

/* Fails unless each element of one of the call's inputs is from 0 up to but without limit. A negative
 * limit is left to the check of the result's shape. */
tg_status tgi_check_indices(const struct call *call, int input, int64_t limit);

#endif
