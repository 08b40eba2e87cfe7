/* The first-order update rules, against PyTorch's and on every dtype. */
#include <fenv.h>
#include <float.h>
#include <string.h>

#include "runtime/platform/float_mode.h"
#include "tests/train/optimizers/problems.h"
#include "train/optimizers/optimizer.h"

static const int recorded_steps[] = {1, 2, 10, 60};

static const struct recording {
    const char *method;
    double rate;
    int setting_count; /* 0 for the short form */
    double settings[5];
    double weights[COUNT(recorded_steps)][START_SIZE];
} recordings[] = {
#include "tests/train/optimizers/methods.inc"
};

static tg_optimizer *optimizer_for(const struct recording *recording, tg_tensor **w)
{
    static const struct {
        const char *method;
        tg_optimizer *(*make)(tg_tensor *const *, int, double);
    } short_forms[] = {{"sgd", tg_sgd},          {"adam", tg_adam},       {"adamw", tg_adamw},
                       {"adamax", tg_adamax},    {"rmsprop", tg_rmsprop}, {"adagrad", tg_adagrad},
                       {"adadelta", tg_adadelta}};
    const char *method = recording->method;
    const double *s = recording->settings, rate = recording->rate;
    for (int i = 0; recording->setting_count == 0 && i < COUNT(short_forms); i++)
        if (same_text(method, short_forms[i].method)) return short_forms[i].make(w, 1, rate);
    if (same_text(method, "sgd")) return tg_sgd_with(w, 1, rate, s[0], s[1], s[2], s[3] != 0);
    if (same_text(method, "adam")) return tg_adam_with(w, 1, rate, s[0], s[1], s[2], s[3], s[4] != 0);
    if (same_text(method, "adamw")) return tg_adamw_with(w, 1, rate, s[0], s[1], s[2], s[3], s[4] != 0);
    if (same_text(method, "adamax")) return tg_adamax_with(w, 1, rate, s[0], s[1], s[2], s[3]);
    if (same_text(method, "rmsprop")) return tg_rmsprop_with(w, 1, rate, s[0], s[1], s[2], s[3], s[4] != 0);
    if (same_text(method, "adagrad")) return tg_adagrad_with(w, 1, rate, s[0], s[1], s[2], s[3]);
    return tg_adadelta_with(w, 1, rate, s[0], s[1], s[2]);
}

/* Seven copies of the start fill whole vectors and leave a tail, on every target. */
static void follow(const struct recording *recording, tg_dtype dtype, double tolerance)
{
    tg_tensor *w = tg_variable(tg_tile(start_of(dtype), TG_DIMS(7)));
    tg_optimizer *optimizer = optimizer_for(recording, &w);
    for (int i = 0; i < COUNT(recorded_steps); i++) {
        while (tg_optimizer_steps(optimizer) < recorded_steps[i]) step_on_ripples(optimizer, w);
        tg_tensor *expected = tg_tile(list_from(TG_FLOAT64, recording->weights[i], START_SIZE), TG_DIMS(7));
        ASSERT_FOR(wrong_tensor(w, expected, 0, tolerance), "%s, step %d", recording->method,
                   recorded_steps[i]);
    }
    free_with_variables(optimizer);
}

START_TEST(float64_follows_pytorch) { follow(&recordings[_i], TG_FLOAT64, 1e-13); }
END_TEST

/* Sixty roundings of a weight below 2 add up to at most 3.6e-6. */
START_TEST(float32_follows_pytorch) { follow(&recordings[_i], TG_FLOAT32, 4e-6); }
END_TEST

static tg_tensor *as_pairs(tg_tensor *x)
{
    tg_dtype dtype = tg_dtype_of(x) == TG_FLOAT32 ? TG_COMPLEX64 : TG_COMPLEX128;
    return tg_from_data(dtype, TG_DIMS(tg_size(x) / 2), tg_data(x));
}

static tg_tensor *as_float16(tg_tensor *x) { return tg_cast(x, TG_FLOAT16); }
static tg_tensor *as_bfloat16(tg_tensor *x) { return tg_cast(x, TG_BFLOAT16); }

