/* Roots, least squares and conjugate gradients. */
#include "tests/solvers/shorthand.h"

/* ---- Roots ---- */

static tg_tensor *cube_less(tg_tensor *z, void *a) { return tg_sub(tg_mul(z, tg_square(z)), a); }

START_TEST(a_root_has_gradients_of_every_order)
{
    tg_tensor *a = number(27), *guess = number(1);
    tg_tape_begin();
    tg_tensor *y = tg_find_root(cube_less, a, guess, NULL);
    ASSERT_EXACTLY(gradient_by(y, guess), 0);
    double expected = 3;
    for (int order = 0; order < 5; order++, y = gradient_by(y, a)) {
        ASSERT_CLOSE(y, 1e-13, 0, expected);
        expected *= (1.0 / 3 - order) / 27;
    }
    tg_tape_end();
    ASSERT_NEAR(tg_find_root(cube_less, TG_VECTOR(8, -1), TG_VECTOR(1, -5), NULL), 2, -1);
}
END_TEST

static tg_tensor *arc(tg_tensor *z, UNUSED void *context) { return tg_atan(tg_shift(z, -1)); }
static tg_tensor *logarithm(tg_tensor *z, UNUSED void *context) { return tg_log(z); }
static tg_tensor *exponential(tg_tensor *z, void *a) { return tg_sub(tg_exp(z), a); }
static tg_tensor *square_less(tg_tensor *z, void *a) { return tg_sub(tg_square(z), a); }
static tg_tensor *root_less(tg_tensor *z, void *a) { return tg_sub(tg_sqrt(z), a); }
static tg_tensor *rounded(tg_tensor *z, UNUSED void *context)
{
    return tg_shift(tg_scale(tg_shift(z, 0.1), 3), -0.3);
}

static tg_tensor *pole(tg_tensor *z, UNUSED void *context)
{
    return tg_shift(tg_reciprocal(tg_shift(z, -1)), -1);
}
static tg_tensor *steep(tg_tensor *z, void *scale) { return tg_shift(tg_exp(tg_div(z, scale)), -10); }
static tg_tensor *narrow_valley(tg_tensor *z, void *scale) { return tg_shift(tg_square(tg_div(z, scale)), 1); }

static const struct root {
    tg_unary_function *residual;
    double a, guess, root, error;
    const char *why;
} roots[] = {
    {arc, 0, 20, 1, 1e-15, "whole steps run away"},
    {logarithm, 0, 50, 1, 1e-15, "a whole step meets a NaN"},
    {logarithm, 0, 1e-25, 1, 1e-15, "steps are tiny far from the root"},
    {exponential, 1, -30, 0, 1e-15, "a whole step overflows"},
    {square_less, 1e-30, 1, 1e-15, 1e-25, "the root is far below the tolerance"},
    {square_less, 0, 1, 0, 1e-15, "the root is double"},
    {square_less, 0, 0, 0, 0, "the guess is a root with a singular Jacobian"},
    {rounded, 0, 1, 0, 1e-15, "rounding keeps the residual from 0"},
    {pole, 0, 1 + 1e-12, 2, 1e-14, "steps are tiny beside a pole"},
    {steep, 1e-12, 0, 2.302585092994046e-12, 1e-22, "a tiny step overshoots"},
};

START_TEST(hard_roots_are_found)
{
    const struct root *row = &roots[_i];
    tg_tensor *z = tg_find_root(row->residual, number(row->a), number(row->guess), NULL);
    ASSERT_FOR(wrong_values(z, &row->root, 1, 0, row->error), "%s", row->why);
}
END_TEST

static tg_tensor *linear(tg_tensor *z, void *a) { return tg_matmul(a, z); }
static tg_tensor *affine(tg_tensor *z, void *a) { return tg_sub(tg_matmul(a, z), DOUBLES(1, 3)); }

static tg_tensor *square_of(double a, double b, double c, double d)
{
    return TENSOR_OF(TG_FLOAT64, TG_DIMS(2, 2), a, b, c, d);
}

