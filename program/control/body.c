/* Making bodies. */
#include "grad/walk.h"
#include "ops/promote.h"
#include "ops/random/generator.h"
#include "program/control/loop.h"
#include "program/trace/interpreter.h"

const struct value **tgi_describe_operands(tg_tensor *const *operands, int count, int first_row, int rows,
                                           const char *who)
{
    struct thread *thread = tgi_thread();
    const struct value **list = tgi_alloc((size_t)count, sizeof(void *) + sizeof(struct value), who);
    if (!list) return NULL;
    struct value *values = (void *)(list + count);
    for (int i = 0; i < count; i++) {
        describe_like(&values[i], value_at(operands[i]));
        values[i].id = new_id(thread);
        list[i] = &values[i];
        if (i < first_row || i >= first_row + rows) continue;
        tgi_remove_axis(&values[i].shape, 0);
        values[i].size = product_of(&values[i].shape, 0, values[i].shape.count);
    }
    return list;
}

tg_status tgi_run_derived(struct subject *subject, struct loop loop, tg_tensor *const *operands,
                          tg_tensor **results)
{
    const char *who = subject->function.who;
    int count = subject->function.input_count;
    if (contains(operands, 1 + count, NULL)) return tg_error();
    SCOPED const struct value **arguments = tgi_describe_operands(operands + 1, count, subject->carry_count,
                                                                  loop.is_call ? 0 : subject->row_count, who);
    subject->arguments = arguments, subject->is_body = subject->is_derived = true, subject->promise = 1;
    TRACING *tracing = arguments ? tgi_trace(tgi_cache_of_loops(), subject) : NULL;
    if (!tracing || !routine_of(tracing)) return tg_error();

    /* A user's backward function may have taken more from outside. */
    const struct trace *body = &(loop.body = routine_of(tracing))->trace;
    SCOPED tg_tensor **all =
        tgi_alloc(2 + (size_t)body->input_count + (size_t)body->output_count, sizeof(void *), who);
    if (!all || (body->input_count > count && tgi_source_tensors(tracing, count, all + 1 + count)))
        return tg_error();
    tg_tensor **made = all + 1 + body->input_count;
    if (tgi_run_loop(loop, memcpy(all, operands, (size_t)(1 + count) * sizeof(void *)), made))
        return tg_error();
    memcpy(results, made, (size_t)(subject->function.output_count + loop.is_while) * sizeof(void *));
    return TG_OK;
}

static inline bool is_marked(const bool *marks, int term) { return term != NO_TERM && marks[term]; }

static tg_status spread_through(const struct trace *body, const struct step *step, bool *marks,
                                bool is_derivative)
{
    int first = 0;
    while (first < step->count && !is_marked(marks, step->in[first])) first++;
    if (first == step->count || (is_derivative && step->is_paused)) return TG_OK;
    SCOPED bool *reached = NULL;
    if (is_derivative && step->op->reaches) {
        if (!(reached = tgi_alloc((size_t)step->result_count + (size_t)step->count, sizeof(bool), step->who)))
            return TG_ERROR_MEMORY;
        bool *in = reached + step->result_count;
        for (int i = 0; i < step->count; i++) in[i] = is_marked(marks, step->in[i]);
        if (step->op->reaches(step->attrs, in, reached, step->who)) return tg_error();
    }
    for (int i = 0; i < step->result_count; i++)
        if (step->out[i] != NO_TERM && (!reached || reached[i]) &&
            (!is_derivative ||
             dtype_in(value_in(body, step->out[i])->dtype, DIFFERENTIABLE_DTYPES | QUANTIZED_DTYPES)))
            marks[step->out[i]] = true;
    return TG_OK;
}

tg_status tgi_spread(const struct trace *body, bool *marks, bool is_derivative)
{
    for (bool has_grown = true; has_grown;) {
        for (const struct step *step = body->steps; step < end_of_steps(body); step++)
            if (spread_through(body, step, marks, is_derivative)) return tg_error();
        has_grown = false;
        for (int i = 0; i < body->carry_count; i++)
            if (marks[body->outputs[i]] && !marks[body->inputs[i]]) has_grown = marks[body->inputs[i]] = true;
    }
    return TG_OK;
}

