/* One run of a program's plan. */
#include "program/program.h"
#include "runtime/platform/target.h"
#include "runtime/tensors/slots.h"

/* ---- What steady steps have made ---- */

static struct kept *kept_under(const struct workspace *workspace, uint64_t key)
{
    int index = tgi_look_up(&workspace->places, key);
    return index >= 0 && workspace->kept[index].buffer ? &workspace->kept[index] : NULL;
}

static void drop_kept(struct workspace *workspace, uint64_t key)
{
    struct kept *kept = kept_under(workspace, key);
    if (!kept) return;
    release_buffer(tgi_heap(), kept->buffer);
    kept->buffer = NULL;
    workspace->drops++;
}

/* Closes the gaps that dropped ones have left, and grows unless that frees half. */
static tg_status make_room_to_keep(struct workspace *workspace, const char *who)
{
    size_t count = 0;
    clear_map(&workspace->places);
    for (size_t i = 0; i < workspace->kept_count; i++) {
        struct kept kept = workspace->kept[i];
        if (kept.buffer)
            index_or_new(&workspace->places, kept.key, (int)count), workspace->kept[count++] = kept;
    }
    workspace->kept_count = count;
    if (2 * count < workspace->kept_capacity) return TG_OK;
    struct kept *list = tgi_grow(workspace->kept, &workspace->kept_capacity, 1, sizeof *list, who);
    if (list) workspace->kept = list;
    return status_of(list);
}

static struct kept *add_kept(struct workspace *workspace, uint64_t key, size_t bytes, const char *who)
{
    if ((workspace->kept_count == workspace->kept_capacity && make_room_to_keep(workspace, who)) ||
        tgi_map(&workspace->places, key, (int)workspace->kept_count, who))
        return NULL;
    struct kept *kept = &workspace->kept[workspace->kept_count++];
    *kept = (struct kept){key, tgi_new_buffer(tgi_heap(), bytes, who)};
    return kept->buffer ? kept : NULL;
}

/* The owner of a wrapped buffer can write to it unseen. */
static inline uint64_t version_of(const struct tracing *tracing, const struct source *source)
{
    return source->value.buffer->is_foreign ? tracing->first_id : source->value.id;
}

static void find_keys(const struct replay *replay, const struct tracing *tracing, uint64_t *keys)
{
    const struct trace *trace = &replay->run->plan->trace;
    for (int i = 0; i < trace->term_count; i++)
        keys[i] = mixed(mixed(1, (uintptr_t)trace), (uint64_t)i); /* a constant is its plan's own */
    for (int i = 0; i < replay->feed_count; i++) {
        const struct source *source = &tracing->sources[replay->feeds[i]];
        keys[source->term] = mixed(2, version_of(tracing, source));
    }
    for (const struct step *step = trace->steps; step < end_of_steps(trace) && step->is_steady; step++) {
        uint64_t key = mixed_bytes(mixed((uintptr_t)step->op, (uint64_t)current_target()), step->attrs,
                                   step->op->attrs_size);
        for (int i = 0; i < step->count; i++) {
            const struct value *in = value_in(trace, step->in[i]);
            key = in ? mixed_bytes(mixed(mixed(key, keys[step->in[i]]), in->dtype), in->shape.at,
                                   (size_t)in->shape.count * sizeof(int64_t))
                     : mixed(key, 0);
        }
        for (int i = 0; i < step->result_count; i++)
            if (step->out[i] != NO_TERM) keys[step->out[i]] = mixed(key, (uint64_t)i + 1);
    }
}

static void forget_kept(struct replay *replay)
{
    for (int i = 0; i < replay->kept_count; i++) drop_kept(replay->workspace, replay->keys[i]);
}

