/* From tasks to instructions. The body of a stage has no branch, so when registers run out, the value that is
 * needed last gives up its own. */
#include "program/native/pointers.h"

enum { NO_REGISTER = -1, FREE = -1, PINNED = -2, MOST_SOURCES = 3 };

/* The first constants of the pool, which has 8 bytes for each. */
enum mask { SIGN_BIT, OTHER_BITS, ALL_BITS, LOWEST_BIT, MASK_COUNT };

struct whereabouts {
    int reg;
    int32_t spill; /* 0 until it needs one */
    bool is_spilled;
    int next_use; /* while those are being found */
};

struct generator {
    const struct schedule *schedule;
    const struct expression *expressions;
    const struct encoder *encoder;
    struct code *code;
    struct whereabouts *values;
    int (*next_uses)[1 + MOST_SOURCES]; /* for each task: of its result, and of its sources after it */
    bool is_wide, has_loops;
    int holders[MOST_REGISTERS], needed_at[MOST_REGISTERS];
    unsigned in_use; /* by the task in hand */
    int truths;      /* the register of frame->is_as_expected, if the stage has it */
    struct pointers pointers;
};

static void operate(const struct generator *self, enum opcode opcode, int to, int a, int b)
{
    self->encoder->operate(self->code, opcode, to, (const int[]){a, b});
}

static void copy(const struct generator *self, int to, int from)
{
    if (to != from) operate(self, DO_OR, to, from, from);
}

static void load(const struct generator *self, int to, struct address from, bool is_vector)
{
    if (is_vector)
        self->encoder->load(self->code, to, from);
    else
        self->encoder->broadcast(self->code, to, from, self->code->real_size);
}

static void store(const struct generator *self, struct address to, int from, bool is_vector)
{
    if (is_vector)
        self->encoder->store(self->code, to, from);
    else
        self->encoder->store_lane(self->code, to, from, 0, self->code->real_size);
}

static void operate_with_mask(const struct generator *self, enum opcode opcode, int to, int a, enum mask mask)
{
    load(self, self->encoder->spare, (struct address){POOL, 8 * (int32_t)mask}, false);
    operate(self, opcode, to, a, self->encoder->spare);
}

static struct address in_array(const struct generator *self, int32_t array)
{
    return (struct address){FRAME, array, TURN, self->has_loops ? self->code->real_size : 0};
}

/* ---- Registers ---- */

static void evict(struct generator *self, int reg)
{
    int index = self->holders[reg];
    struct whereabouts *value = &self->values[index];
    struct native *native = self->schedule->native;
    value->reg = NO_REGISTER;
    if (value->is_spilled || self->schedule->placings[index].array != NO_HOME ||
        is_at_hand(self->schedule->nest, &self->expressions[index]))
        return;
    if (!value->spill)
        value->spill = tgi_take_frame(native, (int64_t)self->code->real_size *
                                                  (has_vectors(self->schedule->nest) ? native->lanes : 1));
    store(self, in_frame((size_t)value->spill), reg, self->is_wide);
    value->is_spilled = true;
}

/* It is free again after the task, unless that gives it a holder. */
static int take_register(struct generator *self)
{
    int best = 0;
    for (int reg = 0, latest = -1; reg < self->encoder->spare && latest != NEVER; reg++) {
        int needed_at = self->holders[reg] == FREE ? NEVER : self->needed_at[reg];
        if (self->holders[reg] != PINNED && !(self->in_use >> reg & 1) && needed_at > latest)
            best = reg, latest = needed_at;
    }
    if (self->holders[best] != FREE) evict(self, best);
    self->holders[best] = FREE, self->in_use |= 1U << best;
    return best;
}

static void hold(struct generator *self, int reg, int index, int next_use)
{
    if (self->holders[reg] == PINNED) return;
    self->holders[reg] = next_use == NEVER ? FREE : index;
    self->values[index].reg = next_use == NEVER ? NO_REGISTER : reg;
    self->needed_at[reg] = next_use;
}

static int fetch(struct generator *self, int index)
{
    const struct expression *x = &self->expressions[index];
    const struct placing *placing = &self->schedule->placings[index];
    if (self->values[index].reg != NO_REGISTER) return self->values[index].reg;
    int reg = take_register(self);
    if (placing->array != NO_HOME)
        load(self, reg, in_array(self, placing->array), self->is_wide);
    else if (!is_at_hand(self->schedule->nest, x))
        load(self, reg, in_frame((size_t)self->values[index].spill), self->is_wide);
    else if (x->opcode == DO_LOAD)
        load(self, reg, tgi_address_of(&self->pointers, index), self->is_wide && x->access.column_stride);
    else
        load(self, reg, (struct address){x->opcode == DO_CONSTANT ? POOL : FRAME, placing->home}, false);
    self->holders[reg] = index;
    return self->values[index].reg = reg;
}

