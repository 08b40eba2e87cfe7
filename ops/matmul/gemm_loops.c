/* A tile of c stays in registers while a few rows of a, from the first cache, meet a panel of b, from the
 * second. Operands are copied into that order only where their strides would otherwise defeat the caches. */
#include "ops/matmul/gemm.h"
#include "ops/simd/vector.h"

#define TILE_VECTORS (VECTOR_REGISTERS / 8)
#define TILE_COLUMNS (TILE_VECTORS * LANES)

enum {
    TILE_ROWS = 6,
    BLOCK_ROWS = 8 * TILE_ROWS,
    BLOCK_DEPTH = 256,
    BLOCK_COLUMNS = 1024 / sizeof(real),
    UNPACKED_SPAN = (32 << 10) / sizeof(real), /* an operand within this many elements is read where it lies */
    THIN = 2, /* up to this many rows or columns, tiles would be mostly empty */
};

struct tile {
    const real *a, *b;
    int64_t a_row_stride, a_step, b_step, depth;
    real *c;
    int64_t c_stride, columns;
    const real *start; /* what the sums start from, or NULL */
    int64_t start_stride;
};

ALWAYS_INLINE void finish_tile(const struct tile *tile, vreal sums[TILE_ROWS][TILE_VECTORS], int rows,
                               int vectors)
{
    real *c = tile->c;
    const real *start = tile->start;
    int64_t c_stride = tile->c_stride, start_stride = tile->start_stride,
            last = tile->columns - (vectors - 1) * LANES;
    if (start) {
#pragma GCC unroll 6
        for (int i = 0; i < rows; i++)
#pragma GCC unroll 4
            for (int j = 0; j < vectors; j++)
                sums[i][j] +=
                    v_load_up_to(start + i * start_stride + j * LANES, j < vectors - 1 ? LANES : last);
    }
#pragma GCC unroll 6
    for (int i = 0; i < rows; i++)
#pragma GCC unroll 4
        for (int j = 0; j < vectors; j++)
            v_store_up_to(c + i * c_stride + j * LANES, sums[i][j], j < vectors - 1 ? LANES : last);
}

ALWAYS_INLINE void multiply_tile(const struct tile *tile, int rows, int vectors)
{
    vreal sums[TILE_ROWS][TILE_VECTORS];
    const real *a[TILE_ROWS], *b = tile->b;
#pragma GCC unroll 6
    for (int i = 0; i < rows; i++) {
        a[i] = tile->a + i * tile->a_row_stride;
#pragma GCC unroll 4
        for (int j = 0; j < vectors; j++) sums[i][j] = v_splat(0);
        __builtin_prefetch(tile->c + i * tile->c_stride, 1);
    }

    for (int64_t left = tile->depth, at = 0, a_step = tile->a_step, b_step = tile->b_step; left > 0;
         left--, at += a_step) {
        vreal across[TILE_VECTORS];
#pragma GCC unroll 4
        for (int j = 0; j < vectors; j++) across[j] = v_load(b + j * LANES);
        b += b_step;
#pragma GCC unroll 6
        for (int i = 0; i < rows; i++) {
            vreal down = v_broadcast(a[i][at]);
#pragma GCC unroll 4
            for (int j = 0; j < vectors; j++) sums[i][j] = v_fma(down, across[j], sums[i][j]);
        }
    }

    finish_tile(tile, sums, rows, vectors);
}

#define TILE(rows, name, vectors) \
    static void tile_##rows##_##name(const struct tile *tile) { multiply_tile(tile, rows, vectors); }
#define TILES(rows) TILE(rows, narrow, 1) TILE(rows, wide, TILE_VECTORS)
TILES(6)
TILES(4)
TILES(3)
TILES(1)

/* The most rows that a tile can take and still leave good tiles after it. */
static inline int next_tile_rows(int64_t left)
{
    return left == 8 || left == 7 ? 4 : left >= 6 ? 6 : left >= 4 ? 4 : left == 3 ? 3 : 1;
}

