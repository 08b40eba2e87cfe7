/* Running a formula. Its parts run as ordinary ops, except that a large pointwise one waits for its reader.
 * Those that have waited for each other form a region, which runs in blocks.
 *
 * Nothing waits under a watcher. So a trace has only ordinary ops, which its own plan fuses, maps and exports.
 */
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "ops/attrs.h"
#include "program/formula/blocks.h"
#include "program/formula/formula.h"

enum { LARGEST_REGION = 96, SMALL_SIZE = 64 /* two such broadcast to nothing worth fusing */ };

struct cell {
    tg_tensor *tensor; /* NULL for a number, and while it waits */
    double number;
    int parts;     /* of its region, if it waits; else 0 */
    tg_dims shape; /* if it waits */
};

struct evaluation {
    const struct formula *formula;
    struct cell *cells;
    struct thread *thread;
    tg_dtype float_dtype; /* to which the float operands would be promoted; or float32 */
    int *column;
};

static inline bool is_number(const struct cell *cell) { return !cell->tensor && !cell->parts; }

static inline const struct part *part_at(const struct evaluation *self, int index)
{
    return &self->formula->syntax.parts[index];
}

static inline const struct meaning *meaning_at(const struct evaluation *self, int index)
{
    return &self->formula->meanings[index];
}

/* A part's inputs are those of its arguments that have no label. */
static inline bool is_input(const struct evaluation *self, int index)
{
    return index != NO_PART && !part_at(self, index)->label;
}

static inline tg_tensor *tensor_of(const struct cell *cell)
{
    return cell->tensor ? cell->tensor : tg_scalar(cell->number);
}

/* ---- One op ---- */

static tg_tensor *whole_power(tg_tensor *x, int exponent)
{
    if (exponent < 0) return whole_power(tg_reciprocal(x), -exponent);
    return exponent == 1  ? x
           : exponent % 2 ? tg_mul(whole_power(x, exponent - 1), x)
                          : tg_square(whole_power(x, exponent / 2));
}

static inline bool is_exact_divisor(double n)
{
    int exponent = 0;
    return frexp(n, &exponent) == 0.5 && abs(exponent) < FLT_MAX_EXP / 2;
}

/* Arithmetic of a real tensor and a number, where cheaper ops give it; else TG_NO_TENSOR. A number that may
 * change stays a scalar under a watcher, since a plan can take that as an input. */
static tg_tensor *with_number(const struct evaluation *self, enum arithmetic arithmetic, int left, int right)
{
    enum { HIGHEST_POWER = 16 };
    bool is_left = is_number(&self->cells[left]);
    const struct cell *number = &self->cells[is_left ? left : right];
    tg_tensor *x = self->cells[is_left ? right : left].tensor;
    bool is_fixed = meaning_at(self, is_left ? left : right)->role == IS_FIXED;
    double n = number->number;
    if (!is_number(number) || !x || !isfinite(n) || (!is_fixed && self->thread->watcher)) return TG_NO_TENSOR;
    tg_dtype dtype = value_at(x)->dtype;
    if (arithmetic == POWER && !is_left && is_fixed && dtype_in(dtype, REAL_DTYPES | COMPLEX_DTYPES))
        return fabs(n) <= HIGHEST_POWER && n == floor(n) && n != 0 && n != 1 ? whole_power(x, (int)n)
                                                                             : TG_NO_TENSOR;
    if (!dtype_in(dtype, REAL_DTYPES)) return TG_NO_TENSOR;
    switch (arithmetic) {
    case ADDITION: return tg_shift(x, n);
    case SUBTRACTION: return is_left ? tg_linear(x, -1, n) : tg_shift(x, -n);
    case MULTIPLICATION: return tg_scale(x, n);
    default:
        return arithmetic == DIVISION && !is_left && is_exact_divisor(n) ? tg_scale(x, 1 / n) : TG_NO_TENSOR;
    }
}

static tg_tensor *element_of(const struct cell *x, const struct cell *index)
{
    if (index->tensor) return tg_gather(tensor_of(x), index->tensor, 0);
    double n = index->number;
    if (isfinite(n) && fabs(n) < 0x1p53 && (double)(int64_t)n == n) return tg_at(tensor_of(x), (int64_t)n);
    return tgi_fail_null(TG_ERROR_ARGUMENT, "an index must be a whole number, but is %g", n);
}

