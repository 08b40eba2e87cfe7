/* tg_scan, tg_while and tg_cond: what they do, what they refuse, and what they cost. */
#include <math.h>
#include <pthread.h>

#include "tests/helpers/allocator.h"
#include "tests/program/running.h"

static int calls;
static double number;
static tg_tensor *w, *v;
static tg_generator *generator;

static tg_tensor *after_steps(tg_step_function *body, tg_tensor *x, int64_t length, bool recompute)
{
    tg_scan(body, NULL, &x, 1, NULL, 0, NULL, 0, &(tg_scan_options){length, .recompute = recompute});
    return x;
}

static tg_status running_sum(tg_tensor *const *in, tg_tensor **out, void *context)
{
    (void)context;
    out[0] = out[1] = tg_add(in[0], in[1]);
    return tg_error();
}

START_TEST(a_scan_goes_either_way_and_leaves_its_tensors_alone)
{
    tg_tensor *start = TG_VECTOR(10), *carry = start, *xs = TG_VECTOR(1, 2, 3), *ys = NULL;
    ASSERT_OK(tg_scan(running_sum, NULL, &carry, 1, &xs, 1, &ys, 1, NULL));
    ASSERT_COPY(ys, TENSOR_OF(TG_FLOAT32, TG_DIMS(3, 1), 11, 13, 16));
    ASSERT_OK(tg_scan(running_sum, NULL, &carry, 1, &xs, 1, &ys, 1, &(tg_scan_options){.reverse = true}));
    ASSERT_EXACTLY(ys, 22, 21, 19);
    xs = tg_rows(xs, 0, 0);
    ASSERT_OK(tg_scan(running_sum, NULL, &carry, 1, &xs, 1, &ys, 1, NULL));
    ASSERT_SHAPE(ys, TG_FLOAT32, TG_DIMS(0, 1));
    ASSERT_EXACTLY(carry, 22);
    ASSERT_EXACTLY(start, 10);
}
END_TEST

START_TEST(a_scalar_carry_takes_the_dtype_that_the_body_gives_it)
{
    tg_tensor *carry = tg_scalar(0.1), *xs = LIST_OF(TG_FLOAT64, 1, 2), *ys = NULL;
    ASSERT_OK(tg_scan(running_sum, NULL, &carry, 1, &xs, 1, &ys, 1, NULL));
    ASSERT_COPY(carry, TENSOR_OF(TG_FLOAT64, TG_NO_DIMS, 0.1 + 1 + 2));
}
END_TEST

STEP(by_number, tg_scale(*x, number))
STEP(by_weight, tg_mul(*x, w))

START_TEST(each_call_sees_the_numbers_and_tensors_of_its_time)
{
    for (int i = 1; (number = i) < 6; i++) {
        w = TG_VECTOR(number + 1);
        ASSERT_EXACTLY(after_steps(by_number, TG_VECTOR(1), 3, false), pow(number, 3));
        ASSERT_EXACTLY(after_steps(by_weight, TG_VECTOR(1), 3, false), pow(number + 1, 3));
    }
}
END_TEST

static tg_tensor *is_below_100(tg_tensor *const *x, void *context)
{
    (void)context;
    return tg_less(*x, tg_scalar(100));
}

static tg_tensor *raised_to_100(tg_tensor *x, int64_t limit)
{
    tg_while(is_below_100, by_weight, NULL, &x, 1, limit);
    return x;
}

START_TEST(derivatives_of_a_power_to_the_fourth_order)
{
    w = LIST_OF(TG_FLOAT64, 3);
    tg_tape_begin();
    tg_tensor *one = LIST_OF(TG_FLOAT64, 1),
              *y = _i < 2 ? after_steps(by_weight, one, 5, _i) : raised_to_100(one, 5);
    for (int order = 0; order < 5; order++, y = gradient_by(y, w))
        ASSERT_EXACTLY(y, (double[]){243, 405, 540, 540, 360}[order]);
    tg_tape_end();
}
END_TEST

STEP(raising, raised_to_100(*x, 7))

START_TEST(a_while_stops_at_its_limit_and_runs_each_example_as_far_as_it_needs)
{
    w = TG_VECTOR(2);
    ASSERT_NULL_WITH(raised_to_100(TG_VECTOR(1), 6), TG_ERROR_NUMERIC,
                     "tg_while: the loop needs more than its limit of 6");
    tg_tensor *xs = TENSOR_OF(TG_FLOAT32, TG_DIMS(3, 1), 60, 1, 500), *ys = NULL;
    ASSERT_OK(tg_vmap(raising, NULL, &xs, NULL, 1, &ys, 1));
    ASSERT_EXACTLY(ys, 120, 128, 500);
}
END_TEST

