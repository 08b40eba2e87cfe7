/* The tape's rules: what it records, for how long, and what a backward pass leaves. */
#include <math.h>

#include "runtime/tensors/thread.h"
#include "tests/helpers/support.h"

#define ASSERT_UNCONNECTED(call) ASSERT_NULL_WITH(call, TG_ERROR_GRADIENT, "Cannot compute gradient")
#define ASSERT_NO_TAPE(call)                                \
    do {                                                    \
        call;                                               \
        ASSERT_ERROR(TG_ERROR_GRADIENT, "no tape is open"); \
    } while (0)

static tg_tensor *cube(tg_tensor *x) { return tg_mul(tg_square(x), x); }

START_TEST(gradients_repeat_and_backward_ends_the_tape)
{
    tg_tensor *x = TG_VECTOR(2, 3);
    ASSERT_NO_TAPE(gradient_by(x, x));
    ASSERT_NO_TAPE(backward_by(x, x));
    tg_tape_begin();
    tg_tensor *y = cube(x), *first = gradient_by(y, x);
    ASSERT_EXACTLY(gradient_by(y, x), 12, 27);
    ASSERT_EXACTLY(gradient_by(gradient_by(first, x), x), 6, 6);
    ASSERT_EXACTLY(backward_by(y, x), 12, 27);
    ASSERT_EXACTLY(first, 12, 27);
    ASSERT_NO_TAPE(tg_tape_end());
}
END_TEST

START_TEST(an_x_may_be_intermediate_repeated_or_y_itself)
{
    tg_tensor *x = TG_VECTOR(3), *dy = TG_VECTOR(10), *gradients[4];
    tg_tape_begin();
    tg_tensor *h = tg_scale(x, 2), *y = tg_mul(h, h), *xs[] = {h, x, x, y};
    ASSERT_OK(tg_backward(y, dy, xs, COUNT(xs), gradients));
    ASSERT_EXACTLY(tg_concat(gradients, COUNT(xs), 0), 120, 240, 240, 10);

    /* Each has a handle and a value of its own. */
    for (int i = 1; i < COUNT(xs); i += 2) *(float *)tg_mutable_data(gradients[i]) = 0;
    ASSERT_EXACTLY(gradients[2], 240);
    ASSERT_EXACTLY(dy, 10);
}
END_TEST

START_TEST(a_scalar_dy_takes_the_dtype_of_y)
{
    tg_tensor *x = tg_fill(TG_FLOAT64, TG_NO_DIMS, 3);
    ASSERT_COPY(tg_grad(tg_neg, x, tg_scalar(0.1)), tg_fill(TG_FLOAT64, TG_NO_DIMS, -0.1));
}
END_TEST

START_TEST(a_gradient_depends_on_all_that_its_y_does)
{
    tg_tensor *x = TG_VECTOR(2), *offset = TG_VECTOR(5), *dy = TG_VECTOR(7), *stranger = TG_VECTOR(1),
              *slope = NULL;
    tg_tape_begin();
    ASSERT_OK(tg_gradients(tg_add(tg_scale(x, 3), offset), dy, &x, 1, &slope));
    ASSERT_EXACTLY(gradient_by(slope, x), 0);
    ASSERT_EXACTLY(gradient_by(slope, offset), 0);
    ASSERT_EXACTLY(gradient_by(slope, dy), 3);
    ASSERT_UNCONNECTED(gradient_by(slope, stranger));
}
END_TEST

START_TEST(flat_ops_give_zeros_but_integers_cut_the_path)
{
    tg_tensor *x = TG_VECTOR(2.5);
    tg_tape_begin();
    ASSERT_EXACTLY(gradient_by(tg_floor(x), x), 0);
    ASSERT_EXACTLY(gradient_by(tg_mul(tg_stop_gradient(x), x), x), 2.5);
    ASSERT_UNCONNECTED(gradient_by(tg_cast(tg_cast(x, TG_INT32), TG_FLOAT32), x));
    ASSERT_NULL_WITH(gradient_by(tg_argmax(x, 0), x), TG_ERROR_DTYPE, "Argument 'y'");
    ASSERT_NULL_WITH(gradient_by(x, tg_argmax(x, 0)), TG_ERROR_DTYPE, "Argument 'x'");
}
END_TEST

