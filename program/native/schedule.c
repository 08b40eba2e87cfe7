/* Which stage each expression belongs to, and their order in it. */
#include <stdlib.h>

#include "program/native/stages.h"

enum { NO_EXPRESSION = -1, CACHED_BYTES = 20 << 10, LONGEST_BLOCK = 512, FEW_CALLS = 4 };

struct mark {
    bool follows_carry, outlives_stage, is_placed;
    bool shares_argument;          /* with an input, or with a call that puts it away */
    bool fills_vector;             /* as its batch does */
    int depth;                     /* of its longest chain of operands */
    int last_reader;               /* that is no effect; or itself */
    int32_t arguments[2];          /* of a call: their arrays */
    int first_effect, next_effect; /* of those that take its value */
};

/* For sorting calls into batches. */
struct listed_call {
    int stage, callee, operands[2], expression;
};

struct scheduler {
    struct schedule *schedule;
    const struct expression *expressions;
    struct placing *placings;
    struct mark *marks;
    struct task *tasks; /* in order, with the stages mixed */
    int count;
    bool is_serial; /* a call needs a carry */
};

/* ---- Stages ---- */

/* Returns the last stage. */
static int find_earliest_stages(struct scheduler *self, int stage_of_carries)
{
    int last = 0;
    for (int i = 0; i < self->count; i++) {
        const struct expression *x = &self->expressions[i];
        /* A look-up goes with the carries, since it cannot have a step in each lane. */
        self->marks[i].follows_carry = x->opcode == DO_CARRY || is_look_up(x);
        int stage = self->marks[i].follows_carry ? stage_of_carries : 0;
        for (int k = 0; k < operand_count(x); k++) {
            stage = (int)max64(stage, self->placings[x->operands[k]].stage);
            self->marks[i].follows_carry |= self->marks[x->operands[k]].follows_carry;
        }
        self->is_serial |= is_call(x->opcode) && self->marks[i].follows_carry;
        last = (int)max64(last, self->placings[i].stage = stage + is_call(x->opcode));
    }
    return last;
}

/* A gradient finds many values again from what each step has saved. Among the carries they would make each step
 * wait, but in a stage of their own several steps overlap. */
static bool has_long_prelude(const struct scheduler *self, int *depths)
{
    enum { LONG_CHAIN = 8 };
    for (int i = 0; i < self->count; i++) {
        const struct expression *x = &self->expressions[i];
        depths[i] = x->opcode == DO_LOAD && x->access.column_stride;
        for (int k = 0; !self->marks[i].follows_carry && k < operand_count(x); k++)
            if (depths[x->operands[k]] >= max64(depths[i], 1)) depths[i] = depths[x->operands[k]] + 1;
        if (depths[i] > LONG_CHAIN) return true;
    }
    return false;
}

/* A value is found in the first stage that needs it, so that few have to be kept; but no later than `latest`.
 */
static void delay_values(const struct scheduler *self, int last, int latest, int *needed)
{
    for (int i = 0; i < self->count; i++) needed[i] = NEVER;
    for (int i = self->count - 1; i >= 0; i--) {
        const struct expression *x = &self->expressions[i];
        int *stage = &self->placings[i].stage;
        if (x->opcode == DO_NEXT || (self->is_serial && is_effect(x->opcode) && *stage == 0)) *stage = last;
        if (needed[i] != NEVER && !is_call(x->opcode))
            *stage = self->marks[i].follows_carry || is_at_hand(self->schedule->nest, x)
                         ? needed[i]
                         : (int)min64(needed[i], latest);
        for (int k = 0; k < operand_count(x); k++)
            needed[x->operands[k]] = (int)min64(needed[x->operands[k]], *stage - is_call(x->opcode));
    }
}

