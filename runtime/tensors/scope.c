#include "runtime/tensors/scope.h"

#include <limits.h>

#include "runtime/platform/error.h"
#include "runtime/tensors/slots.h"
#include "runtime/tensors/watcher.h"

/* A short handle can come back, and then belongs to another entry than the one that it was disposed from. */
static inline bool is_owned_at(const struct slot *slot, const tg_tensor *x, size_t place)
{
    return is_still_owned(slot, x) &&
           (HAS_WIDE_POINTERS || atomic_load_explicit(&slot->place, memory_order_relaxed) == place);
}

/* Those of disposed and kept tensors, so that a long-lived scope does not grow for ever. */
static void drop_dead_entries(struct scope_state *scopes)
{
    size_t count = 0;
    for (size_t i = 0; i < scopes->count; i++) {
        tg_tensor *x = scopes->owned[i].tensor;
        if (is_owned_at(slot_at(x), x, i))
            own_tensor(scopes, count++, slot_at(x), x, scopes->owned[i].depth, false);
    }
    scopes->count = count;
}

tg_status tgi_make_room_in_scope(struct scope_state *scopes, const char *who)
{
    if (!scopes->ending) drop_dead_entries(scopes);
    size_t count = scopes->count;
    if (count + scopes->reserved < scopes->capacity / 2) return TG_OK;

    struct owned_tensor *owned =
        tgi_grow(scopes->owned, &scopes->capacity, count + scopes->reserved + 1, sizeof *owned, who);
    if (owned) scopes->owned = owned;
    return owned ? TG_OK : TG_ERROR_MEMORY;
}

/* Of those that the entries from `first` on own. */
ALWAYS_INLINE void mark_results(struct scope_state *scopes, size_t first, tg_tensor *const *results, int count)
{
    for (int i = 0; i < count; i++) {
        const struct slot *slot = live_slot(results[i]);
        size_t place = slot ? atomic_load_explicit(&slot->place, memory_order_relaxed) : SIZE_MAX;
        if (place >= first && place < scopes->count && scopes->owned[place].tensor == results[i])
            scopes->owned[place].is_result = true;
    }
}

/* The latest of a scope's tensors, as long as they are a tracer's and only described. */
HOT NEVER_INLINE static void drop_described(struct thread *thread)
{
    struct scope_state *scopes = &thread->scopes;
    struct slot *free_slots = thread->free_slots;
    const struct owned_tensor *first = scopes->owned, *top = first + scopes->count;
    for (int depth = scopes->depth; top > first && top[-1].is_private && top[-1].depth == depth; top--) {
        const tg_tensor *x = top[-1].tensor;
        struct slot *slot = slot_at(x);
        if (!is_owned_at(slot, x, (size_t)(top - 1 - first)) ||
            RARELY(slot->value.buffer || is_last_generation(x)))
            break;
        atomic_store_explicit(&slot->handle, flipped(next_generation(x)), memory_order_relaxed);
        slot->next_free = free_slots, free_slots = slot;
    }
    int count = (int)(first + scopes->count - top);
    scopes->count -= (size_t)count;
    add_to_own_count(&thread->part, -count);
    thread->free_slots = free_slots;
    count_free_slots(thread, count);
}

ALWAYS_INLINE void end_scope(struct thread *thread, tg_tensor *const *results, int count)
{
    struct scope_state *scopes = &thread->scopes;
    int depth = scopes->depth;
    if (RARELY(thread->tape.scope_depth >= depth)) thread->tape.hooks->end_since(thread, depth, INT_MAX);

    if (count == 0 && thread->tracer && scopes->count > 0 && !scopes->ending) drop_described(thread);
    size_t kept = scopes->count;
    while (kept > 0 && scopes->owned[kept - 1].depth == depth) kept--;
    mark_results(scopes, kept, results, count);
    /* Nothing is cached across a disposal, because a wrapped buffer's release callback may use the library. */
    scopes->ending++;
    for (size_t i = kept; i < scopes->count; i++) {
        tg_tensor *x = scopes->owned[i].tensor;
        struct slot *slot = slot_at(x);
        if (!is_owned_at(slot, x, i)) continue;
        if (!scopes->owned[i].is_result)
            vacate_slot(thread, slot, x);
        else if (depth == 1)
            take_out_of_scope(slot);
        else
            own_tensor(scopes, kept++, slot, x, depth - 1, false);
    }
    scopes->ending--;
    scopes->count = kept;
    scopes->depth = depth - 1;
}

HOT void tgi_end_scope(struct thread *thread, tg_tensor *const *results, int count)
{
    end_scope(thread, results, count);
}

