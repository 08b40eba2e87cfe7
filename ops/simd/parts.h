/* Loads, stores and moves of parts of a vector, for targets that have no instructions for them. */
#ifndef TAPEGRAD_OPS_SIMD_PARTS_H
#define TAPEGRAD_OPS_SIMD_PARTS_H

ALWAYS_INLINE vreal v_load_groups(const real *from, int64_t stride)
{
    vreal x;
    for (int i = 0; i < VECTOR_BYTES / 16; i++) memcpy((real *)&x + i * GROUP_LANES, from + i * stride, 16);
    return x;
}

ALWAYS_INLINE void v_store_groups(real *to, int64_t stride, vreal x)
{
    for (int i = 0; i < VECTOR_BYTES / 16; i++) memcpy(to + i * stride, (const real *)&x + i * GROUP_LANES, 16);
}

ALWAYS_INLINE vreal v_exchange(vreal x, int distance)
{
    vreal partners = x;
#pragma GCC unroll 16
    for (int i = 0; i < LANES; i++) partners[i] = x[i ^ distance];
    return partners;
}

/* These two are kept out of line to keep loops small. */
__attribute__((noinline, unused)) static vreal v_load_part(const real *from, int64_t count)
{
    vreal x = {0};
    for (int i = 0; i < LANES; i++)
        if (i < count) x[i] = from[i];
    return x;
}

__attribute__((noinline, unused)) static void v_store_part(real *to, vreal x, int64_t count)
{
    for (int i = 0; i < LANES; i++)
        if (i < count) to[i] = x[i];
}

#endif
