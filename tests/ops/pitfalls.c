/* Kinds of fault that recur in numerical libraries, each ruled out in the ops that it can touch. */
#include <math.h>

#include "tests/helpers/support.h"

#define INF INFINITY
#define ASSERT_RELATIVE(x, ...) ASSERT_CLOSE(x, 2e-6, 0, __VA_ARGS__)

static tg_tensor *slope_of(tg_tensor *(*f)(tg_tensor *), tg_tensor *x) { return tg_grad(f, x, TG_NO_TENSOR); }
static tg_tensor *layer_norm(tg_tensor *x) { return tg_layer_norm(x, TG_NO_TENSOR, TG_NO_TENSOR, 1e-5); }
static tg_tensor *rms_norm(tg_tensor *x) { return tg_rms_norm(x, TG_NO_TENSOR, 1e-6); }
static tg_tensor *first_of(tg_tensor *x) { return tg_rows(x, 0, 1); }

START_TEST(no_intermediate_overflows_in_a_value)
{
    tg_tensor *huge = TG_VECTOR(3e38, 3e38), *apart = TG_VECTOR(1e30, -1e30), *spike = TG_VECTOR(3e19, 0, 0, 0);
    ASSERT_RELATIVE(tg_mean(huge, TG_ALL_AXES), 3e38);
    ASSERT_RELATIVE(tg_logsumexp(huge, TG_ALL_AXES), 3e38);
    ASSERT_EXACTLY(tg_variance(huge, TG_ALL_AXES), 0);
    ASSERT_RELATIVE(tg_variance(spike, TG_ALL_AXES), 1.6875e38);
    ASSERT_RELATIVE(tg_mean_squared_error(spike, tg_zeros_like(spike)), 2.25e38);
    ASSERT_RELATIVE(tg_mean_absolute_error(huge, tg_zeros_like(huge)), 3e38);
    ASSERT_RELATIVE(tg_huber_loss(apart, tg_zeros_like(apart), 1), 1e30);
    ASSERT_RELATIVE(tg_huber_loss(TG_VECTOR(3), TG_VECTOR(1), HUGE_VAL), 2);
    ASSERT_RELATIVE(tg_sigmoid_cross_entropy(apart, TG_VECTOR(0, 1)), 1e30);
    ASSERT_RELATIVE(tg_log_softmax(apart, 0), 0, -2e30);
    ASSERT_RELATIVE(layer_norm(apart), 1, -1);
    ASSERT_RELATIVE(rms_norm(apart), 1, -1);
    ASSERT_RELATIVE(tg_abs(LIST_OF(TG_COMPLEX128, 3e300, 4e300, 3e-300, 4e-300)), 5e300, 5e-300);
    ASSERT_RELATIVE(tg_reciprocal(LIST_OF(TG_COMPLEX64, 1e30, 1e30)), 5e-31, -5e-31);
    ASSERT_RELATIVE(tg_avg_pool(tg_reshape(huge, TG_DIMS(1, 1, 2, 1)), TG_DIMS(1, 2)), 3e38);
}
END_TEST

START_TEST(no_intermediate_overflows_in_a_gradient)
{
    ASSERT_EXACTLY(slope_of(tg_elu, TG_VECTOR(100)), 1);
    ASSERT_RELATIVE(slope_of(tg_abs, LIST_OF(TG_COMPLEX64, -1e-23, 0, 3e30, 4e30)), -1, 0, 0.6, 0.8);
    ASSERT_RELATIVE(slope_of(tg_angle, LIST_OF(TG_COMPLEX64, 1e-23, 0)), 0, 1e23);
    ASSERT_RELATIVE(slope_of(tg_asinh, TG_VECTOR(1e30)), 1e-30);
    ASSERT_RELATIVE(slope_of(tg_acosh, TG_VECTOR(1e30)), 1e-30);
    ASSERT_RELATIVE(tg_grad(tg_atan, TG_VECTOR(1e25), TG_VECTOR(1e30)), 1e-20);
    ASSERT_RELATIVE(tg_grad(tg_reciprocal, TG_VECTOR(1e-25), TG_VECTOR(1e-30)), -1e20);
    ASSERT_RELATIVE(tg_grad(tg_rsqrt, TG_VECTOR(1e-30), TG_VECTOR(1e-30)), -5e14);
    ASSERT_EXACTLY(slope_of(tg_erf, TG_VECTOR(1e30, -INF)), 0, 0);
    /* The cube of the deviation, 1e-45, is what underflows. */
    ASSERT_RELATIVE(tg_grad(rms_norm, TG_VECTOR(1e15, -1e15), TG_VECTOR(1, 0)), 5e-16, 5e-16);
}
END_TEST

