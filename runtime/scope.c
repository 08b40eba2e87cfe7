#include "runtime/scope.h"

#include <limits.h>

#include "runtime/error.h"

/* Drops the entries of disposed and kept tensors first, so a long-lived scope does not grow for ever. */
tg_status tgi_make_room_in_scope(struct scope_state *scopes, const char *who)
{
    size_t count = 0;
    for (size_t i = 0; i < scopes->count; i++)
        if (scopes->ending || is_still_owned(scopes->owned[i].tensor))
            scopes->owned[count++] = scopes->owned[i];
    scopes->count = count;
    if (count + scopes->reserved < scopes->capacity / 2) return TG_OK;

    struct owned_tensor *owned =
        tgi_grow(scopes->owned, &scopes->capacity, count + scopes->reserved + 1, sizeof *owned, who);
    if (owned) scopes->owned = owned;
    return owned ? TG_OK : TG_ERROR_MEMORY;
}

static inline void set_in_scope(const tg_tensor *x, bool is_in_scope)
{
    atomic_store_explicit(&slot_at(x)->is_in_scope, is_in_scope, memory_order_relaxed);
}

void tgi_end_scope(struct thread *thread, tg_tensor *const *results, int count)
{
    struct scope_state *scopes = &thread->scopes;
    int depth = scopes->depth;
    if (thread->tape.depth > 0) thread->tape.hooks->end_since(thread, depth, INT_MAX);

    size_t kept = scopes->count;
    while (kept > 0 && scopes->owned[kept - 1].depth == depth) kept--;
    /* Nothing is cached across a disposal, because a wrapped buffer's release callback may use the library. */
    scopes->ending++;
    for (size_t i = kept; i < scopes->count; i++) {
        tg_tensor *x = scopes->owned[i].tensor;
        if (!is_still_owned(x)) continue;
        if (!contains(results, count, x))
            tgi_dispose(thread, x);
        else if (depth == 1)
            set_in_scope(x, false);
        else
            scopes->owned[kept++] = (struct owned_tensor){x, depth - 1};
    }
    scopes->ending--;
    scopes->count = kept;
    scopes->depth = depth - 1;
}

tg_status tgi_end_scope_with_all(struct thread *thread, tg_tensor **results, int count)
{
    bool has_failed = contains(results, count, NULL);
    tgi_end_scope(thread, results, has_failed ? 0 : count);
    return has_failed ? tgi_clear_results(results, count) : TG_OK;
}

void tgi_end_all_scopes(struct thread *thread)
{
    while (thread->scopes.depth > 0) tgi_end_scope(thread, NULL, 0);
    tgi_free(thread->scopes.owned);
}

void tgi_lower_fence(struct thread *thread, struct fence outer)
{
    struct scope_state *scopes = &thread->scopes;
    if (thread->tape.depth > thread->tape.floor)
        thread->tape.hooks->end_since(thread, INT_MAX, thread->tape.floor + 1);
    set_pauses(thread, thread->tape.pause_floor);
    /* Scopes left open merge into the caller's, so that the callback's result survives. */
    for (size_t i = scopes->count; i > 0 && scopes->owned[i - 1].depth > scopes->floor; i--)
        scopes->owned[i - 1].depth = scopes->floor;
    scopes->depth = scopes->floor;

    scopes->floor = outer.scope_floor;
    thread->tape.floor = outer.tape_floor;
    thread->tape.pause_floor = outer.pause_floor;
}

void tg_scope_begin(void) { begin_scope(tgi_thread()); }

static bool can_end_scope(const struct thread *thread, const char *who)
{
    if (thread->scopes.depth > thread->scopes.floor) return true;
    tg_fail(TG_ERROR_ARGUMENT, "%s: %s", who,
            thread->scopes.depth ? "a callback cannot end a scope that its caller began" : "no scope is open");
    return false;
}

void tg_scope_end(void)
{
    struct thread *thread = tgi_thread();
    if (can_end_scope(thread, __func__)) tgi_end_scope(thread, NULL, 0);
}

tg_tensor *tg_scope_return(tg_tensor *x)
{
    struct thread *thread = tgi_thread();
    if (!can_end_scope(thread, __func__)) return NULL;
    return end_scope_with(thread, value_of(x, __func__, "x") ? x : NULL);
}

tg_tensor *tg_keep(tg_tensor *x)
{
    if (!value_of(x, __func__, "x")) return NULL;
    set_in_scope(x, false);
    return x;
}
