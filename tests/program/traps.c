/* The ways in which a compiled step could give another answer than its function does. */
#include <math.h>

#include "tests/program/running.h"

static int calls;
static double number;
static tg_tensor *w;
static tg_optimizer *optimizer;
static tg_generator *generator;
static tg_program *program;

static bool checks = true;

static void start(tg_step_function *f, int input_count)
{
    w = tg_variable(TG_VECTOR(1, 2));
    optimizer = tg_sgd(&w, 1, 0.5);
    generator = tg_generator_new(7);
    program = tg_compile(f, NULL, input_count, 1);
    ASSERT_OK(tg_program_set_checking(program, checks));
}

/* Without checking, f is called once for each plan. */
static void assert_plans(int count) { ck_assert(checks ? calls >= count : calls == count); }

static void finish(void)
{
    tg_program_free(program);
    tg_generator_free(generator);
    tg_optimizer_free(optimizer);
    tg_dispose(w);
}

/* The gradient of the loss is x. */
static tg_tensor *descend(tg_tensor *x)
{
    tg_tape_begin();
    tg_tensor *loss = tg_sum(tg_mul(w, x), TG_ALL_AXES);
    return tg_minimize(optimizer, loss) ? NULL : loss;
}

STEP(training, descend(*x))
STEP(weighted, tg_mul(w, *x))
STEP(squared, tg_square(*x))

START_TEST(the_first_run_is_one_step_and_later_ones_replay)
{
    checks = _i;
    start(training, 1);
    ck_assert_int_eq(calls, 0);
    ASSERT_EXACTLY(run_on(program, TG_VECTOR(2, 4)), 10);
    ASSERT_EXACTLY(w, 0, 0);
    ASSERT_EXACTLY(run_on(program, TG_VECTOR(-2, 2)), 0);
    ASSERT_EXACTLY(run_on(program, TG_VECTOR(4, 2)), 2);
    ASSERT_EXACTLY(w, -1, -2);
    assert_plans(1);
    finish();
}
END_TEST

START_TEST(each_shape_and_dtype_has_a_plan)
{
    checks = _i;
    start(squared, 1);
    for (int round = 0; round < 2; round++)
        for (int n = 1; n <= 8; n++)
            ASSERT_COPY(run_on(program, tg_fill(TG_FLOAT32, TG_DIMS(n), n + round)),
                        tg_fill(TG_FLOAT32, TG_DIMS(n), pow(n + round, 2)));
    assert_plans(8);
    ASSERT_COPY(run_on(program, LIST_OF(TG_FLOAT64, 3)), LIST_OF(TG_FLOAT64, 9));
    ASSERT_EXACTLY(run_on(program, TG_VECTOR(1, 2)), 1, 4);
    assert_plans(9);
    ASSERT_EXACTLY(run_on(program, TG_VECTOR(5)), 25);
    assert_plans(9);
    finish();
}
END_TEST

START_TEST(a_tensor_from_outside_is_read_as_it_is_now)
{
    checks = _i;
    start(weighted, 1);
    tg_tensor *x = TG_VECTOR(10, 100);
    ASSERT_EXACTLY(run_on(program, x), 10, 200);
    ASSERT_OK(tg_assign(w, TG_VECTOR(3, 4)));
    ASSERT_EXACTLY(run_on(program, x), 30, 400);
    tg_tensor *sharer = tg_clone(w); /* so that the next write moves w's elements */
    *(float *)tg_mutable_data(w) = 5;
    ASSERT_EXACTLY(run_on(program, x), 50, 400);
    ASSERT_EXACTLY(sharer, 3, 4);
    assert_plans(1);
    tg_dispose(w);
    ASSERT_NULL_WITH(run_on(program, x), TG_ERROR_ARGUMENT,
                     checks ? "'a' passed to 'mul'"
                            : "tg_run: a tensor that 'f' reaches from outside, float32[2], has been disposed");
    finish();
}
END_TEST

STEP(by_doubled_weights, tg_mul(tg_add(w, w), *x))

START_TEST(what_is_made_of_weights_alone_follows_them_even_in_wrapped_memory)
{
    checks = _i;
    float memory[] = {1, 2};
    start(by_doubled_weights, 1);
    tg_tensor *x = TG_VECTOR(1, 10), *variable = w;
    for (int i = 1; i < 4; i++) {
        ASSERT_OK(tg_assign(w, TG_VECTOR(i, 1)));
        ASSERT_EXACTLY(run_on(program, x), 2 * i, 20);
        ASSERT_EXACTLY(run_on(program, x), 2 * i, 20);
    }
    tg_program *other = tg_compile(by_doubled_weights, NULL, 1, 1);
    w = tg_wrap(TG_FLOAT32, TG_DIMS(2), memory, NULL, NULL);
    for (int i = 1; i < 4; i++) {
        memory[0] = (float)i;
        ASSERT_EXACTLY(run_on(other, x), 2 * i, 40);
    }
    tg_program_free(other);
    w = variable;
    finish();
}
END_TEST

