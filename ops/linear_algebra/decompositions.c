/* eigenvalues, singular_values, and the decompositions that give vectors too. */
#include "ops/linear_algebra/decomposition_gradients.h"
#include "ops/promote.h"
#include "ops/registry.h"

static enum method method_of(const struct op *op) { return *(const enum method *)op->family; }

static tg_dims part_shape(enum part part, tg_dims shape)
{
    int64_t k = min64(rows_of(&shape), last_length(&shape));
    shape.at[shape.count - (part == LEFT ? 1 : 2)] = k;
    shape.count -= part == VALUES;
    return shape;
}

static tg_status decomposition_shape(struct call *call)
{
    enum method method = method_of(call->op);
    if (method == EIGH && tgi_square_shape(call)) return tg_error();
    if (call->in[0]->shape.count < 2) return tgi_fail_shape(call, "the shape must be [..., m, n]", 0);
    for (int i = 0; i < call->result_count; i++)
        call->out[i].shape = part_shape((enum part)((int)first_part(method) + i), call->in[0]->shape);
    return TG_OK;
}

static tg_status decomposition_kernel(const struct call *call)
{
    return tgi_decompose(call, method_of(call->op));
}

static struct parts parts_among(tg_tensor *const *results, int count, enum method method)
{
    tg_tensor *parts[PARTS] = {TG_NO_TENSOR, TG_NO_TENSOR, TG_NO_TENSOR};
    for (int i = 0; i < count; i++) parts[(int)first_part(method) + i] = results[i];
    return (struct parts){parts[VALUES], parts[LEFT], parts[RIGHT]};
}

static void decomposition_gradient(const struct node *node, UNUSED tg_tensor *dy, tg_tensor **dx)
{
    enum method method = method_of(node->op);
    *dx = tgi_decomposition_gradient(method, parts_among(node->outputs, node->result_count, method),
                                     parts_among(node->dys, node->result_count, method), &node->in[0]);
}

#define DECOMPOSITION(which)                                                                       \
    COMPUTES_IN(REAL_DTYPES), .traits = WORKS_ALONG_AXES | MAY_FAIL, .shape = decomposition_shape, \
                              .kernel = decomposition_kernel, .family = &(const enum method)       \
    {                                                                                              \
        which                                                                                      \
    }
#define WITH_VECTORS \
    INPUTS({"a", FLOAT_DTYPES, 0}), .flags = OP_SAVES_OUTPUT, .gradient = decomposition_gradient

static const struct op qr_op = {"qr", WITH_VECTORS, DECOMPOSITION(QR)};
static const struct op eigh_op = {"eigh", WITH_VECTORS, DECOMPOSITION(EIGH)};
static const struct op svd_op = {"svd", WITH_VECTORS, DECOMPOSITION(SVD)};

/* The values alone cost far less, so only their gradient finds the vectors. */
static void values_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    enum method method = method_of(node->op);
    tg_tensor *y[PARTS] = {0};
    int count = method == EIGH ? 2 : 3;
    *dx = tgi_run_all(method == EIGH ? &eigh_op : &svd_op, node->inputs, 1, NULL, y, count)
              ? NULL
              : tgi_decomposition_gradient(method, parts_among(y, count, method), parts_among(&dy, 1, method),
                                           &node->in[0]);
}

#define VALUES_OF(which) \
    INPUTS({"a", FLOAT_DTYPES, INPUT_SAVED}), .gradient = values_gradient, DECOMPOSITION(which)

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

    tg_tensor *parts[PARTS] = {0};
    if (tgi_run_all(op, &a, 1, NULL, parts, count)) return tg_error();
    for (int i = 0; i < count; i++) *results[i].place = parts[i];
    return TG_OK;
}

tg_status tg_qr(tg_tensor *a, tg_tensor **q, tg_tensor **r)
{
    return decompose_into(&qr_op, a, (struct result[]){{q, "q"}, {r, "r"}}, 2);
}

tg_status tg_eigh(tg_tensor *a, tg_tensor **values, tg_tensor **vectors)
{
    return decompose_into(&eigh_op, a, (struct result[]){{values, "values"}, {vectors, "vectors"}}, 2);
}

tg_status tg_svd(tg_tensor *a, tg_tensor **u, tg_tensor **s, tg_tensor **vt)
{
    return decompose_into(&svd_op, a, (struct result[]){{s, "s"}, {u, "u"}, {vt, "vt"}}, 3);
}
