/* A core's own prefetcher falls behind a loop that streams through arrays from memory. */
#ifndef TAPEGRAD_OPS_SIMD_PREFETCH_H
#define TAPEGRAD_OPS_SIMD_PREFETCH_H

#include "ops/simd/vector.h"

enum { LINE_BYTES = 64, ELEMENTS_AHEAD = 2048 / sizeof(real) };

/* A loop with fewer elements left is likely to have them in the first cache. */
ALWAYS_INLINE bool gains_from_prefetch(int64_t elements_left) { return elements_left > 8192; }

ALWAYS_INLINE void prefetch_vectors(const real *first, int vectors)
{
#pragma GCC unroll 4
    for (int bytes = 0; bytes < vectors * VECTOR_BYTES; bytes += LINE_BYTES)
        __builtin_prefetch((const char *)first + bytes);
}

#endif