START_TEST(rate_schedule_clipping_and_guards_are_live)
{
    checks = _i;
    start(training, 1);
    tg_tensor *x = TG_VECTOR(6, 8);
    run_on(program, TG_VECTOR(2, 4));
    ASSERT_OK(tg_optimizer_set_learning_rate(optimizer, 1));
    run_on(program, x);
    ASSERT_EXACTLY(w, -6, -8);
    ASSERT_OK(tg_optimizer_set_clip_norm(optimizer, 5));
    run_on(program, x);
    ASSERT_NEAR(w, -9, -12);
    ASSERT_OK(tg_optimizer_set_step_decay(optimizer, 3, 0.5));
    run_on(program, x);
    ASSERT_NEAR(w, -10.5, -14);
    ASSERT_OK(tg_optimizer_set_require_finite(optimizer, true));
    ASSERT_NULL_WITH(run_on(program, TG_VECTOR(NAN, 1)), TG_ERROR_NUMERIC,
                     "tg_minimize: the gradient of variable number 0");
    ASSERT_NEAR(w, -10.5, -14);
    ck_assert_int_eq(tg_optimizer_steps(optimizer), 4);
    assert_plans(1);
    tg_optimizer_free(optimizer);
    ck_assert_ptr_null(run_on(program, x));
    ASSERT_ERROR(TG_ERROR_ARGUMENT, "it is freed");
    finish();
}
END_TEST

static tg_optimizer *second_optimizer;
static int way;

/* The ways differ only in what surrounds tg_minimize. */
static tg_tensor *descend_in_some_way(tg_tensor *x)
{
    if (way == 2 || way == 3) tg_tape_begin();
    if (way == 3) tg_tape_pause();
    tg_tape_begin();
    tg_tensor *loss = tg_sum(tg_mul(w, x), TG_ALL_AXES);
    if (way == 4) tg_tape_end();
    if (tg_minimize(way == 1 ? second_optimizer : optimizer, way == 5 ? x : loss)) return NULL;
    if (way == 3) tg_tape_resume();
    tg_tensor *after = tg_add(w, x);
    if (way == 2 || way == 3) tg_tape_end();
    return after;
}

STEP(training_in_some_way, descend_in_some_way(*x))

START_TEST(a_step_is_followed_only_with_its_own_optimizer_and_tape)
{
    checks = true;
    start(training_in_some_way, 1);
    second_optimizer = tg_sgd(&w, 1, 2);
    double first = 1, second = 2;
    for (int run = 0; run < 60; run++) {
        way = (int)draw_below(6);
        tg_tensor *y = run_on(program, TG_VECTOR(2, 4));
        if (way == 4) ASSERT_NULL_WITH(y, TG_ERROR_GRADIENT, "tg_minimize: no tape is open");
        if (way == 5) ASSERT_NULL_WITH(y, TG_ERROR_SHAPE, "'loss' must be a scalar");
        if (way < 4) first -= way == 1 ? 4 : 1, second -= way == 1 ? 8 : 2;
        if (way < 4) ASSERT_EXACTLY(y, first + 2, second + 4);
        ASSERT_EXACTLY(w, first, second);
    }
    tg_optimizer_free(second_optimizer);
    finish();
}
END_TEST

STEP(training_on_a_multiple, descend(number > 0 ? tg_add(*x, *x) : *x))

START_TEST(no_plan_for_an_earlier_branch_serves_once_checking_is_off)
{
    checks = true;
    start(training_on_a_multiple, 1);
    tg_optimizer_free(optimizer);
    optimizer = tg_adam(&w, 1, 0.1);
    for (int run = 0; run < 5; run++) {
        number = run > 0;
        ASSERT_OK(tg_optimizer_set_lazy(optimizer, run % 2 == 0));
        ASSERT_OK(tg_program_set_checking(program, run < 2));
        ASSERT_OK(tg_assign(w, TG_VECTOR(1, 2)));
        ASSERT_EXACTLY(run_on(program, TG_VECTOR(2, 4)), run > 0 ? 20 : 10);
    }
    finish();
}
END_TEST

STEP(sum_of_a_multiple, tg_sum(number > 0 ? tg_add(*x, *x) : *x, TG_ALL_AXES))

START_TEST(nor_does_one_for_another_shape)
{
    checks = true;
    start(sum_of_a_multiple, 1);
    for (int run = 0; run < 7; run++) {
        number = run > 1;
        ASSERT_OK(tg_program_set_checking(program, run < 3));
        ASSERT_EXACTLY(run_on(program, tg_ones(TG_FLOAT32, TG_DIMS(2 + run % 2))),
                       (1 + number) * (2 + run % 2));
    }
    ck_assert_int_eq(calls, 5);
    finish();
}
END_TEST

