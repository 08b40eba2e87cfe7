/* What the tests of models share. */
#ifndef TAPEGRAD_TESTS_NN_MODELS_H
#define TAPEGRAD_TESTS_NN_MODELS_H

#include <string.h>

#include "tests/helpers/support.h"

static inline tg_tensor *drawn(tg_dims shape) { return drawn_tensor(TG_FLOAT32, shape, -1, 1); }

/* Has the parameters hidden.weight, hidden.bias, norm.weight, norm.bias, out.weight and out.bias. */
static inline tg_tensor *network(tg_model *model, tg_tensor *x)
{
    x = tg_nn_batch_norm(model, "norm", tg_nn_dense(model, "hidden", x, 3, "tanh"));
    return tg_nn_dense(model, "out", tg_nn_dropout(model, x, 0.25), 2, "identity");
}

static inline tg_model *new_network(uint64_t seed)
{
    tg_model *model = tg_model_new(seed);
    ck_assert_ptr_nonnull(network(model, tg_eye(TG_FLOAT32, 4, 5)));
    return model;
}

static inline tg_optimizer *adam_for(tg_model *model)
{
    return tg_adam(tg_model_trainable(model), tg_model_trainable_count(model), 0.1);
}

static inline tg_status train_network(tg_model *model, tg_optimizer *optimizer, tg_tensor *x)
{
    tg_tape_begin();
    return tg_minimize(optimizer, tg_mean(tg_square(network(model, x)), TG_ALL_AXES));
}

/* The model's names, joined by spaces, until the next call. */
static inline const char *names_of(tg_model *model)
{
    static char text[1024];
    tg_tensor *names = tg_model_names(model);
    char *end = stpcpy(text, "");
    for (int64_t i = 0; i < tg_size(names); i++)
        end = stpcpy(stpcpy(end, i ? " " : ""), ((const char *const *)tg_data(names))[i]);
    return text;
}

/* All of its tensors, end to end. */
static inline tg_tensor *elements_in(tg_model *model)
{
    tg_tensor *names = tg_model_names(model), *all = tg_zeros(TG_FLOAT64, TG_DIMS(0));
    for (int64_t i = 0; i < tg_size(names); i++) {
        tg_tensor *x = tg_model_get(model, ((const char *const *)tg_data(names))[i]);
        all = tg_concat((tg_tensor *[]){all, tg_reshape(tg_cast(x, TG_FLOAT64), TG_DIMS(-1))}, 2, 0);
    }
    return all;
}

#define ASSERT_ALIKE(x, expected) ASSERT_NOTHING_WRONG(wrong_tensor(x, expected, 1e-5, 1e-5))

#endif
