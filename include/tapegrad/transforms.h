/* Transforms of functions. They nest with each other, with gradients and with programs. Each calls f in a scope
 * of its own, and its results belong to the current scope. */
#ifndef TAPEGRAD_TRANSFORMS_H
#define TAPEGRAD_TRANSFORMS_H

#include "gradients.h"
#include "program.h"

TG_BEGIN_DECLARATIONS

/* What calling f for each index along the first axis of the mapped inputs, and stacking each of its outputs,
 * would give. is_mapped has a flag for each input, or is NULL for all; f gets the others whole. The axis must
 * not be empty. f is called once, and its ops then run on all examples together, so C's own numbers are the
 * same for all. Each example draws what it would if they took turns. An f that reads elements or changes other
 * state is called for each example.
 */
TG_API tg_status tg_vmap(tg_step_function *f, void *context, tg_tensor *const *inputs, const bool *is_mapped,
                         int input_count, tg_tensor **outputs, int output_count);

/* Forward mode: the derivative of f as each x moves along its tangent, found beside the value and with no tape.
 * A tangent has the dtype and shape of its x, or is TG_NO_TENSOR for an x that stays. Also gives f(xs) through
 * value, unless that is NULL. Fails with TG_ERROR_GRADIENT if f(xs) depends on no x that moves. */
TG_API tg_tensor *tg_value_and_tangent(tg_function *f, void *context, tg_tensor *const *xs, int count,
                                       tg_tensor *const *tangents, tg_tensor **value);

/* f(xs), with the same gradients, also for the tensors that f reaches from outside. But the tape keeps none of
 * f's inner values: a backward pass runs its ops again, with the same random draws, and without calling f or
 * repeating its assignments. On a tape, f has the limits of a compiled function, but may read elements, and
 * then keeps its inner values. An embedding in f gets a dense gradient. */
TG_API tg_tensor *tg_recompute(tg_function *f, void *context, tg_tensor *const *xs, int count);

/* ---- Jacobians and Hessians. Each takes a float x, and can be differentiated again. ---- */

/* Every derivative of f, with y's axes followed by x's. f is called once. It takes forward or reverse mode,
 * whichever the sizes favour. */
TG_API tg_tensor *tg_jacobian(tg_unary_function *f, void *context, tg_tensor *x);

/* The same for each of several xs, and f's value unless that is NULL. An x that f ignores gets zeros, unless f
 * ignores all. */
TG_API tg_status tg_jacobians(tg_function *f, void *context, tg_tensor *const *xs, int count, tg_tensor **value,
                              tg_tensor **jacobians);

/* Every second derivative of a scalar f, with x's axes twice. */
TG_API tg_tensor *tg_hessian(tg_unary_function *f, void *context, tg_tensor *x);

/* The Jacobian, or the Hessian of a scalar f, times a v shaped like x, without forming the matrix. */
TG_API tg_tensor *tg_jacobian_vector_product(tg_unary_function *f, void *context, tg_tensor *x, tg_tensor *v);
TG_API tg_tensor *tg_hessian_vector_product(tg_unary_function *f, void *context, tg_tensor *x, tg_tensor *v);

TG_END_DECLARATIONS

#endif
