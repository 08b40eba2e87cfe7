/* The shortest way back: through a line of ops whose gradients are one kernel each. */
#ifndef TAPEGRAD_GRAD_CHAIN_H
#define TAPEGRAD_GRAD_CHAIN_H

#include "grad/tape.h"

/* Whether the records from start on lead from x to y in such a line, as activations of activations do. Nothing
 * then has to be looked up or summed, unless a watcher or the check of numerics must see each step. */
static inline bool is_chain(const struct thread *thread, size_t start, uint64_t x_id, uint64_t y_id)
{
    if (thread->watcher || thread->checks_numerics) return false;
    uint64_t id = x_id;
    for (size_t index = start; index < thread->tape.length; index++) {
        struct record *record = thread->tape.records->records[index];
        if (!record || !(record->op->flags & OP_REUSES_DY) || inputs_of(record)->id != id) return false;
        id = record->out->id;
    }
    return id == y_id && id != x_id;
}

/* Turns dy into the gradient of the input of one such op, whose record it spoils. */
tg_status tgi_step_back(struct thread *thread, struct record *record, struct value *dy);

/* The gradient of a chain's x, for a dy that is not checked yet. It uses up the records, whose tape has ended.
 */
tg_tensor *tgi_walk_chain(struct thread *thread, size_t start, tg_tensor *dy, const char *who);

#endif
