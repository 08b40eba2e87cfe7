/* Each distribution against its mathematics, and what the functions refuse. */
#include <float.h>
#include <math.h>

#include "tests/ops/random/seeded.h"

enum { DRAWS = 100000 };

static double smallest(tg_tensor *x) { return tg_item(tg_min(x, TG_ALL_AXES)); }
static double largest(tg_tensor *x) { return tg_item(tg_max(x, TG_ALL_AXES)); }

static double uniform_cdf(double x) { return x; }
static double normal_cdf(double x) { return erfc(-x * M_SQRT1_2) / 2; }
static double truncated_cdf(double x) { return (normal_cdf(x) - normal_cdf(-2)) / (1 - 2 * normal_cdf(-2)); }

/* Kolmogorov's test of (x - origin) / unit, which a true sample fails once in 1500 seeds. */
static void assert_distribution(tg_tensor *x, double (*cdf)(double), double origin, double unit)
{
    x = tg_reshape(x, TG_DIMS(-1));
    const double *sorted = elements_of(tg_gather(x, tg_argsort(x, 0, false), 0));
    double count = (double)tg_size(x), distance = 0;
    for (int i = 0; i < count; i++)
        distance = fmax(distance, fabs(cdf((sorted[i] - origin) / unit) - (i + 0.5) / count));
    ck_assert_double_lt(distance, 2 / sqrt(count));
}

/* Within four standard deviations of the binomial's mean. */
static void assert_share(tg_tensor *is_hit, double probability)
{
    double allowed = 4 * sqrt(probability * (1 - probability) / (double)tg_size(is_hit));
    ASSERT_CLOSE(tg_mean(tg_cast(is_hit, TG_FLOAT64), TG_ALL_AXES), 0, allowed, probability);
}

START_TEST(floats_follow_their_distributions)
{
    tg_generator *g = SEEDED(1);
    assert_distribution(tg_random_uniform(g, TG_FLOAT32, TG_DIMS(DRAWS), -2, 5), uniform_cdf, -2, 7);
    tg_tensor *normal = tg_random_normal(g, TG_FLOAT64, TG_DIMS(DRAWS), 3, 0.5);
    assert_distribution(normal, normal_cdf, 3, 0.5);
    assert_share(tg_greater(normal, tg_scalar(4.5)), normal_cdf(-3));
    tg_tensor *truncated = tg_random_truncated_normal(g, TG_FLOAT32, TG_DIMS(DRAWS), 3, 0.5);
    assert_distribution(truncated, truncated_cdf, 3, 0.5);
    ck_assert(smallest(truncated) >= 2 && largest(truncated) <= 4);
    ASSERT_EXACTLY(tg_random_normal(g, TG_FLOAT32, TG_NO_DIMS, 3, 0), 3);
    ASSERT_SHAPE(tg_random_normal(g, TG_FLOAT16, TG_DIMS(2, 0), 0, 1), TG_FLOAT16, TG_DIMS(2, 0));
}
END_TEST

START_TEST(neighbours_and_nearby_seeds_are_independent)
{
    tg_tensor *zero = tg_scalar(0);
    tg_tensor *a = tg_greater(tg_random_normal(SEEDED(1), TG_FLOAT32, TG_DIMS(DRAWS), 0, 1), zero);
    tg_tensor *b = tg_greater(tg_random_normal(SEEDED(2), TG_FLOAT32, TG_DIMS(DRAWS), 0, 1), zero);
    assert_share(tg_equal(a, b), 0.5);
    assert_share(tg_equal(tg_rows(a, 1, -1), tg_rows(a, 0, DRAWS - 1)), 0.5);
}
END_TEST

static const struct range {
    tg_dtype dtype;
    double low, high, lowest, highest;
    const char *why;
} ranges[] = {
    {TG_FLOAT16, 1, 1.01, 1, 1 + 10 * 0x1p-10, "high lies between two numbers"},
    {TG_BFLOAT16, 1, 2, 1, 2 - 0x1p-7, "the top would round to high"},
    {TG_BFLOAT16, 1.001, 2, 1 + 0x1p-7, 2 - 0x1p-7, "the bottom would round to below low"},
    {TG_FLOAT32, -1 - 0x1p-22, -1, -1 - 0x1p-22, -1 - 0x1p-23, "both ends are negative"},
    {TG_FLOAT16, -0x1p-22, 0, -0x1p-22, -0x1p-24, "the numbers are subnormal"},
    {TG_FLOAT64, 1, 1 + 0x1p-52, 1, 1, "there is one number"},
};

