#include "program/tracing/cache.h"

#include "ops/activations/activation.h"
#include "program/trace/interpreter.h"
#include "program/trace/traced.h"
#include "runtime/platform/target.h"

enum { MOST_OF_PROGRAM = 64, MOST_OF_LOOPS = 256, MOST_VARIANTS = 4 };

/* What a thread keeps of its loops is not counted as live, so it is bounded: beyond the few that one call
 * needs. */
enum { LEAST_OF_LOOPS = 8, MOST_LOOP_BYTES = 16 << 20, LARGEST_LOOP_CONSTANT = 4096 };

/* ---- The list ---- */

static void free_contents(struct script *script)
{
    release_shared(script->replay);
    release_shared((struct shared *)script->routine);
    release_shared((struct shared *)script->parent);
    for (int i = 0; i < script->source_count; i++) release_value(tgi_thread(), &script->sources[i].value);
    tgi_free(script->cues);
    tgi_free(script->assumptions);
    tgi_free_storage(&script->storage);
}

static inline int capacity_of(const struct cache *cache)
{
    return cache->is_programs ? MOST_OF_PROGRAM : MOST_OF_LOOPS;
}

static inline size_t bytes_kept(const struct script *script)
{
    return script->routine ? script->routine->trace.storage.bytes : 0;
}

static inline bool is_overfull(const struct cache *cache)
{
    return cache->count > capacity_of(cache) ||
           (!cache->is_programs && cache->count > LEAST_OF_LOOPS && cache->bytes > MOST_LOOP_BYTES);
}

/* No script is freed while a tracing may be following it. */
static void trim(struct cache *cache)
{
    cache->count = 0, cache->bytes = 0, cache->has_dead = false;
    for (struct script **link = &cache->scripts, *script = NULL; (script = *link);) {
        cache->count++, cache->bytes += bytes_kept(script);
        if (!script->is_dead && !is_overfull(cache)) {
            link = &script->next;
            continue;
        }
        cache->count--, cache->bytes -= bytes_kept(script);
        *link = script->next;
        free_contents(script);
        tgi_free(script);
    }
}

static void kill(struct cache *cache, struct script *script)
{
    script->is_dead = cache->has_dead = true;
    script->can_be_followed = false;
}

void tgi_clear_cache(struct cache *cache)
{
    for (struct script *script = cache->scripts; script; script = script->next) kill(cache, script);
    if (cache->users == 0) trim(cache);
    for (struct tracing *idle = NULL; (idle = cache->idle); tgi_free(idle)) {
        void *lists[] = {idle->sources, idle->terms.places, idle->handles.places,
                         idle->shadows, idle->named,        idle->assumptions};
        for (int i = 0; i < COUNT(lists); i++) tgi_free(lists[i]);
        cache->idle = idle->next_idle;
    }
}

static void drop_loops(void) { tgi_clear_cache(tgi_cache_of_loops()); }

struct cache *tgi_cache_of_loops(void)
{
    THREAD_OWN(struct cache, cache);
    tgi_heap()->drop_plans = drop_loops;
    return cache;
}

static inline struct script *next_with(struct script *script, uint64_t key)
{
    while (script && (script->key != key || script->is_dead)) script = script->next;
    return script;
}

static void put_first(struct cache *cache, struct script *script)
{
    if (cache->scripts == script) return;
    for (struct script *before = cache->scripts; before; before = before->next)
        if (before->next == script) {
            before->next = script->next;
            break;
        }
    script->next = cache->scripts;
    cache->scripts = script;
}

/* A full cache of a program takes in only one of so many newcomers, since each costs a plan and ends another.
 */
static inline bool admits(struct cache *cache, unsigned one_in)
{
    return !cache->is_programs || cache->count < MOST_OF_PROGRAM || ++cache->misses % one_in == 0;
}

static inline uint64_t key_of(const struct thread *thread, const struct subject *subject)
{
    bool is_recording = thread->tape.is_recording && !subject->is_derived;
    uint64_t key = (uint64_t)current_target() << 8 | (uint64_t)subject->reading << 4 |
                   (uint64_t)subject->is_body << 2 | (uint64_t)is_recording << 1 | keeps_derivatives(thread);
    key = folded(key, (uint64_t)subject->carry_count << 40 ^ (uint64_t)subject->row_count << 20 ^
                          (uint64_t)subject->function.output_count);
    for (int i = 0; i < subject->function.input_count; i++) {
        const struct value *value = subject->arguments[i];
        key = folded(key, value ? (uint64_t)value->dtype << 2 | (uint64_t)value->is_weak << 1 |
                                      is_variable_argument(subject, i)
                                : 0);
        for (int axis = 0; value && axis < value->shape.count; axis++)
            key = folded(key, ~(uint64_t)value->shape.at[axis]);
    }
    return folded(mixed(folded(key, (uintptr_t)subject->function.f), (uintptr_t)subject->parent),
                  subject->variant);
}

