#include "tests/host/calls/arguments.h"

DEFINE_FREE(tg_model_free)
DEFINE_FREE(tg_optimizer_free)

static tg_model *with_a_layer(tg_model *model)
{
    return tg_nn_dense(model, "fc", matrix(), 2, "relu") ? model : NULL;
}

static tg_model *model(void) { return NEW_OBJECT(tg_model, tg_model_free, with_a_layer(tg_model_new(1))); }

/* Arguments are evaluated in no fixed order, so the one that comes first makes both. */
static struct training {
    tg_tensor *sign_of_life;
    tg_model *model;
    tg_optimizer *adam;
} * training(void)
{
    static struct training training;
    if (is_alive(training.sign_of_life)) return &training;
    training.sign_of_life = ones(TG_FLOAT32, TG_NO_DIMS);
    training.model = PREPARED(model());
    training.adam =
        PREPARED(OWNED(tg_optimizer, tg_optimizer_free, tg_adam(tg_model_trainable(training.model), 2, 1)));
    return &training;
}

#define OPTIONS(type, ...) (&(type){__VA_ARGS__})

void call_models(void)
{
    CALL_AND_FREE(tg_model, tg_model_free, tg_model_new, 1);
    CALL_AND_FREE(tg_model, tg_model_free, tg_model_new_with, 1, dtype(TG_FLOAT16));
    FREES(tg_model_free, tg_model_new(1));
    CALL(tg_model_part, model(), GIVEN("block.%d"), 1);
    CALL(tg_model_get, model(), name("fc.bias"));
    CALL(tg_model_names, model());
    CALL(tg_model_tie, model(), GIVEN("head.weight"), name("fc.weight"));
    CALL(tg_model_print, stream(), model());
    CALL(tg_model_set_training, model(), false);
    CALL(tg_model_is_training, model());
    CALL(tg_model_generator, model());
    CALL(tg_model_set_frozen, model(), name("*.bias"), true);
    CALL(tg_model_trainable, model());
    CALL(tg_model_trainable_count, model());
    CALL(tg_model_reopen, model());
    CALL(tg_optimizer_set_group, object(training()->adam, tg_optimizer_free_any),
         GIVEN(((tg_tensor *[]){handle(PREPARED(tg_model_get(training()->model, "fc.bias")))})), (int)amount(1),
         positive(1), positive(1));
    CALL(tg_optimizer_set_group_by_name, object(training()->adam, tg_optimizer_free_any),
         object(training()->model, tg_model_free_any), name("*.bias"), positive(1), positive(1));
#ifdef HAS_IO
    const char *path = SCRATCH "/probed_model";
    CALL(tg_save_state_dict, GIVEN(path), model());
    CALL(tg_load_state_dict, name(path), model());
    CALL(tg_load_state_dict_with, name(path), model(), OPTIONS(tg_state_dict_options, .skip = "*.bias"));
    SUCCEEDS(tg_checkpoint_model, (NULL, NULL));
    CALL(tg_save_checkpoint, path, (tg_checkpoint_item[]){tg_checkpoint_model("model", model())}, 1);
    CALL(tg_load_checkpoint, path, (tg_checkpoint_item[]){tg_checkpoint_model("model", model())}, 1);
#endif
}

#define LAYER model(), GIVEN("layer")

static tg_tensor *steps(void) { return floats(TG_DIMS(2, 2, 2)); }
static tg_tensor *state(void) { return optional(ones(TG_FLOAT32, TG_DIMS(1, 2, EITHER(2, 3, "3")))); }
static tg_tensor *lengths(void) { return optional(ones(TG_INT32, TG_DIMS(2))); }
static tg_tensor *mask(void) { return optional(ones(TG_BOOL, TG_DIMS(2, 2))); }

#define CONV OPTIONS(tg_nn_conv_options, .groups = amount(2), .activation = known("relu"))
#define NORM OPTIONS(tg_nn_norm_options, .epsilon = positive(1))
#define ATTENTION OPTIONS(tg_nn_attention_options, .dropout = positive(0.5))
#define RECURRENT OPTIONS(tg_nn_recurrent_options, .layers = (int)amount(1), .dropout = positive(0.5))

void call_nn(void)
{
    tg_tensor *last[2];
    CALL(tg_nn_parameter, LAYER, shape(TG_DIMS(2, 2)), 0, positive(1));
    CALL(tg_nn_parameter_from, LAYER, matrix());
    CALL(tg_nn_buffer, LAYER, indices());
    CALL(tg_nn_dense, LAYER, matrix(), amount(2), name("relu"));
    CALL(tg_nn_dense_with, LAYER, matrix(), amount(2), name("relu"),
         OPTIONS(tg_nn_dense_options, .no_bias = false));
    CALL(tg_nn_embedding, LAYER, indices(), amount(2), amount(2));
    CALL(tg_nn_embedding_with, LAYER, indices(), amount(2), amount(2),
         OPTIONS(tg_nn_embedding_options, .has_padding_id = true, .padding_id = amount(1)));
    CALL(tg_nn_dropout, model(), matrix(), positive(0.5));
    CALL(tg_nn_conv, LAYER, steps(), amount(2), amount(2), amount(1), amount(1));
    CALL(tg_nn_conv_with, LAYER, steps(), amount(2), dims(TG_DIMS(2), "9"), CONV);
    CALL(tg_nn_conv_transpose, LAYER, steps(), amount(2), amount(2), amount(1), amount(1));
    CALL(tg_nn_conv_transpose_with, LAYER, steps(), amount(2), dims(TG_DIMS(2), "9"), CONV);
    CALL(tg_nn_flatten, anything());
    CALL(tg_nn_batch_norm, LAYER, matrix());
    CALL(tg_nn_batch_norm_with, LAYER, matrix(), NORM);
    CALL(tg_nn_layer_norm, LAYER, matrix());
    CALL(tg_nn_layer_norm_with, LAYER, matrix(), NORM);
    CALL(tg_nn_rms_norm, LAYER, matrix());
    CALL(tg_nn_rms_norm_with, LAYER, matrix(), NORM);
    CALL(tg_nn_group_norm, LAYER, steps(), amount(2));
    CALL(tg_nn_group_norm_with, LAYER, steps(), amount(2), NORM);
    CALL(tg_nn_self_attention, LAYER, steps(), amount(2), true);
    CALL(tg_nn_self_attention_with, LAYER, steps(), amount(2), true, mask(), ATTENTION);
    CALL(tg_nn_cross_attention, LAYER, steps(), steps(), amount(2));
    CALL(tg_nn_cross_attention_with, LAYER, steps(), steps(), amount(2), mask(), ATTENTION);
    CALL(tg_nn_lstm, LAYER, steps(), amount(2));
    CALL(tg_nn_lstm_with, LAYER, steps(), amount(2), state(), state(), lengths(), &last[0], &last[1],
         RECURRENT);
    CALL(tg_nn_gru, LAYER, steps(), amount(2));
    CALL(tg_nn_gru_with, LAYER, steps(), amount(2), state(), lengths(), last, RECURRENT);
}