static tg_tensor *whole(double value) { return tg_fill(TG_INT32, TG_NO_DIMS, value); }
static tg_tensor *is_below_3(tg_tensor *const *in, void *context)
{
    return (void)context, tg_less(*in, whole(3));
}

/* An integer's remainder may fail, so a plan keeps even a step of this that nothing reads. */
static tg_status scale_if_even(tg_tensor *const *in, tg_tensor **out, void *factor)
{
    out[0] = tg_add(in[0], whole(1));
    out[1] = tg_where(tg_equal(tg_mod(in[0], whole(2)), whole(0)), tg_mul(in[1], factor), in[1]);
    return tg_error();
}

static tg_status scale_twice(tg_tensor *const *in, tg_tensor **out, void *factor)
{
    tg_tensor *carry[] = {whole(0), *in};
    tg_while(is_below_3, scale_if_even, factor, carry, 2, 9);
    *out = carry[1];
    return tg_error();
}

static tg_tensor *tenth_power(tg_tensor *x)
{
    tg_tensor *y = x;
    tg_scan(scale_twice, x, &y, 1, NULL, 0, NULL, 0, &(tg_scan_options){.length = 2});
    return tg_square(y);
}

static tg_tensor *its_slope(tg_tensor *const *x, void *context)
{
    return (void)context, tg_grad(tenth_power, *x, TG_NO_TENSOR);
}

START_TEST(a_while_that_may_fail_has_a_tangent_of_its_gradient_in_a_scan)
{
    tg_tensor *x = tg_fill(TG_FLOAT64, TG_NO_DIMS, 2), *one = tg_ones_like(x);
    ASSERT_EXACTLY(tg_value_and_tangent(its_slope, NULL, &x, 1, &one, NULL), 90 * 256);
}
END_TEST

/* ---- State ---- */

static tg_tensor *wander(tg_tensor *x)
{
    tg_assign(v, tg_shift(v, 1));
    return tg_add(tg_mul(x, v), tg_random_uniform(generator, TG_FLOAT32, tg_shape(x), 0, 1));
}

STEP(wandering, wander(*x))
STEP(wandering_thrice, after_steps(wandering, *x, 3, false))
STEP(factored, tg_cholesky(*x))

static tg_tensor *wander_if_negative(tg_tensor *x)
{
    tg_tensor *y = NULL;
    tg_cond(tg_less(x, tg_scalar(0)), wandering_thrice, factored, NULL, &x, 1, &y, 1);
    return y;
}

STEP(choosing, wander_if_negative(*x))

START_TEST(only_the_steps_that_run_draw_assign_or_fail)
{
    v = tg_variable(TG_VECTOR(0));
    generator = tg_generator_new(5);
    tg_program *program = tg_compile(choosing, NULL, 1, 1);
    tg_tensor *negative = TENSOR_OF(TG_FLOAT32, TG_DIMS(1, 1), -4), *got[3];
    for (int i = 0; i < 3; i++) {
        tg_tensor *x = i == 1 ? tg_neg(negative) : negative;
        got[i] = _i ? run_on(program, x) : wander_if_negative(x);
    }
    ASSERT_EXACTLY(v, 6);
    ASSERT_EXACTLY(got[1], 2);
    tg_generator_free(generator);
    generator = tg_generator_new(5);
    ASSERT_OK(tg_assign(v, TG_VECTOR(0)));
    for (int i = 0; i < 3; i += 2)
        ASSERT_NOTHING_WRONG(wrong_tensor(got[i], wander(wander(wander(negative))), 1e-6, 0));
    tg_program_free(program);
    tg_generator_free(generator);
    tg_dispose(v);
}
END_TEST

STEP(noisy, tg_add(tg_dropout(generator, *x, 0.5), tg_random_normal(generator, TG_FLOAT32, tg_shape(*x), 0, 1)))

