/* What must hold for the results and gradients of every op in the registry. */
#include <string.h>

#include "runtime/platform/pool.h"
#include "tests/ops/samples.h"

static void compare(const struct trial *trial, struct outcome got, struct outcome expected, double relative,
                    double absolute, const char *setting)
{
    ASSERT_FOR(wrong_tensor(got.y, expected.y, relative, absolute), "%s, %s", trial->op, setting);
    for (int i = 0; i < trial->count; i++)
        if (expected.gradients[i] != TG_NO_TENSOR)
            ASSERT_FOR(wrong_tensor(got.gradients[i], expected.gradients[i], relative, absolute),
                       "gradient %d of %s, %s", i, trial->op, setting);
}

START_TEST(the_typed_function_is_the_op)
{
    struct sample sample = sample_at(_i);
    struct trial trial = trial_of(_i, dtype_for(_i, TG_FLOAT32), 3);
    tg_tensor *y = sample.typed ? sample.typed(trial.inputs, 3) : tg_activate(trial.inputs[0], sample.op);
    ASSERT_FOR(wrong_copy(y, run_trial(&trial)), "%s", sample.op);
}
END_TEST

/* The sines make dy depend on the inputs, so that the rules of a linear op's gradient are used too. */
static tg_tensor *bent(tg_tensor *const *xs, void *context)
{
    const struct trial *trial = context;
    tg_tensor *y = tg_call(trial->op, xs, trial->count, trial->attrs, trial->attr_count);
    return tg_add(tg_sin(tg_scale(tg_real(y), 0.25)), tg_sin(tg_scale(tg_imag(y), 0.125)));
}

static tg_tensor *slopes_of_bent(tg_tensor *const *xs, void *context)
{
    tg_tensor *slopes[MOST_SAMPLE_INPUTS];
    int count = 0;
    tg_tape_begin();
    tg_tensor *y = bent(xs, context);
    for (int i = 0; i < ((const struct trial *)context)->count; i++)
        if (is_among(tg_dtype_of(xs[i]), FLOATS | COMPLEX))
            slopes[count++] = tg_reshape(gradient_by(y, xs[i]), TG_DIMS(-1));
    tg_tape_end();
    return tg_concat(slopes, count, 0);
}

static void check_three_orders(int sample, tg_dtype dtype)
{
    struct trial trial = trial_of(sample, dtype, 2);
    if (strcmp(trial.op, "stop_gradient") == 0) { /* which is wrong on purpose */
        ASSERT_COPY(outcome_of(&trial).gradients[0], tg_zeros_like(trial.inputs[0]));
        return;
    }
    ck_assert_msg(tg_check_gradients(bent, &trial, trial.inputs, trial.count, 2, 1e-6, NULL) == TG_OK,
                  "%s in %s: %s", trial.op, tg_dtype_name(dtype), tg_error_message());
    ck_assert_msg(tg_check_gradients(slopes_of_bent, &trial, trial.inputs, trial.count, 2, 1e-6, NULL) == TG_OK,
                  "the gradient of %s in %s: %s", trial.op, tg_dtype_name(dtype), tg_error_message());
}

START_TEST(gradients_match_differences_to_third_order) { check_three_orders(_i, TG_FLOAT64); }
END_TEST

START_TEST(complex_gradients_match_differences_to_third_order) { check_three_orders(_i, TG_COMPLEX128); }
END_TEST

/* Below, at and past the vector widths. */
static const int64_t odd_lengths[] = {1, 3, 11, 37};

/* What float32 can lose where the samples' terms cancel. */
#define CANCELLED 3e-5

START_TEST(narrow_dtypes_round_the_wide_result)
{
    static const tg_dtype dtypes[][2] = {{TG_FLOAT32, TG_FLOAT64},
                                         {TG_FLOAT16, TG_FLOAT64},
                                         {TG_BFLOAT16, TG_FLOAT64},
                                         {TG_COMPLEX64, TG_COMPLEX128}};
    for (int i = 0; i < COUNT(dtypes) * COUNT(odd_lengths); i++) {
        tg_dtype narrow = dtypes[i % COUNT(dtypes)][0], wide = dtypes[i % COUNT(dtypes)][1];
        if (!takes(_i, narrow)) continue;
        struct trial trial = trial_of(_i, narrow, odd_lengths[i / COUNT(dtypes)]),
                     widened = recast(trial, narrow, wide);
        struct outcome got = outcome_of(&trial), expected = outcome_of(&widened);
        compare(&trial, got, expected, tolerance_in(narrow), CANCELLED, tg_dtype_name(narrow));
        if (tg_dtype_of(expected.y) == wide && strcmp(trial.op, "cast") != 0)
            ASSERT_SHAPE(got.y, narrow, tg_shape(expected.y));
    }
}
END_TEST