/* Finds each in the workspace, where another plan may have left it. Sets *is_whole unless one is new. */
static tg_status bind_kept(struct replay *replay, const struct tracing *tracing, bool *is_whole)
{
    const struct trace *trace = &replay->run->plan->trace;
    SCOPED uint64_t *keys = tgi_alloc((size_t)trace->term_count, sizeof *keys, tracing->who);
    if (!keys) return TG_ERROR_MEMORY;
    find_keys(replay, tracing, keys);
    for (int i = 0; i < trace->term_count; i++) {
        const struct term *term = &trace->terms[i];
        if (term->home != KEPT) continue;
        if (replay->keys[term->place] != keys[i]) drop_kept(replay->workspace, replay->keys[term->place]);
        replay->keys[term->place] = keys[i];
    }
    for (int i = 0; i < trace->term_count; i++) {
        if (trace->terms[i].home != KEPT) continue;
        const struct kept *kept = kept_under(replay->workspace, keys[i]);
        *is_whole &= kept != NULL;
        if (!kept &&
            !(kept = add_kept(replay->workspace, keys[i], storage_of(value_in(trace, i)), tracing->who)))
            return TG_ERROR_MEMORY;
        bind_elements(replay->run, i, payload_of(kept->buffer));
    }
    return TG_OK;
}

static inline tg_status refresh_kept(struct replay *replay, const struct tracing *tracing)
{
    uint64_t stamp = 1;
    for (int i = 0; i < replay->feed_count; i++)
        stamp = mixed(stamp, version_of(tracing, &tracing->sources[replay->feeds[i]]));
    if (stamp == replay->stamp && replay->drops == replay->workspace->drops) return TG_OK;
    bool is_whole = true;
    replay->stamp = 0;
    if (bind_kept(replay, tracing, &is_whole) ||
        (!is_whole && run_instructions(replay->run, 0, replay->run->steady_count))) {
        forget_kept(replay);
        return tg_error();
    }
    replay->stamp = stamp, replay->drops = replay->workspace->drops;
    return TG_OK;
}

/* ---- A script's first run ---- */

static void end_replay(struct shared *shared)
{
    struct replay *replay = (struct replay *)shared;
    forget_kept(replay);
    tgi_discharge(tgi_heap(), replay->bytes);
    tgi_free_run(replay->run);
    tgi_free(replay);
}

static tg_status find_feeds(struct replay *replay, const struct tracing *tracing)
{
    const struct trace *trace = &replay->run->plan->trace;
    struct storage *storage = &replay->run->storage;
    SCOPED bool *feeds = tgi_alloc((size_t)trace->term_count, sizeof(bool), tracing->who);
    int kept_count = 0;
    for (int i = 0; feeds && i < trace->term_count; i++)
        feeds[i] = false, kept_count += trace->terms[i].home == KEPT;
    if (!feeds ||
        !(replay->keys = store_array(storage, kept_count, sizeof *replay->keys, NULL, tracing->who)) ||
        !(replay->feeds = store_array(storage, tracing->source_count, sizeof(int), NULL, tracing->who)) ||
        !(replay->seconds = store_array(storage, trace->step_count, sizeof(double), NULL, tracing->who)))
        return TG_ERROR_MEMORY;
    replay->kept_count = kept_count;
    for (const struct step *step = trace->steps; step < end_of_steps(trace) && step->is_steady; step++)
        for (int i = 0; !is_view(step) && i < step->count; i++)
            if (step->in[i] != NO_TERM) feeds[trace->terms[step->in[i]].root] = true;
    for (int i = 0; i < tracing->source_count; i++)
        if (feeds[tracing->sources[i].term] && trace->terms[tracing->sources[i].term].origin == INPUT)
            replay->feeds[replay->feed_count++] = i;
    return TG_OK;
}

COLD static struct replay *new_replay(struct workspace *workspace, const struct tracing *tracing)
{
    struct script *script = tracing->script;
    const struct plan *plan = tgi_plan_of(script->routine, tracing->who);
    struct replay *replay = plan ? tgi_alloc(1, sizeof *replay, tracing->who) : NULL;
    if (!replay) return NULL;
    *replay = (struct replay){{1, end_replay}, workspace, tgi_new_run(plan, script->live_attrs, tracing->who)};
    if (replay->run && find_feeds(replay, tracing) == TG_OK &&
        tgi_charge(tgi_heap(), plan->bytes, tracing->who) == TG_OK) {
        replay->bytes = plan->bytes;
        script->replay = &replay->shared;
        return replay;
    }
    end_replay(&replay->shared);
    return NULL;
}

