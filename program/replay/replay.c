/* One run of a plan. */
#include <time.h>

#include "program/replay/plan.h"
#include "runtime/platform/float_mode.h"
#include "runtime/tensors/slots.h"

static inline void bind_tensor(struct plan *plan, int term, const tg_tensor *x)
{
    struct term *terms = plan->trace.terms;
    const struct value *value = value_at(x);
    if (terms[term].home == IN_ARENA)
        memcpy(terms[term].value.data, value->data, bytes_of(value));
    else
        bind_elements(&plan->trace, term, value->data);
    for (int view = term; value->is_weak && view != NO_TERM; view = terms[view].next_view)
        terms[view].value.unrounded = value->unrounded;
}

void tgi_bind_tensor(struct plan *plan, int term, const tg_tensor *x) { bind_tensor(plan, term, x); }

tg_status tgi_bind_again(struct plan *plan, int step, const char *who)
{
    for (int index = 0; index < plan->trace.term_count; index++) {
        const struct term *term = &plan->trace.terms[index];
        if ((term->origin != INPUT && term->origin != OUTSIDE) || term->step > step || term->overwritten < step)
            continue;
        const tg_tensor *x = term->origin == INPUT ? plan->inputs[index] : term->tensor;
        if (!live_slot(x) || !is_described_alike(value_at(x), &term->value))
            return tg_fail(TG_ERROR_ARGUMENT, "%s: disposed or reshaped a tensor that the program reads", who);
        bind_tensor(plan, index, x);
    }
    return TG_OK;
}

static inline void bind_sources(struct plan *plan)
{
    for (int i = 0; i < plan->trace.input_count; i++)
        if (plan->trace.terms[i].origin == INPUT) bind_tensor(plan, i, plan->inputs[i]);
    for (struct source *source = plan->sources; source < plan->sources + plan->source_count; source++) {
        const tg_tensor *x = plan->trace.terms[source->term].tensor;
        bind_tensor(plan, source->term, x);
        if (!source->feeds_steady_steps) continue;
        /* The owner of a wrapped buffer can write to it unseen. */
        plan->has_steady_results &= source->id == value_at(x)->id && !value_at(x)->buffer->is_foreign;
        source->id = value_at(x)->id;
    }
}

static inline tg_tensor *new_output(struct plan *plan, int index, const char *who)
{
    struct thread *thread = plan->thread;
    int term = plan->trace.outputs[index];
    if (term == NO_TERM) return TG_NO_TENSOR;
    struct slot *slot = reserve_slot(thread, who);
    if (!slot) return NULL;
    slot->value = *value_in(&plan->trace, term);
    slot->value.id = new_id(thread);
    if (allocate_value(thread, &slot->value, who)) {
        give_back_slot(thread, slot);
        return NULL;
    }
    const struct term *root = root_of(&plan->trace, term);
    if (root->home == IN_OUTPUT && root->place == (size_t)index)
        bind_elements(&plan->trace, root->root, slot->value.data);
    return publish_slot(thread, slot);
}

static inline void finish_output(const struct plan *plan, int index)
{
    const struct value *from = value_in(&plan->trace, plan->trace.outputs[index]);
    struct value *to = from ? value_at(plan->outputs[index]) : NULL;
    if (!from || to->data == from->data) return;
    memcpy(to->data, from->data, bytes_of(to));
    if (from->is_weak) to->unrounded = from->unrounded;
}

static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

COLD static tg_status run_timed(struct plan *plan, const struct instruction *instruction)
{
    double start = seconds_now();
    tg_status status = instruction->run(instruction->call);
    plan->seconds[instruction->step] += seconds_now() - start;
    return status;
}

static inline tg_status run_instructions(struct plan *plan, int first, int end, bool is_timed)
{
    for (const struct instruction *next = plan->instructions + first, *stop = plan->instructions + end;
         next < stop; next++)
        if (is_timed ? run_timed(plan, next) : next->run(next->call)) return tg_error();
    return TG_OK;
}

static inline tg_status run_all(struct plan *plan, bool is_timed)
{
    struct heap *heap = plan->thread->heap;
    struct host_floats host = hide_exceptions();
    heap->stash = &plan->scratch;
    if (!plan->has_steady_results)
        plan->has_steady_results = run_instructions(plan, 0, plan->steady_count, is_timed) == TG_OK;
    tg_status status = plan->has_steady_results
                           ? run_instructions(plan, plan->steady_count, plan->instruction_count, is_timed)
                           : tg_error();
    heap->stash = NULL;
    restore_floats(host);
    return status;
}

/* The outputs are made first, so that a lack of memory for them changes nothing. */
tg_status tgi_replay(struct plan *plan, tg_tensor *const *inputs, tg_tensor **outputs, bool is_timed,
                     const char *who)
{
    struct thread *thread = tgi_thread();
    for (int i = 0; plan->thread != thread && i < plan->instruction_count; i++)
        plan->instructions[i].call->thread = thread;
    plan->thread = thread;
    plan->inputs = inputs;
    bind_sources(plan);

    int count = plan->trace.output_count, made = 0;
    while (made < count && (plan->outputs[made] = new_output(plan, made, who))) made++;
    if (made < count || run_all(plan, is_timed)) {
        while (made > 0) tgi_dispose(thread, plan->outputs[--made]);
        return tg_error();
    }
    for (int i = 0; i < count; i++) finish_output(plan, i);
    for (int i = 0; i < count; i++) outputs[i] = plan->outputs[i];
    return TG_OK;
}
