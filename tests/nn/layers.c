/* What the layers do beyond their ops. files.c compares their results with PyTorch's. */
#include <math.h>

#include "tests/nn/models.h"

static tg_model *model;

static void make_model(void) { model = tg_model_new(1); }
static void free_model(void) { tg_model_free(model); }

/* From the documentation of PyTorch's modules. */
static const struct {
    const char *name;
    double bound; /* of a uniform distribution */
} distributions[] = {
    {"dense.weight", 1 / 8.0},
    {"dense.bias", 1 / 8.0},
    {"conv.weight", 1 / 12.0}, /* 3 x 3 x 64 / 4 inputs */
    {"conv.bias", 1 / 12.0},
    {"transposed.weight", 1 / 32.0}, /* 2 x 2 x 256 outputs */
    {"transposed.bias", 1 / 32.0},
    {"attention.in_proj_weight", 0.15309311}, /* sqrt(6 / (64 + 192)) */
    {"attention.in_proj_bias", 0},
    {"attention.out_proj.weight", 1 / 8.0},
    {"attention.out_proj.bias", 0},
    {"lstm.weight_ih_l0", 1 / 10.0},
    {"lstm.bias_hh_l0", 1 / 10.0},
    {"gru.weight_hh_l0", 1 / 10.0},
    {"norm.bias", 0},
    {"norm.running_mean", 0},
};

START_TEST(parameters_start_as_in_pytorch)
{
    tg_tensor *image = drawn(TG_DIMS(1, 3, 3, 64)), *steps = drawn(TG_DIMS(1, 1, 64));
    tg_model_set_training(model, false);
    tg_nn_dense(model, "dense", steps, 256, "relu");
    tg_nn_conv_with(model, "conv", image, 256, TG_DIMS(3), TG_OPTIONS(tg_nn_conv_options, .groups = 4));
    tg_nn_conv_transpose(model, "transposed", image, 256, 2, 1, 0);
    tg_nn_self_attention(model, "attention", steps, 2, false);
    tg_nn_lstm(model, "lstm", steps, 100);
    tg_nn_gru(model, "gru", steps, 100);
    tg_nn_batch_norm(model, "norm", steps);
    for (int i = 0; i < COUNT(distributions); i++) {
        tg_tensor *sizes = tg_abs(tg_model_get(model, distributions[i].name));
        double bound = distributions[i].bound, largest = tg_item(tg_max(sizes, TG_ALL_AXES));
        ck_assert_msg(largest <= bound && largest >= 0.95 * bound, "%s reaches %g", distributions[i].name,
                      largest);
        ASSERT_CLOSE(tg_mean(sizes, TG_ALL_AXES), 0.15, 0, bound / 2);
    }
    ASSERT_COPY(tg_model_get(model, "norm.weight"), tg_ones(TG_FLOAT32, TG_DIMS(64)));
    ASSERT_COPY(tg_model_get(model, "norm.running_var"), tg_ones(TG_FLOAT32, TG_DIMS(64)));
    tg_nn_embedding(model, "words", LIST_OF(TG_INT32, 0), 100, 100);
    ASSERT_CLOSE(tg_mean(tg_square(tg_model_get(model, "words.weight")), TG_ALL_AXES), 0.05, 0, 1);
}
END_TEST

START_TEST(options_leave_parameters_out)
{
    tg_tensor *x = drawn(TG_DIMS(2, 3, 4));
    tg_nn_layer_norm_with(model, "a", x, TG_OPTIONS(tg_nn_norm_options, .no_bias = true));
    tg_nn_group_norm_with(model, "b", x, 2, TG_OPTIONS(tg_nn_norm_options, .no_weight = true, .no_bias = true));
    tg_nn_cross_attention_with(model, "c", x, x, 2, TG_NO_TENSOR,
                               TG_OPTIONS(tg_nn_attention_options, .no_bias = true));
    tg_nn_lstm_with(model, "d", x, 2, TG_NO_TENSOR, TG_NO_TENSOR, TG_NO_TENSOR, NULL, NULL,
                    TG_OPTIONS(tg_nn_recurrent_options, .no_bias = true));
    ck_assert_str_eq(names_of(model),
                     "a.weight c.in_proj_weight c.out_proj.weight d.weight_ih_l0 d.weight_hh_l0");
}
END_TEST

