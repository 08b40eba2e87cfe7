/* The LU factors, solve and inverse. */
#include "ops/linear_algebra/solving.h"

#include <math.h>

#include "ops/attrs.h"
#include "ops/linear_algebra/triangles.h"
#include "ops/linear_algebra/triangular.h"
#include "ops/promote.h"
#include "ops/registry.h"
#include "ops/unbroadcast.h"

/* ---- Small matrices, a vector's width of them at a time ---- */

static bool suits_lanes(const struct value *out, int64_t n, int64_t columns)
{
    return n > 0 && max64(n, columns) <= LONGEST_LANE_SIDE && matrices_in(&out->shape) > 2;
}

/* Of the result's matrices. */
struct lanes {
    int64_t first, count;
};

static struct lanes lanes_at(const struct worker *worker, int64_t index)
{
    int64_t width = lanes_loops(worker->dtype)->width;
    return (struct lanes){index * width, min64(width, matrices_in(&worker->call->out->shape) - index * width)};
}

NEVER_INLINE static tg_status run_in_lanes(const struct call *call, matrix_task *task, const void *context,
                                           int64_t n, int64_t columns)
{
    int64_t width = lanes_loops(call->out->dtype)->width;
    return tgi_for_each_matrix(
        call, &(struct matrix_job){task, context, divide_up(matrices_in(&call->out->shape), width),
                                   (double)(50 + 2 * n * n * (columns + 2)),
                                   .scratch_size = width * lane_scratch_size(n, columns)});
}

/* ---- The factors ---- */

static tg_status lu_shape(struct call *call)
{
    if (tgi_square_shape(call)) return tg_error();
    tg_dims *shape = &call->out->shape;
    int64_t n = last_length(shape);
    shape->at[shape->count - 2] = 1;
    shape->at[shape->count - 1] = factors_size(n);
    return TG_OK;
}

/* Returns whether there was one. */
static bool replace_zero_pivots(void *lu, int64_t n, tg_dtype dtype)
{
    bool is_singular = false;
    for (int64_t j = 0; j < n; j++) {
        double pivot = real_at(lu, j * n + j, dtype), noise = 0;
        for (int64_t k = 0; k < j; k++)
            noise +=
                fabs(real_at(lu, j * n + k, dtype) * real_at(lu, k * n + j, dtype)) * least_pivot_share(dtype);
        if (pivot != 0 && !(fabs(pivot) < noise)) continue;
        set_real_at(lu, j * n + j, dtype, 1);
        is_singular = true;
    }
    return is_singular;
}

static enum problem factor_one(struct worker *worker, int64_t index, UNUSED const void *context)
{
    const struct value *a = worker->call->in[0];
    int64_t n = last_length(&a->shape);
    struct factors factors = factors_at(worker->call->out, n, index);
    triangles_loops(a->dtype)->negate(factors.lu, matrix_at(a, index), n * n);
    int sign = tgi_factor_lu(worker, factors.lu, n, factors.order);
    set_real_at(factors.sign, 0, a->dtype, replace_zero_pivots(factors.lu, n, a->dtype) ? 0 : sign);
    return NO_PROBLEM;
}

static enum problem factor_lanes(struct worker *worker, int64_t index, UNUSED const void *context)
{
    const struct value *a = worker->call->in[0], *out = worker->call->out;
    int64_t n = last_length(&a->shape);
    struct lanes lanes = lanes_at(worker, index);
    lanes_loops(a->dtype)->factor(matrix_at(out, lanes.first), matrix_at(a, lanes.first), n, lanes.count,
                                  worker->scratch);
    return NO_PROBLEM;
}

static tg_status lu_kernel(const struct call *call)
{
    int64_t n = last_length(&call->in[0]->shape);
    if (suits_lanes(call->out, n, n)) return run_in_lanes(call, factor_lanes, NULL, n, n);
    return tgi_for_each_matrix(call, &(struct matrix_job){factor_one, NULL, matrices_in(&call->out->shape),
                                                          triangle_work(n, n / 2, call->out->dtype),
                                                          longest_product_side(n, n), THIN * n});
}

static const struct op lu_op = {"lu",
                                INPUTS({"a", REAL_DTYPES, 0}),
                                .traits = WORKS_ALONG_AXES,
                                .shape = lu_shape,
                                .kernel = lu_kernel,
                                .gradient = tgi_zero_gradient};

