/* A plan is a routine's trace after the passes, and never changes. A run of it has a ready call for each
 * kernel, over values of its own, so plans nest and several threads can run one. */
#ifndef TAPEGRAD_PROGRAM_REPLAY_PLAN_H
#define TAPEGRAD_PROGRAM_REPLAY_PLAN_H

#include "program/native/native.h"
#include "program/passes/passes.h"

struct plan {
    struct shared shared;
    struct trace trace;
    struct native *native; /* all of a nest or a loop as machine code; or NULL */
    size_t arena_bytes;
    size_t bytes;                  /* of itself, its routine, and those that it runs */
    struct run *_Atomic spares[2]; /* for a loop or a nest, which has nowhere else to keep them */
};

/* The routine's, which lasts as long as that does. NULL on failure. */
struct plan *tgi_plan_of(struct routine *routine, const char *who);

/* Which passes the plans that are made from now on get. For tests. */
INTERNAL pass_set tgi_passes;

struct instruction {
    struct call call; /* first, so that its function can find the rest */
    tg_status (*function)(const struct call *call);
    struct run *run;
    int step;
    tg_tensor **written; /* the call's inputs, if it writes them */
};

/* Where a term's value is, and the next that shares its elements. */
struct binding {
    struct value *value;
    size_t offset;
    int next_view;
    bool is_copied; /* to the arena, since its tensor is written while it is still needed */
};

struct run {
    const struct plan *plan;
    struct binding *bindings; /* for each term */
    tg_tensor **tensors;      /* likewise: the one that an input is, if a step writes it */
    struct instruction *instructions;
    int steady_count, count;
    char *arena;
    struct thread *thread;
    double *seconds; /* for each step, while it is timed */
    struct storage storage;
};

/* live_attrs has the attributes for each traced step whose own are live. NULL on failure. */
struct run *tgi_new_run(const struct plan *plan, void *const *live_attrs, const char *who);
void tgi_free_run(struct run *run);

/* A run with no live attributes, which goes back among the plan's spares. */
struct run *tgi_borrow_run(struct plan *plan, const char *who);
void tgi_return_run(struct plan *plan, struct run *run);

/* What a run calls for a tgi_nest_op. */
tg_status tgi_run_nest(const struct call *call);

void tgi_move_run(struct run *run, char *arena, struct thread *thread);

/* Gives a run its arena and its thread. */
static inline void place_run(struct run *run, char *arena, struct thread *thread)
{
    if (run->arena != arena || run->thread != thread) tgi_move_run(run, arena, thread);
}

/* Points a root and its views at the elements. */
static inline void bind_elements(const struct run *run, int root, void *data)
{
    const struct binding *all = run->bindings;
    all[root].value->data = data;
    for (int view = all[root].next_view; view != NO_TERM; view = all[view].next_view)
        all[view].value->data = (char *)data + all[view].offset;
}

static inline void bind_input(const struct run *run, int term, const struct value *value)
{
    if (run->bindings[term].is_copied)
        memcpy(run->bindings[term].value->data, value->data, storage_of(value));
    else
        bind_elements(run, term, value->data);
}

static inline void *elements_in(const struct run *run, int term) { return run->bindings[term].value->data; }

/* Has the step that makes an output write it there, if it can; and those whose results that changes in place.
 */
static inline void aim_output(const struct run *run, int index, void *data)
{
    const struct trace *trace = &run->plan->trace;
    for (int term = trace->outputs[index]; term != NO_TERM;) {
        const struct term *root = root_of(trace, term);
        if (root->home != IN_OUTPUT || root->place != (size_t)index) return;
        bind_elements(run, root->root, data);
        const struct step *step = &trace->steps[root->step];
        term = step->op->traits & WORKS_IN_PLACE ? *step->in : NO_TERM;
    }
}

COLD tg_status tgi_run_timed(const struct run *run, int first, int end);

/* The caller hides floating-point exceptions. */
static inline tg_status run_instructions(const struct run *run, int first, int end)
{
    if (run->seconds) return tgi_run_timed(run, first, end);
    for (const struct instruction *next = run->instructions + first, *stop = run->instructions + end;
         next < stop; next++)
        if (RARELY(next->function(&next->call))) return tg_error();
    return TG_OK;
}

#endif
