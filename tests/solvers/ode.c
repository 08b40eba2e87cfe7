/* Values that have no closed form are SciPy's: DOP853 or Radau, at tolerances of 1e-10 or finer. */
#include <string.h>

#include "tests/solvers/shorthand.h"

static const tg_ode_options methods[] = {
    {TG_ODE_DORMAND_PRINCE}, {TG_ODE_ROSENBROCK}, {TG_ODE_RUNGE_KUTTA, .step = 0.02}};
static const tg_ode_options stiff = {TG_ODE_ROSENBROCK};

/* y = 1 / (c + t^2) */
static tg_tensor *bell(tg_tensor *const *at, UNUSED void *context)
{
    return tg_scale(tg_mul(at[0], tg_square(at[1])), -2);
}

static tg_tensor *bell_at(tg_tensor *times)
{
    return tg_reciprocal(tg_shift(tg_square(tg_cast(times, TG_FLOAT64)), 1));
}

static tg_tensor *solve_bell(tg_dtype dtype, tg_tensor *times, const tg_ode_options *options)
{
    return tg_solve_ode(bell, NULL, tg_cast(tg_at(bell_at(times), 0), dtype), times, options);
}

START_TEST(y_is_right_at_any_times)
{
    tg_tensor *lists[] = {tg_linspace(TG_FLOAT64, -2, 3, 1500),
                          tg_linspace(TG_FLOAT32, 2, -1, 7),
                          DOUBLES(0.5, 0.5, 1, 1, 1, 2, 2),
                          DOUBLES(2, 2),
                          DOUBLES(1),
                          LIST_OF(TG_INT32, 0, 4)};
    for (int i = 0; i < 2 * COUNT(lists); i++) {
        tg_dtype dtype = i % 2 ? TG_FLOAT32 : TG_FLOAT64;
        tg_tensor *times = lists[i / 2], *ys = solve_bell(dtype, times, &methods[_i]);
        ASSERT_SHAPE(ys, dtype, tg_shape(times));
        ASSERT_FOR(wrong_tensor(ys, bell_at(times), i % 2 ? 5e-4 : 1e-6, 0), "list %d", i / 2);
    }
}
END_TEST

START_TEST(a_large_y_is_right_too)
{
    tg_tensor *c = tg_linspace(TG_FLOAT64, 1, 2, 100), *times = tg_linspace(TG_FLOAT64, 0, 1, 300),
              *y0 = tg_reciprocal(c);
    tg_tensor *expected = tg_reciprocal(tg_add(c, tg_expand_dims(tg_square(times), 1)));
    tg_tape_begin();
    tg_tensor *ys = tg_solve_ode(bell, NULL, y0, times, &methods[_i]);
    ASSERT_NOTHING_WRONG(wrong_tensor(ys, expected, 1e-6, 0));
    tg_tensor *slopes = tg_sum(tg_square(tg_mul(c, expected)), TG_DIMS(0));
    ASSERT_NOTHING_WRONG(wrong_tensor(backward_by(ys, y0), slopes, 1e-6, 0));
}
END_TEST

/* With such loose tolerances, all steps are the longest. The times fall between them. */
START_TEST(each_method_has_its_order)
{
    tg_tensor *times = tg_linspace(TG_FLOAT64, 0.5, 2.5, 98);
    double errors[2];
    for (int i = 0; i < 2; i++) {
        tg_ode_options options = {methods[_i].method, 1e3, 1e3, i ? 1.0 / 64 : 1.0 / 32};
        errors[i] =
            tg_item(tg_norm(tg_sub(solve_bell(TG_FLOAT64, times, &options), bell_at(times)), TG_ALL_AXES));
    }
    ck_assert_double_eq_tol(log2(errors[0] / errors[1]), methods[_i].method == TG_ODE_DORMAND_PRINCE ? 5 : 4,
                            0.3);
}
END_TEST

static tg_tensor *lotka_volterra(tg_tensor *const *at, void *p)
{
    tg_tensor *prey = tg_at(at[1], 0), *predators = tg_at(at[1], 1);
    return STACK(tg_mul(prey, tg_sub(tg_at(p, 0), tg_mul(tg_at(p, 1), predators))),
                 tg_mul(predators, tg_sub(tg_mul(tg_at(p, 3), prey), tg_at(p, 2))));
}

