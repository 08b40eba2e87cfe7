/* Making a run's instructions. Their calls point at the run's values, so only where the elements of inputs and
 * outputs are has to be set each time. */

#include "ops/matmul/joined.h"
#include "program/loops/form.h"
#include "program/replay/plan.h"
#include "runtime/os/clock.h"

static inline const struct step *step_of(const struct instruction *instruction)
{
    return &instruction->run->plan->trace.steps[instruction->step];
}

/* Gives the tensor that a step is about to update in place a buffer that nothing else has. */
static tg_status claim_tensor(const struct call *call)
{
    const struct instruction *instruction = (const void *)call;
    const struct run *run = instruction->run;
    int result = *step_of(instruction)->out, old = (int)run->plan->trace.terms[result].place;
    struct value *value = value_at(run->tensors[old]);
    if (prepare_write(call->thread, value, call->who)) return tg_error();
    bind_elements(run, old, value->data);
    bind_elements(run, result, value->data);
    return TG_OK;
}

static tg_status stay_in_place(const struct call *call)
{
    const struct instruction *instruction = (const void *)call;
    bind_elements(instruction->run, *step_of(instruction)->out, call->in[0]->data);
    return TG_OK;
}

HOT static tg_status change_state(const struct call *call)
{
    const struct instruction *instruction = (const void *)call;
    const struct run *run = instruction->run;
    const struct step *step = step_of(instruction);
    tg_tensor **inputs = instruction->written, **tensors = run->tensors;
    const int count = written_count(step), *in = step->in, *out = step->out;
    for (int i = 0; i < count; i++) inputs[i] = tensors[out[i]] = tensors[in[i]];
    struct heap *heap = call->thread->heap;
    struct block **stash = heap->stash;
    heap->stash = NULL; /* what it allocates may outlast the plan */
    tg_status status = call->op->kernel(call);
    heap->stash = stash;
    for (int i = 0; status == TG_OK && i < count; i++) bind_input(run, out[i], value_at(inputs[i]));
    return status;
}

typedef tg_status call_function(const struct call *call);

static call_function *kernel_of(const struct op *op, bool has_work)
{
    if (op == &tgi_nest_op) return tgi_run_nest;
    return changes_state(op) ? change_state : has_work ? op->kernel : NULL;
}

static tg_status add_instructions(struct run *run, int index, struct value *out, void *const *live_attrs)
{
    const struct trace *trace = &run->plan->trace;
    const struct step *step = &trace->steps[index];
    const struct value **in =
        store_array(&run->storage, step->count + written_count(step), sizeof(void *), NULL, step->who);
    if (!in) return TG_ERROR_MEMORY;
    bool has_work = routine_in(step) != NULL;
    for (int i = 0; i < step->count; i++)
        in[i] = step->in[i] == NO_TERM ? NULL : run->bindings[step->in[i]].value;
    for (int i = 0; i < step->result_count; i++) has_work |= out[i].size > 0;
    struct call call = {step->op,
                        step->who,
                        NULL,
                        (void *)(in + step->count),
                        in,
                        step->count,
                        live_attrs && step->has_live_attrs ? live_attrs[step->traced] : step->attrs,
                        out,
                        step->result_count,
                        .view_start = NOT_A_VIEW};
    bool is_in_input =
        step->result_count > 0 && *step->out != NO_TERM && trace->terms[*step->out].home == IN_INPUT;
    call_function *functions[] = {step->op->check,
                                  !is_in_input     ? NULL
                                  : trace->is_body ? stay_in_place
                                                   : claim_tensor,
                                  kernel_of(step->op, has_work)};
    struct ready_product ready;
    if (!step->has_live_attrs && tgi_make_product_ready(&call, &ready)) {
        if (!(call.attrs = tgi_store(&run->storage, sizeof ready, &ready, step->who))) return TG_ERROR_MEMORY;
        functions[COUNT(functions) - 1] = tgi_run_ready_product;
    }
    for (int i = 0; i < COUNT(functions); i++)
        if (functions[i])
            run->instructions[run->count++] =
                (struct instruction){call, functions[i], run, index, (void *)(in + step->count)};
    return TG_OK;
}

