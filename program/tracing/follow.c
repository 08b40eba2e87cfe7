/* Holding a function's calls against a script. */
#include "ops/activations/activation.h"
#include "program/tracing/tracing.h"

typedef uint64_t words __attribute__((vector_size(16), aligned(1), may_alias));

ALWAYS_INLINE words difference_at(const struct cue *cue, const char *given, size_t at)
{
    return (*(const words *)(given + at) & *(const words *)((const char *)cue->mask + at)) ^
           *(const words *)((const char *)cue->attrs + at);
}

ALWAYS_INLINE bool has_attrs_of(const struct cue *cue, const struct op *op, const char *given)
{
    size_t size = op->attrs_size;
    if (size == 0) return true;
    /* The commonest attributes have no bytes that mean nothing. */
    if (size == sizeof(struct activation_use) && LIKELY(memcmp(given, cue->attrs, size) == 0)) return true;
    if (size < sizeof(words)) {
        const char *kept = cue->attrs, *mask = cue->mask;
        while (size > 0 && kept[size - 1] == (given[size - 1] & mask[size - 1])) size--;
        return size == 0;
    }
    words difference = difference_at(cue, given, 0);
    while (size > sizeof(words)) difference |= difference_at(cue, given, size -= sizeof(words));
    return !(difference[0] | difference[1]);
}

/* Sources that no cue takes are the script's own constants. */
HOT static void take_constants(struct tracing *tracing, int count)
{
    const struct script *script = tracing->script;
    map_sources(tracing);
    for (; tracing->source_count < count; tracing->source_count++) {
        int term = script->sources[tracing->source_count].term;
        struct source *source = &tracing->sources[tracing->source_count];
        source->value = *value_in(&script->routine->trace, term);
        source->value.id = tracing->first_described + (uint64_t)term;
        source->tensor = NULL, source->bound_to = 0, source->term = term, source->is_local = true;
        source->is_argument = source->is_named = source->is_written = source->is_cued = false;
    }
}

static bool suits(const struct source *source, const struct term *term)
{
    return source->is_local != term->varies &&
           (term->origin == CONSTANT ? have_same_elements(&source->value, &term->value)
                                     : is_described_alike(&source->value, &term->value));
}

HOT NEVER_INLINE static bool takes_new_source(struct tracing *tracing, int term, const struct value *value,
                                              tg_tensor *handle, const struct slot *slot)
{
    const struct term *expected = &tracing->script->routine->trace.terms[term];
    map_sources(tracing);
    if (!is_described_alike(value, &expected->value) || is_described_by(tracing, value) ||
        !adds_key(&tracing->terms, value->id, term))
        return false;
    struct source *source = &tracing->sources[tracing->source_count++];
    set_source(tracing, source, value, handle, slot);
    source->term = term, source->is_cued = true;
    return source->is_local ? suits(source, expected) : expected->varies;
}

/* The list still has the last run's sources, and weights seldom change between two runs. */
ALWAYS_INLINE bool takes_source(struct tracing *tracing, int term, const struct value *value, tg_tensor *handle,
                                const struct slot *slot)
{
    struct source *last = &tracing->sources[tracing->source_count];
    if (RARELY(last->value.id != value->id || last->bound_to != tracing->script->serial ||
               last->tensor != handle || last->value.data != value->data))
        return takes_new_source(tracing, term, value, handle, slot);
    if (tracing->terms.count && tgi_look_up(&tracing->terms, value->id) >= 0) return false;
    tracing->source_count++, tracing->same_count++;
    return true;
}

static inline bool is_known_input(const struct tracing *tracing, const struct cue_input *in,
                                  const struct value *value)
{
    return in->source < 0
               ? value->id == tracing->first_described + (uint64_t)in->term
               : in->source < tracing->source_count && value->id == tracing->sources[in->source].value.id;
}

/* Once it has refused a value, it refuses it again. */
ALWAYS_INLINE bool takes_input(struct tracing *tracing, const struct cue_input *in, const struct value *value,
                               tg_tensor *handle, const struct slot *slot)
{
    if (RARELY(!in->is_first)) return is_known_input(tracing, in, value);
    if (RARELY(tracing->source_count < in->source)) take_constants(tracing, in->source);
    return LIKELY(tracing->source_count == in->source) && takes_source(tracing, in->term, value, handle, slot);
}

ALWAYS_INLINE bool takes_inputs(struct tracing *tracing, const struct cue *cue, const struct call *call)
{
    for (int i = 0; i < call->count; i++) {
        tg_tensor *handle = cue->in[i].is_first && call->inputs ? call->inputs[i] : NULL;
        if (call->in[i]
                ? !takes_input(tracing, &cue->in[i], call->in[i], handle, handle ? live_slot(handle) : NULL)
                : cue->in[i].term != NO_TERM)
            return false;
    }
    return true;
}

