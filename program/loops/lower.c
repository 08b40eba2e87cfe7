/* Lowers a trace step by step. Here are the steps that go through rows and columns. */
#include "ops/elementwise/elementwise.h"
#include "ops/reductions/reduce.h"
#include "program/loops/holders.h"

static struct access viewed(struct lowering *self, const struct walk *walk, const struct strided *view,
                            int64_t place)
{
    struct access at = own_access(self->domain, walk->size, place);
    if (tgi_look_through(self->domain, view, &at)) return at;
    return (struct access){.offset = stop_building(&self->builder)};
}

static int operand_at(struct lowering *self, const struct step *step, const struct walk *walk, int input,
                      int64_t place)
{
    return tgi_element_of(self, step->in[input], viewed(self, walk, &walk->views[input], place));
}

/* ---- An element from an element of each input ---- */

/* Its unrounded number is the second double of its buffer. */
static int widened_weak(struct lowering *self, int term)
{
    const struct trace *trace = self->builder.trace;
    const struct holder *root = &self->holders[self->holders[term].root];
    if (trace->terms[root->root].origin == CONSTANT)
        return tgi_number(&self->builder, unrounded_of(value_in(trace, root->root)));
    if (root->buffer < trace->carry_count + trace->row_count) return stop_building(&self->builder);
    return tgi_add_access(
        self, DO_LOAD, NO_OPERAND, NO_OPERAND, &(struct value){.dtype = TG_FLOAT64},
        (struct access){root->buffer, offsetof(struct weak_scalar, unrounded) / sizeof(double)});
}

static int lower_element(struct lowering *self, const struct step *step, const struct walk *walk, int64_t place)
{
    struct builder *builder = &self->builder;
    const struct value *first = value_in(builder->trace, *step->in);
    tg_dtype to = value_in(builder->trace, *step->out)->dtype;
    if (walk->rule == BY_CAST && first->is_weak)
        return tgi_lower_cast(builder, widened_weak(self, *step->in), TG_FLOAT64, to);
    int in[MOST_WALKED] = {NO_OPERAND, NO_OPERAND, NO_OPERAND};
    for (int i = 0; i < walk->view_count; i++) in[i] = operand_at(self, step, walk, i, place);
    for (int i = 0; i < walk->view_count && walk->rule < BY_CAST; i++) {
        tg_dtype dtype = value_in(builder->trace, step->in[i])->dtype;
        /* Rounding takes no integer past a constant that it is compared with. */
        if (is_integer(dtype) && (to != TG_BOOL || isnan(known_number(builder, in[!i]))))
            tgi_take_whole(builder, in[i], dtype);
    }
    switch (walk->rule) {
    case BY_FUNCTION:
        return (is_integer(to) ? tgi_lower_whole_function : tgi_lower_function)(builder, step->op, in);
    case BY_ACTIVATION: return tgi_lower_activation(builder, step->attrs, *in);
    case BY_SLOPE: return tgi_lower_slope(builder, step->attrs, *in);
    case BY_TIMES_SLOPE:
        return tgi_lower_chain_product(builder, *in, tgi_lower_slope(builder, step->attrs, in[1]));
    case BY_AND: return of_two(builder, DO_AND, *in, in[1]);
    case BY_OR: return of_two(builder, DO_OR, *in, in[1]);
    case BY_XOR: return of_two(builder, DO_XOR, *in, in[1]);
    case BY_NOT: return of_one(builder, DO_NOT, *in);
    case BY_CAST: return tgi_lower_cast(builder, *in, first->dtype, to);
    case BY_ZEROS:
    case BY_ONES:
        return tgi_add_expression(builder, (struct expression){DO_CONSTANT,
                                                               {NO_OPERAND, NO_OPERAND, NO_OPERAND},
                                                               to == TG_BOOL,
                                                               .number = walk->rule == BY_ONES});
    default: return *in;
    }
}

static void lower_pointwise(struct lowering *self, const struct step *step, const struct walk *walk)
{
    int *out = tgi_new_elements(self, *step->out);
    tg_dtype dtype = value_in(self->builder.trace, *step->out)->dtype;
    int *slopes =
        step->result_count > 1 && step->out[1] != NO_TERM ? tgi_new_elements(self, step->out[1]) : NULL;
    for (int64_t place = 0; out && place < unrolled_count(self, walk->size); place++) {
        out[place] = lower_element(self, step, walk, place);
        if (is_integer(dtype) && walk->rule <= BY_CAST) tgi_expect_whole(&self->builder, out[place], dtype);
        if (slopes)
            slopes[place] =
                tgi_lower_slope(&self->builder, step->attrs, operand_at(self, step, walk, 0, place));
    }
}

