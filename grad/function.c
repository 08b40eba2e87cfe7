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

tg_tensor *tgi_call_function(struct thread *thread, tg_function *f, void *context, tg_tensor *const *xs,
                             const char *who)
{
    begin_scope(thread);
    struct fence outer = raise_fence(thread);
    tg_tensor *y = f(xs, context);
    tgi_lower_fence(thread, outer);
    y = tgi_checked_result(y, who, "f");
    if (y && !is_newest_in_scope(thread, y)) y = tgi_handle_to(thread, value_at(y), who);
    return end_scope_with(thread, y);
}

/* f gets clones, so that nested calls on one tensor do not mix, and handles apart from the walk's, so that it
 * may dispose or overwrite them. `clones` has room for both. */
static tg_status differentiate(struct thread *thread, tg_function *f, void *context,
                               struct backward_request request, tg_tensor **clones, tg_tensor **value)
{
    tg_tensor **arguments = clones + request.count;
    for (int i = 0; i < request.count; i++) {
        const struct value *x = value_of(request.xs[i], request.who, "x");
        if (!x || (!dtype_in(x->dtype, DIFFERENTIABLE_DTYPES) &&
                   tgi_check_tensor_dtype(x->dtype, DIFFERENTIABLE_DTYPES, request.who, "x")))
            return thread->error;
        clones[i] = tg_clone(request.xs[i]);
        if (!clones[i] || !(arguments[i] = tgi_handle_to(thread, value_at(clones[i]), request.who)))
            return thread->error;
    }
    if (request.dy != TG_NO_TENSOR && !value_of(request.dy, request.who, "dy")) return thread->error;

    tgi_begin_tape(thread);
    request.xs = clones;
    request.y = tgi_call_function(thread, f, context, arguments, request.who);
    request.disposes_y = !value;
    if (value) *value = request.y;
    return tgi_backward(thread, &request);
}

static tg_status value_and_grads(tg_function *f, void *context, tg_tensor *const *xs, int count, tg_tensor *dy,
                                 tg_tensor **value, tg_tensor **gradients, const char *who)
{
    if (value) *value = NULL;
    if (!f || count < 1 || !is_given(xs, who, "xs") || !is_given(gradients, who, "gradients")) {
        if (!f) tgi_fail_missing(who, "f");
        if (count < 1) tg_fail(TG_ERROR_ARGUMENT, "%s: 'count' must be at least 1, but got %d", who, count);
        return tgi_clear_results(gradients, count);
    }
    tg_tensor *few[8];
    tg_tensor **handles = count <= COUNT(few) / 2 ? few : tgi_alloc(2 * (size_t)count, sizeof(void *), who);
    if (!handles) return tgi_clear_results(gradients, count);

    struct thread *thread = tgi_thread();
    size_t tape_length = thread->tape.length;
    begin_scope(thread);
    struct backward_request request = {who, NULL, dy, xs, count, gradients, .ends_tape = true};
    tg_status status = differentiate(thread, f, context, request, handles, value);

    int result_count = 0;
    for (int i = 0; status == TG_OK && i < count; i++) handles[result_count++] = gradients[i];
    if (status == TG_OK && value) handles[result_count++] = *value;
    tgi_end_scope(thread, handles, result_count);
    if (handles != few) tgi_free(handles);
    if (status == TG_OK) return TG_OK;
    forget_records_since(thread, tape_length);
    if (value) *value = NULL;
    return tgi_clear_results(gradients, count);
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