static inline void aim_at(struct tracing *tracing, const struct cue *cue)
{
    tracing->next_cue = cue, tracing->tracer.run = cue->follower;
}

HOT bool tgi_takes_arguments(struct tracing *tracing)
{
    const struct subject *subject = tracing->subject;
    const struct cue *cue = tracing->script->cues;
    bool holds = cue->count == subject->function.input_count;
    for (int i = 0; holds && i < cue->count; i++) {
        const struct value *value = subject->arguments[i];
        tg_tensor *handle = value && subject->handles ? subject->handles[i] : NULL;
        holds = LIKELY(value) ? takes_input(tracing, &cue->in[i], value, handle,
                                            handle ? slot_of_argument(subject, i) : NULL)
                              : cue->in[i].term == NO_TERM;
    }
    if ((tracing->cue_count = holds)) aim_at(tracing, cue + 1);
    return holds;
}

ALWAYS_INLINE bool takes_tensors(struct tracing *tracing, const struct cue *cue, tg_tensor *const *inputs,
                                 int count, bool takes_sources)
{
    const struct cue_input *in = cue->in;
#pragma GCC unroll 2
    for (int i = 0; i < count; i++, in++, inputs++) {
        const struct slot *slot = live_slot(*inputs);
        if (!LIKELY(LIKELY(slot) ? takes_sources ? takes_input(tracing, in, &slot->value, *inputs, slot)
                                                 : is_known_input(tracing, in, &slot->value)
                                 : *inputs == TG_NO_TENSOR && in->term == NO_TERM))
            return false;
    }
    return true;
}

static inline const struct cue *next_cue(const struct tracing *tracing)
{
    return &tracing->script->cues[tracing->cue_count];
}

ALWAYS_INLINE bool has_tape_of(const struct thread *thread, const struct tracing *tracing,
                               const struct cue *cue)
{
    return LIKELY(cue->is_recording == thread->tape.is_recording &&
                  cue->tape_length == (int)(thread->tape.length - tracing->tracer.tape_length) &&
                  cue->pauses == all_pauses(thread) - tracing->pauses);
}

static inline bool takes_next_cue(struct tracing *tracing, const struct call *call)
{
    const struct cue *cue = next_cue(tracing);
    return cue->op == call->op && cue->who == call->who && cue->count == call->count &&
           cue->result_count == call->result_count && has_tape_of(tracing->thread, tracing, cue) &&
           has_attrs_of(cue, call->op, call->attrs) && takes_inputs(tracing, cue, call);
}

/* ---- When a call differs ---- */

static const struct cue *last_cue(const struct tracing *tracing)
{
    static const struct cue none;
    return tracing->cue_count ? &tracing->script->cues[tracing->cue_count - 1] : &none;
}

/* Leaves the sources as they were after the last cue that held. */
static void take_back_sources(struct tracing *tracing)
{
    int count = last_cue(tracing)->source_count;
    tracing->same_count = 0;
    for (; tracing->source_count > count; tracing->source_count--)
        if (tracing->sources[tracing->source_count - 1].is_local)
            release_value(tracing->thread, &tracing->sources[tracing->source_count - 1].value);
    take_constants(tracing, count);
    struct id_map *terms = &tracing->terms;
    clear_map(terms);
    for (int i = 0; i < count; i++) index_or_new(terms, tracing->sources[i].value.id, tracing->sources[i].term);
}

static bool has_same_start(const struct tracing *tracing, const struct script *rival)
{
    bool is_same =
        rival != tracing->script && rival->key == tracing->script->key && can_follow(tracing, rival) &&
        rival->cue_count > tracing->cue_count &&
        (tracing->cue_count == 0 || rival->cues[tracing->cue_count - 1].hash == last_cue(tracing)->hash);
    for (int i = 0; is_same && i < tracing->source_count; i++)
        is_same = suits(&tracing->sources[i], &rival->routine->trace.terms[tracing->sources[i].term]);
    return is_same;
}

