/* The gradient of a scan is a scan the other way. Its body puts the records of one step on a tape, with the
 * residuals as what they saved, and walks them.
 *
 *     its carry    the gradients of the carry, and then the sums of those of what stays the same
 *     its rows     the residuals, the gradients of the ys, and the xs
 *     its ys       the gradients of the xs */
#include "grad/walk.h"
#include "ops/promote.h"
#include "program/control/loop.h"
#include "program/trace/interpreter.h"

struct reversal {
    struct interpreter interpreter; /* first, so that its function can find the rest */
    const struct node *node;
    bool *moves;   /* for each term: it follows from a wanted input */
    bool *flows;   /* a gradient comes to it */
    bool *reaches; /* or at least a path, on which it may be flat */
    int *xs;       /* the body's inputs that get a gradient, in the order of the new outputs */
    int x_count, carried, summed;
    int dy_count;
};

static inline bool is_carry(const struct trace *body, int input) { return input < body->carry_count; }
static inline bool is_row(const struct trace *body, int input)
{
    return !is_carry(body, input) && input < body->carry_count + body->row_count;
}

static void mark_inputs(const struct trace *body, const struct step *step, bool *marks, bool passes_flats)
{
    bool is_marked = false;
    for (int i = 0; step->record >= 0 && i < step->result_count; i++)
        is_marked |= step->out[i] != NO_TERM && marks[step->out[i]] &&
                     dtype_in(value_in(body, step->out[i])->dtype, DIFFERENTIABLE_DTYPES | QUANTIZED_DTYPES);
    if (!is_marked || (!passes_flats && step->op->gradient == tgi_zero_gradient)) return;
    int count = passes_flats || step->op->gradient != tgi_pass_gradient ? step->count : 1;
    for (int i = 0; i < count; i++)
        if (step->in[i] != NO_TERM) marks[step->in[i]] = true;
}

static void trace_back(const struct trace *body, bool *marks, bool passes_flats)
{
    for (bool has_grown = true; has_grown;) {
        for (const struct step *step = end_of_steps(body); step && step-- > body->steps;)
            mark_inputs(body, step, marks, passes_flats);
        has_grown = false;
        for (int i = 0; i < body->carry_count; i++)
            if (marks[body->inputs[i]] && !marks[body->outputs[i]]) has_grown = marks[body->outputs[i]] = true;
    }
}

static bool gets_gradient(const struct reversal *self, int input)
{
    const struct trace *body = self->interpreter.trace;
    int term = body->inputs[input];
    return self->moves[term] && self->flows[is_carry(body, input) ? body->outputs[input] : term];
}

static tg_status analyze(struct reversal *self)
{
    const struct trace *body = self->interpreter.trace;
    const struct node *node = self->node;
    for (int i = 0; i < body->input_count; i++) self->moves[body->inputs[i]] = node->wanted[1 + i];
    if (tgi_spread(body, self->moves, true)) return tg_error();
    for (int i = 0; i < body->output_count; i++) {
        self->flows[body->outputs[i]] |= node->dys[i] != TG_NO_TENSOR;
        self->dy_count += !is_carry(body, i) && node->dys[i] != TG_NO_TENSOR;
    }
    memcpy(self->reaches, self->flows, (size_t)body->term_count);
    trace_back(body, self->flows, false);
    for (int i = 0; i < body->input_count; i++) {
        if (is_row(body, i) || !gets_gradient(self, i)) continue;
        self->xs[self->x_count++] = i;
        ++*(is_carry(body, i) ? &self->carried : &self->summed);
    }
    for (int i = 0; i < body->input_count; i++)
        if (is_row(body, i) && gets_gradient(self, i)) self->xs[self->x_count++] = i;
    return TG_OK;
}

/* ---- The new body ---- */

static tg_status run_if_recomputed(struct interpreter *interpreter, const struct step *step, tg_tensor **inputs,
                                   tg_tensor **results, UNUSED bool is_last_use)
{
    if (step->is_recomputed) return tgi_run_step(interpreter, step, inputs, results, false);
    for (int i = 0; i < step->result_count; i++) results[i] = TG_NO_TENSOR;
    return TG_OK;
}

