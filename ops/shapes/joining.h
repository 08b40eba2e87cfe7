/* Cutting along one axis. */
#ifndef TAPEGRAD_OPS_SHAPES_JOINING_H
#define TAPEGRAD_OPS_SHAPES_JOINING_H

#include "runtime/op/op.h"

/* Their one attribute is an int, the axis. Their kernel leaves a part alone that is in its place already. */
extern const struct op tgi_concat_op, tgi_stack_op;

static inline bool is_join(const struct op *op) { return op == &tgi_concat_op || op == &tgi_stack_op; }

/* count elements from first on, along an axis that is not negative. */
tg_tensor *tgi_slice_along(tg_tensor *x, int axis, int64_t first, int64_t count);

#endif
