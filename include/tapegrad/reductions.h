/* Reductions, scans and sorting. Axes may be negative; TG_ALL_AXES is all of them and TG_NO_DIMS none.
 * Reduced axes are dropped, or left with length 1 by keep_dims. The statistics of integers are float32, but are
 * found from the exact integers and rounded at the end. */
#ifndef TAPEGRAD_REDUCTIONS_H
#define TAPEGRAD_REDUCTIONS_H

#include "base.h"

TG_BEGIN_DECLARATIONS

/* The sum, added pairwise. Of bool or uint8 it is int32. Takes complex tensors too. */
TG_API tg_tensor *tg_sum(tg_tensor *x, tg_dims axes);
TG_API tg_tensor *tg_sum_with(tg_tensor *x, tg_dims axes, bool keep_dims);

/* The mean. Of integers it is float32, and of nothing NaN. Takes complex tensors too. */
TG_API tg_tensor *tg_mean(tg_tensor *x, tg_dims axes);
TG_API tg_tensor *tg_mean_with(tg_tensor *x, tg_dims axes, bool keep_dims);

/* The product. Of bool or uint8 it is int32. */
TG_API tg_tensor *tg_prod(tg_tensor *x, tg_dims axes);
TG_API tg_tensor *tg_prod_with(tg_tensor *x, tg_dims axes, bool keep_dims);

/* The largest or smallest element, or NaN if there is one. Ties share the gradient evenly. An empty axis is
 * TG_ERROR_SHAPE. */
TG_API tg_tensor *tg_max(tg_tensor *x, tg_dims axes);
TG_API tg_tensor *tg_max_with(tg_tensor *x, tg_dims axes, bool keep_dims);
TG_API tg_tensor *tg_min(tg_tensor *x, tg_dims axes);
TG_API tg_tensor *tg_min_with(tg_tensor *x, tg_dims axes, bool keep_dims);

/* ln(sum(e^x)), without overflow. */
TG_API tg_tensor *tg_logsumexp(tg_tensor *x, tg_dims axes);
TG_API tg_tensor *tg_logsumexp_with(tg_tensor *x, tg_dims axes, bool keep_dims);

/* The mean squared distance from the mean: it divides by n. */
TG_API tg_tensor *tg_variance(tg_tensor *x, tg_dims axes);
TG_API tg_tensor *tg_variance_with(tg_tensor *x, tg_dims axes, bool keep_dims);

/* The standard deviation, dividing by n - correction: by default 0, for a population, or 1 for a sample.
 * Nothing overflows or vanishes on the way. Its gradient is 0 where it is 0. */
TG_API tg_tensor *tg_deviation(tg_tensor *x, tg_dims axes);
TG_API tg_tensor *tg_deviation_with(tg_tensor *x, tg_dims axes, bool keep_dims, double correction);

/* The vector norm sum(|x|^order)^(1 / order) over all of the axes together, by default of order 2. INFINITY
 * gives the largest |x|, -INFINITY the smallest, and 0 the count of elements that are not 0. No power overflows
 * or vanishes on the way. Its gradient is 0 where it is 0. Takes complex tensors too. */
TG_API tg_tensor *tg_norm(tg_tensor *x, tg_dims axes);
TG_API tg_tensor *tg_norm_with(tg_tensor *x, tg_dims axes, bool keep_dims, double order);

/* Both tg_mean and tg_variance. On failure both are NULL. */
TG_API tg_status tg_moments(tg_tensor *x, tg_dims axes, bool keep_dims, tg_tensor **mean, tg_tensor **variance);

/* Whether all, or any, of a bool tensor's elements are true. */
TG_API tg_tensor *tg_all(tg_tensor *x, tg_dims axes);
TG_API tg_tensor *tg_all_with(tg_tensor *x, tg_dims axes, bool keep_dims);
TG_API tg_tensor *tg_any(tg_tensor *x, tg_dims axes);
TG_API tg_tensor *tg_any_with(tg_tensor *x, tg_dims axes, bool keep_dims);

/* The int32 index of the first largest or smallest element along axis, or of the first NaN. */
TG_API tg_tensor *tg_argmax(tg_tensor *x, int axis);
TG_API tg_tensor *tg_argmin(tg_tensor *x, int axis);

/* The int32 indices that sort along axis. Ties keep their order in both directions; NaN is the largest. */
TG_API tg_tensor *tg_argsort(tg_tensor *x, int axis, bool descending);

/* x in that order. */
TG_API tg_tensor *tg_sort(tg_tensor *x, int axis, bool descending);

/* The k largest elements of the last axis, largest first, and their int32 indices. The values have a
 * gradient. On failure both are NULL. */
TG_API tg_status tg_top_k(tg_tensor *x, int64_t k, tg_tensor **values, tg_tensor **indices);

/* Running sums and products. An exclusive one leaves out the element itself; a reverse one starts at the
 * far end. */
TG_API tg_tensor *tg_cumsum(tg_tensor *x, int axis);
TG_API tg_tensor *tg_cumsum_with(tg_tensor *x, int axis, bool exclusive, bool reverse);
TG_API tg_tensor *tg_cumprod(tg_tensor *x, int axis);
TG_API tg_tensor *tg_cumprod_with(tg_tensor *x, int axis, bool exclusive, bool reverse);

TG_END_DECLARATIONS

#endif
