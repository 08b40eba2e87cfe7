#include "grad/backward.h"

#include "grad/chain.h"
#include "grad/walk.h"

static tg_status check_dy(const struct value *y, const tg_tensor *handle, const char *who)
{
    const struct value *dy = optional_value_of(handle, who, "dy");
    if (!dy) return tg_error();
    if (!same_shape(&dy->shape, &y->shape))
        return tg_fail(TG_ERROR_SHAPE, "%s: the shape of dy, %s, must match the shape of y, %s", who,
                       DIMS_TEXT(&dy->shape), DIMS_TEXT(&y->shape));
    if (dy->dtype != y->dtype && !dy->is_weak)
        return tg_fail(TG_ERROR_DTYPE, "%s: dy must have '%s' dtype, as y has, but has '%s'", who,
                       tg_dtype_name(y->dtype), tg_dtype_name(dy->dtype));
    return TG_OK;
}

static inline tg_status find_gradients(struct thread *thread, const struct backward_request *request,
                                       const struct value *xs, uint64_t y_id, size_t start)
{
    if (request->count > 1 || !request->ends_tape || thread->watcher || !can_use_gradient_kernels(thread) ||
        !is_chain(thread, start, xs->id, y_id))
        return tgi_walk_graph(thread, request, xs, start);

    tg_tensor *gradient = *request->gradients = take_dy(thread, request);
    if (gradient && tgi_walk_chain(thread, start, value_at(gradient)) == TG_OK) return TG_OK;
    tgi_dispose(thread, gradient);
    return tg_error();
}

tg_status tgi_backward_to(struct thread *thread, const struct backward_request *request, const struct value *xs)
{
    const char *who = request->who;
    const struct value *y = xs ? differentiable_value(request->y, who, "y") : NULL;
    bool has_failed = !y || (request->dy != TG_NO_TENSOR && check_dy(y, request->dy, who)) ||
                      check_tape(thread, request->ends_tape, who);
    bool leaves_tape = request->ends_tape && thread->tape.depth > thread->tape.floor;
    size_t start = leaves_tape ? leave_tape(thread) : thread->tape.start;
    has_failed = has_failed || find_gradients(thread, request, xs, y->id, start);
    if (leaves_tape) drop_unowned_records(thread, start);
    return has_failed ? tgi_clear_results(request->gradients, request->count) : TG_OK;
}

tg_status tgi_backward(struct thread *thread, const struct backward_request *request)
{
    struct value few[FEW_XS];
    struct value *xs = value_of(request->y, request->who, "y") ? tgi_describe_xs(request, few) : NULL;
    tg_status status = tgi_backward_to(thread, request, xs);
    if (xs != few) tgi_free(xs);
    return status;
}

tg_status tg_gradients(tg_tensor *y, tg_tensor *dy, tg_tensor *const *xs, int count, tg_tensor **gradients)
{
    return tgi_backward(tgi_thread(),
                        &(struct backward_request){__func__, y, dy, xs, count, gradients, .ends_tape = false});
}

tg_status tg_backward(tg_tensor *y, tg_tensor *dy, tg_tensor *const *xs, int count, tg_tensor **gradients)
{
    return tgi_backward(tgi_thread(),
                        &(struct backward_request){__func__, y, dy, xs, count, gradients, .ends_tape = true});
}

tg_status tg_backward_with(tg_tensor *y, tg_tensor *dy, tg_tensor *const *xs, int count, tg_tensor **gradients,
                           tg_unconnected unconnected)
{
    return tgi_backward(tgi_thread(), &(struct backward_request){__func__, y, dy, xs, count, gradients,
                                                                 unconnected, .ends_tape = true});
}
