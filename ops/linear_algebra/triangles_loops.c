/* The thin parts of triangles.h. All three come down to adding multiples of earlier rows to a row. */
#include "ops/elements/transpose.h"
#include "ops/linear_algebra/triangles.h"
#include "ops/simd/vector.h"

enum { UNROLL = 4, FEWEST_FOR_VECTORS = 4 };

/* The terms weights[k weight_step] rows[k row_stride + j], for k below count. */
struct terms {
    const real *weights, *rows;
    int64_t weight_step, row_stride, count;
};

static void combine_vectors(real *row, int64_t length, const struct terms *terms)
{
    const struct terms t = *terms; /* a copy, which stores to the row cannot change */
    int64_t j = 0;
    for (; j + UNROLL * LANES <= length; j += UNROLL * LANES) {
        vreal sums[UNROLL];
#pragma GCC unroll 4
        for (int v = 0; v < UNROLL; v++) sums[v] = v_load(row + j + v * LANES);
        for (int64_t k = 0; k < t.count; k++) {
            vreal weight = v_broadcast(t.weights[k * t.weight_step]);
#pragma GCC unroll 4
            for (int v = 0; v < UNROLL; v++)
                sums[v] = v_fma(weight, v_load(t.rows + k * t.row_stride + j + v * LANES), sums[v]);
        }
#pragma GCC unroll 4
        for (int v = 0; v < UNROLL; v++) v_store(row + j + v * LANES, -sums[v]);
    }
    for (; j < length; j += LANES) {
        vreal sum = v_load_up_to(row + j, length - j);
        for (int64_t k = 0; k < t.count; k++)
            sum = v_fma(v_broadcast(t.weights[k * t.weight_step]),
                        v_load_up_to(t.rows + k * t.row_stride + j, length - j), sum);
        v_store_up_to(row + j, -sum, length - j);
    }
}

ALWAYS_INLINE real plus_terms(real sum, struct terms terms, int64_t j)
{
#pragma GCC unroll 1
    for (int64_t k = 0; k < terms.count; k++)
        sum += terms.weights[k * terms.weight_step] * terms.rows[k * terms.row_stride + j];
    return sum;
}

/* row = -(row + terms) */
NEVER_INLINE static void combine(real *row, int64_t length, const struct terms *terms)
{
    if (length >= FEWEST_FOR_VECTORS)
        combine_vectors(row, length, terms);
    else
        for (int64_t j = 0; j < length; j++) row[j] = -plus_terms(row[j], *terms, j);
}

/* Dividing rounds once, and the reciprocal of a small divisor could overflow. */
NEVER_INLINE static void divide(real *row, int64_t length, real divisor)
{
    if (length == 1)
        *row /= divisor;
    else
        for (int64_t j = 0; j < length; j += LANES)
            v_store_up_to(row + j, v_load_up_to(row + j, length - j) / divisor, length - j);
}

static void negate(void *to, const void *from, int64_t count)
{
    if (count < FEWEST_FOR_VECTORS)
        for (int64_t i = 0; i < count; i++) ((real *)to)[i] = -((const real *)from)[i];
    else
        for (int64_t i = 0; i < count; i += LANES)
            v_store_up_to((real *)to + i, -v_load_up_to((const real *)from + i, count - i), count - i);
}

static bool symmetrize(void *result, const void *source, int64_t n, double factor)
{
    real *to = result, weight = (real)factor;
    const real *from = source;
    vreal sizes = v_splat(0), differences = sizes;
    SIBLING_LOOPS(transpose)->copy(to, n, from, n, n, n);
    for (int64_t i = 0; i < n * n; i += LANES) {
        vreal x = v_load_up_to(from + i, n * n - i), mirrored = v_load_up_to(to + i, n * n - i);
        sizes = v_max(sizes, v_abs(x));
        differences = v_maximum(differences, v_abs(x - mirrored));
        v_store_up_to(to + i, x * weight + mirrored * weight, n * n - i);
    }
    /* A NaN or an infinity is another problem. */
    return !(v_across(v_maximum, differences)[0] > (real)1e-3 * v_across(v_max, sizes)[0]);
}

