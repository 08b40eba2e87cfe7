/* Control of the step. Most cases use plain SGD at rate 1 from zero, so a variable shows minus its gradient. */
#include "tests/train/optimizers/problems.h"

static tg_tensor *w[2];
static tg_optimizer *sgd;

static void set_up(void)
{
    for (int i = 0; i < 2; i++) w[i] = tg_variable(tg_zeros(TG_FLOAT32, TG_DIMS(2 - i)));
    sgd = tg_sgd(w, 2, 1);
}

static tg_status apply(tg_tensor *first, tg_tensor *second)
{
    return tg_apply_gradients(sgd, (tg_tensor *[]){first, second}, 2);
}

/* Begins a tape, and gives a loss with these gradients. */
static tg_tensor *loss_with(tg_tensor *first, tg_tensor *second)
{
    tg_tape_begin();
    tg_tensor *loss = total(tg_mul(w[0], first));
    return second == TG_NO_TENSOR ? loss : tg_add(loss, total(tg_mul(w[1], second)));
}

#define ASSERT_WEIGHTS(...) ASSERT_NEAR(tg_concat(w, 2, 0), __VA_ARGS__)

/* ---- Gradients ---- */

START_TEST(a_step_ends_the_tape_and_spares_clones)
{
    set_up();
    tg_tensor *clone = tg_clone(w[0]), *loss = loss_with(TG_VECTOR(1, 2), TG_VECTOR(3));
    const void *unshared = tg_data(w[1]);
    size_t tensors = tg_live_tensors();
    ASSERT_OK(tg_minimize(sgd, loss));
    ck_assert_uint_eq(tg_live_tensors(), tensors);
    ck_assert_ptr_eq(tg_data(w[1]), unshared);
    ASSERT_NO_TAPE();
    ASSERT_WEIGHTS(-1, -2, -3);
    ASSERT_EXACTLY(clone, 0, 0);
    free_with_variables(sgd);
}
END_TEST

static tg_tensor *shifted_squares(tg_tensor *const *xs, void *shift)
{
    return total(tg_square(tg_shift(tg_concat(xs, 2, 0), *(double *)shift)));
}

START_TEST(any_optimizer_can_step_on_a_function)
{
    set_up();
    double loss = 0;
    ASSERT_OK(tg_minimize_function(sgd, shifted_squares, &(double){2}, &loss));
    ck_assert_double_eq(loss, 12);
    ASSERT_WEIGHTS(-4, -4, -4);
    ASSERT_FAILS_WITH(tg_minimize_function(sgd, NULL, NULL, NULL), TG_ERROR_ARGUMENT, "'f'");
    free_with_variables(sgd);
}
END_TEST

START_TEST(a_variable_can_be_another_ones_gradient)
{
    tg_tensor *pair[] = {tg_variable(TG_VECTOR(1)), tg_variable(TG_VECTOR(10))};
    sgd = tg_sgd(pair, 2, 1);
    ASSERT_OK(apply(pair[1], pair[0]));
    ASSERT_EXACTLY(tg_concat(pair, 2, 0), -9, 9);
    free_with_variables(sgd);
}
END_TEST

START_TEST(scalars_and_empty_variables_step)
{
    tg_tensor *odd[] = {tg_variable(tg_scalar(1)), tg_variable(tg_zeros(TG_FLOAT16, TG_DIMS(0, 3)))};
    tg_optimizer *adam = tg_adam(odd, 2, 0.25);
    ASSERT_OK(tg_optimizer_set_clip_norm(adam, 1));
    ASSERT_OK(tg_apply_gradients(adam, (tg_tensor *[]){tg_scalar(5), odd[1]}, 2));
    ASSERT_NEAR(odd[0], 0.75);
    free_with_variables(adam);
}
END_TEST

/* The game min over g, max over d, of d g, with both gradients from one forward pass. */
START_TEST(two_optimizers_share_a_tape)
{
    tg_tensor *g = tg_variable(TG_VECTOR(2)), *d = tg_variable(TG_VECTOR(3)), *gradient = NULL;
    tg_optimizer *generator = tg_sgd(&g, 1, 0.5), *discriminator = tg_sgd(&d, 1, 0.5);
    tg_tape_begin();
    tg_tensor *score = total(tg_mul(d, g));
    ASSERT_OK(tg_gradients(tg_neg(score), TG_NO_TENSOR, &d, 1, &gradient));
    ASSERT_OK(tg_apply_gradients(discriminator, &gradient, 1));
    ASSERT_OK(tg_minimize(generator, score));
    ASSERT_EXACTLY(d, 3 + 0.5 * 2);
    ASSERT_EXACTLY(g, 2 - 0.5 * 3);
    free_with_variables(generator);
    free_with_variables(discriminator);
}
END_TEST

