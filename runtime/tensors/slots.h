/* The life of a slot, for the code that makes tensors and ends scopes. */
#ifndef TAPEGRAD_RUNTIME_TENSORS_SLOTS_H
#define TAPEGRAD_RUNTIME_TENSORS_SLOTS_H

#include "runtime/tensors/scope.h"

/* No 64-bit address has this bit, so no real pointer passes for a handle. */
#define HANDLE_BIT (UINTPTR_MAX / 2 + 1)

enum { SLOT_BATCH = 256 };

static inline uintptr_t flipped(uintptr_t handle) { return handle ^ 1; }
static inline uintptr_t next_generation(const tg_tensor *x) { return (uintptr_t)x + (1U << INDEX_BITS); }
static inline bool is_last_generation(const tg_tensor *x) { return !(next_generation(x) & HANDLE_BIT); }

/* Leaves the thread a free slot, and room for it in the current scope. */
COLD tg_status tgi_find_room_for_slot(struct thread *thread, const char *who);

/* Passes some of the thread's free slots to the process. */
COLD void tgi_return_slots(struct thread *thread, int count);

/* A slot that has run out of generations starts again only after this many others have run out. With 32-bit
 * pointers, that is after some 33 million tensors; with 64, never. */
enum { RESTING_SLOTS = 1 << 14 };
COLD void tgi_rest_slot(struct slot *slot);

static inline struct slot *take_slot(struct thread *thread)
{
    struct slot *slot = thread->free_slots;
    thread->free_slots = slot->next_free;
    thread->free_slot_count--;
    return slot;
}

static inline bool has_slot_at_hand(const struct thread *thread)
{
    return thread->free_slots && has_room_in_scope(&thread->scopes);
}

static inline bool finds_slot(struct thread *thread, const char *who)
{
    return LIKELY(has_slot_at_hand(thread)) || tgi_find_room_for_slot(thread, who) == TG_OK;
}

ALWAYS_INLINE tg_tensor *open_slot(struct thread *thread, struct slot *slot, bool is_in_scope, bool is_private)
{
    struct scope_state *scopes = &thread->scopes;
    uintptr_t number = flipped(atomic_load_explicit(&slot->handle, memory_order_relaxed));
    tg_tensor *x = (tg_tensor *)number;
    if (is_in_scope)
        own_tensor(scopes, scopes->count++, slot, x, scopes->depth, is_private);
    else
        atomic_store_explicit(&slot->place, 0, memory_order_relaxed);
    slot->is_variable = false;
    atomic_store_explicit(&slot->is_in_scope, is_in_scope, memory_order_relaxed);
    atomic_store_explicit(&slot->handle, number, memory_order_release);
    add_to_own_count(&thread->part, 1);
    return x;
}

/* Making a tensor takes two steps, so that its value can be built in place and the second cannot fail. A
 * reserved slot must be published or given back. */
static inline struct slot *reserve_slot(struct thread *thread, const char *who)
{
    if (!finds_slot(thread, who)) return NULL;
    thread->scopes.reserved++;
    return take_slot(thread);
}

ALWAYS_INLINE tg_tensor *publish_slot(struct thread *thread, struct slot *slot)
{
    thread->scopes.reserved--;
    return open_slot(thread, slot, thread->scopes.depth > 0, thread->tracer != NULL);
}

/* A tracer's tensor, which has no elements, from a slot that is at hand. */
ALWAYS_INLINE tg_tensor *describe_slot(struct thread *thread, const struct value *like, uint64_t id)
{
    enum {
        FEW_AXES = 2,
        START = offsetof(struct value, size),
        MIDDLE = offsetof(struct value, shape.at[FEW_AXES])
    };
    struct slot *slot = take_slot(thread);
    slot->value.data = slot->value.buffer = NULL, slot->value.id = id;
    memcpy((char *)&slot->value + START, (const char *)like + START, MIDDLE - START);
    if (like->shape.count > FEW_AXES) slot->value.shape = like->shape;
    return open_slot(thread, slot, true, true);
}

ALWAYS_INLINE tg_tensor *described_handle(struct thread *thread, const struct value *like, uint64_t id,
                                          const char *who)
{
    return finds_slot(thread, who) ? describe_slot(thread, like, id) : NULL;
}

static inline void count_free_slots(struct thread *thread, int more)
{
    if ((thread->free_slot_count += more) > 16 * SLOT_BATCH)
        tgi_return_slots(thread, thread->free_slot_count - 15 * SLOT_BATCH);
}

static inline void free_slot(struct thread *thread, struct slot *slot)
{
    slot->next_free = thread->free_slots;
    thread->free_slots = slot;
    count_free_slots(thread, 1);
}

static inline void give_back_slot(struct thread *thread, struct slot *slot)
{
    thread->scopes.reserved--;
    free_slot(thread, slot);
}

/* Disposes x, unless another thread is first: one may be ending the scope that owns it. */
static inline void vacate_slot(struct thread *thread, struct slot *slot, const tg_tensor *x)
{
    uintptr_t number = (uintptr_t)x;
    bool is_worn_out = RARELY(is_last_generation(x));
    if (!atomic_compare_exchange_strong(&slot->handle, &number,
                                        flipped(is_worn_out ? number : next_generation(x))))
        return;
    struct block *buffer = slot->value.buffer;
    add_to_own_count(&thread->part, -1);
    if (is_worn_out)
        tgi_rest_slot(slot);
    else
        free_slot(thread, slot);
    release_buffer(thread->heap, buffer);
}

#endif
