#include "ops/shapes/rearranging.h"

#include "ops/attrs.h"
#include "ops/registry.h"
#include "ops/shapes/checks.h"
#include "ops/shapes/joining.h"
#include "ops/unbroadcast.h"

/* How the result reads its input. */
struct rearrangement {
    void (*view)(struct strided *view, const struct call *call);
};

void tgi_rearranged_view(struct strided *view, const struct call *call)
{
    start_view(view, call->out->dtype);
    ((const struct rearrangement *)call->op->family)->view(view, call);
}

static tg_status rearrange_kernel(const struct call *call)
{
    struct strided view;
    tgi_rearranged_view(&view, call);
    tgi_gather_view(call->out->data, call->in[0]->data, &view);
    return TG_OK;
}

#define REARRANGEMENT(name, summary)                                            \
    static const struct op name##_op = {#name,                                  \
                                        summary,                                \
                                        INPUTS({"x", ALL_DTYPES, 0}),           \
                                        ATTRS(name, name##_attrs),              \
                                        .traits = WORKS_ALONG_AXES | IS_LINEAR, \
                                        .shape = name##_shape,                  \
                                        .kernel = rearrange_kernel,             \
                                        .gradient = name##_gradient,            \
                                        .family = &(const struct rearrangement){name##_view}}

/* ---- transpose ---- */

struct transpose {
    tg_dims perm;
};

static const struct attr transpose_attrs[] = {DIMS_ATTR(transpose, perm, ORDERS_AXES, -1)};

static tg_status transpose_shape(struct call *call)
{
    tg_dims *perm = &((struct transpose *)call->attrs)->perm;
    const tg_dims *shape = &call->in[0]->shape;
    if (perm->count == TG_ALL_AXES.count)
        for (perm->count = 0; perm->count < shape->count; perm->count++)
            perm->at[perm->count] = shape->count - 1 - perm->count;
    axis_set axes = 0;
    if (tgi_resolve_axes(perm, shape, call->who, &axes)) return tg_error();
    if (perm->count != shape->count)
        return tg_fail(TG_ERROR_SHAPE, "transpose: 'perm' must name each axis of shape %s, but got %s",
                       DIMS_TEXT(shape), DIMS_TEXT(perm));
    for (int i = 0; i < perm->count; i++) {
        if (perm->at[i] < 0) perm->at[i] += shape->count;
        call->out->shape.at[i] = shape->at[perm->at[i]];
    }
    return TG_OK;
}

static void transpose_view(struct strided *view, const struct call *call)
{
    const tg_dims *perm = &((const struct transpose *)call->attrs)->perm;
    for (int i = 0; i < perm->count; i++)
        add_view_axis(view, call->out->shape.at[i], stride_of(&call->in[0]->shape, (int)perm->at[i]));
}

static void transpose_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    const tg_dims *perm = &((const struct transpose *)node->attrs)->perm;
    tg_dims inverse = {.count = perm->count};
    for (int i = 0; i < perm->count; i++) inverse.at[perm->at[i]] = i;
    *dx = tg_transpose(dy, inverse);
}

REARRANGEMENT(transpose, "x with its axes in the order of perm, by default reversed");

/* ---- broadcast_to ---- */

struct broadcast_to {
    tg_dims shape;
};

static const struct attr broadcast_to_attrs[] = {REQUIRED_DIMS_ATTR(broadcast_to, shape, GIVES_SHAPE)};

static tg_status broadcast_to_shape(struct call *call)
{
    struct value *out = call->out;
    out->shape = ((const struct broadcast_to *)call->attrs)->shape;
    if (tgi_check_shape(&out->shape, call->who, &out->size)) return tg_error();
    if (!tgi_broadcasts_to(&call->in[0]->shape, &out->shape))
        return tg_fail(TG_ERROR_SHAPE, "broadcast_to: 'x' has shape %s, which does not broadcast to %s",
                       DIMS_TEXT(&call->in[0]->shape), DIMS_TEXT(&out->shape));
    return out->size == call->in[0]->size ? tgi_share_first_input(call) : TG_OK;
}

static void broadcast_to_view(struct strided *view, const struct call *call)
{
    tgi_broadcast_view(view, call->in[0], &call->out->shape);
}

static void broadcast_to_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    *dx = sum_to_input(node, 0, dy);
}

REARRANGEMENT(broadcast_to, "x repeated to fill a shape");

/* ---- tile ---- */

struct tile {
    tg_dims reps;
};

static const struct attr tile_attrs[] = {REQUIRED_DIMS_ATTR(tile, reps, LISTS_STEPS)};

static tg_status tile_shape(struct call *call)
{
    const tg_dims *reps = &((const struct tile *)call->attrs)->reps;
    int64_t *lengths = call->out->shape.at;
    if (tgi_check_counts(call, reps, "reps")) return tg_error();
    for (int axis = 0; axis < reps->count; axis++)
        if (__builtin_mul_overflow(lengths[axis], reps->at[axis], &lengths[axis])) lengths[axis] = INT64_MAX;
    return TG_OK;
}

static void tile_view(struct strided *view, const struct call *call)
{
    const tg_dims *shape = &call->in[0]->shape;
    for (int axis = 0; axis < shape->count; axis++) {
        add_view_axis(view, ((const struct tile *)call->attrs)->reps.at[axis], 0);
        add_view_axis(view, shape->at[axis], stride_of(shape, axis));
    }
}

