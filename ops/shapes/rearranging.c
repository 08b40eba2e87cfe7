/* Ops that are one strided copy. */
#include "ops/attrs.h"
#include "ops/data/convert.h"
#include "ops/data/strided.h"
#include "ops/registry.h"
#include "ops/unbroadcast.h"

/* How the result reads its input. */
struct rearrangement {
    void (*view)(struct strided *view, const struct call *call);
};

static tg_status rearrange_kernel(const struct call *call)
{
    struct strided view;
    start_view(&view, call->out->dtype);
    ((const struct rearrangement *)call->op->family)->view(&view, call);
    tgi_gather_view(call->out->data, call->in[0]->data, &view);
    return TG_OK;
}

#define REARRANGEMENT(name, summary, ...)                                                     \
    static const struct op name##_op = {#name,                                                \
                                        summary,                                              \
                                        INPUTS({"x", ALL_DTYPES, 0}),                         \
                                        ATTRS(name, name##_attrs),                            \
                                        .shape = name##_shape,                                \
                                        .kernel = rearrange_kernel,                           \
                                        .gradient = name##_gradient,                          \
                                        .family = &(const struct rearrangement){name##_view}, \
                                        __VA_ARGS__}

/* Checks a list with one count for each axis. */
static tg_status check_counts(const struct call *call, const tg_dims *counts, const char *name)
{
    if (tgi_check_dims(counts, call->who, name)) return tg_error();
    bool is_valid = counts->count == call->in[0]->shape.count;
    for (int i = 0; i < counts->count; i++) is_valid &= counts->at[i] >= 0 && counts->at[i] <= MAX_ELEMENTS;
    if (is_valid) return TG_OK;
    return tg_fail(TG_ERROR_SHAPE,
                   "%s: '%s' must hold a count of 0 or more for each axis of shape %s, but got %s", call->who,
                   name, DIMS_TEXT(&call->in[0]->shape), DIMS_TEXT(counts));
}

/* ---- transpose ---- */

struct transpose {
    tg_dims perm;
};

static const struct attr transpose_attrs[] = {DIMS_ATTR(transpose, perm, -1)};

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

REARRANGEMENT(transpose, "x with its axes in the order of perm, by default reversed", );

/* ---- broadcast_to ---- */

struct broadcast_to {
    tg_dims shape;
};

static const struct attr broadcast_to_attrs[] = {
    REQUIRED_ATTR(broadcast_to, shape, tgi_parse_dims, TG_ATTR_DIMS)};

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

REARRANGEMENT(broadcast_to, "x repeated to fill a shape", );

/* ---- slice and pad, each the other's gradient ---- */

struct slice {
    tg_dims begin, size;
};

static const struct attr slice_attrs[] = {REQUIRED_ATTR(slice, begin, tgi_parse_dims, TG_ATTR_DIMS),
                                          REQUIRED_ATTR(slice, size, tgi_parse_dims, TG_ATTR_DIMS)};

static void view_window(struct strided *view, const tg_dims *whole, const tg_dims *begin, const tg_dims *size)
{
    for (int axis = 0; axis < whole->count; axis++) {
        view->start += begin->at[axis] * stride_of(whole, axis);
        add_view_axis(view, size->at[axis], stride_of(whole, axis));
    }
}

static void slice_view(struct strided *view, const struct call *call)
{
    view_window(view, &call->in[0]->shape, &((const struct slice *)call->attrs)->begin, &call->out->shape);
}

static tg_status slice_shape(struct call *call)
{
    struct slice *attrs = call->attrs;
    const tg_dims *shape = &call->in[0]->shape;
    if (tgi_check_dims(&attrs->begin, call->who, "begin") || tgi_check_dims(&attrs->size, call->who, "size"))
        return tg_error();
    tg_dims begin = {.count = shape->count};
    bool fits = attrs->begin.count <= shape->count && attrs->size.count <= shape->count, is_empty = false;
    for (int axis = 0; fits && axis < shape->count; axis++) {
        int64_t first = begin.at[axis] = axis < attrs->begin.count ? attrs->begin.at[axis] : 0;
        int64_t size = axis < attrs->size.count ? attrs->size.at[axis] : -1;
        fits = first >= 0 && first <= shape->at[axis] && size >= -1 && size <= shape->at[axis] - first;
        if (fits) is_empty |= (call->out->shape.at[axis] = size == -1 ? shape->at[axis] - first : size) == 0;
    }
    if (!fits)
        return tg_fail(TG_ERROR_SHAPE, "slice: begin %s and size %s do not fit in shape %s",
                       DIMS_TEXT(&attrs->begin), DIMS_TEXT(&attrs->size), DIMS_TEXT(shape));
    attrs->begin = begin;
    if (is_empty) return TG_OK;

    struct strided view;
    start_view(&view, call->out->dtype);
    slice_view(&view, call);
    if (view.rank == 1 && view.stride[0] <= 1) call->view_start = view.start;
    return TG_OK;
}

static void slice_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    tg_dims before = ((const struct slice *)node->attrs)->begin, after = before;
    for (int axis = 0; axis < after.count; axis++)
        after.at[axis] = node->in[0].shape.at[axis] - node->out->shape.at[axis] - before.at[axis];
    *dx = tg_pad(dy, before, after, 0);
}

