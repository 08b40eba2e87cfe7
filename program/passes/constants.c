/* Steps on constants run once. */
#include "program/passes/passes.h"

bool tgi_is_steady(const struct trace *trace, int index, bool with_outside)
{
    const struct term *term = &trace->terms[index];
    if (term->origin == COMPUTED) return trace->steps[term->step].is_steady;
    return term->origin == CONSTANT || (with_outside && !trace->calls_user && term->origin == OUTSIDE &&
                                        term->step == NO_STEP && term->overwritten == NEVER);
}

/* A steady result keeps its place for ever, so one that is much larger than what it is made from is made anew.
 */
static bool is_worth_keeping(const struct trace *trace, const struct step *step)
{
    size_t allowed = 4096;
    for (int i = 0; i < step->count; i++)
        if (step->in[i] != NO_TERM) allowed += 2 * bytes_of(value_in(trace, step->in[i]));
    return step->kind == VIEW_STEP || bytes_of(value_in(trace, *step->out)) <= allowed;
}

void tgi_mark_steady_steps(struct trace *trace, bool with_outside)
{
    for (int index = 0; index < trace->step_count; index++) {
        struct step *step = &trace->steps[index];
        step->is_steady = (step->kind == KERNEL_STEP || step->kind == VIEW_STEP) && !has_effects(step) &&
                          is_worth_keeping(trace, step);
        for (int i = 0; step->is_steady && i < step->count; i++)
            step->is_steady = step->in[i] == NO_TERM || tgi_is_steady(trace, step->in[i], with_outside);
    }
}

tg_status tgi_settle_constants(struct trace *trace, const char *who)
{
    (void)who;
    tgi_mark_steady_steps(trace, false);
    return TG_OK;
}
