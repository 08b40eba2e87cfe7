/* eigenvalues and singular_values, and tg_qr, tg_eigh and tg_svd, whose results are views of one packed one. */
#include "ops/linear_algebra/decomposition_gradients.h"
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

static void decomposition_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    enum method method = method_of(node->op);
    struct parts y = unpack(node->output, method, &node->in[0].shape);
    *dx = tgi_decomposition_gradient(method, y, unpack(dy, method, &node->in[0].shape), &node->in[0]);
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
    struct parts y = unpack(tgi_memoized(node, decompose_input), method_of(node->op), &node->in[0].shape);
    *dx = tgi_decomposition_gradient(method_of(node->op), y, (struct parts){dy, TG_NO_TENSOR, TG_NO_TENSOR},
                                     &node->in[0]);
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
