#include "grad/entries.h"

static inline struct entry *insert(struct walk *walk, const struct value *value)
{
    uint64_t offset = value->id - walk->first_id;
    if (offset < walk->span && walk->by_offset[offset] < 0) walk->by_offset[offset] = walk->entry_count;
    int index = offset < walk->span ? walk->by_offset[offset]
                                    : index_or_new(&walk->by_id, value->id, walk->entry_count);
    if (index == walk->entry_count) walk->entries[walk->entry_count++] = (struct entry){.x = -1};
    return &walk->entries[index];
}

tg_status tgi_prepare_walk(struct walk *walk)
{
    const struct backward_request *request = walk->request;
    if (!request->ends_tape &&
        tgi_find_ancestors(walk->thread, walk->start, request, walk->xs, &walk->ancestors))
        return TG_ERROR_MEMORY;
    walk->length = request->ends_tape ? walk->thread->tape.length - walk->start : walk->ancestors.count;
    size_t widest = 0, entries = (size_t)request->count;
    uint64_t lowest = UINT64_MAX, highest = 0;
    for (size_t step = 0; step < walk->length; step++) {
        const struct record *record = record_at(walk, step);
        fetch_record(walk, step + RECORDS_AHEAD);
        if (!record) continue;
        widest = (size_t)max64((int64_t)widest, max64(record->count, record->result_count));
        entries += (size_t)record->result_count;
        for (int i = 0; i < record->result_count; i++) {
            uint64_t id = record->out[i].id;
            lowest = id < lowest ? id : lowest, highest = id > highest ? id : highest;
        }
    }
    if (highest >= lowest && highest - lowest < 8 * (uint64_t)entries)
        walk->first_id = lowest, walk->span = highest - lowest + 1;
    size_t offset_bytes = (size_t)walk->span * sizeof(int);
    if (tgi_reserve_keys(&walk->by_id, walk->span ? (size_t)request->count : entries, request->who) ||
        !(walk->entries = tgi_alloc(1,
                                    entries * (sizeof *walk->entries + sizeof(void *)) +
                                        widest * (6 * sizeof(void *) + 2 * sizeof(bool)) + offset_bytes,
                                    request->who)))
        return TG_ERROR_MEMORY;
    walk->results = (void *)(walk->entries + entries);
    walk->entries_in = walk->results + entries;
    walk->inputs = (void *)(walk->entries_in + widest);
    walk->sums = walk->inputs + widest, walk->dx = walk->sums + widest;
    walk->outputs = walk->dx + widest, walk->dys = walk->outputs + widest;
    walk->by_offset = memset(walk->dys + widest, -1, offset_bytes);
    walk->wanted = (void *)(walk->by_offset + walk->span);
    return TG_OK;
}

tg_status tgi_find_dependents(struct walk *walk)
{
    for (int i = 0; i < walk->request->count; i++) insert(walk, &walk->xs[i])->x = i;
    for (size_t step = walk->length; step-- > 0;) {
        struct record *record = record_at(walk, step);
        fetch_record(walk, step - RECORDS_AHEAD);
        if (!record) continue;
        const struct op *op = record->op;
        bool depends = false, *reached = walk->wanted + record->count;
        for (int i = 0; (!depends || op->reaches) && i < record->count; i++)
            depends |= walk->wanted[i] = entry_of(walk, &inputs_of(record)[i]) != NULL;
        if (depends && op->reaches && op->reaches(attrs_of(record), walk->wanted, reached, record->who))
            return tg_error();
        for (int i = 0; i < record->result_count; i++) {
            const struct value *out = &record->out[i];
            bool moves = depends && (!op->reaches || reached[i]) &&
                         dtype_in(out->dtype, DIFFERENTIABLE_DTYPES | QUANTIZED_DTYPES);
            struct entry *entry = *walk->results++ = moves ? insert(walk, out) : NULL;
            if (entry) entry->is_result = true;
        }
    }
    return TG_OK;
}
