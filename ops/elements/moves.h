/* Copying and adding many runs of neighbouring elements, in vectors and with no call for each. */
#ifndef TAPEGRAD_OPS_ELEMENTS_MOVES_H
#define TAPEGRAD_OPS_ELEMENTS_MOVES_H

#include "ops/simd/dispatch.h"
#include "runtime/tensors/dtype.h"

enum { SHORTEST_VECTOR_COPY = 64, LONGEST_VECTOR_COPY = 512 }; /* in bytes. Beyond that, memcpy does as well */

/* Run i starts i steps in on each side. With indices, it is indices[i] steps in on the side that a copy reads,
 * or that a sum adds to. Steps count bytes. */
struct moves {
    void *to;
    int64_t to_step;
    const void *from;
    int64_t from_step, count, bytes;
    const void *indices; /* or NULL */
    tg_dtype index_dtype;
};

struct move_loops {
    void (*copy)(const struct moves *runs); /* of any dtype, if they are not too short */
    void (*add)(const struct moves *runs);
};
DECLARE_LOOPS(move)

#endif