static inline void run_tile(struct tile *tile, int rows, int64_t columns)
{
    static void (*const narrow[])(const struct tile *) = {
        [1] = tile_1_narrow, [3] = tile_3_narrow, [4] = tile_4_narrow, [6] = tile_6_narrow};
    static void (*const wide[])(const struct tile *) = {
        [1] = tile_1_wide, [3] = tile_3_wide, [4] = tile_4_wide, [6] = tile_6_wide};
    if (columns > TILE_COLUMNS - LANES) {
        tile->columns = columns;
        wide[rows](tile);
        return;
    }
    for (; columns > 0; columns -= LANES, tile->b += LANES, tile->c += LANES) {
        tile->columns = columns;
        narrow[rows](tile);
        if (tile->start) tile->start += LANES;
    }
}

typedef real quad __attribute__((vector_size(4 * sizeof(real))));

ALWAYS_INLINE void transpose_4_by_4(real *to, const real *from, int64_t from_stride)
{
    quad in[4];
    for (int i = 0; i < 4; i++) memcpy(&in[i], from + i * from_stride, sizeof(quad));
    quad low_01 = __builtin_shufflevector(in[0], in[1], 0, 4, 1, 5),
         high_01 = __builtin_shufflevector(in[0], in[1], 2, 6, 3, 7);
    quad low_23 = __builtin_shufflevector(in[2], in[3], 0, 4, 1, 5),
         high_23 = __builtin_shufflevector(in[2], in[3], 2, 6, 3, 7);
    quad out[4] = {__builtin_shufflevector(low_01, low_23, 0, 1, 4, 5),
                   __builtin_shufflevector(low_01, low_23, 2, 3, 6, 7),
                   __builtin_shufflevector(high_01, high_23, 0, 1, 4, 5),
                   __builtin_shufflevector(high_01, high_23, 2, 3, 6, 7)};
    for (int i = 0; i < 4; i++) memcpy(to + i * TILE_COLUMNS, &out[i], sizeof(quad));
}

/* The packers write panels of [depth, TILE_COLUMNS], the last one padded with zeros. */
static void pack_transposed_panel(real *panel, const real *b, int64_t stride, int64_t depth, int64_t columns)
{
    if (columns < TILE_COLUMNS) memset(panel, 0, (size_t)(depth * TILE_COLUMNS) * sizeof(real));
    int64_t whole_columns = columns - columns % 4, whole_depth = depth - depth % 4;
    for (int64_t j = 0; j < whole_columns; j += 4)
        for (int64_t k = 0; k < whole_depth; k += 4)
            transpose_4_by_4(panel + k * TILE_COLUMNS + j, b + j * stride + k, stride);
    for (int64_t j = 0; j < columns; j++)
        for (int64_t k = j < whole_columns ? whole_depth : 0; k < depth; k++)
            panel[k * TILE_COLUMNS + j] = b[j * stride + k];
}

static void pack_b(real *panels, struct matrix from, const real *b, int64_t depth, int64_t columns)
{
    if (from.column_stride != 1) {
        for (int64_t j = 0; j < columns; j += TILE_COLUMNS)
            pack_transposed_panel(panels + j * depth, b + j * from.column_stride, from.column_stride, depth,
                                  min64(columns - j, TILE_COLUMNS));
        return;
    }
    enum { ROWS_AT_ONCE = 8 }; /* few enough for the prefetcher to follow */
    for (int64_t first = 0; first < depth; first += ROWS_AT_ONCE)
        for (int64_t j = 0; j < columns; j += TILE_COLUMNS)
            for (int64_t k = first; k < min64(first + ROWS_AT_ONCE, depth); k++)
                for (int64_t v = 0; v < TILE_COLUMNS && j + v < columns; v += LANES)
                    v_store(panels + j * depth + k * TILE_COLUMNS + v,
                            v_load_up_to(b + k * from.row_stride + j + v, columns - j - v));
}