/* Returns how many values a later stage needs. */
static int mark_kept_values(const struct scheduler *self)
{
    int kept = 0;
    for (int i = 0; i < self->count; i++) {
        const struct expression *x = &self->expressions[i];
        for (int k = 0; k < operand_count(x); k++) {
            int operand = x->operands[k];
            if (self->marks[operand].outlives_stage ||
                is_at_hand(self->schedule->nest, &self->expressions[operand]) ||
                self->placings[operand].stage == self->placings[i].stage - is_call(x->opcode))
                continue;
            self->marks[operand].outlives_stage = true, kept++;
        }
    }
    return kept;
}

/* The arrays should stay in the first cache. */
static int64_t block_for(const struct schedule *schedule, int arrays, bool is_serial)
{
    const struct native *native = schedule->native;
    if (is_serial || !(schedule->nest->is_scan || has_vectors(schedule->nest))) return 1;
    arrays += count_of(native, COLUMN_SUMS) + count_of(native, COLUMN_COPIES);
    int64_t lanes = native->lanes,
            vectors = CACHED_BYTES / (lanes * (int64_t)dtype_size(native->dtype) * max64(arrays, 1));
    int64_t block = arrays ? min64(max64(vectors, 4) * lanes, LONGEST_BLOCK) : 1 << 16;
    if (has_duties(native, PICKS)) block = min64(block, 1 << 12); /* the last cannot look ahead */
    if (has_duties(native, WHOLE_SUMS) || has_duties(native, ROW_SUMS))
        block = min64(block, MOST_PARTIAL_TERMS * lanes);
    return schedule->nest->is_scan ? block : min64(block, round_up(native->rows * native->columns, lanes));
}

/* The vectors that a wrap or the end of the row cuts through get code of their own, if they are few. So do all
 * of a short row. */
static void lay_out_rows(const struct schedule *schedule)
{
    enum { MOST_COPIES = 4, SHORT_LOOP = 2, SHORT_BODY = 64 };
    const struct nest *nest = schedule->nest;
    struct native *native = schedule->native;
    int64_t back = 0, on = 0, vectors = divide_up(nest->columns, native->lanes);
    for (const struct expression *x = nest->expressions; x < end_of_expressions(nest); x++)
        back = max64(back, -nearest_shift(nest, &x->access)), on = max64(on, nearest_shift(nest, &x->access));
    int64_t start = divide_up(back, native->lanes), end = max64((nest->columns - on) / native->lanes, start);
    if (end - start <= SHORT_LOOP && vectors <= MOST_COPIES && nest->count <= SHORT_BODY) end = start;
    native->loop_start = start, native->loop_end = end;
    native->takes_whole_rows = has_vectors(nest) && nest->columns <= native->block && native->splits_rows &&
                               vectors - (end - start) <= MOST_COPIES;
}

/* ---- Batches ---- */

static int compare_calls(const void *first, const void *second)
{
    const struct listed_call *a = first, *b = second;
    const int differences[] = {a->stage - b->stage, a->callee - b->callee, a->operands[0] - b->operands[0],
                               a->operands[1] - b->operands[1], a->expression - b->expression};
    int i = 0;
    while (i < COUNT(differences) - 1 && differences[i] == 0) i++;
    return differences[i];
}

static inline bool repeats_argument(const struct listed_call *calls, int index)
{
    return index > 0 && memcmp(calls[index].operands, calls[index - 1].operands, sizeof calls->operands) == 0;
}

/* Whether a block's elements lie in a buffer just as they would in an array. */
static bool lies_as_array(const struct schedule *schedule, const struct expression *x, enum opcode opcode)
{
    const struct nest *nest = schedule->nest;
    return x->opcode == opcode && !is_converted(x) && is_in_order(nest, x) && !nest->is_scan &&
           (nest->rows == 1 || schedule->native->takes_whole_rows);
}

/* Whether it loads a slice whose rows are long enough for a call each. */
static bool lies_in_long_rows(const struct schedule *schedule, const struct expression *x)
{
    enum { LEAST_VECTORS = 8 };
    const struct native *native = schedule->native;
    return x->opcode == DO_LOAD && !is_converted(x) && x->access.column_stride == 1 &&
           x->access.row_stride > native->columns && duty_of(schedule->nest, x) == NO_DUTY &&
           native->takes_whole_rows && native->columns >= LEAST_VECTORS * (int64_t)native->lanes;
}