/* ---- Micro-batches ---- */

START_TEST(weighted_gradients_add_up)
{
    set_up();
    for (int round = 1; round <= 2; round++) {
        ASSERT_OK(tg_accumulate(sgd, loss_with(TG_VECTOR(4, 8), TG_NO_TENSOR), 0.25));
        ASSERT_OK(tg_accumulate(sgd, loss_with(TG_VECTOR(4, -4), TG_VECTOR(8)), 0.75));
        ASSERT_OK(tg_accumulate(sgd, loss_with(TG_VECTOR(1, 0), TG_NO_TENSOR), 1));
        ASSERT_NO_TAPE();
        ASSERT_OK(tg_apply_accumulated(sgd));
        ASSERT_WEIGHTS(-5 * round, round, -6 * round);
    }
    ck_assert_int_eq(tg_optimizer_steps(sgd), 2);
    free_with_variables(sgd);
}
END_TEST

START_TEST(half_gradients_add_up_in_float32)
{
    tg_tensor *half = tg_variable(LIST_OF(TG_BFLOAT16, 0)), *sum = NULL;
    sgd = tg_sgd(&half, 1, 1);
    for (int i = 0; i < 301; i++) {
        tg_tape_begin();
        ASSERT_OK(tg_accumulate(sgd, total(half), 1));
    }
    ASSERT_OK(tg_take_accumulated(sgd, &sum, 1));
    ASSERT_COPY(sum, TG_VECTOR(301));
    free_with_variables(sgd);
}
END_TEST

START_TEST(sums_are_never_left_out)
{
    set_up();
    tg_tensor *sums[2];
    ASSERT_FAILS_WITH(tg_apply_accumulated(sgd), TG_ERROR_ARGUMENT, "call tg_accumulate first");
    ASSERT_FAILS_WITH(tg_take_accumulated(sgd, sums, 2), TG_ERROR_ARGUMENT, "holds no gradients");
    ck_assert_ptr_null(sums[1]);

    ASSERT_OK(tg_accumulate(sgd, loss_with(TG_VECTOR(1, 2), TG_NO_TENSOR), 1));
    ASSERT_FAILS_WITH(tg_accumulate(sgd, loss_with(w[0], w[1]), NAN), TG_ERROR_ARGUMENT, "'weight'");
    ASSERT_FAILS_WITH(tg_minimize(sgd, loss_with(w[0], w[1])), TG_ERROR_ARGUMENT,
                      "holds accumulated gradients");
    ASSERT_FAILS_WITH(apply(w[0], w[1]), TG_ERROR_ARGUMENT, "holds accumulated gradients");
    ASSERT_FAILS_WITH(tg_apply_accumulated(sgd), TG_ERROR_GRADIENT, "variable number 1");
    ASSERT_OK(tg_take_accumulated(sgd, sums, 2));
    ASSERT_EXACTLY(sums[0], 1, 2);
    ck_assert_ptr_eq(sums[1], TG_NO_TENSOR);

    ASSERT_OK(tg_accumulate(sgd, loss_with(TG_VECTOR(1, 2), TG_NO_TENSOR), 1));
    ASSERT_OK(tg_discard_accumulated(sgd));
    ASSERT_OK(apply(TG_VECTOR(1, 1), TG_VECTOR(1)));
    ASSERT_WEIGHTS(-1, -1, -1);
    ASSERT_OK(tg_accumulate(sgd, loss_with(w[0], w[1]), 1));
    free_with_variables(sgd);
}
END_TEST

/* ---- Guards ---- */