START_TEST(lotka_volterra_and_its_gradient)
{
    tg_tensor *p = DOUBLES(1.3, 0.9, 1.8, 0.7);
    tg_tape_begin();
    tg_tensor *ys = tg_solve_ode(lotka_volterra, p, DOUBLES(4, 1), DOUBLES(0, 5, 12), &methods[_i]);
    ASSERT_CLOSE(ys, 2e-6, 0, 4, 1, 3.6347325744696, 2.2883098115852, 2.6300743623285, 0.689130037845);
    ASSERT_CLOSE(backward_by(ys, p), 1e-5, 0, 8.4756266611285, -3.1007739685111, 7.2858062302126,
                 -6.9063580540181);
}
END_TEST

static tg_tensor *van_der_pol(tg_tensor *const *at, void *mu)
{
    tg_tensor *x = tg_at(at[1], 0), *v = tg_at(at[1], 1);
    return STACK(v, tg_sub(tg_mul(tg_mul(mu, tg_linear(tg_square(x), -1, 1)), v), x));
}

START_TEST(van_der_pol_needs_the_stiff_method)
{
    tg_tensor *mu = number(1000), *y0 = DOUBLES(2, 0), *times = DOUBLES(0, 500, 1000, 2000);
    tg_tape_begin();
    tg_tensor *ys = tg_solve_ode(van_der_pol, mu, y0, times,
                                 &(tg_ode_options){TG_ODE_ROSENBROCK, 1e-7, 1e-9, .limit = 5000});
    ASSERT_CLOSE(ys, 1e-5, 0, 2, 0, 1.5967689510324, -1.0303911878704e-3, -1.8636462547852, 7.5354308654765e-4,
                 1.7061677321704, -8.9280970102491e-4);
    ASSERT_CLOSE(backward_by(tg_at(tg_at(ys, 1), 0), mu), 1e-6, 0, 5.1519448e-4);
    /* A jump multiplies the gradient's error by 1e5. */
    tg_tape_begin();
    ys = tg_solve_ode(van_der_pol, mu, y0, DOUBLES(0, 1000),
                      &(tg_ode_options){TG_ODE_ROSENBROCK, 1e-10, 1e-12, .limit = 50000});
    ASSERT_CLOSE(backward_by(tg_at(tg_at(ys, 1), 0), mu), 1e-4, 0, -7.53194269e-4);
    ck_assert_ptr_null(tg_solve_ode(van_der_pol, mu, y0, times, NULL));
    ck_assert_msg(strstr(tg_error_message(), "tg_solve_ode: stopped at t = 0."), "%s", tg_error_message());
    ASSERT_ERROR(TG_ERROR_NUMERIC, "TG_ODE_ROSENBROCK");
}
END_TEST

static tg_tensor *robertson(tg_tensor *const *at, void *rate)
{
    tg_tensor *y = at[1],
              *made = tg_sub(tg_mul(rate, tg_at(y, 0)), tg_scale(tg_mul(tg_at(y, 1), tg_at(y, 2)), 1e4));
    tg_tensor *used = tg_scale(tg_square(tg_at(y, 1)), 3e7);
    return STACK(tg_neg(made), tg_sub(made, used), used);
}

START_TEST(robertson_and_its_gradient)
{
    tg_tensor *rate = number(0.04);
    tg_tape_begin();
    tg_tensor *ys = tg_solve_ode(robertson, rate, DOUBLES(1, 0, 0), DOUBLES(0, 0.4, 40, 1e5), &stiff);
    ASSERT_CLOSE(ys, 1e-6, 1e-10, 1, 0, 0, 0.985172113861, 3.3863953789752e-5, 1.4794022185211e-2,
                 0.71582706871923, 9.1855347645633e-6, 0.284163745746, 1.78659211423e-2, 7.2747514685194e-8,
                 0.98213400611018);
    ASSERT_CLOSE(backward_by(tg_at(tg_at(ys, 2), 0), rate), 1e-6, 0, -4.24755877);
}
END_TEST

#define MOON 0.012277471

static tg_tensor *pull(tg_tensor *place, double centre, double mass)
{
    tg_tensor *away = tg_sub(place, DOUBLES(centre, 0));
    return tg_scale(tg_div(away, tg_pow(tg_norm(away, TG_ALL_AXES), tg_scalar(3))), -mass);
}

static tg_tensor *three_bodies(tg_tensor *const *at, UNUSED void *context)
{
    tg_tensor *place = tg_at(at[1], 0), *speed = tg_at(at[1], 1),
              *coriolis = tg_mul(tg_roll(speed, 1, 0), DOUBLES(2, -2));
    return STACK(speed, tg_add(tg_add(place, coriolis),
                               tg_add(pull(place, -MOON, 1 - MOON), pull(place, 1 - MOON, MOON))));
}

