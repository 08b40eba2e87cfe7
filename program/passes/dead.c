/* Drops the steps, memos and gradients that nothing needs. */
#include "program/passes/passes.h"

tg_status tgi_drop_dead_steps(struct trace *trace, const char *who)
{
    (void)who;
    for (int index = trace->step_count - 1; index >= 0; index--) {
        struct step *step = &trace->steps[index];
        if (step->kind == DROPPED || step->kind == ACTION_STEP) continue;
        bool is_needed = has_effects(step);
        for (int i = 0; i < step->out_count; i++) {
            bool is_read = step->out[i] != NO_TERM && trace->terms[step->out[i]].readers > 0;
            if (!is_read && (i > 0 || step->kind == GRADIENT_STEP)) step->out[i] = NO_TERM;
            is_needed |= is_read;
        }
        if (is_needed) continue;
        for (int i = 0; i < step->count; i++)
            if (step->in[i] != NO_TERM) trace->terms[step->in[i]].readers--;
        step->kind = DROPPED;
    }
    return TG_OK;
}
