/* Scopes. All of a thread's share one stack, whose entries carry their depth, so beginning one allocates
 * nothing. */
#ifndef TAPEGRAD_RUNTIME_TENSORS_SCOPE_H
#define TAPEGRAD_RUNTIME_TENSORS_SCOPE_H

#include "runtime/tensors/handle.h"

struct owned_tensor {
    tg_tensor *tensor;
    int depth;
    bool is_private; /* it was made for a tracer, so no other thread can have it */
    bool is_result;  /* only while its scope is ending */
};

static inline void own_tensor(struct scope_state *scopes, size_t place, struct slot *slot, tg_tensor *x,
                              int depth, bool is_private)
{
    struct owned_tensor *entry = &scopes->owned[place];
    entry->tensor = x, entry->depth = depth, entry->is_private = is_private, entry->is_result = false;
    atomic_store_explicit(&slot->place, (uint32_t)place, memory_order_relaxed);
}

COLD tg_status tgi_make_room_in_scope(struct scope_state *scopes, const char *who);

static inline bool has_room_in_scope(const struct scope_state *scopes)
{
    return LIKELY(scopes->count + scopes->reserved < scopes->capacity) || scopes->depth == 0;
}

/* For the tensor of an entry, which may have been disposed or kept since. */
static inline bool is_still_owned(const struct slot *slot, const tg_tensor *x)
{
    return LIKELY(is_slot_of(slot, x) && atomic_load_explicit(&slot->is_in_scope, memory_order_relaxed));
}

static inline bool is_newest_in_scope(const struct thread *thread, const tg_tensor *x)
{
    const struct scope_state *scopes = &thread->scopes;
    if (scopes->count == 0) return false;
    const struct owned_tensor *newest = &scopes->owned[scopes->count - 1];
    return newest->tensor == x && newest->depth == scopes->depth && is_still_owned(slot_at(x), x);
}

/* Whether a live handle belongs to one of the scopes inside that at `depth`. */
static inline bool is_owned_below(const struct thread *thread, const tg_tensor *x, int depth)
{
    const struct scope_state *scopes = &thread->scopes;
    size_t place = atomic_load_explicit(&slot_at(x)->place, memory_order_relaxed);
    return place < scopes->count && scopes->owned[place].tensor == x && scopes->owned[place].depth > depth &&
           is_still_owned(slot_at(x), x);
}

/* tg_keep for a tensor that is known to be live. */
static inline void take_out_of_scope(struct slot *slot)
{
    atomic_store_explicit(&slot->is_in_scope, false, memory_order_relaxed);
}

/* The library's own scopes. Those of the results that the scope owns pass to the next one out. */
static inline void begin_scope(struct thread *thread) { thread->scopes.depth++; }
void tgi_end_scope(struct thread *thread, tg_tensor *const *results, int count);
tg_tensor *tgi_end_scope_with(struct thread *thread, tg_tensor *result);

/* Ends the scope and hands out all of the results, or, if one is NULL, none: then all are set to NULL. */
tg_status tgi_end_scope_with_all(struct thread *thread, tg_tensor **results, int count);

void tgi_end_all_scopes(struct thread *thread);

static inline void set_pauses(struct thread *thread, int pauses)
{
    thread->tape.pauses = pauses;
    thread->tape.is_recording = thread->tape.depth > 0 && pauses == 0;
}

/* While this is more than it was, the tapes that were open then are paused. */
static inline int all_pauses(const struct thread *thread)
{
    return thread->tape.outer_pauses + thread->tape.pauses;
}

/* A scope of the library's, with what the thread was doing before it. If a C++ exception from a callback leaves
 * the block of a GUARDED one while the scope is open, the thread is put back as it was. */
struct guard {
    struct thread *thread;
    const char *who;
    struct watcher *watcher;
    struct tracer *tracer;
    size_t tape_length;
    int scope_depth, tape_depth, pauses, op_depth;
};

static inline struct guard begin_guard(struct thread *thread)
{
    return (struct guard){thread,
                          thread->who,
                          thread->watcher,
                          thread->tracer,
                          thread->tape.length,
                          thread->scopes.depth++,
                          thread->tape.depth,
                          thread->tape.pauses,
                          thread->op_depth};
}

/* Ends the scope, drops what was recorded in it, and restores the rest. */
void tgi_unwind(const struct guard *guard);

static inline void leave_guard(const struct guard *guard)
{
    if (guard->thread->scopes.depth > guard->scope_depth) tgi_unwind(guard);
}
#define GUARDED ON_EXIT(leave_guard) struct guard

/* Begins a scope in which ops are computed for real, and no tape or watcher sees them. */
struct guard tgi_begin_unseen(struct thread *thread);

/* Around a user's callback: it cannot end what is open now, what it leaves open is ended after it, and its
 * errors name what it calls. A FENCED one is lowered when its block is left. */
struct fence {
    struct thread *thread;
    int scope_floor, tape_floor, pause_floor;
    const char *who;
};
#define FENCED ON_EXIT(lower_fence) struct fence

static inline struct fence raise_fence(struct thread *thread)
{
    struct fence outer = {thread, thread->scopes.floor, thread->tape.floor, thread->tape.pause_floor,
                          thread->who};
    thread->who = NULL;
    thread->scopes.floor = thread->scopes.depth;
    thread->tape.floor = thread->tape.depth;
    thread->tape.pause_floor = thread->tape.pauses;
    return outer;
}

COLD void tgi_end_what_callback_left(struct thread *thread);

static inline void lower_fence(const struct fence *outer)
{
    struct thread *thread = outer->thread;
    if (thread->scopes.depth != thread->scopes.floor || thread->tape.depth != thread->tape.floor ||
        thread->tape.pauses != thread->tape.pause_floor)
        tgi_end_what_callback_left(thread);
    thread->scopes.floor = outer->scope_floor;
    thread->tape.floor = outer->tape_floor;
    thread->tape.pause_floor = outer->pause_floor;
    thread->who = outer->who;
}

#endif
