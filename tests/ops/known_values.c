/* Gated activations, normalization, attention and losses, on cases small enough to work out. */
#include <math.h>

#include "tests/helpers/support.h"

static tg_tensor *two_rows(tg_tensor *x) { return tg_reshape(x, TG_DIMS(2, -1)); }

START_TEST(gated_activations_have_their_values)
{
    ASSERT_EXACTLY(tg_prelu(two_rows(TG_VECTOR(-4, -4, 4, -INFINITY)), TG_VECTOR(0.5, 2)), -2, -8, 4,
                   -INFINITY);
    ASSERT_NEAR(tg_glu(TG_VECTOR(6, 8, 0, log(3)), -1), 3, 6); /* s(ln 3) is 3/4 */
}
END_TEST

START_TEST(normalizations_have_their_values)
{
    tg_tensor *x = two_rows(TG_VECTOR(1, 7, -3, -3)), *scale = TG_VECTOR(2, 10), *offset = TG_VECTOR(100, 200);
    ASSERT_NEAR(tg_batch_norm(x, TG_VECTOR(3, 1), TG_VECTOR(3, 8), offset, scale, 1), 98, 220, 94,
                200 - 40.0 / 3);
    ASSERT_NEAR(tg_batch_norm(x, tg_scalar(1), tg_scalar(4), TG_NO_TENSOR, TG_NO_TENSOR, 0), 0, 3, -2, -2);
    ASSERT_NEAR(tg_layer_norm(x, scale, offset, 16), 98.8, 206, 100, 200);
    ASSERT_NEAR(tg_rms_norm(x, scale, 0), 0.4, 14, -2, -10);
    ASSERT_NEAR(tg_rms_norm(TG_VECTOR(3, -3), TG_NO_TENSOR, 16), 0.6, -0.6);
}
END_TEST

START_TEST(attention_weighs_the_steps_that_it_sees)
{
    /* With d = 4, the scores are 0 and ln 3, so the weights are 1/4 and 3/4. */
    tg_tensor *q = tg_ones(TG_FLOAT32, TG_DIMS(2, 4)),
              *k = two_rows(TG_VECTOR(1, -1, 0, 0, 0, 0, log(3), log(3)));
    tg_tensor *v = two_rows(TG_VECTOR(4, 40, 8, 0));
    ASSERT_NEAR(tg_attention(q, k, v, false), 7, 10, 7, 10);
    ASSERT_NEAR(tg_attention(q, k, v, true), 4, 40, 7, 10);
}
END_TEST

#define LN3 1.0986122886681098

static const struct loss {
    const char *op;
    double first[4], second[4]; /* both [2, 2] */
    int count;
    double terms[4];
} losses[] = {
    {"softmax_cross_entropy", {0, LN3, 5, 5}, {1, 0, 0.5, 0.5}, 2, {2 * M_LN2, M_LN2}},
    {"sigmoid_cross_entropy",
     {0, LN3, LN3, -LN3},
     {0.3, 0, 1, 0.5},
     4,
     {M_LN2, 2 * M_LN2, 2 * M_LN2 - LN3, 2 * M_LN2 - LN3 / 2}},
    {"mean_squared_error", {1, 2, 3, 4}, {1, 5, 2.5, 0}, 4, {0, 9, 0.25, 16}},
    {"mean_absolute_error", {1, 2, 3, 4}, {1, 5, 2.5, 0}, 4, {0, 3, 0.5, 4}},
    {"huber_loss", {1, 2, 3, 4}, {1, 5, 2.5, 3}, 4, {0, 2.5, 0.125, 0.5}},
};

START_TEST(losses_have_their_values_under_each_reduction)
{
    const struct loss *row = &losses[_i];
    tg_tensor *pair[] = {tensor_from(TG_FLOAT64, TG_DIMS(2, 2), row->first),
                         tensor_from(TG_FLOAT64, TG_DIMS(2, 2), row->second)};
    double sum = 0;
    for (int i = 0; i < row->count; i++) sum += row->terms[i];
    ASSERT_FOR(wrong_values(tg_call(row->op, pair, 2, &(tg_attr)WITH_TEXT("reduction", "none"), 1), row->terms,
                            row->count, 1e-14, 0),
               "%s", row->op);
    ASSERT_CLOSE(tg_call(row->op, pair, 2, &(tg_attr)WITH_TEXT("reduction", "sum"), 1), 1e-14, 0, sum);
    ASSERT_CLOSE(tg_call(row->op, pair, 2, NULL, 0), 1e-14, 0, sum / row->count);
}
END_TEST

START_TEST(integer_labels_are_classes)
{
    tg_tensor *logits = TENSOR_OF(TG_FLOAT16, TG_DIMS(2, 1, 2), 3, 3, -100, 0);
    for (tg_dtype dtype = TG_INT32; dtype <= TG_UINT8; dtype++)
        ASSERT_COPY(
            tg_softmax_cross_entropy_with(logits, TENSOR_OF(dtype, TG_DIMS(2, 1), 1, 0), TG_REDUCE_NONE),
            TENSOR_OF(TG_FLOAT16, TG_DIMS(2, 1), M_LN2, 100));
}
END_TEST

START_TEST(huber_loss_turns_at_delta)
{
    tg_tensor *x = TG_VECTOR(-5, 0, 1, 2, 5), *zeros = tg_zeros_like(x);
    tg_tape_begin();
    tg_tensor *terms = tg_huber_loss_with(x, zeros, 2, TG_REDUCE_NONE);
    ASSERT_EXACTLY(terms, 8, 0, 0.5, 2, 8);
    ASSERT_EXACTLY(gradient_by(terms, x), -2, 0, 1, 2, 2);
    ASSERT_EXACTLY(tg_rows(gradient_by(gradient_by(terms, x), x), 0, 3), 0, 1, 1); /* smooth at 0 */
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, gated_activations_have_their_values);
    tcase_add_test(cases, normalizations_have_their_values);
    tcase_add_test(cases, attention_weighs_the_steps_that_it_sees);
    ADD_FOR_ROWS(losses_have_their_values_under_each_reduction, losses);
    tcase_add_test(cases, integer_labels_are_classes);
    tcase_add_test(cases, huber_loss_turns_at_delta);
}
