/* A loaded model's weights, gradients and compiled steps. */
#include "tests/extras/onnx/models.h"
#include "tests/helpers/allocator.h"

/* Per channel, y = 2 (w x - mean) + offset, and then each pixel twice; flattened by way of shape arithmetic. */
#define NETWORK                                                                                               \
    GRAPH(13,                                                                                                 \
          X_TO_Y FLOATS("conv.weight", "2, 1, 1, 1", 1, 3) FLOATS("norm.weight", "2", 1, 1) FLOATS(           \
              "norm.bias", "2", 0, 10) FLOATS("norm.mean", "2", 1, 0) FLOATS("norm.variance", "2", 1, 1)      \
              FLOATS("two", "", 2) FLOATS("head", "2", 1, 1) FLOATS("tail", "2", 1, 2) INT64S("zero", "1", 0) \
                  INT64S("rest", "1", -1) NODE("Conv", "'x', 'conv.weight'", "'a'",                           \
                                               "") NODE("Identity", "'norm.variance'", "'variance'", "")      \
                      NODE("BatchNormalization", "'a', 'norm.weight', 'norm.bias', 'norm.mean', 'variance'",  \
                           "'b'", FLOAT("epsilon", 0)) NODE("Mul", "'b', 'two'", "'c'", "")                   \
                          NODE("Concat", "'head', 'tail'", "'scales'", INT("axis", 0))                        \
                              NODE("Resize", "'c', '', 'scales'", "'d'", "")                                  \
                                  NODE("Shape", "'d'", "'shape'", "")                                         \
                                      NODE("Gather", "'shape', 'zero'", "'batch'", "")                        \
                                          NODE("Concat", "'batch', 'rest'", "'flat'", INT("axis", 0))         \
                                              NODE("Reshape", "'d', 'flat'", "'y'", ""))

static tg_tensor *pixels(tg_tensor *values) { return tg_reshape(values, TG_DIMS(-1, 1, 1, 1)); }

START_TEST(weights_are_what_can_be_trained)
{
    tg_onnx *model = tg_onnx_load(encoded(NETWORK));
    tg_model *weights = tg_onnx_weights(model);
    assert_strings(tg_model_names(weights), "conv.weight|norm.weight|norm.bias|norm.mean|norm.variance");
    ck_assert_int_eq(tg_model_trainable_count(weights), 3);

    tg_tensor *xs[] = {pixels(TG_VECTOR(5)), tg_model_get(weights, "conv.weight")}, *y = NULL, *gradients[2];
    tg_tape_begin();
    ASSERT_OK(tg_onnx_run(model, xs, &y));
    ASSERT_NEAR(y, 8, 8, 50, 50);
    ASSERT_OK(tg_backward(y, TG_NO_TENSOR, xs, 2, gradients));
    ASSERT_NEAR(gradients[0], 4 * (1 + 3));
    ASSERT_NEAR(gradients[1], 4 * 5, 4 * 5);
    tg_onnx_free(model);
}
END_TEST

START_TEST(a_compiled_model_follows_its_inputs_and_weights)
{
    tg_onnx *model = tg_onnx_load(encoded(NETWORK));
    tg_program *program = tg_compile(run_model, model, 1, 1);
    tg_tensor *y = NULL;
    ASSERT_OK(tg_run(program, (tg_tensor *[]){pixels(TG_VECTOR(5))}, &y));
    ASSERT_OK(tg_assign(tg_model_get(tg_onnx_weights(model), "conv.weight"), pixels(TG_VECTOR(2, 0))));
    ASSERT_OK(tg_run(program, (tg_tensor *[]){pixels(TG_VECTOR(3))}, &y));
    ASSERT_NEAR(y, 10, 10, 20, 20);
    ASSERT_OK(tg_run(program, (tg_tensor *[]){pixels(TG_VECTOR(1, 2))}, &y));
    ASSERT_SHAPE(y, TG_FLOAT32, TG_DIMS(2, 4));
    tg_program_free(program);
    tg_onnx_free(model);
}
END_TEST