/* A variable in another form must stay that form of a plain one, bit for bit. */
static void mirror(const struct recording *recording, tg_dtype dtype, tg_tensor *(*form)(tg_tensor *))
{
    tg_dims shape = TG_DIMS(2086); /* more than two pieces of a conversion */
    tg_tensor *start = drawn_tensor(dtype, shape, -2, 2);
    bool rounds = form != as_pairs;
    tg_tensor *plain = tg_variable(rounds ? tg_cast(form(start), dtype) : start),
              *formed = tg_variable(form(start));
    tg_optimizer *optimizers[] = {optimizer_for(recording, &plain), optimizer_for(recording, &formed)};
    for (int i = 0; i < 2; i++) ASSERT_OK(tg_optimizer_set_clip_norm(optimizers[i], 10));
    for (int step = 0; step < 4; step++) {
        tg_tensor *gradient = drawn_tensor(dtype, shape, -1, 1), *formed_gradient = form(gradient);
        if (rounds) gradient = tg_cast(formed_gradient, dtype);
        ASSERT_OK(tg_apply_gradients(optimizers[0], &gradient, 1));
        ASSERT_OK(tg_apply_gradients(optimizers[1], rounds && step % 2 ? &gradient : &formed_gradient, 1));
        ASSERT_COPY(formed, form(plain));
    }
    for (int i = 0; i < 2; i++) free_with_variables(optimizers[i]);
}

START_TEST(complex_variables_are_pairs_of_reals)
{
    mirror(&recordings[_i], TG_FLOAT32, as_pairs);
    mirror(&recordings[_i], TG_FLOAT64, as_pairs);
}
END_TEST

START_TEST(half_variables_are_rounded_float32)
{
    mirror(&recordings[_i], TG_FLOAT32, as_float16);
    mirror(&recordings[_i], TG_FLOAT32, as_bfloat16);
}
END_TEST

START_TEST(a_complex_variable_descends)
{
    tg_tensor *z = tg_variable(tg_zeros(TG_COMPLEX128, TG_DIMS(1))), *goal = LIST_OF(TG_COMPLEX128, 3, -4);
    tg_optimizer *sgd = tg_sgd(&z, 1, 0.5);
    tg_tape_begin();
    ASSERT_OK(tg_minimize(sgd, total(tg_square(tg_abs(tg_sub(z, goal))))));
    ASSERT_NEAR(z, 3, -4);
    free_with_variables(sgd);
}
END_TEST

START_TEST(small_steps_add_up_until_a_half_weight_is_written)
{
    /* Below 1, bfloat16s are 2^-8 apart. */
    tg_tensor *w = tg_variable(LIST_OF(TG_BFLOAT16, 1, 1)), *ones = tg_ones_like(w);
    tg_optimizer *sgd = tg_sgd(&w, 1, 0x1p-11);
    for (int i = 0; i < 3; i++) ASSERT_OK(tg_apply_gradients(sgd, &ones, 1));
    ASSERT_EXACTLY(w, 1, 1);
    ASSERT_OK(tg_assign(w, LIST_OF(TG_BFLOAT16, 1, 0.75)));
    for (int i = 0; i < 2; i++) ASSERT_OK(tg_apply_gradients(sgd, &ones, 1));
    ASSERT_EXACTLY(w, 1 - 0x1p-8, 0.75);
    free_with_variables(sgd);
}
END_TEST

START_TEST(threads_do_not_change_the_bits)
{
    tg_dtype dtype = every_float_dtype[_i];
    tg_dims shape = TG_DIMS(100003);
    tg_tensor *start = drawn_tensor(dtype, shape, -1, 1), *gradient = drawn_tensor(dtype, shape, -1, 1),
              *ends[2];
    for (int i = 0; i < 2; i++) {
        ASSERT_OK(tg_set_threads(1 + 2 * i));
        tg_tensor *w = tg_variable(start);
        tg_optimizer *adam = tg_adam(&w, 1, 0.01);
        for (int step = 0; step < 2; step++) ASSERT_OK(tg_apply_gradients(adam, &gradient, 1));
        ends[i] = tg_clone(w);
        free_with_variables(adam);
    }
    ASSERT_COPY(ends[1], ends[0]);
}
END_TEST