START_TEST(batch_norm_follows_the_mode)
{
    const tg_nn_norm_options *options = TG_OPTIONS(tg_nn_norm_options, .epsilon = 5, .momentum = 0.5);
    tg_tensor *x = TENSOR_OF(TG_FLOAT32, TG_DIMS(2, 1), 1, 5);
    ASSERT_NEAR(tg_nn_batch_norm_with(model, "", x, options), -2 / 3.0, 2 / 3.0);
    ASSERT_EXACTLY(elements_in(model), 1, 0, 0, 1, 0);
    ASSERT_NEAR(tg_nn_batch_norm_with(model, "", x, options), -2 / 3.0, 2 / 3.0);
    ASSERT_NEAR(elements_in(model), 1, 0, 1.5, 4.5, 1);
    tg_model_set_training(model, false);
    ASSERT_NEAR(tg_nn_batch_norm_with(model, "", x, options), -0.5 / sqrt(9.5), 3.5 / sqrt(9.5));
    ASSERT_NEAR(elements_in(model), 1, 0, 1.5, 4.5, 1);
    tg_model_set_training(model, true);
    tg_nn_batch_norm(model, "", x);
    ASSERT_NEAR(elements_in(model), 1, 0, 1.65, 4.85, 2);
    ASSERT_NULL_WITH(tg_nn_layer_norm_with(model, "a", x, options), TG_ERROR_ARGUMENT, "'momentum'");
    ASSERT_NULL_WITH(tg_nn_batch_norm_with(model, "b", x, TG_OPTIONS(tg_nn_norm_options, .momentum = 24)),
                     TG_ERROR_ARGUMENT, "'momentum' must be from 0 to 1");
}
END_TEST

START_TEST(one_row_makes_a_batch_norm_but_cannot_train_it)
{
    tg_tensor *row = TENSOR_OF(TG_FLOAT32, TG_DIMS(1, 1), 7);
    ASSERT_NEAR(tg_nn_batch_norm(model, "", row), 7 / sqrt(1 + 1e-5));
    ASSERT_NULL_WITH(tg_nn_batch_norm(model, "", row), TG_ERROR_SHAPE, "at least two values");
    ASSERT_EXACTLY(elements_in(model), 1, 0, 0, 1, 0);
}
END_TEST

static tg_tensor *normalized(tg_tensor *const *x, void *part) { return tg_nn_batch_norm(part, "", *x); }

START_TEST(under_a_tape_the_first_batch_counts)
{
    tg_tensor *x = TENSOR_OF(TG_FLOAT32, TG_DIMS(2, 1), 1, 5);
    tg_tape_begin();
    ck_assert_ptr_nonnull(_i ? tg_recompute(normalized, model, &x, 1) : normalized(&x, model));
    tg_tape_end();
    ASSERT_NEAR(elements_in(model), 1, 0, 0.3, 1.7, 1);
}
END_TEST

START_TEST(a_batch_with_a_nan_is_not_counted)
{
    for (int i = 0; i < 2; i++) tg_nn_batch_norm(model, "", TENSOR_OF(TG_FLOAT32, TG_DIMS(2, 1), 1, 5));
    ck_assert_ptr_nonnull(tg_nn_batch_norm(model, "", TENSOR_OF(TG_FLOAT32, TG_DIMS(2, 1), 1, NAN)));
    ASSERT_NEAR(elements_in(model), 1, 0, 0.3, 1.7, 1);
}
END_TEST

static tg_tensor *plain_dropout(tg_tensor *x, double rate) { return tg_nn_dropout(model, x, rate); }

static tg_tensor *attention_dropout(tg_tensor *x, double rate)
{
    return tg_nn_self_attention_with(model, "", x, 2, false, TG_NO_TENSOR,
                                     TG_OPTIONS(tg_nn_attention_options, .dropout = rate));
}

static tg_tensor *recurrent_dropout(tg_tensor *x, double rate)
{
    return tg_nn_gru_with(model, "", x, 4, TG_NO_TENSOR, TG_NO_TENSOR, NULL,
                          TG_OPTIONS(tg_nn_recurrent_options, .layers = 2, .dropout = rate));
}

static tg_tensor *(*const droppers[])(tg_tensor *, double) = {plain_dropout, attention_dropout,
                                                              recurrent_dropout};