/* ---- Without calling the function ---- */

HOT static void forget_sources(struct tracing *tracing)
{
    for (struct source *source = tracing->sources, *end = end_of_news(tracing); source < end; source++)
        if (RARELY(source->is_local)) release_value(tracing->thread, &source->value);
    tracing->source_count = tracing->same_count = 0;
    clear_map(&tracing->terms);
}

static bool takes_arguments(struct tracing *tracing)
{
    const struct script *script = tracing->script;
    bool holds = !script->calls_back || tracing->cache->is_programs;
    for (int i = 0; holds && i < script->assumption_count; i++)
        holds = script->assumptions[i].holds(script->assumptions[i].handle, script->assumptions[i].number);
    holds = holds && tgi_takes_arguments(tracing);
    map_sources(tracing);
    for (int i = 0; holds && i < tracing->source_count; i++) {
        tracing->sources[i].is_written = script->sources[i].is_written;
        holds = !script->sources[i].is_named || script->sources[i].tensor == tracing->sources[i].tensor;
    }
    return holds;
}

/* Takes the sources of the script's latest run as they are now, or sets *serves to false. */
static tg_status recall(struct tracing *tracing, bool *serves)
{
    struct script *script = tracing->script;
    if (make_room_for_sources(tracing, script->source_count)) return TG_ERROR_MEMORY;
    for (*serves = takes_arguments(tracing); *serves && tracing->source_count < script->source_count;) {
        const struct source *kept = &script->sources[tracing->source_count];
        const struct term *term = &script->routine->trace.terms[kept->term];
        struct source *source = &tracing->sources[tracing->source_count++];
        *source = *kept;
        if (kept->is_local) {
            hold_buffer(source->value.buffer);
            *serves = term->origin == CONSTANT || source->value.buffer;
            continue;
        }
        const struct slot *slot = live_slot(kept->tensor);
        if (!slot && kept->tensor) {
            kill(tracing->cache, script);
            return tg_fail(TG_ERROR_ARGUMENT,
                           "%s: a tensor that 'f' reaches from outside, %s%s, has been disposed", tracing->who,
                           tg_dtype_name(term->value.dtype), DIMS_TEXT(&term->value.shape));
        }
        *serves = slot && is_described_alike(&slot->value, &term->value) &&
                  index_or_new(&tracing->terms, slot->value.id, kept->term) == kept->term;
        if (*serves) source->value = slot->value;
    }
    for (int i = 0; *serves && i < script->assumption_count; i++)
        if (assume(tracing->thread, script->assumptions[i], tracing->who)) return tg_error();
    tracing->cue_count = *serves ? script->cue_count : 0;
    if (!*serves) forget_sources(tracing);
    return TG_OK;
}

/* ---- After a new trace ---- */

static bool has_same_cues(const struct script *a, const struct script *b)
{
    return a->cue_count == b->cue_count && a->cues[a->cue_count - 1].hash == b->cues[b->cue_count - 1].hash;
}

/* The constants inside such calls are the objects' own, and no cue could give others. */
static uint64_t hash_of_whole_calls(const struct script *script)
{
    uint64_t hash = 0;
    for (const struct cue *cue = script->cues; cue < script->cues + script->cue_count; cue++)
        if (cue->op == &tgi_whole_call_op) hash = mixed_bytes(hash, cue->attrs, cue->op->attrs_size);
    return hash;
}

/* Whether the script's routine would do, if more of its constants and attributes were live. */
static bool is_akin(const struct tracing *tracing, const struct script *script)
{
    const struct trace *new = &tracing->trace, *old = &script->routine->trace;
    bool is_akin =
        script->source_count == tracing->source_count && script->has_split == tracing->splits_numbers &&
        script->cues->count == tracing->draft.cues->count && script->cues->hash == tracing->draft.cues->hash &&
        tgi_first_difference(new, old) == NO_STEP &&
        hash_of_whole_calls(script) == hash_of_whole_calls(&tracing->draft);
    for (int i = 0; is_akin && i < tracing->source_count; i++)
        is_akin = tracing->sources[i].is_local == script->sources[i].is_local;
    for (int i = 0; is_akin && !tracing->subject->has_live_attrs && i < new->step_count; i++)
        is_akin = tgi_have_same_attrs(&new->steps[i], &old->steps[i]) ||
                  (is_line(new->steps[i].op) && !script->has_split);
    return is_akin;
}

