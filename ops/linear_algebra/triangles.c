#include "ops/linear_algebra/triangles.h"

/* About half, in whole thin parts. */
static int64_t first_part_of(int64_t length) { return round_up(length / 2, THIN); }

static struct matrix from_element(struct matrix matrix, int64_t row, int64_t column, tg_dtype dtype)
{
    matrix.data = const_element_at(matrix.data, row * matrix.row_stride + column * matrix.column_stride, dtype);
    return matrix;
}

/* NOLINTBEGIN(misc-no-recursion): the depth is the side's logarithm */

void tgi_substitute(struct worker *worker, const struct triangle *triangle, void *x, int64_t stride,
                    int64_t columns)
{
    tg_dtype dtype = worker->dtype;
    if (triangle->side <= THIN) {
        triangles_loops(dtype)->substitute(triangle, x, stride, columns);
        return;
    }
    struct triangle early = *triangle, late = *triangle;
    early.side = first_part_of(triangle->side);
    late.side -= early.side;
    int64_t early_row = triangle->is_lower ? 0 : late.side, late_row = triangle->is_lower ? early.side : 0;
    early.matrix = from_element(triangle->matrix, early_row, early_row, dtype);
    late.matrix = from_element(triangle->matrix, late_row, late_row, dtype);
    void *early_x = element_at(x, early_row * stride, dtype), *late_x = element_at(x, late_row * stride, dtype);

    tgi_substitute(worker, &early, early_x, stride, columns);
    tgi_add_product(worker, (struct product){.m = late.side,
                                             .n = columns,
                                             .k = early.side,
                                             .a = from_element(triangle->matrix, late_row, early_row, dtype),
                                             .b = row_major(early_x, stride, false),
                                             .c = late_x,
                                             .c_stride = stride});
    tgi_substitute(worker, &late, late_x, stride, columns);
}

/* Adds what the factors' columns and rows from first up to end bring to a block on the diagonal. */
static void update_block(struct worker *worker, void *a, int64_t n, int64_t first, int64_t end, int64_t corner,
                         int64_t rows, int64_t columns)
{
    struct matrix whole = row_major(a, n, false);
    tgi_add_product(worker, (struct product){.m = rows,
                                             .n = columns,
                                             .k = end - first,
                                             .a = from_element(whole, corner, first, worker->dtype),
                                             .b = from_element(whole, first, corner, worker->dtype),
                                             .c = element_at(a, corner * n + corner, worker->dtype),
                                             .c_stride = n});
}

static bool cholesky_rows(struct worker *worker, void *a, int64_t n, int64_t first, int64_t end)
{
    enum { BAND = 6 * THIN }; /* in bands, since what a product adds below the diagonal is wasted */
    if (end - first <= THIN) return triangles_loops(worker->dtype)->cholesky_rows(a, n, first, end);
    int64_t middle = first + first_part_of(end - first);
    if (!cholesky_rows(worker, a, n, first, middle)) return false;
    for (int64_t row = middle; row < end; row += BAND)
        update_block(worker, a, n, first, middle, row, min64(BAND, end - row), n - row);
    return cholesky_rows(worker, a, n, middle, end);
}

static int lu_columns(struct worker *worker, void *a, int64_t n, int64_t first, int64_t end, void *order)
{
    tg_dtype dtype = worker->dtype;
    if (end - first <= THIN)
        return triangles_loops(dtype)->lu_columns(a, n, first, end, order, worker->scratch);
    int64_t middle = first + first_part_of(end - first);
    int sign = lu_columns(worker, a, n, first, middle, order);
    struct triangle lower = {from_element(row_major(a, n, false), first, first, dtype), middle - first, true,
                             true};
    tgi_substitute(worker, &lower, element_at(a, first * n + middle, dtype), n, end - middle);
    update_block(worker, a, n, first, middle, middle, n - middle, end - middle);
    return sign * lu_columns(worker, a, n, middle, end, order);
}

/* NOLINTEND(misc-no-recursion) */

bool tgi_factor_cholesky(struct worker *worker, void *a, int64_t n)
{
    if (!cholesky_rows(worker, a, n, 0, n)) return false;
    for (int64_t i = 1; i < n; i++)
        memset(element_at(a, (i - 1) * n + i, worker->dtype), 0, (size_t)(n - i) * dtype_size(worker->dtype));
    return true;
}

int tgi_factor_lu(struct worker *worker, void *a, int64_t n, void *order)
{
    for (int64_t i = 0; i < n; i++) set_real_at(order, i, worker->dtype, (double)i);
    return lu_columns(worker, a, n, 0, n, order);
}
