/* A formula or a rule runs on zeros under a tracer, since which ops it runs does not depend on any element. */
#include "program/lowering.h"

#include "ops/activations/activation.h"
#include "ops/promote.h"
#include "ops/registry.h"
#include "program/trace/tracer.h"
#include "runtime/tensors/scope.h"

/* One trace on its way into the lowered one. */
struct lowering {
    const struct trace *from;
    struct trace *to;
    step_filter *keeps;
    const char *who;
    int *terms; /* what each of from's has become; NO_TERM until then */
};

static tg_status lower_steps(const struct lowering *lowering);

static tg_status begin_lowering(struct lowering *lowering, int term_count)
{
    if (!(lowering->terms = tgi_alloc((size_t)term_count, sizeof(int), lowering->who))) return TG_ERROR_MEMORY;
    memset(lowering->terms, NO_TERM, (size_t)term_count * sizeof(int));
    return TG_OK;
}

/* ---- Steps that stay ---- */

static tg_status copy_term(const struct lowering *lowering, int index)
{
    const struct term *term = &lowering->from->terms[index];
    int *copy = &lowering->terms[index];
    if (term->origin == CONSTANT && is_large_and_uniform(&term->value, 256))
        return tgi_add_filled_term(lowering->to, &term->value, copy, lowering->who);
    if ((*copy = tgi_add_term(lowering->to, &term->value, term->origin, lowering->who)) == NO_TERM)
        return TG_ERROR_MEMORY;
    lowering->to->terms[*copy].tensor = term->tensor;
    if (term->origin != OUTSIDE) return TG_OK;
    const struct slot *slot = live_slot(term->tensor);
    if (slot && is_described_alike(&slot->value, &term->value)) return TG_OK;
    return tg_fail(TG_ERROR_ARGUMENT, "%s: a tensor that the step reaches from outside, %s%s, has been %s",
                   lowering->who, tg_dtype_name(term->value.dtype), DIMS_TEXT(&term->value.shape),
                   slot ? "changed in its dtype or shape" : "disposed");
}

static tg_status copy_new_terms(const struct lowering *lowering, const int *terms, int count)
{
    for (int i = 0; i < count; i++)
        if (terms[i] != NO_TERM && lowering->terms[terms[i]] == NO_TERM && copy_term(lowering, terms[i]))
            return tg_error();
    return TG_OK;
}

static void translate(const struct lowering *lowering, const int *terms, int count, int *into)
{
    for (int i = 0; i < count; i++) into[i] = terms[i] == NO_TERM ? NO_TERM : lowering->terms[terms[i]];
}

static tg_status copy_step(const struct lowering *lowering, struct step step)
{
    if (step.kind == VIEW_STEP) step.count = 1;
    int results = step.kind == ACTION_STEP ? result_count(&step) : 1;
    if (copy_new_terms(lowering, step.in, step.count) ||
        copy_new_terms(lowering, step.overwritten, step.written_count) ||
        copy_new_terms(lowering, step.out, results))
        return tg_error();
    const struct step *copy = tgi_add_step(lowering->to, step);
    if (!copy) return TG_ERROR_MEMORY;
    translate(lowering, step.in, step.count, copy->in);
    translate(lowering, step.out, results, copy->out);
    translate(lowering, step.overwritten, step.written_count, copy->overwritten);
    return TG_OK;
}

/* ---- Steps that are replaced ---- */

static tg_tensor *stand_in(const struct value *described, const char *who)
{
    struct thread *thread = tgi_thread();
    struct value value = *described;
    value.id = new_id(thread);
    if (allocate_value(thread, &value, who)) return NULL;
    memset(value.data, 0, bytes_of(&value));
    tg_tensor *x = tgi_handle_to(thread, &value, who);
    release_value(thread, &value);
    return x;
}

static void run_formula(const struct trace *trace, const struct step *step, tg_tensor **inputs,
                        tg_tensor **result)
{
    const struct value *values[MOST_INPUTS];
    for (int i = 0; i < step->count; i++) values[i] = inputs[i] == TG_NO_TENSOR ? NULL : value_at(inputs[i]);
    union any_attrs attrs;
    memcpy(&attrs, step->attrs, step->attrs_size);
    struct value out = *value_in(trace, *step->out);
    *result = tgi_run_formula(
        &(struct call){step->op, step->who, tgi_thread(), inputs, values, step->count, &attrs, &out},
        step->op->formula);
}

static void run_rule(const struct trace *trace, const struct step *step, tg_tensor **inputs, tg_tensor **dx)
{
    int count = step->out_count;
    struct value in[MOST_INPUTS] = {0};
    bool wanted[MOST_INPUTS];
    for (int i = 0; i < count; i++) {
        if (step->in[i] != NO_TERM) in[i] = *value_in(trace, step->in[i]);
        wanted[i] = step->out[i] != NO_TERM;
        dx[i] = TG_NO_TENSOR;
    }
    struct memo *memo = NULL;
    step->op->gradient(&(struct node){step->op, step->who, step->attrs, count, in,
                                      value_in(trace, step->in[count]), inputs, inputs[count], wanted, &memo},
                       inputs[step->count - 1], dx);
    free_memo(tgi_thread(), memo);
    for (int i = 0; i < count; i++)
        if (wanted[i])
            dx[i] =
                dx[i] == TG_NO_TENSOR ? tg_zeros(in[i].dtype, in[i].shape) : cast_if_other(dx[i], in[i].dtype);
}

static tg_status notice(struct watcher *watcher, const struct event *event)
{
    return tgi_trace_event((struct tracer *)watcher, event);
}

