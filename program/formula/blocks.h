/* A pointwise function as one op. Its plan is that of a scan's body whose rows are blocks of the inputs, so one
 * plan serves every shape, and threads share the blocks. */
#ifndef TAPEGRAD_PROGRAM_FORMULA_BLOCKS_H
#define TAPEGRAD_PROGRAM_FORMULA_BLOCKS_H

#include "runtime/op/op.h"

enum {
    BLOCK_LENGTH = 2048,
    WORTH_BLOCKS = 8 * BLOCK_LENGTH /* elements, over all the passes that fusing saves */
};

struct pointwise {
    tg_step_function *f; /* has one output, and is called only if `hash` is new */
    void *context;
    uint64_t hash; /* of all that decides what f does, but its inputs' dtypes */
    int input_count, row_count;
    bool has_one_tensor; /* the inputs after the first stand for C's numbers */
};

/* The rows come first, and have one shape of at least a block. The other inputs have one element. The thread
 * must have no watcher. */
tg_tensor *tgi_run_in_blocks(const struct pointwise *function, tg_tensor *const *inputs);

#endif
