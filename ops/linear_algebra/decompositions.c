/* eigenvalues and singular_values, and tg_qr, tg_eigh and tg_svd, whose results are views of one packed one. */
#include "ops/elementwise/arithmetic.h"
#include "ops/linear_algebra/decompose.h"
#include "ops/linear_algebra/triangular.h"
#include "ops/promote.h"
#include "ops/registry.h"

/* ---- The packed result ---- */

static enum method method_of(const struct op *op) { return *(const enum method *)op->family; }

static tg_dims part_shape(enum part part, tg_dims shape)
{
    int64_t k = min64(rows_of(&shape), last_length(&shape));
    shape.at[shape.count - (part == LEFT ? 1 : 2)] = k;
    shape.count -= part == VALUES;
    return shape;
}

struct parts {
    tg_tensor *values, *left, *right;
};

NEVER_INLINE static tg_tensor *view_of(tg_tensor *packed, enum method method, enum part part,
                                       const tg_dims *shape)
{
    if (!has_part(method, part)) return TG_NO_TENSOR;
    int64_t start = part_start(method, part, shape);
    return tg_reshape(tg_rows(packed, start, part_start(method, part + 1, shape) - start),
                      part_shape(part, *shape));
}

NEVER_INLINE static struct parts unpack(tg_tensor *packed, enum method method, const tg_dims *shape)
{
    tg_tensor *values = view_of(packed, method, VALUES, shape), *left = view_of(packed, method, LEFT, shape);
    return (struct parts){values, left, view_of(packed, method, RIGHT, shape)};
}

static tg_status check_matrices(struct call *call)
{
    const tg_dims *shape = &call->in[0]->shape;
    if (method_of(call->op) == EIGH && tgi_square_shape(call)) return tg_error();
    return shape->count < 2 ? tgi_fail_shape(call, "the shape must be [..., m, n]", 0) : TG_OK;
}

static tg_dims packed_shape(const struct call *call)
{
    return TG_DIMS(part_start(method_of(call->op), PARTS, &call->in[0]->shape));
}

static tg_status decomposition_shape(struct call *call)
{
    if (check_matrices(call)) return tg_error();
    call->out->shape = packed_shape(call);
    return TG_OK;
}

static tg_status decomposition_kernel(const struct call *call)
{
    return tgi_decompose(call, method_of(call->op), true, call->out->data);
}

/* ---- Gradients ---- */

static tg_tensor *as_row(tg_tensor *x) { return tg_expand_dims(x, -2); }
static tg_tensor *as_column(tg_tensor *x) { return tg_expand_dims(x, -1); }

/* (x - x^T) / 2 over values[j] + sign values[i]. Its diagonal is 0, and the ones keep that from being 0 / 0. */
static tg_tensor *skew_over(tg_tensor *x, tg_tensor *values, double sign, const struct value *a)
{
    int64_t k = min64(rows_of(&a->shape), last_length(&a->shape));
    tg_tensor *divisors = tg_add(as_row(values), as_column(tg_scale(values, sign)));
    divisors = tg_add(tg_scale(divisors, 2), tg_eye(a->dtype, k, k));
    return tgi_chain_div(tg_sub(x, transposed(x)), divisors);
}

NEVER_INLINE static tg_tensor *columns_of(tg_tensor *x, int64_t first, int64_t count, int rank)
{
    tg_dims begin = TG_DIMS_COUNTING(rank), size = begin;
    for (int axis = 0; axis < rank; axis++) size.at[axis] = -1;
    begin.at[rank - 1] = first;
    size.at[rank - 1] = count;
    return tg_slice(x, begin, size);
}

/* For a square r: da = (dq + q s) r^-T, where s is symmetric and has the lower triangle of r dr^T - dq^T q. */
static tg_tensor *tall_qr_gradient(tg_tensor *q, tg_tensor *r, tg_tensor *dq, tg_tensor *dr)
{
    tg_tensor *s = tg_matmul_with(r, dr, false, true);
    s = tgi_mirror_lower(tg_sub(s, tg_matmul_with(dq, q, true, false)));
    return transposed(tg_triangular_solve(r, transposed(tg_add(dq, tg_matmul(q, s))), false));
}

