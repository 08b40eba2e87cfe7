#include "tests/train/optimizers/problems.h"

static const struct recording {
    double rate;
    int limit_count; /* 0 for the short form */
    double limits[5];
    struct {
        double loss;
        int evaluations;
        double weights[START_SIZE];
    } steps[2];
} recordings[] = {
#include "tests/train/optimizers/searches.inc"
};

struct calls {
    int count, failing; /* the call with that number fails */
};

static tg_tensor *counted_rosenbrock(tg_tensor *const *xs, void *context)
{
    struct calls *calls = context;
    if (++calls->count != calls->failing) return rosenbrock(xs[0]);
    tg_fail(TG_ERROR_FILE, "the data is gone");
    return NULL;
}

/* The valley magnifies rounding errors, but a single different decision would show in the first digits. */
START_TEST(lbfgs_follows_pytorch)
{
    const struct recording *recording = &recordings[_i];
    const double *limits = recording->limits;
    tg_tensor *w = tg_variable(start_of(TG_FLOAT64));
    tg_optimizer *lbfgs = recording->limit_count
                              ? tg_lbfgs_with(&w, 1, recording->rate, (int)limits[0], (int)limits[1], limits[2],
                                              limits[3], (int)limits[4])
                              : tg_lbfgs(&w, 1, recording->rate);
    struct calls calls = {0};
    for (int i = 0; i < COUNT(recording->steps); i++) {
        double loss = 0;
        ASSERT_OK(tg_minimize_function(lbfgs, counted_rosenbrock, &calls, &loss));
        ck_assert_double_eq_tol(loss, recording->steps[i].loss, 1e-8);
        ck_assert_int_eq(calls.count, recording->steps[i].evaluations);
        ASSERT_NOTHING_WRONG(wrong_values(w, recording->steps[i].weights, START_SIZE, 0, 1e-8));
    }
    free_with_variables(lbfgs);
}
END_TEST

START_TEST(lbfgs_stops_at_the_minimum)
{
    tg_tensor *w = tg_variable(start_of(TG_FLOAT64));
    tg_optimizer *lbfgs = tg_lbfgs_with(&w, 1, 1, 1000, 1000, 1e-5, 0, 10);
    struct calls calls = {0};
    ASSERT_OK(tg_minimize_function(lbfgs, counted_rosenbrock, &calls, NULL));
    ASSERT_CLOSE(w, 0, 1e-4, 1, 1, 1, 1, 1);
    calls.count = 0;
    ASSERT_OK(tg_minimize_function(lbfgs, counted_rosenbrock, &calls, NULL));
    ck_assert_int_eq(calls.count, 1);
    ck_assert_int_eq(tg_optimizer_steps(lbfgs), 2);
    free_with_variables(lbfgs);
}
END_TEST

/* Least at xs[0] = 2 - i and xs[1] = 0.5. It does not depend on xs[2]. */
static tg_tensor *mixed_bowl(tg_tensor *const *xs, void *context)
{
    (void)context;
    tg_tensor *miss = tg_sub(xs[0], LIST_OF(TG_COMPLEX64, 2, -1));
    tg_tensor *squares[] = {tg_square(tg_real(miss)), tg_square(tg_imag(miss)),
                            tg_scale(tg_square(tg_shift(tg_cast(xs[1], TG_FLOAT32), -0.5)), 3)};
    return total(tg_add_n(squares, 3));
}

START_TEST(lbfgs_takes_mixed_dtypes_and_can_skip)
{
    tg_tensor *xs[] = {tg_variable(LIST_OF(TG_COMPLEX64, 0, 0)), tg_variable(LIST_OF(TG_FLOAT16, 0)),
                       tg_variable(TG_VECTOR(7))};
    tg_optimizer *lbfgs = tg_lbfgs(xs, 3, 1);
    ASSERT_FAILS_WITH(tg_minimize_function(lbfgs, mixed_bowl, NULL, NULL), TG_ERROR_GRADIENT,
                      "variable number 2");
    ASSERT_OK(tg_optimizer_set_skip_unconnected(lbfgs, true));
    ASSERT_OK(tg_minimize_function(lbfgs, mixed_bowl, NULL, NULL));
    ASSERT_CLOSE(xs[0], 0, 1e-3, 2, -1);
    ASSERT_CLOSE(xs[1], 0, 1e-3, 0.5);
    ASSERT_EXACTLY(xs[2], 7);
    free_with_variables(lbfgs);
}
END_TEST

/* x - ln x is least at 1, and NaN below 0. */
static tg_tensor *barrier(tg_tensor *const *xs, void *context)
{
    (void)context;
    return total(tg_sub(xs[0], tg_log(xs[0])));
}

START_TEST(the_search_backs_off_from_nan)
{
    tg_tensor *x = tg_variable(LIST_OF(TG_FLOAT64, 3));
    tg_optimizer *lbfgs = tg_lbfgs_with(&x, 1, 50, 100, 500, 1e-7, 1e-14, 5);
    ASSERT_OK(tg_minimize_function(lbfgs, barrier, NULL, NULL));
    ASSERT_CLOSE(x, 0, 1e-5, 1);
    ASSERT_OK(tg_assign(x, LIST_OF(TG_FLOAT64, -1)));
    ASSERT_FAILS_WITH(tg_minimize_function(lbfgs, barrier, NULL, NULL), TG_ERROR_NUMERIC, "not finite");
    ASSERT_EXACTLY(x, -1);
    free_with_variables(lbfgs);
}
END_TEST

/* The same barrier, through a Cholesky factor, which fails below 0. */
static tg_tensor *factored_barrier(tg_tensor *const *xs, void *failures)
{
    tg_tensor *factor = tg_cholesky(xs[0]);
    *(int *)failures += !factor;
    return total(tg_sub(xs[0], tg_scale(tg_log(factor), 2)));
}

