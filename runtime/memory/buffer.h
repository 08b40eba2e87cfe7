/* Reference-counted element storage, and the count of its bytes. */
#ifndef TAPEGRAD_RUNTIME_MEMORY_BUFFER_H
#define TAPEGRAD_RUNTIME_MEMORY_BUFFER_H

#include "runtime/memory/heap.h"

/* Each returns a block with one holder, or NULL with the error set. */
struct block *tgi_new_buffer(struct heap *heap, size_t bytes, const char *who);
struct block *tgi_foreign_buffer(struct heap *heap, bool is_read_only, const char *who);

/* Sets what is called when a foreign buffer's last holder lets go. */
void tgi_on_buffer_release(struct block *buffer, tg_release_callback *release, void *context);

/* Makes a buffer that no other thread has yet hold another for as long as it lives. */
tg_status tgi_add_companion(struct heap *heap, struct block *buffer, struct block *companion, const char *who);

/* Lets go of one early. */
void tgi_drop_companion(struct heap *heap, struct block *buffer, const struct block *companion);

/* Counts memory that is no buffer, such as a plan's, as live; fails if that would pass the limit. */
tg_status tgi_charge(struct heap *heap, size_t bytes, const char *who);
void tgi_discharge(struct heap *heap, size_t bytes);

void tgi_free_buffer(struct heap *heap, struct block *buffer);

static inline bool has_one_holder(struct block *buffer)
{
    return atomic_load_explicit(&buffer->holders, memory_order_acquire) == 1;
}

/* These two pass over NULL. */
static inline void hold_buffer(struct block *buffer)
{
    if (buffer) atomic_fetch_add_explicit(&buffer->holders, 1, memory_order_relaxed);
}

static inline void release_buffer(struct heap *heap, struct block *buffer)
{
    if (buffer &&
        (has_one_holder(buffer) || atomic_fetch_sub_explicit(&buffer->holders, 1, memory_order_acq_rel) == 1))
        tgi_free_buffer(heap, buffer);
}

/* Moves the thread's count of bytes to the process's. */
void tgi_report_bytes(struct heap *heap);

#endif
