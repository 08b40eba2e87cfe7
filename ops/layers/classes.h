/* What cross-entropy needs for labels that are classes. */
#ifndef TAPEGRAD_OPS_LAYERS_CLASSES_H
#define TAPEGRAD_OPS_LAYERS_CLASSES_H

#include "runtime/op/op.h"

/* Minus the element of each row of x that the row's label names. x is real, and has the labels' axes and one
 * more. */
tg_tensor *tgi_negated_at_labels(tg_tensor *x, tg_tensor *labels);

extern const struct op tgi_classes_op;

#endif
