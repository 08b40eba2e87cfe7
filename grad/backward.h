/* The backward walk. */
#ifndef TAPEGRAD_GRAD_BACKWARD_H
#define TAPEGRAD_GRAD_BACKWARD_H

#include "grad/tape.h"

struct backward_request {
    const char *who;
    tg_tensor *y, *dy;
    tg_tensor *const *xs;
    int count;
    tg_tensor **gradients;
    tg_unconnected unconnected;
    bool ends_tape;
    bool disposes_y; /* as early as it can, so that its buffer can serve a gradient */
};

/* tg_gradients and tg_backward, with errors in the name of `who`. */
tg_status tgi_backward(struct thread *thread, const struct backward_request *request);

#endif
