/* Element-wise ops that gradient rules and formulas use beside the public ones. */
#ifndef TAPEGRAD_OPS_ELEMENTWISE_ARITHMETIC_H
#define TAPEGRAD_OPS_ELEMENTWISE_ARITHMETIC_H

#include "runtime/op/op.h"

/* a b and a / b for the chain rule, where a zero lets nothing through: 0 inf and 0 / 0 are 0. */
tg_tensor *tgi_chain_mul(tg_tensor *a, tg_tensor *b);
tg_tensor *tgi_chain_div(tg_tensor *a, tg_tensor *b);

/* These give a the result. */
tg_tensor *tgi_add_in_place(tg_tensor *a, tg_tensor *b);
tg_tensor *tgi_chain_mul_in_place(tg_tensor *a, tg_tensor *b);

/* sqrt(a a + b b), without overflow. */
tg_tensor *tgi_hypot(tg_tensor *a, tg_tensor *b);

/* The conjugate of a complex x; any other x itself. */
tg_tensor *tgi_conjugate(tg_tensor *x);

/* What abs, square and sqrt are on complex tensors. */
tg_tensor *tgi_complex_abs(tg_tensor *x);
tg_tensor *tgi_complex_square(tg_tensor *x);
tg_tensor *tgi_complex_sqrt(tg_tensor *x);

/* x where the condition holds, or does not, and zeros elsewhere. */
static inline tg_tensor *only_where(tg_tensor *condition, tg_tensor *x)
{
    return tg_where(condition, x, tg_scalar(0));
}
static inline tg_tensor *except_where(tg_tensor *condition, tg_tensor *x)
{
    return tg_where(condition, tg_scalar(0), x);
}

#endif
