#include "solvers/solver.h"

#include <math.h>

#include "grad/function.h"
#include "grad/walk.h"
#include "program/control/require.h"

/* ---- The user's function ---- */

tg_tensor *tgi_unknowns_of(const struct task *task)
{
    const struct value *x = value_of(task->x, task->who, task->x_name);
    if (!x || tgi_check_tensor_dtype(x->dtype, REAL_DTYPES, task->who, task->x_name) ||
        (!task->f && tgi_fail_missing(task->who, task->function_name)))
        return NULL;
    return tg_reshape(tg_cast(task->x, x->dtype), TG_DIMS(x->size));
}

static tg_status check_result(const struct task *task, const struct value *y)
{
    const struct value *x = value_at(task->x);
    bool has_dtype = y->dtype == x->dtype || y->is_weak;
    bool has_shape = task->result == SAME_SHAPE ? same_shape(&y->shape, &x->shape)
                                                : task->result == ANY_SHAPE || y->size == x->size;
    if (has_dtype && has_shape) return TG_OK;
    const char *part = task->result == SAME_SHAPE ? "shape" : "size";
    return tg_fail(has_dtype ? TG_ERROR_SHAPE : TG_ERROR_DTYPE,
                   "%s: '%s' must give the %s of '%s', which is %s%s, but gives %s%s", task->who,
                   task->function_name, has_dtype ? part : "dtype", task->x_name, tg_dtype_name(x->dtype),
                   DIMS_TEXT(&x->shape), tg_dtype_name(y->dtype), DIMS_TEXT(&y->shape));
}

struct flattened {
    const struct task *task;
    int count;
};

/* The tie gives a function that ignores the unknowns a Jacobian of zeros. */
static tg_status call_on_vectors(tg_tensor *const *inputs, tg_tensor **output, void *context)
{
    const struct flattened *self = context;
    const struct task *task = self->task;
    const struct value x = *value_at(task->x);
    tg_tensor *xs[] = {*inputs, NULL}, *z = inputs[self->count - 1];
    if (!(xs[self->count - 1] = tg_reshape(z, x.shape))) return tg_error();
    tg_tensor *y = tgi_checked_result(task->f(xs, task->context), task->who, task->function_name);
    if (!y || check_result(task, value_at(y))) return tg_error();
    tg_dims flat = TG_DIMS(value_at(y)->size);
    return status_of(
        *output = tgi_run(&tgi_tie_op, (tg_tensor *[]){tg_reshape(tg_cast(y, x.dtype), flat), z}, 2, NULL));
}

tg_tensor *tgi_solve_task(struct task *task, struct algorithm algorithm, tg_tensor *const *like, int count)
{
    struct flattened function = {task, count};
    return tgi_run_algorithm(algorithm, (struct step_function){call_on_vectors, &function, count, 1, task->who},
                             like);
}

tg_status tgi_check_option(double value, const char *who, const char *name)
{
    if (isfinite(value) && value >= 0) return TG_OK;
    return tg_fail(TG_ERROR_ARGUMENT, "%s: '%s' must be finite and not negative, but got %g", who, name, value);
}

/* ---- Equations ---- */

tg_tensor *tgi_solve_equation(struct task task, tg_unary_function *f, equation_solver *solver,
                              const tg_solver_options *options, int64_t limit, int64_t limit_for_each)
{
    struct unary_call call = {f, task.context};
    task.f = f ? tgi_call_unary : NULL, task.context = &call;
    tg_solver_options known = options ? *options : (tg_solver_options){0};
    GUARDED formula = tgi_begin_formula(task.who);
    tg_tensor *x = tgi_unknowns_of(&task);
    if (!x || tgi_check_option(known.tolerance, task.who, "tolerance") ||
        tgi_check_option((double)known.limit, task.who, "limit"))
        return NULL;
    if (known.tolerance == 0) known.tolerance = tg_dtype_of(x) == TG_FLOAT64 ? 1e-10 : 1e-5;
    if (known.limit == 0) known.limit = limit + limit_for_each * tg_size(x);
    tg_tensor *z = tgi_solve_task(&task, (struct algorithm){solver, &x, 1, &known, sizeof known}, &x, 1);
    z = z ? tg_reshape(z, tg_shape(task.x)) : NULL;
    tgi_end_formula(formula, &z, 1);
    return z;
}

struct iterating {
    tg_step_function *iteration;
    void *context;
    int64_t limit;
};

static tg_tensor *goes_on(tg_tensor *const *carry, void *context)
{
    const struct iterating *self = context;
    return tg_logical_and(tg_equal(carry[VERDICT], verdict_of(GOES_ON)),
                          tg_less(carry[ITERATIONS], tg_scalar((double)self->limit)));
}

static tg_status iterate(tg_tensor *const *carry, tg_tensor **next, void *context)
{
    const struct iterating *self = context;
    return (next[ITERATIONS] = plus_one(carry[ITERATIONS])) ? self->iteration(carry, next, self->context)
                                                            : tg_error();
}

tg_status tgi_iterate(tg_step_function *iteration, void *context, tg_tensor **carry, int count, int64_t limit)
{
    carry[VERDICT] = verdict_of(GOES_ON);
    carry[ITERATIONS] = tg_zeros(TG_FLOAT64, TG_NO_DIMS);
    carry[RESIDUAL_NORM] = number_like(carry[Z], 0);
    return tg_while(goes_on, iterate, &(struct iterating){iteration, context, limit}, carry, count, limit);
}

static tg_status explain(const char *who, const double *carry)
{
    static const char *const causes[] = {
        [GOES_ON] = "the tolerance is not reached within the limit",
        [MEETS_NAN] = "the function or its derivative gives a NaN or an infinity",
        [IS_SINGULAR] = "the Jacobian is singular",
        [HAS_STALLED] = "no step comes closer: the Jacobian is nearly singular, or the function not smooth",
        [IS_INDEFINITE] = "the map is not positive definite",
        [IS_ASYMMETRIC] = "the map is not symmetric",
        [IS_NOT_LINEAR] = "the map is not linear, or too ill-conditioned for its dtype",
    };
    return tg_fail(TG_ERROR_NUMERIC, "%s: %s; stopped in iteration %.0f, at a residual of norm %g", who,
                   causes[(int)carry[VERDICT]], carry[ITERATIONS], carry[RESIDUAL_NORM]);
}

tg_tensor *tgi_solution_in(tg_tensor *const *carry)
{
    return tgi_require(tg_equal(carry[VERDICT], verdict_of(IS_SOLVED)), explain, carry, Z) ? NULL : carry[Z];
}

static tg_status explain_singular(const char *who, UNUSED const double *numbers)
{
    return tg_fail(TG_ERROR_NUMERIC,
                   "%s: the solution has no gradient, because the Jacobian or Hessian is singular there", who);
}

tg_tensor *tgi_solve_adjoint(tg_tensor *matrix, tg_tensor *dz)
{
    tg_tensor *u = tgi_solve_or_nan(matrix, tg_neg(dz));
    tg_tensor *is_regular = tg_logical_or(all_finite(u), tg_logical_not(all_finite(dz)));
    return tgi_require(is_regular, explain_singular, &is_regular, 1) ? NULL : u;
}