START_TEST(dropout_acts_only_in_training)
{
    tg_tensor *x = drawn(TG_DIMS(2, 8, 4)), *whole = droppers[_i](x, 0), *dropped = droppers[_i](x, 0.5);
    ck_assert(dropped && wrong_copy(dropped, whole) && wrong_copy(droppers[_i](x, 0.5), dropped));
    tg_model_set_training(model, false);
    ASSERT_COPY(droppers[_i](x, 0.5), whole);
    ASSERT_NULL_WITH(droppers[_i](x, 1), TG_ERROR_ARGUMENT, "below 1");
}
END_TEST

START_TEST(the_padding_row_starts_as_zeros_and_does_not_learn)
{
    const tg_nn_embedding_options *options =
        TG_OPTIONS(tg_nn_embedding_options, .has_padding_id = true, .padding_id = 1);
    tg_tape_begin();
    tg_tensor *y = tg_nn_embedding_with(model, "", LIST_OF(TG_INT32, 1, 2, 2), 3, 2, options);
    tg_tensor *table = tg_model_get(model, "weight");
    ASSERT_EXACTLY(tg_rows(y, 0, 1), 0, 0);
    ASSERT_EXACTLY(backward_by(y, table), 0, 0, 0, 0, 2, 2);
    tg_assign(table, tg_ones(TG_FLOAT32, TG_DIMS(3, 2)));
    ASSERT_EXACTLY(tg_nn_embedding_with(model, "", LIST_OF(TG_INT64, 1), 3, 2, options), 1, 1);
    ASSERT_NULL_WITH(tg_nn_embedding_with(model, "a", LIST_OF(TG_INT32, 0), 1, 2, options), TG_ERROR_ARGUMENT,
                     "'padding_id'");
}
END_TEST

START_TEST(a_row_ends_at_its_length_in_every_layer_and_direction)
{
    const tg_nn_recurrent_options *options =
        TG_OPTIONS(tg_nn_recurrent_options, .layers = 2, .bidirectional = true);
    tg_tensor *x = drawn(TG_DIMS(1, 5, 3)), *none = TG_NO_TENSOR, *h[2], *c[2];
    tg_tensor *padded =
        tg_nn_lstm_with(model, "", x, 4, none, none, LIST_OF(TG_INT32, 3), &h[0], &c[0], options);
    tg_tensor *cut = tg_nn_lstm_with(model, "", tg_slice(x, TG_DIMS(0, 0), TG_DIMS(1, 3)), 4, none, none, none,
                                     &h[1], &c[1], options);
    ASSERT_ALIKE(padded, tg_pad(cut, TG_DIMS(0, 0, 0), TG_DIMS(0, 2, 0), 0));
    ASSERT_ALIKE(h[0], h[1]);
    ASSERT_ALIKE(c[0], c[1]);
    ASSERT_NULL_WITH(tg_nn_lstm_with(model, "", x, 4, x, none, none, h, c, options), TG_ERROR_SHAPE,
                     "'h0' must have shape [4, 1, 4]");
    ck_assert(!*h && !*c);
}
END_TEST

static tg_tensor *steps_of(tg_tensor *x, int first, int count)
{
    return tg_slice(x, TG_DIMS(0, first), TG_DIMS(-1, count));
}

static tg_tensor *cached(tg_model *cache, tg_tensor *x, int first, int count, tg_tensor *mask)
{
    tg_tensor *positions = tg_range(TG_INT32, first, first + count, 1);
    return tg_nn_self_attention_with(
        model, "attention", steps_of(x, first, count), 2, true, mask,
        TG_OPTIONS(tg_nn_attention_options, .cache = cache, .cache_steps = 6, .positions = positions));
}

START_TEST(a_cache_gives_what_the_whole_sequence_does)
{
    tg_tensor *is_seen = LIST_OF(TG_BOOL, 1, 0, 1, 1, 1, 1);
    tg_tensor *mask = (tg_tensor *[]){TG_NO_TENSOR, is_seen, drawn(TG_DIMS(2, 1, 1, 6))}[_i];
    tg_model *cache = tg_model_new(0);
    for (int sequence = 0; sequence < 2; sequence++) {
        tg_tensor *x = drawn(TG_DIMS(2, 6, 8));
        tg_tensor *whole = tg_nn_self_attention_with(model, "attention", x, 2, true, mask, NULL);
        ASSERT_ALIKE(cached(cache, x, 0, 3, mask), steps_of(whole, 0, 3));
        for (int i = 3; i < 6; i++) ASSERT_ALIKE(cached(cache, x, i, 1, mask), steps_of(whole, i, 1));
    }
    ck_assert_str_eq(names_of(cache), "attention.keys attention.values");
    tg_model_free(cache);
}
END_TEST

