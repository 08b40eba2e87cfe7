/* Every order of det, held against the sum over permutations, which ordinary ops can differentiate. */
#include "tests/ops/linear_algebra/residuals.h"

START_TEST(the_determinant_does_not_overflow_on_the_way)
{
    tg_tensor *a = tg_diagonal_matrix(LIST_OF(TG_FLOAT64, 1e200, 1e200, -1e-300, 1e-300, 1e250));
    ASSERT_CLOSE(tg_det(a), 1e-14, 0, -1e50);
    ASSERT_CLOSE(tg_log_abs_det(tg_scale(tg_eye(TG_FLOAT64, 5, 5), 1e-200)), 1e-14, 0, -1000 * M_LN10);
}
END_TEST

/* Laplace's expansion of the rows from this one on, in the columns whose bits are set. */
static tg_tensor *expansion(tg_tensor *a, int64_t row, unsigned columns) // NOLINT(misc-no-recursion)
{
    if (!columns) return tg_ones(TG_FLOAT64, TG_DIMS(1, 1));
    tg_tensor *sum = tg_zeros(TG_FLOAT64, TG_DIMS(1, 1));
    bool is_odd = false;
    for (int j = 0; j < tg_dim(a, 1); j++) {
        if (!(columns >> j & 1)) continue;
        tg_tensor *term =
            tg_mul(tg_slice(a, TG_DIMS(row, j), TG_DIMS(1, 1)), expansion(a, row + 1, columns & ~(1U << j)));
        sum = (is_odd ? tg_sub : tg_add)(sum, term);
        is_odd = !is_odd;
    }
    return sum;
}

static tg_tensor *expanded_det(tg_tensor *a)
{
    return tg_reshape(expansion(a, 0, (1U << tg_dim(a, 0)) - 1), TG_NO_DIMS);
}

enum { ORDERS = 6 };

/* The value, the gradient, and then the gradient of each along the next direction. */
static void find_orders(tg_tensor *(*f)(tg_tensor *), tg_tensor *a, tg_tensor *const *directions,
                        tg_tensor **orders)
{
    tg_tape_begin();
    orders[0] = f(a);
    for (int i = 1; i < ORDERS; i++) {
        tg_tensor *dy = i == 1 ? TG_NO_TENSOR : tg_cast(directions[i], tg_dtype_of(a));
        /* The sum keeps a connected after the polynomial has run out. */
        tg_tensor *y = tg_add(orders[i - 1], tg_scale(tg_sum(a, TG_ALL_AXES), 0));
        ASSERT_OK((i + 1 < ORDERS ? tg_gradients : tg_backward)(y, dy, &a, 1, &orders[i]));
    }
}

/* Element (i, j) is scaled by 2 to the power of rows[i] + columns[j]. */
static const struct matrix {
    int64_t n;
    double elements[16], rows[4], columns[4];
    bool needs_float64;
    const char *why;
} matrices[] = {
    {1, {0}, .why = "the cofactor of nothing is 1"},
    {2, {1, 2, 3, 6}, .why = "a pivot is zero"},
    {3, {1, 2, 3, 4, 5, 6, 7, 8, 9}, .why = "a pivot is a rounding error"},
    {3, {0}, .why = "only the third order is not zero"},
    {3, {0, 1, 0, 0, 0, 1, 0, 0, 0}, .why = "no pivot is on the diagonal"},
    {4, {3, 1, -2, 5, 1, 0, 7, 2, -4, 6, 1, 1, 2, 2, -3, 8}, .why = "regular"},
    {4, {1, 2, 0, 3, 2, -1, 5, 1, 3, 1, 5, 4, -1, 3, -5, 2}, .why = "rank 2"},
    {4, {1, 2, 3, 4, 3, 6, 9, 12, -2, -4, -6, -8, 5, 10, 15, 20}, .why = "rank 1"},
    {3, {1, 0, 0, 0, 1, 0, 0, 0, 0}, {60}, .why = "a zero beside a large pivot"},
    {3, {2, 1, 1, 1, 3, 2, 1, 5, 7}, {0, -40, 30}, .why = "uneven rows"},
    {3, {2, 1, 1, 1, 3, 2, 1, 5, 7}, .columns = {-50, 0, 20}, .why = "uneven columns"},
    {3, {1, 0x1p60, 0x1p60, 1, 1, 2, 1, 3, 1}, .why = "the first row swamps the others"},
    {2, {1, 1, 1, 2}, {90, -90}, .why = "the multiplier underflows in float32"},
    {2, {1, 1, 1, 2}, {700, -700}, .needs_float64 = true, "and in float64"},
    {2, {1, 1, 1, 2}, .columns = {700, -700}, true, "as does a row of u"},
    {2, {3, 1, 1, 2}, {-700, -700}, .needs_float64 = true, "the determinant underflows, but no cofactor"},
    {3, {2, 1, 1, 1, 3, 2, 1, 5, 7}, {-500, 100, 400}, .needs_float64 = true, "rows that are far apart"},
    {3,
     {2, 1, 1, 1, 3, 2, 1, 5, 7},
     {-900, -900, -900},
     .needs_float64 = true,
     "only high orders are in range"},
};

