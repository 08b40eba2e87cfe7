/* Sums of products over labelled axes, as matrix products. */
#ifndef TAPEGRAD_OPS_MATMUL_CONTRACT_H
#define TAPEGRAD_OPS_MATMUL_CONTRACT_H

#include "ops/unbroadcast.h"
#include "runtime/op/op.h"

/* Labels are 0 to 63, and bit i stands for label i. */
typedef uint64_t label_set;

static inline label_set label_bit(int64_t label) { return UINT64_C(1) << label; }

/* A tensor with a label for each axis. Axes of length 1 are left out, and so they broadcast. */
struct term {
    tg_tensor *x; /* of any shape with these elements; NULL after a failure */
    tg_dims labels, shape;
};

label_set tgi_label_set(const tg_dims *labels);

/* A label that repeats takes the diagonal, so its lengths must be equal. */
struct term tgi_term(tg_tensor *x, const tg_dims *shape, const tg_dims *labels);

/* Sums over the labels that are not kept. */
struct term tgi_sum_term(struct term term, label_set kept);

/* The same for the product, which must be left with at most TG_MAX_RANK labels. The labels that only a has come
 * before those that only b has. */
struct term tgi_contract(struct term a, struct term b, label_set kept);

/* With its labels in that order, which may list others too, and then in that shape. */
tg_tensor *tgi_arrange(const struct term *term, const tg_dims *labels, const tg_dims *shape);

/* Indices for tg_gather, as [rows, columns]. The steps are positive. */
static inline tg_tensor *grid_of_places(int64_t first, int64_t rows, int64_t row_step, int64_t columns,
                                        int64_t column_step)
{
    tg_tensor *starts = tg_range(TG_INT64, (double)first, (double)(first + rows * row_step), (double)row_step);
    return tg_add(tg_expand_dims(starts, 1),
                  tg_range(TG_INT64, 0, (double)(columns * column_step), (double)column_step));
}

#endif