/* x [steps, heads, width] with each pair of halves turned as a complex number. */
static tg_tensor *turned(tg_tensor *x, tg_tensor *positions)
{
    tg_tensor *halves[2], *angles = tg_mul(tg_reshape(positions, TG_DIMS(-1, 1, 1)), TG_VECTOR(1, 0.1F));
    tg_split(x, -1, halves, 2);
    x = tg_mul(tg_complex(halves[0], halves[1]), tg_exp(tg_complex(tg_zeros_like(angles), angles)));
    return tg_concat((tg_tensor *[]){tg_real(x), tg_imag(x)}, 2, -1);
}

static tg_tensor *heads_from(const char *name, tg_tensor *x, int64_t heads)
{
    char weight[32], bias[32];
    snprintf(weight, sizeof weight, "%s_proj.weight", name);
    snprintf(bias, sizeof bias, "%s_proj.bias", name);
    return tg_reshape(tg_dense(x, tg_model_get(model, weight), tg_model_get(model, bias), "identity"),
                      TG_DIMS(5, heads, -1));
}

START_TEST(grouped_heads_share_keys_that_are_turned_by_their_positions)
{
    tg_tensor *x = drawn(TG_DIMS(1, 5, 16)), *positions = LIST_OF(TG_INT32, 3, 4, 9, 2, 70),
              *owners = LIST_OF(TG_INT32, 0, 0, 1, 1);
    tg_tensor *mask = (tg_tensor *[]){TG_NO_TENSOR, drawn(TG_DIMS(4, 5, 5)), drawn(TG_DIMS(1, 1, 1, 5))}[_i];
    tg_nn_attention_options options = {.positions = positions, .kv_heads = 2, .rotary_base = 100};
    tg_tensor *y = tg_nn_self_attention_with(model, "", x, 4, false, mask, &options);
    tg_tensor *of[] = {turned(heads_from("q", x, 4), positions),
                       tg_gather(turned(heads_from("k", x, 2), positions), owners, 1),
                       tg_gather(heads_from("v", x, 2), owners, 1)};
    for (int i = 0; i < COUNT(of); i++) of[i] = tg_expand_dims(tg_swap_axes(of[i], 0, 1), 0);
    tg_tensor *heads =
        tg_reshape(tg_swap_axes(tg_attention_with(of[0], of[1], of[2], mask, NULL), 1, 2), TG_DIMS(5, 16));
    ASSERT_ALIKE(y, tg_reshape(heads_from("o", heads, 1), tg_shape(x)));
}
END_TEST

START_TEST(grouped_heads_work_with_a_cache_and_a_memory)
{
    tg_tensor *x = drawn(TG_DIMS(2, 5, 16)), *none = TG_NO_TENSOR;
    tg_nn_attention_options options = {.kv_heads = 2, .rotary_base = 100};
    tg_tensor *whole = tg_nn_self_attention_with(model, "", x, 4, true, none, &options);
    options.cache = tg_model_new(0), options.cache_steps = 8;
    for (int i = 0; i < 5; i++) {
        options.positions = LIST_OF(TG_INT64, i);
        ASSERT_ALIKE(tg_nn_self_attention_with(model, "", steps_of(x, i, 1), 4, true, none, &options),
                     steps_of(whole, i, 1));
    }
    ASSERT_SHAPE(tg_model_get(options.cache, "keys"), TG_FLOAT32, TG_DIMS(2, 2, 8, 4));
    tg_model_free(options.cache);

    options = (tg_nn_attention_options){.kv_heads = 2};
    ASSERT_ALIKE(tg_nn_cross_attention_with(model, "", x, x, 4, none, &options),
                 tg_nn_self_attention_with(model, "", x, 4, false, none, &options));
    ASSERT_NULL_WITH(tg_nn_self_attention_with(model, "", x, 4, true, drawn(TG_DIMS(2, 5, 5)), &options),
                     TG_ERROR_SHAPE, "'mask' must broadcast");
    ASSERT_NULL_WITH(tg_nn_self_attention_with(model, "", x, 1, true, none, &options), TG_ERROR_ARGUMENT,
                     "'kv_heads' must divide");
    options.rotary_base = 100;
    ASSERT_NULL_WITH(tg_nn_self_attention_with(model, "", x, 16, true, none, &options), TG_ERROR_ARGUMENT,
                     "even width");
    ASSERT_NULL_WITH(tg_nn_cross_attention_with(model, "", x, x, 4, none, &options), TG_ERROR_ARGUMENT,
                     "is for self-attention");
}
END_TEST

