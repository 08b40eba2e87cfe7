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

/* Its two halves. The first checks the xs and describes their present values, in `few` or else in memory for
 * tgi_free; it gives NULL on failure. The second takes that, NULL too, since it must end the tape anyway. */
enum { FEW_XS = 8 };
struct value *tgi_describe_xs(const struct backward_request *request, struct value few[FEW_XS]);
tg_status tgi_walk(struct thread *thread, const struct backward_request *request, const struct value *xs);

#endif
