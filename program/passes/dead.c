/* Drops the steps and results that nothing needs. */
#include "program/passes/passes.h"

tg_status tgi_drop_dead_steps(struct trace *trace, UNUSED const char *who)
{
    for (int index = trace->step_count - 1; index >= 0; index--) {
        struct step *step = &trace->steps[index];
        if (!step->op) continue;
        bool is_needed = has_effects(step);
        for (int i = 0; i < step->result_count; i++) {
            bool is_read = step->out[i] != NO_TERM && trace->terms[step->out[i]].readers > 0;
            if (!is_read && (step->op->flags & OP_SKIPS_RESULTS) && (i > 0 || !step->op->memo))
                step->out[i] = NO_TERM;
            is_needed |= is_read;
        }
        if (step->op->memo && step->result_count > 1 && step->out[1] == NO_TERM) step->result_count = 1;
        if (is_needed) continue;
        for (int i = 0; i < step->count; i++)
            if (step->in[i] != NO_TERM) trace->terms[step->in[i]].readers--;
        step->op = NULL;
    }
    return TG_OK;
}