static void add_window(const struct strided *view, int axis, void *sums, const void **terms, tg_dtype dtype)
{
    int64_t length = view->length[axis], stride = view->stride[axis];
    if (axis < view->rank - 1) {
        for (int64_t i = 0; i < length; i++)
            add_window(view, axis + 1, element_at(sums, i * stride, dtype), terms, dtype);
        return;
    }
    tgi_add_run(sums, stride, *terms, length, dtype);
    *terms = const_element_at(*terms, length, dtype);
}

static tg_status add_to_slice_kernel(const struct call *call)
{
    const struct value *out = call->out, *part = call->in[1];
    if (out->data != call->in[0]->data) memcpy(out->data, call->in[0]->data, bytes_of(out));
    struct strided view;
    start_view(&view, out->dtype);
    view_window(&view, &out->shape, &((const struct slice *)call->attrs)->begin, &part->shape);
    const void *terms = part->data;
    if (part->size > 0) add_window(&view, 0, element_at(out->data, view.start, out->dtype), &terms, out->dtype);
    return TG_OK;
}

static void add_to_slice_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    dx[0] = dy;
    if (node->wanted[1]) dx[1] = tg_slice(dy, ((const struct slice *)node->attrs)->begin, node->in[1].shape);
}

static const struct op add_to_slice_op = {
    "add_to_slice", INPUTS({"x", REAL_DTYPES | COMPLEX_DTYPES, 0}, {"part", REAL_DTYPES | COMPLEX_DTYPES, 0}),
    .attrs_size = sizeof(struct slice), .kernel = add_to_slice_kernel, .gradient = add_to_slice_gradient};

static tg_tensor *add_slice_gradient(const struct node *node, tg_tensor *dy, tg_tensor *sum)
{
    struct slice attrs = *(const struct slice *)node->attrs;
    return tgi_run_in_place(&add_to_slice_op, (tg_tensor *[]){sum, dy}, 2, &attrs);
}

REARRANGEMENT(slice, "a window of x; a size of -1 is the rest, and missing axes are whole",
              .add_gradient = add_slice_gradient);

struct pad {
    tg_dims before, after;
    double value;
};

static const struct attr pad_attrs[] = {REQUIRED_ATTR(pad, before, tgi_parse_dims, TG_ATTR_DIMS),
                                        REQUIRED_ATTR(pad, after, tgi_parse_dims, TG_ATTR_DIMS),
                                        NUMBER_ATTR(pad, value, tgi_parse_number, 0)};

