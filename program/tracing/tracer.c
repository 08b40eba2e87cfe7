/* Writing down steps and cues, and refusing what no plan could repeat. */
#include "ops/activations/activation.h"
#include "program/tracing/cache.h"

/* ---- Steps ---- */

static inline bool is_from_operands(const struct tracing *tracing, int term)
{
    return term != NO_TERM && (term < tracing->first_inner_term || tracing->trace.terms[term].is_from_operands);
}

static tg_status add_step(struct tracing *tracing, struct call *call)
{
    struct trace *trace = &tracing->trace;
    struct step *step =
        tgi_add_step(trace, &(struct step){call->op, call->who, call->attrs, .count = call->count,
                                           .result_count = call->result_count, .view_start = call->view_start,
                                           .traced = trace->step_count, .record = -1,
                                           .is_paused = extra_pauses(tracing) > 0});
    if (!step) return TG_ERROR_MEMORY;
    bool varies = changes_state(call->op), has_operands = false;
    for (int i = 0; i < call->count; i++) {
        if (tgi_find_term(tracing, call->in[i], call->inputs[i], &step->in[i])) return TG_ERROR_MEMORY;
        varies |= call->in[i] && trace->terms[step->in[i]].varies;
        has_operands |= is_from_operands(tracing, step->in[i]);
    }
    for (int i = 0; i < call->result_count; i++) {
        struct value *out = &call->out[i];
        out->id = 0;
        if (!is_there(out)) continue;
        if ((step->out[i] = tgi_add_term(trace, out, written_count(step) ? WRITTEN : COMPUTED, call->who)) ==
                NO_TERM ||
            (written_count(step) && tgi_shadow(tracing, call->inputs[i], -1)))
            return TG_ERROR_MEMORY;
        trace->terms[step->out[i]].varies = varies, trace->terms[step->out[i]].step = step->traced;
        trace->terms[step->out[i]].is_from_operands = has_operands;
        out->id = tracing->first_described + (uint64_t)step->out[i];
        if (call->thread->tape.is_recording && dtype_in(out->dtype, DIFFERENTIABLE_DTYPES | QUANTIZED_DTYPES))
            step->record = tape_length_of(tracing);
        if (out->dtype == TG_STRING) tracing->obstacle = (struct obstacle){call->who, "computes with strings"};
        if (written_count(step) && call->in[i] && !is_described_alike(out, call->in[i]))
            tracing->obstacle = (struct obstacle){call->who, "changes the scale of a variable"};
    }
    give_absent_results_ids(call);
    return TG_OK;
}

/* A message that adds to the refusal stays. */
static tg_status fail_again(const struct tracing *tracing)
{
    if (tg_error() == tracing->refusal && (!tracing->message || strstr(tg_error_message(), tracing->message)))
        return tg_error();
    return tracing->message ? tg_fail(tracing->refusal, "%s", tracing->message)
                            : tg_fail(TG_ERROR_MEMORY, "%s: out of memory", tracing->who);
}

static tg_status describe(struct call *call)
{
    struct tracing *tracing = (struct tracing *)call->thread->tracer;
    if (tracing->refusal) return fail_again(tracing);
    return add_step(tracing, call) ? tgi_refuse(tracing, TG_ERROR_MEMORY) : TG_OK;
}

/* ---- Cues ---- */

static uint64_t hash_of_cue(const struct tracing *tracing, const struct cue *cue, uint64_t hash)
{
    hash = mixed(mixed(mixed(hash, (uintptr_t)cue->op), (uintptr_t)cue->who), (uint64_t)cue->tape_length);
    hash = mixed(mixed(mixed(hash, (uint64_t)cue->pauses), cue->is_recording), (uint64_t)cue->step_count);
    for (int i = 0; i < cue->count; i++) hash = mixed(hash, (uint64_t)cue->in[i].term);
    for (int i = 0; i < cue->result_count; i++) hash = mixed(hash, (uint64_t)cue->out[i]);
    return mixed_bytes(mixed(hash, (uint64_t)tracing->source_count), cue->attrs, cue->op->attrs_size);
}