/* ---- From what a user's function does. Each variable that it writes and each generator becomes a further
 * carry, and a weak scalar travels as a float64. ---- */

const struct step *tgi_lasting_change(const struct trace *trace)
{
    for (const struct step *step = trace->steps; trace->changes_state && step < end_of_steps(trace); step++)
        if (changes_state(step->op) && step->op != &tgi_draw_op && !is_assignment(step->op)) return step;
    return NULL;
}

struct state {
    int input;               /* of the trace, for a variable; else -1 */
    tg_generator *generator; /* else */
    int64_t words;           /* in each step; -1 if that varies */
    tg_tensor *tensor;       /* the variable; or, while the body is made, the position */
};

struct purifier {
    struct interpreter interpreter; /* first, so that its function can find the rest */
    const char *who;
    int carry_count; /* the user's */
    struct state *states;
    int state_count;
    int *places; /* of each of the trace's inputs, among the body's */
};

static struct state *state_of(struct purifier *self, const tg_generator *generator)
{
    struct state *state = self->states;
    while (state < self->states + self->state_count && state->generator != generator) state++;
    return state;
}

static void refuse_gradient(const struct node *node, UNUSED tg_tensor *dy, tg_tensor **dx)
{
    *dx = tgi_fail_assignment(node->who);
}

static const struct op assigned_op = {"assigned", INPUTS({"value", ALL_DTYPES, 0}),
                                      .shape = tgi_share_first_input, .gradient = refuse_gradient};

static tg_status run_purely(struct interpreter *interpreter, const struct step *step, tg_tensor **inputs,
                            tg_tensor **results, bool is_last_use)
{
    if (is_assignment(step->op))
        return status_of(
            *results = tgi_run(step->op == &tgi_assign_op ? &assigned_op : &tgi_tie_op, inputs + 1, 1, NULL));
    if (step->op != &tgi_draw_op) return tgi_run_step(interpreter, step, inputs, results, is_last_use);
    const struct drawing *drawing = step->attrs;
    tg_tensor **position = &state_of((struct purifier *)interpreter, drawing->generator)->tensor;
    *results = tg_clone(*position);
    tg_tensor *next = tgi_position_after(*results, drawing->words);
    if (*inputs != TG_NO_TENSOR) next = tg_add(next, *inputs);
    if (next)
        *value_at(*position) = *value_at(next); /* a handle that outlasts this step; both are only described */
    return status_of(next);
}

/* The term that has the last value of a variable. */
static int last_of(const struct trace *trace, int term)
{
    for (const struct step *step = trace->steps; step < end_of_steps(trace); step++)
        if (is_assignment(step->op) && *step->in == term) term = *step->out;
    return term;
}

static tg_status pure_body(tg_tensor *const *inputs, tg_tensor **outputs, void *context)
{
    struct purifier *self = context;
    const struct trace *trace = self->interpreter.trace;
    int carries = self->carry_count;
    self->interpreter.keeps_all = true;
    tg_status status = tgi_begin_interpreting(&self->interpreter, NULL, self->who);
    SCOPED tg_tensor **tensors = self->interpreter.tensors;
    for (int i = 0; status == TG_OK && i < trace->input_count; i++) {
        tg_tensor *x = inputs[self->places[i]];
        status = status_of(tensors[trace->inputs[i]] =
                               i < carries && value_in(trace, trace->inputs[i])->is_weak ? weakened(x) : x);
    }
    for (int i = 0; status == TG_OK && i < self->state_count; i++)
        if (self->states[i].generator)
            status = status_of(self->states[i].tensor = tg_clone(inputs[carries + i]));
    if (status || tgi_interpret(&self->interpreter, self->who)) return tg_error();

    for (int i = 0; i < self->state_count; i++) {
        const struct state *state = &self->states[i];
        outputs[carries + i] =
            state->generator ? state->tensor : tensors[last_of(trace, trace->inputs[state->input])];
    }
    for (int i = 0, next = carries + self->state_count; i < trace->output_count; i++) {
        if (trace->outputs[i] == NO_TERM) continue;
        tg_tensor *y = tensors[trace->outputs[i]];
        outputs[i < carries ? i : next++] =
            !value_at(y)->is_weak ? y : tg_cast(y, i < carries ? value_at(inputs[i])->dtype : TG_FLOAT64);
    }
    return TG_OK;
}

