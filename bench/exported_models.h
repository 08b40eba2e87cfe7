/* The steps that are timed both in the library and as exported C. */
#ifndef TAPEGRAD_BENCH_EXPORTED_MODELS_H
#define TAPEGRAD_BENCH_EXPORTED_MODELS_H

#include <tapegrad.h>

enum { CLASSES = 10, NETWORK_COUNT = 6 };

static inline tg_tensor *mlp(tg_model *model, tg_tensor *x, int64_t first, int64_t second)
{
    return tg_nn_dense(model, "second", tg_nn_dense(model, "first", x, first, "elu"), second, "elu");
}

static inline tg_tensor *small_mlp(tg_model *model, tg_tensor *x) { return mlp(model, x, 64, 64); }
static inline tg_tensor *wide_mlp(tg_model *model, tg_tensor *x) { return mlp(model, x, 256, 128); }

static inline tg_tensor *cnn(tg_model *model, tg_tensor *x)
{
    x = tg_max_pool(tg_relu(tg_nn_conv(model, "first", x, 16, 3, 1, 1)), TG_DIMS(2, 2));
    return tg_nn_flatten(tg_max_pool(tg_relu(tg_nn_conv(model, "second", x, 32, 3, 1, 1)), TG_DIMS(2, 2)));
}

static inline tg_tensor *gru(tg_model *model, tg_tensor *x)
{
    return tg_mean(tg_nn_gru(model, "gru", x, 64), TG_DIMS(1));
}

static inline tg_tensor *transformer(tg_model *model, tg_tensor *x)
{
    x = tg_add(x, tg_nn_self_attention(model, "attention", tg_nn_layer_norm(model, "first", x), 4, true));
    tg_tensor *hidden = tg_nn_dense(model, "up", tg_nn_layer_norm(model, "second", x), 256, "gelu");
    return tg_mean(tg_add(x, tg_nn_dense(model, "down", hidden, tg_dim(x, -1), "identity")), TG_DIMS(1));
}

struct network {
    const char *name;
    tg_tensor *(*features)(tg_model *model, tg_tensor *x);
    tg_dims shape; /* a batch above 1 trains */
    tg_tensor *inputs[2];
    tg_model *model;
    tg_optimizer *adam;
};

static inline tg_status run_network(tg_tensor *const *inputs, tg_tensor **output, void *context)
{
    const struct network *self = context;
    if (self->adam) tg_tape_begin();
    *output = tg_nn_dense(self->model, "out", self->features(self->model, inputs[0]), CLASSES, "identity");
    return self->adam ? tg_minimize(self->adam, *output = tg_softmax_cross_entropy(*output, inputs[1])) : TG_OK;
}

static inline struct network make_network(int index)
{
    struct network self =
        ((struct network[NETWORK_COUNT]){{"train_mlp", small_mlp, TG_DIMS(32, 64)},
                                         {"train_cnn", cnn, TG_DIMS(16, 28, 28, 1)},
                                         {"train_gru", gru, TG_DIMS(16, 32, 16)},
                                         {"train_transformer", transformer, TG_DIMS(8, 32, 64)},
                                         {"infer_small", small_mlp, TG_DIMS(1, 64)},
                                         {"infer_wide", wide_mlp, TG_DIMS(1, 784)}})[index];
    self.model = tg_model_new(1);
    tg_generator *generator = tg_model_generator(self.model);
    self.inputs[0] = tg_random_uniform(generator, TG_FLOAT32, self.shape, -1, 1);
    self.inputs[1] = tg_random_integers(generator, TG_INT32, TG_DIMS(*self.shape.at), 0, CLASSES);
    run_network(self.inputs, &(tg_tensor *){NULL}, &self);
    if (*self.shape.at > 1)
        self.adam = tg_adam(tg_model_trainable(self.model), tg_model_trainable_count(self.model), 1e-4);
    return self;
}

static inline void free_network(const struct network *self)
{
    tg_optimizer_free(self->adam);
    tg_model_free(self->model);
}

#endif
