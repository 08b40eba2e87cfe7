#include "grad/tape.h"

static inline void keep_value(struct value *kept, const struct value *value, bool needs_elements)
{
    *kept = *value;
    if (needs_elements)
        hold_buffer(kept->buffer);
    else
        kept->buffer = NULL;
}

tg_status tgi_grow_tape(struct thread *thread, size_t length, const char *who)
{
    struct tape *tape = thread->tape.records;
    size_t had = tape->capacity;
    struct record **records = tgi_grow(tape->records, &tape->capacity, length, sizeof(void *), who);
    if (!records) return TG_ERROR_MEMORY;
    memset((tape->records = records) + had, 0, (tape->capacity - had) * sizeof(void *));
    return TG_OK;
}

ALWAYS_INLINE tg_status record_at(struct thread *thread, size_t index, const struct call *call)
{
    const struct op *op = call->op;
    size_t size = sizeof(struct record) + (size_t)(call->count + call->result_count) * sizeof(struct value) +
                  op->attrs_size;
    struct block *block = tgi_new_buffer(thread->heap, size, call->who);
    if (!block) return TG_ERROR_MEMORY;

    struct record *record = thread->tape.records->records[index] = payload_of(block);
    *record = (struct record){op, call->who, call->count, call->result_count};
    for (int i = 0; i < call->result_count; i++)
        keep_value(&record->out[i], &call->out[i], saves_result(op, i));
    struct value *in = inputs_of(record);
    for (int i = 0; i < call->count; i++) {
        if (call->in[i])
            keep_value(&in[i], call->in[i], saves_input(op, i));
        else
            in[i] = (struct value){0};
    }
    if (op->attrs_size) memcpy(attrs_of(record), call->attrs, op->attrs_size);
    if (op->flags & OP_HOLDS_SHARED) hold_shared(shared_of(op, call->attrs));
    return TG_OK;
}

tg_status tgi_record_at(struct thread *thread, size_t index, const struct call *call)
{
    tgi_free_record(thread, index);
    return record_at(thread, index, call);
}

HOT tg_status tgi_add_record(struct thread *thread, struct call *call)
{
    size_t length = thread->tape.length;
    if ((length == thread->tape.records->capacity && tgi_grow_tape(thread, length + 1, call->who)) ||
        record_at(thread, length, call))
        return TG_ERROR_MEMORY;
    thread->tape.length++;
    return TG_OK;
}

/* Other watchers would have to have seen it made. */
static inline bool allows_reminders(const struct thread *thread)
{
    return thread->watcher == (struct watcher *)thread->tracer;
}

tg_status tgi_find_reminder(struct thread *thread, const struct record *record, tg_tensor **x)
{
    const struct reminder *kept = record->reminder;
    const struct record *witness =
        kept->place < thread->tape.length ? thread->tape.records->records[kept->place] : NULL;
    bool serves = allows_reminders(thread) &&
                  (!thread->tape.is_recording || (witness && witness->out->id == kept->witness));
    return serves ? status_of(*x = tgi_handle_to(thread, &kept->value, record->who)) : TG_OK;
}

static inline void drop_reminder(struct thread *thread, struct record *record)
{
    if (!record->reminder) return;
    release_value(thread, &record->reminder->value);
    tgi_free(record->reminder);
    record->reminder = NULL;
}

/* What a tracer describes must not outlast it in a record from before, whose ids are in another range. */
tg_status tgi_keep_reminder(struct thread *thread, struct record *record, const tg_tensor *x)
{
    if (!thread->tape.is_recording || !allows_reminders(thread) ||
        value_at(x)->id - record->out->id > INT32_MAX)
        return TG_OK;
    drop_reminder(thread, record);
    struct reminder *kept = record->reminder = tgi_alloc(1, sizeof *kept, record->who);
    if (!kept) return TG_ERROR_MEMORY;
    hold_value(&kept->value, value_at(x));
    kept->place = thread->tape.length - 1;
    kept->witness = thread->tape.records->records[kept->place]->out->id;
    return TG_OK;
}

HOT void tgi_free_record(struct thread *thread, size_t index)
{
    struct record *record = thread->tape.records->records[index];
    if (!record) return;
    thread->tape.records->records[index] = NULL;
    for (int i = 0; i < record->result_count + record->count; i++) release_value(thread, &record->out[i]);
    release_shared(shared_of(record->op, attrs_of(record)));
    drop_reminder(thread, record);
    tgi_free_buffer(thread->heap, block_of(record));
}

static void forget_since(struct thread *thread, size_t length)
{
    while (thread->tape.length > length) {
        size_t last = thread->tape.length - 1;
        while (last > length && !thread->tape.records->records[last]) last--;
        tgi_free_record(thread, thread->tape.length = last);
    }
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
    static const struct tape_hooks hooks = {tgi_add_record, forget_since, end_since, free_tape};
    THREAD_OWN(struct tape, tape);
    *tape = (struct tape){.marks = tape->first_marks, .mark_capacity = COUNT(tape->first_marks)};
    state->hooks = &hooks;
    state->records = tape;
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
