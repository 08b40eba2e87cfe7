/* Ops that put all of a tensor's elements in another order, or repeat them. */
#ifndef TAPEGRAD_OPS_SHAPES_REARRANGING_H
#define TAPEGRAD_OPS_SHAPES_REARRANGING_H

#include "ops/elements/strided.h"
#include "runtime/op/op.h"

/* How the result of a transpose, broadcast_to, tile or reverse reads its input. */
void tgi_rearranged_view(struct strided *view, const struct call *call);

#endif
