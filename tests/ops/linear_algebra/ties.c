/* Gradients through decompositions whose vectors were a free choice, held against differences. */
#include "tests/ops/linear_algebra/residuals.h"

struct parts {
    tg_tensor *left, *values, *right;
};

static struct parts eigh_of(tg_tensor *a)
{
    struct parts p = {0};
    tg_eigh(tg_scale(tg_add(a, flipped(a)), 0.5), &p.values, &p.left);
    p.right = flipped(p.left);
    return p;
}

static struct parts svd_of(tg_tensor *a)
{
    struct parts p = {0};
    tg_svd(a, &p.left, &p.values, &p.right);
    return p;
}

static struct parts qr_of(tg_tensor *a)
{
    struct parts p = {0};
    tg_qr(a, &p.left, &p.right);
    return p;
}

static tg_tensor *columns(tg_tensor *x, int64_t first, int64_t count)
{
    return tg_slice(x, TG_DIMS(0, first), TG_DIMS(-1, count));
}

static tg_tensor *projector(tg_tensor *vectors) { return tg_matmul(vectors, flipped(vectors)); }
static tg_tensor *with_values(struct parts p, tg_tensor *values)
{
    return tg_matmul(tg_mul(p.left, values), p.right);
}
static tg_tensor *total(tg_tensor *x) { return tg_sum(x, TG_ALL_AXES); }

#define USE(name, result) \
    static tg_tensor *name(struct parts p) { return result; }

USE(product, p.values ? with_values(p, p.values) : tg_matmul(p.left, p.right))
USE(root, with_values(p, tg_sqrt(p.values)))
USE(logarithm, with_values(p, tg_log(tg_scale(p.values, 0.25))))
USE(polar, tg_matmul(p.left, p.right))
USE(squares, total(tg_square(p.values)))
USE(trace_of_root, total(tg_diagonal(root(p))))
USE(first_vector, projector(columns(p.left, 0, 1)))
USE(first_two, projector(columns(p.left, 0, 2)))
USE(last_vector, projector(columns(p.left, 2, 1)))
USE(last_pair, tg_mul(last_vector(p), tg_rows(p.values, 2, 1)))
USE(first_triple, tg_matmul(tg_mul(columns(p.left, 0, 1), tg_rows(p.values, 0, 1)), tg_rows(p.right, 0, 1)))
USE(vector_and_squares, tg_add(last_vector(p), squares(p)))
USE(gram, projector(flipped(p.right)))
USE(first_column, tg_matmul(columns(p.left, 0, 1), tg_rows(p.right, 0, 1)))
USE(all_vectors, p.left)