static const struct clipping {
    double norm, value, factor, expected[3]; /* of the gradients factor (3, -4, 12), whose norm is 13 factor */
    const char *why;
} clippings[] = {
    {1.3, INFINITY, 1, {-0.3, 0.4, -1.2}, "the norm spans the variables"},
    {13.5, INFINITY, 1, {-3, 4, -12}, "a short gradient is not stretched"},
    {1.3, INFINITY, 1e30, {-0.3, 0.4, -1.2}, "the squares overflow float32"},
    {INFINITY, 3.5, 1, {-3, 3.5, -3.5}, "elements are clamped on both sides"},
    {1.3, 1, 1, {-0.3, 0.4, -1}, "scaling comes first"},
    {INFINITY, 1, NAN, {NAN, NAN, NAN}, "clamping does not hide a NaN"},
    {1, INFINITY, 0, {0, 0, 0}, "the norm is zero"},
};

START_TEST(gradients_are_clipped)
{
    const struct clipping *row = &clippings[_i];
    set_up();
    ASSERT_OK(tg_optimizer_set_clip_norm(sgd, row->norm));
    ASSERT_OK(tg_optimizer_set_clip_value(sgd, row->value));
    ASSERT_OK(apply(tg_scale(TG_VECTOR(3, -4), row->factor), tg_scale(TG_VECTOR(12), row->factor)));
    ASSERT_FOR(wrong_values(tg_concat(w, 2, 0), row->expected, 3, 1e-6, 0), "%s", row->why);
    free_with_variables(sgd);
}
END_TEST

START_TEST(a_long_gradient_is_clipped_before_weight_decay)
{
    tg_tensor *ones = tg_ones(TG_FLOAT64, TG_DIMS(35, 35)), *x = tg_variable(ones);
    sgd = tg_sgd_with(&x, 1, 1, 0, 0, 0.5, false);
    ASSERT_OK(tg_optimizer_set_clip_norm(sgd, 7));
    ASSERT_OK(tg_apply_gradients(sgd, &ones, 1));
    ASSERT_NOTHING_WRONG(wrong_tensor(x, tg_scale(ones, 1 - 7.0 / 35 - 0.5), 1e-14, 0));
    free_with_variables(sgd);
}
END_TEST

/* Adam's first step has the length of the rate only if its bias is corrected as a first step's. */
START_TEST(a_skipped_variable_keeps_its_own_step_count)
{
    set_up();
    tg_optimizer *adam = tg_adam(w, 2, 1);
    ASSERT_FAILS_WITH(tg_minimize(adam, loss_with(TG_VECTOR(1, 1), TG_NO_TENSOR)), TG_ERROR_GRADIENT,
                      "tg_minimize: the loss does not depend on variable number 1, of shape [1]");
    ASSERT_OK(tg_optimizer_set_skip_unconnected(adam, true));
    ASSERT_OK(tg_optimizer_set_require_finite(adam, true));
    ASSERT_OK(tg_minimize(adam, loss_with(TG_VECTOR(1, 1), TG_NO_TENSOR)));
    ASSERT_WEIGHTS(-1, -1, 0);
    ASSERT_OK(tg_minimize(adam, loss_with(TG_VECTOR(1, 1), TG_VECTOR(1))));
    ASSERT_WEIGHTS(-2, -2, -1);
    tg_optimizer_free(adam);
    free_with_variables(sgd);
}
END_TEST

START_TEST(a_non_finite_gradient_can_refuse_the_step)
{
    set_up();
    ASSERT_OK(tg_optimizer_set_require_finite(sgd, true));
    ASSERT_FAILS_WITH(tg_minimize(sgd, loss_with(TG_VECTOR(1, 1), TG_VECTOR(NAN))), TG_ERROR_NUMERIC,
                      "the gradient of variable number 1, of shape [1], holds a NaN");
    ASSERT_FAILS_WITH(apply(TG_VECTOR(1, -INFINITY), TG_VECTOR(1)), TG_ERROR_NUMERIC, "an infinity");
    ck_assert_int_eq(tg_optimizer_steps(sgd), 0);

    ASSERT_OK(tg_accumulate(sgd, loss_with(TG_VECTOR(1, 2), TG_VECTOR(3)), 1));
    ASSERT_FAILS_WITH(tg_accumulate(sgd, loss_with(TG_VECTOR(1, 1), TG_VECTOR(NAN)), 1), TG_ERROR_NUMERIC,
                      "a NaN");
    ASSERT_OK(tg_apply_accumulated(sgd));
    ASSERT_WEIGHTS(-1, -2, -3);
    free_with_variables(sgd);
}
END_TEST

/* ---- The learning rate ---- */

