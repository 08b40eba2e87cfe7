/* The tape: one array of records for each thread, in which nested tapes are marks. */
#ifndef TAPEGRAD_GRAD_TAPE_H
#define TAPEGRAD_GRAD_TAPE_H

#include "runtime/op/op.h"

/* What a rule has left for later passes. Its history is on the tape as long as the witness is. */
struct reminder {
    struct value value;
    size_t place; /* of the witness, the last record of that rule */
    uint64_t witness;
};

/* Only the values that the op's rule reads hold their buffers. One that was left out has no dtype. */
struct record {
    const struct op *op;
    const char *who;
    int count, result_count;
    struct reminder *reminder; /* or NULL */
    struct value out[];        /* and then the inputs, and the op's attributes */
};

static inline struct value *inputs_of(struct record *record) { return record->out + record->result_count; }
static inline void *attrs_of(struct record *record) { return inputs_of(record) + record->count; }

static inline bool saves_result(const struct op *op, int index)
{
    return (op->flags & OP_SAVES_OUTPUT) || (index > 0 && op->memo);
}

static inline bool saves_input(const struct op *op, int index)
{
    return input_at(op, index)->flags & INPUT_SAVED;
}

/* What a tape's end restores. */
struct tape_mark {
    size_t start;
    int scope_depth, pauses, pause_floor;
};

struct tape {
    /* NULL where a pass has used one up or a tracer has skipped it, and past the end. */
    struct record **records;
    size_t capacity;
    struct tape_mark *marks;
    size_t mark_capacity;
    struct tape_mark first_marks[8];
};

/* Beginning a tape cannot fail. If the marks cannot grow, the tapes past the last one share it, and fail when
 * they are asked for gradients. */
static inline bool lacks_mark(const struct tape_state *tape)
{
    return (size_t)tape->depth > tape->records->mark_capacity;
}

COLD void tgi_make_room_for_mark(struct tape_state *tape);

/* Begins a tape that ends, at the latest, with the scope at that depth. */
static inline void begin_tape(struct thread *thread, int scope_depth)
{
    struct tape_state *tape = &thread->tape;
    if (!tape->records || (size_t)tape->depth == tape->records->mark_capacity) tgi_make_room_for_mark(tape);
    tape->depth++;
    if (lacks_mark(tape)) return;
    tape->records->marks[tape->depth - 1] =
        (struct tape_mark){tape->start, tape->scope_depth, tape->pauses, tape->pause_floor};
    tape->start = tape->length;
    tape->scope_depth = scope_depth;
    tape->outer_pauses += tape->pauses;
    tape->pauses = tape->pause_floor = 0;
    tape->is_recording = true;
}

/* Ends the innermost tape, but leaves its records. Returns where they start. */
static inline size_t leave_tape(struct thread *thread)
{
    struct tape_state *tape = &thread->tape;
    bool has_mark = !lacks_mark(tape);
    tape->depth--;
    if (!has_mark) return tape->length;
    size_t start = tape->start;
    const struct tape_mark *outer = &tape->records->marks[tape->depth];
    tape->start = outer->start;
    tape->scope_depth = outer->scope_depth;
    tape->pause_floor = outer->pause_floor;
    tape->outer_pauses -= outer->pauses;
    set_pauses(thread, outer->pauses);
    return start;
}

/* Frees the records from start on, unless a tape is recording and so takes them over. */
static inline void drop_unowned_records(struct thread *thread, size_t start)
{
    if (!thread->tape.is_recording) forget_records_since(thread, start);
}

COLD tg_status tgi_fail_unusable_tape(const struct thread *thread, const char *who);

/* Fails unless there is a tape to read, and, if `ends_it`, one that the caller may end. */
static inline tg_status check_tape(const struct thread *thread, bool ends_it, const char *who)
{
    const struct tape_state *tape = &thread->tape;
    return tape->depth > (ends_it ? tape->floor : 0) && !lacks_mark(tape) ? TG_OK
                                                                          : tgi_fail_unusable_tape(thread, who);
}

/* Makes room for that many records in all. */
tg_status tgi_grow_tape(struct thread *thread, size_t length, const char *who);

/* Records a call at a place on the tape, or at its end. */
tg_status tgi_record_at(struct thread *thread, size_t index, const struct call *call);
tg_status tgi_add_record(struct thread *thread, struct call *call);

/* For a record that has a reminder: sets *x to that, if it can stand for making it again. */
tg_status tgi_find_reminder(struct thread *thread, const struct record *record, tg_tensor **x);

/* Just after the rule that has made x. */
tg_status tgi_keep_reminder(struct thread *thread, struct record *record, const tg_tensor *x);

void tgi_free_record(struct thread *thread, size_t index);

#endif
