/* Products that are done before blocks, offsets and scratch space would have been set up. */
#include "ops/elements/transpose.h"
#include "ops/matmul/tiles.h"
#include "ops/simd/columns.h"
#include "runtime/platform/pool.h"

enum {
    SUMS = 8, /* that need not wait for each other keep the CPU busy */
    SHORT = 4,
    SHALLOW = 4,
    NARROW = VECTOR_BYTES > 16 ? GROUP_LANES : LANES - 1, /* columns that leave most lanes idle */
    MOST_STEPS = 256,                                     /* of one sum, which keeps its accuracy */
    ROOM = 8192 / sizeof(real),
    SPAN = UNPACKED_BYTES / sizeof(real),
};

/* ---- The columns take the lanes ---- */

/* Columns of c, and b's part of them, in rows. Its last vector steps back to end with it. */
struct strip {
    const real *b;
    int64_t b_step, column, columns;
};

/* What a loop is compiled for. A sum along k may be split into chains. */
struct kind {
    int rows, vectors, chains;
    bool is_part;    /* of one vector */
    bool is_flipped; /* c is stored as its transpose, whose rows lie together */
};

ALWAYS_INLINE int64_t place_of(struct strip strip, struct kind kind, int vector)
{
    return vector > 0 && vector == kind.vectors - 1 ? strip.columns - LANES : vector * LANES;
}

ALWAYS_INLINE vreal load(const real *row, struct strip strip, struct kind kind, int vector)
{
    return kind.is_part ? v_load_part(row, strip.columns) : v_load(row + place_of(strip, kind, vector));
}

enum ending { STORE, ADD, SCALE };

/* The sum or the factor lies as c does. Returns the lanes in which no factor has left a NaN. */
ALWAYS_INLINE vmask store_rows(real *c, int64_t stride, int64_t rows, struct strip strip, struct kind kind,
                               vreal *sums, enum ending ending, const real *other)
{
    vmask are_numbers = ~(vmask){0};
#pragma GCC unroll 8
    for (int i = 0; i < kind.rows; i++, sums += kind.vectors) {
        if (i > 0 && i >= rows) break;
#pragma GCC unroll 8
        for (int j = 0; j < kind.vectors; j++) {
            if (ending == ADD) sums[j] += load(other, strip, kind, j);
            if (ending == SCALE) sums[j] *= load(other, strip, kind, j);
            if (ending == SCALE && (j % 2 || kind.vectors == 1))
                are_numbers &= v_are_numbers(sums[j], sums[j & -2]);
        }
#pragma GCC unroll 8
        for (int j = 0; j < kind.vectors; j++)
            if (kind.is_part)
                v_store_part(c, sums[j], strip.columns);
            else
                v_store(c + place_of(strip, kind, j), sums[j]);
        c += stride;
        OPAQUE(c);
        if (ending != STORE) other += stride;
    }
    return are_numbers;
}

ALWAYS_INLINE void store_flipped(const struct product *p, struct strip strip, struct kind kind,
                                 const vreal *sums)
{
    real *c = (real *)p->c + strip.column * kind.rows;
    struct columns blocks[2] = {0};
#pragma GCC unroll 2
    for (int j = 0; j < 2; j++) {
        if (p->accumulates) blocks[j] = v_load_narrow(c + place_of(strip, kind, j) * kind.rows, kind.rows);
#pragma GCC unroll 4
        for (int i = 0; i < kind.rows; i++) blocks[j].at[i] += sums[2 * i + j];
    }
#pragma GCC unroll 2
    for (int j = 0; j < 2; j++) v_store_narrow(c + place_of(strip, kind, j) * kind.rows, kind.rows, blocks[j]);
}

ALWAYS_INLINE void add_step(vreal *sums, const real *const *a, int64_t at, const real *b, struct strip strip,
                            struct kind kind)
{
#pragma GCC unroll 32
    for (int i = 0; i < kind.rows * kind.vectors; i++)
        sums[i] = v_fma(v_broadcast(a[i / kind.vectors][at]), load(b, strip, kind, i % kind.vectors), sums[i]);
}

