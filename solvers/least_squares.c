/* Levenberg-Marquardt in Moré's form: the damping keeps the step within a radius of trust, for unknowns that
 * are scaled by the largest norms that the Jacobian's columns have had. The normal equations square the
 * Jacobian's condition, so they are always in float64.
 *
 * The sum tells z to only half of its digits. So when no step lowers it any more, the fit polishes: it goes on
 * while steps lower the gradient. */
#include <math.h>

#include "solvers/solver.h"

#define LEAST_GAIN 1e-4
#define RIDGE (16 * DBL_EPSILON) /* keeps the normal equations regular */
enum {
    MOST_TRIALS = 100,
    MOST_POLISHES = 100 /* along a level valley, rounding would lead them on for ever */
};

/* A radius of 0 is yet to be chosen. */
enum { RADIUS = OWN_CARRY, SCALES, POLISHES, FIT_CARRY };

struct fit {
    struct closure *f;
    double tolerance;
    /* Of the iteration at hand: */
    tg_tensor *z, *residuals, *columns, *scales, *polishes;
    tg_tensor *normal, *gradient, *gauss_newton; /* for half the sum, by the scaled unknowns */
    tg_tensor *radius;                           /* of the trial at hand */
    tg_tensor *reach; /* how far the residuals would move if z moved by its own size */
    tg_tensor *sway;  /* and how far the sum would */
};

static inline tg_tensor *wide(tg_tensor *x) { return tg_cast(x, TG_FLOAT64); }

static tg_tensor *half_sum(tg_tensor *z, void *f)
{
    tg_tensor *residuals = apply(f, z);
    return tg_scale(dot(residuals, residuals), 0.5);
}

static tg_tensor *moved(const struct fit *self, tg_tensor *step)
{
    return tg_cast(tg_sub(wide(self->z), tg_div(step, self->scales)), tg_dtype_of(self->z));
}

/* ---- The search for a step that gains. The gain is the sum's fall, over what a linear fit would have. ---- */

/* The search for a damping has the first three. */
enum { TRIALS, DAMPING, STEP, TRUSTED, GAIN, SEARCH_CARRY };

static tg_tensor *damped_solve(const struct fit *self, tg_tensor *damping, tg_tensor *b)
{
    int64_t n = tg_size(self->z);
    return tgi_solve_or_nan(tg_add(self->normal, tg_mul(damping, tg_eye(TG_FLOAT64, n, n))), b);
}

static tg_tensor *has_trials_left(tg_tensor *const *search)
{
    return tg_less(search[TRIALS], tg_scalar(MOST_TRIALS));
}

static tg_tensor *is_too_long(tg_tensor *const *search, void *context)
{
    const struct fit *self = context;
    return tg_logical_and(tg_greater(norm(search[STEP]), tg_scale(self->radius, 1.1)), has_trials_left(search));
}

/* Newton's method on 1 / |step|, which is nearly linear in the damping. */
static tg_status damp(tg_tensor *const *search, tg_tensor **next, void *context)
{
    const struct fit *self = context;
    tg_tensor *length = norm(search[STEP]), *direction = tg_div(search[STEP], length);
    tg_tensor *excess = tg_shift(tg_div(length, self->radius), -1);
    next[TRIALS] = plus_one(search[TRIALS]);
    next[DAMPING] =
        tg_add(search[DAMPING], tg_div(excess, dot(direction, damped_solve(self, search[DAMPING], direction))));
    return status_of(next[STEP] = damped_solve(self, next[DAMPING], self->gradient));
}

/* The same as the sum's fall, but from the gradients at both ends; 0 unless the gradient falls too. */
static tg_tensor *fine_fall(const struct fit *self, tg_tensor *step, tg_tensor *z)
{
    tg_tensor *gradient =
        tg_div(wide(tg_value_and_grad(half_sum, self->f, z, TG_NO_TENSOR, NULL)), self->scales);
    tg_tensor *falls = tg_less(dot(gradient, tgi_solve_or_nan(self->normal, gradient)),
                               tg_scale(dot(self->gradient, self->gauss_newton), 0.99));
    return tg_where(falls, dot(step, tg_add(self->gradient, gradient)), tg_scalar(0));
}