START_TEST(the_adjoint_of_a_root_is_transposed)
{
    tg_tensor *a = square_of(1, 2, 0, 1);
    tg_tape_begin();
    tg_tensor *z = tg_find_root(affine, a, DOUBLES(0, 0), NULL);
    ASSERT_NEAR(z, -5, 3);
    ASSERT_NEAR(backward_by(z, a), 5, -3, -5, 3); /* -(a^-T 1) z^T */
}
END_TEST

START_TEST(no_root_is_an_error)
{
    ASSERT_NULL_WITH(
        tg_find_root(affine, square_of(1, 2, 2, 4), DOUBLES(0, 0), NULL), TG_ERROR_NUMERIC,
        "tg_find_root: the Jacobian is singular; stopped in iteration 1, at a residual of norm 3.16");
    ASSERT_NULL_WITH(tg_find_root(square_less, number(-1), number(0.3), NULL), TG_ERROR_NUMERIC, "singular");
    ASSERT_NULL_WITH(tg_find_root(exponential, number(0), number(0), NULL), TG_ERROR_NUMERIC,
                     "limit; stopped in iteration 100");
    ASSERT_NULL_WITH(tg_find_root(narrow_valley, number(1e-12), number(3e-12), NULL), TG_ERROR_NUMERIC,
                     "singular");
    tg_tensor *zero = number(0);
    tg_tape_begin();
    ASSERT_NULL_WITH(backward_by(tg_find_root(square_less, zero, number(0), NULL), zero), TG_ERROR_NUMERIC,
                     "the solution has no gradient");
    ASSERT_NULL_WITH(tg_find_root(logarithm, NULL, number(-1), NULL), TG_ERROR_NUMERIC, "a NaN");
    ASSERT_NULL_WITH(tg_find_root(root_less, number(1), number(0), NULL), TG_ERROR_NUMERIC, "an infinity");
    ASSERT_NULL_WITH(tg_find_root(root_less, DOUBLES(1, 2), number(1), NULL), TG_ERROR_SHAPE,
                     "'residual' must give the size of 'guess'");
}
END_TEST

/* ---- Least squares. The data, starts and certified values are from NIST's Statistical Reference Datasets.
 * ---- */

struct data {
    tg_tensor *(*model)(tg_tensor *b, tg_tensor *x);
    tg_tensor *x, *y;
};

static tg_tensor *misfit(tg_tensor *b, void *context)
{
    const struct data *data = context;
    return tg_sub(data->model(b, data->x), data->y);
}

static tg_tensor *saturation(tg_tensor *b, tg_tensor *x)
{
    return tg_neg(tg_mul(tg_at(b, 0), tg_expm1(tg_neg(tg_mul(tg_at(b, 1), x)))));
}
static tg_tensor *logistic(tg_tensor *b, tg_tensor *x)
{
    return tg_mul(tg_at(b, 0), tg_sigmoid(tg_sub(tg_mul(tg_at(b, 2), x), tg_at(b, 1))));
}
static tg_tensor *thermistor(tg_tensor *b, tg_tensor *x)
{
    return tg_mul(tg_at(b, 0), tg_exp(tg_div(tg_at(b, 1), tg_add(x, tg_at(b, 2)))));
}

static tg_tensor *rational(tg_tensor *b, tg_tensor *x)
{
    return tg_div(tg_mul(tg_at(b, 0), tg_mul(x, tg_add(x, tg_at(b, 1)))),
                  tg_add(tg_mul(x, tg_add(x, tg_at(b, 2))), tg_at(b, 3)));
}