START_TEST(dead_moments_reach_zero_and_the_float_mode_stays)
{
    tg_tensor *w = tg_variable(TG_VECTOR(1)), *one = TG_VECTOR(1), *zero = TG_VECTOR(0);
    tg_optimizer *adam = tg_adam_with(&w, 1, 1e-3, 0.9, 0.9, 1e-8, 0, false);
    fesetround(FE_UPWARD);
    float_mode before = get_float_mode() & FLUSH_SUBNORMALS;
    const struct state *state = optimizer_of(adam, __func__)->members[0].state;
    ck_assert_ptr_nonnull(state);
    const float *moments[] = {tg_data(state[FIRST_MOMENT].tensor), tg_data(state[SECOND_MOMENT].tensor)};
    for (int step = 0; step < 1000; step++) {
        ASSERT_OK(tg_apply_gradients(adam, step ? &zero : &one, 1));
        for (int i = 0; i < 2; i++) ck_assert_int_ne(fpclassify(*moments[i]), FP_SUBNORMAL);
    }
    ck_assert(*moments[0] == 0 && *moments[1] == 0);
    ck_assert_uint_eq(get_float_mode() & FLUSH_SUBNORMALS, before);
    ck_assert_int_eq(fegetround(), FE_UPWARD);
    fesetround(FE_TONEAREST);
    free_with_variables(adam);
}
END_TEST

START_TEST(a_steady_gradient_has_no_negative_variance)
{
    tg_tensor *gradient = drawn_tensor(TG_FLOAT32, TG_DIMS(200), 0.1, 1), *w = tg_variable(gradient);
    tg_optimizer *rmsprop = tg_rmsprop_with(&w, 1, 1e-9, 0.7, 1e-8, 0, 0, true);
    for (int step = 0; step < 100; step++) ASSERT_OK(tg_apply_gradients(rmsprop, &gradient, 1));
    ASSERT_EXACTLY(tg_all(tg_is_finite(w), TG_ALL_AXES), 1);
    free_with_variables(rmsprop);
}
END_TEST

#define ASSERT_REFUSED(call, text) ASSERT_NULL_WITH(call, TG_ERROR_ARGUMENT, text)

START_TEST(bad_settings_are_named)
{
    tg_tensor *w = tg_variable(TG_VECTOR(1));
    ASSERT_REFUSED(tg_adam(&w, 1, -1), "tg_adam: 'learning_rate' must be finite and at least 0, but got -1");
    ASSERT_REFUSED(tg_sgd(&w, 1, NAN), "tg_sgd: 'learning_rate'");
    ASSERT_REFUSED(tg_sgd_with(&w, 1, 1, 1.5, 0, 0, false), "'momentum' must be from 0 to 1");
    ASSERT_REFUSED(tg_sgd_with(&w, 1, 1, 0.9, -1, 0, false), "'dampening'");
    ASSERT_REFUSED(tg_sgd_with(&w, 1, 1, 0, 0, 0, true), "'nesterov' needs momentum");
    ASSERT_REFUSED(tg_sgd_with(&w, 1, 1, 0.9, 0.1, 0, true), "'nesterov' needs momentum and no dampening");
    ASSERT_REFUSED(tg_adam_with(&w, 1, 1, 1, 0.9, 1e-8, 0, false), "'beta1' must be at least 0 and below 1");
    ASSERT_REFUSED(tg_adamax_with(&w, 1, 1, 0.9, NAN, 1e-8, 0), "tg_adamax_with: 'beta2'");
    ASSERT_REFUSED(tg_adam_with(&w, 1, 1, 0.9, 0.9, 0, 0, false), "'epsilon' must be finite and above 0");
    ASSERT_REFUSED(tg_adamw_with(&w, 1, 1, 0.9, 0.9, 1e-8, -1, false), "'weight_decay'");
    ASSERT_REFUSED(tg_rmsprop_with(&w, 1, 1, 1, 1e-8, 0, 0, false), "'alpha'");
    ASSERT_REFUSED(tg_rmsprop_with(&w, 1, 1, 0.9, 1e-8, 0, -1, false), "'momentum'");
    ASSERT_REFUSED(tg_adagrad_with(&w, 1, 1, -1, 0, 1e-8, 0), "'rate_decay'");
    ASSERT_REFUSED(tg_adagrad_with(&w, 1, 1, 0, INFINITY, 1e-8, 0), "'initial_sum'");
    ASSERT_REFUSED(tg_adadelta_with(&w, 1, 1, 2, 1e-8, 0), "'rho'");
    tg_dispose(w);
}
END_TEST

