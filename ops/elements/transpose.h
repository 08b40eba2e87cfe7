/* Transposing a matrix in vectors. */
#ifndef TAPEGRAD_OPS_ELEMENTS_TRANSPOSE_H
#define TAPEGRAD_OPS_ELEMENTS_TRANSPOSE_H

#include "ops/simd/dispatch.h"

struct transpose_loops {
    /* to[j][i] = from[i][j], for [rows, columns] of from. Strides count elements, and the arrays do not
     * overlap. Only bits are moved, so this serves any dtype as wide as the table's. */
    void (*copy)(void *to, int64_t to_stride, const void *from, int64_t from_stride, int64_t rows,
                 int64_t columns);
};
DECLARE_LOOPS(transpose)

#endif
