/* What a batcher holds, which a checkpoint needs to know too. */
#ifndef TAPEGRAD_TRAIN_DATA_BATCHER_H
#define TAPEGRAD_TRAIN_DATA_BATCHER_H

#include "runtime/platform/object.h"

struct batcher {
    tg_batcher_state state;
    int64_t *order;      /* NULL if the rows come in their own */
    int64_t order_epoch; /* the one that order is for, or -1 */
    bool drops_last;
    int count;
    tg_tensor *xs[];
};

#endif
