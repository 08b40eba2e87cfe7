/* What a walk knows of the values on the tape. */
#ifndef TAPEGRAD_GRAD_ENTRIES_H
#define TAPEGRAD_GRAD_ENTRIES_H

#include "grad/ancestry.h"
#include "grad/chain.h"
#include "grad/rows.h"
#include "runtime/memory/errands.h"
#include "runtime/memory/id_map.h"

/* A value that is an x or depends on one. */
struct entry {
    tg_tensor *gradient; /* NULL while it is zeros; in the walk's scope */
    int x;               /* its place among the xs, or -1 */
    bool is_result;      /* of a record */
    bool reaches_y, is_handed_out, has_given_rows;
};

struct walk {
    struct thread *thread;
    const struct backward_request *request;
    const struct value *xs;
    size_t start, length;    /* of the records that can lie between an x and a y */
    struct places ancestors; /* which those are, unless the tape is ending and they are all of its own */
    bool uses_up_records;
    /* The records' own ids are mostly close together, and index an array. The map has the others. */
    uint64_t first_id, span;
    int *by_offset, entry_count;
    struct id_map by_id;
    struct entry *entries;
    struct entry **results; /* past those of each record that is still to come; NULL for one with no entry */
    struct taken_rows taken;
    /* For the record at hand, one of each for each input, or result: */
    struct entry **entries_in;
    tg_tensor **inputs, **sums, **dx, **outputs, **dys;
    bool *wanted;
};

static inline struct entry *entry_of(const struct walk *walk, const struct value *value)
{
    uint64_t offset = value->id - walk->first_id;
    int index = !is_there(value)      ? -1
                : offset < walk->span ? walk->by_offset[offset]
                                      : place_in_map(&walk->by_id, value->id)->index;
    return index < 0 ? NULL : &walk->entries[index];
}

static inline tg_status convert_gradient(struct thread *thread, struct entry *entry, tg_dtype dtype)
{
    tg_tensor *old = entry->gradient;
    if (!old || value_at(old)->dtype == dtype) return TG_OK;
    entry->gradient = tg_cast(old, dtype);
    tgi_dispose(thread, old);
    return status_of(entry->gradient);
}

/* Steps count back from the latest record. */
static inline size_t place_at(const struct walk *walk, size_t step)
{
    return walk->request->ends_tape ? walk->start + walk->length - 1 - step : walk->ancestors.at[step];
}

/* A rule may record, which can move the array. */
static inline struct record *record_at(const struct walk *walk, size_t step)
{
    return walk->thread->tape.records->records[place_at(walk, step)];
}

enum { RECORDS_AHEAD = 8 };

/* With its block's header, if the tape is long. GCC would drop a call that only fetches. */
ALWAYS_INLINE void fetch_record(const struct walk *walk, size_t step)
{
    enum { USUAL_LINES = 6 };
    const char *record =
        walk->length > CACHED_RECORDS && step < walk->length ? (const char *)record_at(walk, step) : NULL;
    for (ptrdiff_t i = -1; record && i < USUAL_LINES; i++) __builtin_prefetch(record + i * BLOCK_ALIGNMENT);
}

/* Chooses the records, and makes room. A tape that stays may be asked many times, so a pass over it must not
 * cost its whole length. */
tg_status tgi_prepare_walk(struct walk *walk);

/* The sweep forward, which gives an entry to each x and to all that depends on one. */
tg_status tgi_find_dependents(struct walk *walk);

/* The gradient of what was cut into parts is theirs side by side, which takes no zeros and no sums. The parts
 * are left with none. */
tg_status tgi_join_parts(const struct walk *walk, size_t step);

#endif
