/* tg_grad and its longer forms. */
#include "grad/function.h"

#include "grad/backward.h"
#include "grad/chain.h"

tg_tensor *tgi_checked_result(tg_tensor *result, const char *who, const char *callback)
{
    if (live_slot(result)) return result;
    if (!result && tg_error() != TG_OK) return NULL;
    return tgi_fail_null(TG_ERROR_ARGUMENT, "%s: '%s' must return a Tensor, but returned %s", who, callback,
                         result ? "one that is disposed, or never was one" : "NULL");
}

ALWAYS_INLINE tg_tensor *call_fenced(struct thread *thread, tg_function *f, void *context, tg_tensor *const *xs)
{
    FENCED fence = raise_fence(thread);
    return f(xs, context);
}

/* The result is the scope's own. */
ALWAYS_INLINE tg_tensor *call_in_scope(struct thread *thread, tg_function *f, void *context,
                                       tg_tensor *const *xs, const char *who)
{
    tg_tensor *y = call_fenced(thread, f, context, xs);
    if (LIKELY(is_newest_in_scope(thread, y))) return y;
    return tgi_checked_result(y, who, "f") ? share_tensor(thread, y, who) : NULL;
}

tg_tensor *tgi_call_function(struct thread *thread, tg_function *f, void *context, tg_tensor *const *xs,
                             const char *who)
{
    GUARDED guard = begin_guard(thread);
    return tgi_end_scope_with(thread, call_in_scope(thread, f, context, xs, who));
}

/* A clone, so that nested calls on one tensor do not mix. x becomes its description. Only an outer tape or a
 * watcher needs to see the op. */
ALWAYS_INLINE tg_tensor *clone_for_f(struct thread *thread, tg_tensor *handle, struct value *x, const char *who)
{
    bool is_seen = thread->tape.is_recording || thread->watcher;
    tg_tensor *clone = is_seen ? tg_clone(handle) : tgi_handle_to(thread, value_at(handle), who);
    if (!clone) return NULL;
    struct value *cloned = value_at(clone);
    x->id = cloned->id = is_seen ? cloned->id : new_id(thread);
    return clone;
}

/* The tape outlives the scope, so an exception may find it alone still open. */
static inline void leave_with_tape(const struct guard *guard)
{
    if (guard->thread->tape.depth > guard->tape_depth)
        tgi_unwind(guard);
    else
        leave_guard(guard);
}

/* For checked and described xs, with room for as many clones. */
ALWAYS_INLINE tg_status differentiate(tg_function *f, void *context, const struct backward_request *request,
                                      struct value *xs, tg_tensor **clones, int count, tg_tensor **y)
{
    const char *who = request->who;
    if (*request->dys != TG_NO_TENSOR && !optional_value_of(*request->dys, who, "dy")) return tg_error();
    struct thread *thread = tgi_thread();
    int cloned = 0;
    ON_EXIT(leave_with_tape) struct guard guard = begin_guard(thread);
    while (cloned < count && (clones[cloned] = clone_for_f(thread, request->xs[cloned], &xs[cloned], who)))
        cloned++;

    /* The tape outlives f's scope, so that the walk can free whatever f made as it goes. */
    begin_tape(thread, thread->scopes.depth - 1);
    *y = cloned == count ? call_in_scope(thread, f, context, clones, who) : NULL;
    if (count == 1 && *y && thread->tape.depth == 1 &&
        is_chain(thread, guard.tape_length, xs->id, value_at(*y)->id)) {
        size_t start = leave_tape(thread);
        tgi_end_scope(thread, y, !request->disposes_y);
        if ((*request->gradients = tgi_walk_chain(thread, start, *request->dys, who))) return TG_OK;
        return tgi_dispose(thread, *y), tg_error();
    }
    tgi_end_scope_with(thread, *y);
    tg_status status = tgi_backward_to(thread, request, xs);
    if (status) forget_records_since(thread, guard.tape_length);
    if (status || (request->disposes_y && (thread->tape.is_recording || thread->watcher)))
        tgi_dispose(thread, *y);
    return status;
}

static tg_status value_and_grads(tg_function *f, void *context, tg_tensor *const *xs, int count, tg_tensor *dy,
                                 tg_tensor **value, tg_tensor **gradients, const char *who)
{
    tg_tensor *y = NULL;
    struct backward_request request = {
        who, &y, &dy, 1, xs, count, gradients, .ends_tape = true, .disposes_y = !value};
    struct value few[FEW_XS];
    struct value *described = f ? tgi_describe_xs(&request, few) : NULL;
    SCOPED struct value *many = described == few ? NULL : described;
    if (!f) tgi_fail_missing(who, "f");
    SCOPED tg_tensor **clones = described ? tgi_alloc((size_t)count, sizeof(void *), who) : NULL;
    bool has_failed = !clones || differentiate(f, context, &request, described, clones, count, &y);
    if (value) *value = has_failed ? NULL : y;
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

/* The same for one x, compiled without the loops and arrays. */
ALWAYS_INLINE tg_tensor *value_and_grad(tg_function *f, void *context, tg_tensor *x, tg_tensor *dy,
                                        tg_tensor **value, const char *who)
{
    tg_tensor *gradient = NULL, *clone = NULL, *y = NULL;
    struct backward_request request = {
        who, &y, &dy, 1, &x, 1, &gradient, .ends_tape = true, .disposes_y = !value};
    if (value) *value = NULL;
    if (!f) tgi_fail_missing(who, "f");
    const struct value *given = f ? differentiable_value(x, who, "x") : NULL;
    if (!given) return NULL;
    struct value described = *given;
    if (differentiate(f, context, &request, &described, &clone, 1, &y)) return NULL;
    if (value) *value = y;
    return gradient;
}

typedef tg_tensor *plain_function(tg_tensor *x);

static tg_tensor *call_plain(tg_tensor *const *xs, void *f) { return (*(plain_function **)f)(xs[0]); }

HOT tg_tensor *tg_grad(tg_tensor *(*f)(tg_tensor *), tg_tensor *x, tg_tensor *dy)
{
    return value_and_grad(f ? call_plain : NULL, &f, x, dy, NULL, __func__);
}

tg_tensor *tgi_call_unary(tg_tensor *const *xs, void *call)
{
    const struct unary_call *unary = call;
    return unary->f(xs[0], unary->context);
}

tg_tensor *tg_value_and_grad(tg_unary_function *f, void *context, tg_tensor *x, tg_tensor *dy,
                             tg_tensor **value)
{
    return value_and_grad(f ? tgi_call_unary : NULL, &(struct unary_call){f, context}, x, dy, value, __func__);
}
