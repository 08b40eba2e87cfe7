/* The stages as functions, with their loops over rows and columns. */
#include "program/native/turn.h"

/* By so many columns, or for 0 by STEP. */
static void advance(const struct generator *self, int32_t columns)
{
    const bool counts[] = {[COLUMN] = true,
                           [PLACE] = self->schedule->nest->rows > 1,
                           [TURN] = self->schedule->native->stage_count > 1};
    for (enum word word = COLUMN; word <= TURN; word++)
        if (counts[word] && columns)
            self->encoder->add_number(self->code, word, columns);
        else if (counts[word])
            self->encoder->add_multiple(self->code, word, STEP, 1);
}

/* A truth is -1 or 0 as a word, so it can choose an address. */
static void stop_unless_going_on(const struct generator *self)
{
    const struct duty *first = self->schedule->native->duties[CARRIES].first;
    int reg = self->values[first->expression.operands[1]].reg;
    struct address home = in_frame((size_t)first->home);
    if (reg != NO_REGISTER) self->encoder->store_lane(self->code, home, reg, 0, self->code->real_size);
    self->encoder->load_word(self->code, SCRATCH, home, 4);
    self->encoder->load_word(self->code, BASE, in_frame(offsetof(struct frame, stop)), 8);
    self->encoder->store_word(self->code, (struct address){BASE, 0, SCRATCH, 8}, COLUMN, 8);
}

static void loop_over_columns(struct generator *self, int first, int end)
{
    const struct native *native = self->schedule->native;
    size_t start = self->code->length;
    tgi_take_turn(self, first, end);
    advance(self, native->takes_whole_rows ? native->lanes : 0);
    if (self->is_wide && native->overlaps && !native->takes_whole_rows)
        self->encoder->set_word(self->code, STEP, native->lanes);
    if (can_stop(native)) stop_unless_going_on(self);
    self->encoder->repeat_until(self->code, COLUMN, in_frame(offsetof(struct frame, column_end)), start);
}

/* The words start so far on that the loop takes them to the end of the row. The last vector may overlap. */
static void take_whole_row(struct generator *self, int first, int end)
{
    const struct native *native = self->schedule->native;
    int64_t lanes = native->lanes, looped = native->loop_end - native->loop_start,
            counted = native->columns - looped * lanes;
    self->encoder->set_word(self->code, COLUMN, 0);
    if (counted) advance(self, (int32_t)counted);
    for (int64_t vector = 0; vector * lanes < native->columns; vector++) {
        self->column = min64(vector * lanes, native->columns - lanes);
        self->pointers.lag = (int32_t)(self->column - counted);
        if (vector == native->loop_start && looped) {
            loop_over_columns(self, first, end);
            vector += looped - 1, counted = native->columns;
        } else {
            tgi_take_turn(self, first, end);
        }
    }
    self->column = self->pointers.lag = 0;
}

static void find_place(const struct generator *self)
{
    self->encoder->load_word(self->code, PLACE, in_frame(offsetof(struct frame, column)), 8);
    self->encoder->add_multiple(self->code, PLACE, ROW, (int32_t)self->schedule->nest->columns);
}

static void loop_over_rows(struct generator *self, int first, int end)
{
    const struct encoder *encoder = self->encoder;
    bool has_rows = self->schedule->nest->rows > 1, is_whole = self->schedule->native->takes_whole_rows;
    encoder->load_word(self->code, TURN, in_frame(offsetof(struct frame, turn)), 8);
    if (has_rows) encoder->load_word(self->code, ROW, in_frame(offsetof(struct frame, row)), 8);
    if (has_rows && is_whole) find_place(self);
    tgi_keep_pointers(&self->pointers, false);
    tgi_pin_constants(self, first, end);
    size_t start = self->code->length;
    tgi_prefetch_picks(&self->pointers);
    tgi_keep_pointers(&self->pointers, true);
    if (is_whole) {
        take_whole_row(self, first, end);
    } else {
        encoder->load_word(self->code, COLUMN, in_frame(offsetof(struct frame, column)), 8);
        encoder->load_word(self->code, STEP, in_frame(offsetof(struct frame, first_step)), 8);
        if (has_rows) find_place(self);
        loop_over_columns(self, first, end);
    }
    if (!has_rows) return;
    encoder->add_number(self->code, ROW, 1);
    encoder->repeat_until(self->code, ROW, in_frame(offsetof(struct frame, row_end)), start);
}

