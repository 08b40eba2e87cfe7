/* Ops that find places by comparing elements. */
#include <math.h>

#include "ops/attrs.h"
#include "ops/data/convert.h"
#include "ops/promote.h"
#include "ops/reductions/lines.h"
#include "ops/reductions/reduce.h"
#include "ops/registry.h"
#include "runtime/platform/pool.h"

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
    if (tgi_resolve_axis(&attrs->axis, &call->out->shape, call->who)) return tg_error();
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

struct search {
    const struct value *x;
    struct around_axis lines;
    const void *extremes; /* one for each line */
    int32_t *places;
};

ALWAYS_INLINE bool is_extreme(const struct search *search, int64_t at, int64_t line, tg_dtype dtype)
{
    const void *x = search->x->data, *extremes = search->extremes;
    if (dtype == TG_FLOAT32)
        return ((const float *)x)[at] == ((const float *)extremes)[line] || isnan(((const float *)x)[at]);
    if (dtype == TG_FLOAT64)
        return ((const double *)x)[at] == ((const double *)extremes)[line] || isnan(((const double *)x)[at]);
    return whole_at(x, at, dtype) == whole_at(extremes, line, dtype);
}

ALWAYS_INLINE void search_lines(const struct search *search, int64_t begin, int64_t end, tg_dtype dtype)
{
    int64_t length = search->lines.length, inner = search->lines.inner;
    for (int64_t line = begin, column = begin % inner, slab = (begin - column) * length; line < end; line++) {
        int32_t place = 0;
        while (place < length - 1 && !is_extreme(search, slab + place * inner + column, line, dtype)) place++;
        search->places[line] = place;
        if (++column < inner) continue;
        column = 0;
        slab += length * inner;
    }
}

static void find_places(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const struct search *search = context;
    if (search->x->dtype == TG_FLOAT32)
        search_lines(search, begin, end, TG_FLOAT32);
    else
        search_lines(search, begin, end, search->x->dtype);
}

/* The reduction finds each line's extreme in vectors, which leaves only a search for it. */
static tg_status extreme_kernel(const struct call *call)
{
    const struct value *x = call->in[0];
    int axis = ((const struct order *)call->attrs)->axis;
    struct value extremes = {.size = call->out->size, .dtype = x->dtype};
    if (!(extremes.data = tgi_alloc((size_t)extremes.size, dtype_size(x->dtype), call->who)))
        return TG_ERROR_MEMORY;
    tg_status status =
        tgi_reduce(*(const enum combiner *)call->op->family, x, 1U << axis, &extremes, call->who);
    struct search search = {x, around_axis(&x->shape, axis), extremes.data, call->out->data};
    if (status == TG_OK)
        parallel_for(find_places, &search, extremes.size, 16, 4 + 0.3 * (double)search.lines.length);
    tgi_free(extremes.data);
    return status;
}

/* Turns a line into integers that ascend in the order wanted, with NaN as the largest number. */
static const union number *sort_keys(const struct line *line, bool descending)
{
    union number *keys = line->in[0];
    for (int64_t i = 0; i < line->length; i++) {
        int64_t key = keys[i].whole;
        if (line->is_real) key = isnan(keys[i].real) ? INT64_MAX : key < 0 ? INT64_MIN - key : key;
        keys[i].whole = descending ? ~key : key;
    }
    return keys;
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
    const union number *keys = sort_keys(line, ((const struct order *)line->call->attrs)->descending);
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

static tg_status argsort_kernel(const struct call *call)
{
    return tgi_for_each_line(call, ((const struct order *)call->attrs)->axis, sort_line, 20);
}

static const struct op argmax_op = {"argmax",
                                    "the int32 index of the first largest, or first NaN",
                                    INPUTS({"x", ORDERED_DTYPES, 0}),
                                    ATTRS(order, extreme_attrs),
                                    COMPUTES_IN(REAL_DTYPES | WHOLE_DTYPES),
                                    .shape = extreme_shape,
                                    .kernel = extreme_kernel,
                                    .family = &(const enum combiner){COMBINE_MAX}};
static const struct op argmin_op = {"argmin",
                                    "the int32 index of the first smallest, or first NaN",
                                    INPUTS({"x", ORDERED_DTYPES, 0}),
                                    ATTRS(order, extreme_attrs),
                                    COMPUTES_IN(REAL_DTYPES | WHOLE_DTYPES),
                                    .shape = extreme_shape,
                                    .kernel = extreme_kernel,
                                    .family = &(const enum combiner){COMBINE_MIN}};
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
    struct formula formula = tgi_begin_formula(who);
    results[1] = tg_slice(tg_argsort(x, axis, true), TG_NO_DIMS, shape);
    tg_tensor *row_starts = tg_reshape(tg_range(TG_INT64, 0, (double)rows.outer, 1), TG_DIMS(rows.outer, 1));
    row_starts = tg_mul(row_starts, tg_from_data(TG_INT64, TG_NO_DIMS, &rows.length));
    tg_tensor *places = tg_add(tg_reshape(results[1], TG_DIMS(rows.outer, k)), row_starts);
    results[0] = tg_reshape(tg_gather(tg_reshape(x, TG_DIMS(value->size)), places, 0), shape);
    return tgi_end_formula(formula, results, 2);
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