tg_tensor *tgi_end_scope_with(struct thread *thread, tg_tensor *result)
{
    end_scope(thread, &result, 1);
    return result;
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

HOT void tgi_unwind(const struct guard *guard)
{
    struct thread *thread = guard->thread;
    if (thread->tape.depth > guard->tape_depth)
        thread->tape.hooks->end_since(thread, INT_MAX, guard->tape_depth + 1);
    while (thread->scopes.depth > guard->scope_depth) tgi_end_scope(thread, NULL, 0);
    forget_records_since(thread, guard->tape_length);
    set_pauses(thread, guard->pauses);
    thread->who = guard->who;
    thread->watcher = guard->watcher;
    thread->tracer = guard->tracer;
    thread->op_depth = guard->op_depth;
}

struct guard tgi_begin_unseen(struct thread *thread)
{
    struct guard guard = begin_guard(thread);
    thread->watcher = NULL;
    thread->tracer = NULL;
    set_pauses(thread, thread->tape.pauses + 1);
    return guard;
}

void tgi_end_what_callback_left(struct thread *thread)
{
    struct scope_state *scopes = &thread->scopes;
    if (thread->tape.depth > thread->tape.floor)
        thread->tape.hooks->end_since(thread, INT_MAX, thread->tape.floor + 1);
    set_pauses(thread, thread->tape.pause_floor);
    /* Scopes left open merge into the caller's, so that the callback's result survives. */
    for (size_t i = scopes->count; i > 0 && scopes->owned[i - 1].depth > scopes->floor; i--)
        scopes->owned[i - 1].depth = scopes->floor;
    scopes->depth = scopes->floor;
}

HOT void tg_scope_begin(void) { begin_scope(own_thread()); }

static bool can_end_scope(const struct thread *thread, const char *who)
{
    if (thread->scopes.depth > thread->scopes.floor) return true;
    tg_fail(TG_ERROR_ARGUMENT, "%s: %s", who,
            thread->scopes.depth ? "a callback cannot end a scope that its caller began" : "no scope is open");
    return false;
}

HOT void tg_scope_end(void)
{
    struct thread *thread = own_thread();
    if (can_end_scope(thread, __func__)) tgi_end_scope(thread, NULL, 0);
}

tg_tensor *tg_scope_return(tg_tensor *x)
{
    struct thread *thread = tgi_thread();
    if (!can_end_scope(thread, __func__)) return NULL;
    return tgi_end_scope_with(thread, value_of(x, __func__, "x") ? x : NULL);
}

tg_status tg_scope_return_all(tg_tensor **xs, int count)
{
    struct thread *thread = tgi_thread();
    if (!can_end_scope(thread, __func__)) return tgi_clear_results(xs, count);
    bool are_tensors = tgi_is_array(xs, count, __func__, "xs");
    for (int i = 0; are_tensors && i < count; i++) are_tensors = value_of(xs[i], __func__, "xs") != NULL;
    tgi_end_scope(thread, xs, are_tensors ? count : 0);
    return are_tensors ? TG_OK : tgi_clear_results(xs, count);
}

tg_tensor *tg_keep(tg_tensor *x)
{
    if (!value_of(x, __func__, "x") || check_not_captured(__func__)) return NULL;
    take_out_of_scope(slot_at(x));
    /* A tracer that allows this has given it its elements. */
    if (value_at(x)->id >= FIRST_DESCRIBED_ID && !slot_at(x)->is_variable)
        value_at(x)->id = new_id(tgi_thread());
    return x;
}

/* ---- Counted handles. They have no place in a scope, so that holds this bit and their count. ---- */

#define COUNTED (UINT32_C(1) << 31)

static bool is_newest_alive(const struct scope_state *scopes, const tg_tensor *x)
{
    for (size_t i = scopes->count; i-- > 0 && scopes->owned[i].depth == scopes->depth;) {
        const tg_tensor *newer = scopes->owned[i].tensor;
        if (is_still_owned(slot_at(newer), newer)) return newer == x;
    }
    return scopes->depth == 0;
}

bool tg_retain(tg_tensor *x, tg_claim claim)
{
    struct slot *slot = live_slot(x);
    if (!slot) return false;
    if (slot->place & COUNTED) return slot->place++;
    struct thread *thread = tgi_thread();
    bool is_claimed = claim == TG_CLAIM_IF_NEW ? !slot->is_variable && is_newest_alive(&thread->scopes, x)
                                               : claim == TG_CLAIM_ALWAYS;
    if (!is_claimed || (thread->tracer && slot->is_in_scope)) return false;
    take_out_of_scope(slot);
    atomic_store_explicit(&slot->place, COUNTED + 1, memory_order_relaxed);
    return true;
}

void tg_release(tg_tensor *x)
{
    struct slot *slot = live_slot(x);
    if (slot && (slot->place & COUNTED) && --slot->place == COUNTED) tg_dispose(x);
}
