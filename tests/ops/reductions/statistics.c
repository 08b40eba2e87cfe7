/* Statistics and norms at the edges of their range, on large integers, and under a gradient of zero. */
#include <math.h>

#include "tests/ops/naive.h"

#define ASSERT_RELATIVE(x, ...) ASSERT_CLOSE(x, 1e-6, 0, __VA_ARGS__)
#define INT64S(...) tg_from_data(TG_INT64, TG_DIMS(COUNT(((int64_t[]){__VA_ARGS__}))), (int64_t[]){__VA_ARGS__})

static tg_tensor *cubic_norm(tg_tensor *x, tg_dims axes) { return tg_norm_with(x, axes, false, 3); }

static tg_tensor *(*const statistics[])(tg_tensor *x, tg_dims axes) = {
    tg_mean, tg_variance, tg_deviation, tg_norm, cubic_norm, tg_logsumexp, tg_prod, tg_max, tg_min};

START_TEST(one_row_changes_no_bit_of_another)
{
    static const double intruders[] = {INFINITY, NAN, 3e38, 1e-40, 0};
    tg_tensor *row = drawn_tensor(TG_FLOAT32, TG_DIMS(1, 37), 0.5, 1.5), *results[2][2];
    for (int i = 0; i < COUNT(intruders); i++) {
        for (int k = 0; k < 2; k++) {
            tg_tensor *x =
                tg_concat((tg_tensor *[]){row, tg_fill(TG_FLOAT32, tg_shape(row), k ? intruders[i] : 1)}, 2, 0);
            tg_tape_begin();
            tg_tensor *y = statistics[_i](x, TG_DIMS(1));
            results[k][0] = tg_rows(y, 0, 1);
            results[k][1] = tg_rows(backward_by(y, x), 0, 1);
        }
        ASSERT_COPY(results[1][0], results[0][0]);
        ASSERT_COPY(results[1][1], results[0][1]);
    }
}
END_TEST

/* By a gradient kernel, and then by the rule. */
START_TEST(nan_reaches_the_gradient_unless_that_is_zero)
{
    tg_tensor *x = TENSOR_OF(TG_FLOAT32, TG_DIMS(2, 3), 0, 2, NAN, 0, 2, NAN), *dy = TG_VECTOR(0, 1);
    for (int is_recorded = 0; is_recorded < 2; is_recorded++) {
        tg_tensor *dx = NULL;
        tg_tape_begin();
        if (is_recorded) tg_tape_begin();
        ASSERT_OK(tg_backward(statistics[_i](x, TG_DIMS(1)), dy, &x, 1, &dx));
        if (is_recorded) tg_tape_end();
        ASSERT_EXACTLY(tg_rows(dx, 0, 1), 0, 0, 0);
        ASSERT_RELATIVE(tg_slice(dx, TG_DIMS(1, 1), TG_DIMS(1, 1)),
                        statistics[_i] == tg_mean ? 1.0 / 3 : (double)NAN);
    }
}
END_TEST

START_TEST(norms_and_deviations_keep_the_whole_range)
{
    static const struct {
        tg_dtype dtype;
        double unit;
    } sizes[] = {{TG_FLOAT32, 0x1p125},  {TG_FLOAT32, 0x1p63},   {TG_FLOAT32, 0x1p-73},  {TG_FLOAT32, 0x1p-120},
                 {TG_FLOAT64, 0x1p1021}, {TG_FLOAT64, 0x1p-537}, {TG_FLOAT64, 0x1p-1015}};
    for (int i = 0; i < COUNT(sizes); i++) {
        double unit = sizes[i].unit;
        tg_tensor *x = LIST_OF(sizes[i].dtype, 3 * unit, -4 * unit);
        tg_tape_begin();
        ASSERT_RELATIVE(tg_norm(x, TG_ALL_AXES), 5 * unit);
        ASSERT_RELATIVE(tg_norm(x, TG_NO_DIMS), 3 * unit, 4 * unit);
        ASSERT_RELATIVE(cubic_norm(x, TG_ALL_AXES), cbrt(91) * unit);
        ASSERT_RELATIVE(tg_deviation(x, TG_ALL_AXES), 3.5 * unit);
        ASSERT_RELATIVE(tg_deviation_with(x, TG_ALL_AXES, false, 1), 3.5 * M_SQRT2 * unit);
        ASSERT_RELATIVE(gradient_by(tg_norm(x, TG_ALL_AXES), x), 0.6, -0.8);
        ASSERT_RELATIVE(gradient_by(cubic_norm(x, TG_ALL_AXES), x), 9 / pow(91, 2.0 / 3),
                        -16 / pow(91, 2.0 / 3));
        ASSERT_RELATIVE(backward_by(tg_deviation(x, TG_ALL_AXES), x), 0.5, -0.5);
    }
    ASSERT_EXACTLY(tg_norm(TG_VECTOR(3 * 0x1p-149, 4 * 0x1p-149), TG_ALL_AXES), 5 * 0x1p-149);
    ASSERT_EXACTLY(tg_deviation(TG_VECTOR(1e30, 1e30), TG_ALL_AXES), 0);

    tg_tensor *apart = TG_VECTOR(3e38, -3e38, -3e38); /* the first is 4e38 from the mean */
    tg_tape_begin();
    ASSERT_RELATIVE(tg_deviation(apart, TG_ALL_AXES), 2e38 * M_SQRT2);
    ASSERT_RELATIVE(backward_by(tg_deviation(apart, TG_ALL_AXES), apart), M_SQRT2 / 3, -M_SQRT2 / 6,
                    -M_SQRT2 / 6);
}
END_TEST