/* ---- Tasks ---- */

static inline int lanes_at(const struct generator *self, const struct expression *x)
{
    return self->is_wide && x->access.column_stride ? self->schedule->native->lanes : 1;
}

/* A byte in every place of a lane makes an ordinary number, which is zero only if the byte is. */
static void assemble(struct generator *self, int index, int to)
{
    const struct expression *x = &self->expressions[index];
    int size = x->is_truth ? 1 : self->code->real_size, spare = self->encoder->spare;
    struct address at = tgi_address_of(&self->pointers, index);
    for (int lane = 0; lane < lanes_at(self, x); lane++, at.offset += (int32_t)x->access.column_stride * size) {
        self->encoder->broadcast(self->code, lane ? spare : to, at, size);
        if (lane) self->encoder->copy_lane(self->code, to, spare, lane);
    }
    if (!x->is_truth) return;
    operate(self, DO_XOR, spare, spare, spare);
    operate(self, DO_EQUAL, to, to, spare);
    operate_with_mask(self, DO_XOR, to, to, ALL_BITS);
}

static void store_result(struct generator *self, int index, int from)
{
    const struct expression *x = &self->expressions[index];
    int size = x->is_truth ? 1 : self->code->real_size;
    if (x->is_truth) {
        int bits = take_register(self);
        operate_with_mask(self, DO_AND, bits, from, LOWEST_BIT);
        from = bits;
    }
    struct address at = tgi_address_of(&self->pointers, index);
    if (!is_assembled(self->schedule->nest, x))
        store(self, at, from, self->is_wide);
    else
        for (int lane = 0; lane < lanes_at(self, x);
             lane++, at.offset += (int32_t)x->access.column_stride * size)
            self->encoder->store_lane(self->code, at, from, lane, size);
}

static void accumulate(struct generator *self, int index, int term)
{
    enum opcode opcode = self->expressions[index].opcode, combine = opcode == DO_LARGEST    ? DO_MAX
                                                                    : opcode == DO_SMALLEST ? DO_MIN
                                                                                            : DO_ADD;
    int sum = self->values[index].reg;
    if (sum != NO_REGISTER) {
        operate(self, combine, sum, sum, term);
        return;
    }
    sum = take_register(self);
    struct address at = tgi_address_of(&self->pointers, index);
    load(self, sum, at, self->is_wide);
    operate(self, combine, sum, sum, term);
    store(self, at, sum, self->is_wide);
}

static void have_effect(struct generator *self, int index, int a)
{
    const struct expression *x = &self->expressions[index];
    if (x->opcode == DO_STORE)
        store_result(self, index, a);
    else if (x->opcode <= DO_ADD_TO)
        accumulate(self, index, a);
    else if (x->opcode != DO_NEXT)
        operate(self, DO_AND, self->truths, self->truths, a);
    else if (self->values[x->operands[1]].reg != NO_REGISTER &&
             self->holders[self->values[x->operands[1]].reg] == PINNED)
        copy(self, self->values[x->operands[1]].reg, a);
    else
        store(self, tgi_address_of(&self->pointers, x->operands[1]), a, false);
}

static void evaluate(struct generator *self, int index, int to, const int *sources)
{
    enum opcode opcode = self->expressions[index].opcode;
    switch (opcode) {
    case DO_LOAD: assemble(self, index, to); break;
    case DO_NEG: operate_with_mask(self, DO_XOR, to, *sources, SIGN_BIT); break;
    case DO_ABS: operate_with_mask(self, DO_AND, to, *sources, OTHER_BITS); break;
    case DO_NOT: operate_with_mask(self, DO_XOR, to, *sources, ALL_BITS); break;
    default: self->encoder->operate(self->code, opcode, to, sources); break;
    }
    self->values[index].is_spilled = false;
}

static const int *sources_of(const struct generator *self, const struct task *task, int *count)
{
    const struct expression *x = &self->expressions[task->expression];
    *count = task->kind == EVALUATE ? operand_count(x) : 1;
    return task->kind == EVALUATE ? x->operands : &task->expression;
}

/* A result takes the register of a source that is needed no more: the last, which an instruction may overwrite.
 */
