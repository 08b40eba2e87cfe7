/* As much of Check as the tests use, for the systems that have no package of it. See check.c. */
#ifndef TAPEGRAD_TESTS_HELPERS_STAND_IN_CHECK_H
#define TAPEGRAD_TESTS_HELPERS_STAND_IN_CHECK_H

#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tapegrad.h>

#include "tests/helpers/stand_in/posix.h"

typedef struct cases TCase, Suite, SRunner;

typedef struct {
    void (*run)(int row);
    const char *name;
} TTest;

#define START_TEST(name)                                           \
    static void name##_body(int _i);                               \
    static const TTest *const name = &(TTest){name##_body, #name}; \
    static void name##_body(__attribute__((unused)) int _i)
#define END_TEST

void tcase_add_loop_test(TCase *cases, const TTest *test, int first, int end);
#define tcase_add_test(cases, test) tcase_add_loop_test(cases, test, 0, 1)

TCase *tcase_create(const char *name);
void tcase_add_checked_fixture(TCase *cases, void (*set_up)(void), void (*tear_down)(void));
#define tcase_add_unchecked_fixture tcase_add_checked_fixture
void run_cases(TCase *cases);
#define tcase_set_timeout(cases, seconds) ((void)0)
#define suite_create(name) NULL
#define suite_add_tcase(suite, cases) ((suite) = (cases))
#define srunner_create(suite) (suite)
#define srunner_run_all(runner, mode) run_cases(runner)
#define srunner_ntests_failed(runner) 0
#define srunner_free(runner) ((void)0)

_Noreturn void fail_case(const char *file, int line, const char *format, ...) TG_FORMATS(3, 4);
#define ck_abort_msg(...) fail_case(__FILE__, __LINE__, __VA_ARGS__)
#define ck_abort() ck_abort_msg("aborted")
#define ck_assert_msg(holds, ...) ((holds) ? (void)0 : ck_abort_msg(__VA_ARGS__))
#define ck_assert(holds) ck_assert_msg(holds, "%s", #holds)

#define COMPARE_AS(type, format, a, relation, b)                                                               \
    do {                                                                                                       \
        type left_side = (a), right_side = (b);                                                                \
        ck_assert_msg(left_side relation right_side, "%s: " format " and " format, #a #relation #b, left_side, \
                      right_side);                                                                             \
    } while (0)
#define ck_assert_int_eq(a, b) COMPARE_AS(long long, "%lld", a, ==, b)
#define ck_assert_int_ne(a, b) COMPARE_AS(long long, "%lld", a, !=, b)
#define ck_assert_int_lt(a, b) COMPARE_AS(long long, "%lld", a, <, b)
#define ck_assert_int_le(a, b) COMPARE_AS(long long, "%lld", a, <=, b)
#define ck_assert_int_gt(a, b) COMPARE_AS(long long, "%lld", a, >, b)
#define ck_assert_int_ge(a, b) COMPARE_AS(long long, "%lld", a, >=, b)
#define ck_assert_uint_eq(a, b) COMPARE_AS(unsigned long long, "%llu", a, ==, b)
#define ck_assert_uint_ne(a, b) COMPARE_AS(unsigned long long, "%llu", a, !=, b)
#define ck_assert_uint_lt(a, b) COMPARE_AS(unsigned long long, "%llu", a, <, b)
#define ck_assert_uint_le(a, b) COMPARE_AS(unsigned long long, "%llu", a, <=, b)
#define ck_assert_uint_gt(a, b) COMPARE_AS(unsigned long long, "%llu", a, >, b)
#define ck_assert_uint_ge(a, b) COMPARE_AS(unsigned long long, "%llu", a, >=, b)
#define ck_assert_double_eq(a, b) COMPARE_AS(double, "%.17g", a, ==, b)
#define ck_assert_double_ne(a, b) COMPARE_AS(double, "%.17g", a, !=, b)
#define ck_assert_double_lt(a, b) COMPARE_AS(double, "%.17g", a, <, b)
#define ck_assert_double_le(a, b) COMPARE_AS(double, "%.17g", a, <=, b)
#define ck_assert_double_gt(a, b) COMPARE_AS(double, "%.17g", a, >, b)
#define ck_assert_double_ge(a, b) COMPARE_AS(double, "%.17g", a, >=, b)
#define ck_assert_double_eq_tol(a, b, tolerance) ck_assert_double_lt(fabs((double)(a) - (double)(b)), tolerance)
#define ck_assert_double_nan(a) ck_assert(isnan(a))
#define ck_assert_ptr_eq(a, b) ck_assert((const void *)(a) == (const void *)(b))
#define ck_assert_ptr_ne(a, b) ck_assert((const void *)(a) != (const void *)(b))
#define ck_assert_ptr_null(a) ck_assert_ptr_eq(a, NULL)
#define ck_assert_ptr_nonnull(a) ck_assert_ptr_ne(a, NULL)
#define ck_assert_mem_eq(a, b, size) ck_assert(memcmp(a, b, size) == 0)

void compare_texts(const char *file, int line, const char *a, const char *b);
#define ck_assert_str_eq(a, b) compare_texts(__FILE__, __LINE__, a, b)
#define ck_assert_pstr_eq ck_assert_str_eq

#endif