START_TEST(norms_of_every_order_hold_and_are_flat_at_zero)
{
    static const double orders[][2] = {
        {0, 2},        {0.5, 25},      {1, 13}, {2, 9.848857801796104}, {3, 9.25602237474319},
        {INFINITY, 9}, {-INFINITY, 0}, {-1, 0}};
    tg_tensor *x = TG_VECTOR(4, 0, -9), *zeros = tg_zeros_like(x);
    for (int i = 0; i < COUNT(orders); i++) {
        ASSERT_RELATIVE(tg_norm_with(x, TG_ALL_AXES, false, orders[i][0]), orders[i][1]);
        tg_tape_begin();
        ASSERT_EXACTLY(backward_by(tg_norm_with(zeros, TG_ALL_AXES, false, orders[i][0]), zeros), 0, 0, 0);
    }
    ASSERT_RELATIVE(tg_norm_with(TG_VECTOR(3, -6), TG_ALL_AXES, false, -1), 2);
    ASSERT_RELATIVE(tg_norm(LIST_OF(TG_COMPLEX64, 1, 2, -2, 4), TG_ALL_AXES), 5);

    tg_tensor *level = TG_VECTOR(7, 7, 7);
    tg_tape_begin();
    tg_tensor *slope = gradient_by(tg_deviation(level, TG_ALL_AXES), level);
    ASSERT_EXACTLY(slope, 0, 0, 0);
    ASSERT_EXACTLY(gradient_by(slope, level), 0, 0, 0);
    ASSERT_EXACTLY(backward_by(gradient_by(tg_norm(zeros, TG_ALL_AXES), zeros), zeros), 0, 0, 0);
    ASSERT_EXACTLY(tg_deviation_with(TG_VECTOR(7), TG_ALL_AXES, false, 1), NAN);
}
END_TEST

START_TEST(large_integers_keep_their_differences)
{
    static const int64_t offsets[] = {20240100, -(INT64_C(1) << 40), (INT64_C(1) << 53) - 1, INT64_MAX - 3,
                                      INT64_MIN};
    for (int i = 0; i < COUNT(offsets); i++) {
        int64_t offset = offsets[i];
        tg_tensor *x = INT64S(offset, offset + 1, offset + 2, offset + 3), *mean = NULL, *spread = NULL;
        if (i == 0) x = tg_cast(x, TG_INT32);
        ASSERT_OK(tg_moments(x, TG_ALL_AXES, false, &mean, &spread));
        ASSERT_COPY(mean, tg_fill(TG_FLOAT32, TG_NO_DIMS, (double)offset + 1.5));
        ASSERT_COPY(spread, tg_fill(TG_FLOAT32, TG_NO_DIMS, 1.25));
        ASSERT_COPY(tg_deviation(x, TG_ALL_AXES), tg_fill(TG_FLOAT32, TG_NO_DIMS, sqrt(1.25)));
        ASSERT_OK(tg_standardization(x, TG_DIMS(0), &mean, &spread));
        ASSERT_RELATIVE(spread, sqrt(1.25));
        ASSERT_COPY(tg_standardize(tg_rows(x, 0, 2), x, TG_DIMS(0)),
                    TG_VECTOR(-1.5 / sqrt(1.25), -0.5 / sqrt(1.25)));
    }
    ASSERT_EXACTLY(tg_mean(INT64S(INT64_MAX, INT64_MIN), TG_ALL_AXES), -0.5);
    ASSERT_EXACTLY(tg_mean(LIST_OF(TG_INT32, 20240101, -20240100), TG_ALL_AXES), 0.5);
    ASSERT_EXACTLY(tg_deviation(INT64S(INT64_MAX, INT64_MIN), TG_ALL_AXES), 0x1p63);

    /* 2^24 + 1 would round down, but these results lie above it. */
    ASSERT_EXACTLY(tg_logsumexp(INT64S(16777217, 16777217), TG_ALL_AXES), 16777218);
    ASSERT_EXACTLY(tg_norm(INT64S(16777217, 100), TG_ALL_AXES), 16777218);
}
END_TEST

/* Zeros, and a product that vanishes or overflows, rule out a division. */
START_TEST(the_gradient_of_a_product_holds_where_it_cannot_divide)
{
    tg_tensor *x = TENSOR_OF(TG_FLOAT32, TG_DIMS(2, 4, 2), 2, 3, 0, 3, 0x1p-80, 0x1p-80, 0x1p70, 0x1p70, 5, 7,
                             5, 7, 1, 1, 1, 1);
    tg_tape_begin();
    ASSERT_EXACTLY(backward_by(tg_prod(x, TG_DIMS(0, 2)), x), 105, 70, 105, 0, 0x1p-80, 0x1p-80, 0x1p70, 0x1p70,
                   42, 30, 0, 0, 0, 0, INFINITY, INFINITY);
}
END_TEST

void add_tests(TCase *cases)
{
    ADD_FOR_ROWS(one_row_changes_no_bit_of_another, statistics);
    ADD_FOR_ROWS(nan_reaches_the_gradient_unless_that_is_zero, statistics);
    tcase_add_test(cases, norms_and_deviations_keep_the_whole_range);
    tcase_add_test(cases, norms_of_every_order_hold_and_are_flat_at_zero);
    tcase_add_test(cases, large_integers_keep_their_differences);
    tcase_add_test(cases, the_gradient_of_a_product_holds_where_it_cannot_divide);
}
