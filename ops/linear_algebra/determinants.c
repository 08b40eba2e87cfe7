/* det and log_abs_det. */
#include "ops/elementwise/arithmetic.h"
#include "ops/linear_algebra/cofactors.h"
#include "ops/linear_algebra/solving.h"
#include "ops/promote.h"
#include "ops/registry.h"

static tg_status for_each_square(const struct call *call, matrix_task *task, double work, int directions)
{
    const struct value *a = call->in[0];
    int64_t n = last_length(&a->shape);
    int64_t space =
        room_of_doubles(scratch_integers(n) + scratch_doubles(n, directions) + directions, a->dtype);
    return tgi_for_each_matrix(
        call, &(struct matrix_job){task, NULL, matrices_in(&a->shape), work, .scratch_size = space});
}

static struct square square_at(const struct worker *worker, int64_t index)
{
    const struct value *a = worker->call->in[0];
    int64_t n = last_length(&a->shape);
    return (struct square){matrix_at(a, index), n, a->dtype == TG_FLOAT64,
                           (double *)worker->scratch + scratch_integers(n), worker->scratch};
}

/* ---- The cofactors, which are det's gradient, and their derivatives along any number of directions ---- */

static enum problem find_slopes(struct worker *worker, int64_t index, UNUSED const void *context)
{
    const struct call *call = worker->call;
    struct square m = square_at(worker, index);
    const void **directions = (const void **)(m.doubles + scratch_doubles(m.n, call->count - 1));
    for (int i = 1; i < call->count; i++) directions[i - 1] = matrix_at(call->in[i], index);
    find_cofactor_slopes(&m, matrix_at(call->out, index), directions, call->count - 1);
    return NO_PROBLEM;
}

static tg_status slopes_kernel(const struct call *call)
{
    double n = (double)last_length(&call->out->shape);
    return for_each_square(call, find_slopes, (100 + 2 * n) * n * n, call->count - 1);
}

/* Times dy and summed, it is a derivative of det, to which the order of dy and the directions is all one. */
static void slopes_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    tg_tensor **inputs = tgi_alloc((size_t)node->count + 1, sizeof(tg_tensor *), node->who);
    for (int i = 0; i < node->count; i++) {
        if (!node->wanted[i]) continue;
        if (inputs) {
            memcpy(inputs, node->inputs, (size_t)node->count * sizeof(tg_tensor *));
            inputs[i == 0 ? node->count : i] = dy;
        }
        dx[i] = inputs ? tgi_run(node->op, inputs, node->count + (i == 0), NULL) : NULL;
    }
    tgi_free(inputs);
}

static const struct op cofactor_slopes_op = {
    "cofactor_slopes", INPUTS({"matrices", REAL_DTYPES, INPUT_REPEATS | INPUT_SAVED}),
    .traits = WORKS_ALONG_AXES, .kernel = slopes_kernel, .gradient = slopes_gradient};

static enum problem fill_cofactors(struct worker *worker, int64_t index, UNUSED const void *context)
{
    const struct call *call = worker->call;
    struct square m = square_at(worker, index);
    find_cofactors(&m, matrix_at(call->out, index), matrix_at(call->in[1], index),
                   matrix_at(call->in[2], index));
    return NO_PROBLEM;
}

static tg_status cofactors_kernel(const struct call *call)
{
    double n = (double)last_length(&call->out->shape);
    return for_each_square(call, fill_cofactors, 10 + n * n, 0);
}

static void cofactors_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    if (node->wanted[0]) dx[0] = tgi_run(&cofactor_slopes_op, (tg_tensor *[]){node->inputs[0], dy}, 2, NULL);
}

static const struct op cofactors_op = {"cofactors",
                                       INPUTS({"a", REAL_DTYPES, INPUT_SAVED}, {"factors", REAL_DTYPES, 0},
                                              {"transposed_inverse", REAL_DTYPES, 0}),
                                       .traits = WORKS_ALONG_AXES, .kernel = cofactors_kernel,
                                       .gradient = cofactors_gradient};

/* ---- The determinant, and its logarithm ---- */

static bool is_logarithm(const struct op *op) { return *(const bool *)op->family; }

static enum problem find_determinant(struct worker *worker, int64_t index, UNUSED const void *context)
{
    const struct call *call = worker->call;
    struct square m = square_at(worker, index);
    set_real_at(call->out->data, index, worker->dtype,
                determinant_of(&m, matrix_at(call->in[1], index), is_logarithm(call->op)));
    return NO_PROBLEM;
}

static tg_status lu_det_shape(struct call *call)
{
    call->out->shape.count -= 2;
    return TG_OK;
}

static tg_status lu_det_kernel(const struct call *call)
{
    return for_each_square(call, find_determinant, 10 + (double)last_length(&call->in[0]->shape), 0);
}

static void lu_det_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    if (!node->wanted[0]) return;
    tg_tensor *slopes = tgi_transposed_inverse(node, !is_logarithm(node->op));
    if (!is_logarithm(node->op))
        slopes = tgi_run(&cofactors_op, (tg_tensor *[]){node->inputs[0], node->inputs[1], slopes}, 3, NULL);
    dx[0] = tgi_chain_mul(tg_expand_dims(tg_expand_dims(dy, -1), -1), slopes);
}

#define FROM_FACTORS                                                                \
    INPUTS({"a", REAL_DTYPES, INPUT_SAVED}, {"factors", REAL_DTYPES, INPUT_SAVED}), \
        .traits = WORKS_ALONG_AXES, .shape = lu_det_shape, .kernel = lu_det_kernel, \
        .gradient = lu_det_gradient

static const struct op lu_det_op = {"lu_det", FROM_FACTORS, .family = &(const bool){false}};
static const struct op lu_log_abs_det_op = {"lu_log_abs_det", FROM_FACTORS, .family = &(const bool){true}};

static tg_tensor *det_compose(const struct call *call)
{
    return tgi_run(call->op->family, (tg_tensor *[]){call->inputs[0], tgi_lu_factors(call->inputs[0])}, 2,
                   NULL);
}

#define OF_SQUARES \
    INPUTS({"a", FLOAT_DTYPES, 0}), COMPUTES_IN(REAL_DTYPES), .shape = tgi_square_shape, .compose = det_compose

static const struct op det_op = {"det", "the determinant", OF_SQUARES, .family = &lu_det_op};
static const struct op log_abs_det_op = {"log_abs_det", "ln |det a|, without overflow", OF_SQUARES,
                                         .family = &lu_log_abs_det_op};

const struct op *const tgi_determinant_ops[] = {
    &det_op, &log_abs_det_op, &lu_det_op, &lu_log_abs_det_op, &cofactors_op, &cofactor_slopes_op, NULL};

tg_tensor *tg_det(tg_tensor *a) { return tgi_run(&det_op, &a, 1, NULL); }
tg_tensor *tg_log_abs_det(tg_tensor *a) { return tgi_run(&log_abs_det_op, &a, 1, NULL); }
