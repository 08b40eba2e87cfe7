/* Elimination for a small matrix in each lane. Each has pivots of its own, so rows move by selection. */
#ifndef TAPEGRAD_OPS_LINEAR_ALGEBRA_ELIMINATION_H
#define TAPEGRAD_OPS_LINEAR_ALGEBRA_ELIMINATION_H

#include <stddef.h>

#include "ops/simd/vector.h"

ALWAYS_INLINE void swap_where(vmask mask, vreal *a, vreal *b)
{
    vreal kept = *a;
    *a = v_select(mask, *b, *a);
    *b = v_select(mask, kept, *b);
}

ALWAYS_INLINE void subtract_multiple(vreal *restrict row, vreal weight, const vreal *restrict other,
                                     ptrdiff_t length)
{
    for (ptrdiff_t j = 0; j < length; j++) row[j] -= weight * other[j];
}

/* From a to its factors, in place. lanes.h has their layout, and the share. */
static inline void factor_lu(vreal *a, ptrdiff_t n, real share)
{
    vreal *order = a + n * n, *sign = order + n;
    for (ptrdiff_t i = 0; i < n; i++) order[i] = v_broadcast((real)i);
    *sign = v_splat(1);
    for (ptrdiff_t j = 0; j < n; j++) {
        vreal *pivot_row = a + j * n;
        for (ptrdiff_t i = j + 1; i < n; i++) {
            vmask is_better = (v_abs(a[i * n + j]) > v_abs(pivot_row[j])) | v_is_nan(a[i * n + j]);
            if (LANES == 1 && !v_any(is_better)) continue;
            for (ptrdiff_t k = 0; k < n; k++) swap_where(is_better, pivot_row + k, a + i * n + k);
            swap_where(is_better, order + j, order + i);
            *sign = v_select(is_better, -*sign, *sign);
        }
        vreal noise = v_splat(0);
        for (ptrdiff_t k = 0; k < j; k++) noise += v_abs(pivot_row[k] * a[k * n + j]) * share;
        vmask is_zero = (pivot_row[j] == 0) | (v_abs(pivot_row[j]) < noise);
        *sign = v_unless(is_zero, *sign);
        pivot_row[j] = v_select(is_zero, v_splat(1), pivot_row[j]);
        for (vreal *row = pivot_row + n; row < order; row += n) {
            row[j] = v_unless(is_zero, row[j] / pivot_row[j]);
            subtract_multiple(row + j + 1, row[j], pivot_row + j + 1, n - j - 1);
        }
    }
}

/* From b to the solution, in place, for rows that are `step` apart and the lower triangle that the strides
 * describe. Negative ones, from the far corner, give an upper one. */
ALWAYS_INLINE void substitute_rows(vreal *x, ptrdiff_t step, ptrdiff_t columns, const vreal *t, ptrdiff_t down,
                                   ptrdiff_t across, ptrdiff_t n, bool has_unit_diagonal)
{
    for (ptrdiff_t i = 0; i < n; i++) {
        vreal *row = x + i * step;
        for (ptrdiff_t k = 0; k < i; k++)
            subtract_multiple(row, t[i * down + k * across], x + k * step, columns);
        for (ptrdiff_t j = 0; j < columns && !has_unit_diagonal; j++) row[j] /= t[i * (down + across)];
    }
}

#endif
