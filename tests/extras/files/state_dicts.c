/* Models in state_dicts and checkpoints. tools/record_model.py wrote every_layer.pt. */
#include <math.h>
#include <stdlib.h>

#include "tests/extras/files/scratch.h"
#include "tests/nn/models.h"

#define RECORDED SOURCE_ROOT "/tests/extras/files/every_layer.pt"
#define LOADING(...) TG_OPTIONS(tg_state_dict_options, __VA_ARGS__)
#define CONV(...) TG_OPTIONS(tg_nn_conv_options, __VA_ARGS__)

/* ---- PyTorch's results ---- */

static bool compares;

static tg_tensor *gives(const char *name, tg_tensor *y)
{
    char key[32];
    snprintf(key, sizeof key, "y.%s", name);
    ck_assert_msg(y, "%s", tg_error_message());
    if (compares) ASSERT_FOR(wrong_tensor(y, tg_load_named(RECORDED, key), 1e-5, 1e-5), "%s", name);
    return y;
}

#define LAYER(function, name, ...) gives(name, function(model, name, __VA_ARGS__))

static void run_every_layer(tg_model *model, tg_dtype dtype)
{
    tg_tensor *x = tg_cast(tg_load_named(RECORDED, "x"), dtype), *none = TG_NO_TENSOR, *states[2], *h, *c;
    tg_tensor *steps = tg_gather(x, tg_zeros(TG_INT32, TG_NO_DIMS), 1);
    tg_unstack(tg_cast(tg_load_named(RECORDED, "states"), dtype), 0, states, 2);
    LAYER(tg_nn_conv, "conv1d", steps, 3, 2, 2, 1);
    LAYER(tg_nn_conv_with, "conv2d", x, 6, TG_DIMS(2, 3),
          CONV(.padding = TG_DIMS(0, 1), .dilations = TG_DIMS(2, 1), .groups = 2));
    LAYER(tg_nn_conv_with, "conv3d", tg_reshape(x, TG_DIMS(2, 3, 2, 2, 4)), 2, TG_DIMS(2),
          CONV(.no_bias = true));
    LAYER(tg_nn_conv_with, "depthwise", x, 8, TG_DIMS(3), CONV(.padding = TG_PADDING_SAME, .groups = 4));
    LAYER(tg_nn_conv_transpose_with, "transposed", x, 6, TG_DIMS(3),
          CONV(.strides = TG_DIMS(2), .padding = TG_DIMS(1), .output_padding = TG_DIMS(1), .groups = 2));
    LAYER(tg_nn_conv_transpose, "transposed1d", steps, 3, 4, 2, 1);
    LAYER(tg_nn_batch_norm, "batch_norm", x);
    LAYER(tg_nn_group_norm, "group_norm", x, 2);
    LAYER(tg_nn_layer_norm, "layer_norm", steps);
    LAYER(tg_nn_rms_norm, "rms_norm", steps);
    LAYER(tg_nn_dense, "flat", tg_nn_flatten(x), 2, "identity");
    LAYER(tg_nn_embedding, "embedding", LIST_OF(TG_INT32, 4, 0, 2), 5, 4);
    LAYER(tg_nn_self_attention, "self", steps, 2, true);
    LAYER(tg_nn_cross_attention, "cross", steps, tg_gather(x, tg_ones(TG_INT32, TG_NO_DIMS), 2), 2);
    LAYER(tg_nn_cross_attention, "narrow", steps, LAYER(tg_nn_dense, "dense", steps, 3, "identity"), 2);
    tg_nn_recurrent_options stacked = {.layers = 2, .bidirectional = true};
    LAYER(tg_nn_lstm_with, "lstm", steps, 3, states[0], states[1], none, &h, &c, &stacked);
    gives("lstm_h", h);
    gives("lstm_c", c);
    LAYER(tg_nn_gru_with, "gru", steps, 3, states[0], none, &h, &stacked);
    gives("gru_h", h);
}

