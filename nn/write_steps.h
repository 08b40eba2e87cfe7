#ifndef TAPEGRAD_NN_WRITE_STEPS_H
#define TAPEGRAD_NN_WRITE_STEPS_H

#include "runtime/op/op.h"

/* Writes step i of [batch, heads, steps, width] at place positions[i] of the cache, in place, and returns the
 * cache. Place 0 begins a new sequence and clears the rest, since no mask would shield it from an old one's
 * NaN. */
tg_tensor *tgi_cache_steps(tg_tensor *cache, tg_tensor *steps, tg_tensor *positions);

#endif
