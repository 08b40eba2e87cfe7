/* A plan: a trace after the passes, with a ready call for each kernel. */
#ifndef TAPEGRAD_PROGRAM_REPLAY_PLAN_H
#define TAPEGRAD_PROGRAM_REPLAY_PLAN_H

#include "program/passes/passes.h"

struct instruction {
    tg_status (*run)(const struct call *call);
    struct call *call; /* the first member of whatever else it needs */
    int step;
};

/* A tensor from outside, as a run finds it. */
struct source {
    int term;
    bool feeds_steady_steps, is_variable;
    uint64_t id; /* of the value that those last saw */
};

/* What a plan asks of an input, beside its dtype and shape. */
struct input_key {
    tg_tensor *only; /* a variable or TG_NO_TENSOR, which stand for themselves; else NULL */
    int first;       /* of the inputs that are this tensor */
};

struct plan {
    struct trace trace;
    struct trace captured; /* the steps and outputs before the passes, over the same terms; owns nothing */
    const char *obstacle;  /* why every run must call f; or NULL */

    /* When it serves: */
    struct input_key *keys;
    struct assumption *assumptions;
    size_t assumption_count, assumption_capacity;
    int target;

    struct value arena;
    struct block *scratch; /* see heap->stash */
    struct instruction *instructions;
    int instruction_count, steady_count;
    struct source *sources;
    int source_count;
    bool has_steady_results;
    double *seconds; /* for each step */

    /* Of the latest run: */
    struct thread *thread;
    tg_tensor *const *inputs;
    tg_tensor **outputs;
};

/* Runs the passes over a captured trace, and makes the arena and the instructions. */
tg_status tgi_finish_plan(struct plan *plan, pass_set passes, const char *who);
void tgi_free_plan(struct plan *plan);

/* The instruction for a chain that starts at that step. */
tg_status tgi_prepare_chain(struct plan *plan, int first, struct instruction *instruction);

/* Points a root and its views at the elements. */
static inline void bind_elements(struct trace *trace, int root, void *data)
{
    for (int term = root; term != NO_TERM; term = trace->terms[term].next_view)
        trace->terms[term].value.data = (char *)data + trace->terms[term].offset;
}

/* The same for an input, or a tensor from outside, that is live and described as its term is. */
void tgi_bind_tensor(struct plan *plan, int term, const tg_tensor *x);

/* After a user's callback at that step, which may have done anything to those tensors. */
tg_status tgi_bind_again(struct plan *plan, int step, const char *who);

/* For inputs that the plan serves. The outputs are left alone on failure. */
tg_status tgi_replay(struct plan *plan, tg_tensor *const *inputs, tg_tensor **outputs, bool is_timed,
                     const char *who);

#endif
