/* From tasks to instructions. A turn has no branch, so when registers run out, the value that is
 * needed last gives up its own. */
#include "program/native/turn.h"

enum { FREE = -1, PINNED = -2 };

/* The first constants of the pool, which has 8 bytes for each. */
enum mask { SIGN_BIT, OTHER_BITS, ALL_BITS, LOWEST_BIT, MASK_COUNT };

/* Then a mask for the last vector of a row. Where that overlaps the one before, a term keeps only its sign,
 * since a +0 would change a sum of -0's. */
enum { NEW_LANES = 8 * MASK_COUNT };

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
        self->encoder->broadcast(self->code, to, from);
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
    return (struct address){FRAME, array + self->pointers.lag * self->code->real_size, TURN,
                            self->has_loops ? self->code->real_size : 0};
}

/* ---- Loads ---- */

static inline int lanes_at(const struct generator *self, const struct expression *x)
{
    return self->is_wide && x->access.column_stride ? self->schedule->native->lanes : 1;
}

static inline int size_at(const struct expression *x) { return (int)dtype_size(x->access.dtype); }

static inline bool goes_by_lanes(const struct generator *self, const struct expression *x)
{
    return is_converted(x) || (lanes_at(self, x) > 1 && x->access.column_stride != 1 &&
                               duty_of(self->schedule->nest, x) != COLUMN_COPIES);
}

/* How many columns a lane's element lies from the address. */
static int32_t distance_to(const struct generator *self, const struct expression *x, int lane)
{
    const struct nest *nest = self->schedule->nest;
    if (!self->schedule->native->takes_whole_rows) return lane;
    return (int32_t)((nest->columns + self->column + lane + x->access.column_shift) % nest->columns -
                     self->column);
}

static struct address lane_address(struct generator *self, int index, int lane)
{
    const struct expression *x = &self->expressions[index];
    struct address at = tgi_address_of(&self->pointers, index);
    at.offset += distance_to(self, x, lane) * (int32_t)x->access.column_stride * size_at(x);
    return at;
}

static void load_single(const struct generator *self, const struct expression *x, int to, struct address from)
{
    if (is_converted(x))
        self->encoder->broadcast_whole(self->code, to, from, size_at(x));
    else
        load(self, to, from, false);
}

/* A look-up has its `places` in a register. Its buffer is never dense, so its address has no other index. */
static void assemble(struct generator *self, int index, int to, int places)
{
    const struct expression *x = &self->expressions[index];
    int lanes = lanes_at(self, x), spare = self->encoder->spare;
    struct address first = lane_address(self, index, 0);
    if (is_look_up(x))
        self->encoder->to_word(self->code, first.index = SCRATCH, places), first.scale = size_at(x);
    if (lanes > 1 && x->access.column_stride == 1 && size_at(x) <= 4) {
        self->encoder->load_wholes(self->code, to, first, size_at(x));
    } else {
        load_single(self, x, to, first);
        for (int lane = 1; lane < lanes; lane++) {
            load_single(self, x, spare, lane_address(self, index, lane));
            self->encoder->copy_lane(self->code, to, spare, lane);
        }
    }
    if (!x->is_truth) return;
    operate(self, DO_XOR, spare, spare, spare);
    operate(self, DO_LESS, to, spare, to);
}

/* A vector that wraps round is cut from the last of the row and the first. */
static void load_elements(struct generator *self, int index, int to)
{
    const struct expression *x = &self->expressions[index];
    int lanes = lanes_at(self, x), wrap = 1;
    while (wrap < lanes && distance_to(self, x, wrap) > distance_to(self, x, 0)) wrap++;
    if (goes_by_lanes(self, x)) {
        assemble(self, index, to, NO_REGISTER);
        return;
    }
    load(self, to, lane_address(self, index, wrap - lanes), lanes > 1);
    if (wrap == lanes) return;
    load(self, self->encoder->spare, lane_address(self, index, wrap), true);
    self->encoder->slide(self->code, to, self->encoder->spare, lanes - wrap);
}

/* ---- Registers ---- */

static void evict(struct generator *self, int reg)
{
    int index = self->holders[reg];
    struct whereabouts *value = &self->values[index];
    value->reg = NO_REGISTER;
    if (value->is_spilled || self->schedule->placings[index].array != NO_HOME ||
        is_at_hand(self->schedule->nest, &self->expressions[index]))
        return;
    if (!value->spill)
        value->spill =
            tgi_take_frame(self->schedule->native, (int64_t)self->code->real_size * self->spill_lanes);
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
    self->holders[best] = FREE, self->in_use |= 1U << best, self->ever_used |= 1U << best;
    return best;
}

