/* Running the steps of a trace again as ops on tensors, where tapes and watchers see them. Every transform of a
 * trace is this, with another way of running a step. */
#ifndef TAPEGRAD_PROGRAM_TRACE_INTERPRETER_H
#define TAPEGRAD_PROGRAM_TRACE_INTERPRETER_H

#include "program/trace/trace.h"

struct interpreter;

/* Sets the results that are NULL, as tgi_run_all does. It may change the list of inputs, and overwrite the
 * first if `is_last_use`. */
typedef tg_status step_runner(struct interpreter *interpreter, const struct step *step, tg_tensor **inputs,
                              tg_tensor **results, bool is_last_use);

struct interpreter {
    const struct trace *trace;
    step_runner *run;
    tg_tensor **tensors; /* for each term. The caller's stay its own */
    bool keeps_all;      /* else each result is disposed after its last use */
};

/* Runs the op as it was run. */
step_runner tgi_run_step;

/* Makes the list of tensors, for tgi_free, with those of the inputs and the constants. */
tg_status tgi_begin_interpreting(struct interpreter *interpreter, tg_tensor *const *inputs, const char *who);

/* Runs the steps, and leaves the outputs' tensors in the current scope. */
tg_status tgi_interpret(struct interpreter *interpreter, const char *who);

/* Those two, for a `run` that needs no more. The outputs are handles of their own. */
tg_status tgi_evaluate_trace(struct interpreter *interpreter, tg_tensor *const *inputs, tg_tensor **outputs,
                             const char *who);

/* A step's formula, as a step_runner would run it. */
tg_status tgi_run_formula_of(const struct trace *trace, const struct step *step, tg_tensor *const *inputs,
                             tg_tensor **results);

#endif
