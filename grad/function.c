/* tg_grad and its longer forms. */
#include "grad/function.h"

#include "grad/backward.h"
#include "runtime/scope.h"

tg_tensor *tgi_checked_result(tg_tensor *result, const char *who, const char *callback)
{
    if (live_slot(result)) return result;
    if (!result && tg_error() != TG_OK) return NULL;
    return tgi_fail_null(TG_ERROR_ARGUMENT, "%s: '%s' must return a Tensor, but returned %s", who, callback,
                         result ? "one that is disposed, or never was one" : "NULL");
}

/* Also ends the scope that f is called in. */
static inline tg_tensor *call_and_end_scope(struct thread *thread, tg_function *f, void *context,
                                            tg_tensor *const *xs, const char *who)
{
    struct fence outer = raise_fence(thread);
    tg_tensor *y = f(xs, context);
    tgi_lower_fence(thread, outer);
    if (!is_newest_in_scope(thread, y))
        y = tgi_checked_result(y, who, "f") ? tgi_handle_to(thread, value_at(y), who) : NULL;
    return end_scope_with(thread, y);
}

tg_tensor *tgi_call_function(struct thread *thread, tg_function *f, void *context, tg_tensor *const *xs,
                             const char *who)
{
    begin_scope(thread);
    return call_and_end_scope(thread, f, context, xs, who);
}

/* A clone, so that nested calls on one tensor do not mix. x becomes its description. Only an outer tape needs
 * to see the op. */
static inline tg_tensor *clone_for_f(struct thread *thread, tg_tensor *handle, struct value *x, const char *who)
{
    tg_tensor *clone = thread->tape.is_recording ? tg_clone(handle) : tgi_handle_to(thread, x, who);
    if (!clone) return NULL;
    if (!thread->tape.is_recording) value_at(clone)->id = new_id(thread);
    x->id = value_at(clone)->id;
    return clone;
}

static inline tg_status differentiate(tg_function *f, void *context, struct backward_request *request,
                                      struct value *xs)
{
    struct thread *thread = tgi_thread();
    size_t tape_length = thread->tape.length;
    tg_tensor *few[FEW_XS];
    tg_tensor **clones =
        request->count <= FEW_XS ? few : tgi_alloc((size_t)request->count, sizeof(void *), request->who);
    int count = 0;
    begin_scope(thread);
    while (clones && count < request->count &&
           (clones[count] = clone_for_f(thread, request->xs[count], &xs[count], request->who)))
        count++;

    /* The tape outlives f's scope, so that the walk can free whatever f made as it goes. */
    tgi_begin_tape_in(thread, thread->scopes.depth - 1);
    request->y = count == request->count ? call_and_end_scope(thread, f, context, clones, request->who)
                                         : end_scope_with(thread, NULL);
    if (clones != few) tgi_free(clones);
    tg_status status = tgi_walk(thread, request, xs);
    if (status) forget_records_since(thread, tape_length);
    if (status || (request->disposes_y && thread->tape.is_recording)) tgi_dispose(thread, request->y);
    return status;
}

static tg_status value_and_grads(tg_function *f, void *context, tg_tensor *const *xs, int count, tg_tensor *dy,
                                 tg_tensor **value, tg_tensor **gradients, const char *who)
{
    struct backward_request request = {
        who, NULL, dy, xs, count, gradients, .ends_tape = true, .disposes_y = !value};
    struct value few[FEW_XS];
    struct value *described = f ? tgi_describe_xs(&request, few) : NULL;
    if (!f) tgi_fail_missing(who, "f");
    bool has_failed = !described || (dy != TG_NO_TENSOR && !value_of(dy, who, "dy")) ||
                      differentiate(f, context, &request, described);
    if (described != few) tgi_free(described);
    if (value) *value = has_failed ? NULL : request.y;
    return has_failed ? tgi_clear_results(gradients, count) : TG_OK;
}

tg_status tg_grads(tg_function *f, void *context, tg_tensor *const *xs, int count, tg_tensor *dy,
                   tg_tensor **gradients)
{
    return value_and_grads(f, context, xs, count, dy, NULL, gradients, __func__);
}

tg_status tg_value_and_grads(tg_function *f, void *context, tg_tensor *const *xs, int count, tg_tensor *dy,
                             tg_tensor **value, tg_tensor **gradients)
{
    return value_and_grads(f, context, xs, count, dy, value, gradients, __func__);
}

/* A function of one tensor, with or without a context. */
struct unary {
    tg_tensor *(*plain)(tg_tensor *x);
    tg_tensor *(*with_context)(tg_tensor *x, void *context);
    void *context;
};

static tg_tensor *call_unary(tg_tensor *const *xs, void *context)
{
    const struct unary *f = context;
    return f->plain ? f->plain(xs[0]) : f->with_context(xs[0], f->context);
}

tg_tensor *tg_grad(tg_tensor *(*f)(tg_tensor *), tg_tensor *x, tg_tensor *dy)
{
    tg_tensor *gradient = NULL;
    value_and_grads(f ? call_unary : NULL, &(struct unary){.plain = f}, &x, 1, dy, NULL, &gradient, __func__);
    return gradient;
}

tg_tensor *tg_value_and_grad(tg_tensor *(*f)(tg_tensor *x, void *context), void *context, tg_tensor *x,
                             tg_tensor *dy, tg_tensor **value)
{
    tg_tensor *gradient = NULL;
    value_and_grads(f ? call_unary : NULL, &(struct unary){NULL, f, context}, &x, 1, dy, value, &gradient,
                    __func__);
    return gradient;
}
