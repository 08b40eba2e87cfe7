/* Standardization, batch normalization's training form, and accuracy. */
#include <math.h>

#include "tests/helpers/support.h"

#define MATRIX(dtype, rows, ...) TENSOR_OF(dtype, TG_DIMS(rows, -1), __VA_ARGS__)

START_TEST(a_test_set_gets_the_training_sets_statistics)
{
    tg_tensor *train = MATRIX(TG_UINT8, 4, 1, 7, 200, 1, 7, 0, 5, 7, 200, 5, 7, 0), *mean, *deviation;
    ASSERT_OK(tg_standardization(train, TG_DIMS(0), &mean, &deviation));
    ASSERT_SHAPE(deviation, TG_FLOAT32, TG_DIMS(1, 3));
    ASSERT_NEAR(mean, 3, 7, 100);
    ASSERT_NEAR(deviation, 2, 1, 100);
    ASSERT_NEAR(tg_standardize(MATRIX(TG_INT32, 1, 9, 5, 50), train, TG_DIMS(0)), 3, -2, -0.5);
    ASSERT_NEAR(tg_standardize(TG_VECTOR(3), TG_VECTOR(0, 2), TG_ALL_AXES), 2);
}
END_TEST

static const struct pair {
    tg_dtype dtype;
    double low, high;
    const char *why;
} pairs[] = {
    {TG_FLOAT32, 1e-30, 3e-30, "the squares underflow"},
    {TG_FLOAT32, 1e30, 3e30, "the squares overflow"},
    {TG_FLOAT32, 1e6, 1e6 + 1, "the offset is large"},
    {TG_FLOAT16, -6e4, 6e4, "the variance does not fit the dtype"},
    {TG_FLOAT64, 1, 1 + 0x1p-40, "float32 would not tell them apart"},
};

START_TEST(any_two_numbers_become_minus_one_and_one)
{
    const struct pair *pair = &pairs[_i];
    tg_tensor *x = LIST_OF(pair->dtype, pair->low, pair->high), *y = tg_standardize(x, x, TG_DIMS(0));
    ASSERT_SHAPE(y, pair->dtype == TG_FLOAT64 ? TG_FLOAT64 : TG_FLOAT32, TG_DIMS(2));
    ASSERT_FOR(wrong_values(y, (double[]){-1, 1}, 2, 1e-6, 0), "%s", pair->why);
}
END_TEST

START_TEST(rounding_in_a_constant_column_is_not_magnified)
{
    tg_tensor *x = tg_fill(TG_FLOAT32, TG_DIMS(1001), 0.1);
    ASSERT_CLOSE(tg_max(tg_abs(tg_standardize(x, x, TG_DIMS(0))), TG_ALL_AXES), 0, 1e-7, 0);
}
END_TEST

static tg_tensor *standardized(tg_tensor *const *xs, void *context)
{
    (void)context;
    return tg_standardize(xs[0], xs[1], TG_DIMS(0));
}

static tg_tensor *batch_normalized(tg_tensor *const *xs, void *context)
{
    tg_tensor **running = context;
    return tg_batch_norm_training(xs[0], running[0], running[1], xs[1], xs[2], 1e-3, 0.1);
}

START_TEST(gradients_pass_through_the_statistics)
{
    tg_tensor *x = drawn_tensor(TG_FLOAT64, TG_DIMS(4, 2), -2, 2);
    ASSERT_OK(tg_check_gradients(standardized, NULL, (tg_tensor *[]){tg_sin(x), x}, 2, 2, 1e-6, NULL));
    tg_tensor *running[] = {tg_variable(TG_VECTOR(0, 0)), tg_variable(TG_VECTOR(1, 1))};
    tg_tensor *xs[] = {x, TG_VECTOR(1, -1), TG_VECTOR(2, 3)};
    ASSERT_OK(tg_check_gradients(batch_normalized, running, xs, 3, 2, 1e-6, NULL));
    tg_dispose(running[0]);
    tg_dispose(running[1]);
}
END_TEST