/* The trace's inputs are the step's, and its outputs the step's results. */
static tg_status trace_replacement(const struct lowering *lowering, const struct step *step,
                                   struct trace *trace)
{
    tg_tensor *inputs[MOST_INPUTS + GRADIENT_EXTRAS], *results[MOST_INPUTS];
    for (int i = 0; i < step->count; i++) {
        const struct term *term = step->in[i] == NO_TERM ? NULL : &lowering->from->terms[step->in[i]];
        bool is_there = term && term->origin != UNKNOWN &&
                        !(step->kind == GRADIENT_STEP && i == step->out_count + 1); /* the memo */
        if (!(inputs[i] = is_there ? stand_in(&term->value, lowering->who) : TG_NO_TENSOR))
            return TG_ERROR_MEMORY;
        if (is_there && copy_new_terms(lowering, &step->in[i], 1)) return tg_error();
    }
    struct tracer tracer = {{notice, NEEDS_DERIVATIVES}, trace, lowering->who};
    if (tgi_begin_tracing(&tracer, inputs, step->count)) return TG_ERROR_MEMORY;
    int count = step->kind == GRADIENT_STEP ? step->out_count : 1;
    (step->kind == GRADIENT_STEP ? run_rule : run_formula)(lowering->from, step, inputs, results);
    bool has_failed = contains(results, count, NULL);
    return tgi_end_tracing(&tracer, has_failed ? NULL : results, count) || has_failed ? tg_error() : TG_OK;
}

static tg_status splice(const struct lowering *outer, const struct step *step, const struct trace *trace)
{
    struct lowering inner = *outer;
    inner.from = trace;
    if (begin_lowering(&inner, trace->term_count)) return TG_ERROR_MEMORY;
    translate(outer, step->in, step->count, inner.terms);
    bool has_failed = lower_steps(&inner);
    for (int i = 0; !has_failed && i < trace->output_count; i++)
        if (step->out[i] != NO_TERM) outer->terms[step->out[i]] = inner.terms[trace->outputs[i]];
    tgi_free(inner.terms);
    return has_failed ? tg_error() : TG_OK;
}

static tg_status replace_step(const struct lowering *lowering, const struct step *step)
{
    struct trace trace = {0};
    begin_scope(tgi_thread());
    tg_status status = trace_replacement(lowering, step, &trace);
    tgi_end_scope(tgi_thread(), NULL, 0);
    if (status == TG_OK) status = splice(lowering, step, &trace);
    tgi_free_trace(&trace);
    return status;
}

/* An activation's memo is its slope, and the only one that anything but a gradient kernel reads. */
static tg_status copy_slope(const struct lowering *lowering, struct step step)
{
    step.op = tgi_builtin_op("activation_slope");
    step.out++;
    step.is_in_place = false;
    return copy_step(lowering, step);
}

static tg_status lower_step(const struct lowering *lowering, const struct step *step)
{
    bool is_kernel = step->kind == KERNEL_STEP;
    if (is_kernel && activation_of(step->op) && step->out[1] != NO_TERM && copy_slope(lowering, *step))
        return tg_error();
    if (step->kind == GRADIENT_STEP ||
        (is_kernel && step->op->formula && !lowering->keeps(lowering->from, step)))
        return replace_step(lowering, step);
    return copy_step(lowering, *step);
}

static tg_status lower_steps(const struct lowering *lowering)
{
    const struct trace *from = lowering->from;
    for (int index = 0; index < from->step_count; index++)
        if (lower_step(lowering, &from->steps[index])) return tg_error();
    return copy_new_terms(lowering, from->outputs, from->output_count);
}

static tg_status lower_whole(const struct lowering *lowering, int input_count)
{
    const struct trace *from = lowering->from;
    struct trace *to = lowering->to;
    for (; to->input_count < input_count; to->input_count++)
        if (copy_term(lowering, to->input_count)) return TG_ERROR_MEMORY;
    if (lower_steps(lowering) ||
        !(to->outputs = tgi_trace_alloc(to, (size_t)from->output_count * sizeof(int), NULL, lowering->who)))
        return tg_error();
    translate(lowering, from->outputs, to->output_count = from->output_count, to->outputs);
    return TG_OK;
}

/* The trace cannot tell an input from a tensor that it was as well. */
static tg_status check_inputs_apart(const struct plan *plan, const char *who)
{
    for (int i = 0; i < plan->trace.input_count; i++) {
        struct input_key key = plan->keys[i];
        if (key.only == TG_NO_TENSOR) continue;
        if (key.only || key.first != i || plan->trace.terms[i].is_named)
            return tg_fail(TG_ERROR_ARGUMENT,
                           "%s: input %d of the latest run was a variable, another input too, or a tensor that "
                           "'f' reaches from outside; run it with a tg_clone of that",
                           who, i);
    }
    return TG_OK;
}

tg_status tgi_lower(const struct plan *plan, step_filter *keeps, struct trace *lowered, const char *who)
{
    if (plan->obstacle)
        return tg_fail(TG_ERROR_ARGUMENT, "%s: every run must call the function, because %s", who,
                       plan->obstacle);
    if (check_inputs_apart(plan, who)) return TG_ERROR_ARGUMENT;
    struct lowering lowering = {&plan->captured, lowered, keeps, who};
    if (begin_lowering(&lowering, plan->trace.term_count)) return TG_ERROR_MEMORY;

    /* What runs on zeros is nobody else's business. */
    struct thread *thread = tgi_thread();
    struct watcher *watcher = thread->watcher;
    bool checks_numerics = thread->checks_numerics;
    thread->watcher = NULL;
    thread->checks_numerics = false;
    set_pauses(thread, thread->tape.pauses + 1);
    tg_status status = lower_whole(&lowering, plan->trace.input_count);
    set_pauses(thread, thread->tape.pauses - 1);
    thread->checks_numerics = checks_numerics;
    thread->watcher = watcher;
    tgi_free(lowering.terms);
    return status;
}