static const struct loss {
    struct parts (*decompose)(tg_tensor *a);
    tg_tensor *(*use)(struct parts p);
    int64_t m, n;
    double diagonal[3];
    bool is_finite;
    const char *why;
} losses[] = {
    {eigh_of, root, 3, 3, {4, 4, 4}, false, "a function of the matrix"},
    {eigh_of, root, 3, 3, {4, 4, 9}, false, "with only two values equal"},
    {eigh_of, first_vector, 3, 3, {4, 4, 9}, false, "it follows the choice"},
    {eigh_of, squares, 3, 3, {4, 4, 4}, true, "values alone"},
    {eigh_of, trace_of_root, 3, 3, {4, 4, 9}, true, "the vectors cancel"},
    {eigh_of, last_vector, 3, 3, {4, 4, 9}, true, "a vector outside the tie"},
    {eigh_of, last_pair, 3, 3, {0, 0, 9}, true, "with its value"},
    {eigh_of, vector_and_squares, 3, 3, {4, 4, 9}, true, "with all values"},
    {eigh_of, first_two, 3, 3, {4, 4, 9}, true, "the tie's whole span"},
    {eigh_of, logarithm, 3, 3, {4, 4, 4}, false, "0 at the tie"},
    {eigh_of, product, 3, 3, {0, 0, 0}, false, "the identity, at 0"},
    {svd_of, product, 3, 3, {4, 4, 1}, false, "equal values"},
    {svd_of, product, 3, 3, {4, 0, 0}, false, "two zeros"},
    {svd_of, product, 4, 3, {4, 2, 0}, false, "a zero, whose u can leave the span"},
    {svd_of, product, 3, 4, {4, 2, 0}, false, "or whose v can"},
    {svd_of, polar, 4, 3, {4, 2, 0}, false, "it follows the choice"},
    {svd_of, product, 3, 3, {4, 2, 0}, true, "one zero leaves a square matrix no choice"},
    {svd_of, polar, 4, 3, {4, 4, 4}, true, "u and v turn together"},
    {svd_of, squares, 4, 3, {4, 0, 0}, true, "values alone"},
    {svd_of, first_triple, 4, 3, {4, 0, 0}, true, "the best matrix of rank 1"},
    {svd_of, first_triple, 3, 4, {4, 1, 1}, true, "likewise, before equal values"},
    {qr_of, product, 4, 3, {4, 2, 0}, false, "a last column that depends on the others"},
    {qr_of, product, 3, 4, {4, 0, 0}, false, "a middle one"},
    {qr_of, all_vectors, 4, 3, {4, 2, 0}, false, "it follows the choice"},
    {qr_of, product, 3, 3, {4, 2, 0}, true, "the last column of a square matrix has no choice"},
    {qr_of, first_vector, 4, 3, {4, 0, 0}, true, "a vector before the tie"},
    {qr_of, first_column, 3, 4, {4, 0, 0}, true, "with its row of r"},
    {qr_of, gram, 4, 3, {4, 0, 0}, true, "r^T r is a^T a"},
};

static tg_tensor *mirror(int64_t n)
{
    tg_tensor *v = tg_reshape(tg_cos(tg_range(TG_FLOAT64, 1, (double)n + 1, 1)), TG_DIMS(n, 1));
    return tg_sub(tg_eye(TG_FLOAT64, n, n), tg_div(tg_scale(projector(v), 2), total(tg_square(v))));
}

/* Once it is turned, its ties hold only up to rounding. */
static tg_tensor *matrix_for(const struct loss *loss, bool is_turned)
{
    tg_tensor *a = tg_diagonal_matrix(tg_from_doubles(TG_DIMS(3), loss->diagonal));
    a = tg_pad(a, TG_DIMS(0, 0), TG_DIMS(loss->m - 3, loss->n - 3), 0);
    return is_turned ? times(times(mirror(loss->m), a), mirror(loss->n)) : a;
}

struct weighted {
    const struct loss *loss;
    double step; /* from one weight to the next */
};

static tg_tensor *loss_at(tg_tensor *a, void *context)
{
    const struct weighted *w = context;
    tg_tensor *y = w->loss->use(w->loss->decompose(a));
    ck_assert_msg(y, "%s", tg_error_message());
    tg_tensor *angles = tg_scale(tg_range(tg_dtype_of(y), 0, (double)tg_size(y), 1), w->step);
    return total(tg_mul(y, tg_reshape(tg_cos(angles), tg_shape(y))));
}

/* The losses are smooth, though their parts are not. */
static double slope_along(tg_tensor *direction, tg_tensor *a, struct weighted *w)
{
    tg_tensor *step = tg_scale(direction, 1e-5);
    return (tg_item(loss_at(tg_add(a, step), w)) - tg_item(loss_at(tg_sub(a, step), w))) / 2e-5;
}