static struct cue *begin_cue(struct tracing *tracing, const struct call *call)
{
    struct script *draft = &tracing->draft;
    struct cue *cues = tgi_with_room(&draft->storage, draft->cues, draft->cue_count, &tracing->cue_capacity,
                                     sizeof *cues, call->who);
    if (!cues) return NULL;
    struct cue *cue = &(draft->cues = cues)[draft->cue_count];
    *cue = (struct cue){call->op,
                        call->who,
                        call->attrs,
                        .count = call->count,
                        .result_count = call->result_count,
                        .pauses = extra_pauses(tracing),
                        .tape_length = tape_length_of(tracing),
                        .caller = call->thread->who,
                        .is_recording = call->thread->tape.is_recording};
    if (tgi_store_cue(tracing, cue)) return NULL;
    for (int i = 0; i < call->count; i++) {
        int known = tracing->source_count, term = NO_TERM;
        if (tgi_find_term(tracing, call->in[i], call->inputs ? call->inputs[i] : NULL, &term)) return NULL;
        bool is_source = term != NO_TERM && !is_described_by(tracing, call->in[i]);
        cue->in[i] =
            (struct cue_input){term, is_source ? (int)(tgi_source_of(tracing, term) - tracing->sources) : -1,
                               tracing->source_count > known};
        if (cue->in[i].is_first) tracing->sources[known].is_cued = true;
    }
    return cue;
}

static void end_cue(struct tracing *tracing, struct cue *cue, const struct call *call, tg_tensor *first)
{
    struct script *draft = &tracing->draft;
    for (int i = 0; first && i < call->result_count; i++) {
        const tg_tensor *x = call->op->flags & OP_WRITES_INPUTS ? call->inputs[i]
                             : i == 0                           ? first
                                                                : call->results[i];
        cue->out[i] = x == TG_NO_TENSOR ? NO_TERM : term_of(tracing, value_at(x));
        /* A source that comes back as it is has no handle that the cue could make. */
        draft->can_be_followed &= x == TG_NO_TENSOR || is_described_by(tracing, value_at(x));
    }
    cue->step_count = tracing->trace.step_count, cue->term_count = tracing->trace.term_count;
    cue->source_count = tracing->source_count,
    cue->record_count = (int)max64(tape_length_of(tracing) - cue->tape_length, 0);
    cue->hash = hash_of_cue(tracing, cue, draft->cue_count ? cue[-1].hash : 0);
    draft->can_be_followed &= first != NULL;
    tracing->cue_count = ++draft->cue_count;
}

/* The op gets the attributes as they were kept, so one that its table leaves out cannot go unnoticed. */
static tg_tensor *run_as_cue(struct tracing *tracing, struct call *call, tg_tensor *(*run)(struct call *call))
{
    struct cue *cue = begin_cue(tracing, call);
    SCOPED void *attrs = cue ? tgi_alloc(1, call->op->attrs_size, call->who) : NULL;
    if (!attrs) return tgi_refuse(tracing, TG_ERROR_MEMORY), NULL;
    if (call->attrs) call->attrs = memcpy(attrs, cue->attrs, call->op->attrs_size);
    tracing->first_inner_term = tracing->trace.term_count;
    tracing->call_depth++;
    tg_tensor *first = run(call);
    tracing->call_depth--;
    end_cue(tracing, cue, call, first);
    return first;
}

/* ---- Calls that are said in others ---- */

static tg_tensor *run_and_replace(const struct call *call)
{
    tg_tensor *x = *call->inputs, *y = tgi_run(call->op, call->inputs, call->count, call->attrs);
    if (y &&
        (value_at(y)->dtype != value_at(x)->dtype || !same_shape(&value_at(y)->shape, &value_at(x)->shape)))
        return tgi_fail_null(TG_ERROR_ARGUMENT,
                             "%s: a traced function cannot change the dtype or shape of a tensor from outside",
                             call->who);
    tg_status status = tgi_act(&tgi_replace_op, call->who, (tg_tensor *[]){x, y}, 2, NULL, 1);
    tgi_dispose(call->thread, y);
    return status ? NULL : x;
}

static tg_tensor *replace_inside(const struct call *call)
{
    tg_tensor *y = tg_clone(call->inputs[1]);
    if (!y) return NULL;
    release_value(call->thread, value_at(*call->inputs));
    *value_at(*call->inputs) = *value_at(y);
    return TG_NO_TENSOR;
}

