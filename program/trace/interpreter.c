#include "program/trace/interpreter.h"

#include "ops/attrs.h"

tg_status tgi_run_step(UNUSED struct interpreter *interpreter, const struct step *step, tg_tensor **inputs,
                       tg_tensor **results, bool is_last_use)
{
    const struct op *op = step->op;
    union any_attrs room; /* for the shape rule to complete again */
    SCOPED void *large = op->attrs_size > sizeof room ? tgi_alloc(1, op->attrs_size, step->who) : NULL;
    if (op->attrs_size > sizeof room && !large) return TG_ERROR_MEMORY;
    void *attrs = memcpy(large ? large : &room, step->attrs, op->attrs_size);
    if (written_count(step)) return tgi_act(op, step->who, inputs, step->count, attrs, step->result_count);

    int count = op->memo && step->result_count > 1 && results[1] == TG_NO_TENSOR ? 1 : step->result_count;
    if (count == 1 && !*results && is_last_use && (op->traits & WORKS_IN_PLACE))
        return status_of(*results = tgi_run_in_place(op, inputs, step->count, attrs));
    return tgi_run_all(op, inputs, step->count, attrs, results, count);
}

tg_status tgi_run_formula_of(const struct trace *trace, const struct step *step, tg_tensor *const *inputs,
                             tg_tensor **results)
{
    SCOPED struct value *out =
        tgi_alloc((size_t)step->count + (size_t)step->result_count, sizeof *out + sizeof(void *), step->who);
    if (!out) return TG_ERROR_MEMORY;
    const struct value **in = (void *)(out + step->result_count);
    struct call call = tgi_call_of(step, &trace->terms->value, sizeof *trace->terms, in, out);
    for (int i = 0; i < step->count; i++) in[i] = inputs[i] == TG_NO_TENSOR ? NULL : value_at(inputs[i]);
    union any_attrs attrs;
    call.inputs = inputs, call.attrs = memcpy(&attrs, step->attrs, step->op->attrs_size);
    if (step->op->memo && step->result_count > 1 && !is_pointwise(step->op)) results[1] = TG_NO_TENSOR;
    if (step->result_count > 1 && !(step->op->memo && results[1] == TG_NO_TENSOR)) call.results = results;
    return status_of(*results = tgi_run_formula(&call, step->op->formula));
}

tg_status tgi_begin_interpreting(struct interpreter *interpreter, tg_tensor *const *inputs, const char *who)
{
    const struct trace *trace = interpreter->trace;
    tg_tensor **tensors = interpreter->tensors = tgi_alloc((size_t)trace->term_count, sizeof(void *), who);
    if (!tensors) return TG_ERROR_MEMORY;
    for (int i = 0; i < trace->term_count; i++) {
        tensors[i] = trace->terms[i].origin == CONSTANT ? tgi_tensor_of(tgi_thread(), value_in(trace, i), who)
                                                        : TG_NO_TENSOR;
        if (!tensors[i]) return TG_ERROR_MEMORY;
    }
    for (int i = 0; inputs && i < trace->input_count; i++) tensors[trace->inputs[i]] = inputs[i];
    return TG_OK;
}

/* NO_STEP for a term that nothing reads. */
static void find_last_uses(const struct trace *trace, int *last_uses)
{
    for (int term = 0; term < trace->term_count; term++) last_uses[term] = NO_STEP;
    for (int index = 0; index < trace->step_count; index++) {
        const struct step *step = &trace->steps[index];
        for (int i = written_count(step); i < step->count; i++)
            if (step->in[i] != NO_TERM) last_uses[step->in[i]] = index;
    }
    for (int i = 0; i < trace->output_count; i++)
        if (trace->outputs[i] != NO_TERM) last_uses[trace->outputs[i]] = NEVER;
}

static inline bool ends_at(const struct interpreter *interpreter, int term, const int *last_uses, int index)
{
    return term != NO_TERM && !interpreter->keeps_all && interpreter->trace->terms[term].origin == COMPUTED &&
           last_uses[term] <= index;
}

/* A tensor that is about to be written passes to the term for its new value. The old term keeps the old value,
 * if a later step reads that. */