START_TEST(a_gradient_is_right_or_nan)
{
    const struct loss *loss = &losses[_i];
    for (int i = 0; i < 8; i++) {
        tg_dtype dtype = i & 1 ? TG_FLOAT64 : TG_FLOAT32;
        struct weighted w = {loss, i & 2 ? 0.7 : 0};
        tg_tensor *exact = matrix_for(loss, i & 4), *a = tg_cast(exact, dtype);
        tg_tensor *direction = drawn_tensor(TG_FLOAT64, tg_shape(a), -1, 1);
        double expected = slope_along(direction, exact, &w),
               bound = (i & 1 ? 1e-7 : 1e-4) * (1 + fabs(expected));
        tg_tape_begin();
        double reverse = tg_item(total(tg_mul(wide(backward_by(loss_at(a, &w), a)), direction)));
        double forward = tg_item(tg_jacobian_vector_product(loss_at, &w, a, tg_cast(direction, dtype)));
        ASSERT_OK(tg_error());
        ck_assert_msg(fabs(reverse - expected) <= bound || (!loss->is_finite && isnan(reverse)),
                      "%s, way %d: %g is not %g", loss->why, i, reverse, expected);
        ck_assert_msg(fabs(forward - expected) <= bound || !isfinite(forward),
                      "%s, way %d, forward: %g is not %g", loss->why, i, forward, expected);
    }
}
END_TEST

/* The squares of the values add up to those of the elements, whose Hessian is twice the identity. */
START_TEST(a_second_order_is_right_or_nan)
{
    struct loss loss = {_i % 2 ? svd_of : eigh_of, squares, 3, 3, {4, 4, _i / 2 ? 4 : 0}};
    tg_tensor *direction = symmetric_part(drawn_tensor(TG_FLOAT64, TG_DIMS(3, 3), -1, 1));
    for (int is_turned = 0; is_turned < 2; is_turned++) {
        tg_tensor *found = tg_hessian_vector_product(loss_at, &(struct weighted){&loss},
                                                     matrix_for(&loss, is_turned), direction);
        tg_tensor *expected = tg_scale(direction, 2);
        ASSERT_WITHIN(tg_where(tg_is_finite(found), found, expected), expected, 1e-12);
    }
}
END_TEST

/* The slope of the root between the values 4 and 4.001 is one over the sum of their roots. */
START_TEST(values_that_are_close_are_no_tie_and_a_tie_spares_its_batch)
{
    tg_tensor *a = TENSOR_OF(TG_FLOAT64, TG_DIMS(2, 2, 2), 4, 0, 0, 4, 4, 0, 0, 4.001);
    tg_tape_begin();
    struct parts p = eigh_of(a);
    double between = 1 / (2 + sqrt(4.001));
    ASSERT_CLOSE(backward_by(with_values(p, tg_expand_dims(tg_sqrt(p.values), 1)), a), 1e-10, 0, NAN, NAN, NAN,
                 NAN, 0.25, between, between, 0.5 / sqrt(4.001));
}
END_TEST

static tg_tensor *squared_values(tg_tensor *t, void *offset)
{
    tg_tensor *a = tg_add(tg_scale(tg_eye(TG_FLOAT64, 2, 2), *(double *)offset),
                          tg_mul(t, TENSOR_OF(TG_FLOAT64, TG_DIMS(2, 2), 0, 1, 1, 0)));
    return tg_sum(tg_square(*(double *)offset > 1 ? tg_singular_values(a) : tg_eigenvalues(a)), TG_ALL_AXES);
}

/* The loss is 2 t^2 and a constant. */
START_TEST(the_curvature_of_values_is_right_or_nan)
{
    double offset = _i;
    ASSERT_NEAR(tg_hessian(squared_values, &offset, LIST_OF(TG_FLOAT64, 0.25)), 4);
    ASSERT_EXACTLY(tg_jacobian(squared_values, &offset, LIST_OF(TG_FLOAT64, 0)), 0);
    ASSERT_EXACTLY(tg_hessian(squared_values, &offset, LIST_OF(TG_FLOAT64, 0)), NAN);
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_loop_test(cases, the_curvature_of_values_is_right_or_nan, 0, 3);
    ADD_FOR_ROWS(a_gradient_is_right_or_nan, losses);
    tcase_add_loop_test(cases, a_second_order_is_right_or_nan, 0, 4);
    tcase_add_test(cases, values_that_are_close_are_no_tie_and_a_tie_spares_its_batch);
}
