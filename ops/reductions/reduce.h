/* What the reductions share. */
#ifndef TAPEGRAD_OPS_REDUCTIONS_REDUCE_H
#define TAPEGRAD_OPS_REDUCTIONS_REDUCE_H

#include "ops/attrs.h"
#include "ops/elements/reals.h"
#include "ops/simd/dispatch.h"

/* The squares are summed, and only those of reals. */
enum combiner { COMBINE_SUM, COMBINE_PROD, COMBINE_MAX, COMBINE_MIN, COMBINE_SQUARES };

/* These need a length of at least 1. Reals are combined pairwise. */
struct combining_loops {
    /* y[i] combines row i of x, for count rows. */
    void (*rows)(const void *x, void *y, int64_t count, int64_t length);
    /* y[j] combines column j of x, for count columns whose elements are stride apart. */
    void (*columns)(const void *x, void *y, int64_t count, int64_t length, int64_t stride);
};

/* A combiner with its loops. Each is an object of its own, so that a program links only those that it uses. */
struct combining {
    enum combiner combiner;
    const struct combining *of_results;
    const struct combining_loops *const (*reals)[2], *const (*wholes)[2]; /* by target and width */
    const struct combining_loops *bytes, *truths;
};
INTERNAL const struct combining tgi_by_sum, tgi_by_prod, tgi_by_max, tgi_by_min, tgi_by_squares;

struct reduction {
    tg_dims axes;
    bool keep_dims;
    axis_set reduced; /* set by tgi_reduction_shape */
};

/* The rows of attributes for a struct that is, or starts with, that one. */
#define REDUCTION_ATTRS                                                               \
    DIMS_ATTR(reduction, axes, NAMES_AXES, -1), NUMBER_ATTR(reduction, keep_dims, 0), \
        INNER_ATTR(reduction, reduced)

extern const struct attr tgi_reduction_attrs[3];

tg_status tgi_reduction_shape(struct call *call);

/* How many elements go into each result. */
int64_t tgi_reduced_count(const tg_dims *shape, axis_set reduced);

/* Combines x along the axes into out, which is not empty. It has x's dtype, or for a sum or product the
 * total_dtype of that. */
tg_status tgi_reduce(const struct combining *by, const struct value *x, axis_set reduced,
                     const struct value *out, const char *who);

/* A tensor shaped like the node's result, with the reduced axes put back at length 1. */
tg_tensor *tgi_with_reduced_axes(const struct node *node, tg_tensor *x);

tg_dims tgi_kept_shape(const tg_dims *shape, axis_set reduced);

static inline tg_tensor *run_reduction(const struct op *op, tg_tensor *x, tg_dims axes, bool keep_dims)
{
    return tgi_run(op, &x, 1, &(struct reduction){axes, keep_dims, 0});
}

/* Of a float32 or float64 array. */
/* Keeps a loop with few steps, or the leftovers of a vectorized one, from being written out step by step. */
#define ROLLED _Pragma("GCC unroll 1")

/* The most columns that a loop combines at once. */
enum { STRIP_COLUMNS = 512 };

enum out_of_range { SOME_NOT_FINITE = 1, SOME_TOO_SMALL = 2 };

struct reduce_loops {
    /* The first place in each row, or column, that holds NaN or its element of `wanted`. There must be one. */
    void (*find_in_rows)(const void *x, const void *wanted, int32_t *places, int64_t count, int64_t length);
    void (*find_in_columns)(const void *x, const void *wanted, int32_t *places, int64_t count, int64_t length,
                            int64_t stride);
    /* Divides the sums and perhaps takes their roots. Says whether a result is out of range; `least` bounds its
     * size. */
    unsigned (*finish)(void *sums, int64_t count, double divisor, bool takes_root, double least);
};
DECLARE_LOOPS(reduce)

#endif