START_TEST(a_large_offset_does_not_cancel)
{
    tg_tensor *level = TG_VECTOR(1e8, 1e8), *steps = TG_VECTOR(40000, 40001, 40002, 40003);
    ASSERT_RELATIVE(tg_softmax_cross_entropy(level, TG_VECTOR(1, 0)), M_LN2);
    ASSERT_RELATIVE(tg_softmax_cross_entropy(level, tg_ones(TG_INT32, TG_NO_DIMS)), M_LN2);
    ASSERT_RELATIVE(tg_log_softmax(level, 0), -M_LN2, -M_LN2);
    ASSERT_RELATIVE(layer_norm(steps), -1.341635, -0.4472118, 0.4472118, 1.341635);
    ASSERT_RELATIVE(tg_variance(steps, TG_ALL_AXES), 1.25);
    ASSERT_RELATIVE(tg_variance(TG_VECTOR(16777214, 16777215), TG_ALL_AXES), 0.25); /* the mean is no float32 */
    ASSERT_RELATIVE(tg_batch_norm(steps, tg_scalar(40001), tg_scalar(9), TG_NO_TENSOR, TG_NO_TENSOR, 0),
                    -1.0 / 3, 0, 1.0 / 3, 2.0 / 3);
    ASSERT_RELATIVE(tg_sigmoid_cross_entropy(TG_VECTOR(30, -30), TG_VECTOR(1, 0)), exp(-30));
    ASSERT_RELATIVE(slope_of(tg_expm1, TG_VECTOR(-30)), exp(-30));
    ASSERT_RELATIVE(slope_of(tg_atanh, TG_VECTOR(1 - 0x1p-13)), 1 / (0x1p-12 - 0x1p-26));
    tg_tape_begin();
    ASSERT_RELATIVE(gradient_by(tg_logsumexp(level, TG_ALL_AXES), level), 0.5, 0.5);
}
END_TEST

/* Adding ones in 16 bits stops at 2048 or 256. This count is exact in both. */
enum { MANY = 8192 };

START_TEST(sums_are_not_kept_in_16_bits)
{
    tg_dtype half = _i ? TG_BFLOAT16 : TG_FLOAT16;
    tg_tensor *ones = tg_ones(half, TG_DIMS(MANY)), *zeros = tg_zeros_like(ones),
              *column = tg_expand_dims(ones, 1);
    tg_tensor *image = tg_reshape(ones, TG_DIMS(1, MANY, 1, 1)),
              *filter = tg_reshape(ones, TG_DIMS(MANY, 1, 1, 1));
    ASSERT_EXACTLY(tg_mean(tg_ones(half, TG_DIMS(100000)), TG_ALL_AXES), 1);
    ASSERT_EXACTLY(tg_sum(ones, TG_ALL_AXES), MANY);
    ASSERT_EXACTLY(tg_rows(tg_cumsum(ones, 0), MANY - 1, 1), MANY);
    ASSERT_EXACTLY(tg_segment_sum(ones, tg_cast(zeros, TG_INT32), 1), MANY);
    ASSERT_EXACTLY(tg_matmul(ones, ones), MANY);
    ASSERT_EXACTLY(tg_dense(ones, column, TG_NO_TENSOR, "relu"), MANY);
    ASSERT_EXACTLY(tg_conv2d(image, filter, TG_NO_TENSOR, TG_PADDING_VALID, "relu"), MANY);
    ASSERT_EXACTLY(tg_depthwise_conv2d(image, filter, TG_NO_DIMS, TG_NO_DIMS, TG_PADDING_VALID), MANY);
    ASSERT_EXACTLY(tg_avg_pool(image, TG_DIMS(MANY, 1)), 1);
    ASSERT_EXACTLY(first_of(tg_softmax(ones, 0)), 1.0 / MANY);
    ASSERT_EXACTLY(first_of(rms_norm(ones)), 1);
    ASSERT_EXACTLY(tg_attention(first_of(column), column, column, false), 1);
    ASSERT_EXACTLY(tg_mean_squared_error(ones, zeros), 1);
    ASSERT_EXACTLY(tg_variance(tg_concat((tg_tensor *[]){ones, zeros}, 2, 0), TG_ALL_AXES), 0.25);
    ASSERT_CLOSE(tg_logsumexp(zeros, TG_ALL_AXES), tolerance_in(half), 0, log(MANY));
}
END_TEST

