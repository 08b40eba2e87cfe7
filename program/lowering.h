/* Saying a routine in fewer kinds of step, for whatever translates it. */
#ifndef TAPEGRAD_PROGRAM_LOWERING_H
#define TAPEGRAD_PROGRAM_LOWERING_H

#include "program/program.h"

/* Whether a step that is no view should stay as it is. */
typedef bool step_filter(const struct trace *trace, const struct step *step);

/* Starts as zeros, and is for tgi_free_lowered even after a failure. */
struct lowered {
    struct trace trace;
    struct routine *routine; /* whose constants the trace borrows */
    step_filter *widens;     /* may be set first: of the steps that stay, those to compute in float64 */
    /* For a program: */
    const struct id_map
        *changing; /* may be set first: handles that count as written, since other programs do that */
    int argument_count;
    int *arguments; /* their terms; NO_TERM for TG_NO_TENSOR */
    tg_tensor *
        *variables; /* for each term: the tensor that it is a value of, if a step writes that; else NULL */
};

/* Each step that is not kept becomes its formula, and so on down; one that has none stays. A loop that is kept
 * keeps its body as it is; only a call with no count may not be, and becomes its steps. No memo is left. Then
 * the passes run. */
tg_status tgi_lower_body(struct routine *body, step_filter *keeps, pass_set passes, struct lowered *lowered,
                         const char *who);

/* The same for a program's script. What it takes from outside and does not write becomes a constant, as it is
 * now. Fails if it has an obstacle or an argument that was not a tensor of its own, or if such a tensor is
 * gone. */
tg_status tgi_lower(const struct script *script, step_filter *keeps, pass_set passes, struct lowered *lowered,
                    const char *who);

void tgi_free_lowered(struct lowered *lowered);

#endif