static void count_error(tg_status status, const char *message, void *count)
{
    (void)status;
    (void)message;
    ++*(int *)count;
}

START_TEST(the_search_backs_off_from_a_numeric_failure)
{
    tg_tensor *x = tg_variable(TENSOR_OF(TG_FLOAT64, TG_DIMS(1, 1), 3)), *w = tg_variable(start_of(TG_FLOAT64));
    tg_optimizer *lbfgs = tg_lbfgs_with(&x, 1, 50, 100, 500, 1e-7, 1e-14, 5), *other = tg_lbfgs(&w, 1, 1);
    int failures = 0, reports = 0;
    if (_i) tg_fail(TG_ERROR_FILE, "from before");
    tg_set_error_handler(count_error, &reports);
    ASSERT_OK(tg_minimize_function(lbfgs, factored_barrier, &failures, NULL));
    ck_assert(failures > 0 && reports == 0);
    ck_assert_str_eq(tg_error_message(), _i ? "from before" : "");
    ASSERT_CLOSE(x, 0, 1e-5, 1);

    /* At the start there is nowhere to go back to, and any other failure is still heard of once. */
    ASSERT_OK(tg_assign(x, TENSOR_OF(TG_FLOAT64, TG_DIMS(1, 1), -1)));
    ASSERT_FAILS_WITH(tg_minimize_function(lbfgs, factored_barrier, &failures, NULL), TG_ERROR_NUMERIC,
                      "cholesky");
    ASSERT_FAILS_WITH(tg_minimize_function(other, counted_rosenbrock, &(struct calls){0, 2}, NULL),
                      TG_ERROR_FILE, "the data is gone");
    ck_assert_int_eq(reports, 2);
    tg_set_error_handler(NULL, NULL);
    free_with_variables(lbfgs);
    free_with_variables(other);
}
END_TEST

START_TEST(a_failed_evaluation_undoes_the_step)
{
    const struct recording *recording = &recordings[0];
    tg_tensor *w = tg_variable(start_of(TG_FLOAT64));
    tg_optimizer *lbfgs = tg_lbfgs(&w, 1, 1);
    for (int failing = 1; failing <= recording->steps[0].evaluations; failing++) {
        ASSERT_FAILS_WITH(tg_minimize_function(lbfgs, counted_rosenbrock, &(struct calls){0, failing}, NULL),
                          TG_ERROR_FILE, "the data is gone");
        ASSERT_COPY(w, start_of(TG_FLOAT64));
    }
    ASSERT_OK(tg_minimize_function(lbfgs, counted_rosenbrock, &(struct calls){0}, NULL));
    ASSERT_NOTHING_WRONG(wrong_values(w, recording->steps[0].weights, START_SIZE, 0, 1e-8));
    free_with_variables(lbfgs);
}
END_TEST

static tg_tensor *disposes_its_variable(tg_tensor *const *xs, void *context)
{
    tg_tensor *loss = barrier(xs, context);
    tg_dispose(xs[0]);
    return loss;
}

START_TEST(lbfgs_refuses_misuse)
{
    tg_tensor *w = tg_variable(TG_VECTOR(2));
    ASSERT_NULL_WITH(tg_lbfgs_with(&w, 1, 1, 0, 1, 0, 0, 1), TG_ERROR_ARGUMENT, "'max_iterations'");
    ASSERT_NULL_WITH(tg_lbfgs_with(&w, 1, 1, 1, 0, 0, 0, 1), TG_ERROR_ARGUMENT, "'max_evaluations'");
    ASSERT_NULL_WITH(tg_lbfgs_with(&w, 1, 1, 1, 1, -1, 0, 1), TG_ERROR_ARGUMENT, "'gradient_tolerance'");
    ASSERT_NULL_WITH(tg_lbfgs_with(&w, 1, 1, 1, 1, 0, NAN, 1), TG_ERROR_ARGUMENT, "'change_tolerance'");
    ASSERT_NULL_WITH(tg_lbfgs_with(&w, 1, 1, 1, 1, 0, 0, 0), TG_ERROR_ARGUMENT, "'history'");
    ASSERT_NULL_WITH(tg_lbfgs(&w, 1, -1), TG_ERROR_ARGUMENT, "tg_lbfgs: 'learning_rate'");

    tg_optimizer *lbfgs = tg_lbfgs(&w, 1, 1);
    ASSERT_FAILS_WITH(tg_optimizer_set_clip_norm(lbfgs, 1), TG_ERROR_ARGUMENT, "lbfgs cannot clip");
    tg_tape_begin();
    ASSERT_FAILS_WITH(tg_minimize(lbfgs, ripples(w)), TG_ERROR_ARGUMENT, "needs tg_minimize_function");
    ASSERT_FAILS_WITH(tg_minimize_function(lbfgs, disposes_its_variable, NULL, NULL), TG_ERROR_ARGUMENT,
                      "variable number 0 of the optimizer was disposed");
    tg_optimizer_free(lbfgs);
}
END_TEST

void add_tests(TCase *cases)
{
    ADD_FOR_ROWS(lbfgs_follows_pytorch, recordings);
    tcase_add_test(cases, lbfgs_stops_at_the_minimum);
    tcase_add_test(cases, lbfgs_takes_mixed_dtypes_and_can_skip);
    tcase_add_test(cases, the_search_backs_off_from_nan);
    tcase_add_loop_test(cases, the_search_backs_off_from_a_numeric_failure, 0, 2);
    tcase_add_test(cases, a_failed_evaluation_undoes_the_step);
    tcase_add_test(cases, lbfgs_refuses_misuse);
}
