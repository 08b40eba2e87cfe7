/* Our own decompositions, in float64 whatever the dtype. Householder's reflections make a matrix triangular,
 * tridiagonal or bidiagonal, and rotations.c takes the last two from there. */
#include <float.h>
#include <math.h>

#include "ops/linear_algebra/decompose.h"
#include "ops/linear_algebra/rotations.h"

/* ---- Reflections: 1 - tau v v^T, where v starts with 1. The signs are LAPACK's ---- */

/* Reflection j has its v in run j, from place j + offset on. */
struct reflections {
    struct runs vs;
    double *taus;
    int64_t offset;
};

/* Returns the power of two that it divided x by, if that was needed to keep its size within these powers. */
static int bring_within(double *x, int64_t length, int lowest, int highest)
{
    double largest = 0;
    for (int64_t i = 0; i < length; i++) largest = larger(largest, fabs(x[i]));
    int exponent = largest == 0 ? 0 : ilogb(largest);
    exponent = exponent > highest ? exponent - highest : exponent < lowest ? exponent : 0;
    for (int64_t i = 0; exponent != 0 && i < length; i++) x[i] = ldexp(x[i], -exponent);
    return exponent;
}

/* Makes the reflection that leaves only the first of the elements in its place. Returns what that becomes. */
static double find_reflection(const struct reflections *all, int64_t j)
{
    double *x = run_at(all->vs, j) + j + all->offset;
    int64_t length = all->vs.length - j - all->offset;
    double squares = dot(x + 1, x + 1, length - 1);
    int exponent = 0;
    if (length > 1 && !(squares > 0x1p-900 && squares + *x * *x < 0x1p900)) {
        exponent = bring_within(x, length, 0, 0);
        squares = dot(x + 1, x + 1, length - 1);
    }
    /* Squares may underflow though the rest is not zero, which matters to rows far smaller than the first. */
    bool is_done = squares == 0;
    for (int64_t i = 1; is_done && i < length; i++) is_done = x[i] == 0;
    double head = *x, norm = is_done ? head : -copysign(sqrt(head * head + squares), head);
    all->taus[j] = is_done ? 0 : (norm - head) / norm;
    double factor = is_done ? 0 : 1 / (head - norm);
    for (int64_t i = 1; i < length; i++) x[i] *= factor;
    *x = 1;
    return times_power(norm, exponent);
}

/* Applies reflection j to the runs from first up to end. */
static void reflect(const struct reflections *all, int64_t j, struct runs runs, int64_t first, int64_t end)
{
    int64_t start = j + all->offset, length = runs.length - start;
    const double *v = run_at(all->vs, j) + start;
    for (double *x = run_at(runs, first) + start; all->taus[j] != 0 && first++ < end; x += runs.length)
        add_multiple(x, -all->taus[j] * dot(v, x, length), v, length);
}

enum { GROUP = 16 }; /* so many runs stay in the cache while every reflection passes over them */

/* Multiplies the runs by the product of the reflections, of which an identity's run needs only some. */
static void undo(const struct reflections *all, struct runs runs, bool is_identity)
{
    for (int64_t first = 0; first < runs.count; first += GROUP) {
        int64_t end = min64(first + GROUP, runs.count);
        for (int64_t j = (is_identity ? end : runs.count) - all->offset - 1; j >= 0; j--)
            reflect(all, j, runs, is_identity ? max64(first, j) : first, end);
    }
}

/* ---- From the tensors and back ---- */

/* Reads a's columns, or its rows. Returns the power of two that it divided them by. */
static int load(struct runs to, const struct decomposition *d, bool by_rows)
{
    int64_t across = by_rows ? d->n : 1, along = by_rows ? 1 : d->n;
    for (int64_t j = 0; j < to.count; j++)
        for (int64_t i = 0; i < to.length; i++)
            run_at(to, j)[i] = real_at(d->a, j * across + i * along, d->dtype);
    return d->dtype == TG_FLOAT64 ? bring_within(to.at, d->m * d->n, -30, 900) : 0;
}

static void store(void *to, tg_dtype dtype, struct runs from, bool as_rows)
{
    int64_t across = as_rows ? from.length : 1, along = as_rows ? 1 : from.count;
    for (int64_t j = 0; j < from.count; j++)
        for (int64_t i = 0; i < from.length; i++)
            set_real_at(to, j * across + i * along, dtype, run_at(from, j)[i]);
}

/* ---- The three ---- */

static void qr(const struct decomposition *d, double *space)
{
    struct runs a = take_runs(&space, d->n, d->m), q = take_runs(&space, d->k, d->m);
    struct reflections all = {a, space};
    int exponent = load(a, d, false);
    for (int64_t first = 0; first < d->n; first += GROUP) {
        int64_t end = min64(first + GROUP, d->n);
        for (int64_t j = 0; j < d->k; j++) {
            double diagonal = j >= first && j < end ? find_reflection(&all, j) : 0;
            if (j < end) reflect(&all, j, a, max64(first, j + 1), end);
            for (int64_t i = first; i < end; i++)
                set_real_at(d->parts[RIGHT], j * d->n + i, d->dtype,
                            i < j ? 0 : times_power(i == j ? diagonal : run_at(a, i)[j], exponent));
        }
    }
    set_identity(q);
    undo(&all, q, true);
    store(d->parts[LEFT], d->dtype, q, false);
}

