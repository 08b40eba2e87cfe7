/* Functions of one float32 tensor that between them use all that can be saved. */
#ifndef TAPEGRAD_TESTS_EXTRAS_ONNX_STEPS_H
#define TAPEGRAD_TESTS_EXTRAS_ONNX_STEPS_H

#include <tapegrad.h>

typedef tg_tensor *named_function(tg_tensor *x, const char *name);

struct step {
    const char *name;
    named_function *f;
    tg_dims shape;
    const char *needs; /* an operator that the file must have; or NULL */
};

extern const struct step steps[];
extern const int step_count;

named_function activation_and_slopes, convolutions;

/* A tg_step_function whose context is a step. */
tg_status run_step(tg_tensor *const *x, tg_tensor **y, void *step);

#endif