START_TEST(the_caller_chooses_what_an_unconnected_x_gets)
{
    tg_tensor *xs[] = {TG_VECTOR(3), LIST_OF(TG_FLOAT16, 1, 2)}, *gradients[2];
    tg_tape_begin();
    ASSERT_OK(tg_backward_with(cube(xs[0]), TG_NO_TENSOR, xs, 2, gradients, TG_UNCONNECTED_ZEROS));
    ASSERT_EXACTLY(gradients[0], 27);
    ASSERT_COPY(gradients[1], LIST_OF(TG_FLOAT16, 0, 0));
    tg_tape_begin();
    ASSERT_OK(tg_backward_with(cube(xs[0]), TG_NO_TENSOR, xs, 2, gradients, TG_UNCONNECTED_NO_TENSOR));
    ck_assert_ptr_eq(gradients[1], TG_NO_TENSOR);
    tg_tape_begin();
    ASSERT_FAILS_WITH(tg_backward_with(xs[0], TG_NO_TENSOR, xs, 2, gradients, (tg_unconnected)3),
                      TG_ERROR_ARGUMENT, "is not a tg_unconnected");
}
END_TEST

START_TEST(a_failed_pass_leaves_nothing_behind)
{
    tg_tensor *xs[] = {TG_VECTOR(3), TG_VECTOR(4)}, *gradients[] = {xs[0], xs[0]};
    size_t bytes_off_tape = tg_live_bytes();
    tg_tape_begin();
    tg_scope_begin();
    tg_tensor *y = tg_scope_return(tg_tanh(cube(xs[0])));
    size_t tensors = tg_live_tensors();
    ASSERT_FAILS_WITH(tg_gradients(y, TG_NO_TENSOR, xs, 2, gradients), TG_ERROR_GRADIENT,
                      "x number 1, of shape [1]");
    ck_assert(!gradients[0] && !gradients[1] && tg_live_tensors() == tensors);

    ASSERT_FAILS_WITH(tg_backward(y, TG_NO_TENSOR, xs, 2, gradients), TG_ERROR_GRADIENT, "x number 1");
    ASSERT_NO_TAPE(tg_tape_end());
    ck_assert_uint_eq(tg_live_bytes(), bytes_off_tape + sizeof(float));

    tg_tape_begin();
    ASSERT_NULL_WITH(backward_by(tg_reshape(y, TG_DIMS(2)), y), TG_ERROR_SHAPE, "reshape");
    ASSERT_NO_TAPE(tg_tape_end());
}
END_TEST

/* A slope that was worked out during the failed pass is no longer on the tape, and must not pass for a
 * constant. */
START_TEST(higher_orders_are_right_after_a_failed_pass)
{
    tg_tensor *xs[] = {TG_VECTOR(0), TG_VECTOR(4)}, *gradients[2];
    tg_tape_begin();
    tg_tensor *y = tg_softplus(xs[0]);
    ASSERT_FAILS_WITH(tg_gradients(y, TG_NO_TENSOR, xs, 2, gradients), TG_ERROR_GRADIENT, "x number 1");
    ASSERT_NEAR(gradient_by(gradient_by(y, xs[0]), xs[0]), 0.25);
}
END_TEST

START_TEST(an_inner_tape_stays_on_the_outer_one)
{
    tg_tensor *x = TG_VECTOR(2);
    tg_tape_begin();
    tg_tensor *before = cube(x);
    tg_tape_begin();
    ASSERT_UNCONNECTED(gradient_by(before, x)); /* it sees only its own ops */
    tg_tensor *y = cube(x), *slope = backward_by(y, x);
    tg_tape_begin();
    tg_tensor *abandoned = tg_square(x);
    tg_tape_end();
    ASSERT_EXACTLY(gradient_by(y, x), 12);
    ASSERT_EXACTLY(gradient_by(abandoned, x), 4);
    ASSERT_EXACTLY(backward_by(tg_mul(slope, before), x), 15 * 16); /* 3 x^5 */
}
END_TEST

