/* A host that traps floating-point exceptions gets no signal and finds no flag. calls/ makes one small call of
 * every function that way; these go further into each. */
#include <math.h>

#include "tests/host/traps.h"
#include "tests/ops/samples.h"

enum { MANY = 20001 /* for the pool, with a last vector that is not full */ };

static void differentiate_twice(const struct trial *trial)
{
    tg_tensor *x = trial->inputs[0], *slope = NULL, *curvature = NULL;
    tg_tape_begin();
    tg_tensor *y = run_trial(trial);
    if (is_among(tg_dtype_of(x), FLOATS | COMPLEX) && is_among(tg_dtype_of(y), FLOATS | COMPLEX)) {
        ASSERT_OK(tg_gradients(y, TG_NO_TENSOR, &x, 1, &slope));
        ASSERT_OK(tg_gradients(slope, TG_NO_TENSOR, &x, 1, &curvature));
    }
    tg_tape_end();
}

static void check_sample(int sample, tg_dtype dtype, int64_t n)
{
    tg_scope_begin();
    struct trial trial = trial_of(sample, dtype, n);
    begin_trapping();
    outcome_of(&trial);
    differentiate_twice(&trial);
    ck_assert_msg(end_trapping() == 0, "%s of %s raised a flag", trial.op, tg_dtype_name(dtype));
    tg_scope_end();
}

START_TEST(every_op_forward_and_backward)
{
    /* A drawn bool is no divisor. */
    for (tg_dtype dtype = 0; TG_DTYPE_BIT(dtype) <= ANYTHING; dtype++)
        if (takes(_i, dtype) && dtype != TG_BOOL) check_sample(_i, dtype, 5);
    ASSERT_OK(tg_set_threads(2));
    check_sample(_i, dtype_for(_i, TG_FLOAT32), 130);
}
END_TEST

/* LAPACK divides by zero to learn what the arithmetic does. */
START_TEST(large_decompositions)
{
    tg_tensor *a = drawn_tensor(_i ? TG_FLOAT64 : TG_FLOAT32, TG_DIMS(40, 40), -1, 1), *parts[3];
    a = tg_add(a, tg_swap_axes(a, 0, 1));
    begin_trapping();
    ck_assert(tg_singular_values(a) && tg_eigenvalues(a) && tg_qr(a, parts, parts + 1) == TG_OK);
    ck_assert(tg_eigh(a, parts, parts + 1) == TG_OK && tg_svd(a, parts, parts + 1, parts + 2) == TG_OK);
    ck_assert_int_eq(end_trapping(), 0);
}
END_TEST

static tg_optimizer *(*const optimizers[])(tg_tensor *const *, int, double) = {
    tg_sgd, tg_adam, tg_adamw, tg_adamax, tg_rmsprop, tg_adagrad, tg_adadelta, tg_lbfgs};

/* The second variable's gradient is zero. */
static tg_tensor *bowl(tg_tensor *const *xs, void *context)
{
    (void)context;
    return tg_add(tg_mean(tg_square(xs[0]), TG_ALL_AXES), tg_scale(tg_sum(xs[1], TG_ALL_AXES), 0));
}

static void add_schedules_and_guards(tg_optimizer *optimizer)
{
    ASSERT_OK(tg_optimizer_set_warmup(optimizer, 2));
    ASSERT_OK(tg_optimizer_set_cosine_decay(optimizer, 3, 0));
    ASSERT_OK(tg_optimizer_set_step_decay(optimizer, 2, 0.5));
    ASSERT_OK(tg_optimizer_set_clip_norm(optimizer, 1e-3));
    ASSERT_OK(tg_optimizer_set_clip_value(optimizer, 1e-4));
    ASSERT_OK(tg_optimizer_set_require_finite(optimizer, true));
}

/* From a slope, with and without guards, and from the very bottom. */
START_TEST(every_optimizer_with_its_schedules_and_guards)
{
    ASSERT_OK(tg_set_threads(2));
    for (int use = 0; use < 3 * COUNT(every_float_dtype); use++) {
        tg_dtype dtype = every_float_dtype[use / 3];
        tg_tensor *start = drawn_tensor(dtype, TG_DIMS(use == 1 ? MANY : 5), -1, 1);
        tg_tensor *xs[] = {tg_variable(tg_scale(start, use % 3 < 2)), tg_variable(tg_ones(dtype, TG_DIMS(3)))};
        begin_trapping();
        tg_optimizer *optimizer = optimizers[_i](xs, COUNT(xs), 0.5);
        if (use % 3 > 0 && optimizers[_i] != tg_lbfgs) add_schedules_and_guards(optimizer);
        for (int step = 0; step < 7; step++)
            ASSERT_OK(tg_minimize_function(optimizer, bowl, NULL, &(double){0}));
        ck_assert_int_eq(end_trapping(), 0);
        tg_optimizer_free(optimizer);
        for (int i = 0; i < COUNT(xs); i++) tg_dispose(xs[i]);
    }
}
END_TEST

