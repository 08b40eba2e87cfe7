/* Ops on the diagonals of the last two axes. */
#include "ops/attrs.h"
#include "ops/elements/convert.h"
#include "ops/elements/strided.h"
#include "ops/registry.h"

struct band_part {
    int64_t lower, upper;
};

static const struct attr band_part_attrs[] = {REQUIRED_ATTR(band_part, lower), REQUIRED_ATTR(band_part, upper)};

static tg_status matrices_shape(struct call *call)
{
    return call->out->shape.count >= 2 ? TG_OK : tgi_fail_shape(call, "there must be two axes or more", 0);
}

static tg_status band_part_kernel(const struct call *call)
{
    const struct band_part *attrs = call->attrs;
    const struct value *out = call->out;
    int64_t columns = last_length(&out->shape), rows = out->shape.at[out->shape.count - 2];
    memset(out->data, 0, bytes_of(out));
    for (int64_t i = 0; i < out->size / columns; i++) {
        int64_t row = i % rows, first = attrs->lower < 0 ? 0 : max64(row - attrs->lower, 0);
        int64_t end = attrs->upper < 0 ? columns : min64(row + min64(attrs->upper, columns) + 1, columns);
        if (first < end)
            tgi_read_elements(element_at(out->data, i * columns + first, out->dtype), out->dtype, call->in[0],
                              i * columns + first, end - first);
    }
    return TG_OK;
}

static void band_part_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    const struct band_part *attrs = node->attrs;
    *dx = tg_band_part(dy, attrs->lower, attrs->upper);
}

static const struct op band_part_op = {"band_part",
                                       "a band around the diagonal of the last two axes; -1 keeps a whole side",
                                       INPUTS({"x", NUMERIC_DTYPES, 0}),
                                       ATTRS(band_part, band_part_attrs),
                                       .traits = WORKS_ALONG_AXES | IS_LINEAR,
                                       .shape = matrices_shape,
                                       .kernel = band_part_kernel,
                                       .gradient = band_part_gradient};

static void view_diagonals(struct strided *view, const struct value *matrices)
{
    const tg_dims *shape = &matrices->shape;
    int64_t rows = shape->at[shape->count - 2], columns = last_length(shape);
    start_view(view, matrices->dtype);
    add_view_axis(view, product_of(shape, 0, shape->count - 2), rows * columns);
    add_view_axis(view, min64(rows, columns), columns + 1);
}

static tg_status diagonal_shape(struct call *call)
{
    tg_dims *shape = &call->out->shape;
    if (matrices_shape(call)) return tg_error();
    shape->count--;
    shape->at[shape->count - 1] = min64(last_length(shape), shape->at[shape->count]);
    return TG_OK;
}

static tg_status diagonal_kernel(const struct call *call)
{
    struct strided view;
    view_diagonals(&view, call->in[0]);
    tgi_gather_view(call->out->data, call->in[0]->data, &view);
    return TG_OK;
}

static void diagonal_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    const tg_dims *shape = &node->in[0].shape;
    tg_dims none = {shape->count}, rest = none;
    for (int axis = shape->count - 2; axis < shape->count; axis++)
        rest.at[axis] = shape->at[axis] - last_length(&node->out->shape);
    *dx = tg_diagonal_matrix(dy);
    if (!same_shape(&rest, &none)) *dx = tg_pad(*dx, none, rest, 0);
}

static tg_status diagonal_matrix_shape(struct call *call)
{
    tg_dims *shape = &call->out->shape;
    int axis = -1;
    if (shape->count == 0) return tgi_fail_shape(call, "there must be an axis", 0);
    if (tgi_resolve_new_axis(&axis, shape, call->who)) return tg_error();
    tgi_insert_axis(shape, axis, last_length(shape));
    return TG_OK;
}

static tg_status diagonal_matrix_kernel(const struct call *call)
{
    struct strided view;
    view_diagonals(&view, call->out);
    tgi_scatter_view(memset(call->out->data, 0, bytes_of(call->out)), &view, call->in[0]->data);
    return TG_OK;
}

static void diagonal_matrix_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    (void)node;
    *dx = tg_diagonal(dy);
}

static const struct op diagonal_op = {"diagonal",
                                      "the diagonal of the last two axes",
                                      INPUTS({"x", ALL_DTYPES, 0}),
                                      .traits = WORKS_ALONG_AXES | IS_LINEAR,
                                      .shape = diagonal_shape,
                                      .kernel = diagonal_kernel,
                                      .gradient = diagonal_gradient};
static const struct op diagonal_matrix_op = {"diagonal_matrix",
                                             "square matrices with x's last axis as their diagonal",
                                             INPUTS({"x", NUMERIC_DTYPES, 0}),
                                             .traits = WORKS_ALONG_AXES | IS_LINEAR,
                                             .shape = diagonal_matrix_shape,
                                             .kernel = diagonal_matrix_kernel,
                                             .gradient = diagonal_matrix_gradient};

const struct op *const tgi_diagonal_ops[] = {&band_part_op, &diagonal_op, &diagonal_matrix_op, NULL};

tg_tensor *tg_band_part(tg_tensor *x, int64_t lower, int64_t upper)
{
    return tgi_run(&band_part_op, &x, 1, &(struct band_part){lower, upper});
}

tg_tensor *tg_diagonal(tg_tensor *x) { return tgi_run(&diagonal_op, &x, 1, NULL); }
tg_tensor *tg_diagonal_matrix(tg_tensor *x) { return tgi_run(&diagonal_matrix_op, &x, 1, NULL); }