START_TEST(tapes_nest_deeply)
{
    enum { ORDER = 10, DEPTH = 100 };
    tg_tensor *x = LIST_OF(TG_FLOAT64, 0);
    for (int i = 0; i < DEPTH; i++) tg_tape_begin();
    tg_tensor *y = tg_exp(tg_scale(x, 2));
    for (int i = 0; i < DEPTH - ORDER; i++) tg_tape_end();
    for (int i = 0; i < ORDER; i++) y = backward_by(y, x);
    ASSERT_EXACTLY(y, 1 << ORDER);
    ASSERT_NO_TAPE(tg_tape_end());
}
END_TEST

START_TEST(what_is_computed_in_a_pause_is_constant)
{
    tg_tensor *x = TG_VECTOR(3);
    tg_tape_begin();
    tg_tape_pause();
    tg_tape_pause();
    tg_tape_resume();
    tg_tensor *square = tg_square(x);
    tg_tape_begin(); /* records for itself alone */
    tg_tensor *slope = backward_by(cube(x), x);
    tg_tensor *still_paused = tg_mul(square, x);
    tg_tape_resume();
    ASSERT_EXACTLY(gradient_by(tg_mul(square, x), x), 9);
    ASSERT_EXACTLY(gradient_by(tg_mul(slope, x), x), 27);
    ASSERT_UNCONNECTED(gradient_by(still_paused, x));
    tg_tape_resume();
    ASSERT_ERROR(TG_ERROR_GRADIENT, "the tape is not paused");
}
END_TEST

START_TEST(a_scope_ends_the_tapes_begun_in_it)
{
    tg_tensor *x = TG_VECTOR(3);
    tg_tape_begin();
    tg_scope_begin();
    tg_tape_begin();
    tg_tape_begin();
    tg_tensor *y = tg_scope_return(cube(x));
    ASSERT_EXACTLY(backward_by(y, x), 27);
    ASSERT_NO_TAPE(tg_tape_end());
}
END_TEST

START_TEST(the_tape_holds_values_not_handles)
{
    tg_tensor *x = TG_VECTOR(3), *weight = tg_variable(TG_VECTOR(5));
    tg_tape_begin();
    tg_tensor *y = tg_mul(x, weight), *old_weight = tg_clone(weight);
    ASSERT_OK(tg_assign(weight, tg_scale(x, 100)));
    ASSERT_EXACTLY(gradient_by(y, x), 5);
    ASSERT_UNCONNECTED(gradient_by(y, weight)); /* which now means its new value */
    ASSERT_NULL_WITH(gradient_by(cube(weight), x), TG_ERROR_GRADIENT,
                     "no gradient passes through an assignment");
    ASSERT_UNCONNECTED(gradient_by(old_weight, weight));

    tg_tensor *h = tg_scale(x, -1);
    ck_assert_ptr_eq(tg_activate_in_place(h, "square", NULL, 0), h);
    ASSERT_EXACTLY(gradient_by(cube(h), h), 3 * 81);
    ASSERT_EXACTLY(gradient_by(h, x), 6);

    y = tg_mul(x, weight);
    *(float *)tg_mutable_data(x) = 0;
    ASSERT_UNCONNECTED(gradient_by(y, x));
    ASSERT_EXACTLY(backward_by(y, weight), 3);
    tg_dispose(weight);
}
END_TEST

/* Keeps only the newest handle, so all that is alive is the tape's. */
static tg_tensor *repeated(tg_tensor *(*op)(tg_tensor *), tg_tensor *x, int count)
{
    tg_tensor *y = tg_clone(x);
    for (int i = 0; i < count; i++) {
        tg_tensor *next = op(y);
        tg_dispose(y);
        y = next;
    }
    return y;
}

