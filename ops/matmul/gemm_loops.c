/* A tile of c stays in registers while a few rows of a, from the first cache, meet a panel of b, from the
 * second. Operands are copied into that order only where their strides would otherwise defeat the caches. */
#include "ops/data/transpose.h"
#include "ops/matmul/gemm.h"
#include "ops/simd/vector.h"

#define TILE_VECTORS (VECTOR_REGISTERS / 8)
#define TILE_COLUMNS (TILE_VECTORS * LANES)

enum {
    TILE_ROWS = 6,
    BLOCK_ROWS = 8 * TILE_ROWS,
    BLOCK_DEPTH = 256,
    BLOCK_COLUMNS = 1024 / sizeof(real),
    UNPACKED_SPAN = UNPACKED_BYTES / sizeof(real),
    SHORT_TILE_ROWS = 4, /* with fewer, the sums would only wait for each other */
};

/* A grid of equal tiles. */
struct tiles {
    const real *a, *b;
    real *c;
    const real *start; /* what the sums start from, or NULL */
    int64_t down, across, rows, columns, depth;
    int64_t a_row_stride, a_step, a_tile_stride;
    int64_t b_step, b_tile_stride;
    int64_t c_stride, start_stride;
};

/* What a loop over tiles is compiled for. A tile with fewer rows computes its last one again. */
struct tile_kind {
    int rows, vectors;
    bool is_partial; /* its last vector may lack some columns */
};

struct sums {
    vreal at[TILE_ROWS][TILE_VECTORS];
};

ALWAYS_INLINE void add_products(struct sums *sums, struct tile_kind kind, const real *const *a, int64_t at,
                                const real *b)
{
    vreal across[TILE_VECTORS];
#pragma GCC unroll 4
    for (int j = 0; j < kind.vectors; j++) across[j] = v_load(b + j * LANES);
#pragma GCC unroll 6
    for (int i = 0; i < kind.rows; i++) {
        vreal down = v_broadcast(a[i][at]);
#pragma GCC unroll 4
        for (int j = 0; j < kind.vectors; j++) sums->at[i][j] = v_fma(down, across[j], sums->at[i][j]);
    }
}

ALWAYS_INLINE int64_t lanes_of(const struct tiles *t, struct tile_kind kind, int vector)
{
    return kind.is_partial && vector == kind.vectors - 1 ? t->columns - vector * LANES : LANES;
}

ALWAYS_INLINE void finish_tile(const struct tiles *t, struct tile_kind kind, struct sums *sums, real *c,
                               const real *start)
{
#pragma GCC unroll 6
    for (int i = 0; i < kind.rows; i++) {
        if (!start || i >= t->rows) break;
#pragma GCC unroll 4
        for (int j = 0; j < kind.vectors; j++)
            sums->at[i][j] += v_load_up_to(start + j * LANES, lanes_of(t, kind, j));
        start += t->start_stride;
    }
#pragma GCC unroll 6
    for (int i = 0; i < kind.rows; i++) {
        if (i >= t->rows) break;
#pragma GCC unroll 4
        for (int j = 0; j < kind.vectors; j++)
            v_store_up_to(c + j * LANES, sums->at[i][j], lanes_of(t, kind, j));
        c += t->c_stride;
    }
}

ALWAYS_INLINE void multiply_tile(const struct tiles *t, struct tile_kind kind, const real *const *a,
                                 const real *b, real *c, const real *start)
{
    enum { FAR_DEPTH = 64 }; /* enough steps for c to arrive meanwhile */
    struct sums sums = {0};
    if (t->depth > FAR_DEPTH) {
#pragma GCC unroll 6
        for (int i = 0; i < kind.rows; i++) __builtin_prefetch(c + i * t->c_stride, 1);
    }
    int64_t at = 0, a_step = t->a_step, b_step = t->b_step, end = t->depth * a_step;
    do {
        add_products(&sums, kind, a, at, b);
        b += b_step;
    } while ((at += a_step) != end);
    finish_tile(t, kind, &sums, c, start);
}

