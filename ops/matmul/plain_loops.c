/* Whole tiles that pay for nothing but their terms: no offsets, no edges, and one way to end. With a short
 * depth the rest would show. A step is so short that the core gets ahead of its arithmetic, which hides the end
 * of a tile. On a Zen 3, unrolling a loop or starting it late in a line of code can cost 5%. */
#include "ops/matmul/tiles.h"
#include "ops/simd/prefetch.h"

enum { ROWS = PLAIN_ROWS, SUMS = ROWS * TILE_VECTORS };

static const real zeros[TILE_COLUMNS];

struct tile {
    vreal sums[SUMS];
};

ALWAYS_INLINE void add_step(struct tile *tile, const real *const *a, int64_t at, const real *b, real *copy)
{
    vreal across[TILE_VECTORS];
#pragma GCC unroll 4
    for (int j = 0; j < TILE_VECTORS; j++) {
        across[j] = v_load(b + j * LANES);
        if (copy) v_store(copy + j * LANES, across[j]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < SUMS; i++)
        tile->sums[i] = v_fma(v_broadcast(a[i / TILE_VECTORS][at]), across[i % TILE_VECTORS], tile->sums[i]);
}

struct rows {
    const real *addend;
    real *c;
};

/* Returns those of the tile below. */
ALWAYS_INLINE struct rows store_tile(const struct tile *tile, const struct plain_tiles *t, struct rows rows)
{
    int64_t addend_stride = t->addend_stride, c_stride = t->c_stride;
#pragma GCC unroll 4
    for (int i = 0; i < ROWS; i++) {
#pragma GCC unroll 4
        for (int j = 0; j < TILE_VECTORS; j++)
            v_store(rows.c + j * LANES, tile->sums[i * TILE_VECTORS + j] + v_load(rows.addend + j * LANES));
        rows.addend += addend_stride, rows.c += c_stride;
        OPAQUE(rows.addend);
        OPAQUE(rows.c);
    }
    return rows;
}

static inline const real *addend_at(const struct plain_tiles *t, int64_t row, int64_t column)
{
    return t->addend ? (const real *)t->addend + row * t->addend_stride + column : zeros;
}

ALWAYS_INLINE void add_transposed_step(struct tile *tile, const real *a, const real *b, real *copy)
{
    add_step(tile, (const real *[ROWS]){a, a + 1, a + 2, a + 3}, 0, b, copy);
}

ALWAYS_INLINE struct tile transposed_tile(const struct plain_tiles *t, int64_t row, const real *b,
                                          int64_t b_step)
{
    struct tile tile = {0};
    const real *a = (const real *)t->a + row, *end = b + t->depth * b_step;
    do {
        add_transposed_step(&tile, a, b, NULL);
        a += t->a_stride, b += b_step;
        OPAQUE(a);
    } while (b != end);
    return tile;
}

ALWAYS_INLINE struct tile packed_tile(const real *const *a, const real *b, int64_t depth)
{
    struct tile tile = {0};
    int64_t k = 0;
    do {
        add_step(&tile, a, k, b, NULL);
        k++, b += TILE_COLUMNS;
        OPAQUE(k);
    } while (k != depth);
    return tile;
}

/* A few rows go through all panels. */
ALWAYS_INLINE void multiply_across(const struct plain_tiles *t, bool is_transposed)
{
    for (int64_t row = 0; row < t->rows; row += ROWS) {
        const real *a[ROWS], *panel = t->b, *addend = addend_at(t, row, 0);
        real *c = (real *)t->c + row * t->c_stride;
#pragma GCC unroll 4
        for (int i = 0; i < ROWS && !is_transposed; i++) {
            a[i] = i ? a[i - 1] + t->a_stride : (const real *)t->a + row * t->a_stride;
            OPAQUE(a[i]);
        }
        for (int64_t left = t->panels, addend_step = t->addend ? TILE_COLUMNS : 0; left > 0;
             left--, panel += t->panel_stride, addend += addend_step, c += TILE_COLUMNS) {
            struct tile tile =
                is_transposed ? transposed_tile(t, row, panel, t->b_step) : packed_tile(a, panel, t->depth);
            store_tile(&tile, t, (struct rows){addend, c});
        }
    }
}

UNUSED static void across_packed(const struct plain_tiles *t) { multiply_across(t, false); }
UNUSED static void across_transposed(const struct plain_tiles *t) { multiply_across(t, true); }

/* All rows go through a panel. The first tile copies that as it goes, and asks for as much of what follows b,
 * if that lies together. */
UNUSED static void down_transposed(const struct plain_tiles *t)
{
    _Alignas(LINE_BYTES) real panel[PLAIN_DEPTH * TILE_COLUMNS];
    const real *end = panel + t->depth * TILE_COLUMNS;
    int64_t a_stride = t->a_stride, b_step = t->b_step;
    uintptr_t ahead = (uintptr_t)t->b + (uintptr_t)(t->depth * b_step) * sizeof(real),
              ahead_step = b_step == t->panels * TILE_COLUMNS ? TILE_COLUMNS * sizeof(real) : 0;
    for (int64_t index = 0; index < t->panels; index++) {
        const real *a = t->a, *b = (const real *)t->b + index * t->panel_stride;
        real *copy = panel;
        struct tile tile = {0};
        do {
            __builtin_prefetch((const void *)ahead, 0, 2);
            add_transposed_step(&tile, a, b, copy);
            a += a_stride, b += b_step, copy += TILE_COLUMNS, ahead += ahead_step;
            OPAQUE(a);
        } while (copy != end);
        struct rows rows = {addend_at(t, 0, index * TILE_COLUMNS), (real *)t->c + index * TILE_COLUMNS};
        rows = store_tile(&tile, t, rows);
        for (int64_t row = ROWS; row < t->rows; row += ROWS) {
            tile = transposed_tile(t, row, panel, TILE_COLUMNS);
            rows = store_tile(&tile, t, rows);
        }
    }
}

#if HAS_PLAIN_TILES
DEFINE_LOOPS(plain) = {across_packed, across_transposed, down_transposed};
#else
DEFINE_LOOPS(plain) = {0};
#endif
