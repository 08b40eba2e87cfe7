/* What is particular to each transform, and how they nest. */
#include <math.h>

#include "tests/program/running.h"

static int calls;
static tg_tensor *w;
static tg_generator *generator;

static tg_tensor *mapped(tg_step_function *f, tg_tensor *x)
{
    tg_tensor *y = NULL;
    tg_vmap(f, NULL, &x, NULL, 1, &y, 1);
    return y;
}

#define MATRIX(...) TENSOR_OF(TG_FLOAT32, TG_DIMS(-1, 2), __VA_ARGS__)

/* ---- tg_vmap ---- */

STEP(weighted_squares, tg_sum(tg_mul(w, tg_square(*x)), TG_ALL_AXES))
STEP(cubed, tg_mul(*x, tg_square(*x)))
STEP(each_cubed, mapped(cubed, *x))
STEP(unmoved, w)
STEP(branching, tg_item(tg_sum(*x, TG_ALL_AXES)) > 0 ? *x : tg_neg(*x))
STEP(ragged, tg_rows(*x, 0, tg_item(tg_sum(*x, TG_ALL_AXES)) > 0 ? 1 : 2))
STEP(looking_up, tg_gather(w, *x, 0))

START_TEST(a_map_calls_f_once_and_passes_gradients_to_all_that_it_read)
{
    w = TG_VECTOR(1, 10);
    tg_tensor *x = MATRIX(1, 2, 3, 4, 5, 6);
    tg_tape_begin();
    tg_tensor *y = mapped(weighted_squares, x);
    ASSERT_EXACTLY(y, 41, 169, 385);
    ck_assert_int_eq(calls, 1);
    ASSERT_EXACTLY(gradient_by(y, w), 35, 56);
    ASSERT_EXACTLY(backward_by(y, x), 2, 40, 6, 80, 10, 120);
    ASSERT_EXACTLY(mapped(each_cubed, x), 1, 8, 27, 64, 125, 216);
    ASSERT_EXACTLY(mapped(unmoved, x), 1, 10, 1, 10, 1, 10);
    ASSERT_EXACTLY(mapped(looking_up, LIST_OF(TG_INT32, 1, 0, 1)), 10, 1, 10);
    ASSERT_NULL_WITH(mapped(looking_up, LIST_OF(TG_INT32, 1, 0, 2)), TG_ERROR_SHAPE, "gather: element 2");
}
END_TEST

START_TEST(a_function_that_reads_elements_is_called_for_each_example)
{
    ASSERT_EXACTLY(mapped(branching, MATRIX(1, 2, -3, 1, 5, 6)), 1, 2, 3, -1, 5, 6);
    ck_assert_int_eq(calls, 3);
    ASSERT_NULL_WITH(mapped(ragged, MATRIX(1, 2, -3, 1)), TG_ERROR_SHAPE,
                     "tg_vmap: output 0 of 'f' has another shape for example 1");
}
END_TEST

START_TEST(the_mapped_axes_must_agree)
{
    tg_tensor *xs[] = {TG_VECTOR(1, 2), TG_VECTOR(1, 2, 3)}, *y = NULL;
    ASSERT_FAILS_WITH(tg_vmap(cubed, NULL, xs, NULL, 2, &y, 1), TG_ERROR_SHAPE, "input 1 has shape [3]");
    ASSERT_FAILS_WITH(tg_vmap(cubed, NULL, xs, (bool[]){false, false}, 2, &y, 1), TG_ERROR_ARGUMENT,
                      "at least one of 'inputs' must be mapped");
    ASSERT_NULL_WITH(mapped(cubed, tg_scalar(1)), TG_ERROR_SHAPE, "input 0 has shape []");
    ASSERT_NULL_WITH(mapped(cubed, tg_zeros(TG_FLOAT32, TG_DIMS(0))), TG_ERROR_SHAPE, "input 0 has shape [0]");
}
END_TEST

static tg_tensor *forward_identity(tg_frame *frame) { return frame->inputs[0]; }

/* Would mix the examples if it saw them together. */
static void backward_centered(const tg_frame *frame, tg_tensor *dy, tg_tensor **gradients)
{
    (void)frame;
    *gradients = tg_sub(dy, tg_mean(dy, TG_ALL_AXES));
}