START_TEST(a_shape_that_is_an_input_cannot_be_compiled)
{
    tg_onnx *model = tg_onnx_load(
        encoded(GRAPH(13, X_TO_Y INPUT("s", 7) NODE("Reshape", "'x', 's'", "'y'", "name: 'fold'"))));
    tg_program *program = tg_compile(run_model, model, 2, 1);
    tg_tensor *y = NULL;
    ASSERT_FAILS_WITH(tg_run(program, (tg_tensor *[]){TG_VECTOR(1, 2), LIST_OF(TG_INT64, 2, 1)}, &y),
                      TG_ERROR_ARGUMENT, "node 'fold' (Reshape): input 1 is read on the host");
    tg_program_free(program);
    tg_onnx_free(model);
}
END_TEST

struct choice {
    tg_onnx *model;
    int64_t shape[2];
};

static tg_status run_chosen(tg_tensor *const *inputs, tg_tensor **outputs, void *context)
{
    const struct choice *choice = context;
    return tg_onnx_run(choice->model,
                       (tg_tensor *[]){*inputs, tg_from_data(TG_INT64, TG_DIMS(2), choice->shape)}, outputs);
}

/* The second shape says the same as the first in other numbers, and the third does not. */
START_TEST(a_compiled_model_follows_a_shape_from_the_host)
{
    struct choice choice = {
        tg_onnx_load(encoded(GRAPH(13, X_TO_Y INPUT("s", 7) NODE("Reshape", "'x', 's'", "'y'", ""))))};
    tg_program *program = tg_compile(run_chosen, &choice, 1, 1);
    static const int64_t shapes[][2] = {{2, 3}, {2, -1}, {3, 2}, {3, 2}, {6, 1}, {2, 3}};
    for (int i = 0; i < COUNT(shapes); i++) {
        tg_tensor *y = NULL;
        memcpy(choice.shape, shapes[i], sizeof choice.shape);
        ASSERT_OK(tg_run(program, (tg_tensor *[]){TG_VECTOR(1, 2, 3, 4, 5, 6)}, &y));
        ASSERT_SHAPE(y, TG_FLOAT32, TG_DIMS(*shapes[i], 6 / *shapes[i]));
    }
    tg_program_free(program);
    tg_onnx_free(choice.model);
}
END_TEST

#define TIMES(factor) GRAPH(13, X_TO_Y FLOATS("c", "", factor) NODE("Mul", "'x', 'c'", "'y'", ""))

START_TEST(a_compiled_step_follows_a_change_of_model)
{
    tg_onnx *models[] = {tg_onnx_load(encoded(TIMES(2))), tg_onnx_load(encoded(TIMES(3)))};
    struct choice choice = {0};
    tg_program *program = tg_compile(run_chosen, &choice, 1, 1);
    for (int i = 0; i < 6; i++) {
        tg_tensor *y = NULL;
        choice.model = models[i / 2 % 2];
        ASSERT_OK(tg_run(program, (tg_tensor *[]){TG_VECTOR(i)}, &y));
        ASSERT_EXACTLY(y, i * (2.0 + (choice.model == models[1])));
    }
    tg_program_free(program);
    for (int i = 0; i < COUNT(models); i++) tg_onnx_free(models[i]);
}
END_TEST

/* A large pin is a tensor like an input, so only their order changes. */
START_TEST(a_compiled_step_follows_a_later_pin)
{
    tg_onnx *model = tg_onnx_load(encoded(GRAPH(13, X_TO_Y INPUT("b", 1) NODE("Sub", "'x', 'b'", "'y'", ""))));
    tg_program *program = tg_compile(run_model, model, 2, 1);
    tg_tensor *inputs[] = {tg_ones(TG_FLOAT32, TG_DIMS(300)), tg_zeros(TG_FLOAT32, TG_DIMS(300))}, *y = NULL;
    for (int i = 0; i < 4; i++) {
        if (i == 2) ASSERT_OK(tg_onnx_pin(model, "x", tg_fill(TG_FLOAT32, TG_DIMS(300), 100)));
        ASSERT_OK(tg_run(program, inputs, &y));
        ASSERT_EXACTLY(tg_at(y, 0), i < 2 ? 1 - 0 : 100 - 1);
    }
    tg_program_free(program);
    tg_onnx_free(model);
}
END_TEST