/* ---- An element from several ---- */

static void finish_means(struct builder *builder, int *sums, int64_t count, int64_t terms)
{
    for (int64_t i = 0; i < count; i++) {
        int size = of_one(builder, DO_ABS, sums[i]); /* the kernel scales a sum that overflows */
        of_one(builder, DO_EXPECT, of_two(builder, DO_LESS, size, tgi_number(builder, HUGE_VAL)));
        sums[i] = of_two(builder, DO_DIV, sums[i], tgi_number(builder, (double)terms));
    }
}

/* What the unrolled axes give is combined here. If the loops give more, the rest is an effect. */
static void lower_reduction(struct lowering *self, const struct step *step, const struct walk *walk)
{
    struct builder *builder = &self->builder;
    const struct value *out = value_in(builder->trace, *step->out);
    enum opcode combine = walk->rule == BY_MAX ? DO_MAX : walk->rule == BY_MIN ? DO_MIN : DO_ADD;
    int64_t count = 0, places = unrolled_count(self, walk->size);
    int *parts = tgi_new_list(self, places);
    for (int64_t place = 0; parts && place < places; place++) {
        int64_t target = viewed(self, walk, &walk->target, place).offset;
        int x = operand_at(self, step, walk, 0, place);
        parts[target] = parts[target] == NO_ELEMENT ? x : of_two(builder, combine, parts[target], x);
        count = max64(count, target + 1);
    }
    struct access at = viewed(self, walk, &walk->target, 0);
    if (is_own_access(self->domain, out->size, &at)) {
        self->holders[*step->out].elements = parts;
        if (walk->rule == BY_MEAN) finish_means(builder, parts, count, walk->size / out->size);
        return;
    }
    at.buffer = self->holders[*step->out].buffer;
    if (at.buffer == NO_BUFFER || walk->rule == BY_MEAN) stop_building(builder);
    for (; at.offset < count; at.offset++)
        tgi_add_access(self,
                       combine == DO_MAX   ? DO_LARGEST
                       : combine == DO_MIN ? DO_SMALLEST
                                           : DO_SUM,
                       parts[at.offset], NO_OPERAND, out, at);
}

static void lower_product(struct lowering *self, const struct step *step, const struct walk *walk)
{
    struct builder *builder = &self->builder;
    const struct activation_use *use = walk->rule == BY_AFFINE ? step->attrs : NULL;
    int64_t size = value_in(builder->trace, *step->out)->size, inner = walk->size / size;
    int *out = tgi_new_elements(self, *step->out), first = walk->rule == BY_ADD_PRODUCT;
    for (int64_t i = 0; out && i < unrolled_count(self, size); i++) {
        int sum = walk->view_count == 3 ? operand_at(self, step, walk, first ? 0 : 2, i * inner) : NO_ELEMENT;
        for (int64_t place = i * inner; place < (i + 1) * inner; place++) {
            int a = operand_at(self, step, walk, first, place),
                b = operand_at(self, step, walk, first + 1, place);
            sum = sum == NO_ELEMENT ? of_two(builder, DO_MUL, a, b) : tgi_operate(builder, DO_FMA, a, b, sum);
        }
        out[i] = use && use->activation ? tgi_lower_activation(builder, use, sum) : sum;
    }
}

/* ---- Rows and columns that move ---- */

static bool shift_access(struct domain domain, const struct step *step, const struct value *x,
                         struct access *at)
{
    struct around_axis around = around_axis(&x->shape, axis_in(step));
    int64_t shift = (around.length - *(const int64_t *)tgi_attr_field(step->op, step->attrs, "shift")) %
                    around.length * around.inner;
    bool is_along_row = around.outer == domain.rows;
    int64_t stride = is_along_row ? at->column_stride : at->row_stride;
    if (stride == 0 || shift % stride != 0 || (!is_along_row && around.outer > 1)) return false;
    *(is_along_row ? &at->column_shift : &at->row_shift) = shift / stride;
    return true;
}

static bool pick_access(const struct lowering *self, int indices, struct access *at)
{
    const struct term *term = &self->builder.trace->terms[indices];
    at->is_picked = true, at->indices = self->holders[indices].buffer;
    return term->origin == INPUT && term->value.size == self->domain.rows && self->domain.rows > 1;
}