static void generate_stage(struct generator *self, int first, int end)
{
    const struct encoder *encoder = self->encoder;
    tgi_choose_pointers(&self->pointers, self->schedule->tasks + first, self->has_loops ? end - first : 0);
    encoder->enter(self->code, self->pointers.count);
    tgi_pin_state(self, first, end);
    if (!self->has_loops) encoder->load_word(self->code, COLUMN, in_frame(offsetof(struct frame, column)), 8);
    (self->has_loops ? loop_over_rows : tgi_take_turn)(self, first, end);
    if (self->is_last_stage && self->schedule->opening_count)
        tgi_take_turn(self, 0, self->schedule->opening_count);
    tgi_unpin(self);
    encoder->leave(self->code, self->pointers.count);
}

/* ---- The whole ---- */

void tgi_append_code(struct code *code, const void *bytes, size_t count)
{
    if (!code->has_failed && code->length + count > code->capacity) {
        uint8_t *more = tgi_grow(code->bytes, &code->capacity, code->length + count + 1024, 1, code->who);
        code->has_failed = !more;
        if (more) code->bytes = more;
    }
    if (code->has_failed) return;
    memcpy(code->bytes + code->length, bytes, count);
    code->length += count;
}

/* Code that lay in the constants' line of the cache would be in two caches at once. */
static void align_code(struct code *code, int64_t multiple)
{
    static const uint8_t zeros[64];
    tgi_append_code(code, zeros, (size_t)round_up((int64_t)code->length, multiple) - code->length);
}

tg_status tgi_generate(struct schedule *schedule, struct code *code)
{
    const struct nest *nest = schedule->nest;
    struct native *native = schedule->native;
    struct generator self = {schedule,
                             nest->expressions,
                             code->encoder,
                             code,
                             .has_loops = native->block > 1,
                             .pointers = {schedule, code}};
    if (!(self.values =
              store_array(&schedule->storage, nest->count, sizeof *self.values, NULL, schedule->who)) ||
        !(self.next_uses = store_array(&schedule->storage, schedule->task_count, sizeof *self.next_uses, NULL,
                                       schedule->who)))
        return TG_ERROR_MEMORY;
    for (int i = 0; i < nest->count; i++) self.values[i].reg = NO_REGISTER;
    tgi_write_pool(schedule, code);
    align_code(code, 64);
    bool has_single_numbers =
        !native->takes_whole_rows && (nest->columns % native->lanes != 0 || has_duties(native, SHIFTS));
    for (int stage = 0, first = 0, end = 0; stage < native->stage_count; stage++, first = end) {
        while (end < schedule->task_count && schedule->tasks[end].stage == stage) end++;
        tgi_find_next_uses(&self, first, end);
        bool can_be_wide = has_vectors(nest) || (self.has_loops && stage + 1 < native->stage_count);
        self.spill_lanes = can_be_wide ? native->lanes : 1;
        for (int is_wide = !has_single_numbers; first < end && is_wide <= can_be_wide; is_wide++) {
            align_code(code, 16);
            native->stages[stage].entries[is_wide] = code->length;
            self.is_wide = is_wide;
            generate_stage(&self, first, end);
        }
    }
    if (schedule->opening_count) native->opening = *native->stages->entries, *native->stages->entries = 0;
    return code->has_failed ? TG_ERROR_MEMORY : TG_OK;
}