static tg_status try_step(tg_tensor *const *search, tg_tensor **next, void *context)
{
    struct fit *self = context;
    self->radius = search[TRUSTED];
    next[TRIALS] = number_like(search[TRIALS], 0), next[DAMPING] = search[DAMPING], next[STEP] = search[STEP];
    if (tg_while(is_too_long, damp, self, next, STEP + 1, MOST_TRIALS)) return tg_error();
    tg_tensor *step = next[STEP], *z = moved(self, step), *residuals = wide(apply(self->f, z));
    tg_tensor *fall = dot(tg_sub(self->residuals, residuals), tg_add(self->residuals, residuals));
    tg_tensor *is_level = tg_less(tg_abs(fall), tg_scale(self->sway, sqrt(self->tolerance)));
    fall = tg_where(self->polishes, tg_where(is_level, fine_fall(self, step, z), tg_scalar(0)), fall);
    tg_tensor *gain = next[GAIN] = tg_div(fall, dot(step, tg_add(self->gradient, tg_mul(next[DAMPING], step))));

    tg_tensor *radius = tg_where(tg_greater(gain, tg_scalar(0.25)), search[TRUSTED], tg_scale(norm(step), 0.4));
    next[TRUSTED] =
        tg_where(tg_greater(gain, tg_scalar(0.75)), tg_maximum(radius, tg_scale(norm(step), 2)), radius);
    next[TRIALS] = plus_one(search[TRIALS]);
    return tg_error();
}

static tg_tensor *gains(tg_tensor *const *search) { return tg_greater(search[GAIN], tg_scalar(LEAST_GAIN)); }

static tg_tensor *searches_on(tg_tensor *const *search, void *context)
{
    const struct fit *self = context;
    tg_tensor *matters = tg_greater(norm(tg_mul(search[STEP], tg_div(self->columns, self->scales))),
                                    tg_scale(self->reach, self->tolerance));
    tg_tensor *is_worth_it = tg_logical_and(matters, has_trials_left(search));
    return tg_logical_or(tg_equal(search[TRIALS], tg_scalar(0)),
                         tg_logical_and(is_worth_it, tg_logical_not(gains(search))));
}

/* ---- The iteration ---- */

static tg_status linearize(struct fit *self, tg_tensor *const *carry, tg_tensor **next)
{
    tg_tensor *residuals = NULL, *jacobian = NULL;
    if (tg_jacobians(tgi_apply, self->f, &carry[Z], 1, &residuals, &jacobian)) return tg_error();
    self->z = carry[Z], self->polishes = tg_greater(carry[POLISHES], tg_scalar(0)),
    self->residuals = wide(residuals);
    next[SCALES] = tg_maximum(carry[SCALES], self->columns = tg_norm(wide(jacobian), TG_DIMS(0)));
    self->scales = tg_where(tg_equal(next[SCALES], tg_scalar(0)), tg_scalar(1), next[SCALES]);
    tg_tensor *scaled = tg_div(wide(jacobian), self->scales),
              *diagonal = tg_square(tg_div(self->columns, self->scales));
    tg_tensor *ridge = tg_where(tg_equal(diagonal, tg_scalar(0)), tg_scalar(1), tg_scale(diagonal, RIDGE));
    self->normal = tg_add(tg_matmul_with(scaled, scaled, true, false), tg_diagonal_matrix(ridge));
    self->gauss_newton = tgi_solve_or_nan(self->normal, self->gradient = tg_matmul(self->residuals, scaled));
    tg_tensor *size = wide(next[RESIDUAL_NORM] = norm(residuals));
    self->reach = norm(tg_mul(self->columns, wide(self->z)));
    self->sway = tg_mul(size, tg_add(size, self->reach));
    return tg_error();
}

/* Whether the gradient is within the tolerance, for residuals of that norm. A column may have vanished at the
 * minimum, but its old scale must not hide a slope along which z could still move by its own size. */
static tg_tensor *is_flat(const struct fit *self, tg_tensor *size)
{
    tg_tensor *scales =
        tg_minimum(self->scales, tg_maximum(self->columns, tg_div(size, tg_abs(wide(self->z)))));
    tg_tensor *gradient = tg_mul(self->gradient, tg_div(self->scales, scales));
    return tg_less_equal(dot(gradient, gradient), tg_scale(self->sway, self->tolerance));
}