/* What is no output of the nest has a number below NO_BUFFER, until it is added to another. */
static int table_of(struct lowering *self, int term)
{
    struct holder *holder = &self->holders[term];
    holder->is_scattered = true;
    return holder->buffer == NO_BUFFER ? holder->buffer = NO_BUFFER - 1 - term : holder->buffer;
}

static void lower_move(struct lowering *self, const struct step *step, const struct walk *walk)
{
    const struct value *result = value_in(self->builder.trace, *step->out);
    struct access at = own_access(self->domain, walk->size, 0);
    if (walk->rule == BY_SCATTERING) at.buffer = table_of(self, *step->out);
    if (walk->rule == BY_ROLLING ? !shift_access(self->domain, step, result, &at)
                                 : !pick_access(self, step->in[1], &at))
        stop_building(&self->builder);
    int *out = walk->rule == BY_SCATTERING ? NULL : tgi_new_elements(self, *step->out);
    for (; at.offset < unrolled_count(self, walk->size); at.offset++)
        if (out)
            out[at.offset] = tgi_element_of(self, *step->in, at);
        else
            tgi_add_access(self, DO_ADD_TO, operand_at(self, step, walk, 0, at.offset), NO_OPERAND, result, at);
}

static void lower_join(struct lowering *self, const struct step *step, const struct walk *walk)
{
    const struct value *whole = value_in(self->builder.trace, *step->out);
    struct access from = own_access(self->domain, walk->size, 0), to = from;
    to.buffer = self->holders[*step->out].buffer, to.row_stride *= step->count;
    if (self->domain.rows != product_of(&whole->shape, 0, axis_in(step)) ||
        turns_of(self->domain) != walk->size)
        stop_building(&self->builder);
    for (int i = 0; i < step->count; i++, to.offset += self->domain.columns)
        tgi_add_access(self, DO_STORE, tgi_element_of(self, step->in[i], from), NO_OPERAND, whole, to);
}

/* ---- The trace ---- */

/* The terms of two scatters go straight into their sum. */
static void merge_buffers(struct lowering *self, const struct step *step)
{
    struct nest *nest = self->builder.nest;
    for (struct expression *x = nest->expressions; x < end_of_expressions(nest); x++)
        if (x->opcode == DO_ADD_TO && (x->access.buffer == self->holders[step->in[0]].buffer ||
                                       x->access.buffer == self->holders[step->in[1]].buffer))
            x->access.buffer = table_of(self, *step->out);
}

static bool fits_domain(const struct lowering *self, const struct walk *walk)
{
    if (turns_of(self->domain) > 1) return walk->rule < BY_PROBING;
    return (is_indexing(walk->rule) && self->builder.nest->is_scan ? walk->size : walk->widest) <=
           TINY_SIZE_IN_SCAN;
}

static void lower_by_rule(struct lowering *self, const struct step *step, const struct walk *walk)
{
    if (is_indexing(walk->rule) && self->builder.nest->is_scan)
        (walk->rule == BY_GATHERING ? tgi_lower_gather : tgi_lower_scatter)(self, step, walk);
    else if (walk->rule <= BY_SLICING)
        lower_pointwise(self, step, walk);
    else if (is_reducing(walk->rule))
        lower_reduction(self, step, walk);
    else if (is_product(walk->rule))
        lower_product(self, step, walk);
    else if (walk->rule == BY_JOINING)
        lower_join(self, step, walk);
    else
        (walk->rule < BY_PROBING ? lower_move : tgi_lower_whole)(self, step, walk);
}

static void lower_step(struct lowering *self, const struct step *step)
{
    struct walk walk;
    if (is_view(step)) {
        self->holders[*step->out].root = self->holders[*step->in].root;
        self->holders[*step->out].start = self->holders[*step->in].start + step->view_start;
    } else if (is_addition(step) && self->holders[*step->in].is_scattered) {
        merge_buffers(self, step);
    } else if (!tgi_find_walk(self->builder.trace, step, self->builder.kind, &walk) ||
               !fits_domain(self, &walk) ||
               (walk.dtype != TG_NO_DTYPE && walk.dtype != self->builder.nest->dtype)) {
        stop_building(&self->builder);
    } else {
        lower_by_rule(self, step, &walk);
    }
}