/* Decides what is live. Returns whether that is more than in the kin, if there is one. */
static bool loosen(struct tracing *tracing, const struct script *kin)
{
    struct trace *new = &tracing->trace;
    const struct trace *old = kin ? &kin->routine->trace : NULL;
    bool is_looser = false;
    for (int i = 0; i < new->step_count; i++) {
        struct step *step = &new->steps[i];
        bool differs = old && !old->steps[i].has_live_attrs && !tgi_have_same_attrs(step, &old->steps[i]);
        tracing->draft.splits_numbers |= differs && is_line(step->op);
        step->has_live_attrs =
            tracing->subject->has_live_attrs && old && (differs || old->steps[i].has_live_attrs);
        tracing->draft.can_be_followed &= !step->has_live_attrs;
        is_looser |= differs;
    }
    for (const struct source *source = tracing->sources; source < end_of_sources(tracing); source++) {
        const struct term *was = old ? &old->terms[source->term] : NULL;
        bool differs = was && was->origin == CONSTANT && !have_same_elements(&source->value, &was->value);
        bool is_large = !tracing->cache->is_programs && !tracing->subject->is_derived && source->is_cued &&
                        storage_of(&source->value) > LARGEST_LOOP_CONSTANT;
        bool is_live = !source->is_local || is_large || source->value.dtype == TG_STRING ||
                       (was ? differs || was->origin != CONSTANT
                            : tracing->splits_numbers && source->is_cued && source->value.is_weak);
        new->terms[source->term].origin = is_live ? INPUT : CONSTANT;
        tracing->draft.can_be_followed &= source->is_cued || !is_live;
        is_looser |= differs;
    }
    return is_looser;
}

static tg_status make_routine(struct tracing *tracing)
{
    const struct subject *subject = tracing->subject;
    struct trace *trace = &tracing->trace;
    struct script *draft = &tracing->draft;
    trace->is_body = subject->is_body, trace->carry_count = subject->carry_count,
    trace->row_count = subject->row_count;
    for (int i = 0; i < tracing->source_count; i++) {
        const struct source *source = &tracing->sources[i];
        struct term *term = &trace->terms[source->term];
        if (term->origin == CONSTANT &&
            tgi_make_constant(trace, source->term, source->value.data, tracing->who))
            return TG_ERROR_MEMORY;
        term->is_steady = term->origin == INPUT &&
                          (subject->is_body ? i >= subject->carry_count + subject->row_count
                                            : !source->is_local && !source->is_argument && !source->is_written);
    }
    for (int i = 0; i < trace->step_count; i++) {
        const struct step *step = &trace->steps[i];
        if (!step->has_live_attrs) continue;
        if ((!draft->live_attrs && !(draft->live_attrs = store_array(&draft->storage, trace->step_count,
                                                                     sizeof(void *), NULL, tracing->who))) ||
            !(draft->live_attrs[i] =
                  tgi_store(&draft->storage, step->op->attrs_size, step->attrs, tracing->who)))
            return TG_ERROR_MEMORY;
    }
    if (tgi_list_inputs(trace, tracing->who) || (subject->finish && subject->finish(trace, subject)) ||
        !(draft->sources = store_array(&draft->storage, tracing->source_count, sizeof *draft->sources,
                                       tracing->sources, tracing->who)))
        return tg_error();
    for (; draft->source_count < tracing->source_count; draft->source_count++)
        draft->sources[draft->source_count].value.buffer = NULL,
        draft->sources[draft->source_count].bound_to = 0;
    if (!(draft->routine = tgi_routine_of(trace, tracing->who))) return tg_error();
    for (struct cue *cue = draft->cues; cue < draft->cues + draft->cue_count; cue++)
        tgi_choose_follower(cue, &draft->routine->trace);
    return TG_OK;
}

