/* A small network and its training step, for tests of what surrounds them. Nothing here asserts, so any thread
 * may use it. */
#ifndef TAPEGRAD_TESTS_HOST_MODEL_H
#define TAPEGRAD_TESTS_HOST_MODEL_H

#include <tapegrad.h>

enum { MODEL_VARIABLES = 4, IMAGE_SIDE = 4 };

struct model {
    tg_tensor *variables[MODEL_VARIABLES];
    tg_optimizer *optimizer; /* NULL if making the model failed */
};

struct model new_model(uint64_t seed);
void free_model(struct model *model);

/* Images [rows, IMAGE_SIDE, IMAGE_SIDE, 1], the same each time. */
tg_tensor *some_images(int64_t rows);

tg_tensor *model_loss(const struct model *model, tg_tensor *images);
tg_status train_step(const struct model *model, tg_tensor *images);

/* A hash of x's bytes, and one of the variables and the count of steps. Neither allocates. */
uint64_t hash_of(tg_tensor *x);
uint64_t model_hash(const struct model *model);

/* The model's hash after three steps on one batch; 0 on failure. */
uint64_t hash_after_training(uint64_t seed, tg_tensor *images);

#endif