START_TEST(gradients_are_not_summed_in_16_bits)
{
    static tg_tensor *copies[MANY];
    tg_tensor *x = tg_ones(_i ? TG_BFLOAT16 : TG_FLOAT16, TG_DIMS(1));
    for (int i = 0; i < MANY; i++) copies[i] = x;
    tg_tape_begin();
    ASSERT_EXACTLY(gradient_by(tg_broadcast_to(x, TG_DIMS(MANY)), x), MANY);
    ASSERT_EXACTLY(gradient_by(tg_tile(x, TG_DIMS(MANY)), x), MANY);
    ASSERT_EXACTLY(gradient_by(tg_gather(x, tg_zeros(TG_INT32, TG_DIMS(MANY)), 0), x), MANY);
    ASSERT_EXACTLY(gradient_by(tg_mul(x, tg_ones(tg_dtype_of(x), TG_DIMS(MANY))), x), MANY);
    tg_tensor *sum = tg_add_n(copies, MANY);
    ASSERT_EXACTLY(sum, MANY);
    ASSERT_COPY(backward_by(sum, x), sum);
}
END_TEST

/* Added in sequence, float32 stops at 2^24. */
START_TEST(long_float32_sums_stay_exact)
{
    tg_tensor *ones = tg_ones(TG_FLOAT32, TG_DIMS(1 << 25));
    ASSERT_EXACTLY(tg_sum(ones, TG_ALL_AXES), 0x1p25);
    ASSERT_EXACTLY(tg_matmul(ones, ones), 0x1p25);
    tg_tensor *tail = tg_pad(tg_rows(ones, 0, MANY), TG_DIMS(1), TG_DIMS(0), 0x1p24);
    ASSERT_EXACTLY(tg_rows(tg_cumsum(tail, 0), MANY, 1), 0x1p24 + MANY);
    ASSERT_EXACTLY(tg_segment_sum(tail, tg_zeros(TG_INT32, TG_DIMS(MANY + 1)), 1), 0x1p24 + MANY);
}
END_TEST

START_TEST(zero_times_infinity_is_zero_in_a_softmax)
{
    tg_tensor *logits = TG_VECTOR(-INF, 0, 0), *labels[] = {TG_VECTOR(0, 1, 0), tg_ones(TG_INT32, TG_NO_DIMS)};
    for (int i = 0; i < COUNT(labels); i++) {
        tg_tape_begin();
        tg_tensor *loss = tg_softmax_cross_entropy(logits, labels[i]), *slope = gradient_by(loss, logits);
        ASSERT_RELATIVE(loss, M_LN2);
        ASSERT_RELATIVE(slope, 0, -0.5, 0.5);
        ASSERT_RELATIVE(gradient_by(tg_rows(slope, 1, 1), logits), 0, 0.25, -0.25);
        ASSERT_RELATIVE(backward_by(loss, logits), 0, -0.5, 0.5);
    }
    tg_tape_begin();
    ASSERT_RELATIVE(gradient_by(tg_logsumexp(logits, TG_ALL_AXES), logits), 0, 0.5, 0.5);
    ASSERT_EXACTLY(tg_softmax(TENSOR_OF(TG_FLOAT32, TG_DIMS(3, 2), -INF, -INF, INF, 7, NAN, 0), 1), 0, 0, 1, 0,
                   NAN, NAN);
    ASSERT_EXACTLY(tg_softmax(TENSOR_OF(TG_FLOAT32, TG_DIMS(2, 2), INF, 1, INF, 1), 0), 0.5, 0.5, 0.5, 0.5);
    ASSERT_EXACTLY(tg_logsumexp(TENSOR_OF(TG_FLOAT32, TG_DIMS(2, 2), -INF, -INF, INF, 7), TG_DIMS(1)), -INF,
                   INF);
    ASSERT_EXACTLY(tg_sigmoid_cross_entropy(TG_VECTOR(INF, -INF), TG_VECTOR(1, 0)), 0);
    ASSERT_EXACTLY(tg_prelu(TG_VECTOR(-INF, 1), TG_VECTOR(0, INF)), 0, 1);
}
END_TEST