START_TEST(mapped_draws_are_those_of_examples_in_turn_from_one_call)
{
    generator = tg_generator_new(5);
    tg_generator *own = generator;
    tg_tensor *xs = drawn_tensor(TG_FLOAT32, TG_DIMS(6, 5), 1, 2), *ys = NULL, *y = NULL;
    ASSERT_OK(tg_vmap(noisy, NULL, &xs, NULL, 1, &ys, 1));
    ck_assert_int_eq(calls, 1);
    generator = tg_generator_new(5);
    for (int i = 0; i < 6; i++) {
        ASSERT_OK(noisy((tg_tensor *[]){tg_at(xs, i)}, &y, NULL));
        ASSERT_COPY(tg_at(ys, i), y);
    }
    ASSERT_COPY(tg_random_permutation(own, TG_INT32, 20), tg_random_permutation(generator, TG_INT32, 20));
    tg_generator_free(generator);
    tg_generator_free(own);
}
END_TEST

START_TEST(a_refused_allocation_changes_no_variable_and_leaks_nothing)
{
    use_counting_allocator();
    v = tg_variable(TG_VECTOR(0));
    generator = tg_generator_new(5);
    tg_tensor *x = TENSOR_OF(TG_FLOAT32, TG_DIMS(1, 1), -4);
    long before = 0;
    for (long allowed = -1; allowed < 1 || tg_item(v) == 0; allowed++) {
        ASSERT_OK(tg_assign(v, tg_scope_return((tg_scope_begin(), TG_VECTOR(0)))));
        before = blocks_alive();
        tg_scope_begin();
        tg_program *program = tg_compile(choosing, NULL, 1, 1);
        refuse_allocation_after(allowed);
        bool has_failed = !(_i ? run_on(program, x) : after_steps(wandering, x, 3, false));
        stop_refusing();
        if (has_failed) ASSERT_ERROR(TG_ERROR_MEMORY, "out of memory");
        tg_program_free(program);
        tg_scope_end();
        ck_assert_msg(tg_item(v) == (has_failed ? 0 : 3), "allocation %ld", allowed);
        if (has_failed) ck_assert_int_le(blocks_alive(), before);
    }
    tg_generator_free(generator);
    tg_dispose(v);
}
END_TEST

/* ---- Mistakes ---- */

static tg_optimizer *optimizer;

STEP(growing, tg_tile(*x, TG_DIMS(2)))
STEP(widening, tg_cast(*x, TG_FLOAT64))
STEP(reading, tg_scale(*x, tg_item(*x)))
STEP(counting, tg_shift(*x, calls))
STEP(counting_in_a_list, tg_mul(*x, TG_VECTOR(calls)))
STEP(alternating, calls % 2 ? tg_sin(*x) : tg_cos(*x))
STEP(training, (tg_tape_begin(), tg_minimize(optimizer, tg_sum(tg_mul(*x, v), TG_ALL_AXES)) ? NULL : *x))

static const struct {
    tg_step_function *body;
    tg_status status;
    const char *message;
} mistakes[] = {{growing, TG_ERROR_SHAPE,
                 "carry 0 must keep its dtype and shape, but is float32[1] and becomes float32[2]"},
                {widening, TG_ERROR_DTYPE, "becomes float64[1]"},
                {reading, TG_ERROR_ARGUMENT, "tg_item: a function that is traced cannot read elements"},
                {counting, TG_ERROR_ARGUMENT, "does something else when it is traced again"},
                {counting_in_a_list, TG_ERROR_ARGUMENT, "traced again, at 'mul'"},
                {alternating, TG_ERROR_ARGUMENT, "traced again, at '"},
                {training, TG_ERROR_ARGUMENT, "not call 'tg_minimize'"}};

START_TEST(a_mistaken_body_is_refused_each_time)
{
    v = tg_variable(TG_VECTOR(1));
    optimizer = tg_sgd(&v, 1, 1);
    for (int i = 0; i < 3; i++) {
        tg_tensor *x = TG_VECTOR(2);
        ASSERT_NULL_WITH(after_steps(mistakes[_i].body, x, 3, false), mistakes[_i].status,
                         mistakes[_i].message);
        ASSERT_FAILS_WITH(tg_while(is_below_100, mistakes[_i].body, NULL, &x, 1, 9), mistakes[_i].status,
                          mistakes[_i].message);
    }
    ASSERT_EXACTLY(v, 1);
    tg_optimizer_free(optimizer);
    tg_dispose(v);
}
END_TEST

