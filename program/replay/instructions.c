/* Making a plan's instructions. Their calls point at the terms' values, so a run only has to set where the
 * elements of inputs, outputs and tensors from outside are. */
#include "program/replay/plan.h"

static inline void *room_in(struct plan *plan, int count, size_t size, const char *who)
{
    return tgi_trace_alloc(&plan->trace, (size_t)count * size, NULL, who);
}

static struct value **values_of(struct plan *plan, const int *terms, int count, const char *who)
{
    struct value **values = room_in(plan, count, sizeof(void *), who);
    for (int i = 0; values && i < count; i++) values[i] = value_in(&plan->trace, terms[i]);
    return values;
}

static inline struct memo *memo_in(const struct trace *trace, int term)
{
    return term == NO_TERM ? NULL : &trace->terms[term].memo;
}

/* Room that starts with the step's call, in a new instruction. */
static void *add_instruction(struct plan *plan, int index, tg_status (*run)(const struct call *), size_t size)
{
    const struct step *step = &plan->trace.steps[index];
    struct call *call = room_in(plan, 1, size, step->who);
    struct value **in = call ? values_of(plan, step->in, step->count, step->who) : NULL;
    if (!in) return NULL;
    *call = (struct call){step->op,
                          step->who,
                          .in = (void *)in,
                          .count = step->count,
                          .attrs = step->attrs,
                          .view_start = NOT_A_VIEW};
    plan->instructions[plan->instruction_count++] = (struct instruction){run, call, index};
    return call;
}

/* ---- Kernels ---- */

struct kernel_call {
    struct call call;
    struct memo *memo;
};

static tg_status add_kernel(struct plan *plan, int index, tg_status (*run)(const struct call *))
{
    const struct step *step = &plan->trace.steps[index];
    struct kernel_call *kernel = add_instruction(plan, index, run, sizeof *kernel);
    if (!kernel) return TG_ERROR_MEMORY;
    kernel->call.out = value_in(&plan->trace, *step->out);
    if ((kernel->memo = memo_in(&plan->trace, step->out[1]))) kernel->call.memo = &kernel->memo;
    return TG_OK;
}

/* ---- Gradient kernels ---- */

struct gradient_call {
    struct call call;
    struct node node;
    struct memo *memo;
    struct value **dx;
    bool wanted[MOST_INPUTS];
    struct value in[];
};

static tg_status run_gradient(const struct call *call)
{
    const struct gradient_call *gradient = (const void *)call;
    struct value *in = call->out;
    void *dx[MOST_INPUTS];
    for (int i = 0; i < gradient->node.count; i++) {
        if (call->in[i]) in[i].data = call->in[i]->data;
        dx[i] = gradient->dx[i] ? gradient->dx[i]->data : NULL;
    }
    return call->op->gradient_kernel(&gradient->node, call->in[call->count - 1], dx);
}

static tg_status add_gradient(struct plan *plan, int index)
{
    const struct step *step = &plan->trace.steps[index];
    int count = step->out_count;
    struct gradient_call *gradient =
        add_instruction(plan, index, run_gradient, sizeof *gradient + (size_t)count * sizeof(struct value));
    if (!gradient || !(gradient->dx = values_of(plan, step->out, count, step->who))) return TG_ERROR_MEMORY;
    for (int i = 0; i < count; i++) {
        if (gradient->call.in[i]) gradient->in[i] = *gradient->call.in[i];
        gradient->wanted[i] = gradient->dx[i] != NULL;
    }
    gradient->call.out = gradient->in;
    gradient->memo = memo_in(&plan->trace, step->in[count + 1]);
    gradient->node = (struct node){step->op,
                                   step->who,
                                   step->attrs,
                                   count,
                                   gradient->in,
                                   gradient->call.in[count],
                                   .wanted = gradient->wanted,
                                   .memo = &gradient->memo};
    return TG_OK;
}

/* ---- Actions ---- */

struct action_call {
    struct call call;
    struct action action;
    struct plan *plan;
    int step;
};

static tg_status run_action(const struct call *call)
{
    const struct action_call *self = (const void *)call;
    struct plan *plan = self->plan;
    const struct step *step = &plan->trace.steps[self->step];
    struct heap *heap = call->thread->heap;
    heap->stash = NULL; /* what an action allocates may outlast the plan */
    tg_status status = step->action->run(&self->action);
    heap->stash = &plan->scratch;
    if (status) return status;
    for (const int *term = step->out + step->out_count; term < step->out + result_count(step); term++)
        if (plan->trace.terms[*term].last_use != NO_STEP)
            tgi_bind_tensor(plan, *term, plan->trace.terms[*term].tensor);
    return step->action->calls_user ? tgi_bind_again(plan, self->step, call->who) : TG_OK;
}

static tg_status add_action(struct plan *plan, int index)
{
    const struct step *step = &plan->trace.steps[index];
    struct action_call *self = add_instruction(plan, index, run_action, sizeof *self);
    struct value **out = self ? values_of(plan, step->out, step->out_count, step->who) : NULL;
    if (!out) return TG_ERROR_MEMORY;
    self->action = (struct action){step->action,  step->who,   step->attrs, step->attrs_size,
                                   self->call.in, step->count, out,         step->out_count};
    self->plan = plan;
    self->step = index;
    return TG_OK;
}

/* ---- The whole ---- */

