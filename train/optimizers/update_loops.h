/* The loops of rules.h. */
#ifndef TAPEGRAD_TRAIN_OPTIMIZERS_UPDATE_LOOPS_H
#define TAPEGRAD_TRAIN_OPTIMIZERS_UPDATE_LOOPS_H

#include "ops/simd/dispatch.h"
#include "train/optimizers/coefficients.h"

enum rule { SGD_RULE, ADAM_RULE, ADAMAX_RULE, RMSPROP_RULE, ADADELTA_RULE, RULE_COUNT };

struct update_run {
    struct update_arrays arrays;
    int64_t length;
};

struct update_loops {
    void (*update)(enum rule rule, const struct coefficients *coefficients, const struct update_run *runs,
                   int count);
};
DECLARE_LOOPS(update)

#endif