/* The tape has only places for the steps that were skipped, and a backward pass may now want the records. */
static tg_status restore_records(const struct tracing *tracing)
{
    const struct trace *trace = &tracing->trace;
    size_t widest = (size_t)tgi_widest_step(trace);
    SCOPED struct value *values =
        tgi_alloc((size_t)trace->term_count + 2 * widest, sizeof *values, tracing->who);
    if (!values) return TG_ERROR_MEMORY;
    for (int i = 0; i < trace->term_count; i++)
        values[i] = *value_in(trace, i), values[i].id = tracing->first_described + (uint64_t)i;
    for (int i = 0; i < tracing->source_count; i++)
        values[tracing->sources[i].term].id = tracing->sources[i].value.id;
    struct value *out = values + trace->term_count;
    for (const struct step *step = trace->steps; step < end_of_steps(trace); step++) {
        if (step->record < 0 || step->record >= tape_length_of(tracing)) continue;
        struct call call = tgi_call_of(step, values, sizeof *values, (void *)(out + widest), out);
        give_absent_results_ids(&call);
        if (tgi_record_at(tracing->thread, tracing->tracer.tape_length + (size_t)step->record, &call))
            return TG_ERROR_MEMORY;
    }
    return TG_OK;
}

tg_status tgi_store_cue(struct tracing *tracing, struct cue *cue)
{
    struct storage *storage = &tracing->draft.storage;
    const char *who = tracing->who;
    void *mask = tgi_store(storage, cue->op->attrs_size, NULL, who);
    if (!mask || !(cue->attrs = tgi_store_attrs(storage, cue->op, cue->attrs, who)) ||
        !(cue->in = store_array(storage, cue->count, sizeof *cue->in, cue->in, who)) ||
        !(cue->out = store_array(storage, cue->result_count, sizeof(int), cue->out, who)))
        return TG_ERROR_MEMORY;
    tgi_mask_attrs(cue->op, mask, cue->attrs);
    cue->mask = mask;
    return TG_OK;
}

static tg_status copy_cues(struct tracing *tracing, const struct cue *cues)
{
    struct script *draft = &tracing->draft;
    for (; draft->cue_count < tracing->cue_count; draft->cue_count++) {
        struct cue *room = tgi_with_room(&draft->storage, draft->cues, draft->cue_count, &tracing->cue_capacity,
                                         sizeof *room, tracing->who);
        if (!room) return TG_ERROR_MEMORY;
        struct cue *cue = &(draft->cues = room)[draft->cue_count];
        *cue = cues[draft->cue_count];
        if (tgi_store_cue(tracing, cue)) return TG_ERROR_MEMORY;
    }
    return TG_OK;
}

tg_status tgi_stop_following(struct tracing *tracing)
{
    if (!is_following(tracing)) return TG_OK;
    take_back_sources(tracing);
    const struct script *script = tracing->script;
    const struct cue *last = last_cue(tracing);
    struct trace *trace = &tracing->trace;
    tracing->script = NULL, tracing->tracer.run = tgi_run_in_full;
    bool has_failed =
        tgi_copy_start(trace, &script->routine->trace, last->term_count, last->step_count, tracing->who) ||
        copy_cues(tracing, script->cues);
    for (int i = 0; !has_failed && i < trace->step_count; i++) trace->steps[i].is_recomputed = false;
    for (int i = 0; !has_failed && i < tracing->source_count; i++) {
        struct term *term = &trace->terms[tracing->sources[i].term];
        term->origin = INPUT, term->value.data = NULL, term->is_steady = false;
    }
    return has_failed || restore_records(tracing) ? tgi_refuse(tracing, TG_ERROR_MEMORY) : TG_OK;
}

COLD static bool finds_rival(struct tracing *tracing, const struct call *call)
{
    for (struct script *rival = tracing->rivals; rival; rival = rival->next) {
        if (rival->key != tracing->script->key || rival == tracing->script) continue;
        take_back_sources(tracing);
        if (!has_same_start(tracing, rival) || make_room_for_sources(tracing, rival->source_count)) continue;
        tracing->script = rival;
        if (takes_next_cue(tracing, call)) return true;
    }
    return false;
}

/* ---- When it holds ---- */

ALWAYS_INLINE tg_tensor *handle_for(struct tracing *tracing, int term, const char *who)
{
    return described_handle(tracing->thread, &tracing->script->routine->trace.terms[term].value,
                            tracing->first_described + (uint64_t)term, who);
}

static tg_tensor *give_results(struct tracing *tracing, const struct cue *cue, const struct call *call)
{
    if (call->is_in_place) {
        struct value *target = value_at(*call->inputs);
        release_value(call->thread, target);
        describe_like(target, value_in(trace_of(tracing), *cue->out));
        target->id = tracing->first_described + (uint64_t)*cue->out;
        return *call->inputs;
    }
    tg_tensor *only = TG_NO_TENSOR, **results = call->results ? call->results : &only;
    for (int i = 0; i < call->result_count; i++) {
        if (call->op->flags & OP_WRITES_INPUTS) {
            if (tgi_shadow(tracing, call->inputs[i], cue->in[i].source)) return NULL;
            value_at(call->inputs[i])->id = tracing->first_described + (uint64_t)cue->out[i];
        } else if (!(results[i] =
                         cue->out[i] == NO_TERM ? TG_NO_TENSOR : handle_for(tracing, cue->out[i], call->who))) {
            return NULL;
        }
    }
    return *results;
}