/* Makes the draft the first script of the cache. */
static struct script *add_script(struct tracing *tracing, uint64_t key)
{
    struct cache *cache = tracing->cache;
    struct script *script = tgi_alloc(1, sizeof *script, tracing->who);
    if (!script) return NULL;
    *script = tracing->draft;
    tracing->draft = (struct script){0};
    script->key = key, script->serial = new_id(tracing->thread), script->next = cache->scripts;
    script->splits_numbers |= script->has_split = tracing->splits_numbers;
    if ((script->parent = tracing->subject->parent)) hold_shared(&script->parent->shared);
    if (!cache->is_programs) tgi_stop_counting(&script->storage);
    cache->count++, cache->bytes += bytes_kept(script);
    cache->has_dead |= is_overfull(cache);
    return cache->scripts = script;
}

static tg_status keep_obstacle(struct tracing *tracing, uint64_t key)
{
    if (tracing->subject->reading == READS_NOTHING)
        return tg_fail(TG_ERROR_DTYPE, "%s: the function cannot be planned, because '%s' %s", tracing->who,
                       tracing->obstacle.who, tracing->obstacle.does);
    free_contents(&tracing->draft);
    tracing->draft = (struct script){.obstacle = tracing->obstacle};
    return add_script(tracing, key) ? tgi_list_inputs(&tracing->trace, tracing->who) : TG_ERROR_MEMORY;
}

static void take_live_attrs(struct script *script, const struct trace *trace)
{
    for (int i = 0; script->live_attrs && i < trace->step_count; i++)
        if (script->live_attrs[i])
            memcpy(script->live_attrs[i], trace->steps[i].attrs, trace->steps[i].op->attrs_size);
}

static tg_status keep_trace(struct tracing *tracing, uint64_t key)
{
    struct cache *cache = tracing->cache;
    struct script *kin = NULL;
    int variants = 0;
    for (struct script *script = next_with(cache->scripts, key); script && !kin;
         script = next_with(script->next, key)) {
        if (tracing->splits_numbers && !script->has_split) kill(cache, script);
        if (script->routine && !tracing->subject->finish && is_akin(tracing, script)) kin = script;
        variants += script->routine && cache->is_programs && !tracing->subject->has_live_attrs &&
                    tgi_first_difference(&tracing->trace, &script->routine->trace) == NO_STEP;
    }
    if (!kin && variants >= MOST_VARIANTS) {
        tracing->obstacle = (struct obstacle){"f", "keeps changing an attribute under a tape or a transform"};
        return keep_obstacle(tracing, key);
    }
    if (!kin && !admits(cache, 16)) return tgi_list_inputs(&tracing->trace, tracing->who);
    bool is_looser = loosen(tracing, kin);
    if (kin && !is_looser &&
        (!tracing->draft.can_be_followed || (kin->can_be_followed && has_same_cues(kin, &tracing->draft)))) {
        take_live_attrs(tracing->script = kin, &tracing->trace);
        return TG_OK;
    }
    if (make_routine(tracing) || !(tracing->script = add_script(tracing, key))) return tg_error();
    if (kin) kill(cache, kin);
    tgi_cache_of_loops()->novelties += kin || tracing->splits_numbers;
    return TG_OK;
}

/* For runs that do not call the function, and for exports. */
static void remember(struct tracing *tracing)
{
    struct script *script = tracing->script;
    struct source *kept = script->sources;
    for (const struct source *source = tracing->sources, *end = end_of_news(tracing); source < end;
         source++, kept++) {
        if (LIKELY(source->bound_to == script->serial)) continue;
        if (source->tensor) kept->tensor = source->tensor;
        if (!source->is_local || script->routine->trace.terms[source->term].origin == CONSTANT) continue;
        release_value(tracing->thread, &kept->value);
        hold_value(&kept->value, &source->value);
    }
}

static tg_status keep_assumptions(const struct tracing *tracing)
{
    struct script *script = tracing->script;
    size_t bytes = (size_t)tracing->assumption_count * sizeof *tracing->assumptions;
    if (tracing->assumption_count > script->assumption_count) {
        struct assumption *longer = tgi_alloc(1, bytes, tracing->who);
        if (!longer) return kill(tracing->cache, script), TG_ERROR_MEMORY;
        tgi_free(script->assumptions);
        script->assumptions = longer;
    }
    memcpy(script->assumptions, tracing->assumptions, bytes);
    script->assumption_count = tracing->assumption_count;
    return TG_OK;
}

/* ---- The whole ---- */

