/* Checkpoints: all that a training run needs to go on with the same bits, in one safetensors file.
 *
 *     tg_checkpoint_item run[] = {tg_checkpoint_variable("weights", weights),
 *                                 tg_checkpoint_optimizer("adam", adam),
 *                                 tg_checkpoint_integer("epoch", &epoch)};
 *     tg_save_checkpoint("run.safetensors", run, 3);
 *     tg_load_checkpoint("run.safetensors", run, 3);
 *
 * These functions are absent from a library built with -Dio=false. docs/checkpoints.md has the format. */
#ifndef TAPEGRAD_CHECKPOINT_H
#define TAPEGRAD_CHECKPOINT_H

#include "base.h"
#include "data.h"
#include "files.h"
#include "model.h"
#include "optimizer.h"
#include "random.h"

TG_BEGIN_DECLARATIONS

/* A name, and the caller's object that is saved under it and loaded into. Make one with the functions below,
 * which only keep their two pointers: saving and loading check them. Names are distinct UTF-8, without '/'. */
typedef struct tg_checkpoint_item {
    const char *name;
    int kind;     /* private */
    void *object; /* private */
} tg_checkpoint_item;

/* A variable of any float, complex, integer or bool dtype. */
TG_API tg_checkpoint_item tg_checkpoint_variable(const char *name, tg_tensor *variable);

/* A model's or a part's parameters and buffers, and the generator of its dropout. It must have been called
 * once, so that it has its tensors. Its modes and what is frozen are the program's to repeat. */
TG_API tg_checkpoint_item tg_checkpoint_model(const char *name, tg_model *model);

/* An optimizer's moments, step counts and base learning rate. Its other settings are the program's to repeat,
 * and each of its variables must be an item too, or in a model that is. It must not hold accumulated gradients.
 */
TG_API tg_checkpoint_item tg_checkpoint_optimizer(const char *name, tg_optimizer *optimizer);

/* A generator's state, and a batcher's place in its data. */
TG_API tg_checkpoint_item tg_checkpoint_generator(const char *name, tg_generator *generator);
TG_API tg_checkpoint_item tg_checkpoint_batcher(const char *name, tg_batcher *batcher);

/* The caller's own numbers, such as the best loss and the epoch. */
TG_API tg_checkpoint_item tg_checkpoint_number(const char *name, double *number);
TG_API tg_checkpoint_item tg_checkpoint_integer(const char *name, int64_t *integer);

/* Writes the items. A failure or a kill leaves the previous file whole. */
TG_API tg_status tg_save_checkpoint(const char *path, const tg_checkpoint_item *items, int count);

/* Sets all of the items from the file, in any order, or fails and changes none. A name, a kind, or a
 * batcher's rows, batch size, shuffling or dropping that differs from the file's is TG_ERROR_ARGUMENT, a shape
 * TG_ERROR_SHAPE and a dtype TG_ERROR_DTYPE. A file that is not a checkpoint, or has an unknown format, is
 * TG_ERROR_FORMAT. */
TG_API tg_status tg_load_checkpoint(const char *path, const tg_checkpoint_item *items, int count);

/* The same, but with is_partial the file may hold other items too. limits may be NULL. */
TG_API tg_status tg_load_checkpoint_with(const char *path, const tg_checkpoint_item *items, int count,
                                         bool is_partial, const tg_file_limits *limits);

TG_END_DECLARATIONS

#endif
