/* Computes now what no run could change, unless that is much larger than what it is made from. */
#include "program/passes/passes.h"

static bool is_worth_folding(const struct trace *trace, const struct step *step)
{
    size_t allowed = 256, needed = 0;
    for (int i = 0; i < step->count; i++) {
        if (step->in[i] != NO_TERM && trace->terms[step->in[i]].origin != CONSTANT) return false;
        if (step->in[i] != NO_TERM) allowed += 2 * bytes_of(value_in(trace, step->in[i]));
    }
    for (int i = 0; i < step->result_count; i++)
        if (step->out[i] != NO_TERM) needed += bytes_of(value_in(trace, step->out[i]));
    return needed <= allowed && !changes_state(step->op) && !step->has_live_attrs && !routine_in(step);
}

/* Leaves no error, since a step that fails stays, to fail when it runs. */
static tg_status try_step(const struct call *call)
{
    ON_EXIT(tgi_restore_error) struct earlier_error earlier;
    tgi_set_error_aside(&earlier);
    MUTING was_muted = tg_mute_error_handler(true);
    bool is_empty = true;
    for (int i = 0; i < call->result_count; i++) is_empty &= call->out[i].size == 0;
    tg_status status = call->op->check ? call->op->check(call) : TG_OK;
    if (status == TG_OK && !is_empty) status = run_kernel(call);
    tg_error_clear();
    return status;
}

static tg_status fold(struct trace *trace, struct step *step, struct value *room, const char *who)
{
    for (int i = 0; i < step->result_count; i++)
        if (step->out[i] != NO_TERM && tgi_make_constant(trace, step->out[i], NULL, who))
            return TG_ERROR_MEMORY;
    struct call call = tgi_call_of(step, &trace->terms->value, sizeof *trace->terms,
                                   (void *)(room + step->result_count), room);
    tg_status status = try_step(&call);
    if (status == TG_ERROR_MEMORY) return tg_fail(status, "%s: out of memory", who);
    if (status == TG_OK) step->op = NULL;
    for (int i = 0; step->op && i < step->result_count; i++)
        if (step->out[i] != NO_TERM) trace->terms[step->out[i]].origin = COMPUTED;
    return TG_OK;
}

tg_status tgi_fold_constants(struct trace *trace, const char *who)
{
    SCOPED struct value *room = tgi_alloc((size_t)tgi_widest_step(trace), 2 * sizeof *room, who);
    if (!room) return TG_ERROR_MEMORY;
    for (struct step *step = trace->steps; step < end_of_steps(trace); step++) {
        if (!step->op || !is_worth_folding(trace, step)) continue;
        if (is_view(step)) {
            const struct value *whole = value_in(trace, *step->in);
            trace->terms[*step->out].origin = CONSTANT;
            value_in(trace, *step->out)->data = element_at(whole->data, step->view_start, whole->dtype);
            step->op = NULL;
        } else if (fold(trace, step, room, who)) {
            return TG_ERROR_MEMORY;
        }
    }
    return TG_OK;
}
