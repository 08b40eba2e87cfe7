/* triangular_solve and cholesky. */
#include "ops/linear_algebra/triangular.h"

#include "ops/attrs.h"
#include "ops/linear_algebra/triangles.h"
#include "ops/promote.h"
#include "ops/registry.h"
#include "ops/unbroadcast.h"

/* The lower triangle, with its mirror image in place of the upper one. */
static tg_tensor *mirror_lower(tg_tensor *x)
{
    if (!x) return NULL;
    int64_t n = last_length(&value_at(x)->shape);
    return tg_where(tg_band_part(tg_ones(TG_BOOL, TG_DIMS(n, n)), -1, 0), x, transposed(x));
}

tg_tensor *tgi_system_gradient(const struct node *node, tg_tensor *db, bool is_transposed)
{
    tg_tensor *minus_db = tg_neg(db), *x = node->output;
    return sum_to_input(
        node, 0, tg_matmul_with(is_transposed ? x : minus_db, is_transposed ? minus_db : x, false, true));
}

/* ---- triangular_solve ---- */

static const struct attr triangular_attrs[] = {NUMBER_ATTR(triangular, lower, 1),
                                               INNER_ATTR(triangular, is_transposed)};

static tg_status check_diagonals(const struct call *call)
{
    const struct value *a = call->in[0];
    int64_t n = last_length(&a->shape), count = n > 0 ? matrices_in(&a->shape) : 0;
    for (int64_t index = 0; index < count; index++)
        for (int64_t i = 0; i < n; i++)
            if (real_at(a->data, (index * n + i) * n + i, a->dtype) == 0)
                return tgi_fail_matrix(call, index, SINGULAR);
    return TG_OK;
}

static enum problem substitute_one(struct worker *worker, int64_t index, const void *context)
{
    const struct triangular *attrs = context;
    const struct value *a = worker->call->in[0], *b = worker->call->in[1], *out = worker->call->out;
    int64_t n = rows_of(&b->shape), columns = last_length(&b->shape);
    void *x = matrix_at(out, index);
    triangles_loops(worker->dtype)
        ->negate(x, matrix_at(b, tgi_broadcast_matrix(&b->shape, &out->shape, index)), n * columns);
    struct matrix matrix =
        row_major(matrix_at(a, tgi_broadcast_matrix(&a->shape, &out->shape, index)), n, attrs->is_transposed);
    tgi_substitute(worker, &(struct triangle){matrix, n, attrs->lower != attrs->is_transposed}, x, columns,
                   columns);
    return NO_PROBLEM;
}

static tg_status triangular_solve_kernel(const struct call *call)
{
    const tg_dims *shape = &call->out->shape;
    int64_t n = rows_of(shape), columns = last_length(shape);
    return tgi_for_each_matrix(call, &(struct matrix_job){substitute_one, call->attrs, matrices_in(shape),
                                                          triangle_work(n, columns, call->out->dtype),
                                                          longest_product_side(n, columns)});
}

static void triangular_solve_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    const struct triangular *attrs = node->attrs;
    tg_tensor *db = tgi_run(node->op, (tg_tensor *[]){node->inputs[0], dy}, 2,
                            &(struct triangular){attrs->lower, !attrs->is_transposed});
    if (node->wanted[0])
        dx[0] = tg_band_part(tgi_system_gradient(node, db, attrs->is_transposed), attrs->lower ? -1 : 0,
                             attrs->lower ? 0 : -1);
    if (node->wanted[1]) dx[1] = sum_to_input(node, 1, db);
}

static const struct op triangular_solve_op = {"triangular_solve",
                                              "the x with a x = b, for the lower or the upper triangle of a",
                                              INPUTS({"a", FLOAT_DTYPES, INPUT_SAVED}, {"b", FLOAT_DTYPES, 0}),
                                              ATTRS(triangular, triangular_attrs),
                                              .flags = OP_SAVES_OUTPUT,
                                              COMPUTES_IN(REAL_DTYPES),
                                              .traits = WORKS_ALONG_AXES,
                                              .shape = tgi_system_shape,
                                              .check = check_diagonals,
                                              .kernel = triangular_solve_kernel,
                                              .gradient = triangular_solve_gradient};

/* ---- cholesky ---- */

static enum problem factor_one(struct worker *worker, int64_t index, UNUSED const void *context)
{
    const struct value *out = worker->call->out;
    int64_t n = last_length(&out->shape);
    void *l = matrix_at(out, index);
    if (!triangles_loops(worker->dtype)->symmetrize(l, matrix_at(worker->call->in[0], index), n, -0.5))
        return NOT_SYMMETRIC;
    return tgi_factor_cholesky(worker, l, n) ? NO_PROBLEM : NOT_DEFINITE;
}

static tg_status cholesky_kernel(const struct call *call)
{
    int64_t n = last_length(&call->out->shape);
    return tgi_for_each_matrix(call, &(struct matrix_job){factor_one, NULL, matrices_in(&call->out->shape),
                                                          triangle_work(n, n / 4, call->out->dtype),
                                                          longest_product_side(n, n)});
}

static tg_tensor *divide_by_transpose(tg_tensor *l, tg_tensor *x)
{
    return tgi_run(&triangular_solve_op, (tg_tensor *[]){l, x}, 2, &(struct triangular){true, true});
}

/* da = l^-T s l^-1 / 2, where s is symmetric and has the lower triangle of l^T dl. */
static void cholesky_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    tg_tensor *l = node->output, *s = mirror_lower(tg_matmul_with(l, tg_scale(dy, 0.5), true, false));
    *dx = divide_by_transpose(l, transposed(divide_by_transpose(l, s)));
}

static const struct op cholesky_op = {"cholesky",
                                      "the lower triangular l with l l^T = a, for a symmetric a",
                                      INPUTS({"a", FLOAT_DTYPES, 0}),
                                      .flags = OP_SAVES_OUTPUT,
                                      COMPUTES_IN(REAL_DTYPES),
                                      .traits = WORKS_ALONG_AXES | MAY_FAIL,
                                      .shape = tgi_square_shape,
                                      .kernel = cholesky_kernel,
                                      .gradient = cholesky_gradient};

const struct op *const tgi_triangular_ops[] = {&cholesky_op, &triangular_solve_op, NULL};

tg_tensor *tg_cholesky(tg_tensor *a) { return tgi_run(&cholesky_op, &a, 1, NULL); }

tg_tensor *tg_triangular_solve(tg_tensor *a, tg_tensor *b, bool lower)
{
    return tgi_run(&triangular_solve_op, (tg_tensor *[]){a, b}, 2, &(struct triangular){lower});
}
