/* Element-wise ops that gradient rules and formulas use beside the public ones. */
#ifndef TAPEGRAD_OPS_ELEMENTWISE_ARITHMETIC_H
#define TAPEGRAD_OPS_ELEMENTWISE_ARITHMETIC_H

#include "runtime/op/op.h"

/* dy factor and dy / divisor for the chain rule. The order matters: a dy of 0 gives 0 whatever it meets, even
 * NaN, while a factor of 0 stops an infinite dy but not a NaN. */
tg_tensor *tgi_chain_mul(tg_tensor *dy, tg_tensor *factor);
extern const struct op tgi_chain_mul_op;
tg_tensor *tgi_chain_div(tg_tensor *dy, tg_tensor *divisor);

/* The gradient of x in the product x factor. A NaN in x reaches that product through a factor of 0, so it does
 * here too. */
tg_tensor *tgi_chain_mul_beside(tg_tensor *dy, tg_tensor *factor, tg_tensor *x, bool is_in_place);

/* These give their first input the result. */
tg_tensor *tgi_add_in_place(tg_tensor *a, tg_tensor *b);
tg_tensor *tgi_chain_mul_in_place(tg_tensor *dy, tg_tensor *factor);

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
