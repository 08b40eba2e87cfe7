#include "runtime/memory/buffer.h"

#include "runtime/memory/cache.h"
#include "runtime/platform/error.h"

/* A thread reports to the shared count only in steps this large, so that small ops share no cache line. */
enum { REPORT_STEP = 64 << 10 };

static _Atomic int64_t reported_bytes, peak_bytes, byte_limit = INT64_MAX;

struct foreign {
    tg_release_callback *release;
    void *context;
};

void tgi_report_bytes(struct heap *heap)
{
    atomic_fetch_add(&reported_bytes, atomic_exchange(&heap->part.count, 0));
}

static inline int64_t unreported_after(const struct heap *heap, int64_t change)
{
    return own_count(&heap->part) + change;
}

static void count_bytes(struct heap *heap, int64_t change)
{
    int64_t unreported = unreported_after(heap, change);
    set_own_count(&heap->part, unreported);
    if (unreported > REPORT_STEP || unreported < -REPORT_STEP) tgi_report_bytes(heap);
}

static inline struct block *start_buffer(struct block *block, size_t live_bytes, bool is_foreign,
                                         bool is_read_only)
{
    block->live_bytes = live_bytes;
    block->next = NULL;
    block->has_ties = block->is_foreign = is_foreign;
    block->is_read_only = is_read_only;
    atomic_init(&block->holders, 1);
    return block;
}

tg_status tgi_charge(struct heap *heap, size_t bytes, const char *who)
{
    int64_t live = atomic_load(&reported_bytes) + unreported_after(heap, (int64_t)bytes);
    int64_t limit = atomic_load_explicit(&byte_limit, memory_order_relaxed);
    if (live > limit)
        return tg_fail(TG_ERROR_MEMORY, "%s: out of memory: %zu more bytes would pass the limit of %lld", who,
                       bytes, (long long)limit);
    count_bytes(heap, (int64_t)bytes);
    return TG_OK;
}

void tgi_discharge(struct heap *heap, size_t bytes) { count_bytes(heap, -(int64_t)bytes); }

NEVER_INLINE static struct block *new_buffer_slowly(struct heap *heap, size_t bytes, const char *who)
{
    if (tgi_charge(heap, bytes, who)) return NULL;
    struct block *block = get_block(heap, bytes, who);
    if (!block) {
        tgi_discharge(heap, bytes);
        return NULL;
    }
    int64_t live = atomic_load(&reported_bytes) + unreported_after(heap, 0);
    int64_t peak = atomic_load_explicit(&peak_bytes, memory_order_relaxed);
    while (live > peak && !atomic_compare_exchange_weak(&peak_bytes, &peak, live)) {
    }
    return start_buffer(block, bytes, false, false);
}

/* In a steady loop of small ops there is nothing to refuse, report, remember or allocate. */
HOT struct block *tgi_new_buffer(struct heap *heap, size_t bytes, const char *who)
{
    int64_t unreported = unreported_after(heap, (int64_t)bytes);
    int64_t live = atomic_load_explicit(&reported_bytes, memory_order_relaxed) + unreported;
    bool is_routine = unreported <= REPORT_STEP &&
                      live <= atomic_load_explicit(&peak_bytes, memory_order_relaxed) &&
                      live <= atomic_load_explicit(&byte_limit, memory_order_relaxed);
    struct block *block = is_routine ? cached_block(heap, bytes) : NULL;
    if (!block) return new_buffer_slowly(heap, bytes, who);
    set_own_count(&heap->part, unreported);
    return start_buffer(block, bytes, false, false);
}

struct block *tgi_foreign_buffer(struct heap *heap, bool is_read_only, const char *who)
{
    struct block *block = get_block(heap, sizeof(struct foreign), who);
    if (!block) return NULL;
    tgi_on_buffer_release(block, NULL, NULL);
    return start_buffer(block, 0, true, is_read_only);
}

void tgi_on_buffer_release(struct block *buffer, tg_release_callback *release, void *context)
{
    *(struct foreign *)payload_of(buffer) = (struct foreign){release, context};
}

tg_status tgi_add_companion(struct heap *heap, struct block *buffer, struct block *companion, const char *who)
{
    struct block *link = get_block(heap, sizeof(void *), who);
    if (!link) return TG_ERROR_MEMORY;
    hold_buffer(*(struct block **)payload_of(link) = companion);
    link->next = buffer->next;
    buffer->next = link;
    buffer->has_ties = true;
    return TG_OK;
}

void tgi_drop_companion(struct heap *heap, struct block *buffer, const struct block *companion)
{
    struct block **place = &buffer->next;
    while (*place && *(struct block **)payload_of(*place) != companion) place = &(*place)->next;
    struct block *link = *place;
    if (!link) return;
    *place = link->next;
    release_buffer(heap, *(struct block **)payload_of(link));
    put_block(heap, link);
}

NEVER_INLINE static void free_buffer_slowly(struct heap *heap, struct block *buffer)
{
    while (buffer->next) tgi_drop_companion(heap, buffer, *(struct block **)payload_of(buffer->next));
    const struct foreign *owner = payload_of(buffer);
    if (buffer->is_foreign && owner->release) owner->release(owner->context);
    count_bytes(heap, -(int64_t)buffer->live_bytes);
    put_block(heap, buffer);
}

HOT void tgi_free_buffer(struct heap *heap, struct block *buffer)
{
    int64_t unreported = unreported_after(heap, -(int64_t)buffer->live_bytes);
    if (buffer->has_ties || unreported < -REPORT_STEP) {
        free_buffer_slowly(heap, buffer);
        return;
    }
    set_own_count(&heap->part, unreported);
    put_block(heap, buffer);
}

size_t tg_live_bytes(void)
{
    tgi_lock();
    int64_t live = tgi_total_count(&tgi_heap_layer) + atomic_load(&reported_bytes);
    tgi_unlock();
    return (size_t)max64(live, 0);
}

size_t tg_peak_bytes(void) { return (size_t)max64(atomic_load(&peak_bytes), (int64_t)tg_live_bytes()); }

void tg_reset_peak_bytes(void) { atomic_store(&peak_bytes, (int64_t)tg_live_bytes()); }

void tg_set_memory_limit(size_t bytes)
{
    atomic_store(&byte_limit, (int64_t)bytes < 0 ? INT64_MAX : (int64_t)bytes);
}
