#include "grad/tape.h"

#include "runtime/scope.h"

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
        struct record **records = tgi_grow(tape->records, &tape->capacity, 1, sizeof(void *), op->name);
        if (!records) return TG_ERROR_MEMORY;
        tape->records = records;
    }
    size_t size = sizeof(struct record) + (size_t)call->count * sizeof(struct value) + op->attrs_size;
    struct block *block = tgi_get_block(thread, size, op->name);
    if (!block) return TG_ERROR_MEMORY;

    struct record *record = tape->records[thread->tape.length++] = payload_of(block);
    record->op = op;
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
    if (record->memo) {
        release_value(thread, &record->memo->value);
        tgi_free(record->memo);
    }
    tgi_put_block(thread, block_of(record));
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

void tgi_drop_unowned_records(struct thread *thread, size_t start)
{
    if (!thread->tape.is_recording) forget_since(thread, start);
}

/* Beginning a tape cannot fail. If the marks cannot grow, the tapes past the last one share it, and fail
 * when they are asked for gradients. */
static bool lacks_mark(const struct thread *thread)
{
    return (size_t)thread->tape.depth > thread->tape.records->mark_capacity;
}

static const struct tape_mark *innermost_mark(const struct thread *thread)
{
    const struct tape *tape = thread->tape.records;
    return &tape->marks[(lacks_mark(thread) ? tape->mark_capacity : (size_t)thread->tape.depth) - 1];
}

size_t tgi_leave_tape(struct thread *thread)
{
    if (lacks_mark(thread)) {
        thread->tape.depth--;
        return thread->tape.length;
    }
    const struct tape_mark *mark = innermost_mark(thread);
    thread->tape.depth--;
    thread->tape.pause_floor = mark->outer_pause_floor;
    set_pauses(thread, mark->outer_pauses);
    return mark->start;
}

static void end_since(struct thread *thread, int scope_depth, int tape_depth)
{
    while (thread->tape.depth > 0 &&
           (thread->tape.depth >= tape_depth || innermost_mark(thread)->scope_depth >= scope_depth))
        tgi_drop_unowned_records(thread, tgi_leave_tape(thread));
}

static void free_tape(struct thread *thread)
{
    struct tape *tape = thread->tape.records;
    end_since(thread, 0, 0);
    tgi_free(tape->records);
    if (tape->marks != tape->first_marks) tgi_free(tape->marks);
}

COLD static void start_using_tapes(struct thread *thread)
{
    static const struct tape_hooks hooks = {add_record, forget_since, end_since, has_record, free_tape};
    static _Thread_local struct tape tape;
    tape = (struct tape){.marks = tape.first_marks, .mark_capacity = COUNT(tape.first_marks)};
    thread->tape.hooks = &hooks;
    thread->tape.records = &tape;
}

COLD static void grow_marks(struct tape *tape)
{
    struct tape_mark *marks = tgi_alloc(2 * tape->mark_capacity, sizeof *marks, "tg_tape_begin");
    if (!marks) return;
    memcpy(marks, tape->marks, tape->mark_capacity * sizeof *marks);
    if (tape->marks != tape->first_marks) tgi_free(tape->marks);
    tape->marks = marks;
    tape->mark_capacity *= 2;
}

void tgi_begin_tape_in(struct thread *thread, int scope_depth)
{
    struct tape_state *state = &thread->tape;
    if (!state->hooks) start_using_tapes(thread);
    if ((size_t)state->depth == state->records->mark_capacity) grow_marks(state->records);
    state->depth++;
    if (lacks_mark(thread)) return;
    state->records->marks[state->depth - 1] =
        (struct tape_mark){state->length, scope_depth, state->pauses, state->pause_floor};
    state->pause_floor = 0;
    set_pauses(thread, 0);
}

static tg_status fail_without_tape(const char *who)
{
    return tg_fail(TG_ERROR_GRADIENT, "%s: no tape is open; call tg_tape_begin before the ops", who);
}

tg_status tgi_innermost_tape(const struct thread *thread, const char *who, size_t *start)
{
    if (thread->tape.depth == 0) return fail_without_tape(who);
    if (lacks_mark(thread)) return tg_fail(TG_ERROR_MEMORY, "%s: memory ran out when this tape began", who);
    *start = innermost_mark(thread)->start;
    return TG_OK;
}

tg_status tgi_check_can_end_tape(const struct thread *thread, const char *who)
{
    if (thread->tape.depth > thread->tape.floor) return TG_OK;
    if (thread->tape.depth == 0) return fail_without_tape(who);
    return tg_fail(TG_ERROR_GRADIENT, "%s: a callback cannot end a tape that its caller began", who);
}

void tg_tape_begin(void) { tgi_begin_tape(tgi_thread()); }

void tg_tape_end(void)
{
    struct thread *thread = tgi_thread();
    if (tgi_check_can_end_tape(thread, __func__) == TG_OK)
        tgi_drop_unowned_records(thread, tgi_leave_tape(thread));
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
