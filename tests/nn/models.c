/* Names, parts, modes, ties and freezing. */
#include "tests/nn/models.h"

#include <pthread.h>
#include <stdlib.h>

#include "nn/names.h"

START_TEST(names_are_dotted_and_in_order)
{
    tg_model *model = tg_model_new(1), *block = tg_model_part(model, "blocks.%d", 7);
    tg_tensor *x = drawn(TG_DIMS(2, 3));
    tg_nn_dense(tg_model_part(block, "mlp"), "", x, 4, "relu");
    tg_nn_rms_norm(model, "blocks.70", x);
    tg_nn_parameter(block, "gain", TG_NO_DIMS, 2, 0);
    ck_assert_str_eq(names_of(model), "blocks.7.mlp.weight blocks.7.mlp.bias blocks.70.weight blocks.7.gain");
    ck_assert_str_eq(names_of(block), "mlp.weight mlp.bias gain");
    ck_assert_ptr_eq(tg_model_part(tg_model_part(model, "blocks"), "7"), block);
    ck_assert_ptr_eq(tg_model_part(block, "%s", ""), block);
    ck_assert_ptr_eq(tg_model_get(block, "gain"), tg_model_get(model, "blocks.7.gain"));
    ASSERT_EXACTLY(tg_model_get(block, "gain"), 2);
    ASSERT_NULL_WITH(tg_model_get(block, "mlp"), TG_ERROR_ARGUMENT, "no tensor 'blocks.7.mlp'");

    tg_model_free(block);
    ASSERT_ERROR(TG_ERROR_ARGUMENT, "'blocks.7' is a part");
    tg_model_free(model);
    ASSERT_NULL_WITH(tg_model_names(block), TG_ERROR_ARGUMENT, "a stale handle");
}
END_TEST

START_TEST(a_name_has_a_limit)
{
    char name[LONGEST_NAME + 1] = "";
    memset(name, 'n', LONGEST_NAME);
    tg_model *model = tg_model_new(1);
    ck_assert_ptr_nonnull(tg_nn_parameter(model, name, TG_NO_DIMS, 0, 0));
    ASSERT_NULL_WITH(tg_nn_rms_norm(model, name, TG_VECTOR(1)), TG_ERROR_ARGUMENT, "may have 511 bytes");
    ASSERT_NULL_WITH(tg_model_part(model, "%s%s", name, name), TG_ERROR_ARGUMENT, "may have 511 bytes");
    ASSERT_NULL_WITH(tg_nn_parameter(model, "", TG_NO_DIMS, 0, 0), TG_ERROR_ARGUMENT, "must not be empty");
    tg_model_free(model);
}
END_TEST

/* So many that comparing each name with each would not end. */
START_TEST(holds_many_names)
{
    enum { MANY = sizeof(void *) == 8 ? 20000 : 16000 }; /* each part is an object */
    tg_model *model = tg_model_new(1);
    int wrong = 0;
    for (int i = 0; i < 2 * MANY; i++) {
        tg_tensor *x = tg_nn_parameter(tg_model_part(model, "%d", i % MANY), "x", TG_NO_DIMS, i, 0);
        wrong += tg_item(x) != i % MANY;
    }
    ck_assert_int_eq(wrong, 0);
    ck_assert_int_eq(tg_model_trainable_count(model), MANY);
    tg_model_free(model);
}
END_TEST

static const struct {
    const char *pattern, *name;
    bool matches;
} patterns[] = {
    {"a.b", "a.b", true},     {"a", "a.b", false},      {"a.b", "a", false},   {"*", "a.b", true},
    {"*.b", "a.b.b", true},   {"*.b", "a.bc", false},   {"a*b*", "ab", true},  {"*ab*c", "aabbc", true},
    {"x|a.*|y", "a.b", true}, {"a.*x|b", "a.b", false}, {"a|b", "a|b", false}, {"", "a", false},
};

START_TEST(a_pattern_matches_whole_names)
{
    ck_assert(tgi_matches(patterns[_i].pattern, patterns[_i].name) == patterns[_i].matches);
}
END_TEST

