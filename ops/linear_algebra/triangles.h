/* Substitution, and the Cholesky and LU factors, of one row-major matrix in place. Each splits its matrix until
 * the parts are thin, so that nearly all of the work is in products.
 *
 * Products can only add. So each starts from the negative of what it solves for or factors. */
#ifndef TAPEGRAD_OPS_LINEAR_ALGEBRA_TRIANGLES_H
#define TAPEGRAD_OPS_LINEAR_ALGEBRA_TRIANGLES_H

#include "ops/linear_algebra/matrices.h"

/* The most rows or columns that the loops take at once. */
enum { THIN = 16 };

/* The attributes of triangular_solve. */
struct triangular {
    bool lower;
    bool is_transposed; /* solves with the triangle's transpose, for gradients */
};

struct triangle {
    struct matrix matrix;
    int64_t side;
    bool is_lower, has_unit_diagonal;
};

/* From -b to the x with triangle x = b. */
void tgi_substitute(struct worker *worker, const struct triangle *triangle, void *x, int64_t stride,
                    int64_t columns);

/* From -a to the lower l with l l^T = a. False if a is not positive definite. */
bool tgi_factor_cholesky(struct worker *worker, void *a, int64_t n);

/* From -a to a unit lower l and an upper u, whose product has row order[i] of a as its row i. The order is in
 * reals. Returns its sign. The worker needs THIN n elements of scratch. */
int tgi_factor_lu(struct worker *worker, void *a, int64_t n, void *order);

/* For a matrix_job. */
static inline double triangle_work(int64_t n, int64_t columns, tg_dtype dtype)
{
    return 15 * (double)n + work_of(&(struct product){dtype, n, columns, n});
}

static inline int64_t longest_product_side(int64_t n, int64_t columns)
{
    return n > THIN ? max64(n, columns) : 0;
}

struct triangles_loops {
    void (*negate)(void *to, const void *from, int64_t count);
    /* to = factor (from + from^T). False if the two differ by more than 1e-3 of their largest element. */
    bool (*symmetrize)(void *to, const void *from, int64_t n, double factor);

    void (*substitute)(const struct triangle *triangle, void *x, int64_t stride, int64_t columns);
    /* These rows of l^T, and columns of l, once the earlier ones have been added in. */
    bool (*cholesky_rows)(void *a, int64_t n, int64_t first, int64_t end);
    /* Likewise these columns of l and u. Swaps whole rows. */
    int (*lu_columns)(void *a, int64_t n, int64_t first, int64_t end, void *order, void *scratch);
};
DECLARE_LOOPS(triangles)

#endif