STEP(centering_gradient, tg_custom_gradient(forward_identity, backward_centered, NULL, x, 1))

START_TEST(a_custom_gradient_sees_one_example)
{
    tg_tensor *x = MATRIX(1, 3, 10, 20);
    tg_tape_begin();
    ASSERT_EXACTLY(backward_by(tg_mul(mapped(centering_gradient, x), tg_stop_gradient(x)), x), -1, 1, -5, 5);
}
END_TEST

/* ---- Jacobians ---- */

static tg_tensor *running_squares(tg_tensor *x, void *context)
{
    (void)context, calls++;
    return tg_scale(tg_cumsum(tg_square(x), 0), tg_item(tg_rows(x, 0, 1)));
}

START_TEST(a_jacobian_of_many_rows_comes_in_parts_and_f_may_read_elements)
{
    enum { LENGTH = 800 };
    tg_tensor *x = tg_range(TG_FLOAT32, 1, LENGTH + 1, 1);
    tg_tensor *expected = tg_band_part(tg_broadcast_to(tg_scale(x, 2), TG_DIMS(LENGTH, LENGTH)), -1, 0);
    ASSERT_COPY(tg_jacobian(running_squares, NULL, x), expected);
    ck_assert_int_eq(calls, 1);
}
END_TEST

/* ---- Forward mode ---- */

static tg_tensor *cube(tg_tensor *const *xs, void *context)
{
    (void)context, calls++;
    return tg_mul(*xs, tg_square(*xs));
}

static tg_tensor *tangent_by(tg_function *f, tg_tensor *x)
{
    return tg_value_and_tangent(f, NULL, &x, 1, (tg_tensor *[]){tg_ones_like(x)}, NULL);
}

#define FUNCTION(name, expression)                              \
    static tg_tensor *name(tg_tensor *const *xs, void *context) \
    {                                                           \
        (void)xs, (void)context;                                \
        return expression;                                      \
    }

FUNCTION(stopped, tg_stop_gradient(*xs))
FUNCTION(detached, tg_mul(*xs, tg_detach(*xs)))
FUNCTION(constant, TG_VECTOR(1))
FUNCTION(quantized, tg_dequantize(tg_quantize(*xs, TG_QINT8, 1, 0)))
FUNCTION(centered, tg_mul(tg_custom_gradient(forward_identity, backward_centered, NULL,
                                             (tg_tensor *[]){tg_square(*xs)}, 1),
                          tg_scalar(3)))

START_TEST(tangents_follow_the_rules_of_gradients)
{
    tg_tensor *x = TG_VECTOR(1, 3);
    ASSERT_EXACTLY(tangent_by(stopped, x), 0, 0);
    ASSERT_EXACTLY(tangent_by(detached, x), 1, 3);
    ASSERT_EXACTLY(tangent_by(centered, x), -6, 6);
    ASSERT_NULL_WITH(tangent_by(constant, x), TG_ERROR_GRADIENT,
                     "tg_value_and_tangent: no op leads from an x with a tangent");
    ASSERT_NULL_WITH(tangent_by(quantized, x), TG_ERROR_GRADIENT, "gradient function not found for 'quantize'");
    ASSERT_NULL_WITH(tg_value_and_tangent(cube, NULL, &x, 1, (tg_tensor *[]){TG_VECTOR(1)}, NULL),
                     TG_ERROR_SHAPE, "number 0 of 'tangents' must be float32[2]");
}
END_TEST

enum { BLOCKS = 50, ROWS = 256, WIDTH = 64, BYTES = ROWS * WIDTH * 4 };

static tg_tensor *block(tg_tensor *const *xs, void *context)
{
    (void)context;
    tg_tensor *hidden = tg_dense(tg_dense(tg_dense(*xs, w, TG_NO_TENSOR, "gelu"), w, TG_NO_TENSOR, "tanh"), w,
                                 TG_NO_TENSOR, "swish");
    return tg_reshape(tg_add(*xs, generator ? tg_dropout(generator, hidden, 0.5) : hidden),
                      TG_DIMS(ROWS, WIDTH));
}

static tg_tensor *blocks(tg_tensor *const *xs, void *recomputes)
{
    tg_tensor *x = tg_clone(*xs);
    for (int i = 0; i < BLOCKS; i++) {
        tg_scope_begin();
        tg_tensor *y = tg_scope_return(recomputes ? tg_recompute(block, NULL, &x, 1) : block(&x, NULL));
        tg_dispose(x);
        x = y;
    }
    return x;
}

