/* Running a user's forward function as one op, whose gradient is their backward function. */
#ifndef TAPEGRAD_GRAD_CUSTOM_H
#define TAPEGRAD_GRAD_CUSTOM_H

#include "runtime/op/op.h"

struct custom {
    tg_forward_function *forward;
    tg_backward_function *backward;
    void *context;
    int input_count, saved_count, attr_count;
    tg_attr attrs[MOST_ATTRS];
};

tg_tensor *tgi_run_custom(const struct custom *custom, tg_tensor *const *inputs, const char *who);

/* What the tape has of it. Its rule calls the backward function. */
extern const struct op tgi_custom_op;

#endif