/* Once the number of a tg_scale or a tg_shift has been seen to change, all such numbers become scalars.
 * Gradient rules then pass them on, and a backward pass stays one cue. NULL if the call is no such one. */
static tg_tensor *split_numbers(const struct call *call, bool *is_split)
{
    const struct activation_use *use = call->attrs;
    if (!use || !is_line(call->op) || call->is_in_place || !dtype_in(call->in[0]->dtype, REAL_DTYPES) ||
        !isnan(use->out_scale) || !isnan(use->out_offset))
        return NULL;
    double factor = use->parameters[0], term = use->parameters[1];
    if (!(*is_split = isfinite(factor) && factor != 0 && isfinite(term) && (factor != 1 || term != 0)))
        return NULL;
    tg_tensor *y = factor == 1 ? *call->inputs : tg_mul(*call->inputs, tg_scalar(factor));
    return term == 0 ? y : tg_add(y, tg_scalar(term));
}

HOT static tg_tensor *intercept(struct call *call, tg_tensor *(*run)(struct call *call))
{
    struct tracing *tracing = (struct tracing *)call->thread->tracer;
    if (call->is_in_place && !is_inside(tracing, *call->inputs)) return run_and_replace(call);
    if (call->op == &tgi_replace_op && is_inside(tracing, *call->inputs) && !tracing->subject->is_derived)
        return replace_inside(call);
    if (tracing->call_depth > 0 || (call->op->compose && (call->op->flags & OP_IS_OPEN))) return run(call);
    bool is_split = false;
    tg_tensor *first = tracing->splits_numbers ? split_numbers(call, &is_split) : NULL;
    if (is_split) return first;
    /* An inner watcher must hear of each op. */
    if (call->thread->watcher != &tracing->tracer.watcher) {
        tracing->draft.can_be_followed = false;
        if (tgi_stop_following(tracing)) return NULL;
    }
    if (tracing->refusal && fail_again(tracing)) return NULL;
    if (is_following(tracing) && tgi_follow(tracing, call, &first)) return NULL;
    return first ? first : run_as_cue(tracing, call, run);
}

/* ---- Events ---- */

static tg_status refuse(struct tracing *tracing, const char *who, const char *problem)
{
    if (tracing->refusal) return fail_again(tracing);
    const char *what =
        tracing->subject->reading == READS_IN_CALLBACKS ? "a compiled function" : "a function that is traced";
    return tgi_refuse(tracing, tg_fail(TG_ERROR_ARGUMENT, "%s: %s %s", who, what, problem));
}

static inline bool may_call_back(const struct tracing *tracing)
{
    return tracing->callback_depth > 0 && tracing->subject->reading != READS_NOTHING;
}

static tg_status allow_reading(struct tracing *tracing, const struct event *event)
{
    const struct value *value = value_at(event->tensor);
    int term = term_of(tracing, value);
    bool varies = term == NO_TERM ? !is_local(tracing, value) || slot_at(event->tensor)->is_variable
                                  : trace_of(tracing)->terms[term].varies;
    if (varies && !may_call_back(tracing) && tracing->subject->reading != READS_ANYTHING)
        return refuse(tracing, event->who,
                      tracing->subject->reading == READS_NOTHING
                          ? "cannot read elements; carry the tensor out, or branch on it with tg_cond"
                          : "cannot read elements that may change from run to run; make the tensor an output, "
                            "and move this call out of the function");
    /* With other numbers from the function, that call could do something else. */
    if (tracing->call_depth > 0 && is_from_operands(tracing, term)) tracing->draft.can_be_followed = false;
    if (varies)
        tracing->obstacle =
            (struct obstacle){tracing->callback_depth ? tracing->callback : event->who, "reads elements"};
    if ((varies && tgi_stop_following(tracing)) || tgi_peek(tracing, event->tensor, event->who))
        return tgi_refuse(tracing, tg_error());
    /* The reader may go on to write, and the steps so far have not run yet. */
    struct source *source =
        varies && term != NO_TERM && !is_described_by(tracing, value) ? tgi_source_of(tracing, term) : NULL;
    if (source && !source->is_local && value->buffer)
        unbound(source)->is_local = true, hold_buffer(value->buffer);
    return TG_OK;
}

