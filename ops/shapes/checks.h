/* Checks that the ops which move elements share. */
#ifndef TAPEGRAD_OPS_SHAPES_CHECKS_H
#define TAPEGRAD_OPS_SHAPES_CHECKS_H

#include "runtime/op/op.h"

/* Fails unless the list has a count for each axis of the first input. */
tg_status tgi_check_counts(const struct call *call, const tg_dims *counts, const char *name);

/* Fails if an input's codes mean something else than the first one's. */
tg_status tgi_check_quantization(const struct call *call, int input);

#endif
