/* Reading a window of a tensor, and writing or adding to one. The attributes of each op start with the window,
 * which its shape rule completes. */
#include "ops/attrs.h"
#include "ops/elements/convert.h"
#include "ops/promote.h"
#include "ops/registry.h"
#include "ops/shapes/checks.h"
#include "ops/shapes/joining.h"
#include "ops/shapes/window.h"

static const struct op strided_slice_op, slice_update_op, strided_update_op, add_to_slice_op;

#define BEGIN_ATTR REQUIRED_DIMS_ATTR(slice_window, begin, LISTS_STARTS)
#define STRIDES_ATTR REQUIRED_DIMS_ATTR(slice_window, strides, LISTS_STEPS)

static tg_status read_kernel(const struct call *call)
{
    struct strided view;
    view_window(&view, call->in[0], call->attrs, &call->out->shape);
    tgi_gather_view(call->out->data, call->in[0]->data, &view);
    return TG_OK;
}

/* Runs an op that writes the node's window of x, in place. */
static tg_tensor *write_window(const struct op *op, const struct node *node, tg_tensor *x, tg_tensor *part)
{
    struct slice_window window = *(const struct slice_window *)node->attrs;
    if (op == &slice_update_op && window.strides.count) op = &strided_update_op;
    return tgi_run_in_place(op, (tg_tensor *[]){x, part}, 2, &window);
}

static void read_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    tg_tensor *sum = *node->sums;
    *dx = sum ? added(write_window(&add_to_slice_op, node, sum, cast_if_other(dy, value_at(sum)->dtype)))
              : write_window(&slice_update_op, node, tg_zeros(node->out->dtype, node->in[0].shape), dy);
}

