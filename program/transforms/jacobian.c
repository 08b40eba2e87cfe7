/* Whole derivatives and their products, from mapped and nested backward passes. J' u is linear in u, and its
 * gradient by u, weighted by v, is J v: so forward mode is a backward pass through a recorded one. */
#include "grad/backward.h"
#include "grad/function.h"
#include "ops/promote.h"
#include "program/transforms/batching.h"

struct problem {
    const char *who;
    tg_function *f;
    void *context;
    tg_tensor *v;         /* or TG_NO_TENSOR */
    bool is_second_order; /* differentiates f's gradient, not f */
    int count;            /* of the xs */
    bool has_outer_tape;
};

/* A pass from y to the xs. One that y does not depend on gets TG_NO_TENSOR, if there are several. */
struct pass {
    const struct problem *problem;
    tg_tensor *y, *const *xs;
    int count;
    tg_unconnected unconnected;
};

static tg_status run_pass(const struct pass *pass, tg_tensor *dy, tg_tensor **gradients)
{
    return tgi_backward(tgi_thread(), &(struct backward_request){pass->problem->who, &pass->y, &dy, 1, pass->xs,
                                                                 pass->count, gradients, pass->unconnected});
}

static tg_tensor *gradient(const struct problem *problem, tg_tensor *y, tg_tensor *dy, tg_tensor *x)
{
    tg_tensor *dx = NULL;
    run_pass(&(struct pass){problem, y, &x, 1}, dy, &dx);
    return dx;
}

/* The last passes need recording only if something outside may differentiate them. */
static void pause_unless_seen(const struct problem *problem)
{
    if (!problem->has_outer_tape) tg_tape_pause();
}

static tg_status row_of_jacobians(tg_tensor *const *unit, tg_tensor **rows, void *context)
{
    const struct pass *pass = context;
    tg_tensor *dy = tg_reshape(*unit, value_at(pass->y)->shape);
    if (!dy || run_pass(pass, dy, rows)) return tg_error();
    for (int i = 0; i < pass->count; i++)
        if (rows[i] != TG_NO_TENSOR) rows[i] = tg_reshape(rows[i], TG_DIMS(value_at(pass->xs[i])->size));
    return TG_OK;
}

/* What the tape holds: its largest value, and whether it has a user's backward function, which need not be made
 * of ops. */
struct survey {
    int64_t largest;
    bool calls_user;
};

static struct survey survey_tape(void)
{
    const struct tape_state *tape = &tgi_thread()->tape;
    struct survey survey = {1};
    for (size_t index = tape->start; index < tape->length; index++) {
        struct record *record = tape->records->records[index];
        const struct routine *routine =
            record ? (const struct routine *)shared_of(record->op, attrs_of(record)) : NULL;
        for (int i = 0; record && i < record->result_count; i++)
            survey.largest = max64(survey.largest, record->out[i].size);
        survey.calls_user |=
            record && ((record->op->flags & OP_IS_OPEN) || (routine && routine->trace.calls_user));
    }
    return survey;
}

/* The pass, mapped over unit vectors: so many at a time that its largest value, taken once for each, stays in
 * the last cache. Each matrix is [y's elements, its x's]. */
static tg_status find_matrices(struct pass *pass, int64_t largest, tg_tensor **matrices)
{
    enum { MOST_ELEMENTS = 1 << 19 };
    const char *who = pass->problem->who;
    const struct value *y = value_at(pass->y);
    for (int i = 0; i < pass->count; i++) largest = max64(largest, value_at(pass->xs[i])->size);
    int64_t step = max64(MOST_ELEMENTS / max64(largest, y->size), 1);
    int count = (int)divide_up(y->size, step);
    SCOPED tg_tensor **parts = tgi_alloc((size_t)count, (size_t)pass->count * sizeof(void *), who);
    if (!parts) return TG_ERROR_MEMORY;
    for (int part = 0; part < count; part++) {
        int64_t first = part * step, length = min64(step, y->size - first);
        GUARDED scope = begin_guard(tgi_thread());
        tg_tensor *units =
            tg_one_hot(tg_range(TG_INT64, (double)first, (double)(first + length), 1), y->size, y->dtype);
        if (!units ||
            tgi_map_function(&(struct step_function){row_of_jacobians, pass, 1, pass->count, who}, &units, NULL,
                             length, matrices) ||
            tgi_end_formula(scope, matrices, pass->count))
            return tg_error();
        for (int i = 0; i < pass->count; i++) parts[i * count + part] = matrices[i];
    }
    for (int i = 0; count > 1 && i < pass->count; i++)
        if (matrices[i] != TG_NO_TENSOR &&
            !(matrices[i] = tg_concat(&parts[(size_t)i * (size_t)count], count, 0)))
            return tg_error();
    return TG_OK;
}

