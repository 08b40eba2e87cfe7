/* Calling a user's function that has several results. */
#ifndef TAPEGRAD_PROGRAM_TRACE_STEP_FUNCTION_H
#define TAPEGRAD_PROGRAM_TRACE_STEP_FUNCTION_H

#include "runtime/tensors/tensor.h"

struct step_function {
    tg_step_function *f;
    void *context;
    int input_count, output_count;
    const char *who, *name; /* of the argument, unless that is f */
};

/* Fails unless each is a live tensor or TG_NO_TENSOR. */
tg_status tgi_check_step_inputs(const struct step_function *function, tg_tensor *const *inputs,
                                tg_tensor **outputs);

/* Calls it behind a fence, with no error pending, and checks what it gives. */
tg_status tgi_call_fenced(const struct step_function *function, tg_tensor *const *inputs, tg_tensor **outputs);

/* The same in a scope of its own. The outputs are new tensors in the current scope, or all
 * NULL. Their array is not the inputs'. */
tg_status tgi_call_step(const struct step_function *function, tg_tensor *const *inputs, tg_tensor **outputs);

/* A function that returns its result passes for one with an output as tgi_call_for_one, with this as its
 * context. */
struct one_output {
    tg_function *f;
    void *context;
    const char *who;
};
tg_step_function tgi_call_for_one;

#endif
