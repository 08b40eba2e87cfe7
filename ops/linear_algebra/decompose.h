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

/* A call's results are the method's parts in order, or only the values. */
static inline enum part first_part(enum method method) { return method == QR ? LEFT : VALUES; }

tg_status tgi_decompose(const struct call *call, enum method method);

/* ---- For one finite matrix, which for EIGH is exactly symmetric ---- */

struct decomposition {
    enum method method;
    tg_dtype dtype;
    int64_t m, n, k;
    const void *a;
    void *parts[PARTS]; /* NULL if not wanted */
};

/* Both ways return false if they did not converge. Ours needs so many doubles of space. */
int64_t tgi_reflection_space(const struct decomposition *d);
bool tgi_decompose_by_reflections(const struct decomposition *d, double *space);

struct workspace {
    const struct lapack *lapack;
    void *copy, *tau, *reals;
    int *integers, real_count, integer_count;
};

/* For any matrix that is like this one. It stays empty unless LAPACK can take them, and is the faster way. Free
 * it by its copy. */
tg_status tgi_new_workspace(struct workspace *space, const struct decomposition *d, const char *who);
bool tgi_decompose_by_lapack(const struct decomposition *d, const struct workspace *space);

#endif
