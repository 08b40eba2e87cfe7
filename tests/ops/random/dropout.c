#include <math.h>

#include "tests/ops/random/seeded.h"

START_TEST(drops_its_share_and_scales_the_rest)
{
    enum { SIZE = 100001 };
    tg_dtype dtype = every_float_dtype[_i];
    tg_tensor *x = drawn_tensor(dtype, TG_DIMS(SIZE), 1, 2), *y = tg_dropout(SEEDED(1), x, 0.3);
    ASSERT_SHAPE(y, dtype, TG_DIMS(SIZE));
    tg_tensor *is_dropped = tg_equal(y, tg_scalar(0));
    tg_tensor *expected = tg_where(is_dropped, tg_scalar(0), tg_scale(tg_cast(x, TG_FLOAT64), 1 / 0.7));
    ASSERT_NOTHING_WRONG(wrong_tensor(y, expected, tolerance_in(dtype), 0));

    /* Four standard deviations. Neighbours share a word, but not a fate. */
    ASSERT_CLOSE(tg_mean(is_dropped, TG_ALL_AXES), 0, 4 * sqrt(0.3 * 0.7 / SIZE), 0.3);
    tg_tensor *pairs = tg_all(tg_reshape(tg_rows(is_dropped, 0, SIZE - 1), TG_DIMS(-1, 2)), TG_DIMS(1));
    ASSERT_CLOSE(tg_mean(pairs, TG_ALL_AXES), 0, 4 * sqrt(0.09 * 0.91 * 2 / SIZE), 0.09);
}
END_TEST

START_TEST(the_gradient_has_the_mask_of_its_own_call)
{
    tg_generator *g = SEEDED(1);
    tg_tensor *x = tg_ones(every_float_dtype[_i], TG_DIMS(3001));
    tg_tape_begin();
    size_t bytes = tg_live_bytes();
    tg_dispose(tg_dropout(g, x, 0.5));
    ck_assert_uint_lt(tg_live_bytes(), bytes + 1000); /* a record and the position in the stream */
    tg_tensor *y = tg_dropout(g, x, 0.5), *later = tg_dropout(g, x, 0.5);
    ck_assert_ptr_nonnull(wrong_copy(later, y));
    ASSERT_COPY(backward_by(y, x), y);
}
END_TEST

static tg_tensor *smooth_around_dropout(tg_tensor *const *xs, void *context)
{
    (void)context;
    return tg_sin(tg_dropout(SEEDED(2), tg_exp(xs[0]), 0.4));
}

START_TEST(second_derivatives_match_differences)
{
    tg_tensor *x = drawn_tensor(TG_FLOAT64, TG_DIMS(3, 5), -1, 1);
    ASSERT_OK(tg_check_gradients(smooth_around_dropout, NULL, &x, 1, 2, 1e-6, NULL));
}
END_TEST

START_TEST(a_dropped_infinity_is_zero)
{
    tg_dtype dtype = every_float_dtype[_i];
    tg_tensor *mask = tg_dropout(SEEDED(1), tg_ones(dtype, TG_DIMS(64)), 0.5);
    tg_tensor *y = tg_dropout(SEEDED(1), tg_fill(dtype, TG_DIMS(64), INFINITY), 0.5);
    ASSERT_COPY(tg_minimum(y, tg_scalar(2)), mask);
}
END_TEST

START_TEST(a_rate_of_zero_and_bad_arguments_draw_nothing)
{
    tg_generator *g = SEEDED(1);
    tg_tensor *x = TG_VECTOR(1, 2, 3);
    tg_tape_begin();
    tg_tensor *y = tg_dropout(g, x, 0);
    ASSERT_COPY(y, x);
    ASSERT_EXACTLY(backward_by(y, x), 1, 1, 1);
    ASSERT_SHAPE(tg_dropout(g, tg_rows(x, 0, 0), 0.5), TG_FLOAT32, TG_DIMS(0));
    ASSERT_NULL_WITH(tg_dropout(g, x, 1), TG_ERROR_ARGUMENT, "tg_dropout: 'rate'");
    ASSERT_NULL_WITH(tg_dropout(g, x, -0.1), TG_ERROR_ARGUMENT, "'rate'");
    ASSERT_NULL_WITH(tg_dropout(g, x, NAN), TG_ERROR_ARGUMENT, "'rate'");
    ASSERT_NULL_WITH(tg_dropout(g, LIST_OF(TG_INT32, 1), 0), TG_ERROR_DTYPE, "'x'");
    ASSERT_NULL_WITH(tg_dropout(g, NULL, 0.5), TG_ERROR_ARGUMENT, "'x'");
    ASSERT_NULL_WITH(tg_dropout(NULL, x, 0.5), TG_ERROR_ARGUMENT, "'generator'");
    ck_assert_uint_eq(state_of(g), 1);
}
END_TEST

void add_tests(TCase *cases)
{
    ADD_FOR_ROWS(drops_its_share_and_scales_the_rest, every_float_dtype);
    ADD_FOR_ROWS(the_gradient_has_the_mask_of_its_own_call, every_float_dtype);
    tcase_add_test(cases, second_derivatives_match_differences);
    ADD_FOR_ROWS(a_dropped_infinity_is_zero, every_float_dtype);
    tcase_add_test(cases, a_rate_of_zero_and_bad_arguments_draw_nothing);
}