/* A carry lends its register to others from its last use until it gets its next value. */
static void hold(struct generator *self, int reg, int index, int next_use)
{
    if (self->holders[reg] == PINNED &&
        !(next_use == NEVER && self->is_last_stage && self->expressions[index].opcode == DO_CARRY))
        return;
    self->holders[reg] = next_use == NEVER ? FREE : index;
    self->values[index].reg = next_use == NEVER ? NO_REGISTER : reg;
    self->needed_at[reg] = next_use;
}

static void reload(struct generator *self, int index, int reg)
{
    const struct expression *x = &self->expressions[index];
    const struct placing *placing = &self->schedule->placings[index];
    if (placing->store != NO_OPERAND)
        load_elements(self, placing->store, reg);
    else if (placing->array != NO_HOME)
        load(self, reg, in_array(self, placing->array), self->is_wide);
    else if (!is_at_hand(self->schedule->nest, x))
        load(self, reg, in_frame((size_t)self->values[index].spill), self->is_wide);
    else if (x->opcode == DO_LOAD)
        load_elements(self, index, reg);
    else
        load(self, reg, (struct address){x->opcode == DO_CONSTANT ? POOL : FRAME, placing->home}, false);
    self->holders[reg] = index, self->values[index].reg = reg;
}

static int fetch(struct generator *self, int index)
{
    if (self->values[index].reg == NO_REGISTER) reload(self, index, take_register(self));
    return self->values[index].reg;
}

/* ---- Tasks ---- */

/* Each lane slides to the front in turn. */
static void store_wholes(struct generator *self, int index, int from)
{
    const struct expression *x = &self->expressions[index];
    int rest = take_register(self);
    copy(self, rest, from);
    for (int lane = 0; lane < lanes_at(self, x); lane++) {
        struct address at = lane_address(self, index, lane);
        if (lane) self->encoder->slide(self->code, rest, self->encoder->spare, 1);
        self->encoder->to_word(self->code, SCRATCH, rest);
        self->encoder->store_word(self->code, at, SCRATCH, size_at(x));
    }
}

static void store_result(struct generator *self, int index, int from)
{
    const struct expression *x = &self->expressions[index];
    if (x->is_truth) {
        int bits = take_register(self);
        operate_with_mask(self, DO_AND, bits, from, LOWEST_BIT);
        from = bits;
    }
    if (!goes_by_lanes(self, x))
        store(self, lane_address(self, index, 0), from, self->is_wide);
    else
        for (int lane = 0; lane < lanes_at(self, x); lane++)
            self->encoder->store_lane(self->code, lane_address(self, index, lane), from, lane, size_at(x));
}

