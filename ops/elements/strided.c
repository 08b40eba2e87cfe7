#include "ops/elements/strided.h"

#include "ops/elements/moves.h"
#include "ops/elements/transpose.h"
#include "runtime/platform/pool.h"

enum { SHORT_RUN_BYTES = 32, TRANSPOSED_ROWS = 16, SHORT_ROWS = 512 };

void tgi_broadcast_view(struct strided *view, const struct value *value, const tg_dims *shape)
{
    start_view(view, value->dtype);
    for (int axis = 0; axis < shape->count; axis++) {
        int own = axis - (shape->count - value->shape.count);
        add_view_axis(view, shape->at[axis],
                      own < 0 || value->shape.at[own] == 1 ? 0 : stride_of(&value->shape, own));
    }
}

/* Two moves of a fixed size, which may overlap, cover a run of up to twice that size. */
ALWAYS_INLINE void copy_runs_by(size_t move, char *to, int64_t to_step, const char *from, int64_t from_step,
                                int64_t count, size_t bytes)
{
    for (int64_t i = 0; i < count; i++) {
        memcpy(to + i * to_step, from + i * from_step, move);
        memcpy(to + i * to_step + bytes - move, from + i * from_step + bytes - move, move);
    }
}

static void copy_runs(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t count,
                      size_t bytes)
{
    if (bytes > LONGEST_VECTOR_COPY || bytes < 4)
        for (int64_t i = 0; i < count; i++) memcpy(to + i * to_step, from + i * from_step, bytes);
    else if (bytes >= SHORTEST_VECTOR_COPY)
        move_loops(TG_FLOAT32)->copy(&(struct moves){to, to_step, from, from_step, count, (int64_t)bytes});
    else if (bytes > 32)
        copy_runs_by(32, to, to_step, from, from_step, count, bytes);
    else if (bytes > 16)
        copy_runs_by(16, to, to_step, from, from_step, count, bytes);
    else if (bytes > 8)
        copy_runs_by(8, to, to_step, from, from_step, count, bytes);
    else
        copy_runs_by(4, to, to_step, from, from_step, count, bytes);
}

/* A short run that repeats is soon copied several at a time, from those that are done. */
void tgi_copy_runs(void *to, int64_t to_step, const void *from, int64_t from_step, int64_t count, size_t bytes)
{
    enum { FEW = 16 };
    bool repeats = from_step == 0 && to_step == (int64_t)bytes && bytes < 32 && count >= 4 * (int64_t)FEW;
    int64_t first = repeats ? FEW + count % FEW : count;
    copy_runs(to, to_step, from, from_step, first, bytes);
    if (repeats) copy_runs((char *)to + first * to_step, FEW * to_step, to, 0, count / FEW - 1, FEW * bytes);
}

/* Steps are in bytes. */
ALWAYS_INLINE void copy_sized(char *restrict to, int64_t to_step, const char *restrict from, int64_t from_step,
                              int64_t count, int64_t size)
{
    if (to_step == size && from_step == 0)
#pragma GCC unroll 4
        for (int64_t i = 0; i < count; i++) memcpy(to + i * size, from, (size_t)size);
    else if (to_step == size && from_step == -size && size == sizeof(float))
        for (int64_t i = 0; i < count; i++) memcpy(to + i * size, from - i * size, (size_t)size);
    else
#pragma GCC unroll 4
        for (int64_t i = 0; i < count; i++) memcpy(to + i * to_step, from + i * from_step, (size_t)size);
}

NEVER_INLINE static void copy_elements(char *to, int64_t to_step, const char *from, int64_t from_step,
                                       int64_t count, int64_t size)
{
    switch (size) {
    case 1: copy_sized(to, to_step, from, from_step, count, 1); break;
    case 2: copy_sized(to, to_step, from, from_step, count, 2); break;
    case 4: copy_sized(to, to_step, from, from_step, count, 4); break;
    case 8: copy_sized(to, to_step, from, from_step, count, 8); break;
    default: copy_sized(to, to_step, from, from_step, count, 16);
    }
}

typedef uint64_t two_words __attribute__((vector_size(16)));

static inline bool can_spread(int64_t columns, int64_t size)
{
    return (size == 4 || size == 8) && columns * size >= (int64_t)sizeof(two_words);
}

