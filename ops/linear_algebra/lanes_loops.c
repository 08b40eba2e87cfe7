/* Each lane has pivots of its own, so rows move by selection. */
#include "ops/elements/transpose.h"
#include "ops/linear_algebra/lanes.h"
#include "ops/simd/vector.h"

NEVER_INLINE static void load(vreal *to, int64_t size, const void *from, int64_t stride, int64_t count)
{
    if (count < LANES) memset(to, 0, (size_t)size * sizeof *to);
    SIBLING_LOOPS(transpose)->copy(to, LANES, from, stride, count, size);
}

static void store(void *to, const vreal *from, int64_t size, int64_t count)
{
    SIBLING_LOOPS(transpose)->copy(to, size, from, LANES, size, count);
}

ALWAYS_INLINE void swap_where(vmask mask, vreal *a, vreal *b)
{
    vreal kept = *a;
    *a = v_select(mask, *b, *a);
    *b = v_select(mask, kept, *b);
}

static void factor(void *factors, const void *matrices, int64_t n, int64_t count, void *scratch)
{
    vreal *a = scratch, *order = a + n * n, *sign = order + n;
    real share = (real)least_pivot_share(PRECISION == 64 ? TG_FLOAT64 : TG_FLOAT32);
    load(a, n * n, matrices, n * n, count);
    for (int64_t i = 0; i < n; i++) order[i] = v_splat((double)i);
    *sign = v_splat(1);
    for (int64_t j = 0; j < n; j++) {
        vreal *pivot_row = a + j * n;
        for (int64_t i = j + 1; i < n; i++) {
            vmask is_better = (v_abs(a[i * n + j]) > v_abs(pivot_row[j])) | v_is_nan(a[i * n + j]);
            for (int64_t k = 0; k < n; k++) swap_where(is_better, pivot_row + k, a + i * n + k);
            swap_where(is_better, order + j, order + i);
            *sign = v_select(is_better, -*sign, *sign);
        }
        vreal noise = v_splat(0);
        for (int64_t k = 0; k < j; k++) noise += v_abs(pivot_row[k] * a[k * n + j]) * share;
        vmask is_zero = (pivot_row[j] == 0) | (v_abs(pivot_row[j]) < noise);
        *sign = v_unless(is_zero, *sign);
        pivot_row[j] = v_select(is_zero, v_splat(1), pivot_row[j]);
        for (vreal *row = pivot_row + n; row < order; row += n) {
            row[j] = v_unless(is_zero, row[j] / pivot_row[j]);
            for (int64_t k = j + 1; k < n; k++) row[k] -= row[j] * pivot_row[k];
        }
    }
    store(factors, a, factors_size(n), count);
}

/* Puts row order[i] of a column in place i, or the reverse. */
NEVER_INLINE static void permute(vreal *x, int64_t step, const vreal *order, int64_t n, bool is_reversed,
                                 vreal *old)
{
    for (int64_t i = 0; i < n; i++) old[i] = x[i * step];
    for (int64_t i = 0; i < n; i++) {
        for (int64_t row = 0; row < n; row++) {
            vreal *to = x + (is_reversed ? row : i) * step;
            *to = v_select(order[i] == (real)(int)row, old[is_reversed ? i : row], *to);
        }
    }
}

/* For the lower triangle that the strides describe. Negative ones, from the far corner, give an upper one. */
NEVER_INLINE static void substitute(vreal *x, int64_t step, const vreal *t, int64_t down, int64_t across,
                                    int64_t n, bool has_unit_diagonal)
{
    for (int64_t i = 0; i < n; i++) {
        vreal sum = x[i * step];
        for (int64_t k = 0; k < i; k++) sum -= t[i * down + k * across] * x[k * step];
        x[i * step] = has_unit_diagonal ? sum : sum / t[i * (down + across)];
    }
}

static void solve(void *result, const void *factors, const void *b, const struct lane_systems *systems,
                  int64_t count, void *scratch)
{
    int64_t n = systems->n, columns = systems->columns;
    bool is_transposed = systems->is_transposed;
    int64_t down = is_transposed ? 1 : n, across = is_transposed ? n : 1;
    vreal *lu = scratch, *order = lu + n * n, *xs = order + n, *spare = xs + n * columns;
    load(lu, n * n + n, factors, systems->factors_stride, count);
    load(xs, n * columns, b, systems->b_stride, count);
    for (vreal *x = xs; x < xs + columns; x++) {
        if (!is_transposed) permute(x, columns, order, n, false, spare);
        substitute(x, columns, lu, down, across, n, !is_transposed);
        substitute(x + (n - 1) * columns, -columns, order - 1, -down, -across, n, is_transposed);
        if (is_transposed) permute(x, columns, order, n, true, spare);
    }
    store(result, xs, n * columns, count);
}

DEFINE_LOOPS(lanes) = {LANES, factor, solve};
