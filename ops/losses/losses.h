/* What the losses share. */
#ifndef TAPEGRAD_OPS_LOSSES_LOSSES_H
#define TAPEGRAD_OPS_LOSSES_LOSSES_H

#include <math.h>

#include "ops/elements/convert.h"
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

/* Rows that are ignored have class -1. */
static inline int64_t class_of(const struct value *labels, int64_t row, double ignore_label)
{
    int64_t label = whole_at(labels->data, row, labels->dtype);
    return !isnan(ignore_label) && (double)label == ignore_label ? -1 : label;
}

/* Rows of no more classes would leave most lanes idle, so they take a lane each. */
enum { FEW_CLASSES = 47 };

struct labelled_rows {
    const struct loss *attrs;
    const struct value *logits, *labels;
    int64_t classes;
    double share; /* of each row in a mean or a sum */
    void *losses; /* of each row; or NULL */
    void *slopes; /* the probabilities, less 1 at the label; or NULL */
};

struct loss_loops {
    /* Returns the sum of their shares of the loss. */
    double (*cross_entropy)(const struct labelled_rows *rows, int64_t first, int64_t end);
    double (*sum)(const void *row, int64_t count, double factor); /* of row factor */
    void (*rescale)(void *to, const void *row, int64_t count, double factor,
                    double term); /* row factor - term */
    void (*huber)(void *terms, const void *errors, int64_t count, double delta);
};
DECLARE_LOOPS(loss)

#endif
