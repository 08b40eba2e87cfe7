/* Products that are done before blocks, offsets and scratch space would have been set up. */
#include "ops/elements/transpose.h"
#include "ops/matmul/tiles.h"

enum { ROWS = 8, CHAINS = 4, WIDE = 8, SHALLOW = 4, MOST_STEPS = 1024, ROOM = 64 * LANES };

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

/* Several strips of one row share each element of a. Fewer strips have more chains along k. */
ALWAYS_INLINE void multiply_wide_row(const struct product *p, int64_t row, int64_t column, int strips)
{
    const real *a = (const real *)p->a.data + row * p->a.row_stride, *b = (const real *)p->b.data + column;
    int64_t left = p->k, a_step = p->a.column_stride, b_step = p->b.row_stride;
    vreal sums[WIDE] = {0};
    for (; left >= WIDE / strips; left -= WIDE / strips)
#pragma GCC unroll 8
        for (int i = 0; i < WIDE; i++) {
            sums[i] = v_fma(v_broadcast(*a), v_load(b + i % strips * LANES), sums[i]);
            if (i % strips == strips - 1) a += a_step, b += b_step;
        }
    for (; left > 0; left--, a += a_step, b += b_step) {
#pragma GCC unroll 8
        for (int i = 0; i < strips; i++) sums[i] = v_fma(v_broadcast(*a), v_load(b + i * LANES), sums[i]);
    }
#pragma GCC unroll 8
    for (int i = WIDE - 1; i >= strips; i--) sums[i - strips] += sums[i];
    const real *bias = p->bias;
    real *c = (real *)p->c + row * p->c_stride;
    bool accumulates = p->accumulates;
#pragma GCC unroll 8
    for (int i = 0; i < strips; i++, column += LANES)
        store_sum(accumulates, c + column, bias ? sums[i] + v_load(bias + column) : sums[i], LANES);
}

/* Two whole strips of half as many rows need fewer loads and pointers. */
NEVER_INLINE static void multiply_pair(const struct product *p, int64_t column)
{
    enum { HALF = ROWS / 2 };
    const real *bias = p->bias, *top = p->a.data;
    real *c = (real *)p->c + column;
    int64_t down = p->a.row_stride, a_step = p->a.column_stride, b_step = p->b.row_stride,
            c_stride = p->c_stride, rows = p->m;
    for (; rows >= HALF; rows -= HALF, top += HALF * down, c += HALF * c_stride) {
        const real *a = top, *b = (const real *)p->b.data + column;
        vreal sums[ROWS] = {0};
        for (int64_t left = p->k; left > 0; left--, a += a_step, b += b_step)
#pragma GCC unroll 8
            for (int i = 0; i < ROWS; i++)
                sums[i] = v_fma(v_broadcast(a[i / 2 * down]), v_load(b + i % 2 * LANES), sums[i]);
        bool accumulates = p->accumulates;
#pragma GCC unroll 8
        for (int i = 0; i < ROWS; i++)
            if (bias) sums[i] += v_load(bias + column + i % 2 * LANES);
#pragma GCC unroll 8
        for (int i = 0; i < ROWS; i++)
            store_sum(accumulates, c + i / 2 * c_stride + i % 2 * LANES, sums[i], LANES);
    }
    for (; rows > 0; rows--) multiply_wide_row(p, p->m - rows, column, 2);
}

/* With so few steps along k, the strip of b stays in registers. */
ALWAYS_INLINE void multiply_shallow(const struct product *p, struct strip strip, int depth)
{
    const real *a = p->a.data;
    int64_t a_step = p->a.column_stride, a_stride = p->a.row_stride, c_stride = p->c_stride;
    vreal b[SHALLOW];
#pragma GCC unroll 4
    for (int k = 0; k < depth; k++) b[k] = v_load(strip.b + k * p->b.row_stride);
    for (int64_t left = p->m; left > 0; left--, a += a_stride, strip.c += c_stride) {
        vreal sum = strip.bias;
#pragma GCC unroll 4
        for (int k = 0; k < depth; k++) sum = v_fma(v_broadcast(a[k * a_step]), b[k], sum);
        store_sum(strip.accumulates, strip.c, sum, LANES);
    }
}

ALWAYS_INLINE void multiply_strip(const struct product *p, int64_t column, bool is_whole)
{
    struct strip strip = {(const real *)p->b.data + column, (real *)p->c + column, p->n - column,
                          p->accumulates};
    if (p->bias) strip.bias = v_load_up_to((const real *)p->bias + column, strip.lanes);
    switch (is_whole ? p->k : 0) {
    case 1: multiply_shallow(p, strip, 1); return;
    case 2: multiply_shallow(p, strip, 2); return;
    case 3: multiply_shallow(p, strip, 3); return;
    case SHALLOW: multiply_shallow(p, strip, SHALLOW); return;
    default: break;
    }
    for (int64_t row = 0; p->m <= THIN_SIDE && row < p->m; row++) multiply_row(p, strip, row, is_whole);
    for (int64_t first = 0; p->m > THIN_SIDE && first < p->m; first += ROWS) {
        if (FAVOURS_SPEED && is_whole && p->a.row_stride == 1 && first + ROWS <= p->m)
            multiply_rows(p, strip, first, true, true);
        else
            multiply_rows(p, strip, first, is_whole, false);
    }
}

/* Returns the first column that is left. */
ALWAYS_INLINE int64_t multiply_wide_rows(const struct product *p, int64_t column, int strips)
{
    for (; column + strips * LANES <= p->n; column += strips * LANES)
        for (int64_t row = 0; row < p->m; row++) multiply_wide_row(p, row, column, strips);
    return column;
}

