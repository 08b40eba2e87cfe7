/* A roundabout way to 1 / a, for a float64 scalar a, through each solver and through solvers in solvers. */
#ifndef TAPEGRAD_TESTS_SOLVERS_PROBLEMS_H
#define TAPEGRAD_TESTS_SOLVERS_PROBLEMS_H

#include "tests/solvers/shorthand.h"

/* y = 1 / (1 + (a - 1) t) */
static tg_tensor *falling(tg_tensor *const *at, void *a)
{
    return tg_neg(tg_mul(tg_shift(a, -1), tg_square(at[1])));
}

static tg_tensor *by_method(tg_tensor *a, tg_ode_method method)
{
    tg_ode_options options = {method, 1e-10, .step = method == TG_ODE_RUNGE_KUTTA ? 0.005 : 0, .limit = 1000};
    return tg_at(tg_solve_ode(falling, a, number(1), DOUBLES(0, 1), &options), 1);
}

static tg_tensor *by_dormand_prince(tg_tensor *a) { return by_method(a, TG_ODE_DORMAND_PRINCE); }
static tg_tensor *by_rosenbrock(tg_tensor *a) { return by_method(a, TG_ODE_ROSENBROCK); }
static tg_tensor *by_runge_kutta(tg_tensor *a) { return by_method(a, TG_ODE_RUNGE_KUTTA); }

static tg_tensor *log_of_product(tg_tensor *z, void *a) { return tg_log(tg_mul(z, a)); }
static tg_tensor *by_root(tg_tensor *a) { return tg_find_root(log_of_product, a, number(1), NULL); }

static tg_tensor *between_two(tg_tensor *z, void *a) { return tg_sub(log_of_product(z, a), DOUBLES(-2, 2)); }
static tg_tensor *by_fit(tg_tensor *a) { return tg_least_squares(between_two, a, number(1), NULL); }

static tg_tensor *stretched(tg_tensor *z, void *a) { return tg_mul(tg_mul(z, a), DOUBLES(1, 2)); }
static tg_tensor *by_conjugate_gradient(tg_tensor *a)
{
    return tg_at(tg_conjugate_gradient(stretched, a, DOUBLES(1, 5), NULL), 0);
}

static tg_tensor *missed_end(tg_tensor *z, void *a) { return tg_sub(by_dormand_prince(z), a); }
static tg_tensor *by_shooting(tg_tensor *a) { return tg_least_squares(missed_end, a, number(1), NULL); }

static tg_tensor *slope_by_root(UNUSED tg_tensor *const *at, void *a) { return by_root(a); }
static tg_tensor *by_root_in_slope(tg_tensor *a)
{
    return tg_at(tg_solve_ode(slope_by_root, a, number(0), DOUBLES(0, 1), &(tg_ode_options){.limit = 20}), 1);
}

static const struct way {
    tg_tensor *(*reciprocal)(tg_tensor *a);
} ways[] = {{by_dormand_prince},     {by_rosenbrock}, {by_runge_kutta},  {by_root}, {by_fit},
            {by_conjugate_gradient}, {by_shooting},   {by_root_in_slope}};

enum { PLAIN_WAYS = 6 }; /* those with one solver */

/* A step whose context is a way. */
static tg_status value_and_slope(tg_tensor *const *a, tg_tensor **outputs, void *way)
{
    tg_tape_begin();
    outputs[0] = ((const struct way *)way)->reciprocal(*a);
    return tg_backward(outputs[0], TG_NO_TENSOR, a, 1, &outputs[1]);
}

#endif
