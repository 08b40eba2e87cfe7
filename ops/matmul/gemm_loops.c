/* Cuts a product into blocks, so that a few rows of a, from the first cache, meet panels of b from the second.
 * Operands are copied into that order only where their strides would otherwise defeat the caches. */
#include "ops/elements/transpose.h"
#include "ops/matmul/tiles.h"

enum {
    BLOCK_ROWS = 72, /* a whole number of tiles of each height */
    BLOCK_DEPTH = 256,
    STRIP_ROWS = 32 / sizeof(real),
    BLOCK_COLUMNS = 1024 / sizeof(real),
    UNPACKED_SPAN = UNPACKED_BYTES / sizeof(real),
    LINE = 64 / sizeof(real),
    PAGE = 4096 / sizeof(real),
};

static inline void copy_whole_panels(real *panels, const real *b, int64_t stride, int64_t depth,
                                     int64_t columns)
{
    enum { ROWS_AT_ONCE = 8 }; /* few enough for the prefetcher to follow */
    for (int64_t first = 0; first < depth; first += ROWS_AT_ONCE)
        for (int64_t j = 0, end = min64(first + ROWS_AT_ONCE, depth); j < columns; j += TILE_COLUMNS)
            for (int64_t k = first; k < end; k++)
#pragma GCC unroll 4
                for (int64_t v = 0; v < TILE_COLUMNS; v += LANES)
                    v_store(panels + j * depth + k * TILE_COLUMNS + v, v_load(b + k * stride + j + v));
}

/* Into panels of [depth, width]. Zeros pad the last vector. */
static void pack_b(real *panels, struct matrix from, int64_t depth, int64_t columns, int64_t width)
{
    const real *b = from.data;
    if (from.column_stride != 1) {
        for (int64_t k = 1; columns < width && k <= depth; k++) v_store(panels + k * width - LANES, v_splat(0));
        for (int64_t j = 0; j < columns; j += width)
            SIBLING_LOOPS(transpose)->copy(panels + j * depth, width, b + j * from.column_stride,
                                           from.column_stride, min64(columns, width), depth);
    } else if (columns < TILE_COLUMNS) {
        for (int64_t j = 0; j < width; j += LANES)
            for (int64_t k = 0; k < depth; k++)
                v_store_up_to(panels + k * width + j, v_load_up_to(b + k * from.row_stride + j, columns - j),
                              width - j);
    } else {
        copy_whole_panels(panels, b, from.row_stride, depth, columns);
    }
}

static inline struct matrix from_element(struct matrix matrix, int64_t row, int64_t column)
{
    matrix.data = (const real *)matrix.data + row * matrix.row_stride + column * matrix.column_stride;
    return matrix;
}

