/* Batches of float32 or float64 matrices: their shapes, their errors, and sharing them among threads. */
#ifndef TAPEGRAD_OPS_LINEAR_ALGEBRA_MATRICES_H
#define TAPEGRAD_OPS_LINEAR_ALGEBRA_MATRICES_H

#include <float.h>

#include "ops/elements/reals.h"
#include "ops/matmul/gemm.h"

static inline int64_t rows_of(const tg_dims *shape) { return shape->at[shape->count - 2]; }

static inline tg_dims batch_of(const tg_dims *shape)
{
    tg_dims batch = *shape;
    batch.count -= 2;
    return batch;
}

static inline int64_t matrices_in(const tg_dims *shape) { return product_of(shape, 0, shape->count - 2); }

static inline void *matrix_at(const struct value *value, int64_t index)
{
    return element_at(value->data, index * rows_of(&value->shape) * last_length(&value->shape), value->dtype);
}

static inline double epsilon_of(tg_dtype dtype)
{
    return dtype == TG_FLOAT64 ? DBL_EPSILON : (double)FLT_EPSILON;
}

/* How many elements of the dtype take the room of so many doubles. */
static inline int64_t room_of_doubles(int64_t count, tg_dtype dtype)
{
    return dtype == TG_FLOAT64 ? count : 2 * count;
}

static inline tg_tensor *transposed(tg_tensor *x) { return tg_swap_axes(x, -2, -1); }

/* Which of the matrices of a shape meets that one of a result whose batch it broadcasts to. */
int64_t tgi_broadcast_matrix(const tg_dims *shape, const tg_dims *result, int64_t index);

/* The shape rules of an op on a [..., n, n], and of one that solves for b [..., n, k] as its second input. */
tg_status tgi_square_shape(struct call *call);
tg_status tgi_system_shape(struct call *call);

enum problem { NO_PROBLEM, SINGULAR, NOT_SYMMETRIC, NOT_DEFINITE, NOT_CONVERGED, PROBLEMS };

/* Fails with TG_ERROR_NUMERIC: "<op>: the matrix at [1, 2] of 'a' is singular". */
COLD tg_status tgi_fail_matrix(const struct call *call, int64_t index, enum problem problem);

/* One thread's means to work on one matrix. */
struct worker {
    const struct call *call;
    tg_dtype dtype;
    void *scratch;
    void *product_scratch; /* NULL if its products have the pool */
    bool lacks_memory;
};

/* Adds a b to c. */
void tgi_add_product(struct worker *worker, struct product product);

typedef enum problem matrix_task(struct worker *worker, int64_t index, const void *context);

struct matrix_job {
    matrix_task *task;
    const void *context;
    int64_t count;
    double work;          /* for one matrix */
    int64_t longest_side; /* of any product that it adds */
    int64_t scratch_size; /* in elements of the first input's dtype */
};

/* Runs the task for each matrix, and reports the first that has a problem. */
tg_status tgi_for_each_matrix(const struct call *call, const struct matrix_job *job);

#endif