static void take_inputs(struct lowering *self)
{
    const struct trace *trace = self->builder.trace;
    for (int i = 0; i < trace->term_count; i++) self->holders[i] = (struct holder){i, NO_BUFFER};
    for (int i = 0; !trace->is_body && i < trace->output_count; i++)
        self->holders[trace->outputs[i]].buffer = trace->input_count + i;
    for (int i = 0; i < trace->input_count; i++) {
        const struct value *value = value_in(trace, trace->inputs[i]);
        self->holders[trace->inputs[i]].buffer = i;
        int *carry = i < trace->carry_count ? tgi_new_elements(self, trace->inputs[i]) : NULL;
        for (int64_t k = 0; carry && k < value->size; k++)
            carry[k] = tgi_add_access(self, DO_CARRY, NO_OPERAND, NO_OPERAND, value, (struct access){i, k});
    }
}

/* A carry that becomes another is copied first, so that the DO_NEXT's can be done one by one. */
static void give_output(struct lowering *self, int index)
{
    struct builder *builder = &self->builder;
    const struct trace *trace = builder->trace;
    int term = trace->outputs[index];
    const struct value *value = value_in(trace, term);
    if (!trace->is_body && !self->holders[term].elements) return; /* an effect has written it */
    for (int64_t k = 0; k < unrolled_count(self, value->size) && !builder->has_stopped; k++) {
        struct access at = own_access(self->domain, value->size, k);
        int x = tgi_element_of(self, term, at),
            carry = index < trace->carry_count ? self->holders[trace->inputs[index]].elements[k] : NO_OPERAND;
        if (is_integer(value->dtype)) tgi_take_whole(builder, x, value->dtype);
        at.buffer = trace->input_count + index;
        if (trace->is_body && carry == NO_OPERAND) at.column_stride = value->size;
        if (carry != NO_OPERAND && x != carry && builder->nest->expressions[x].opcode == DO_CARRY)
            x = of_two(builder, value->dtype == TG_BOOL ? DO_AND : DO_MAX, x, x);
        tgi_add_access(self, carry == NO_OPERAND ? DO_STORE : DO_NEXT, x, carry, value, at);
    }
}

/* Integers alone get the reals in which more of them are exact. */
static tg_dtype dtype_of(const struct trace *trace)
{
    tg_dtype dtype = TG_FLOAT32;
    for (const struct term *term = trace->terms; term < trace->terms + trace->term_count; term++) {
        if (term->readers == 0 || term->value.is_weak) continue;
        if (dtype_in(term->value.dtype, REAL_DTYPES)) return term->value.dtype;
        if (is_integer(term->value.dtype)) dtype = TG_FLOAT64;
    }
    return dtype;
}

static bool has_tiny_outputs(const struct trace *body)
{
    for (int i = 0; i < body->output_count; i++)
        if (body->outputs[i] == NO_TERM || value_in(body, body->outputs[i])->size > MOST_WHOLE) return false;
    return true;
}

/* Where the user masks something, NaN is to be expected. */
static bool masks(const struct trace *trace)
{
    for (const struct step *step = trace->steps; step < end_of_steps(trace); step++)
        if (step->op->kernel == tgi_elementwise_kernel &&
            ((const struct elementwise *)step->op->family)->real == LOOP_WHERE &&
            same_text(step->who, step->op->name))
            return true;
    return false;
}

tg_status tgi_lower_to_nest(const struct trace *trace, enum nest_kind kind, struct nest *nest, const char *who)
{
    if (trace->is_body && !has_tiny_outputs(trace)) return TG_OK;
    struct domain domain =
        trace->is_body ? (struct domain){1, 1} : (struct domain){trace->nest_rows, trace->nest_columns};
    *nest = (struct nest){dtype_of(trace), domain.rows, domain.columns, trace->is_body};
    struct lowering self = {{trace, nest, kind, kind == QUICK_NEST && !masks(trace), .who = who}, domain};
    ON_EXIT(restore_host) struct host_floats host = hide_exceptions();
    if (!(self.holders = store_array(&self.storage, trace->term_count, sizeof *self.holders, NULL, who)))
        return TG_ERROR_MEMORY;
    if (tgi_begin_nest(&self.builder) == TG_OK) take_inputs(&self);
    for (int i = 0; i < trace->step_count && !self.builder.has_stopped; i++)
        lower_step(&self, &trace->steps[i]);
    for (int i = 0; i < trace->output_count && !self.builder.has_stopped; i++) give_output(&self, i);
    for (int i = 0; i < nest->count; i++)
        if (nest->expressions[i].access.buffer < 0) stop_building(&self.builder);
    tgi_free_storage(&self.storage);
    return tgi_end_nest(&self.builder);
}
