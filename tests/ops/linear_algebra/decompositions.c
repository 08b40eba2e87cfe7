/* tg_qr, tg_eigh and tg_svd, by our own code and through LAPACK. */
#include <unistd.h>

#include "runtime/os/lapack.h"
#include "runtime/platform/base.h"
#include "tests/ops/linear_algebra/residuals.h"

static const struct size {
    int64_t m, n;
} sizes[] = {{1, 1},  {3, 3},   {5, 2},   {2, 5},   {8, 8},   {9, 9},    {1, 12},
             {12, 1}, {30, 11}, {11, 30}, {45, 40}, {34, 70}, {140, 140}};

enum kind { DRAWN, RANK_ONE, ZERO, HUGE_ELEMENTS, TINY_ELEMENTS, GRADED, SPARSE, KINDS };

static tg_tensor *matrices_of(enum kind kind, tg_dtype dtype, int64_t m, int64_t n)
{
    double far = dtype == TG_FLOAT64 ? 1e250 : 1e25;
    tg_tensor *a = drawn_tensor(dtype, TG_DIMS(m > 100 ? 1 : 3, m, kind == RANK_ONE ? 1 : n), -1, 1);
    a = tg_broadcast_to(a, TG_DIMS(tg_dim(a, 0), m, n));
    if (kind == GRADED)
        a = tg_mul(a, tg_exp(tg_scale(tg_range(dtype, (double)n, 0, -1), -log(far) / (double)n)));
    if (kind == SPARSE) a = tg_round(tg_scale(a, 0.52));
    return tg_scale(a, kind == ZERO ? 0 : kind == HUGE_ELEMENTS ? far : kind == TINY_ELEMENTS ? 1 / far : 1);
}

static void check_orthonormal(tg_tensor *columns)
{
    tg_tensor *products = times(flipped(columns), columns);
    int64_t k = tg_dim(columns, -1);
    ASSERT_WITHIN(products, tg_broadcast_to(tg_eye(TG_FLOAT64, k, k), tg_shape(products)),
                  rounding_of(tg_dtype_of(columns), tg_dim(columns, -2)));
}

static void check_signs_and_order(tg_tensor *columns, tg_tensor *ascending)
{
    ASSERT_COPY(tg_max(columns, TG_DIMS(-2)), tg_max(tg_abs(columns), TG_DIMS(-2)));
    const double *values = elements_of(ascending);
    for (int64_t i = 1; i < tg_size(ascending); i++)
        ck_assert(i % tg_dim(ascending, -1) == 0 || values[i - 1] <= values[i]);
}

static double bound_for(tg_tensor *a)
{
    return rounding_of(tg_dtype_of(a), tg_dim(a, -1) + tg_dim(a, -2)) * largest_in(a);
}

static void check_qr(tg_tensor *a)
{
    tg_tensor *q = NULL, *r = NULL;
    ASSERT_OK(tg_qr(a, &q, &r));
    check_orthonormal(q);
    ASSERT_COPY(tg_band_part(r, 0, -1), r);
    ASSERT_WITHIN(times(q, r), a, bound_for(a));
}

static tg_tensor *symmetric(tg_tensor *a) { return tg_add(a, flipped(a)); }

static void check_eigh(tg_tensor *a)
{
    a = symmetric(a);
    tg_tensor *values = NULL, *vectors = NULL;
    ASSERT_OK(tg_eigh(a, &values, &vectors));
    check_orthonormal(vectors);
    check_signs_and_order(vectors, values);
    ASSERT_WITHIN(times(times(vectors, tg_diagonal_matrix(values)), flipped(vectors)), a, bound_for(a));
    ASSERT_WITHIN(tg_eigenvalues(a), values, bound_for(a));
}

static void check_svd(tg_tensor *a)
{
    tg_tensor *u = NULL, *s = NULL, *vt = NULL;
    ASSERT_OK(tg_svd(a, &u, &s, &vt));
    check_orthonormal(u);
    check_orthonormal(flipped(vt));
    check_signs_and_order(u, tg_neg(s));
    ASSERT_COPY(tg_abs(s), s);
    ASSERT_WITHIN(times(times(u, tg_diagonal_matrix(s)), vt), a, bound_for(a));
    ASSERT_WITHIN(tg_singular_values(a), s, bound_for(a));
}

/* Each case is a process, which has not yet looked for OpenBLAS. */
START_TEST(the_parts_multiply_out)
{
    struct size size = sizes[_i / 2];
    if (_i % 2) tgi_openblas_file = "libabsent.so";
    for (int i = 0; i < 2 * (size.m > 100 ? 1 : KINDS); i++) {
        tg_dtype dtype = i % 2 ? TG_FLOAT64 : TG_FLOAT32;
        check_qr(matrices_of(i / 2, dtype, size.m, size.n));
        check_svd(matrices_of(i / 2, dtype, size.m, size.n));
        check_eigh(matrices_of(i / 2, dtype, size.n, size.n));
    }
}
END_TEST

