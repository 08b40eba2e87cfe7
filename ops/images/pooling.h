/* The loops of pooling. */
#ifndef TAPEGRAD_OPS_IMAGES_POOLING_H
#define TAPEGRAD_OPS_IMAGES_POOLING_H

#include "ops/images/window.h"
#include "ops/simd/dispatch.h"

/* The attributes of every pooling op. */
struct pool {
    tg_dims window, strides, padding;
    struct window made; /* by the shape rule */
};

/* One image of each. With x and its maxima, a window's weight is all on its first maximum.
 * Without, it is spread evenly. */
struct pooling {
    const struct window *window;
    const void *from, *x, *maxima;
    void *to;
};

enum pooling_loop { POOL_MAXIMA, POOL_GATHER, POOL_SCATTER, POOLING_LOOP_COUNT };

struct pooling_loops {
    void (*at[POOLING_LOOP_COUNT])(const struct pooling *pooling);
};
DECLARE_LOOPS(pooling)

#endif