#define READS_WINDOW(name)                                                                                 \
    INPUTS({"x", ALL_DTYPES, 0}), ATTRS(name, name##_attrs), .traits = WORKS_ALONG_AXES | IS_LINEAR,       \
                                                             .shape = name##_shape, .kernel = read_kernel, \
                                                             .gradient = read_gradient

/* ---- slice ---- */

struct slice {
    struct slice_window window;
    tg_dims size;
};

static const struct attr slice_attrs[] = {BEGIN_ATTR, REQUIRED_DIMS_ATTR(slice, size, LISTS_LENGTHS)};

/* Fills up begin, and sets `lengths` to the window's. A size of -1, or none, is the rest. */
static tg_status place_window(const struct call *call, const tg_dims *size, tg_dims *lengths)
{
    tg_dims *begin = &((struct slice_window *)call->attrs)->begin;
    const tg_dims *shape = &call->in[0]->shape;
    if (tgi_check_dims(begin, call->who, "begin") || tgi_check_dims(size, call->who, "size")) return tg_error();
    bool fits = begin->count <= shape->count && size->count <= shape->count;
    for (int axis = 0; fits && axis < shape->count; axis++) {
        int64_t first = begin->at[axis] = axis < begin->count ? begin->at[axis] : 0;
        int64_t length = axis < size->count ? size->at[axis] : -1;
        fits = first >= 0 && first <= shape->at[axis] && length >= -1 && length <= shape->at[axis] - first;
        if (fits) lengths->at[axis] = length == -1 ? shape->at[axis] - first : length;
    }
    if (!fits)
        return tg_fail(TG_ERROR_SHAPE, "%s: begin %s and size %s do not fit in shape %s", call->who,
                       DIMS_TEXT(begin), DIMS_TEXT(size), DIMS_TEXT(shape));
    begin->count = shape->count;
    return TG_OK;
}

static tg_status slice_shape(struct call *call)
{
    struct slice *attrs = call->attrs;
    tg_dims *shape = &call->out->shape;
    if (place_window(call, &attrs->size, shape)) return tg_error();
    if (product_of(shape, 0, shape->count) == 0) return TG_OK;
    struct strided view;
    view_window(&view, call->in[0], &attrs->window, shape);
    if (view.rank == 1 && view.stride[0] <= 1) call->view_start = view.start;
    return TG_OK;
}

static const struct op slice_op = {"slice",
                                   "a window of x; a size of -1 is the rest, and missing axes are whole",
                                   READS_WINDOW(slice), .joined_by = &tgi_concat_op};

/* ---- strided_slice ---- */

struct strided_slice {
    struct slice_window window;
    tg_dims end;
};

static const struct attr strided_slice_attrs[] = {
    BEGIN_ATTR, REQUIRED_DIMS_ATTR(strided_slice, end, LISTS_LENGTHS), STRIDES_ATTR};

/* Going backwards, the place before the first element is -1. */
static int64_t clamped_bound(int64_t bound, int64_t length, bool is_backwards)
{
    return min64(max64(bound < 0 ? bound + length : bound, -is_backwards), length - is_backwards);
}

static tg_status strided_slice_shape(struct call *call)
{
    struct strided_slice *attrs = call->attrs;
    tg_dims *begin = &attrs->window.begin, *end = &attrs->end, *strides = &attrs->window.strides;
    tg_dims *shape = &call->out->shape;
    if (tgi_check_dims(begin, call->who, "begin") || tgi_check_dims(end, call->who, "end") ||
        tgi_check_dims(strides, call->who, "strides"))
        return tg_error();
    if (begin->count > shape->count || end->count != begin->count || strides->count != begin->count)
        return tg_fail(TG_ERROR_SHAPE,
                       "%s: begin %s, end %s and strides %s must cover the same leading axes of shape %s",
                       call->who, DIMS_TEXT(begin), DIMS_TEXT(end), DIMS_TEXT(strides), DIMS_TEXT(shape));
    for (int axis = 0; axis < strides->count; axis++)
        if (strides->at[axis] == 0)
            return tg_fail(TG_ERROR_ARGUMENT, "%s: 'strides' must not hold 0, but got %s", call->who,
                           DIMS_TEXT(strides));

    for (int axis = 0; axis < shape->count; axis++) {
        bool is_given = axis < begin->count;
        int64_t length = shape->at[axis], most = max64(length, 1);
        int64_t stride = strides->at[axis] = is_given ? min64(max64(strides->at[axis], -most), most) : 1;
        int64_t first = is_given ? clamped_bound(begin->at[axis], length, stride < 0) : 0;
        int64_t stop = is_given ? clamped_bound(end->at[axis], length, stride < 0) : length;
        int64_t count = shape->at[axis] =
            max64(stride < 0 ? divide_up(first - stop, -stride) : divide_up(stop - first, stride), 0);
        begin->at[axis] = count ? first : 0;
        end->at[axis] = !count ? 0 : stop < 0 ? -length - 1 : stop;
    }
    begin->count = end->count = strides->count = shape->count;
    return TG_OK;
}

static const struct op strided_slice_op = {"strided_slice",
                                           "x[begin:end:strides], by Python's rules; missing axes are whole",
                                           READS_WINDOW(strided_slice)};

/* ---- slice_update, and the same with a sum ---- */

static const struct attr slice_update_attrs[] = {BEGIN_ATTR};

static tg_status slice_update_shape(struct call *call)
{
    tg_dims lengths = call->in[1]->shape;
    if (lengths.count != call->out->shape.count) return tgi_fail_shapes(call, "the ranks must be equal", 0, 1);
    return place_window(call, &call->in[1]->shape, &lengths) ? tg_error() : tgi_check_quantization(call, 1);
}

static tg_status write_kernel(const struct call *call)
{
    const struct value *out = call->out, *part = call->in[1];
    if (out->data != call->in[0]->data && (call->op == &add_to_slice_op || part->size < out->size))
        memcpy(out->data, call->in[0]->data, bytes_of(out));
    if (part->size == 0 || part->data == out->data) return TG_OK;
    struct strided view;
    view_window(&view, out, call->attrs, &part->shape);
    if (call->op == &add_to_slice_op)
        tgi_add_to_view(out->data, &view, part->data, out->dtype);
    else
        tgi_scatter_view(out->data, &view, part->data);
    return TG_OK;
}

/* A copy, unlike a slice, so that dy can still be overwritten. */
static tg_tensor *part_of(tg_tensor *x, const struct slice_window *window, const tg_dims *shape)
{
    struct strided_slice attrs = {{window->begin, window->begin}, window->begin};
    for (int axis = 0; axis < attrs.end.count; axis++) {
        int64_t stride = attrs.window.strides.at[axis] = window_stride(window, axis);
        int64_t end = window->begin.at[axis] + stride * shape->at[axis];
        attrs.end.at[axis] = end < 0 ? INT64_MIN : end;
    }
    return tgi_run(&strided_slice_op, &x, 1, &attrs);
}

static tg_tensor *add_to_slice_formula(const struct call *call)
{
    tg_tensor *sum = tg_add(part_of(call->inputs[0], call->attrs, &call->in[1]->shape), call->inputs[1]);
    const struct op *op =
        ((const struct slice_window *)call->attrs)->strides.count ? &strided_update_op : &slice_update_op;
    return tgi_run(op, (tg_tensor *[]){call->inputs[0], sum}, 2, call->attrs);
}

static void add_to_slice_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    dx[0] = dy;
    if (node->wanted[1]) dx[1] = part_of(dy, node->attrs, &node->in[1].shape);
}

static void slice_update_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    if (node->wanted[1]) dx[1] = part_of(dy, node->attrs, &node->in[1].shape);
    if (node->wanted[0])
        dx[0] = write_window(&slice_update_op, node, dy, tg_zeros(node->out->dtype, node->in[1].shape));
}