static void pack(void *to, struct matrix b, int64_t k, int64_t n)
{
    int64_t left = n % TILE_COLUMNS, whole = n - left;
    if (whole > 0) pack_b(to, b, k, whole, TILE_COLUMNS);
    if (left > 0) pack_b((real *)to + whole * k, from_element(b, 0, whole), k, left, left);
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

/* A copy repays only many rows of a: fewer if b's loads straddle lines, and fewest if each is on a new page. */
static inline bool reads_b_in_place(const struct product *p, int64_t depth)
{
    int64_t stride = p->b.row_stride;
    int64_t most_rows = stride >= PAGE ? 0 : stride % LANES ? TILE_COLUMNS / 4 : 2 * TILE_COLUMNS;
    return p->b.column_stride == 1 && (depth * stride <= UNPACKED_SPAN || stride <= TILE_COLUMNS ||
                                       p->m <= max64(most_rows, NARROW_TILE_ROWS));
}

static inline bool may_be_plain(const struct product *p)
{
    return HAS_PLAIN_TILES && !p->a_rows && !p->a_columns && !p->c_rows && !p->is_lanewise;
}

/* As for a gradient of weights: a block of the transposed a stays in the first cache, and b passes by once. Up
 * to that depth, the shorter blocks add as accurately as the usual ones. */
static inline bool suits_going_down(struct matrix a, int64_t m, int64_t n, int64_t k)
{
    enum { LEAST_ROWS = 4 * PLAIN_ROWS, LEAST_COLUMNS = 4 * TILE_COLUMNS, DEEPEST = PLAIN_DEPTH * BLOCK_DEPTH };
    return a.row_stride == 1 && a.column_stride <= BLOCK_ROWS && m >= LEAST_ROWS && n >= LEAST_COLUMNS &&
           k > PLAIN_DEPTH && k <= DEEPEST;
}

static inline bool goes_down(const struct product *p)
{
    return may_be_plain(p) && suits_going_down(p->a, p->m, p->n, p->k);
}

/* A shallow product, with enough rows to repay packing b. */
static inline bool goes_across(const struct product *p)
{
    return may_be_plain(p) && p->a.column_stride == 1 && p->k <= PLAIN_DEPTH && p->m >= BLOCK_ROWS;
}

static inline bool takes_b_as_it_lies(const struct product *p, int64_t depth)
{
    if (goes_down(p)) return p->b.column_stride == 1;
    return goes_across(p) ? p->b.column_stride == 1 && p->b.row_stride == TILE_COLUMNS
                          : reads_b_in_place(p, depth);
}

ALWAYS_INLINE void find_panels(const struct product *p, const struct block_of_b *block, struct panels *panels,
                               real *scratch)
{
    if (panels->count == 0) return;
    struct matrix b = from_element(p->b, 0, panels->column);
    b = from_element(p->b_is_packed ? row_major(b.data, panels->columns, false) : b, block->k, 0);
    int64_t width = round_up(panels->columns, LANES);
    if (p->is_lanewise ||
        (panels->columns == width && (p->b_is_packed || takes_b_as_it_lies(p, block->depth)))) {
        panels->data = b.data;
        panels->step = b.row_stride;
        panels->stride = p->b_is_packed ? width * p->k : width;
        return;
    }
    real *packed = scratch + (panels->column - block->column) * block->depth;
    pack_b(packed, b, block->depth, panels->count * panels->columns, width);
    panels->data = packed;
    panels->step = width;
    panels->stride = width * block->depth;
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

static void multiply_panels(const struct product *p, struct tiles *t, const real *a,
                            const struct panels *panels, bool is_first)
{
    if (panels->count == 0) return;
    t->a = p->is_lanewise ? a + panels->column : a;
    /* A panel that is spread out, in a b that is too, is best used up while it is near. */
    t->panels =
        panels->step > TILE_COLUMNS && t->depth * panels->step > 2 * (int64_t)UNPACKED_SPAN && !p->is_lanewise
            ? 1
            : panels->count;
    t->columns = panels->columns;
    t->b_step = panels->step;
    t->panel_stride = panels->stride;
    for (int64_t first = 0, column = panels->column; first < panels->count;
         first += t->panels, column += t->columns) {
        t->b = panels->data + first * panels->stride;
        t->bias = p->bias && is_first ? (const real *)p->bias + column : NULL;
        t->c = (real *)p->c + column;
        SIBLING_LOOPS(tile)->multiply(t);
    }
}

/* Returns how many rows it has done, of the whole panels. */
static int64_t multiply_plainly(const struct product *p, const struct block_of_b *block, int64_t row,
                                int64_t rows)
{
    struct plain_tiles t = plain_tiles_of(p, row, block->column, block->k);
    t.rows = rows - rows % PLAIN_ROWS, t.depth = block->depth, t.panels = block->whole.count;
    t.b = block->whole.data, t.b_step = block->whole.step, t.panel_stride = block->whole.stride;
    if (t.rows > 0)
        (goes_down(p) ? SIBLING_LOOPS(plain)->down_transposed : SIBLING_LOOPS(plain)->across_packed)(&t);
    return t.rows;
}

/* A load must wait for a store that it partly overlaps, so this deals neighbouring rows out to different tiles.
 */
static inline void deal_rows(int64_t *to, const int64_t *from)
{
    enum { TILES = BLOCK_ROWS / NARROW_TILE_ROWS };
    for (int tile = 0; tile < TILES; tile++)
        for (int i = 0; i < NARROW_TILE_ROWS; i++) *to++ = from[i * TILES + tile];
}

struct rows {
    int64_t of_a[BLOCK_ROWS + MOST_TILE_ROWS], of_c[BLOCK_ROWS];
};

/* A last tile that is not full reads the first row again. */
ALWAYS_INLINE void list_rows(struct rows *rows, const struct product *p, int64_t first, int64_t count,
                             int64_t first_of_a, int64_t a_stride)
{
    if (p->a_rows)
        memcpy(rows->of_a, p->a_rows + first, (size_t)count * sizeof(int64_t));
    else
        list_multiples(rows->of_a, first_of_a, count, a_stride);
    if (!p->c_rows) {
        list_multiples(rows->of_c, first, count, p->c_stride);
    } else if (count < BLOCK_ROWS || (p->c_rows[first + 1] - p->c_rows[first]) % LANES == 0) {
        memcpy(rows->of_c, p->c_rows + first, (size_t)count * sizeof(int64_t));
    } else {
        deal_rows(rows->of_c, rows->of_a);
        memcpy(rows->of_a, rows->of_c, sizeof rows->of_c);
        deal_rows(rows->of_c, p->c_rows + first);
    }
    for (int i = 0; i < MOST_TILE_ROWS - 1; i++) rows->of_a[count + i] = rows->of_a[0];
}

static inline void aim_at_rows(struct tiles *t, const struct rows *rows, int64_t first, int64_t end)
{
    t->a_rows = rows->of_a + first, t->c_rows = rows->of_c + first, t->rows = end - first;
}

static inline bool packs_a(const struct product *p, int64_t depth)
{
    return p->a.row_stride == 1 && depth * p->a.column_stride > UNPACKED_SPAN && p->n >= 4 * (int64_t)LINE &&
           !p->a_rows;
}

/* The spare steps keep the strips in different sets of the cache. */
static inline int64_t size_of_strip(int64_t depth) { return STRIP_ROWS * (depth + 2); }

/* A transposed a goes into strips of [depth, STRIP_ROWS], which takes no shuffle. Lists where its rows start.
 */
static void pack_a(real *strips, int64_t *starts, struct matrix from, int64_t depth, int64_t rows)
{
    typedef real row __attribute__((vector_size(STRIP_ROWS * sizeof(real)), aligned(sizeof(real)), may_alias));
    const real *a = from.data;
    int64_t whole = rows / STRIP_ROWS, size = size_of_strip(depth);
    for (int64_t k = 0; k < depth; k++, a += from.column_stride, strips += STRIP_ROWS) {
        for (int64_t i = 0; i < whole; i++) *(row *)(strips + i * size) = *(const row *)(a + i * STRIP_ROWS);
        for (int64_t i = whole * STRIP_ROWS; i < rows; i++) strips[whole * size + i % STRIP_ROWS] = a[i];
    }
    for (int64_t i = 0; i < rows; i++) starts[i] = i / STRIP_ROWS * size + i % STRIP_ROWS;
}

static void multiply_block(const struct product *p, const struct block_of_b *block, real *packed_a)
{
    bool packs = packs_a(p, block->depth), is_plain = goes_down(p) || goes_across(p);
    int64_t a_columns[BLOCK_DEPTH];
    struct rows rows;
    struct tiles t;
    t.a_columns = p->a_columns ? p->a_columns + block->k : a_columns;
    t.depth = block->depth;
    t.adds_to_c = p->accumulates || block->k > 0;
    t.errands = p->errands;
    t.is_lanewise = p->is_lanewise;
    if (!p->a_columns)
        list_multiples(a_columns, packs ? 0 : block->k, t.depth, packs ? STRIP_ROWS : p->a.column_stride);

    const real *a = packs ? packed_a : p->a.data;
    for (int64_t row = 0; row < p->m; row += BLOCK_ROWS) {
        int64_t count = min64(BLOCK_ROWS, p->m - row),
                done = is_plain ? multiply_plainly(p, block, row, count) : 0;
        list_rows(&rows, p, row, count, packs ? 0 : row, p->a.row_stride);
        if (packs) pack_a(packed_a, rows.of_a, from_element(p->a, row, block->k), t.depth, count);
        aim_at_rows(&t, &rows, done, count);
        if (done < count) multiply_panels(p, &t, a, &block->whole, block->k == 0);
        aim_at_rows(&t, &rows, 0, count);
        multiply_panels(p, &t, a, &block->edge, block->k == 0);
        if (p->use && block->k + block->depth == p->k)
            tgi_activate_block(p, row, count, block->column, block->columns);
    }
}

static int64_t columns_of_block(int64_t n) { return round_up(min64(n, BLOCK_COLUMNS), LANES); }

/* A block of c for multiply_flipped, then blocks of b and a. */
static size_t scratch_bytes(const struct product *p)
{
    int64_t depth = min64(p->k, BLOCK_DEPTH);
    int64_t count = columns_of_block(p->n) * columns_of_block(p->m) +
                    depth * columns_of_block(max64(p->m, p->n)) +
                    divide_up(min64(p->m, BLOCK_ROWS), STRIP_ROWS) * size_of_strip(depth);
    return (size_t)round_up(count * (int64_t)sizeof(real), BLOCK_ALIGNMENT);
}

/* Each step through a transposed a reads a line of its own, which the next tiles need too. So if b is narrow,
 * its block is made to fit the first cache along with those. */
static inline int64_t block_depth(const struct product *p)
{
    if (goes_down(p)) return PLAIN_DEPTH;
    if (p->a.row_stride != 1 || p->n > 4 * (int64_t)LINE || packs_a(p, BLOCK_DEPTH)) return BLOCK_DEPTH;
    return min64(UNPACKED_SPAN * 7 / 8 / (round_up(p->n, LINE) + LINE) / 4 * 4, BLOCK_DEPTH);
}

static void multiply_in_blocks(const struct product *p, real *scratch)
{
    int64_t most_depth = even_part(p->k, block_depth(p), 4),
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
            multiply_block(p, &block, scratch + most_depth * columns_of_block(p->n));
        }
    }
}

