/* What the reductions share. */
#ifndef TAPEGRAD_OPS_REDUCTIONS_REDUCE_H
#define TAPEGRAD_OPS_REDUCTIONS_REDUCE_H

#include "ops/attrs.h"
#include "ops/simd/dispatch.h"

enum combiner { COMBINE_SUM, COMBINE_PROD, COMBINE_MAX, COMBINE_MIN, COMBINER_COUNT };

struct reduction {
    tg_dims axes;
    bool keep_dims;
    axis_set reduced; /* set by tgi_reduction_shape */
};

extern const struct attr tgi_reduction_attrs[2];

tg_status tgi_reduction_shape(struct call *call);

/* How many elements go into each result. */
int64_t tgi_reduced_count(const tg_dims *shape, axis_set reduced);

/* Combines x along the axes into out, which is real, complex or whole as x is, and not empty. */
tg_status tgi_reduce(enum combiner combiner, const struct value *x, axis_set reduced, const struct value *out,
                     const char *who);

/* A tensor shaped like the node's result, with the reduced axes put back at length 1. */
tg_tensor *tgi_with_reduced_axes(const struct node *node, tg_tensor *x);

tg_dims tgi_kept_shape(const tg_dims *shape, axis_set reduced);

static inline tg_tensor *run_reduction(const struct op *op, tg_tensor *x, tg_dims axes, bool keep_dims)
{
    return tgi_run(op, &x, 1, &(struct reduction){axes, keep_dims, 0});
}

/* The most columns that a loop combines at once. */
enum { STRIP_COLUMNS = 512 };

/* Both combine pairwise, and need a length of at least 1. */
struct reduce_loops {
    /* y[i] combines row i of x, for count rows. */
    void (*rows[COMBINER_COUNT])(const void *x, void *y, int64_t count, int64_t length);
    /* y[j] combines column j of x, for count columns whose elements are stride apart. */
    void (*columns[COMBINER_COUNT])(const void *x, void *y, int64_t count, int64_t length, int64_t stride);
};
DECLARE_LOOPS(reduce)

#endif
