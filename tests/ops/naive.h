/* For comparing ops with naive loops. Small whole numbers make sums exact in any order, so results must be
 * equal, and a wrong index cannot hide in a tolerance. */
#ifndef TAPEGRAD_TESTS_OPS_NAIVE_H
#define TAPEGRAD_TESTS_OPS_NAIVE_H

#include "tests/helpers/support.h"

static inline tg_tensor *drawn_wholes(tg_dtype dtype, tg_dims shape)
{
    if (dtype != TG_COMPLEX64 && dtype != TG_COMPLEX128)
        return tg_cast(drawn_tensor(TG_INT32, shape, -5, 5), dtype);
    tg_tensor *real = drawn_wholes(TG_FLOAT64, shape);
    return tg_cast(tg_complex(real, drawn_wholes(TG_FLOAT64, shape)), dtype);
}

static inline int64_t size_of(tg_dims shape)
{
    int64_t size = 1;
    for (int axis = 0; axis < shape.count; axis++) size *= shape.at[axis];
    return size;
}

/* Mostly short axes, with now and then one that is empty or spans several vectors. */
static inline tg_dims drawn_shape(int least_rank, int64_t largest_size)
{
    static const int64_t lengths[] = {0, 1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 5, 7, 8, 9, 16, 17, 33, 70, 300};
    for (;;) {
        tg_dims shape = {least_rank + (int)draw_below(6 - least_rank)};
        for (int axis = 0; axis < shape.count; axis++) shape.at[axis] = lengths[draw_below(COUNT(lengths))];
        if (size_of(shape) <= largest_size) return shape;
    }
}

/* A shape that broadcasts to the given one. */
static inline tg_dims drawn_narrowing(tg_dims shape)
{
    tg_dims narrow = {0};
    for (int axis = draw_below(2) ? 0 : (int)draw_below(shape.count + 1); axis < shape.count; axis++)
        narrow.at[narrow.count++] = draw_below(3) ? shape.at[axis] : 1;
    return narrow;
}

static inline tg_dims position_of(int64_t index, tg_dims shape)
{
    tg_dims position = shape;
    for (int axis = shape.count - 1; axis >= 0; axis--) {
        position.at[axis] = index % shape.at[axis];
        index /= shape.at[axis];
    }
    return position;
}

/* The position may be one in a shape that this one broadcasts to. */
static inline int64_t index_of(tg_dims position, tg_dims shape)
{
    int64_t index = 0;
    for (int axis = 0, added = position.count - shape.count; axis < shape.count; axis++)
        index = index * shape.at[axis] + (shape.at[axis] == 1 ? 0 : position.at[axis + added]);
    return index;
}

/* Odd rows run on two threads, and even rows on one. */
static inline void choose_threads(int row) { ASSERT_OK(tg_set_threads(1 + row % 2)); }

/* Runs a trial from each of the row's seeds, which a failure prints. */
static inline void run_seeds(int row, int count, const char *(*trial)(void))
{
    choose_threads(row);
    for (int seed = row * count; seed < (row + 1) * count; seed++) {
        draw_from_seed((uint64_t)seed);
        tg_scope_begin();
        ASSERT_FOR(trial(), "seed %d", seed);
        tg_scope_end();
    }
}

#endif
