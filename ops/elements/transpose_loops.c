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

/* Between so many columns of `length` elements, and rows that lie together. */
ALWAYS_INLINE void turn_narrow(real *to, const real *from, int64_t stride, int64_t length, int64_t count,
                               bool reads_rows)
{
    for (int64_t row = 0; row < length; row += LANES) {
        int64_t i = min64(row, length - LANES);
        struct columns block = reads_rows ? v_load_narrow(from + i * count, count) : (struct columns){0};
#pragma GCC unroll 4
        for (int64_t k = 0; k < count; k++) {
            if (reads_rows)
                v_store(to + k * stride + i, block.at[k]);
            else
                block.at[k] = v_load(from + k * stride + i);
        }
        if (!reads_rows) v_store_narrow(to + i * count, count, block);
    }
}

ALWAYS_INLINE void turn_narrow_rows(real *to, const real *from, int64_t stride, int64_t length, int64_t count,
                                    bool reads_rows)
{
    if (count == 1)
        turn_narrow(to, from, stride, length, 1, reads_rows);
    else if (GROUP_LANES > 2 && count == 2)
        turn_narrow(to, from, stride, length, 2, reads_rows);
    else
        turn_narrow(to, from, stride, length, GROUP_LANES - 1, reads_rows);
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
    } else if (rows >= LANES && from_stride == columns && columns > 0) {
        turn_narrow_rows(to, from, to_stride, rows, columns, true);
    } else if (columns >= LANES && to_stride == rows && rows > 0) {
        turn_narrow_rows(to, from, from_stride, columns, rows, false);
    } else if (rows > columns) {
        for (int64_t j = 0; j < columns; j++)
            for (int64_t i = 0; i < rows; i++)
                memcpy((real *)to + j * to_stride + i, (const real *)from + i * from_stride + j, sizeof(real));
    } else {
        for (int64_t i = 0; i < rows; i++)
            for (int64_t j = 0; j < columns; j++)
                memcpy((real *)to + j * to_stride + i, (const real *)from + i * from_stride + j, sizeof(real));
    }
}

DEFINE_LOOPS(transpose) = {copy};
