/* The walk back through any graph of records. */
#ifndef TAPEGRAD_GRAD_WALK_H
#define TAPEGRAD_GRAD_WALK_H

#include "grad/request.h"

/* For a checked request, whose xs are described and whose records begin at start. */
tg_status tgi_walk_graph(struct thread *thread, const struct backward_request *request, const struct value *xs,
                         size_t start);

/* Its first input under a new id, which counts as depending on the others but sends them nothing. So a
 * derivative that happens to be constant has zeros for its own, and not an error. */
extern const struct op tgi_tie_op;

#endif