/* Such a call may take any tensor's elements. */
static tg_status allow_anything(struct tracing *tracing, const struct event *event)
{
    if (!may_call_back(tracing))
        return refuse(tracing, event->who, "cannot replay this call; move it out of the function");
    tracing->obstacle = (struct obstacle){tracing->callback, "does what no plan can"};
    if (tgi_stop_following(tracing)) return tg_error();
    const struct scope_state *scopes = &tracing->thread->scopes;
    for (size_t i = scopes->count;
         i-- > 0 && i < scopes->count && scopes->owned[i].depth > tracing->outer.scope_depth;) {
        tg_tensor *x = scopes->owned[i].tensor;
        if (live_slot(x) && tgi_peek(tracing, x, event->who)) return tgi_refuse(tracing, tg_error());
    }
    return tgi_tell_outside(tracing, event);
}

static tg_status add_assumption(struct tracing *tracing, const struct assumption *assumption)
{
    enum { LOOKS_BACK = 8 }; /* a repeat that is missed costs only time */
    for (int back = 1; back <= LOOKS_BACK && back <= tracing->assumption_count; back++)
        if (memcmp(&tracing->assumptions[tracing->assumption_count - back], assumption, sizeof *assumption) ==
            0)
            return TG_OK;
    if ((size_t)tracing->assumption_count == tracing->assumption_capacity) {
        struct assumption *list =
            tgi_grow(tracing->assumptions, &tracing->assumption_capacity, 1, sizeof *list, tracing->who);
        if (!list) return tgi_refuse(tracing, TG_ERROR_MEMORY);
        tracing->assumptions = list;
    }
    tracing->assumptions[tracing->assumption_count++] = *assumption;
    return TG_OK;
}

static tg_status notice(struct watcher *watcher, const struct event *event)
{
    struct tracing *tracing = (struct tracing *)watcher;
    switch (event->kind) {
    case READS_ELEMENTS: return allow_reading(tracing, event);
    case STARTS_VARIABLE:
        tgi_cache_of_loops()->novelties++;
        return event->tensor ? tgi_peek(tracing, event->tensor, event->who) : TG_OK;
    case CANNOT_REPLAY: return allow_anything(tracing, event);
    case USES_TENSOR:
        if (is_inside(tracing, event->tensor)) return TG_OK;
        if (tgi_note_handle(tracing, event->tensor)) return tgi_refuse(tracing, TG_ERROR_MEMORY);
        break;
    case DISPOSES:
        if (is_inside(tracing, event->tensor) ||
            (is_local(tracing, value_at(event->tensor)) && !slot_at(event->tensor)->is_variable))
            return TG_OK;
        return refuse(tracing, event->who, "has disposed a tensor from outside; move that out of the function");
    case ASSUMES:
        if (add_assumption(tracing, event->assumption)) return TG_ERROR_MEMORY;
        break;
    case READS_RECORDS:
        tracing->draft.can_be_followed = false;
        if (tgi_stop_following(tracing)) return tg_error();
        break;
    case OPENS_CALLBACK:
        if (tgi_tell_outside(tracing, event)) return tg_error();
        if (tracing->callback_depth++ == 0) tracing->callback = event->who;
        tracing->draft.calls_back = true;
        tracing->draft.can_be_followed &= tracing->call_depth == 0;
        return TG_OK;
    case CLOSES_CALLBACK: tracing->callback_depth--; break;
    default: return TG_OK;
    }
    return tgi_tell_outside(tracing, event);
}

/* ---- The call ---- */

static const struct op enter_op = {"enter"}, leave_op = {"leave"};

static tg_tensor *do_nothing(UNUSED struct call *call) { return TG_NO_TENSOR; }

/* An argument comes under a handle of its own, so that it can be told from the same tensor reached from
 * outside. */
static tg_tensor *argument_at(const struct tracing *tracing, int index)
{
    const struct subject *subject = tracing->subject;
    if (!subject->arguments[index]) return TG_NO_TENSOR;
    if (is_variable_argument(subject, index)) return subject->handles[index];
    return described_handle(tracing->thread, subject->arguments[index], subject->arguments[index]->id,
                            tracing->who);
}