static tg_status pad_shape(struct call *call)
{
    const struct pad *attrs = call->attrs;
    if (check_counts(call, &attrs->before, "before") || check_counts(call, &attrs->after, "after"))
        return tg_error();
    for (int axis = 0; axis < attrs->before.count; axis++)
        call->out->shape.at[axis] += attrs->before.at[axis] + attrs->after.at[axis];
    return TG_OK;
}

static tg_status pad_kernel(const struct call *call)
{
    const struct pad *attrs = call->attrs;
    const struct value *out = call->out;
    if (out->dtype == TG_STRING) {
        tgi_repeat(out->data, &(const char *){""}, sizeof(char *), out->size);
    } else if (dtype_in(out->dtype, QUANTIZED_DTYPES)) {
        int16_t code = 0;
        tgi_quantize(&code, out->dtype, out->quantization, &(float){(float)attrs->value}, 1);
        tgi_repeat(out->data, &code, dtype_size(out->dtype), out->size);
    } else {
        tgi_fill(out->data, out->dtype, out->size, attrs->value);
    }
    struct strided view;
    start_view(&view, out->dtype);
    view_window(&view, &out->shape, &attrs->before, &call->in[0]->shape);
    tgi_scatter_view(out->data, &view, call->in[0]->data);
    return TG_OK;
}

static void pad_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    *dx = tg_slice(dy, ((const struct pad *)node->attrs)->before, node->in[0].shape);
}

static const struct op pad_op = {"pad",
                                 "x with a border of value",
                                 INPUTS({"x", ALL_DTYPES, 0}),
                                 ATTRS(pad, pad_attrs),
                                 .shape = pad_shape,
                                 .kernel = pad_kernel,
                                 .gradient = pad_gradient};

/* ---- tile ---- */

struct tile {
    tg_dims reps;
};

static const struct attr tile_attrs[] = {REQUIRED_ATTR(tile, reps, tgi_parse_dims, TG_ATTR_DIMS)};

static tg_status tile_shape(struct call *call)
{
    const tg_dims *reps = &((const struct tile *)call->attrs)->reps;
    int64_t *lengths = call->out->shape.at;
    if (check_counts(call, reps, "reps")) return tg_error();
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

REARRANGEMENT(tile, "x repeated along each axis", );

/* ---- reverse ---- */

struct reverse {
    tg_dims axes;
    axis_set reversed;
};

static const struct attr reverse_attrs[] = {DIMS_ATTR(reverse, axes, -1)};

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

REARRANGEMENT(reverse, "x backwards along the axes", );

const struct op *const tgi_rearranging_ops[] = {&transpose_op, &broadcast_to_op, &slice_op,        &pad_op,
                                                &tile_op,      &reverse_op,      &add_to_slice_op, NULL};

tg_tensor *tg_transpose(tg_tensor *x, tg_dims perm)
{
    return tgi_run(&transpose_op, &x, 1, &(struct transpose){perm});
}

tg_tensor *tg_broadcast_to(tg_tensor *x, tg_dims shape)
{
    return tgi_run(&broadcast_to_op, &x, 1, &(struct broadcast_to){shape});
}

tg_tensor *tg_slice(tg_tensor *x, tg_dims begin, tg_dims size)
{
    return tgi_run(&slice_op, &x, 1, &(struct slice){begin, size});
}

tg_tensor *tg_rows(tg_tensor *x, int64_t first, int64_t count)
{
    return value_of(x, __func__, "x") ? tg_slice(x, TG_DIMS(first), TG_DIMS(count)) : NULL;
}

tg_tensor *tg_pad(tg_tensor *x, tg_dims before, tg_dims after, double value)
{
    return tgi_run(&pad_op, &x, 1, &(struct pad){before, after, value});
}

tg_tensor *tg_tile(tg_tensor *x, tg_dims reps) { return tgi_run(&tile_op, &x, 1, &(struct tile){reps}); }

tg_tensor *tg_reverse(tg_tensor *x, tg_dims axes)
{
    return tgi_run(&reverse_op, &x, 1, &(struct reverse){axes, 0});
}