/* From a transposed a into one [depth, rows] panel for each tile. */
static void pack_a(real *panels, const real *a, int64_t stride, int64_t depth, int64_t rows)
{
    for (int64_t k = 0; k < depth; k++, a += stride) {
        int64_t i = 0;
        for (; next_tile_rows(rows - i) == TILE_ROWS; i += TILE_ROWS)
            memcpy(panels + i * depth + k * TILE_ROWS, a + i, TILE_ROWS * sizeof(real));
        for (int count = 0; i < rows; i += count) {
            count = next_tile_rows(rows - i);
            for (int r = 0; r < count; r++) panels[i * depth + k * count + r] = a[i + r];
        }
    }
}

struct block_of_b {
    int64_t k, depth, column, columns;
    int64_t unpacked; /* the columns before the first packed one */
    real *panels;
};

static void multiply_rows(const struct product *p, const struct block_of_b *block, int64_t row, int64_t rows,
                          real *a_panels)
{
    const real *a = (const real *)p->a.data + row * p->a.row_stride + block->k * p->a.column_stride;
    const real *b = (const real *)p->b.data + block->k * p->b.row_stride + block->column * p->b.column_stride;
    bool packs_a = block->depth * p->a.column_stride > UNPACKED_SPAN && p->a.row_stride == 1 &&
                   block->columns > 2 * TILE_COLUMNS;
    if (packs_a) pack_a(a_panels, a, p->a.column_stride, block->depth, rows);

    bool adds_to_c = p->accumulates || block->k > 0;
    struct tile tile = {.a_row_stride = p->a.row_stride,
                        .depth = block->depth,
                        .c_stride = p->c_stride,
                        .start_stride = adds_to_c ? p->c_stride : 0};
    for (int64_t i = 0, count = 0; i < rows; i += count) {
        count = next_tile_rows(rows - i);
        tile.a = packs_a ? a_panels + i * block->depth : a + i * p->a.row_stride;
        tile.a_step = packs_a ? count : p->a.column_stride;
        for (int64_t j = 0; j < block->columns; j += TILE_COLUMNS) {
            tile.b = j < block->unpacked ? b + j : block->panels + (j - block->unpacked) * block->depth;
            tile.b_step = j < block->unpacked ? p->b.row_stride : TILE_COLUMNS;
            tile.c = (real *)p->c + (row + i) * p->c_stride + block->column + j;
            tile.start = adds_to_c ? tile.c : p->bias ? (const real *)p->bias + block->column + j : NULL;
            run_tile(&tile, (int)count, min64(block->columns - j, TILE_COLUMNS));
        }
    }
}