START_TEST(rounding_stays_in_the_range)
{
    const struct range *range = &ranges[_i];
    tg_tensor *x = tg_random_uniform(SEEDED(1), range->dtype, TG_DIMS(5000), range->low, range->high);
    ck_assert_msg(smallest(x) == range->lowest && largest(x) == range->highest, "%s", range->why);
}
END_TEST

START_TEST(the_widest_range_does_not_overflow)
{
    tg_tensor *x = tg_random_uniform(SEEDED(1), TG_FLOAT64, TG_DIMS(5000), -DBL_MAX, DBL_MAX);
    assert_distribution(tg_scale(x, 0.5), uniform_cdf, -DBL_MAX / 2, DBL_MAX);
}
END_TEST

START_TEST(integers_are_equally_likely)
{
    tg_generator *g = SEEDED(1);
    tg_tensor *x = tg_random_integers(g, TG_INT32, TG_DIMS(DRAWS), -2, 3);
    for (int i = -3; i <= 3; i++) assert_share(tg_equal(x, tg_scalar(i)), i >= -2 && i < 3 ? 0.2 : 0);
    x = tg_random_integers(g, TG_UINT8, TG_DIMS(DRAWS), 0, 256);
    ck_assert(smallest(x) == 0 && largest(x) == 255);

    /* A plain remainder would put half of these in the lowest third. */
    x = tg_random_integers(g, TG_INT64, TG_DIMS(DRAWS), INT64_MIN, INT64_C(1) << 62);
    assert_share(tg_less(tg_cast(x, TG_FLOAT64), tg_scalar(-0x1p62)), 1.0 / 3);
}
END_TEST

START_TEST(permutations_are_equally_likely)
{
    tg_generator *g = SEEDED(1);
    tg_tensor *order = tg_random_permutation(g, TG_INT64, 1000);
    ASSERT_COPY(tg_gather(order, tg_argsort(order, 0, false), 0), tg_range(TG_INT64, 0, 1000, 1));
    ASSERT_SHAPE(tg_random_permutation(g, TG_INT64, 0), TG_INT64, TG_DIMS(0));

    enum { TRIALS = 12000 };
    double *codes = zeroed_doubles(TRIALS);
    for (int i = 0; i < TRIALS; i++) {
        const int64_t *three = tg_data(tg_random_permutation(g, TG_INT64, 3));
        codes[i] = (double)(2 * three[0] + (three[1] > three[2]));
    }
    for (int code = 0; code < 6; code++)
        assert_share(tg_equal(list_from(TG_FLOAT32, codes, TRIALS), tg_scalar(code)), 1.0 / 6);
}
END_TEST

START_TEST(classes_follow_the_softmax)
{
    const double shares[2][4] = {{0, 0.25, 0.75, 0}, {0.5, 0, 0, 0.5}};
    tg_tensor *logits = TENSOR_OF(TG_FLOAT64, TG_DIMS(2, 4), -INFINITY, 1000, 1000 + log(3), -INFINITY, -1e30,
                                  -INFINITY, -2e30, -1e30);
    tg_tensor *classes = tg_random_categorical(SEEDED(1), logits, DRAWS);
    ASSERT_SHAPE(classes, TG_INT32, TG_DIMS(2, DRAWS));
    for (int row = 0; row < 2; row++)
        for (int i = 0; i < 4; i++)
            assert_share(tg_equal(tg_rows(classes, row, 1), tg_scalar(i)), shares[row][i]);
    ASSERT_SHAPE(tg_random_categorical(SEEDED(1), logits, 0), TG_INT32, TG_DIMS(2, 0));
    ASSERT_SHAPE(tg_random_categorical(SEEDED(1), tg_rows(logits, 0, 0), 3), TG_INT32, TG_DIMS(0, 3));
}
END_TEST

static const struct weights {
    tg_dims shape;
    double fan_in, fan_out;
} weights[] = {
    {DIMS_OF(300, 100), 300, 100}, {DIMS_OF(5, 40, 120), 200, 600}, {DIMS_OF(3, 2, 100, 50), 600, 300}};

START_TEST(initial_weights_have_the_variance_of_their_fans)
{
    const struct weights *w = &weights[_i];
    tg_generator *g = SEEDED(1);
    double glorot = sqrt(6 / (w->fan_in + w->fan_out)), he = sqrt(6 / w->fan_in);
    ASSERT_SHAPE(tg_he_normal(g, TG_FLOAT64, w->shape), TG_FLOAT64, w->shape);
    assert_distribution(tg_glorot_uniform(g, TG_FLOAT32, w->shape), uniform_cdf, -glorot, 2 * glorot);
    assert_distribution(tg_he_uniform(g, TG_FLOAT32, w->shape), uniform_cdf, -he, 2 * he);
    assert_distribution(tg_glorot_normal(g, TG_FLOAT32, w->shape), normal_cdf, 0, glorot / sqrt(3));
    assert_distribution(tg_he_normal(g, TG_FLOAT32, w->shape), normal_cdf, 0, he / sqrt(3));
}
END_TEST