START_TEST(an_initial_value_depends_on_seed_and_name_alone)
{
    tg_model *first = tg_model_new(1), *second = tg_model_new(1), *third = tg_model_new(2);
    tg_tensor *other = tg_nn_parameter(first, "other", TG_DIMS(8), 0, 1);
    tg_tensor *w = tg_nn_parameter(first, "w", TG_DIMS(8), 0, 1);
    ASSERT_COPY(tg_nn_parameter(second, "w", TG_DIMS(8), 0, 1), w);
    ck_assert_ptr_nonnull(wrong_copy(other, w));
    ck_assert_ptr_nonnull(wrong_copy(tg_nn_parameter(third, "w", TG_DIMS(8), 0, 1), w));
    tg_model_free(first);
    tg_model_free(second);
    tg_model_free(third);
}
END_TEST

START_TEST(a_name_keeps_its_shape_dtype_and_kind)
{
    tg_model *model = new_network(1);
    ASSERT_NULL_WITH(tg_nn_dense(model, "out", drawn(TG_DIMS(1, 5)), 2, "relu"), TG_ERROR_SHAPE,
                     "tg_nn_dense 'out': 'out.weight' has shape [3, 2], but this call needs [5, 2]");
    tg_tensor *count = tg_nn_buffer(model, "/in/count", LIST_OF(TG_INT32, 3));
    ck_assert_ptr_eq(tg_nn_buffer(model, "/in/count", LIST_OF(TG_INT32, 4)), count);
    ASSERT_EXACTLY(count, 3);
    ASSERT_NULL_WITH(tg_nn_buffer(model, "/in/count", TG_VECTOR(3)), TG_ERROR_DTYPE, "is int32");
    ASSERT_NULL_WITH(tg_nn_parameter_from(model, "/in/count", TG_VECTOR(3)), TG_ERROR_ARGUMENT, "is a buffer");

    tg_dispose(tg_model_get(model, "out.bias"));
    ASSERT_NULL_WITH(network(model, drawn(TG_DIMS(4, 5))), TG_ERROR_ARGUMENT, "disposed");
    ASSERT_FAILS_WITH(tg_model_print(stdout, model), TG_ERROR_ARGUMENT, "out.bias");
    tg_model_free(model);
}
END_TEST

START_TEST(a_layer_that_fails_leaves_no_parameter)
{
    tg_model *model = tg_model_new(1);
    ASSERT_NULL_WITH(tg_nn_dense(model, "a", TG_VECTOR(1), 2, "no_such"), TG_ERROR_ARGUMENT, "no_such");
    ck_assert_str_eq(names_of(model), "");
    tg_nn_rms_norm(model, "b", TG_VECTOR(1));
    ASSERT_SHAPE(tg_nn_dense(model, "a", TG_VECTOR(1), 3, "relu"), TG_FLOAT32, TG_DIMS(3));
    ck_assert_str_eq(names_of(model), "b.weight a.weight a.bias");

    /* The first cause stays. */
    ASSERT_NULL_WITH(network(model, tg_reshape(TG_VECTOR(1), TG_DIMS(2))), TG_ERROR_SHAPE, "reshape");
    ck_assert_ptr_null(network(tg_model_new_with(1, TG_INT32), drawn(TG_DIMS(4, 5))));
    ASSERT_ERROR(TG_ERROR_DTYPE, "tg_model_new_with");
    tg_model_free(model);
}
END_TEST

START_TEST(a_part_has_the_mode_that_was_last_set_around_it)
{
    tg_model *model = tg_model_new(1), *outer = tg_model_part(model, "a"), *inner = tg_model_part(outer, "b");
    ck_assert(tg_model_is_training(inner));
    tg_model_set_training(outer, false);
    ck_assert(tg_model_is_training(model) && !tg_model_is_training(inner));
    ck_assert(tg_model_is_training(tg_model_part(model, "ab")));
    /* A layer in the part follows it, through whichever handle it is reached. */
    for (int i = 0; i < 2; i++) tg_nn_batch_norm(model, "a.norm", drawn(TG_DIMS(4, 2)));
    ASSERT_EXACTLY(tg_model_get(outer, "norm.num_batches_tracked"), 0);
    tg_model_set_training(inner, true);
    ck_assert(!tg_model_is_training(outer) && tg_model_is_training(inner));
    tg_model_set_training(model, false);
    ck_assert(!tg_model_is_training(inner));
    tg_model_free(model);
}
END_TEST

