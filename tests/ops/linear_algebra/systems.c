/* cholesky, the solves, inverse and the determinants. */
#include "tests/ops/linear_algebra/residuals.h"

/* Around the vector widths, the thin parts, and Cholesky's bands. */
static const struct size {
    int64_t batch, n, columns;
} sizes[] = {{3, 1, 1},  {9, 2, 3},  {5, 3, 1},    {2, 8, 8},  {37, 8, 8},  {16, 5, 2},  {4, 4, 9},
             {2, 16, 5}, {3, 17, 2}, {2, 33, 300}, {1, 50, 1}, {2, 67, 70}, {1, 230, 19}};

static tg_tensor *drawn_matrices(tg_dtype dtype, struct size size, int64_t columns)
{
    return drawn_tensor(dtype, TG_DIMS(size.batch, size.n, columns), -1, 1);
}

static tg_tensor *plus_identity(tg_tensor *a, double factor)
{
    return tg_add(a, tg_scale(tg_eye(tg_dtype_of(a), tg_dim(a, -1), tg_dim(a, -1)), factor));
}

static void check_solution(tg_tensor *a, tg_tensor *x, tg_tensor *b)
{
    ck_assert_msg(x, "%s", tg_error_message());
    ASSERT_WITHIN(times(a, x), b, rounding_of(tg_dtype_of(x), tg_dim(a, -1)) * largest_in(a) * largest_in(x));
}

/* The gradient of b solves the transposed system. */
static void check_both_solutions(tg_tensor *a, tg_tensor *x, tg_tensor *b)
{
    tg_tensor *db = NULL;
    ASSERT_OK(tg_backward(x, b, &b, 1, &db));
    check_solution(a, x, b);
    check_solution(flipped(a), db, b);
}

START_TEST(cholesky_multiplies_out)
{
    struct size size = sizes[_i];
    for (tg_dtype dtype = TG_FLOAT32; dtype <= TG_FLOAT64; dtype++) {
        tg_tensor *a = plus_identity(drawn_matrices(dtype, size, size.n), 2 * sqrt((double)size.n));
        tg_tensor *l = tg_cholesky(tg_cast(symmetric_part(a), dtype));
        ASSERT_COPY(tg_band_part(l, -1, 0), l);
        ck_assert_double_gt(tg_item(tg_min(tg_diagonal(l), TG_ALL_AXES)), 0);
        ASSERT_WITHIN(times(l, flipped(l)), symmetric_part(a), rounding_of(dtype, 4) * largest_in(a));
    }
}
END_TEST

START_TEST(triangular_solve_reads_one_triangle)
{
    struct size size = sizes[_i];
    for (int i = 0; i < 4; i++) {
        tg_dtype dtype = i < 2 ? TG_FLOAT32 : TG_FLOAT64;
        bool lower = i % 2;
        tg_tensor *is_read =
            tg_band_part(tg_ones(TG_BOOL, TG_DIMS(size.n, size.n)), lower ? -1 : 0, lower ? 0 : -1);
        tg_tensor *a = plus_identity(drawn_matrices(dtype, size, size.n), 4),
                  *b = drawn_matrices(dtype, size, size.columns);
        tg_tensor *triangle = tg_where(is_read, a, tg_scalar(0)),
                  *spoiled = tg_where(is_read, a, tg_scalar(NAN));
        tg_tape_begin();
        check_both_solutions(triangle, tg_triangular_solve(spoiled, b, lower), b);
    }
}
END_TEST

START_TEST(solve_and_inverse_multiply_out)
{
    struct size size = sizes[_i];
    ASSERT_OK(tg_set_threads(2));
    for (tg_dtype dtype = TG_FLOAT32; dtype <= TG_FLOAT64; dtype++) {
        tg_tensor *a = drawn_matrices(dtype, size, size.n), *b = drawn_matrices(dtype, size, size.columns);
        check_solution(a, tg_inverse(a), plus_identity(tg_zeros_like(a), 1));
        tg_tape_begin();
        check_both_solutions(a, tg_solve(a, b), b);
    }
}
END_TEST

START_TEST(a_batch_shares_its_matrix_or_its_right_side)
{
    static const tg_dims batches[][2] = {
        {DIMS_OF(1, 1), DIMS_OF(4, 5)}, {DIMS_OF(4, 5), DIMS_OF(1, 1)}, {DIMS_OF(4, 1), DIMS_OF(1, 5)}};
    const int64_t *of_a = batches[_i][0].at, *of_b = batches[_i][1].at;
    tg_tensor *a = drawn_tensor(TG_FLOAT32, TG_DIMS(of_a[0], of_a[1], 3, 3), -1, 1);
    tg_tensor *b = drawn_tensor(TG_FLOAT32, TG_DIMS(of_b[0], of_b[1], 3, 2), -1, 1);
    check_solution(a, tg_solve(a, b), tg_broadcast_to(b, TG_DIMS(4, 5, 3, 2)));
}
END_TEST

