/* Handles. A tg_tensor pointer is a number: a live bit, a generation and the index of a slot. Slots never
 * move and are never freed, so any number can be checked without being followed. */
#ifndef TAPEGRAD_RUNTIME_HANDLE_H
#define TAPEGRAD_RUNTIME_HANDLE_H

#include "runtime/thread.h"
#include "runtime/value.h"

enum { INDEX_BITS = 26, CHUNK_BITS = 10 };

/* No address has this bit, so no real pointer passes for a handle. */
#define LIVE_BIT (UINT64_C(1) << 63)

struct slot {
    _Atomic uint64_t handle; /* the live one, or the next one without its live bit */
    _Atomic bool is_in_scope;
    bool is_variable;
    union {
        struct value value;
        struct slot *next_free;
    };
};

INTERNAL struct slot *_Atomic tgi_slot_chunks[1 << (INDEX_BITS - CHUNK_BITS)];

/* The slot that a handle points to, live or not; NULL if there is none. */
static inline struct slot *slot_at(const tg_tensor *x)
{
    uint64_t index = (uintptr_t)x % (1 << INDEX_BITS);
    struct slot *chunk = atomic_load_explicit(&tgi_slot_chunks[index >> CHUNK_BITS], memory_order_acquire);
    return chunk && ((uintptr_t)x & LIVE_BIT) ? chunk + index % (1 << CHUNK_BITS) : NULL;
}

/* NULL, with no error, unless x is live. */
static inline struct slot *live_slot(const tg_tensor *x)
{
    struct slot *slot = slot_at(x);
    return slot && atomic_load_explicit(&slot->handle, memory_order_acquire) == (uintptr_t)x ? slot : NULL;
}

/* The value of a handle that is known to be live. */
static inline struct value *value_at(const tg_tensor *x)
{
    uint64_t index = (uintptr_t)x % (1 << INDEX_BITS);
    return &atomic_load_explicit(&tgi_slot_chunks[index >> CHUNK_BITS],
                                 memory_order_relaxed)[index % (1 << CHUNK_BITS)]
                .value;
}

static inline bool contains(tg_tensor *const *tensors, int count, const tg_tensor *x)
{
    for (int i = 0; i < count; i++)
        if (tensors[i] == x) return true;
    return false;
}

/* Sets the error for an argument that is not a live tensor. */
COLD void tgi_fail_not_tensor(const tg_tensor *x, const char *who, const char *argument);

/* The value of a tensor argument, valid until it is disposed or written; NULL, with the error set, if the
 * argument is not a live tensor. */
static inline struct value *value_of(const tg_tensor *x, const char *who, const char *argument)
{
    struct slot *slot = live_slot(x);
    if (slot) return &slot->value;
    tgi_fail_not_tensor(x, who, argument);
    return NULL;
}

/* Making a tensor takes two steps, so that its value can be built in place and the second cannot fail. A
 * reserved slot must be published or given back. */
struct slot *tgi_reserve_slot(struct thread *thread, const char *who);
tg_tensor *tgi_publish_slot(struct thread *thread, struct slot *slot);
void tgi_give_back_slot(struct thread *thread, struct slot *slot);

/* A new handle, in the current scope, with its own hold on the value. */
tg_tensor *tgi_handle_to(struct thread *thread, const struct value *value, const char *who);

/* Disposes x if it is live. */
void tgi_dispose(struct thread *thread, const tg_tensor *x);

/* Passes some of the thread's free slots to the process. */
void tgi_return_slots(struct thread *thread, int count);

#endif
