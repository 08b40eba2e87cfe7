/* Which records a backward pass must visit. */
#ifndef TAPEGRAD_GRAD_ANCESTRY_H
#define TAPEGRAD_GRAD_ANCESTRY_H

#include "grad/request.h"

/* Places on the tape, the latest first. */
struct places {
    size_t *at; /* for tgi_free */
    size_t count, capacity;
};

/* Lists the records from start on that the ys were made from, at a cost that depends on their number and not on
 * the tape's length. Leaves out what was made before all of the xs. */
tg_status tgi_find_ancestors(const struct thread *thread, size_t start, const struct backward_request *request,
                             const struct value *xs, struct places *ancestors);

#endif
