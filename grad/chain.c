#include "grad/chain.h"

tg_status tgi_run_gradient_kernel(struct thread *thread, struct record *record, struct value *dy,
                                  bool uses_up_record)
{
    const struct value *memo = record->memo && uses_up_record ? &record->memo->value : NULL;
    struct value dx = *dy;
    if (is_writable(dy))
        hold_buffer(dx.buffer);
    else if (memo && memo->dtype == dx.dtype && is_writable(memo))
        hold_value(&dx, memo);
    else if (allocate_value(thread, &dx, record->op->name))
        return TG_ERROR_MEMORY;

    struct node node = {record->op, attrs_of(record), 1, record->in, &record->out, .memo = &record->memo};
    tg_status status = dx.size > 0 ? record->op->gradient_kernel(&node, dy, &dx) : TG_OK;
    release_buffer(thread, dy->buffer);
    dy->buffer = dx.buffer;
    dy->data = dx.data;
    commit_write(thread, dy);
    return status;
}

bool tgi_is_chain(const struct thread *thread, size_t start, uint64_t x_id, uint64_t y_id)
{
    uint64_t id = x_id;
    for (size_t index = start; index < thread->tape.length; index++) {
        const struct record *record = thread->tape.records->records[index];
        if (!record || !record->op->gradient_kernel || record->in[0].id != id) return false;
        id = record->out.id;
    }
    return id == y_id && id != x_id;
}

tg_status tgi_walk_chain(struct thread *thread, size_t start, struct value *dy)
{
    while (thread->tape.length > start) {
        if (tgi_run_gradient_kernel(thread, thread->tape.records->records[thread->tape.length - 1], dy, true))
            return thread->error;
        tgi_free_record(thread, --thread->tape.length);
    }
    return TG_OK;
}
