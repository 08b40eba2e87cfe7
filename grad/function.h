/* Calling a user's function of tensors. */
#ifndef TAPEGRAD_GRAD_FUNCTION_H
#define TAPEGRAD_GRAD_FUNCTION_H

#include "runtime/tensors/tensor.h"

/* Checks what a callback returned: a tensor, or NULL with the error set. `callback` is its argument's name. */
tg_tensor *tgi_checked_result(tg_tensor *result, const char *who, const char *callback);

/* Calls f behind a fence and in a scope of its own. The result has a handle of its own in the current scope. */
tg_tensor *tgi_call_function(struct thread *thread, tg_function *f, void *context, tg_tensor *const *xs,
                             const char *who);

/* A function of one tensor passes for one of several as tgi_call_unary, with this as its context. */
struct unary_call {
    tg_unary_function *f;
    void *context;
};
tg_function tgi_call_unary;

#endif
