/* Whole derivatives and their products, from mapped and nested backward passes. */
#include "grad/backward.h"
#include "grad/function.h"
#include "program/transforms/batching.h"
#include "runtime/tensors/scope.h"

struct problem {
    const char *who;
    struct unary_call call;
    tg_tensor *v;         /* or TG_NO_TENSOR */
    bool is_second_order; /* differentiates f's gradient, not f */
    bool has_outer_tape;
};

static tg_tensor *gradient(const struct problem *problem, tg_tensor *y, tg_tensor *dy, tg_tensor *x)
{
    tg_tensor *dx = NULL;
    tgi_backward(tgi_thread(), &(struct backward_request){problem->who, y, dy, &x, 1, &dx, .ends_tape = false});
    return dx;
}

/* The last pass needs recording only if something outside may differentiate it. */
static tg_tensor *last_gradient(const struct problem *problem, tg_tensor *y, tg_tensor *dy, tg_tensor *x)
{
    if (!problem->has_outer_tape) tg_tape_pause();
    tg_tensor *dx = gradient(problem, y, dy, x);
    if (!problem->has_outer_tape) tg_tape_resume();
    return dx;
}

struct pass {
    const struct problem *problem;
    tg_tensor *y, *x;
};

static tg_status row_of_jacobian(tg_tensor *const *unit, tg_tensor **row, void *context)
{
    const struct pass *pass = context;
    tg_tensor *dy = tg_reshape(*unit, value_at(pass->y)->shape);
    return status_of(
        *row = dy ? tg_reshape(gradient(pass->problem, pass->y, dy, pass->x), TG_DIMS(value_at(pass->x)->size))
                  : NULL);
}

/* One backward pass, mapped over unit vectors. */
static tg_tensor *jacobian_rows(struct pass *pass, int64_t first, int64_t count)
{
    const struct value *y = value_at(pass->y);
    tg_scope_begin();
    tg_tensor *units =
                  tg_one_hot(tg_range(TG_INT64, (double)first, (double)(first + count), 1), y->size, y->dtype),
              *rows = NULL;
    if (!pass->problem->has_outer_tape) tg_tape_pause();
    if (units)
        tgi_map_function(&(struct step_function){row_of_jacobian, pass, 1, 1, pass->problem->who}, &units, NULL,
                         count, &rows);
    if (!pass->problem->has_outer_tape) tg_tape_resume();
    return tg_scope_return(rows);
}

/* So many that the largest value of the pass, taken once for each, stays in the last cache. */
static int64_t rows_at_once(int64_t largest)
{
    enum { MOST_ELEMENTS = 1 << 19 };
    const struct tape_state *tape = &tgi_thread()->tape;
    for (size_t i = tape->start; i < tape->length; i++)
        if (tape->records->records[i]) largest = max64(largest, tape->records->records[i]->out.size);
    return max64(MOST_ELEMENTS / largest, 1);
}

static tg_tensor *whole_jacobian(const struct problem *problem, tg_tensor *y, tg_tensor *x)
{
    const struct value *input = value_at(x), *output = value_at(y);
    tg_dims shape = output->shape;
    if (shape.count + input->shape.count > TG_MAX_RANK || output->size > INT32_MAX)
        return tgi_fail_null(TG_ERROR_SHAPE, "%s: the derivative of shape %s by shape %s is too large",
                             problem->who, DIMS_TEXT(&shape), DIMS_TEXT(&input->shape));
    for (int i = 0; i < input->shape.count; i++) shape.at[shape.count++] = input->shape.at[i];
    if (output->size == 0) return tg_zeros(input->dtype, shape);

    int64_t step = rows_at_once(max64(input->size, output->size));
    int count = (int)divide_up(output->size, step), done = 0;
    struct pass pass = {problem, y, x};
    tg_tensor **parts = tgi_alloc((size_t)count, sizeof(void *), problem->who);
    while (parts && done < count &&
           (parts[done] = jacobian_rows(&pass, done * step, min64(step, output->size - done * step))))
        done++;
    tg_tensor *jacobian =
        done == count ? tg_reshape(count == 1 ? *parts : tg_concat(parts, count, 0), shape) : NULL;
    tgi_free(parts);
    return jacobian;
}