static inline size_t records_of(const struct cue *cue) { return (size_t)cue->record_count; }

static inline bool has_room_for_records(const struct thread *thread, const struct cue *cue)
{
    return cue->record_count == 0 || thread->tape.length + records_of(cue) <= thread->tape.records->capacity;
}

HOT tg_status tgi_follow(struct tracing *tracing, struct call *call, tg_tensor **first)
{
    if (!takes_next_cue(tracing, call) && !finds_rival(tracing, call)) return tgi_stop_following(tracing);
    struct thread *thread = tracing->thread;
    const struct cue *cue = next_cue(tracing);
    if (!has_room_for_records(thread, cue) &&
        tgi_grow_tape(thread, thread->tape.length + records_of(cue), call->who))
        return tgi_refuse(tracing, TG_ERROR_MEMORY);
    thread->tape.length += records_of(cue);
    if (++tracing->cue_count < tracing->script->cue_count)
        aim_at(tracing, cue + 1);
    else
        take_constants(tracing, tracing->script->source_count);
    *first = give_results(tracing, cue, call);
    return *first ? TG_OK : tgi_refuse(tracing, TG_ERROR_MEMORY);
}

/* Anything unusual, a lack of room too, goes the long way. So the commonest cases call nothing. */
ALWAYS_INLINE tg_tensor *follow_op(const struct op *op, tg_tensor *const *inputs, int count, void *attrs,
                                   struct thread *thread, bool takes_sources)
{
    struct tracing *tracing = (struct tracing *)thread->tracer;
    const struct cue *cue = tracing->next_cue;
    if (!LIKELY(cue->op == op && cue->count == count && cue->caller == thread->who &&
                thread->watcher == &tracing->tracer.watcher) ||
        !has_tape_of(thread, tracing, cue) || !LIKELY(has_attrs_of(cue, op, attrs)) ||
        !LIKELY(has_slot_at_hand(thread) && has_room_for_records(thread, cue)) ||
        !takes_tensors(tracing, cue, inputs, count, takes_sources))
        return tgi_run_in_full(op, inputs, count, attrs, thread);
    tracing->cue_count++, thread->tape.length += records_of(cue);
    aim_at(tracing, cue + 1);
    return describe_slot(thread, cue->result, tracing->first_described + (uint64_t)*cue->out);
}

HOT static tg_tensor *follow_any(const struct op *op, tg_tensor *const *inputs, int count, void *attrs,
                                 struct thread *thread)
{
    return follow_op(op, inputs, count, attrs, thread, true);
}

HOT static tg_tensor *follow_one(const struct op *op, tg_tensor *const *inputs, int count, void *attrs,
                                 struct thread *thread)
{
    return LIKELY(count == 1) ? follow_op(op, inputs, 1, attrs, thread, false)
                              : tgi_run_in_full(op, inputs, count, attrs, thread);
}

HOT static tg_tensor *follow_two(const struct op *op, tg_tensor *const *inputs, int count, void *attrs,
                                 struct thread *thread)
{
    return LIKELY(count == 2) ? follow_op(op, inputs, 2, attrs, thread, false)
                              : tgi_run_in_full(op, inputs, count, attrs, thread);
}

COLD void tgi_choose_follower(struct cue *cue, const struct trace *trace)
{
    bool takes_sources = false;
    for (int i = 0; i < cue->count; i++) takes_sources |= cue->in[i].is_first;
    cue->result =
        cue->result_count == 1 && !(cue->op->flags & OP_WRITES_INPUTS) ? value_in(trace, *cue->out) : NULL;
    cue->follower = !cue->result                      ? tgi_run_in_full
                    : takes_sources || cue->count > 2 ? follow_any
                    : cue->count == 1                 ? follow_one
                                                      : follow_two;
}

HOT bool tgi_takes_outputs(struct tracing *tracing, tg_tensor *const *outputs)
{
    const struct cue *cue = next_cue(tracing);
    if (tracing->cue_count != tracing->script->cue_count - 1 || !has_tape_of(tracing->thread, tracing, cue) ||
        !takes_tensors(tracing, cue, outputs, cue->count, true))
        return false;
    tracing->cue_count++;
    if (tracing->source_count < tracing->script->source_count)
        take_constants(tracing, tracing->script->source_count);
    return true;
}
