/* Householder's reflections and Jacobi's rotations, in float64 on the stack. */
#include <float.h>
#include <math.h>

#include "ops/elements/convert.h"
#include "ops/linear_algebra/decompose.h"

enum { MOST_SWEEPS = 30 }; /* convergence is quadratic, and takes fewer than 10 */

/* A matrix is an array of these, padded with zeros. */
typedef double column[SMALL_SIDE];

NEVER_INLINE static double largest_size(const double *x, int64_t first, int64_t end)
{
    double largest = 0;
    for (int64_t i = first; i < end; i++) largest = fabs(x[i]) > largest ? fabs(x[i]) : largest;
    return largest;
}

NEVER_INLINE static double dot(const double *x, const double *y, int64_t first, int64_t end)
{
    double sum = 0;
    for (int64_t i = first; i < end; i++) sum += x[i] * y[i];
    return sum;
}

/* Of a matrix of zeros. */
static void set_identity(column *x, int64_t columns)
{
    for (int64_t j = 0; j < columns; j++) x[j][j] = 1;
}

/* Returns what it divided the matrix by: a power of two that keeps the squares in range. */
static double load(column *x, const struct decomposition *d, bool transposes)
{
    double elements[SMALL_SIDE * SMALL_SIDE];
    tgi_convert(elements, TG_FLOAT64, d->a, d->dtype, d->m * d->n);
    double largest = largest_size(elements, 0, d->m * d->n);
    double scale = largest == 0 || (largest > 0x1p-30 && largest < 0x1p30) ? 1 : ldexp(1, ilogb(largest));
    for (int64_t i = 0; scale != 1 && i < d->m * d->n; i++) elements[i] /= scale;
    for (int64_t i = 0; i < d->m; i++)
        for (int64_t j = 0; j < d->n; j++) x[transposes ? i : j][transposes ? j : i] = elements[i * d->n + j];
    return scale;
}

NEVER_INLINE static void store_column(void *to, int64_t first, int64_t step, tg_dtype dtype, const double *x,
                                      int64_t count)
{
    for (int64_t i = 0; i < count; i++) set_real(to, first + i * step, dtype, x[i]);
}

static void store(void *to, tg_dtype dtype, column *x, int64_t rows, int64_t columns, bool transposes)
{
    int64_t down = transposes ? 1 : columns, across = transposes ? rows : 1;
    for (int64_t j = 0; j < columns; j++) store_column(to, j * across, down, dtype, x[j], rows);
}

/* ---- Reflections: 1 - tau v v^T, where v is 1 at its first place. The signs are LAPACK's ---- */

/* Leaves x's norm at its first place, and the rest of v after that. Returns tau. */
static double find_reflection(double *x, int64_t first, int64_t end)
{
    double largest = largest_size(x, first + 1, end), squares = 0;
    if (largest < DBL_MIN / DBL_EPSILON) return 0;
    largest = largest_size(x, first, end);
    for (int64_t i = first; i < end; i++) squares += (x[i] / largest) * (x[i] / largest);
    double head = x[first], norm = x[first] = -copysign(largest * sqrt(squares), head);
    for (int64_t i = first + 1; i < end; i++) x[i] /= head - norm;
    return (norm - head) / norm;
}

NEVER_INLINE static void reflect(double *x, const double *v, double tau, int64_t first, int64_t end)
{
    double amount = tau * (x[first] + dot(v, x, first + 1, end));
    x[first] -= amount;
    for (int64_t i = first + 1; i < end; i++) x[i] -= amount * v[i];
}

/* Leaves r in the upper triangle of a. */
static void factor_qr(column *a, column *q, int64_t m, int64_t n)
{
    int64_t k = min64(m, n);
    double taus[SMALL_SIDE];
    for (int64_t j = 0; j < k; j++) {
        taus[j] = find_reflection(a[j], j, m);
        for (int64_t later = j + 1; later < n; later++) reflect(a[later], a[j], taus[j], j, m);
    }
    set_identity(q, k);
    for (int64_t j = k - 1; j >= 0; j--)
        for (int64_t later = j; later < k; later++) reflect(q[later], a[j], taus[j], j, m);
}

static void qr(const struct decomposition *d)
{
    column a[SMALL_SIDE] = {{0}}, q[SMALL_SIDE] = {{0}};
    double scale = load(a, d, false);
    factor_qr(a, q, d->m, d->n);
    store(d->parts[LEFT], d->dtype, q, d->m, d->k, false);
    for (int64_t j = 0; j < d->n; j++)
        for (int64_t i = 0; i < SMALL_SIDE; i++) a[j][i] = i > j ? 0 : a[j][i] * scale;
    store(d->parts[RIGHT], d->dtype, a, d->k, d->n, false);
}

/* ---- Rotations ---- */

struct rotation {
    double cosine, sine, tangent;
};

/* The smaller one that makes [first, between; between, second] diagonal. False if it is so already. */
NEVER_INLINE static bool find_rotation(struct rotation *rotation, double first, double between, double second,
                                       tg_dtype dtype)
{
    double tolerance = dtype == TG_FLOAT64 ? 2 * DBL_EPSILON : (double)FLT_EPSILON / 64;
    if (between * between <= tolerance * tolerance * fabs(first * second) + DBL_MIN) return false;
    double gap = (second - first) / 2;
    double tangent = between / (gap + copysign(sqrt(gap * gap + between * between), gap));
    double cosine = 1 / sqrt(1 + tangent * tangent);
    *rotation = (struct rotation){cosine, tangent * cosine, tangent};
    return true;
}