/* Rows past the last repeat it. This and the loops over it return false if a factor has left a NaN. */
ALWAYS_INLINE bool multiply_tile(const struct product *p, struct strip strip, struct kind kind, int64_t row,
                                 int64_t rows)
{
    const int count = kind.rows * kind.vectors;
    const real *a[SUMS], *b = strip.b, *next = (const real *)p->a.data + row * p->a.row_stride;
#pragma GCC unroll 8
    for (int i = 0; i < kind.rows; i++) {
        a[i] = next;
        OPAQUE(a[i]);
        if (i + 1 < rows) next += p->a.row_stride;
    }
    vreal sums[SHORT * TILE_VECTORS];
#pragma GCC unroll 32
    for (int i = 0; i < count * kind.chains; i++) sums[i] = v_splat(0);
    int64_t at = 0, left = p->k, a_step = p->a.column_stride;
    if (left <= 0) __builtin_unreachable();
    for (; kind.chains > 1 && left >= kind.chains; left -= kind.chains)
#pragma GCC unroll 8
        for (int64_t i = 0; i < kind.chains; i++, at += a_step, b += strip.b_step) {
            OPAQUE(at);
            OPAQUE(b);
            add_step(&sums[i * count], a, at, b, strip, kind);
        }
    for (; left > 0; left--, at += a_step, b += strip.b_step) {
        OPAQUE(at);
        add_step(sums, a, at, b, strip, kind);
    }
#pragma GCC unroll 8
    for (int i = count; i < count * kind.chains; i++) sums[i % count] += sums[i];
    if (kind.is_flipped) {
        store_flipped(p, strip, kind, sums);
        return true;
    }
    if (p->bias) {
#pragma GCC unroll 32
        for (int i = 0; i < count; i++)
            sums[i] += load((const real *)p->bias + strip.column, strip, kind, i % kind.vectors);
    }
    int64_t start = row * p->c_stride + strip.column;
    real *c = (real *)p->c + start;
    if (FAVOURS_SPEED && p->factor)
        return !v_any(
            ~store_rows(c, p->c_stride, rows, strip, kind, sums, SCALE, (const real *)p->factor + start));
    if (FAVOURS_SPEED && !p->accumulates)
        store_rows(c, p->c_stride, rows, strip, kind, sums, STORE, NULL);
    else
        store_rows(c, p->c_stride, rows, strip, kind, sums, p->accumulates ? ADD : STORE,
                   p->sum ? (const real *)p->sum + start : c);
    return true;
}

ALWAYS_INLINE bool multiply_tiles(const struct product *p, struct strip strip, int vectors, bool is_part)
{
    int64_t row = 0, m = p->m;
    for (const int height = vectors > 1 ? SHORT : SUMS; row + height <= m && FAVOURS_SPEED; row += height)
        if (!multiply_tile(p, strip, (struct kind){height, vectors, 1, is_part}, row, height)) return false;
    if (FAVOURS_SPEED && vectors > 1 && row + 1 == m)
        return multiply_tile(p, strip, (struct kind){1, vectors, SUMS / vectors}, row, 1);
    for (; row < m; row += SHORT)
        if (!multiply_tile(p, strip, (struct kind){SHORT, vectors, 1, is_part}, row, m - row)) return false;
    return true;
}

ALWAYS_INLINE bool multiply_rows(const struct product *p, struct strip strip, int vectors, bool is_part)
{
    struct kind kind = {1, vectors, vectors > 1 ? SUMS / vectors : SHORT, is_part};
    for (int64_t row = 0; row < p->m; row++)
        if (!multiply_tile(p, strip, kind, row, 1)) return false;
    return true;
}

