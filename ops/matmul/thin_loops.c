/* Products with so few rows or columns that tiles would be mostly empty. They read the large operand once, and
 * in order. */
#include "ops/matmul/tiles.h"

enum { TINY = 80, ROWS_AT_ONCE = 4, SEQUENTIAL_STEPS = 256 };

static void start_c(const struct product *p)
{
    if (p->accumulates) return;
    if (!p->bias && p->c_stride == p->n && p->m > THIN_SIDE) {
        memset(p->c, 0, (size_t)(p->m * p->n) * sizeof(real));
        return;
    }
    for (int64_t i = 0; i < p->m; i++) {
        real *row = (real *)p->c + i * p->c_stride;
        for (int64_t j = 0; j < p->n; j += LANES)
            v_store_up_to(row + j, p->bias ? v_load_up_to((const real *)p->bias + j, p->n - j) : v_splat(0),
                          p->n - j);
    }
}

/* Adds a vector of each row, times that of x, to the row's sum. */
ALWAYS_INLINE void add_products(vreal *sums, const real *const *rows, const real *x, int64_t at, int64_t lanes)
{
    vreal factor = v_load_up_to(x + at, lanes);
#pragma GCC unroll 4
    for (int r = 0; r < ROWS_AT_ONCE; r++) sums[r] = v_fma(v_load_up_to(rows[r] + at, lanes), factor, sums[r]);
}

/* y[i * y_stride] += the dot product of x with row i. */
static void add_dot_products(real *y, int64_t y_stride, const real *rows, int64_t stride, int64_t count,
                             const real *x, int64_t length)
{
    int64_t whole = length - length % LANES;
    for (int64_t i = 0; i < count; i += ROWS_AT_ONCE) {
        const real *row[ROWS_AT_ONCE];
        vreal sums[ROWS_AT_ONCE] = {0};
#pragma GCC unroll 4
        for (int r = 0; r < ROWS_AT_ONCE; r++) row[r] = rows + min64(i + r, count - 1) * stride;
        if (whole < length) add_products(sums, row, x, whole, length - whole);
        for (int64_t k = 0; k < whole;) {
            vreal parts[ROWS_AT_ONCE] = {0};
            for (int64_t end = min64(k + SEQUENTIAL_STEPS * LANES, whole); k < end; k += LANES)
                add_products(parts, row, x, k, LANES);
#pragma GCC unroll 4
            for (int r = 0; r < ROWS_AT_ONCE; r++) sums[r] += parts[r];
        }
#pragma GCC unroll 4
        for (int r = 0; r < ROWS_AT_ONCE; r++)
            if (i + r < count) y[(i + r) * y_stride] += v_across(v_add, sums[r])[0];
    }
}

/* Adds so many rows, each times its factor, to y. */
ALWAYS_INLINE void add_rows(real *y, const real *rows, int64_t stride, int count, const real *x,
                            int64_t x_stride, int64_t length)
{
    vreal factors[2 * ROWS_AT_ONCE];
#pragma GCC unroll 8
    for (int k = 0; k < count; k++) factors[k] = v_broadcast(x[k * x_stride]);
    for (int64_t j = 0; j < length; j += LANES) {
        vreal sum = v_splat(0);
#pragma GCC unroll 8
        for (int k = 0; k < count; k++)
            sum = v_fma(factors[k], v_load_up_to(rows + k * stride + j, length - j), sum);
        v_store_up_to(y + j, v_load_up_to(y + j, length - j) + sum, length - j);
    }
}

/* y += the sum of x[k * x_stride] times row k. */
static void add_scaled_rows(real *y, const real *rows, int64_t stride, int64_t count, const real *x,
                            int64_t x_stride, int64_t length)
{
    int64_t k = 0;
    for (int step = 2 * ROWS_AT_ONCE; k + step <= count; k += step)
        add_rows(y, rows + k * stride, stride, step, x + k * x_stride, x_stride, length);
    for (; k < count; k++) add_rows(y, rows + k * stride, stride, 1, x + k * x_stride, x_stride, length);
}

/* Done before tiles would have been set up. */
static void multiply_tiny(const struct product *p)
{
    for (int64_t j = 0; j < p->n; j++) {
        const real *a = p->a.data, *b = (const real *)p->b.data + j * p->b.column_stride;
        real *c = (real *)p->c + j, bias = p->bias ? ((const real *)p->bias)[j] : 0;
        for (int64_t i = 0; i < p->m; i++, a += p->a.row_stride, c += p->c_stride) {
            real sum = 0;
#pragma GCC unroll 1
            for (int64_t k = 0; k < p->k; k++) sum += a[k * p->a.column_stride] * b[k * p->b.row_stride];
            *c = sum + (p->accumulates ? *c : bias);
        }
    }
}

static bool multiply_in_runs(const struct product *p)
{
    const real *a = p->a.data, *b = p->b.data;
    real *c = p->c;
    bool has_dot_products = p->a.column_stride == 1 && p->b.row_stride == 1 &&
                            p->k >= (p->m * p->n < 4 * LANES ? LANES / 2 : 2 * LANES);
    bool has_few_rows = p->m <= THIN_SIDE &&
                        (has_dot_products ||
                         (p->b.column_stride == 1 &&
                          p->k * p->b.row_stride > UNPACKED_BYTES / (int64_t)sizeof(real) && p->n >= LANES));
    bool has_few_columns =
        p->n <= THIN_SIDE &&
        (has_dot_products || (p->c_stride == 1 && p->a.row_stride == 1 && p->m >= 16 * LANES));
    if (!has_few_rows && !has_few_columns && p->k > 0) return false;

    start_c(p);
    for (int64_t i = 0; has_few_rows && i < p->m; i++) {
        if (has_dot_products)
            add_dot_products(c + i * p->c_stride, 1, b, p->b.column_stride, p->n, a + i * p->a.row_stride,
                             p->k);
        else
            add_scaled_rows(c + i * p->c_stride, b, p->b.row_stride, p->k, a + i * p->a.row_stride,
                            p->a.column_stride, p->n);
    }
    for (int64_t j = 0; !has_few_rows && p->k > 0 && j < p->n; j++) {
        if (has_dot_products)
            add_dot_products(c + j, p->c_stride, a, p->a.row_stride, p->m, b + j * p->b.column_stride, p->k);
        else
            add_scaled_rows(c, a, p->a.column_stride, p->k, b, p->b.row_stride, p->m);
    }
    return true;
}

static bool multiply(const struct product *p)
{
    if (p->k > 0 && p->k <= TINY_DEPTH && p->m * p->n <= TINY && p->m * p->n * (p->k + 1) <= TINY)
        multiply_tiny(p);
    else if (!multiply_in_runs(p))
        return false;
    if (p->use) tgi_activate_block(p, 0, p->m, 0, p->n);
    return true;
}

DEFINE_LOOPS(thin) = {multiply};