START_TEST(every_layer_agrees_with_pytorch_and_saves_what_it_loaded)
{
    tg_dtype dtype = _i ? TG_FLOAT64 : TG_FLOAT32;
    tg_model *model = tg_model_new_with(1, dtype);
    tg_model_set_training(model, false);
    compares = false;
    run_every_layer(model, dtype);
    ASSERT_OK(tg_load_state_dict_with(RECORDED, model, LOADING(.prefix = "model.")));
    compares = true;
    run_every_layer(model, dtype);

    const char *path = scratch_path(_i ? "model.npz" : "model.safetensors");
    ASSERT_OK(tg_save_state_dict(path, model));
    tg_safetensors *saved = tg_safetensors_open(path), *recorded = tg_safetensors_open(RECORDED);
    int count = 0;
    for (const char *name; strncmp(name = tg_safetensors_name(recorded, count), "model.", 6) == 0; count++)
        ASSERT_FOR(
            wrong_tensor(tg_safetensors_load(saved, name + 6), tg_safetensors_load(recorded, name), 0, 0), "%s",
            name);
    ck_assert_int_eq(tg_safetensors_count(saved), count);
    tg_safetensors_close(saved);
    tg_safetensors_close(recorded);
    tg_model_free(model);
}
END_TEST

/* ---- Names that do not fit ---- */

static const char *saved(tg_model *model)
{
    const char *path = scratch_path("saved.safetensors");
    ASSERT_OK(tg_save_state_dict(path, model));
    return path;
}

START_TEST(all_misfits_are_listed_and_nothing_changes)
{
    tg_model *source = new_network(1), *model = tg_model_new(2);
    tg_tensor *x = tg_nn_dense(model, "hidden", drawn(TG_DIMS(4, 5)), 3, "tanh");
    tg_nn_dense(model, "out", tg_nn_layer_norm(model, "norm", x), 7, "identity");
    tg_nn_rms_norm(model, "last", x);
    const char *path = saved(source);
    tg_tensor *before = elements_in(model);
    ASSERT_FAILS_WITH(tg_load_state_dict(path, model), TG_ERROR_ARGUMENT,
                      "does not fit the model; 1 missing: last.weight; "
                      "3 extra: norm.num_batches_tracked, norm.running_mean, norm.running_var; "
                      "2 misshapen: out.bias (float32[2] in the file, float32[7] here), "
                      "out.weight (float32[2, 3] in the file, float32[7, 3] here)");
    ASSERT_FAILS_WITH(tg_load_state_dict_with(path, model, LOADING(.is_partial = true)), TG_ERROR_ARGUMENT,
                      "misshapen");
    ASSERT_FAILS_WITH(tg_load_state_dict_with(path, model, LOADING(.is_partial = true, .prefix = "net.")),
                      TG_ERROR_ARGUMENT, "7 missing");
    ASSERT_FAILS_WITH(tg_load_state_dict_with(path, model, LOADING(.skip = "*")), TG_ERROR_ARGUMENT,
                      "no name is left");
    ASSERT_COPY(elements_in(model), before);

    before = elements_in(tg_model_part(model, "out"));
    ASSERT_OK(tg_load_state_dict_with(path, model, LOADING(.is_partial = true, .skip = "out.*")));
    ASSERT_COPY(tg_model_get(model, "hidden.weight"), tg_model_get(source, "hidden.weight"));
    ASSERT_COPY(elements_in(tg_model_part(model, "out")), before);
    tg_model_free(source);
    tg_model_free(model);
}
END_TEST