static tg_tensor *accumulated_twice(tg_tensor *x)
{
    for (int i = 1; i <= 2; i++) {
        tg_tape_begin();
        tg_accumulate(optimizer, tg_sum(tg_mul(w, x), TG_ALL_AXES), i);
    }
    return tg_apply_accumulated(optimizer) ? NULL : w;
}

STEP(accumulating, accumulated_twice(*x))

START_TEST(accumulation_is_replayed)
{
    checks = _i;
    start(accumulating, 1);
    ASSERT_EXACTLY(run_on(program, TG_VECTOR(2, 0)), -2, 2);
    ASSERT_EXACTLY(run_on(program, TG_VECTOR(0, 2)), -2, -1);
    assert_plans(1);
    finish();
}
END_TEST

static tg_tensor *look_up_and_descend(tg_tensor *rows)
{
    tg_tape_begin();
    return tg_minimize(optimizer, tg_sum(tg_gather(w, rows, 0), TG_ALL_AXES)) ? NULL : w;
}

STEP(embedding, look_up_and_descend(*x))

START_TEST(laziness_is_live_and_a_bad_index_is_the_error_that_f_gives)
{
    checks = _i;
    start(embedding, 1);
    tg_optimizer_free(optimizer);
    optimizer = tg_sgd_with(&w, 1, 1, 0.5, 0, 0, false);
    ASSERT_EXACTLY(run_on(program, LIST_OF(TG_INT32, 0)), 0, 2);
    ASSERT_EXACTLY(run_on(program, LIST_OF(TG_INT32, 1)), -0.5, 1);
    ASSERT_OK(tg_optimizer_set_lazy(optimizer, true));
    ASSERT_EXACTLY(run_on(program, LIST_OF(TG_INT32, 1)), -0.5, -0.5);
    ASSERT_EXACTLY(run_on(program, LIST_OF(TG_INT32, 0)), -1.75, -0.5);

    char message[256];
    ck_assert_ptr_null(tg_gather(w, LIST_OF(TG_INT32, 2), 0));
    snprintf(message, sizeof message, "%s", tg_error_message());
    tg_status status = tg_error();
    tg_error_clear();
    ASSERT_NULL_WITH(run_on(program, LIST_OF(TG_INT32, 2)), status, message);
    ASSERT_EXACTLY(w, -1.75, -0.5);
    assert_plans(2);
    finish();
}
END_TEST

STEP(unused_factorization, tg_cholesky(*x) ? *x : NULL)

START_TEST(a_step_that_can_fail_runs_though_nothing_reads_it)
{
    checks = _i;
    start(unused_factorization, 1);
    ASSERT_EXACTLY(run_on(program, TENSOR_OF(TG_FLOAT32, TG_DIMS(1, 1), 4)), 4);
    ASSERT_NULL_WITH(run_on(program, TENSOR_OF(TG_FLOAT32, TG_DIMS(1, 1), -4)), TG_ERROR_NUMERIC, "cholesky");
    assert_plans(1);
    finish();
}
END_TEST

static tg_tensor *draw_all(tg_generator *from, tg_tensor *x)
{
    tg_dims shape = tg_shape(x);
    tg_tensor *draws[6];
    draws[0] = tg_random_uniform(from, TG_FLOAT32, shape, 0, 1);
    draws[1] = tg_random_normal(from, TG_FLOAT32, shape, 0, 1);
    draws[2] = tg_dropout(from, x, 0.5);
    draws[3] = tg_random_integers(from, TG_INT32, shape, 0, 100);
    draws[4] = tg_random_permutation(from, TG_INT32, 9);
    draws[5] = tg_random_categorical(from, x, 5);
    tg_random_uniform(from, TG_FLOAT32, shape, 0, 1); /* moves the generator, though nothing reads it */
    for (int i = 0; i < COUNT(draws); i++) draws[i] = tg_cast(tg_reshape(draws[i], TG_DIMS(-1)), TG_FLOAT32);
    return tg_concat(draws, COUNT(draws), 0);
}

STEP(drawing, draw_all(generator, *x))

START_TEST(generators_give_the_bits_of_eager_calls)
{
    checks = _i;
    start(drawing, 1);
    tg_generator *twin = tg_generator_new(7);
    for (int i = 0; i < 4; i++) {
        tg_tensor *x = drawn_tensor(TG_FLOAT32, TG_DIMS(2, 9), 1, 2);
        ASSERT_COPY(run_on(program, x), draw_all(twin, x));
    }
    assert_plans(1);
    tg_generator_free(twin);
    finish();
}
END_TEST

static tg_status fibonacci(tg_tensor *const *x, tg_tensor **y, void *context)
{
    (void)context;
    y[0] = x[1];
    y[1] = y[2] = tg_add(x[0], x[1]);
    y[3] = TG_NO_TENSOR;
    return tg_error();
}

