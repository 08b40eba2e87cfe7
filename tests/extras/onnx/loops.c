/* Saved loops and branches must give what the function gives, from files that do not grow with the steps. */
#include <sys/stat.h>

#include "runtime/platform/base.h"
#include "tests/extras/files/scratch.h"
#include "tests/extras/onnx/runtime.h"

static int64_t length;

#define BODY(name) static tg_status name(tg_tensor *const *in, tg_tensor **out, UNUSED void *context)

BODY(decay)
{
    out[0] = tg_tanh(tg_add(tg_mul(in[0], context), in[1]));
    out[1] = tg_square(out[0]);
    return TG_OK;
}

static tg_tensor *scanned(tg_tensor *x, tg_scan_options options)
{
    tg_tensor *state = x, *ys = NULL,
              *xs = tg_mul(tg_expand_dims(tg_cumsum(tg_broadcast_to(tg_at(x, 0), TG_DIMS(length)), 0), 1),
                           tg_scale(x, 0.01));
    tg_scan(decay, tg_cos(x), &state, 1, &xs, 1, &ys, 1, &options);
    return tg_add(state, tg_add(tg_mean(ys, TG_DIMS(0)), tg_at(ys, 1)));
}

static tg_tensor *forwards(tg_tensor *x) { return scanned(x, (tg_scan_options){0}); }
static tg_tensor *backwards(tg_tensor *x) { return scanned(x, (tg_scan_options){.reverse = true}); }
static tg_tensor *in_parts(tg_tensor *x) { return scanned(x, (tg_scan_options){.recompute = true}); }

static tg_tensor *is_large(tg_tensor *const *x, UNUSED void *context)
{
    return tg_greater(tg_sum(tg_square(*x), TG_ALL_AXES), tg_scalar(0.5));
}

BODY(halve) { return *out = tg_scale(tg_sin(*in), 0.5), TG_OK; }
BODY(bend) { return *out = tg_exp(*in), TG_OK; }

static tg_tensor *shrunk(tg_tensor *x)
{
    tg_while(is_large, halve, NULL, &x, 1, 9);
    return x;
}

static tg_tensor *chosen(tg_tensor *x)
{
    tg_tensor *y = NULL;
    tg_cond(is_large(&x, NULL), halve, bend, NULL, &x, 1, &y, 1);
    return y;
}

BODY(choose_and_shrink) { return *out = tg_add(shrunk(chosen(*in)), tg_scale(context, 0.3)), TG_OK; }

static tg_tensor *nested(tg_tensor *x)
{
    tg_scan(choose_and_shrink, x, &x, 1, NULL, 0, NULL, 0, &(tg_scan_options){length});
    return x;
}

static tg_tensor *written(tg_tensor *x)
{
    tg_tensor *table = tg_mul(tg_expand_dims(x, 1), TG_VECTOR(1, 2, 3, 4));
    return tg_slice_update_at(table, tg_sin(tg_slice(table, TG_DIMS(0, 1), TG_DIMS(-1, 2))), tg_argmax(x, 0),
                              1);
}

/* A second derivative goes by the layer's formula. */
static tg_tensor *recurrent(tg_tensor *x)
{
    tg_tensor *weights = tg_reshape(tg_linspace(TG_FLOAT32, -1, 1, 27), TG_DIMS(3, 9));
    return tg_mean(
        tg_gru(tg_broadcast_to(x, TG_DIMS(1, length, 3)), weights, weights, TG_NO_TENSOR, TG_NO_TENSOR),
        TG_DIMS(1));
}

static tg_tensor *(*const functions[])(tg_tensor *x) = {forwards, backwards, in_parts, shrunk,
                                                        chosen,   nested,    written,  recurrent};

BODY(with_gradient)
{
    tg_tape_begin();
    out[0] = functions[*(const int *)context](*in);
    out[1] = backward_by(tg_square(out[0]), *in);
    return tg_error();
}