START_TEST(lengths_conditions_and_branches_must_agree)
{
    tg_tensor *xs[] = {TG_VECTOR(1, 2), TG_VECTOR(1, 2, 3)}, *ys[2], *yes = LIST_OF(TG_BOOL, 1);
    ASSERT_FAILS_WITH(tg_scan(running_sum, NULL, NULL, 0, xs, 2, ys, 2, NULL), TG_ERROR_SHAPE,
                      "the lengths must be equal");
    ASSERT_FAILS_WITH(tg_cond(yes, growing, by_number, NULL, xs, 1, ys, 1), TG_ERROR_SHAPE,
                      "output 0 is float32[4] if true and float32[2] if false");
    ASSERT_NULL_WITH((tg_scan(by_number, NULL, (tg_tensor *[]){*xs}, 1, NULL, 0, ys, 1, NULL), *ys),
                     TG_ERROR_ARGUMENT, "must give the length");
    ASSERT_FAILS_WITH(tg_cond(*xs, growing, growing, NULL, xs, 1, ys, 1), TG_ERROR_DTYPE,
                      "'condition' must be one bool");
    ASSERT_FAILS_WITH(tg_while(is_below_100, by_number, NULL, xs, 1, 5), TG_ERROR_SHAPE,
                      "must be one bool, but is bool[2]");
}
END_TEST

/* ---- Costs ---- */

STEP(turning, tg_sin(tg_add(tg_roll(*x, 1, 0), w)))

static size_t peak_of_gradient(int64_t length, bool recompute, tg_tensor **gradient)
{
    size_t before = tg_live_bytes();
    tg_reset_peak_bytes();
    tg_tape_begin();
    *gradient = backward_by(after_steps(turning, w, length, recompute), w);
    return tg_peak_bytes() - before;
}

START_TEST(a_gradient_keeps_only_what_its_steps_need)
{
    w = TG_VECTOR(0.5, 0.25);
    tg_tensor *kept = NULL, *recomputed = NULL;
    ck_assert_uint_lt(peak_of_gradient(100000, false, &kept), 100000 * sizeof(float[2]) * 3);
    ck_assert_uint_lt(peak_of_gradient(100000, true, &recomputed), 100000);
    ASSERT_NOTHING_WRONG(wrong_tensor(recomputed, kept, 1e-5, 0));
    ck_assert_int_lt(calls, 40);

    w = TG_VECTOR(2);
    tg_reset_peak_bytes();
    tg_tape_begin();
    ASSERT_EXACTLY(backward_by(raised_to_100(TG_VECTOR(1), INT64_C(1) << 40), w), 7 * 64);
    ck_assert_uint_lt(tg_peak_bytes(), 100000);
}
END_TEST

static tg_tensor *unrolled_gradient(void)
{
    tg_tape_begin();
    tg_tensor *y = w;
    for (int i = 0; y && i < 20000; i++) y = tg_scope_return((tg_scope_begin(), tg_neg(y)));
    return backward_by(y, w);
}

STEP(unrolling, unrolled_gradient())

START_TEST(tapes_and_plans_count_against_the_limit)
{
    w = TG_VECTOR(1);
    tg_program *program = tg_compile(unrolling, NULL, 0, 1);
    tg_set_memory_limit(1 << 21);
    ASSERT_NULL_WITH(_i ? run_on(program, NULL) : unrolled_gradient(), TG_ERROR_MEMORY, "limit");
    tg_set_memory_limit(SIZE_MAX);
    ASSERT_EXACTLY(_i ? run_on(program, NULL) : unrolled_gradient(), 1);
    tg_program_free(program);
}
END_TEST

STEP(writing_a_row, tg_assign(v, tg_slice_update_at(v, tg_ones(TG_FLOAT32, TG_DIMS(1, 4)), *x, 0)) ? NULL : *x)

START_TEST(a_compiled_write_of_a_row_copies_nothing_else)
{
    v = tg_variable(tg_zeros(TG_FLOAT32, TG_DIMS(100000, 4)));
    tg_program *program = tg_compile(writing_a_row, NULL, 1, 1);
    const void *elements = tg_mutable_data(v);
    size_t before = tg_live_bytes();
    tg_reset_peak_bytes();
    for (int i = 0; i < 3; i++) ck_assert_ptr_nonnull(run_on(program, TENSOR_OF(TG_INT32, TG_NO_DIMS, 2 * i)));
    ck_assert_uint_lt(tg_peak_bytes() - before, 100000);
    ck_assert_ptr_eq(tg_data(v), elements);
    ASSERT_EXACTLY(tg_sum(tg_rows(v, 0, 6), TG_DIMS(1)), 4, 0, 4, 0, 4, 0);
    tg_program_free(program);
    tg_dispose(v);
}
END_TEST