static tg_status read_live_attrs(const struct evaluation *self, int index, void *attrs)
{
    for (int at = part_at(self, index)->first; at != NO_PART; at = part_at(self, at)->next) {
        const struct part *part = part_at(self, at);
        bool are_numbers = !part->label || is_number(&self->cells[at]);
        for (int item = part->kind == LIST_PART ? part->first : NO_PART; item != NO_PART;
             item = part_at(self, item)->next)
            are_numbers &= is_number(&self->cells[item]);
        if (!are_numbers)
            return tg_fail(TG_ERROR_ARGUMENT, "attribute '%.80s' takes numbers, but got a tensor", part->label);
    }
    return tgi_read_attrs(self->formula, index, &self->cells->number, sizeof *self->cells, attrs);
}

/* Beside nothing but truths and integers, an op would round numbers to float32, and would add truths as `or`.
 */
static void choose_dtypes(const struct evaluation *self, int index, tg_tensor **inputs, int count)
{
    const struct meaning *meaning = meaning_at(self, index);
    if (!(meaning->op->flags & OP_ELEMENTWISE) || contains(inputs, count, NULL)) return;
    dtype_set strong = 0;
    tg_dtype integers = TG_NO_DTYPE;
    for (int i = 0; i < count; i++) {
        const struct value *value = inputs[i] == TG_NO_TENSOR ? NULL : value_at(inputs[i]);
        if (value && !value->is_weak) strong |= TG_DTYPE_BIT(value->dtype);
        if (value && (value->dtype == TG_INT32 || value->dtype == TG_INT64)) integers = value->dtype;
    }
    if (!strong || (strong & ~(dtype_set)WHOLE_DTYPES)) return;
    for (int i = 0, at = part_at(self, index)->first; is_input(self, at); i++, at = part_at(self, at)->next) {
        if (integers && keeps_integers(meaning->arithmetic) && meaning_at(self, at)->is_integer)
            inputs[i] = tg_fill(integers, TG_NO_DIMS, self->cells[at].number);
        else if (value_at(inputs[i])->is_weak
                     ? self->float_dtype == TG_FLOAT64 || (!integers && self->float_dtype != TG_FLOAT32)
                     : meaning->arithmetic && strong == BOOL_DTYPE)
            inputs[i] = tg_cast(inputs[i], self->float_dtype);
    }
}

static tg_tensor *run_op(const struct evaluation *self, int index)
{
    const struct meaning *meaning = meaning_at(self, index);
    const struct op *op = meaning->op;
    union any_attrs attrs; /* a copy, which the shape rule may complete */
    if (!meaning->attrs && read_live_attrs(self, index, &attrs)) return NULL;
    if (meaning->attrs && op->attrs_size) memcpy(&attrs, meaning->attrs, op->attrs_size);

    int count = (int)max64(meaning->input_count, op->input_count);
    tg_tensor *few[MOST_INPUTS];
    SCOPED tg_tensor **many = count > COUNT(few) ? tgi_alloc((size_t)count, sizeof(void *), op->name) : NULL;
    if (count > COUNT(few) && !many) return NULL;
    tg_tensor **inputs = many ? many : few;
    for (int i = 0, at = part_at(self, index)->first; i < count; i++) {
        inputs[i] = is_input(self, at) ? tensor_of(&self->cells[at]) : TG_NO_TENSOR;
        if (at != NO_PART) at = part_at(self, at)->next;
    }
    choose_dtypes(self, index, inputs, count);
    return tgi_run(op, inputs, count, &attrs);
}

/* For a part none of whose inputs waits. */
static tg_status run_part(const struct evaluation *self, int index)
{
    const struct meaning *meaning = meaning_at(self, index);
    int left = part_at(self, index)->first, right = part_at(self, left)->next;
    tg_tensor *y = meaning->role == IS_INDEXING     ? element_of(&self->cells[left], &self->cells[right])
                   : meaning->arithmetic > NEGATION ? with_number(self, meaning->arithmetic, left, right)
                                                    : TG_NO_TENSOR;
    if (y == TG_NO_TENSOR) y = run_op(self, index);
    if (!y) *self->column = part_at(self, index)->column;
    self->cells[index].tensor = y, self->cells[index].parts = 0;
    return status_of(y);
}

/* ---- A region ---- */

