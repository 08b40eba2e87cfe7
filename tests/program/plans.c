/* What the passes make of a trace, and what a replay costs. */
#include <stdlib.h>

#include "program/program.h"
#include "tests/program/running.h"

static int calls;
static tg_tensor *w, *bias;

STEP(with_dead_step, (tg_exp(*x), tg_sin(*x)))
STEP(with_repeats, tg_add(tg_mul(tg_sin(tg_clone(*x)), tg_scalar(2)), tg_mul(tg_sin(*x), tg_scalar(2))))
STEP(with_transpose, tg_matmul(tg_swap_axes(*x, 0, 1), *x))
STEP(with_epilogue, tg_tanh(tg_add(bias, tg_matmul(*x, w))))
STEP(with_bare_product, tg_relu(tg_matmul(*x, w)))
STEP(with_constants, tg_add(*x, tg_sin(tg_range(TG_FLOAT32, 0, 128, 1))))
STEP(with_transposed_weights, tg_matmul_with(*x, w, false, true))
STEP(with_chain, tg_mul(tg_sin(tg_add(*x, bias)), tg_cast(tg_greater(*x, tg_scalar(0)), TG_FLOAT32)))

static const struct {
    enum pass pass;
    tg_step_function *f;
    const char *text;
    int without, with; /* how often the text is in the plan */
} effects[] = {{DEAD_PASS, with_dead_step, "exp(", 1, 0},
               {REPEATED_PASS, with_repeats, "mul(", 2, 1},
               {TRANSPOSES_PASS, with_transpose, "transpose_a=1", 0, 1},
               {EPILOGUES_PASS, with_epilogue, "activation=tanh", 0, 1},
               {EPILOGUES_PASS, with_bare_product, "activation=relu", 0, 1},
               {CONSTANTS_PASS, with_constants, "sin(", 1, 0},
               {PACKING_PASS, with_transposed_weights, "packed_", 0, 1}};

START_TEST(each_pass_has_its_effect_and_keeps_the_result)
{
    w = drawn_tensor(TG_FLOAT32, TG_DIMS(128, 128), -0.2, 0.2);
    bias = drawn_tensor(TG_FLOAT32, TG_DIMS(128), -1, 1);
    for (int is_on = 0; is_on < 2; is_on++) {
        tg_program *program = tg_compile(effects[_i].f, NULL, 1, 1);
        tgi_passes = (pass_set)is_on << effects[_i].pass;
        for (int run = 0; run < 3; run++) {
            tg_tensor *x = drawn_tensor(TG_FLOAT32, TG_DIMS(37, 128), -1, 1), *expected = NULL;
            ASSERT_OK(effects[_i].f(&x, &expected, NULL));
            ASSERT_NOTHING_WRONG(wrong_tensor(run_on(program, x), expected, 1e-5, 1e-5));
        }
        ck_assert_int_eq(count_in(printed(program), effects[_i].text),
                         is_on ? effects[_i].with : effects[_i].without);
        tg_program_free(program);
    }
    tgi_passes = ALL_PASSES;
}
END_TEST

static tg_tensor *identity, *zeros;

/* Two layers that share the identity for weights, so that every gradient follows from the slopes alone. */
static tg_status twice_through(tg_tensor *const *in, tg_tensor **gradients, UNUSED void *context)
{
    tg_tape_begin();
    tg_tensor *x = *in, *h = tg_softplus(x);
    tg_tensor *y = tg_dense(tg_dense(h, identity, zeros, "identity"), identity, zeros, "identity");
    tg_status status = tg_gradients(y, in[1], (tg_tensor *[]){x, zeros, identity}, 3, gradients);
    tg_tape_end();
    return status;
}