START_TEST(a_mode_must_reach_a_layer)
{
    tg_model *model = tg_model_new(1), *typo = tg_model_part(model, "nrom");
    ASSERT_OK(tg_model_set_training(typo, false));
    ASSERT_OK(tg_model_set_training(tg_model_part(model, "norm"), false));
    network(model, drawn(TG_DIMS(4, 5)));
    ASSERT_NULL_WITH(tg_model_trainable(model), TG_ERROR_ARGUMENT, "the part 'nrom' has no layer");
    ck_assert_ptr_nonnull(tg_model_trainable(tg_model_part(model, "out")));
    ASSERT_OK(tg_model_set_training(model, true));
    ASSERT_FAILS_WITH(tg_model_set_training(typo, false), TG_ERROR_ARGUMENT, "the part 'nrom' has no layer");
    ASSERT_FAILS_WITH(tg_model_set_training(tg_model_part(model, "no"), false), TG_ERROR_ARGUMENT, "'no'");
    ck_assert_ptr_nonnull(tg_model_trainable(model));

    /* Neither dropout nor a layer of the caller's own needs a tensor. */
    tg_nn_dropout(tg_model_part(model, "noise.first"), TG_VECTOR(1), 0.5);
    ASSERT_OK(tg_model_set_training(tg_model_part(model, "noise"), false));
    ck_assert(tg_model_is_training(tg_model_part(model, "own")));
    ASSERT_OK(tg_model_set_training(tg_model_part(model, "own"), false));
    tg_model_free(model);
}
END_TEST

START_TEST(a_tie_must_be_used)
{
    tg_model *model = new_network(1);
    ASSERT_OK(tg_model_tie(model, "haed.weight", "out.weight"));
    tg_nn_dense(model, "head", drawn(TG_DIMS(3)), 2, "relu");
    ASSERT_NULL_WITH(tg_model_trainable(model), TG_ERROR_ARGUMENT,
                     "'haed.weight' is tied to 'out.weight', but no layer uses it");
    ck_assert_ptr_nonnull(tg_model_trainable(tg_model_part(model, "head")));
    tg_model_get(model, "haed.weight");
    ck_assert_ptr_nonnull(tg_model_trainable(model));
    tg_model_free(model);
}
END_TEST

/* The shapes fit wherever they can. */
static tg_tensor *layer_of_kind(tg_model *model, const char *name, int kind)
{
    tg_tensor *x = drawn(TG_DIMS(2, 2, 2));
    switch (kind) {
    case 0: return tg_nn_layer_norm(model, name, x);
    case 1: return tg_nn_batch_norm(model, name, x);
    case 2: return tg_nn_rms_norm(model, name, x);
    case 3: return tg_nn_group_norm(model, name, x, 1);
    case 4: return tg_nn_dense(model, name, x, 2, "relu");
    case 5: return tg_nn_embedding(model, name, LIST_OF(TG_INT32, 0), 2, 2);
    case 6: return tg_nn_conv(model, name, x, 2, 1, 1, 0);
    default: return tg_nn_conv_transpose(model, name, x, 2, 1, 1, 0);
    }
}

static const struct {
    int first, second;
    const char *message;
} clashes[] = {
    {0, 1, "'a.weight' belongs to a layer norm"},
    {1, 0, "a batch norm"},
    {2, 0, "an RMS norm"},
    {3, 2, "a group norm"},
    {4, 5, "a dense layer"},
    {5, 4, "an embedding"},
    {6, 7, "a convolution"},
    {7, 6, "a transposed convolution"},
};

START_TEST(two_kinds_of_layer_share_only_by_a_tie)
{
    tg_model *model = tg_model_new(1);
    for (int i = 0; i < 2; i++) ck_assert_ptr_nonnull(layer_of_kind(model, "a", clashes[_i].first));
    ASSERT_NULL_WITH(layer_of_kind(model, "a", clashes[_i].second), TG_ERROR_ARGUMENT, clashes[_i].message);
    ASSERT_OK(tg_model_tie(model, "b.weight", "a.weight"));
    ck_assert_ptr_nonnull(layer_of_kind(model, "b", clashes[_i].second));
    ck_assert_ptr_nonnull(tg_model_trainable(model));
    tg_model_free(model);
}
END_TEST