START_TEST(forward_mode_keeps_no_history)
{
    w = drawn_tensor(TG_FLOAT32, TG_DIMS(WIDTH, WIDTH), -0.1, 0.1);
    tg_tensor *x = drawn_tensor(TG_FLOAT32, TG_DIMS(ROWS, WIDTH), -1, 1);
    size_t before = tg_live_bytes();
    tg_reset_peak_bytes();
    ck_assert_ptr_nonnull(tangent_by(blocks, x));
    ck_assert_uint_lt(tg_peak_bytes() - before, 20 * (size_t)BYTES);
}
END_TEST

/* ---- Recomputation ---- */

static tg_tensor *gradient_of_blocks(tg_tensor *x, void *recomputes)
{
    tg_tape_begin();
    return backward_by(blocks(&x, recomputes), w);
}

STEP(recomputing, gradient_of_blocks(*x, &calls))

START_TEST(recomputed_blocks_draw_the_same_and_peak_at_under_a_quarter)
{
    w = drawn_tensor(TG_FLOAT32, TG_DIMS(WIDTH, WIDTH), -0.05, 0.05);
    tg_tensor *x = drawn_tensor(TG_FLOAT32, TG_DIMS(ROWS, WIDTH), -1, 1), *gradients[4];
    tg_program *program = tg_compile(recomputing, NULL, 1, 1);
    size_t peaks[4], before = tg_live_bytes();
    uint64_t states[4];
    generator = tg_generator_new(0);
    for (int i = 0; i < 4; i++) {
        ASSERT_OK(tg_generator_set_state(generator, 3));
        tg_reset_peak_bytes();
        tg_scope_begin();
        gradients[i] = tg_scope_return(i < 2 ? gradient_of_blocks(x, i ? &calls : NULL) : run_on(program, x));
        peaks[i] = tg_peak_bytes() - before;
        ASSERT_OK(tg_generator_get_state(generator, &states[i]));
        ck_assert_uint_eq(states[i], states[0]);
        ASSERT_NOTHING_WRONG(wrong_tensor(gradients[i], gradients[0], 1e-4, 1e-2));
        ck_assert_msg(i == 0 || peaks[i] < peaks[0] / 4, "form %d took %zu of %zu bytes", i, peaks[i],
                      peaks[0]);
    }
    tg_program_free(program);
    tg_generator_free(generator);
}
END_TEST

FUNCTION(counting, tg_assign(w, tg_shift(w, 1)) ? NULL : tg_mul(*xs, w))
FUNCTION(keeping, (tg_keep(tg_neg(*xs)), *xs))
FUNCTION(overwriting, tg_activate_in_place(*xs, "tanh", NULL, 0))

START_TEST(assignments_happen_once_and_nothing_leaves_by_the_side)
{
    w = tg_variable(TG_VECTOR(1));
    tg_tensor *x = TG_VECTOR(5);
    tg_tape_begin();
    ASSERT_NULL_WITH(tg_recompute(keeping, NULL, &x, 1), TG_ERROR_ARGUMENT,
                     "tg_keep: a function that is traced cannot");
    ASSERT_NULL_WITH(tg_recompute(overwriting, NULL, (tg_tensor *[]){tg_clone(x)}, 1), TG_ERROR_ARGUMENT,
                     "overwrote input 0");
    ASSERT_EXACTLY(backward_by(tg_recompute(counting, NULL, &x, 1), x), 2);
    ASSERT_EXACTLY(w, 2);
    tg_dispose(w);
}
END_TEST

/* ---- Nesting. Each takes a function of one x, and keeps it or differentiates it. ---- */

enum transform { GRADIENT, TANGENT, JACOBIAN, MAP, RECOMPUTE, TRANSFORMS };

struct nest {
    enum transform transforms[3];
    int depth;
};

static tg_function nested;

static tg_tensor *nested_unary(tg_tensor *x, void *nest) { return nested(&x, nest); }

static tg_status nested_step(tg_tensor *const *xs, tg_tensor **y, void *nest)
{
    return (*y = nested(xs, nest)) ? TG_OK : tg_error();
}