NEVER_INLINE static void multiply_strips(const struct product *p)
{
    int64_t column = 0;
    if (FAVOURS_SPEED && p->m <= THIN_SIDE)
        column = multiply_wide_rows(p, multiply_wide_rows(p, 0, WIDE), WIDE / 2);
    if (p->m <= THIN_SIDE) column = multiply_wide_rows(p, column, 2);
    for (; FAVOURS_SPEED && p->k > SHALLOW && column + 2 * LANES <= p->n; column += 2 * LANES)
        multiply_pair(p, column);
    for (; column + LANES <= p->n; column += LANES) multiply_strip(p, column, true);
    if (column < p->n) multiply_strip(p, column, false);
}

/* ---- With few columns, the rows take the lanes ---- */

/* Adds a vector of each row, times that of x, to the row's sum. Rows past the last repeat it. */
ALWAYS_INLINE void add_products(vreal *sums, const real *row, int64_t stride, int64_t rows, const real *x,
                                int64_t lanes)
{
    vreal factor = v_load_up_to(x, lanes);
#pragma GCC unroll 16
    for (int i = 0; i < LANES; i++) {
        sums[i] = v_fma(v_load_up_to(row, lanes), factor, sums[i]);
        if (i + 1 < rows) row += stride;
    }
}

ALWAYS_INLINE void store_column(bool accumulates, real *c, int64_t stride, vreal column, int64_t rows)
{
    if (stride == 1)
        store_sum(accumulates, c, column, rows);
    else
        for (int64_t i = 0; i < rows; i++, c += stride) *c = accumulates ? *c + column[i] : column[i];
}

/* For short rows of a, and columns of b, that each lie together. */
static void multiply_by_dots(const struct product *p)
{
    int64_t stride = p->a.row_stride, whole = p->k & -LANES, c_stride = p->c_stride;
    for (int64_t first = 0; first < p->m; first += LANES) {
        const real *a = (const real *)p->a.data + first * stride, *x = p->b.data;
        int64_t rows = min64(p->m - first, LANES);
        for (int64_t j = 0; j < p->n; j++, x += p->b.column_stride) {
            vreal sums[LANES] = {0};
            for (int64_t k = 0; rows == LANES && k < whole; k += LANES)
                add_products(sums, a + k, stride, LANES, x + k, LANES);
            for (int64_t k = rows == LANES ? whole : 0; k < p->k; k += LANES)
                add_products(sums, a + k, stride, rows, x + k, min64(p->k - k, LANES));
            vreal column = v_sum_each(sums) + (p->bias ? ((const real *)p->bias)[j] : 0);
            store_column(p->accumulates, (real *)p->c + first * c_stride + j, c_stride, column, rows);
        }
    }
}

/* The transpose of c is b' a'. A long sum goes in parts, which keeps its accuracy. */
static void multiply_flipped(const struct product *p, real *room, int64_t stride)
{
    bool is_in_place = p->n == 1 && p->c_stride == 1;
    if (p->accumulates && !is_in_place)
        SIBLING_LOOPS(transpose)->copy(room, stride, p->c, p->c_stride, p->m, p->n);
    for (int64_t first = 0; first < p->k; first += MOST_STEPS)
        multiply_strips(&(struct product){
            p->dtype,
            p->n,
            p->m,
            min64(p->k - first, MOST_STEPS),
            {(const real *)p->b.data + first * p->b.row_stride, p->b.column_stride, p->b.row_stride},
            {(const real *)p->a.data + first * p->a.column_stride, p->a.column_stride, 1},
            is_in_place ? p->c : room,
            stride,
            p->accumulates || first > 0});
    if (!is_in_place) SIBLING_LOOPS(transpose)->copy(p->c, p->c_stride, room, stride, p->n, p->m);
}

/* ---- The choice ---- */

static inline int64_t steps_for(int64_t rows, int64_t columns, int64_t k)
{
    return (rows <= THIN_SIDE ? 2 * rows : round_up(rows, ROWS)) * divide_up(columns, LANES) * k;
}

static inline bool suits_flipping(const struct product *p, int64_t steps)
{
    int64_t flipped = steps_for(p->n, p->m, p->k);
    return p->a.row_stride == 1 && !p->bias && 2 * flipped <= steps && p->n * round_up(p->m, LANES) <= ROOM &&
           (2 * flipped <= MOST_STEPS || (p->n <= THIN_SIDE && p->m <= WIDE * LANES));
}

/* Summing the lanes takes about as long as three more vectors of each row. */
static inline bool suits_dots(const struct product *p, int64_t steps)
{
    int64_t dots = p->n * round_up(p->m, LANES) * (divide_up(p->k, LANES) + 3);
    return p->a.column_stride == 1 && p->k <= 16 * LANES && p->n * p->k <= ROOM && 3 * dots <= 2 * steps &&
           dots <= 32 * (int64_t)MOST_STEPS;
}

static bool multiply(const struct product *p)
{
    enum { LONGEST = 1 << 16 };
    if (p->m > LONGEST || p->n > MOST_STEPS || p->k > LONGEST || p->k == 0 || p->a_rows || p->c_rows ||
        p->b_is_packed)
        return false;
    _Alignas(VECTOR_BYTES) real room[ROOM];
    int64_t steps = steps_for(p->m, p->n, p->k), n_stride = round_up(p->n, LANES);
    if (p->n < p->m && suits_flipping(p, steps)) {
        multiply_flipped(p, room, round_up(p->m, LANES));
    } else if (p->n < LANES && suits_dots(p, steps)) {
        struct product turned = *p;
        if (p->b.row_stride != 1) {
            turned.b = row_major(room, p->k, true);
            SIBLING_LOOPS(transpose)->copy(room, p->k, p->b.data, p->b.row_stride, p->k, p->n);
        }
        multiply_by_dots(&turned);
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
