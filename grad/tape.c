#include "grad/tape.h"

#include "runtime/memory/cache.h"

static inline void keep_value(struct value *kept, const struct value *value, bool needs_elements)
{
    *kept = *value;
    if (needs_elements)
        hold_buffer(kept->buffer);
    else
        kept->buffer = NULL;
}

static tg_status add_record(struct thread *thread, struct call *call)
{
    const struct op *op = call->op;
    struct tape *tape = thread->tape.records;
    if (thread->tape.length == tape->capacity) {
        struct record **records = tgi_grow(tape->records, &tape->capacity, 1, sizeof(void *), call->who);
        if (!records) return TG_ERROR_MEMORY;
        tape->records = records;
    }
    size_t size = sizeof(struct record) + (size_t)call->count * sizeof(struct value) + op->attrs_size;
    struct block *block = get_block(thread->heap, size, call->who);
    if (!block) return TG_ERROR_MEMORY;

    struct record *record = tape->records[thread->tape.length++] = payload_of(block);
    record->op = op;
    record->who = call->who;
    record->count = call->count;
    record->memo = NULL;
    call->memo = &record->memo;
    keep_value(&record->out, call->out, op->flags & OP_SAVES_OUTPUT);
    for (int i = 0; i < call->count; i++) {
        if (call->in[i])
            keep_value(&record->in[i], call->in[i], input_at(op, i)->flags & INPUT_SAVED);
        else
            record->in[i] = (struct value){0};
    }
    if (op->attrs_size) memcpy(&record->in[record->count], call->attrs, op->attrs_size);
    return TG_OK;
}

void tgi_free_record(struct thread *thread, size_t index)
{
    struct record *record = thread->tape.records->records[index];
    if (!record) return;
    thread->tape.records->records[index] = NULL;
    release_value(thread, &record->out);
    for (int i = 0; i < record->count; i++) release_value(thread, &record->in[i]);
    free_memo(thread, record->memo);
    put_block(thread->heap, block_of(record));
}

static bool has_record(const struct thread *thread, size_t index, uint64_t id)
{
    const struct record *record = index < thread->tape.length ? thread->tape.records->records[index] : NULL;
    return record && record->out.id == id;
}

static void forget_since(struct thread *thread, size_t length)
{
    while (thread->tape.length > length) tgi_free_record(thread, --thread->tape.length);
}

static void end_since(struct thread *thread, int scope_depth, int tape_depth)
{
    while (thread->tape.depth > 0 &&
           (thread->tape.depth >= tape_depth || thread->tape.scope_depth >= scope_depth))
        drop_unowned_records(thread, leave_tape(thread));
}

static void free_tape(struct thread *thread)
{
    struct tape *tape = thread->tape.records;
    end_since(thread, 0, 0);
    tgi_free(tape->records);
    if (tape->marks != tape->first_marks) tgi_free(tape->marks);
}

static void start_using_tapes(struct tape_state *state)
{
    static const struct tape_hooks hooks = {add_record, forget_since, end_since, has_record, free_tape};
    static _Thread_local struct tape tape;
    tape = (struct tape){.marks = tape.first_marks, .mark_capacity = COUNT(tape.first_marks)};
    state->hooks = &hooks;
    state->records = &tape;
}

static void grow_marks(struct tape *tape)
{
    struct tape_mark *marks = tgi_alloc(2 * tape->mark_capacity, sizeof *marks, "tg_tape_begin");
    if (!marks) return;
    memcpy(marks, tape->marks, tape->mark_capacity * sizeof *marks);
    if (tape->marks != tape->first_marks) tgi_free(tape->marks);
    tape->marks = marks;
    tape->mark_capacity *= 2;
}

void tgi_make_room_for_mark(struct tape_state *tape)
{
    if (tape->records)
        grow_marks(tape->records);
    else
        start_using_tapes(tape);
}

tg_status tgi_fail_unusable_tape(const struct thread *thread, const char *who)
{
    const struct tape_state *tape = &thread->tape;
    if (tape->depth == 0)
        return tg_fail(TG_ERROR_GRADIENT, "%s: no tape is open; call tg_tape_begin before the ops", who);
    if (lacks_mark(tape)) return tg_fail(TG_ERROR_MEMORY, "%s: memory ran out when this tape began", who);
    return tg_fail(TG_ERROR_GRADIENT, "%s: a callback cannot end a tape that its caller began", who);
}

void tg_tape_begin(void)
{
    struct thread *thread = tgi_thread();
    begin_tape(thread, thread->scopes.depth);
}

void tg_tape_end(void)
{
    struct thread *thread = tgi_thread();
    if (thread->tape.depth > thread->tape.floor)
        drop_unowned_records(thread, leave_tape(thread));
    else
        tgi_fail_unusable_tape(thread, __func__);
}

void tg_tape_pause(void)
{
    struct thread *thread = tgi_thread();
    set_pauses(thread, thread->tape.pauses + 1);
}

void tg_tape_resume(void)
{
    struct thread *thread = tgi_thread();
    if (thread->tape.pauses > thread->tape.pause_floor)
        set_pauses(thread, thread->tape.pauses - 1);
    else
        tg_fail(TG_ERROR_GRADIENT, "%s: %s", __func__,
                thread->tape.pauses ? "a callback cannot end a pause that its caller began"
                                    : "the tape is not paused");
}