START_TEST(initial_weights_take_fans_for_any_shape)
{
    tg_generator *g = SEEDED(1);
    tg_dims depthwise = TG_DIMS(3, 3, 2048, 2), flat = TG_DIMS(30000);
    assert_distribution(tg_he_normal_with(g, TG_FLOAT32, depthwise, 9), normal_cdf, 0, sqrt(2.0 / 9));
    assert_distribution(tg_he_uniform_with(g, TG_FLOAT32, flat, 6), uniform_cdf, -1, 2);
    assert_distribution(tg_glorot_normal_with(g, TG_FLOAT32, depthwise, 9, 18), normal_cdf, 0, sqrt(2.0 / 27));
    assert_distribution(tg_glorot_uniform_with(g, TG_FLOAT32, flat, 4, 20), uniform_cdf, -0.5, 1);
}
END_TEST

START_TEST(a_draw_is_a_constant_to_the_tape)
{
    tg_tensor *x = TG_VECTOR(1, 2, 3);
    tg_tape_begin();
    tg_tensor *noise = tg_random_normal(SEEDED(1), TG_FLOAT32, TG_DIMS(3), 0, 1);
    tg_tensor *y = tg_mul(tg_mul(x, noise), tg_shift(tg_random_categorical(SEEDED(1), tg_rows(x, 0, 1), 1), 1));
    ASSERT_COPY(gradient_by(y, noise), x);
    ASSERT_COPY(backward_by(y, x), noise);
}
END_TEST

static const struct range bad_ranges[] = {
    {TG_FLOAT32, 1, 1},          {TG_FLOAT32, 2, 1},         {TG_FLOAT64, NAN, 1},
    {TG_FLOAT64, 0, NAN},        {TG_FLOAT64, -INFINITY, 0}, {TG_FLOAT16, 0, 1e5},
    {TG_BFLOAT16, 1.001, 1.002}, {TG_FLOAT64, 0, INFINITY},  {TG_FLOAT64, INFINITY, 0},
    {TG_FLOAT32, 0, -INFINITY},
};

START_TEST(a_range_must_hold_a_number)
{
    const struct range *range = &bad_ranges[_i];
    ASSERT_NULL_WITH(tg_random_uniform(SEEDED(1), range->dtype, TG_DIMS(2), range->low, range->high),
                     TG_ERROR_ARGUMENT, "tg_random_uniform: 'low' and 'high'");
}
END_TEST

START_TEST(bad_arguments_leave_the_generator_alone)
{
    tg_generator *g = SEEDED(1);
    tg_dims two = TG_DIMS(2);
    ASSERT_NULL_WITH(tg_random_uniform(g, TG_INT32, two, 0, 1), TG_ERROR_DTYPE, "tg_random_uniform");
    ASSERT_NULL_WITH(tg_random_uniform(g, TG_FLOAT32, TG_DIMS(-2), 0, 1), TG_ERROR_SHAPE, "tg_random_uniform");
    ASSERT_NULL_WITH(tg_random_normal(g, (tg_dtype)99, two, 0, 1), TG_ERROR_DTYPE, "tg_random_normal");
    ASSERT_NULL_WITH(tg_random_normal(g, TG_FLOAT32, two, NAN, 1), TG_ERROR_ARGUMENT, "'mean'");
    ASSERT_NULL_WITH(tg_random_truncated_normal(g, TG_FLOAT32, two, 0, -1), TG_ERROR_ARGUMENT, "'deviation'");
    ASSERT_NULL_WITH(tg_he_normal(g, TG_FLOAT32, two), TG_ERROR_SHAPE, "tg_he_normal: 'shape' must end");
    ASSERT_NULL_WITH(tg_glorot_uniform(g, TG_FLOAT32, TG_DIMS(2, -1)), TG_ERROR_SHAPE, "tg_glorot_uniform");
    ASSERT_NULL_WITH(tg_random_integers(g, TG_FLOAT32, two, 0, 2), TG_ERROR_DTYPE, "tg_random_integers");
    ASSERT_NULL_WITH(tg_random_integers(g, TG_INT32, two, 2, 2), TG_ERROR_ARGUMENT, "below 'high'");
    ASSERT_NULL_WITH(tg_random_integers(g, TG_UINT8, two, 0, 257), TG_ERROR_ARGUMENT, "fit uint8");
    ASSERT_NULL_WITH(tg_random_integers(g, TG_INT32, two, INT32_MIN - 1LL, 0), TG_ERROR_ARGUMENT, "fit int32");
    ASSERT_NULL_WITH(tg_random_permutation(g, TG_INT64, -1), TG_ERROR_ARGUMENT, "'count'");
    ASSERT_NULL_WITH(tg_random_categorical(g, NULL, 1), TG_ERROR_ARGUMENT, "'logits'");
    ASSERT_NULL_WITH(tg_random_categorical(g, TG_VECTOR(1), -1), TG_ERROR_ARGUMENT, "'count'");
    ASSERT_NULL_WITH(tg_random_categorical(g, LIST_OF(TG_INT32, 1), 1), TG_ERROR_DTYPE, "'logits'");
    ASSERT_NULL_WITH(tg_random_categorical(g, tg_scalar(1), 1), TG_ERROR_SHAPE, "classes");
    ASSERT_NULL_WITH(tg_random_categorical(g, tg_zeros(TG_FLOAT32, TG_DIMS(0)), 1), TG_ERROR_SHAPE, "classes");
    const double bad_rows[][2] = {{NAN, 1}, {1, NAN}, {INFINITY, 1}, {-INFINITY, -INFINITY}};
    for (int i = 0; i < COUNT(bad_rows); i++) {
        tg_tensor *logits = TENSOR_OF(TG_FLOAT32, TG_DIMS(2, 2), 0, 0, bad_rows[i][0], bad_rows[i][1]);
        ASSERT_NULL_WITH(tg_random_categorical(g, logits, 1), TG_ERROR_NUMERIC, "row 1");
    }
    ck_assert_uint_eq(state_of(g), 1);
}
END_TEST

