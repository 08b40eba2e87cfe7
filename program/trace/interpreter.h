/* Running the ops of a trace again on tensors, where tapes and watchers see them. */
#ifndef TAPEGRAD_PROGRAM_TRACE_INTERPRETER_H
#define TAPEGRAD_PROGRAM_TRACE_INTERPRETER_H

#include "program/trace/trace.h"

struct interpreter {
    const struct trace *trace; /* of ops alone */
    /* For each term. The caller fills those that no step computes, and they stay its own. */
    tg_tensor **tensors;
    /* Gives the step's result. It may change the list of inputs, and overwrite the first if `is_last_use`. */
    tg_tensor *(*run)(struct interpreter *interpreter, const struct step *step, tg_tensor **inputs,
                      bool is_last_use);
};

/* Runs the op as it was run. */
tg_tensor *tgi_run_step(struct interpreter *interpreter, const struct step *step, tg_tensor **inputs,
                        bool is_last_use);

/* Leaves the outputs' tensors in the current scope, and disposes each other result after its last use. */
tg_status tgi_interpret(struct interpreter *interpreter, const char *who);

#endif
