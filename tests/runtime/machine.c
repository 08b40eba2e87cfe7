/* The choice of target and of threads. */
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support.h"

START_TEST(targets_start_at_portable_and_each_can_be_chosen)
{
    const char *own = tg_target();
    ck_assert_str_eq(tg_target_name(0), "portable");
    ck_assert_ptr_null(tg_target_name(-1));
    for (int i = 0; tg_target_name(i); i++) {
        ASSERT_OK(tg_set_target(tg_target_name(i)));
        ck_assert_str_eq(tg_target(), tg_target_name(i));
        ASSERT_EXACTLY(tg_relu(TG_VECTOR(-1, 2)), 0, 2);
    }
    ASSERT_OK(tg_set_target(own));
    ASSERT_FAILS_WITH(tg_set_target("abacus"), TG_ERROR_ARGUMENT, "has no target 'abacus'");
    ck_assert_str_eq(tg_target(), own);
}
END_TEST

START_TEST(the_target_is_the_one_asked_for_or_the_best)
{
    const char *asked = getenv("TAPEGRAD_TARGET"), *expected = "portable";
    for (int i = 0; tg_target_name(i) && !(asked && strcmp(expected, asked) == 0); i++)
        expected = tg_target_name(i);
    ck_assert_str_eq(tg_target(), expected);
}
END_TEST

/* The variable is read once, so no test before this one may use threads. */
START_TEST(the_environment_sets_the_default_threads)
{
    ck_assert_int_eq(setenv("TAPEGRAD_THREADS", "7", 1), 0);
    ck_assert_int_eq(tg_threads(), 7);
}
END_TEST

START_TEST(threads_can_be_set_within_bounds)
{
    cpu_set_t cores;
    ck_assert_int_eq(sched_getaffinity(0, sizeof cores, &cores), 0);
    ASSERT_OK(tg_set_threads(0));
    ck_assert_int_eq(tg_threads(), CPU_COUNT(&cores) < 256 ? CPU_COUNT(&cores) : 256);
    ASSERT_OK(tg_set_threads(3));
    ASSERT_FAILS_WITH(tg_set_threads(-1), TG_ERROR_ARGUMENT, "must be 0 to 256");
    ASSERT_FAILS_WITH(tg_set_threads(257), TG_ERROR_ARGUMENT, "must be 0 to 256");
    ck_assert_int_eq(tg_threads(), 3);
}
END_TEST

START_TEST(a_sum_has_the_same_bits_on_any_number_of_threads)
{
    tg_tensor *x = drawn_tensor(TG_FLOAT32, TG_DIMS(1000003), -1, 1);
    ASSERT_OK(tg_set_threads(1));
    tg_tensor *alone = tg_sum(tg_gelu(x), TG_ALL_AXES);
    static const int counts[] = {5, 2, 3}; /* fewer than have been started, too */
    for (int i = 0; i < COUNT(counts); i++) {
        ASSERT_OK(tg_set_threads(counts[i]));
        ASSERT_COPY(tg_sum(tg_gelu(x), TG_ALL_AXES), alone);
    }
}
END_TEST

START_TEST(the_version_has_three_numbers)
{
    const char *rest = tg_version();
    for (int i = 0; i < 3; i++) {
        size_t digits = strspn(rest, "0123456789");
        ck_assert(digits > 0 && rest[digits] == (i < 2 ? '.' : '\0'));
        rest += digits + 1;
    }
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, targets_start_at_portable_and_each_can_be_chosen);
    tcase_add_test(cases, the_target_is_the_one_asked_for_or_the_best);
    tcase_add_test(cases, the_environment_sets_the_default_threads);
    tcase_add_test(cases, threads_can_be_set_within_bounds);
    tcase_add_test(cases, a_sum_has_the_same_bits_on_any_number_of_threads);
    tcase_add_test(cases, the_version_has_three_numbers);
}
