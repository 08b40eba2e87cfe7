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

COLD tg_status tgi_fail_dy(const struct value *y, const tg_tensor *handle, const char *who);

static inline tg_status check_dy(const struct value *y, const tg_tensor *dy, const char *who)
{
    const struct slot *slot = live_slot(dy);
    bool fits = slot ? same_shape(&slot->value.shape, &y->shape) &&
                           (slot->value.dtype == y->dtype || slot->value.is_weak)
                     : dy == TG_NO_TENSOR;
    return fits ? TG_OK : tgi_fail_dy(y, dy, who);
}

/* Whether a checked dy can start a pass as it is; else seed_for makes one. */
static inline bool is_seed(const tg_tensor *dy) { return dy != TG_NO_TENSOR && !value_at(dy)->is_weak; }

static inline tg_tensor *seed_for(const struct value *y, tg_tensor *dy)
{
    return dy == TG_NO_TENSOR ? tg_ones(y->dtype, y->shape) : tg_cast(dy, y->dtype);
}

/* A dy, with a handle of the pass's own. From here on, the pass needs its y only to record its results. */
static inline tg_tensor *take_dy(struct thread *thread, const struct backward_request *request, int index)
{
    tg_tensor *y = request->ys[index], *dy = request->dys[index];
    bool is_ready = is_seed(dy);
    tg_tensor *made = is_ready ? NULL : seed_for(value_at(y), dy);
    /* y goes first, so that it leaves no entry in the scope. Its release callback may dispose dy. */
    if (request->disposes_y && uses_up_records(thread, request) && !thread->watcher) tgi_dispose(thread, y);
    return is_ready && value_of(dy, request->who, "dy") ? share_tensor(thread, dy, request->who) : made;
}

/* The records of a tape that has ended. */
struct left_records {
    struct thread *thread;
    size_t start;
};

static inline void drop_left_records(const struct left_records *left)
{
    drop_unowned_records(left->thread, left->start);
}

#endif