STEP(layer, tg_matmul_with(*x, w, false, true))

START_TEST(plans_share_what_they_make_of_the_same_weights)
{
    enum { SIDE = 512 };
    w = tg_ones(TG_FLOAT32, TG_DIMS(SIDE, SIDE));
    tg_program *program = tg_compile(layer, NULL, 1, 1);
    size_t before = tg_live_bytes();
    for (int i = 0; i < 18; i++) {
        tg_scope_begin();
        ASSERT_EXACTLY(tg_min(run_on(program, tg_ones(TG_FLOAT32, TG_DIMS(20 + i % 9, SIDE))), TG_ALL_AXES),
                       SIDE);
        tg_scope_end();
    }
    ck_assert_uint_lt(tg_live_bytes() - before, 2 * sizeof(float[SIDE][SIDE]));
    tg_program_free(program);
}
END_TEST

/* ---- Threads ---- */

static tg_status quadrupling(tg_tensor *const *x, tg_tensor **y, void *context)
{
    (void)context;
    tg_tensor *xs = tg_broadcast_to(*x, TG_DIMS(3, 1)), *ys = NULL;
    *y = *x;
    return tg_scan(running_sum, NULL, y, 1, &xs, 1, &ys, 1, NULL);
}

static void *count_wrong_runs(void *program)
{
    intptr_t wrong = 0;
    for (int i = 0; i < 300; i++) {
        tg_scope_begin();
        wrong += tg_item(run_on(program, TG_VECTOR(i))) != 4 * i;
        tg_scope_end();
    }
    return wrong ? program : NULL;
}

START_TEST(several_threads_run_one_program)
{
    tg_program *program = tg_compile(quadrupling, NULL, 1, 1);
    pthread_t threads[4];
    for (int i = 0; i < COUNT(threads); i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, count_wrong_runs, program), 0);
    for (int i = 0; i < COUNT(threads); i++) {
        void *wrong = NULL;
        pthread_join(threads[i], &wrong);
        ck_assert_ptr_null(wrong);
    }
    tg_program_free(program);
}
END_TEST

/* ---- Within other things ---- */

static tg_status twins(tg_tensor *const *in, tg_tensor **out, void *context)
{
    (void)context;
    out[0] = out[1] = tg_add(in[0], in[2]);
    out[2] = tg_sub(in[2], in[1]);
    return tg_error();
}

START_TEST(two_carries_may_be_given_one_tensor)
{
    tg_tensor *carry[3];
    for (int i = 0; i < 3; i++) carry[i] = tg_fill(every_float_dtype[_i], TG_DIMS(70), i + 1);
    ASSERT_OK(tg_scan(twins, NULL, carry, 3, NULL, 0, NULL, 0, &(tg_scan_options){3}));
    for (int i = 0; i < 3; i++)
        ASSERT_COPY(carry[i], tg_fill(every_float_dtype[_i], TG_DIMS(70), i < 2 ? 2 : -8));
}
END_TEST

STEP(by_clock, tg_assign(v, tg_shift(v, 1)) ? NULL : tg_mul(*x, v))
STEP(by_clock_five_times, after_steps(by_clock, *x, 5, true))
STEP(by_memory, tg_assign(v, tg_add(v, *x)) ? NULL : tg_mul(*x, v))

START_TEST(only_a_gradient_that_would_pass_through_an_assignment_is_refused)
{
    v = tg_variable(TG_VECTOR(0));
    tg_program *program = tg_compile(by_clock_five_times, NULL, 1, 1);
    tg_tensor *x = TG_VECTOR(1), *y = x;
    tg_tape_begin();
    for (int i = 0; _i == 0 && i < 5; i++)
        ASSERT_OK(tg_cond(LIST_OF(TG_BOOL, i % 2), by_clock, by_clock, NULL, &y, 1, &y, 1));
    if (_i > 0) y = _i == 1 ? after_steps(by_clock, x, 5, true) : run_on(program, x);
    ASSERT_EXACTLY(gradient_by(gradient_by(tg_square(y), x), x), 2 * 120 * 120);
    ASSERT_NULL_WITH(backward_by(after_steps(by_memory, x, 5, _i), x), TG_ERROR_GRADIENT,
                     "through an assignment");
    tg_program_free(program);
    tg_dispose(v);
}
END_TEST