static void find_states(struct purifier *self, const struct tracing *tracing)
{
    const struct trace *trace = self->interpreter.trace;
    for (int i = 0; trace->changes_state && i < trace->input_count; i++) {
        const struct source *source = tgi_source_of(tracing, trace->inputs[i]);
        if (source->is_written) self->states[self->state_count++] = (struct state){i, .tensor = source->tensor};
    }
    for (const struct step *step = trace->steps; trace->changes_state && step < end_of_steps(trace); step++) {
        if (step->op != &tgi_draw_op) continue;
        const struct drawing *drawing = step->attrs;
        struct state *state = state_of(self, drawing->generator);
        if (state == self->states + self->state_count)
            self->states[self->state_count++] = (struct state){-1, drawing->generator};
        state->words = state->words < 0 || *step->in != NO_TERM ? -1 : state->words + drawing->words;
    }
}

/* Sets the operands and the places. `sources` has a tensor for each of the trace's inputs. Returns their count.
 */
static int arrange(struct purifier *self, tg_tensor *const *sources, tg_tensor **operands)
{
    const struct trace *trace = self->interpreter.trace;
    int count = self->carry_count + self->state_count;
    for (int i = 0; i < trace->input_count; i++) self->places[i] = i < self->carry_count ? i : -1;
    for (int i = 0; i < self->state_count; i++) {
        const struct state *state = &self->states[i];
        if (state->generator)
            operands[self->carry_count + i] = take_words(state->generator, 0, TG_NO_TENSOR);
        else
            self->places[state->input] = self->carry_count + i;
    }
    for (int i = 0; i < trace->input_count; i++) {
        if (self->places[i] < 0) self->places[i] = count++;
        operands[self->places[i]] = i < self->carry_count && value_at(sources[i])->is_weak
                                        ? tg_cast(sources[i], TG_FLOAT64)
                                        : sources[i];
    }
    return count;
}

static struct assignment *assignment_to(const struct assignments *later, const tg_tensor *variable)
{
    for (size_t i = 0; i < later->count; i++)
        if (later->at[i].variable == variable) return &later->at[i];
    return NULL;
}

static tg_status defer(struct assignments *later, struct assignment assignment, const char *who)
{
    struct assignment *place = assignment_to(later, assignment.variable);
    if (!place && later->count == later->capacity) {
        struct assignment *at = tgi_grow(later->at, &later->capacity, 1, sizeof *at, who);
        if (!at) return TG_ERROR_MEMORY;
        later->at = at;
    }
    *(place ? place : &later->at[later->count++]) = assignment;
    return TG_OK;
}

tg_status tgi_assign_all(const struct assignments *later, const char *who)
{
    struct thread *thread = tgi_thread();
    for (size_t i = 0; later->count > 1 && !thread->tracer && i < later->count; i++)
        if (prepare_write(thread, value_at(later->at[i].variable), who)) return tg_error();
    for (size_t i = 0; i < later->count; i++)
        if (tgi_act(&tgi_replace_op, who, (tg_tensor *[]){later->at[i].variable, later->at[i].value}, 2, NULL,
                    1))
            return tg_error();
    return TG_OK;
}

/* `steps` is -1 if only the run knows it. */
static tg_status move_generator(const struct state *state, tg_tensor *before, tg_tensor *after, int64_t steps)
{
    return status_of(
        steps < 0 || state->words < 0
            ? take_words(state->generator, 0, tg_sub(after, before))
            : take_words(state->generator, (int64_t)((uint64_t)steps * (uint64_t)state->words), TG_NO_TENSOR));
}

/* From the pure body's results, which have the states after the carries, to the traced function's outputs. */
static tg_status restore_outputs(const struct purifier *self, bool is_call, tg_tensor *const *given,
                                 tg_tensor *const *results, tg_tensor **outputs)
{
    const struct trace *trace = self->interpreter.trace;
    int carries = self->carry_count;
    for (int i = 0, next = carries + self->state_count; i < trace->output_count; i++) {
        const struct value *made = value_in(trace, trace->outputs[i]);
        tg_tensor *y = made ? results[i < carries ? i : next++] : TG_NO_TENSOR;
        bool is_weak = i < carries ? value_at(given[i])->is_weak : made && made->is_weak;
        if (is_weak) y = i < carries || is_call ? weakened(y) : tg_cast(y, TG_FLOAT32);
        if (!(outputs[i] = y)) return tg_error();
    }
    return TG_OK;
}