/* The further columns of a wide a are q times those of r. */
static tg_tensor *qr_gradient(struct parts y, struct parts dy, const struct value *a)
{
    int64_t m = rows_of(&a->shape);
    int rank = a->shape.count;
    if (m >= last_length(&a->shape)) return tall_qr_gradient(y.left, y.right, dy.left, dy.right);
    tg_tensor *further = tg_matmul(y.left, columns_of(y.right, m, -1, rank));
    tg_tensor *d_further = columns_of(dy.right, m, -1, rank);
    tg_tensor *dq = tg_add(dy.left, tg_matmul_with(further, d_further, false, true));
    tg_tensor *square = columns_of(y.right, 0, m, rank);
    square = tall_qr_gradient(y.left, square, dq, columns_of(dy.right, 0, m, rank));
    return tg_concat((tg_tensor *[]){square, tg_matmul(y.left, d_further)}, 2, -1);
}

static tg_tensor *eigh_gradient(struct parts y, struct parts dy, const struct value *a)
{
    tg_tensor *inner = skew_over(tg_matmul_with(y.left, dy.left, true, false), y.values, -1, a);
    inner = tg_add(inner, tg_diagonal_matrix(dy.values));
    return tg_matmul_with(tg_matmul(y.left, inner), y.left, false, true);
}

/* Turning u and v together moves a by the values' differences, and turning them apart by their sums. The longer
 * side's vectors can also leave their span. */
static tg_tensor *svd_gradient(struct parts y, struct parts dy, const struct value *a)
{
    int64_t m = rows_of(&a->shape), n = last_length(&a->shape);
    tg_tensor *u = y.left, *s = y.values, *vt = y.right;
    tg_tensor *of_u = tg_matmul_with(u, dy.left, true, false),
              *of_v = tg_matmul_with(vt, dy.right, false, true);
    tg_tensor *inner = skew_over(tg_add(of_u, of_v), s, -1, a);
    inner = tg_add(inner, skew_over(tg_sub(of_u, of_v), s, 1, a));
    inner = tg_add(inner, tg_diagonal_matrix(dy.values));
    if (m > n) {
        tg_tensor *outside = tg_sub(dy.left, tg_matmul(u, of_u));
        outside = tgi_chain_div(outside, as_row(s));
        return tg_matmul(tg_add(tg_matmul(u, inner), outside), vt);
    }
    inner = tg_matmul(inner, vt);
    if (m == n) return tg_matmul(u, inner);
    tg_tensor *outside = tg_sub(dy.right, tg_matmul_with(of_v, vt, true, false));
    return tg_matmul(u, tg_add(inner, tgi_chain_div(outside, as_column(s))));
}

static void decomposition_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    enum method method = method_of(node->op);
    struct parts y = unpack(node->output, method, &node->in[0].shape);
    *dx = (method == QR     ? qr_gradient
           : method == EIGH ? eigh_gradient
                            : svd_gradient)(y, unpack(dy, method, &node->in[0].shape), &node->in[0]);
}

#define DECOMPOSITION(which)                                                                                \
    INPUTS({"a", FLOAT_DTYPES, 0}), .flags = OP_SAVES_OUTPUT, COMPUTES_IN(REAL_DTYPES), .traits = MAY_FAIL, \
                                    .shape = decomposition_shape, .kernel = decomposition_kernel,           \
                                    .gradient = decomposition_gradient, .family = &(const enum method)      \
    {                                                                                                       \
        which                                                                                               \
    }

static const struct op qr_op = {"qr", DECOMPOSITION(QR)};
static const struct op eigh_op = {"eigh", DECOMPOSITION(EIGH)};
static const struct op svd_op = {"svd", DECOMPOSITION(SVD)};

/* ---- The values alone, which cost far less. A recorded call keeps the vectors for its gradient ---- */