static tg_program *inner;
static tg_model *model;

STEP(running_inner, run_on(inner, *x))
STEP(normalized, tg_nn_batch_norm(model, "norm", *x))

START_TEST(the_librarys_own_first_times_are_no_mistake_of_the_body)
{
    inner = tg_compile(by_number, NULL, 1, 1);
    model = tg_model_new(1);
    ASSERT_CLOSE(after_steps(normalized, TENSOR_OF(TG_FLOAT32, TG_DIMS(2, 1), 1, 5), 2, false), 1e-3, 0, -1, 1);
    tg_tape_begin();
    for (int i = 2; (number = i) < 6; i++)
        ASSERT_EXACTLY(after_steps(running_inner, TG_VECTOR(1), 3, false), pow(number, 3));
    tg_tape_end();
    tg_model_free(model);
    tg_program_free(inner);
}
END_TEST

static tg_status rung(tg_tensor *const *x, tg_tensor **y, void *context)
{
    int depth = *(int *)context;
    calls++;
    if (depth == 0) return (*y = tg_neg(*x)) ? TG_OK : tg_error();
    return tg_cond(tg_greater(*x, tg_scalar(depth)), by_number, rung, &(int){depth - 1}, x, 1, y, 1);
}

START_TEST(a_ladder_of_branches_is_traced_in_linear_time)
{
    tg_tensor *y = NULL;
    number = 2;
    ASSERT_OK(rung((tg_tensor *[]){TG_VECTOR(0.5)}, &y, &(int){14}));
    ASSERT_EXACTLY(y, -0.5);
    ck_assert_int_lt(calls, 300);
}
END_TEST

static tg_tensor *as_it_is(tg_frame *frame) { return frame->inputs[0]; }

static void scaled_slope(const tg_frame *frame, tg_tensor *dy, tg_tensor **dx)
{
    *dx = tg_scale(dy, *(double *)frame->context);
}

STEP(with_own_slope, tg_custom_gradient(as_it_is, scaled_slope, context, (tg_tensor *[]){tg_shift(*x, 40)}, 1))

static tg_tensor *slope_while_the_context_lasts(tg_tensor *x)
{
    tg_tensor *y = x;
    number = 2;
    tg_tape_begin();
    tg_while(is_below_100, with_own_slope, &number, &y, 1, 9);
    y = backward_by(y, x);
    number = 0;
    return y;
}

STEP(sloping, slope_while_the_context_lasts(*x))

START_TEST(no_backward_function_is_called_after_its_tape_has_ended)
{
    tg_program *program = tg_compile(sloping, NULL, 1, 1);
    tg_tensor *xs = TENSOR_OF(TG_FLOAT32, TG_DIMS(2, 1), 0, 70), *ys = NULL;
    ASSERT_EXACTLY(run_on(program, tg_at(xs, 0)), 8);
    ASSERT_OK(tg_vmap(sloping, NULL, &xs, NULL, 1, &ys, 1));
    ASSERT_EXACTLY(ys, 8, 2);
    tg_program_free(program);
}
END_TEST

static tg_tensor *is_before(tg_tensor *const *carry, void *context)
{
    (void)context;
    return tg_less(carry[0], carry[1]);
}

static tg_status ticking(tg_tensor *const *in, tg_tensor **out, void *context)
{
    (void)context;
    out[0] = tg_add(in[0], tg_scalar(0.1)), out[1] = in[1];
    return tg_error();
}

static tg_tensor *time_past(tg_tensor *end)
{
    tg_tensor *carry[] = {tg_where(tg_greater(end, tg_scalar(1)), tg_scalar(0.7), tg_scalar(0.1)), end};
    return tg_while(is_before, ticking, NULL, carry, 2, 9) ? NULL : tg_mul(*carry, tg_ones_like(end));
}

STEP(timing, time_past(*x))

START_TEST(mapped_scalars_keep_their_digits)
{
    tg_tensor *ends = LIST_OF(TG_FLOAT64, 0.25, 1.05), *times = NULL;
    ASSERT_OK(tg_vmap(timing, NULL, &ends, NULL, 1, &times, 1));
    ASSERT_CLOSE(times, 1e-15, 0, 0.3, 1.1);
}
END_TEST

static tg_status doubling_each(tg_tensor *const *in, tg_tensor **out, void *context)
{
    (void)context;
    for (int i = 0; i < 4; i++) out[i] = tg_add(in[i], in[i]);
    return TG_OK;
}

