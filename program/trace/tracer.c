#include "program/trace/tracer.h"

#include "grad/tape.h"

tg_status tgi_define_term(struct tracer *tracer, const struct value *value, tg_tensor *outside,
                          enum origin origin, int *term)
{
    if ((*term = tgi_add_term(tracer->trace, value, origin, tracer->who)) == NO_TERM) return TG_ERROR_MEMORY;
    tracer->trace->terms[*term].tensor = outside;
    if (outside && tgi_map(&tracer->by_handle, (uintptr_t)outside, *term, tracer->who)) return TG_ERROR_MEMORY;
    return tgi_map(&tracer->by_id, value->id, *term, tracer->who);
}

tg_status tgi_find_term(struct tracer *tracer, const struct value *value, tg_tensor *handle, int *term)
{
    *term = value ? tgi_look_up(&tracer->by_id, value->id) : NO_TERM;
    if (!value) return TG_OK;
    if (*term != NO_TERM) {
        struct term *known = &tracer->trace->terms[*term];
        tracer->has_lost_track |= known->origin == UNKNOWN;
        known->is_named |= known->origin == INPUT && handle && handle == known->tensor;
        return TG_OK;
    }
    bool is_old = value->id < tracer->first_id || value->id >= tgi_thread()->next_id;
    bool is_outside = is_old || (handle && slot_at(handle)->is_variable);
    /* One that is known under another id was written behind our back. */
    tracer->has_lost_track |=
        tracer->follows_outside && is_outside && (!handle || outside_term(tracer, handle) != NO_TERM);
    return tgi_define_term(tracer, value, is_outside ? handle : NULL,
                           is_outside && tracer->follows_outside ? OUTSIDE : CONSTANT, term);
}

static tg_status trace_op(struct tracer *tracer, const struct call *call)
{
    struct trace *trace = tracer->trace;
    const struct memo *memo = call->memo ? *call->memo : NULL;
    struct step *step = tgi_add_step(
        trace,
        (struct step){call->view_start == NOT_A_VIEW ? KERNEL_STEP : VIEW_STEP, call->op, .who = call->who,
                      .attrs = call->attrs, .attrs_size = call->op->attrs_size, .count = call->count,
                      .out_count = 2, .view_start = call->view_start, .is_in_place = call->is_in_place,
                      .is_paused = pauses_from(&call->thread->tape, tracer->tape_depth) > tracer->pauses});
    if (!step) return TG_ERROR_MEMORY;
    bool varies = false;
    for (int i = 0; i < call->count; i++) {
        if (tgi_find_term(tracer, call->in[i], call->inputs[i], &step->in[i])) return TG_ERROR_MEMORY;
        varies |= call->in[i] && trace->terms[step->in[i]].varies;
    }
    if (tgi_define_term(tracer, call->out, NULL, COMPUTED, step->out)) return TG_ERROR_MEMORY;
    trace->terms[*step->out].varies = varies;
    return memo ? tgi_define_term(tracer, &memo->value, NULL, COMPUTED, step->out + 1) : TG_OK;
}

tg_status tgi_trace_event(struct tracer *tracer, const struct event *event)
{
    tg_status status = event->kind == RAN_OP ? trace_op(tracer, event->call)
                       : event->kind == USES_TENSOR
                           ? tgi_find_term(tracer, value_at(event->tensor), event->tensor, &(int){0})
                           : TG_OK;
    tracer->has_lost_track |= status != TG_OK;
    return status;
}

tg_status tgi_begin_tracing(struct tracer *tracer, tg_tensor *const *inputs, int count)
{
    if (tgi_open_trace(tracer->trace, tracer->who)) return TG_ERROR_MEMORY;
    struct thread *thread = tgi_thread();
    tracer->first_id = tgi_more_ids(thread); /* above every id that any thread has given out */
    tracer->tape_depth = thread->tape.depth;
    tracer->pauses = thread->tape.pauses;
    tracer->trace->input_count = count;
    begin_watching(thread, &tracer->watcher);
    for (int i = 0; i < count; i++) {
        bool is_absent = inputs[i] == TG_NO_TENSOR;
        const struct value *value = is_absent ? &(struct value){.id = BORROWED_ID} : value_at(inputs[i]);
        if (tgi_define_term(tracer, value, NULL, is_absent ? UNKNOWN : INPUT, &(int){0}) == TG_OK) continue;
        tgi_end_tracing(tracer, NULL, 0);
        return TG_ERROR_MEMORY;
    }
    return TG_OK;
}

tg_status tgi_end_tracing(struct tracer *tracer, tg_tensor *const *outputs, int count)
{
    struct trace *trace = tracer->trace;
    end_watching(tgi_thread());
    tg_status status =
        outputs
            ? status_of(trace->outputs = tgi_trace_alloc(trace, (size_t)count * sizeof(int), NULL, tracer->who))
            : TG_OK;
    for (int i = 0; outputs && status == TG_OK && i < count; i++)
        status = tgi_find_term(tracer, outputs[i] == TG_NO_TENSOR ? NULL : value_at(outputs[i]), outputs[i],
                               &trace->outputs[trace->output_count++]);
    tgi_free(tracer->by_id.places);
    tgi_free(tracer->by_handle.places);
    return status;
}