static tg_status pass_on_written(struct interpreter *interpreter, const struct step *step, int index,
                                 const int *last_uses)
{
    tg_tensor **tensors = interpreter->tensors;
    for (int i = 0; i < step->result_count; i++) {
        tg_tensor **old = &tensors[step->in[i]];
        tensors[step->out[i]] = *old;
        if (last_uses[step->in[i]] > index && !(*old = share_tensor(tgi_thread(), *old, step->who)))
            return tg_error();
    }
    return TG_OK;
}

static tg_status interpret_step(struct interpreter *interpreter, int index, const int *last_uses,
                                tg_tensor **inputs)
{
    struct thread *thread = tgi_thread();
    const struct step *step = &interpreter->trace->steps[index];
    tg_tensor **tensors = interpreter->tensors, **results = inputs + step->count;
    for (int i = 0; i < step->count; i++)
        inputs[i] = step->in[i] == NO_TERM ? TG_NO_TENSOR : tensors[step->in[i]];
    for (int i = 0; i < step->result_count; i++) {
        bool is_idle_memo = i > 0 && step->op->memo && step->out[i] != NO_TERM &&
                            ends_at(interpreter, step->out[i], last_uses, index);
        results[i] = step->out[i] == NO_TERM || is_idle_memo || written_count(step) ? TG_NO_TENSOR : NULL;
    }
    if (written_count(step) && pass_on_written(interpreter, step, index, last_uses)) return tg_error();

    GUARDED formula = tgi_begin_formula(step->who);
    set_pauses(thread, thread->tape.pauses + step->is_paused);
    if (interpreter->run(interpreter, step, inputs, results,
                         step->count > 0 && ends_at(interpreter, *step->in, last_uses, index)))
        return tg_error();
    set_pauses(thread, formula.pauses);
    if (tgi_end_formula(formula, results, step->result_count)) return tg_error();

    for (int i = 0; i < step->result_count; i++)
        if (results[i] != TG_NO_TENSOR) tensors[step->out[i]] = results[i];
    for (int i = 0; i < step->count + step->result_count; i++) {
        int term = i < step->count ? step->in[i] : step->out[i - step->count];
        bool is_passed_on =
            i < step->count && term != NO_TERM && contains(results, step->result_count, tensors[term]);
        if (!is_passed_on && i >= written_count(step) && ends_at(interpreter, term, last_uses, index))
            tgi_dispose(thread, tensors[term]);
    }
    return TG_OK;
}

tg_status tgi_interpret(struct interpreter *interpreter, const char *who)
{
    const struct trace *trace = interpreter->trace;
    SCOPED int *last_uses = tgi_alloc((size_t)trace->term_count, sizeof(int), who);
    SCOPED tg_tensor **lists =
        last_uses ? tgi_alloc((size_t)tgi_widest_step(trace), 2 * sizeof(void *), who) : NULL;
    if (!lists) return TG_ERROR_MEMORY;
    find_last_uses(trace, last_uses);
    for (int index = 0; index < trace->step_count; index++)
        if (interpret_step(interpreter, index, last_uses, lists)) return tg_error();
    return TG_OK;
}

tg_status tgi_evaluate_trace(struct interpreter *interpreter, tg_tensor *const *inputs, tg_tensor **outputs,
                             const char *who)
{
    const struct trace *trace = interpreter->trace;
    GUARDED scope = begin_guard(tgi_thread());
    tg_status status = tgi_begin_interpreting(interpreter, inputs, who);
    SCOPED tg_tensor **tensors = interpreter->tensors;
    if (status || tgi_interpret(interpreter, who)) return tgi_clear_results(outputs, trace->output_count);
    for (int i = 0; i < trace->output_count; i++) {
        tg_tensor *x = trace->outputs[i] == NO_TERM ? TG_NO_TENSOR : tensors[trace->outputs[i]];
        if (!(outputs[i] = x == TG_NO_TENSOR ? x : tg_clone(x)))
            return tgi_clear_results(outputs, trace->output_count);
    }
    return tgi_end_formula(scope, outputs, trace->output_count);
}
