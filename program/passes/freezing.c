/* Computes now what no run could change. */
#include "program/passes/passes.h"
#include "runtime/platform/float_mode.h"

static inline bool is_constant(const struct trace *trace, int term)
{
    return term == NO_TERM || trace->terms[term].origin == CONSTANT;
}

static bool is_worth_folding(const struct trace *trace, const struct step *step)
{
    size_t allowed = 256;
    for (int i = 0; i < step->count; i++) {
        if (!is_constant(trace, step->in[i])) return false;
        if (step->in[i] != NO_TERM) allowed += 2 * bytes_of(value_in(trace, step->in[i]));
    }
    return bytes_of(value_in(trace, *step->out)) <= allowed;
}

static tg_status fold(struct trace *trace, struct step *step, const char *who)
{
    struct term *out = &trace->terms[*step->out];
    const struct value **in = tgi_trace_alloc(trace, (size_t)step->count * sizeof(void *), NULL, who);
    if (!in) return TG_ERROR_MEMORY;
    for (int i = 0; i < step->count; i++) in[i] = value_in(trace, step->in[i]);
    struct call call = {step->op,
                        step->who,
                        tgi_thread(),
                        .in = in,
                        .count = step->count,
                        .attrs = step->attrs,
                        .out = &out->value,
                        .view_start = NOT_A_VIEW};
    bool is_view = step->kind == VIEW_STEP;
    step->kind = DROPPED;
    out->origin = CONSTANT;
    if (is_view) {
        hold_buffer(out->value.buffer = in[0]->buffer);
        out->value.data = element_at(in[0]->data, step->view_start, in[0]->dtype);
        return TG_OK;
    }
    if (allocate_value(call.thread, &out->value, who) || (step->op->check && step->op->check(&call)))
        return tg_error();
    struct host_floats host = hide_exceptions();
    tg_status status = out->value.size ? step->op->kernel(&call) : TG_OK;
    restore_floats(host);
    return status;
}

tg_status tgi_freeze(struct trace *trace, const char *who)
{
    for (struct term *term = trace->terms; term < trace->terms + trace->term_count; term++) {
        if (term->origin != OUTSIDE || term->step != NO_STEP || term->overwritten != NEVER) continue;
        hold_value(&term->value, value_at(term->tensor));
        term->origin = CONSTANT;
    }
    for (struct step *step = trace->steps; step < trace->steps + trace->step_count; step++)
        if ((step->kind == KERNEL_STEP || step->kind == VIEW_STEP) && is_worth_folding(trace, step) &&
            fold(trace, step, who))
            return tg_error();
    return TG_OK;
}