START_TEST(a_report_has_the_names_that_a_message_cannot_hold)
{
    tg_model *source = new_network(1), *model = new_network(2);
    for (int i = 0; i < 200; i++) tg_nn_parameter(tg_model_part(model, "%d", i), "weight", TG_NO_DIMS, 0, 0);
    char *text = NULL;
    size_t size = 0;
    FILE *report = open_memstream(&text, &size);
    ASSERT_FAILS_WITH(tg_load_state_dict_with(saved(source), model, LOADING(.report = report)),
                      TG_ERROR_ARGUMENT, " and more");
    fclose(report);
    ck_assert_ptr_eq(strstr(text, "missing: 0.weight\nmissing: 1.weight\n"), text);
    ck_assert_str_eq(strstr(text, "missing: 199"), "missing: 199.weight\n");
    free(text);
    tg_model_free(source);
    tg_model_free(model);
}
END_TEST

START_TEST(a_part_loads_under_its_own_names)
{
    tg_model *source = new_network(1), *model = tg_model_new_with(2, TG_FLOAT16),
             *body = tg_model_part(model, "body");
    ASSERT_FAILS_WITH(tg_load_state_dict(saved(source), body), TG_ERROR_ARGUMENT, "call its layers once first");
    tg_nn_rms_norm(model, "head", network(body, drawn(TG_DIMS(4, 5))));
    ASSERT_OK(tg_load_state_dict(saved(source), body));
    ASSERT_NOTHING_WRONG(wrong_tensor(elements_in(body), elements_in(source), 1e-3, 1e-7));
    ASSERT_FAILS_WITH(tg_save_state_dict(scratch_path("body.pth"), body), TG_ERROR_ARGUMENT,
                      "name it .safetensors");
    tg_model_free(source);
    tg_model_free(model);
}
END_TEST

START_TEST(an_old_batch_norm_needs_no_count_of_batches)
{
    tg_model *model = tg_model_new(1);
    tg_nn_batch_norm(model, "", drawn(TG_DIMS(2, 1)));
    const char *path = scratch_path("old"), *names[] = {"weight", "bias", "running_mean", "running_var"};
    tg_tensor *values[] = {TG_VECTOR(2), TG_VECTOR(3), TG_VECTOR(4), TG_VECTOR(5)};
    tg_save_named(path, names, values, 4);
    ASSERT_OK(tg_load_state_dict(path, model));
    ASSERT_EXACTLY(elements_in(model), 2, 3, 4, 5, 0);
    values[0] = LIST_OF(TG_INT32, 2);
    tg_save_named(path, names, values, 4);
    ASSERT_FAILS_WITH(tg_load_state_dict(path, model), TG_ERROR_ARGUMENT, "int32[1] in the file");
    tg_model_free(model);
}
END_TEST

START_TEST(tied_weights_need_one_name_and_must_agree)
{
    tg_model *model = tg_model_new(1);
    tg_nn_parameter(model, "a", TG_DIMS(1), 7, 0);
    tg_model_tie(model, "b", "a");
    ASSERT_EXACTLY(tg_load_named(saved(model), "b"), 7);
    ASSERT_OK(tg_load_state_dict(saved(model), model));
    const char *path = scratch_path("tied"), *names[] = {"b", "a"};
    tg_tensor *values[] = {TG_VECTOR(2), TG_VECTOR(3)};
    tg_save_named(path, names, values, 1);
    ASSERT_OK(tg_load_state_dict(path, model));
    tg_save_named(path, names, values, 2);
    ASSERT_FAILS_WITH(tg_load_state_dict(path, model), TG_ERROR_ARGUMENT, "'b' is tied to 'a' here");
    ASSERT_EXACTLY(elements_in(model), 2, 2);
    tg_model_free(model);
}
END_TEST

/* ---- Other dtypes ---- */

