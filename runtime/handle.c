#include "runtime/handle.h"

#include "runtime/allocator.h"
#include "runtime/error.h"
#include "runtime/scope.h"

enum { CHUNK_SLOTS = 1 << CHUNK_BITS, SLOT_BATCH = 256 };

#define ONE_GENERATION (UINT64_C(1) << INDEX_BITS)

struct slot *_Atomic tgi_slot_chunks[1 << (INDEX_BITS - CHUNK_BITS)];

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
            atomic_init(&chunk[i].handle, (uint64_t)chunk_count * CHUNK_SLOTS + (uint64_t)i);
            atomic_init(&chunk[i].is_in_scope, false);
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

COLD static tg_status take_slots(struct thread *thread, const char *who)
{
    do {
        tgi_lock();
        thread->free_slot_count += move_slots(&thread->free_slots, &shared_free_slots, SLOT_BATCH);
        tgi_unlock();
    } while (!thread->free_slots && add_chunk(who) == TG_OK);
    return thread->free_slots ? TG_OK : TG_ERROR_MEMORY;
}

struct slot *tgi_reserve_slot(struct thread *thread, const char *who)
{
    if (reserve_in_scope(thread, who) || (!thread->free_slots && take_slots(thread, who))) return NULL;
    struct slot *slot = thread->free_slots;
    thread->free_slots = slot->next_free;
    thread->free_slot_count--;
    thread->scopes.reserved++;
    return slot;
}

tg_tensor *tgi_publish_slot(struct thread *thread, struct slot *slot)
{
    uint64_t number = atomic_load_explicit(&slot->handle, memory_order_relaxed) | LIVE_BIT;
    tg_tensor *x = (tg_tensor *)(uintptr_t)number;
    slot->is_variable = false;
    atomic_store_explicit(&slot->is_in_scope, thread->scopes.depth > 0, memory_order_relaxed);
    atomic_store_explicit(&slot->handle, number, memory_order_release);
    add_to_own_counter(&thread->tensors, 1);
    thread->scopes.reserved--;
    add_to_scope(&thread->scopes, x);
    return x;
}

static inline void free_slot(struct thread *thread, struct slot *slot)
{
    slot->next_free = thread->free_slots;
    thread->free_slots = slot;
    if (++thread->free_slot_count > 4 * SLOT_BATCH) tgi_return_slots(thread, SLOT_BATCH);
}

void tgi_give_back_slot(struct thread *thread, struct slot *slot)
{
    thread->scopes.reserved--;
    free_slot(thread, slot);
}

tg_tensor *tgi_handle_to(struct thread *thread, const struct value *value, const char *who)
{
    struct slot *slot = tgi_reserve_slot(thread, who);
    if (!slot) return NULL;
    hold_value(&slot->value, value);
    return tgi_publish_slot(thread, slot);
}

void tgi_dispose(struct thread *thread, const tg_tensor *x)
{
    struct slot *slot = slot_at(x);
    uint64_t number = (uintptr_t)x, next = (number & ~LIVE_BIT) + ONE_GENERATION;
    bool is_worn_out = next & LIVE_BIT; /* such a slot is never used again, so no handle ever comes back */
    /* Another thread may be ending the scope that owns x. */
    if (!slot ||
        !atomic_compare_exchange_strong(&slot->handle, &number, next - (is_worn_out ? ONE_GENERATION : 0)))
        return;
    struct block *buffer = slot->value.buffer;
    if (!is_worn_out) free_slot(thread, slot);
    add_to_own_counter(&thread->tensors, -1);
    release_buffer(thread, buffer);
}

static bool was_disposed(const tg_tensor *x)
{
    const struct slot *slot = slot_at(x);
    return slot && (atomic_load(&slot->handle) & ~LIVE_BIT) > ((uintptr_t)x & ~LIVE_BIT);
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

void tg_dispose(tg_tensor *x)
{
    if (live_slot(x))
        tgi_dispose(tgi_thread(), x);
    else if (x && x != TG_NO_TENSOR && !was_disposed(x))
        tgi_fail_not_tensor(x, __func__, "x");
}

size_t tg_live_tensors(void)
{
    tgi_lock();
    int64_t live = tgi_thread_totals().tensors;
    tgi_unlock();
    return (size_t)max64(live, 0);
}
