/* A user's function as data, for algorithms that call it many times, and for gradient rules, which run when its
 * context may be gone. */
#ifndef TAPEGRAD_PROGRAM_CONTROL_CLOSURE_H
#define TAPEGRAD_PROGRAM_CONTROL_CLOSURE_H

#include "program/trace/step_function.h"
#include "program/trace/trace.h"

struct closure {
    struct routine *routine; /* has one output, and changes no state */
    int argument_count;
    tg_tensor *const *taken; /* from outside: the routine's inputs after the arguments */
    const char *who;
};

/* Runs its steps as ops. The closure is the context. */
tg_function tgi_apply;

/* Which ops it runs must follow from the closure's routine, the inputs' dtypes and shapes, and the settings. */
struct algorithm {
    tg_tensor *(*run)(struct closure *f, tg_tensor *const *inputs, const void *settings);
    tg_tensor *const *inputs;
    int input_count;
    const void *settings; /* with no padding */
    size_t settings_size;
};

/* Traces a function of one output on arguments that are described as `like` are, and runs the algorithm on that
 * as one planned call. So the algorithm itself is traced only when the function is new. */
tg_tensor *tgi_run_algorithm(struct algorithm algorithm, struct step_function f, tg_tensor *const *like);

/* What defines a z: that `value` is zeros there. */
struct equation {
    tg_tensor *(*value)(struct closure *f, tg_tensor *z, tg_tensor *given);
    /* The u with (d value / d z)^T u = -dz. */
    tg_tensor *(*adjoint)(struct closure *f, tg_tensor *z, tg_tensor *dz, const tg_solver_options *options);
};

/* A z that has been found with the tape paused, now with the implicit function theorem's gradients by `given`
 * and by what f takes. f has one argument. */
tg_tensor *tgi_implicit(const struct equation *equation, struct closure *f, tg_tensor *z, tg_tensor *given,
                        const tg_solver_options *options);

#endif
