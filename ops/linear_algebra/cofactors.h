/* A determinant and its gradient. The LU factors serve a matrix whose pivots are alike in size, and pivoting.h
 * the rest. */
#ifndef TAPEGRAD_OPS_LINEAR_ALGEBRA_COFACTORS_H
#define TAPEGRAD_OPS_LINEAR_ALGEBRA_COFACTORS_H

#include <float.h>

#include "ops/linear_algebra/pivoting.h"

/* Whether adding the two would cost the smaller one half of its digits. */
static inline bool are_far_apart(const struct square *m, double least, double largest)
{
    return least < largest * sqrt(m->is_wide ? DBL_EPSILON : (double)FLT_EPSILON);
}

struct pivots {
    struct scaled determinant;
    bool are_uneven;
};

/* lanes.h has the layout of the factors. */
ALWAYS_INLINE struct pivots pivots_of(const struct square *m, const void *factors)
{
    double sign = entry_at(m, factors, m->n, m->n), least = (double)INFINITY, largest = 0;
    struct scaled product = {sign, 0};
    for (int64_t i = 0; i < m->n; i++) {
        double pivot = entry_at(m, factors, i, i);
        product = scaled_times(product, pivot);
        least = smaller(least, fabs(pivot));
        largest = larger(largest, fabs(pivot));
    }
    return (struct pivots){product, sign == 0 || are_far_apart(m, least, largest)};
}

/* Partial pivoting is blind to the scales of columns, but a large row can swamp the others. */
static inline bool has_uneven_rows(const struct square *m)
{
    double least = (double)INFINITY, largest = 0;
    for (int64_t i = 0; i < m->n; i++) {
        double size = 0;
        for (int64_t j = 0; j < m->n; j++) size = larger(size, fabs(entry_at(m, m->a, i, j)));
        least = smaller(least, size);
        largest = larger(largest, size);
    }
    return least > 0 && isfinite(largest) && are_far_apart(m, least, largest);
}

/* Or the logarithm of its size. */
ALWAYS_INLINE double determinant_of(const struct square *m, const void *factors, bool is_logarithm)
{
    struct pivots pivots = pivots_of(m, factors);
    struct scaled y = pivots.determinant;
    if (pivots.are_uneven && has_uneven_rows(m)) {
        struct elimination e = eliminate(m);
        y = product_of_pivots(&e, e.n);
    }
    return is_logarithm ? log(fabs(y.number)) + y.exponent * M_LN2 : times_power(y.number, y.exponent);
}

ALWAYS_INLINE void find_cofactors(const struct square *m, void *y, const void *factors,
                                  const void *transposed_inverse)
{
    struct pivots pivots = pivots_of(m, factors);
    double largest = 0;
    for (int64_t i = 0; i < m->n * m->n; i++) {
        double x = entry_at(m, transposed_inverse, 0, i);
        largest = larger(largest, isnan(x) ? (double)INFINITY : fabs(x));
        set_entry(m, y, 0, i, pivots.determinant.number * x);
    }
    /* The determinant and the inverse can be out of range where the cofactors are not. */
    bool is_in_range = pivots.determinant.exponent == 0 && largest > 1e-20 && isfinite(largest);
    if (pivots.are_uneven || !is_in_range) find_cofactor_slopes(m, y, NULL, 0);
}

#endif
