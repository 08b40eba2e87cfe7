/* The gradient of a matrix, from those of the parts that it was decomposed into. */
#ifndef TAPEGRAD_OPS_LINEAR_ALGEBRA_DECOMPOSITION_GRADIENTS_H
#define TAPEGRAD_OPS_LINEAR_ALGEBRA_DECOMPOSITION_GRADIENTS_H

#include "ops/linear_algebra/decompose.h"

/* TG_NO_TENSOR stands for a part that the method lacks, and for the gradient of one that went unused. */
struct parts {
    tg_tensor *values, *left, *right;
};

tg_tensor *tgi_decomposition_gradient(enum method method, struct parts y, struct parts dy,
                                      const struct value *a);

#endif