/* With so few steps along k, the strip of b stays in registers. */
ALWAYS_INLINE bool multiply_shallow(const struct product *p, struct strip strip, int depth)
{
    const struct kind kind = {1, 2};
    vreal b[2][SHALLOW], bias[2];
#pragma GCC unroll 2
    for (int j = 0; j < 2; j++) {
        bias[j] = p->bias ? load((const real *)p->bias + strip.column, strip, kind, j) : v_splat(0);
#pragma GCC unroll 4
        for (int k = 0; k < depth; k++) b[j][k] = load(strip.b + k * strip.b_step, strip, kind, j);
    }
    const real *a = p->a.data, *factor = p->factor, *sum = p->sum ? p->sum : p->c;
    real *c = (real *)p->c + strip.column;
    bool accumulates = p->accumulates;
    vmask are_numbers = ~(vmask){0};
    for (int64_t left = p->m, a_step = p->a.column_stride, a_stride = p->a.row_stride, c_stride = p->c_stride,
                 at = strip.column;
         left > 0; left--, a += a_stride, c += c_stride, at += c_stride) {
        vreal sums[] = {bias[0], bias[1]};
#pragma GCC unroll 8
        for (int i = 0; i < 2 * depth; i++)
            sums[i % 2] = v_fma(v_broadcast(a[i / 2 * a_step]), b[i % 2][i / 2], sums[i % 2]);
        if (factor)
            are_numbers &= store_rows(c, 0, 1, strip, kind, sums, SCALE, factor + at);
        else
            store_rows(c, 0, 1, strip, kind, sums, accumulates ? ADD : STORE, sum + at);
    }
    return !v_any(~are_numbers);
}

#define STRIP_LOOP(name, loop, ...)                                                                           \
    static bool name(const struct product *p, const void *b, int64_t b_step, int64_t column, int64_t columns) \
    {                                                                                                         \
        return loop(p, (struct strip){b, b_step, column, columns}, __VA_ARGS__);                              \
    }
STRIP_LOOP(tiles_of_part, multiply_tiles, 1, true)
STRIP_LOOP(tiles_of_1, multiply_tiles, 1, false)
STRIP_LOOP(tiles_of_2, multiply_tiles, 2, false)
STRIP_LOOP(widest_tiles, multiply_tiles, TILE_VECTORS, false)
STRIP_LOOP(rows_of_part, multiply_rows, 1, true)
STRIP_LOOP(rows_of_1, multiply_rows, 1, false)
STRIP_LOOP(rows_of_2, multiply_rows, 2, false)
STRIP_LOOP(rows_of_4, multiply_rows, 4, false)
STRIP_LOOP(rows_of_8, multiply_rows, SUMS, false)
STRIP_LOOP(two_rows, multiply_tile, (struct kind){2, 2, 2}, 0, 2)
STRIP_LOOP(flipped_2, multiply_tile, (struct kind){2, 2, 2, .is_flipped = true}, 0, 2)
STRIP_LOOP(flipped_3, multiply_tile, (struct kind){GROUP_LANES - 1, 2, 1, .is_flipped = true}, 0, 3)
STRIP_LOOP(flipped_4, multiply_tile, (struct kind){GROUP_LANES, 2, 1, .is_flipped = true}, 0, 4)
STRIP_LOOP(depth_1, multiply_shallow, 1)
STRIP_LOOP(depth_2, multiply_shallow, 2)
STRIP_LOOP(depth_3, multiply_shallow, 3)
STRIP_LOOP(depth_4, multiply_shallow, SHALLOW)

