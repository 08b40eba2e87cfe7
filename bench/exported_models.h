/* The steps that are timed both in the library and as exported C. */
#ifndef TAPEGRAD_BENCH_EXPORTED_MODELS_H
#define TAPEGRAD_BENCH_EXPORTED_MODELS_H

#include <tapegrad.h>

enum { LAYERS = 3, MLP_COUNT = 3 };

struct mlp {
    const char *name;
    int64_t batch, widths[LAYERS + 1]; /* a batch above 1 trains */
    tg_tensor *inputs[2], *weights[2 * LAYERS];
    tg_optimizer *adam;
};

static inline struct mlp make_mlp(int index)
{
    struct mlp mlp = ((struct mlp[MLP_COUNT]){{"train_tiny", 32, {2, 16, 16, 2}},
                                              {"infer_small", 1, {64, 64, 64, 10}},
                                              {"infer_fashion", 1, {784, 256, 128, 10}}})[index];
    tg_generator *generator = tg_generator_new(1);
    mlp.inputs[0] = tg_random_uniform(generator, TG_FLOAT32, TG_DIMS(mlp.batch, mlp.widths[0]), -1, 1);
    mlp.inputs[1] = tg_random_integers(generator, TG_INT32, TG_DIMS(mlp.batch), 0, mlp.widths[LAYERS]);
    for (size_t i = 0; i < LAYERS; i++) {
        mlp.weights[2 * i] =
            tg_variable(tg_he_uniform(generator, TG_FLOAT32, TG_DIMS(mlp.widths[i], mlp.widths[i + 1])));
        mlp.weights[2 * i + 1] =
            tg_variable(tg_random_uniform(generator, TG_FLOAT32, TG_DIMS(mlp.widths[i + 1]), -0.1, 0.1));
    }
    if (mlp.batch > 1) mlp.adam = tg_adam(mlp.weights, 2 * LAYERS, 1e-4);
    tg_generator_free(generator);
    return mlp;
}

static inline void free_mlp(struct mlp *mlp)
{
    tg_optimizer_free(mlp->adam);
    for (int i = 0; i < 2 * LAYERS; i++) tg_dispose(mlp->weights[i]);
}

static inline tg_status run_mlp(tg_tensor *const *inputs, tg_tensor **output, void *context)
{
    const struct mlp *mlp = context;
    tg_tensor *const *w = mlp->weights;
    if (mlp->adam) tg_tape_begin();
    *output =
        tg_dense(tg_dense(tg_dense(inputs[0], w[0], w[1], "elu"), w[2], w[3], "elu"), w[4], w[5], "identity");
    return mlp->adam ? tg_minimize(mlp->adam, *output = tg_softmax_cross_entropy(*output, inputs[1])) : TG_OK;
}

#endif