/* There are more subsets than a body remembers answers for. */
START_TEST(one_body_is_differentiated_by_each_subset_of_its_carries)
{
    for (int subset = 1; subset < 32; subset++) {
        tg_tensor *carry[4], *xs[4], *gradients[4];
        int count = 0;
        for (int i = 0; i < 4; i++) {
            carry[i] = TG_VECTOR(i + 1);
            if (subset >> i & 1) xs[count++] = carry[i];
        }
        if (count == 0) continue;
        tg_tape_begin();
        ASSERT_OK(tg_scan(doubling_each, NULL, carry, 4, NULL, 0, NULL, 0, &(tg_scan_options){.length = 3}));
        ASSERT_OK(tg_backward(tg_square(tg_concat(carry, 4, 0)), TG_NO_TENSOR, xs, count, gradients));
        for (int i = 0; i < count; i++) ASSERT_EXACTLY(gradients[i], 128 * tg_item(xs[i]));
    }
}
END_TEST

static tg_status swing(tg_tensor *const *in, tg_tensor **out, void *is_paused)
{
    if (*(bool *)is_paused) tg_tape_pause();
    tg_tensor *cosine = tg_cos(*in);
    if (*(bool *)is_paused) tg_tape_resume();
    *out = tg_div(tg_mul(tg_sin(*in), cosine), in[1]);
    return tg_error();
}

/* The rule of each finds the other among the residuals, unless no derivative passes through that. */
START_TEST(a_kept_sine_and_cosine_serve_each_others_rules)
{
    bool is_paused = _i;
    double x = 0.7, slope = 1, curvature = 0, divisors[] = {0.5, 3, 0.25, 7, 1.5};
    tg_tensor *start = LIST_OF(TG_FLOAT64, x), *y = start,
              *rows = list_from(TG_FLOAT64, divisors, COUNT(divisors));
    for (int i = 0; i < COUNT(divisors); i++) {
        /* A paused cosine is a constant in the slope too. */
        double first = is_paused ? cos(x) * cos(x) : cos(2 * x), second = (is_paused ? -0.5 : -2) * sin(2 * x);
        curvature = (second * slope * slope + first * curvature) / divisors[i];
        slope *= first / divisors[i], x = sin(2 * x) / 2 / divisors[i];
    }
    tg_tape_begin();
    ASSERT_OK(tg_scan(swing, &is_paused, &y, 1, &rows, 1, NULL, 0, NULL));
    tg_tensor *gradient = gradient_by(y, start);
    ASSERT_CLOSE(gradient, 1e-13, 0, slope);
    ASSERT_CLOSE(backward_by(gradient, start), 1e-13, 0, curvature);
}
END_TEST

static tg_status divide(tg_tensor *const *in, tg_tensor **out, void *context)
{
    (void)context, *out = tg_div(*in, in[1]);
    return tg_error();
}

/* The inverses of these overflow or lose digits, though no quotient does. */
START_TEST(a_gradient_is_divided_by_extreme_numbers)
{
    static const double divisors[] = {0x1.8p-1060, 0x1.7p1023, 0, HUGE_VAL, 3};
    double divisor = divisors[_i], dy = divisor < 1 ? 0x1p-100 : 0x1.3p100;
    tg_tensor *x = LIST_OF(TG_FLOAT64, dy), *y = x, *rows = LIST_OF(TG_FLOAT64, 1, divisor, 1),
              *gradient = NULL;
    tg_tape_begin();
    ASSERT_OK(tg_scan(divide, NULL, &y, 1, &rows, 1, NULL, 0, NULL));
    ASSERT_OK(tg_backward(y, LIST_OF(TG_FLOAT64, dy), &x, 1, &gradient));
    ASSERT_CLOSE(gradient, divisor == 3 ? 3e-16 : 0, 0, dy / divisor);
}
END_TEST

static tg_status add_and_take_away(tg_tensor *const *in, tg_tensor **out, void *factors)
{
    tg_tensor *root = tg_sqrt(in[1]), **factor = factors;
    *out = tg_add(*in, tg_sub(tg_mul(factor[0], root), tg_mul(factor[1], root)));
    return tg_error();
}