/* A call that is alone in its batch reads its argument, and writes its result, where those are anyway. */
static void use_buffers(const struct scheduler *self, struct batch *batch, int call)
{
    const struct expression *x = &self->expressions[call], *argument = &self->expressions[*x->operands];
    if (x->operands[1] == NO_OPERAND &&
        (lies_as_array(self->schedule, argument, DO_LOAD) || lies_in_long_rows(self->schedule, argument)))
        batch->buffers[ARGUMENT] = argument->access, self->marks[call].shares_argument = true;
    int store = self->marks[call].first_effect;
    while (store != NO_EXPRESSION && !lies_as_array(self->schedule, &self->expressions[store], DO_STORE))
        store = self->marks[store].next_effect;
    if (store == NO_EXPRESSION) return;
    batch->buffers[x->opcode == DO_SLOPE ? SLOPE_RESULT : VALUE_RESULT] = self->expressions[store].access;
    self->placings[call].store = store, self->marks[store].is_placed = true;
}

static void find_loops(const struct native *native, struct batch *batch)
{
    int target = current_target(), is_float64 = native->dtype == TG_FLOAT64;
#if defined(HAS_TARGET_AVX2)
    if (native->block == 1) target = avx2_target; /* a part of a wider vector would wait for its store */
#endif
    const struct activation *activation = activation_of(batch->callee.op);
    if (activation)
        batch->loops = activation->loops(activation, target, native->dtype);
    else if (!batch->gives_values)
        batch->loop = *LOOP_COS_table[target][is_float64];
    else if (batch->gives_slopes)
        batch->loops.both = *sine_and_cosine_table[target][is_float64];
    else
        batch->loop = *((const struct elementwise *)batch->callee.op->family)->table[target][is_float64];
}

static void add_batch(const struct scheduler *self, const struct listed_call *calls, int count)
{
    struct native *native = self->schedule->native;
    struct batch *batch = &native->batches[native->batch_count++];
    batch->callee = self->schedule->nest->callees[calls->callee];
    for (int i = 0; i < count; i++) {
        batch->count += !repeats_argument(calls, i);
        *(self->expressions[calls[i].expression].opcode == DO_SLOPE ? &batch->gives_slopes
                                                                    : &batch->gives_values) = true;
    }
    find_loops(native, batch);
    batch->fills_vector = native->block == 1 && batch->count <= FEW_CALLS;
    int64_t bytes = (batch->fills_vector ? native->lanes : native->block) * (int64_t)dtype_size(native->dtype);
    batch->first = batch->second = tgi_take_frame(native, batch->count * bytes);
    if (batch->gives_slopes || calls->operands[1] != NO_OPERAND)
        batch->second = tgi_take_frame(native, batch->count * bytes);
    for (int i = 0, place = -1; i < count; i++) {
        struct mark *mark = &self->marks[calls[i].expression];
        place += !repeats_argument(calls, i);
        mark->shares_argument = repeats_argument(calls, i);
        mark->fills_vector = batch->fills_vector;
        mark->arguments[0] = batch->first + (int32_t)(place * bytes),
        mark->arguments[1] = batch->second + (int32_t)(place * bytes);
        self->placings[calls[i].expression].array =
            mark->arguments[self->expressions[calls[i].expression].opcode == DO_SLOPE];
        if (batch->count == 1) use_buffers(self, batch, calls[i].expression);
    }
    native->stages[calls->stage].batch_end = batch + 1;
}

