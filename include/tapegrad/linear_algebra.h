/* Linear algebra on float tensors, whose last two axes are matrices and whose others are a batch. 16-bit floats
 * are computed in float32. A matrix that must be regular, symmetric or positive definite, and is not, is
 * TG_ERROR_NUMERIC, with its place in the batch. A matrix counts as singular if a pivot is lost in rounding
 * errors. It counts as symmetric if it differs from its transpose by at most 1e-3 of its largest element, and
 * the mean of the two is what is used. */
#ifndef TAPEGRAD_LINEAR_ALGEBRA_H
#define TAPEGRAD_LINEAR_ALGEBRA_H

#include "base.h"

TG_BEGIN_DECLARATIONS

/* The lower triangular l with l l^T = a, which must be symmetric and positive definite, and so have no NaN. */
TG_API tg_tensor *tg_cholesky(tg_tensor *a);

/* The x with a x = b, for a [..., n, n] and b [..., n, k], whose batches broadcast. A b with one axis is a
 * vector, and gives x [..., n]. */
TG_API tg_tensor *tg_solve(tg_tensor *a, tg_tensor *b);

/* The same for b [..., n, k] and the lower or the upper triangle of a. The other is not read. */
TG_API tg_tensor *tg_triangular_solve(tg_tensor *a, tg_tensor *b, bool lower);

TG_API tg_tensor *tg_inverse(tg_tensor *a);

/* The determinant, and ln |det a|, which does not overflow. A singular matrix gives 0 and -inf. There the first
 * has gradients of every order, and the other has none. Past the third order, each multiplies the cost by n. */
TG_API tg_tensor *tg_det(tg_tensor *a);
TG_API tg_tensor *tg_log_abs_det(tg_tensor *a);

/* ---- Decompositions, of a [..., m, n] with k = min(m, n) ----
 *
 * A matrix with a NaN or an infinity gives NaN throughout. Large ones are faster where OpenBLAS is
 * installed. On failure every result is NULL.
 *
 * Vectors are a free choice where values are equal or singular values are zero, up to rounding, and in q from a
 * column of a that depends on those before it. A loss that follows that choice has NaN for a gradient. So has
 * one in which values and vectors make up for each other there, as in v sqrt(values) v^T. A loss of only the
 * other vectors keeps its gradient, as does one of the values alone, or of u vt; but second derivatives of the
 * values are NaN there. */

/* a = q r, where q [..., m, k] has orthonormal columns and r [..., k, n] is upper triangular. */
TG_API tg_status tg_qr(tg_tensor *a, tg_tensor **q, tg_tensor **r);

/* The eigenvalues [..., n] of a symmetric a, ascending, and its orthonormal eigenvectors as columns, each with
 * its largest element positive. */
TG_API tg_status tg_eigh(tg_tensor *a, tg_tensor **values, tg_tensor **vectors);
TG_API tg_tensor *tg_eigenvalues(tg_tensor *a);

/* a = u diag(s) vt, with the singular values s [..., k] descending. The columns of u [..., m, k], each with its
 * largest element positive, and the rows of vt [..., k, n] are orthonormal. */
TG_API tg_status tg_svd(tg_tensor *a, tg_tensor **u, tg_tensor **s, tg_tensor **vt);
TG_API tg_tensor *tg_singular_values(tg_tensor *a);

TG_END_DECLARATIONS

#endif
