/* Partial loads and stores for targets that have no masked ones. They are kept out of line to keep loops small.
 */
#ifndef TAPEGRAD_OPS_SIMD_PARTS_H
#define TAPEGRAD_OPS_SIMD_PARTS_H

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