/* Fills each of the rows, which follow each other, with an element of its own. */
NEVER_INLINE static void spread(char *to, const char *from, int64_t from_step, int64_t rows, size_t bytes,
                                int64_t size)
{
    for (; rows > 0; rows--, to += bytes, from += from_step) {
        uint32_t halves[2];
        uint64_t word = 0;
        memcpy(&halves[0], from, sizeof *halves), memcpy(&halves[1], from + size - 4, sizeof *halves);
        memcpy(&word, halves, sizeof word);
        two_words copies = {word, word};
        for (size_t at = 0; at + sizeof copies < bytes; at += sizeof copies)
            memcpy(to + at, &copies, sizeof copies);
        memcpy(to + bytes - sizeof copies, &copies, sizeof copies);
    }
}

struct copy {
    char *to;
    const char *from;
    const struct strided *view;
    bool is_gather;      /* the view is of `from`, not of `to` */
    int64_t dense_start; /* the element of the view that the dense side starts with */
};

/* One side of a block of rows. Steps are in bytes. */
struct side {
    int64_t start, row_step, column_step;
};

/* Several rows are runs of neighbours, or short, or neighbours on the strided side. The last two kinds are
 * copied down the columns. */
ALWAYS_INLINE void copy_block(const struct copy *copy, struct side to, struct side from, int64_t rows,
                              int64_t columns, int64_t size)
{
    char *target = copy->to + to.start;
    const char *source = copy->from + from.start;
    /* A wrapped complex64 need not be aligned as a double is. */
    bool passes_for_reals = (size == sizeof(float) || size == sizeof(double)) &&
                            (((uintptr_t)source | (uintptr_t)target) & (uintptr_t)(size - 1)) == 0;
    if (to.column_step == size && from.column_step == size && columns * size >= 4)
        tgi_copy_runs(target, to.row_step, source, from.row_step, rows, (size_t)(columns * size));
    else if (rows == 1)
        copy_elements(target, to.column_step, source, from.column_step, columns, size);
    else if (from.column_step == 0 && can_spread(columns, size))
        spread(target, source, from.row_step, rows, (size_t)(columns * size), size);
    else if (passes_for_reals && from.row_step == size && to.column_step == size)
        transpose_loops(size == sizeof(float) ? TG_FLOAT32 : TG_FLOAT64)
            ->copy(target, to.row_step / size, source, from.column_step / size, columns, rows);
    else
        for (int64_t j = 0; j < columns; j++, target += to.column_step, source += from.column_step)
            copy_elements(target, to.row_step, source, from.row_step, rows, size);
}

/* How many whole rows are best copied together. */
static inline int64_t rows_at_once(const struct strided *view, int64_t size)
{
    int last = view->rank - 1;
    if (last == 0) return 1;
    bool spreads = view->stride[last] == 0 && can_spread(view->length[last], size);
    if (view->length[last] * size <= SHORT_RUN_BYTES || view->stride[last] == 1 || spreads) return SHORT_ROWS;
    return view->stride[last - 1] == 1 && view->stride[last] > 1 ? TRANSPOSED_ROWS : 1;
}

static void copy_range(void *context, int64_t begin, int64_t end, UNUSED int worker)
{
    const struct copy *copy = context;
    const struct strided *view = copy->view;
    int64_t size = (int64_t)view->element_size;
    int last = view->rank - 1;
    int64_t index[COUNT(view->length)], row_start = view->start, rest = begin;
    for (int axis = last; axis >= 0; axis--) {
        index[axis] = rest < view->length[axis] ? rest : rest % view->length[axis];
        rest = rest < view->length[axis] ? 0 : rest / view->length[axis];
        if (axis < last) row_start += index[axis] * view->stride[axis];
    }

    int64_t row_length = view->length[last], most_rows = rows_at_once(view, size);
    struct side dense = {0, row_length * size, size},
                strided = {0, last > 0 ? view->stride[last - 1] * size : 0, view->stride[last] * size};
    for (int64_t at = begin, column = index[last]; at < end; column = 0) {
        int64_t count = min64(row_length - column, end - at), rows = 1;
        if (most_rows > 1 && count == row_length) {
            rows = min64(most_rows, view->length[last - 1] - index[last - 1]);
            if (rows * row_length > end - at) rows = (end - at) / row_length;
        }
        dense.start = (at - copy->dense_start) * size;
        strided.start = row_start * size + column * strided.column_step;
        copy_block(copy, copy->is_gather ? dense : strided, copy->is_gather ? strided : dense, rows, count,
                   size);
        at += rows * count;
        for (int axis = last - 1; axis >= 0; axis--, rows = 1) {
            row_start += rows * view->stride[axis];
            if ((index[axis] += rows) < view->length[axis]) break;
            row_start -= view->length[axis] * view->stride[axis];
            index[axis] = 0;
        }
    }
}