static const struct regression {
    const char *name;
    tg_tensor *(*model)(tg_tensor *b, tg_tensor *x);
    int parameters, points;
    double starts[2][4], certified[4], x[16], y[16];
} regressions[] = {
    {"Misra1a",
     saturation,
     2,
     14,
     {{500, 1e-4}, {250, 5e-4}},
     {2.3894212918e2, 5.5015643181e-4},
     {77.6, 114.9, 141.1, 190.8, 239.9, 289.0, 332.8, 378.4, 434.8, 477.3, 536.8, 593.1, 689.1, 760.0},
     {10.07, 14.73, 17.94, 23.93, 29.61, 35.18, 40.02, 44.82, 50.76, 55.05, 61.01, 66.40, 75.47, 81.78}},
    {"BoxBOD",
     saturation,
     2,
     6,
     {{1, 1}, {100, 0.75}},
     {2.1380940889e2, 5.4723748542e-1},
     {1, 2, 3, 5, 7, 10},
     {109, 149, 149, 191, 213, 224}},
    {"Rat42",
     logistic,
     3,
     9,
     {{100, 1, 0.1}, {75, 2.5, 0.07}},
     {7.2462237576e1, 2.6180768402, 6.7359200066e-2},
     {9, 14, 21, 28, 42, 57, 63, 70, 79},
     {8.93, 10.8, 18.59, 22.33, 39.35, 56.11, 61.73, 64.62, 67.08}},
    {"MGH09",
     rational,
     4,
     11,
     {{25, 39, 41.5, 39}, {0.25, 0.39, 0.415, 0.39}},
     {1.9280693458e-1, 1.9128232873e-1, 1.2305650693e-1, 1.3606233068e-1},
     {4, 2, 1, 0.5, 0.25, 0.167, 0.125, 0.1, 0.0833, 0.0714, 0.0625},
     {0.1957, 0.1947, 0.1735, 0.16, 0.0844, 0.0627, 0.0456, 0.0342, 0.0323, 0.0235, 0.0246}},
    {"MGH10",
     thermistor,
     3,
     16,
     {{2, 400000, 25000}, {0.02, 4000, 250}},
     {5.6096364710e-3, 6.1813463463e3, 3.4522363462e2},
     {50, 55, 60, 65, 70, 75, 80, 85, 90, 95, 100, 105, 110, 115, 120, 125},
     {34780, 28610, 23650, 19630, 16370, 13720, 11540, 9744, 8261, 7030, 6005, 5147, 4427, 3820, 3307, 2872}},
};

START_TEST(fits_have_nists_certified_values)
{
    const struct regression *row = &regressions[_i / 3];
    tg_dtype dtype = _i % 3 == 2 ? TG_FLOAT32 : TG_FLOAT64;
    struct data data = {row->model, list_from(dtype, row->x, row->points),
                        list_from(dtype, row->y, row->points)};
    tg_tensor *b =
        tg_least_squares(misfit, &data, list_from(dtype, row->starts[_i % 3 > 0], row->parameters), NULL);
    ASSERT_FOR(wrong_values(b, row->certified, row->parameters, dtype == TG_FLOAT64 ? 1e-9 : 1e-3, 0),
               "%s, case %d", row->name, _i % 3);
}
END_TEST

/* Scaling the data scales the first parameter of each model, and leaves the others. */
START_TEST(the_gradients_of_nists_fits_follow_from_their_scaling)
{
    const struct regression *row = &regressions[_i];
    tg_tensor *scale = number(1), *start = list_from(TG_FLOAT64, row->starts[1], row->parameters);
    tg_tape_begin();
    struct data data = {row->model, list_from(TG_FLOAT64, row->x, row->points),
                        tg_mul(scale, list_from(TG_FLOAT64, row->y, row->points))};
    tg_tensor *b = tg_div(tg_least_squares(misfit, &data, start, NULL),
                          list_from(TG_FLOAT64, row->certified, row->parameters));
    for (int i = 0; i < row->parameters; i++) ASSERT_CLOSE(gradient_by(tg_at(b, i), scale), 0, 1e-6, i == 0);
    tg_tape_end();
}
END_TEST

static tg_tensor *off_the_circle(tg_tensor *angle, void *point)
{
    return tg_sub(STACK(tg_cos(angle), tg_sin(angle)), point);
}

