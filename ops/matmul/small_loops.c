/* Products that are done before blocks, offsets and scratch space would have been set up. */
#include "ops/elements/transpose.h"
#include "ops/matmul/tiles.h"

enum { ROWS = 8, CHAINS = 4, WIDE = 8, MOST_STEPS = 1024, ROOM = 64 * LANES };

/* A vector of columns of c, for a row-major b. */
struct strip {
    const real *b;
    real *c;
    int64_t lanes;
    bool accumulates;
    vreal bias;
};

ALWAYS_INLINE void store_sum(bool accumulates, real *to, vreal sum, int64_t lanes)
{
    v_store_up_to(to, accumulates ? sum + v_load_up_to(to, lanes) : sum, lanes);
}

/* Rows past the last repeat it. Rows that lie side by side need only one pointer. */
ALWAYS_INLINE void multiply_rows(const struct product *p, struct strip strip, int64_t first, bool is_whole,
                                 bool are_adjacent)
{
    const real *a[ROWS], *b = strip.b;
    vreal sums[ROWS];
#pragma GCC unroll 8
    for (int i = 0; i < ROWS; i++) {
        a[i] = (const real *)p->a.data + min64(first + i, p->m - 1) * p->a.row_stride;
        if (!are_adjacent) __asm__("" : "+r"(a[i])); /* or the compiler adds the offset again at each step */
        sums[i] = v_splat(0);
    }
    for (int64_t at = 0, left = p->k, a_step = p->a.column_stride, b_step = p->b.row_stride; left > 0;
         left--, at += a_step, b += b_step) {
        vreal across = is_whole ? v_load(b) : v_load_part(b, strip.lanes);
#pragma GCC unroll 8
        for (int i = 0; i < ROWS; i++)
            sums[i] = v_fma(v_broadcast(are_adjacent ? a[0][at + i] : a[i][at]), across, sums[i]);
    }
    int64_t rows = p->m - first, stride = p->c_stride;
#pragma GCC unroll 8
    for (int i = 0; i < ROWS; i++)
        if (i < rows)
            store_sum(strip.accumulates, strip.c + (first + i) * stride, sums[i] + strip.bias,
                      is_whole ? LANES : strip.lanes);
}

/* With one row, the sums that need not wait for each other are along k. */
ALWAYS_INLINE void multiply_row(const struct product *p, struct strip strip, int64_t row, bool is_whole)
{
    const real *a = (const real *)p->a.data + row * p->a.row_stride, *b = strip.b;
    int64_t left = p->k, a_step = p->a.column_stride, b_step = p->b.row_stride,
            lanes = is_whole ? LANES : strip.lanes;
    vreal sums[CHAINS] = {0};
    for (; left >= CHAINS; left -= CHAINS)
#pragma GCC unroll 4
        for (int i = 0; i < CHAINS; i++, a += a_step, b += b_step)
            sums[i] = v_fma(v_broadcast(*a), is_whole ? v_load(b) : v_load_part(b, lanes), sums[i]);
    for (; left > 0; left--, a += a_step, b += b_step)
        sums[0] = v_fma(v_broadcast(*a), v_load_up_to(b, lanes), sums[0]);
    store_sum(strip.accumulates, strip.c + row * p->c_stride,
              (sums[0] + sums[1]) + (sums[2] + sums[3]) + strip.bias, lanes);
}

/* Several strips of one row share each element of a. */
static void multiply_wide_row(const struct product *p, int64_t row, int64_t column)
{
    const real *a = (const real *)p->a.data + row * p->a.row_stride, *b = (const real *)p->b.data + column;
    int64_t a_step = p->a.column_stride, b_step = p->b.row_stride;
    vreal sums[WIDE] = {0};
    for (int64_t left = p->k; left > 0; left--, a += a_step, b += b_step) {
        vreal x = v_broadcast(*a);
#pragma GCC unroll 8
        for (int i = 0; i < WIDE; i++) sums[i] = v_fma(x, v_load(b + i * LANES), sums[i]);
    }
    const real *bias = p->bias;
    real *c = (real *)p->c + row * p->c_stride;
    bool accumulates = p->accumulates;
#pragma GCC unroll 8
    for (int i = 0; i < WIDE; i++, column += LANES)
        store_sum(accumulates, c + column, bias ? sums[i] + v_load(bias + column) : sums[i], LANES);
}