static tg_status add_step(struct plan *plan, int index)
{
    const struct step *step = &plan->trace.steps[index];
    if (step->chain_end) return tgi_prepare_chain(plan, index, &plan->instructions[plan->instruction_count++]);
    if (step->kind == ACTION_STEP) return add_action(plan, index);
    if (step->kind == GRADIENT_STEP) return add_gradient(plan, index);
    if (step->kind == VIEW_STEP) return TG_OK;
    if (step->op->check && add_kernel(plan, index, step->op->check)) return TG_ERROR_MEMORY;
    return value_in(&plan->trace, *step->out)->size ? add_kernel(plan, index, step->op->kernel) : TG_OK;
}

static tg_status add_instructions(struct plan *plan, const char *who)
{
    const struct trace *trace = &plan->trace;
    if (!(plan->instructions = room_in(plan, trace->step_count, 2 * sizeof *plan->instructions, who)) ||
        !(plan->seconds = room_in(plan, trace->step_count, sizeof *plan->seconds, who)) ||
        !(plan->outputs = room_in(plan, trace->output_count, sizeof(void *), who)))
        return TG_ERROR_MEMORY;
    for (int index = 0; index < trace->step_count; index++) {
        if (add_step(plan, index)) return TG_ERROR_MEMORY;
        if (trace->steps[index].is_steady) plan->steady_count = plan->instruction_count;
        if (trace->steps[index].chain_end) index = trace->steps[index].chain_end;
    }
    return TG_OK;
}

/* A constant keeps its own buffer, which the trace releases. */
static void bind_what_stays(struct plan *plan)
{
    for (int index = 0; index < plan->trace.term_count; index++) {
        struct term *term = &plan->trace.terms[index];
        if (term->origin == UNKNOWN) continue;
        term->value.id = BORROWED_ID;
        if (term->origin != CONSTANT) term->value.buffer = plan->arena.buffer;
        if (term->origin == CONSTANT) bind_elements(&plan->trace, index, term->value.data);
        if (term->home == IN_ARENA) bind_elements(&plan->trace, index, (char *)plan->arena.data + term->place);
    }
}

static tg_status find_sources(struct plan *plan, const char *who)
{
    struct trace *trace = &plan->trace;
    bool *feeds = tgi_alloc((size_t)trace->term_count, sizeof(bool), who);
    if (!feeds) return TG_ERROR_MEMORY;
    memset(feeds, 0, (size_t)trace->term_count * sizeof(bool));
    for (const struct step *step = trace->steps; step < trace->steps + trace->step_count && step->is_steady;
         step++)
        for (int i = 0; step->kind == KERNEL_STEP && i < step->count; i++)
            if (step->in[i] != NO_TERM) feeds[trace->terms[step->in[i]].root] = true;
    int count = 0;
    for (int term = 0; term < trace->term_count; term++) count += trace->terms[term].origin == OUTSIDE;
    plan->sources = room_in(plan, count, sizeof *plan->sources, who);
    for (int term = 0; plan->sources && term < trace->term_count; term++)
        if (trace->terms[term].origin == OUTSIDE && trace->terms[term].step == NO_STEP)
            plan->sources[plan->source_count++] =
                (struct source){term, feeds[term], slot_at(trace->terms[term].tensor)->is_variable};
    tgi_free(feeds);
    return status_of(plan->sources);
}

/* Sets the captured steps aside, and leaves the passes lists of their own. A view needs only its first input.
 */
static tg_status keep_captured(struct plan *plan, const char *who)
{
    struct trace *trace = &plan->trace, *captured = &plan->captured;
    *captured = (struct trace){.step_count = trace->step_count, .output_count = trace->output_count};
    if (!(captured->steps =
              tgi_trace_alloc(trace, (size_t)trace->step_count * sizeof(struct step), trace->steps, who)) ||
        !(captured->outputs =
              tgi_trace_alloc(trace, (size_t)trace->output_count * sizeof(int), trace->outputs, who)))
        return TG_ERROR_MEMORY;
    for (struct step *step = trace->steps; step < trace->steps + trace->step_count; step++) {
        if (!(step->in = tgi_trace_alloc(trace, (size_t)(step->count + result_count(step)) * sizeof(int),
                                         step->in, who)))
            return TG_ERROR_MEMORY;
        step->out = step->in + step->count;
        if (step->kind == VIEW_STEP) step->count = 1;
    }
    return TG_OK;
}

tg_status tgi_finish_plan(struct plan *plan, pass_set passes, const char *who)
{
    size_t bytes = 0;
    if (keep_captured(plan, who) || tgi_run_passes(&plan->trace, passes, &bytes, who)) return tg_error();
    plan->captured.terms = plan->trace.terms;
    plan->arena = (struct value){.size = (int64_t)bytes, .dtype = TG_UINT8};
    if (allocate_value(tgi_thread(), &plan->arena, who)) return TG_ERROR_MEMORY;
    bind_what_stays(plan);
    return find_sources(plan, who) ? TG_ERROR_MEMORY : add_instructions(plan, who);
}

void tgi_free_plan(struct plan *plan)
{
    if (!plan) return;
    for (struct block *block = plan->scratch, *next = NULL; block; block = next) {
        next = block->next;
        tgi_free(payload_of(block));
    }
    release_value(tgi_thread(), &plan->arena);
    tgi_free_trace(&plan->trace);
    tgi_free(plan->assumptions);
    tgi_free(plan);
}
