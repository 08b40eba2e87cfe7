#include "tests/host/model.h"

enum { CHANNELS = 4, HIDDEN = 8, CLASSES = 3 };

struct model new_model(uint64_t seed)
{
    const tg_dims shapes[MODEL_VARIABLES] = {TG_DIMS(3, 3, 1, CHANNELS), TG_DIMS(CHANNELS, HIDDEN),
                                             TG_DIMS(HIDDEN), TG_DIMS(HIDDEN, CLASSES)};
    struct model model;
    tg_generator *generator = tg_generator_new(seed);
    tg_scope_begin();
    for (int i = 0; i < MODEL_VARIABLES; i++)
        model.variables[i] = tg_variable(tg_random_normal(generator, TG_FLOAT32, shapes[i], 0, 0.5));
    tg_scope_end();
    tg_generator_free(generator);
    model.optimizer = tg_adam(model.variables, MODEL_VARIABLES, 0.01);
    return model;
}

void free_model(struct model *model)
{
    tg_optimizer_free(model->optimizer);
    for (int i = 0; i < MODEL_VARIABLES; i++) tg_dispose(model->variables[i]);
}

tg_tensor *some_images(int64_t rows)
{
    tg_scope_begin();
    tg_tensor *waves = tg_sin(tg_range(TG_FLOAT32, 0, (double)(rows * IMAGE_SIDE * IMAGE_SIDE), 1));
    return tg_scope_return(tg_reshape(waves, TG_DIMS(rows, IMAGE_SIDE, IMAGE_SIDE, 1)));
}

tg_tensor *model_loss(const struct model *model, tg_tensor *images)
{
    tg_tensor *const *w = model->variables;
    tg_tensor *features = tg_conv2d(images, w[0], TG_NO_TENSOR, TG_PADDING_SAME, "elu");
    tg_tensor *pooled = tg_mean(tg_max_pool(features, TG_DIMS(2, 2)), TG_DIMS(1, 2));
    tg_tensor *hidden = tg_layer_norm(tg_dense(pooled, w[1], w[2], "gelu"), TG_NO_TENSOR, TG_NO_TENSOR, 1e-5);
    tg_tensor *labels = tg_argmax(tg_slice(pooled, TG_DIMS(0, 0), TG_DIMS(-1, CLASSES)), 1);
    return tg_softmax_cross_entropy(tg_matmul(hidden, w[3]), labels);
}

tg_status train_step(const struct model *model, tg_tensor *images)
{
    tg_scope_begin();
    tg_tape_begin();
    tg_status status = tg_minimize(model->optimizer, model_loss(model, images));
    tg_scope_end();
    return status;
}

static uint64_t mix(uint64_t hash, uint64_t more) { return (hash ^ more) * 0x100000001b3; }

uint64_t hash_of(tg_tensor *x)
{
    const uint8_t *bytes = tg_data(x);
    if (!bytes) return 0;
    uint64_t hash = 1;
    for (size_t i = (size_t)tg_size(x) * tg_dtype_size(tg_dtype_of(x)); i > 0; i--)
        hash = mix(hash, bytes[i - 1]);
    return hash;
}

uint64_t model_hash(const struct model *model)
{
    uint64_t hash = (uint64_t)tg_optimizer_steps(model->optimizer);
    for (int i = 0; i < MODEL_VARIABLES; i++) hash = mix(hash, hash_of(model->variables[i]));
    return hash;
}

uint64_t hash_after_training(uint64_t seed, tg_tensor *images)
{
    struct model model = new_model(seed);
    tg_status status = TG_OK;
    for (int step = 0; step < 3 && status == TG_OK; step++) status = train_step(&model, images);
    uint64_t hash = status == TG_OK ? model_hash(&model) : 0;
    free_model(&model);
    return hash;
}
