/* Cuts a product into blocks, so that a few rows of a, from the first cache, meet panels of b from the second.
 * Operands are copied into that order only where their strides would otherwise defeat the caches. */
#include "ops/data/transpose.h"
#include "ops/matmul/tiles.h"

enum {
    BLOCK_ROWS = 72, /* a whole number of tiles of each height */
    BLOCK_DEPTH = 256,
    BLOCK_COLUMNS = 1024 / sizeof(real),
    UNPACKED_SPAN = UNPACKED_BYTES / sizeof(real),
};

/* Into panels of [depth, width]. Zeros pad the last vector. */
static void pack_b(real *panels, struct matrix from, const real *b, int64_t depth, int64_t columns,
                   int64_t width)
{
    enum { ROWS_AT_ONCE = 8 }; /* few enough for the prefetcher to follow */
    if (from.column_stride != 1) {
        for (int64_t k = 1; columns < width && k <= depth; k++) v_store(panels + k * width - LANES, v_splat(0));
        for (int64_t j = 0; j < columns; j += width)
            SIBLING_LOOPS(transpose)->copy(panels + j * depth, width, b + j * from.column_stride,
                                           from.column_stride, min64(columns, width), depth);
    } else if (columns < TILE_COLUMNS) {
        for (int64_t j = 0; j < columns; j += LANES)
            for (int64_t k = 0; k < depth; k++)
                v_store(panels + k * width + j, v_load_up_to(b + k * from.row_stride + j, columns - j));
    } else {
        for (int64_t first = 0; first < depth; first += ROWS_AT_ONCE)
            for (int64_t j = 0, end = min64(first + ROWS_AT_ONCE, depth); j < columns; j += TILE_COLUMNS)
                for (int64_t k = first; k < end; k++)
#pragma GCC unroll 4
                    for (int64_t v = 0; v < TILE_COLUMNS; v += LANES)
                        v_store(panels + j * depth + k * TILE_COLUMNS + v,
                                v_load(b + k * from.row_stride + j + v));
    }
}

/* Equal panels of b, side by side. */
struct panels {
    int64_t column, count, columns;
    const real *data;
    int64_t step, stride;
};

struct block_of_b {
    int64_t k, depth, column, columns;
    struct panels whole, edge;
};

/* A copy repays only many rows of a, unless b is too spread out for the second cache. */
static inline bool reads_b_in_place(const struct product *p, int64_t depth)
{
    int64_t span = depth * p->b.row_stride;
    return p->b.column_stride == 1 && (span <= UNPACKED_SPAN || p->b.row_stride <= TILE_COLUMNS ||
                                       p->m <= WIDE_TILE_ROWS || (p->m <= 32 && span <= 8 * UNPACKED_SPAN));
}

ALWAYS_INLINE void find_panels(const struct product *p, const struct block_of_b *block, struct panels *panels,
                               real *scratch)
{
    if (panels->count == 0) return;
    const real *b = (const real *)p->b.data + block->k * p->b.row_stride + panels->column * p->b.column_stride;
    bool is_in_place = p->is_lanewise || (panels->columns % LANES == 0 && reads_b_in_place(p, block->depth));
    int64_t width = round_up(panels->columns, LANES);
    real *packed = scratch + (panels->column - block->column) * block->depth;
    if (!is_in_place) pack_b(packed, p->b, b, block->depth, panels->count * panels->columns, width);
    panels->data = is_in_place ? b : packed;
    panels->step = is_in_place ? p->b.row_stride : width;
    panels->stride = is_in_place ? width : width * block->depth;
}

/* Fills `to` in whole vectors. */
static inline void list_multiples(int64_t *to, int64_t first, int64_t count, int64_t stride)
{
    typedef int64_t offsets __attribute__((vector_size(VECTOR_BYTES)));
    enum { AT_ONCE = sizeof(offsets) / sizeof(int64_t) };
    static const int64_t numbers[8] = {0, 1, 2, 3, 4, 5, 6, 7};
    offsets next;
    memcpy(&next, numbers, sizeof next);
    next = (next + first) * stride;
    for (int64_t i = 0; i < count; i += AT_ONCE, next += AT_ONCE * stride) memcpy(to + i, &next, sizeof next);
}

ALWAYS_INLINE void multiply_panels(const struct product *p, struct tiles *t, const real *a,
                                   const struct panels *panels, bool is_first)
{
    if (panels->count == 0) return;
    t->a = p->is_lanewise ? a + panels->column : a;
    t->b = panels->data;
    t->bias = p->bias && is_first ? (const real *)p->bias + panels->column : NULL;
    t->c = (real *)p->c + panels->column;
    t->panels = panels->count;
    t->columns = panels->columns;
    t->b_step = panels->step;
    t->panel_stride = panels->stride;
    SIBLING_LOOPS(tile)->multiply(t);
}