static const struct op slice_update_op = {"slice_update",
                                          "x with update in the place of the window that starts at begin",
                                          INPUTS({"x", ALL_DTYPES, 0}, {"update", ALL_DTYPES, 0}),
                                          ATTRS(slice_window, slice_update_attrs),
                                          COMPUTES_IN(ALL_DTYPES),
                                          .traits = WORKS_ALONG_AXES | IS_LINEAR | WORKS_IN_PLACE,
                                          .shape = slice_update_shape,
                                          .kernel = write_kernel,
                                          .gradient = slice_update_gradient};
static const struct attr window_attrs[] = {BEGIN_ATTR, STRIDES_ATTR};

static const struct op strided_update_op = {"strided_update",
                                            INPUTS({"x", ALL_DTYPES, 0}, {"update", ALL_DTYPES, 0}),
                                            ATTRS(slice_window, window_attrs),
                                            .traits = WORKS_ALONG_AXES | IS_LINEAR | WORKS_IN_PLACE,
                                            .kernel = write_kernel,
                                            .gradient = slice_update_gradient};
static const struct op add_to_slice_op = {
    "add_to_slice",
    INPUTS({"x", REAL_DTYPES | COMPLEX_DTYPES, 0}, {"part", REAL_DTYPES | COMPLEX_DTYPES, 0}),
    ATTRS(slice_window, window_attrs),
    .traits = WORKS_ALONG_AXES | IS_LINEAR | WORKS_IN_PLACE,
    .kernel = write_kernel,
    .formula = add_to_slice_formula,
    .gradient = add_to_slice_gradient};

/* ---- slice_update_at ---- */

struct update_at {
    int axis;
};

static inline int axis_of(const void *attrs) { return ((const struct update_at *)attrs)->axis; }

static tg_status update_at_shape(struct call *call)
{
    const tg_dims *shape = &call->in[0]->shape, *part = &call->in[1]->shape;
    if (tgi_resolve_axis(&((struct update_at *)call->attrs)->axis, shape, call->who)) return tg_error();
    bool fits = part->count == shape->count;
    for (int i = 0; fits && i < shape->count; i++)
        fits = i == axis_of(call->attrs) ? part->at[i] <= shape->at[i] : part->at[i] == shape->at[i];
    if (!fits)
        return tgi_fail_shapes(call, "the update must be shaped like x, but may be shorter along the axis", 0,
                               1);
    return call->in[2]->shape.count == 0 ? TG_OK : tgi_fail_shape(call, "the index must be a scalar", 2);
}

static tg_status update_at_check(const struct call *call)
{
    int axis = axis_of(call->attrs);
    int64_t first = whole_at(call->in[2]->data, 0, call->in[2]->dtype),
            last = call->in[0]->shape.at[axis] - call->in[1]->shape.at[axis];
    if (first >= 0 && first <= last) return TG_OK;
    return tg_fail(TG_ERROR_SHAPE,
                   "%s: 'index' is %lld, but an update of shape %s fits in shape %s only from 0 to %lld",
                   call->who, (long long)first, DIMS_TEXT(&call->in[1]->shape), DIMS_TEXT(&call->in[0]->shape),
                   (long long)last);
}

static tg_status update_at_kernel(const struct call *call)
{
    const struct value *out = call->out, *part = call->in[1];
    struct around_axis whole = around_axis(&out->shape, axis_of(call->attrs));
    int64_t first = whole_at(call->in[2]->data, 0, call->in[2]->dtype), run = part->size / whole.outer;
    if (out->data != call->in[0]->data) memcpy(out->data, call->in[0]->data, bytes_of(out));
    for (int64_t i = 0; run > 0 && i < whole.outer; i++)
        memmove(element_at(out->data, (i * whole.length + first) * whole.inner, out->dtype),
                element_at(part->data, i * run, out->dtype), (size_t)run * dtype_size(out->dtype));
    return TG_OK;
}

static tg_tensor *places_from(tg_tensor *index, double first, int64_t count)
{
    return tg_add(tg_range(TG_INT64, first, first + (double)count, 1), index);
}

static void update_at_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    struct update_at attrs = {axis_of(node->attrs)};
    tg_tensor *index = node->inputs[2];
    if (node->wanted[1])
        dx[1] = tg_gather(dy, places_from(index, 0, node->in[1].shape.at[attrs.axis]), attrs.axis);
    if (node->wanted[0])
        dx[0] = tgi_run_in_place(
            node->op, (tg_tensor *[]){dy, tg_zeros(node->out->dtype, node->in[1].shape), index}, 3, &attrs);
}