static void do_task(struct generator *self, const struct task *task, const int *next_uses)
{
    int count = 0, regs[MOST_SOURCES] = {0}, to = NO_REGISTER, spare = self->encoder->spare;
    const int *sources = sources_of(self, task, &count);
    self->in_use = 0;
    for (int k = 0; k < count; k++)
        if (self->values[sources[k]].reg != NO_REGISTER) self->in_use |= 1U << self->values[sources[k]].reg;
    for (int k = 0; k < count; k++) regs[k] = fetch(self, sources[k]);
    for (int k = 0; k < count; k++) {
        hold(self, regs[k], sources[k], next_uses[1 + k]);
        if (self->holders[regs[k]] == FREE) to = regs[k];
    }
    if (task->kind == EXPECT_NUMBER) {
        operate(self, DO_EQUAL, spare, *regs, *regs);
        operate(self, DO_AND, self->truths, self->truths, spare);
    } else if (task->kind != EVALUATE) {
        store(self, in_array(self, task->array), *regs, self->is_wide || task->kind == PUT_VECTOR);
    } else if (is_effect(self->expressions[task->expression].opcode)) {
        have_effect(self, task->expression, *regs);
    } else {
        if (to == NO_REGISTER) to = take_register(self);
        evaluate(self, task->expression, to, regs);
        hold(self, to, task->expression, *next_uses);
    }
}

/* ---- A stage ---- */

static void find_next_uses(struct generator *self, int first, int end)
{
    for (int index = end - 1; index >= first; index--) {
        const struct task *task = &self->schedule->tasks[index];
        int count = 0;
        const int *sources = sources_of(self, task, &count);
        int *uses = self->next_uses[index];
        for (int k = -1; k < count; k++) {
            int use = self->values[k < 0 ? task->expression : sources[k]].next_use;
            uses[1 + k] = use > index && use < end ? use : NEVER;
        }
        for (int k = 0; k < count; k++) self->values[sources[k]].next_use = index;
    }
}

/* What a task keeps from turn to turn: a carry or partial sums. Else NO_OPERAND. */
static int state_of(const struct generator *self, const struct task *task)
{
    const struct expression *x = &self->expressions[task->expression];
    enum duty_kind duty = task->kind == EVALUATE ? duty_of(self->schedule->nest, x) : NO_DUTY;
    return duty == CARRIES                          ? x->operands[1]
           : duty == WHOLE_SUMS || duty == ROW_SUMS ? task->expression
                                                    : NO_OPERAND;
}

/* The state stays in the first registers, if it is small enough. Returns how many those are. */
static int pin_state(struct generator *self, int first, int end, int *pinned)
{
    int count = 0, most = self->has_loops ? (self->encoder->spare + 1) / 2 : 0;
    bool expects = false;
    for (const struct task *task = self->schedule->tasks + first; task < self->schedule->tasks + end; task++) {
        expects |= task->kind == EXPECT_NUMBER || self->expressions[task->expression].opcode >= DO_REQUIRE;
        if (state_of(self, task) != NO_OPERAND && count++ < most) pinned[count - 1] = state_of(self, task);
    }
    if (count > most) count = 0;
    for (int reg = 0; reg < self->encoder->spare; reg++)
        self->holders[reg] = reg < count + expects ? PINNED : FREE;
    for (int reg = 0; reg < count; reg++)
        load(self, self->values[pinned[reg]].reg = reg, tgi_address_of(&self->pointers, pinned[reg]),
             self->is_wide);
    self->truths = expects ? count : NO_REGISTER;
    if (expects) load(self, self->truths, in_frame(offsetof(struct frame, is_as_expected)), true);
    return count;
}

static void begin_row(const struct generator *self)
{
    const struct encoder *encoder = self->encoder;
    encoder->load_word(self->code, COLUMN, in_frame(offsetof(struct frame, column)), 8);
    if (self->has_loops) encoder->load_word(self->code, STEP, in_frame(offsetof(struct frame, first_step)), 8);
    if (self->schedule->nest->rows == 1) return;
    encoder->load_word(self->code, PLACE, in_frame(offsetof(struct frame, column)), 8);
    encoder->add_multiple(self->code, PLACE, ROW, (int32_t)self->schedule->nest->columns);
}