START_TEST(a_cache_refuses_what_it_cannot_do)
{
    tg_model *cache = tg_model_new(0);
    tg_tensor *x = drawn(TG_DIMS(1, 7, 8));
    ASSERT_NULL_WITH(cached(cache, x, 5, 2, TG_NO_TENSOR), TG_ERROR_SHAPE, "position 6 is outside");
    ck_assert_str_eq(names_of(cache), "");
    tg_tape_begin();
    ASSERT_NULL_WITH(cached(cache, x, 0, 1, TG_NO_TENSOR), TG_ERROR_GRADIENT, "carries no gradient");
    tg_tape_end();
    ASSERT_NULL_WITH(cached(NULL, x, 0, 1, TG_NO_TENSOR), TG_ERROR_ARGUMENT, "'cache'");
    tg_nn_attention_options options = {.cache = cache, .cache_steps = 8, .positions = LIST_OF(TG_INT32, 0)};
    ASSERT_NULL_WITH(tg_nn_self_attention_with(model, "", x, 2, true, TG_NO_TENSOR, &options), TG_ERROR_SHAPE,
                     "each of the 7 steps");
    ASSERT_NULL_WITH(tg_nn_self_attention_with(model, "", x, 2, false, TG_NO_TENSOR, &options),
                     TG_ERROR_ARGUMENT, "must be causal");
    tg_model_free(cache);
}
END_TEST

START_TEST(cross_attention_reads_its_memory_back)
{
    tg_nn_attention_options options = {.cache = tg_model_new(0)};
    tg_tensor *x = drawn(TG_DIMS(2, 3, 8)), *none = TG_NO_TENSOR;
    ASSERT_NULL_WITH(tg_nn_cross_attention_with(model, "a", x, none, 2, none, &options), TG_ERROR_ARGUMENT,
                     "needs its 'memory'");
    for (int i = 0; i < 2; i++) {
        tg_tensor *memory = drawn(TG_DIMS(2, 5, _i ? 8 : 3)),
                  *whole = tg_nn_cross_attention(model, "a", x, memory, 2);
        ASSERT_ALIKE(tg_nn_cross_attention_with(model, "a", x, memory, 2, none, &options), whole);
        ASSERT_ALIKE(tg_nn_cross_attention_with(model, "a", x, none, 2, none, &options), whole);
    }
    tg_model_free(options.cache);
}
END_TEST

START_TEST(refuses_shapes_that_cannot_work)
{
    tg_tensor *image = drawn(TG_DIMS(1, 4, 4, 6)), *steps = drawn(TG_DIMS(1, 4, 6));
    ASSERT_NULL_WITH(tg_nn_conv(model, "", drawn(TG_DIMS(1, 6)), 2, 1, 1, 0), TG_ERROR_SHAPE, "at least 3");
    ASSERT_NULL_WITH(tg_nn_conv(model, "", drawn(TG_DIMS(1, 1, 1, 1, 1, 1)), 2, 1, 1, 0), TG_ERROR_SHAPE,
                     "1 to 3");
    ASSERT_NULL_WITH(tg_nn_conv_with(model, "", image, 2, TG_DIMS(1, 1, 1), NULL), TG_ERROR_SHAPE,
                     "one length or 2");
    ASSERT_NULL_WITH(
        tg_nn_conv_with(model, "", image, 4, TG_DIMS(1), TG_OPTIONS(tg_nn_conv_options, .groups = 4)),
        TG_ERROR_SHAPE, "4 groups must divide");
    ASSERT_NULL_WITH(tg_nn_self_attention(model, "", steps, 4, true), TG_ERROR_SHAPE, "4 heads must divide");
    ASSERT_NULL_WITH(tg_nn_gru(model, "", image, 4), TG_ERROR_SHAPE, "[batch, steps, width]");
    ck_assert_str_eq(names_of(model), "");
}
END_TEST