/* ---- Each run ---- */

static inline tg_status take_arena(struct workspace *workspace, struct run *run, const struct tracing *tracing)
{
    struct heap *heap = tracing->thread->heap;
    size_t bytes = run->plan->arena_bytes;
    if (!workspace->arena || workspace->arena->live_bytes < bytes) {
        release_buffer(heap, workspace->arena);
        if (!(workspace->arena = tgi_new_buffer(heap, bytes, tracing->who))) return TG_ERROR_MEMORY;
    }
    place_run(run, payload_of(workspace->arena), tracing->thread);
    return TG_OK;
}

static inline tg_tensor *new_output(const struct run *run, int index, const char *who)
{
    struct thread *thread = run->thread;
    int term = run->plan->trace.outputs[index];
    if (term == NO_TERM) return TG_NO_TENSOR;
    struct slot *slot = reserve_slot(thread, who);
    if (!slot) return NULL;
    slot->value = *value_in(&run->plan->trace, term);
    slot->value.id = new_id(thread);
    if (allocate_value(thread, &slot->value, who)) {
        give_back_slot(thread, slot);
        return NULL;
    }
    aim_output(run, index, slot->value.data);
    return publish_slot(thread, slot);
}

ALWAYS_INLINE tg_status bind_sources(struct run *run, const struct tracing *tracing)
{
    uint64_t serial = tracing->script->serial;
    for (struct source *source = tracing->sources, *end = end_of_news(tracing); source < end; source++) {
        if (LIKELY(source->bound_to == serial)) continue;
        bool is_of_this_run =
            source->is_local || source->is_written || (source->is_argument && source->is_named);
        source->bound_to = is_of_this_run ? 0 : serial;
        if (!source->is_local || run->plan->trace.terms[source->term].origin == INPUT)
            bind_input(run, source->term, &source->value);
        if (!source->is_written) continue;
        if (prepare_write(run->thread, value_at(source->tensor), tracing->who)) return tg_error();
        run->tensors[source->term] = source->tensor;
    }
    return TG_OK;
}

static inline void put_stash_away(struct heap *const *heap) { (*heap)->stash = NULL; }

static inline tg_status run_all(struct replay *replay, const struct tracing *tracing)
{
    const struct run *run = replay->run;
    HIDING hiding = begin_hiding(run->thread);
    if (replay->kept_count > 0 && refresh_kept(replay, tracing)) return tg_error();
    ON_EXIT(put_stash_away) struct heap *heap = run->thread->heap;
    heap->stash = &replay->workspace->scratch;
    return run_instructions(run, run->steady_count, run->count);
}

/* Outputs, and buffers for variables that share theirs, are made first, so that a lack of memory for them
 * changes nothing. */
HOT tg_status tgi_replay(struct workspace *workspace, const struct tracing *tracing, tg_tensor **outputs,
                         bool is_timed)
{
    struct replay *replay =
        tracing->script->replay ? (struct replay *)tracing->script->replay : new_replay(workspace, tracing);
    if (!replay || take_arena(workspace, replay->run, tracing)) return tg_error();
    struct run *run = replay->run;
    const struct trace *trace = &run->plan->trace;
    run->seconds = is_timed ? replay->seconds : NULL;
    if (bind_sources(run, tracing)) return tg_error();
    int made = 0;
    while (made < trace->output_count && (outputs[made] = new_output(run, made, tracing->who))) made++;
    if (made < trace->output_count || run_all(replay, tracing)) {
        while (made > 0) tgi_dispose(run->thread, outputs[--made]);
        return tg_error();
    }
    for (int i = 0; i < trace->output_count; i++) {
        const struct value *to = outputs[i] == TG_NO_TENSOR ? NULL : value_at(outputs[i]);
        if (to && to->size && to->data != elements_in(run, trace->outputs[i]))
            memcpy(to->data, elements_in(run, trace->outputs[i]), storage_of(to));
    }
    return TG_OK;
}