/* Returns room for its values; or NULL. */
static struct value *make_lists(struct run *run, const char *who)
{
    const struct trace *trace = &run->plan->trace;
    int value_count = 0, most_instructions = 0;
    for (int i = 0; i < trace->term_count; i++)
        value_count += trace->terms[i].origin == INPUT || trace->terms[i].origin == CONSTANT;
    for (const struct step *step = trace->steps; step < end_of_steps(trace); step++) {
        value_count += step->result_count;
        most_instructions +=
            !is_view(step) + (step->op->check != NULL) + (is_view(step) ? 0 : can_overwrite(trace, step));
    }
    struct storage *storage = &run->storage;
    struct value *next = store_array(storage, value_count, sizeof *next, NULL, who);
    if (!next || !(run->bindings = store_array(storage, trace->term_count, sizeof *run->bindings, NULL, who)) ||
        !(run->tensors =
              store_array(storage, trace->changes_state ? trace->term_count : 0, sizeof(void *), NULL, who)) ||
        !(run->instructions = store_array(storage, most_instructions, sizeof *run->instructions, NULL, who)))
        return NULL;
    return next;
}

/* The results of a step lie side by side, as a call has them. */
static tg_status fill_run(struct run *run, void *const *live_attrs, const char *who)
{
    const struct trace *trace = &run->plan->trace;
    struct value *next = make_lists(run, who);
    if (!next) return TG_ERROR_MEMORY;
    for (int i = 0; i < trace->term_count; i++) {
        const struct term *term = &trace->terms[i];
        run->bindings[i] = (struct binding){NULL, term->offset, term->next_view,
                                            term->origin != COMPUTED && term->home == IN_ARENA};
        if (term->origin == INPUT || term->origin == CONSTANT) *(run->bindings[i].value = next++) = term->value;
    }
    for (int index = 0; index < trace->step_count; next += trace->steps[index++].result_count) {
        const struct step *step = &trace->steps[index];
        for (int i = 0; i < step->result_count; i++)
            if (step->out[i] != NO_TERM)
                *(run->bindings[step->out[i]].value = &next[i]) = *value_in(trace, step->out[i]);
        if (!is_view(step) && add_instructions(run, index, next, live_attrs)) return TG_ERROR_MEMORY;
        if (step->is_steady) run->steady_count = run->count;
    }
    for (int i = 0; i < trace->term_count; i++)
        if (trace->terms[i].origin == CONSTANT) bind_elements(run, i, value_in(trace, i)->data);
    return TG_OK;
}

struct run *tgi_new_run(const struct plan *plan, void *const *live_attrs, const char *who)
{
    struct run *run = tgi_alloc(1, sizeof *run, who);
    if (!run) return NULL;
    *run = (struct run){plan};
    if (fill_run(run, live_attrs, who) == TG_OK) return run;
    tgi_free_run(run);
    return NULL;
}

void tgi_free_run(struct run *run)
{
    if (!run) return;
    tgi_free_storage(&run->storage);
    tgi_free(run);
}

struct run *tgi_borrow_run(struct plan *plan, const char *who)
{
    struct run *run = NULL;
    for (int i = 0; !run && i < COUNT(plan->spares); i++) run = atomic_exchange(&plan->spares[i], NULL);
    if (!run && (run = tgi_new_run(plan, NULL, who))) tgi_stop_counting(&run->storage);
    return run;
}

void tgi_return_run(struct plan *plan, struct run *run)
{
    for (int i = 0; run && i < COUNT(plan->spares); i++) run = atomic_exchange(&plan->spares[i], run);
    tgi_free_run(run);
}

void tgi_move_run(struct run *run, char *arena, struct thread *thread)
{
    const struct trace *trace = &run->plan->trace;
    for (int i = 0; run->arena != arena && i < trace->term_count; i++)
        if (trace->terms[i].home == IN_ARENA) bind_elements(run, i, arena + trace->terms[i].place);
    for (int i = 0; run->thread != thread && i < run->count; i++) run->instructions[i].call.thread = thread;
    run->arena = arena, run->thread = thread;
}

tg_status tgi_run_timed(const struct run *run, int first, int end)
{
    for (const struct instruction *next = run->instructions + first; next < run->instructions + end; next++) {
        double start = tgi_seconds();
        if (next->function(&next->call)) return tg_error();
        run->seconds[next->step] += tgi_seconds() - start;
    }
    return TG_OK;
}