START_TEST(a_cache_forgets_an_earlier_sequence_or_memory)
{
    tg_model *own = tg_model_new(1), *cache = tg_model_new(0);
    tg_tensor *x = drawn_tensor(TG_FLOAT32, TG_DIMS(1, 3, 2), -1, 1), *start = steps_of(x, 0, 2);
    tg_nn_attention_options options = {
        .cache = cache, .cache_steps = 4, .positions = tg_range(TG_INT32, 0, 3, 1)};
    ck_assert_ptr_nonnull(
        tg_nn_self_attention_with(own, "a", tg_scale(x, NAN), 1, true, TG_NO_TENSOR, &options));
    options.positions = tg_range(TG_INT32, 0, 2, 1);
    ASSERT_NOTHING_WRONG(
        wrong_tensor(tg_nn_self_attention_with(own, "a", start, 1, true, TG_NO_TENSOR, &options),
                     tg_nn_self_attention(own, "a", start, 1, true), 1e-5, 1e-6));
    options.cache = NULL, options.cache_steps = 0;
    ASSERT_NULL_WITH(tg_nn_self_attention_with(own, "a", start, 1, true, TG_NO_TENSOR, &options),
                     TG_ERROR_ARGUMENT, "'cache'");

    options = (tg_nn_attention_options){.cache = cache};
    ck_assert_ptr_nonnull(tg_nn_cross_attention_with(own, "b", x, x, 1, TG_NO_TENSOR, &options));
    ck_assert_ptr_nonnull(tg_nn_cross_attention_with(own, "b", x, start, 1, TG_NO_TENSOR, &options));
    ASSERT_NOTHING_WRONG(
        wrong_tensor(tg_nn_cross_attention_with(own, "b", x, TG_NO_TENSOR, 1, TG_NO_TENSOR, &options),
                     tg_nn_cross_attention(own, "b", x, start, 1), 1e-5, 1e-6));
    tg_model_free(cache);
    tg_model_free(own);
}
END_TEST

START_TEST(a_16_bit_model_keeps_its_statistics_in_float32)
{
    tg_model *own = tg_model_new_with(1, TG_BFLOAT16);
    tg_tensor *x = TENSOR_OF(TG_BFLOAT16, TG_DIMS(2, 1), 9, 11);
    for (int i = 0; i < 2; i++) ASSERT_SHAPE(tg_nn_batch_norm(own, "bn", x), TG_BFLOAT16, TG_DIMS(2, 1));
    ASSERT_OK(tg_model_set_training(own, false));
    ASSERT_SHAPE(tg_nn_batch_norm(own, "bn", x), TG_BFLOAT16, TG_DIMS(2, 1));
    ASSERT_NEAR(tg_model_get(own, "bn.running_var"), 1.1);
    tg_model_free(own);
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, a_16_bit_model_keeps_its_statistics_in_float32);
    tcase_add_test(cases, a_cache_forgets_an_earlier_sequence_or_memory);
    tcase_add_checked_fixture(cases, make_model, free_model);
    tcase_add_test(cases, parameters_start_as_in_pytorch);
    tcase_add_test(cases, options_leave_parameters_out);
    tcase_add_test(cases, batch_norm_follows_the_mode);
    tcase_add_test(cases, one_row_makes_a_batch_norm_but_cannot_train_it);
    tcase_add_loop_test(cases, under_a_tape_the_first_batch_counts, 0, 2);
    tcase_add_test(cases, a_batch_with_a_nan_is_not_counted);
    ADD_FOR_ROWS(dropout_acts_only_in_training, droppers);
    tcase_add_test(cases, the_padding_row_starts_as_zeros_and_does_not_learn);
    tcase_add_test(cases, a_row_ends_at_its_length_in_every_layer_and_direction);
    tcase_add_loop_test(cases, a_cache_gives_what_the_whole_sequence_does, 0, 3);
    tcase_add_test(cases, a_cache_refuses_what_it_cannot_do);
    tcase_add_loop_test(cases, grouped_heads_share_keys_that_are_turned_by_their_positions, 0, 3);
    tcase_add_test(cases, grouped_heads_work_with_a_cache_and_a_memory);
    tcase_add_loop_test(cases, cross_attention_reads_its_memory_back, 0, 2);
    tcase_add_test(cases, refuses_shapes_that_cannot_work);
}