START_TEST(outputs_are_new_and_can_be_fed_back)
{
    program = tg_compile(fibonacci, NULL, 2, 4);
    tg_tensor *state[4] = {TG_VECTOR(1)}, *history[6];
    state[1] = state[0];
    for (int i = 0; i < COUNT(history); i++) {
        ASSERT_OK(tg_run(program, state, state));
        ck_assert_ptr_eq(state[3], TG_NO_TENSOR);
        history[i] = state[2];
        *(float *)tg_mutable_data(state[2]) += 0.5F;
    }
    ASSERT_EXACTLY(tg_concat(history, COUNT(history), 0), 2.5, 3.5, 5.5, 8.5, 13.5, 21.5);
    tg_program_free(program);
}
END_TEST

static tg_tensor *swap_with_weights(tg_tensor *x)
{
    tg_tensor *old = tg_reshape(w, TG_DIMS(1, 2));
    tg_assign(w, x);
    tg_activate_in_place(w, "relu", NULL, 0);
    return tg_concat((tg_tensor *[]){old, tg_reshape(w, TG_DIMS(1, 2))}, 2, 0);
}

STEP(swapping, swap_with_weights(*x))

START_TEST(old_values_outlive_assignments_and_ops_in_place)
{
    checks = _i;
    start(swapping, 1);
    ASSERT_EXACTLY(run_on(program, TG_VECTOR(3, -4)), 1, 2, 3, 0);
    ASSERT_EXACTLY(run_on(program, TG_VECTOR(-5, 6)), 3, 0, 0, 6);
    ASSERT_EXACTLY(run_on(program, w), 0, 6, 0, 6);
    ASSERT_EXACTLY(w, 0, 6);
    finish();
}
END_TEST

STEP(times_scalar, tg_mul(LIST_OF(TG_FLOAT64, 1), *x))

START_TEST(a_scalar_input_keeps_all_of_its_digits)
{
    checks = _i;
    start(times_scalar, 1);
    for (int i = 1; i < 4; i++) ASSERT_EXACTLY(run_on(program, tg_scalar(0.1 * i)), 0.1 * i);
    assert_plans(1);
    finish();
}
END_TEST

/* ---- Refusals ---- */

static tg_tensor *loss_of_weights(tg_tensor *const *xs, void *context)
{
    (void)context;
    return tg_sum(tg_square(*xs), TG_ALL_AXES);
}

static tg_optimizer *lbfgs;
static tg_batcher *batcher;

static const char *const refusals[] = {
    "tg_item: a compiled function cannot read",
    "tg_data",
    "tg_read_floats",
    "tg_print",
    "tg_accuracy",
    "tg_mutable_data",
    "tg_minimize_function: a compiled function cannot read",
    "L-BFGS: a compiled function cannot replay this call; move it out of the function",
    "tg_batcher_next",
    "tg_keep",
    "tg_variable",
    "tg_optimizer_set_learning_rate",
    "tg_optimizer_steps",
    "tg_generator_set_state",
    "tg_wrap",
    "disposed or overwrote input 0",
    "disposed or overwrote input 0",
    "disposed a tensor from outside"};

/* Ignores the error, as a function that only prints would. */
static tg_status misbehaving(tg_tensor *const *x, tg_tensor **y, void *context)
{
    tg_tensor *sum = *y = tg_sum(tg_mul(*x, w), TG_ALL_AXES);
    float element = 0;
    switch (*(int *)context) {
    case 0: tg_item(sum); break;
    case 1: tg_data(w); break;
    case 2: tg_read_floats(sum, &element, 1); break;
    case 3: tg_print(*x); break;
    case 4: tg_accuracy(tg_reshape(*x, TG_DIMS(1, 2)), LIST_OF(TG_INT32, 0)); break;
    case 5: tg_mutable_data(sum); break;
    case 6: tg_minimize_function(optimizer, loss_of_weights, NULL, &number); break;
    case 7: tg_minimize_function(lbfgs, loss_of_weights, NULL, NULL); break;
    case 8: tg_batcher_next(batcher, &sum, 1); break;
    case 9: tg_keep(sum); break;
    case 10: tg_variable(sum); break;
    case 11: tg_optimizer_set_learning_rate(optimizer, 1); break;
    case 12: tg_optimizer_steps(optimizer); break;
    case 13: tg_generator_set_state(generator, 1); break;
    case 14: tg_wrap(TG_FLOAT32, TG_NO_DIMS, &element, NULL, NULL); break;
    case 15: tg_dispose(*x); return TG_OK;
    case 16: tg_activate_in_place(*x, "relu", NULL, 0); return TG_OK;
    default: tg_dispose(w); return TG_OK;
    }
    tg_assign(w, *x);
    tg_error_clear();
    return TG_OK;
}