START_TEST(arenstorfs_orbit_closes)
{
    tg_tensor *y0 = TENSOR_OF(TG_FLOAT64, TG_DIMS(2, 2), 0.994, 0, 0, -2.00158510637908252);
    tg_ode_options options = {.relative_tolerance = 1e-11, .absolute_tolerance = 1e-11};
    tg_tensor *ys = tg_solve_ode(three_bodies, NULL, y0, DOUBLES(0, 17.0652165601579626), &options);
    ASSERT_NOTHING_WRONG(wrong_tensor(tg_at(ys, 1), y0, 0, 1e-6));
    tg_tape_begin();
    ys = tg_solve_ode(three_bodies, NULL, y0, DOUBLES(0, 5), &options);
    ASSERT_CLOSE(backward_by(tg_at(tg_reshape(ys, TG_DIMS(8)), 4), y0), 1e-6, 0, -859.483942129, 566.077247229,
                 -3.59042655454, 5.15644913904);
}
END_TEST

static tg_tensor *decay(tg_tensor *const *at, void *rate) { return tg_neg(tg_mul(rate, at[1])); }

START_TEST(gradients_reach_y0_and_the_times)
{
    tg_tensor *xs[] = {number(3), DOUBLES(1, 1, 1.5, 2), number(0.5)}, *gradients[3], *second = NULL;
    double a = exp(-0.25), b = exp(-0.5);
    tg_tape_begin();
    ASSERT_OK(
        tg_gradients(tg_solve_ode(decay, xs[2], xs[0], xs[1], &methods[_i]), TG_NO_TENSOR, xs, 3, gradients));
    ASSERT_CLOSE(gradients[0], 1e-7, 0, 2 + a + b);
    ASSERT_CLOSE(gradients[1], 1e-5, 0, 1.5 * (1 + a + b), -1.5, -1.5 * a, -1.5 * b);
    ASSERT_CLOSE(gradients[2], 1e-6, 0, -3 * (0.5 * a + b));
    ASSERT_CLOSE(second = gradient_by(gradients[2], xs[2]), 1e-5, 0, 3 * (0.25 * a + b));
    ASSERT_CLOSE(backward_by(second, xs[2]), 1e-3, 0, -3 * (0.125 * a + b));
}
END_TEST

/* y' = -k y, but through a product that is NaN for the negative y of a step that is too long. */
static tg_tensor *guarded_decay(tg_tensor *const *at, void *k)
{
    return tg_neg(tg_matmul(k, tg_square(tg_sqrt(at[1]))));
}

START_TEST(a_nan_that_a_shorter_step_cures_spoils_no_gradient)
{
    tg_tensor *k = TENSOR_OF(TG_FLOAT64, TG_DIMS(1, 1), 1);
    tg_tape_begin();
    tg_tensor *ys = tg_solve_ode(guarded_decay, k, DOUBLES(1), DOUBLES(0, 1, 100), &methods[_i]);
    ASSERT_CLOSE(ys, 1e-7, 1e-10, 1, exp(-1), 0);
    ASSERT_CLOSE(backward_by(ys, k), 1e-6, 0, -exp(-1));
}
END_TEST

START_TEST(a_stiff_stretch_that_the_limit_allows_is_solved)
{
    ASSERT_CLOSE(tg_solve_ode(decay, number(1), number(1), DOUBLES(0, 3000), NULL), 0, 1e-9, 1, 0);
}
END_TEST

/* y = cos t */
static tg_tensor *pulled(tg_tensor *const *at, void *k)
{
    tg_tensor *t = at[0], *y = at[1], *pull = k;
    return TG_MATH(-pull * (y - cos(t)) - sin(t), pull, y, t);
}

START_TEST(a_stiff_solution_is_right_between_the_steps)
{
    tg_tensor *times = tg_linspace(TG_FLOAT64, 0, 10, 101);
    for (int power = 2; power <= 10; power += 2)
        ASSERT_FOR(wrong_tensor(tg_solve_ode(pulled, number(pow(10, power)), number(1), times, &stiff),
                                tg_cos(times), 0, 1e-7),
                   "1e%d", power);
}
END_TEST

static tg_tensor *filling(tg_tensor *const *at, UNUSED void *context)
{
    return tg_linear(tg_sqrt(at[1]), -1, 1);
}
static tg_tensor *root_of_time(tg_tensor *const *at, UNUSED void *context) { return tg_sqrt(at[0]); }