static const struct schedule {
    int64_t warmup, cosine_steps, decay_steps;
    double final_factor, decay_factor, rates[7]; /* from a base of 8 */
} schedules[] = {
    {.warmup = 4, .rates = {2, 4, 6, 8, 8, 8, 8}},
    {.cosine_steps = 3, .rates = {8, 6, 2, 0, 0, 0, 0}},
    {.warmup = 2, .cosine_steps = 3, .final_factor = 0.5, .rates = {4, 8, 8, 7, 5, 4, 4}},
    {.decay_steps = 3, .decay_factor = 0.5, .rates = {8, 8, 8, 4, 4, 4, 2}},
    {1, 3, 2, 0.5, 0.25, {8, 8, 7, 1.25, 1, 0.25, 0.25}},
};

START_TEST(the_rate_follows_its_schedule)
{
    const struct schedule *row = &schedules[_i];
    set_up();
    ASSERT_OK(tg_optimizer_set_learning_rate(sgd, 8));
    ASSERT_OK(tg_optimizer_set_warmup(sgd, row->warmup));
    ASSERT_OK(tg_optimizer_set_cosine_decay(sgd, row->cosine_steps, row->final_factor));
    ASSERT_OK(tg_optimizer_set_step_decay(sgd, row->decay_steps, row->decay_factor));
    double travelled = 0;
    for (int step = 0; step < COUNT(row->rates); step++) {
        ck_assert_double_eq_tol(tg_optimizer_learning_rate(sgd), row->rates[step], 1e-14);
        ASSERT_OK(apply(TG_VECTOR(0, 0), TG_VECTOR(-1)));
        travelled += row->rates[step];
        ASSERT_NEAR(w[1], travelled);
    }
    free_with_variables(sgd);
}
END_TEST

/* ---- Misuse ---- */

#define ASSERT_REFUSED(call, text) ASSERT_FAILS_WITH(call, TG_ERROR_ARGUMENT, text)

START_TEST(a_bad_step_ends_the_tape_and_changes_nothing)
{
    set_up();
    ASSERT_FAILS_WITH(tg_minimize(sgd, total(w[0])), TG_ERROR_GRADIENT, "tg_minimize");
    tg_tape_begin();
    ASSERT_FAILS_WITH(tg_minimize(sgd, w[0]), TG_ERROR_SHAPE, "'loss' must be a scalar, but has shape [2]");
    tg_tape_begin();
    ASSERT_FAILS_WITH(tg_minimize(sgd, LIST_OF(TG_COMPLEX64, 1, 0)), TG_ERROR_DTYPE, "'loss'");
    tg_tape_begin();
    ASSERT_FAILS_WITH(tg_minimize(sgd, tg_reshape(w[0], TG_DIMS(5))), TG_ERROR_SHAPE, "reshape");
    ASSERT_REFUSED(tg_minimize(tg_adam(w, 0, 1), loss_with(w[0], w[1])), "tg_adam: 'count'");
    ASSERT_NO_TAPE();

    ASSERT_REFUSED(tg_apply_gradients(sgd, w, 1), "'count' must be 2");
    ASSERT_REFUSED(tg_apply_gradients(sgd, NULL, 2), "'gradients'");
    ASSERT_REFUSED(apply(TG_VECTOR(1, 1), NULL), "'gradients'");
    ASSERT_FAILS_WITH(apply(TG_VECTOR(1, 1), w[0]), TG_ERROR_SHAPE,
                      "number 1 of 'gradients' must be float32[1], as its variable is, but got float32[2]");
    ASSERT_FAILS_WITH(apply(TG_VECTOR(1, 1), LIST_OF(TG_FLOAT64, 1)), TG_ERROR_DTYPE, "float64[1]");
    ASSERT_WEIGHTS(0, 0, 0);

    tg_dispose(w[1]);
    ASSERT_REFUSED(tg_minimize(sgd, loss_with(w[0], TG_NO_TENSOR)),
                   "variable number 1 of the optimizer was disposed");
    ASSERT_NO_TAPE();
    free_with_variables(sgd);
}
END_TEST

