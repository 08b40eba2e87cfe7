/* Gradients through solvers. bench/peers/solvers.py has their twins. */
#include "bench/bench.h"

#define ODE_TOLERANCE 3e-8 /* the gradient then errs by 2.8e-7 of its norm, and JAX's by 3.1e-7 */
#define LINEAR_TOLERANCE 1e-8

enum { PARAMETERS, GIVEN, TIMES, TIME_COUNT = 21, SIDE = 64 };

static tg_tensor *growth(tg_tensor *const *at, void *k)
{
    tg_tensor *prey = tg_at(at[1], 0), *predators = tg_at(at[1], 1);
    return tg_stack((tg_tensor *[]){tg_mul(prey, tg_sub(tg_at(k, 0), tg_mul(tg_at(k, 1), predators))),
                                    tg_mul(predators, tg_sub(tg_mul(tg_at(k, 3), prey), tg_at(k, 2)))},
                    2, 0);
}

static tg_tensor *lotka_volterra(tg_tensor *const *inputs)
{
    tg_ode_options options = {.relative_tolerance = ODE_TOLERANCE, .absolute_tolerance = ODE_TOLERANCE};
    return tg_solve_ode(growth, inputs[PARAMETERS], inputs[GIVEN], inputs[TIMES], &options);
}

/* The five-point Laplacian with zeros around the grid, and an absorption at each point. */
static tg_tensor *diffusion(tg_tensor *u, void *absorption)
{
    static const int64_t neighbours[][2] = {{0, 1}, {2, 1}, {1, 0}, {1, 2}};
    tg_tensor *padded = tg_pad(u, TG_DIMS(1, 1), TG_DIMS(1, 1), 0), *sum = tg_mul(tg_shift(absorption, 4), u);
    for (int i = 0; i < COUNT(neighbours); i++)
        sum = tg_sub(sum, tg_slice(padded, TG_DIMS(neighbours[i][0], neighbours[i][1]), tg_shape(u)));
    return sum;
}

static tg_tensor *conjugate_gradient(tg_tensor *const *inputs)
{
    return tg_conjugate_gradient(diffusion, inputs[PARAMETERS], inputs[GIVEN],
                                 &(tg_solver_options){.tolerance = LINEAR_TOLERANCE});
}

struct problem {
    const char *name, *twin;
    tg_tensor *(*solve)(tg_tensor *const *inputs);
};

static tg_status gradient_of_squares(tg_tensor *const *inputs, tg_tensor **gradient, void *problem)
{
    tg_tape_begin();
    tg_tensor *loss = tg_sum(tg_square(((const struct problem *)problem)->solve(inputs)), TG_ALL_AXES);
    return tg_backward(loss, TG_NO_TENSOR, &inputs[PARAMETERS], 1, gradient);
}

static void measure_problem(struct problem problem, tg_tensor *const *inputs, int count)
{
    struct tensors tensors = {0};
    for (int i = 0; i < count; i++) add_tensor(&tensors, "plain", inputs[i]);
    if (is_wanted(problem.name))
        measure_with_compiled((struct row){problem.name, NULL, problem.twin, .tensors = &tensors,
                                           .step = gradient_of_squares, .context = &problem},
                              count, 1);
}

void bench_solvers(void)
{
    tg_scope_begin();
    tg_tensor *ode[] = {tg_from_doubles(TG_DIMS(4), (double[]){1.5, 1, 3, 1}), tg_ones(TG_FLOAT64, TG_DIMS(2)),
                        tg_linspace(TG_FLOAT64, 0, 10, TIME_COUNT)};
    measure_problem((struct problem){"solvers/lotka_volterra", "lotka_volterra", lotka_volterra}, ode,
                    COUNT(ode));
    tg_tensor *grid[] = {random_tensor(TG_FLOAT64, TG_DIMS(SIDE, SIDE), 0, 0.01),
                         random_tensor(TG_FLOAT64, TG_DIMS(SIDE, SIDE), -1, 1)};
    measure_problem((struct problem){"solvers/conjugate_gradient", "conjugate_gradient", conjugate_gradient},
                    grid, COUNT(grid));
    tg_scope_end();
}
