/* What a backward pass is asked for, and the checks on that. */
#ifndef TAPEGRAD_GRAD_REQUEST_H
#define TAPEGRAD_GRAD_REQUEST_H

#include "grad/tape.h"

/* Takes the parts of an x's gradient that are a few of its rows, which the pass then leaves out of that
 * gradient. If nothing else is left, it is TG_NO_TENSOR. */
struct row_taker {
    /* Row i of dy belongs to row rows[i] of x number `index`. Both handles end with the pass, unless they are
     * kept. */
    tg_status (*take)(struct row_taker *taker, int index, tg_tensor *rows, tg_tensor *dy);
};

struct backward_request {
    const char *who;
    tg_tensor *y, *dy;
    tg_tensor *const *xs;
    int count;
    tg_tensor **gradients;
    tg_unconnected unconnected;
    bool ends_tape;
    bool disposes_y;             /* as early as it can, so that its buffer can serve a gradient */
    struct row_taker *row_taker; /* may be NULL */
};

/* Up to this many xs are described on the stack. */
enum { FEW_XS = 8 };

static inline const struct value *differentiable_value(const tg_tensor *x, const char *who,
                                                       const char *argument)
{
    const struct value *value = value_of(x, who, argument);
    if (!value || dtype_in(value->dtype, DIFFERENTIABLE_DTYPES)) return value;
    tgi_check_tensor_dtype(value->dtype, DIFFERENTIABLE_DTYPES, who, argument);
    return NULL;
}

/* Checks the xs and describes their present values, in `few` or else in memory for tgi_free. NULL on failure.
 */
struct value *tgi_describe_xs(const struct backward_request *request, struct value few[FEW_XS]);

/* Once the request's tape has been left. */
static inline bool uses_up_records(const struct thread *thread, const struct backward_request *request)
{
    return request->ends_tape && !thread->tape.is_recording;
}

/* dy, with a handle of the pass's own. From here on, the pass needs y only to record its results. */
static inline tg_tensor *take_dy(struct thread *thread, const struct backward_request *request)
{
    bool disposes_y = request->disposes_y && uses_up_records(thread, request) && !thread->watcher;
    if (request->dy != TG_NO_TENSOR && !value_at(request->dy)->is_weak) {
        /* y goes first, so that it leaves no entry in the scope. Its release callback may dispose dy. */
        if (disposes_y) tgi_dispose(thread, request->y);
        return value_of(request->dy, request->who, "dy") ? share_tensor(thread, request->dy, request->who)
                                                         : NULL;
    }
    const struct value *y = value_at(request->y);
    tg_tensor *made =
        request->dy == TG_NO_TENSOR ? tg_ones(y->dtype, y->shape) : tg_cast(request->dy, y->dtype);
    if (disposes_y) tgi_dispose(thread, request->y);
    return made;
}

#endif
