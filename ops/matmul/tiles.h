/* The innermost loops of a product, for gemm_loops.c. */
#ifndef TAPEGRAD_OPS_MATMUL_TILES_H
#define TAPEGRAD_OPS_MATMUL_TILES_H

#include "ops/matmul/gemm.h"
#include "ops/simd/vector.h"

/* Keeps the compiler from adding an offset again at each step, or deriving more pointers than it has registers.
 */
#define OPAQUE(x) __asm__("" : "+r"(x))

/* A block of a product, as the tiles see it. Offsets are listed up to a whole number of tiles. */
struct tiles {
    const void *a, *b, *bias;
    void *c;
    const int64_t *a_rows, *a_columns, *c_rows;
    int64_t rows, depth;
    int64_t panels, columns; /* of b, and of each */
    int64_t b_step, panel_stride;
    struct errands *errands; /* or NULL */
    bool adds_to_c, is_lanewise;
};

enum { MOST_TILE_ROWS = 9, NARROW_TILE_ROWS = 8, WIDE_TILE_ROWS = 6 };

struct tile_loops {
    void (*multiply)(const struct tiles *tiles);
};
DECLARE_LOOPS(tile)

#define TILE_VECTORS (VECTOR_REGISTERS / 8)
#define TILE_COLUMNS (TILE_VECTORS * LANES)

struct thin_loops {
    bool (*multiply)(const struct product *product); /* or does nothing, if tiles suit the product better */
};
DECLARE_LOOPS(thin)

#endif