START_TEST(bad_controls_are_named)
{
    set_up();
    ASSERT_REFUSED(tg_optimizer_set_clip_norm(sgd, 0), "'limit' must be above 0, or INFINITY for none");
    ASSERT_REFUSED(tg_optimizer_set_clip_value(sgd, NAN), "tg_optimizer_set_clip_value: 'limit'");
    ASSERT_REFUSED(tg_optimizer_set_learning_rate(sgd, INFINITY), "'learning_rate'");
    ASSERT_REFUSED(tg_optimizer_set_warmup(sgd, -1), "'steps'");
    ASSERT_REFUSED(tg_optimizer_set_cosine_decay(sgd, 10, 2), "'final_factor'");
    ASSERT_REFUSED(tg_optimizer_set_step_decay(sgd, 10, -1), "'factor'");
    ASSERT_NULL_WITH(tg_optimizer_variables(sgd, NULL), TG_ERROR_ARGUMENT, "'count'");
    ck_assert_double_eq(tg_optimizer_learning_rate(sgd), 1);
    free_with_variables(sgd);

    ASSERT_REFUSED(tg_optimizer_set_skip_unconnected(NULL, true), "'optimizer'");
    ASSERT_REFUSED(tg_optimizer_set_require_finite(NULL, true), "'optimizer'");
    ASSERT_REFUSED(tg_discard_accumulated(NULL), "'optimizer'");
    ASSERT_REFUSED(tg_minimize_function(NULL, shifted_squares, NULL, NULL), "'optimizer'");
    ck_assert_double_nan(tg_optimizer_learning_rate(NULL));
    ck_assert_int_eq(tg_optimizer_steps(NULL), -1);
    ASSERT_ERROR(TG_ERROR_ARGUMENT, "'optimizer' passed to 'tg_optimizer_learning_rate'");
    tg_optimizer_free(NULL);
}
END_TEST

static tg_tensor *free_optimizer_meanwhile(tg_tensor *const *w, void *optimizer)
{
    tg_optimizer_free(optimizer);
    return total(tg_square(w[0]));
}

START_TEST(a_step_outlives_a_callback_that_frees_its_optimizer)
{
    tg_tensor *w = tg_variable(TG_VECTOR(1, 2));
    tg_optimizer *optimizer = _i ? tg_lbfgs(&w, 1, 1) : tg_sgd_with(&w, 1, 0.5, 0.9, 0, 0, false);
    ASSERT_OK(tg_minimize_function(optimizer, free_optimizer_meanwhile, optimizer, NULL));
    ASSERT_CLOSE(w, 0, 1e-6, 0, 0);
    ck_assert_int_eq(tg_optimizer_steps(optimizer), -1);
    ASSERT_ERROR(TG_ERROR_ARGUMENT, "it is freed");
    tg_dispose(w);
}
END_TEST

START_TEST(accumulations_are_counted_until_they_are_applied)
{
    tg_tensor *w = tg_variable(TG_VECTOR(1));
    tg_optimizer *sgd = tg_sgd(&w, 1, 1);
    for (int i = 1; i <= 3; i++) {
        tg_tape_begin();
        ASSERT_OK(tg_accumulate(sgd, total(w), 1));
        ck_assert_int_eq(tg_optimizer_accumulations(sgd), i);
    }
    ASSERT_OK(tg_apply_accumulated(sgd));
    ck_assert_int_eq(tg_optimizer_accumulations(sgd), 0);
    free_with_variables(sgd);
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, a_step_ends_the_tape_and_spares_clones);
    tcase_add_test(cases, any_optimizer_can_step_on_a_function);
    tcase_add_test(cases, a_variable_can_be_another_ones_gradient);
    tcase_add_test(cases, scalars_and_empty_variables_step);
    tcase_add_test(cases, two_optimizers_share_a_tape);
    tcase_add_test(cases, weighted_gradients_add_up);
    tcase_add_test(cases, half_gradients_add_up_in_float32);
    tcase_add_test(cases, sums_are_never_left_out);
    ADD_FOR_ROWS(gradients_are_clipped, clippings);
    tcase_add_test(cases, a_long_gradient_is_clipped_before_weight_decay);
    tcase_add_test(cases, a_skipped_variable_keeps_its_own_step_count);
    tcase_add_test(cases, a_non_finite_gradient_can_refuse_the_step);
    ADD_FOR_ROWS(the_rate_follows_its_schedule, schedules);
    tcase_add_test(cases, a_bad_step_ends_the_tape_and_changes_nothing);
    tcase_add_test(cases, bad_controls_are_named);
    tcase_add_loop_test(cases, a_step_outlives_a_callback_that_frees_its_optimizer, 0, 2);
    tcase_add_test(cases, accumulations_are_counted_until_they_are_applied);
}
