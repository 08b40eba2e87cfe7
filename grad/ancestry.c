/* A thread's ids only grow, so its tape is sorted by the ids of the results. */
#include "grad/ancestry.h"

#define NOWHERE SIZE_MAX

/* Of the record at a place, or else of the nearest before it that has not been used up. */
static inline uint64_t id_at(struct record *const *records, size_t start, size_t *place)
{
    while (*place > start && !records[*place]) --*place;
    return records[*place] ? records[*place]->out->id : 0;
}

/* Most values are made shortly before they are read, so the search gallops back from the end. */
static size_t maker_of(struct record *const *records, size_t start, size_t end, uint64_t id)
{
    size_t low = start;
    if (start == end || (records[start] && id < records[start]->out->id)) return NOWHERE;
    for (size_t stride = 1; low < end; stride *= 2) {
        size_t probe = stride < (end - low) / 2 ? end - stride : low + (end - low) / 2, place = probe;
        uint64_t found = id_at(records, start, &place);
        if (found && found <= id && id <= records[place]->out[records[place]->result_count - 1].id)
            return place;
        if (found < id)
            low = probe + 1;
        else
            end = place;
        if (stride > end) stride = end;
    }
    return NOWHERE;
}

static inline tg_status append(struct places *places, size_t place, const char *who)
{
    if (places->count == places->capacity) {
        size_t *at = tgi_grow(places->at, &places->capacity, 1, sizeof *at, who);
        if (!at) return TG_ERROR_MEMORY;
        places->at = at;
    }
    places->at[places->count++] = place;
    return TG_OK;
}

/* The places that are still to visit form a heap, with the latest on top. */
static inline tg_status push(struct places *heap, size_t place, const char *who)
{
    if (place == NOWHERE) return TG_OK;
    if (append(heap, place, who)) return TG_ERROR_MEMORY;
    size_t i = heap->count - 1;
    for (; i > 0 && heap->at[(i - 1) / 2] < place; i = (i - 1) / 2) heap->at[i] = heap->at[(i - 1) / 2];
    heap->at[i] = place;
    return TG_OK;
}

static inline size_t pop(struct places *heap)
{
    size_t top = heap->at[0], last = heap->at[--heap->count], i = 0;
    for (size_t child = 1; child < heap->count; i = child, child = 2 * i + 1) {
        child += child + 1 < heap->count && heap->at[child + 1] > heap->at[child];
        if (heap->at[child] <= last) break;
        heap->at[i] = heap->at[child];
    }
    heap->at[i] = last;
    return top;
}

/* An id says when a value was made only if it is from this thread. */
static uint64_t oldest_id(const struct thread *thread, const struct value *xs, int count)
{
    uint64_t oldest = UINT64_MAX;
    for (int i = 0; i < count; i++) {
        bool is_ours =
            xs[i].id >= FIRST_DESCRIBED_ID || xs[i].id / ID_BATCH == (thread->next_id - 1) / ID_BATCH;
        uint64_t id = is_ours ? xs[i].id : 0;
        if (id < oldest) oldest = id;
    }
    return oldest;
}

tg_status tgi_find_ancestors(const struct thread *thread, size_t start, const struct backward_request *request,
                             const struct value *xs, struct places *ancestors)
{
    const char *who = request->who;
    struct record *const *records = thread->tape.records->records;
    uint64_t oldest = oldest_id(thread, xs, request->count);
    struct places heap = {0};
    tg_status status = TG_OK;
    for (int i = 0; status == TG_OK && i < request->y_count; i++)
        status = push(&heap, maker_of(records, start, thread->tape.length, value_at(request->ys[i])->id), who);
    for (size_t previous = NOWHERE; status == TG_OK && heap.count > 0;) {
        size_t place = pop(&heap);
        if (place == previous) continue;
        status = append(ancestors, previous = place, who);
        for (int i = 0; status == TG_OK && i < records[place]->count; i++)
            if (inputs_of(records[place])[i].id > oldest)
                status = push(&heap, maker_of(records, start, place, inputs_of(records[place])[i].id), who);
    }
    tgi_free(heap.at);
    return status;
}