static void end_loops(const struct generator *self, size_t row_start, size_t turn_start)
{
    const struct encoder *encoder = self->encoder;
    int lanes = self->is_wide ? self->schedule->native->lanes : 1;
    bool has_rows = self->schedule->nest->rows > 1;
    encoder->add_multiple(self->code, COLUMN, STEP, 1);
    if (has_rows) encoder->add_multiple(self->code, PLACE, STEP, 1);
    if (self->is_wide && self->schedule->native->overlaps) encoder->set_word(self->code, STEP, lanes);
    if (self->schedule->native->stage_count > 1) encoder->add_number(self->code, TURN, lanes);
    encoder->repeat_until(self->code, COLUMN, in_frame(offsetof(struct frame, column_end)), turn_start);
    if (!has_rows) return;
    encoder->add_number(self->code, ROW, 1);
    encoder->repeat_until(self->code, ROW, in_frame(offsetof(struct frame, row_end)), row_start);
}

/* The last stage fetches the next block of each long array. A core would not run that far ahead by itself, and
 * least of all during the calls. */
static void prefetch_arrays(struct generator *self)
{
    enum { LEAST_BYTES = 128 << 10, BYTES_AHEAD = 2048 };
    const struct nest *nest = self->schedule->nest;
    for (int i = 0; nest->rows * nest->columns * self->code->real_size >= LEAST_BYTES && i < nest->count; i++) {
        const struct expression *x = &self->expressions[i];
        if ((x->opcode != DO_LOAD && x->opcode != DO_STORE) || x->access.column_stride != 1 ||
            duty_of(nest, x) != NO_DUTY || x->access.row_stride != (nest->rows > 1 ? nest->columns : 0))
            continue;
        struct address at = tgi_address_of(&self->pointers, i);
        at.offset += BYTES_AHEAD;
        self->encoder->prefetch(self->code, at);
    }
}

static void generate_stage(struct generator *self, int first, int end)
{
    const struct encoder *encoder = self->encoder;
    int pinned[MOST_REGISTERS];
    tgi_choose_pointers(&self->pointers, self->schedule->tasks + first, self->has_loops ? end - first : 0);
    encoder->enter(self->code, self->pointers.count);
    int pinned_count = pin_state(self, first, end, pinned);
    if (self->has_loops) encoder->set_word(self->code, TURN, 0);
    if (self->schedule->nest->rows > 1)
        encoder->load_word(self->code, ROW, in_frame(offsetof(struct frame, row)), 8);
    tgi_keep_pointers(&self->pointers, false);
    size_t row_start = self->code->length;
    begin_row(self);
    tgi_keep_pointers(&self->pointers, true);
    size_t turn_start = self->code->length;
    if (self->is_wide && end == self->schedule->task_count) prefetch_arrays(self);
    for (int index = first; index < end; index++)
        do_task(self, &self->schedule->tasks[index], self->next_uses[index]);
    if (self->has_loops) end_loops(self, row_start, turn_start);
    for (int reg = 0; reg < pinned_count; reg++) {
        store(self, tgi_address_of(&self->pointers, pinned[reg]), reg, self->is_wide);
        self->values[pinned[reg]].reg = NO_REGISTER;
    }
    if (self->truths != NO_REGISTER)
        store(self, in_frame(offsetof(struct frame, is_as_expected)), self->truths, true);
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

static void write_pool(const struct schedule *schedule, struct code *code)
{
    uint64_t sign = UINT64_C(1) << (8 * code->real_size - 1);
    tgi_append_code(code, (const uint64_t[MASK_COUNT]){sign, sign - 1, UINT64_MAX, 1},
                    MASK_COUNT * sizeof sign);
    for (int i = 0; i < schedule->nest->count; i++) {
        const struct expression *x = &schedule->nest->expressions[i];
        if (x->opcode != DO_CONSTANT) continue;
        schedule->placings[i].home = x->is_truth && x->number != 0 ? 8 * ALL_BITS : (int32_t)code->length;
        tgi_append_code(
            code, code->real_size == 8 ? (const void *)&x->number : (const float[2]){(float)x->number}, 8);
    }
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
    write_pool(schedule, code);
    align_code(code, 64);
    bool has_single_numbers = nest->columns % native->lanes != 0 || has_duties(native, SHIFTS);
    for (int stage = 0, first = 0, end = 0; stage < native->stage_count; stage++, first = end) {
        while (end < schedule->task_count && schedule->tasks[end].stage == stage) end++;
        find_next_uses(&self, first, end);
        for (int is_wide = !has_single_numbers; first < end && is_wide <= has_vectors(nest); is_wide++) {
            align_code(code, 16);
            native->stages[stage].entries[is_wide] = code->length;
            self.is_wide = is_wide;
            generate_stage(&self, first, end);
        }
    }
    return code->has_failed ? TG_ERROR_MEMORY : TG_OK;
}
