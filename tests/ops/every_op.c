/* What must hold for the results and gradients of every op in the registry. */
#include <string.h>

#include "tests/ops/samples.h"

static bool takes(int sample, tg_dtype dtype) { return is_among(dtype, sample_at(sample).dtypes); }

/* The preferred dtype, or else the first that the op takes. */
static tg_dtype dtype_for(int sample, tg_dtype preferred)
{
    return takes(sample, preferred) ? preferred : (tg_dtype)__builtin_ctz(sample_at(sample).dtypes);
}

static void compare(const struct trial *trial, struct outcome got, struct outcome expected, double relative,
                    double absolute, const char *setting)
{
    ASSERT_FOR(wrong_tensor(got.y, expected.y, relative, absolute), "%s, %s", trial->op, setting);
    for (int i = 0; i < trial->count; i++)
        if (expected.gradients[i] != TG_NO_TENSOR)
            ASSERT_FOR(wrong_tensor(got.gradients[i], expected.gradients[i], relative, absolute),
                       "gradient %d of %s, %s", i, trial->op, setting);
}

START_TEST(every_op_has_a_sample)
{
    int count = sample_count();
    for (int op = 0; op < tg_op_count(); op++) {
        int i = 0;
        while (i < count && strcmp(sample_at(i).op, tg_op_name(op)) != 0) i++;
        ck_assert_msg(i < count, "add '%s' to sample_list.h", tg_op_name(op));
    }
}
END_TEST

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
    if (!takes(sample, dtype)) return;
    struct trial trial = trial_of(sample, dtype, 2);
    if (!is_among(tg_dtype_of(run_trial(&trial)), FLOATS | COMPLEX)) return;
    if (strcmp(trial.op, "stop_gradient") == 0) { /* which is wrong on purpose */
        ASSERT_COPY(outcome_of(&trial).gradients[0], tg_zeros_like(trial.inputs[0]));
        return;
    }
    ck_assert_msg(tg_check_gradients(bent, &trial, trial.inputs, trial.count, 2, 1e-6, NULL) == TG_OK,
                  "%s in %s: %s", trial.op, tg_dtype_name(dtype), tg_error_message());
    ck_assert_msg(tg_check_gradients(slopes_of_bent, &trial, trial.inputs, trial.count, 2, 1e-6, NULL) == TG_OK,
                  "the gradient of %s in %s: %s", trial.op, tg_dtype_name(dtype), tg_error_message());
}

START_TEST(gradients_match_differences_to_third_order)
{
    check_three_orders(_i, TG_FLOAT64);
    check_three_orders(_i, TG_COMPLEX128);
}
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
    for (tg_dtype dtype = TG_INT32; dtype <= TG_INT64 && takes(_i, TG_FLOAT64); dtype++) {
        if (!takes(_i, dtype)) continue;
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
    enum { ELEMENTS = 60000 }; /* enough for the cheapest float64 op to use the pool */
    tg_dtype dtype = dtype_for(_i, TG_FLOAT64);
    struct trial trial = trial_of(_i, dtype, 1);
    int64_t size = tg_size(run_trial(&trial)), input_size = tg_size(trial.inputs[0]);
    trial = trial_of(_i, dtype, ELEMENTS / (size > input_size ? size : input_size) + 1);

    int threads = tg_threads();
    ASSERT_OK(tg_set_threads(1));
    struct outcome alone = outcome_of(&trial);
    ASSERT_OK(tg_set_threads(2));
    struct outcome shared = outcome_of(&trial);
    compare(&trial, shared, alone, 1e-12, 1e-10, "two threads");
    ASSERT_FOR(wrong_copy(run_trial(&trial), shared.y), "%s, again", trial.op);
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

void add_tests(TCase *cases)
{
    tcase_add_test(cases, every_op_has_a_sample);
    tcase_add_loop_test(cases, the_typed_function_is_the_op, 0, sample_count());
    tcase_add_loop_test(cases, gradients_match_differences_to_third_order, 0, sample_count());
    tcase_add_loop_test(cases, narrow_dtypes_round_the_wide_result, 0, sample_count());
    tcase_add_loop_test(cases, integers_agree_with_floats, 0, sample_count());
    tcase_add_loop_test(cases, this_target_agrees_with_the_portable_one, 0, sample_count());
    tcase_add_loop_test(cases, two_threads_agree_with_one_and_with_themselves, 0, sample_count());
    tcase_add_loop_test(cases, an_empty_axis_follows_the_rule_for_longer_ones, 0, sample_count());
    tcase_add_loop_test(cases, a_recorded_pass_repeats_and_changes_nothing, 0, sample_count());
}
