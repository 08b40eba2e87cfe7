/* Activations. Each takes a float or quantized x and returns a tensor like it. s is the sigmoid.
 * docs/activations.md has the slopes at kinks and the measured errors. */
#ifndef TAPEGRAD_ACTIVATIONS_H
#define TAPEGRAD_ACTIVATIONS_H

#include "base.h"
#include "registry.h"

TG_BEGIN_DECLARATIONS

/* This is the list of built-in activations: for each line that starts with TG_ACTIVATION, the build takes
 * ops/activations/formulas/<name>.h. Those marked (i) also take integers, and (c) complex numbers. */
#define TG_ACTIVATION TG_API tg_tensor *

/* clang-format off */
TG_ACTIVATION tg_identity(tg_tensor *x);                                /* x (i) */
TG_ACTIVATION tg_linear(tg_tensor *x, double alpha, double beta);       /* alpha x + beta */
TG_ACTIVATION tg_abs(tg_tensor *x);                                     /* |x| (i, c) */
TG_ACTIVATION tg_square(tg_tensor *x);                                  /* x x (i, c) */
TG_ACTIVATION tg_sqrt(tg_tensor *x);                                    /* the square root (c) */
TG_ACTIVATION tg_relu(tg_tensor *x);                                    /* max(x, 0) (i) */
TG_ACTIVATION tg_relu6(tg_tensor *x);                                   /* x limited to [0, 6] (i) */
TG_ACTIVATION tg_bounded_relu(tg_tensor *x, double alpha);              /* x limited to [0, alpha] */
TG_ACTIVATION tg_clip(tg_tensor *x, double min, double max);            /* min(max(x, min), max) (i) */
TG_ACTIVATION tg_leaky_relu(tg_tensor *x, double alpha);                /* x above 0, else alpha x */
TG_ACTIVATION tg_thresholded_relu(tg_tensor *x, double alpha);          /* x above alpha, else 0 */
TG_ACTIVATION tg_step(tg_tensor *x, double alpha);                      /* 1 above 0, else alpha */
TG_ACTIVATION tg_elu(tg_tensor *x);                                     /* x above 0, else e^x - 1 */
TG_ACTIVATION tg_celu(tg_tensor *x, double alpha);                      /* alpha elu(x / alpha) */
TG_ACTIVATION tg_selu(tg_tensor *x);                                    /* the self-normalizing elu */
TG_ACTIVATION tg_sigmoid(tg_tensor *x);                                 /* 1 / (1 + e^-x) */
TG_ACTIVATION tg_log_sigmoid(tg_tensor *x);                             /* ln s(x) */
TG_ACTIVATION tg_hard_sigmoid(tg_tensor *x, double alpha, double beta); /* alpha x + beta limited to [0, 1] */
TG_ACTIVATION tg_tanh(tg_tensor *x);                                    /* tanh x */
TG_ACTIVATION tg_scaled_tanh(tg_tensor *x, double alpha, double beta);  /* alpha tanh(beta x) */
TG_ACTIVATION tg_softplus(tg_tensor *x);                                /* ln(1 + e^x) */
TG_ACTIVATION tg_softsign(tg_tensor *x);                                /* x / (1 + |x|) */
TG_ACTIVATION tg_swish(tg_tensor *x);                                   /* x s(x) */
TG_ACTIVATION tg_hard_swish(tg_tensor *x);                              /* x relu6(x + 3) / 6 */
TG_ACTIVATION tg_mish(tg_tensor *x);                                    /* x tanh(softplus x) */
TG_ACTIVATION tg_gelu(tg_tensor *x);                                    /* the tanh form of GELU */
TG_ACTIVATION tg_gelu_erf(tg_tensor *x);                                /* the exact GELU, PyTorch's default */
TG_ACTIVATION tg_soft_shrink(tg_tensor *x, double alpha);               /* x moved alpha towards 0 */
TG_ACTIVATION tg_hard_shrink(tg_tensor *x, double alpha);               /* x if |x| > alpha, else 0 */
/* clang-format on */

/* x above 0, else alpha (e^x - 1). */
TG_API tg_tensor *tg_elu_with(tg_tensor *x, double alpha);

/* ---- By name, built-in or registered. attrs holds the activation's parameters and may be empty. ---- */

/* The activation with its default parameters. */
TG_API tg_tensor *tg_activate(tg_tensor *x, const char *activation);

/* For a quantized x, attrs may also give "out_scale" and "out_offset"; they default to x's own. */
TG_API tg_tensor *tg_activate_with(tg_tensor *x, const char *activation, const tg_attr *attrs, int attr_count);

/* Gives x the result and returns x. Allocates nothing unless a clone or the tape needs the old value. */
TG_API tg_tensor *tg_activate_in_place(tg_tensor *x, const char *activation, const tg_attr *attrs,
                                       int attr_count);

/* dy times the slope at x; needs no tape. The shapes must be equal. */
TG_API tg_tensor *tg_activation_gradient(tg_tensor *x, tg_tensor *dy, const char *activation,
                                         const tg_attr *attrs, int attr_count);

/* The same from the output y, which loses digits in the tails. TG_ERROR_GRADIENT where the output does not
 * decide the slope. y is not checked to be a possible output. */
TG_API tg_tensor *tg_activation_gradient_from_output(tg_tensor *y, tg_tensor *dy, const char *activation,
                                                     const tg_attr *attrs, int attr_count);

/* ---- With a second input or an axis. These take floats only. ---- */

/* x above 0, else alpha x. alpha broadcasts, and has a gradient. */
TG_API tg_tensor *tg_prelu(tg_tensor *x, tg_tensor *alpha);

/* The first half of an axis times the sigmoid of its second half. */
TG_API tg_tensor *tg_glu(tg_tensor *x, int axis);

/* e^x over its sum along axis, times scale. Never overflows; a logit of -inf gets 0. */
TG_API tg_tensor *tg_softmax(tg_tensor *logits, int axis);
TG_API tg_tensor *tg_softmax_with(tg_tensor *logits, int axis, double scale);

/* Gives logits the result and returns it, as tg_activate_in_place does. */
TG_API tg_tensor *tg_softmax_in_place(tg_tensor *logits, int axis, double scale);

/* y (dy - sum(dy y)) along axis; needs no tape. The gradient of an unscaled softmax whose output is y. */
TG_API tg_tensor *tg_softmax_gradient_from_output(tg_tensor *y, tg_tensor *dy, int axis);

/* The logarithm of the softmax. */
TG_API tg_tensor *tg_log_softmax(tg_tensor *logits, int axis);

TG_END_DECLARATIONS

#endif
