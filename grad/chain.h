/* Backward steps that are one kernel each. */
#ifndef TAPEGRAD_GRAD_CHAIN_H
#define TAPEGRAD_GRAD_CHAIN_H

#include "grad/tape.h"

static inline bool can_use_gradient_kernels(const struct thread *thread)
{
    return !keeps_derivatives(thread) && !thread->checks_numerics;
}

/* Turns dy into the gradient of the record's input, in whichever buffer is no longer needed. */
tg_status tgi_run_gradient_kernel(struct thread *thread, struct record *record, struct value *dy,
                                  bool uses_up_record);

/* Whether the records from start on lead from x to y in one line of such steps, as activations of activations
 * do. Nothing then has to be looked up or summed. */
static inline bool is_chain(const struct thread *thread, size_t start, uint64_t x_id, uint64_t y_id)
{
    uint64_t id = x_id;
    for (size_t index = start; index < thread->tape.length; index++) {
        const struct record *record = thread->tape.records->records[index];
        if (!record || !(record->op->flags & OP_REUSES_DY) || record->in[0].id != id) return false;
        id = record->out.id;
    }
    return id == y_id && id != x_id;
}

/* Turns dy into the gradient of a chain's x, and uses the records up. */
tg_status tgi_walk_chain(struct thread *thread, size_t start, struct value *dy);

#endif
