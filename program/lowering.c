#include "program/lowering.h"

#include "ops/activations/activation.h"
#include "program/control/loop.h"
#include "program/trace/interpreter.h"

struct lowering {
    struct interpreter interpreter; /* first, so that its function can find the rest */
    step_filter *keeps;
    void *const *live_attrs;
    const struct step *step; /* whose formula is being traced */
    const char *who;
    step_filter *widens; /* or NULL */
};

/* The routine of what a function does, with a hold. Its inputs are the arguments that are there. */
static struct routine *trace_once(struct step_function function, const struct value *const *arguments)
{
    ON_EXIT(tgi_clear_cache) struct cache cache = {0};
    struct subject subject = {function, arguments, .is_derived = true};
    TRACING *tracing = tgi_trace(&cache, &subject);
    if (!tracing) return NULL;
    hold_shared(&routine_of(tracing)->shared);
    return routine_of(tracing);
}

static inline void release_routine(struct routine *const *routine)
{
    release_shared((struct shared *)*routine);
}

static step_runner lower_step;

static tg_status evaluate(const struct lowering *outer, const struct trace *trace, tg_tensor *const *inputs,
                          tg_tensor **outputs)
{
    struct lowering inner = {{trace, lower_step}, outer->keeps, .who = outer->who, outer->widens};
    return tgi_evaluate_trace(&inner.interpreter, inputs, outputs, outer->who);
}

static tg_status call_formula(tg_tensor *const *inputs, tg_tensor **outputs, void *context)
{
    const struct lowering *self = context;
    const struct step *step = self->step;
    for (int i = 0; i < step->result_count; i++) outputs[i] = step->out[i] == NO_TERM ? TG_NO_TENSOR : NULL;
    GUARDED formula = tgi_begin_formula(step->who);
    return tgi_run_formula_of(self->interpreter.trace, step, inputs, outputs)
               ? tg_error()
               : tgi_end_formula(formula, outputs, step->result_count);
}

static tg_status through_formula(const struct lowering *lowering, const struct step *step, tg_tensor **inputs,
                                 tg_tensor **results)
{
    struct lowering self = *lowering;
    self.step = step;
    SCOPED const struct value **arguments =
        tgi_alloc((size_t)step->count, sizeof(void *) + sizeof(struct value), step->who);
    if (!arguments) return TG_ERROR_MEMORY;
    struct value *values = (void *)(arguments + step->count);
    int count = 0;
    for (int i = 0; i < step->count; i++) {
        arguments[i] = inputs[i] == TG_NO_TENSOR ? NULL : &values[i];
        if (!arguments[i]) continue;
        describe_like(&values[i], value_at(inputs[i]));
        values[i].id = new_id(tgi_thread());
        inputs[count++] = inputs[i];
    }
    ON_EXIT(release_routine)
    struct routine *formula = trace_once(
        (struct step_function){call_formula, &self, step->count, step->result_count, step->who}, arguments);
    return formula ? evaluate(lowering, &formula->trace, inputs, results) : tg_error();
}

/* A body that took a memo no longer reads it once it is lowered too, but has an input for it. */
static tg_status stand_in_for_memos(const struct trace *trace, const struct step *loop, tg_tensor **inputs)
{
    for (int i = 0; i < loop->count; i++) {
        if (loop->in[i] == NO_TERM || inputs[i] != TG_NO_TENSOR) continue;
        const struct value *memo = value_in(trace, loop->in[i]);
        if (!(inputs[i] = tg_zeros(memo->dtype, memo->shape))) return tg_error();
    }
    return TG_OK;
}

static tg_status run_widened(const struct step *step, tg_tensor **inputs, tg_tensor **result)
{
    for (int i = 0; i < step->count; i++)
        if (inputs[i] != TG_NO_TENSOR && value_at(inputs[i])->dtype == TG_FLOAT32 &&
            !(inputs[i] = tg_cast(inputs[i], TG_FLOAT64)))
            return tg_error();
    return tgi_run_step(NULL, step, inputs, result, false) ? tg_error()
                                                           : status_of(*result = tg_cast(*result, TG_FLOAT32));
}

static tg_status lower_step(struct interpreter *interpreter, const struct step *traced, tg_tensor **inputs,
                            tg_tensor **results, UNUSED bool is_last_use)
{
    const struct lowering *lowering = (struct lowering *)interpreter;
    struct step step = *traced;
    if (step.has_live_attrs) step.attrs = lowering->live_attrs[step.traced];
    /* An activation's memo is its slope, and the only one that anything but a backward op reads. */
    bool has_slope = activation_of(step.op) && step.result_count > 1 && !results[1];
    if (!has_slope && step.op->memo && step.op->formula && step.result_count > 1)
        results[1] = TG_NO_TENSOR, step.result_count = 1;
    bool stays = is_view(&step) ||
                 (!has_slope && (activation_of(step.op) || lowering->keeps(interpreter->trace, &step)));
    if (is_loop(step.op) && stand_in_for_memos(interpreter->trace, &step, inputs)) return tg_error();
    if (!stays && is_loop(step.op)) return evaluate(lowering, &routine_in(&step)->trace, inputs + 1, results);
    if (stays && lowering->widens && lowering->widens(interpreter->trace, &step))
        return run_widened(&step, inputs, results);
    return stays || !step.op->formula ? tgi_run_step(interpreter, &step, inputs, results, false)
                                      : through_formula(lowering, &step, inputs, results);
}

