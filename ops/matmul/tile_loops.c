/* A tile of c stays in registers while some rows of a meet a panel of b. Narrower tiles are taller, so that
 * there are always enough sums not to wait for each other. */
#include "ops/matmul/tiles.h"
#include "runtime/memory/errands.h"

enum { SHORT_TILE_ROWS = 4 };

/* What a loop over tiles is compiled for. */
struct tile_kind {
    int rows, vectors;
    bool is_lanewise;
    bool reads_part; /* of a vector, from a and b */
};

struct sums {
    vreal at[MOST_TILE_ROWS][TILE_VECTORS];
};

ALWAYS_INLINE void add_products(struct sums *sums, struct tile_kind kind, const real *const *a, int64_t at,
                                const real *b, int64_t columns)
{
    vreal across[TILE_VECTORS];
#pragma GCC unroll 4
    for (int j = 0; j < kind.vectors; j++)
        across[j] = kind.reads_part ? v_load_part(b, columns) : v_load(b + j * LANES);
#pragma GCC unroll 9
    for (int i = 0; i < kind.rows; i++) {
        vreal down = kind.reads_part    ? v_load_part(a[i] + at, columns)
                     : kind.is_lanewise ? v_load(a[i] + at)
                                        : v_broadcast(a[i][at]);
#pragma GCC unroll 4
        for (int j = 0; j < kind.vectors; j++) sums->at[i][j] = v_fma(down, across[j], sums->at[i][j]);
    }
}

/* Only the last vector may lack some columns. */
ALWAYS_INLINE int64_t lanes_of(struct tile_kind kind, int vector, int64_t columns)
{
    return vector == kind.vectors - 1 ? columns - vector * LANES : LANES;
}

/* One row after another, since they may overlap. */
ALWAYS_INLINE void store_rows(struct sums *sums, struct tile_kind kind, real *c, const int64_t *c_rows,
                              int64_t rows, int64_t columns, bool adds)
{
#pragma GCC unroll 9
    for (int i = 0; i < kind.rows; i++) {
        if (i >= rows) break;
        real *to = c + c_rows[i];
#pragma GCC unroll 4
        for (int j = 0; j < kind.vectors; j++)
            if (adds) sums->at[i][j] += v_load_up_to(to + j * LANES, lanes_of(kind, j, columns));
#pragma GCC unroll 4
        for (int j = 0; j < kind.vectors; j++)
            v_store_up_to(to + j * LANES, sums->at[i][j], lanes_of(kind, j, columns));
    }
}

ALWAYS_INLINE void multiply_tile(const struct tiles *t, struct tile_kind kind, const real *const *a,
                                 int64_t row, int64_t panel, int64_t rows, int64_t columns)
{
    int64_t column = panel * kind.vectors * LANES, k = -t->depth;
    const real *b = (const real *)t->b + panel * t->panel_stride;
    const int64_t *end = t->a_columns + t->depth;
    struct sums sums = {0};
    if (k >= 0) __builtin_unreachable();
    if (FAVOURS_SPEED && kind.vectors == TILE_VECTORS && __builtin_expect(t->errands != NULL, 0))
        while (t->errands->count > 0 && k < 0) {
            struct errand errand = take_steps(t->errands, -k);
            int64_t stop = k + errand.steps;
            do {
                __builtin_prefetch((const void *)errand.at, 0, 2);
                add_products(&sums, kind, a, end[k], b, columns);
                errand.at += ERRAND_STEP, b += t->b_step;
            } while (++k < stop);
        }
    for (; k != 0; k++, b += t->b_step)
        add_products(&sums, kind, a, end[k] + (kind.is_lanewise ? column : 0), b, columns);
#pragma GCC unroll 4
    for (int j = 0; j < kind.vectors; j++) {
        if (!t->bias) break;
        vreal bias = v_load_up_to((const real *)t->bias + column + j * LANES, lanes_of(kind, j, columns));
#pragma GCC unroll 9
        for (int i = 0; i < kind.rows; i++) sums.at[i][j] += bias;
    }
    real *c = (real *)t->c + column;
    if (FAVOURS_SPEED && kind.vectors == TILE_VECTORS && rows >= kind.rows && columns == TILE_COLUMNS)
        store_rows(&sums, kind, c, t->c_rows + row, kind.rows, TILE_COLUMNS, t->adds_to_c);
    else
        store_rows(&sums, kind, c, t->c_rows + row, rows, columns, t->adds_to_c);
}

ALWAYS_INLINE void multiply_tiles(const struct tiles *t, struct tile_kind kind, int64_t row, int64_t end)
{
    for (; row < end; row += kind.rows) {
        const real *a[MOST_TILE_ROWS];
#pragma GCC unroll 9
        for (int i = 0; i < kind.rows; i++) {
            a[i] = (const real *)t->a + t->a_rows[row + i];
            OPAQUE(a[i]);
        }
        for (int64_t panel = 0; panel < t->panels; panel++)
            multiply_tile(t, kind, a, row, panel, t->rows - row, t->columns);
    }
}

typedef void tiles_loop(const struct tiles *t, int64_t row, int64_t end);

#define TILES(name, ...)                                              \
    static void name(const struct tiles *t, int64_t row, int64_t end) \
    {                                                                 \
        multiply_tiles(t, (struct tile_kind){__VA_ARGS__}, row, end); \
    }
TILES(lanewise_tiles, MOST_TILE_ROWS, 1, true)
TILES(lanewise_edge_tiles, MOST_TILE_ROWS, 1, true, true)
TILES(widest_tiles, WIDE_TILE_ROWS, TILE_VECTORS)
TILES(short_widest_tiles, SHORT_TILE_ROWS, TILE_VECTORS)
TILES(tiles_of_1, NARROW_TILE_ROWS, 1)
TILES(short_tiles_of_1, SHORT_TILE_ROWS, 1)
#if TILE_VECTORS == 4
TILES(tiles_of_2, NARROW_TILE_ROWS, 2)
TILES(short_tiles_of_2, SHORT_TILE_ROWS, 2)
TILES(tiles_of_3, NARROW_TILE_ROWS, 3)
TILES(short_tiles_of_3, SHORT_TILE_ROWS, 3)
#endif

static void multiply(const struct tiles *t)
{
    static tiles_loop *const loops[TILE_VECTORS][2] = {
        {tiles_of_1, FAVOURS_SPEED ? short_tiles_of_1 : tiles_of_1},
#if TILE_VECTORS == 4
        {tiles_of_2, FAVOURS_SPEED ? short_tiles_of_2 : tiles_of_2},
        {tiles_of_3, FAVOURS_SPEED ? short_tiles_of_3 : tiles_of_3},
#endif
        {widest_tiles, short_widest_tiles}
    };
    if (t->is_lanewise) {
        (t->columns == LANES ? lanewise_tiles : lanewise_edge_tiles)(t, 0, t->rows);
        return;
    }
    int64_t vectors = divide_up(t->columns, LANES);
    int64_t left = vectors == TILE_VECTORS ? t->rows % WIDE_TILE_ROWS : t->rows % NARROW_TILE_ROWS;
    /* Two short tiles fit 7 or 8 rows best. */
    if (vectors == TILE_VECTORS && (left == 1 || left == 2) && t->rows > left)
        left += WIDE_TILE_ROWS;
    else if (left > SHORT_TILE_ROWS)
        left = 0;
    if (left < t->rows) loops[vectors - 1][0](t, 0, t->rows - left);
    if (left > 0) loops[vectors - 1][1](t, t->rows - left, t->rows);
}

DEFINE_LOOPS(tile) = {multiply};
