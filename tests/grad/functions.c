/* Gradients of functions: tg_grad's forms, Jacobians, Hessians and their products. */
#include "tests/helpers/support.h"

static tg_tensor *times_context(tg_tensor *x, void *context) { return tg_mul(x, context); }

START_TEST(the_context_reaches_f_and_the_value_is_optional)
{
    tg_tensor *x = TG_VECTOR(2, 3), *factor = TG_VECTOR(5, 7), *y = NULL;
    ASSERT_EXACTLY(tg_value_and_grad(times_context, factor, x, TG_VECTOR(1, 10), &y), 5, 70);
    ASSERT_EXACTLY(y, 10, 21);
    ASSERT_EXACTLY(tg_value_and_grad(times_context, factor, x, TG_NO_TENSOR, NULL), 5, 7);
}
END_TEST

static tg_tensor *product_of_all(tg_tensor *const *xs, void *context)
{
    return tg_prod(tg_concat(xs, *(const int *)context, 0), TG_ALL_AXES);
}

START_TEST(each_of_many_inputs_gets_its_own_gradient)
{
    tg_tensor *two = TG_VECTOR(2), *xs[] = {two, two, TG_VECTOR(3), TG_VECTOR(5), TG_VECTOR(1), TG_VECTOR(-1)},
              *gradients[6];
    int count = COUNT(xs);
    ASSERT_OK(tg_grads(product_of_all, &count, xs, count, TG_NO_TENSOR, gradients));
    ASSERT_EXACTLY(tg_concat(gradients, count, 0), -30, -30, -20, -12, -60, 60);
    ASSERT_FAILS_WITH(tg_grads(product_of_all, &count, xs, 0, TG_NO_TENSOR, gradients), TG_ERROR_ARGUMENT,
                      "at least 1");
}
END_TEST

/* x times the derivative of x y by y, at y = x: 2 x, but 4 x if the two are confused. */
static tg_tensor *times_inner_slope(tg_tensor *x)
{
    return tg_mul(x, tg_value_and_grad(times_context, x, x, TG_NO_TENSOR, NULL));
}

START_TEST(nested_calls_on_one_tensor_do_not_mix)
{
    ASSERT_EXACTLY(tg_grad(times_inner_slope, TG_VECTOR(3), TG_NO_TENSOR), 6);
}
END_TEST

static tg_tensor *overwrites(tg_tensor *x) { return tg_activate_in_place(x, "square", NULL, 0); }

static tg_tensor *disposes(tg_tensor *x)
{
    tg_tensor *y = tg_square(x);
    tg_dispose(x);
    return y;
}

static tg_tensor *leaves_everything_open(tg_tensor *x)
{
    tg_scope_begin();
    tg_tape_begin();
    tg_tensor *y = tg_square(x);
    tg_tape_pause();
    return y;
}

static tg_tensor *leaves_a_pause(tg_tensor *x)
{
    tg_tensor *y = tg_square(x);
    tg_tape_pause();
    return y;
}

static tg_tensor *(*const careless_squares[])(tg_tensor *) = {overwrites, disposes, leaves_everything_open,
                                                              leaves_a_pause};

START_TEST(a_careless_f_harms_nothing)
{
    tg_tensor *x = TG_VECTOR(3);
    size_t tensors = tg_live_tensors();
    tg_tape_begin();
    tg_tensor *slope = tg_grad(careless_squares[_i], x, TG_NO_TENSOR);
    ck_assert_uint_eq(tg_live_tensors(), tensors + 1);
    ASSERT_EXACTLY(x, 3);
    ASSERT_EXACTLY(slope, 6);
    ASSERT_EXACTLY(backward_by(slope, x), 2);
    tg_tape_end();
    ASSERT_ERROR(TG_ERROR_GRADIENT, "no tape is open");
}
END_TEST

static tg_tensor *tries_to_end_things(tg_tensor *x)
{
    tg_scope_end();
    ASSERT_ERROR(TG_ERROR_ARGUMENT, "a callback cannot end a scope");
    tg_tape_end();
    ASSERT_ERROR(TG_ERROR_GRADIENT, "a callback cannot end a tape");
    ASSERT_NULL_WITH(backward_by(x, x), TG_ERROR_GRADIENT, "a callback cannot end a tape");
    return tg_square(x);
}

START_TEST(f_cannot_end_what_its_caller_began)
{
    ASSERT_EXACTLY(tg_grad(tries_to_end_things, TG_VECTOR(3), TG_NO_TENSOR), 6);
}
END_TEST

