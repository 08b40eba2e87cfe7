/* Ops that have a fused kernel, a fused gradient kernel, and a formula from which every order of gradient
 * follows. */
#ifndef TAPEGRAD_OPS_FUSED_H
#define TAPEGRAD_OPS_FUSED_H

#include "runtime/op/op.h"

/* The rule of an op that has a formula and saves all of its inputs, of which it has at most MOST_INPUTS. */
gradient_rule tgi_gradient_of_formula;

/* For an op's initializer, from name_kernel, name_gradient_kernel and name_formula. */
#define FUSED(name)                                                                                \
    .kernel = name##_kernel, .gradient_kernel = name##_gradient_kernel, .formula = name##_formula, \
    .gradient = tgi_gradient_of_formula

#endif
