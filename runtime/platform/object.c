#include "runtime/platform/object.h"

#include <stdatomic.h>

/* From the top, a handle has a tag, 4 bits of kind, a generation and an index: 8, 32 and 20 bits, or in a short
 * pointer 2, 12 and 14. No tensor has the tag, and no 64-bit address. */
enum {
    TAG = HAS_WIDE_POINTERS ? 0x70 : 1,
    KIND_BITS = 4,
    KIND_SHIFT = HAS_WIDE_POINTERS ? 52 : 26,
    SLOTS = 1 << (HAS_WIDE_POINTERS ? 20 : 14),
};

#define SERIAL_MASK (((uintptr_t)1 << KIND_SHIFT) - 1) /* the generation and the index */

/* Only the pages that have been used take memory. Slot 0 stands for none. */
static struct object_slot {
    _Atomic uintptr_t handle;  /* the live one, or the serial of the next */
    _Atomic uintptr_t content; /* the object, or the serial of the next free slot */
} slots[SLOTS];

static _Atomic uintptr_t slots_used;

/* A serial joins the free list only once, so a slot that was taken and freed again never passes for itself. */
static _Atomic uintptr_t first_free;

static uintptr_t label_of(enum object_kind kind) { return (uintptr_t)TAG << KIND_BITS | kind; }

/* The serial of a slot that is now the caller's, or 0. */
static uintptr_t take_slot(void)
{
    uintptr_t serial = atomic_load(&first_free);
    while (serial)
        if (atomic_compare_exchange_weak(&first_free, &serial, atomic_load(&slots[serial % SLOTS].content)))
            return serial;
    uintptr_t index = atomic_fetch_add(&slots_used, 1) + 1;
    return index < SLOTS ? index : 0;
}

static void free_slot(uintptr_t serial)
{
    uintptr_t next = atomic_load(&first_free);
    do {
        atomic_store(&slots[serial % SLOTS].content, next);
    } while (!atomic_compare_exchange_weak(&first_free, &next, serial));
}

void *tgi_publish_object(void *object, enum object_kind kind, const char *who)
{
    if (!object) return NULL;
    uintptr_t serial = take_slot(), number = label_of(kind) << KIND_SHIFT | serial;
    if (!serial) {
        tg_fail(TG_ERROR_MEMORY, "%s: out of handles: %d objects are alive", who, SLOTS - 1);
        return NULL;
    }
    atomic_store(&slots[serial % SLOTS].content, (uintptr_t)object);
    atomic_store(&slots[serial % SLOTS].handle, number);
    return (void *)number;
}

static bool was_freed(uintptr_t number, enum object_kind kind)
{
    return number >> KIND_SHIFT == label_of(kind) &&
           (atomic_load(&slots[number % SLOTS].handle) & SERIAL_MASK) > (number & SERIAL_MASK);
}

COLD static void *fail_not_object(uintptr_t number, enum object_kind kind, const char *who,
                                  const char *argument)
{
    static const char names[OBJECT_KINDS][20] = {[OPTIMIZER_OBJECT] = "a tg_optimizer",
                                                 [GENERATOR_OBJECT] = "a tg_generator",
                                                 [ONNX_OBJECT] = "a tg_onnx",
                                                 [BATCHER_OBJECT] = "a tg_batcher",
                                                 [PROGRESS_OBJECT] = "a tg_progress",
                                                 [PLOT_OBJECT] = "a tg_plot",
                                                 [SAFETENSORS_OBJECT] = "a tg_safetensors",
                                                 [MPI_OPTIMIZER_OBJECT] = "a tg_mpi_optimizer",
                                                 [PROGRAM_OBJECT] = "a tg_program",
                                                 [MODEL_OBJECT] = "a tg_model"};
    if (!number && tg_error() != TG_OK) return NULL;
    uintptr_t given_kind = (number >> KIND_SHIFT) - label_of(0);
    const char *got = "a pointer that never was one";
    if (!number) got = "NULL";
    if (given_kind < OBJECT_KINDS && given_kind != kind) got = names[given_kind];
    if (was_freed(number, kind))
        got = kind == SAFETENSORS_OBJECT ? "a stale handle: it is closed" : "a stale handle: it is freed";
    tg_fail(TG_ERROR_ARGUMENT, "Argument '%s' passed to '%s' must be %s, but got %s", argument, who,
            names[kind], got);
    return NULL;
}

void *tgi_live_object(const void *handle, enum object_kind kind)
{
    uintptr_t number = (uintptr_t)handle;
    const struct object_slot *slot = &slots[number % SLOTS];
    if (number >> KIND_SHIFT != label_of(kind) ||
        atomic_load_explicit(&slot->handle, memory_order_acquire) != number)
        return NULL;
    return (void *)atomic_load_explicit(&slot->content, memory_order_relaxed);
}

HOT void *tgi_object_of(const void *handle, enum object_kind kind, const char *who, const char *argument)
{
    void *object = tgi_live_object(handle, kind);
    return object ? object : fail_not_object((uintptr_t)handle, kind, who, argument);
}

void *tgi_retire_object(const void *handle, enum object_kind kind, const char *who, const char *argument)
{
    uintptr_t number = (uintptr_t)handle, expected = number, next = (number & SERIAL_MASK) + SLOTS;
    struct object_slot *slot = &slots[number % SLOTS];
    /* Of two threads that free one object, only one gets it. */
    if (number >> KIND_SHIFT != label_of(kind) ||
        !atomic_compare_exchange_strong(&slot->handle, &expected, next))
        return !handle || was_freed(number, kind) ? NULL : fail_not_object(number, kind, who, argument);
    void *object = (void *)atomic_load(&slot->content);
    if (next + SLOTS <= SERIAL_MASK) free_slot(next); /* a slot that has run out of generations stays empty */
    return object;
}
