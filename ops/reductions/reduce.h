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

/* Undoes a broadcast: sums x down to the shape. May return x itself. */
tg_tensor *tgi_sum_to(tg_tensor *x, const tg_dims *shape);

static inline tg_tensor *sum_to_input(const struct node *node, int input, tg_tensor *gradient)
{
    return tgi_sum_to(gradient, &node->in[input].shape);
}

/* Defines tg_<name> and tg_<name>_with for <name>_op. */
#define REDUCTION_FUNCTIONS(name)                                                   \
    tg_tensor *tg_##name##_with(tg_tensor *x, tg_dims axes, bool keep_dims)         \
    {                                                                               \
        return tgi_run(&name##_op, &x, 1, &(struct reduction){axes, keep_dims, 0}); \
    }                                                                               \
    tg_tensor *tg_##name(tg_tensor *x, tg_dims axes) { return tg_##name##_with(x, axes, false); }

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
