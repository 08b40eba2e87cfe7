/* Factors, solves and determinants of one tiny matrix, with no branch: rows change places by selection. The
 * factors lie as ops/linear_algebra/solving.h has them, so a kernel can make what a nest uses. */
#include "ops/linear_algebra/lanes.h"
#include "ops/registry.h"
#include "program/loops/builder.h"

enum { MOST_SIDE = 8 };
_Static_assert(MOST_SIDE *MOST_SIDE >= TINY_SIZE_IN_SCAN, "a tiny matrix fits");

static int size_of(struct builder *builder, int x) { return of_one(builder, DO_ABS, x); }

static int scaled(struct builder *builder, int x, double factor)
{
    return of_two(builder, DO_MUL, x, tgi_number(builder, factor));
}

static int less_product(struct builder *builder, int x, int a, int b)
{
    return of_two(builder, DO_SUB, x, of_two(builder, DO_MUL, a, b));
}

static void require_nonzero(struct builder *builder, int x)
{
    of_one(builder, DO_REQUIRE, of_one(builder, DO_NOT, equals(builder, x, 0)));
}

static void expect_less(struct builder *builder, int a, int b)
{
    if (builder->kind == QUICK_NEST) of_one(builder, DO_EXPECT, of_two(builder, DO_LESS, a, b));
}

/* ---- The LU factors ---- */

static void swap_if(struct builder *builder, int condition, int *a, int *b)
{
    int first = either(builder, condition, *b, *a);
    *b = either(builder, condition, *a, *b);
    *a = first;
}

static void bring_pivot_up(struct builder *builder, int *lu, int n, int j)
{
    int *order = &lu[(ptrdiff_t)n * n], *sign = order + n;
    for (int i = j + 1; i < n; i++) {
        int pivot = size_of(builder, lu[j * n + j]),
            is_larger = of_two(builder, DO_LESS, pivot, size_of(builder, lu[i * n + j]));
        for (int k = 0; k < n; k++) swap_if(builder, is_larger, &lu[j * n + k], &lu[i * n + k]);
        swap_if(builder, is_larger, &order[j], &order[i]);
        *sign = either(builder, is_larger, of_one(builder, DO_NEG, *sign), *sign);
    }
}

/* A pivot with no right digit is replaced by 1, and the sign by 0. A quick nest leaves that to the kernel. */
static void judge_pivot(struct builder *builder, int *lu, int n, int j)
{
    int *pivot = &lu[j * n + j], *sign = &lu[n * n + n], noise = tgi_number(builder, 0);
    for (int k = 0; k < j; k++)
        noise = of_two(builder, DO_ADD, noise,
                       size_of(builder, of_two(builder, DO_MUL, lu[j * n + k], lu[k * n + j])));
    if (j > 0) noise = scaled(builder, noise, least_pivot_share(builder->nest->dtype));
    expect_less(builder, noise, size_of(builder, *pivot));
    if (builder->kind == QUICK_NEST) return;
    int is_zero = of_two(builder, DO_LESS_EQUAL, size_of(builder, *pivot), noise);
    *pivot = either(builder, is_zero, tgi_number(builder, 1), *pivot);
    *sign = either(builder, is_zero, tgi_number(builder, 0), *sign);
}

static void factor_lu(struct builder *builder, const int *a, int n, int *lu)
{
    for (int i = 0; i < n * n; i++) lu[i] = a[i];
    for (int i = 0; i <= n; i++) lu[n * n + i] = tgi_number(builder, i < n ? i : 1);
    for (int j = 0; j < n; j++) {
        bring_pivot_up(builder, lu, n, j);
        judge_pivot(builder, lu, n, j);
        for (int i = j + 1; i < n; i++) {
            int share = lu[i * n + j] = of_two(builder, DO_DIV, lu[i * n + j], lu[j * n + j]);
            for (int k = j + 1; k < n; k++)
                lu[i * n + k] = less_product(builder, lu[i * n + k], share, lu[j * n + k]);
        }
    }
}

/* ---- Solving ---- */

struct triangle_of {
    const int *matrix;
    int side;
    bool is_transposed, is_lower, has_unit_diagonal; /* lower once it is transposed */
};

static void substitute(struct builder *builder, struct triangle_of t, int *x)
{
    int n = t.side, down = t.is_transposed ? 1 : n, across = t.is_transposed ? n : 1,
        step = t.is_lower ? 1 : -1;
    for (int first = t.is_lower ? 0 : n - 1, i = first; i >= 0 && i < n; i += step) {
        for (int k = first; k != i; k += step)
            x[i] = less_product(builder, x[i], t.matrix[i * down + k * across], x[k]);
        if (!t.has_unit_diagonal) x[i] = of_two(builder, DO_DIV, x[i], t.matrix[i * n + i]);
    }
}

/* x[i] becomes x[order[i]], or the other way round. */
static void permute(struct builder *builder, const int *order, int n, bool is_inverse, int *x)
{
    int old[MOST_SIDE];
    memcpy(old, x, (size_t)n * sizeof *x);
    for (int i = 0; i < n; i++) {
        x[i] = old[0];
        for (int k = 1; k < n; k++)
            x[i] = either(builder, is_inverse ? equals(builder, order[k], i) : equals(builder, order[i], k),
                          old[k], x[i]);
    }
}

