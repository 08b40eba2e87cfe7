#include "program/trace/interpreter.h"

#include "runtime/tensors/scope.h"

tg_tensor *tgi_run_step(struct interpreter *interpreter, const struct step *step, tg_tensor **inputs,
                        bool is_last_use)
{
    (void)interpreter;
    if (!step->is_in_place || !is_last_use) return tgi_run(step->op, inputs, step->count, step->attrs);
    return tgi_run_in_place(step->op, inputs, step->count, step->attrs);
}

/* Also gives the largest number of inputs. What is not the interpreter's to dispose is never used last. */
static int find_last_uses(const struct trace *trace, int *last_uses)
{
    int widest = 0;
    for (int term = 0; term < trace->term_count; term++) last_uses[term] = NEVER;
    for (int index = 0; index < trace->step_count; index++) {
        const struct step *step = &trace->steps[index];
        last_uses[*step->out] = index;
        for (int i = 0; i < step->count; i++)
            if (step->in[i] != NO_TERM && last_uses[step->in[i]] != NEVER) last_uses[step->in[i]] = index;
        if (step->count > widest) widest = step->count;
    }
    for (int i = 0; i < trace->output_count; i++)
        if (trace->outputs[i] != NO_TERM) last_uses[trace->outputs[i]] = NEVER;
    return widest;
}

static tg_status interpret_step(struct interpreter *interpreter, int index, const int *last_uses,
                                tg_tensor **inputs)
{
    struct thread *thread = tgi_thread();
    const struct step *step = &interpreter->trace->steps[index];
    tg_tensor **tensors = interpreter->tensors;
    for (int i = 0; i < step->count; i++)
        inputs[i] = step->in[i] == NO_TERM ? TG_NO_TENSOR : tensors[step->in[i]];

    set_pauses(thread, thread->tape.pauses + step->is_paused);
    struct formula formula = tgi_begin_formula(step->who);
    tg_tensor *result = interpreter->run(interpreter, step, inputs, last_uses[*step->in] == index);
    tgi_end_formula(formula, &result, 1);
    set_pauses(thread, thread->tape.pauses - step->is_paused);

    tensors[*step->out] = result;
    for (int i = 0; i < step->count; i++)
        if (step->in[i] != NO_TERM && last_uses[step->in[i]] == index && tensors[step->in[i]] != result)
            tgi_dispose(thread, tensors[step->in[i]]);
    if (result && last_uses[*step->out] == index) tgi_dispose(thread, result);
    return status_of(result);
}

tg_status tgi_interpret(struct interpreter *interpreter, const char *who)
{
    const struct trace *trace = interpreter->trace;
    int *last_uses = tgi_alloc((size_t)trace->term_count, sizeof(int), who);
    tg_tensor **inputs =
        last_uses ? tgi_alloc((size_t)find_last_uses(trace, last_uses), sizeof(void *), who) : NULL;
    tg_status status = status_of(inputs);
    for (int index = 0; inputs && status == TG_OK && index < trace->step_count; index++)
        status = interpret_step(interpreter, index, last_uses, inputs);
    tgi_free(inputs);
    tgi_free(last_uses);
    return status;
}