static tg_tensor *gives_context(tg_tensor *x, void *context)
{
    (void)x;
    return context;
}

static tg_tensor *fails(tg_tensor *x)
{
    tg_exp(tg_exp(x));
    tg_fail(TG_ERROR_FILE, "no data");
    return NULL;
}

START_TEST(a_failing_f_leaves_its_error_and_nothing_else)
{
    tg_tensor *x = TG_VECTOR(3), *stale = TG_VECTOR(1), *y = x;
    tg_dispose(stale);
    size_t tensors = tg_live_tensors(), bytes = tg_live_bytes();
    tg_tape_begin();
    ASSERT_NULL_WITH(tg_grad(fails, x, TG_NO_TENSOR), TG_ERROR_FILE, "no data");
    ASSERT_NULL_WITH(tg_value_and_grad(gives_context, NULL, x, TG_NO_TENSOR, &y), TG_ERROR_ARGUMENT,
                     "but returned NULL");
    ASSERT_NULL_WITH(tg_value_and_grad(gives_context, stale, x, TG_NO_TENSOR, &y), TG_ERROR_ARGUMENT,
                     "disposed");
    ASSERT_NULL_WITH(tg_grad(NULL, x, TG_NO_TENSOR), TG_ERROR_ARGUMENT, "'f'");
    ck_assert(!y && tg_live_tensors() == tensors && tg_live_bytes() == bytes);
}
END_TEST

/* Of x = (a, b): [[a a, a b], [b a, b b]]. */
static tg_tensor *outer_square(tg_tensor *x, void *context)
{
    (void)context;
    return tg_mul(tg_expand_dims(x, -1), x);
}

/* a a b + b b b */
static tg_tensor *cubic(tg_tensor *x, void *context)
{
    (void)context;
    return tg_sum(tg_mul(tg_square(x), tg_rows(x, 1, 1)), TG_ALL_AXES);
}

static tg_tensor *total(tg_tensor *x, void *context)
{
    (void)context;
    return tg_sum(x, TG_ALL_AXES);
}

START_TEST(jacobians_and_hessians_have_their_values_and_axes)
{
    tg_dtype dtype = every_float_dtype[_i];
    tg_tensor *x = LIST_OF(dtype, 2, 3), *v = LIST_OF(dtype, 1, 10);
    size_t tensors = tg_live_tensors();
    tg_tensor *results[] = {tg_jacobian(outer_square, NULL, x),
                            tg_jacobian_vector_product(outer_square, NULL, x, v), tg_hessian(cubic, NULL, x),
                            tg_hessian_vector_product(cubic, NULL, x, v)};
    ck_assert_uint_eq(tg_live_tensors(), tensors + COUNT(results));
    ASSERT_COPY(results[0], TENSOR_OF(dtype, TG_DIMS(2, 2, 2), 4, 0, 3, 2, 3, 2, 0, 6));
    ASSERT_COPY(results[1], TENSOR_OF(dtype, TG_DIMS(2, 2), 4, 23, 23, 60));
    ASSERT_COPY(results[2], TENSOR_OF(dtype, TG_DIMS(2, 2), 6, 4, 4, 18));
    ASSERT_COPY(results[3], LIST_OF(dtype, 46, 184));
}
END_TEST

START_TEST(flat_and_empty_derivatives_are_zeros)
{
    tg_tensor *none = tg_zeros(TG_FLOAT32, TG_DIMS(0));
    ASSERT_EXACTLY(tg_hessian(total, NULL, TG_VECTOR(2, 3)), 0, 0, 0, 0);
    ASSERT_SHAPE(tg_jacobian(outer_square, NULL, none), TG_FLOAT32, TG_DIMS(0, 0, 0));
    ASSERT_SHAPE(tg_jacobian(total, NULL, none), TG_FLOAT32, TG_DIMS(0));
}
END_TEST

static tg_tensor *curved(tg_tensor *x, void *context) { return tg_sigmoid(tg_scale(cubic(x, context), 0.5)); }

static tg_tensor *all_four(tg_tensor *const *xs, void *context)
{
    tg_tensor *whole = tg_add(tg_jacobian(curved, context, xs[0]), tg_hessian(curved, context, xs[0]));
    return tg_add(whole, tg_add(tg_jacobian_vector_product(curved, context, xs[0], xs[1]),
                                tg_hessian_vector_product(curved, context, xs[0], xs[1])));
}