/* For the next strip, to whose width it cuts the columns that are left. */
ALWAYS_INLINE small_loop *loop_for(const struct product *p, int64_t *columns)
{
    static small_loop *const shallow[SHALLOW] = {depth_1, depth_2, depth_3, depth_4};
    int64_t left = *columns;
    bool is_thin = p->m <= THIN_SIDE;
    if (left < LANES) return is_thin ? rows_of_part : tiles_of_part;
    if (left == LANES) return is_thin ? rows_of_1 : tiles_of_1;
    if (FAVOURS_SPEED && p->m == 1 && left > 7 * LANES) return *columns = min64(left, 8 * LANES), rows_of_8;
    if (FAVOURS_SPEED && p->m == 1 && left > 3 * LANES) return *columns = min64(left, 4 * LANES), rows_of_4;
    if (TILE_VECTORS > 2 && !is_thin && p->k > SHALLOW && left > TILE_COLUMNS - LANES)
        return *columns = min64(left, TILE_COLUMNS), widest_tiles;
    *columns = min64(left, 2 * LANES);
    return p->m == 1                          ? rows_of_2
           : is_thin                          ? two_rows
           : FAVOURS_SPEED && p->k <= SHALLOW ? shallow[p->k - 1]
                                              : tiles_of_2;
}

static bool multiply_strips(const struct product *p, const void *b, int64_t b_step, int64_t column, int64_t end)
{
    for (int64_t columns; (columns = end - column) > 0; column += columns) {
        small_loop *loop = loop_for(p, &columns);
        if (!loop(p, b, b_step, column, columns)) return false;
        b = (const real *)b + columns;
    }
    return true;
}

/* For a b that is packed, or is transposed and so is turned here, a panel at a time. */
static bool multiply_panels(const struct product *p, const void *b, UNUSED int64_t b_step, int64_t column,
                            int64_t end)
{
    _Alignas(VECTOR_BYTES) real room[ROOM];
    for (; column < end; column += TILE_COLUMNS) {
        int64_t width = min64(end - column, TILE_COLUMNS);
        const real *panel = (const real *)b + column * p->b.column_stride;
        if (!p->b_is_packed)
            SIBLING_LOOPS(transpose)->copy(room, width, panel, p->b.column_stride, width, p->k), panel = room;
        if (!multiply_strips(p, panel, width, column, column + width)) return false;
    }
    return true;
}

/* For a packed b, or else a transposed a. */
static bool multiply_plainly(const struct product *p, const void *b, int64_t b_step, UNUSED int64_t column,
                             int64_t end)
{
    struct plain_tiles t = plain_tiles_of(p, 0, 0, 0);
    t.rows = p->m, t.depth = p->k, t.panels = end / TILE_COLUMNS;
    t.b = b, t.b_step = b_step, t.panel_stride = TILE_COLUMNS * p->b.column_stride;
    (p->b_is_packed ? SIBLING_LOOPS(plain)->across_packed : SIBLING_LOOPS(plain)->across_transposed)(&t);
    int64_t done = t.panels * TILE_COLUMNS;
    return done == end || (p->b_is_packed ? multiply_panels(p, b, b_step, done, end)
                                          : multiply_strips(p, (const real *)b + done, b_step, done, end));
}

/* ---- With few columns, the rows take the lanes ---- */

/* The transpose of c is b' a'. A long sum goes in parts, which keeps its accuracy. */
static bool multiply_flipped(const struct product *p, const void *b, int64_t b_step, UNUSED int64_t column,
                             UNUSED int64_t columns)
{
    static small_loop *const loops[] = {NARROW >= 2 ? flipped_2 : NULL, NARROW >= 3 ? flipped_3 : NULL,
                                        NARROW >= 4 ? flipped_4 : NULL};
    real room[NARROW * LANES];
    bool is_direct = p->n == 1 || p->m >= LANES;
    struct product flipped;
    flipped.m = p->n, flipped.n = p->m, flipped.c = is_direct ? p->c : room, flipped.c_stride = LANES;
    flipped.bias = flipped.factor = flipped.sum = NULL;
    if (!is_direct && p->accumulates) SIBLING_LOOPS(transpose)->copy(room, LANES, p->c, p->n, p->m, p->n);
    for (int64_t k = 0; k < p->k; k += MOST_STEPS) {
        const real *a = (const real *)p->a.data + k * p->a.column_stride;
        flipped.k = min64(p->k - k, MOST_STEPS), flipped.accumulates = p->accumulates || k > 0;
        flipped.a = (struct matrix){(const real *)b + k * b_step, p->b.column_stride, b_step};
        if (p->n == 1 || !is_direct) {
            multiply_strips(&flipped, a, p->a.column_stride, 0, p->m);
            continue;
        }
        for (int64_t row = 0, rows; (rows = p->m - row) > 0; row += rows) {
            rows = rows >= 3 * LANES ? 2 * LANES : rows > 2 * LANES ? rows - LANES : rows;
            loops[p->n - 2](&flipped, a + row, p->a.column_stride, row, rows);
        }
    }
    if (!is_direct) SIBLING_LOOPS(transpose)->copy(p->c, p->n, room, LANES, p->n, p->m);
    return true;
}