START_TEST(what_cannot_be_replayed_is_refused_by_name_and_changes_nothing_more)
{
    start(squared, 1);
    tg_program *bad = tg_compile(misbehaving, &_i, 1, 1);
    tg_tensor *x = TG_VECTOR(-3, 4);
    lbfgs = tg_lbfgs(&w, 1, 1);
    batcher = tg_batcher_in_order(&x, 1, 1);
    ASSERT_NULL_WITH(run_on(bad, x), TG_ERROR_ARGUMENT, refusals[_i]);
    if (_i < COUNT(refusals) - 1) ASSERT_EXACTLY(w, 1, 2);
    ASSERT_EXACTLY(x, -3, 4);
    tg_batcher_free(batcher);
    tg_optimizer_free(lbfgs);
    tg_program_free(bad);
    finish();
}
END_TEST

STEP(reading_constants,
     tg_scale(*x, tg_item(tg_sum(tg_range(TG_FLOAT32, 0, (double)tg_size(*x) + 1, 1), TG_ALL_AXES))))

START_TEST(shapes_and_constants_may_be_read)
{
    checks = _i;
    start(reading_constants, 1);
    ASSERT_EXACTLY(run_on(program, TG_VECTOR(1, 2)), 3, 6);
    ASSERT_EXACTLY(run_on(program, TG_VECTOR(3, 4)), 9, 12);
    finish();
}
END_TEST

/* ---- What changes between runs ---- */

static tg_tensor *others[2];

STEP(a_factor, tg_scale(*x, number))
STEP(a_scalar, tg_mul(*x, tg_scalar(number)))
STEP(a_list, tg_mul(*x, TG_VECTOR(1, number)))
STEP(a_branch, number > 0.3 ? tg_sin(*x) : tg_cos(*x))
STEP(a_length, number > 0.3 ? tg_sin(*x) : tg_sin(tg_neg(tg_sin(*x))))
STEP(a_shift, tg_roll(tg_concat((tg_tensor *[]){*x, *x}, 2, 0), (int)(4 * number), 0))
STEP(a_start, tg_slice(*x, TG_DIMS(number > 0.3), TG_DIMS(1)))
STEP(a_rate, tg_dropout(generator, tg_tile(*x, TG_DIMS(50)), number))
STEP(an_order, number > 0.3 ? tg_sub(*x, w) : tg_sub(w, *x))
STEP(a_pointer, tg_mul(*x, others[number > 0.3]))
STEP(a_slope, tg_dense_with(tg_neg(*x), tg_reshape(w, TG_DIMS(2, 1)), TG_NO_TENSOR, "elu",
                            (tg_attr[]){tg_number_attr("alpha", number)}, 1))
STEP(a_shape, tg_tile(*x, TG_DIMS((int)(4 * number))))
STEP(a_filling, tg_add(*x, tg_fill(TG_FLOAT32, TG_DIMS(300, 2), number)))
STEP(a_bound, tg_clip(*x, 0, 4 * number))

static tg_step_function *const changing[] = {a_factor, a_scalar, a_list,    a_branch, a_length,
                                             a_shift,  a_start,  a_rate,    an_order, a_pointer,
                                             a_slope,  a_shape,  a_filling, a_bound};

static tg_status with_gradient(tg_tensor *const *x, tg_tensor **y, void *f)
{
    tg_tape_begin();
    if ((*(tg_step_function **)f)(x, y, NULL)) return tg_error();
    y[1] = backward_by(tg_square(*y), *x);
    return tg_error();
}

START_TEST(a_run_follows_whatever_has_changed)
{
    static const double numbers[] = {0.5, 0.5, 0.25, 0.75, 0.5, 0, 0.9, 0.25};
    tg_step_function *f = changing[_i];
    start(f, 1);
    others[0] = TG_VECTOR(2, 3), others[1] = TG_VECTOR(5, 7);
    tg_program *both = tg_compile(with_gradient, &f, 1, 2);
    for (int i = 0; i < COUNT(numbers); i++) {
        number = numbers[i];
        tg_tensor *x = TG_VECTOR(1 + i, 2), *got[2], *expected[2];
        uint64_t position = (uint64_t)i;
        tg_generator_set_state(generator, position);
        ASSERT_OK(with_gradient(&x, expected, &f));
        tg_generator_set_state(generator, position);
        ASSERT_OK(tg_run(both, &x, got));
        for (int k = 0; k < 2; k++) ASSERT_FOR(wrong_tensor(got[k], expected[k], 1e-6, 0), "run %d", i);
        tg_generator_set_state(generator, position);
        ASSERT_FOR(wrong_tensor(run_on(program, x), *expected, 1e-6, 0), "run %d", i);
        tg_generator_set_state(generator, position);
        tg_tape_begin();
        ASSERT_FOR(wrong_tensor(backward_by(tg_square(run_on(program, x)), x), expected[1], 1e-6, 0), "run %d",
                   i);
    }
    tg_program_free(both);
    finish();
}
END_TEST

