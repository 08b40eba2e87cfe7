#include "ops/elements/transpose.h"
#include "ops/reductions/whole_loops.h"
#include "ops/simd/columns.h"

typedef vreal combine_function(vreal, vreal);

/* What is combined in the place of an element. */
typedef vreal term_function(vreal);
ALWAYS_INLINE vreal itself(vreal x) { return x; }
ALWAYS_INLINE vreal squared(vreal x) { return x * x; }

/* Up to this many steps are taken in sequence; more are halved, so rounding errors grow with the logarithm. */
enum { SEQUENTIAL_STEPS = 32, CHAINS = 4 };

ALWAYS_INLINE vreal combine_row(combine_function *combine, term_function *term, double identity,
                                vreal (*recurse)(const real *, int64_t), const real *x, int64_t length)
{
    if (length > LANES * CHAINS * SEQUENTIAL_STEPS) {
        int64_t half = round_up(length / 2, CHAINS * LANES);
        return combine(recurse(x, half), recurse(x + half, length - half));
    }
    vreal a = v_splat(identity), b = a, c = a, d = a;
    int64_t i = 0;
    for (; i + CHAINS * LANES <= length; i += CHAINS * LANES) {
        a = combine(a, term(v_load(x + i)));
        b = combine(b, term(v_load(x + i + LANES)));
        c = combine(c, term(v_load(x + i + 2 * LANES)));
        d = combine(d, term(v_load(x + i + 3 * LANES)));
    }
    for (; i + LANES <= length; i += LANES) a = combine(a, term(v_load(x + i)));
    if (i < length)
        b = combine(
            b, v_select(v_first_lanes(length - i), term(v_load_part(x + i, length - i)), v_splat(identity)));
    return combine(combine(a, b), combine(c, d));
}

/* Short rows take a lane each. Their last columns are read with some of the next row's, so the last rows, which
 * have none after them, are read from a copy. */
enum { SHORT_ROW = LANES > 8 ? 2 * LANES - 1 : 15 };

ALWAYS_INLINE void combine_short_rows(combine_function *combine, term_function *term, const real *x, real *y,
                                      int64_t count, int64_t length)
{
    enum { UNROLLED = FAVOURS_SPEED && SHORT_ROW < 4 * GROUP_LANES ? 4 : 1 };
    real copy[LANES * SHORT_ROW + GROUP_LANES];
    for (int64_t i = 0; i < count; i += LANES) {
        const real *rows = x + i * length;
        if ((count - i - LANES) * length < GROUP_LANES) {
            memset(copy, 0, (size_t)(LANES * length + GROUP_LANES) * sizeof(real));
            rows = memcpy(copy, rows, (size_t)(min64(count - i, LANES) * length) * sizeof(real));
        }
        vreal result = {0};
#pragma GCC unroll UNROLLED
        for (int64_t j = 0; j < length; j += GROUP_LANES) {
            struct columns columns = v_load_columns(rows + j, length);
            result = j > 0 ? combine(result, term(columns.at[0])) : term(columns.at[0]);
#pragma GCC unroll 4
            for (int k = 1; k < GROUP_LANES; k++)
                if (j + k < length) result = combine(result, term(columns.at[k]));
        }
        v_store_up_to(y + i, result, count - i);
    }
}

typedef void columns_loop(const void *x, void *y, int64_t count, int64_t length, int64_t stride);

/* Many narrow rows that lie together are first combined as fewer wide ones, which fill all chains. */
NEVER_INLINE static bool combine_folded(columns_loop *combine, columns_loop *combine_results, const real *x,
                                        real *y, int64_t count, int64_t length, int64_t stride)
{
    int64_t fold = CHAINS * LANES >> __builtin_ctzll((uint64_t)count), width = fold * count;
    if (count != stride || fold < 2 || width > STRIP_COLUMNS || length < 8 * fold) return false;
    real folded[2 * STRIP_COLUMNS];
    int64_t left = length % fold;
    combine(x, folded, width, length / fold, width);
    combine(x + (length - left) * count, folded + width, left * count, 1, 0);
    combine_results(folded, y, count, fold + left, count);
    return true;
}

ALWAYS_INLINE void combine_columns(combine_function *combine, term_function *term, double identity,
                                   columns_loop *recurse, columns_loop *combine_results, const real *x, real *y,
                                   int64_t count, int64_t length, int64_t stride)
{
    if (length > SEQUENTIAL_STEPS) {
        if (combine_folded(recurse, combine_results, x, y, count, length, stride)) return;
        real rest[STRIP_COLUMNS];
        int64_t half = round_up(length / 2, CHAINS);
        recurse(x, y, count, half, stride);
        recurse(x + half * stride, rest, count, length - half, stride);
        ROLLED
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
                chains[v] = combine(chains[v], term(v_load(x + i * stride + j + v * LANES)));
        }
#pragma GCC unroll 4
        for (int v = 0; v < CHAINS; v++) v_store(y + j + v * LANES, chains[v]);
    }
    for (; j < count; j += LANES) {
        vreal a = v_splat(identity), b = a;
        int64_t i = 0;
        ROLLED
        for (; i + 2 <= length; i += 2) {
            a = combine(a, term(v_load_up_to(x + i * stride + j, count - j)));
            b = combine(b, term(v_load_up_to(x + (i + 1) * stride + j, count - j)));
        }
        if (i < length) a = combine(a, term(v_load_up_to(x + i * stride + j, count - j)));
        v_store_up_to(y + j, combine(a, b), count - j);
    }
}