static tg_status leave(struct tracing *tracing, tg_tensor *const *inputs, tg_tensor **outputs)
{
    const struct subject *subject = tracing->subject;
    int count = subject->function.output_count;
    for (int i = 0; subject->handles && i < subject->function.input_count; i++) {
        const struct slot *slot = live_slot(inputs[i]);
        if (inputs[i] != subject->handles[i] && (!slot || slot->value.id != subject->arguments[i]->id))
            return tg_fail(
                TG_ERROR_ARGUMENT,
                "%s: the function disposed or overwrote input %d, which is no variable; move that out of it",
                tracing->who, i);
    }
    if (is_following(tracing) && tgi_takes_outputs(tracing, outputs)) return TG_OK;
    const struct value **values = (void *)(outputs + count);
    for (int i = 0; i < count; i++) values[i] = outputs[i] == TG_NO_TENSOR ? NULL : value_at(outputs[i]);
    if (!intercept(&(struct call){&leave_op, tracing->who, tracing->thread, outputs, values, count},
                   do_nothing))
        return tg_error();
    if (is_following(tracing)) return TG_OK;

    struct trace *trace = &tracing->trace;
    if (!(trace->outputs = store_array(&trace->storage, count, sizeof(int), NULL, tracing->who)))
        return TG_ERROR_MEMORY;
    for (; trace->output_count < count; trace->output_count++) {
        const struct value *value = values[trace->output_count];
        trace->outputs[trace->output_count] = value ? term_of(tracing, value) : NO_TERM;
        if (value && value->dtype == TG_STRING) tracing->obstacle = (struct obstacle){"f", "gives strings"};
    }
    return TG_OK;
}

ALWAYS_INLINE void stop_tracing(struct tracing *const *stopping)
{
    struct tracing *tracing = *stopping;
    tgi_unwind(&tracing->outer);
    for (int i = 0; i < tracing->shadow_count; i++)
        if (live_slot(tracing->shadows[i].tensor))
            value_at(tracing->shadows[i].tensor)->id = tracing->shadows[i].id;
}

HOT tg_status tgi_call_traced(struct tracing *tracing)
{
    struct thread *thread = tracing->thread;
    const struct subject *subject = tracing->subject;
    const struct step_function *function = &subject->function;
    tg_tensor *few[3 * MOST_INPUTS];
    size_t room = (size_t)function->input_count + 2 * (size_t)function->output_count;
    SCOPED tg_tensor **many = room > COUNT(few) ? tgi_alloc(room, sizeof(void *), tracing->who) : NULL;
    if (room > COUNT(few) && !many) return TG_ERROR_MEMORY;
    tg_tensor **inputs = many ? many : few, **outputs = inputs + function->input_count;

    tracing->tracer.watcher = (struct watcher){notice, keeps_derivatives(thread) ? NEEDS_DERIVATIVES : 0};
    tracing->tracer.intercept = intercept, tracing->tracer.describe = describe;
    tracing->tracer.run = tgi_run_in_full;
    tracing->draft.can_be_followed = true, tracing->draft.calls_back = false;
    tracing->outer = begin_guard(thread);
    ON_EXIT(stop_tracing) struct tracing *stopping = tracing;
    thread->tracer = &tracing->tracer, thread->watcher = &tracing->tracer.watcher;
    if (subject->is_derived) set_pauses(thread, thread->tape.pauses + 1);
    tracing->pauses = all_pauses(thread);

    if (!(is_following(tracing) && tracing->script->cues->who == tracing->who &&
          tgi_takes_arguments(tracing)) &&
        !intercept(&(struct call){&enter_op, tracing->who, thread, subject->handles, subject->arguments,
                                  function->input_count},
                   do_nothing))
        return tg_error();
    for (int i = 0; i < function->input_count; i++)
        if (!(inputs[i] = argument_at(tracing, i))) return TG_ERROR_MEMORY;
    tg_status status = tgi_call_fenced(function, inputs, outputs);
    return tracing->refusal ? fail_again(tracing) : status ? status : leave(tracing, inputs, outputs);
}