/* Returns the size of the file. */
static long save(tg_step_function *f, void *context, tg_tensor *x, int output_count)
{
    tg_tensor *ys[2];
    tg_program *program = tg_compile(f, context, 1, output_count);
    ASSERT_OK(tg_run(program, &x, ys));
    ASSERT_OK(tg_onnx_save(program, scratch_path("saved.onnx")));
    tg_program_free(program);
    struct stat file;
    ck_assert_int_eq(stat(scratch_path("saved.onnx"), &file), 0);
    return file.st_size;
}

static void assert_saved_rightly(tg_step_function *f, void *context, tg_tensor *x, int output_count)
{
    tg_tensor *got[2], *expected[2];
    ASSERT_OK(open_saved(scratch_path("saved.onnx")));
    ASSERT_OK(run_saved(&x, 1, got, output_count));
    close_saved();
    ASSERT_OK(f(&x, expected, context));
    for (int i = 0; i < output_count; i++) ASSERT_NOTHING_WRONG(wrong_tensor(got[i], expected[i], 1e-4, 1e-5));
}

START_TEST(loops_come_back_with_their_gradients)
{
    length = 7;
    save(with_gradient, &_i, TG_VECTOR(1, 1, 1), 2);
    assert_saved_rightly(with_gradient, &_i, TG_VECTOR(0.3F, -0.2F, 0.1F), 2);
    assert_saved_rightly(with_gradient, &_i, TG_VECTOR(1.5F, -1, 2), 2);
}
END_TEST

START_TEST(files_do_not_grow_with_the_steps)
{
    static const int looping[] = {0, 1, 5};
    int index = looping[_i];
    length = 200;
    long small = save(with_gradient, &index, TG_VECTOR(1, 1, 1), 2);
    length = 2000;
    ck_assert_int_le(save(with_gradient, &index, TG_VECTOR(1, 1, 1), 2), small + 64);
}
END_TEST

BODY(shrink) { return *out = tg_scale(*in, 0.5), TG_OK; }

BODY(shrink_thrice_at_most)
{
    *out = *in;
    return tg_while(is_large, shrink, NULL, out, 1, 3);
}

START_TEST(a_saved_while_fails_past_its_limit)
{
    save(shrink_thrice_at_most, NULL, TG_VECTOR(1), 1);
    assert_saved_rightly(shrink_thrice_at_most, NULL, TG_VECTOR(4), 1);
    tg_tensor *x = TG_VECTOR(8), *y = NULL;
    ASSERT_OK(open_saved(scratch_path("saved.onnx")));
    ASSERT_FAILS_WITH(run_saved(&x, 1, &y, 1), tg_error(), "Gather");
    close_saved();
}
END_TEST

/* Neighbouring windows overlap. */
BODY(gradient_of_slices)
{
    tg_tape_begin();
    tg_tensor *sum = tg_scalar(0);
    for (int64_t i = 0; i + 1 < tg_dim(*in, 1); i++)
        sum = tg_add(sum, tg_sin(tg_slice(*in, TG_DIMS(0, i), TG_DIMS(-1, 2))));
    *out = backward_by(sum, *in);
    return tg_error();
}

START_TEST(the_gradient_of_a_loop_of_slices_is_linear_in_size)
{
    long large = save(gradient_of_slices, NULL, tg_ones(TG_FLOAT32, TG_DIMS(3, 400)), 1);
    ck_assert_int_le(large, 11 * save(gradient_of_slices, NULL, tg_ones(TG_FLOAT32, TG_DIMS(3, 40)), 1));
    assert_saved_rightly(gradient_of_slices, NULL, drawn_tensor(TG_FLOAT32, TG_DIMS(3, 40), -1, 1), 1);
}
END_TEST

void add_tests(TCase *cases)
{
    ADD_FOR_ROWS(loops_come_back_with_their_gradients, functions);
    tcase_add_loop_test(cases, files_do_not_grow_with_the_steps, 0, 3);
    tcase_add_test(cases, a_saved_while_fails_past_its_limit);
    tcase_add_test(cases, the_gradient_of_a_loop_of_slices_is_linear_in_size);
}