static void substitute(const struct triangle *triangle, void *solution, int64_t stride, int64_t columns)
{
    enum { CACHED_COLUMNS = 1024 / sizeof(real) };
    const real *t = triangle->matrix.data;
    int64_t side = triangle->side, down = triangle->matrix.row_stride, across = triangle->matrix.column_stride;
    for (int64_t j = 0; j < columns; j += CACHED_COLUMNS) {
        real *x = (real *)solution + j;
        /* The newest row comes last in each sum, which need not wait for it until then. */
        int64_t first = triangle->is_lower ? 0 : side - 1, step = triangle->is_lower ? 1 : -1;
        for (int64_t done = 0, i = first; done < side; done++, i += step) {
            int64_t length = min64(CACHED_COLUMNS, columns - j);
            combine(x + i * stride, length,
                    &(struct terms){t + i * down + first * across, x + first * stride, step * across,
                                    step * stride, done});
            if (!triangle->has_unit_diagonal) divide(x + i * stride, length, t[i * (down + across)]);
        }
    }
}

static bool cholesky_rows(void *matrix, int64_t n, int64_t first, int64_t end)
{
    real *a = matrix;
    for (int64_t i = first; i < end; i++) {
        real *diagonal = a + i * n + i;
        const real *above = a + first * n + i;
        real square = -plus_terms(*diagonal, (struct terms){above, above, n, n, i - first}, 0);
        if (!(square > 0)) return false;
        *diagonal = LIBM(sqrt)(square);
        combine(diagonal + 1, n - i - 1, &(struct terms){above, above + 1, n, n, i - first});
        divide(diagonal + 1, n - i - 1, *diagonal);
        for (int64_t k = first; k < i; k++) a[i * n + k] = a[k * n + i];
    }
    if (end < n)
        SIBLING_LOOPS(transpose)->copy(a + end * n + first, n, a + first * n + end, n, end - first, n - end);
    return true;
}

/* Of the first element of the largest size, where NaN is larger than any. Sizes order as their bits do. */
static int64_t index_of_largest(const real *x, int64_t count)
{
    real_mask size = 0, largest = -1;
    int64_t i = 0, index = 0;
    if (count >= 2 * LANES) {
        vreal sizes = v_splat(0);
        for (; i + LANES <= count; i += LANES) sizes = v_maximum(sizes, v_abs(v_load(x + i)));
        vreal most = v_across(v_maximum, sizes);
        while (!v_any(v_is_nan(v_load(x + index)) | (v_abs(v_load(x + index)) >= most))) index += LANES;
        while (!isnan(x[index]) && !(LIBM(fabs)(x[index]) >= most[0])) index++;
        largest = ((vmask)v_abs(most))[0];
    }
    for (; i < count; i++) {
        memcpy(&size, &(real){LIBM(fabs)(x[i])}, sizeof size);
        if (size > largest) index = i;
        if (size > largest) largest = size;
    }
    return index;
}

ALWAYS_INLINE void swap(real *a, real *b)
{
    real kept = *a;
    *a = *b;
    *b = kept;
}

static void swap_rows(real *a, real *b, int64_t length)
{
    for (int64_t j = 0; j < length; j += LANES) {
        vreal kept = v_load_up_to(a + j, length - j);
        v_store_up_to(a + j, v_load_up_to(b + j, length - j), length - j);
        v_store_up_to(b + j, kept, length - j);
    }
}

/* Works on a transposed copy, whose columns are runs. */
static int lu_columns(void *matrix, int64_t n, int64_t first, int64_t end, void *order, void *scratch)
{
    real *a = (real *)matrix + first * n, *panel = scratch;
    int64_t height = n - first, width = end - first;
    int sign = 1;
    SIBLING_LOOPS(transpose)->copy(panel, height, a + first, n, height, width);
    for (int64_t j = 0; j < width; j++) {
        real *column = panel + j * height;
        for (int64_t i = 0; i < j; i++)
            column[i] = -plus_terms(column[i], (struct terms){column, panel, 1, height, i}, i);
        combine(column + j, height - j, &(struct terms){column, panel + j, 1, height, j});

        int64_t pivot = j + index_of_largest(column + j, height - j);
        if (pivot != j) {
            for (int64_t k = 0; k < width; k++) swap(panel + k * height + j, panel + k * height + pivot);
            if (width < n) swap_rows(a + j * n, a + pivot * n, n);
            swap((real *)order + first + j, (real *)order + first + pivot);
            sign = -sign;
        }
        if (column[j] != 0) divide(column + j + 1, height - j - 1, column[j]);
    }
    SIBLING_LOOPS(transpose)->copy(a + first, n, panel, height, width, height);
    return sign;
}

DEFINE_LOOPS(triangles) = {negate, symmetrize, substitute, cholesky_rows, lu_columns};
