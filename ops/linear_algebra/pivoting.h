/* Complete pivoting gives a = l d u, up to the order of rows and columns, where l and u are harmless to invert
 * and the diagonal d has all that is small or zero. Then det(a + e) = det(d + l^-1 e u^-1), whose derivatives
 * are sums of products. Nothing large is subtracted, as it is when det(a) a^-T is differentiated. */
#ifndef TAPEGRAD_OPS_LINEAR_ALGEBRA_PIVOTING_H
#define TAPEGRAD_OPS_LINEAR_ALGEBRA_PIVOTING_H

#include "ops/linear_algebra/runs.h"

/* A product that keeps a power of two apart once it is far from 1, so that nothing overflows on the way. */
struct scaled {
    double number;
    int exponent;
};

ALWAYS_INLINE struct scaled scaled_times(struct scaled x, double factor)
{
    if (isnormal(x.number * factor) || !isfinite(x.number) || !isfinite(factor))
        return (struct scaled){x.number * factor, x.exponent};
    int own = 0, factors = 0;
    double number = frexp(x.number, &own) * frexp(factor, &factors);
    return (struct scaled){number, x.exponent + own + factors};
}

/* A matrix [n, n] of floats or of doubles, as are those that go with it, and scratch of the sizes below. */
struct square {
    const void *a;
    int64_t n;
    bool is_wide;
    double *doubles;
    int64_t *integers;
};

static inline int64_t scratch_doubles(int64_t n, int directions) { return (directions + 2) * n * n; }
static inline int64_t scratch_integers(int64_t n) { return 6 * n; }

ALWAYS_INLINE double entry_at(const struct square *m, const void *x, int64_t i, int64_t j)
{
    return m->is_wide ? ((const double *)x)[i * m->n + j] : (double)((const float *)x)[i * m->n + j];
}

ALWAYS_INLINE void set_entry(const struct square *m, void *x, int64_t i, int64_t j, double value)
{
    if (m->is_wide)
        ((double *)x)[i * m->n + j] = value;
    else
        ((float *)x)[i * m->n + j] = (float)value;
}

/* The rows or the columns. */
struct side {
    int64_t *order;  /* which of a's is in each place */
    int64_t *powers; /* of two, that each of a's was divided by */
};

struct elimination {
    const struct square *m;
    int64_t n;
    struct runs ldu;
    struct side rows, columns;
    int sign;
};

ALWAYS_INLINE double pivot_at(const struct elimination *e, int64_t i) { return run_at(e->ldu, i)[i]; }

ALWAYS_INLINE int power_at(const struct elimination *e, int64_t i, int64_t j)
{
    return (int)(e->rows.powers[i] + e->columns.powers[j]);
}

ALWAYS_INLINE void swap_places(int64_t *order, int64_t i, int64_t j)
{
    int64_t kept = order[i];
    order[i] = order[j];
    order[j] = kept;
}

/* ---- Elimination ---- */

enum { OF_ZERO = -5000 /* an exponent below any other, and below any difference of two */ };

ALWAYS_INLINE int64_t exponent_of(double x) { return x == 0 || !isfinite(x) ? OF_ZERO : ilogb(x); }

/* Only what could overflow is scaled, and not all the way, so that the largest still make the first pivots. */
static inline int64_t excess_of(int64_t exponent)
{
    return exponent == OF_ZERO ? 0 : (exponent - max64(-250, min64(exponent, 250))) * 3 / 4;
}

static inline void find_powers(struct elimination *e)
{
    for (int64_t j = 0; j < e->n; j++) e->columns.powers[j] = OF_ZERO;
    for (int64_t i = 0; i < e->n; i++) {
        int64_t highest = OF_ZERO;
        for (int64_t j = 0; j < e->n; j++) highest = max64(highest, exponent_of(entry_at(e->m, e->m->a, i, j)));
        for (int64_t j = 0; j < e->n; j++) {
            int64_t exponent = exponent_of(entry_at(e->m, e->m->a, i, j));
            if (exponent != OF_ZERO) e->columns.powers[j] = max64(e->columns.powers[j], exponent - highest);
        }
        e->rows.powers[i] = excess_of(highest);
    }
    for (int64_t j = 0; j < e->n; j++) e->columns.powers[j] = excess_of(e->columns.powers[j]);
}

