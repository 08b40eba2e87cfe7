/* What the solvers share. Inside one, the unknowns and the function's results are vectors. */
#ifndef TAPEGRAD_SOLVERS_SOLVER_H
#define TAPEGRAD_SOLVERS_SOLVER_H

#include "ops/linear_algebra/solving.h"
#include "program/control/closure.h"

/* ---- The user's function ---- */

enum result_kind { ANY_SHAPE, SAME_SIZE, SAME_SHAPE };

struct task {
    const char *who, *function_name, *x_name;
    tg_function *f; /* whose last argument is shaped like x */
    void *context;
    tg_tensor *x;
    enum result_kind result;
};

/* x as a vector, if it and the function will do. */
tg_tensor *tgi_unknowns_of(const struct task *task);

/* Runs the algorithm on the function of vectors. Its arguments are like these. */
tg_tensor *tgi_solve_task(struct task *task, struct algorithm algorithm, tg_tensor *const *like, int count);

/* Fails unless an option is finite and not negative. */
tg_status tgi_check_option(double value, const char *who, const char *name);

static inline tg_tensor *apply(struct closure *f, tg_tensor *z) { return tgi_apply(&z, f); }

/* ---- Equations ---- */

/* An algorithm's `run`, whose input is x and whose settings are tg_solver_options. */
typedef tg_tensor *equation_solver(struct closure *f, tg_tensor *const *x, const void *options);

/* A public function: the task's f is the unary one, and the default limit grows by so much for each unknown. */
tg_tensor *tgi_solve_equation(struct task task, tg_unary_function *f, equation_solver *solver,
                              const tg_solver_options *options, int64_t limit, int64_t limit_for_each);

enum verdict {
    GOES_ON,
    IS_SOLVED,
    MEETS_NAN,
    IS_SINGULAR,
    HAS_STALLED,
    IS_INDEFINITE,
    IS_ASYMMETRIC,
    IS_NOT_LINEAR
};

/* How an iteration's carry starts. The first two are float64, so that they fuse with the rest. */
enum { VERDICT, ITERATIONS, RESIDUAL_NORM, Z, OWN_CARRY };

/* Repeats the iteration until a verdict or the limit, and counts for it. Sets the carry before Z itself. */
tg_status tgi_iterate(tg_step_function *iteration, void *context, tg_tensor **carry, int count, int64_t limit);

/* The carry's z if it is solved; else a failure that says how far it came. */
tg_tensor *tgi_solution_in(tg_tensor *const *carry);

/* The u with matrix u = -dz; or a failure, if the solution has no gradient. */
tg_tensor *tgi_solve_adjoint(tg_tensor *matrix, tg_tensor *dz);

static inline tg_tensor *verdict_of(enum verdict verdict) { return tg_fill(TG_FLOAT64, TG_NO_DIMS, verdict); }

static inline tg_tensor *verdict_if(tg_tensor *condition, enum verdict verdict, tg_tensor *otherwise)
{
    return tg_where(condition, verdict_of(verdict), otherwise);
}

/* ---- Shorthand ---- */

static inline tg_tensor *number_like(tg_tensor *x, double value)
{
    return x ? tg_fill(tg_dtype_of(x), TG_NO_DIMS, value) : NULL;
}

static inline tg_tensor *plus_one(tg_tensor *count) { return tg_add(count, number_like(count, 1)); }

static inline tg_tensor *dot(tg_tensor *a, tg_tensor *b) { return tg_sum(tg_mul(a, b), TG_ALL_AXES); }

static inline tg_tensor *norm(tg_tensor *x) { return tg_norm(x, TG_ALL_AXES); }

static inline tg_tensor *all_finite(tg_tensor *x) { return tg_all(tg_is_finite(x), TG_ALL_AXES); }

/* Whether no element of a step is more than tolerance (|z| + floor). */
static inline tg_tensor *is_within(tg_tensor *step, tg_tensor *z, double tolerance, double floor)
{
    return tg_all(tg_less_equal(tg_abs(step), tg_scale(tg_shift(tg_abs(z), floor), tolerance)), TG_ALL_AXES);
}

#endif