ALWAYS_INLINE void multiply_tiles(const struct tiles *tiles, struct tile_kind kind)
{
    const struct tiles t = *tiles; /* a copy, which stores to c cannot change */
    const real *a[TILE_ROWS];
#pragma GCC unroll 6
    for (int i = 0; i < kind.rows; i++) a[i] = t.a + min64(i, t.rows - 1) * t.a_row_stride;
    for (int64_t row = 0; row < t.down * t.rows; row += t.rows) {
        for (int64_t j = 0; j < (kind.is_partial ? 1 : t.across); j++)
            multiply_tile(&t, kind, a, t.b + j * t.b_tile_stride, t.c + row * t.c_stride + j * TILE_COLUMNS,
                          t.start ? t.start + row * t.start_stride + j * TILE_COLUMNS : NULL);
#pragma GCC unroll 6
        for (int i = 0; i < kind.rows; i++) a[i] += t.a_tile_stride;
    }
}

typedef void tiles_loop(const struct tiles *tiles);

#define TILES(name, ...) \
    static void name(const struct tiles *tiles) { multiply_tiles(tiles, (struct tile_kind){__VA_ARGS__}); }
TILES(tall_whole_tiles, TILE_ROWS, TILE_VECTORS, false)
TILES(tall_wide_tiles, TILE_ROWS, TILE_VECTORS, true)
TILES(tall_narrow_tiles, TILE_ROWS, 1, true)
TILES(short_whole_tiles, SHORT_TILE_ROWS, TILE_VECTORS, false)
TILES(short_wide_tiles, SHORT_TILE_ROWS, TILE_VECTORS, true)
TILES(short_narrow_tiles, SHORT_TILE_ROWS, 1, true)

/* Runs the whole tiles, and then those for the columns that are left, whose b is `edge`. */
static void run_tiles(struct tiles *t, int64_t columns, const real *edge)
{
    bool is_tall = t->rows > SHORT_TILE_ROWS;
    t->across = columns / TILE_COLUMNS;
    if (t->across > 0) (is_tall ? tall_whole_tiles : short_whole_tiles)(t);
    t->columns = columns % TILE_COLUMNS;
    t->b = edge;
    t->b_step = TILE_COLUMNS;
    bool is_wide = t->columns > TILE_COLUMNS - LANES;
    tiles_loop *loop = is_wide ? (is_tall ? tall_wide_tiles : short_wide_tiles)
                               : (is_tall ? tall_narrow_tiles : short_narrow_tiles);
    for (int64_t step = t->across * TILE_COLUMNS; t->columns > 0; step = LANES, t->b += LANES) {
        t->c += step;
        if (t->start) t->start += step;
        loop(t);
        t->columns -= is_wide ? TILE_COLUMNS : LANES;
    }
}

/* How many whole tall tiles to take from so many rows, and still leave good tiles after them. */
static inline int64_t tall_tiles_in(int64_t rows)
{
    return max64(rows / TILE_ROWS - (rows % TILE_ROWS == 1 || rows % TILE_ROWS == 2), 0);
}

/* The rows of the next tile after those. */
static inline int64_t last_tile_rows(int64_t left) { return left > TILE_ROWS ? SHORT_TILE_ROWS : left; }

