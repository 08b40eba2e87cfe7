/* The LU factors, which solves and determinants share. An internal op that takes a beside its factors sends its
 * whole gradient to a, so that every order uses the same factors. */
#ifndef TAPEGRAD_OPS_LINEAR_ALGEBRA_SOLVING_H
#define TAPEGRAD_OPS_LINEAR_ALGEBRA_SOLVING_H

#include "ops/linear_algebra/lanes.h"
#include "ops/linear_algebra/matrices.h"

/* Of one matrix. */
struct factors {
    void *lu, *order, *sign;
};

static inline struct factors factors_at(const struct value *value, int64_t n, int64_t index)
{
    void *lu = matrix_at(value, index);
    return (struct factors){lu, element_at(lu, n * n, value->dtype), element_at(lu, n * n + n, value->dtype)};
}

tg_tensor *tgi_lu_factors(tg_tensor *a);

/* tg_solve for one matrix and a vector of a real dtype, but a singular a gives NaNs. */
tg_tensor *tgi_solve_or_nan(tg_tensor *a, tg_tensor *b);

/* a^-T, for a node whose inputs are a and its factors. If it is allowed, a singular a gives other numbers. */
tg_tensor *tgi_transposed_inverse(const struct node *node, bool allows_singular);

#endif
