/* Cutting along one axis. */
#ifndef TAPEGRAD_OPS_SHAPES_JOINING_H
#define TAPEGRAD_OPS_SHAPES_JOINING_H

#include "runtime/op/op.h"

extern const struct op tgi_concat_op;

/* count elements from first on, along an axis that is not negative. */
tg_tensor *tgi_slice_along(tg_tensor *x, int axis, int64_t first, int64_t count);

#endif
