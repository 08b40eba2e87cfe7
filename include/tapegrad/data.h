/* Feeding a training loop, and scoring it. A data set is several tensors of any dtypes, such as images and
 * labels, whose first axes have one length: row i of each belongs to example i. */
#ifndef TAPEGRAD_DATA_H
#define TAPEGRAD_DATA_H

#include "base.h"
#include "random.h"

TG_BEGIN_DECLARATIONS

/* ---- Mini-batches ----
 * A batcher goes through a data set again and again. An epoch has every row once, so its last batch may be
 * short. One thread at a time may use a batcher. */
typedef struct tg_batcher tg_batcher;

/* Shuffles the rows anew for each epoch. It takes its seed from generator, and then no longer needs it. It
 * belongs to the caller, and keeps the tensors' current values without copying them. NULL on failure. */
TG_API tg_batcher *tg_batcher_shuffled(tg_generator *generator, tg_tensor *const *xs, int count,
                                       int64_t batch_size);

/* The same in the rows' own order. Its batches share the tensors' buffers. */
TG_API tg_batcher *tg_batcher_in_order(tg_tensor *const *xs, int count, int64_t batch_size);

/* Leaves a short last batch out of every epoch, as batch norm needs. Shuffling drops other rows each time. It
 * is TG_ERROR_ARGUMENT after the first batch, or if the rows do not fill one. */
TG_API tg_status tg_batcher_drop_last(tg_batcher *batcher);

/* Silent on NULL or a second time. */
TG_API void tg_batcher_free(tg_batcher *batcher);

/* The batches in one epoch; -1 on failure. */
TG_API int64_t tg_batcher_length(const tg_batcher *batcher);

/* Gives the next rows of each of the count tensors, in the current scope. On failure all are NULL. */
TG_API tg_status tg_batcher_next(tg_batcher *batcher, tg_tensor **batch, int count);

/* All that decides which batches come next. */
typedef struct tg_batcher_state {
    int64_t rows, batch_size;
    uint64_t seed;    /* of the shuffles; a batcher in order ignores it */
    int64_t position; /* batches given so far, over all epochs */
} tg_batcher_state;

/* Reads the state, and goes on from one. Setting it allocates nothing. It is TG_ERROR_ARGUMENT if the
 * position is negative, or rows or batch_size is not this batcher's. */
TG_API tg_status tg_batcher_get_state(const tg_batcher *batcher, tg_batcher_state *state);
TG_API tg_status tg_batcher_set_state(tg_batcher *batcher, const tg_batcher_state *state);

/* ---- Preparing data ---- */

/* Shuffles a data set and cuts it in two: test gets test_fraction of the rows, to the nearest row, and train
 * the rest. Each gets count tensors. Fails if either would have no rows, and then all are NULL. */
TG_API tg_status tg_train_test_split(tg_generator *generator, tg_tensor *const *xs, int count,
                                     double test_fraction, tg_tensor **train, tg_tensor **test);

/* (x - mean) / deviation, with the statistics of reference along axes: TG_DIMS(0) treats each column on its
 * own. Pass the training set as reference, for the test set too. Integers and 16-bit floats give float32. */
TG_API tg_tensor *tg_standardize(tg_tensor *x, tg_tensor *reference, tg_dims axes);

/* Those statistics, to keep with a model. The axes stay, with length 1. The deviation divides by n, and is 1
 * where reference is constant. On failure both are NULL. */
TG_API tg_status tg_standardization(tg_tensor *reference, tg_dims axes, tg_tensor **mean,
                                    tg_tensor **deviation);

/* ---- Scoring ---- */

/* The fraction of the rows of logits [rows, ..., classes] whose first largest element is the label's; NaN on
 * failure. labels holds an integer class for each row, or is shaped like logits. A row of one logit is a
 * sigmoid's, and stands for class 1 if it is above 0. A row with a NaN counts as wrong. */
TG_API double tg_accuracy(tg_tensor *logits, tg_tensor *labels);

TG_END_DECLARATIONS

#endif
