/* The loops of softmax and log_softmax. */
#ifndef TAPEGRAD_OPS_SOFTMAX_SOFTMAX_H
#define TAPEGRAD_OPS_SOFTMAX_SOFTMAX_H

#include "ops/simd/dispatch.h"

/* For `slabs` arrays of [length, inner], along their first axis. The result may be the first input. */
struct softmax_work {
    const void *first, *second; /* x alone, or dy and y */
    void *result;
    int64_t slabs, length, inner;
    double scale;
    bool is_one_line; /* as the whole job is, so that the choice of loop does not depend on how it is shared out
                       */
};

enum softmax_loop { SOFTMAX, LOG_SOFTMAX, SOFTMAX_GRADIENT, LOG_SOFTMAX_GRADIENT, SOFTMAX_LOOP_COUNT };

struct softmax_loops {
    void (*at[SOFTMAX_LOOP_COUNT])(const struct softmax_work *work);
};
DECLARE_LOOPS(softmax)

#endif