/* Whether the traced function can be the loop's body as it stands. */
static bool is_pure(const struct trace *trace)
{
    bool is_pure = trace->is_body && !trace->changes_state;
    for (int i = 0; is_pure && i < trace->output_count; i++)
        is_pure = trace->outputs[i] != NO_TERM && !value_in(trace, trace->outputs[i])->is_weak &&
                  (i >= trace->carry_count || !value_in(trace, trace->inputs[i])->is_weak);
    return is_pure;
}

tg_status tgi_run_deferring(const struct tracing *tracing, struct loop loop, tg_tensor *count,
                            tg_tensor *const *given, tg_tensor **outputs, struct assignments *later)
{
    const struct trace *trace = trace_of(tracing);
    const char *who = tracing->who;
    const struct step *change = tgi_lasting_change(trace);
    if (change)
        return tg_fail(TG_ERROR_ARGUMENT,
                       "%s: a body may draw and assign, but not call '%s'; move that out of it", who,
                       change->who);

    int carries = trace->carry_count, given_count = carries + trace->row_count;
    size_t most_states = trace->changes_state ? (size_t)trace->step_count : 0,
           room = (size_t)(trace->input_count + trace->output_count + 1) + most_states;
    SCOPED struct state *states =
        tgi_alloc(1, most_states * sizeof *states + room * (3 * sizeof(void *) + sizeof(int)), who);
    if (!states) return TG_ERROR_MEMORY;
    tg_tensor **sources = (void *)(states + most_states), **operands = sources + room,
              **results = operands + room;
    struct purifier self = {{trace, run_purely}, who, carries, states, 0, (int *)(results + room)};
    for (int i = 0; i < given_count; i++) sources[i] = given[i];
    if (tgi_source_tensors(tracing, given_count, sources + given_count)) return tg_error();
    for (int i = given_count; i < trace->input_count; i++)
        if (assignment_to(later, sources[i])) sources[i] = assignment_to(later, sources[i])->value;
    loop.body = routine_of(tracing);
    if (is_pure(trace)) {
        *operands = count;
        memcpy(operands + 1, sources, (size_t)trace->input_count * sizeof(void *));
        if (tgi_run_loop(loop, operands, results)) return tg_error();
        memcpy(outputs, results, (size_t)trace->output_count * sizeof(void *));
        return TG_OK;
    }
    find_states(&self, tracing);
    *operands = count;
    int input_count = arrange(&self, sources, operands + 1), carry_count = carries + self.state_count,
        output_count = self.state_count;
    for (int i = 0; i < trace->output_count; i++) output_count += trace->outputs[i] != NO_TERM;

    struct subject subject = {{pure_body, &self, input_count, output_count, who},
                              .carry_count = carry_count,
                              .row_count = loop.is_call ? input_count - carry_count : trace->row_count,
                              .parent = routine_of(tracing)};
    if (tgi_run_derived(&subject, loop, operands, results) ||
        restore_outputs(&self, loop.is_call, given, results, outputs))
        return tg_error();
    int64_t steps = loop.is_while || count != TG_NO_TENSOR ? -1 : loop.length;
    for (int i = carries; i < carry_count; i++) {
        const struct state *state = &states[i - carries];
        if (state->generator ? move_generator(state, operands[1 + i], results[i], steps)
                             : defer(later, (struct assignment){state->tensor, results[i]}, who))
            return tg_error();
    }
    return TG_OK;
}

tg_status tgi_run_traced(const struct tracing *tracing, struct loop loop, tg_tensor *count,
                         tg_tensor *const *given, tg_tensor **outputs)
{
    GUARDED formula = tgi_begin_formula(tracing->who);
    ASSIGNMENTS later = {0};
    if (tgi_run_deferring(tracing, loop, count, given, outputs, &later) || tgi_assign_all(&later, tracing->who))
        return tg_error();
    return tgi_end_formula(formula, outputs, trace_of(tracing)->output_count);
}
