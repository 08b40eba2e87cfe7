/* The last block of a side steps back to end with it, so no block is partial. */
#include "ops/elements/transpose.h"
#include "ops/simd/columns.h"

/* Follows LANES rows of from at a time. */
static void read_in_rows(real *to, int64_t to_stride, const real *from, int64_t from_stride, int64_t rows,
                         int64_t columns)
{
    for (int64_t row = 0; row < rows; row += LANES) {
        for (int64_t column = 0, i = min64(row, rows - LANES); column < columns; column += GROUP_LANES) {
            int64_t j = min64(column, columns - GROUP_LANES);
            struct columns block = v_load_columns(from + i * from_stride + j, from_stride);
#pragma GCC unroll 4
            for (int64_t k = 0; k < GROUP_LANES; k++) v_store(to + (j + k) * to_stride + i, block.at[k]);
        }
    }
}

/* Follows LANES rows of to at a time. */
static void write_in_rows(real *to, int64_t to_stride, const real *from, int64_t from_stride, int64_t rows,
                          int64_t columns)
{
    for (int64_t column = 0; column < columns; column += LANES) {
        for (int64_t row = 0, j = min64(column, columns - LANES); row < rows; row += GROUP_LANES) {
            int64_t i = min64(row, rows - GROUP_LANES);
            struct columns block;
#pragma GCC unroll 4
            for (int64_t k = 0; k < GROUP_LANES; k++) block.at[k] = v_load(from + (i + k) * from_stride + j);
            v_store_columns(to + j * to_stride + i, to_stride, block);
        }
    }
}

/* For fewer columns than a group has, which is then read with what follows them. Returns how many rows it did:
 * the last are followed by too little. */
static int64_t read_narrow_rows(real *to, int64_t to_stride, const real *from, int64_t from_stride,
                                int64_t rows, int64_t columns)
{
    int64_t i = 0;
    for (; from_stride > 0 && i + LANES + GROUP_LANES <= rows; i += LANES) {
        struct columns block = v_load_columns(from + i * from_stride, from_stride);
#pragma GCC unroll 4
        for (int64_t k = 0; k < GROUP_LANES - 1; k++)
            if (k < columns) v_store(to + k * to_stride + i, block.at[k]);
    }
    return i;
}

/* The reverse, for rows of `to` that lie together: each group is filled up with the elements that follow. */
static int64_t write_narrow_rows(real *to, int64_t to_stride, const real *from, int64_t from_stride,
                                 int64_t rows, int64_t columns)
{
    if (to_stride != rows || rows < 1) return 0;
    const real *starts[GROUP_LANES];
    for (int k = 0; k < GROUP_LANES; k++) starts[k] = from + k % (int)rows * from_stride + k / (int)rows;
    int64_t j = 0;
    for (; j + LANES + GROUP_LANES <= columns; j += LANES) {
        struct columns block;
#pragma GCC unroll 4
        for (int64_t k = 0; k < GROUP_LANES; k++) block.at[k] = v_load(starts[k] + j);
        v_store_columns(to + j * rows, rows, block);
    }
    return j;
}

static void copy(void *to, int64_t to_stride, const void *from, int64_t from_stride, int64_t rows,
                 int64_t columns)
{
    bool can_read = rows >= LANES && columns >= GROUP_LANES,
         can_write = columns >= LANES && rows >= GROUP_LANES;
    if (can_read && (columns >= rows || !can_write)) {
        read_in_rows(to, to_stride, from, from_stride, rows, columns);
    } else if (can_write) {
        write_in_rows(to, to_stride, from, from_stride, rows, columns);
    } else if (rows > columns) {
        int64_t done = read_narrow_rows(to, to_stride, from, from_stride, rows, columns);
        for (int64_t j = 0; j < columns; j++)
            for (int64_t i = done; i < rows; i++)
                memcpy((real *)to + j * to_stride + i, (const real *)from + i * from_stride + j, sizeof(real));
    } else {
        int64_t done = columns > LANES ? write_narrow_rows(to, to_stride, from, from_stride, rows, columns) : 0;
        for (int64_t i = 0; i < rows; i++)
            for (int64_t j = done; j < columns; j++)
                memcpy((real *)to + j * to_stride + i, (const real *)from + i * from_stride + j, sizeof(real));
    }
}

DEFINE_LOOPS(transpose) = {copy};