/* Into panels of [depth, TILE_COLUMNS], the last one padded with zeros. */
static void pack_b(real *panels, struct matrix from, const real *b, int64_t depth, int64_t columns)
{
    enum { ROWS_AT_ONCE = 8 }; /* few enough for the prefetcher to follow */
    int64_t whole = columns - columns % TILE_COLUMNS;
    if (from.column_stride != 1) {
        if (whole < columns) memset(panels + whole * depth, 0, (size_t)(depth * TILE_COLUMNS) * sizeof(real));
        for (int64_t j = 0; j < columns; j += TILE_COLUMNS)
            SIBLING_LOOPS(transpose)->copy(panels + j * depth, TILE_COLUMNS, b + j * from.column_stride,
                                           from.column_stride, min64(columns - j, TILE_COLUMNS), depth);
        return;
    }
    for (int64_t first = 0; first < depth && whole > 0; first += ROWS_AT_ONCE)
        for (int64_t j = 0, end = min64(first + ROWS_AT_ONCE, depth); j < whole; j += TILE_COLUMNS)
            for (int64_t k = first; k < end; k++)
#pragma GCC unroll 4
                for (int64_t v = 0; v < TILE_COLUMNS; v += LANES)
                    v_store(panels + j * depth + k * TILE_COLUMNS + v, v_load(b + k * from.row_stride + j + v));
    for (int64_t j = whole; j < columns; j += LANES)
        for (int64_t k = 0; k < depth; k++)
            v_store(panels + whole * depth + k * TILE_COLUMNS + j - whole,
                    v_load_up_to(b + k * from.row_stride + j, columns - j));
}

/* From a transposed a into one [depth, rows] panel for each tile. */
static void pack_a(real *panels, const real *a, int64_t stride, int64_t depth, int64_t rows)
{
    int64_t tall_rows = tall_tiles_in(rows) * TILE_ROWS;
    for (int64_t k = 0; k < depth; k++, a += stride) {
        for (int64_t i = 0; i < tall_rows; i += TILE_ROWS)
            memcpy(panels + i * depth + k * TILE_ROWS, a + i, TILE_ROWS * sizeof(real));
        for (int64_t i = tall_rows, count = 0; i < rows; i += count) {
            count = last_tile_rows(rows - i);
            for (int64_t r = 0; r < count; r++) panels[i * depth + k * count + r] = a[i + r];
        }
    }
}

/* Where the tiles find a block of b. */
struct block_of_b {
    int64_t k, depth, column, columns;
    const real *whole; /* the columns that fill tiles */
    int64_t step, tile_stride;
    const real *edge; /* a panel with the rest */
};

static void find_b(const struct product *p, struct block_of_b *block, real *panels)
{
    const real *b = (const real *)p->b.data + block->k * p->b.row_stride + block->column * p->b.column_stride;
    int64_t whole = block->columns - block->columns % TILE_COLUMNS;
    bool reads_in_place = p->b.column_stride == 1 && block->depth * p->b.row_stride <= UNPACKED_SPAN;
    int64_t unpacked = reads_in_place ? whole : 0;
    if (unpacked < block->columns) pack_b(panels, p->b, b + unpacked, block->depth, block->columns - unpacked);
    block->whole = reads_in_place ? b : panels;
    block->step = reads_in_place ? p->b.row_stride : TILE_COLUMNS;
    block->tile_stride = TILE_COLUMNS * (reads_in_place ? 1 : block->depth);
    block->edge = panels + (whole - unpacked) * block->depth;
}

/* a_panels is NULL if a is read where it lies. */
static void multiply_rows(const struct product *p, const struct block_of_b *block, int64_t row, int64_t rows,
                          real *a_panels)
{
    const real *a = (const real *)p->a.data + row * p->a.row_stride + block->k * p->a.column_stride;
    if (a_panels) pack_a(a_panels, a, p->a.column_stride, block->depth, rows);
    bool adds_to_c = p->accumulates || block->k > 0;
    const real *bias = p->bias ? (const real *)p->bias + block->column : NULL;
    for (int64_t i = 0, tall_tiles = tall_tiles_in(rows); i < rows; tall_tiles = 0) {
        int64_t height = tall_tiles ? TILE_ROWS : last_tile_rows(rows - i);
        real *c = (real *)p->c + (row + i) * p->c_stride + block->column;
        struct tiles tiles = {.a = a_panels ? a_panels + i * block->depth : a + i * p->a.row_stride,
                              .b = block->whole,
                              .c = c,
                              .start = adds_to_c ? c : bias,
                              .down = tall_tiles ? tall_tiles : 1 + (rows - i == 2 * height),
                              .rows = height,
                              .depth = block->depth,
                              .a_row_stride = p->a.row_stride,
                              .a_step = a_panels ? height : p->a.column_stride,
                              .a_tile_stride = height * (a_panels ? block->depth : p->a.row_stride),
                              .b_step = block->step,
                              .b_tile_stride = block->tile_stride,
                              .c_stride = p->c_stride,
                              .start_stride = adds_to_c ? p->c_stride : 0};
        i += tiles.down * height;
        run_tiles(&tiles, block->columns, block->edge);
    }
}

