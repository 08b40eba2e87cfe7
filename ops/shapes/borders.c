/* Ops that put a border round a tensor. */
#include "ops/attrs.h"
#include "ops/elements/convert.h"
#include "ops/fused.h"
#include "ops/promote.h"
#include "ops/registry.h"
#include "ops/shapes/checks.h"
#include "ops/shapes/window.h"

/* ---- pad ---- */

struct pad {
    tg_dims before, after;
    double value;
};

static const struct attr pad_attrs[] = {REQUIRED_DIMS_ATTR(pad, before, LISTS_STARTS),
                                        REQUIRED_DIMS_ATTR(pad, after, LISTS_STARTS),
                                        NUMBER_ATTR(pad, value, 0)};

static tg_status add_borders(const struct call *call, const tg_dims *before, const tg_dims *after)
{
    if (tgi_check_counts(call, before, "before") || tgi_check_counts(call, after, "after")) return tg_error();
    for (int axis = 0; axis < before->count; axis++)
        call->out->shape.at[axis] += before->at[axis] + after->at[axis];
    return TG_OK;
}

static tg_status pad_shape(struct call *call)
{
    const struct pad *attrs = call->attrs;
    return add_borders(call, &attrs->before, &attrs->after);
}

static void copy_inside_border(const struct call *call, const tg_dims *before)
{
    struct strided view;
    view_window(&view, call->out, &(struct slice_window){*before}, &call->in[0]->shape);
    tgi_scatter_view(call->out->data, &view, call->in[0]->data);
}

/* Sets `count` places from `first` on along one axis. */
static void fill_side(const struct value *out, int axis, int64_t first, int64_t count, const void *element)
{
    struct around_axis y = around_axis(&out->shape, axis);
    size_t size = dtype_size(out->dtype);
    int64_t row = y.inner * (int64_t)size, slab = y.length * row;
    char *side = (char *)out->data + first * row;
    if (count == 0) return;
    tgi_repeat(side, element, size, count * y.inner);
    if (y.outer > 1) tgi_copy_runs(side + slab, slab, side, 0, y.outer - 1, (size_t)(count * row));
}

/* Where the inside comes in short runs, setting that too costs less than stepping over it. */
static void fill_border(const struct call *call, const struct pad *attrs, const void *element)
{
    enum { SHORT_RUN_BYTES = 128 };
    const struct value *x = call->in[0], *out = call->out;
    int last = out->shape.count - 1;
    while (last > 0 && out->shape.at[last] == x->shape.at[last]) last--;
    if (last < 0 ||
        product_of(&x->shape, last, x->shape.count) * (int64_t)dtype_size(x->dtype) < SHORT_RUN_BYTES) {
        tgi_repeat(out->data, element, dtype_size(out->dtype), out->size);
        return;
    }
    for (int axis = 0; axis <= last; axis++) {
        fill_side(out, axis, 0, attrs->before.at[axis], element);
        fill_side(out, axis, attrs->before.at[axis] + x->shape.at[axis], attrs->after.at[axis], element);
    }
}

static tg_status pad_kernel(const struct call *call)
{
    const struct pad *attrs = call->attrs;
    const struct value *out = call->out;
    union {
        const char *text;
        double parts[2];
    } element = {""};
    if (dtype_in(out->dtype, QUANTIZED_DTYPES))
        tgi_quantize(&element, out->dtype, out->quantization, &(float){(float)attrs->value}, 1);
    else if (out->dtype != TG_STRING)
        tgi_fill(&element, out->dtype, 1, attrs->value);
    fill_border(call, attrs, &element);
    copy_inside_border(call, &attrs->before);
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
                                 .traits = WORKS_ALONG_AXES,
                                 .shape = pad_shape,
                                 .kernel = pad_kernel,
                                 .gradient = pad_gradient};

/* ---- mirror_pad ---- */

struct mirror_pad {
    tg_dims before, after;
    tg_pad_mode mode;
};

static tg_status parse_mode(const struct attr *attr, const tg_attr *value, void *field,
                            struct given_attrs *given)
{
    static const char *const names[] = {[TG_PAD_REFLECT] = "reflect",
                                        [TG_PAD_SYMMETRIC] = "symmetric",
                                        [TG_PAD_EDGE] = "edge",
                                        [TG_PAD_WRAP] = "wrap"};
    if (tgi_check_attr_kind(attr, value, given->who)) return TG_ERROR_ARGUMENT;
    for (int i = 0; i < COUNT(names); i++) {
        *(tg_pad_mode *)field = (tg_pad_mode)i;
        if (same_text(names[i], value->as.text)) return TG_OK;
    }
    return tg_fail(TG_ERROR_ARGUMENT,
                   "%s: attribute 'mode' must be 'reflect', 'symmetric', 'edge' or 'wrap', but got '%s'",
                   given->who, value->as.text);
}

static const struct attr mirror_pad_attrs[] = {REQUIRED_DIMS_ATTR(mirror_pad, before, LISTS_STARTS),
                                               REQUIRED_DIMS_ATTR(mirror_pad, after, LISTS_STARTS),
                                               TEXT_ATTR(mirror_pad, mode, parse_mode, "reflect")};

