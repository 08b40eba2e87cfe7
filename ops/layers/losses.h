/* What the losses share. */
#ifndef TAPEGRAD_OPS_LAYERS_LOSSES_H
#define TAPEGRAD_OPS_LAYERS_LOSSES_H

#include "runtime/op/op.h"

struct loss {
    tg_reduction reduction;
    double delta;
    double ignore_label; /* NaN, which equals no label, for none */
    double label_smoothing;
};

/* Softmax cross-entropy for labels that are classes. The caller has checked the shapes and attributes. */
extern const struct op tgi_class_cross_entropy_op;

#endif