START_TEST(a_product_takes_the_slope_and_the_sums_beside_it)
{
    static const int64_t shapes[][2] = {{32, 16}, {29, 19}, {100, 3}, {9, 70}, {45, 7}};
    int64_t rows = shapes[_i / 2][0], width = shapes[_i / 2][1];
    tg_dtype dtype = _i % 2 ? TG_FLOAT64 : TG_FLOAT32;
    identity = tg_eye(dtype, width, width), zeros = tg_zeros(dtype, TG_DIMS(width));
    tg_program *program = tg_compile(twice_through, NULL, 2, 3);
    tgi_passes = ALL_PASSES & ~(1U << FUSING_PASS);
    for (int has_nan = 0; has_nan < 2; has_nan++) {
        double *x = zeroed_doubles(rows * width), *dy = zeroed_doubles(rows * width),
               *dx = zeroed_doubles(rows * width), *dw = zeroed_doubles(width * width),
               *db = zeroed_doubles(width);
        for (int64_t i = 0; i < rows * width; i++) {
            x[i] = (double)draw_below(7) - 3, dy[i] = i == 20 ? 0 : (double)draw_below(9) - 4;
            dx[i] = dy[i] / (1 + exp(-x[i])), db[i % width] += 2 * dy[i];
        }
        for (int64_t i = 0; i < rows * width; i++)
            for (int64_t j = 0; j < width; j++)
                dw[j * width + i % width] += 2 * log1p(exp(x[i - i % width + j])) * dy[i];
        if (has_nan) x[20] = (double)NAN; /* which the zero in dy stops */
        tg_tensor *in[] = {tensor_from(dtype, TG_DIMS(rows, width), x),
                           tensor_from(dtype, TG_DIMS(rows, width), dy)},
                  *out[3];
        ASSERT_OK(tg_run(program, in, out));
        ASSERT_NOTHING_WRONG(wrong_values(out[0], dx, rows * width, 1e-6, 0));
        ASSERT_NOTHING_WRONG(wrong_values(out[1], db, width, 0, 0));
        if (!has_nan) ASSERT_NOTHING_WRONG(wrong_values(out[2], dw, width * width, 1e-5, 1e-4));
    }
    ck_assert_int_eq(count_in(printed(program), "joined_product("), 3);
    ck_assert_int_eq(count_in(printed(program), " sum(") + count_in(printed(program), " add("), 0);
    tg_program_free(program);
    tgi_passes = ALL_PASSES;
}
END_TEST

START_TEST(shares_of_time_add_up)
{
    bias = tg_ones(TG_FLOAT32, TG_DIMS(4));
    tg_program *program = tg_compile(with_chain, NULL, 1, 1);
    run_on(program, bias);
    ck_assert_int_eq(count_in(printed(program), "%"), 0);
    ASSERT_OK(tg_program_set_profiling(program, true));
    for (int i = 0; i < 100; i++) run_on(program, bias);
    double total = 0;
    for (const char *line = strchr(printed(program), '\n'); line; line = strchr(line + 1, '\n'))
        total += strtod(line, NULL);
    ck_assert_double_eq_tol(total, 100, 0.5);
    ASSERT_OK(tg_program_set_profiling(program, true));
    ck_assert_int_eq(count_in(printed(program), "%"), 0);
    tg_program_free(program);
}
END_TEST

static const struct routine *latest_routine(const tg_program *program)
{
    LATEST latest = tgi_latest_of(program, "");
    return latest.script->routine;
}

static size_t arena_of(const tg_program *program)
{
    return ((const struct plan *)latest_routine(program)->plan)->arena_bytes;
}

static tg_optimizer *adam;

/* As frugal as eager code can be: each layer is a scope, and its values grow. */
static tg_tensor *train_growing(tg_tensor *x)
{
    tg_tape_begin();
    for (int i = 0; i < 12; i++) {
        tg_scope_begin();
        x = tg_scope_return(tg_concat(
            (tg_tensor *[]){x, tg_layer_norm(tg_dense(tg_rows(x, 0, 300), w, bias, "gelu"), bias, bias, 1e-5)},
            2, 0));
    }
    tg_tensor *loss = tg_mean(x, TG_ALL_AXES);
    return tg_minimize(adam, loss) ? NULL : loss;
}

STEP(growing, train_growing(*x))

