/* Ops that give the same buffer another shape. */
#include "ops/attrs.h"
#include "ops/registry.h"

struct reshape {
    tg_dims shape;
};

static const struct attr reshape_attrs[] = {REQUIRED_DIMS_ATTR(reshape, shape, STAYS)};

static tg_status reshape_shape(struct call *call)
{
    const tg_dims *asked = &((const struct reshape *)call->attrs)->shape;
    tg_dims *shape = &call->out->shape;
    int64_t size = call->in[0]->size, known = 0;
    if (tgi_check_dims(asked, call->who, "shape")) return tg_error();

    *shape = *asked;
    int64_t *unknown = NULL;
    for (int i = 0; i < shape->count && !unknown; i++)
        if (shape->at[i] == -1) *(unknown = &shape->at[i]) = 1;
    bool is_valid = true;
    for (int i = 0; i < shape->count; i++) is_valid &= shape->at[i] >= 0;
    if (is_valid && tgi_check_shape(shape, call->who, &known)) return tg_error();
    if (!is_valid || (unknown ? known == 0 || size % known != 0 : known != size))
        return tg_fail(TG_ERROR_SHAPE, "reshape: 'x' has shape %s, which cannot become %s",
                       DIMS_TEXT(&call->in[0]->shape), DIMS_TEXT(asked));
    if (unknown) *unknown = size / known;
    return tgi_share_first_input(call);
}

struct expand_dims {
    int axis;
};

static const struct attr expand_dims_attrs[] = {AXIS_ATTR(expand_dims, 0)};

static tg_status expand_dims_shape(struct call *call)
{
    int axis = ((const struct expand_dims *)call->attrs)->axis;
    if (tgi_resolve_new_axis(&axis, &call->out->shape, call->who)) return tg_error();
    tgi_insert_axis(&call->out->shape, axis, 1);
    return tgi_share_first_input(call);
}

struct squeeze {
    tg_dims axes;
};

static const struct attr squeeze_attrs[] = {DIMS_ATTR(squeeze, axes, STAYS, -1)};

static tg_status squeeze_shape(struct call *call)
{
    const tg_dims *axes = &((const struct squeeze *)call->attrs)->axes;
    tg_dims *shape = &call->out->shape;
    axis_set named = 0;
    if (tgi_resolve_axes(axes, shape, call->who, &named)) return tg_error();
    for (int axis = shape->count - 1; axis >= 0; axis--) {
        if (has_axis(named, axis) && shape->at[axis] == 1)
            tgi_remove_axis(shape, axis);
        else if (has_axis(named, axis) && axes->count != TG_ALL_AXES.count)
            return tg_fail(TG_ERROR_SHAPE, "squeeze: axis %d of shape %s is not of length 1", axis,
                           DIMS_TEXT(&call->in[0]->shape));
    }
    return tgi_share_first_input(call);
}

static void view_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    *dx = tg_reshape(dy, node->in[0].shape);
}

#define VIEW(name, summary)                                           \
    static const struct op name##_op = {#name,                        \
                                        summary,                      \
                                        INPUTS({"x", ALL_DTYPES, 0}), \
                                        ATTRS(name, name##_attrs),    \
                                        .traits = IS_LINEAR,          \
                                        .shape = name##_shape,        \
                                        .gradient = view_gradient}

VIEW(reshape, "x under another shape, in which one length may be -1");
VIEW(expand_dims, "x with an axis of length 1 added");
VIEW(squeeze, "x without axes of length 1");

const struct op *const tgi_view_ops[] = {&reshape_op, &expand_dims_op, &squeeze_op, NULL};

tg_tensor *tg_reshape(tg_tensor *x, tg_dims shape)
{
    return tgi_run(&reshape_op, &x, 1, &(struct reshape){shape});
}
tg_tensor *tg_expand_dims(tg_tensor *x, int axis)
{
    return tgi_run(&expand_dims_op, &x, 1, &(struct expand_dims){axis});
}
tg_tensor *tg_squeeze(tg_tensor *x, tg_dims axes)
{
    return tgi_run(&squeeze_op, &x, 1, &(struct squeeze){axes});
}
