/* Calling a user's function that has several results. */
#ifndef TAPEGRAD_PROGRAM_TRACE_STEP_FUNCTION_H
#define TAPEGRAD_PROGRAM_TRACE_STEP_FUNCTION_H

#include "runtime/tensors/tensor.h"

struct step_function {
    tg_step_function *f;
    void *context;
    int input_count, output_count;
    const char *who;
};

/* Fails unless each is a live tensor or TG_NO_TENSOR. */
tg_status tgi_check_step_inputs(const struct step_function *function, tg_tensor *const *inputs,
                                tg_tensor **outputs);

/* Calls it behind a fence and in a scope of its own. The outputs are new tensors in the current scope, or all
 * NULL. Their array is not the inputs'. */
tg_status tgi_call_step(const struct step_function *function, tg_tensor *const *inputs, tg_tensor **outputs);

#endif