/* Reversing the rows of l u swaps n / 2 pairs of them. */
START_TEST(the_determinant_is_that_of_known_factors)
{
    struct size size = sizes[_i];
    tg_tensor *both = plus_identity(tg_scale(drawn_matrices(TG_FLOAT64, size, size.n), 0.25), -2);
    tg_tensor *a = tg_reverse(times(tg_band_part(both, -1, 0), tg_band_part(both, 0, -1)), TG_DIMS(1));
    tg_tensor *product = tg_square(tg_prod(tg_diagonal(both), TG_DIMS(1)));
    ASSERT_NOTHING_WRONG(wrong_tensor(tg_det(a), tg_scale(product, size.n / 2 % 2 ? -1 : 1), 1e-12, 0));
    ASSERT_NOTHING_WRONG(wrong_tensor(tg_log_abs_det(tg_cast(a, TG_FLOAT32)), tg_log(product), 1e-6, 0));
}
END_TEST

START_TEST(a_right_side_with_one_axis_is_a_vector)
{
    tg_tensor *a = TENSOR_OF(TG_FLOAT64, TG_DIMS(2, 2, 2), 2, 1, 0, 4, 0, 1, 1, 0),
              *b = LIST_OF(TG_FLOAT64, 8, 16);
    ASSERT_COPY(tg_solve(a, b), TENSOR_OF(TG_FLOAT64, TG_DIMS(2, 2), 2, 4, 16, 8));
    tg_tape_begin();
    tg_tensor *x = tg_solve(tg_squeeze(tg_rows(a, 0, 1), TG_DIMS(0)), b);
    ASSERT_COPY(x, LIST_OF(TG_FLOAT64, 2, 4));
    ASSERT_COPY(backward_by(x, b), LIST_OF(TG_FLOAT64, 0.5, 0.125));
    ASSERT_NULL_WITH(tg_solve(a, TG_VECTOR(1, 2, 3)), TG_ERROR_SHAPE,
                     "solve: the shapes must be [..., n, n] and [n]");
    ASSERT_NULL_WITH(tg_solve(b, b), TG_ERROR_SHAPE, "solve: the shape must be [..., n, n]");
}
END_TEST

/* The one element that is off is in the last matrix, at sizes for our own code and for LAPACK. */
START_TEST(what_must_be_symmetric_is_refused_if_it_is_not)
{
    tg_dtype dtype = _i % 2 ? TG_FLOAT64 : TG_FLOAT32;
    int64_t n = _i / 2 % 2 ? 41 : 3;
    double scale = _i / 4 ? 1e-20 : 1e20;
    tg_tensor *place = tg_fill(TG_INT32, TG_DIMS(1), (double)(2 * n * n - 2)), *values = NULL, *vectors = NULL;
    tg_tensor *one = tg_reshape(tg_one_hot(place, 2 * n * n, dtype), TG_DIMS(2, n, n));
    tg_tensor *near = plus_identity(tg_scale(one, 8e-4 * scale), scale),
              *far = plus_identity(tg_scale(one, 2e-3 * scale), scale);
    ASSERT_NULL_WITH(tg_cholesky(far), TG_ERROR_NUMERIC, "cholesky: the matrix at [1] of 'a' is not symmetric");
    ASSERT_NULL_WITH(tg_eigenvalues(far), TG_ERROR_NUMERIC,
                     "eigenvalues: the matrix at [1] of 'a' is not symmetric");
    ASSERT_FAILS_WITH(tg_eigh(far, &values, &vectors), TG_ERROR_NUMERIC,
                      "eigh: the matrix at [1] of 'a' is not symmetric");
    tg_tensor *l = tg_cholesky(near);
    ASSERT_WITHIN(times(l, flipped(l)), symmetric_part(near), rounding_of(dtype, 0) * scale);
    ASSERT_CLOSE(tg_max(tg_eigenvalues(near), TG_DIMS(1)), 1e-6, 0, scale, 1.0004 * scale);
}
END_TEST

/* Counting gives rank 2, and tenths leave no pivot exactly zero. A batch of 4 has a lane for each matrix. */
START_TEST(a_pivot_that_is_a_rounding_error_is_singular)
{
    tg_dtype dtype = _i % 2 ? TG_FLOAT64 : TG_FLOAT32;
    int64_t n = _i / 2 % 2 ? 20 : 3, batch = _i / 4 ? 4 : 1;
    tg_tensor *a = tg_reshape(tg_scale(tg_range(dtype, 1, (double)(n * n + 1), 1), 0.1), TG_DIMS(n, n));
    a = tg_broadcast_to(a, TG_DIMS(batch, n, n));
    ASSERT_NULL_WITH(tg_inverse(a), TG_ERROR_NUMERIC, "inverse: the matrix at [0] of 'a' is singular");
    ASSERT_EXACTLY(tg_max(tg_log_abs_det(a), TG_ALL_AXES), -INFINITY);

    /* Neither a small pivot with a few right digits is one, nor a matter of scale. */
    double small = 64 * (_i % 2 ? DBL_EPSILON : FLT_EPSILON);
    a = tg_broadcast_to(TENSOR_OF(dtype, TG_DIMS(2, 2), 1, 0x1p-80, 1, 0x1p-80 * (1 + small)),
                        TG_DIMS(batch, 2, 2));
    ASSERT_EXACTLY(tg_rows(tg_solve(a, LIST_OF(dtype, 0, small)), 0, 1), -1, 0x1p80);
}
END_TEST