struct region {
    const struct evaluation *evaluation;
    int ops[LARGEST_REGION], op_count;      /* each after those that it reads */
    int leaves[LARGEST_REGION], leaf_count; /* what they read from outside, but for fixed numbers */
    int places[LARGEST_REGION];             /* of each leaf, among the inputs */
    tg_tensor *inputs[LARGEST_REGION];
    int input_count;
    uint64_t hash;
};

static void gather(struct region *region, int index)
{
    const struct evaluation *self = region->evaluation;
    const struct meaning *meaning = meaning_at(self, index);
    if (self->cells[index].parts) {
        for (int at = part_at(self, index)->first; is_input(self, at); at = part_at(self, at)->next)
            gather(region, at);
        region->ops[region->op_count++] = index;
        region->hash = mixed(region->hash, meaning->hash);
    } else if (meaning->role == IS_FIXED) {
        region->hash = mixed_bytes(mixed(region->hash, meaning->is_integer ? 3 : 1), &meaning->number,
                                   sizeof meaning->number);
    } else {
        region->leaves[region->leaf_count++] = index;
        region->hash = mixed(region->hash, 2);
    }
}

static inline bool is_row(const struct cell *cell) { return cell->tensor && value_at(cell->tensor)->size > 1; }

/* Adds the leaves that are rows, or else the others, to the inputs. A tensor that is read twice is one input.
 */
static void list_inputs(struct region *region, bool takes_rows)
{
    for (int i = 0; i < region->leaf_count; i++) {
        const struct cell *cell = &region->evaluation->cells[region->leaves[i]];
        if (is_row(cell) != takes_rows) continue;
        tg_tensor *x = tensor_of(cell);
        int place = 0;
        while (place < region->input_count && region->inputs[place] != x) place++;
        if (place == region->input_count) region->inputs[region->input_count++] = x;
        region->places[i] = place;
    }
}

static tg_status run_ops(const struct region *region)
{
    for (int i = 0; i < region->op_count; i++)
        if (run_part(region->evaluation, region->ops[i])) return tg_error();
    return TG_OK;
}

/* Each cell has one reader, so nothing misses what the leaves held. */
static tg_status run_on_block(tg_tensor *const *inputs, tg_tensor **outputs, void *context)
{
    const struct region *region = context;
    struct cell *cells = region->evaluation->cells;
    for (int i = 0; i < region->leaf_count; i++) cells[region->leaves[i]].tensor = inputs[region->places[i]];
    return run_ops(region) ? tg_error() : status_of(*outputs = cells[region->ops[region->op_count - 1]].tensor);
}

/* Runs a part's region, if it waits. */
static tg_status settle(const struct evaluation *self, int index)
{
    struct cell *cell = &self->cells[index];
    if (!cell->parts) return TG_OK;
    struct region region = {self, .hash = self->float_dtype};
    gather(&region, index);
    list_inputs(&region, true);
    bool has_one_tensor = true;
    for (int i = 0; i < region.leaf_count; i++) {
        const tg_tensor *x = self->cells[region.leaves[i]].tensor;
        has_one_tensor &= !x || x == *region.inputs;
    }
    /* To spread a row to the whole shape costs a pass, as an op does. So does a gradient that starts again. */
    int rows = region.input_count;
    int saved_passes = region.op_count - 1 - (self->thread->tape.is_recording && !has_one_tensor);
    for (int i = 0; i < rows; i++)
        saved_passes -= !same_shape(&value_at(region.inputs[i])->shape, &cell->shape);
    if ((double)saved_passes * (double)product_of(&cell->shape, 0, cell->shape.count) < WORTH_BLOCKS)
        return run_ops(&region);

    list_inputs(&region, false);
    for (int i = 0; i < rows; i++)
        if (!same_shape(&value_at(region.inputs[i])->shape, &cell->shape))
            region.inputs[i] = tg_broadcast_to(region.inputs[i], cell->shape);
    if (contains(region.inputs, region.input_count, NULL)) return tg_error();
    struct pointwise function = {
        run_on_block,
        &region,
        mixed_bytes(region.hash, region.places, (size_t)region.leaf_count * sizeof(int)),
        region.input_count,
        rows,
        has_one_tensor};
    cell->tensor = tgi_run_in_blocks(&function, region.inputs);
    cell->parts = 0;
    return status_of(cell->tensor);
}

/* ---- The whole ---- */