NEVER_INLINE static void rotate(double *restrict x, double *restrict y, struct rotation rotation)
{
    for (int64_t i = 0; i < SMALL_SIDE; i++) {
        double old = x[i];
        x[i] = rotation.cosine * old - rotation.sine * y[i];
        y[i] = rotation.sine * old + rotation.cosine * y[i];
    }
}

static void swap_columns(double *x, double *y)
{
    column kept;
    memcpy(kept, x, sizeof kept);
    memcpy(x, y, sizeof kept);
    memcpy(y, kept, sizeof kept);
}

/* Ascending, with the columns of both matrices. */
NEVER_INLINE static void sort_by(double *keys, int64_t count, column *a, column *b)
{
    for (int64_t j = 0; j < count; j++) {
        int64_t least = j;
        for (int64_t i = j + 1; i < count; i++)
            if (keys[i] < keys[least]) least = i;
        if (least == j) continue;
        double key = keys[least];
        keys[least] = keys[j];
        keys[j] = key;
        swap_columns(a[j], a[least]);
        swap_columns(b[j], b[least]);
    }
}

/* Returns whether it rotated. */
static bool zero_between(column *a, column *vectors, int64_t p, int64_t q, const struct decomposition *d)
{
    struct rotation rotation;
    double first = a[p][p], between = a[p][q], second = a[q][q];
    if (!find_rotation(&rotation, first, between, second, d->dtype)) return false;
    rotate(a[p], a[q], rotation);
    if (d->parts[LEFT]) rotate(vectors[p], vectors[q], rotation);
    a[p][p] = first - rotation.tangent * between;
    a[q][q] = second + rotation.tangent * between;
    a[p][q] = a[q][p] = 0;
    for (int64_t j = 0; j < d->n; j++) {
        a[j][p] = a[p][j];
        a[j][q] = a[q][j];
    }
    return true;
}

static void eigh(const struct decomposition *d)
{
    column a[SMALL_SIDE] = {{0}}, vectors[SMALL_SIDE] = {{0}}, values = {0};
    int64_t n = d->n;
    double scale = load(a, d, false);
    for (int64_t j = 0; j < n; j++)
        for (int64_t i = 0; i < j; i++) a[j][i] = a[i][j] = (a[j][i] + a[i][j]) / 2;
    set_identity(vectors, n);
    for (int sweep = 0, rotations = 1; sweep < MOST_SWEEPS && rotations > 0; sweep++) {
        rotations = 0;
        for (int64_t p = 0; p < n; p++)
            for (int64_t q = p + 1; q < n; q++) rotations += zero_between(a, vectors, p, q, d);
    }
    for (int64_t j = 0; j < n; j++) values[j] = a[j][j] * scale;
    sort_by(values, n, a, vectors);
    store(d->parts[VALUES], d->dtype, &values, n, 1, false);
    if (d->parts[LEFT]) store(d->parts[LEFT], d->dtype, vectors, n, n, false);
}

static bool make_orthogonal(column *a, column *v, int64_t p, int64_t q, const struct decomposition *d)
{
    struct rotation rotation;
    int64_t rows = max64(d->m, d->n);
    if (!find_rotation(&rotation, dot(a[p], a[p], 0, rows), dot(a[p], a[q], 0, rows), dot(a[q], a[q], 0, rows),
                       d->dtype))
        return false;
    rotate(a[p], a[q], rotation);
    if (d->parts[LEFT]) rotate(v[p], v[q], rotation);
    return true;
}

/* Rotates the columns of a tall matrix until they are orthogonal. Reflections then normalize them, which gives
 * a column of zeros a direction too. */
static void svd(const struct decomposition *d)
{
    column a[SMALL_SIDE] = {{0}}, u[SMALL_SIDE] = {{0}}, v[SMALL_SIDE] = {{0}}, values;
    bool is_wide = d->m < d->n;
    int64_t rows = max64(d->m, d->n), k = d->k;
    double scale = load(a, d, is_wide);
    set_identity(v, k);
    for (int sweep = 0, rotations = 1; sweep < MOST_SWEEPS && rotations > 0; sweep++) {
        rotations = 0;
        for (int64_t p = 0; p < k; p++)
            for (int64_t q = p + 1; q < k; q++) rotations += make_orthogonal(a, v, p, q, d);
    }
    for (int64_t j = 0; j < k; j++) values[j] = -sqrt(dot(a[j], a[j], 0, rows));
    sort_by(values, k, a, v);
    for (int64_t j = 0; j < k; j++) set_real(d->parts[VALUES], j, d->dtype, -values[j] * scale);
    if (!d->parts[LEFT]) return;

    factor_qr(a, u, rows, k);
    for (int64_t j = 0; j < k; j++)
        for (int64_t i = 0; i < k && a[j][j] < 0; i++) v[j][i] = -v[j][i];
    store(d->parts[LEFT], d->dtype, is_wide ? v : u, d->m, k, false);
    store(d->parts[RIGHT], d->dtype, is_wide ? u : v, d->n, k, true);
}

void tgi_decompose_small(const struct decomposition *d)
{
    (d->method == QR ? qr : d->method == EIGH ? eigh : svd)(d);
}
