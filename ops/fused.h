/* Ops that have a fused kernel, a backward op with another, and a formula from which every further order of
 * gradient follows. They save all of their inputs. */
#ifndef TAPEGRAD_OPS_FUSED_H
#define TAPEGRAD_OPS_FUSED_H

#include "runtime/op/op.h"

/* A backward op has the forward op's attributes, takes these and then that op's inputs, and gives the gradient
 * of each of those that is wanted. The result is there if the forward op saves it. */
enum { DY, RESULT, MEMO, FORWARD_INPUTS, MOST_OPERANDS = FORWARD_INPUTS + MOST_INPUTS };

/* Differentiates the op's formula. */
gradient_rule tgi_gradient_of_formula;

/* Runs its backward op. */
gradient_rule tgi_gradient_by_backward;

tg_status tgi_backward_shape(struct call *call);
tg_tensor *tgi_backward_formula(const struct call *call);

static inline const struct op *forward_op(const struct call *backward) { return backward->op->family; }

static inline void find_gradient_data(const struct call *backward, void *dx[MOST_INPUTS])
{
    for (int i = 0; i < MOST_INPUTS; i++) dx[i] = result_data(backward, i);
}

/* For the initializers of the two ops. */
#define FUSED(name, backward_op)                                                              \
    .kernel = name##_kernel, .formula = name##_formula, .gradient = tgi_gradient_by_backward, \
    .backward = &(backward_op)
#define BACKWARD(forward, backward_kernel)                                                   \
    INPUTS({"operands", ALL_DTYPES, INPUT_OPTIONAL | INPUT_SAVED}),                          \
        .flags = OP_SKIPS_RESULTS, .shape = tgi_backward_shape, .kernel = (backward_kernel), \
        .formula = tgi_backward_formula, .gradient = tgi_gradient_of_formula, .family = &(forward)

#endif
