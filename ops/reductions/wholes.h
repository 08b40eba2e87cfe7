/* Statistics of integers. They are float32, which holds few integers, so they are found in float64 and rounded
 * once. */
#ifndef TAPEGRAD_OPS_REDUCTIONS_WHOLES_H
#define TAPEGRAD_OPS_REDUCTIONS_WHOLES_H

#include "runtime/op/op.h"

/* Adapters for ops whose attributes start with a struct reduction; other dtypes go on to tgi_promote. They are
 * for any statistic, for one that a shift does not change, and for the mean. */
tg_tensor *tgi_adapt_statistic(struct call *call);
tg_tensor *tgi_adapt_spread(struct call *call);
tg_tensor *tgi_adapt_mean(struct call *call);

/* a - b in float64. No digit of an int64 is lost before the subtraction. */
tg_tensor *tgi_wide_difference(tg_tensor *a, tg_tensor *b);

#endif
