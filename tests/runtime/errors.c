/* The pending error, and the handler. */
#include <math.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/helpers/support.h"

static tg_tensor *failure(void) { return tg_matmul(TG_VECTOR(1, 2), TG_VECTOR(1, 2, 3)); }

#define ASSERT_FIRST_CAUSE() ASSERT_ERROR(TG_ERROR_SHAPE, "matmul: the inner lengths must be equal")

START_TEST(one_check_reports_the_first_cause)
{
    ck_assert_str_eq(tg_error_message(), "");
    ASSERT_NULL_WITH(tg_sum(tg_elu(failure()), TG_ALL_AXES), TG_ERROR_SHAPE,
                     "matmul: the inner lengths must be equal, but 'a' has shape [2] and 'b' has shape [3]");
    ck_assert_str_eq(tg_error_message(), "");
    ck_assert_ptr_null(tg_elu(NULL));
    ck_assert_str_eq(tg_error_message(), "Argument 'x' passed to 'elu' must be a Tensor, but got NULL");
    tg_error_clear();
}
END_TEST

START_TEST(the_first_cause_survives_queries_and_other_bad_arguments)
{
    tg_tensor *x = TG_VECTOR(1), *failed = failure();
    ck_assert(tg_dtype_of(failed) == TG_NO_DTYPE && tg_shape(failed).count == -2 && tg_size(failed) == -1);
    ck_assert(tg_dim(failed, 0) == -1 && isnan(tg_item(failed)) && !tg_data(failed) && !tg_keep(failed));
    ck_assert_ptr_null(tg_zeros(tg_dtype_of(failed), tg_shape(failed)));
    ck_assert_ptr_null(tg_reshape(x, tg_shape(failed)));
    ck_assert_ptr_null(tg_sum(x, tg_shape(failed)));
    ck_assert_ptr_null(tg_matmul(tg_argmax(x, 0), failed));
    ck_assert_ptr_null(tg_dense(failed, x, x, "nonesuch"));
    ck_assert_ptr_null(tg_call("nonesuch", &failed, 1, NULL, 0));
    ASSERT_FIRST_CAUSE();
}
END_TEST

START_TEST(success_leaves_an_error_and_another_failure_replaces_it)
{
    failure();
    ASSERT_EXACTLY(tg_grad(tg_square, TG_VECTOR(3), TG_NO_TENSOR), 6);
    ASSERT_FIRST_CAUSE();
    failure();
    ASSERT_NULL_WITH(tg_activate(TG_VECTOR(1), "nonesuch"), TG_ERROR_ARGUMENT, "unknown activation");
}
END_TEST

START_TEST(a_caller_can_fail_with_a_message_of_its_own)
{
    failure();
    ASSERT_FAILS_WITH(tg_fail(TG_ERROR_FORMAT, "layer %d: %s", 3, tg_error_message()), TG_ERROR_FORMAT,
                      "layer 3: matmul: the");
    tg_fail(TG_ERROR_FILE, "long%100000s", "");
    ck_assert_uint_lt(strlen(tg_error_message()), 100000);
    ASSERT_ERROR(TG_ERROR_FILE, "long ");
}
END_TEST

struct report {
    int calls;
    tg_status status;
    char message[32];
};

static void meddling_handler(tg_status status, const char *message, void *context)
{
    struct report *report = context;
    report->calls++;
    report->status = status;
    tg_exp(TG_NO_TENSOR); /* must not call the handler again, or change the message */
    snprintf(report->message, sizeof report->message, "%.6s", message);
    tg_error_clear();
}

START_TEST(the_handler_hears_of_each_error_once_and_cannot_lose_it)
{
    struct report report = {0};
    tg_set_error_handler(meddling_handler, &report);
    ck_assert_ptr_null(tg_grad(tg_elu, tg_elu(failure()), TG_NO_TENSOR));
    tg_set_error_handler(NULL, NULL);
    ASSERT_FIRST_CAUSE();
    ASSERT_NULL_WITH(tg_elu(NULL), TG_ERROR_ARGUMENT, "elu");
    ck_assert(report.calls == 1 && report.status == TG_ERROR_SHAPE);
    ck_assert_str_eq(report.message, "matmul");
}
END_TEST

START_TEST(the_ready_handler_prints_and_aborts)
{
    int ends[2], status = 0;
    ck_assert_int_eq(pipe(ends), 0);
    pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        dup2(ends[1], STDERR_FILENO);
        tg_set_error_handler(tg_abort_on_error, NULL);
        failure();
        _exit(0);
    }
    close(ends[1]);
    char text[256] = "";
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_gt(read(ends[0], text, sizeof text - 1), 0);
    close(ends[0]);
    ck_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
    ck_assert_ptr_eq(strstr(text, "tapegrad: matmul: the inner lengths"), text);
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, one_check_reports_the_first_cause);
    tcase_add_test(cases, the_first_cause_survives_queries_and_other_bad_arguments);
    tcase_add_test(cases, success_leaves_an_error_and_another_failure_replaces_it);
    tcase_add_test(cases, a_caller_can_fail_with_a_message_of_its_own);
    tcase_add_test(cases, the_handler_hears_of_each_error_once_and_cannot_lose_it);
    tcase_add_test(cases, the_ready_handler_prints_and_aborts);
}