/* A term that no rule reads needs only an id. */
static tg_status add_records(const struct reversal *self, const char *who)
{
    struct thread *thread = tgi_thread();
    const struct trace *body = self->interpreter.trace;
    tg_tensor **tensors = self->interpreter.tensors;
    size_t widest = (size_t)tgi_widest_step(body);
    SCOPED struct value *values = tgi_alloc((size_t)body->term_count + 2 * widest, sizeof *values, who);
    if (!values) return TG_ERROR_MEMORY;
    for (int i = 0; i < body->term_count; i++) {
        if (tensors[i] == TG_NO_TENSOR) {
            describe_like(&values[i], value_in(body, i));
            values[i].id = new_id(thread);
            if (!(tensors[i] = tgi_handle_to(thread, &values[i], who))) return TG_ERROR_MEMORY;
        }
        values[i] = *value_at(tensors[i]);
    }
    struct value *out = values + body->term_count;
    for (const struct step *step = body->steps; step < end_of_steps(body); step++) {
        struct call call = tgi_call_of(step, values, sizeof *values, (void *)(out + widest), out);
        if (step->record >= 0 && tgi_add_record(thread, &call)) return TG_ERROR_MEMORY;
    }
    return TG_OK;
}

/* The places of the records, which are freed in the end since no outer tape may take them for its own. */
struct own_records {
    size_t start, end;
};

static void free_own_records(const struct own_records *own)
{
    struct thread *thread = tgi_thread();
    for (size_t i = own->start; i < own->end && i < thread->tape.length; i++) tgi_free_record(thread, i);
}

static inline bool is_half(const tg_tensor *x) { return dtype_in(value_at(x)->dtype, HALF_DTYPES); }

/* A sum starts the walk as its x's gradient, so that a rule can add to it in place. `lists` has room. */
static tg_status walk_step(struct reversal *self, tg_tensor *const *inputs, tg_tensor **outputs,
                           tg_tensor **lists)
{
    struct thread *thread = tgi_thread();
    const struct trace *body = self->interpreter.trace;
    const struct node *node = self->node;
    int carry_count = self->carried + self->summed, seeds = 0;
    tg_tensor **tensors = self->interpreter.tensors, **ys = lists, **dys = ys + carry_count + self->dy_count,
              **xs = dys + carry_count + self->dy_count;
    begin_tape(thread, thread->scopes.depth);
    ON_EXIT(free_own_records) struct own_records own = {thread->tape.length};
    tg_status status = check_tape(thread, false, node->who) ? tg_error() : add_records(self, node->who);
    own.end = thread->tape.length;
    leave_tape(thread);
    if (status) return status;

    for (int i = 0; i < self->x_count; i++) xs[i] = tensors[body->inputs[self->xs[i]]];
    for (int i = self->carried; i < carry_count; i++)
        if (!is_half(xs[i])) ys[seeds] = xs[i], dys[seeds++] = inputs[i];
    for (int i = 0; i < self->carried; i++)
        ys[seeds] = tensors[body->outputs[self->xs[i]]], dys[seeds++] = inputs[i];
    for (int i = body->carry_count, next = carry_count + body->residual_count; i < body->output_count; i++)
        if (node->dys[i] != TG_NO_TENSOR) ys[seeds] = tensors[body->outputs[i]], dys[seeds++] = inputs[next++];
    struct backward_request request = {
        node->who,         ys, dys, seeds, xs, self->x_count, outputs, TG_UNCONNECTED_ZEROS, .ends_tape = true,
        .is_in_rule = true};
    struct value few[FEW_XS], *described = tgi_describe_xs(&request, few);
    SCOPED struct value *many = described == few ? NULL : described;
    if (!described || tgi_walk_graph(thread, &request, described, own.start)) return tg_error();
    for (int i = self->carried; i < carry_count; i++)
        if (is_half(xs[i])) outputs[i] = tg_add(inputs[i], outputs[i]);
    return TG_OK;
}

static tg_status reversed_body(tg_tensor *const *inputs, tg_tensor **outputs, void *context)
{
    struct reversal *self = context;
    const struct trace *body = self->interpreter.trace;
    const char *who = self->node->who;
    tg_status status = tgi_begin_interpreting(&self->interpreter, NULL, who);
    SCOPED tg_tensor **tensors = self->interpreter.tensors;
    SCOPED tg_tensor **lists =
        status ? NULL
               : tgi_alloc((size_t)body->input_count + (size_t)body->output_count, 3 * sizeof(void *), who);
    if (!lists) return TG_ERROR_MEMORY;
    tg_tensor *const *residuals = inputs + self->carried + self->summed, *const *given = residuals +
                                                                                         body->residual_count +
                                                                                         self->dy_count;
    for (int i = 0; i < body->residual_count; i++)
        tensors[body->outputs[body->output_count - body->residual_count + i]] = residuals[i];
    for (int i = body->carry_count; i < body->input_count; i++)
        tensors[body->inputs[i]] = given[i - body->carry_count];
    return tgi_interpret(&self->interpreter, who) ? tg_error() : walk_step(self, inputs, outputs, lists);
}

