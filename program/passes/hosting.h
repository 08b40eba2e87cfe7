/* A join whose parts lie one after another in it hosts them: each is computed in its place, and none is copied.
 */
#ifndef TAPEGRAD_PROGRAM_PASSES_HOSTING_H
#define TAPEGRAD_PROGRAM_PASSES_HOSTING_H

#include "program/passes/passes.h"

struct lodging {
    int host;      /* the join that a term lies in, which may be itself; or NO_TERM */
    size_t offset; /* there */
};

/* Each term's lodging starts with no host. A host's last use becomes that of its last guest. */
tg_status tgi_host_parts_in_joins(struct trace *trace, struct lodging *lodgings, const char *who);

static inline bool can_move(const struct term *term)
{
    return term->origin == COMPUTED && term->home == NOWHERE && !term->is_steady && !term->value.is_weak;
}

static inline bool outlives_steady_steps(const struct trace *trace, const struct term *term)
{
    return term->is_steady && term->origin == COMPUTED &&
           (term->last_use == NEVER || (term->last_use != NO_STEP && !trace->steps[term->last_use].is_steady));
}

/* The step after which a term's place is free. */
static inline int end_of_life(const struct trace *trace, const struct term *term)
{
    return outlives_steady_steps(trace, term) ? NEVER
           : term->last_use > term->step      ? term->last_use
                                              : term->step;
}

#endif
