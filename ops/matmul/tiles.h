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

/* Whether a target has the next, which give the bits that other tiles do. They are tuned for 16 registers. */
#define HAS_PLAIN_TILES (FAVOURS_SPEED && TILE_VECTORS == 2)

enum { PLAIN_ROWS = 4, PLAIN_DEPTH = 64 };

/* c = a b + addend, in whole tiles; b_step is not 0. The addend is NULL, or a row with a stride of 0, or may be
 * c. */
struct plain_tiles {
    const void *a, *b, *addend;
    void *c;
    int64_t rows, depth, panels;
    int64_t a_stride, b_step, panel_stride, addend_stride, c_stride;
};

typedef void plain_loop(const struct plain_tiles *tiles);

/* The first takes a row-major a and packed panels, and the others a transposed a. The last goes no deeper than
 * PLAIN_DEPTH, and is for a b that is not in the first cache. */
struct plain_loops {
    plain_loop *across_packed, *across_transposed, *down_transposed;
};
DECLARE_LOOPS(plain)

/* For the part of a product from that element of c, and that step of its depth. It lacks b and the lengths. */
static inline struct plain_tiles plain_tiles_of(const struct product *p, int64_t row, int64_t column, int64_t k)
{
    int64_t start = row * p->c_stride + column;
    struct plain_tiles t = {(const real *)p->a.data + row * p->a.row_stride + k * p->a.column_stride,
                            .c = (real *)p->c + start, .a_stride = p->a.row_stride * p->a.column_stride,
                            .c_stride = p->c_stride};
    if (p->accumulates || k > 0)
        t.addend = (const real *)(p->sum ? p->sum : p->c) + start, t.addend_stride = p->c_stride;
    else if (p->bias)
        t.addend = (const real *)p->bias + column;
    return t;
}

struct thin_loops {
    bool (*multiply)(const struct product *product); /* or does nothing, if tiles suit the product better */
};
DECLARE_LOOPS(thin)

#endif
