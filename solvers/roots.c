/* Newton's method, damped by Deuflhard's test, which no scaling of the equations changes: a step helps if the
 * one that would follow it, with the same Jacobian, is shorter. */
#include <math.h>

#include "solvers/solver.h"

#define LEAST_SHARE 1e-18
enum { MOST_HALVINGS = 64 };

struct newton {
    struct closure *f;
    double tolerance;
    tg_tensor *z, *jacobian, *step, *is_small; /* of the iteration at hand */
};

/* ---- The search for the share of the step to take. Its contraction is the next step's length over this one's.
 * ---- */

enum { SHARE, CONTRACTION, SEARCH_CARRY };

static tg_tensor *moved(const struct newton *self, tg_tensor *share)
{
    return tg_sub(self->z, tg_mul(share, self->step));
}

static tg_tensor *helps(const struct newton *self, tg_tensor *const *search)
{
    return tg_less(search[CONTRACTION],
                   tg_where(self->is_small, tg_scalar(1), tg_shift(tg_scale(search[SHARE], -0.25), 1)));
}

static tg_tensor *searches_on(tg_tensor *const *search, void *context)
{
    const struct newton *self = context;
    tg_tensor *moves = tg_any(tg_not_equal(moved(self, search[SHARE]), self->z), TG_ALL_AXES);
    tg_tensor *can_go_on = tg_logical_and(tg_greater(search[SHARE], tg_scalar(LEAST_SHARE)),
                                          tg_logical_or(moves, tg_greater(search[SHARE], tg_scalar(1))));
    return tg_logical_and(tg_logical_not(helps(self, search)), can_go_on);
}

static tg_status halve(tg_tensor *const *search, tg_tensor **next, void *context)
{
    const struct newton *self = context;
    next[SHARE] = tg_scale(search[SHARE], 0.5);
    tg_tensor *next_step = tgi_solve_or_nan(self->jacobian, apply(self->f, moved(self, next[SHARE])));
    next[CONTRACTION] = tg_div(norm(next_step), norm(self->step));
    return tg_error();
}

/* ---- The iteration ---- */

static tg_status newton_iteration(tg_tensor *const *carry, tg_tensor **next, void *context)
{
    struct newton *self = context;
    double tolerance = self->tolerance;
    tg_tensor *z = self->z = carry[Z], *residual = NULL;
    if (tg_jacobians(tgi_apply, self->f, &z, 1, &residual, &self->jacobian)) return tg_error();
    tg_tensor *step = self->step = tgi_solve_or_nan(self->jacobian, residual);
    self->is_small = is_within(step, z, tolerance, 1);
    tg_tensor *is_exact = tg_equal(next[RESIDUAL_NORM] = norm(residual), tg_scalar(0));

    tg_tensor *search[SEARCH_CARRY] = {tg_where(is_exact, tg_scalar(0), number_like(z, 2)),
                                       number_like(z, (double)NAN)};
    if (tg_while(searches_on, halve, self, search, SEARCH_CARRY, MOST_HALVINGS)) return tg_error();
    next[Z] = tg_where(helps(self, search), moved(self, search[SHARE]), z);

    /* A small step alone proves nothing where the function is steep. It contracts by less than 1 / e towards a
     * root of any multiplicity, and by more away from a pole. If no share of it helps, it is only rounding. */
    tg_tensor *converges =
        tg_logical_and(is_within(step, z, tolerance, tolerance), tg_less(search[CONTRACTION], tg_scalar(0.35)));
    tg_tensor *is_rounding =
        tg_logical_and(self->is_small, tg_greater_equal(search[CONTRACTION], tg_scalar(1)));
    tg_tensor *verdict = verdict_if(helps(self, search), GOES_ON, verdict_of(HAS_STALLED));
    verdict = verdict_if(tg_logical_or(converges, is_rounding), IS_SOLVED, verdict);
    verdict = tg_where(all_finite(step), verdict, verdict_of(IS_SINGULAR));
    verdict = tg_where(tg_logical_and(all_finite(residual), all_finite(self->jacobian)), verdict,
                       verdict_of(MEETS_NAN));
    next[VERDICT] = verdict_if(is_exact, IS_SOLVED, verdict);
    return tg_error();
}

static tg_tensor *residual_at(struct closure *f, tg_tensor *z, UNUSED tg_tensor *guess) { return apply(f, z); }

static tg_tensor *root_adjoint(struct closure *f, tg_tensor *z, tg_tensor *dz,
                               UNUSED const tg_solver_options *options)
{
    tg_tensor *jacobian = NULL;
    tg_jacobians(tgi_apply, f, &z, 1, NULL, &jacobian);
    return tgi_solve_adjoint(tg_transpose(jacobian, TG_ALL_AXES), dz);
}

static tg_tensor *find_root(struct closure *f, tg_tensor *const *guess, const void *settings)
{
    static const struct equation equation = {residual_at, root_adjoint};
    const tg_solver_options *options = settings;
    tg_tensor *carry[OWN_CARRY] = {[Z] = *guess};
    tg_tape_pause();
    tgi_iterate(newton_iteration, &(struct newton){f, options->tolerance}, carry, OWN_CARRY, options->limit);
    tg_tape_resume();
    return tgi_implicit(&equation, f, tgi_solution_in(carry), *guess, options);
}

tg_tensor *tg_find_root(tg_unary_function *residual, void *context, tg_tensor *guess,
                        const tg_solver_options *options)
{
    struct task task = {__func__, "residual", "guess", .context = context, .x = guess, .result = SAME_SIZE};
    return tgi_solve_equation(task, residual, find_root, options, 100, 0);
}