static const struct {
    const char *op;
    double x;
} poles[] = {{"sqrt", 0},  {"rsqrt", 0},   {"log", 0},    {"log1p", -1},  {"reciprocal", 0},
             {"exp", 100}, {"expm1", 100}, {"sinh", 100}, {"cosh", 100},  {"asin", 1},
             {"acos", -1}, {"acosh", 1},   {"atanh", 1},  {"square", INF}};

/* The usual guard, where(is_safe, f(x), 0), must guard the gradient too. */
START_TEST(no_gradient_flows_from_a_pole_that_is_masked_out)
{
    tg_tensor *x = tg_scalar(poles[_i].x);
    tg_tape_begin();
    tg_tensor *y = tg_where(tg_zeros(TG_BOOL, TG_NO_DIMS), tg_call(poles[_i].op, &x, 1, NULL, 0), tg_scalar(0));
    ASSERT_FOR(wrong_copy(gradient_by(y, x), tg_scalar(0)), "%s, recorded", poles[_i].op);
    ASSERT_FOR(wrong_copy(backward_by(y, x), tg_scalar(0)), "%s", poles[_i].op);
}
END_TEST

START_TEST(losses_take_no_shortcut_for_usual_labels)
{
    /* p is 1/4 and 3/4, and the labels sum to 5. */
    tg_tensor *logits = TG_VECTOR(0, log(3)), *labels = TG_VECTOR(2, 3);
    tg_tape_begin();
    tg_tensor *loss = tg_softmax_cross_entropy(logits, labels), *slope = gradient_by(loss, logits);
    ASSERT_RELATIVE(loss, -2 * log(0.25) - 3 * log(0.75));
    ASSERT_RELATIVE(slope, 5 * 0.25 - 2, 5 * 0.75 - 3);
    ASSERT_RELATIVE(gradient_by(loss, labels), -log(0.25), -log(0.75));
    ASSERT_RELATIVE(gradient_by(first_of(slope), logits), 5 * 3.0 / 16, -5 * 3.0 / 16);

    /* The usual max(x, 0) + ln(1 + e^-|x|) has two kinks at 0, which must cancel. */
    slope = gradient_by(tg_sigmoid_cross_entropy_with(logits, labels, TG_REDUCE_SUM), logits);
    ASSERT_RELATIVE(slope, 0.5 - 2, 0.75 - 3);
    ASSERT_RELATIVE(gradient_by(slope, logits), 0.25, 3.0 / 16);
}
END_TEST

START_TEST(a_reduction_of_nothing_gives_its_identity)
{
    tg_tensor *none = tg_zeros(TG_FLOAT32, TG_DIMS(3, 0)), *flipped = tg_transpose(none, TG_ALL_AXES);
    tg_tensor *steps = tg_ones(TG_FLOAT32, TG_DIMS(1, 3));
    ASSERT_COPY(tg_matmul(none, flipped), tg_zeros(TG_FLOAT32, TG_DIMS(3, 3)));
    ASSERT_EXACTLY(tg_dense(first_of(none), flipped, TG_VECTOR(-1, 2, 3), "relu"), 0, 2, 3);
    ASSERT_EXACTLY(tg_attention(steps, flipped, flipped, true), 0, 0, 0);
    ASSERT_EXACTLY(tg_segment_sum(flipped, tg_zeros(TG_INT32, TG_DIMS(0)), 1), 0, 0, 0);
    ASSERT_EXACTLY(tg_softmax_cross_entropy_with(none, none, TG_REDUCE_NONE), 0, 0, 0);
    ASSERT_EXACTLY(tg_mean_squared_error(none, none), NAN);
    ASSERT_SHAPE(layer_norm(none), TG_FLOAT32, TG_DIMS(3, 0));
}
END_TEST