/* Inlining the recursion would only multiply the code. */
#define COMBINER(name, combine, term, identity, of_results)                                                 \
    NEVER_INLINE static vreal name##_lanes(const real *x, int64_t length)                                   \
    {                                                                                                       \
        return combine_row(combine, term, identity, name##_lanes, x, length);                               \
    }                                                                                                       \
    static void name##_rows(const void *x, void *y, int64_t count, int64_t length)                          \
    {                                                                                                       \
        if (length <= SHORT_ROW) combine_short_rows(combine, term, x, y, count, length);                    \
        for (int64_t i = 0; length > SHORT_ROW && i < count; i++)                                           \
            ((real *)y)[i] = v_across(combine, name##_lanes((const real *)x + i * length, length))[0];      \
    }                                                                                                       \
    NEVER_INLINE static void name##_columns(const void *x, void *y, int64_t count, int64_t length,          \
                                            int64_t stride)                                                 \
    {                                                                                                       \
        combine_columns(combine, term, identity, name##_columns, of_results##_columns, x, y, count, length, \
                        stride);                                                                            \
    }

COMBINER(sum, v_add, itself, -0.0, sum) /* which, unlike 0, leaves a -0 as it is */
COMBINER(prod, v_mul, itself, 1, prod)
COMBINER(max, v_maximum, itself, -HUGE_VAL, max)
COMBINER(min, v_minimum, itself, HUGE_VAL, min)
COMBINER(squares, v_add, squared, 0, sum)

WHOLE_LOOPS(wholes, real_mask, real_mask, real_bits)

DEFINE_ENTRY(struct combining_loops, reals_sum) = LOOPS_NAMED(sum);
DEFINE_ENTRY(struct combining_loops, reals_prod) = LOOPS_NAMED(prod);
DEFINE_ENTRY(struct combining_loops, reals_max) = LOOPS_NAMED(max);
DEFINE_ENTRY(struct combining_loops, reals_min) = LOOPS_NAMED(min);
DEFINE_ENTRY(struct combining_loops, reals_squares) = LOOPS_NAMED(squares);
DEFINE_ENTRY(struct combining_loops, wholes_sum) = LOOPS_NAMED(wholes_sum);
DEFINE_ENTRY(struct combining_loops, wholes_prod) = LOOPS_NAMED(wholes_prod);
DEFINE_ENTRY(struct combining_loops, wholes_max) = LOOPS_NAMED(wholes_max);
DEFINE_ENTRY(struct combining_loops, wholes_min) = LOOPS_NAMED(wholes_min);

ALWAYS_INLINE vmask matches(vreal x, vreal wanted) { return (x == wanted) | v_is_nan(x); }

/* From the last row to the first, so that the first match stays. */
NEVER_INLINE static void find_in_columns(const void *x, const void *wanted, int32_t *places, int64_t count,
                                         int64_t length, int64_t stride)
{
    typedef int32_t vplaces __attribute__((vector_size(LANES * sizeof(int32_t))));
    for (int64_t j = 0; j < count; j += LANES) {
        vreal goal = v_load_up_to((const real *)wanted + j, count - j);
        vmask found = {0}, place = found + (real_mask)length;
        for (int64_t i = length - 1; i >= 0; i--) {
            place -= 1;
            vmask hit = matches(v_load_up_to((const real *)x + i * stride + j, count - j), goal);
            found = (vmask)v_select(hit, (vreal)place, (vreal)found);
        }
        vplaces narrowed = __builtin_convertvector(found, vplaces);
        if (count - j >= LANES)
            memcpy(places + j, &narrowed, sizeof narrowed);
        else
            memcpy(places + j, &narrowed, (size_t)(count - j) * sizeof *places);
    }
}

/* Short rows are turned into columns. */
static void find_in_rows(const void *x, const void *wanted, int32_t *places, int64_t count, int64_t length)
{
    enum { TURNED_ROWS = 128 };
    for (int64_t i = 0; length < LANES && i < count; i += TURNED_ROWS) {
        real columns[LANES * TURNED_ROWS];
        int64_t rows = min64(TURNED_ROWS, count - i);
        SIBLING_LOOPS(transpose)->copy(columns, TURNED_ROWS, (const real *)x + i * length, length, rows,
                                       length);
        find_in_columns(columns, (const real *)wanted + i, places + i, rows, length, TURNED_ROWS);
    }
    vreal lane_numbers = {0};
    for (int lane = 0; lane < LANES; lane++) lane_numbers[lane] = (real)lane;
    for (int64_t i = 0; length >= LANES && i < count; i++) {
        const real *row = (const real *)x + i * length;
        vreal goal = v_broadcast(((const real *)wanted)[i]);
        int64_t j = 0;
        while (j + LANES < length && !v_any(matches(v_load(row + j), goal))) j += LANES;
        j = min64(j, length - LANES);
        vreal lanes = v_select(matches(v_load(row + j), goal), lane_numbers, v_splat(LANES - 1));
        places[i] = (int32_t)(j + (int64_t)v_across(v_min, lanes)[0]);
    }
}

static unsigned finish(void *sums, int64_t count, double divisor, bool takes_root, double least)
{
    vmask not_finite = {0}, too_small = {0};
    for (int64_t i = 0; i < count; i += LANES) {
        vreal y = v_load_up_to((real *)sums + i, count - i);
        if (divisor != 1) y /= v_splat(divisor);
        if (takes_root) y = v_sqrt(y);
        v_store_up_to((real *)sums + i, y, count - i);
        not_finite |= v_is_nan(y) | (v_abs(y) == v_splat(HUGE_VAL));
        too_small |= (v_abs(y) < v_splat(least)) & v_first_lanes(min64(count - i, LANES));
    }
    return (v_any(not_finite) ? SOME_NOT_FINITE : 0U) | (v_any(too_small) ? SOME_TOO_SMALL : 0U);
}

DEFINE_LOOPS(reduce) = {find_in_rows, find_in_columns, finish};