START_TEST(gradients_that_cancel_still_stop_an_infinite_slope)
{
    tg_tensor *factors[] = {LIST_OF(TG_FLOAT64, 0.3), LIST_OF(TG_FLOAT64, 0.3)}, *y = LIST_OF(TG_FLOAT64, 1),
              *rows = LIST_OF(TG_FLOAT64, 1, 0, 4, 1e-40);
    tg_tape_begin();
    ASSERT_OK(tg_scan(add_and_take_away, factors, &y, 1, &rows, 1, NULL, 0, NULL));
    ASSERT_EXACTLY(backward_by(tg_scale(y, 0.7), rows), 0, 0, 0, 0);
}
END_TEST

static tg_status set_nothing(tg_tensor *const *in, tg_tensor **out, void *status)
{
    (void)in, (void)out;
    return *(tg_status *)status;
}

static tg_tensor *always(tg_tensor *const *carry, void *context)
{
    (void)carry, (void)context;
    return tg_ones(TG_BOOL, TG_NO_DIMS);
}

START_TEST(an_error_names_the_function_that_is_at_fault)
{
    tg_status status = TG_OK;
    tg_tensor *x = TG_VECTOR(1), *y = x, *pair[] = {x, x};
    ASSERT_FAILS_WITH(tg_scan(set_nothing, &status, &y, 1, &x, 1, NULL, 0, NULL), TG_ERROR_ARGUMENT,
                      "tg_scan: 'body' must set output 0");
    ASSERT_FAILS_WITH(tg_cond(always(NULL, NULL), divide, set_nothing, &status, pair, 2, &y, 1),
                      TG_ERROR_ARGUMENT, "tg_cond: 'if_false' must set output 0");
    status = TG_ERROR_SHAPE;
    ASSERT_FAILS_WITH(tg_while(always, set_nothing, &status, &x, 1, 3), TG_ERROR_SHAPE,
                      "tg_while: 'body' failed");
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, an_error_names_the_function_that_is_at_fault);
    tcase_add_test(cases, gradients_that_cancel_still_stop_an_infinite_slope);
    tcase_add_loop_test(cases, a_kept_sine_and_cosine_serve_each_others_rules, 0, 2);
    tcase_add_loop_test(cases, a_gradient_is_divided_by_extreme_numbers, 0, 5);
    tcase_add_test(cases, one_body_is_differentiated_by_each_subset_of_its_carries);
    ADD_FOR_ROWS(two_carries_may_be_given_one_tensor, every_float_dtype);
    tcase_add_loop_test(cases, only_a_gradient_that_would_pass_through_an_assignment_is_refused, 0, 3);
    tcase_add_test(cases, the_librarys_own_first_times_are_no_mistake_of_the_body);
    tcase_add_test(cases, a_ladder_of_branches_is_traced_in_linear_time);
    tcase_add_test(cases, no_backward_function_is_called_after_its_tape_has_ended);
    tcase_add_test(cases, mapped_scalars_keep_their_digits);
    tcase_add_test(cases, a_scan_goes_either_way_and_leaves_its_tensors_alone);
    tcase_add_test(cases, a_scalar_carry_takes_the_dtype_that_the_body_gives_it);
    tcase_add_test(cases, each_call_sees_the_numbers_and_tensors_of_its_time);
    tcase_add_loop_test(cases, derivatives_of_a_power_to_the_fourth_order, 0, 3);
    tcase_add_test(cases, a_while_stops_at_its_limit_and_runs_each_example_as_far_as_it_needs);
    tcase_add_loop_test(cases, only_the_steps_that_run_draw_assign_or_fail, 0, 2);
    tcase_add_test(cases, mapped_draws_are_those_of_examples_in_turn_from_one_call);
    tcase_add_loop_test(cases, a_refused_allocation_changes_no_variable_and_leaks_nothing, 0, 2);
    ADD_FOR_ROWS(a_mistaken_body_is_refused_each_time, mistakes);
    tcase_add_test(cases, a_while_that_may_fail_has_a_tangent_of_its_gradient_in_a_scan);
    tcase_add_test(cases, lengths_conditions_and_branches_must_agree);
    tcase_add_test(cases, a_gradient_keeps_only_what_its_steps_need);
    tcase_add_loop_test(cases, tapes_and_plans_count_against_the_limit, 0, 2);
    tcase_add_test(cases, a_compiled_write_of_a_row_copies_nothing_else);
    tcase_add_test(cases, plans_share_what_they_make_of_the_same_weights);
    tcase_add_test(cases, several_threads_run_one_program);
}