START_TEST(bad_variables_are_named)
{
    tg_tensor *w = tg_variable(TG_VECTOR(1)), *whole = tg_variable(tg_zeros(TG_INT32, TG_NO_DIMS));
    ASSERT_REFUSED(tg_adam(NULL, 1, 1), "Argument 'variables' passed to 'tg_adam' must not be NULL");
    ASSERT_REFUSED(tg_adam(&w, 0, 1), "'count' must be at least 1");
    ASSERT_REFUSED(tg_adam((tg_tensor *[]){w, TG_VECTOR(1)}, 2, 1), "must be a variable");
    ASSERT_REFUSED(tg_adam((tg_tensor *[]){w, w}, 2, 1), "number 1 of 'variables' repeats an earlier one");
    ASSERT_NULL_WITH(tg_adam(&whole, 1, 1), TG_ERROR_DTYPE, "int32");
    tg_dispose(whole);
    tg_dispose(w);
    ASSERT_REFUSED(tg_adam(&w, 1, 1), "disposed");
}
END_TEST

START_TEST(any_epsilon_leaves_a_weight_with_no_gradient_alone)
{
    const double epsilons[] = {DBL_MIN, FLT_MIN, DBL_MAX};
    tg_tensor *w = tg_variable(LIST_OF(every_float_dtype[_i], 1, -2)), *zeros = tg_zeros_like(w);
    for (int i = 0; i < COUNT(epsilons); i++) {
        tg_optimizer *optimizers[] = {tg_adam_with(&w, 1, 1, 0.9, 0.999, epsilons[i], 0, false),
                                      tg_adamax_with(&w, 1, 1, 0.9, 0.999, epsilons[i], 0),
                                      tg_rmsprop_with(&w, 1, 1, 0.99, epsilons[i], 0, 0, false),
                                      tg_adagrad_with(&w, 1, 1, 0, 0, epsilons[i], 0),
                                      tg_adadelta_with(&w, 1, 1, 0.9, epsilons[i], 0)};
        for (int j = 0; j < COUNT(optimizers); j++) {
            ASSERT_OK(tg_apply_gradients(optimizers[j], &zeros, 1));
            ASSERT_EXACTLY(w, 1, -2);
            tg_optimizer_free(optimizers[j]);
        }
    }
    tg_dispose(w);
}
END_TEST

void add_tests(TCase *cases)
{
    ADD_FOR_ROWS(float64_follows_pytorch, recordings);
    ADD_FOR_ROWS(float32_follows_pytorch, recordings);
    ADD_FOR_ROWS(complex_variables_are_pairs_of_reals, recordings);
    ADD_FOR_ROWS(half_variables_are_rounded_float32, recordings);
    tcase_add_test(cases, a_complex_variable_descends);
    tcase_add_test(cases, small_steps_add_up_until_a_half_weight_is_written);
    ADD_FOR_ROWS(threads_do_not_change_the_bits, every_float_dtype);
    tcase_add_test(cases, dead_moments_reach_zero_and_the_float_mode_stays);
    tcase_add_test(cases, a_steady_gradient_has_no_negative_variance);
    tcase_add_test(cases, bad_settings_are_named);
    tcase_add_test(cases, bad_variables_are_named);
    ADD_FOR_ROWS(any_epsilon_leaves_a_weight_with_no_gradient_alone, every_float_dtype);
}