/* `first` is the latest script with that key, or NULL. */
static inline tg_status call_function(struct tracing *tracing, struct script *first, uint64_t key)
{
    tracing->splits_numbers = first && first->splits_numbers;
    while (first && !can_follow(tracing, first)) first = next_with(first->next, key);
    tracing->script = tracing->rivals = first, tracing->has_written = true;
    if ((first && make_room_for_sources(tracing, first->source_count)) || tgi_call_traced(tracing))
        return tg_error();
    if (tracing->obstacle.who) return keep_obstacle(tracing, key);
    tracing->has_written = !is_following(tracing);
    if (!is_following(tracing) && keep_trace(tracing, key)) return tg_error();
    if (tracing->script && tracing->cache->is_programs) remember(tracing);
    return tracing->script && tracing->assumption_count ? keep_assumptions(tracing) : TG_OK;
}

static inline tg_status find_script(struct tracing *tracing)
{
    struct cache *cache = tracing->cache;
    uint64_t key = key_of(tracing->thread, tracing->subject);
    struct script *first = next_with(cache->scripts, key);
    if (first ? first->obstacle.who != NULL : !admits(cache, 256)) {
        if (first) put_first(cache, first);
        return TG_OK;
    }
    bool serves = false;
    unsigned promise = tracing->subject->promise;
    for (struct script *script = first; promise && script && !serves; script = next_with(script->next, key)) {
        tracing->script = script->routine && script->promise == promise ? script : NULL;
        if (tracing->script && recall(tracing, &serves)) return tg_error();
    }
    if (!serves && call_function(tracing, first, key)) return tg_error();
    if (tracing->script) tracing->script->promise = promise, put_first(cache, tracing->script);
    return TG_OK;
}

COLD static struct tracing *new_tracing(struct cache *cache, const char *who)
{
    struct tracing *tracing = tgi_alloc(1, sizeof *tracing, who);
    if (tracing) *tracing = (struct tracing){.cache = cache};
    return tracing;
}

HOT struct tracing *tgi_trace(struct cache *cache, const struct subject *subject)
{
    struct thread *thread = own_thread();
    struct tracing *tracing = cache->idle ? cache->idle : new_tracing(cache, subject->function.who);
    if (!tracing) return NULL;
    cache->idle = tracing->next_idle, cache->users++;
    const struct tracing *outer = (const struct tracing *)thread->tracer;
    tracing->thread = thread, tracing->subject = subject, tracing->who = subject->function.who;
    tracing->first_described = outer ? outer->first_described + (UINT64_C(1) << 32) : FIRST_DESCRIBED_ID;
    tracing->first_id = new_id(thread);
    tracing->tracer.tape_length = thread->tape.length;
    TRACING *failed = tracing; /* the function may throw */
    if (find_script(tracing)) return NULL;
    failed = NULL; // NOLINT(clang-analyzer-deadcode.DeadStores): its cleanup reads it
    return tracing;
}

NEVER_INLINE static void forget_writing(struct tracing *tracing)
{
    for (size_t i = 0; i < tracing->peeked_count; i++) release_value(tracing->thread, &tracing->peeked[i]);
    tgi_free(tracing->peeked);
    tgi_free(tracing->message);
    tgi_free_trace(&tracing->trace);
    free_contents(&tracing->draft);
    memset(&tracing->trace, 0, sizeof *tracing - offsetof(struct tracing, trace));
}

HOT void tgi_end_tracing(struct tracing *tracing)
{
    struct cache *cache = tracing->cache;
    forget_sources(tracing);
    clear_map(&tracing->handles);
    if (tracing->has_written) forget_writing(tracing);
    tracing->script = NULL,
    tracing->cue_count = tracing->shadow_count = tracing->named_count = tracing->assumption_count = 0;
    tracing->next_idle = cache->idle, cache->idle = tracing;
    if (--cache->users == 0 && cache->has_dead) trim(cache);
}

tg_status tgi_interpret_traced(const struct tracing *tracing, tg_tensor **outputs)
{
    const struct trace *trace = trace_of(tracing);
    GUARDED scope = begin_guard(tracing->thread);
    SCOPED tg_tensor **inputs = tgi_alloc((size_t)trace->input_count, sizeof(void *), tracing->who);
    if (!inputs || tgi_source_tensors(tracing, 0, inputs) ||
        tgi_evaluate_trace(&(struct interpreter){trace, tgi_run_step}, inputs, outputs, tracing->who))
        return tg_error();
    return tgi_end_formula(scope, outputs, trace->output_count);
}