START_TEST(standardizing_refuses_bad_arguments)
{
    tg_tensor *x = MATRIX(TG_FLOAT32, 2, 1, 2, 3, 4), *mean = x, *deviation = x;
    ASSERT_NULL_WITH(tg_standardize(NULL, x, TG_DIMS(0)), TG_ERROR_ARGUMENT, "'x'");
    ASSERT_NULL_WITH(tg_standardize(x, tg_cast(x, TG_COMPLEX64), TG_DIMS(0)), TG_ERROR_DTYPE, "'reference'");
    ASSERT_NULL_WITH(tg_standardize(x, x, TG_DIMS(2)), TG_ERROR_SHAPE, "tg_standardize");
    ASSERT_NULL_WITH(tg_standardize(x, tg_rows(x, 0, 0), TG_DIMS(0)), TG_ERROR_SHAPE, "must be data");
    ASSERT_NULL_WITH(tg_standardize(MATRIX(TG_FLOAT32, 2, 1, 2), x, TG_DIMS(0)), TG_ERROR_SHAPE,
                     "'x' has shape [2, 1]");
    ASSERT_FAILS_WITH(tg_standardization(NULL, TG_DIMS(0), &mean, &deviation), TG_ERROR_ARGUMENT,
                      "'reference'");
    ck_assert(!mean && !deviation);
    ASSERT_FAILS_WITH(tg_standardization(x, TG_DIMS(0), &mean, NULL), TG_ERROR_ARGUMENT, "'deviation'");
}
END_TEST

/* The channels have means 2 and 0, and variances 1 and 90000, which float16 cannot hold. */
START_TEST(batch_norm_uses_the_batch_and_moves_the_running_statistics)
{
    tg_dtype dtype = every_float_dtype[_i];
    tg_tensor *x = TENSOR_OF(dtype, TG_DIMS(2, 2, 2), 1, 300, 3, 300, 1, -300, 3, -300);
    tg_tensor *mean = tg_variable(TG_VECTOR(10, 20)), *variance = tg_variable(TG_VECTOR(1, 2));
    tg_tensor *old_mean = tg_clone(mean), *offset = LIST_OF(dtype, 1, 0), *scale = LIST_OF(dtype, 4, 5);
    tg_tensor *y = tg_batch_norm_training(x, mean, variance, offset, scale, 3, 0.25);
    ASSERT_SHAPE(y, tg_dtype_of(tg_batch_norm(x, mean, variance, offset, scale, 3)), TG_DIMS(2, 2, 2));
    double far = 5 * 300 / sqrt(90003);
    ASSERT_CLOSE(y, tolerance_in(dtype), 0, -1, far, 3, far, -1, -far, 3, -far);
    ASSERT_NEAR(mean, 8, 15);
    ASSERT_NEAR(variance, 0.75 + 0.25 * 4 / 3, 1.5 + 0.25 * 90000 * 4 / 3);
    ASSERT_EXACTLY(old_mean, 10, 20);
    tg_dispose(mean);
    tg_dispose(variance);
}
END_TEST

START_TEST(batch_norm_keeps_a_model_in_its_one_dtype)
{
    tg_dtype dtype = every_float_dtype[_i];
    tg_tensor *mean = tg_variable(LIST_OF(dtype, 0)), *variance = tg_variable(LIST_OF(dtype, 1));
    ASSERT_COPY(
        tg_batch_norm_training(MATRIX(dtype, 2, 1, 5), mean, variance, TG_NO_TENSOR, TG_NO_TENSOR, 0, 1),
        MATRIX(dtype, 2, -1, 1));
    ASSERT_COPY(mean, LIST_OF(dtype, 3));
    ASSERT_COPY(variance, LIST_OF(dtype, 8));
    tg_dispose(mean);
    tg_dispose(variance);
}
END_TEST

