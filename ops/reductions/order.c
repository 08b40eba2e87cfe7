/* Ops that find places by comparing elements. */
#include <math.h>

#include "ops/attrs.h"
#include "ops/reductions/lines.h"
#include "ops/registry.h"
#include "runtime/scope.h"

struct order {
    int axis;
    bool descending;
};

static const struct attr extreme_attrs[] = {NUMBER_ATTR(order, axis, tgi_parse_int, 0)};
static const struct attr sort_attrs[] = {NUMBER_ATTR(order, axis, tgi_parse_int, -1),
                                         NUMBER_ATTR(order, descending, tgi_parse_flag, 0)};

static tg_status argsort_shape(struct call *call)
{
    struct order *attrs = call->attrs;
    call->out->dtype = TG_INT32;
    if (tgi_resolve_axis(&attrs->axis, &call->out->shape, call->op->name)) return tg_error();
    return call->out->shape.at[attrs->axis] <= INT32_MAX
               ? TG_OK
               : tgi_fail_shape(call, "an index must fit in int32", 0);
}

static tg_status extreme_shape(struct call *call)
{
    if (argsort_shape(call)) return tg_error();
    int axis = ((const struct order *)call->attrs)->axis;
    if (call->out->shape.at[axis] == 0) return tgi_fail_shape(call, "the axis must not be empty", 0);
    tgi_remove_axis(&call->out->shape, axis);
    return TG_OK;
}

/* Turns a line into integers that ascend in the order wanted, with every NaN as the given one. */
static const union number *sort_keys(const struct line *line, bool descending, int64_t nan_key)
{
    union number *keys = line->in[0];
    for (int64_t i = 0; i < line->length; i++) {
        int64_t key = keys[i].whole;
        if (line->is_real && key < 0) key = INT64_MIN - key;
        keys[i].whole = line->is_real && isnan(keys[i].real) ? nan_key : descending ? ~key : key;
    }
    return keys;
}

static void find_extreme(const struct line *line)
{
    const union number *keys = sort_keys(line, *(const bool *)line->call->op->family, INT64_MIN);
    int64_t best = 0, best_key = keys[0].whole;
    for (int64_t i = 1; i < line->length; i++) {
        if (keys[i].whole >= best_key) continue;
        best = i;
        best_key = keys[i].whole;
    }
    line->out->whole = best;
}

static void merge(union number *to, const union number *from, int64_t middle, int64_t end,
                  const union number *keys)
{
    for (int64_t i = 0, left = 0, right = middle; i < end; i++) {
        bool takes_left =
            right == end || (left < middle && keys[from[left].whole].whole <= keys[from[right].whole].whole);
        to[i] = from[takes_left ? left++ : right++];
    }
}

/* A merge sort, because qsort is not stable and allocates behind the host's back. */
static void sort_line(const struct line *line)
{
    bool descending = ((const struct order *)line->call->attrs)->descending;
    const union number *keys = sort_keys(line, descending, descending ? INT64_MIN : INT64_MAX);
    union number *from = line->out, *to = line->spare;
    int64_t length = line->length;
    for (int64_t i = 0; i < length; i++) from[i].whole = i;
    for (int64_t width = 1; width < length; width *= 2) {
        for (int64_t at = 0; at < length; at += 2 * width)
            merge(to + at, from + at, min64(width, length - at), min64(2 * width, length - at), keys);
        union number *sorted = to;
        to = from;
        from = sorted;
    }
    if (from != line->out) memcpy(line->out, from, (size_t)length * sizeof *from);
}

static tg_status extreme_kernel(const struct call *call)
{
    return tgi_for_each_line(call, ((const struct order *)call->attrs)->axis, find_extreme, 1);
}

static tg_status argsort_kernel(const struct call *call)
{
    return tgi_for_each_line(call, ((const struct order *)call->attrs)->axis, sort_line, 20);
}

static const struct op argmax_op = {"argmax",
                                    "the int32 index of the first largest, or first NaN",
                                    INPUTS({"x", ORDERED_DTYPES, 0}),
                                    ATTRS(order, extreme_attrs),
                                    .shape = extreme_shape,
                                    .kernel = extreme_kernel,
                                    .family = &(const bool){true}};
static const struct op argmin_op = {"argmin",
                                    "the int32 index of the first smallest, or first NaN",
                                    INPUTS({"x", ORDERED_DTYPES, 0}),
                                    ATTRS(order, extreme_attrs),
                                    .shape = extreme_shape,
                                    .kernel = extreme_kernel,
                                    .family = &(const bool){false}};
static const struct op argsort_op = {"argsort",
                                     "the int32 indices that sort; ties keep their order, NaN is largest",
                                     INPUTS({"x", ORDERED_DTYPES, 0}),
                                     ATTRS(order, sort_attrs),
                                     .shape = argsort_shape,
                                     .kernel = argsort_kernel};

const struct op *const tgi_order_ops[] = {&argmax_op, &argmin_op, &argsort_op, NULL};

tg_tensor *tg_argmax(tg_tensor *x, int axis)
{
    return tgi_run(&argmax_op, &x, 1, &(struct order){axis, false});
}
tg_tensor *tg_argmin(tg_tensor *x, int axis)
{
    return tgi_run(&argmin_op, &x, 1, &(struct order){axis, false});
}

tg_tensor *tg_argsort(tg_tensor *x, int axis, bool descending)
{
    return tgi_run(&argsort_op, &x, 1, &(struct order){axis, descending});
}

static tg_status top_k(tg_tensor *x, int64_t k, tg_tensor **results, const char *who)
{
    const struct value *value = value_of(x, who, "x");
    int axis = -1;
    if (!value || tgi_check_tensor_dtype(value->dtype, ORDERED_DTYPES, who, "x") ||
        tgi_resolve_axis(&axis, &value->shape, who))
        return tg_error();
    struct around_axis rows = around_axis(&value->shape, axis);
    if (k < 0 || k > rows.length)
        return tg_fail(TG_ERROR_SHAPE, "%s: 'k' must be 0 to %lld for shape %s, but got %lld", who,
                       (long long)rows.length, DIMS_TEXT(&value->shape), (long long)k);

    tg_dims shape = value->shape;
    shape.at[axis] = k;
    tg_scope_begin();
    results[1] = tg_slice(tg_argsort(x, axis, true), TG_NO_DIMS, shape);
    tg_tensor *row_starts = tg_reshape(tg_range(TG_INT64, 0, (double)rows.outer, 1), TG_DIMS(rows.outer, 1));
    row_starts = tg_mul(row_starts, tg_from_data(TG_INT64, TG_NO_DIMS, &rows.length));
    tg_tensor *places = tg_add(tg_reshape(results[1], TG_DIMS(rows.outer, k)), row_starts);
    results[0] = tg_reshape(tg_gather(tg_reshape(x, TG_DIMS(value->size)), places, 0), shape);
    return tgi_end_scope_with_all(tgi_thread(), results, 2);
}

tg_status tg_top_k(tg_tensor *x, int64_t k, tg_tensor **values, tg_tensor **indices)
{
    tg_tensor *results[2] = {NULL, NULL};
    if (is_given(values, __func__, "values") && is_given(indices, __func__, "indices"))
        top_k(x, k, results, __func__);
    if (values) *values = results[0];
    if (indices) *indices = results[1];
    return status_of(results[0]);
}
