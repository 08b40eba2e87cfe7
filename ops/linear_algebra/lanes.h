/* LU factors and solves for a batch of small matrices, with one matrix in each lane of a vector. */
#ifndef TAPEGRAD_OPS_LINEAR_ALGEBRA_LANES_H
#define TAPEGRAD_OPS_LINEAR_ALGEBRA_LANES_H

#include "ops/linear_algebra/matrices.h"
#include "ops/simd/dispatch.h"

enum { LONGEST_LANE_SIDE = 8 };

/* A matrix's factors are one row: l and u [n, n], the order of the rows [n], and that order's sign. */
static inline int64_t factors_size(int64_t n) { return n * n + n + 1; }

/* A pivot counts as zero if it is less than this much of the products that were subtracted to make it, and so
 * has no right digit. It is then replaced by 1, and the sign by 0. */
static inline double least_pivot_share(tg_dtype dtype) { return 4 * epsilon_of(dtype); }

/* In vectors. */
static inline int64_t lane_scratch_size(int64_t n, int64_t columns)
{
    return factors_size(n) + n * columns + n;
}

struct lane_systems {
    int64_t n, columns;
    bool is_transposed;
    int64_t factors_stride, b_stride; /* from one system to the next; 0 if all share one */
};

struct lanes_loops {
    int64_t width; /* the most matrices that one call takes */
    void (*factor)(void *factors, const void *a, int64_t n, int64_t count, void *scratch);
    void (*solve)(void *x, const void *factors, const void *b, const struct lane_systems *systems,
                  int64_t count, void *scratch);
};
DECLARE_LOOPS(lanes)

#endif