START_TEST(a_null_generator_fails_and_keeps_the_first_cause)
{
    ASSERT_NULL_WITH(tg_he_uniform(NULL, TG_FLOAT32, TG_DIMS(2, 2)), TG_ERROR_ARGUMENT, "'generator'");
    ASSERT_NULL_WITH(tg_random_integers(NULL, TG_INT32, TG_DIMS(2), 0, 2), TG_ERROR_ARGUMENT, "'generator'");
    ASSERT_NULL_WITH(tg_random_categorical(NULL, TG_VECTOR(1), 1), TG_ERROR_ARGUMENT, "'generator'");
    tg_fail(TG_ERROR_MEMORY, "the first cause");
    ASSERT_NULL_WITH(tg_random_permutation(NULL, TG_INT64, 2), TG_ERROR_MEMORY, "the first cause");
}
END_TEST

START_TEST(a_permutation_is_the_same_in_each_dtype_that_holds_it)
{
    tg_tensor *bytes = tg_random_permutation(SEEDED(1), TG_UINT8, 256);
    ASSERT_SHAPE(bytes, TG_UINT8, TG_DIMS(256));
    ASSERT_COPY(tg_cast(bytes, TG_INT64), tg_random_permutation(SEEDED(1), TG_INT64, 256));
    ASSERT_EXACTLY(tg_sum(tg_cast(bytes, TG_INT32), TG_ALL_AXES), 255 * 128);
    ASSERT_NULL_WITH(tg_random_permutation(SEEDED(1), TG_UINT8, 257), TG_ERROR_ARGUMENT, "must fit uint8");
    ASSERT_NULL_WITH(tg_random_permutation(SEEDED(1), TG_FLOAT32, 2), TG_ERROR_DTYPE, "float32");
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, floats_follow_their_distributions);
    tcase_add_test(cases, neighbours_and_nearby_seeds_are_independent);
    ADD_FOR_ROWS(rounding_stays_in_the_range, ranges);
    tcase_add_test(cases, the_widest_range_does_not_overflow);
    tcase_add_test(cases, integers_are_equally_likely);
    tcase_add_test(cases, permutations_are_equally_likely);
    tcase_add_test(cases, classes_follow_the_softmax);
    ADD_FOR_ROWS(initial_weights_have_the_variance_of_their_fans, weights);
    tcase_add_test(cases, initial_weights_take_fans_for_any_shape);
    tcase_add_test(cases, a_draw_is_a_constant_to_the_tape);
    ADD_FOR_ROWS(a_range_must_hold_a_number, bad_ranges);
    tcase_add_test(cases, bad_arguments_leave_the_generator_alone);
    tcase_add_test(cases, a_null_generator_fails_and_keeps_the_first_cause);
    tcase_add_test(cases, a_permutation_is_the_same_in_each_dtype_that_holds_it);
}