/* An axis at a time, since all at once could need twice the rank. 16-bit sums are rounded only at the end. */
static void tile_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    const tg_dims *reps = &((const struct tile *)node->attrs)->reps;
    tg_dims shape = node->out->shape;
    if (dtype_in(node->out->dtype, HALF_DTYPES)) dy = tg_cast(dy, TG_FLOAT32);
    for (int axis = 0; axis < shape.count; axis++) {
        shape.at[axis] = node->in[0].shape.at[axis];
        if (reps->at[axis] == 1) continue;
        tg_dims copies =
            TG_DIMS(product_of(&shape, 0, axis), reps->at[axis], product_of(&shape, axis, shape.count));
        dy = tg_sum(tg_reshape(dy, copies), TG_DIMS(1));
    }
    *dx = tg_cast(tg_reshape(dy, shape), node->out->dtype);
}

REARRANGEMENT(tile, "x repeated along each axis");

/* ---- reverse ---- */

struct reverse {
    tg_dims axes;
    axis_set reversed;
};

static const struct attr reverse_attrs[] = {DIMS_ATTR(reverse, axes, NAMES_AXES, -1),
                                            INNER_ATTR(reverse, reversed)};

static tg_status reverse_shape(struct call *call)
{
    struct reverse *attrs = call->attrs;
    return tgi_resolve_axes(&attrs->axes, &call->out->shape, call->who, &attrs->reversed);
}

static void reverse_view(struct strided *view, const struct call *call)
{
    const tg_dims *shape = &call->out->shape;
    for (int axis = 0; axis < shape->count; axis++) {
        bool is_reversed = has_axis(((const struct reverse *)call->attrs)->reversed, axis);
        if (is_reversed) view->start += (shape->at[axis] - 1) * stride_of(shape, axis);
        add_view_axis(view, shape->at[axis], is_reversed ? -stride_of(shape, axis) : stride_of(shape, axis));
    }
}

static void reverse_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    *dx = tg_reverse(dy, ((const struct reverse *)node->attrs)->axes);
}

REARRANGEMENT(reverse, "x backwards along the axes");

/* ---- roll ---- */

struct roll {
    int64_t shift; /* the shape rule brings it to between 0 and the axis's length */
    int axis;
};

static const struct attr roll_attrs[] = {REQUIRED_ATTR(roll, shift), AXIS_ATTR(roll, -1)};

static tg_status roll_shape(struct call *call)
{
    struct roll *attrs = call->attrs;
    if (tgi_resolve_axis(&attrs->axis, &call->out->shape, call->who)) return tg_error();
    int64_t length = max64(call->out->shape.at[attrs->axis], 1);
    attrs->shift = (attrs->shift % length + length) % length;
    return TG_OK;
}

static tg_status roll_kernel(const struct call *call)
{
    const struct roll *attrs = call->attrs;
    struct around_axis x = around_axis(&call->out->shape, attrs->axis);
    int64_t row = x.inner * (int64_t)dtype_size(call->out->dtype), slab = x.length * row,
            wrapped = attrs->shift * row;
    char *to = call->out->data;
    const char *from = call->in[0]->data;
    tgi_copy_runs(to + wrapped, slab, from, slab, x.outer, (size_t)(slab - wrapped));
    tgi_copy_runs(to, slab, from + slab - wrapped, slab, x.outer, (size_t)wrapped);
    return TG_OK;
}

static tg_tensor *roll_formula(const struct call *call)
{
    const struct roll *attrs = call->attrs;
    int64_t kept = call->out->shape.at[attrs->axis] - attrs->shift;
    tg_tensor *wrapped = tgi_slice_along(call->inputs[0], attrs->axis, kept, attrs->shift);
    return tg_concat((tg_tensor *[]){wrapped, tgi_slice_along(call->inputs[0], attrs->axis, 0, kept)}, 2,
                     attrs->axis);
}

static void roll_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    const struct roll *attrs = node->attrs;
    *dx = tg_roll(dy, -attrs->shift, attrs->axis);
}

static const struct op roll_op = {"roll",
                                  "x moved on along an axis; what leaves at one end enters at the other",
                                  INPUTS({"x", ALL_DTYPES, 0}),
                                  ATTRS(roll, roll_attrs),
                                  .traits = WORKS_ALONG_AXES | IS_LINEAR,
                                  .shape = roll_shape,
                                  .kernel = roll_kernel,
                                  .formula = roll_formula,
                                  .gradient = roll_gradient};

const struct op *const tgi_rearranging_ops[] = {&transpose_op, &broadcast_to_op, &tile_op,
                                                &reverse_op,   &roll_op,         NULL};

tg_tensor *tg_transpose(tg_tensor *x, tg_dims perm)
{
    return tgi_run(&transpose_op, &x, 1, &(struct transpose){perm});
}

tg_tensor *tg_swap_axes(tg_tensor *x, int first, int second)
{
    const struct value *value = value_of(x, __func__, "x");
    if (!value || tgi_resolve_axis(&first, &value->shape, __func__) ||
        tgi_resolve_axis(&second, &value->shape, __func__))
        return NULL;
    tg_dims perm = {value->shape.count};
    for (int axis = 0; axis < perm.count; axis++)
        perm.at[axis] = axis == first ? second : axis == second ? first : axis;
    return tg_transpose(x, perm);
}

tg_tensor *tg_broadcast_to(tg_tensor *x, tg_dims shape)
{
    return tgi_run(&broadcast_to_op, &x, 1, &(struct broadcast_to){shape});
}

tg_tensor *tg_tile(tg_tensor *x, tg_dims reps) { return tgi_run(&tile_op, &x, 1, &(struct tile){reps}); }

tg_tensor *tg_reverse(tg_tensor *x, tg_dims axes)
{
    return tgi_run(&reverse_op, &x, 1, &(struct reverse){axes, 0});
}

tg_tensor *tg_roll(tg_tensor *x, int64_t shift, int axis)
{
    return tgi_run(&roll_op, &x, 1, &(struct roll){shift, axis});
}
