/* The models whose training steps are timed. bench/peers/models.py has their twins. */
#ifndef TAPEGRAD_BENCH_MODELS_H
#define TAPEGRAD_BENCH_MODELS_H

#include "bench/bench.h"

enum { DATA_TENSORS = 2 };

/* A model makes its variables at its first call, and afterwards takes them in the same order. */
struct state {
    const struct model *model;
    struct tensors tensors;    /* examples, targets, and then the weights */
    struct tensors statistics; /* of batch norm */
    int next_tensor, next_statistic;
    tg_optimizer *optimizer;
};

struct model {
    const char *name, *twin;
    tg_tensor *(*loss)(struct state *state, tg_tensor *x, tg_tensor *targets);
    const char *role; /* of the examples */
    tg_dims shape, targets_shape;
    int64_t vocabulary, classes; /* 0 if the examples, or the targets, are floats */
    int64_t widths[2];
    bool uses_sgd;
};

/* False past the last. */
bool get_model(int index, struct model *model);

#endif
