/* Joining tensors, and cutting them apart again. */
#include "ops/shapes/joining.h"
#include "ops/attrs.h"
#include "ops/elements/strided.h"
#include "ops/promote.h"
#include "ops/registry.h"
#include "ops/shapes/checks.h"

struct join {
    int axis;
};

static const struct attr join_attrs[] = {AXIS_ATTR(join, 0)};

static tg_status concat_shape(struct call *call)
{
    int *axis = &((struct join *)call->attrs)->axis;
    tg_dims *shape = &call->out->shape;
    if (tgi_resolve_axis(axis, shape, call->who)) return tg_error();
    int64_t total = 0;
    for (int i = 0; i < call->count; i++) {
        const tg_dims *other = &call->in[i]->shape;
        if (other->count == shape->count) shape->at[*axis] = other->at[*axis];
        if (!same_shape(shape, other))
            return tgi_fail_shapes(call, "the shapes may differ only along the axis", 0, i);
        if (tgi_check_quantization(call, i)) return TG_ERROR_DTYPE;
        total = min64(total + other->at[*axis], 2 * MAX_ELEMENTS);
    }
    shape->at[*axis] = total;
    return TG_OK;
}

static tg_status stack_shape(struct call *call)
{
    int *axis = &((struct join *)call->attrs)->axis;
    for (int i = 1; i < call->count; i++) {
        if (!same_shape(&call->out->shape, &call->in[i]->shape))
            return tgi_fail_shapes(call, "the shapes must be equal", 0, i);
        if (tgi_check_quantization(call, i)) return TG_ERROR_DTYPE;
    }
    if (tgi_resolve_new_axis(axis, &call->out->shape, call->who)) return tg_error();
    tgi_insert_axis(&call->out->shape, *axis, call->count);
    return TG_OK;
}

static tg_status join_kernel(const struct call *call)
{
    enum { FEW_ROWS = 64, UNSHARED_BYTES = 32 << 10 }; /* are copied before a view would be set up */
    const struct value *out = call->out;
    int64_t rows = product_of(&out->shape, 0, ((const struct join *)call->attrs)->axis),
            size = (int64_t)dtype_size(out->dtype), stride = out->size / rows;
    char *to = out->data;
    for (int i = 0; i < call->count; i++) {
        const struct value *part = call->in[i];
        int64_t length = rows == 1 ? part->size : part->size / rows, bytes = length * size;
        if (rows == 1 && part->data == to) {
        } else if (rows == 1 && bytes == sizeof(double)) {
            memcpy(to, part->data, sizeof(double));
        } else if (rows == 1 && bytes == sizeof(float)) {
            memcpy(to, part->data, sizeof(float));
        } else if (rows <= FEW_ROWS && bytes >= (int64_t)sizeof(float) && rows * bytes <= UNSHARED_BYTES) {
            tgi_copy_runs(to, stride * size, part->data, bytes, rows, (size_t)bytes);
        } else {
            struct strided view;
            start_view(&view, out->dtype);
            add_view_axis(&view, rows, stride);
            add_view_axis(&view, length, 1);
            tgi_scatter_view(to, &view, part->data);
        }
        to += bytes;
    }
    return TG_OK;
}

static void join_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    int axis = ((const struct join *)node->attrs)->axis;
    bool is_stack = node->out->shape.count > node->in[0].shape.count;
    int64_t first = 0;
    for (int i = 0; i < node->count; i++) {
        int64_t length = is_stack ? 1 : node->in[i].shape.at[axis];
        if (node->wanted[i]) dx[i] = tgi_slice_along(dy, axis, first, length);
        if (node->wanted[i] && is_stack) dx[i] = tg_reshape(dx[i], node->in[i].shape);
        first += length;
    }
}

#define JOINS                                                                                    \
    INPUTS({"xs", ALL_DTYPES, INPUT_REPEATS}), ATTRS(join, join_attrs), COMPUTES_IN(ALL_DTYPES), \
        .traits = WORKS_ALONG_AXES | IS_LINEAR, .kernel = join_kernel, .gradient = join_gradient

const struct op tgi_concat_op = {"concat", "the tensors joined along an axis", JOINS, .shape = concat_shape};
const struct op tgi_stack_op = {"stack", "the tensors joined along a new axis", JOINS, .shape = stack_shape};

const struct op *const tgi_joining_ops[] = {&tgi_concat_op, &tgi_stack_op, NULL};

tg_tensor *tg_concat(tg_tensor *const *xs, int count, int axis)
{
    return tgi_run_on_list(&tgi_concat_op, xs, count, &(struct join){axis});
}

tg_tensor *tg_stack(tg_tensor *const *xs, int count, int axis)
{
    return tgi_run_on_list(&tgi_stack_op, xs, count, &(struct join){axis});
}

static tg_status cut(tg_tensor *x, int axis, tg_tensor **parts, int count, bool drops_axis, const char *who)
{
    const struct value *value = value_of(x, who, "x");
    if (!value || !tgi_is_array(parts, count, who, "parts") || tgi_resolve_axis(&axis, &value->shape, who))
        return tgi_clear_results(parts, count);
    int64_t length = value->shape.at[axis];
    if (drops_axis ? length != count : count == 0 || length % count != 0) {
        tg_fail(TG_ERROR_SHAPE, "%s: axis %d of shape %s does not give %d parts", who, axis,
                DIMS_TEXT(&value->shape), count);
        return tgi_clear_results(parts, count);
    }
    GUARDED formula = tgi_begin_formula(who);
    /* The slices come in a row, so that their gradients are joined in one step. */
    for (int i = 0; i < count; i++) parts[i] = tgi_slice_along(x, axis, i * (length / count), length / count);
    for (int i = 0; drops_axis && i < count; i++) parts[i] = tg_squeeze(parts[i], TG_DIMS(axis));
    return tgi_end_formula(formula, parts, count);
}

tg_status tg_split(tg_tensor *x, int axis, tg_tensor **parts, int count)
{
    return cut(x, axis, parts, count, false, __func__);
}

tg_status tg_unstack(tg_tensor *x, int axis, tg_tensor **parts, int count)
{
    return cut(x, axis, parts, count, true, __func__);
}
