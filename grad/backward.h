/* A backward pass: checks what is asked, ends the tape, and chooses a walk. */
#ifndef TAPEGRAD_GRAD_BACKWARD_H
#define TAPEGRAD_GRAD_BACKWARD_H

#include "grad/request.h"

/* tg_gradients and tg_backward, with errors in the name of `who`. */
tg_status tgi_backward(struct thread *thread, const struct backward_request *request);

/* The same for xs that are described already. Takes NULL for those too, since it must end the tape anyway. */
tg_status tgi_backward_to(struct thread *thread, const struct backward_request *request,
                          const struct value *xs);

#endif