/* The first has t = -2 (sqrt y + log(1 - sqrt y)). */
START_TEST(a_jacobian_may_be_infinite_at_the_start)
{
    tg_tensor *y0 = number(0);
    tg_tape_begin();
    ASSERT_CLOSE(tg_solve_ode(filling, NULL, y0, DOUBLES(0, 2 * log(2) - 1), &methods[_i]), 1e-6, 0, 0, 0.25);
    ASSERT_CLOSE(tg_solve_ode(root_of_time, NULL, y0, DOUBLES(0, 9), &methods[_i]), 1e-6, 0, 0, 18);
    tg_tape_end();
}
END_TEST

/* A pendulum at rest, beside a clock with a ripple whose size is 0. */
static tg_tensor *resting(tg_tensor *const *at, void *context)
{
    tg_tensor *t = at[0], *y = at[1], *k = context;
    return STACK(tg_at(y, 1), TG_MATH(-sin(y[0]), y), TG_MATH(1 + k * cos(5 * t), k, t));
}

START_TEST(gradients_are_right_where_y_shows_no_error)
{
    tg_tensor *xs[] = {DOUBLES(0, 0, 0), number(0)}, *gradients[2];
    tg_tape_begin();
    tg_tensor *y = tg_at(tg_solve_ode(resting, xs[1], xs[0], DOUBLES(0, 20), &methods[_i]), 1);
    ASSERT_OK(tg_backward(y, DOUBLES(1, 0, 1), xs, 2, gradients));
    ASSERT_CLOSE(gradients[0], 1e-4, 0, cos(20), sin(20), 1);
    ASSERT_CLOSE(gradients[1], 1e-4, 0, sin(100) / 5);
    tg_tape_begin();
    y = tg_at(tg_solve_ode(decay, number(1), xs[1], DOUBLES(0, 10), &methods[_i]), 1);
    ASSERT_CLOSE(backward_by(y, xs[1]), 0, 1e-7, exp(-10));
}
END_TEST

static tg_tensor *constant(UNUSED tg_tensor *const *at, UNUSED void *context) { return tg_scalar(0.1); }

START_TEST(a_slope_may_ignore_y_and_y_may_be_empty)
{
    ASSERT_CLOSE(tg_solve_ode(constant, NULL, number(1), DOUBLES(0, 2), &methods[_i]), 1e-14, 0, 1, 1.2);
    ASSERT_SHAPE(tg_solve_ode(bell, NULL, tg_zeros(TG_FLOAT32, TG_DIMS(0, 3)), DOUBLES(0, 2), &methods[_i]),
                 TG_FLOAT32, TG_DIMS(2, 0, 3));
}
END_TEST

START_TEST(float64_times_keep_their_digits_beside_a_float32_y)
{
    ASSERT_CLOSE(tg_solve_ode(decay, tg_scalar(1), tg_scalar(1), DOUBLES(1e9, 1e9 + 1), NULL), 1e-4, 0, 1,
                 exp(-1));
}
END_TEST

static tg_tensor *squared(tg_tensor *const *at, UNUSED void *context) { return tg_square(at[1]); }
static tg_tensor *ending(tg_tensor *const *at, UNUSED void *context)
{
    return tg_where(tg_less(at[0], tg_scalar(0.75)), at[1], tg_scalar(NAN));
}

START_TEST(a_failure_says_how_far_it_came)
{
    tg_ode_options options = methods[_i];
    ASSERT_NULL_WITH(tg_solve_ode(squared, NULL, number(0.8), DOUBLES(0, 2), &options), TG_ERROR_NUMERIC,
                     "at t = 1.2");
    ASSERT_NULL_WITH(tg_solve_ode(ending, NULL, number(1), DOUBLES(0, 2), &options), TG_ERROR_NUMERIC,
                     "at t = 0.7");
    ASSERT_NULL_WITH(tg_solve_ode(squared, NULL, number(NAN), DOUBLES(0, 2), &options), TG_ERROR_NUMERIC,
                     "a NaN");
    options.limit = 3;
    ASSERT_NULL_WITH(solve_bell(TG_FLOAT64, DOUBLES(0, 9), &options), TG_ERROR_NUMERIC,
                     "after 3 steps: the limit");
}
END_TEST