START_TEST(a_number_that_changes_at_every_step_costs_no_new_plan)
{
    start((tg_step_function *[]){a_factor, a_scalar, a_list, a_filling, a_bound}[_i], 1);
    tg_tensor *x = TG_VECTOR(1, 2);
    size_t bytes = 0;
    for (int i = 0; i < 200; i++) {
        number = 2 + i;
        tg_dispose(run_on(program, x));
        if (i == 4) bytes = tg_live_bytes();
    }
    ck_assert_uint_eq(tg_live_bytes(), bytes);
    finish();
}
END_TEST

START_TEST(without_checking_numbers_stay_as_they_were)
{
    checks = false;
    start(a_factor, 1);
    for (int i = 2; (number = i) < 5; i++) ASSERT_EXACTLY(run_on(program, TG_VECTOR(1, 2)), 2, 4);
    finish();
}
END_TEST

/* ---- Under a tape, and from within ---- */

static tg_tensor *through_program(tg_tensor *x) { return run_on(program, x); }

START_TEST(under_a_tape_a_run_is_differentiable)
{
    checks = _i;
    start(weighted, 1);
    tg_tensor *x = TG_VECTOR(3, 4);
    run_on(program, x);
    ASSERT_EXACTLY(tg_grad(through_program, x, TG_NO_TENSOR), 1, 2);
    tg_tape_begin();
    ASSERT_EXACTLY(backward_by(run_on(program, x), w), 3, 4);
    finish();
}
END_TEST

STEP(nesting, tg_neg(through_program(*x)))
STEP(recursing, tg_size(*x) > 1 ? through_program(tg_rows(*x, 1, -1)) : *x)
STEP(freeing_itself, (tg_program_free(program), *x))

START_TEST(programs_nest_recurse_and_can_be_freed_while_they_run)
{
    checks = _i;
    start(weighted, 1);
    tg_program *outer = tg_compile(nesting, NULL, 1, 1);
    ASSERT_OK(tg_program_set_checking(outer, checks));
    for (int i = 0; i < 3; i++) ASSERT_EXACTLY(run_on(outer, TG_VECTOR(i, 1)), -i, -2);
    assert_plans(2);
    tg_program_free(outer);
    tg_program_free(program);
    program = tg_compile(recursing, NULL, 1, 1);
    for (int i = 0; i < 3; i++) {
        ASSERT_EXACTLY(run_on(program, TG_VECTOR(7, 8, i)), i);
        ck_assert(*printed(program));
    }
    tg_program_free(program);
    program = tg_compile(freeing_itself, NULL, 1, 1);
    ASSERT_EXACTLY(run_on(program, TG_VECTOR(5)), 5);
    finish();
}
END_TEST

static tg_tensor *row_or_zeros(tg_tensor *index)
{
    tg_tensor *row = tg_gather(w, index, 0);
    if (row) return row;
    tg_error_clear();
    return TG_VECTOR(0);
}

STEP(recovering, row_or_zeros(*x))

START_TEST(an_index_is_checked_when_the_plan_runs)
{
    checks = _i;
    start(recovering, 1);
    ASSERT_NULL_WITH(run_on(program, LIST_OF(TG_INT32, 5)), TG_ERROR_SHAPE, "gather");
    ASSERT_EXACTLY(run_on(program, LIST_OF(TG_INT32, 1)), 2);
    finish();
}
END_TEST

static tg_status forgetful(tg_tensor *const *x, tg_tensor **y, void *context)
{
    (void)x, (void)y;
    return *(tg_status *)context;
}

START_TEST(a_function_that_gives_nothing_is_an_error)
{
    tg_status status = TG_OK;
    program = tg_compile(forgetful, &status, 0, 1);
    ASSERT_NULL_WITH(run_on(program, NULL), TG_ERROR_ARGUMENT,
                     "tg_run: 'f' must set output 0 to a tensor, but left NULL");
    status = TG_ERROR_FILE;
    ASSERT_NULL_WITH(run_on(program, NULL), TG_ERROR_FILE, "tg_run: 'f' failed");
    ASSERT_FAILS_WITH(tg_program_print(stdout, program), TG_ERROR_ARGUMENT, "has no plan yet");
    tg_program_free(program);
}
END_TEST

static tg_tensor *h;

static tg_tensor *slope_of_product(tg_tensor *x)
{
    tg_tape_begin();
    return backward_by(tg_mul(x, h), x);
}

STEP(times_outside, slope_of_product(*x))
STEP(overwriting_outside, tg_activate_in_place(h, "relu", NULL, 0) ? *x : NULL)
STEP(disposing_outside, (tg_dispose(h), *x))

