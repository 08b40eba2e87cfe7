/* Saying a plan in fewer kinds of step, for whatever translates it. */
#ifndef TAPEGRAD_PROGRAM_LOWERING_H
#define TAPEGRAD_PROGRAM_LOWERING_H

#include "program/replay/plan.h"

/* Whether a step that runs a kernel should stay as it is. */
typedef bool step_filter(const struct trace *trace, const struct step *step);

/* Fills a trace that starts as zeros with the plan's captured steps, in which each gradient kernel has become
 * its op's rule, and each kernel that is not kept its formula, and so on down. One that has no formula stays.
 * No memo is left. No pass has run, and the caller frees the trace, even after a failure. Fails if the plan has
 * an obstacle or an input that was not a tensor of its own, or if a tensor that it reaches from outside is
 * gone. */
tg_status tgi_lower(const struct plan *plan, step_filter *keeps, struct trace *lowered, const char *who);

#endif