tg_tensor *tgi_lu_factors(tg_tensor *a) { return tgi_run(&lu_op, &a, 1, NULL); }

/* ---- Solving ---- */

struct lu_solve {
    bool is_transposed, allows_singular;
};

static tg_status check_regular(const struct call *call)
{
    const struct lu_solve *attrs = call->attrs;
    const struct value *a = call->in[0];
    for (int64_t i = 0, count = matrices_in(&a->shape); i < count && !attrs->allows_singular; i++)
        if (real_at(factors_at(call->in[2], last_length(&a->shape), i).sign, 0, a->dtype) == 0)
            return tgi_fail_matrix(call, i, SINGULAR);
    return TG_OK;
}

/* Each substitution negates, so the two together need no negated b. */
static enum problem solve_one(struct worker *worker, int64_t index, const void *context)
{
    const struct lu_solve *attrs = context;
    const struct value *const *in = worker->call->in, *out = worker->call->out;
    int64_t n = rows_of(&out->shape), columns = last_length(&out->shape);
    size_t row_bytes = (size_t)columns * dtype_size(out->dtype);
    struct factors factors = factors_at(in[2], n, tgi_broadcast_matrix(&in[2]->shape, &out->shape, index));
    const char *b = matrix_at(in[1], tgi_broadcast_matrix(&in[1]->shape, &out->shape, index));
    char *result = matrix_at(out, index), *x = attrs->is_transposed ? worker->scratch : result;

    if (attrs->is_transposed) memcpy(x, b, (size_t)n * row_bytes);
    for (int64_t i = 0; i < n && !attrs->is_transposed; i++)
        memcpy(x + (size_t)i * row_bytes, b + (size_t)real_at(factors.order, i, out->dtype) * row_bytes,
               row_bytes);
    struct matrix lu = row_major(factors.lu, n, attrs->is_transposed);
    tgi_substitute(worker, &(struct triangle){lu, n, true, !attrs->is_transposed}, x, columns, columns);
    tgi_substitute(worker, &(struct triangle){lu, n, false, attrs->is_transposed}, x, columns, columns);
    for (int64_t i = 0; i < n && attrs->is_transposed; i++)
        memcpy(result + (size_t)real_at(factors.order, i, out->dtype) * row_bytes, x + (size_t)i * row_bytes,
               row_bytes);
    return NO_PROBLEM;
}

static enum problem solve_lanes(struct worker *worker, int64_t index, const void *context)
{
    const struct lane_systems *systems = context;
    const struct value *const *in = worker->call->in;
    struct lanes lanes = lanes_at(worker, index);
    lanes_loops(worker->dtype)
        ->solve(matrix_at(worker->call->out, lanes.first),
                element_at(in[2]->data, lanes.first * systems->factors_stride, worker->dtype),
                element_at(in[1]->data, lanes.first * systems->b_stride, worker->dtype), systems, lanes.count,
                worker->scratch);
    return NO_PROBLEM;
}

/* From the matrix that meets one of the result's to that for the next; -1 if that varies. */
NEVER_INLINE static int64_t batch_stride(const struct value *input, const struct value *out)
{
    int64_t count = matrices_in(&input->shape);
    return count == 1 ? 0 : count == matrices_in(&out->shape) ? input->size / count : -1;
}

static tg_status lu_solve_kernel(const struct call *call)
{
    const struct lu_solve *attrs = call->attrs;
    const tg_dims *shape = &call->out->shape;
    int64_t n = rows_of(shape), columns = last_length(shape);
    struct lane_systems systems = {n, columns, attrs->is_transposed, batch_stride(call->in[2], call->out),
                                   batch_stride(call->in[1], call->out)};
    if (suits_lanes(call->out, n, columns) && systems.factors_stride >= 0 && systems.b_stride >= 0)
        return run_in_lanes(call, solve_lanes, &systems, n, columns);
    return tgi_for_each_matrix(call, &(struct matrix_job){solve_one, attrs, matrices_in(shape),
                                                          2 * triangle_work(n, columns, call->out->dtype),
                                                          longest_product_side(n, columns),
                                                          attrs->is_transposed ? n * columns : 0});
}

