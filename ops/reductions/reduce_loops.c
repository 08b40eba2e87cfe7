#include "ops/reductions/reduce.h"
#include "ops/simd/columns.h"

typedef vreal combine_function(vreal, vreal);

/* Up to this many steps are taken in sequence; more are halved, so rounding errors grow with the logarithm. */
enum { SEQUENTIAL_STEPS = 32, CHAINS = 4 };

ALWAYS_INLINE vreal combine_row(combine_function *combine, double identity,
                                vreal (*recurse)(const real *, int64_t), const real *x, int64_t length)
{
    if (length > LANES * CHAINS * SEQUENTIAL_STEPS) {
        int64_t half = round_up(length / 2, CHAINS * LANES);
        return combine(recurse(x, half), recurse(x + half, length - half));
    }
    vreal a = v_splat(identity), b = a, c = a, d = a;
    int64_t i = 0;
    for (; i + CHAINS * LANES <= length; i += CHAINS * LANES) {
        a = combine(a, v_load(x + i));
        b = combine(b, v_load(x + i + LANES));
        c = combine(c, v_load(x + i + 2 * LANES));
        d = combine(d, v_load(x + i + 3 * LANES));
    }
    for (; i + LANES <= length; i += LANES) a = combine(a, v_load(x + i));
    if (i < length)
        b = combine(b, v_select(v_first_lanes(length - i), v_load_part(x + i, length - i), v_splat(identity)));
    return combine(combine(a, b), combine(c, d));
}

/* Short rows take a lane each. Their last columns are read with some of the next row's, so the last rows, which
 * have none after them, are read from a copy. */
enum { SHORT_ROW = 2 * LANES - 1 };

ALWAYS_INLINE void combine_short_rows(combine_function *combine, const real *x, real *y, int64_t count,
                                      int64_t length)
{
    real copy[LANES * SHORT_ROW + GROUP_LANES];
    for (int64_t i = 0; i < count; i += LANES) {
        const real *rows = x + i * length;
        if ((count - i - LANES) * length < GROUP_LANES) {
            memset(copy, 0, (size_t)(LANES * length + GROUP_LANES) * sizeof(real));
            rows = memcpy(copy, rows, (size_t)(min64(count - i, LANES) * length) * sizeof(real));
        }
        vreal result = {0};
        for (int64_t j = 0; j < length; j += GROUP_LANES) {
            struct columns columns = v_load_columns(rows + j, length);
            result = j > 0 ? combine(result, columns.at[0]) : columns.at[0];
#pragma GCC unroll 4
            for (int k = 1; k < GROUP_LANES; k++)
                if (j + k < length) result = combine(result, columns.at[k]);
        }
        v_store_up_to(y + i, result, count - i);
    }
}

typedef void columns_loop(const void *x, void *y, int64_t count, int64_t length, int64_t stride);

/* Many narrow rows that lie together are first combined as fewer wide ones, which fill all chains. */
NEVER_INLINE static bool combine_folded(columns_loop *combine, const real *x, real *y, int64_t count,
                                        int64_t length, int64_t stride)
{
    int64_t fold = CHAINS * LANES >> __builtin_ctzll((uint64_t)count), width = fold * count;
    if (count != stride || fold < 2 || width > STRIP_COLUMNS || length < 8 * fold) return false;
    real folded[2 * STRIP_COLUMNS];
    int64_t left = length % fold;
    combine(x, folded, width, length / fold, width);
    memcpy(folded + width, x + (length - left) * count, (size_t)(left * count) * sizeof(real));
    combine(folded, y, count, fold + left, count);
    return true;
}

ALWAYS_INLINE void combine_columns(combine_function *combine, double identity, columns_loop *recurse,
                                   const real *x, real *y, int64_t count, int64_t length, int64_t stride)
{
    if (length > SEQUENTIAL_STEPS) {
        if (combine_folded(recurse, x, y, count, length, stride)) return;
        real rest[STRIP_COLUMNS];
        int64_t half = round_up(length / 2, CHAINS);
        recurse(x, y, count, half, stride);
        recurse(x + half * stride, rest, count, length - half, stride);
        for (int64_t j = 0; j < count; j += LANES)
            v_store_up_to(y + j, combine(v_load_up_to(y + j, count - j), v_load_up_to(rest + j, count - j)),
                          count - j);
        return;
    }
    int64_t j = 0;
    for (; j + CHAINS * LANES <= count; j += CHAINS * LANES) {
        vreal chains[CHAINS];
#pragma GCC unroll 4
        for (int v = 0; v < CHAINS; v++) chains[v] = v_splat(identity);
        for (int64_t i = 0; i < length; i++) {
#pragma GCC unroll 4
            for (int v = 0; v < CHAINS; v++)
                chains[v] = combine(chains[v], v_load(x + i * stride + j + v * LANES));
        }
#pragma GCC unroll 4
        for (int v = 0; v < CHAINS; v++) v_store(y + j + v * LANES, chains[v]);
    }
    for (; j < count; j += LANES) {
        vreal a = v_splat(identity), b = a;
        int64_t i = 0;
        for (; i + 2 <= length; i += 2) {
            a = combine(a, v_load_up_to(x + i * stride + j, count - j));
            b = combine(b, v_load_up_to(x + (i + 1) * stride + j, count - j));
        }
        if (i < length) a = combine(a, v_load_up_to(x + i * stride + j, count - j));
        v_store_up_to(y + j, combine(a, b), count - j);
    }
}

/* Inlining the recursion would only multiply the code. */
#define COMBINER(name, combine, identity)                                                              \
    NEVER_INLINE static vreal name##_lanes(const real *x, int64_t length)                              \
    {                                                                                                  \
        return combine_row(combine, identity, name##_lanes, x, length);                                \
    }                                                                                                  \
    static void name##_rows(const void *x, void *y, int64_t count, int64_t length)                     \
    {                                                                                                  \
        if (length <= SHORT_ROW) combine_short_rows(combine, x, y, count, length);                     \
        for (int64_t i = 0; length > SHORT_ROW && i < count; i++)                                      \
            ((real *)y)[i] = v_across(combine, name##_lanes((const real *)x + i * length, length))[0]; \
    }                                                                                                  \
    NEVER_INLINE static void name##_columns(const void *x, void *y, int64_t count, int64_t length,     \
                                            int64_t stride)                                            \
    {                                                                                                  \
        combine_columns(combine, identity, name##_columns, x, y, count, length, stride);               \
    }

COMBINER(sum, v_add, 0)
COMBINER(prod, v_mul, 1)
COMBINER(max, v_maximum, -HUGE_VAL)
COMBINER(min, v_minimum, HUGE_VAL)

DEFINE_LOOPS(reduce) = {{sum_rows, prod_rows, max_rows, min_rows},
                        {sum_columns, prod_columns, max_columns, min_columns}};