START_TEST(a_refused_batch_leaves_the_running_statistics)
{
    tg_tensor *x = MATRIX(TG_FLOAT32, 2, 1, 2, 3, 4), *none = TG_NO_TENSOR;
    tg_tensor *m = tg_variable(TG_VECTOR(5, 6)), *v = tg_variable(TG_VECTOR(7, 8));
    tg_tensor *whole = tg_variable(LIST_OF(TG_INT32, 1, 1));
    const struct {
        tg_tensor *x, *variance, *scale;
        double epsilon, momentum;
        tg_status status;
        const char *text;
    } calls[] = {
        {NULL, v, none, 0, 0.1, TG_ERROR_ARGUMENT, "'x'"},
        {tg_cast(x, TG_INT32), v, none, 0, 0.1, TG_ERROR_DTYPE, "'x'"},
        {tg_rows(x, 0, 1), v, none, 0, 0.1, TG_ERROR_SHAPE, "two values"},
        {tg_scalar(1), v, none, 0, 0.1, TG_ERROR_SHAPE, "two values"},
        {tg_reshape(x, TG_DIMS(4, 1)), v, none, 0, 0.1, TG_ERROR_SHAPE, "'running_mean'"},
        {x, TG_VECTOR(1, 1), none, 0, 0.1, TG_ERROR_ARGUMENT, "must be a variable"},
        {x, whole, none, 0, 0.1, TG_ERROR_DTYPE, "'running_variance'"},
        {x, m, none, 0, 0.1, TG_ERROR_ARGUMENT, "one variable"},
        {x, v, TG_VECTOR(1, 2, 3), 0, 0.1, TG_ERROR_SHAPE, "'scale'"},
        {x, v, none, -1, 0.1, TG_ERROR_ARGUMENT, "'epsilon'"},
        {x, v, none, 0, NAN, TG_ERROR_ARGUMENT, "'momentum'"},
    };
    for (int i = 0; i < COUNT(calls); i++)
        ASSERT_NULL_WITH(tg_batch_norm_training(calls[i].x, m, calls[i].variance, none, calls[i].scale,
                                                calls[i].epsilon, calls[i].momentum),
                         calls[i].status, calls[i].text);
    ASSERT_EXACTLY(m, 5, 6);
    ASSERT_EXACTLY(v, 7, 8);
    tg_dispose(m);
    tg_dispose(v);
    tg_dispose(whole);
}
END_TEST

static const struct spoiler {
    tg_dtype dtype;
    double element;
} spoilers[] = {
    {TG_FLOAT32, NAN},       {TG_FLOAT64, NAN},  {TG_BFLOAT16, NAN}, {TG_FLOAT32, INFINITY},
    {TG_FLOAT16, -INFINITY}, {TG_FLOAT32, 1e30}, /* in these two, only the variance overflows */
    {TG_FLOAT16, 6e4},
};

START_TEST(the_running_statistics_stay_finite)
{
    tg_dtype dtype = spoilers[_i].dtype;
    tg_tensor *mean = tg_variable(LIST_OF(dtype, 5, 6)), *variance = tg_variable(LIST_OF(dtype, 7, 8));
    tg_tensor *x = MATRIX(dtype, 2, 1, 2, 3, spoilers[_i].element);
    ck_assert_ptr_nonnull(tg_batch_norm_training(x, mean, variance, TG_NO_TENSOR, TG_NO_TENSOR, 1e-5, 0.1));
    ASSERT_EXACTLY(mean, 5, 6);
    ASSERT_EXACTLY(variance, 7, 8);
    tg_dispose(mean);
    tg_dispose(variance);
}
END_TEST