/* Keeps only the upper triangle up to date. */
static void tridiagonalize(const struct reflections *all, const struct band *band, double *w)
{
    int64_t n = band->side;
    for (int64_t j = 0; j < n; j++) {
        const double *v = run_at(all->vs, j);
        band->diagonal[j] = v[j];
        if (j + 1 < n) band->above[j] = find_reflection(all, j);
        if (j + 1 == n || all->taus[j] == 0) continue;
        memset(w, 0, (size_t)n * sizeof *w);
        for (int64_t i = j + 1; i < n; i++) {
            const double *row = run_at(all->vs, i) + i;
            add_multiple(w + i + 1, v[i], row + 1, n - i - 1);
            w[i] = (w[i] + dot(row, v + i, n - i)) * all->taus[j];
        }
        add_multiple(w + j + 1, -all->taus[j] / 2 * dot(w + j + 1, v + j + 1, n - j - 1), v + j + 1, n - j - 1);
        for (int64_t i = j + 1; i < n; i++) {
            add_multiple(run_at(all->vs, i) + i, -v[i], w + i, n - i);
            add_multiple(run_at(all->vs, i) + i, -w[i], v + i, n - i);
        }
    }
}

/* The left reflections start as the columns of a tall matrix. */
static void bidiagonalize(const struct reflections *left, const struct reflections *right,
                          const struct band *band, double *w)
{
    struct runs a = left->vs;
    for (int64_t j = 0; j < a.count; j++) {
        band->diagonal[j] = find_reflection(left, j);
        if (j + 1 == a.count) break;
        reflect(left, j, a, j + 1, a.count);
        double *v = run_at(right->vs, j);
        for (int64_t i = j + 1; i < a.count; i++) v[i] = run_at(a, i)[j];
        band->above[j] = find_reflection(right, j);
        if (right->taus[j] == 0) continue;
        int64_t below = a.length - j - 1;
        memset(w, 0, (size_t)below * sizeof *w);
        for (int64_t i = j + 1; i < a.count; i++) add_multiple(w, v[i], run_at(a, i) + j + 1, below);
        for (int64_t i = j + 1; i < a.count; i++)
            add_multiple(run_at(a, i) + j + 1, -right->taus[j] * v[i], w, below);
    }
}

/* Stores the values in order, and puts their vectors in that order too. */
static bool find_values(const struct decomposition *d, const struct band *band, int exponent)
{
    if (!tgi_diagonalize(band, d->dtype == TG_FLOAT64 ? DBL_EPSILON / 2 : (double)FLT_EPSILON / 64))
        return false;
    double *values = band->diagonal;
    for (int64_t j = 0; j < d->k; j++) {
        int64_t next = j;
        for (int64_t i = j + 1; i < d->k; i++)
            if (band->is_symmetric ? values[i] < values[next] : fabs(values[i]) > fabs(values[next])) next = i;
        swap_runs(values + j, values + next, 1);
        swap_runs(run_at(band->left, j), run_at(band->left, next), band->left.length);
        swap_runs(run_at(band->right, j), run_at(band->right, next), band->right.length);
        for (int64_t i = 0; values[j] < 0 && i < band->right.length; i++) run_at(band->right, j)[i] *= -1;
        set_real_at(d->parts[VALUES], j, d->dtype,
                    times_power(band->is_symmetric ? values[j] : fabs(values[j]), exponent));
    }
    return true;
}

static bool eigh(const struct decomposition *d, double *space)
{
    int64_t n = d->n;
    struct runs a = take_runs(&space, n, n), vectors = take_runs(&space, n, d->parts[LEFT] ? n : 0);
    struct reflections all = {a, space, 1};
    struct band band = {n, space + n, space + 2 * n, true, vectors, {space}};
    int exponent = load(a, d, true);
    tridiagonalize(&all, &band, space + 3 * n);
    if (d->parts[LEFT]) {
        set_identity(vectors);
        undo(&all, vectors, true);
    }
    if (!find_values(d, &band, exponent)) return false;
    if (d->parts[LEFT]) store(d->parts[LEFT], d->dtype, vectors, false);
    return true;
}

/* Of a or its transpose, whichever is tall. The left vectors are lengthened only after they have been turned.
 */
static bool svd(const struct decomposition *d, double *space)
{
    bool is_wide = d->m < d->n;
    int64_t k = d->k, height = max64(d->m, d->n), wanted = d->parts[LEFT] ? k : 0;
    struct runs a = take_runs(&space, k, height), across = take_runs(&space, k, k);
    struct runs u = take_runs(&space, wanted, height), v = take_runs(&space, k, wanted);
    struct reflections left = {a, space}, right = {across, space + k, 1};
    struct band band = {k, space + 2 * k, space + 3 * k, false, {u.at, k, wanted}, v};
    int exponent = load(a, d, is_wide);
    bidiagonalize(&left, &right, &band, space + 4 * k);
    if (!wanted) return find_values(d, &band, exponent);

    set_identity(band.left);
    set_identity(v);
    undo(&right, v, true);
    if (!find_values(d, &band, exponent)) return false;
    for (int64_t j = k - 1; height > k && j >= 0; j--) {
        memmove(run_at(u, j), run_at(band.left, j), (size_t)k * sizeof *u.at);
        memset(run_at(u, j) + k, 0, (size_t)(height - k) * sizeof *u.at);
    }
    undo(&left, u, false);
    store(d->parts[LEFT], d->dtype, is_wide ? v : u, false);
    store(d->parts[RIGHT], d->dtype, is_wide ? u : v, true);
    return true;
}

int64_t tgi_reflection_space(const struct decomposition *d)
{
    int64_t matrix = d->m * d->n + (d->method == SVD ? d->k * d->k : 0);
    return matrix * (d->parts[LEFT] ? 2 : 1) + 4 * d->k + max64(d->m, d->n);
}

bool tgi_decompose_by_reflections(const struct decomposition *d, double *space)
{
    if (d->method != QR) return (d->method == EIGH ? eigh : svd)(d, space);
    qr(d, space);
    return true;
}