static inline struct matrix transposed(struct matrix matrix)
{
    return (struct matrix){matrix.data, matrix.column_stride, matrix.row_stride};
}

/* The transpose of c is b' a'. That pays with few columns, which would leave most lanes empty; if it can then
 * go down; and with few rows against a transposed b, which is then read where it lies. */
static inline bool suits_flipping(const struct product *p)
{
    enum { STEPS_TO_TRANSPOSE = 6 }; /* an element, counted in steps of one lane */
    if (p->m >= 4 * LANES && (4 * p->n <= LANES || (p->n < LANES && p->a.row_stride == 1))) return true;
    if (may_be_plain(p) && p->a.row_stride == 1 && p->m > BLOCK_ROWS && p->k >= BLOCK_DEPTH &&
        suits_going_down(transposed(p->b), p->n, p->m, p->k))
        return true;
    int64_t spared = (STEPS_TO_TRANSPOSE - (round_up(p->m, LANES) - p->m)) * p->k * p->n;
    return p->b.column_stride != 1 && p->a.row_stride != 1 && p->m <= BLOCK_ROWS &&
           (STEPS_TO_TRANSPOSE + 2) * p->m * (p->k + p->n) < spared;
}

static void multiply_flipped(const struct product *p, real *scratch)
{
    int64_t most_rows = even_part(p->m, BLOCK_COLUMNS, LANES), stride = round_up(most_rows, LANES),
            most_columns = even_part(p->n, BLOCK_COLUMNS, 2);
    for (int64_t row = 0; row < p->m; row += most_rows)
        for (int64_t column = 0; column < p->n; column += most_columns) {
            int64_t rows = min64(most_rows, p->m - row), columns = min64(most_columns, p->n - column);
            real *c = (real *)p->c + row * p->c_stride + column;
            if (p->accumulates) SIBLING_LOOPS(transpose)->copy(scratch, stride, c, p->c_stride, rows, columns);
            for (int64_t j = 0; p->bias && !p->accumulates && j < columns; j++)
                for (int64_t i = 0; i < stride; i += LANES)
                    v_store(scratch + j * stride + i, v_broadcast(((const real *)p->bias)[column + j]));
            multiply_in_blocks(&(struct product){p->dtype, columns, rows, p->k,
                                                 transposed(from_element(p->b, 0, column)),
                                                 transposed(from_element(p->a, row, 0)), scratch, stride,
                                                 p->accumulates || p->bias, .errands = p->errands},
                               scratch + columns * stride);
            SIBLING_LOOPS(transpose)->copy(c, p->c_stride, scratch, stride, columns, rows);
            if (p->use) tgi_activate_block(p, row, rows, column, columns);
        }
}

static void multiply(const struct product *p, void *scratch)
{
    bool has_strides = !p->a_rows && !p->c_rows && !p->b_is_packed;
    if (has_strides && SIBLING_LOOPS(thin)->multiply(p)) return;
    (has_strides && suits_flipping(p) ? multiply_flipped : multiply_in_blocks)(p, scratch);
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

DEFINE_LOOPS(gemm) = {scratch_bytes, multiply, pack, spread_complexes, WIDE_TILE_ROWS, TILE_COLUMNS};