static tg_status add_batches(const struct scheduler *self, int call_count)
{
    struct schedule *schedule = self->schedule;
    struct native *native = schedule->native;
    struct listed_call *calls = store_array(&schedule->storage, call_count, sizeof *calls, NULL, schedule->who),
                       *next = calls;
    if (!calls ||
        !(native->batches =
              store_array(&native->storage, call_count, sizeof *native->batches, NULL, schedule->who)) ||
        !(native->stages =
              store_array(&native->storage, native->stage_count, sizeof *native->stages, NULL, schedule->who)))
        return TG_ERROR_MEMORY;
    for (int i = 0; i < self->count; i++) {
        const struct expression *x = &self->expressions[i];
        if (is_call(x->opcode))
            *next++ =
                (struct listed_call){self->placings[i].stage, x->callee, {x->operands[0], x->operands[1]}, i};
    }
    for (int i = 0; i < native->stage_count; i++) native->stages[i].batch_end = native->batches;
    qsort(calls, (size_t)call_count, sizeof *calls, compare_calls);
    /* In a long block each call is a batch of its own, which can then work in the buffers. */
    bool is_long = native->block >= 16 * (int64_t)native->lanes && !schedule->nest->is_scan;
    for (int first = 0, end = 0; first < call_count; first = end) {
        while (end < call_count && calls[end].stage == calls[first].stage &&
               calls[end].callee == calls[first].callee &&
               (!is_long || end == first || repeats_argument(calls, end)))
            end++;
        add_batch(self, calls + first, end - first);
    }
    return TG_OK;
}

/* ---- The order ---- */

static void add_task(const struct scheduler *self, struct task task)
{
    self->tasks[self->schedule->task_count++] = task;
}

/* After its operands, and with all that only takes its value away straight after it. */
static void place(const struct scheduler *self, int index)
{
    const struct expression *x = &self->expressions[index];
    struct mark *mark = &self->marks[index];
    struct placing *placing = &self->placings[index];
    if (mark->is_placed) return;
    mark->is_placed = true;
    for (int k = 0; k < operand_count(x); k++) place(self, x->operands[k]);
    for (int k = 0; is_call(x->opcode) && !mark->shares_argument && k < operand_count(x); k++)
        add_task(self, (struct task){mark->fills_vector ? PUT_VECTOR : PUT_AWAY, x->operands[k],
                                     placing->stage - 1, mark->arguments[k]});
    if (!is_at_hand(self->schedule->nest, x)) add_task(self, (struct task){EVALUATE, index, placing->stage});
    if (mark->outlives_stage) {
        struct native *native = self->schedule->native;
        placing->array = tgi_take_frame(native, native->block * (int64_t)dtype_size(native->dtype));
        add_task(self, (struct task){PUT_AWAY, index, placing->stage, placing->array});
    }
    if (x->expects_number && !is_effect(x->opcode))
        add_task(self, (struct task){EXPECT_NUMBER, index, placing->stage});
    for (int effect = mark->first_effect; effect != NO_EXPRESSION; effect = self->marks[effect].next_effect)
        place(self, effect);
}

static void put_after(const struct scheduler *self, int effect, int index)
{
    self->marks[effect].next_effect = self->marks[index].first_effect;
    self->marks[index].first_effect = effect;
}

/* Each follows its operand; and a DO_NEXT also the last use of its carry. */
static void attach_effects(const struct scheduler *self)
{
    for (int i = 0; i < self->count; i++) {
        const struct expression *x = &self->expressions[i];
        self->marks[i].first_effect = NO_EXPRESSION, self->marks[i].last_reader = i;
        for (int k = 0; !is_effect(x->opcode) && k < operand_count(x); k++)
            self->marks[x->operands[k]].last_reader = i;
    }
    for (int i = 0; i < self->count; i++) {
        const struct expression *x = &self->expressions[i];
        if (x->opcode == DO_NEXT)
            put_after(self, i, (int)max64(*x->operands, self->marks[x->operands[1]].last_reader));
    }
    for (int i = self->count - 1; i >= 0; i--)
        if (is_effect(self->expressions[i].opcode) && self->expressions[i].opcode != DO_NEXT)
            put_after(self, i, *self->expressions[i].operands);
}