static void lu_solve_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    const struct lu_solve *attrs = node->attrs;
    tg_tensor *db = tgi_run(node->op, (tg_tensor *[]){node->inputs[0], dy, node->inputs[2]}, 3,
                            &(struct lu_solve){!attrs->is_transposed, attrs->allows_singular});
    if (node->wanted[0]) dx[0] = tgi_system_gradient(node, db, attrs->is_transposed);
    if (node->wanted[1]) dx[1] = sum_to_input(node, 1, db);
}

static const struct op lu_solve_op = {
    "lu_solve",
    INPUTS({"a", REAL_DTYPES, INPUT_SAVED}, {"b", REAL_DTYPES, 0}, {"factors", REAL_DTYPES, INPUT_SAVED}),
    ATTR_ROWS(lu_solve, INNER_ATTR(lu_solve, is_transposed), INNER_ATTR(lu_solve, allows_singular)),
    .flags = OP_SAVES_OUTPUT,
    .traits = WORKS_ALONG_AXES,
    .shape = tgi_system_shape,
    .check = check_regular,
    .kernel = lu_solve_kernel,
    .gradient = lu_solve_gradient};

static tg_tensor *solve_with(tg_tensor *a, tg_tensor *b, tg_tensor *factors, struct lu_solve attrs)
{
    return tgi_run(&lu_solve_op, (tg_tensor *[]){a, b, factors}, 3, &attrs);
}

tg_tensor *tgi_solve_or_nan(tg_tensor *a, tg_tensor *b)
{
    tg_tensor *factors = tgi_lu_factors(a), *sign = tg_at(tg_at(factors, 0), -1);
    tg_tensor *x = solve_with(a, tg_expand_dims(b, 1), factors, (struct lu_solve){.allows_singular = true});
    return tg_where(tg_equal(sign, tg_scalar(0)), tg_scalar((double)NAN), tg_squeeze(x, TG_DIMS(1)));
}

static tg_tensor *identity_for(const struct value *a)
{
    return tg_eye(a->dtype, last_length(&a->shape), last_length(&a->shape));
}

tg_tensor *tgi_transposed_inverse(const struct node *node, bool allows_singular)
{
    return solve_with(node->inputs[0], identity_for(&node->in[0]), node->inputs[1],
                      (struct lu_solve){true, allows_singular});
}

static tg_status solve_shape(struct call *call)
{
    const tg_dims *a = &call->in[0]->shape, *b = &call->in[1]->shape;
    if (b->count != 1) return tgi_system_shape(call);
    if (tgi_square_shape(call)) return tg_error();
    call->out->shape.count--;
    return last_length(b) == last_length(a)
               ? TG_OK
               : tgi_fail_shapes(call, "the shapes must be [..., n, n] and [n]", 0, 1);
}

static tg_tensor *solve_compose(const struct call *call)
{
    bool is_vector = call->in[1]->shape.count == 1;
    tg_tensor *a = call->inputs[0], *b = is_vector ? tg_expand_dims(call->inputs[1], -1) : call->inputs[1];
    tg_tensor *x = solve_with(a, b, tgi_lu_factors(a), (struct lu_solve){0});
    return is_vector ? tg_squeeze(x, TG_DIMS(-1)) : x;
}

static tg_tensor *inverse_compose(const struct call *call)
{
    tg_tensor *identity = identity_for(call->in[0]);
    return solve_with(call->inputs[0], identity, tgi_lu_factors(call->inputs[0]), (struct lu_solve){0});
}

static const struct op solve_op = {"solve",
                                   "the x with a x = b",
                                   INPUTS({"a", FLOAT_DTYPES, 0}, {"b", FLOAT_DTYPES, 0}),
                                   COMPUTES_IN(REAL_DTYPES),
                                   .shape = solve_shape,
                                   .compose = solve_compose};
static const struct op inverse_op = {"inverse",
                                     "the inverse of each matrix",
                                     INPUTS({"a", FLOAT_DTYPES, 0}),
                                     COMPUTES_IN(REAL_DTYPES),
                                     .shape = tgi_square_shape,
                                     .compose = inverse_compose};

const struct op *const tgi_solving_ops[] = {&solve_op, &inverse_op, &lu_op, &lu_solve_op, NULL};

tg_tensor *tg_solve(tg_tensor *a, tg_tensor *b) { return tgi_run(&solve_op, (tg_tensor *[]){a, b}, 2, NULL); }
tg_tensor *tg_inverse(tg_tensor *a) { return tgi_run(&inverse_op, &a, 1, NULL); }
