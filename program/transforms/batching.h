/* Running a trace on many examples at once. A tensor that is batched has an added first axis. */
#ifndef TAPEGRAD_PROGRAM_TRANSFORMS_BATCHING_H
#define TAPEGRAD_PROGRAM_TRANSFORMS_BATCHING_H

#include "program/trace/interpreter.h"
#include "program/trace/step_function.h"

struct batcher {
    struct interpreter interpreter; /* first, so that its function can find the rest */
    bool *is_batched;               /* for each term; the caller sets those of the inputs */
    int64_t length;
};

/* The batcher's way to run a step. */
step_runner tgi_run_batched;

/* A step with at least one batched input, as its rule sees it. */
struct batched_step {
    const struct batcher *batcher;
    const struct step *step;
    tg_tensor **inputs, **results;
    bool is_last_use; /* of the first input */
};

static inline bool is_batched(const struct batched_step *batch, int input)
{
    return batch->step->in[input] != NO_TERM && batch->batcher->is_batched[batch->step->in[input]];
}

/* The rule of a loop. Sets *is_done unless the examples may differ in their numbers of steps. */
tg_status tgi_batch_loop(const struct batched_step *batch, bool *is_done);

/* The rule of any step: a scan over the examples. */
tg_status tgi_scan_examples(const struct batched_step *batch);

/* tg_vmap for checked arguments. */
tg_status tgi_map_function(const struct step_function *function, tg_tensor *const *inputs,
                           const bool *is_mapped, int64_t length, tg_tensor **outputs);

static inline tg_dims with_first_axis(tg_dims shape, int64_t length)
{
    tgi_insert_axis(&shape, 0, length);
    return shape;
}

static inline tg_tensor *for_each_example(tg_tensor *x, int64_t length)
{
    return x && x != TG_NO_TENSOR ? tg_broadcast_to(x, with_first_axis(value_at(x)->shape, length)) : x;
}

#endif
