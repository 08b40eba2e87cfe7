/* From a trace to a plan. Each pass takes time in proportion to the steps, and starts from a fresh survey. A
 * step with live attributes is left as it is. */
#ifndef TAPEGRAD_PROGRAM_PASSES_PASSES_H
#define TAPEGRAD_PROGRAM_PASSES_PASSES_H

#include "program/trace/trace.h"

enum pass {
    DEAD_PASS,
    REPEATED_PASS,
    TRANSPOSES_PASS,
    CONSTANTS_PASS,
    EPILOGUES_PASS,
    PACKING_PASS,
    STEADY_PASS,
    SEQUENCES_PASS, /* changes the order of sums, as fusing does */
    JOINING_PASS,   /* after fusing */
    FUSING_PASS,
    ARENA_PASS,
    PASS_COUNT
};

/* Bit i stands for pass i. */
typedef unsigned pass_set;
enum {
    SIMPLIFYING_PASSES = 1 << DEAD_PASS | 1 << REPEATED_PASS | 1 << CONSTANTS_PASS,
    ALL_PASSES = (1 << PASS_COUNT) - 1
};

/* Runs those passes, but for the last two. Then the steady steps come first, none is dropped, and the survey is
 * fresh. */
tg_status tgi_run_passes(struct trace *trace, pass_set passes, const char *who);

/* Finds where each term is made and used. */
void tgi_survey(struct trace *trace);

typedef tg_status pass_function(struct trace *trace, const char *who);
pass_function tgi_drop_dead_steps, tgi_merge_repeated_steps, tgi_fold_transposes, tgi_fold_constants,
    tgi_fold_comparisons, tgi_fold_epilogues, tgi_pack_weights, tgi_mark_steady_steps, tgi_join_products,
    tgi_turn_sequences, tgi_deepen_products;

static inline void replace_steps(struct trace *trace, struct step *steps, int count, size_t capacity)
{
    tgi_free(trace->steps);
    trace->steps = steps;
    trace->step_count = count;
    trace->step_capacity = capacity;
}

/* These add a step that is to come before another, and return its one result, which has the shape and is
 * otherwise like its first input. NO_TERM is a failure, which passes through. They may move the steps and the
 * terms. */
int tgi_insert_step(struct trace *trace, int before, struct step step, tg_dims shape);
int tgi_insert_view(struct trace *trace, int before, int term, tg_dims shape);
int tgi_insert_join(struct trace *trace, int before, int *parts, int count); /* a matrix of their rows */

/* The same for a step that has its `who`, and whose result is described. */
int tgi_insert_step_like(struct trace *trace, int before, struct step step, struct value result);

/* At the end of a pass: puts those in their places. */
tg_status tgi_order_steps(struct trace *trace, int old_count, const char *who);

/* Gives each term of those dtypes that is used a home, unless it is bound from elsewhere. Without `reuses`, no
 * two share a place. */
tg_status tgi_plan_arena(struct trace *trace, bool reuses, dtype_set dtypes, size_t *bytes, const char *who);

/* Room for a tensor among others. Sizes are often multiples of a page, and a loop through many such arrays at
 * once would find them all in the same sets of the cache. */
static inline size_t skewed_room(size_t bytes)
{
    enum {
        HALF_PAGE = 2048,
        LONG_ARRAY = 8192,
        SHORT_SKEW = 3 * BLOCK_ALIGNMENT,
        LONG_SKEW = 9 * BLOCK_ALIGNMENT
    };
    if (bytes == 0 || bytes % HALF_PAGE != 0) return (size_t)round_up((int64_t)bytes, BLOCK_ALIGNMENT);
    return bytes + (bytes < LONG_ARRAY ? SHORT_SKEW : LONG_SKEW);
}

/* The step that computes the term, if it runs the kernel of that built-in op; else NULL. */
struct step *tgi_producer(const struct trace *trace, int term, const struct op *op);

/* Whether the step is one product of reals, with attributes that never change. */
struct product;
bool tgi_product_in(const struct trace *trace, const struct step *step, struct product *product);

static inline bool is_fixed_kernel(const struct step *step)
{
    return step->op && !is_view(step) && !step->has_live_attrs;
}

/* Whether a step's result may take the place of its first input, if nothing else needs that. */
static inline bool can_overwrite(const struct trace *trace, const struct step *step)
{
    if (is_view(step) || !((step->op->traits & WORKS_IN_PLACE) || is_pointwise(step->op)) ||
        *step->out == NO_TERM || *step->in == NO_TERM)
        return false;
    const struct value *out = value_in(trace, *step->out), *first = value_in(trace, *step->in);
    const struct term *root = root_of(trace, *step->in);
    for (int i = 1; i < step->count; i++)
        if (step->in[i] != NO_TERM && root_of(trace, step->in[i]) == root) return false;
    return out->size == first->size && storage_of(out) == storage_of(first) &&
           storage_of(out) == storage_of(&root->value);
}

#endif