START_TEST(the_tape_keeps_only_what_rules_read_and_frees_it_as_it_goes)
{
    enum { LAYERS = 50, BYTES = 400000 }; /* all records together take less than a tensor */
    tg_tensor *x = tg_ones(TG_FLOAT32, TG_DIMS(BYTES / 4));
    size_t before = tg_live_bytes();
    tg_tape_begin();
    tg_tensor *y = repeated(tg_neg, x, LAYERS);
    ck_assert_uint_eq((tg_live_bytes() - before) / BYTES, 1);
    y = repeated(tg_sin, y, LAYERS);
    ck_assert_uint_eq((tg_live_bytes() - before) / BYTES, LAYERS + 1);

    tg_reset_peak_bytes();
    ck_assert_ptr_nonnull(backward_by(y, x));
    ck_assert_uint_le(tg_peak_bytes(), before + (size_t)(LAYERS + 5) * BYTES);
    ck_assert_uint_eq(tg_live_bytes(), before + (size_t)3 * BYTES); /* two ys and the gradient */
}
END_TEST

START_TEST(a_million_ops_take_no_stack_and_proportional_memory)
{
    size_t peaks[2];
    const int lengths[] = {125001, 1000001};
    tg_tensor *x = TG_VECTOR(7);
    ASSERT_OK(tg_set_allocator(&metering_allocator));
    for (int i = 0; i < COUNT(lengths); i++) {
        tg_tape_begin();
        ASSERT_EXACTLY(backward_by(repeated(tg_neg, x, lengths[i]), x), -1);
        peaks[i] = metered.peak;
    }
    ASSERT_OK(tg_set_allocator(NULL));
    ck_assert_uint_le(peaks[1], 9 * peaks[0]);
    ck_assert_uint_le(peaks[1] / (size_t)lengths[1], 1024);
}
END_TEST

/* A pass may take the curvature from an earlier one, whose records may have gone since. */
START_TEST(repeated_passes_give_every_order)
{
    enum { ALONE, AFTER_A_PASS, AFTER_A_DROPPED_PASS, AFTER_A_PAUSED_PASS };
    int before = _i % 4;
    tg_tensor *x = tg_fill(TG_FLOAT64, TG_DIMS(_i < 4 ? 1 : 300), 0.5);
    tg_tape_begin();
    tg_tensor *slope = gradient_by(tg_tanh(x), x);
    size_t length = tgi_thread()->tape.length;
    if (before == AFTER_A_PAUSED_PASS) tg_tape_pause();
    if (before != ALONE) gradient_by(slope, x);
    if (before == AFTER_A_PAUSED_PASS) tg_tape_resume();
    if (before == AFTER_A_DROPPED_PASS) forget_records_since(tgi_thread(), length);
    tg_tensor *curvature = gradient_by(slope, x), *again = gradient_by(slope, x);
    double y = tanh(0.5), s = 1 - y * y;
    ASSERT_CLOSE(tg_at(again, 0), 1e-14, 0, -2 * y * s);
    ASSERT_CLOSE(tg_at(backward_by(tg_add(tg_add(curvature, again), slope), x), 0), 1e-14, 0,
                 2 * s * (4 * y * y - 2 * s) - 2 * y * s);
}
END_TEST

/* Each step adds a sigmoid of x, whose slope is e / (1 + e)^2 with e = exp(-x). Of the same x, a step need keep
 * only its records. */
START_TEST(a_long_tape_finds_slopes_again_in_place_of_keeping_them)
{
    enum { STEPS = 1024, SIZE = 4096 };
    tg_tensor *x = tg_cast(tg_range(TG_FLOAT64, -16, 16, 32.0 / SIZE), TG_FLOAT32), *y = tg_zeros_like(x);
    size_t start = tg_live_bytes();
    tg_tape_begin();
    for (int i = 0; i < STEPS; i++) {
        tg_scope_begin();
        tg_tensor *next = tg_scope_return(tg_add(y, tg_sigmoid(x)));
        tg_dispose(y), y = next;
    }
    ck_assert_uint_le(tg_live_bytes() - start, sizeof(float) * SIZE * STEPS / 4);
    const double *xs = elements_of(x);
    double *slopes = zeroed_doubles(SIZE);
    for (int i = 0; i < SIZE; i++) slopes[i] = STEPS * exp(-xs[i]) / pow(1 + exp(-xs[i]), 2);
    ASSERT_NOTHING_WRONG(wrong_values(backward_by(y, x), slopes, SIZE, STEPS * 0x1p-24, 0));
}
END_TEST

