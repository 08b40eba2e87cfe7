/* The decompositions through LAPACK, which sees each of our matrices as its transpose. */
#include <float.h>
#include <limits.h>

#include "ops/elements/transpose.h"
#include "ops/linear_algebra/decompose.h"
#include "runtime/os/lapack.h"

enum {
    LONGEST_OWN_SIDE = 32, /* up to this many rows and columns, our own code is as fast */
    ASKS_FOR_SIZE = -1,    /* as a workspace's count */
};

/* gesdd wants the most: 4 k^2 + 7 k, or m n beside that, and a block of at most 64 for each column of a side.
 */
static bool fits_int(int64_t m, int64_t n)
{
    double k = (double)min64(m, n);
    return (double)m * (double)n + 4 * k * k + 256 * k + 64 * (double)n < 0.99 * INT_MAX;
}

/* Returns LAPACK's info. */
static int call_routine(const struct decomposition *d, const struct workspace *w)
{
    int m = (int)d->m, n = (int)d->n, k = (int)d->k, info = 0;
    bool has_vectors = d->parts[LEFT] != NULL;
    tgi_enter_lapack();
    if (d->method == QR)
        w->lapack->geqrf(&m, &n, w->copy, &m, w->tau, w->reals, &w->real_count, &info);
    else if (d->method == EIGH)
        w->lapack->syevd(has_vectors ? "V" : "N", "L", &n, w->copy, &n, d->parts[VALUES], w->reals,
                         &w->real_count, w->integers, &w->integer_count, &info, 1, 1);
    else
        w->lapack->gesdd(has_vectors ? "S" : "N", &n, &m, w->copy, &n, d->parts[VALUES], d->parts[RIGHT], &n,
                         d->parts[LEFT], &k, w->reals, &w->real_count, w->integers, &info, 1);
    tgi_leave_lapack();
    return info;
}

/* Needs no more space than geqrf does. */
static int form_q(const struct decomposition *d, const struct workspace *w)
{
    int m = (int)d->m, k = (int)d->k, info = 0;
    tgi_enter_lapack();
    w->lapack->orgqr(&m, &k, &k, w->copy, &m, w->tau, w->reals, &w->real_count, &info);
    tgi_leave_lapack();
    return info;
}

tg_status tgi_new_workspace(struct workspace *space, const struct decomposition *d, const char *who)
{
    const struct lapack *lapack =
        max64(d->m, d->n) > LONGEST_OWN_SIDE && fits_int(d->m, d->n) ? tgi_lapack(d->dtype) : NULL;
    if (!lapack) return TG_OK;
    union {
        float narrow;
        double wide;
    } size = {.wide = 0};
    int ignored = 0;
    call_routine(d, &(struct workspace){lapack, &size, &size, &size, &ignored, ASKS_FOR_SIZE, ASKS_FOR_SIZE});
    /* The size comes back as a real, which may have been rounded down. */
    double reals = (d->dtype == TG_FLOAT64 ? size.wide : (double)size.narrow) * (1 + (double)FLT_EPSILON) + 1;
    *space = (struct workspace){lapack, .real_count = reals < INT_MAX ? (int)reals : INT_MAX,
                                .integer_count = 8 * (int)d->k};

    /* Aligned alike every time, since OpenBLAS's sums depend on that. No int is larger than a real. */
    int64_t copy_size = round_up(d->m * d->n, BLOCK_ALIGNMENT), tau_size = round_up(d->k, BLOCK_ALIGNMENT);
    space->copy = tgi_alloc(as_size(copy_size + tau_size + space->real_count + space->integer_count),
                            dtype_size(d->dtype), who);
    if (!space->copy) return TG_ERROR_MEMORY;
    space->tau = element_at(space->copy, copy_size, d->dtype);
    space->reals = element_at(space->tau, tau_size, d->dtype);
    space->integers = element_at(space->reals, space->real_count, d->dtype);
    return TG_OK;
}

static bool qr(const struct decomposition *d, const struct workspace *w)
{
    const struct transpose_loops *transpose = transpose_loops(d->dtype);
    transpose->copy(w->copy, d->m, d->a, d->n, d->m, d->n);
    if (call_routine(d, w) != 0) return false;
    transpose->copy(d->parts[RIGHT], d->n, w->copy, d->m, d->n, d->k);
    for (int64_t i = 1; i < d->k; i++)
        memset(element_at(d->parts[RIGHT], i * d->n, d->dtype), 0, (size_t)i * dtype_size(d->dtype));
    if (form_q(d, w) != 0) return false;
    transpose->copy(d->parts[LEFT], d->k, w->copy, d->m, d->k, d->m);
    return true;
}

static bool eigh(const struct decomposition *d, const struct workspace *w)
{
    memcpy(w->copy, d->a, (size_t)(d->n * d->n) * dtype_size(d->dtype));
    if (call_routine(d, w) != 0) return false;
    if (d->parts[LEFT]) transpose_loops(d->dtype)->copy(d->parts[LEFT], d->n, w->copy, d->n, d->n, d->n);
    return true;
}

/* The transpose's u and vt, transposed, are our vt and u. */
static bool svd(const struct decomposition *d, const struct workspace *w)
{
    memcpy(w->copy, d->a, (size_t)(d->m * d->n) * dtype_size(d->dtype));
    return call_routine(d, w) == 0;
}

bool tgi_decompose_by_lapack(const struct decomposition *d, const struct workspace *space)
{
    return (d->method == QR ? qr : d->method == EIGH ? eigh : svd)(d, space);
}