ALWAYS_INLINE void multiply_strip(const struct product *p, int64_t column, bool is_whole)
{
    struct strip strip = {(const real *)p->b.data + column, (real *)p->c + column, p->n - column,
                          p->accumulates};
    if (p->bias) strip.bias = v_load_up_to((const real *)p->bias + column, strip.lanes);
    for (int64_t row = 0; p->m <= THIN_SIDE && row < p->m; row++) multiply_row(p, strip, row, is_whole);
    for (int64_t first = 0; p->m > THIN_SIDE && first < p->m; first += ROWS) {
        if (FAVOURS_SPEED && is_whole && p->a.row_stride == 1 && first + ROWS <= p->m)
            multiply_rows(p, strip, first, true, true);
        else
            multiply_rows(p, strip, first, is_whole, false);
    }
}

NEVER_INLINE static void multiply_strips(const struct product *p)
{
    int64_t column = 0;
    for (; FAVOURS_SPEED && p->m <= THIN_SIDE && column + WIDE * LANES <= p->n; column += WIDE * LANES)
        for (int64_t row = 0; row < p->m; row++) multiply_wide_row(p, row, column);
    for (; column + LANES <= p->n; column += LANES) multiply_strip(p, column, true);
    if (column < p->n) multiply_strip(p, column, false);
}

static inline int64_t steps_for(int64_t rows, int64_t columns, int64_t k)
{
    return (rows <= THIN_SIDE ? 2 * rows : round_up(rows, ROWS)) * divide_up(columns, LANES) * k;
}

static bool multiply(const struct product *p)
{
    if (p->m > MOST_STEPS || p->n > MOST_STEPS || p->k > MOST_STEPS || p->k == 0 || p->a_rows || p->c_rows ||
        p->b_is_packed)
        return false;
    _Alignas(VECTOR_BYTES) real room[ROOM];
    int64_t steps = steps_for(p->m, p->n, p->k), m_stride = round_up(p->m, LANES),
            n_stride = round_up(p->n, LANES);
    /* With few columns the rows take the lanes: the transpose of c is b' a'. */
    bool flips = p->a.row_stride == 1 && !p->bias &&
                 2 * steps_for(p->n, p->m, p->k) <= min64(steps, MOST_STEPS) && p->n * m_stride <= ROOM;
    if (flips) {
        if (p->accumulates) SIBLING_LOOPS(transpose)->copy(room, m_stride, p->c, p->c_stride, p->m, p->n);
        struct product flipped = *p;
        flipped.m = p->n, flipped.n = p->m, flipped.c = room, flipped.c_stride = m_stride;
        flipped.a = (struct matrix){p->b.data, p->b.column_stride, p->b.row_stride};
        flipped.b = (struct matrix){p->a.data, p->a.column_stride, 1};
        multiply_strips(&flipped);
        SIBLING_LOOPS(transpose)->copy(p->c, p->c_stride, room, m_stride, p->n, p->m);
    } else if (steps <= MOST_STEPS && p->b.column_stride == 1 && (p->b.row_stride != 1 || p->k < LANES)) {
        multiply_strips(p);
    } else if (steps <= MOST_STEPS && p->b.column_stride != 1 && p->k * n_stride <= ROOM && p->m > THIN_SIDE) {
        struct product turned = *p;
        turned.b = row_major(room, n_stride, false);
        SIBLING_LOOPS(transpose)->copy(room, n_stride, p->b.data, p->b.column_stride, p->n, p->k);
        multiply_strips(&turned);
    } else {
        return false;
    }
    if (p->use) tgi_activate_block(p, 0, p->m, 0, p->n);
    return true;
}

DEFINE_LOOPS(small) = {multiply};
