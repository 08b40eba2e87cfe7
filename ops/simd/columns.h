/* The columns of a row-major array as vectors: GROUP_LANES columns at a time, of LANES rows. */
#ifndef TAPEGRAD_OPS_SIMD_COLUMNS_H
#define TAPEGRAD_OPS_SIMD_COLUMNS_H

#include "ops/simd/vector.h"

struct columns {
    vreal at[GROUP_LANES];
};

ALWAYS_INLINE vmask v_ends_group(void)
{
    return (v_lane_numbers() & (real_mask)(GROUP_LANES - 1)) == (real_mask)(GROUP_LANES - 1);
}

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

/* The same for rows of `count` elements that lie together, up to as many as a group has. Nothing past them is
 * touched, so with three the last row of each group of rows steps back by one. */
ALWAYS_INLINE struct columns v_load_narrow(const real *from, int64_t count)
{
    if (count == 1) return (struct columns){{v_load(from)}};
    if (count == GROUP_LANES) return v_load_columns(from, count);
    if (count == 2) {
        vreal a = v_load_groups(from, 2 * GROUP_LANES), b = v_load_groups(from + GROUP_LANES, 2 * GROUP_LANES),
              low = v_zip_low(a, b), high = v_zip_high(a, b);
        return (struct columns){{v_zip_low(low, high), v_zip_high(low, high)}};
    }
    struct columns x;
#pragma GCC unroll 4
    for (int64_t i = 0; i < GROUP_LANES; i++)
        x.at[i] = v_load_groups(from + min64(i * count, (count - 1) * GROUP_LANES), GROUP_LANES * count);
    x = v_turn_groups(x);
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++)
        x.at[i] = v_select(v_ends_group(), x.at[i + GROUP_LANES - count], x.at[i]);
    return x;
}

ALWAYS_INLINE void v_store_narrow(real *to, int64_t count, struct columns x)
{
    if (count == 1) {
        v_store(to, *x.at);
    } else if (count == 2) {
        v_store_groups(to, 2 * GROUP_LANES, v_zip_low(x.at[0], x.at[1]));
        v_store_groups(to + GROUP_LANES, 2 * GROUP_LANES, v_zip_high(x.at[0], x.at[1]));
    } else {
        struct columns moved = x;
#pragma GCC unroll 4
        for (int64_t i = 0; i < GROUP_LANES; i++)
            if (count < GROUP_LANES)
                moved.at[i] = v_select(v_ends_group(), i ? x.at[i - 1] : v_exchange(x.at[count - 1], 1),
                                       x.at[min64(i, count - 1)]);
        moved = v_turn_groups(moved);
#pragma GCC unroll 4
        for (int64_t i = 0; i < GROUP_LANES; i++)
            v_store_groups(to + min64(i * count, (count - 1) * GROUP_LANES), GROUP_LANES * count, moved.at[i]);
    }
}

#endif