static void solve_with_factors(struct builder *builder, const int *lu, int n, bool is_transposed, int *x)
{
    if (!is_transposed) permute(builder, &lu[(ptrdiff_t)n * n], n, false, x);
    substitute(builder, (struct triangle_of){lu, n, is_transposed, true, !is_transposed}, x);
    substitute(builder, (struct triangle_of){lu, n, is_transposed, false, is_transposed}, x);
    if (is_transposed) permute(builder, &lu[(ptrdiff_t)n * n], n, true, x);
}

static void solve(struct builder *builder, const struct step *step, bool has_factors, int *const *in, int n,
                  int *out)
{
    int columns = (int)value_in(builder->trace, *step->out)->size / n, x[MOST_SIDE];
    bool is_transposed = flag_of(step, "is_transposed");
    if (has_factors && !flag_of(step, "allows_singular")) require_nonzero(builder, in[2][n * n + n]);
    for (int i = 0; !has_factors && i < n; i++) require_nonzero(builder, in[0][i * n + i]);
    for (int column = 0; column < columns; column++) {
        for (int i = 0; i < n; i++) x[i] = in[1][i * columns + column];
        if (has_factors)
            solve_with_factors(builder, in[2], n, is_transposed, x);
        else
            substitute(builder,
                       (struct triangle_of){*in, n, is_transposed, flag_of(step, "lower") != is_transposed}, x);
        for (int i = 0; i < n; i++) out[i * columns + column] = x[i];
    }
}

/* ---- Determinants ---- */

static void expect_in_range(struct builder *builder, int size)
{
    expect_less(builder, tgi_number(builder, 1e-20), size);
    expect_less(builder, size, tgi_number(builder, 1e30));
}

/* The kernels take more care over pivots that are far apart, and over a product that leaves the range. */
static int determinant(struct builder *builder, const int *lu, int n)
{
    int product = lu[n * n + n], least = size_of(builder, *lu), largest = least;
    for (int i = 0; i < n; i++) {
        product = of_two(builder, DO_MUL, product, lu[i * n + i]);
        if (i == 0) continue;
        least = of_two(builder, DO_MIN, least, size_of(builder, lu[i * n + i]));
        largest = of_two(builder, DO_MAX, largest, size_of(builder, lu[i * n + i]));
    }
    expect_less(builder, scaled(builder, largest, sqrt(epsilon_of(builder->nest->dtype))), least);
    expect_in_range(builder, size_of(builder, product));
    return product;
}

static int log_of_size(struct builder *builder, int x)
{
    return tgi_add_call(builder, DO_CALL, (struct callee){tgi_builtin_op("log")}, size_of(builder, x),
                        NO_OPERAND);
}

static int log_determinant(struct builder *builder, const int *lu, int n)
{
    if (builder->kind == QUICK_NEST) return log_of_size(builder, determinant(builder, lu, n));
    int sum = log_of_size(builder, lu[n * n + n]);
    for (int i = 0; i < n; i++) sum = of_two(builder, DO_ADD, sum, log_of_size(builder, lu[i * n + i]));
    return sum;
}

static void find_cofactors(struct builder *builder, const int *lu, const int *inverse, int n, int *out)
{
    int product = determinant(builder, lu, n), largest = tgi_number(builder, 0);
    for (int i = 0; i < n * n; i++) {
        out[i] = of_two(builder, DO_MUL, product, inverse[i]);
        largest = of_two(builder, DO_MAX, largest, size_of(builder, inverse[i]));
    }
    expect_in_range(builder, largest);
}

/* ---- Cholesky's factor ---- */

static void require_symmetry(struct builder *builder, const int *a, int n)
{
    int largest = tgi_number(builder, 0), difference = largest;
    for (int i = 0; i < n * n; i++) {
        largest = of_two(builder, DO_MAX, largest, size_of(builder, a[i]));
        if (i % n < i / n)
            difference = of_two(builder, DO_MAX, difference,
                                size_of(builder, of_two(builder, DO_SUB, a[i], a[i % n * n + i / n])));
    }
    of_one(builder, DO_REQUIRE, of_two(builder, DO_LESS_EQUAL, difference, scaled(builder, largest, 1e-3)));
}

static void factor_cholesky(struct builder *builder, const int *a, int n, int *l)
{
    require_symmetry(builder, a, n);
    for (int j = 0; j < n; j++)
        for (int i = j; i < n; i++) {
            int x = i == j ? a[j * n + j] : scaled(builder, a[i * n + j], 0.5), zero = tgi_number(builder, 0);
            if (i != j) x = of_two(builder, DO_ADD, x, scaled(builder, a[j * n + i], 0.5));
            for (int k = 0; k < j; k++) x = less_product(builder, x, l[i * n + k], l[j * n + k]);
            if (i == j) of_one(builder, DO_REQUIRE, of_two(builder, DO_LESS, zero, x));
            l[j * n + i] = zero;
            l[i * n + j] = i == j ? of_one(builder, DO_SQRT, x) : of_two(builder, DO_DIV, x, l[j * n + j]);
        }
}

void tgi_lower_matrix_step(struct builder *builder, const struct step *step, enum rule rule, int *const *in,
                           int *out)
{
    int n = (int)last_length(&value_in(builder->trace, *step->in)->shape);
    switch (rule) {
    case BY_LU: factor_lu(builder, *in, n, out); break;
    case BY_DET: *out = determinant(builder, in[1], n); break;
    case BY_LOG_DET: *out = log_determinant(builder, in[1], n); break;
    case BY_COFACTORS: find_cofactors(builder, in[1], in[2], n, out); break;
    case BY_CHOLESKY: factor_cholesky(builder, *in, n, out); break;
    default: solve(builder, step, rule == BY_LU_SOLVE, in, n, out); break;
    }
}