/* w moves each column one place on, so h is x rotated. With y the sum of h h / 2, the gradient by x is x, and
 * that by w is the sum over the steps of h' (h w). The second round finds the blocks of the first in the cache.
 */
START_TEST(products_on_a_long_tape_are_exact)
{
    enum { STEPS = 160, ROWS = 10, WIDTH = 112 };
    double *xs = zeroed_doubles((int64_t)ROWS * WIDTH), *ws = zeroed_doubles((int64_t)WIDTH * WIDTH),
           *dws = zeroed_doubles((int64_t)WIDTH * WIDTH);
    for (int i = 0; i < ROWS * WIDTH; i++) xs[i] = i * i % 13 - 6;
    for (int i = 0; i < WIDTH; i++) ws[i * WIDTH + (i + 1) % WIDTH] = 1;
    for (int step = 0; step < STEPS; step++)
        for (int i = 0; i < WIDTH * WIDTH; i++) {
            int from = (i / WIDTH + 2 * WIDTH - step) % WIDTH, to = (i + 2 * WIDTH - step - 1) % WIDTH;
            for (int row = 0; row < ROWS; row++) dws[i] += xs[row * WIDTH + from] * xs[row * WIDTH + to];
        }
    tg_tensor *x = tg_reshape(list_from(TG_FLOAT32, xs, (int64_t)ROWS * WIDTH), TG_DIMS(ROWS, WIDTH)),
              *w = tg_reshape(list_from(TG_FLOAT32, ws, (int64_t)WIDTH * WIDTH), TG_DIMS(WIDTH, WIDTH));
    for (int round = 0; round < 2; round++) {
        tg_tensor *h = x, *gradients[2];
        tg_scope_begin();
        tg_tape_begin();
        for (int step = 0; step < STEPS; step++) h = tg_neg(tg_matmul(tg_neg(h), w));
        ASSERT_OK(tg_backward(h, h, (tg_tensor *[]){x, w}, 2, gradients));
        ASSERT_COPY(gradients[0], x);
        ASSERT_NOTHING_WRONG(wrong_values(gradients[1], dws, (int64_t)WIDTH * WIDTH, 0, 0));
        tg_scope_end();
    }
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, products_on_a_long_tape_are_exact);
    tcase_add_test(cases, a_long_tape_finds_slopes_again_in_place_of_keeping_them);
    tcase_add_loop_test(cases, repeated_passes_give_every_order, 0, 8);
    tcase_add_test(cases, gradients_repeat_and_backward_ends_the_tape);
    tcase_add_test(cases, an_x_may_be_intermediate_repeated_or_y_itself);
    tcase_add_test(cases, a_scalar_dy_takes_the_dtype_of_y);
    tcase_add_test(cases, a_gradient_depends_on_all_that_its_y_does);
    tcase_add_test(cases, flat_ops_give_zeros_but_integers_cut_the_path);
    tcase_add_test(cases, the_caller_chooses_what_an_unconnected_x_gets);
    tcase_add_test(cases, a_failed_pass_leaves_nothing_behind);
    tcase_add_test(cases, higher_orders_are_right_after_a_failed_pass);
    tcase_add_test(cases, an_inner_tape_stays_on_the_outer_one);
    tcase_add_test(cases, tapes_nest_deeply);
    tcase_add_test(cases, what_is_computed_in_a_pause_is_constant);
    tcase_add_test(cases, a_scope_ends_the_tapes_begun_in_it);
    tcase_add_test(cases, the_tape_holds_values_not_handles);
    tcase_add_test(cases, the_tape_keeps_only_what_rules_read_and_frees_it_as_it_goes);
    tcase_add_test(cases, a_million_ops_take_no_stack_and_proportional_memory);
}