START_TEST(an_input_that_f_also_reaches_from_outside_is_one_value)
{
    checks = _i;
    start(times_outside, 1);
    h = TG_VECTOR(1, 2);
    for (int i = 0; i < 2; i++) {
        ASSERT_EXACTLY(run_on(program, TG_VECTOR(5, 6)), 1, 2);
        ASSERT_EXACTLY(run_on(program, h), 2, 4);
    }
    assert_plans(2);
    tg_program_free(program);
    program = tg_compile(overwriting_outside, NULL, 1, 1);
    ASSERT_NULL_WITH(run_on(program, h), TG_ERROR_ARGUMENT, "overwrote input 0");
    tg_program_free(program);
    program = tg_compile(disposing_outside, NULL, 1, 1);
    ASSERT_NULL_WITH(run_on(program, w), TG_ERROR_ARGUMENT, "disposed a tensor from outside");
    finish();
}
END_TEST

/* ---- What plans keep ---- */

static tg_tensor *picked[2];
static int way;

/* The gradient by the first is twice it if both are one, which a plan for two would miss. */
static tg_tensor *of_picked(tg_tensor *x)
{
    tg_tensor *gradient = NULL;
    tg_tape_begin();
    tg_backward(tg_mul(picked[0], picked[1]), TG_NO_TENSOR, picked, 1, &gradient);
    if (way == 2) return tg_reshape(gradient, TG_DIMS(7));
    return way ? tg_mul(gradient, x) : tg_add(gradient, x);
}

STEP(picking, of_picked(*x))

START_TEST(weights_may_stay_change_swap_and_coincide_in_any_order)
{
    start(picking, 1);
    tg_tensor *pool[3], *x = TG_VECTOR(10);
    double values[] = {2, 3, 5};
    for (int i = 0; i < 3; i++) pool[i] = tg_variable(TG_VECTOR(values[i]));
    int picks[] = {0, 1};
    uint32_t state = (uint32_t)_i;
    way = 0;
    for (int run = 0; run < 400; run++) {
        state = state * 1664525 + 1013904223;
        int change = (int)(state >> 24) % 8, which = (int)(state >> 16) % 3;
        if (change < 2) picks[change] = which;
        if (change == 2) way = which;
        if (change == 3) ASSERT_OK(tg_assign(pool[which], TG_VECTOR(values[which] = run)));
        if (change == 4) *(float *)tg_mutable_data(pool[which]) = (float)(values[which] = -run);
        for (int i = 0; i < 2; i++) picked[i] = pool[picks[i]];
        double gradient = values[picks[1]] * (picks[0] == picks[1] ? 2 : 1);
        if (way == 2)
            ASSERT_NULL_WITH(run_on(program, x), TG_ERROR_SHAPE, "reshape");
        else
            ASSERT_EXACTLY(run_on(program, x), way ? gradient * 10 : gradient + 10);
    }
    for (int i = 0; i < 3; i++) tg_dispose(pool[i]);
    finish();
}
END_TEST

STEP(naming_once, way ? tg_neg(*x) : tg_add(*x, picked[0]))

static tg_status count_inputs(const tg_program_entry *entry, void *count)
{
    *(int *)count += entry->kind == TG_ENTRY_INPUT;
    return TG_OK;
}

START_TEST(an_input_that_only_an_earlier_run_reached_from_outside_can_be_exported)
{
    start(naming_once, 1);
    tg_tensor *x = picked[0] = TG_VECTOR(3);
    for (way = 0; way < 2; way++) ASSERT_EXACTLY(run_on(program, x), way ? -3 : 6);
    int count = 0;
    ASSERT_OK(tg_program_visit(program, count_inputs, &count));
    ck_assert_int_eq(count, 1);
    finish();
}
END_TEST

STEP(by_conjugates, tg_sub(tg_matmul(*x, tg_mul(w, TG_VECTOR(1, 2, 3, 4))),
                           tg_matmul(*x, tg_mul(w, TG_VECTOR(1, -2, -3, -4)))))
STEP(by_codes,
     tg_mul(*x, tg_mul(w, tg_dequantize(tg_quantize(tg_ones(TG_FLOAT32, TG_DIMS(4)), TG_QINT8, number, 0)))))

START_TEST(constants_that_are_nearly_alike_are_kept_apart)
{
    tg_tensor *x = w = tg_ones(TG_FLOAT32, TG_DIMS(4));
    program = tg_compile(by_conjugates, NULL, 1, 1);
    ASSERT_EXACTLY(run_on(program, tg_clone(x)), 18);
    tg_program_free(program);
    program = tg_compile(by_codes, NULL, 1, 1);
    for (int i = 5; (number = i / 8.0) < 1; i++) {
        double nearest = number * round(1 / number);
        ASSERT_EXACTLY(run_on(program, tg_clone(x)), nearest, nearest, nearest, nearest);
    }
    tg_program_free(program);
}
END_TEST