/* A vector of c has a power of two of lanes for each row. */
ALWAYS_INLINE int width_for(int columns) { return columns + (columns == 3); }

ALWAYS_INLINE void add_products(vreal *sums, const real *const *a, const real *b, int64_t stride, int64_t at,
                                int columns, int64_t lanes)
{
    const int width = width_for(columns);
#pragma GCC unroll 16
    for (int i = 0; i < LANES; i++)
        if (i % width < columns)
            sums[i] = v_fma(v_load_up_to(a[i / width] + at, lanes),
                            v_load_up_to(b + i % width * stride + at, lanes), sums[i]);
}

ALWAYS_INLINE void store_dots(const struct product *p, int64_t row, int columns, vreal sums)
{
    const int width = width_for(columns);
    int64_t rows = p->m - row, stride = p->c_stride;
    real *c = (real *)p->c + row * stride;
    bool accumulates = p->accumulates;
    if (columns == width && stride == width && rows * width >= LANES) {
        v_store(c, accumulates ? sums + v_load(c) : sums);
        return;
    }
#pragma GCC unroll 16
    for (int lane = 0; lane < LANES; lane++) {
        int64_t i = lane / width, j = lane % width;
        if (i < rows && j < columns)
            c[i * stride + j] = accumulates ? c[i * stride + j] + sums[lane] : sums[lane];
    }
}

/* For rows of a, and columns of b, that each lie together. Rows past the last repeat it. */
ALWAYS_INLINE void multiply_by_dots(const struct product *p, const real *b, int64_t stride, int columns)
{
    const int width = width_for(columns), height = LANES / width;
    vreal bias = v_splat(0);
#pragma GCC unroll 4
    for (int j = 0; j < columns; j++)
        if (p->bias)
            bias =
                v_select((v_lane_numbers() & (width - 1)) == j, v_broadcast(((const real *)p->bias)[j]), bias);
    for (int64_t row = 0, m = p->m, k = p->k; row < m; row += height) {
        const real *a[LANES];
        a[0] = (const real *)p->a.data + row * p->a.row_stride;
#pragma GCC unroll 16
        for (int i = 1; i < height; i++) {
            a[i] = a[i - 1] + (row + height <= m || row + i < m ? p->a.row_stride : 0);
            OPAQUE(a[i]);
        }
        vreal sums[LANES];
#pragma GCC unroll 16
        for (int i = 0; i < LANES; i++) sums[i] = v_splat(0);
        int64_t at = 0;
        if (FAVOURS_SPEED) add_products(sums, a, b, stride, 0, columns, LANES), at = LANES;
        for (; at + LANES <= k; at += LANES) add_products(sums, a, b, stride, at, columns, LANES);
        if (at < k) add_products(sums, a, b, stride, at, columns, k & (LANES - 1));
        store_dots(p, row, columns, v_sum_each(sums) + bias);
    }
}