START_TEST(a_replay_allocates_only_its_outputs_in_an_arena_within_the_eager_peak)
{
    ASSERT_OK(tg_set_allocator(&metering_allocator));
    ASSERT_OK(tg_set_threads(1));
    w = tg_variable(drawn_tensor(TG_FLOAT32, TG_DIMS(128, 128), -0.2, 0.2));
    bias = tg_variable(drawn_tensor(TG_FLOAT32, TG_DIMS(128), -1, 1));
    adam = tg_adam((tg_tensor *[]){w, bias}, 2, 1e-3);
    tg_tensor *x = drawn_tensor(TG_FLOAT32, TG_DIMS(300, 128), -1, 1);
    size_t before = tg_live_bytes();
    tg_reset_peak_bytes();
    tg_dispose(train_growing(x));
    size_t eager_peak = tg_peak_bytes() - before;

    tg_program *program = tg_compile(growing, NULL, 1, 1);
    ASSERT_OK(tg_program_set_checking(program, false));
    for (int i = 0; i < 4; i++) tg_dispose(run_on(program, x));
    ck_assert_uint_le(arena_of(program), eager_peak);
    tg_release_cache();
    size_t allocations = metered.allocations, tensors = tg_live_tensors();
    ck_assert_ptr_nonnull(run_on(program, x));
    ck_assert_uint_le(metered.allocations - allocations, 1);
    ck_assert_uint_eq(tg_live_tensors(), tensors + 1);
    tg_program_free(program);
    tg_optimizer_free(adam);
    tg_dispose(w);
    tg_dispose(bias);
}
END_TEST

static tg_tensor *three_lookups(tg_tensor *table)
{
    tg_tensor *sum = tg_scalar(0);
    for (int32_t i = 1; i <= 3; i++)
        sum =
            tg_add(sum, tg_sum(tg_scale(tg_gather(table, tg_from_int32s(TG_DIMS(2), (int32_t[]){0, i}), 0), i),
                               TG_ALL_AXES));
    return tg_mul(sum, tg_sum(tg_gather(table, tg_from_int32s(TG_DIMS(1), (int32_t[]){4}), 0), TG_ALL_AXES));
}

STEP(gradient_of_table, tg_grad(three_lookups, *x, TG_NO_TENSOR))

/* With ones, the first factor is 12 and the second 1. */
START_TEST(a_result_that_grows_in_place_is_never_in_the_arena)
{
    enum { ROWS = 100000 };
    tg_program *program = tg_compile(gradient_of_table, NULL, 1, 1);
    double *expected = zeroed_doubles(ROWS);
    memcpy(expected, (double[]){6, 1, 2, 3, 12}, 5 * sizeof *expected);
    for (int run = 0; run < 3; run++)
        ASSERT_NOTHING_WRONG(
            wrong_values(run_on(program, tg_ones(TG_FLOAT32, TG_DIMS(ROWS, 1))), expected, ROWS, 0, 0));
    ck_assert_uint_lt(arena_of(program), ROWS);
    tg_program_free(program);
}
END_TEST

static tg_tensor *many_steps(tg_tensor *x)
{
    for (int i = 0; i < 20000; i++) x = tg_neg(tg_sub(tg_neg(x), tg_scalar(1)));
    return x;
}

STEP(long_gradient, tg_add(many_steps(*x), tg_grad(many_steps, *x, TG_NO_TENSOR)))

START_TEST(a_hundred_thousand_steps_need_no_stack_and_little_room)
{
    tg_program *program = tg_compile(long_gradient, NULL, 1, 1);
    for (int i = 0; i < 2; i++) ASSERT_EXACTLY(run_on(program, TG_VECTOR(i)), 20001 + i);
    ck_assert_int_gt(latest_routine(program)->trace.step_count, 100000);
    ck_assert_uint_le(arena_of(program), 1024);
    tg_program_free(program);
}
END_TEST

STEP(reversing, tg_reverse(*x, TG_ALL_AXES))

START_TEST(strings_are_not_left_pointing_into_the_inputs)
{
    tg_program *program = tg_compile(reversing, NULL, 1, 1);
    for (int i = 0; i < 2; i++) {
        tg_tensor *x = tg_from_data(TG_STRING, TG_DIMS(2), (const char *[]){"first", i ? "b" : "a"}),
                  *y = run_on(program, x);
        tg_dispose(x);
        ck_assert_str_eq(*(const char *const *)tg_data(y), i ? "b" : "a");
    }
    tg_program_free(program);
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_loop_test(cases, each_pass_has_its_effect_and_keeps_the_result, 0, COUNT(effects));
    tcase_add_loop_test(cases, a_product_takes_the_slope_and_the_sums_beside_it, 0, 10);
    tcase_add_test(cases, shares_of_time_add_up);
    tcase_add_test(cases, a_replay_allocates_only_its_outputs_in_an_arena_within_the_eager_peak);
    tcase_add_test(cases, a_result_that_grows_in_place_is_never_in_the_arena);
    tcase_add_test(cases, a_hundred_thousand_steps_need_no_stack_and_little_room);
    tcase_add_test(cases, strings_are_not_left_pointing_into_the_inputs);
}