static tg_model *model;

STEP(nesting_on_a_tape, (tg_tape_begin(), through_program(*x)))
STEP(dropping, tg_nn_dropout(model, *x, 0.5))

START_TEST(an_outer_program_follows_the_mode_that_an_inner_one_assumes)
{
    model = tg_model_new(1);
    checks = false;
    start(dropping, 1);
    tg_program *outer = tg_compile(nesting_on_a_tape, NULL, 1, 1);
    ASSERT_OK(tg_program_set_checking(outer, false));
    tg_tensor *x = tg_ones(TG_FLOAT32, TG_DIMS(100));
    ASSERT_OK(tg_model_set_training(model, true));
    tg_tape_begin();
    run_on(program, x);
    tg_tape_end();
    ASSERT_EXACTLY(tg_max(run_on(outer, x), TG_ALL_AXES), 2);
    ASSERT_OK(tg_model_set_training(model, false));
    ASSERT_COPY(run_on(outer, x), x);
    tg_program_free(outer);
    tg_model_free(model);
    finish();
}
END_TEST

STEP(a_padding, tg_pad(*x, TG_DIMS(1), TG_DIMS(0), number))

START_TEST(under_a_tape_an_attribute_that_keeps_changing_ends_the_planning)
{
    start(a_padding, 1);
    tg_tape_begin();
    for (int i = 0; (number = i) < 9; i++) ASSERT_EXACTLY(run_on(program, TG_VECTOR(5)), number, 5);
    ck_assert_ptr_nonnull(strstr(printed(program), "keeps changing an attribute"));
    tg_tape_end();
    finish();
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, no_plan_for_an_earlier_branch_serves_once_checking_is_off);
    tcase_add_test(cases, nor_does_one_for_another_shape);
    tcase_add_test(cases, a_step_is_followed_only_with_its_own_optimizer_and_tape);
    tcase_add_test(cases, an_input_that_only_an_earlier_run_reached_from_outside_can_be_exported);
    tcase_add_loop_test(cases, weights_may_stay_change_swap_and_coincide_in_any_order, 0, 3);
    tcase_add_test(cases, constants_that_are_nearly_alike_are_kept_apart);
    tcase_add_test(cases, an_outer_program_follows_the_mode_that_an_inner_one_assumes);
    tcase_add_test(cases, under_a_tape_an_attribute_that_keeps_changing_ends_the_planning);
    tcase_add_loop_test(cases, an_input_that_f_also_reaches_from_outside_is_one_value, 0, 2);
    tcase_add_loop_test(cases, the_first_run_is_one_step_and_later_ones_replay, 0, 2);
    tcase_add_loop_test(cases, each_shape_and_dtype_has_a_plan, 0, 2);
    tcase_add_loop_test(cases, a_tensor_from_outside_is_read_as_it_is_now, 0, 2);
    tcase_add_loop_test(cases, what_is_made_of_weights_alone_follows_them_even_in_wrapped_memory, 0, 2);
    tcase_add_loop_test(cases, rate_schedule_clipping_and_guards_are_live, 0, 2);
    tcase_add_loop_test(cases, accumulation_is_replayed, 0, 2);
    tcase_add_loop_test(cases, laziness_is_live_and_a_bad_index_is_the_error_that_f_gives, 0, 2);
    tcase_add_loop_test(cases, a_step_that_can_fail_runs_though_nothing_reads_it, 0, 2);
    tcase_add_loop_test(cases, generators_give_the_bits_of_eager_calls, 0, 2);
    tcase_add_test(cases, outputs_are_new_and_can_be_fed_back);
    tcase_add_loop_test(cases, old_values_outlive_assignments_and_ops_in_place, 0, 2);
    tcase_add_loop_test(cases, a_scalar_input_keeps_all_of_its_digits, 0, 2);
    tcase_add_loop_test(cases, what_cannot_be_replayed_is_refused_by_name_and_changes_nothing_more, 0,
                        COUNT(refusals));
    tcase_add_loop_test(cases, shapes_and_constants_may_be_read, 0, 2);
    ADD_FOR_ROWS(a_run_follows_whatever_has_changed, changing);
    tcase_add_loop_test(cases, a_number_that_changes_at_every_step_costs_no_new_plan, 0, 5);
    tcase_add_test(cases, without_checking_numbers_stay_as_they_were);
    tcase_add_loop_test(cases, under_a_tape_a_run_is_differentiable, 0, 2);
    tcase_add_loop_test(cases, programs_nest_recurse_and_can_be_freed_while_they_run, 0, 2);
    tcase_add_loop_test(cases, an_index_is_checked_when_the_plan_runs, 0, 2);
    tcase_add_test(cases, a_function_that_gives_nothing_is_an_error);
}