static void multiply_block(const struct product *p, const struct block_of_b *block, real *packed_a)
{
    bool packs_a = p->a.row_stride == 1 && block->depth * p->a.column_stride > UNPACKED_SPAN &&
                   block->columns > 2 * TILE_COLUMNS && !p->a_rows;
    int64_t a_rows[BLOCK_ROWS + MOST_TILE_ROWS], c_rows[BLOCK_ROWS], a_columns[BLOCK_DEPTH];
    struct tiles t;
    t.a_rows = a_rows;
    t.a_columns = p->a_columns ? p->a_columns + block->k : a_columns;
    t.depth = block->depth;
    t.adds_to_c = p->accumulates || block->k > 0;
    t.is_lanewise = p->is_lanewise;
    if (!p->a_columns)
        list_multiples(a_columns, packs_a ? 0 : block->k, t.depth, packs_a ? 1 : p->a.column_stride);

    for (int64_t row = 0; row < p->m; row += BLOCK_ROWS) {
        const real *a = p->a.data;
        t.rows = min64(BLOCK_ROWS, p->m - row);
        if (packs_a) {
            SIBLING_LOOPS(transpose)->copy(packed_a, t.depth, a + row + block->k * p->a.column_stride,
                                           p->a.column_stride, t.depth, t.rows);
            a = packed_a;
        }
        if (p->a_rows)
            memcpy(a_rows, p->a_rows + row, (size_t)t.rows * sizeof *a_rows);
        else
            list_multiples(a_rows, packs_a ? 0 : row, t.rows, packs_a ? t.depth : p->a.row_stride);
        for (int i = 0; i < MOST_TILE_ROWS - 1; i++) a_rows[t.rows + i] = a_rows[0];
        t.c_rows = p->c_rows ? p->c_rows + row : c_rows;
        if (!p->c_rows) list_multiples(c_rows, row, t.rows, p->c_stride);

        multiply_panels(p, &t, a, &block->whole, block->k == 0);
        multiply_panels(p, &t, a, &block->edge, block->k == 0);
        if (p->use && block->k + block->depth == p->k)
            tgi_activate_block(p, row, t.rows, block->column, block->columns);
    }
}

static size_t b_scratch_count(const struct product *p)
{
    return (size_t)(min64(p->k, BLOCK_DEPTH) * round_up(min64(p->n, BLOCK_COLUMNS), LANES));
}

static size_t scratch_bytes(const struct product *p)
{
    size_t count = b_scratch_count(p) + (size_t)(min64(p->k, BLOCK_DEPTH) * min64(p->m, BLOCK_ROWS));
    return (size_t)round_up((int64_t)(count * sizeof(real)), BLOCK_ALIGNMENT);
}

static void multiply_in_blocks(const struct product *p, real *scratch)
{
    int64_t most_depth = even_part(p->k, BLOCK_DEPTH, 4),
            most_columns = even_part(p->n, BLOCK_COLUMNS, TILE_COLUMNS);
    struct block_of_b block;
    for (block.column = 0; block.column < p->n; block.column += most_columns) {
        block.columns = min64(most_columns, p->n - block.column);
        int64_t left = p->is_lanewise ? block.columns % LANES : block.columns % TILE_COLUMNS;
        block.whole = p->is_lanewise
                          ? (struct panels){block.column, block.columns / LANES, LANES}
                          : (struct panels){block.column, block.columns / TILE_COLUMNS, TILE_COLUMNS};
        block.edge = (struct panels){block.column + block.columns - left, left > 0, left};
        for (block.k = 0; block.k < p->k; block.k += most_depth) {
            block.depth = min64(most_depth, p->k - block.k);
            find_panels(p, &block, &block.whole, scratch);
            find_panels(p, &block, &block.edge, scratch);
            multiply_block(p, &block, scratch + b_scratch_count(p));
        }
    }
}

static void multiply(const struct product *product, void *scratch)
{
    bool is_plain = !product->a_rows && !product->c_rows;
    if (!(is_plain && SIBLING_LOOPS(thin)->multiply(product))) multiply_in_blocks(product, scratch);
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

DEFINE_LOOPS(gemm) = {scratch_bytes, multiply, spread_complexes, WIDE_TILE_ROWS, TILE_COLUMNS};