START_TEST(values_that_differ_only_by_rounding_converge)
{
    tg_tensor *noise = drawn_tensor(TG_FLOAT64, TG_DIMS(200, 18, 14), -1e-15, 1e-15);
    check_svd(tg_add(tg_eye(TG_FLOAT64, 18, 14), noise));
    check_eigh(tg_add(tg_eye(TG_FLOAT64, 14, 14), tg_slice(noise, TG_DIMS(0, 0, 0), TG_DIMS(-1, 14, -1))));
}
END_TEST

/* The matrix of second differences has the eigenvalues 2 - 2 cos(j pi / (n + 1)). A reflection keeps them,
 * and fills it. */
START_TEST(our_own_code_finds_known_values)
{
    enum { SIDE = 150 };
    tgi_openblas_file = "libabsent.so";
    tg_dtype dtype = _i ? TG_FLOAT64 : TG_FLOAT32;
    tg_tensor *one = tg_eye(TG_FLOAT64, SIDE, SIDE), *v = drawn_tensor(TG_FLOAT64, TG_DIMS(SIDE, 1), -1, 1);
    tg_tensor *a = tg_sub(tg_scale(one, 3), tg_band_part(tg_ones_like(one), 1, 1));
    tg_tensor *mirror = tg_sub(one, tg_div(tg_scale(times(v, flipped(v)), 2), times(flipped(v), v)));
    a = tg_cast(times(times(mirror, a), mirror), dtype);
    tg_tensor *values =
        tg_linear(tg_cos(tg_scale(tg_range(TG_FLOAT64, 1, SIDE + 1, 1), M_PI / (SIDE + 1))), -2, 2);
    ASSERT_WITHIN(wide(tg_eigenvalues(a)), values, 4 * rounding_of(dtype, 4));
    ASSERT_WITHIN(wide(tg_singular_values(a)), tg_reverse(values, TG_DIMS(0)), 4 * rounding_of(dtype, 4));
    ck_assert_ptr_null(tgi_lapack(dtype));
}
END_TEST

/* Orthogonal columns, whose lengths are the singular values. */
START_TEST(small_singular_values_keep_their_digits)
{
    tg_tensor *a = TENSOR_OF(TG_FLOAT64, TG_DIMS(3, 3), 1, 2, 2, 2, 1, -2, 2, -2, 1);
    ASSERT_CLOSE(tg_singular_values(tg_mul(a, LIST_OF(TG_FLOAT64, 1, 1e-20, 1e-40))), 1e-14, 0, 3, 3e-20,
                 3e-40);
    ASSERT_CLOSE(tg_singular_values(tg_mul(a, LIST_OF(TG_FLOAT64, 1e-40, 1, 1e-20))), 1e-14, 0, 3, 3e-20,
                 3e-40);
}
END_TEST

enum method { QR, EIGH, SVD, METHODS };

/* All of a method's results in one row. */
static tg_tensor *results_of(tg_tensor *a, enum method method)
{
    tg_tensor *parts[3] = {0};
    if (method == QR) tg_qr(a, parts, parts + 1);
    if (method == EIGH) tg_eigh(tg_maximum(a, flipped(a)), parts, parts + 1);
    if (method == SVD) tg_svd(a, parts, parts + 1, parts + 2);
    int count = method == SVD ? 3 : 2;
    for (int i = 0; i < count; i++) parts[i] = tg_reshape(parts[i], TG_DIMS(parts[i] ? tg_size(parts[i]) : 0));
    return tg_concat(parts, count, 0);
}

static tg_tensor *bent(tg_tensor *const *xs, void *method)
{
    return tg_sin(results_of(xs[0], *(enum method *)method));
}

static tg_tensor *slopes_of_bent(tg_tensor *const *xs, void *method)
{
    tg_tape_begin();
    return backward_by(bent(xs, method), xs[0]);
}

static const struct use {
    enum method method;
    tg_dims shape;
} uses[] = {{QR, DIMS_OF(2, 3, 3)},   {QR, DIMS_OF(4, 2)},   {QR, DIMS_OF(2, 2, 4)},  {QR, DIMS_OF(9, 2)},
            {EIGH, DIMS_OF(2, 3, 3)}, {EIGH, DIMS_OF(9, 9)}, {SVD, DIMS_OF(2, 3, 3)}, {SVD, DIMS_OF(2, 4, 2)},
            {SVD, DIMS_OF(2, 4)},     {SVD, DIMS_OF(2, 9)}};