static tg_status lower_all(tg_tensor *const *inputs, tg_tensor **outputs, void *context)
{
    struct lowering *self = context;
    return tgi_evaluate_trace(&self->interpreter, inputs, outputs, self->who);
}

static tg_status lower_routine(struct lowering *self, struct lowered *lowered)
{
    const struct trace *trace = self->interpreter.trace;
    self->widens = lowered->widens;
    GUARDED unseen = tgi_begin_unseen(tgi_thread());
    SCOPED const struct value **arguments =
        tgi_alloc((size_t)trace->input_count, sizeof(void *) + sizeof(struct value), self->who);
    if (!arguments) return TG_ERROR_MEMORY;
    struct value *values = (void *)(arguments + trace->input_count);
    for (int i = 0; i < trace->input_count; i++) {
        values[i] = *value_in(trace, trace->inputs[i]);
        values[i].id = new_id(unseen.thread), arguments[i] = &values[i];
    }
    if (!(lowered->routine = trace_once(
              (struct step_function){lower_all, self, trace->input_count, trace->output_count, self->who},
              arguments)))
        return tg_error();
    return tgi_copy_trace(&lowered->trace, &lowered->routine->trace, self->who);
}

tg_status tgi_lower_body(struct routine *body, step_filter *keeps, pass_set passes, struct lowered *lowered,
                         const char *who)
{
    if (lower_routine(&(struct lowering){{&body->trace, lower_step}, keeps, .who = who}, lowered))
        return tg_error();
    struct trace *trace = &lowered->trace;
    trace->is_body = true, trace->carry_count = body->trace.carry_count,
    trace->row_count = body->trace.row_count;
    return tgi_run_passes(trace, passes, who);
}

/* ---- A program. The inputs of the lowered trace are its first terms, in the order of the script's. ---- */

static tg_status settle_source(const struct source *source, struct lowered *lowered, int term, const char *who)
{
    struct term *input = &lowered->trace.terms[term];
    const struct slot *slot = live_slot(source->tensor);
    if (!source->is_local && !(slot && is_described_alike(&slot->value, &input->value)))
        return tg_fail(TG_ERROR_ARGUMENT, "%s: a tensor that the step reaches from outside, %s%s, has been %s",
                       who, tg_dtype_name(input->value.dtype), DIMS_TEXT(&input->value.shape),
                       slot ? "changed in its dtype or shape" : "disposed");
    if (source->is_written ||
        (lowered->changing && tgi_look_up(lowered->changing, (uintptr_t)source->tensor) >= 0)) {
        lowered->variables[term] = source->tensor;
    } else {
        input->origin = CONSTANT;
        input->value.data = source->is_local ? source->value.data : slot->value.data;
    }
    return TG_OK;
}

/* The trace cannot tell an argument from a tensor that it was as well. */
static tg_status list_arguments(const struct script *script, struct lowered *lowered, const char *who)
{
    const struct cue *entry = script->cues;
    if (!(lowered->arguments = store_array(&lowered->trace.storage, entry->count, sizeof(int), NULL, who)))
        return TG_ERROR_MEMORY;
    for (int i = 0; i < entry->count; i++) {
        struct cue_input input = entry->in[i];
        lowered->arguments[lowered->argument_count++] = input.term;
        if (input.term != NO_TERM && (!input.is_first || script->sources[input.source].is_named))
            return tg_fail(TG_ERROR_ARGUMENT,
                           "%s: input %d of the latest run was a variable, another input too, or a tensor that "
                           "'f' reaches from outside; run it with a tg_clone of that",
                           who, i);
    }
    return TG_OK;
}

tg_status tgi_lower(const struct script *script, step_filter *keeps, pass_set passes, struct lowered *lowered,
                    const char *who)
{
    if (!script->routine)
        return tg_fail(TG_ERROR_ARGUMENT, "%s: every run must simply call the function, because '%s' %s", who,
                       script->obstacle.who, script->obstacle.does);
    const struct trace *traced = &script->routine->trace;
    struct trace *trace = &lowered->trace;
    if (lower_routine(&(struct lowering){{traced, lower_step}, keeps, script->live_attrs, .who = who},
                      lowered) ||
        list_arguments(script, lowered, who) ||
        !(lowered->variables = store_array(&trace->storage, trace->term_count, sizeof(void *), NULL, who)))
        return tg_error();
    for (int i = 0, term = 0; i < script->source_count; i++) {
        const struct source *source = &script->sources[i];
        if (traced->terms[source->term].origin != INPUT) continue;
        if (!source->is_argument && settle_source(source, lowered, term, who)) return tg_error();
        term++;
    }
    for (const struct step *step = trace->steps; step < end_of_steps(trace); step++)
        for (int i = 0; i < written_count(step); i++)
            lowered->variables[step->out[i]] = lowered->variables[step->in[i]];
    return tgi_run_passes(trace, passes, who);
}

void tgi_free_lowered(struct lowered *lowered)
{
    tgi_free_trace(&lowered->trace);
    release_shared((struct shared *)lowered->routine);
}
