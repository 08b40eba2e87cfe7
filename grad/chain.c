#include "grad/chain.h"

/* Returns a hold on the buffer for dx, and sets where its elements start. */
static inline struct block *buffer_for(struct thread *thread, const struct record *record,
                                       const struct value *dy, bool uses_up_record, void **dx)
{
    const struct value *memo = uses_up_record && record->memo ? &record->memo->value : NULL;
    const struct value *spare = is_writable(dy)                                         ? dy
                                : memo && memo->dtype == dy->dtype && is_writable(memo) ? memo
                                                                                        : NULL;
    if (spare) {
        *dx = spare->data;
        hold_buffer(spare->buffer);
        return spare->buffer;
    }
    struct block *buffer = tgi_new_buffer(thread->heap, bytes_of(dy), record->who);
    if (buffer) *dx = payload_of(buffer);
    return buffer;
}

ALWAYS_INLINE tg_status run_gradient_kernel(struct thread *thread, struct record *record, struct value *dy,
                                            bool uses_up_record)
{
    void *dx = NULL;
    struct block *buffer = buffer_for(thread, record, dy, uses_up_record, &dx);
    if (!buffer) return TG_ERROR_MEMORY;
    tg_status status = dy->size > 0 ? call_gradient_kernel(record, &(const bool){true}, dy, &dx) : TG_OK;
    release_buffer(thread->heap, dy->buffer);
    dy->buffer = buffer;
    dy->data = dx;
    commit_write(thread, dy);
    return status;
}

tg_status tgi_run_gradient_kernel(struct thread *thread, struct record *record, struct value *dy,
                                  bool uses_up_record)
{
    return run_gradient_kernel(thread, record, dy, uses_up_record);
}

tg_status tgi_walk_chain(struct thread *thread, size_t start, struct value *dy)
{
    while (thread->tape.length > start) {
        if (run_gradient_kernel(thread, thread->tape.records->records[thread->tape.length - 1], dy, true))
            return tg_error();
        tgi_free_record(thread, --thread->tape.length);
    }
    return TG_OK;
}