START_TEST(accuracy_counts_the_first_largest_logit)
{
    tg_tensor *logits = MATRIX(every_float_dtype[_i], 4, 1, 5, 2, 3, 3, 0, 9, 0, 1, NAN, 0, 0);
    tg_tensor *labels = LIST_OF(TG_UINT8, 1, 0, 2, 0),
              *soft = tg_one_hot(tg_cast(labels, TG_INT32), 3, TG_FLOAT32);
    ck_assert_double_eq(tg_accuracy(logits, labels), 0.5);
    ck_assert_double_eq(tg_accuracy(logits, soft), 0.5);
    ck_assert_double_eq(tg_accuracy(logits, logits), 0.75);
    ck_assert_double_eq(tg_accuracy(tg_reshape(logits, TG_DIMS(2, 2, 3)), tg_reshape(labels, TG_DIMS(2, 2))),
                        0.5);
}
END_TEST

START_TEST(one_logit_is_a_sigmoids)
{
    tg_tensor *logits = MATRIX(TG_FLOAT32, 4, -1, 0.25, 0, 2);
    ck_assert_double_eq(tg_accuracy(logits, LIST_OF(TG_BOOL, 0, 1, 0, 0)), 0.75);
    ck_assert_double_eq(tg_accuracy(logits, MATRIX(TG_FLOAT32, 4, 0.1, 0.9, 0.1, 0.1)), 0.75);
}
END_TEST

static void assert_no_accuracy(tg_tensor *logits, tg_tensor *labels, tg_status status, const char *text)
{
    ck_assert_double_nan(tg_accuracy(logits, labels));
    ASSERT_ERROR(status, text);
}

START_TEST(accuracy_refuses_bad_arguments)
{
    tg_tensor *logits = MATRIX(TG_FLOAT32, 2, 1, 2, 3, 4), *labels = LIST_OF(TG_INT64, 0, 1);
    assert_no_accuracy(NULL, labels, TG_ERROR_ARGUMENT, "'logits'");
    assert_no_accuracy(logits, NULL, TG_ERROR_ARGUMENT, "'labels'");
    assert_no_accuracy(labels, labels, TG_ERROR_DTYPE, "'logits'");
    assert_no_accuracy(logits, TG_VECTOR(0, 1), TG_ERROR_DTYPE, "'labels'");
    assert_no_accuracy(tg_rows(logits, 0, 0), labels, TG_ERROR_SHAPE, "rows and classes");
    assert_no_accuracy(logits, LIST_OF(TG_INT32, 0, 1, 1), TG_ERROR_SHAPE, "'labels' has shape [3]");
    assert_no_accuracy(logits, LIST_OF(TG_INT32, 0, 2), TG_ERROR_SHAPE, "row 1 has 2");
    assert_no_accuracy(logits, LIST_OF(TG_INT32, -1, 0), TG_ERROR_SHAPE, "row 0 has -1");
    /* These could be one row of two classes, or two rows of a sigmoid. */
    assert_no_accuracy(TG_VECTOR(-1, 1), labels, TG_ERROR_SHAPE, "rows and classes");
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, a_test_set_gets_the_training_sets_statistics);
    ADD_FOR_ROWS(any_two_numbers_become_minus_one_and_one, pairs);
    tcase_add_test(cases, rounding_in_a_constant_column_is_not_magnified);
    tcase_add_test(cases, gradients_pass_through_the_statistics);
    tcase_add_test(cases, standardizing_refuses_bad_arguments);
    ADD_FOR_ROWS(batch_norm_uses_the_batch_and_moves_the_running_statistics, every_float_dtype);
    ADD_FOR_ROWS(batch_norm_keeps_a_model_in_its_one_dtype, every_float_dtype);
    tcase_add_test(cases, a_refused_batch_leaves_the_running_statistics);
    ADD_FOR_ROWS(the_running_statistics_stay_finite, spoilers);
    ADD_FOR_ROWS(accuracy_counts_the_first_largest_logit, every_float_dtype);
    tcase_add_test(cases, one_logit_is_a_sigmoids);
    tcase_add_test(cases, accuracy_refuses_bad_arguments);
}
