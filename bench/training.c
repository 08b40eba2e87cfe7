/* Training steps: forward, backward and Adam, with the most tensor memory that they hold. */
#include <math.h>

#include "bench/bench.h"

enum { LAYERS = 3 };

struct model {
    const char *name;
    tg_tensor *(*loss)(struct model *model);
    int64_t batch, widths[LAYERS + 1];
    tg_tensor *x, *targets, *weights[2 * LAYERS];
    tg_optimizer *adam;
};

static tg_tensor *layers(const struct model *model, const char *activation)
{
    tg_tensor *const *w = model->weights;
    return tg_dense(tg_dense(tg_dense(model->x, w[0], w[1], activation), w[2], w[3], activation), w[4], w[5],
                    "identity");
}

static tg_tensor *mlp(struct model *model)
{
    return tg_softmax_cross_entropy(layers(model, "elu"), model->targets);
}

static tg_tensor *cnn(struct model *model)
{
    tg_tensor *const *w = model->weights, *h = model->x;
    for (int i = 0; i < 4; i += 2)
        h = tg_max_pool(tg_conv2d(h, w[i], w[i + 1], TG_PADDING_SAME, "relu"), TG_DIMS(2, 2));
    return tg_softmax_cross_entropy(tg_dense(tg_reshape(h, TG_DIMS(model->batch, -1)), w[4], w[5], "identity"),
                                    model->targets);
}

static tg_tensor *pinn(struct model *model)
{
    tg_tensor *u = layers(model, "tanh"), *slope = NULL, *curvature = NULL;
    tg_gradients(u, TG_NO_TENSOR, &model->x, 1, &slope);
    tg_gradients(slope, TG_NO_TENSOR, &model->x, 1, &curvature);
    return tg_mean_squared_error(tg_add(curvature, u), model->targets);
}

static void step(void *context)
{
    struct model *model = context;
    tg_tape_begin();
    tg_minimize(model->adam, model->loss(model));
}

static void build(struct model *model)
{
    const int64_t *widths = model->widths;
    bool is_cnn = model->loss == cnn;
    model->x = tg_keep(random_tensor(
        TG_FLOAT32, is_cnn ? TG_DIMS(model->batch, 28, 28, 1) : TG_DIMS(model->batch, widths[0]), 1));
    model->targets = tg_keep(model->loss == pinn ? random_tensor(TG_FLOAT32, TG_DIMS(model->batch, 1), 1)
                                                 : random_classes(model->batch, widths[LAYERS]));
    for (size_t i = 0; i < LAYERS; i++) {
        int64_t in = widths[i] * (!is_cnn ? 1 : i < 2 ? 9 : 49), out = widths[i + 1];
        tg_dims shape = is_cnn && i < 2 ? TG_DIMS(3, 3, widths[i], out) : TG_DIMS(in, out);
        model->weights[2 * i] = tg_variable(random_tensor(TG_FLOAT32, shape, 1 / sqrt((double)in)));
        model->weights[2 * i + 1] = tg_variable(random_tensor(TG_FLOAT32, TG_DIMS(out), 0.1));
    }
    model->adam = tg_adam(model->weights, COUNT(model->weights), 1e-4);
}

/* Weights, gradients, Adam's two moments, and each dense layer's input and output. */
static double needed_bytes(const struct model *model)
{
    int64_t floats = 0;
    for (int i = 0; i < COUNT(model->weights); i++) floats += 4 * tg_size(model->weights[i]);
    for (int i = 0; i <= LAYERS; i++) floats += model->batch * model->widths[i];
    return (double)floats * sizeof(float);
}

void bench_training(void)
{
    static const struct model models[] = {
        {"train/tiny", mlp, 32, {2, 16, 16, 2}},
        {"train/small", mlp, 32, {64, 64, 64, 10}},
        {"train/fashion", mlp, 128, {784, 256, 128, 10}},
        {"train/wide", mlp, 256, {1024, 1024, 1024, 10}},
        {"train/wide_batch", mlp, 2560, {1024, 1024, 1024, 10}},
        {"train/cnn", cnn, 64, {1, 16, 32, 10}},
        {"train/pinn", pinn, 128, {1, 32, 32, 1}},
    };
    for (int i = 0; i < COUNT(models); i++) {
        struct model model = models[i];
        if (!is_wanted(model.name)) continue;
        tg_scope_begin();
        build(&model);
        tg_scope_end();
        tg_reset_peak_bytes();
        double seconds = seconds_per_call(step, &model), peak = (double)tg_peak_bytes();
        if (model.loss == mlp)
            print_row(model.name, seconds, "peak %.3g MB, %.2f times its needs", peak * 1e-6,
                      peak / needed_bytes(&model));
        else
            print_row(model.name, seconds, "peak %.3g MB", peak * 1e-6);
        tg_optimizer_free(model.adam);
        tg_dispose(model.x);
        tg_dispose(model.targets);
        for (int j = 0; j < COUNT(model.weights); j++) tg_dispose(model.weights[j]);
    }
}