/* The innermost function is e^(2 x), element by element, with a fused op in it. */
static tg_tensor *nested(tg_tensor *const *xs, void *context)
{
    struct nest inner = *(struct nest *)context;
    tg_tensor *x = *xs, *y = NULL, *flat = tg_reshape(x, TG_DIMS(-1, 1));
    if (inner.depth-- == 0)
        return tg_reshape(
            tg_square(tg_exp(tg_dense(flat, tg_ones(TG_FLOAT64, TG_DIMS(1, 1)), TG_NO_TENSOR, "relu"))),
            tg_shape(x));
    switch (inner.transforms[inner.depth]) {
    case GRADIENT: return tg_value_and_grad(nested_unary, &inner, x, TG_NO_TENSOR, NULL);
    case TANGENT:
        return tg_value_and_tangent(nested, &inner, xs, 1, (tg_tensor *[]){tg_ones(TG_FLOAT64, tg_shape(x))},
                                    NULL);
    case JACOBIAN:
        return tg_reshape(tg_sum(tg_jacobian(nested_unary, &inner, flat), TG_DIMS(0, 1)), tg_shape(x));
    case MAP:
        return tg_vmap(nested_step, &inner, (tg_tensor *[]){tg_stack((tg_tensor *[]){tg_neg(x), x}, 2, 0)},
                       NULL, 1, &y, 1)
                   ? NULL
                   : tg_reshape(tg_rows(y, 1, 1), tg_shape(x));
    default: return tg_recompute(nested, &inner, xs, 1);
    }
}

START_TEST(any_three_transforms_nest_and_compile)
{
    struct nest nest = {{_i % TRANSFORMS, _i / TRANSFORMS % TRANSFORMS, _i / TRANSFORMS / TRANSFORMS}, 3};
    double factor = 1;
    for (int i = 0; i < nest.depth; i++) factor *= nest.transforms[i] < MAP ? 2 : 1;
    tg_program *program = tg_compile(nested_step, &nest, 1, 1);
    for (int run = 0; run < 3; run++) {
        double a = 0.25 * (run + 1);
        tg_tensor *x = LIST_OF(TG_FLOAT64, a, 1);
        ASSERT_CLOSE(run ? run_on(program, x) : nested(&x, &nest), 1e-13, 0, factor * exp(2 * a),
                     factor * exp(2));
    }
    tg_program_free(program);
}
END_TEST

STEP(loss_for_label, tg_softmax_cross_entropy(TG_VECTOR(1, 2, 3), *x))
FUNCTION(with_detached_weight, tg_mul(*xs, tg_detach(w)))

START_TEST(what_a_transform_wraps_keeps_its_errors)
{
    ASSERT_NULL_WITH(mapped(loss_for_label, LIST_OF(TG_INT32, 0, 7)), TG_ERROR_SHAPE,
                     "is 7, outside the range");
    tg_tensor *x = TG_VECTOR(2);
    w = TG_VECTOR(3);
    tg_tape_begin();
    tg_tensor *y = tg_recompute(with_detached_weight, NULL, &x, 1);
    ASSERT_EXACTLY(gradient_by(y, x), 3);
    ASSERT_NULL_WITH(backward_by(y, w), TG_ERROR_GRADIENT, "Cannot compute gradient");
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, what_a_transform_wraps_keeps_its_errors);
    tcase_add_test(cases, a_map_calls_f_once_and_passes_gradients_to_all_that_it_read);
    tcase_add_test(cases, a_function_that_reads_elements_is_called_for_each_example);
    tcase_add_test(cases, the_mapped_axes_must_agree);
    tcase_add_test(cases, a_custom_gradient_sees_one_example);
    tcase_add_test(cases, a_jacobian_of_many_rows_comes_in_parts_and_f_may_read_elements);
    tcase_add_test(cases, tangents_follow_the_rules_of_gradients);
    tcase_add_test(cases, forward_mode_keeps_no_history);
    tcase_add_test(cases, recomputed_blocks_draw_the_same_and_peak_at_under_a_quarter);
    tcase_add_test(cases, assignments_happen_once_and_nothing_leaves_by_the_side);
    tcase_add_loop_test(cases, any_three_transforms_nest_and_compile, 0, TRANSFORMS * TRANSFORMS * TRANSFORMS);
}