static tg_status mirror_pad_shape(struct call *call)
{
    const struct mirror_pad *attrs = call->attrs;
    if ((unsigned)attrs->mode > TG_PAD_WRAP)
        return tg_fail(TG_ERROR_ARGUMENT, "%s: 'mode' is %d, which is not a tg_pad_mode", call->who,
                       (int)attrs->mode);
    if (add_borders(call, &attrs->before, &attrs->after)) return tg_error();
    for (int axis = 0; axis < attrs->before.count; axis++)
        if (call->in[0]->shape.at[axis] == 0 && call->out->shape.at[axis] > 0)
            return tgi_fail_shape(call, "an axis that gets a border must not be empty", 0);
    return TG_OK;
}

/* How often the pattern repeats, for a length above 1. */
static int64_t period_of(tg_pad_mode mode, int64_t length)
{
    return mode == TG_PAD_WRAP ? length : mode == TG_PAD_REFLECT ? 2 * length - 2 : 2 * length;
}

/* The place in an axis that stands for one outside it. */
static int64_t source_of(tg_pad_mode mode, int64_t length, int64_t place)
{
    if (mode == TG_PAD_EDGE || length == 1) return place < 0 ? 0 : length - 1;
    int64_t period = period_of(mode, length), phase = (place % period + period) % period;
    return phase < length ? phase : period - phase - (mode == TG_PAD_SYMMETRIC);
}

/* From the last axis to the first, so that each border takes its corners from those that are done. */
static tg_status mirror_pad_kernel(const struct call *call)
{
    const struct mirror_pad *attrs = call->attrs;
    const struct value *out = call->out;
    copy_inside_border(call, &attrs->before);
    for (int axis = out->shape.count - 1; axis >= 0; axis--) {
        struct around_axis y = around_axis(&out->shape, axis);
        int64_t length = call->in[0]->shape.at[axis], before = attrs->before.at[axis];
        int64_t row = y.inner * (int64_t)dtype_size(out->dtype), slab = y.length * row;
        char *inside = (char *)out->data + before * row;
        for (int64_t i = 0; i < y.length - length; i++) {
            int64_t place = i < before ? i - before : i - before + length;
            tgi_copy_runs(inside + place * row, slab, inside + source_of(attrs->mode, length, place) * row,
                          slab, y.outer, (size_t)row);
        }
    }
    return TG_OK;
}

static tg_tensor *whole(int64_t number) { return tg_fill(TG_INT64, TG_NO_DIMS, (double)number); }

/* source_of, for count places from first on. */
static tg_tensor *sources(tg_pad_mode mode, int64_t length, int64_t first, int64_t count)
{
    if (mode == TG_PAD_EDGE || length == 1)
        return tg_fill(TG_INT64, TG_DIMS(count), first < 0 ? 0 : (double)length - 1);
    tg_tensor *places = tg_range(TG_INT64, (double)first, (double)(first + count), 1);
    int64_t period = period_of(mode, length);
    places = tg_mod(places, whole(period));
    if (mode == TG_PAD_WRAP) return places;
    return tg_minimum(places, tg_sub(whole(mode == TG_PAD_REFLECT ? period : period - 1), places));
}

/* Only the borders are gathered: the middle is copied in runs. */
static tg_tensor *mirror_pad_formula(const struct call *call)
{
    const struct mirror_pad *attrs = call->attrs;
    tg_tensor *x = call->inputs[0];
    if (call->out->size == 0 || call->out->size == call->in[0]->size)
        return tg_pad(x, attrs->before, attrs->after, 0);
    for (int axis = attrs->before.count - 1; axis >= 0; axis--) {
        int64_t length = call->in[0]->shape.at[axis], before = attrs->before.at[axis],
                after = attrs->after.at[axis];
        tg_tensor *parts[3];
        int count = 0;
        if (before) parts[count++] = tg_gather(x, sources(attrs->mode, length, -before, before), axis);
        parts[count++] = x;
        if (after) parts[count++] = tg_gather(x, sources(attrs->mode, length, length, after), axis);
        if (count > 1) x = tg_concat(parts, count, axis);
    }
    return x;
}

static const struct op mirror_pad_op = {"mirror_pad",
                                        "x with a border of its own elements: reflect, symmetric, edge or wrap",
                                        INPUTS({"x", ALL_DTYPES, INPUT_SAVED}),
                                        ATTRS(mirror_pad, mirror_pad_attrs),
                                        .flags = OP_READS_HALVES,
                                        COMPUTES_IN(ALL_DTYPES & ~HALF_DTYPES),
                                        .traits = WORKS_ALONG_AXES | IS_LINEAR,
                                        .shape = mirror_pad_shape,
                                        .kernel = mirror_pad_kernel,
                                        .formula = mirror_pad_formula,
                                        .gradient = tgi_gradient_of_formula};

const struct op *const tgi_border_ops[] = {&pad_op, &mirror_pad_op, NULL};

tg_tensor *tg_pad(tg_tensor *x, tg_dims before, tg_dims after, double value)
{
    return tgi_run(&pad_op, &x, 1, &(struct pad){before, after, value});
}

tg_tensor *tg_mirror_pad(tg_tensor *x, tg_dims before, tg_dims after, tg_pad_mode mode)
{
    return tgi_run(&mirror_pad_op, &x, 1, &(struct mirror_pad){before, after, mode});
}