START_TEST(trained_weights_are_written_back)
{
    tg_onnx *model = tg_onnx_load(encoded(NETWORK));
    tg_model *weights = tg_onnx_weights(model);
    ASSERT_OK(tg_model_set_frozen(weights, "*.weight", true));
    tg_optimizer *sgd = tg_sgd(tg_model_trainable(weights), tg_model_trainable_count(weights), 0.25);
    tg_tensor *x = pixels(TG_VECTOR(5)), *y = NULL;
    for (int step = 1; step <= 2; step++) {
        tg_tape_begin();
        ASSERT_OK(tg_onnx_run(model, &x, &y));
        ASSERT_OK(tg_minimize(sgd, tg_sum(y, TG_ALL_AXES))); /* takes 1 from each bias */
        ASSERT_OK(tg_onnx_write_back(model, scratch_path("tuned.onnx")));
        ASSERT_NEAR(output_of(scratch_path("tuned.onnx"), &x), 8 - 2 * step, 8 - 2 * step, 50 - 2 * step,
                    50 - 2 * step);
    }
    tg_optimizer_free(sgd);
    tg_onnx_free(model);
}
END_TEST

START_TEST(long_names_that_start_alike_stay_apart)
{
    char text[4096], stem[601] = "";
    memset(stem, 'w', sizeof stem - 1);
    snprintf(text, sizeof text,
             GRAPH(13, OUTPUT("y") FLOATS("%sa", "1", 5) FLOATS("%sb", "1", 3)
                           NODE("Sub", "'%sa', '%sb'", "'y'", "")),
             stem, stem, stem, stem);
    ASSERT_EXACTLY(output_of(encoded(text), NULL), 2);
}
END_TEST

#define CONSTANT(name, dims, ...)                                                                              \
    NODE("Constant", "", "'" name "'",                                                                         \
         "attribute { name: 'value' type: TENSOR t { data_type: 1 dims: [" dims "] float_data: [" #__VA_ARGS__ \
         "] } }")

START_TEST(constant_nodes_are_weights_and_codes_are_written_back)
{
    tg_onnx *model = tg_onnx_load(encoded(GRAPH(
        13, X_TO_Y CONSTANT("scales", "2", 1, 10) CONSTANT("w", "2", 1, 2) CONSTANT("three", "1", 3)
                CONSTANT("/Constant_2_output_0", "2", 0,
                         0) " initializer { name: 'codes' data_type: 3 dims: 2 int32_data: [-128, 127] "
                            "}" NODE("DequantizeLinear", "'codes', 'scales'", "'d'", INT("axis", 0))
                                NODE("Sum", "'x', 'd', 'w', 'three', '/Constant_2_output_0'", "'y'", ""))));
    tg_model *weights = tg_onnx_weights(model);
    assert_strings(tg_model_names(weights), "scales|w");
    ck_assert_int_eq(tg_model_trainable_count(weights), 1);
    ASSERT_OK(tg_assign(*tg_model_trainable(weights), TG_VECTOR(25, 27)));
    ASSERT_OK(tg_onnx_write_back(model, scratch_path("tuned.onnx")));
    ASSERT_EXACTLY(output_of(scratch_path("tuned.onnx"), (tg_tensor *[]){TG_VECTOR(0)}), -100, 1300);
    tg_onnx_free(model);
}
END_TEST

/* As each of PyTorch's exporters writes fc(fc(net.0(x))), when the two layers start equal. */
#define FROM_PYTORCH(weight, ...)                                                   \
    "producer_name: 'pytorch' " GRAPH(18, X_TO_Y FLOATS(weight, "2, 2", 1, 0, 0, 1) \
                                              FLOATS("net.0.bias", "2", 1, 1) __VA_ARGS__)
