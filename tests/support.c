#include "tests/support.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static _Thread_local char complaint[2048];

#define COMPLAIN(...) (snprintf(complaint, sizeof complaint, __VA_ARGS__), complaint)

static bool is_close(double got, double expected, double relative, double absolute)
{
    if (!isfinite(expected)) return isnan(expected) ? isnan(got) : got == expected;
    return fabs(got - expected) <= absolute + relative * fabs(expected);
}

const char *wrong_values(tg_tensor *x, const double *expected, int64_t count, double relative, double absolute)
{
    int parts = tg_dtype_of(x) == TG_COMPLEX64 || tg_dtype_of(x) == TG_COMPLEX128 ? 2 : 1;
    double *got = calloc((size_t)count + 1, sizeof *got);
    const char *wrong = NULL;
    if (tg_read(x, parts == 2 ? TG_COMPLEX128 : TG_FLOAT64, got, count / parts))
        wrong = COMPLAIN("%s", tg_error_message());
    for (int64_t i = 0; i < count && !wrong; i++)
        if (!is_close(got[i], expected[i], relative, absolute))
            wrong = COMPLAIN("element %lld is %.17g, not %.17g", (long long)i, got[i], expected[i]);
    free(got);
    return wrong;
}

const char *wrong_shape(tg_tensor *x, tg_dtype dtype, tg_dims shape)
{
    tg_dims got = tg_shape(x);
    if (got.count < 0) return COMPLAIN("%s", tg_error_message());
    if (tg_dtype_of(x) != dtype)
        return COMPLAIN("the dtype is %s, not %s", tg_dtype_name(tg_dtype_of(x)), tg_dtype_name(dtype));
    if (got.count != shape.count) return COMPLAIN("the rank is %d, not %d", got.count, shape.count);
    for (int i = 0; i < got.count; i++)
        if (got.at[i] != shape.at[i])
            return COMPLAIN("axis %d has length %lld, not %lld", i, (long long)got.at[i],
                            (long long)shape.at[i]);
    return NULL;
}

const char *wrong_error(tg_status status, const char *text)
{
    if (tg_error() != status || !strstr(tg_error_message(), text))
        return COMPLAIN("expected error %d with \"%s\", but got %d: \"%s\"", status, text, tg_error(),
                        tg_error_message());
    tg_error_clear();
    return NULL;
}

static size_t tensors_before, bytes_before;

static void set_up(void)
{
    tensors_before = tg_live_tensors();
    bytes_before = tg_live_bytes();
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
