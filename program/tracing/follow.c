/* Holding a function's calls against a script. */
#include "ops/activations/activation.h"
#include "program/tracing/tracing.h"

typedef uint64_t words __attribute__((vector_size(16), aligned(1), may_alias));

ALWAYS_INLINE words difference_at(const struct cue *cue, const char *given, size_t at)
{
    return (*(const words *)(given + at) & *(const words *)((const char *)cue->mask + at)) ^
           *(const words *)((const char *)cue->attrs + at);
}

ALWAYS_INLINE bool has_attrs_of(const struct cue *cue, const char *given)
{
    size_t size = cue->op->attrs_size;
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
static void take_constants(struct tracing *tracing, int count)
{
    const struct script *script = tracing->script;
    for (; tracing->source_count < count; tracing->source_count++) {
        int term = script->sources[tracing->source_count].term;
        struct source *source = &tracing->sources[tracing->source_count];
        *source = (struct source){*value_in(trace_of(tracing), term), .term = term, .is_local = true};
        source->value.id = tracing->first_described + (uint64_t)term;
    }
}

ALWAYS_INLINE bool suits(const struct source *source, const struct term *term)
{
    return source->is_local != term->varies &&
           (term->origin == CONSTANT ? have_same_elements(&source->value, &term->value)
                                     : is_described_alike(&source->value, &term->value));
}

NEVER_INLINE static bool suits_constant(const struct source *source, const struct term *term)
{
    return suits(source, term);
}

/* On its own, or GCC would take it for a rare case of the many that come before, and copy bytes slowly. */
NEVER_INLINE static bool takes_source(struct tracing *tracing, int term, const struct value *value,
                                      tg_tensor *handle, const struct slot *slot)
{
    struct id_place *place = place_in_map(&tracing->terms, value->id);
    if (place->index >= 0 || is_described_by(tracing, value)) return false;
    *place = (struct id_place){value->id, term}, tracing->terms.count++;
    struct source *source = &tracing->sources[tracing->source_count++];
    set_source(tracing, source, value, handle, slot);
    source->term = term, source->is_cued = true;
    const struct term *expected = &tracing->script->routine->trace.terms[term];
    return expected->origin == CONSTANT ? suits_constant(source, expected) : suits(source, expected);
}

/* Once it has refused a value, it refuses it again. */
ALWAYS_INLINE bool takes_input(struct tracing *tracing, const struct cue_input *in, const struct value *value,
                               tg_tensor *handle, const struct slot *slot)
{
    if (in->source < 0) return value->id == tracing->first_described + (uint64_t)in->term;
    if (!in->is_first)
        return in->source < tracing->source_count && value->id == tracing->sources[in->source].value.id;
    if (tracing->source_count < in->source) take_constants(tracing, in->source);
    return tracing->source_count == in->source && takes_source(tracing, in->term, value, handle, slot);
}

ALWAYS_INLINE bool takes_inputs(struct tracing *tracing, const struct cue *cue, const struct call *call)
{
    for (int i = 0; i < call->count; i++) {
        tg_tensor *handle = call->inputs ? call->inputs[i] : NULL;
        if (call->in[i] ? !takes_input(tracing, &cue->in[i], call->in[i], handle, live_slot(handle))
                        : cue->in[i].term != NO_TERM)
            return false;
    }
    return true;
}

bool tgi_takes_arguments(struct tracing *tracing, const struct call *call)
{
    return tracing->script->cues->count == call->count && takes_inputs(tracing, tracing->script->cues, call);
}

static inline const struct cue *next_cue(const struct tracing *tracing)
{
    return &tracing->script->cues[tracing->cue_count];
}

ALWAYS_INLINE bool has_tape_of(const struct tracing *tracing, const struct cue *cue)
{
    return cue->is_recording == tracing->thread->tape.is_recording &&
           cue->old_tape_length == tape_length_of(tracing) && cue->pauses == extra_pauses(tracing);
}

static inline bool takes_next_cue(struct tracing *tracing, const struct call *call)
{
    const struct cue *cue = next_cue(tracing);
    return cue->op == call->op && cue->who == call->who && cue->count == call->count &&
           cue->result_count == call->result_count && has_tape_of(tracing, cue) &&
           has_attrs_of(cue, call->attrs) && takes_inputs(tracing, cue, call);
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
        rival != tracing->script && rival->key == tracing->script->key && rival->can_be_followed &&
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
    tracing->script = NULL;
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
        if (!has_same_start(tracing, rival) || tgi_make_room_for_sources(tracing, rival->source_count))
            continue;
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

ALWAYS_INLINE tg_status pass_cue(struct tracing *tracing, const struct cue *cue, const char *who)
{
    struct tape_state *tape = &tracing->thread->tape;
    tracing->cue_count++;
    if (cue->tape_length <= cue->old_tape_length) return TG_OK;
    size_t first = tape->length, end = first + (size_t)(cue->tape_length - cue->old_tape_length);
    if (end > tape->records->capacity && tgi_grow_tape(tracing->thread, end, who)) return TG_ERROR_MEMORY;
    tape->records->records[first] = NULL;
    while (++first < end) tape->records->records[first] = NULL;
    tape->length = end;
    return TG_OK;
}

tg_status tgi_follow(struct tracing *tracing, struct call *call, tg_tensor **first)
{
    if (!takes_next_cue(tracing, call) && !finds_rival(tracing, call)) return tgi_stop_following(tracing);
    const struct cue *cue = next_cue(tracing);
    *first = pass_cue(tracing, cue, call->who) ? NULL : give_results(tracing, cue, call);
    if (tracing->cue_count == tracing->script->cue_count)
        take_constants(tracing, tracing->script->source_count);
    return *first ? TG_OK : tgi_refuse(tracing, TG_ERROR_MEMORY);
}

tg_tensor *tgi_follow_op(struct thread *thread, const struct op *op, tg_tensor *const *inputs, int count,
                         const void *attrs)
{
    struct tracing *tracing = (struct tracing *)thread->tracer;
    if (!is_following(tracing) || tracing->refusal || thread->watcher != &tracing->tracer.watcher) return NULL;
    const struct cue *cue = next_cue(tracing);
    if (cue->op != op || !cue->is_plain || cue->count != count ||
        cue->who != (thread->who ? thread->who : op->name) || (tracing->splits_numbers && is_line(op)) ||
        !has_tape_of(tracing, cue) || !has_attrs_of(cue, attrs))
        return NULL;
    for (const struct cue_input *in = cue->in; count > 0; count--, in++, inputs++) {
        const struct slot *slot = live_slot(*inputs);
        if (slot ? !takes_input(tracing, in, &slot->value, *inputs, slot)
                 : *inputs != TG_NO_TENSOR || in->term != NO_TERM)
            return NULL;
    }
    tg_tensor *y = pass_cue(tracing, cue, cue->who) ? NULL : handle_for(tracing, *cue->out, cue->who);
    if (!y) tgi_refuse(tracing, TG_ERROR_MEMORY);
    return y;
}
