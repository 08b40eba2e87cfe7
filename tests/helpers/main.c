/* Runs the cases that add_tests adds. A tool that has a main of its own can link the other helpers. */
#include <stdlib.h>

#include "tests/helpers/support.h"

static size_t tensors_before, bytes_before;

static void set_up(void)
{
    tensors_before = tg_live_tensors();
    bytes_before = tg_live_bytes();
    draw_from_seed(0);
    tg_scope_begin();
}

static void tear_down(void)
{
    tg_scope_end();
    ck_assert_msg(tg_error() == TG_OK, "an error was left pending: %s", tg_error_message());
    ck_assert_uint_eq(tg_live_tensors(), tensors_before);
    ck_assert_uint_eq(tg_live_bytes(), bytes_before);
}

int main(void)
{
    enum { SECONDS_PER_CASE = 600 }; /* only to end a hang */
    TCase *cases = tcase_create(tg_target());
    tcase_add_checked_fixture(cases, set_up, tear_down);
    tcase_set_timeout(cases, SECONDS_PER_CASE);
    add_tests(cases);

    Suite *suite = suite_create("tapegrad");
    suite_add_tcase(suite, cases);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