static const struct conversion {
    tg_dtype from, to;
    double number, loaded;
    const char *refusal;
} conversions[] = {
    {TG_FLOAT32, TG_FLOAT16, 1e6, .refusal = "'x' holds 1e+06"},
    {TG_FLOAT32, TG_FLOAT16, -65520, .refusal = "does not fit its float16"},
    {TG_FLOAT32, TG_FLOAT16, 65519, 65504},
    {TG_FLOAT32, TG_FLOAT16, -INFINITY, -INFINITY},
    {TG_FLOAT32, TG_FLOAT16, NAN, NAN},
    {TG_BFLOAT16, TG_FLOAT16, 0x1p20, .refusal = "float16"},
    {TG_FLOAT32, TG_BFLOAT16, 3.4e38, .refusal = "bfloat16"},
    {TG_FLOAT64, TG_FLOAT32, 1e39, .refusal = "float32"},
    {TG_INT64, TG_INT32, 0x1p32, .refusal = "int32"},
    {TG_INT64, TG_INT32, -7, -7},
    {TG_FLOAT16, TG_INT64, 2048, 2048},
    {TG_FLOAT16, TG_INT64, 0.5, .refusal = "holds 0.5"},
    {TG_FLOAT16, TG_INT64, INFINITY, .refusal = "int64"},
    {TG_FLOAT16, TG_INT32, NAN, .refusal = "int32"},
    {TG_FLOAT16, TG_BOOL, 1, 1},
    {TG_UINT8, TG_BOOL, 2, .refusal = "bool"},
};

START_TEST(a_number_may_round_but_is_not_lost)
{
    const struct conversion *c = &conversions[_i];
    const char *path = scratch_path("x.safetensors");
    tg_model *model = tg_model_new(1);
    tg_tensor *x = tg_nn_buffer(model, "x", LIST_OF(c->to, 0, 0));
    ASSERT_OK(tg_save_named(path, (const char *[]){"x"}, (tg_tensor *[]){LIST_OF(c->from, 1, c->number)}, 1));
    if (c->refusal)
        ASSERT_FAILS_WITH(tg_load_state_dict(path, model), TG_ERROR_ARGUMENT, c->refusal);
    else
        ASSERT_OK(tg_load_state_dict(path, model));
    ASSERT_EXACTLY(x, !c->refusal, c->loaded);
    tg_model_free(model);
}
END_TEST

/* As {k: v.half()} leaves it, after a short run and after one of more than 65,504 batches. */
START_TEST(a_batch_norm_loads_from_float16_throughout)
{
    tg_model *model = tg_model_new(1);
    tg_nn_batch_norm(model, "", drawn(TG_DIMS(2, 1)));
    const char *path = scratch_path("half.safetensors"),
               *names[] = {"weight", "bias", "running_mean", "running_var", "num_batches_tracked"};
    tg_tensor *values[COUNT(names)];
    for (int i = 0; i < 4; i++) values[i] = LIST_OF(TG_FLOAT16, i + 2);
    values[4] = tg_cast(tg_fill(TG_INT64, TG_NO_DIMS, _i ? 100000 : 600), TG_FLOAT16);
    ASSERT_OK(tg_save_named(path, names, values, COUNT(names)));
    ASSERT_OK(tg_load_state_dict(path, model));
    ASSERT_EXACTLY(elements_in(model), 2, 3, 4, 5, _i ? 0 : 600);
    tg_model_free(model);
}
END_TEST

/* ---- Checkpoints ---- */

