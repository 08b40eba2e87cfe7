/* The one reduction loop. Each run of neighbouring axes is one pass over [outer, length, inner]. */
#include "ops/reductions/reduce.h"

#include "ops/elements/convert.h"
#include "ops/reductions/whole_loops.h"
#include "runtime/platform/pool.h"

#define WORK_PER_ELEMENT 0.08

/* A pass with few results is cut into this many parts along its length, so that threads can share it. The
 * cut depends on the shape alone, which keeps the bits the same for any number of threads. */
enum { PARTS = 16, FEW_ITEMS = 4, LEAST_CUT_SIZE = 1 << 17, FEW_TERMS = 1 << 14 };

struct pass {
    const struct combining *by;
    struct around_axis x;
    const void *from;
    void *to;
    tg_dtype from_dtype, to_dtype;
    int64_t parts, strips;
};

/* Even the narrowest vectors hold many bytes, so these are not compiled for each target. */
WHOLE_LOOPS(bytes, uint8_t, uint8_t, uint32_t)
WHOLE_LOOPS(truths, uint8_t, bool, uint32_t)

#define COMBINING(name, combiner)                                                        \
    TABLE_OF(struct combining_loops, reals_##name)                                       \
    TABLE_OF(struct combining_loops, wholes_##name)                                      \
    static const struct combining_loops name##_of_bytes = LOOPS_NAMED(bytes_##name),     \
                                        name##_of_truths = LOOPS_NAMED(truths_##name);   \
    const struct combining tgi_by_##name = {                                             \
        combiner,         &tgi_by_##name,   reals_##name##_table, wholes_##name##_table, \
        &name##_of_bytes, &name##_of_truths}

COMBINING(sum, COMBINE_SUM);
COMBINING(prod, COMBINE_PROD);
COMBINING(max, COMBINE_MAX);
COMBINING(min, COMBINE_MIN);
TABLE_OF(struct combining_loops, reals_squares)
const struct combining tgi_by_squares = {COMBINE_SQUARES, &tgi_by_sum, reals_squares_table};

/* For a real, integer or bool dtype. Sums and products have its total_dtype. */
static const struct combining_loops *loops_of(const struct combining *by, tg_dtype dtype)
{
    if (dtype == TG_BOOL || dtype == TG_UINT8) return dtype == TG_BOOL ? by->truths : by->bytes;
    return (dtype_in(dtype, INDEX_DTYPES) ? by->wholes : by->reals)[current_target()][dtype_size(dtype) == 8];
}

/* An item is one strip of columns, in one part of one outer index. */
static void reduce_items(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const struct pass *pass = context;
    const struct combining_loops *loops = loops_of(pass->by, pass->from_dtype);
    int64_t length = pass->x.length, inner = pass->x.inner;
    if (inner == 1 && pass->parts == 1) {
        loops->rows(const_element_at(pass->from, begin * length, pass->from_dtype),
                    element_at(pass->to, begin, pass->to_dtype), end - begin, length);
        return;
    }
    /* Items may be a few elements each, and then cannot afford a division. */
    int64_t strip = begin ? begin % pass->strips : 0, result = begin ? begin / pass->strips : 0;
    for (int64_t item = begin; item < end; item++) {
        int64_t column = strip * STRIP_COLUMNS, first = result * length, rows = length;
        if (pass->parts > 1) {
            int64_t part = result % PARTS;
            first = result / PARTS * length + length * part / PARTS;
            rows = length * (part + 1) / PARTS - length * part / PARTS;
        }
        int64_t count = min64(STRIP_COLUMNS, inner - column);
        const void *x = const_element_at(pass->from, first * inner + column, pass->from_dtype);
        void *y = element_at(pass->to, result * inner + column, pass->to_dtype);
        if (inner == 1)
            loops->rows(x, y, 1, rows);
        else
            loops->columns(x, y, count, rows, inner);
        if (++strip < pass->strips) continue;
        strip = 0;
        result++;
    }
}

static void run_items(struct pass *pass)
{
    double work =
        (double)(pass->x.length * min64(pass->x.inner, STRIP_COLUMNS)) / (double)pass->parts * WORK_PER_ELEMENT;
    parallel_for(reduce_items, pass, pass->x.outer * pass->parts * pass->strips, 1, work + 2);
}

/* The next pass combines what this one has left. */
static void go_on_from(struct pass *pass, const void *results)
{
    pass->from = results;
    pass->from_dtype = pass->to_dtype;
    pass->by = pass->by->of_results;
}

static tg_status run_pass(struct pass pass, const char *who)
{
    pass.strips = divide_up(pass.x.inner, STRIP_COLUMNS);
    pass.parts = 1;
    if (pass.x.outer * pass.strips >= FEW_ITEMS || pass.x.length * pass.x.inner < LEAST_CUT_SIZE) {
        run_items(&pass);
        return TG_OK;
    }
    struct pass first = pass;
    first.parts = PARTS;
    first.to = tgi_alloc(as_size(pass.x.outer * PARTS * pass.x.inner), dtype_size(pass.to_dtype), who);
    if (!first.to) return TG_ERROR_MEMORY;
    run_items(&first);
    go_on_from(&pass, first.to);
    pass.x.length = PARTS;
    run_items(&pass);
    tgi_free(first.to);
    return TG_OK;
}

tg_status tgi_reduce(const struct combining *by, const struct value *x, axis_set reduced,
                     const struct value *out, const char *who)
{
    if (x->size == 0) {
        tgi_fill(out->data, out->dtype, out->size,
                 by->combiner == COMBINE_PROD || by->combiner == COMBINE_MIN); /* min is `all` */
        return TG_OK;
    }
    if (x->size == out->size && by->combiner == COMBINE_SQUARES)
        return run_pass((struct pass){by, {x->size, 1, 1}, x->data, out->data, x->dtype, x->dtype}, who);
    if (x->size == out->size) {
        tgi_convert(out->data, out->dtype, x->data, x->dtype, x->size);
        return TG_OK;
    }

    /* Most reductions are small, and over the first axes, as for the gradient of a bias. */
    if (x->size <= FEW_TERMS && (reduced & (reduced + 1)) == 0 && out->size <= STRIP_COLUMNS &&
        dtype_in(x->dtype, REAL_DTYPES)) {
        const struct combining_loops *loops = loops_of(by, x->dtype);
        if (out->size == 1)
            loops->rows(x->data, out->data, 1, x->size);
        else
            loops->columns(x->data, out->data, out->size, (int)x->size / (int)out->size, out->size);
        return TG_OK;
    }

    /* Complex numbers are only summed, and that as pairs of reals. */
    int64_t parts = dtype_in(x->dtype, COMPLEX_DTYPES) ? 2 : 1, size = x->size * parts, outer = 1;
    struct pass pass = {by, .from = x->data, .from_dtype = part_dtype(x->dtype),
                        .to_dtype = part_dtype(out->dtype)};
    void *earlier = NULL;
    tg_status status = TG_OK;
    for (int axis = 0; status == TG_OK && size > out->size * parts;) {
        int64_t length = 1;
        for (; axis < x->shape.count && (has_axis(reduced, axis) || x->shape.at[axis] == 1); axis++)
            length *= x->shape.at[axis];
        if (length == 1) {
            outer *= x->shape.at[axis++];
            continue;
        }
        size /= length;
        void *scratch =
            size > out->size * parts ? tgi_alloc((size_t)size, dtype_size(pass.to_dtype), who) : NULL;
        pass.x = (struct around_axis){outer, length, size / outer};
        pass.to = size > out->size * parts ? scratch : out->data;
        status = pass.to ? run_pass(pass, who) : TG_ERROR_MEMORY;
        tgi_free(earlier);
        go_on_from(&pass, earlier = scratch);
    }
    tgi_free(earlier);
    return status;
}
