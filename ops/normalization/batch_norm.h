/* Batch normalization while training, for the layer that also counts its batches. */
#ifndef TAPEGRAD_OPS_NORMALIZATION_BATCH_NORM_H
#define TAPEGRAD_OPS_NORMALIZATION_BATCH_NORM_H

#include "runtime/platform/base.h"

/* Variables that a batch moves: all of them, or none. */
struct running {
    tg_tensor *mean, *variance;
    double momentum;
    tg_tensor *batches; /* an int64 scalar, or NULL */
};

tg_tensor *tgi_batch_norm_training(tg_tensor *x, struct running running, tg_tensor *offset, tg_tensor *scale,
                                   double epsilon, const char *who);

#endif
