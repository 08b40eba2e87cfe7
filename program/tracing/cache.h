/* The scripts of a program, or of a thread's loops, and the one way from a function to a routine. */
#ifndef TAPEGRAD_PROGRAM_TRACING_CACHE_H
#define TAPEGRAD_PROGRAM_TRACING_CACHE_H

#include "program/tracing/tracing.h"

/* For one thread at a time. Starts as zeros. */
struct cache {
    struct script *scripts; /* the latest first */
    int count, users;
    /* A program's counts as live memory, remembers its sources, and may do without a routine. */
    bool is_programs;
    bool has_dead;        /* or too many */
    struct tracing *idle; /* those that have ended, with their lists, so that the next need not allocate */
    /* Of the thread's own: counts what makes two tracings differ through no fault of their function, such as a
     * number that has become live, or a layer that has made its variables. */
    unsigned novelties;
    size_t bytes;    /* of the routines */
    unsigned misses; /* since it has been full */
};

/* The thread's own. */
struct cache *tgi_cache_of_loops(void);

/* Finds out what the subject does, and gives it its sources. NULL on failure; else there are three cases:
 *
 *     tracing->script has a routine       which stands for the call
 *     must_call(tracing)                  the function has not been called, and simply should be
 *     else                                tracing->trace is to be interpreted
 *
 * Only a subject that may read elements gets the last two. */
struct tracing *tgi_trace(struct cache *cache, const struct subject *subject);
void tgi_end_tracing(struct tracing *tracing);

static inline void leave_tracing(struct tracing *const *tracing)
{
    if (*tracing) tgi_end_tracing(*tracing);
}
#define TRACING ON_EXIT(leave_tracing) struct tracing

static inline struct routine *routine_of(const struct tracing *tracing)
{
    return tracing->script ? tracing->script->routine : NULL;
}

static inline bool must_call(const struct tracing *tracing) { return tracing->cue_count == 0; }

/* Runs the steps as ops. */
tg_status tgi_interpret_traced(const struct tracing *tracing, tg_tensor **outputs);

void tgi_clear_cache(struct cache *cache);

#endif
