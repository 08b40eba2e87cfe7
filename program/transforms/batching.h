/* Running an op on many examples at once. An input that is batched has an added first axis. */
#ifndef TAPEGRAD_PROGRAM_TRANSFORMS_BATCHING_H
#define TAPEGRAD_PROGRAM_TRANSFORMS_BATCHING_H

#include "program/trace/step_function.h"
#include "program/trace/trace.h"

struct batched_step {
    const struct trace *trace;
    const struct step *step;
    tg_tensor **inputs;     /* may be changed */
    const bool *is_batched; /* for each term; at least one input is */
    int64_t length;
    bool is_last_use; /* of the first input */
};

/* Whether the op's result is its first input as it stands, whatever the others are. */
bool tgi_passes_first_input(const struct trace *trace, const struct step *step);

/* The batched result. */
tg_tensor *tgi_run_batched(const struct batched_step *batch);

/* tg_vmap for checked arguments. */
tg_status tgi_map_function(const struct step_function *function, tg_tensor *const *inputs,
                           const bool *is_mapped, int64_t length, tg_tensor **outputs);

static inline tg_tensor *example_of(tg_tensor *x, int64_t index)
{
    return tg_squeeze(tg_rows(x, index, 1), TG_DIMS(0));
}

static inline tg_dims with_first_axis(tg_dims shape, int64_t length)
{
    tgi_insert_axis(&shape, 0, length);
    return shape;
}

#endif
