/* Clipping by the norm, at the ends of each dtype's range. */
#include "tests/train/optimizers/problems.h"

static const struct extreme {
    tg_dtype dtype;
    double unit, limit;
} extremes[] = {{TG_FLOAT32, 2e37, 1},  {TG_FLOAT32, 8e37, 1e-6},  {TG_FLOAT32, 1e-25, 1e-30},
                {TG_FLOAT64, 1e200, 1}, {TG_FLOAT64, 4e307, 1e-3}, {TG_FLOAT64, 1e-200, 1e-250}};

START_TEST(a_step_has_the_length_of_the_limit)
{
    const struct extreme *e = &extremes[_i];
    tg_tensor *w = tg_variable(tg_zeros(e->dtype, TG_DIMS(2))),
              *gradient = LIST_OF(e->dtype, 3 * e->unit, 4 * e->unit);
    tg_optimizer *sgd = tg_sgd(&w, 1, 1);
    ASSERT_OK(tg_optimizer_set_clip_norm(sgd, e->limit));
    ASSERT_OK(tg_apply_gradients(sgd, &gradient, 1));
    ASSERT_CLOSE(w, 1e-6, 0, -0.6 * e->limit, -0.8 * e->limit);
    free_with_variables(sgd);
}
END_TEST

START_TEST(a_gradient_with_no_norm_changes_nothing)
{
    tg_tensor *w = tg_variable(TG_VECTOR(5, 6)),
              *gradient = LIST_OF(TG_FLOAT32, _i ? (double)NAN : HUGE_VAL, 2);
    tg_optimizer *adam = tg_adam(&w, 1, 1);
    ASSERT_OK(tg_optimizer_set_clip_norm(adam, 1));
    ASSERT_FAILS_WITH(tg_apply_gradients(adam, &gradient, 1), TG_ERROR_NUMERIC, "no norm to clip");
    ASSERT_EXACTLY(w, 5, 6);
    ck_assert_int_eq(tg_optimizer_steps(adam), 0);
    free_with_variables(adam);
}
END_TEST

void add_tests(TCase *cases)
{
    ADD_FOR_ROWS(a_step_has_the_length_of_the_limit, extremes);
    tcase_add_loop_test(cases, a_gradient_with_no_norm_changes_nothing, 0, 2);
}
