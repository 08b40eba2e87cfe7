/* Steps on tensors that are so small that each element is an expression of its own. */
#include "ops/elements/reals.h"
#include "program/loops/holders.h"

enum { MOST_SCATTERED = 256 };

/* ---- Indices in a scan ---- */

/* One that is out of range becomes 0, so that it does no harm before the kernels report it. */
static int index_at(struct lowering *self, int indices, int64_t place, int64_t limit)
{
    struct builder *builder = &self->builder;
    int index = tgi_element_of(self, indices, (struct access){.offset = place}), zero = tgi_number(builder, 0);
    int is_below = of_two(builder, DO_LESS, index, tgi_number(builder, (double)limit));
    int is_in_range = of_two(builder, DO_AND, is_below, of_two(builder, DO_LESS_EQUAL, zero, index));
    of_one(builder, DO_EXPECT, is_in_range);
    return either(builder, is_in_range, index, zero);
}

/* From a buffer it is loaded, and from registers it is chosen. */
static int look_up(struct lowering *self, int table, int index, int64_t width, int64_t column)
{
    struct builder *builder = &self->builder;
    int64_t size = value_in(builder->trace, table)->size;
    int x = tgi_element_of(self, table, (struct access){.offset = column});
    if (builder->trace->terms[self->holders[table].root].origin == INPUT && size > width &&
        builder->nest->expressions[x].opcode == DO_LOAD &&
        (double)size < whole_limit(builder->nest->dtype, TG_INT32)) {
        struct expression load = builder->nest->expressions[x];
        *load.operands = of_two(builder, DO_MUL, index, tgi_number(builder, (double)width));
        return tgi_add_expression(builder, load);
    }
    if (size > MOST_WHOLE) return stop_building(builder);
    for (int64_t row = 1; row < size / width; row++) {
        int other = tgi_element_of(self, table, (struct access){.offset = row * width + column});
        if (is_integer(value_in(builder->trace, table)->dtype))
            tgi_take_whole(builder, x, TG_INT64), tgi_take_whole(builder, other, TG_INT64);
        x = either(builder, equals(builder, index, (double)row), other, x);
    }
    return x;
}

void tgi_lower_gather(struct lowering *self, const struct step *step, const struct walk *walk)
{
    const struct value *table = value_in(self->builder.trace, *step->in);
    int64_t rows = *table->shape.at, width = table->size / rows;
    int *out = tgi_new_elements(self, *step->out);
    for (int64_t i = 0; out && i < walk->size; i++)
        out[i] = look_up(self, *step->in, index_at(self, step->in[1], i / width, rows), width, i % width);
}

/* Each row takes each term, or else a -0, which changes nothing. */
void tgi_lower_scatter(struct lowering *self, const struct step *step, const struct walk *walk)
{
    struct builder *builder = &self->builder;
    const struct value *table = value_in(builder->trace, *step->out);
    int64_t rows = *table->shape.at, width = table->size / rows;
    int zero = tgi_number(builder, 0);
    const int *in = step->in + has_first_sums(step);
    int *out = rows * walk->size <= MOST_SCATTERED ? tgi_new_elements(self, *step->out) : NULL;
    if (!out) stop_building(builder);
    for (int64_t i = 0; out && i < table->size; i++)
        out[i] = has_first_sums(step) ? tgi_element_of(self, *step->in, (struct access){.offset = i}) : zero;
    for (int64_t i = 0; out && i < walk->size; i++) {
        int index = index_at(self, in[1], i / width, rows),
            x = tgi_element_of(self, *in, (struct access){.offset = i});
        for (int64_t row = 0; row < rows; row++) {
            int *sum = &out[row * width + i % width], is_picked = equals(builder, index, (double)row);
            *sum = of_two(builder, DO_ADD, *sum, either(builder, is_picked, x, tgi_number(builder, -0.0)));
        }
    }
}

/* ---- Tiny tensors as a whole ---- */

static void add_column(struct builder *builder, const struct value *weights, int x, int *out)
{
    for (int64_t i = 0; i < weights->size; i++) {
        double weight = real_at(weights->data, i, weights->dtype);
        if (weight == 0) continue;
        int term = of_two(builder, DO_MUL, x, tgi_number(builder, weight));
        out[i] = out[i] == NO_ELEMENT ? term : of_two(builder, DO_ADD, out[i], term);
    }
}

/* A linear op is its matrix, and its own kernel gives that a column at a time. So joins, updates, diagonals,
 * rolls and borders need no rules. */
static void lower_by_probing(struct lowering *self, const struct step *step, int *out)
{
    struct builder *builder = &self->builder;
    double zeros[TINY_SIZE_IN_SCAN] = {0}, unit[TINY_SIZE_IN_SCAN] = {0}, column[TINY_SIZE_IN_SCAN];
    SCOPED struct value *values = tgi_alloc((size_t)step->count, sizeof *values + sizeof(void *), builder->who);
    if (!values) builder->status = TG_ERROR_MEMORY, stop_building(builder);
    if (!values) return;
    const struct value **in = (void *)(values + step->count);
    struct value weights = *value_in(builder->trace, *step->out);
    weights.data = column;
    for (int i = 0; i < step->count; i++)
        values[i] = *value_in(builder->trace, step->in[i]), values[i].data = zeros, in[i] = &values[i];
    struct call call = {step->op,    step->who,   tgi_thread(), NULL, in,
                        step->count, step->attrs, &weights,     1,    .view_start = NOT_A_VIEW};
    for (int i = 0; i < step->count; values[i++].data = zeros)
        for (int64_t k = 0; k < values[i].size && !builder->has_stopped; k++) {
            set_real_at(values[i].data = unit, k, weights.dtype, 1);
            if ((builder->status = run_kernel(&call)))
                stop_building(builder);
            else
                add_column(builder, &weights, tgi_element_of(self, step->in[i], (struct access){.offset = k}),
                           out);
            set_real_at(unit, k, weights.dtype, 0);
        }
    for (int64_t i = 0; i < weights.size; i++)
        if (out[i] == NO_ELEMENT) out[i] = tgi_number(builder, 0);
}

void tgi_lower_whole(struct lowering *self, const struct step *step, const struct walk *walk)
{
    int elements[MOST_WALKED][MOST_WHOLE], *out = tgi_new_elements(self, *step->out);
    if (out && walk->rule == BY_PROBING) lower_by_probing(self, step, out);
    if (!out || walk->rule == BY_PROBING) return;
    for (int i = 0; i < step->count; i++)
        for (int64_t k = 0; k < value_in(self->builder.trace, step->in[i])->size; k++)
            elements[i][k] = tgi_element_of(self, step->in[i], (struct access){.offset = k});
    tgi_lower_matrix_step(&self->builder, step, walk->rule, (int *[]){elements[0], elements[1], elements[2]},
                          out);
}
