/* Handles. A tg_tensor pointer is a number: from the top, a set bit, a generation, a slot in a chunk, and the
 * chunk. Slots never move and are never freed, so any number can be checked without being followed. */
#ifndef TAPEGRAD_RUNTIME_TENSORS_HANDLE_H
#define TAPEGRAD_RUNTIME_TENSORS_HANDLE_H

#include "runtime/tensors/thread.h"
#include "runtime/tensors/value.h"

enum { CHUNK_BITS = HAS_WIDE_POINTERS ? 16 : 10, SLOT_BITS = 10, INDEX_BITS = CHUNK_BITS + SLOT_BITS };

struct slot {
    /* While the slot is free, its next handle with the lowest bit flipped. That number leads to another chunk,
     * so one comparison tells whether a handle is live. */
    _Atomic uintptr_t handle;
    _Atomic bool is_in_scope;
    bool is_variable;
    _Atomic uint32_t place; /* of its entry in the stack of the scope that owns it; or see tg_retain */
    const char *name;       /* of a variable: what the model that owns it calls it, or NULL */
    union {
        struct value value;
        struct slot *next_free;
    };
};

INTERNAL struct slot *_Atomic tgi_slot_chunks[1 << CHUNK_BITS];

static inline struct slot *chunk_of(const tg_tensor *x)
{
    return atomic_load_explicit(&tgi_slot_chunks[(uintptr_t)x % (1 << CHUNK_BITS)], memory_order_acquire);
}

static inline size_t place_in_chunk(const tg_tensor *x)
{
    return ((uintptr_t)x >> CHUNK_BITS) % (1 << SLOT_BITS);
}

/* The slot of a handle that is, or once was, live. */
static inline struct slot *slot_at(const tg_tensor *x) { return chunk_of(x) + place_in_chunk(x); }

static inline bool is_slot_of(const struct slot *slot, const tg_tensor *x)
{
    return atomic_load_explicit(&slot->handle, memory_order_acquire) == (uintptr_t)x;
}

/* NULL, with no error, unless x is live. */
static inline struct slot *live_slot(const tg_tensor *x)
{
    struct slot *chunk = chunk_of(x);
    return LIKELY(chunk && is_slot_of(&chunk[place_in_chunk(x)], x)) ? &chunk[place_in_chunk(x)] : NULL;
}

/* The value of a handle that is known to be live. */
static inline struct value *value_at(const tg_tensor *x) { return &slot_at(x)->value; }

static inline bool contains(tg_tensor *const *tensors, int count, const tg_tensor *x)
{
    for (int i = 0; i < count; i++)
        if (tensors[i] == x) return true;
    return false;
}

/* Sets the error for an argument that is not a live tensor. */
COLD void tgi_fail_not_tensor(const tg_tensor *x, const char *who, const char *argument);

/* The same for one that is NULL, and could have been left out. */
COLD void tgi_fail_null_optional(const char *who, const char *argument);

/* The value of a tensor argument, valid until it is disposed or written; NULL, with the error set, if the
 * argument is not a live tensor. */
static inline struct value *value_of(const tg_tensor *x, const char *who, const char *argument)
{
    struct slot *slot = live_slot(x);
    if (slot) return &slot->value;
    tgi_fail_not_tensor(x, who, argument);
    return NULL;
}

/* value_of for an argument that may be TG_NO_TENSOR, but is not. */
static inline struct value *optional_value_of(const tg_tensor *x, const char *who, const char *argument)
{
    if (!x) tgi_fail_null_optional(who, argument);
    return x ? value_of(x, who, argument) : NULL;
}

/* A new handle, in the current scope, with its own hold on the value. */
tg_tensor *tgi_handle_to(struct thread *thread, const struct value *value, const char *who);

/* Disposes x if it is live. */
void tgi_dispose(struct thread *thread, const tg_tensor *x);

#endif