/* Vectors go depth first from the effects, which follows one unrolled element through before the next, and so
 * needs few registers. Single numbers, and chains too long to recurse through, keep the order of their steps.
 */
static void place_all(const struct scheduler *self)
{
    enum { DEEPEST = 256 };
    bool goes_deep = has_vectors(self->schedule->nest);
    for (int i = 0; i < self->count; i++) {
        struct mark *mark = &self->marks[i];
        for (int k = 0; k < operand_count(&self->expressions[i]); k++)
            mark->depth = (int)max64(mark->depth, self->marks[self->expressions[i].operands[k]].depth + 1);
        goes_deep &= mark->depth <= DEEPEST;
    }
    for (int i = 0; goes_deep && i < self->count; i++)
        if (is_effect(self->expressions[i].opcode)) place(self, *self->expressions[i].operands);
    for (int i = 0; i < self->count; i++)
        if (!is_effect(self->expressions[i].opcode)) place(self, i);
}

static tg_status sort_by_stage(const struct scheduler *self)
{
    struct schedule *schedule = self->schedule;
    int *starts =
        store_array(&schedule->storage, schedule->native->stage_count + 1, sizeof(int), NULL, schedule->who);
    if (!starts || !(schedule->tasks = store_array(&schedule->storage, schedule->task_count,
                                                   sizeof *schedule->tasks, NULL, schedule->who)))
        return TG_ERROR_MEMORY;
    for (int i = 0; i < schedule->task_count; i++) starts[self->tasks[i].stage + 1]++;
    for (int i = 0; i < schedule->native->stage_count; i++) starts[i + 1] += starts[i];
    for (int i = 0; i < schedule->task_count; i++)
        schedule->tasks[starts[self->tasks[i].stage]++] = self->tasks[i];
    return TG_OK;
}

/* Each step waits for its calls, so their arguments are best found while the carries are still in registers.
 * That takes a first stage that needs no row and expects nothing, since it then runs once too often. */
static int count_opening_tasks(const struct scheduler *self)
{
    for (int i = 0; i < self->count; i++) {
        const struct expression *x = &self->expressions[i];
        if (self->placings[i].stage == 0 && (x->access.column_stride || x->expects_number)) return 0;
    }
    int count = 0;
    while (count < self->schedule->task_count && self->schedule->tasks[count].stage == 0) count++;
    return count;
}

/* The carries of a scan stay in its last stage, and calls that do not need them are made for a whole block of
 * steps. Otherwise the stages take turns for each step. */
tg_status tgi_schedule(struct schedule *schedule)
{
    const struct nest *nest = schedule->nest;
    struct scheduler self = {schedule, nest->expressions, schedule->placings, .count = nest->count};
    SCOPED struct task *tasks =
        tgi_alloc((size_t)nest->count, 3 * sizeof *tasks, schedule->who); /* the most that one has */
    if (!tasks ||
        !(self.marks = store_array(&schedule->storage, nest->count, sizeof *self.marks, NULL, schedule->who)))
        return TG_ERROR_MEMORY;
    self.tasks = tasks;
    int last = find_earliest_stages(&self, 0), latest = last, call_count = 0;
    if (nest->is_scan && !self.is_serial) {
        last += has_long_prelude(&self, (int *)tasks);
        find_earliest_stages(&self, last);
    }
    delay_values(&self, last, latest, (int *)tasks);
    for (int i = 0; i < nest->count; i++) call_count += is_call(nest->expressions[i].opcode);
    schedule->native->stage_count = last + 1;
    schedule->native->block = block_for(schedule, call_count + mark_kept_values(&self), self.is_serial);
    lay_out_rows(schedule);
    attach_effects(&self);
    if (add_batches(&self, call_count)) return TG_ERROR_MEMORY;
    place_all(&self);
    if (sort_by_stage(&self)) return TG_ERROR_MEMORY;
    schedule->opening_count = self.is_serial ? count_opening_tasks(&self) : 0;
    return TG_OK;
}
