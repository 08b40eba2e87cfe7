/* The update rules, each as one pass over weights, gradient and state. */
#ifndef TAPEGRAD_TRAIN_OPTIMIZERS_UPDATE_LOOPS_H
#define TAPEGRAD_TRAIN_OPTIMIZERS_UPDATE_LOOPS_H

#include "ops/simd/dispatch.h"

enum rule { SGD_RULE, ADAM_RULE, ADAMAX_RULE, RMSPROP_RULE, ADADELTA_RULE, RULE_COUNT };

/* The arrays that a rule may keep for each variable. */
enum moment {
    FIRST_MOMENT,  /* a running mean of gradients, or SGD's velocity */
    SECOND_MOMENT, /* a running measure of their size */
    EXTRA_MOMENT,  /* AMSGrad's largest second moment, RMSProp's velocity, Adadelta's mean squared step */
    MOMENT_COUNT
};

/* A running mean becomes keep * mean + take * sample. */
struct mixture {
    double keep, take;
};

struct coefficients {
    /* A rule sees the gradient as clamp(scale * (prescale * gradient), limit) + weight_decay * weight. The
     * factor for a huge gradient would be too small for one real. */
    double prescale, scale, limit, weight_decay;
    /* A weight becomes shrinkage * weight - rate * the rule's direction. */
    double shrinkage, rate;
    struct mixture first, second;
    double epsilon;
    double momentum; /* of RMSProp's velocity; in SGD, non-zero only for Nesterov's look ahead */
};

/* A moment that the method does without is NULL. */
struct update_arrays {
    void *weights;
    const void *gradient;
    void *moments[MOMENT_COUNT];
};

struct update_loops {
    void (*update)(enum rule rule, const struct coefficients *coefficients, const struct update_arrays *arrays,
                   int64_t count);
};
DECLARE_LOOPS(update)

#endif