#define LINEAR(x, weight, bias, y, product, sum)                 \
    NODE("MatMul", "'" x "', '" weight "'", "'" y "_'", product) \
    NODE("Add", "'" y "_', '" bias "'", "'" y "'", sum)
#define AT(path) "name: '" path "/MatMul'", "name: '" path "/Add'"
#define SCOPE(layer) \
    "metadata_props { key: 'pkg.torch.onnx.name_scopes' value: \"['', '" layer "', 'linear']\" }"
#define IN(layer) SCOPE(layer), SCOPE(layer)
#define LAYER(...) LINEAR(__VA_ARGS__)
#define MERGED(from, to) NODE("Identity", "'" from "'", "'" to "'", "")

static const struct export { const char *model, *names; }
exports[] = {
    {FROM_PYTORCH("onnx::MatMul_7",
                  MERGED("onnx::MatMul_7", "onnx::MatMul_8") MERGED("onnx::MatMul_8", "onnx::MatMul_9") MERGED(
                      "net.0.bias", "fc.bias") LAYER("x", "onnx::MatMul_7", "net.0.bias", "a", AT("/net/net.0"))
                      LAYER("a", "onnx::MatMul_8", "fc.bias", "b", AT("/fc"))
                          LAYER("b", "onnx::MatMul_9", "fc.bias", "y", AT("/fc_1"))),
     "onnx::MatMul_7|net.0.bias|onnx::MatMul_8|fc.bias|net.0.onnx::MatMul_7|fc.onnx::MatMul_8"},
    /* The first is in a list that is never called. */
    {FROM_PYTORCH("onnx::MatMul_7", MERGED("onnx::MatMul_7", "onnx::MatMul_8") MERGED("net.0.bias", "fc.bias")
                                        LAYER("x", "onnx::MatMul_7", "net.0.bias", "a", AT("/0"))
                                            LAYER("a", "onnx::MatMul_8", "fc.bias", "b", AT("/fc"))
                                                LAYER("b", "onnx::MatMul_8", "fc.bias", "y", AT("/fc_1"))),
     "onnx::MatMul_7|net.0.bias|onnx::MatMul_8|fc.bias|net.0.onnx::MatMul_7|fc.onnx::MatMul_8"},
    {FROM_PYTORCH("val_2", LAYER("x", "val_2", "net.0.bias", "a", "", SCOPE("net.0"))
                               LAYER("a", "val_2", "net.0.bias", "b", IN("fc"))
                                   LAYER("b", "val_2", "net.0.bias", "y", IN("fc"))),
     "val_2|net.0.bias|fc.val_2|fc.net.0.bias|net.0.val_2"},
};

START_TEST(a_pattern_has_all_of_its_layer_and_nothing_of_another)
{
    tg_onnx *model = tg_onnx_load(encoded(exports[_i].model));
    tg_model *weights = tg_onnx_weights(model);
    assert_strings(tg_model_names(weights), exports[_i].names);
    ASSERT_OK(tg_model_set_frozen(weights, "*", true));
    ASSERT_OK(tg_model_set_frozen(weights, "fc.*", false));
    ck_assert_int_eq(tg_model_trainable_count(weights), 2);
    for (int i = 0; i < 2; i++)
        ASSERT_OK(tg_assign(tg_model_trainable(weights)[i], tg_scale(tg_model_trainable(weights)[i], 3)));
    ASSERT_OK(tg_onnx_write_back(model, scratch_path("tuned.onnx")));
    tg_onnx_free(model);
    model = tg_onnx_load(scratch_path("tuned.onnx"));
    assert_strings(tg_model_names(tg_onnx_weights(model)), exports[_i].names);
    tg_tensor *x = TG_VECTOR(1, 2);
    ASSERT_OK(tg_onnx_run(model, &x, &x));
    ASSERT_EXACTLY(x, 3 * (3 * 2 + 3) + 3, 3 * (3 * 3 + 3) + 3);
    tg_onnx_free(model);
}
END_TEST