START_TEST(a_parameter_cannot_come_after_the_optimizer)
{
    tg_model *model = tg_model_new(1), *first = tg_model_part(model, "first");
    tg_tensor *x = drawn(TG_DIMS(4, 5));
    ASSERT_NULL_WITH(adam_for(model), TG_ERROR_ARGUMENT, "call its layers once first");
    network(first, x);
    tg_optimizer *adam = adam_for(first);
    ASSERT_OK(train_network(first, adam, x));
    ASSERT_NULL_WITH(tg_nn_dense(model, "first.late", x, 1, "relu"), TG_ERROR_ARGUMENT,
                     "'first.late.weight' cannot be made after tg_model_trainable");
    ASSERT_FAILS_WITH(tg_model_set_frozen(model, "*.out.*", true), TG_ERROR_ARGUMENT, "cannot be frozen");
    ck_assert_ptr_nonnull(tg_nn_buffer(first, "seen", x));
    ck_assert_ptr_nonnull(network(tg_model_part(model, "second"), x));

    ASSERT_OK(tg_model_reopen(model));
    ck_assert_ptr_nonnull(tg_nn_dense(first, "late", x, 1, "relu"));
    ck_assert_ptr_eq(tg_model_trainable(first)[7], tg_model_get(first, "late.bias"));
    tg_optimizer_free(adam);
    tg_model_free(model);
}
END_TEST

START_TEST(what_is_frozen_stays)
{
    tg_model *model = new_network(1);
    ASSERT_FAILS_WITH(tg_model_set_frozen(model, "out.*|hidden", true), TG_ERROR_ARGUMENT, "matches 'hidden'");
    ASSERT_OK(tg_model_set_frozen(model, "*", true));
    ASSERT_NULL_WITH(tg_model_trainable(model), TG_ERROR_ARGUMENT, "only buffers and frozen");
    ASSERT_OK(tg_model_set_frozen(model, "out.*|norm.*", false));
    ck_assert_int_eq(tg_model_trainable_count(model), 4);

    tg_tensor *hidden = elements_in(tg_model_part(model, "hidden")),
              *out = elements_in(tg_model_part(model, "out"));
    tg_optimizer *adam = adam_for(model);
    ASSERT_OK(train_network(model, adam, drawn(TG_DIMS(4, 5))));
    ASSERT_COPY(elements_in(tg_model_part(model, "hidden")), hidden);
    ck_assert_ptr_nonnull(wrong_copy(elements_in(tg_model_part(model, "out")), out));
    tg_optimizer_free(adam);
    tg_model_free(model);
}
END_TEST

START_TEST(tied_weights_are_one_parameter)
{
    tg_model *model = tg_model_new(1);
    tg_tensor *table =
        tg_nn_parameter_from(model, "wte.weight", TENSOR_OF(TG_FLOAT32, TG_DIMS(3, 2), 1, 2, 3, 4, 5, 6));
    tg_tape_begin();
    tg_tensor *x = tg_nn_embedding(model, "wte", LIST_OF(TG_INT32, 1), 3, 2);
    for (int i = 0; i < 2; i++) ASSERT_OK(tg_model_tie(model, "head.weight", "wte.weight"));
    tg_tensor *y =
        tg_nn_dense_with(model, "head", x, 3, "identity", TG_OPTIONS(tg_nn_dense_options, .no_bias = true));
    ASSERT_EXACTLY(y, 11, 25, 39);
    ASSERT_EXACTLY(backward_by(y, table), 3, 4, 3 + 9, 4 + 12, 3, 4);
    ck_assert_int_eq(tg_model_trainable_count(model), 1);
    ck_assert_int_eq(tg_model_trainable_count(tg_model_part(model, "head")), 1);

    tg_nn_parameter_from(model, "head.bias", TG_VECTOR(-20, 0, 1));
    ASSERT_EXACTLY(tg_nn_dense(model, "head", x, 3, "relu"), 0, 25, 40);
    ASSERT_FAILS_WITH(tg_model_tie(model, "head.bias", "wte.weight"), TG_ERROR_ARGUMENT,
                      "another tensor already");
    ASSERT_FAILS_WITH(tg_model_tie(model, "", "wte.weight"), TG_ERROR_ARGUMENT, "empty");
    ASSERT_OK(tg_model_set_frozen(model, "head.weight", true));
    ck_assert_ptr_eq(*tg_model_trainable(tg_model_part(model, "head")), tg_model_get(model, "head.bias"));
    ASSERT_FAILS_WITH(tg_model_set_frozen(model, "wte.weight", false), TG_ERROR_ARGUMENT,
                      "'head.weight' cannot");
    tg_model_free(model);
}
END_TEST