static void multiply_block(const struct product *p, struct block_of_b *block, real *a_panels)
{
    bool reads_in_place = p->b.column_stride == 1 && block->depth * p->b.row_stride <= UNPACKED_SPAN;
    int64_t in_whole_vectors =
        block->columns % LANES ? block->columns - block->columns % TILE_COLUMNS : block->columns;
    block->unpacked = reads_in_place ? in_whole_vectors : 0;
    const real *b = (const real *)p->b.data + block->k * p->b.row_stride + block->column * p->b.column_stride;
    if (block->unpacked < block->columns)
        pack_b(block->panels, p->b, b + block->unpacked, block->depth, block->columns - block->unpacked);

    for (int64_t row = 0, rows = 0; row < p->m; row += rows) {
        /* A short last block would get poor tiles. */
        rows = p->m - row <= BLOCK_ROWS              ? p->m - row
               : p->m - row < BLOCK_ROWS + TILE_ROWS ? BLOCK_ROWS / 2
                                                     : BLOCK_ROWS;
        multiply_rows(p, block, row, rows, a_panels);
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
    struct block_of_b block = {.panels = scratch};
    for (block.column = 0; block.column < p->n; block.column += most_columns) {
        block.columns = min64(most_columns, p->n - block.column);
        for (block.k = 0; block.k < p->k; block.k += most_depth) {
            block.depth = min64(most_depth, p->k - block.k);
            multiply_block(p, &block, scratch + b_scratch_count(p));
        }
    }
}

/* ---- Thin products, which read the large operand once and in order ---- */

static void start_c(const struct product *p)
{
    for (int64_t i = 0; !p->accumulates && i < p->m; i++) {
        real *row = (real *)p->c + i * p->c_stride;
        for (int64_t j = 0; j < p->n; j += LANES)
            v_store_up_to(row + j, p->bias ? v_load_up_to((const real *)p->bias + j, p->n - j) : v_splat(0),
                          p->n - j);
    }
}

/* y[i * y_stride] += the dot product of x with row i. */
static void add_dot_products(real *y, int64_t y_stride, const real *rows, int64_t stride, int64_t count,
                             const real *x, int64_t length)
{
    for (int64_t i = 0; i < count; i += 4) {
        const real *row[4];
        vreal sums[4] = {0};
        for (int r = 0; r < 4; r++) row[r] = rows + min64(i + r, count - 1) * stride;
        for (int64_t first = 0; first < length; first += BLOCK_DEPTH * LANES) {
            vreal parts[4] = {0};
            for (int64_t k = first; k < min64(first + BLOCK_DEPTH * LANES, length); k += LANES)
#pragma GCC unroll 4
                for (int r = 0; r < 4; r++)
                    parts[r] =
                        v_fma(v_load_up_to(row[r] + k, length - k), v_load_up_to(x + k, length - k), parts[r]);
            for (int r = 0; r < 4; r++) sums[r] += parts[r];
        }
        for (int r = 0; r < 4; r++)
            if (i + r < count) y[(i + r) * y_stride] += v_across(v_add, sums[r])[0];
    }
}

/* y += the sum of x[k * x_stride] times row k. */
static void add_scaled_rows(real *y, const real *rows, int64_t stride, int64_t count, const real *x,
                            int64_t x_stride, int64_t length)
{
    enum { ROWS_AT_ONCE = 8 };
    for (int64_t first = 0; first < count; first += ROWS_AT_ONCE) {
        int64_t end = min64(first + ROWS_AT_ONCE, count);
        for (int64_t j = 0; j < length; j += LANES) {
            vreal sum = v_splat(0);
            for (int64_t k = first; k < end; k++)
                sum = v_fma(v_broadcast(x[k * x_stride]), v_load_up_to(rows + k * stride + j, length - j), sum);
            v_store_up_to(y + j, v_load_up_to(y + j, length - j) + sum, length - j);
        }
    }
}

static bool multiply_thin(const struct product *p)
{
    const real *a = p->a.data, *b = p->b.data;
    real *c = p->c;
    bool has_dot_products = p->a.column_stride == 1 && p->b.row_stride == 1 && p->k >= 2 * LANES;
    bool has_few_rows =
        p->m <= THIN && (has_dot_products ||
                         (p->b.column_stride == 1 && p->k * p->b.row_stride > UNPACKED_SPAN && p->n >= LANES));
    bool has_few_columns =
        p->n <= THIN && (has_dot_products || (p->c_stride == 1 && p->a.row_stride == 1 && p->m >= 16 * LANES));
    if (!has_few_rows && !has_few_columns && p->k > 0) return false;

    start_c(p);
    for (int64_t i = 0; has_few_rows && i < p->m; i++) {
        if (has_dot_products)
            add_dot_products(c + i * p->c_stride, 1, b, p->b.column_stride, p->n, a + i * p->a.row_stride,
                             p->k);
        else
            add_scaled_rows(c + i * p->c_stride, b, p->b.row_stride, p->k, a + i * p->a.row_stride,
                            p->a.column_stride, p->n);
    }
    for (int64_t j = 0; !has_few_rows && p->k > 0 && j < p->n; j++) {
        if (has_dot_products)
            add_dot_products(c + j, p->c_stride, a, p->a.row_stride, p->m, b + j * p->b.column_stride, p->k);
        else
            add_scaled_rows(c, a, p->a.column_stride, p->k, b, p->b.row_stride, p->m);
    }
    if (p->use) tgi_activate_block(p, 0, p->m, 0, p->n);
    return true;
}

static void multiply(const struct product *product, void *scratch)
{
    if (!multiply_thin(product)) multiply_in_tiles(product, scratch);
}

DEFINE_LOOPS(gemm) = {scratch_bytes, multiply, TILE_ROWS, TILE_COLUMNS};
