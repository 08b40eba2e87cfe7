/* What a backward pass is asked for, and the checks on that. */
#ifndef TAPEGRAD_GRAD_REQUEST_H
#define TAPEGRAD_GRAD_REQUEST_H

#include "grad/tape.h"
#include "runtime/tensors/slots.h"

struct backward_request {
    const char *who;
    tg_tensor *const *ys, *const *dys; /* a dy that is TG_NO_TENSOR is ones */
    int y_count;
    tg_tensor *const *xs;
    int count;
    tg_tensor **gradients;
    tg_unconnected unconnected;
    bool ends_tape;
    bool disposes_y; /* as early as it can, so that its buffer can serve a gradient */
    bool is_in_rule; /* its gradients go on to another pass, so they need no ids of their own */
    /* A gradient may be only the few rows of its x that are not zeros, summed and in float32 at least. The
     * gradients are then followed by as many lists of those rows: int64, with -1 for none, or TG_NO_TENSOR
     * where the gradient is whole. */
    bool takes_rows;
};

static inline int results_of(const struct backward_request *request)
{
    return request->takes_rows ? 2 * request->count : request->count;
}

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

/* A dy, with a handle of the pass's own. From here on, the pass needs its y only to record its results. A pass
 * that no watcher sees, and whose first kernel is all that reads dy, may borrow the elements. */
ALWAYS_INLINE tg_tensor *take_dy(struct thread *thread, const struct backward_request *request, int index,
                                 bool borrows)
{
    tg_tensor *y = request->ys[index], *dy = request->dys[index];
    bool disposes_y = request->disposes_y && uses_up_records(thread, request) && !thread->watcher;
    if (dy != TG_NO_TENSOR && !value_at(dy)->is_weak) {
        /* y goes first, so that it leaves no entry in the scope. Its release callback may dispose dy. */
        if (disposes_y) tgi_dispose(thread, y);
        if (!value_of(dy, request->who, "dy")) return NULL;
        struct slot *slot = borrows ? reserve_slot(thread, request->who) : NULL;
        if (!slot) return borrows ? NULL : share_tensor(thread, dy, request->who);
        slot->value = *value_at(dy), slot->value.buffer = NULL;
        return publish_slot(thread, slot);
    }
    const struct value *value = value_at(y);
    tg_tensor *made = dy == TG_NO_TENSOR ? tg_ones(value->dtype, value->shape) : tg_cast(dy, value->dtype);
    if (disposes_y) tgi_dispose(thread, y);
    return made;
}

#endif