START_TEST(gradients_match_differences_to_third_order)
{
    enum method method = uses[_i].method;
    tg_tensor *a = drawn_tensor(TG_FLOAT64, uses[_i].shape, -2, 2);
    ASSERT_OK(tg_check_gradients(bent, &method, &a, 1, 2, 1e-6, NULL));
    ASSERT_OK(tg_check_gradients(slopes_of_bent, &method, &a, 1, 2, 1e-6, NULL));
}
END_TEST

START_TEST(halves_are_computed_in_float32)
{
    tg_tensor *a = drawn_tensor(TG_BFLOAT16, uses[_i].shape, -2, 2);
    ASSERT_COPY(results_of(a, uses[_i].method),
                tg_cast(results_of(tg_cast(a, TG_FLOAT32), uses[_i].method), TG_BFLOAT16));
}
END_TEST

/* The trace is the sum of the eigenvalues, and here of the singular values too. */
START_TEST(equal_values_have_a_gradient_if_their_vectors_go_unused)
{
    tg_tensor *a = tg_eye(TG_FLOAT32, 3, 3), *values = NULL, *unused[2];
    tg_tape_begin();
    ASSERT_OK(_i ? tg_svd(a, unused, &values, unused + 1) : tg_eigh(a, &values, unused));
    ASSERT_COPY(backward_by(values, a), a);
}
END_TEST

START_TEST(a_matrix_that_is_not_finite_gives_nan_in_silence_and_spares_the_rest)
{
    int64_t n = _i % 2 ? 40 : 3;
    FILE *output = tmpfile();
    ck_assert(dup2(fileno(output), STDOUT_FILENO) >= 0 && dup2(fileno(output), STDERR_FILENO) >= 0);
    tg_tensor *good = drawn_tensor(TG_FLOAT32, TG_DIMS(n, n), -1, 1);
    tg_tensor *bad =
        tg_where(tg_equal(good, tg_max(good, TG_ALL_AXES)), tg_scalar(_i / 2 ? NAN : INFINITY), good);
    for (enum method method = QR; method < METHODS; method++)
        ASSERT_EXACTLY(tg_all(tg_is_nan(results_of(bad, method)), TG_ALL_AXES), 1);
    tg_tensor *values = tg_singular_values(tg_stack((tg_tensor *[]){bad, good}, 2, 0));
    ASSERT_EXACTLY(tg_any(tg_is_nan(values), TG_DIMS(1)), 1, 0);
    fflush(NULL);
    ck_assert_int_eq(lseek(fileno(output), 0, SEEK_END), 0);
    fclose(output);
}
END_TEST

START_TEST(empty_matrices_are_valid_and_other_shapes_are_not)
{
    tg_tensor *u = NULL, *s = NULL, *vt = NULL, *empty = tg_zeros(TG_FLOAT32, TG_DIMS(2, 20, 0));
    tg_tape_begin();
    ASSERT_OK(tg_svd(empty, &u, &s, &vt));
    ASSERT_COPY(backward_by(u, empty), empty);
    ASSERT_SHAPE(s, TG_FLOAT32, TG_DIMS(2, 0));
    ASSERT_SHAPE(vt, TG_FLOAT32, TG_DIMS(2, 0, 0));
    ASSERT_FAILS_WITH(tg_eigh(empty, &s, &u), TG_ERROR_SHAPE, "eigh: the shape must be [..., n, n]");
    ck_assert(!s && !u);
    ASSERT_FAILS_WITH(tg_qr(TG_VECTOR(1), &u, &s), TG_ERROR_SHAPE, "qr: the shape must be [..., m, n]");
    int64_t side = HAS_WIDE_POINTERS ? 33000 : 11000;
    ASSERT_SHAPE(tg_eigenvalues(tg_zeros(TG_FLOAT32, TG_DIMS(0, side, side))), TG_FLOAT32, TG_DIMS(0, side));
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_loop_test(cases, the_parts_multiply_out, 0, 2 * COUNT(sizes));
    tcase_add_loop_test(cases, our_own_code_finds_known_values, 0, 2);
    tcase_add_test(cases, values_that_differ_only_by_rounding_converge);
    tcase_add_test(cases, small_singular_values_keep_their_digits);
    ADD_FOR_ROWS(gradients_match_differences_to_third_order, uses);
    ADD_FOR_ROWS(halves_are_computed_in_float32, uses);
    tcase_add_loop_test(cases, equal_values_have_a_gradient_if_their_vectors_go_unused, 0, 2);
    tcase_add_loop_test(cases, a_matrix_that_is_not_finite_gives_nan_in_silence_and_spares_the_rest, 0, 4);
    tcase_add_test(cases, empty_matrices_are_valid_and_other_shapes_are_not);
}