START_TEST(integers_agree_with_floats)
{
    for (tg_dtype dtype = TG_INT32; dtype <= TG_INT64; dtype++) {
        struct trial floats = trial_of(_i, TG_FLOAT64, 11), wholes = recast(floats, TG_FLOAT64, dtype);
        for (int i = 0; i < floats.count; i++)
            floats.inputs[i] = tg_cast(wholes.inputs[i], tg_dtype_of(floats.inputs[i]));
        ASSERT_FOR(wrong_tensor(run_trial(&wholes), run_trial(&floats), tolerance_in(TG_FLOAT32), 1e-7),
                   "%s in %s", floats.op, tg_dtype_name(dtype));
    }
}
END_TEST

START_TEST(this_target_agrees_with_the_portable_one)
{
    /* A run on the portable target compares the next one up, if there is one. */
    const char *own = tg_target(),
               *other = strcmp(own, "portable") == 0 && tg_target_name(1) ? tg_target_name(1) : own;
    for (int i = 0; i < COUNT(every_float_dtype) * COUNT(odd_lengths); i++) {
        tg_dtype dtype = dtype_for(_i, every_float_dtype[i % COUNT(every_float_dtype)]);
        struct trial trial = trial_of(_i, dtype, odd_lengths[i / COUNT(every_float_dtype)]);
        ASSERT_OK(tg_set_target("portable"));
        struct outcome expected = outcome_of(&trial);
        ASSERT_OK(tg_set_target(other));
        compare(&trial, outcome_of(&trial), expected, tolerance_in(dtype),
                dtype == TG_FLOAT64 ? 1e-13 : CANCELLED, other);
    }
    ASSERT_OK(tg_set_target(own));
}
END_TEST

START_TEST(two_threads_agree_with_one_and_with_themselves)
{
    enum { FEWEST_ELEMENTS = 60000, MOST_ELEMENTS = 8 * FEWEST_ELEMENTS };
    tg_dtype dtype = dtype_for(_i, TG_FLOAT64);
    struct trial trial = trial_of(_i, dtype, 1);
    int64_t size = max64(tg_size(run_trial(&trial)), tg_size(trial.inputs[0]));

    int threads = tg_threads();
    ASSERT_OK(tg_set_threads(2));
    struct outcome shared = {0};
    unsigned serial = tgi_pool_serial();
    for (int64_t elements = FEWEST_ELEMENTS; tgi_pool_serial() == serial; elements *= 2) {
        ck_assert_msg(elements <= MOST_ELEMENTS,
                      "%s never used the pool; if it need not, mark its sample ONE_THREAD", trial.op);
        trial = trial_of(_i, dtype, elements / size + 1);
        shared = outcome_of(&trial);
    }
    ASSERT_FOR(wrong_copy(run_trial(&trial), shared.y), "%s, again", trial.op);
    ASSERT_OK(tg_set_threads(1));
    compare(&trial, shared, outcome_of(&trial), 1e-12, 1e-10, "two threads");
    ASSERT_OK(tg_set_threads(threads));
}
END_TEST

START_TEST(an_empty_axis_follows_the_rule_for_longer_ones)
{
    struct trial trials[3];
    for (int n = 0; n < 3; n++) trials[n] = trial_of(_i, dtype_for(_i, TG_FLOAT32), n);
    tg_tensor *of_one = run_trial(&trials[1]), *of_two = run_trial(&trials[2]);
    tg_dims shape = tg_shape(of_one);
    for (int axis = 0; axis < shape.count; axis++) shape.at[axis] = 2 * shape.at[axis] - tg_dim(of_two, axis);

    struct outcome got = outcome_of(&trials[0]);
    ASSERT_FOR(wrong_shape(got.y, tg_dtype_of(of_one), shape), "%s", trials[0].op);
    for (int i = 0; i < trials[0].count && tg_size(got.y) == 0; i++)
        if (got.gradients[i] != TG_NO_TENSOR)
            ASSERT_FOR(wrong_copy(got.gradients[i], tg_zeros_like(trials[0].inputs[i])), "gradient %d of %s", i,
                       trials[0].op);
}
END_TEST