/* Picks from x and the update, side by side. The first gather refuses what the check does. */
static tg_tensor *update_at_formula(const struct call *call)
{
    int axis = axis_of(call->attrs);
    int64_t length = call->in[0]->shape.at[axis], part = call->in[1]->shape.at[axis];
    tg_tensor *own = tg_range(TG_INT64, 0, (double)length, 1),
              *in_part = tg_sub(
                  own, tg_gather(tg_range(TG_INT64, 0, (double)(length - part + 1), 1), call->inputs[2], 0));
    tg_tensor *is_new = tg_logical_and(tg_greater_equal(in_part, tg_zeros(TG_INT64, TG_NO_DIMS)),
                                       tg_less(in_part, tg_fill(TG_INT64, TG_NO_DIMS, (double)part)));
    return tg_gather(tg_concat(call->inputs, 2, axis),
                     tg_where(is_new, tg_add(in_part, tg_fill(TG_INT64, TG_NO_DIMS, (double)length)), own),
                     axis);
}

static const struct op update_at_op = {"slice_update_at",
                                       "x with update in its place from index on, along an axis",
                                       INPUTS({"x", NUMERIC_DTYPES, 0}, {"update", NUMERIC_DTYPES, 0},
                                              {"index", INDEX_DTYPES, INPUT_SAVED | INPUT_INDEXES}),
                                       ATTR_ROWS(update_at, AXIS_ATTR(update_at, 0)),
                                       COMPUTES_IN(NUMERIC_DTYPES),
                                       .traits = IS_LINEAR | WORKS_IN_PLACE | SHARES_INDICES,
                                       .shape = update_at_shape,
                                       .check = update_at_check,
                                       .kernel = update_at_kernel,
                                       .formula = update_at_formula,
                                       .gradient = update_at_gradient};

const struct op *const tgi_slice_ops[] = {
    &slice_op, &strided_slice_op, &slice_update_op, &update_at_op, &strided_update_op, &add_to_slice_op, NULL};

tg_tensor *tg_slice(tg_tensor *x, tg_dims begin, tg_dims size)
{
    return tgi_run(&slice_op, &x, 1, &(struct slice){{begin}, size});
}

tg_tensor *tgi_slice_along(tg_tensor *x, int axis, int64_t first, int64_t count)
{
    struct slice attrs = {{{axis + 1}}, {axis + 1}};
    for (int i = 0; i < axis; i++) attrs.size.at[i] = -1;
    attrs.window.begin.at[axis] = first, attrs.size.at[axis] = count;
    return tgi_run(&slice_op, &x, 1, &attrs);
}

tg_tensor *tg_rows(tg_tensor *x, int64_t first, int64_t count)
{
    return value_of(x, __func__, "x") ? tg_slice(x, TG_DIMS(first), TG_DIMS(count)) : NULL;
}

tg_tensor *tg_at(tg_tensor *x, int64_t index)
{
    const struct value *value = value_of(x, __func__, "x");
    if (!value) return NULL;
    int64_t length = value->shape.count ? *value->shape.at : 0;
    if (index < -length || index >= length)
        return tgi_fail_null(TG_ERROR_SHAPE, "%s: 'index' is %lld, but 'x' has shape %s", __func__,
                             (long long)index, DIMS_TEXT(&value->shape));
    GUARDED formula = tgi_begin_formula(__func__);
    tg_tensor *y = tg_squeeze(tg_slice(x, TG_DIMS(index < 0 ? index + length : index), TG_DIMS(1)), TG_DIMS(0));
    tgi_end_formula(formula, &y, 1);
    return y;
}

tg_tensor *tg_slice_update_at(tg_tensor *x, tg_tensor *update, tg_tensor *index, int axis)
{
    return tgi_run(&update_at_op, (tg_tensor *[]){x, update, index}, 3, &(struct update_at){axis});
}

tg_tensor *tg_strided_slice(tg_tensor *x, tg_dims begin, tg_dims end, tg_dims strides)
{
    return tgi_run(&strided_slice_op, &x, 1, &(struct strided_slice){{begin, strides}, end});
}

tg_tensor *tg_slice_update(tg_tensor *x, tg_tensor *update, tg_dims begin)
{
    return tgi_run(&slice_update_op, (tg_tensor *[]){x, update}, 2, &(struct slice_window){begin});
}

tg_tensor *tg_slice_update_in_place(tg_tensor *x, tg_tensor *update, tg_dims begin)
{
    const char *who = slice_update_op.name;
    const struct value *whole = value_of(x, who, "x"), *part = whole ? value_of(update, who, "update") : NULL;
    /* Strings share a buffer with their text, which has no room for more. */
    if (!part || tgi_check_tensor_dtype(whole->dtype, NUMERIC_DTYPES | QUANTIZED_DTYPES, who, "x") ||
        tgi_check_tensor_dtype(part->dtype, TG_DTYPE_BIT(whole->dtype), who, "update"))
        return NULL;
    return tgi_run_in_place(&slice_update_op, (tg_tensor *[]){x, update}, 2, &(struct slice_window){begin});
}
