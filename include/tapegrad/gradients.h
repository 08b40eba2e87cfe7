/* Gradients.
 *
 * dy weights y and must have its shape and dtype; TG_NO_TENSOR means ones. Each gradient has the shape and
 * dtype of its x, which must be float or complex. An x that y does not depend on is TG_ERROR_GRADIENT, but a
 * gradient counts as depending on all that its y depends on, so the second derivative of a straight line is
 * zeros. Results belong to the current scope, and on failure all of them are NULL. */
#ifndef TAPEGRAD_GRADIENTS_H
#define TAPEGRAD_GRADIENTS_H

#include <stdio.h>

#include "base.h"

TG_BEGIN_DECLARATIONS

/* ---- Of a function. Each call has its own tape and scope: whatever else f made is disposed. ---- */

/* Functions of one tensor and of several, with the caller's context. They return NULL to fail. */
typedef tg_tensor *tg_unary_function(tg_tensor *x, void *context);
typedef tg_tensor *tg_function(tg_tensor *const *xs, void *context);

/* The gradient of f at x. Calls nest, to any order. */
TG_API tg_tensor *tg_grad(tg_tensor *(*f)(tg_tensor *), tg_tensor *x, tg_tensor *dy);

/* The same for an f with a context. Also gives f(x) through value, unless that is NULL. */
TG_API tg_tensor *tg_value_and_grad(tg_unary_function *f, void *context, tg_tensor *x, tg_tensor *dy,
                                    tg_tensor **value);

/* One gradient for each of count inputs. */
TG_API tg_status tg_grads(tg_function *f, void *context, tg_tensor *const *xs, int count, tg_tensor *dy,
                          tg_tensor **gradients);
TG_API tg_status tg_value_and_grads(tg_function *f, void *context, tg_tensor *const *xs, int count,
                                    tg_tensor *dy, tg_tensor **value, tg_tensor **gradients);

/* ---- On a tape ----
 * Between tg_tape_begin and the tape's end, the thread's differentiable ops are recorded; nothing has to be
 * marked first. Tapes nest: what an inner one records, its backward pass included, stays on the outer one.
 *
 * The tape holds values, not handles: a write gives a handle a new value, and an x means its current one. An
 * in-place activation is recorded, and a gradient through an assignment is refused. */

/* Begins a tape, which cannot fail, and ends one without taking gradients. */
TG_API void tg_tape_begin(void);
TG_API void tg_tape_end(void);

/* What is computed between these two is a constant to the open tapes. Pauses nest, and a tape begun during
 * one records for itself. */
TG_API void tg_tape_pause(void);
TG_API void tg_tape_resume(void);

/* Leaves the tape on and is recorded on it: can be repeated, and differentiated again. */
TG_API tg_status tg_gradients(tg_tensor *y, tg_tensor *dy, tg_tensor *const *xs, int count,
                              tg_tensor **gradients);

/* Ends the tape, even on failure, and frees what it saved as it goes. */
TG_API tg_status tg_backward(tg_tensor *y, tg_tensor *dy, tg_tensor *const *xs, int count,
                             tg_tensor **gradients);

/* What to give for an x that y does not depend on. */
typedef enum tg_unconnected {
    TG_UNCONNECTED_ERROR,
    TG_UNCONNECTED_ZEROS,
    TG_UNCONNECTED_NO_TENSOR /* its gradient is set to TG_NO_TENSOR */
} tg_unconnected;

/* tg_backward with that choice. */
TG_API tg_status tg_backward_with(tg_tensor *y, tg_tensor *dy, tg_tensor *const *xs, int count,
                                  tg_tensor **gradients, tg_unconnected unconnected);

/* ---- Stopping a gradient ---- */

/* A new handle on x's buffer, of any dtype, whose gradient is zeros. */
TG_API tg_tensor *tg_stop_gradient(tg_tensor *x);

/* The same, but a constant to every tape. What lies only behind it is unconnected, where tg_stop_gradient gives
 * zeros, on which weight decay and momentum still move a weight. */
TG_API tg_tensor *tg_detach(tg_tensor *x);

/* ---- Finding mistakes. See also tg_set_debug_numerics. ---- */

/* Writes the innermost tape as a Graphviz DOT graph. */
TG_API tg_status tg_tape_write_dot(FILE *stream);

/* The element at which the tape and finite differences disagree most. */
typedef struct tg_gradient_report {
    int order;       /* 1 or 2 */
    int input;       /* its index in xs */
    int64_t element; /* row-major; a complex element counts as two */
    double analytic, numeric;
    double error; /* |analytic - numeric| / max(1, |numeric|) */
} tg_gradient_report;

/* Compares the gradients of f, up to order 1 or 2, with central differences. f gets float64 or complex128
 * copies of the float or complex xs, and the others as they are; its result must be as wide. Fails with
 * TG_ERROR_GRADIENT, naming the worst element, if an error exceeds tolerance (1e-6 suits most functions).
 * report may be NULL. Keep xs away from kinks. */
TG_API tg_status tg_check_gradients(tg_function *f, void *context, tg_tensor *const *xs, int count, int order,
                                    double tolerance, tg_gradient_report *report);

TG_END_DECLARATIONS

#endif
