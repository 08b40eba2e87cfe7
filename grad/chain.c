#include "grad/chain.h"

#include "ops/elementwise/arithmetic.h"

static inline void let_go(struct value *value) { release_value(tgi_thread(), value); }

/* Does what the op's rule would, in whichever buffer is no longer needed. */
tg_status tgi_step_back(struct thread *thread, struct record *record, struct value *dy)
{
    const struct op *op = record->op;
    const struct value *slope = record->result_count > 1 ? &record->out[1] : NULL;
    const struct value *point = saves_input(op, 0) ? inputs_of(record) : saves_result(op, 0) ? record->out : dy;
    ON_EXIT(let_go) struct value dx = is_writable(dy) || !slope ? *dy : *slope;
    if (is_writable(&dx))
        hold_buffer(dx.buffer);
    else if (allocate_value(thread, &dx, record->who))
        return TG_ERROR_MEMORY;

    const struct value *in[] = {dy, slope ? slope : point};
    struct call call = {slope ? &tgi_chain_mul_op : op->backward,
                        record->who,
                        thread,
                        NULL,
                        in,
                        COUNT(in),
                        attrs_of(record),
                        &dx,
                        1};
    if (dx.size > 0 && run_kernel(&call)) return tg_error();
    struct block *old = dy->buffer;
    dy->buffer = dx.buffer, dy->data = dx.data;
    dx.buffer = old;
    commit_write(thread, dy);
    return TG_OK;
}

tg_status tgi_walk_chain(struct thread *thread, size_t start, struct value *dy)
{
    while (thread->tape.length > start) {
        if (tgi_step_back(thread, thread->tape.records->records[thread->tape.length - 1], dy))
            return tg_error();
        tgi_free_record(thread, --thread->tape.length);
    }
    return TG_OK;
}