static tg_status fit_iteration(tg_tensor *const *carry, tg_tensor **next, void *context)
{
    struct fit *self = context;
    if (linearize(self, carry, next)) return tg_error();
    tg_tensor *z = wide(self->z), *zero = tg_zeros(TG_FLOAT64, TG_NO_DIMS), *size = wide(next[RESIDUAL_NORM]);
    /* The first step stops short of 0, where many models end. */
    tg_tensor *first_radius = tg_maximum(tg_scale(norm(tg_mul(self->scales, z)), 0.75), tg_scale(size, 0.01));
    tg_tensor *search[SEARCH_CARRY] = {zero, zero, self->gauss_newton,
                                       tg_where(tg_equal(carry[RADIUS], zero), first_radius, carry[RADIUS]),
                                       zero};
    if (tg_while(searches_on, try_step, self, search, SEARCH_CARRY, MOST_TRIALS)) return tg_error();
    next[Z] = tg_where(gains(search), moved(self, search[STEP]), self->z);
    next[RADIUS] = tg_where(gains(search), search[TRUSTED], zero);
    next[POLISHES] =
        tg_where(tg_logical_or(self->polishes, tg_logical_not(gains(search))), plus_one(carry[POLISHES]), zero);

    tg_tensor *undamped = tg_div(self->gauss_newton, self->scales);
    double rounding = 16 * epsilon_of(tg_dtype_of(self->z));
    tg_tensor *verdict = verdict_if(
        tg_logical_or(is_flat(self, size), is_within(undamped, z, self->tolerance, rounding / self->tolerance)),
        IS_SOLVED, verdict_of(HAS_STALLED));
    tg_tensor *stays = is_within(tg_sub(next[Z], self->z), self->z, self->tolerance, self->tolerance);
    stays = tg_logical_or(stays, tg_greater(next[POLISHES], tg_scalar(MOST_POLISHES)));
    verdict = verdict_if(tg_logical_not(tg_logical_and(self->polishes, stays)), GOES_ON, verdict);
    verdict = verdict_if(is_within(undamped, z, self->tolerance, self->tolerance), IS_SOLVED, verdict);
    verdict = tg_where(tg_is_finite(self->sway), verdict, verdict_of(MEETS_NAN));
    next[VERDICT] = verdict_if(tg_equal(size, zero), IS_SOLVED, verdict);
    return tg_error();
}

/* ---- A fit is a root of the gradient. Its adjoint takes the whole Hessian, as large residuals need. ---- */

static tg_tensor *gradient_at(struct closure *f, tg_tensor *z, UNUSED tg_tensor *guess)
{
    return tg_value_and_grad(half_sum, f, z, TG_NO_TENSOR, NULL);
}

static tg_tensor *fit_adjoint(struct closure *f, tg_tensor *z, tg_tensor *dz,
                              UNUSED const tg_solver_options *options)
{
    return tgi_solve_adjoint(tg_hessian(half_sum, f, z), dz);
}

static tg_tensor *least_squares(struct closure *f, tg_tensor *const *guess, const void *settings)
{
    static const struct equation equation = {gradient_at, fit_adjoint};
    const tg_solver_options *options = settings;
    tg_tensor *carry[FIT_CARRY] = {[Z] = *guess,
                                   tg_zeros(TG_FLOAT64, TG_NO_DIMS),
                                   tg_zeros(TG_FLOAT64, tg_shape(*guess)),
                                   tg_zeros(TG_FLOAT64, TG_NO_DIMS)};
    tg_tape_pause();
    tgi_iterate(fit_iteration, &(struct fit){f, options->tolerance}, carry, FIT_CARRY, options->limit);
    tg_tape_resume();
    return tgi_implicit(&equation, f, tgi_solution_in(carry), *guess, options);
}

tg_tensor *tg_least_squares(tg_unary_function *residuals, void *context, tg_tensor *guess,
                            const tg_solver_options *options)
{
    struct task task = {__func__, "residuals", "guess", .context = context, .x = guess, .result = ANY_SHAPE};
    return tgi_solve_equation(task, residuals, least_squares, options, 1000, 0);
}