void tgi_gather_range(void *dense, const void *base, const struct strided *view, int64_t begin, int64_t end)
{
    copy_range(&(struct copy){dense, base, view, true, begin}, begin, end, 0);
}

static void copy_all(struct copy copy)
{
    int64_t size = 1;
    for (int axis = 0; axis < copy.view->rank; axis++) size *= copy.view->length[axis];
    /* Threads keep to whole blocks of rows, unless those are too large to share out. */
    int64_t block =
        rows_at_once(copy.view, (int64_t)copy.view->element_size) * copy.view->length[copy.view->rank - 1];
    if (size > 0) parallel_for(copy_range, &copy, size, block >= 1024 && block <= size / 4 ? block : 1024, 0.2);
}

void tgi_gather_view(void *dense, const void *base, const struct strided *view)
{
    copy_all((struct copy){dense, base, view, true, 0});
}

void tgi_scatter_view(void *base, const struct strided *view, const void *dense)
{
    copy_all((struct copy){base, dense, view, false, 0});
}

/* Returns the terms that are left. */
static const void *add_from_axis(int axis, void *sums, const struct strided *view, const void *terms,
                                 tg_dtype dtype)
{
    int64_t length = view->length[axis], stride = view->stride[axis];
    if (axis == view->rank - 2 && view->stride[axis + 1] == 1 && dtype_in(dtype, REAL_DTYPES)) {
        int64_t size = (int64_t)view->element_size, bytes = view->length[axis + 1] * size;
        move_loops(dtype)->add(&(struct moves){sums, stride * size, terms, bytes, length, bytes});
        return (const char *)terms + length * bytes;
    }
    if (axis < view->rank - 1) {
        for (int64_t i = 0; i < length; i++)
            terms = add_from_axis(axis + 1, element_at(sums, i * stride, dtype), view, terms, dtype);
        return terms;
    }
    if (stride == 1)
        tgi_add_run(sums, terms, length, dtype);
    else if (dtype == TG_FLOAT32)
        for (int64_t i = 0; i < length; i++) ((float *)sums)[i * stride] += ((const float *)terms)[i];
    else
        for (int64_t i = 0; i < length; i++)
            tgi_add_run(element_at(sums, i * stride, dtype), const_element_at(terms, i, dtype), 1, dtype);
    return const_element_at(terms, length, dtype);
}

void tgi_add_to_view(void *base, const struct strided *view, const void *dense, tg_dtype dtype)
{
    add_from_axis(0, element_at(base, view->start, dtype), view, dense, dtype);
}

NEVER_INLINE void tgi_add_run(void *restrict sums, const void *restrict terms, int64_t count, tg_dtype dtype)
{
    if (dtype_in(dtype, COMPLEX_DTYPES)) count *= 2;
    if (part_dtype(dtype) == TG_FLOAT32)
#pragma GCC unroll 4
        for (int64_t i = 0; i < count; i++) ((float *)sums)[i] += ((const float *)terms)[i];
    else if (part_dtype(dtype) == TG_FLOAT64)
        for (int64_t i = 0; i < count; i++) ((double *)sums)[i] += ((const double *)terms)[i];
    else if (dtype == TG_INT32) /* unsigned, so as to wrap */
        for (int64_t i = 0; i < count; i++) ((uint32_t *)sums)[i] += ((const uint32_t *)terms)[i];
    else if (dtype == TG_INT64)
        for (int64_t i = 0; i < count; i++) ((uint64_t *)sums)[i] += ((const uint64_t *)terms)[i];
    else
        for (int64_t i = 0; i < count; i++) ((uint8_t *)sums)[i] += ((const uint8_t *)terms)[i];
}