static tg_tensor *derivative(const struct problem *problem, tg_tensor *x)
{
    struct thread *thread = tgi_thread();
    tg_tensor *argument = share_tensor(thread, x, problem->who);
    struct unary_call call = problem->call;
    tg_tensor *y = argument ? tgi_call_function(thread, tgi_call_unary, &call, &argument, problem->who) : NULL;
    if (!y || tgi_check_tensor_dtype(value_at(y)->dtype, FLOAT_DTYPES, problem->who, "f(x)")) return NULL;
    if (problem->is_second_order) {
        if (value_at(y)->shape.count > 0)
            return tgi_fail_null(TG_ERROR_SHAPE, "%s: f must return a scalar, but returned shape %s",
                                 problem->who, DIMS_TEXT(&value_at(y)->shape));
        if (!(y = gradient(problem, y, TG_NO_TENSOR, x))) return NULL;
    }
    if (problem->v == TG_NO_TENSOR) return whole_jacobian(problem, y, x);
    if (problem->is_second_order) return last_gradient(problem, y, problem->v, x); /* a Hessian is symmetric */

    /* J' u is linear in u, and its gradient by u, weighted by v, is J v. */
    tg_tensor *u = tg_ones(value_at(y)->dtype, value_at(y)->shape);
    return last_gradient(problem, gradient(problem, y, u, x), problem->v, u);
}

static tg_status check_direction(const struct value *x, const tg_tensor *handle, const char *who)
{
    const struct value *v = value_of(handle, who, "v");
    if (!v || tgi_check_tensor_dtype(v->dtype, TG_DTYPE_BIT(x->dtype), who, "v")) return tg_error();
    if (same_shape(&v->shape, &x->shape)) return TG_OK;
    return tg_fail(TG_ERROR_SHAPE, "%s: 'v' has shape %s, but 'x' has shape %s", who, DIMS_TEXT(&v->shape),
                   DIMS_TEXT(&x->shape));
}

static tg_tensor *solve(struct problem problem, tg_tensor *x, bool needs_v)
{
    const struct value *value = value_of(x, problem.who, "x");
    if (!value || tgi_check_tensor_dtype(value->dtype, FLOAT_DTYPES, problem.who, "x") ||
        (!problem.call.f && tgi_fail_missing(problem.who, "f")) ||
        (needs_v && check_direction(value, problem.v, problem.who)))
        return NULL;

    struct thread *thread = tgi_thread();
    size_t tape_length = thread->tape.length;
    problem.has_outer_tape = keeps_derivatives(thread);
    begin_scope(thread);
    tg_tensor *clone = tg_clone(x);
    tg_tape_begin();
    tg_tensor *result = tgi_end_scope_with(thread, clone ? derivative(&problem, clone) : NULL);
    if (!result) forget_records_since(thread, tape_length);
    return result;
}

tg_tensor *tg_jacobian(tg_unary_function *f, void *context, tg_tensor *x)
{
    return solve((struct problem){__func__, {f, context}, TG_NO_TENSOR, .is_second_order = false}, x, false);
}

tg_tensor *tg_hessian(tg_unary_function *f, void *context, tg_tensor *x)
{
    return solve((struct problem){__func__, {f, context}, TG_NO_TENSOR, .is_second_order = true}, x, false);
}

tg_tensor *tg_jacobian_vector_product(tg_unary_function *f, void *context, tg_tensor *x, tg_tensor *v)
{
    return solve((struct problem){__func__, {f, context}, v, .is_second_order = false}, x, true);
}

tg_tensor *tg_hessian_vector_product(tg_unary_function *f, void *context, tg_tensor *x, tg_tensor *v)
{
    return solve((struct problem){__func__, {f, context}, v, .is_second_order = true}, x, true);
}
