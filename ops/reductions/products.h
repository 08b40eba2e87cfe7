/* The gradient of prod: for each factor, the product of the others. */
#ifndef TAPEGRAD_OPS_REDUCTIONS_PRODUCTS_H
#define TAPEGRAD_OPS_REDUCTIONS_PRODUCTS_H

#include "runtime/op/op.h"

gradient_rule tgi_prod_gradient;

#endif
