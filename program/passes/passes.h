/* From a trace to a plan. Each pass takes time in proportion to the steps, and starts from a fresh survey. It
 * may change lists in place, but attributes only by replacing them. */
#ifndef TAPEGRAD_PROGRAM_PASSES_PASSES_H
#define TAPEGRAD_PROGRAM_PASSES_PASSES_H

#include "program/trace/trace.h"

enum pass {
    DEAD_PASS,
    REPEATED_PASS,
    TRANSPOSES_PASS,
    EPILOGUES_PASS,
    CONSTANTS_PASS,
    PACKING_PASS,
    CHAINS_PASS,
    ARENA_PASS,
    PASS_COUNT
};

/* Bit i stands for pass i. */
typedef unsigned pass_set;
enum { ALL_PASSES = (1 << PASS_COUNT) - 1 };

/* Runs those passes. Then the steady steps come first, none is dropped, and every term that is used has a home
 * or is bound from elsewhere. */
tg_status tgi_run_passes(struct trace *trace, pass_set passes, size_t *arena_bytes, const char *who);

/* Finds where each term is made and used. */
void tgi_survey(struct trace *trace);

typedef tg_status pass_function(struct trace *trace, const char *who);
pass_function tgi_drop_dead_steps, tgi_merge_repeated_steps, tgi_fold_transposes, tgi_fold_epilogues,
    tgi_settle_constants, tgi_pack_weights, tgi_find_chains;

/* Not for a plan that is replayed: makes constants of the tensors from outside that no step writes, and of what
 * follows from constants alone and is not much larger than they are. Those tensors must be live. */
pass_function tgi_freeze;

/* Marks as steady the steps that depend only on constants, or on those and tensors from outside that no step
 * writes. */
void tgi_mark_steady_steps(struct trace *trace, bool with_outside);
bool tgi_is_steady(const struct trace *trace, int index, bool with_outside); /* of a term, after that */

static inline void replace_steps(struct trace *trace, struct step *steps, int count, size_t capacity)
{
    tgi_free(trace->steps);
    trace->steps = steps;
    trace->step_count = count;
    trace->step_capacity = capacity;
}

/* For the terms of those dtypes. Without `reuses`, no two terms share a place. */
tg_status tgi_plan_arena(struct trace *trace, bool reuses, dtype_set dtypes, size_t *bytes, const char *who);

/* A chain's steps go over this many elements at a time, so that their operands stay in the first cache. */
enum { TILE_ELEMENTS = 1024 };

/* The length after which a pointwise step's operands that are broadcast repeat: 1 if they are scalars or there
 * are none, or 0 if they have no such length. */
int64_t tgi_period_of(const struct trace *trace, const struct step *step);

/* The step that computes the term, if it runs the kernel of that built-in op; else NULL. */
struct step *tgi_producer(const struct trace *trace, int term, const struct op *op);

/* Gives a step attributes of its own, to change. NULL on failure. */
static inline void *own_attrs(struct trace *trace, struct step *step)
{
    void *attrs = tgi_trace_alloc(trace, step->attrs_size, step->attrs, step->who);
    if (attrs) step->attrs = attrs;
    return attrs;
}

/* Whether a step's result may take the place of its first input, if nothing else needs that. */
static inline bool can_overwrite(const struct trace *trace, const struct step *step)
{
    if (step->kind != KERNEL_STEP || !(step->is_in_place || is_pointwise(step->op))) return false;
    const struct value *out = value_in(trace, *step->out), *first = value_in(trace, *step->in);
    const struct term *root = root_of(trace, *step->in);
    for (int i = 1; i < step->count; i++)
        if (step->in[i] != NO_TERM && root_of(trace, step->in[i]) == root) return false;
    return out->size == first->size && bytes_of(out) == bytes_of(first) &&
           bytes_of(out) == bytes_of(&root->value);
}

/* Is sent through a view that no pass looks behind, so that a value which is made again on purpose stays apart.
 */
tg_tensor *tgi_behind_barrier(tg_tensor *x);

#endif