static tg_tensor *tensor_of(const struct matrix *matrix)
{
    double elements[16];
    for (int64_t i = 0; i < matrix->n * matrix->n; i++)
        elements[i] =
            ldexp(matrix->elements[i], (int)(matrix->rows[i / matrix->n] + matrix->columns[i % matrix->n]));
    return tg_from_doubles(TG_DIMS(matrix->n, matrix->n), elements);
}

/* An order that is all zeros is held to the size of the elements' products, which is below 100 here. */
START_TEST(every_order_is_that_of_the_polynomial)
{
    const struct matrix *matrix = &matrices[_i];
    tg_tensor *a = tensor_of(matrix), *directions[ORDERS], *expected[ORDERS], *found[ORDERS];
    for (int i = 0; i < ORDERS; i++) directions[i] = wide(drawn_tensor(TG_INT32, tg_shape(a), -4, 5));
    find_orders(expanded_det, a, directions, expected);
    for (tg_dtype dtype = matrix->needs_float64 ? TG_FLOAT64 : TG_FLOAT32; dtype <= TG_FLOAT64; dtype++) {
        find_orders(tg_det, tg_cast(a, dtype), directions, found);
        for (int i = 0; i < ORDERS; i++) {
            double size = largest_in(expected[i]) > 0 ? largest_in(expected[i]) : 100;
            ck_assert_msg(largest_in(tg_sub(wide(found[i]), expected[i])) <=
                              rounding_of(dtype, matrix->n) * size,
                          "order %d in %s: %s", i, tg_dtype_name(dtype), matrix->why);
        }
    }
}
END_TEST

static tg_tensor *det_of(tg_tensor *a, __attribute__((unused)) void *context) { return tg_det(a); }

START_TEST(the_hessian_of_a_singular_matrix_has_its_elements)
{
    tg_tensor *a = tg_reshape(tg_range(TG_FLOAT64, 1, 10, 1), TG_DIMS(3, 3));
    tg_tensor *hessian = tg_reshape(tg_hessian(det_of, NULL, a), TG_DIMS(9, 9));
    ASSERT_CLOSE(tg_rows(hessian, 0, 1), 0, 1e-14, 0, 0, 0, 0, 9, -8, 0, -6, 5);
    ASSERT_CLOSE(tg_rows(hessian, 5, 1), 0, 1e-14, -8, 7, 0, 0, 0, 0, 2, -1, 0);
}
END_TEST

START_TEST(small_cofactors_keep_their_digits)
{
    tg_tensor *a = tg_diagonal_matrix(
        TENSOR_OF(TG_FLOAT64, TG_DIMS(3, 3), 1e20, 1, 0, 1e200, 1e200, 1e-200, 1e-30, 1, 1e30));
    tg_tensor *cofactors = tg_grad(tg_det, a, TG_NO_TENSOR);
    ASSERT_CLOSE(tg_diagonal(cofactors), 1e-15, 0, 0, 0, 1e20, 1, 1, INFINITY, 1e30, 1, 1e-30);
    ASSERT_COPY(tg_band_part(cofactors, 0, 0), cofactors);
}
END_TEST

static tg_tensor *first_det(tg_tensor *const *xs, void *context) { return det_of(*xs, context); }

/* Long enough for the vector loops. Its last column is the sum of the others. */
START_TEST(a_large_singular_matrix_has_slopes_that_match_differences)
{
    enum { SIDE = 13 };
    tg_tensor *most = drawn_tensor(TG_FLOAT64, TG_DIMS(SIDE, SIDE - 1), -1, 1);
    tg_tensor *a = tg_concat((tg_tensor *[]){most, tg_sum_with(most, TG_DIMS(1), true)}, 2, 1);
    ASSERT_OK(tg_check_gradients(first_det, NULL, &a, 1, 2, 1e-6, NULL));
}
END_TEST

START_TEST(the_logarithm_of_a_singular_matrix_has_no_gradient)
{
    tg_tensor *a = TENSOR_OF(TG_FLOAT64, TG_DIMS(3, 2, 2), 1, 2, 3, 6, 0, 1, 0, 0, 0, 0, 0, 0);
    ASSERT_EXACTLY(tg_det(a), 0, 0, 0);
    ASSERT_EXACTLY(tg_log_abs_det(a), -INFINITY, -INFINITY, -INFINITY);
    ASSERT_NULL_WITH(tg_grad(tg_log_abs_det, a, TG_NO_TENSOR), TG_ERROR_NUMERIC, "is singular");
}
END_TEST

START_TEST(a_nan_reaches_the_gradient)
{
    tg_tensor *a = TENSOR_OF(TG_FLOAT32, TG_DIMS(3, 3), 0, 0, 0, 0, NAN, 0, 0, 0, 1);
    ASSERT_EXACTLY(tg_all(tg_is_nan(tg_grad(tg_det, a, TG_NO_TENSOR)), TG_ALL_AXES), 1);
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, the_determinant_does_not_overflow_on_the_way);
    ADD_FOR_ROWS(every_order_is_that_of_the_polynomial, matrices);
    tcase_add_test(cases, the_hessian_of_a_singular_matrix_has_its_elements);
    tcase_add_test(cases, small_cofactors_keep_their_digits);
    tcase_add_test(cases, a_large_singular_matrix_has_slopes_that_match_differences);
    tcase_add_test(cases, the_logarithm_of_a_singular_matrix_has_no_gradient);
    tcase_add_test(cases, a_nan_reaches_the_gradient);
}
