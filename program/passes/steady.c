/* What follows from steady inputs alone is computed again only when those have changed: once for a whole loop,
 * or once for each new value of a program's weights. */
#include "program/passes/passes.h"

/* A steady result keeps its place for ever, so one that is much larger than what it is made from is made anew.
 */
static bool is_worth_keeping(const struct trace *trace, const struct step *step)
{
    size_t allowed = 4096, needed = 0;
    for (int i = 0; i < step->count; i++) {
        const struct term *in = step->in[i] == NO_TERM ? NULL : &trace->terms[step->in[i]];
        if (in && !in->is_steady && in->origin != CONSTANT) return false;
        if (in) allowed += 2 * bytes_of(&in->value);
    }
    for (int i = 0; i < step->result_count; i++)
        if (step->out[i] != NO_TERM) needed += bytes_of(value_in(trace, step->out[i]));
    return needed <= allowed;
}

tg_status tgi_mark_steady_steps(struct trace *trace, UNUSED const char *who)
{
    for (struct step *step = trace->steps; step < end_of_steps(trace); step++) {
        if (!step->op) continue;
        step->is_steady = !changes_state(step->op) && (trace->is_body || !may_fail(step)) &&
                          !step->has_live_attrs && is_worth_keeping(trace, step);
        for (int i = 0; i < step->result_count; i++)
            if (step->out[i] != NO_TERM) trace->terms[step->out[i]].is_steady = step->is_steady;
    }
    return TG_OK;
}
