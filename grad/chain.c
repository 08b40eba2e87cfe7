#include "grad/chain.h"

#include "ops/elementwise/arithmetic.h"

/* Does what the op's rule would, in whichever buffer is no longer needed. A user's kernel may throw, so dy
 * holds the new buffer from the start, and the record the old one. */
ALWAYS_INLINE tg_status step_back(struct thread *thread, struct record *record, struct value *dy)
{
    const struct op *op = record->op;
    struct value *slope = record->result_count > 1 ? &record->out[1] : NULL;
    struct value *point = saves_input(op, 0) ? inputs_of(record) : record->out;
    struct value *spare = point == record->out ? inputs_of(record) : record->out;
    const struct value *in[] = {dy, slope ? slope : point};
    if (!is_writable(dy)) {
        release_value(thread, spare);
        *spare = *dy, dy->buffer = NULL, *in = spare;
        if (slope && is_writable(slope))
            dy->buffer = slope->buffer, dy->data = slope->data, slope->buffer = NULL;
        else if (allocate_value(thread, dy, record->who))
            return TG_ERROR_MEMORY;
    }
    if (!slope && !saves_input(op, 0) && !saves_result(op, 0)) in[1] = *in;
    struct call call = {slope ? &tgi_chain_mul_op : op->backward,
                        record->who,
                        thread,
                        NULL,
                        in,
                        COUNT(in),
                        attrs_of(record),
                        dy,
                        1};
    if (dy->size > 0 && run_kernel(&call)) return tg_error();
    commit_write(thread, dy);
    return TG_OK;
}

tg_status tgi_step_back(struct thread *thread, struct record *record, struct value *dy)
{
    return step_back(thread, record, dy);
}

tg_status tgi_walk_chain(struct thread *thread, size_t start, struct value *dy)
{
    while (thread->tape.length > start) {
        if (step_back(thread, thread->tape.records->records[thread->tape.length - 1], dy)) return tg_error();
        tgi_free_record(thread, --thread->tape.length);
    }
    return TG_OK;
}
