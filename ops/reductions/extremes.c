/* Where the largest or smallest element of a line is. */
#include "ops/elements/convert.h"
#include "ops/promote.h"
#include "ops/reductions/lines.h"
#include "ops/reductions/reduce.h"
#include "ops/registry.h"
#include "runtime/platform/pool.h"

struct extreme {
    int axis;
};

static const struct attr extreme_attrs[] = {AXIS_ATTR(extreme, 0)};

static tg_status extreme_shape(struct call *call)
{
    if (tgi_index_line_shape(call, &((struct extreme *)call->attrs)->axis)) return tg_error();
    int axis = ((const struct extreme *)call->attrs)->axis;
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

static void find_wholes(const struct search *search, int64_t begin, int64_t end)
{
    tg_dtype dtype = search->x->dtype;
    int64_t length = search->lines.length, inner = search->lines.inner;
    for (int64_t line = begin, column = begin % inner, slab = (begin - column) * length; line < end; line++) {
        int64_t extreme = whole_at(search->extremes, line, dtype);
        int32_t place = 0;
        while (place < length - 1 && whole_at(search->x->data, slab + place * inner + column, dtype) != extreme)
            place++;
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
    tg_dtype dtype = search->x->dtype;
    int64_t length = search->lines.length, inner = search->lines.inner;
    if (!dtype_in(dtype, REAL_DTYPES)) {
        find_wholes(search, begin, end);
        return;
    }
    const struct reduce_loops *loops = reduce_loops(dtype);
    for (int64_t line = begin, column = begin % inner, slab = (begin - column) * length; line < end;
         column = 0) {
        int64_t count = inner == 1 ? end - line : min64(inner - column, end - line);
        const void *x = element_at(search->x->data, slab + column, dtype);
        const void *extremes = const_element_at(search->extremes, line, dtype);
        if (inner == 1)
            loops->find_in_rows(x, extremes, search->places + line, count, length);
        else
            loops->find_in_columns(x, extremes, search->places + line, count, length, inner);
        line += count;
        slab += length * inner;
    }
}

/* The reduction finds each line's extreme in vectors, which leaves only a search for it. */
static tg_status extreme_kernel(const struct call *call)
{
    const struct value *x = call->in[0];
    int axis = ((const struct extreme *)call->attrs)->axis;
    struct value extremes = {.size = call->out->size, .dtype = x->dtype};
    if (!(extremes.data = tgi_alloc((size_t)extremes.size, dtype_size(x->dtype), call->who)))
        return TG_ERROR_MEMORY;
    tg_status status = tgi_reduce(call->op->family, x, 1U << axis, &extremes, call->who);
    struct search search = {x, around_axis(&x->shape, axis), extremes.data, call->out->data};
    if (status == TG_OK)
        parallel_for(find_places, &search, extremes.size, 16, 4 + 0.3 * (double)search.lines.length);
    tgi_free(extremes.data);
    return status;
}

static const struct op argmax_op = {"argmax",
                                    "the int32 index of the first largest, or first NaN",
                                    INPUTS({"x", ORDERED_DTYPES, 0}),
                                    ATTRS(extreme, extreme_attrs),
                                    COMPUTES_IN(REAL_DTYPES | WHOLE_DTYPES),
                                    .traits = WORKS_ALONG_AXES,
                                    .shape = extreme_shape,
                                    .kernel = extreme_kernel,
                                    .family = &tgi_by_max};
static const struct op argmin_op = {"argmin",
                                    "the int32 index of the first smallest, or first NaN",
                                    INPUTS({"x", ORDERED_DTYPES, 0}),
                                    ATTRS(extreme, extreme_attrs),
                                    COMPUTES_IN(REAL_DTYPES | WHOLE_DTYPES),
                                    .traits = WORKS_ALONG_AXES,
                                    .shape = extreme_shape,
                                    .kernel = extreme_kernel,
                                    .family = &tgi_by_min};

const struct op *const tgi_extreme_ops[] = {&argmax_op, &argmin_op, NULL};

tg_tensor *tg_argmax(tg_tensor *x, int axis) { return tgi_run(&argmax_op, &x, 1, &(struct extreme){axis}); }
tg_tensor *tg_argmin(tg_tensor *x, int axis) { return tgi_run(&argmin_op, &x, 1, &(struct extreme){axis}); }