START_TEST(draws_and_constructors)
{
    tg_dtype dtype = every_float_dtype[_i / 3];
    int64_t n = (int64_t[]){1, 7, MANY}[_i % 3];
    tg_generator *g = tg_generator_new(1);
    ASSERT_OK(tg_set_threads(2));
    begin_trapping();
    ck_assert(tg_random_uniform(g, dtype, TG_DIMS(n), -1, 1) && tg_random_normal(g, dtype, TG_DIMS(n), 0, 1));
    ck_assert(tg_random_truncated_normal(g, dtype, TG_DIMS(n), 0, 1) && tg_random_permutation(g, TG_INT32, n));
    ck_assert(tg_he_normal(g, dtype, TG_DIMS(n, 1)) && tg_glorot_uniform(g, dtype, TG_DIMS(0, 0)));
    ck_assert(tg_random_integers(g, TG_INT64, TG_DIMS(n), INT64_MIN, INT64_MAX));
    ck_assert(tg_random_categorical(g, tg_cast(TG_VECTOR(0, -INFINITY, 3), dtype), n));
    ck_assert(tg_dropout(g, tg_linspace(dtype, 0, 1, n), 0.5) && tg_range(dtype, 0, (double)n, 1));
    ck_assert(tg_fill(dtype, TG_DIMS(n), -INFINITY) && tg_fill(dtype, TG_DIMS(n), NAN) && tg_scalar(1e300));
    ck_assert_int_eq(end_trapping(), 0);
    tg_generator_free(g);
}
END_TEST

/* A host that looks into a run gone wrong must not die of it. */
START_TEST(reading_and_printing_any_number)
{
    FILE *sink = fopen("/dev/null", "w");
    tg_tensor *x = tg_cast(LIST_OF(TG_FLOAT64, 0, -1.5, 1e-7, 65504, 3.4028234e38, 1e308, INFINITY, NAN),
                           every_float_dtype[_i]);
    float floats[8];
    int32_t integers[8];
    begin_trapping();
    ASSERT_OK(tg_print_to(sink, x));
    ASSERT_OK(tg_read_floats(x, floats, COUNT(floats)));
    ASSERT_OK(tg_read_int32s(x, integers, COUNT(integers)));
    ck_assert(isnan(tg_item(tg_rows(x, 7, 1))));
    ck_assert_double_eq(tg_accuracy(tg_reshape(x, TG_DIMS(2, 4)), LIST_OF(TG_INT32, 3, 0)), 0.5);
    ck_assert_int_eq(end_trapping(), 0);
    fclose(sink);
}
END_TEST

static const double curves[][4] = {
    {1, 1, 1, 1}, {0, 0, 0, 0}, {9, 1, 1e-3, 1e-9}, {2, 0, -1, 5}, {1, INFINITY, NAN, 2}};

START_TEST(progress_bars_and_plots)
{
    FILE *sink = fopen("/dev/null", "w");
    begin_trapping();
    tg_progress *bar = tg_progress_new(sink, "epoch", COUNT(curves[_i]));
    tg_plot *plot = tg_plot_new("loss");
    for (int step = 0; step < COUNT(curves[_i]); step++) {
        ASSERT_OK(tg_plot_write_svg(sink, plot));
        ASSERT_OK(tg_progress_step(bar, curves[_i][step]));
        ASSERT_OK(tg_plot_add(plot, "training", step, curves[_i][step]));
    }
    ASSERT_OK(tg_plot_write_svg(sink, plot));
    tg_plot_free(plot);
    tg_progress_free(bar);
    ck_assert_int_eq(end_trapping(), 0);
    fclose(sink);
}
END_TEST

START_TEST(statistics_of_a_constant_column_and_the_search_for_mistakes)
{
    tg_tensor *x = TENSOR_OF(TG_FLOAT32, TG_DIMS(3, 2), 1, 5, 2, 5, 4, 5), *xs[] = {x, x};
    begin_trapping();
    ck_assert_ptr_nonnull(tg_standardize(x, x, TG_DIMS(0)));
    ASSERT_OK(tg_check_gradients(bowl, NULL, xs, COUNT(xs), 2, 1e-6, NULL));
    tg_set_debug_numerics(true);
    ASSERT_NULL_WITH(tg_log(tg_neg(x)), TG_ERROR_NUMERIC, "log");
    ck_assert_int_eq(end_trapping(), 0);
}
END_TEST

START_TEST(the_hosts_own_flags_and_traps_stay)
{
    ck_assert_int_eq(feraiseexcept(FE_DIVBYZERO), 0);
    feenableexcept(FE_INVALID);
    int enabled = fegetexcept();
    ck_assert_ptr_nonnull(tg_sqrt(TG_VECTOR(-1)));
    ck_assert_int_eq(fegetexcept(), enabled);
    ck_assert_int_eq(end_trapping(), FE_DIVBYZERO);
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_loop_test(cases, every_op_forward_and_backward, 0, sample_count());
    tcase_add_loop_test(cases, large_decompositions, 0, 2);
    ADD_FOR_ROWS(every_optimizer_with_its_schedules_and_guards, optimizers);
    tcase_add_loop_test(cases, draws_and_constructors, 0, 3 * COUNT(every_float_dtype));
    ADD_FOR_ROWS(reading_and_printing_any_number, every_float_dtype);
    ADD_FOR_ROWS(progress_bars_and_plots, curves);
    tcase_add_test(cases, statistics_of_a_constant_column_and_the_search_for_mistakes);
    tcase_add_test(cases, the_hosts_own_flags_and_traps_stay);
}