static tg_tensor *given(UNUSED tg_tensor *const *at, void *slope) { return slope; }
static tg_tensor *noisy(tg_tensor *const *at, void *generator)
{
    return tg_random_normal(generator, TG_FLOAT64, tg_shape(at[1]), 0, 1);
}
static tg_tensor *reading(tg_tensor *const *at, UNUSED void *context)
{
    return tg_scale(at[1], tg_item(at[0]));
}

START_TEST(mistakes_are_named)
{
    tg_tensor *y0 = DOUBLES(1, 2), *times = DOUBLES(0, 1);
    ASSERT_NULL_WITH(tg_solve_ode(squared, NULL, number(0.8), DOUBLES(0, 2), NULL), TG_ERROR_NUMERIC,
                     "blows up");
    ASSERT_NULL_WITH(tg_solve_ode(bell, NULL, y0, DOUBLES(0, 2, 1, 3), NULL), TG_ERROR_ARGUMENT,
                     "number 2 is 1 and the one before is 2");
    ASSERT_NULL_WITH(tg_solve_ode(bell, NULL, y0, DOUBLES(0, 2, 0), NULL), TG_ERROR_ARGUMENT,
                     "only rise or only fall");
    ASSERT_NULL_WITH(tg_solve_ode(bell, NULL, y0, DOUBLES(0, INFINITY), NULL), TG_ERROR_ARGUMENT,
                     "number 1 is inf");
    ASSERT_NULL_WITH(tg_solve_ode(bell, NULL, y0, number(1), NULL), TG_ERROR_SHAPE, "'times' must be a vector");
    ASSERT_NULL_WITH(
        tg_solve_ode(bell, NULL, tg_ones(TG_FLOAT32, TG_DIMS(1, 1, 1, 1, 1, 1, 1, 1)), times, NULL),
        TG_ERROR_SHAPE, "a further axis");
    ASSERT_NULL_WITH(tg_solve_ode(bell, NULL, tg_cast(y0, TG_FLOAT16), times, NULL), TG_ERROR_DTYPE, "'y0'");
    ASSERT_NULL_WITH(tg_solve_ode(given, DOUBLES(1), y0, times, NULL), TG_ERROR_SHAPE,
                     "'slope' must give the shape of 'y0'");
    ASSERT_NULL_WITH(tg_solve_ode(given, TG_VECTOR(1, 2), y0, times, NULL), TG_ERROR_DTYPE,
                     "is float64[2], but gives float32[2]");
    ASSERT_NULL_WITH(tg_solve_ode(bell, NULL, y0, times, &(tg_ode_options){TG_ODE_RUNGE_KUTTA}),
                     TG_ERROR_ARGUMENT, "needs 'step'");
    ASSERT_NULL_WITH(tg_solve_ode(reading, NULL, y0, times, NULL), TG_ERROR_ARGUMENT, "cannot read elements");
    tg_generator *generator = tg_generator_new(1);
    ASSERT_NULL_WITH(tg_solve_ode(noisy, generator, y0, times, NULL), TG_ERROR_ARGUMENT, "may not draw");
    tg_generator_free(generator);
}
END_TEST

void add_tests(TCase *cases)
{
    ADD_FOR_ROWS(y_is_right_at_any_times, methods);
    ADD_FOR_ROWS(a_large_y_is_right_too, methods);
    ADD_FOR_ROWS(each_method_has_its_order, methods);
    ADD_FOR_ROWS(lotka_volterra_and_its_gradient, methods);
    tcase_add_test(cases, van_der_pol_needs_the_stiff_method);
    tcase_add_test(cases, robertson_and_its_gradient);
    tcase_add_test(cases, arenstorfs_orbit_closes);
    ADD_FOR_ROWS(gradients_reach_y0_and_the_times, methods);
    tcase_add_loop_test(cases, a_nan_that_a_shorter_step_cures_spoils_no_gradient, 0, 2);
    tcase_add_test(cases, a_stiff_stretch_that_the_limit_allows_is_solved);
    tcase_add_test(cases, a_stiff_solution_is_right_between_the_steps);
    tcase_add_loop_test(cases, a_jacobian_may_be_infinite_at_the_start, 0, 2);
    ADD_FOR_ROWS(gradients_are_right_where_y_shows_no_error, methods);
    ADD_FOR_ROWS(a_slope_may_ignore_y_and_y_may_be_empty, methods);
    tcase_add_test(cases, float64_times_keep_their_digits_beside_a_float32_y);
    ADD_FOR_ROWS(a_failure_says_how_far_it_came, methods);
    tcase_add_test(cases, mistakes_are_named);
}