START_TEST(a_resumed_run_has_the_same_bits)
{
    const char *path = scratch_path("run");
    tg_tensor *x = drawn(TG_DIMS(8, 5)), *ends[2];
    for (int resumes = 0; resumes < 2; resumes++) {
        tg_model *model = new_network((uint64_t)resumes);
        tg_model_tie(model, "again", "out.bias");
        tg_model_get(model, "again");
        tg_optimizer *adam = adam_for(model);
        const tg_checkpoint_item items[] = {tg_checkpoint_optimizer("adam", adam),
                                            tg_checkpoint_model("net", model)};
        for (int i = 0; !resumes && i < 3; i++) train_network(model, adam, x);
        ASSERT_OK(resumes ? tg_load_checkpoint(path, items, 2) : tg_save_checkpoint(path, items, 2));
        for (int i = 0; i < 3; i++) train_network(model, adam, x);
        ends[resumes] = elements_in(model);
        tg_optimizer_free(adam);
        tg_model_free(model);
    }
    ASSERT_COPY(ends[1], ends[0]);

    /* The names and shapes are those of the format. */
    tg_safetensors *file = tg_safetensors_open(path);
    ck_assert_str_eq(tg_safetensors_metadata(file, "tapegrad.checkpoint/net"), "model");
    ASSERT_SHAPE(tg_safetensors_load(file, "net"), TG_INT64, TG_NO_DIMS);
    ASSERT_SHAPE(tg_safetensors_load(file, "net/out.weight"), TG_FLOAT32, TG_DIMS(3, 2));
    ASSERT_SHAPE(tg_safetensors_load(file, "adam/net/out.bias/exp_avg"), TG_FLOAT32, TG_DIMS(2));
    ck_assert(!tg_safetensors_has(file, "net/again"));
    tg_safetensors_close(file);
}
END_TEST

START_TEST(a_checkpoint_needs_the_same_model)
{
    const char *path = scratch_path("run");
    tg_model *source = new_network(1), *model = tg_model_new(2);
    tg_checkpoint_item item = tg_checkpoint_model("net", source);
    ASSERT_OK(tg_save_checkpoint(path, &item, 1));
    item = tg_checkpoint_model("net", model);
    ASSERT_FAILS_WITH(tg_load_checkpoint(path, &item, 1), TG_ERROR_ARGUMENT, "call its layers once first");
    tg_nn_dense(model, "hidden", drawn(TG_DIMS(5)), 3, "tanh");
    ASSERT_FAILS_WITH(tg_load_checkpoint_with(path, &item, 1, true, NULL), TG_ERROR_ARGUMENT,
                      "'net/norm.bias'");
    tg_model_free(source);
    tg_model_free(model);
}
END_TEST

/* ---- Files that a release wrote, which are never written anew ---- */

#define STORED SOURCE_ROOT "/tests/extras/files/model_v1"

static tg_model *new_stored_model(void)
{
    tg_model *model = tg_model_new(2);
    tg_tensor *x = tg_nn_embedding(model, "words", TENSOR_OF(TG_INT32, TG_DIMS(1, 2), 0, 1), 2, 2);
    x = tg_nn_batch_norm(model, "norm", tg_nn_conv(model, "conv", x, 2, 2, 1, 1));
    tg_model_tie(model, "head.weight", "words.weight");
    ck_assert_ptr_nonnull(tg_nn_dense(model, "head", tg_nn_dense(model, "fc", x, 2, "relu"), 2, "identity"));
    return model;
}

/* Each of its tensors counted on from the last, in the order of their making, and then every parameter took one
 * step of Adam, at rate 0.25 with both betas 0.5, on a gradient of 2. */
static void assert_stored_values(tg_model *model, double moved)
{
    static const struct {
        const char *name;
        double first, count;
        bool is_buffer;
    } tensors[] = {{"words.weight", 1, 4},
                   {"conv.weight", 5, 8},
                   {"conv.bias", 13, 2},
                   {"norm.weight", 15, 2},
                   {"norm.bias", 17, 2},
                   {"norm.running_mean", 19, 2, true},
                   {"norm.running_var", 21, 2, true},
                   {"norm.num_batches_tracked", 23, 1, true},
                   {"head.weight", 1, 4},
                   {"fc.weight", 24, 4},
                   {"fc.bias", 28, 2},
                   {"head.bias", 30, 2}};
    ck_assert_int_eq(tg_size(tg_model_names(model)), COUNT(tensors));
    for (int i = 0; i < COUNT(tensors); i++) {
        tg_tensor *x = tg_cast(tg_reshape(tg_model_get(model, tensors[i].name), TG_DIMS(-1)), TG_FLOAT32);
        tg_tensor *start = tg_range(TG_FLOAT32, tensors[i].first, tensors[i].first + tensors[i].count, 1);
        ASSERT_FOR(wrong_tensor(x, tg_shift(start, tensors[i].is_buffer ? 0 : -moved), 1e-6, 0), "%s",
                   tensors[i].name);
    }
}