static void accumulate(struct generator *self, int index, int term)
{
    enum opcode opcode = self->expressions[index].opcode, combine = opcode == DO_LARGEST    ? DO_MAX
                                                                    : opcode == DO_SMALLEST ? DO_MIN
                                                                                            : DO_ADD;
    int sum = self->values[index].reg, spare = self->encoder->spare;
    if (combine == DO_ADD && self->column % self->schedule->native->lanes != 0) {
        load(self, spare, (struct address){POOL, NEW_LANES}, true);
        operate(self, DO_AND, spare, spare, term);
        term = spare;
    }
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

static void pass_on(struct generator *self, int carry, int from)
{
    int reg = 0;
    while (reg < self->state_count && self->pinned[reg] != carry) reg++;
    if (reg == self->state_count) {
        store(self, tgi_address_of(&self->pointers, carry), from, false);
        return;
    }
    if (self->holders[reg] >= 0) {
        self->in_use |= 1U << reg;
        int other = take_register(self);
        copy(self, other, reg);
        hold(self, other, self->holders[reg], self->needed_at[reg]);
    }
    copy(self, reg, from);
    self->holders[reg] = PINNED, self->values[carry].reg = reg;
}

static void have_effect(struct generator *self, int index, int a)
{
    const struct expression *x = &self->expressions[index];
    if (x->opcode == DO_STORE)
        (is_integer(x->access.dtype) ? store_wholes : store_result)(self, index, a);
    else if (x->opcode <= DO_ADD_TO)
        accumulate(self, index, a);
    else if (x->opcode != DO_NEXT)
        operate(self, DO_AND, self->truths, self->truths, a);
    else
        pass_on(self, x->operands[1], a);
}

static void evaluate(struct generator *self, int index, int to, const int *sources)
{
    enum opcode opcode = self->expressions[index].opcode;
    switch (opcode) {
    case DO_LOAD: assemble(self, index, to, *sources); break;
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

/* ---- From turn to turn ---- */

void tgi_find_next_uses(struct generator *self, int first, int end)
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

void tgi_pin_state(struct generator *self, int first, int end)
{
    int *pinned = self->pinned, count = 0, most = (self->encoder->spare + 1) / 2;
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
    self->state_count = count;
}

/* The last stage fetches the next block of each long array. A core would not run that far ahead by itself, and
 * least of all during the calls. What those write arrives while they compute. */
static void prefetch_arrays(struct generator *self)
{
    enum { LEAST_BYTES = 128 << 10, BYTES_AHEAD = 2048 };
    const struct nest *nest = self->schedule->nest;
    const struct native *native = self->schedule->native;
    bool is_line_fetched =
        native->loop_start == native->loop_end && self->column * self->code->real_size % BLOCK_ALIGNMENT;
    if (is_line_fetched || nest->rows * nest->columns * self->code->real_size < LEAST_BYTES) return;
    for (int i = 0; i < nest->count; i++) {
        const struct expression *x = &self->expressions[i];
        if (!is_in_order(nest, x) ||
            (x->opcode == DO_STORE && self->schedule->placings[*x->operands].store == i))
            continue;
        struct address at = tgi_address_of(&self->pointers, i);
        at.offset += BYTES_AHEAD;
        self->encoder->prefetch(self->code, at);
    }
}

void tgi_take_turn(struct generator *self, int first, int end)
{
    self->pointers.in_base.place = NO_HOME;
    self->is_last_stage = end == self->schedule->task_count;
    if (self->is_wide && self->is_last_stage) prefetch_arrays(self);
    for (int index = first; index < end; index++)
        do_task(self, &self->schedule->tasks[index], self->next_uses[index]);
}

static inline bool never_changes(const struct expression *x)
{
    return x->opcode == DO_CONSTANT || (x->opcode == DO_LOAD && !is_converted(x) && !is_look_up(x) &&
                                        !x->access.row_stride && !x->access.column_stride);
}

/* A turn is written and taken back, to see which registers it leaves free. */
void tgi_pin_constants(struct generator *self, int first, int end)
{
    size_t length = self->code->length;
    self->ever_used = 0;
    tgi_take_turn(self, first, end);
    self->code->length = length, self->pointers.in_base.place = NO_HOME;
    for (int index = first, reg = self->encoder->spare - 1; index < end; index++) {
        int count = 0;
        const int *sources = sources_of(self, &self->schedule->tasks[index], &count);
        for (int k = 0; k < count && !(self->ever_used >> reg & 1) && self->holders[reg] == FREE; k++) {
            if (!never_changes(&self->expressions[sources[k]]) || self->values[sources[k]].reg != NO_REGISTER)
                continue;
            reload(self, sources[k], reg);
            self->pinned[reg] = sources[k], self->holders[reg--] = PINNED;
        }
    }
}

void tgi_unpin(struct generator *self)
{
    for (int reg = 0; reg < self->encoder->spare; reg++) {
        if (reg < self->state_count)
            store(self, tgi_address_of(&self->pointers, self->pinned[reg]), reg, self->is_wide);
        if (self->holders[reg] == PINNED && reg != self->truths)
            self->values[self->pinned[reg]].reg = NO_REGISTER;
    }
    if (self->truths != NO_REGISTER)
        store(self, in_frame(offsetof(struct frame, is_as_expected)), self->truths, true);
}

void tgi_write_pool(const struct schedule *schedule, struct code *code)
{
    uint64_t sign = UINT64_C(1) << (8 * code->real_size - 1);
    tgi_append_code(code, (const uint64_t[MASK_COUNT]){sign, sign - 1, UINT64_MAX, 1},
                    MASK_COUNT * sizeof sign);
    uint8_t new_lanes[WIDEST_VECTOR] = {0};
    for (int at = code->real_size - 1; at < code->vector_bytes; at += code->real_size) new_lanes[at] = 0x80;
    size_t new_bytes = (size_t)(schedule->nest->columns * code->real_size % code->vector_bytes);
    memset(new_lanes + (size_t)code->vector_bytes - new_bytes, -1, new_bytes);
    tgi_append_code(code, new_lanes, (size_t)code->vector_bytes);
    for (int i = 0; i < schedule->nest->count; i++) {
        const struct expression *x = &schedule->nest->expressions[i];
        if (x->opcode != DO_CONSTANT) continue;
        schedule->placings[i].home = x->is_truth && x->number != 0 ? 8 * ALL_BITS : (int32_t)code->length;
        tgi_append_code(
            code, code->real_size == 8 ? (const void *)&x->number : (const float[2]){(float)x->number}, 8);
    }
}