START_TEST(prints_a_summary)
{
    tg_model *model = tg_model_new_with(1, TG_BFLOAT16);
    tg_nn_dense(model, "fc", drawn(TG_DIMS(30)), 4, "relu");
    tg_nn_buffer(model, "seen", LIST_OF(TG_INT32, 0, 0));
    tg_model_tie(model, "again", "fc.weight");
    tg_model_set_frozen(model, "fc.bias", true);
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    ASSERT_OK(tg_model_print(stream, model));
    fclose(stream);
    ck_assert_str_eq(text, "fc.weight  bfloat16 [30, 4]        120\n"
                           "fc.bias    bfloat16 [4]              4  frozen\n"
                           "seen       int32    [2]              2  buffer\n"
                           "again      tied to fc.weight\n"
                           "120 trainable, 4 frozen, 2 in buffers\n");
    free(text);
    tg_model_free(model);
}
END_TEST

START_TEST(trains_in_every_float_dtype)
{
    tg_dtype dtype = every_float_dtype[_i];
    tg_model *model = tg_model_new_with(1, dtype);
    tg_tensor *x = drawn_tensor(dtype, TG_DIMS(16, 5), -1, 1), *first = network(model, x);
    ASSERT_SHAPE(first, dtype, TG_DIMS(16, 2));
    ASSERT_SHAPE(tg_model_get(model, "norm.running_var"), dtype == TG_FLOAT64 ? dtype : TG_FLOAT32, TG_DIMS(3));
    tg_optimizer *adam = adam_for(model);
    for (int i = 0; i < 60; i++) ASSERT_OK(train_network(model, adam, x));
    ck_assert_double_lt(tg_item(tg_sum(tg_square(network(model, x)), TG_ALL_AXES)),
                        0.05 * tg_item(tg_sum(tg_square(first), TG_ALL_AXES)));
    tg_optimizer_free(adam);
    tg_model_free(model);
}
END_TEST

static void *evaluate(void *model)
{
    tg_scope_begin();
    return tg_scope_return(network(model, tg_eye(TG_FLOAT32, 4, 5)));
}

START_TEST(threads_evaluate_one_model)
{
    tg_model *model = new_network(1);
    tg_model_set_training(model, false);
    pthread_t threads[4];
    for (int i = 0; i < COUNT(threads); i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, evaluate, model), 0);
    for (int i = 0; i < COUNT(threads); i++) {
        void *y = NULL;
        pthread_join(threads[i], &y);
        ASSERT_COPY(y, evaluate(model));
        tg_dispose(y);
    }
    tg_model_free(model);
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, names_are_dotted_and_in_order);
    tcase_add_test(cases, a_name_has_a_limit);
    tcase_add_test(cases, holds_many_names);
    ADD_FOR_ROWS(a_pattern_matches_whole_names, patterns);
    tcase_add_test(cases, an_initial_value_depends_on_seed_and_name_alone);
    tcase_add_test(cases, a_name_keeps_its_shape_dtype_and_kind);
    tcase_add_test(cases, a_layer_that_fails_leaves_no_parameter);
    tcase_add_test(cases, a_part_has_the_mode_that_was_last_set_around_it);
    tcase_add_test(cases, a_mode_must_reach_a_layer);
    tcase_add_test(cases, a_tie_must_be_used);
    ADD_FOR_ROWS(two_kinds_of_layer_share_only_by_a_tie, clashes);
    tcase_add_test(cases, a_parameter_cannot_come_after_the_optimizer);
    tcase_add_test(cases, what_is_frozen_stays);
    tcase_add_test(cases, tied_weights_are_one_parameter);
    tcase_add_test(cases, prints_a_summary);
    ADD_FOR_ROWS(trains_in_every_float_dtype, every_float_dtype);
    tcase_add_test(cases, threads_evaluate_one_model);
}
