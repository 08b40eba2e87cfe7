#include "ops/elements/transpose.h"
#include "ops/linear_algebra/elimination.h"
#include "ops/linear_algebra/lanes.h"

NEVER_INLINE static void load(vreal *to, int64_t size, const void *from, int64_t stride, int64_t count)
{
    if (count < LANES) memset(to, 0, (size_t)size * sizeof *to);
    SIBLING_LOOPS(transpose)->copy(to, LANES, from, stride, count, size);
}

static void store(void *to, const vreal *from, int64_t size, int64_t count)
{
    SIBLING_LOOPS(transpose)->copy(to, size, from, LANES, size, count);
}

static void factor(void *factors, const void *matrices, int64_t n, int64_t count, void *scratch)
{
    vreal *a = scratch;
    load(a, n * n, matrices, n * n, count);
    factor_lu(a, (int)n, (real)least_pivot_share(REAL_DTYPE));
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

NEVER_INLINE static void substitute_column(vreal *x, int64_t step, const vreal *t, int64_t down, int64_t across,
                                           int64_t n, bool has_unit_diagonal)
{
    substitute_rows(x, (int)step, 1, t, (int)down, (int)across, (int)n, has_unit_diagonal);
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
        substitute_column(x, columns, lu, down, across, n, !is_transposed);
        substitute_column(x + (n - 1) * columns, -columns, order - 1, -down, -across, n, is_transposed);
        if (is_transposed) permute(x, columns, order, n, true, spare);
    }
    store(result, xs, n * columns, count);
}

DEFINE_LOOPS(lanes) = {LANES, factor, solve};