START_TEST(zero_times_infinity_is_zero_anywhere_in_a_long_gradient)
{
    enum { LENGTH = 150 };
    for (int place = 0; place < LENGTH; place++) {
        double factors[LENGTH], weights[LENGTH], expected[LENGTH];
        for (int i = 0; i < LENGTH; i++) {
            factors[i] = i == place ? HUGE_VAL : i;
            weights[i] = i == place ? 0 : 2;
            expected[i] = i == place ? 0 : 2 * i;
        }
        tg_tensor *x = tg_ones(TG_FLOAT32, TG_DIMS(LENGTH)), *dx = NULL;
        tg_tape_begin();
        ASSERT_OK(tg_backward(tg_mul(x, list_from(TG_FLOAT32, factors, LENGTH)),
                              list_from(TG_FLOAT32, weights, LENGTH), &x, 1, &dx));
        ASSERT_FOR(wrong_values(dx, expected, LENGTH, 0, 0), "place %d", place);
    }
}
END_TEST

START_TEST(scaling_by_zero_is_a_multiplication)
{
    ASSERT_EXACTLY(tg_scale(TG_VECTOR(3, INFINITY, NAN), 0), 0, NAN, NAN);
    ASSERT_COPY(tg_shift(LIST_OF(TG_FLOAT16, 3, INFINITY), 0), LIST_OF(TG_FLOAT16, 3, INFINITY));
}
END_TEST

static tg_tensor *against_soft_labels(tg_tensor *logits)
{
    return tg_softmax_cross_entropy(logits, TENSOR_OF(TG_FLOAT32, TG_DIMS(1, 2), 0, 1));
}

START_TEST(a_sure_class_keeps_its_tiny_logarithm_and_gradient)
{
    const double tiny = 9.357622968839299e-14; /* e^-30 */
    tg_tensor *logits = TENSOR_OF(TG_FLOAT32, TG_DIMS(1, 2), 0, 30);
    ASSERT_CLOSE(tg_log_softmax(logits, -1), 1e-6, 0, -30, -tiny);
    ASSERT_CLOSE(tg_log_softmax(tg_tile(logits, TG_DIMS(2, 1)), -1), 1e-6, 0, -30, -tiny, -30, -tiny);
    ASSERT_CLOSE(tg_grad(against_soft_labels, logits, TG_NO_TENSOR), 1e-6, 0, tiny, -tiny);
    tg_tape_begin();
    ASSERT_CLOSE(gradient_by(against_soft_labels(logits), logits), 1e-6, 0, tiny, -tiny);
    tg_tape_end();
}
END_TEST

START_TEST(messages_name_the_remedy)
{
    tg_tensor *x = tg_ones(TG_FLOAT32, TG_DIMS(1, 1, 1, 1)), *w = tg_ones(TG_FLOAT32, TG_DIMS(1, 1));
    ASSERT_NULL_WITH(tg_dense(w, w, NULL, "relu"), TG_ERROR_ARGUMENT, "to leave it out, pass TG_NO_TENSOR");
    ck_assert_ptr_null(
        tg_conv2d_with(x, x, TG_NO_TENSOR, TG_NO_DIMS, TG_NO_DIMS, TG_DIMS(1, 1), "relu", NULL, 0));
    ASSERT_ERROR(TG_ERROR_ARGUMENT, "four numbers, [top, bottom, left, right]");
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, a_sure_class_keeps_its_tiny_logarithm_and_gradient);
    tcase_add_test(cases, messages_name_the_remedy);
    tcase_add_test(cases, no_intermediate_overflows_in_a_value);
    tcase_add_test(cases, no_intermediate_overflows_in_a_gradient);
    tcase_add_test(cases, a_large_offset_does_not_cancel);
    tcase_add_loop_test(cases, sums_are_not_kept_in_16_bits, 0, 2);
    tcase_add_loop_test(cases, gradients_are_not_summed_in_16_bits, 0, 2);
    tcase_add_test(cases, long_float32_sums_stay_exact);
    tcase_add_test(cases, zero_times_infinity_is_zero_in_a_softmax);
    ADD_FOR_ROWS(no_gradient_flows_from_a_pole_that_is_masked_out, poles);
    tcase_add_test(cases, losses_take_no_shortcut_for_usual_labels);
    tcase_add_test(cases, a_reduction_of_nothing_gives_its_identity);
    tcase_add_test(cases, zero_times_infinity_is_zero_anywhere_in_a_long_gradient);
    tcase_add_test(cases, scaling_by_zero_is_a_multiplication);
}