static tg_status values_shape(struct call *call)
{
    if (check_matrices(call)) return tg_error();
    call->out->shape = part_shape(VALUES, call->in[0]->shape);
    return TG_OK;
}

static tg_status values_kernel(const struct call *call)
{
    if (!call->memo) return tgi_decompose(call, method_of(call->op), false, call->out->data);
    tg_dims shape = packed_shape(call);
    const struct value *packed = tgi_new_memo(call, &shape);
    if (!packed || tgi_decompose(call, method_of(call->op), true, packed->data)) return tg_error();
    memcpy(call->out->data, packed->data, bytes_of(call->out));
    return TG_OK;
}

static tg_tensor *decompose_input(const struct node *node)
{
    return tgi_run(method_of(node->op) == EIGH ? &eigh_op : &svd_op, node->inputs, 1, NULL);
}

static void values_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    bool is_symmetric = method_of(node->op) == EIGH;
    struct parts y = unpack(tgi_memoized(node, decompose_input), method_of(node->op), &node->in[0].shape);
    *dx = tg_matmul_with(tg_mul(y.left, as_row(dy)), is_symmetric ? y.left : y.right, false, is_symmetric);
}

#define VALUES_OF(which)                                                                       \
    INPUTS({"a", FLOAT_DTYPES, INPUT_SAVED}), COMPUTES_IN(REAL_DTYPES),                        \
        .traits = WORKS_ALONG_AXES | MAY_FAIL, .shape = values_shape, .kernel = values_kernel, \
        .gradient = values_gradient, .family = &(const enum method)                            \
    {                                                                                          \
        which                                                                                  \
    }

static const struct op eigenvalues_op = {"eigenvalues", "those of each symmetric matrix, ascending",
                                         VALUES_OF(EIGH)};
static const struct op singular_values_op = {"singular_values", "those of each matrix, descending",
                                             VALUES_OF(SVD)};

const struct op *const tgi_decomposition_ops[] = {
    &eigenvalues_op, &singular_values_op, &qr_op, &eigh_op, &svd_op, NULL};

tg_tensor *tg_eigenvalues(tg_tensor *a) { return tgi_run(&eigenvalues_op, &a, 1, NULL); }
tg_tensor *tg_singular_values(tg_tensor *a) { return tgi_run(&singular_values_op, &a, 1, NULL); }

struct result {
    tg_tensor **place;
    const char *name;
    enum part part;
};

NEVER_INLINE static tg_status decompose_into(const struct op *op, tg_tensor *a, const struct result *results,
                                             int count)
{
    bool has_places = true;
    for (int i = 0; i < count; i++) {
        if (results[i].place) *results[i].place = NULL;
        has_places = has_places && is_given(results[i].place, op->name, results[i].name);
    }
    if (!has_places) return tg_error();

    struct formula formula = tgi_begin_formula(op->name);
    tg_tensor *packed = tgi_run(op, &a, 1, NULL), *views[PARTS] = {0};
    for (int i = 0; packed && i < count; i++) {
        views[i] = view_of(packed, method_of(op), results[i].part, &value_at(a)->shape);
        if (!views[i]) break;
    }
    if (tgi_end_formula(formula, views, count)) return tg_error();
    for (int i = 0; i < count; i++) *results[i].place = views[i];
    return TG_OK;
}

tg_status tg_qr(tg_tensor *a, tg_tensor **q, tg_tensor **r)
{
    return decompose_into(&qr_op, a, (struct result[]){{q, "q", LEFT}, {r, "r", RIGHT}}, 2);
}

tg_status tg_eigh(tg_tensor *a, tg_tensor **values, tg_tensor **vectors)
{
    return decompose_into(&eigh_op, a,
                          (struct result[]){{values, "values", VALUES}, {vectors, "vectors", LEFT}}, 2);
}

tg_status tg_svd(tg_tensor *a, tg_tensor **u, tg_tensor **s, tg_tensor **vt)
{
    return decompose_into(&svd_op, a, (struct result[]){{u, "u", LEFT}, {s, "s", VALUES}, {vt, "vt", RIGHT}},
                          3);
}
