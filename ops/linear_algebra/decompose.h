/* The QR, symmetric eigenvalue and singular value decompositions of a batch. */
#ifndef TAPEGRAD_OPS_LINEAR_ALGEBRA_DECOMPOSE_H
#define TAPEGRAD_OPS_LINEAR_ALGEBRA_DECOMPOSE_H

#include "ops/linear_algebra/matrices.h"

enum method { QR, EIGH, SVD };

/* Of an [m, n] matrix with k = min(m, n), these are [k], [m, k] and [k, n]. */
enum part { VALUES, LEFT, RIGHT, PARTS };

static inline bool has_part(enum method method, enum part part)
{
    return method == QR ? part != VALUES : method == SVD || part != RIGHT;
}

static inline int64_t part_size(enum method method, enum part part, int64_t m, int64_t n)
{
    return has_part(method, part) ? min64(m, n) * (part == VALUES ? 1 : part == LEFT ? m : n) : 0;
}

/* Where a part starts in a packed result, which holds that part of every matrix before the next. */
static inline int64_t part_start(enum method method, enum part part, const tg_dims *shape)
{
    int64_t start = 0;
    for (enum part earlier = VALUES; earlier < part; earlier++)
        start += matrices_in(shape) * part_size(method, earlier, rows_of(shape), last_length(shape));
    return start;
}

/* Fills the packed result for the call's input, or only its values. */
tg_status tgi_decompose(const struct call *call, enum method method, bool has_vectors, void *packed);

/* ---- For one finite matrix ---- */

struct decomposition {
    enum method method;
    tg_dtype dtype;
    int64_t m, n, k;
    const void *a;
    void *parts[PARTS]; /* NULL if not wanted */
};

/* Up to this many rows and columns, plain loops beat the calls that LAPACK makes. */
enum { SMALL_SIDE = 8 };

void tgi_decompose_small(const struct decomposition *d);

/* Whether every size that LAPACK works out for such a matrix fits its int. */
bool tgi_fits_lapack(int64_t m, int64_t n);

struct workspace {
    const struct lapack *lapack;
    void *copy, *tau, *reals;
    int *integers, real_count, integer_count;
};

/* For any matrix that is like this one. Free it by its copy. */
tg_status tgi_new_workspace(struct workspace *space, const struct decomposition *d, const char *who);

/* False if LAPACK did not converge. */
bool tgi_decompose_large(const struct decomposition *d, const struct workspace *space);

#endif
