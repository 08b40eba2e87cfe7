/* What the losses share. */
#ifndef TAPEGRAD_OPS_LOSSES_LOSSES_H
#define TAPEGRAD_OPS_LOSSES_LOSSES_H

#include "ops/simd/dispatch.h"
#include "runtime/op/op.h"

struct loss {
    tg_reduction reduction;
    double delta;
    double ignore_label; /* NaN, which equals no label, for none */
    double label_smoothing;
};

/* Softmax cross-entropy for labels that are classes. The caller has checked the shapes and attributes. */
extern const struct op tgi_class_cross_entropy_op;

/* Huber's loss for each element of the errors. */
extern const struct op tgi_huber_terms_op;

struct loss_loops {
    double (*sum)(const void *row, int64_t count, double factor);          /* of row factor */
    void (*rescale)(void *row, int64_t count, double factor, double term); /* to row factor - term */
    void (*huber)(void *terms, const void *errors, int64_t count, double delta);
};
DECLARE_LOOPS(loss)

#endif
