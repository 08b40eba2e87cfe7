/* The one reduction loop. Each run of neighbouring axes is one pass over [outer, length, inner]. */
#include "ops/reductions/reduce.h"

#include "ops/data/convert.h"
#include "runtime/platform/pool.h"

#define WORK_PER_ELEMENT 0.08

/* A pass with few results is cut into this many parts along its length, so that threads can share it. The
 * cut depends on the shape alone, which keeps the bits the same for any number of threads. */
enum { PARTS = 16, FEW_ITEMS = 4, LEAST_CUT_SIZE = 1 << 17 };

struct pass {
    enum combiner combiner;
    struct around_axis x;
    const void *from;
    void *to;
    tg_dtype from_dtype, to_dtype;
    int64_t parts, strips;
};

ALWAYS_INLINE int64_t combine_wholes(enum combiner combiner, int64_t a, int64_t b)
{
    switch (combiner) {
    case COMBINE_SUM: return (int64_t)((uint64_t)a + (uint64_t)b);
    case COMBINE_PROD: return (int64_t)((uint64_t)a * (uint64_t)b);
    case COMBINE_MAX: return max64(a, b);
    default: return min64(a, b);
    }
}

ALWAYS_INLINE void combine_whole_rows(enum combiner combiner, int64_t *restrict results, const int64_t *x,
                                      int64_t rows, int64_t count)
{
    if (count == 1)
#pragma GCC unroll 4
        for (int64_t i = 0; i < rows; i++) *results = combine_wholes(combiner, *results, x[i]);
    for (int64_t i = 0; count > 1 && i < rows; i++)
        for (int64_t j = 0; j < count; j++) results[j] = combine_wholes(combiner, results[j], x[i * count + j]);
}

static void reduce_wholes(const struct pass *pass, const void *x, void *y, int64_t count, int64_t length)
{
    _Static_assert((int)STRIP_COLUMNS <= (int)PIECE_DOUBLES, "a piece holds a row of a strip");
    int64_t results[STRIP_COLUMNS], step = count == pass->x.inner ? PIECE_DOUBLES / count : 1;
    tgi_convert(results, TG_INT64, x, pass->from_dtype, count);
    for (int64_t i = 1; i < length; i += step) {
        union piece piece;
        int64_t rows = min64(step, length - i);
        const void *terms = const_element_at(x, i * pass->x.inner, pass->from_dtype);
        if (pass->from_dtype != TG_INT64) {
            tgi_convert(piece.wholes, TG_INT64, terms, pass->from_dtype, rows * count);
            terms = piece.wholes;
        }
        switch (pass->combiner) {
        case COMBINE_SUM: combine_whole_rows(COMBINE_SUM, results, terms, rows, count); break;
        case COMBINE_PROD: combine_whole_rows(COMBINE_PROD, results, terms, rows, count); break;
        case COMBINE_MAX: combine_whole_rows(COMBINE_MAX, results, terms, rows, count); break;
        default: combine_whole_rows(COMBINE_MIN, results, terms, rows, count);
        }
    }
    tgi_convert(y, pass->to_dtype, results, TG_INT64, count);
}

/* An item is one strip of columns, in one part of one outer index. */
static void reduce_items(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const struct pass *pass = context;
    const struct reduce_loops *loops = reduce_loops(pass->from_dtype);
    bool is_real = dtype_in(pass->from_dtype, REAL_DTYPES);
    int64_t length = pass->x.length, inner = pass->x.inner;
    if (is_real && inner == 1 && pass->parts == 1) {
        loops->rows[pass->combiner](const_element_at(pass->from, begin * length, pass->from_dtype),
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
        if (!is_real)
            reduce_wholes(pass, x, y, count, rows);
        else if (inner == 1)
            loops->rows[pass->combiner](x, y, 1, rows);
        else
            loops->columns[pass->combiner](x, y, count, rows, inner);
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
    if (pass->combiner == COMBINE_SQUARES) pass->combiner = COMBINE_SUM;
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
    first.to = tgi_alloc((size_t)(pass.x.outer * PARTS * pass.x.inner), dtype_size(pass.to_dtype), who);
    if (!first.to) return TG_ERROR_MEMORY;
    run_items(&first);
    go_on_from(&pass, first.to);
    pass.x.length = PARTS;
    run_items(&pass);
    tgi_free(first.to);
    return TG_OK;
}

tg_status tgi_reduce(enum combiner combiner, const struct value *x, axis_set reduced, const struct value *out,
                     const char *who)
{
    if (x->size == 0) {
        tgi_fill(out->data, out->dtype, out->size,
                 combiner == COMBINE_PROD || combiner == COMBINE_MIN); /* min is `all` */
        return TG_OK;
    }
    if (x->size == out->size && combiner == COMBINE_SQUARES)
        return run_pass((struct pass){combiner, {x->size, 1, 1}, x->data, out->data, x->dtype, x->dtype}, who);
    if (x->size == out->size) {
        tgi_convert(out->data, out->dtype, x->data, x->dtype, x->size);
        return TG_OK;
    }

    /* Complex numbers are only summed, and that as pairs of reals. */
    int64_t parts = dtype_in(x->dtype, COMPLEX_DTYPES) ? 2 : 1, size = x->size * parts, outer = 1;
    struct pass pass = {combiner, .from = x->data, .from_dtype = part_dtype(x->dtype),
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
