/* Hestenes and Stiefel's conjugate gradients. They run on b scaled to norm 1, so that no square overflows or
 * vanishes. */
#include <math.h>

#include "solvers/solver.h"

/* The stretch is the largest Rayleigh quotient so far, and so near the map's norm. */
enum { RESIDUAL = OWN_CARRY, DIRECTION, SQUARED_NORM, STRETCH, CONJUGATE_CARRY };

struct system {
    struct closure *multiply;
    double tolerance;
};

static tg_status conjugate_iteration(tg_tensor *const *carry, tg_tensor **next, void *context)
{
    const struct system *self = context;
    tg_tensor *p = carry[DIRECTION], *ap = apply(self->multiply, p), *curvature = dot(p, ap);
    tg_tensor *alpha = tg_div_no_nan(carry[SQUARED_NORM], curvature);
    tg_tensor *r = next[RESIDUAL] = tg_sub(carry[RESIDUAL], tg_mul(alpha, ap));
    next[RESIDUAL_NORM] = tg_sqrt(next[SQUARED_NORM] = dot(r, r));
    next[DIRECTION] = tg_add(r, tg_mul(tg_div(next[SQUARED_NORM], carry[SQUARED_NORM]), p));
    next[Z] = tg_add(carry[Z], tg_mul(alpha, p));
    next[STRETCH] = tg_maximum(carry[STRETCH], tg_div_no_nan(tg_scalar(1), alpha));

    tg_tensor *verdict = verdict_if(tg_less_equal(next[RESIDUAL_NORM], tg_scalar(self->tolerance)), IS_SOLVED,
                                    verdict_of(GOES_ON));
    tg_tensor *is_indefinite =
        tg_logical_and(tg_less_equal(curvature, tg_scalar(0)), tg_greater(carry[SQUARED_NORM], tg_scalar(0)));
    verdict = verdict_if(is_indefinite, IS_INDEFINITE, verdict);
    next[VERDICT] =
        tg_where(tg_is_finite(tg_add(curvature, next[SQUARED_NORM])), verdict, verdict_of(MEETS_NAN));
    return tg_error();
}

/* The iteration trusts the map to be linear, and the gradient trusts it to be symmetric. Two products show that
 * it is, as far as rounding lets them. */
static void confirm(const struct system *self, tg_tensor *b, tg_tensor **carry)
{
    tg_tensor *z = carry[Z], *az = apply(self->multiply, z), *ab = apply(self->multiply, b);
    double rounding = pow(epsilon_of(tg_dtype_of(b)), 0.75);
    tg_tensor *allowed = tg_shift(tg_scale(tg_mul(carry[STRETCH], norm(z)), rounding), 2 * self->tolerance);
    tg_tensor *is_solved = tg_equal(carry[VERDICT], verdict_of(IS_SOLVED));
    tg_tensor *is_off = tg_logical_not(tg_less_equal(carry[RESIDUAL_NORM] = norm(tg_sub(b, az)), allowed));
    tg_tensor *is_asymmetric = tg_greater(tg_abs(tg_sub(dot(b, az), dot(z, ab))), allowed);
    tg_tensor *verdict = verdict_if(is_asymmetric, IS_ASYMMETRIC, carry[VERDICT]);
    carry[VERDICT] = verdict_if(tg_logical_and(is_solved, is_off), IS_NOT_LINEAR, verdict);
}

static tg_tensor *residual_at(struct closure *multiply, tg_tensor *z, tg_tensor *b)
{
    return tg_sub(b, apply(multiply, z));
}

static equation_solver conjugate_gradient;

static tg_tensor *solve_again(struct closure *multiply, UNUSED tg_tensor *z, tg_tensor *dz,
                              const tg_solver_options *options)
{
    return conjugate_gradient(multiply, &dz, options);
}

static tg_tensor *conjugate_gradient(struct closure *multiply, tg_tensor *const *b, const void *settings)
{
    static const struct equation equation = {residual_at, solve_again};
    const tg_solver_options *options = settings;
    struct system self = {multiply, options->tolerance};
    tg_tape_pause();
    tg_tensor *size = norm(*b), *unit = tg_div_no_nan(*b, size);
    tg_tensor *carry[CONJUGATE_CARRY] = {
        [Z] = tg_zeros_like(unit), unit, unit, dot(unit, unit), number_like(unit, 0)};
    if (tgi_iterate(conjugate_iteration, &self, carry, CONJUGATE_CARRY, options->limit) == TG_OK)
        confirm(&self, unit, carry);
    carry[RESIDUAL_NORM] = tg_mul(size, carry[RESIDUAL_NORM]);
    tg_tensor *z = tg_mul(size, tgi_solution_in(carry));
    tg_tape_resume();
    return tgi_implicit(&equation, multiply, z, *b, options);
}

tg_tensor *tg_conjugate_gradient(tg_unary_function *multiply, void *context, tg_tensor *b,
                                 const tg_solver_options *options)
{
    struct task task = {__func__, "multiply", "b", .context = context, .x = b, .result = SAME_SHAPE};
    return tgi_solve_equation(task, multiply, conjugate_gradient, options, 100, 10);
}