#define DOTS(columns)                                                                     \
    static void dots_of_##columns(const struct product *p, const real *b, int64_t stride) \
    {                                                                                     \
        if ((columns) <= NARROW) multiply_by_dots(p, b, stride, columns);                 \
    }
DOTS(1)
DOTS(2)
DOTS(3)
DOTS(4)

static bool multiply_narrow(const struct product *p, const void *b, int64_t b_step, UNUSED int64_t column,
                            int64_t columns)
{
    static void (*const loops[])(const struct product *, const real *, int64_t) = {dots_of_1, dots_of_2,
                                                                                   dots_of_3, dots_of_4};
    _Alignas(VECTOR_BYTES) real room[NARROW * MOST_STEPS];
    if (b_step != 1) SIBLING_LOOPS(transpose)->copy(room, p->k, b, b_step, p->k, columns);
    loops[columns - 1](p, b_step == 1 ? b : room, b_step == 1 ? p->b.column_stride : p->k);
    return true;
}

/* ---- The choice, which is the same for a b that is packed ---- */

static inline bool suits_flipping(const struct product *p)
{
    int64_t m = p->m;
    return p->a.row_stride == 1 && p->c_stride == p->n && !p->bias &&
           (m >= LANES ? m <= SUMS * LANES || m * p->k <= SPAN : m > p->n && (p->n == 1 || p->k > 8 * LANES));
}

static inline bool suits_dots(const struct product *p)
{
    return p->a.column_stride == 1 && p->k >= LANES && (p->m > THIN_SIDE || p->b.row_stride == 1);
}

static inline bool has_plain_tiles(const struct product *p)
{
    return HAS_PLAIN_TILES && p->m % PLAIN_ROWS == 0 && p->k > SHALLOW && !p->factor;
}

/* If what each strip reads stays in the first cache. */
static inline small_loop *loop_for_wide(const struct product *p)
{
    int64_t k = p->k, columns = p->n;
    /* The general loops flip these, and so fill every lane. */
    if (4 * p->n <= 3 * LANES && p->a.row_stride == 1 && min64(p->m, k) >= 4 * LANES && p->m * k > 1024)
        return NULL;
    /* A packed panel comes in once, however many there are. A lone last row would be summed in another order.
     */
    if (p->b_is_packed && p->m * k <= SPAN / 2 && k > SHALLOW && p->m % SHORT != 1)
        return has_plain_tiles(p) && p->a.column_stride == 1 ? multiply_plainly : multiply_panels;
    if (k * p->n > SPAN || (p->a.row_stride == 1 && k * p->a.column_stride > SPAN)) return NULL;
    if (p->b.column_stride != 1)
        return (p->m > THIN_SIDE || k < LANES) && k * min64(p->n, TILE_COLUMNS) <= ROOM ? multiply_panels
                                                                                        : NULL;
    if (k * p->b.row_stride > SPAN) return NULL;
    if (has_plain_tiles(p) && p->a.row_stride == 1 && p->n >= 4 * TILE_COLUMNS) return multiply_plainly;
    small_loop *first = FAVOURS_SPEED ? loop_for(p, &columns) : multiply_strips;
    return columns == p->n ? first : multiply_strips;
}

static small_loop *choose(const struct product *p)
{
    enum { LONGEST = 1 << 16, MOST_WORK = (int64_t)PARALLEL_WORK * BYTES_A_NANOSECOND / sizeof(real) };
    bool is_narrow = p->n <= NARROW;
    if ((p->m | p->n | p->k) >= LONGEST || p->k == 0 || p->a_rows || p->c_rows ||
        (p->factor && (is_narrow || !FAVOURS_SPEED)))
        return NULL;
    if (is_narrow && suits_flipping(p)) return multiply_flipped;
    if (p->k > MOST_STEPS || p->m * p->n * (p->k + 4) > MOST_WORK) return NULL;
    return is_narrow && suits_dots(p) ? multiply_narrow : loop_for_wide(p);
}

DEFINE_LOOPS(small) = {choose};