/* The nearest angle is atan2(y, x). Without the residuals' curvature, its gradient would be 5 times as large.
 */
START_TEST(the_gradient_of_a_fit_is_right_with_large_residuals)
{
    tg_tensor *point = DOUBLES(3, 4);
    tg_tape_begin();
    tg_tensor *angle = tg_least_squares(off_the_circle, point, number(0), NULL),
              *gradient = gradient_by(angle, point);
    ASSERT_CLOSE(angle, 1e-9, 0, atan2(4, 3));
    ASSERT_CLOSE(gradient, 1e-9, 0, -4.0 / 25, 3.0 / 25);
    ASSERT_CLOSE(backward_by(tg_at(gradient, 0), point), 1e-8, 0, 24.0 / 625, 7.0 / 625);
}
END_TEST

static tg_tensor *walled(tg_tensor *z, void *wall) { return tg_where(tg_greater(z, wall), z, tg_scalar(NAN)); }

static tg_tensor *redundant(tg_tensor *p, UNUSED void *context)
{
    return tg_sub(tg_mul(tg_prod(p, TG_ALL_AXES), DOUBLES(0, 1, 2, 3, 4)), DOUBLES(2, -3, 5, 1, 9));
}

START_TEST(a_fit_may_be_singular_but_not_unfinished)
{
    tg_tensor *a = square_of(1, 2, 2, 4);
    ASSERT_CLOSE(tg_matmul(a, tg_least_squares(affine, a, DOUBLES(0, 0), NULL)), 1e-9, 0, 1.4, 2.8);
    ASSERT_CLOSE(tg_least_squares(affine, square_of(1, 0, 1, 0), DOUBLES(0, 7), NULL), 1e-9, 0, 2, 7);
    ASSERT_CLOSE(tg_least_squares(square_less, number(-1), number(2), NULL), 0, 1e-9, 0);
    ASSERT_CLOSE(tg_least_squares(rounded, NULL, number(1e-30), NULL), 0, 1e-15, 0);
    ASSERT_CLOSE(tg_least_squares(arc, NULL, number(1e-30), NULL), 1e-10, 0, 1);
    ASSERT_CLOSE(tg_least_squares(rounded, NULL, number(2), NULL), 0, 1e-15, 0);
    ASSERT_CLOSE(tg_prod(tg_least_squares(redundant, NULL, DOUBLES(1, 2), NULL), TG_ALL_AXES), 1e-9, 0,
                 46.0 / 30);
    for (int i = 0; i < 2; i++)
        ASSERT_NULL_WITH(tg_least_squares(walled, number(i ? 1e-12 : 1), number(i ? 2e-12 : 2), NULL),
                         TG_ERROR_NUMERIC, "tg_least_squares: no step comes closer");
    ASSERT_NULL_WITH(tg_least_squares(logarithm, NULL, number(-1), NULL), TG_ERROR_NUMERIC, "a NaN");
    ASSERT_NULL_WITH(tg_least_squares(arc, NULL, number(9), &(tg_solver_options){.limit = 2}), TG_ERROR_NUMERIC,
                     "limit; stopped in iteration 2");
}
END_TEST

/* ---- Conjugate gradients ---- */

static tg_tensor *screened_laplacian(tg_tensor *u, void *screening)
{
    tg_tensor *around =
        tg_add(tg_add(tg_roll(u, 1, 0), tg_roll(u, -1, 0)), tg_add(tg_roll(u, 1, 1), tg_roll(u, -1, 1)));
    return tg_sub(tg_mul(tg_shift(screening, 4), u), around);
}

