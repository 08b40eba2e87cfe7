#include "program/native/pointers.h"

static inline int32_t place_of_buffer(int buffer)
{
    return (int32_t)(offsetof(struct frame, buffers) + (size_t)buffer * sizeof(uintptr_t));
}

/* Sets the pointer unless the base is the frame. PLACE counts the elements of a tensor that has one for each
 * turn. */
static struct address locate(const struct pointers *self, int index, struct pointer *pointer)
{
    const struct nest *nest = self->schedule->nest;
    const struct expression *x = &nest->expressions[index];
    const struct access *by = &x->access;
    enum duty_kind duty = duty_of(nest, x);
    int32_t home = self->schedule->placings[index].home, size = (int32_t)dtype_size(by->dtype);
    if (duty == COLUMN_SUMS || duty == COLUMN_COPIES) {
        *pointer = (struct pointer){offsetof(struct frame, column_base), .indices = -1};
        return (struct address){BASE, home + self->lag * size, COLUMN, size};
    }
    if (x->opcode != DO_LOAD && x->opcode != DO_STORE && x->opcode != DO_ADD_TO) return in_frame((size_t)home);
    bool is_dense = by->column_stride == 1,
         is_whole = is_dense && by->row_stride == nest->columns && !by->is_picked,
         is_aimed = by->row_shift || (by->column_shift && !self->schedule->native->takes_whole_rows);
    *pointer = (struct pointer){
        is_aimed ? home : place_of_buffer(by->buffer), is_whole ? 0 : (int32_t)by->row_stride * size,
        is_dense ? 0 : (int32_t)by->column_stride * size, by->is_picked ? by->indices : -1};
    return (struct address){BASE, (int32_t)((by->offset + self->lag * by->column_stride) * size),
                            is_whole ? PLACE : COLUMN, is_dense ? size : 0};
}

static void form(const struct pointers *self, enum word to, struct pointer pointer, enum word row)
{
    const struct encoder *encoder = self->code->encoder;
    if (pointer.indices >= 0) {
        const struct trace *trace = self->schedule->trace;
        int bytes = (int)dtype_size(value_in(trace, trace->inputs[pointer.indices])->dtype);
        encoder->load_word(self->code, to, (struct address){FRAME, place_of_buffer(pointer.indices)}, 8);
        encoder->load_word(self->code, SCRATCH, (struct address){to, 0, row, bytes}, bytes);
    }
    encoder->load_word(self->code, to, (struct address){FRAME, pointer.place}, 8);
    if (pointer.row_step)
        encoder->add_multiple(self->code, to, pointer.indices >= 0 ? SCRATCH : row, pointer.row_step);
    if (pointer.column_step) encoder->add_multiple(self->code, to, COLUMN, pointer.column_step);
}

/* The count if it is not among them. */
static int place_among_kept(const struct pointers *self, struct pointer pointer)
{
    int place = 0;
    while (place < self->count && memcmp(&self->kept[place], &pointer, sizeof pointer) != 0) place++;
    return place;
}

static void consider(struct pointers *self, int index, bool for_row)
{
    struct pointer pointer;
    if (self->schedule->placings[index].store != NO_OPERAND) index = self->schedule->placings[index].store;
    if (locate(self, index, &pointer).base == BASE && !pointer.column_step &&
        (pointer.row_step != 0) == for_row && self->count < MOST_KEPT &&
        place_among_kept(self, pointer) == self->count)
        self->kept[self->count++] = pointer;
}

/* First those that move with the row, which take longest to form. */
void tgi_choose_pointers(struct pointers *self, const struct task *tasks, int count)
{
    self->count = 0;
    for (int for_row = 1; for_row >= 0; for_row--)
        for (const struct task *task = tasks; task < tasks + count; task++) {
            const struct expression *x = &self->schedule->nest->expressions[task->expression];
            consider(self, task->expression, for_row);
            for (int k = 0; task->kind == EVALUATE && k < operand_count(x); k++)
                consider(self, x->operands[k], for_row);
        }
}

void tgi_keep_pointers(struct pointers *self, bool for_row)
{
    for (int i = 0; i < self->count; i++)
        if ((self->kept[i].row_step != 0) == for_row)
            form(self, (enum word)(FIRST_KEPT + i), self->kept[i], ROW);
}

void tgi_prefetch_picks(const struct pointers *self)
{
    enum { MOST_BYTES = 4 * BLOCK_ALIGNMENT };
    const struct encoder *encoder = self->code->encoder;
    for (int i = 0, count = 0; i < self->count; i++) {
        if (self->kept[i].indices < 0) continue;
        if (count++ == 0) {
            encoder->load_word(self->code, STEP, in_frame(offsetof(struct frame, rows_ahead)), 8);
            encoder->add_multiple(self->code, STEP, ROW, 1);
        }
        form(self, BASE, self->kept[i], STEP);
        for (int32_t offset = 0; offset < min64(self->kept[i].row_step, MOST_BYTES); offset += BLOCK_ALIGNMENT)
            encoder->prefetch(self->code, (struct address){BASE, offset});
    }
}

struct address tgi_address_of(struct pointers *self, int expression)
{
    struct pointer pointer;
    struct address at = locate(self, expression, &pointer);
    if (at.base == FRAME) return at;
    int place = place_among_kept(self, pointer);
    if (place < self->count)
        at.base = (enum word)(FIRST_KEPT + place);
    else if (memcmp(&self->in_base, &pointer, sizeof pointer) != 0)
        form(self, BASE, self->in_base = pointer, ROW);
    return at;
}