static tg_status by_columns(struct pass *pass, int64_t largest, tg_tensor **matrices)
{
    tg_tensor *u = tg_ones(value_at(pass->y)->dtype, value_at(pass->y)->shape);
    if (!u || run_pass(pass, u, matrices)) return tg_error();
    pause_unless_seen(pass->problem);
    for (int i = 0; i < pass->count; i++) {
        if (matrices[i] == TG_NO_TENSOR) continue;
        const struct value *x = value_at(pass->xs[i]);
        if (x->size > 0 &&
            find_matrices(&(struct pass){pass->problem, matrices[i], &u, 1, TG_UNCONNECTED_ZEROS}, largest,
                          &matrices[i]))
            return tg_error();
        if (x->size > 0 && !(matrices[i] = cast_if_other(tg_transpose(matrices[i], TG_DIMS(1, 0)), x->dtype)))
            return tg_error();
    }
    return TG_OK;
}

static tg_status whole_jacobians(const struct problem *problem, tg_tensor *y, tg_tensor *const *xs,
                                 tg_tensor **jacobians)
{
    const struct value *output = value_at(y);
    int64_t columns = 0;
    for (int i = 0; i < problem->count; i++) {
        const struct value *input = value_at(xs[i]);
        columns += input->size, jacobians[i] = TG_NO_TENSOR;
        if (output->shape.count + input->shape.count > TG_MAX_RANK || output->size > INT32_MAX)
            return tg_fail(TG_ERROR_SHAPE, "%s: the derivative of shape %s by shape %s is too large",
                           problem->who, DIMS_TEXT(&output->shape), DIMS_TEXT(&input->shape));
    }
    if (tell(tgi_thread(), READS_RECORDS, problem->who, NULL)) return tg_error();
    struct survey tape = survey_tape();
    struct pass pass = {problem, y, xs, problem->count,
                        problem->count > 1 ? TG_UNCONNECTED_NO_TENSOR : TG_UNCONNECTED_ERROR};
    bool goes_forward = 2 * columns <= output->size && !tape.calls_user, depends = output->size == 0;
    if (!goes_forward) pause_unless_seen(problem);
    if (output->size > 0 && (goes_forward ? by_columns : find_matrices)(&pass, tape.largest, jacobians))
        return tg_error();

    for (int i = 0; i < problem->count; i++) {
        const struct value *input = value_at(xs[i]);
        tg_dims shape = output->shape;
        for (int axis = 0; axis < input->shape.count; axis++) shape.at[shape.count++] = input->shape.at[axis];
        depends |= jacobians[i] != TG_NO_TENSOR;
        if (!(jacobians[i] = jacobians[i] == TG_NO_TENSOR ? tg_zeros(input->dtype, shape)
                                                          : tg_reshape(jacobians[i], shape)))
            return tg_error();
    }
    return depends
               ? TG_OK
               : tg_fail(TG_ERROR_GRADIENT, "%s: no recorded op leads from any of 'xs' to f(xs)", problem->who);
}

/* The results are one for each x, and then f's value. */
static tg_status differentiate(const struct problem *problem, tg_tensor *const *xs, tg_tensor **results)
{
    struct thread *thread = tgi_thread();
    for (int i = 0; i < problem->count; i++)
        if (!(results[i] = share_tensor(thread, xs[i], problem->who))) return tg_error();
    tg_tensor *y = results[problem->count] =
        tgi_call_function(thread, problem->f, problem->context, results, problem->who);
    if (!y || tgi_check_tensor_dtype(value_at(y)->dtype, FLOAT_DTYPES, problem->who, "f(x)")) return tg_error();
    if (problem->is_second_order) {
        if (value_at(y)->shape.count > 0)
            return tg_fail(TG_ERROR_SHAPE, "%s: f must return a scalar, but returned shape %s", problem->who,
                           DIMS_TEXT(&value_at(y)->shape));
        if (!(y = gradient(problem, y, TG_NO_TENSOR, *xs))) return tg_error();
    }
    if (problem->v == TG_NO_TENSOR) return whole_jacobians(problem, y, xs, results);

    /* A Hessian is symmetric, so it needs no transposing. */
    tg_tensor *x = problem->is_second_order ? *xs : tg_ones(value_at(y)->dtype, value_at(y)->shape);
    if (!problem->is_second_order && !(y = x ? gradient(problem, y, x, *xs) : NULL)) return tg_error();
    pause_unless_seen(problem);
    return status_of(*results = gradient(problem, y, problem->v, x));
}

