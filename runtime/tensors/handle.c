#include "runtime/tensors/handle.h"

#include "runtime/memory/allocator.h"
#include "runtime/platform/error.h"
#include "runtime/tensors/slots.h"
#include "runtime/tensors/watcher.h"

enum { CHUNK_SLOTS = 1 << SLOT_BITS };

struct slot *_Atomic tgi_slot_chunks[1 << CHUNK_BITS];

/* Under the process's lock. */
static int chunk_count;
static struct slot *shared_free_slots;

/* Returns how many there were to move. */
static int move_slots(struct slot **to, struct slot **from, int count)
{
    int moved = 0;
    for (; moved < count && *from; moved++) {
        struct slot *slot = *from;
        *from = slot->next_free;
        slot->next_free = *to;
        *to = slot;
    }
    return moved;
}

void tgi_return_slots(struct thread *thread, int count)
{
    tgi_lock();
    thread->free_slot_count -= move_slots(&shared_free_slots, &thread->free_slots, count);
    tgi_unlock();
}

void tgi_rest_slot(struct slot *slot)
{
    static struct slot *first, **end = &first;
    static int count;
    tgi_lock();
    *end = slot;
    end = &slot->next_free;
    if (count < RESTING_SLOTS) {
        count++;
    } else {
        first->handle = HANDLE_BIT | first->handle % (1U << INDEX_BITS);
        move_slots(&shared_free_slots, &first, 1);
    }
    tgi_unlock();
}

static tg_status add_chunk(const char *who)
{
    const tg_allocator_definition *allocator = tgi_allocator();
    size_t bytes = CHUNK_SLOTS * sizeof(struct slot);
    struct slot *chunk = allocator->allocate(bytes, BLOCK_ALIGNMENT, allocator->context);
    if (!chunk) return tg_fail(TG_ERROR_MEMORY, "%s: out of memory for tensor handles", who);

    tgi_lock();
    bool has_room = chunk_count < COUNT(tgi_slot_chunks);
    if (has_room) {
        for (int i = 0; i < CHUNK_SLOTS; i++) {
            atomic_init(&chunk[i].handle,
                        flipped(HANDLE_BIT | (uintptr_t)i << CHUNK_BITS | (uintptr_t)chunk_count));
            atomic_init(&chunk[i].is_in_scope, false);
            atomic_init(&chunk[i].place, 0);
            chunk[i].next_free = shared_free_slots;
            shared_free_slots = &chunk[i];
        }
        atomic_store(&tgi_slot_chunks[chunk_count++], chunk);
    }
    tgi_unlock();
    if (has_room) return TG_OK;
    allocator->release(chunk, bytes, allocator->context);
    return tg_fail(TG_ERROR_MEMORY, "%s: out of handles: %d tensors are alive", who, 1 << INDEX_BITS);
}

tg_status tgi_find_room_for_slot(struct thread *thread, const char *who)
{
    if (!has_room_in_scope(&thread->scopes) && tgi_make_room_in_scope(&thread->scopes, who))
        return TG_ERROR_MEMORY;
    while (!thread->free_slots) {
        tgi_lock();
        thread->free_slot_count += move_slots(&thread->free_slots, &shared_free_slots, SLOT_BATCH);
        tgi_unlock();
        if (!thread->free_slots && add_chunk(who)) return TG_ERROR_MEMORY;
    }
    return TG_OK;
}

HOT tg_tensor *tgi_handle_to(struct thread *thread, const struct value *value, const char *who)
{
    struct slot *slot = reserve_slot(thread, who);
    if (!slot) return NULL;
    hold_value(&slot->value, value);
    return publish_slot(thread, slot);
}

/* A loop that disposes what it has just made then leaves nothing in its scope. */
static inline void dispose_slot(struct thread *thread, struct slot *slot, const tg_tensor *x)
{
    struct scope_state *scopes = &thread->scopes;
    if (scopes->count > 0 && scopes->owned[scopes->count - 1].tensor == x && !scopes->ending) scopes->count--;
    vacate_slot(thread, slot, x);
}

void tgi_dispose(struct thread *thread, const tg_tensor *x)
{
    struct slot *slot = live_slot(x);
    if (slot) dispose_slot(thread, slot, x);
}

/* For an x that is not live. */
static bool was_disposed(const tg_tensor *x)
{
    return ((uintptr_t)x & HANDLE_BIT) && chunk_of(x) &&
           (uintptr_t)x >> INDEX_BITS <= atomic_load(&slot_at(x)->handle) >> INDEX_BITS;
}

void tgi_fail_not_tensor(const tg_tensor *x, const char *who, const char *argument)
{
    if (!x && tg_error() != TG_OK) return;
    const char *got = !x                  ? "NULL"
                      : x == TG_NO_TENSOR ? "TG_NO_TENSOR"
                      : was_disposed(x)   ? "a stale handle: the Tensor is disposed"
                                          : "a pointer that never was one";
    tg_fail(TG_ERROR_ARGUMENT, "Argument '%s' passed to '%s' must be a Tensor, but got %s", argument, who, got);
}

void tgi_fail_null_optional(const char *who, const char *argument)
{
    if (tg_error() == TG_OK)
        tg_fail(
            TG_ERROR_ARGUMENT,
            "Argument '%s' passed to '%s' must be a Tensor, but got NULL; to leave it out, pass TG_NO_TENSOR",
            argument, who);
}

HOT void tg_dispose(tg_tensor *x)
{
    struct thread *thread = tgi_thread();
    struct slot *slot = live_slot(x);
    if (slot) tell(thread, DISPOSES, __func__, x);
    if (slot)
        dispose_slot(thread, slot, x);
    else if (x && x != TG_NO_TENSOR && !was_disposed(x))
        tgi_fail_not_tensor(x, __func__, "x");
}

size_t tg_live_tensors(void)
{
    tgi_lock();
    int64_t live = tgi_total_count(&tgi_tensor_layer);
    tgi_unlock();
    return (size_t)max64(live, 0);
}