START_TEST(a_layer_that_is_named_like_a_second_call_is_its_own)
{
    tg_onnx *model = tg_onnx_load(encoded(FROM_PYTORCH(
        "onnx::MatMul_7",
        MERGED("onnx::MatMul_7", "onnx::MatMul_8") MERGED("net.0.bias", "net.0_1.bias")
            FLOATS("onnx::Mul_9", "2", 1, 1) LAYER("x", "onnx::MatMul_7", "net.0.bias", "a", AT("/net/net.0"))
                LAYER("a", "onnx::MatMul_8", "net.0_1.bias", "b", AT("/net/net.0_1"))
                    NODE("Mul", "'b', 'onnx::Mul_9'", "'y'", "name: '/norm/Mul'"))));
    assert_strings(tg_model_names(tg_onnx_weights(model)),
                   "onnx::MatMul_7|net.0.bias|onnx::Mul_9|onnx::MatMul_8|net.0_1.bias|net.0.onnx::MatMul_7|net."
                   "0_1.onnx::MatMul_8|norm.onnx::Mul_9");
    tg_onnx_free(model);
}
END_TEST

static tg_status write_inside(tg_tensor *const *x, tg_tensor **y, void *program)
{
    *y = *x;
    return tg_onnx_save(program, scratch_path("saved.onnx"));
}

START_TEST(a_compiled_function_cannot_write_a_file)
{
    tg_onnx *model = tg_onnx_load(encoded(NETWORK));
    tg_program *inner = tg_compile(run_model, model, 1, 1), *outer = tg_compile(write_inside, inner, 1, 1);
    tg_tensor *x = pixels(TG_VECTOR(5)), *y = NULL;
    ASSERT_OK(tg_run(inner, &x, &y));
    ASSERT_FAILS_WITH(tg_run(outer, &x, &y), TG_ERROR_ARGUMENT, "cannot replay this call");
    ck_assert_int_eq(count_scratch_files(), 1);
    tg_program_free(outer);
    tg_program_free(inner);
    tg_onnx_free(model);
}
END_TEST

START_TEST(any_allocation_of_a_tensor_may_fail)
{
    const char *path = encoded(NETWORK);
    tg_tensor *x = pixels(TG_VECTOR(5));
    use_counting_allocator();
    for (long requests = 0;; requests++) {
        tg_scope_begin();
        refuse_allocation_after(requests);
        tg_tensor *y = output_of(path, &x);
        bool was_refused = stop_refusing();
        if (y) ASSERT_NEAR(y, 8, 8, 50, 50);
        if (!y) ASSERT_ERROR(TG_ERROR_MEMORY, "tg_onnx_");
        tg_scope_end();
        if (!was_refused) break;
    }
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, weights_are_what_can_be_trained);
    tcase_add_test(cases, a_compiled_model_follows_its_inputs_and_weights);
    tcase_add_test(cases, a_shape_that_is_an_input_cannot_be_compiled);
    tcase_add_test(cases, a_compiled_model_follows_a_shape_from_the_host);
    tcase_add_test(cases, a_compiled_step_follows_a_change_of_model);
    tcase_add_test(cases, a_compiled_step_follows_a_later_pin);
    tcase_add_test(cases, trained_weights_are_written_back);
    tcase_add_test(cases, constant_nodes_are_weights_and_codes_are_written_back);
    ADD_FOR_ROWS(a_pattern_has_all_of_its_layer_and_nothing_of_another, exports);
    tcase_add_test(cases, long_names_that_start_alike_stay_apart);
    tcase_add_test(cases, a_layer_that_is_named_like_a_second_call_is_its_own);
    tcase_add_test(cases, a_compiled_function_cannot_write_a_file);
    tcase_add_test(cases, any_allocation_of_a_tensor_may_fail);
}