/* Reads a matrix, with its rows and columns ordered and scaled as a's are, and divided by a further power. */
static inline void load_scaled(const struct elimination *e, struct runs to, const void *x, int power)
{
    for (int64_t i = 0; i < e->n; i++)
        for (int64_t j = 0; j < e->n; j++) {
            int64_t row = e->rows.order[i], column = e->columns.order[j];
            run_at(to, i)[j] = times_power(entry_at(e->m, x, row, column), -power - power_at(e, row, column));
        }
}

/* Moves the largest of what is left to that place on the diagonal. A NaN counts as the largest. */
static inline void choose_pivot(struct elimination *e, int64_t place)
{
    int64_t row = place, column = place;
    double largest = 0;
    for (int64_t i = place; i < e->n && !isnan(largest); i++)
        for (int64_t j = place; j < e->n; j++)
            if (!(fabs(run_at(e->ldu, i)[j]) <= largest) && !isnan(largest)) {
                largest = fabs(run_at(e->ldu, i)[j]);
                row = i;
                column = j;
            }
    swap_runs(run_at(e->ldu, place), run_at(e->ldu, row), e->n);
    for (int64_t i = 0; i < e->n; i++) swap_runs(run_at(e->ldu, i) + place, run_at(e->ldu, i) + column, 1);
    swap_places(e->rows.order, place, row);
    swap_places(e->columns.order, place, column);
    if ((row != place) != (column != place)) e->sign = -e->sign;
}

static inline struct elimination eliminate(const struct square *m)
{
    int64_t n = m->n, *integers = m->integers;
    struct elimination e = {
        m, n, {m->doubles, n, n}, {integers, integers + n}, {integers + 2 * n, integers + 3 * n}, 1};
    for (int64_t i = 0; i < n; i++) e.rows.order[i] = e.columns.order[i] = i;
    find_powers(&e);
    load_scaled(&e, e.ldu, m->a, 0);
    for (int64_t j = 0; j < n; j++) {
        choose_pivot(&e, j);
        double *top = run_at(e.ldu, j);
        if (top[j] == 0) break;
        for (int64_t i = j + 1; i < n; i++) {
            double *row = run_at(e.ldu, i);
            row[j] /= top[j];
            add_multiple(row + j + 1, -row[j], top + j + 1, n - j - 1);
        }
        for (int64_t i = j + 1; i < n; i++) top[i] /= top[j];
    }
    return e;
}

/* Of the first so many pivots, with the sign and all the powers of two. */
static inline struct scaled product_of_pivots(const struct elimination *e, int64_t count)
{
    struct scaled product = {e->sign, 0};
    for (int64_t i = 0; i < e->n; i++) product.exponent += power_at(e, i, i);
    for (int64_t i = 0; i < count; i++) product = scaled_times(product, pivot_at(e, i));
    return product;
}

/* ---- To the diagonal matrix and back ---- */

/* Makes x l^-1 e u^-1 for a direction e. Returns the power of two that it divided e by, to bring it near 1. */
static inline int load_direction(const struct elimination *e, struct runs x, const void *direction)
{
    int64_t n = e->n, highest = OF_ZERO;
    for (int64_t i = 0; i < n; i++)
        for (int64_t j = 0; j < n; j++)
            highest = max64(highest, exponent_of(entry_at(e->m, direction, i, j)) - power_at(e, i, j));
    load_scaled(e, x, direction, (int)highest);
    for (int64_t i = 0; i < n; i++)
        for (int64_t j = 0; j < i; j++) add_multiple(run_at(x, i), -run_at(e->ldu, i)[j], run_at(x, j), n);
    for (double *row = x.at; row < run_at(x, n); row += n)
        for (int64_t j = 0; j < n; j++)
            add_multiple(row + j + 1, -row[j], run_at(e->ldu, j) + j + 1, n - j - 1);
    return (int)highest;
}

