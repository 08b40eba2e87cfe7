/* Paddle-Lite's kernel registry, with its test of leaky_relu. */
#include "tests/helpers/support.h"

static const tg_kernel *leaky_relu_kernel(const char *layout)
{
    const tg_kernel *kernel = NULL;
    ck_assert_int_ge(tg_find_kernels("leaky_relu", tg_target(), TG_FLOAT32, layout, NULL, &kernel, 1), 1);
    ck_assert_ptr_nonnull(kernel);
    return kernel;
}

START_TEST(the_kernel_is_found_and_says_what_it_is)
{
    const tg_kernel *kernel = leaky_relu_kernel(NULL);
    ck_assert_ptr_eq(leaky_relu_kernel("NCHW"), kernel);
    ck_assert_str_eq(kernel->op, "leaky_relu");
    ck_assert_str_eq(kernel->target, tg_target());
    ck_assert_int_eq(kernel->dtype, TG_FLOAT32);
    ck_assert_str_eq(kernel->layout, "any");
    ck_assert_str_eq(kernel->alias, "def");
}
END_TEST

START_TEST(it_runs_on_the_callers_buffers)
{
    float x[12], y[12];
    for (int i = 0; i < COUNT(x); i++) x[i] = (float)i / 12 - 0.5F;
    ASSERT_OK(tg_kernel_run(leaky_relu_kernel(NULL), TG_DIMS(1, 3, 2, 2), x, y, (double[]){0.05}, 1));
    ASSERT_CLOSE(tg_from_floats(TG_DIMS(12), y), 0, 1e-5, -0.025, -0.02083333, -0.01666667, -0.0125,
                 -0.00833333, -0.00416667, 0, 0.08333334, 0.16666667, 0.25, 0.33333334, 0.41666666);
}
END_TEST

/* The original takes the larger of x and alpha x, which is right only up to 1. */
START_TEST(alpha_may_exceed_one)
{
    float y[2];
    ASSERT_OK(tg_kernel_run(leaky_relu_kernel(NULL), TG_DIMS(2), (float[]){-1, 1}, y, (double[]){2}, 1));
    ASSERT_EXACTLY(tg_from_floats(TG_DIMS(2), y), -2, 1);
}
END_TEST

START_TEST(no_match_is_an_empty_list)
{
    ck_assert_int_eq(tg_find_kernels("no_such_op", tg_target(), TG_FLOAT32, NULL, NULL, NULL, 0), 0);
    ck_assert_int_eq(tg_find_kernels("leaky_relu", "opencl", TG_FLOAT32, NULL, NULL, NULL, 0), 0);
    ck_assert_int_eq(tg_find_kernels("leaky_relu", tg_target(), TG_INT64, NULL, NULL, NULL, 0), 0);
}
END_TEST

START_TEST(aliases_come_in_the_order_of_registration)
{
    tg_kernel second = *leaky_relu_kernel(NULL);
    second.alias = "another";
    ASSERT_OK(tg_register_kernel(&second));
    const tg_kernel *found[3];
    ck_assert_int_eq(tg_find_kernels("leaky_relu", tg_target(), TG_FLOAT32, "NCHW", NULL, found, 3), 2);
    ck_assert_str_eq(found[0]->alias, "def");
    ck_assert_str_eq(found[1]->alias, "another");
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, the_kernel_is_found_and_says_what_it_is);
    tcase_add_test(cases, it_runs_on_the_callers_buffers);
    tcase_add_test(cases, alpha_may_exceed_one);
    tcase_add_test(cases, no_match_is_an_empty_list);
    tcase_add_test(cases, aliases_come_in_the_order_of_registration);
}
