/* A factorization or a solution is right if multiplying it out, in float64, gives back what it came from. */
#ifndef TAPEGRAD_TESTS_OPS_LINEAR_ALGEBRA_RESIDUALS_H
#define TAPEGRAD_TESTS_OPS_LINEAR_ALGEBRA_RESIDUALS_H

#include <float.h>
#include <math.h>

#include "tests/helpers/support.h"

static inline tg_tensor *wide(tg_tensor *x) { return tg_cast(x, TG_FLOAT64); }
static inline tg_tensor *flipped(tg_tensor *x) { return tg_swap_axes(x, -1, -2); }
static inline tg_tensor *times(tg_tensor *a, tg_tensor *b) { return tg_matmul(wide(a), wide(b)); }
static inline tg_tensor *symmetric_part(tg_tensor *a)
{
    return tg_scale(tg_add(wide(a), wide(flipped(a))), 0.5);
}
static inline double largest_in(tg_tensor *x) { return tg_item(tg_max(tg_abs(x), TG_ALL_AXES)); }

/* What a stable method can lose on so many terms of size 1. */
static inline double rounding_of(tg_dtype dtype, int64_t terms)
{
    return (dtype == TG_FLOAT64 ? DBL_EPSILON : FLT_EPSILON) * (double)(8 + 2 * terms);
}

#define ASSERT_WITHIN(x, expected, bound) ASSERT_NOTHING_WRONG(wrong_tensor(x, expected, 0, bound))

#endif
