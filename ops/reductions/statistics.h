/* What layers share with the statistics. */
#ifndef TAPEGRAD_OPS_REDUCTIONS_STATISTICS_H
#define TAPEGRAD_OPS_REDUCTIONS_STATISTICS_H

#include "runtime/platform/base.h"

/* x less its mean along the axes, without the loss of digits that a large offset would cause. */
tg_tensor *tgi_centered(tg_tensor *x, tg_dims axes);

/* The mean of the squares, which overflows only if the result does. */
tg_tensor *tgi_mean_square(tg_tensor *x, tg_dims axes, bool keep_dims);

#endif
