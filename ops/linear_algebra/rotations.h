/* The eigenvalues of a tridiagonal matrix and the singular values of a bidiagonal one, by implicit shifts. */
#ifndef TAPEGRAD_OPS_LINEAR_ALGEBRA_ROTATIONS_H
#define TAPEGRAD_OPS_LINEAR_ALGEBRA_ROTATIONS_H

#include "ops/linear_algebra/runs.h"

struct band {
    int64_t side;
    double *diagonal, *above;
    bool is_symmetric;       /* or else there is nothing below the diagonal */
    struct runs left, right; /* a vector for each place on the diagonal. Those not wanted have length 0 */
};

/* Leaves the values on the diagonal, in no order and with any signs, and turns the vectors to match. What is
 * above the diagonal counts as 0 once it is `tolerance` times its neighbours. False if it did not converge. */
bool tgi_diagonalize(const struct band *band, double tolerance);

#endif