/* Gives the part a shape, if it is one that should wait. */
static bool should_wait(const struct evaluation *self, int index)
{
    if (!meaning_at(self, index)->can_fuse || self->thread->watcher || self->thread->checks_numerics)
        return false;
    tg_dims *shape = &self->cells[index].shape;
    *shape = TG_NO_DIMS;
    for (int at = part_at(self, index)->first; is_input(self, at); at = part_at(self, at)->next) {
        const struct cell *input = &self->cells[at];
        if (input->tensor && !dtype_in(value_at(input->tensor)->dtype, NUMERIC_DTYPES)) return false;
        if (!is_number(input) &&
            !tgi_broadcast_shapes(shape, input->parts ? &input->shape : &value_at(input->tensor)->shape))
            return false;
    }
    double size = 1;
    for (int axis = 0; axis < shape->count; axis++) size *= (double)shape->at[axis];
    return size >= BLOCK_LENGTH && size <= (double)MAX_ELEMENTS;
}

static tg_status take_part(const struct evaluation *self, int index, bool are_all_small)
{
    const struct meaning *meaning = meaning_at(self, index);
    struct cell *cell = &self->cells[index];
    int first = part_at(self, index)->first,
        last = meaning->input_count == 2 ? part_at(self, first)->next : first;
    if (meaning->arithmetic && is_number(&self->cells[first]) && is_number(&self->cells[last])) {
        cell->number = tgi_calculate(meaning->arithmetic, self->cells[first].number, self->cells[last].number);
        return TG_OK;
    }
    if (are_all_small) return run_part(self, index);
    bool waits = should_wait(self, index);
    int parts = 1 + meaning->input_count;
    for (int at = first; is_input(self, at); at = part_at(self, at)->next) {
        const struct cell *input = &self->cells[at];
        if (!input->parts) continue;
        if (waits && parts + input->parts <= LARGEST_REGION && same_shape(&input->shape, &cell->shape))
            parts += input->parts - 1;
        else if (settle(self, at))
            return tg_error();
    }
    cell->parts = waits ? parts : 0;
    return waits ? TG_OK : run_part(self, index);
}

static tg_dtype float_dtype_of(const tg_operand *operands, int count)
{
    tg_dtype dtype = TG_NO_DTYPE;
    for (int i = 0; i < count; i++) {
        const struct value *value = operands[i].is_number ? NULL : value_at(operands[i].tensor);
        if (!value || value->is_weak || !dtype_in(value->dtype, DIFFERENTIABLE_DTYPES)) continue;
        tg_dtype own = value->dtype == TG_COMPLEX128  ? TG_FLOAT64
                       : value->dtype == TG_COMPLEX64 ? TG_FLOAT32
                                                      : value->dtype;
        dtype = dtype && dtype != own ? tgi_promote_dtypes(dtype, own) : own;
    }
    return dtype ? dtype : TG_FLOAT32;
}

tg_tensor *tgi_evaluate_formula(const struct formula *formula, const tg_operand *operands, int *column)
{
    int count = formula->syntax.count;
    SCOPED struct cell *cells = tgi_alloc((size_t)count, sizeof *cells, "formula");
    if (!cells) return NULL;
    struct evaluation self = {formula, cells, tgi_thread(), float_dtype_of(operands, formula->operand_count)};
    self.column = column;
    bool are_all_small = true;
    GUARDED scope = begin_guard(self.thread);
    for (int i = 0; i < count; i++) {
        const struct meaning *meaning = &formula->meanings[i];
        const tg_operand *operand = meaning->role == IS_OPERAND ? &operands[meaning->operand] : NULL;
        cells[i].tensor = operand && !operand->is_number ? operand->tensor : NULL;
        cells[i].number = operand ? operand->number : meaning->number, cells[i].parts = 0;
        if (meaning->role > IS_OPERAND && take_part(&self, i, are_all_small)) return NULL;
        are_all_small &= !cells[i].tensor || value_at(cells[i].tensor)->size <= SMALL_SIZE;
    }
    if (settle(&self, count - 1)) return NULL;
    const struct cell *whole = &cells[count - 1];
    tg_tensor *y = whole->tensor && formula->meanings[count - 1].role == IS_OPERAND ? tg_clone(whole->tensor)
                                                                                    : tensor_of(whole);
    return y ? tgi_end_scope_with(self.thread, y) : NULL;
}