/* The differences sum to 0, so the sum of u is that of b over the screening. */
START_TEST(conjugate_gradients_solve_on_a_grid)
{
    tg_dtype dtype = _i ? TG_FLOAT32 : TG_FLOAT64;
    double error = _i ? 2e-4 : 1e-9;
    tg_tensor *screening = tg_fill(dtype, TG_NO_DIMS, 0.125), *u = drawn_tensor(dtype, TG_DIMS(12, 17), 1, 2);
    tg_tensor *b = screened_laplacian(u, screening);
    double sum = tg_item(tg_sum(u, TG_ALL_AXES));
    tg_tape_begin();
    tg_tensor *z = tg_conjugate_gradient(screened_laplacian, screening, b, NULL),
              *slope = gradient_by(z, screening);
    ASSERT_NOTHING_WRONG(wrong_tensor(z, u, error, 0));
    ASSERT_NOTHING_WRONG(wrong_tensor(gradient_by(z, b), tg_fill(dtype, tg_shape(b), 8), error, 0));
    ASSERT_CLOSE(slope, error, 0, -8 * sum);
    ASSERT_CLOSE(backward_by(slope, screening), error, 0, 128 * sum);
}
END_TEST

START_TEST(conjugate_gradients_take_a_b_of_any_size)
{
    tg_tensor *a = tg_cast(square_of(2, 1, 1, 3), TG_FLOAT32);
    ASSERT_CLOSE(tg_conjugate_gradient(linear, a, TG_VECTOR(4e-30F, 7e-30F), NULL), 1e-5, 0, 1e-30, 2e-30);
    ASSERT_CLOSE(tg_conjugate_gradient(linear, a, TG_VECTOR(4e30F, 7e30F), NULL), 1e-5, 0, 1e30, 2e30);
    ASSERT_EXACTLY(tg_conjugate_gradient(linear, a, TG_VECTOR(0, 0), NULL), 0, 0);
}
END_TEST

START_TEST(a_map_that_does_not_suit_is_an_error)
{
    tg_tensor *b = DOUBLES(1, 2), *a = square_of(2, 1, 1, 3);
    ASSERT_NULL_WITH(tg_conjugate_gradient(linear, square_of(1, 2, 2, 1), b, NULL), TG_ERROR_NUMERIC,
                     "tg_conjugate_gradient: the map is not positive definite");
    ASSERT_NULL_WITH(tg_conjugate_gradient(linear, square_of(0, 0, 0, 0), b, NULL), TG_ERROR_NUMERIC,
                     "not positive definite");
    ASSERT_NULL_WITH(tg_conjugate_gradient(linear, square_of(2, 1.001, 1, 3), b, NULL), TG_ERROR_NUMERIC,
                     "not symmetric");
    ASSERT_NULL_WITH(tg_conjugate_gradient(cube_less, number(0), DOUBLES(1, 1), NULL), TG_ERROR_NUMERIC,
                     "not linear");
    ASSERT_NULL_WITH(tg_conjugate_gradient(linear, a, DOUBLES(1, NAN), NULL), TG_ERROR_NUMERIC, "a NaN");
    ASSERT_NULL_WITH(tg_conjugate_gradient(linear, a, b, &(tg_solver_options){.limit = 1}), TG_ERROR_NUMERIC,
                     "limit; stopped in iteration 1, at a residual of norm 0.12");
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, a_root_has_gradients_of_every_order);
    ADD_FOR_ROWS(hard_roots_are_found, roots);
    tcase_add_test(cases, the_adjoint_of_a_root_is_transposed);
    tcase_add_test(cases, no_root_is_an_error);
    tcase_add_loop_test(cases, fits_have_nists_certified_values, 0, 3 * COUNT(regressions));
    ADD_FOR_ROWS(the_gradients_of_nists_fits_follow_from_their_scaling, regressions);
    tcase_add_test(cases, the_gradient_of_a_fit_is_right_with_large_residuals);
    tcase_add_test(cases, a_fit_may_be_singular_but_not_unfinished);
    tcase_add_loop_test(cases, conjugate_gradients_solve_on_a_grid, 0, 2);
    tcase_add_test(cases, conjugate_gradients_take_a_b_of_any_size);
    tcase_add_test(cases, a_map_that_does_not_suit_is_an_error);
}
