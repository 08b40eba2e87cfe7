/* What a traced function takes from elsewhere. */
#include "program/tracing/tracing.h"

tg_status tgi_refuse(struct tracing *tracing, tg_status status)
{
    if (tracing->refusal) return status;
    tracing->refusal = status, tracing->tracer.run = tgi_run_in_full;
    if (status != TG_ERROR_MEMORY) tracing->message = tgi_copy_text(tg_error_message(), tracing->who);
    return tg_error();
}

/* They are in the order of their terms. */
struct source *tgi_source_of(const struct tracing *tracing, int term)
{
    int low = 0, high = tracing->source_count - 1;
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (tracing->sources[middle].term < term)
            low = middle + 1;
        else
            high = middle;
    }
    return &tracing->sources[low];
}

HOT void tgi_map_same_sources(struct tracing *tracing)
{
    for (const struct source *source = end_of_news(tracing); source < end_of_sources(tracing); source++)
        adds_key(&tracing->terms, source->value.id, source->term);
    tracing->same_count = 0;
}

tg_status tgi_grow_sources(struct tracing *tracing, int count)
{
    if ((size_t)count > tracing->source_capacity) {
        size_t had = tracing->source_capacity;
        struct source *sources =
            tgi_grow(tracing->sources, &tracing->source_capacity, (size_t)count, sizeof *sources, tracing->who);
        if (!sources) return TG_ERROR_MEMORY;
        memset((tracing->sources = sources) + had, 0, (tracing->source_capacity - had) * sizeof *sources);
    }
    return tgi_reserve_keys(&tracing->terms, (size_t)count, tracing->who);
}

tg_status tgi_find_term(struct tracing *tracing, const struct value *value, tg_tensor *handle, int *term)
{
    if ((*term = value ? term_of(tracing, value) : NO_TERM) != NO_TERM) {
        if (tracing->trace.terms[*term].origin == INPUT && live_slot(handle) && !is_inside(tracing, handle) &&
            tracing->cue_count > 0)
            unbound(tgi_source_of(tracing, *term))->is_named = true;
        return TG_OK;
    }
    if (!value) return TG_OK;
    if (make_room_for_sources(tracing, tracing->source_count + 1) ||
        (*term = tgi_add_term(&tracing->trace, value, INPUT, tracing->who)) == NO_TERM)
        return TG_ERROR_MEMORY;
    struct source *source = &tracing->sources[tracing->source_count++];
    source->term = index_or_new(&tracing->terms, value->id, *term);
    set_source(tracing, source, value, handle, live_slot(handle));
    tracing->trace.terms[*term].varies = !source->is_local;
    return TG_OK;
}

static inline tg_status add_shadow(struct shadow **list, int *count, size_t *capacity, tg_tensor *x,
                                   const char *who)
{
    if (RARELY((size_t)*count == *capacity)) {
        struct shadow *larger = tgi_grow(*list, capacity, 1, sizeof *larger, who);
        if (!larger) return TG_ERROR_MEMORY;
        *list = larger;
    }
    (*list)[(*count)++] = (struct shadow){x, value_at(x)->id};
    return TG_OK;
}

tg_status tgi_note_handle(struct tracing *tracing, tg_tensor *x)
{
    int term = term_of(tracing, value_at(x));
    if (term != NO_TERM && !is_described_by(tracing, value_at(x)))
        unbound(tgi_source_of(tracing, term))->is_named = true;
    if (term != NO_TERM || tgi_look_up(&tracing->handles, value_at(x)->id) >= 0) return TG_OK;
    return add_shadow(&tracing->named, &tracing->named_count, &tracing->named_capacity, x, tracing->who)
               ? TG_ERROR_MEMORY
               : tgi_map(&tracing->handles, value_at(x)->id, tracing->named_count - 1, tracing->who);
}

HOT tg_status tgi_shadow(struct tracing *tracing, tg_tensor *x, int place)
{
    if (is_described_by(tracing, value_at(x))) return TG_OK;
    map_sources(tracing);
    struct source *source =
        place >= 0 ? &tracing->sources[place] : tgi_source_of(tracing, term_of(tracing, value_at(x)));
    unbound(source)->is_written = true, source->tensor = x;
    return add_shadow(&tracing->shadows, &tracing->shadow_count, &tracing->shadow_capacity, x, tracing->who);
}

tg_status tgi_source_tensors(const struct tracing *tracing, int first, tg_tensor **tensors)
{
    const struct trace *trace = trace_of(tracing);
    for (int i = 0, count = 0; i < tracing->source_count; i++) {
        const struct source *source = &tracing->sources[i];
        if (trace->terms[source->term].origin != INPUT || count++ < first) continue;
        const struct slot *slot = live_slot(source->tensor);
        tg_tensor **x = &tensors[count - 1 - first];
        *x = slot && slot->value.id == source->value.id ? source->tensor
             : source->value.data && !source->value.buffer
                 ? tgi_tensor_of(tracing->thread, &source->value, tracing->who)
                 : tgi_handle_to(tracing->thread, &source->value, tracing->who);
        if (!*x) return TG_ERROR_MEMORY;
    }
    return TG_OK;
}
