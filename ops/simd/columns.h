/* The columns of a row-major array as vectors: GROUP_LANES columns at a time, of LANES rows. */
#ifndef TAPEGRAD_OPS_SIMD_COLUMNS_H
#define TAPEGRAD_OPS_SIMD_COLUMNS_H

#include "ops/simd/vector.h"

struct columns {
    vreal at[GROUP_LANES];
};

/* Transposes the square that each group makes across the vectors. */
ALWAYS_INLINE struct columns v_turn_groups(struct columns x)
{
#pragma GCC unroll 2
    for (int64_t width = GROUP_LANES; width > 1; width /= 2) {
        struct columns from = x;
#pragma GCC unroll 2
        for (int64_t i = 0; i < GROUP_LANES / 2; i++) {
            x.at[2 * i] = v_zip_low(from.at[i], from.at[i + GROUP_LANES / 2]);
            x.at[2 * i + 1] = v_zip_high(from.at[i], from.at[i + GROUP_LANES / 2]);
        }
    }
    return x;
}

ALWAYS_INLINE struct columns v_load_columns(const real *from, int64_t stride)
{
    struct columns rows;
#pragma GCC unroll 4
    for (int64_t i = 0; i < GROUP_LANES; i++)
        rows.at[i] = v_load_groups(from + i * stride, GROUP_LANES * stride);
    return v_turn_groups(rows);
}

ALWAYS_INLINE void v_store_columns(real *to, int64_t stride, struct columns columns)
{
    struct columns rows = v_turn_groups(columns);
#pragma GCC unroll 4
    for (int64_t i = 0; i < GROUP_LANES; i++) v_store_groups(to + i * stride, GROUP_LANES * stride, rows.at[i]);
}

#endif