/* Rules overwrite what they can, which must never be what the caller or the tape still holds. */
START_TEST(a_recorded_pass_repeats_and_changes_nothing)
{
    struct trial trial = trial_of(_i, dtype_for(_i, TG_FLOAT64), 101); /* long enough for slopes to be kept */
    tg_tensor *before[MOST_SAMPLE_INPUTS];
    for (int i = 0; i < trial.count; i++)
        before[i] = tg_from_doubles(tg_shape(trial.inputs[i]), elements_of(trial.inputs[i]));
    struct outcome plain = outcome_of(&trial), recorded = plain;

    tg_tape_begin();
    recorded.y = run_trial(&trial);
    for (int pass = 0; pass < 2; pass++) {
        for (int i = 0; i < trial.count; i++)
            if (plain.gradients[i] != TG_NO_TENSOR)
                ASSERT_OK(tg_gradients(recorded.y, plain.dy, &trial.inputs[i], 1, &recorded.gradients[i]));
        compare(&trial, recorded, plain, 1e-12, 1e-13, "recorded");
    }
    for (int i = 0; i < trial.count; i++)
        ASSERT_FOR(wrong_tensor(trial.inputs[i], before[i], 0, 0), "input %d of %s", i, trial.op);
}
END_TEST

/* ---- Which samples each test has something to say about ---- */

static bool always(int sample) { return sample >= 0; }
static bool has_narrow_dtype(int sample) { return takes(sample, TG_FLOAT32) || takes(sample, TG_COMPLEX64); }
static bool has_integers_and_floats(int sample) { return takes(sample, TG_INT32) && takes(sample, TG_FLOAT64); }
static bool has_other_target(int sample) { return sample >= 0 && tg_target_name(1); }
static bool has_work_to_share(int sample) { return !sample_at(sample).is_serial; }

static bool has_gradients_in(int sample, tg_dtype dtype)
{
    if (!takes(sample, dtype)) return false;
    tg_scope_begin();
    struct trial trial = trial_of(sample, dtype, 2);
    tg_tensor *y = run_trial(&trial);
    bool has_gradients =
        !y || is_among(tg_dtype_of(y), FLOATS | COMPLEX); /* a failure is the test's to report */
    tg_scope_end();
    tg_error_clear();
    return has_gradients;
}

static bool has_real_gradients(int sample) { return has_gradients_in(sample, TG_FLOAT64); }
static bool has_complex_gradients(int sample) { return has_gradients_in(sample, TG_COMPLEX128); }

/* Whether something other than the same call holds the sample's values. */
static bool is_held_to_another_result(int sample)
{
    return has_real_gradients(sample) || has_complex_gradients(sample) || has_narrow_dtype(sample) ||
           has_integers_and_floats(sample) || has_other_target(sample) || has_work_to_share(sample);
}

START_TEST(every_op_gets_a_real_check)
{
    int count = sample_count(), i = 0;
    const char *op = tg_op_name(_i);
    while (i < count && (strcmp(sample_at(i).op, op) != 0 || !is_held_to_another_result(i))) i++;
    ck_assert_msg(i < count, "no sample checks '%s'; add one to its family's samples.inc", op);
}
END_TEST

static void add_where(TCase *cases, bool (*applies)(int sample), const TTest *test)
{
    for (int i = 0, count = sample_count(); i < count; i++)
        if (applies(i)) tcase_add_loop_test(cases, test, i, i + 1);
}

void add_tests(TCase *cases)
{
    /* Some samples are held only against a second target. */
    if (tg_target_name(1)) tcase_add_loop_test(cases, every_op_gets_a_real_check, 0, tg_op_count());
    add_where(cases, always, the_typed_function_is_the_op);
    add_where(cases, has_real_gradients, gradients_match_differences_to_third_order);
    add_where(cases, has_complex_gradients, complex_gradients_match_differences_to_third_order);
    add_where(cases, has_narrow_dtype, narrow_dtypes_round_the_wide_result);
    add_where(cases, has_integers_and_floats, integers_agree_with_floats);
    add_where(cases, has_other_target, this_target_agrees_with_the_portable_one);
    add_where(cases, has_work_to_share, two_threads_agree_with_one_and_with_themselves);
    add_where(cases, always, an_empty_axis_follows_the_rule_for_longer_ones);
    add_where(cases, has_real_gradients, a_recorded_pass_repeats_and_changes_nothing);
}