/* ---- The rule ---- */

static inline tg_tensor *zeros_for(const struct value *x, bool is_sum)
{
    return tg_zeros(is_sum && dtype_in(x->dtype, HALF_DTYPES) ? TG_FLOAT32 : x->dtype, x->shape);
}

/* Returns the count of the operands, without the first. */
static int list_operands(const struct reversal *self, tg_tensor **operands)
{
    const struct trace *body = self->interpreter.trace;
    const struct node *node = self->node;
    tg_tensor **next = operands;
    *next++ = *node->inputs;
    for (int i = 0; i < self->carried + self->summed; i++) {
        int x = self->xs[i];
        *next++ = i < self->carried && node->dys[x] != TG_NO_TENSOR
                      ? node->dys[x]
                      : zeros_for(&node->in[1 + x], i >= self->carried);
    }
    for (int i = body->output_count - body->residual_count; i < body->output_count; i++)
        *next++ = node->outputs[i];
    for (int i = body->carry_count; i < body->output_count; i++)
        if (node->dys[i] != TG_NO_TENSOR) *next++ = node->dys[i];
    for (int i = body->carry_count; i < body->input_count; i++) *next++ = node->inputs[1 + i];
    return (int)(next - operands) - 1;
}

static uint64_t variant_of(const struct reversal *self)
{
    uint64_t variant = mixed_bytes(0, self->xs, (size_t)self->x_count * sizeof(int));
    for (int i = 0; i < self->node->result_count; i++)
        variant = mixed(variant, self->node->dys[i] != TG_NO_TENSOR);
    return variant;
}

static tg_status finish_gradient(struct trace *reversed, const struct subject *subject)
{
    reversed->carries_gradients = true;
    return tgi_reuse_residuals(reversed, &subject->parent->trace, subject->function.who);
}

static tg_status run_reversed(struct reversal *self, tg_tensor **operands, tg_tensor **results)
{
    const struct trace *body = self->interpreter.trace;
    struct loop loop = *(const struct loop *)self->node->attrs;
    int count = list_operands(self, operands);
    struct subject subject = {{reversed_body, self, count, self->x_count, self->node->who},
                              .carry_count = self->carried + self->summed,
                              .row_count = body->residual_count + self->dy_count + body->row_count,
                              .parent = loop.body,
                              .variant = variant_of(self),
                              .finish = body->calls_user ? NULL : finish_gradient};
    loop.reverse = !loop.reverse, loop.recomputes = false;
    if (!body->calls_user || !loop.is_call || *operands != TG_NO_TENSOR)
        return tgi_run_derived(&subject, loop, operands, results);
    /* A user's backward function may read elements, if it is simply called. Clones keep the terms apart. */
    for (int i = 1; i <= count; i++)
        if (!(operands[i] = tg_clone(operands[i]))) return tg_error();
    return reversed_body(operands + 1, results, self);
}

void tgi_scan_gradient(const struct node *node, UNUSED tg_tensor *dy, tg_tensor **dx)
{
    const struct trace *body = &((const struct loop *)node->attrs)->body->trace;
    size_t terms = (size_t)body->term_count,
           room = 1 + 2 * (size_t)body->input_count + 2 * (size_t)body->output_count;
    SCOPED tg_tensor **operands =
        tgi_alloc(1, room * (2 * sizeof(void *) + sizeof(int)) + 3 * terms, node->who);
    if (!operands || !body->is_recorded) {
        if (operands)
            tg_fail(TG_ERROR_GRADIENT, "%s: gradient function not found for a loop of quantized tensors",
                    node->who);
        tgi_clear_results(dx, node->count);
        return;
    }
    tg_tensor **results = operands + room;
    struct reversal self = {{body, run_if_recomputed, .keeps_all = true}, node, .xs = (int *)(results + room)};
    self.moves = memset(self.xs + room, 0, 3 * terms), self.flows = self.moves + terms,
    self.reaches = self.flows + terms;
    if (analyze(&self) || (self.x_count > 0 && run_reversed(&self, operands, results))) {
        tgi_clear_results(dx, node->count);
        return;
    }
    for (int i = 0; i < self.x_count; i++)
        dx[1 + self.xs[i]] = cast_if_other(results[i], node->in[1 + self.xs[i]].dtype);
    for (int i = 0, is_traced = 0; i < body->input_count; i++) {
        if (!node->wanted[1 + i] || dx[1 + i] != TG_NO_TENSOR) continue;
        if (!is_traced++) trace_back(body, self.reaches, true);
        if (self.reaches[body->inputs[i]]) dx[1 + i] = zeros_for(&node->in[1 + i], false);
    }
}