static void multiply_block(const struct product *p, const struct block_of_b *block, real *a_panels)
{
    bool packs_a = block->depth * p->a.column_stride > UNPACKED_SPAN && p->a.row_stride == 1 &&
                   block->columns > 2 * TILE_COLUMNS;
    /* Blocks of short rows are taller, as long as they fit the first cache. */
    int64_t most =
        BLOCK_ROWS * (packs_a ? 1 : max64(UNPACKED_SPAN / BLOCK_ROWS / (block->depth + block->columns), 1));
    for (int64_t row = 0, rows = 0; row < p->m; row += rows) {
        /* A short last block would get poor tiles. */
        rows = p->m - row <= most ? p->m - row : p->m - row < most + TILE_ROWS ? most / 2 : most;
        multiply_rows(p, block, row, rows, packs_a ? a_panels : NULL);
        if (p->use && block->k + block->depth == p->k)
            tgi_activate_block(p, row, rows, block->column, block->columns);
    }
}

/* The size of each of the fewest equal parts that are no larger than `most`. */
static inline int64_t even_part(int64_t total, int64_t most, int64_t multiple)
{
    return total <= most ? total : round_up(divide_up(total, divide_up(total, most)), multiple);
}

static size_t b_scratch_count(const struct product *p)
{
    return (size_t)(min64(p->k, BLOCK_DEPTH) * round_up(min64(p->n, BLOCK_COLUMNS), TILE_COLUMNS));
}

static size_t scratch_bytes(const struct product *p)
{
    return (b_scratch_count(p) + (size_t)min64(p->k, BLOCK_DEPTH) * BLOCK_ROWS) * sizeof(real);
}

static void multiply_in_tiles(const struct product *p, real *scratch)
{
    int64_t most_depth = even_part(p->k, BLOCK_DEPTH, 4),
            most_columns = even_part(p->n, BLOCK_COLUMNS, TILE_COLUMNS);
    struct block_of_b block;
    for (block.column = 0; block.column < p->n; block.column += most_columns) {
        block.columns = min64(most_columns, p->n - block.column);
        for (block.k = 0; block.k < p->k; block.k += most_depth) {
            block.depth = min64(most_depth, p->k - block.k);
            find_b(p, &block, scratch);
            multiply_block(p, &block, scratch + b_scratch_count(p));
        }
    }
}

static void multiply(const struct product *product, void *scratch)
{
    if (!SIBLING_LOOPS(thin)->multiply(product)) multiply_in_tiles(product, scratch);
}

static void spread_complexes(void *to, struct matrix from, int64_t rows, int64_t columns, bool adds_turned)
{
    real *row = to;
    for (int64_t i = 0; i < rows; i++, row += (adds_turned ? 4 : 2) * columns) {
        const real *element = (const real *)from.data + 2 * i * from.row_stride;
        for (int64_t j = 0; j < 2 * columns; j += 2, element += 2 * from.column_stride)
            memcpy(row + j, element, 2 * sizeof(real));
        for (int64_t j = 0; adds_turned && j < 2 * columns; j += LANES) {
            vreal x = v_load_up_to(row + j, 2 * columns - j), turned = x;
#pragma GCC unroll 16
            for (int lane = 0; lane < LANES; lane++) turned[lane] = lane % 2 ? x[lane - 1] : -x[lane + 1];
            v_store_up_to(row + 2 * columns + j, turned, 2 * columns - j);
        }
    }
}

DEFINE_LOOPS(gemm) = {scratch_bytes, multiply, spread_complexes, TILE_ROWS, TILE_COLUMNS};