START_TEST(the_first_bad_matrix_is_named)
{
    int64_t n = _i ? 40 : 2;
    ASSERT_OK(tg_set_threads(2));
    tg_tensor *a =
        tg_mul(TENSOR_OF(TG_FLOAT32, TG_DIMS(2, 3, 1, 1), 1, 1, 1, 1, 0, 0), tg_eye(TG_FLOAT32, n, n));
    ASSERT_NULL_WITH(tg_cholesky(a), TG_ERROR_NUMERIC,
                     "cholesky: the matrix at [1, 1] of 'a' is not positive definite");
    ASSERT_NULL_WITH(tg_solve(a, a), TG_ERROR_NUMERIC, "solve: the matrix at [1, 1] of 'a' is singular");
    ASSERT_NULL_WITH(tg_triangular_solve(a, a, false), TG_ERROR_NUMERIC, "at [1, 1] of 'a' is singular");
    ASSERT_NULL_WITH(tg_inverse(tg_ones(TG_FLOAT64, TG_DIMS(n, n))), TG_ERROR_NUMERIC,
                     "inverse: the matrix 'a' is singular");
}
END_TEST

START_TEST(a_nan_is_passed_on_and_not_taken_for_a_zero)
{
    int64_t n = _i ? 70 : 3;
    tg_tensor *is_spoiled =
        tg_cast(tg_one_hot(tg_fill(TG_INT32, TG_DIMS(1), (double)(n * n - 2 * n)), n * n, TG_INT32), TG_BOOL);
    tg_tensor *a = tg_where(tg_reshape(is_spoiled, TG_DIMS(n, n)), tg_scalar(NAN), tg_eye(TG_FLOAT32, n, n));
    ASSERT_EXACTLY(tg_det(a), NAN);
    ASSERT_EXACTLY(tg_det(tg_stack((tg_tensor *[]){a, tg_eye(TG_FLOAT32, n, n), a}, 3, 0)), NAN, 1, NAN);
    ASSERT_EXACTLY(tg_all(tg_is_nan(tg_inverse(a)), TG_ALL_AXES), 1);
    ASSERT_NULL_WITH(tg_cholesky(a), TG_ERROR_NUMERIC, "is not positive definite");
}
END_TEST

START_TEST(empty_matrices_are_valid_and_other_shapes_are_not)
{
    tg_tensor *empty = tg_zeros(TG_FLOAT32, TG_DIMS(2, 0, 0)), *oblong = tg_ones(TG_FLOAT32, TG_DIMS(2, 3));
    ASSERT_EXACTLY(tg_det(empty), 1, 1);
    ASSERT_EXACTLY(tg_log_abs_det(empty), 0, 0);
    ASSERT_COPY(tg_grad(tg_det, empty, TG_NO_TENSOR), empty);
    ASSERT_COPY(tg_grad(tg_cholesky, empty, TG_NO_TENSOR), empty);
    ASSERT_COPY(tg_inverse(empty), empty);
    ASSERT_NULL_WITH(tg_det(oblong), TG_ERROR_SHAPE,
                     "det: the shape must be [..., n, n], but 'a' has shape [2, 3]");
    ASSERT_NULL_WITH(tg_solve(tg_eye(TG_FLOAT32, 3, 3), oblong), TG_ERROR_SHAPE, "and [..., n, k]");
    ASSERT_NULL_WITH(tg_solve(empty, tg_zeros(TG_FLOAT32, TG_DIMS(3, 0, 1))), TG_ERROR_SHAPE, "must broadcast");
}
END_TEST

void add_tests(TCase *cases)
{
    ADD_FOR_ROWS(cholesky_multiplies_out, sizes);
    ADD_FOR_ROWS(triangular_solve_reads_one_triangle, sizes);
    ADD_FOR_ROWS(solve_and_inverse_multiply_out, sizes);
    tcase_add_loop_test(cases, a_batch_shares_its_matrix_or_its_right_side, 0, 3);
    ADD_FOR_ROWS(the_determinant_is_that_of_known_factors, sizes);
    tcase_add_test(cases, a_right_side_with_one_axis_is_a_vector);
    tcase_add_loop_test(cases, what_must_be_symmetric_is_refused_if_it_is_not, 0, 8);
    tcase_add_loop_test(cases, a_pivot_that_is_a_rounding_error_is_singular, 0, 8);
    tcase_add_loop_test(cases, the_first_bad_matrix_is_named, 0, 2);
    tcase_add_loop_test(cases, a_nan_is_passed_on_and_not_taken_for_a_zero, 0, 2);
    tcase_add_test(cases, empty_matrices_are_valid_and_other_shapes_are_not);
}