static tg_status check_direction(const struct value *x, const tg_tensor *handle, const char *who)
{
    const struct value *v = value_of(handle, who, "v");
    if (!v || tgi_check_tensor_dtype(v->dtype, TG_DTYPE_BIT(x->dtype), who, "v")) return tg_error();
    if (same_shape(&v->shape, &x->shape)) return TG_OK;
    return tg_fail(TG_ERROR_SHAPE, "%s: 'v' has shape %s, but 'x' has shape %s", who, DIMS_TEXT(&v->shape),
                   DIMS_TEXT(&x->shape));
}

static tg_status solve(struct problem problem, tg_tensor *const *xs, const char *argument, tg_tensor **value,
                       tg_tensor **derivatives)
{
    for (int i = 0; i < problem.count; i++) {
        const struct value *x = value_of(xs[i], problem.who, argument);
        if (!x || tgi_check_tensor_dtype(x->dtype, FLOAT_DTYPES, problem.who, argument)) return tg_error();
    }
    if (!problem.f) return tgi_fail_missing(problem.who, "f");
    SCOPED tg_tensor **clones = tgi_alloc(2 * (size_t)problem.count + 1, sizeof(void *), problem.who);
    if (!clones) return TG_ERROR_MEMORY;
    tg_tensor **results = clones + problem.count;
    GUARDED scope = begin_guard(tgi_thread());
    problem.has_outer_tape = keeps_derivatives(scope.thread);
    for (int i = 0; i < problem.count; i++)
        if (!(clones[i] = tg_clone(xs[i]))) return tg_error();
    tg_tape_begin();
    if (differentiate(&problem, clones, results) ||
        tgi_end_formula(scope, results, problem.count + (value != NULL)))
        return tg_error();
    memcpy(derivatives, results, (size_t)problem.count * sizeof(void *));
    if (value) *value = results[problem.count];
    return TG_OK;
}

tg_status tg_jacobians(tg_function *f, void *context, tg_tensor *const *xs, int count, tg_tensor **value,
                       tg_tensor **jacobians)
{
    if (count < 1) tg_fail(TG_ERROR_ARGUMENT, "%s: 'count' must be at least 1, but got %d", __func__, count);
    if (count > 0 && is_given(xs, __func__, "xs") && is_given(jacobians, __func__, "jacobians") &&
        solve((struct problem){__func__, f, context, TG_NO_TENSOR, .count = count}, xs, "xs", value,
              jacobians) == TG_OK)
        return TG_OK;
    if (value) *value = NULL;
    return tgi_clear_results(jacobians, count);
}

/* v is NULL for a whole derivative. */
static tg_tensor *solve_for_one(const char *who, struct unary_call call, tg_tensor *x, tg_tensor *const *v,
                                bool is_second_order)
{
    const struct value *value = value_of(x, who, "x");
    tg_tensor *derivative = NULL;
    if (value && !tgi_check_tensor_dtype(value->dtype, FLOAT_DTYPES, who, "x") &&
        !(call.f && v && check_direction(value, *v, who)))
        solve((struct problem){who, call.f ? tgi_call_unary : NULL, &call, v ? *v : TG_NO_TENSOR,
                               is_second_order, 1},
              &x, "x", NULL, &derivative);
    return derivative;
}

tg_tensor *tg_jacobian(tg_unary_function *f, void *context, tg_tensor *x)
{
    return solve_for_one(__func__, (struct unary_call){f, context}, x, NULL, false);
}

tg_tensor *tg_hessian(tg_unary_function *f, void *context, tg_tensor *x)
{
    return solve_for_one(__func__, (struct unary_call){f, context}, x, NULL, true);
}

tg_tensor *tg_jacobian_vector_product(tg_unary_function *f, void *context, tg_tensor *x, tg_tensor *v)
{
    return solve_for_one(__func__, (struct unary_call){f, context}, x, &v, false);
}

tg_tensor *tg_hessian_vector_product(tg_unary_function *f, void *context, tg_tensor *x, tg_tensor *v)
{
    return solve_for_one(__func__, (struct unary_call){f, context}, x, &v, true);
}