START_TEST(all_four_can_be_differentiated_again)
{
    ASSERT_OK(tg_check_gradients(all_four, NULL, (tg_tensor *[]){TG_VECTOR(0.4, -0.9), TG_VECTOR(1, 2)}, 2, 2,
                                 1e-6, NULL));
}
END_TEST

static tg_tensor *position_of_largest(tg_tensor *x, void *context)
{
    (void)context;
    return tg_argmax(x, 0);
}

START_TEST(all_four_check_their_arguments)
{
    tg_tensor *x = TG_VECTOR(2, 3);
    ASSERT_NULL_WITH(tg_hessian(outer_square, NULL, x), TG_ERROR_SHAPE, "must return a scalar");
    ASSERT_NULL_WITH(tg_jacobian(outer_square, NULL, tg_ones(TG_FLOAT32, TG_DIMS(1, 1, 1, 1))), TG_ERROR_SHAPE,
                     "too large");
    ASSERT_NULL_WITH(tg_jacobian(total, NULL, LIST_OF(TG_COMPLEX64, 1, 2)), TG_ERROR_DTYPE, "Argument 'x'");
    ASSERT_NULL_WITH(tg_jacobian(position_of_largest, NULL, x), TG_ERROR_DTYPE, "Argument 'f(x)'");
    ASSERT_NULL_WITH(tg_jacobian_vector_product(total, NULL, x, TG_VECTOR(1)), TG_ERROR_SHAPE,
                     "'v' has shape [1]");
    ASSERT_NULL_WITH(tg_hessian_vector_product(total, NULL, x, LIST_OF(TG_FLOAT64, 1, 2)), TG_ERROR_DTYPE,
                     "Argument 'v'");
}
END_TEST

static tg_tensor *exponential(tg_tensor *x, void *context)
{
    (void)context;
    return tg_exp(x);
}

/* The records would otherwise keep the exponential alive until the outer tape ends. */
START_TEST(a_failed_derivative_leaves_nothing_on_an_outer_tape)
{
    tg_tensor *x = TG_VECTOR(2, 3);
    tg_tape_begin();
    size_t bytes = tg_live_bytes();
    ASSERT_NULL_WITH(tg_hessian(exponential, NULL, x), TG_ERROR_SHAPE, "must return a scalar");
    ck_assert_uint_eq(tg_live_bytes(), bytes);
    tg_tape_end();
}
END_TEST

static void dispose_tensor(void *tensor) { tg_dispose(tensor); }

static tg_tensor *dispose_the_callers_x(tg_tensor *x, void *callers_x)
{
    tg_dispose(callers_x);
    return x;
}

START_TEST(a_dy_that_the_release_of_y_disposes_is_an_error)
{
    static const float elements[] = {1, 2};
    tg_tensor *dy = TG_VECTOR(5, 6), *x = tg_wrap(TG_FLOAT32, TG_DIMS(2), elements, dispose_tensor, dy);
    ASSERT_NULL_WITH(tg_value_and_grad(dispose_the_callers_x, x, x, dy, NULL), TG_ERROR_ARGUMENT,
                     "Argument 'dy'");
}
END_TEST

START_TEST(a_weak_dy_keeps_its_value)
{
    tg_tensor *x = tg_fill(TG_FLOAT32, TG_NO_DIMS, 2), *dy = tg_scalar(3);
    for (int i = 0; i < 2; i++) ASSERT_EXACTLY(tg_grad(tg_square, x, dy), 12);
    ASSERT_EXACTLY(dy, 3);
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, a_weak_dy_keeps_its_value);
    tcase_add_test(cases, the_context_reaches_f_and_the_value_is_optional);
    tcase_add_test(cases, each_of_many_inputs_gets_its_own_gradient);
    tcase_add_test(cases, nested_calls_on_one_tensor_do_not_mix);
    ADD_FOR_ROWS(a_careless_f_harms_nothing, careless_squares);
    tcase_add_test(cases, f_cannot_end_what_its_caller_began);
    tcase_add_test(cases, a_failing_f_leaves_its_error_and_nothing_else);
    ADD_FOR_ROWS(jacobians_and_hessians_have_their_values_and_axes, every_float_dtype);
    tcase_add_test(cases, flat_and_empty_derivatives_are_zeros);
    tcase_add_test(cases, all_four_can_be_differentiated_again);
    tcase_add_test(cases, all_four_check_their_arguments);
    tcase_add_test(cases, a_failed_derivative_leaves_nothing_on_an_outer_tape);
    tcase_add_test(cases, a_dy_that_the_release_of_y_disposes_is_an_error);
}
