/* The tape: one array of records for each thread, in which nested tapes are marks. */
#ifndef TAPEGRAD_GRAD_TAPE_H
#define TAPEGRAD_GRAD_TAPE_H

#include "runtime/op.h"

/* Only the values that the op's rule reads hold their buffers. An input that was left out has id 0. */
struct record {
    const struct op *op;
    int count;
    struct memo *memo;
    struct value out;
    struct value in[]; /* and then the op's attributes */
};

static inline const void *attrs_of(const struct record *record) { return &record->in[record->count]; }

struct tape_mark {
    size_t start;
    int scope_depth;
    int outer_pauses, outer_pause_floor;
};

struct tape {
    struct record **records; /* NULL where a backward pass has used one up */
    size_t capacity;
    struct tape_mark *marks;
    size_t mark_capacity;
    struct tape_mark first_marks[8];
};

/* Begins a tape that ends, at the latest, with the scope at that depth. */
void tgi_begin_tape_in(struct thread *thread, int scope_depth);

static inline void tgi_begin_tape(struct thread *thread) { tgi_begin_tape_in(thread, thread->scopes.depth); }

/* Where the innermost tape starts; fails if there is none. */
tg_status tgi_innermost_tape(const struct thread *thread, const char *who, size_t *start);

/* Fails unless there is a tape that the caller may end. */
tg_status tgi_check_can_end_tape(const struct thread *thread, const char *who);

/* Ends the innermost tape, but leaves its records. Returns where they start. */
size_t tgi_leave_tape(struct thread *thread);

/* Frees the records from start on, unless a tape is recording and so takes them over. */
void tgi_drop_unowned_records(struct thread *thread, size_t start);

void tgi_free_record(struct thread *thread, size_t index);

#endif