/* Stores factor l^-T x u^-T. */
static inline void store_scaled(const struct elimination *e, void *to, struct runs x, struct scaled factor)
{
    int64_t n = e->n;
    for (int64_t i = n - 1; i > 0; i--)
        for (int64_t j = 0; j < i; j++) add_multiple(run_at(x, j), -run_at(e->ldu, i)[j], run_at(x, i), n);
    for (int64_t i = 0; i < n; i++)
        for (int64_t j = n - 1; j >= 0; j--) {
            int64_t row = e->rows.order[i], column = e->columns.order[j];
            run_at(x, i)[j] -= dot(run_at(e->ldu, j) + j + 1, run_at(x, i) + j + 1, n - j - 1);
            struct scaled y = scaled_times(factor, run_at(x, i)[j]);
            set_entry(e->m, to, row, column, times_power(y.number, y.exponent - power_at(e, row, column)));
        }
}

/* ---- The terms. Each takes an element from the result and from every direction, in different rows, and in
 * those same columns in some order. The other rows bring their pivots ---- */

struct terms {
    const struct elimination *elimination;
    struct runs matrices; /* the rows of the result, and then of each direction */
    int64_t count;        /* of those matrices */
    int64_t *rows, *columns;
};

/* The other rows' pivots, over as many of the first pivots, which are the largest. */
static inline double share_of_other_rows(const struct terms *terms)
{
    int64_t n = terms->elimination->n, others = n - terms->count;
    const int64_t *taken = terms->rows;
    double share = 1;
    for (int64_t late = others; late < n; late++) {
        bool is_taken = false;
        for (int64_t i = 0; i < terms->count; i++) is_taken |= terms->rows[i] == late;
        if (is_taken) continue;
        while (*taken >= others) taken++;
        share *= pivot_at(terms->elimination, late) / pivot_at(terms->elimination, *taken++);
    }
    return share;
}

/* NOLINTBEGIN(misc-no-recursion): the depth is the derivative's order */

static inline void choose_columns(const struct terms *terms, int64_t matrix, double product)
{
    double *row = run_at(terms->matrices, matrix * terms->matrices.length + terms->rows[matrix]);
    if (matrix == 0) row[terms->columns[0]] += product;
    for (int64_t i = 0; matrix > 0 && i <= matrix; i++) {
        swap_places(terms->columns, i, matrix);
        choose_columns(terms, matrix - 1, (i == matrix ? product : -product) * row[terms->columns[matrix]]);
        swap_places(terms->columns, i, matrix);
    }
}

static inline void choose_rows(const struct terms *terms, int64_t matrix)
{
    for (int64_t i = matrix; i < terms->matrices.length; i++) {
        swap_places(terms->rows, i, matrix);
        terms->columns[matrix] = terms->rows[matrix];
        if (matrix + 1 < terms->count)
            choose_rows(terms, matrix + 1);
        else
            choose_columns(terms, matrix, share_of_other_rows(terms));
        swap_places(terms->rows, i, matrix);
    }
}

/* NOLINTEND(misc-no-recursion) */

/* The cofactors, differentiated once along each of the directions. Past two of those, each multiplies the cost
 * by n. */
static inline void find_cofactor_slopes(const struct square *m, void *y, const void *const *directions,
                                        int direction_count)
{
    struct elimination e = eliminate(m);
    int64_t n = e.n, count = direction_count + 1;
    double *space = m->doubles + n * n;
    struct terms terms = {&e, {space, count * n, n}, count, m->integers + 4 * n, m->integers + 5 * n};
    struct runs result = take_runs(&space, n, n);
    struct scaled factor = product_of_pivots(&e, n - count);
    for (int i = 0; i < direction_count; i++)
        factor.exponent += load_direction(&e, take_runs(&space, n, n), directions[i]);

    memset(result.at, 0, (size_t)(n * n) * sizeof *result.at);
    for (int64_t i = 0; i < n; i++) terms.rows[i] = i;
    if (count <= n && factor.number != 0) choose_rows(&terms, 0);
    store_scaled(&e, y, result, factor);
}

#endif