START_TEST(a_stored_state_dict_loads)
{
    tg_model *model = new_stored_model();
    ASSERT_OK(tg_load_state_dict(_i ? STORED "_state_dict.npz" : STORED "_state_dict.safetensors", model));
    assert_stored_values(model, 0.25);
    tg_model_free(model);
}
END_TEST

START_TEST(a_stored_checkpoint_of_a_model_resumes)
{
    tg_model *model = new_stored_model();
    tg_optimizer *adam =
        tg_adam_with(tg_model_trainable(model), tg_model_trainable_count(model), 9, 0.5, 0.5, 1e-8, 0, false);
    const tg_checkpoint_item items[] = {tg_checkpoint_model("net", model),
                                        tg_checkpoint_optimizer("adam", adam)};
    ASSERT_OK(tg_load_checkpoint(STORED "_checkpoint.safetensors", items, COUNT(items)));
    assert_stored_values(model, 0.25);
    uint64_t state = 0;
    ASSERT_OK(tg_generator_get_state(tg_model_generator(model), &state));
    ck_assert_uint_eq(state, 77);

    /* After a gradient of 5, the corrected moments are (2 + 2 * 5) / 3 = 4 and (4 + 2 * 25) / 3 = 18. */
    tg_tensor *gradients[8];
    ck_assert_int_eq(tg_model_trainable_count(model), COUNT(gradients));
    for (int i = 0; i < COUNT(gradients); i++)
        gradients[i] = tg_fill(TG_FLOAT32, tg_shape(tg_model_trainable(model)[i]), 5);
    ASSERT_OK(tg_apply_gradients(adam, gradients, COUNT(gradients)));
    assert_stored_values(model, 0.25 + 0.25 * 4 / sqrt(18));
    tg_optimizer_free(adam);
    tg_model_free(model);
}
END_TEST

/* Its weights are square, so each would fit, transposed. */
START_TEST(a_checkpoint_is_no_state_dict)
{
    tg_model *model = new_stored_model();
    ASSERT_FAILS_WITH(
        tg_load_state_dict_with(STORED "_checkpoint.safetensors", model, LOADING(.prefix = "net/")),
        TG_ERROR_FORMAT, "read it with tg_load_checkpoint_with");
    ASSERT_FAILS_WITH(tg_load_checkpoint(STORED "_state_dict.safetensors",
                                         (tg_checkpoint_item[]){tg_checkpoint_model("net", model)}, 1),
                      TG_ERROR_FORMAT, "read it with tg_load_state_dict");
    tg_model_free(model);
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_loop_test(cases, every_layer_agrees_with_pytorch_and_saves_what_it_loaded, 0, 2);
    tcase_add_test(cases, all_misfits_are_listed_and_nothing_changes);
    tcase_add_test(cases, a_report_has_the_names_that_a_message_cannot_hold);
    tcase_add_test(cases, a_part_loads_under_its_own_names);
    tcase_add_test(cases, an_old_batch_norm_needs_no_count_of_batches);
    tcase_add_test(cases, tied_weights_need_one_name_and_must_agree);
    ADD_FOR_ROWS(a_number_may_round_but_is_not_lost, conversions);
    tcase_add_loop_test(cases, a_batch_norm_loads_from_float16_throughout, 0, 2);
    tcase_add_test(cases, a_resumed_run_has_the_same_bits);
    tcase_add_test(cases, a_checkpoint_needs_the_same_model);
    tcase_add_loop_test(cases, a_stored_state_dict_loads, 0, 2);
    tcase_add_test(cases, a_stored_checkpoint_of_a_model_resumes);
    tcase_add_test(cases, a_checkpoint_is_no_state_dict);
}
