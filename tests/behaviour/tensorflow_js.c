/* What TensorFlow.js does with elu, gradients and memory, with its messages. */
#include <math.h>

#include "tests/behaviour/standard.h"

static tg_tensor *points(void) { return TG_VECTOR(1, 3, -2, 0.4); }

START_TEST(elu_has_its_values)
{
    ASSERT_CLOSE(tg_elu(TG_VECTOR(1, -1, 0)), 0, 1e-3, 1, -0.6321, 0);
    ASSERT_SHAPE(tg_elu(TG_VECTOR(1, -1, 0)), TG_FLOAT32, TG_DIMS(3));
    ASSERT_EXACTLY(tg_elu(TG_VECTOR(1, NAN)), 1, NAN);
    ASSERT_SHAPE(tg_elu(TG_VECTOR(1, NAN)), TG_FLOAT32, TG_DIMS(2));
    ASSERT_COPY(tg_elu(tg_from_floats(TG_DIMS(3), (float[]){1, -1, 0})), tg_elu(TG_VECTOR(1, -1, 0)));
}
END_TEST

static tg_tensor *elu_between_clones(tg_tensor *x) { return tg_clone(tg_elu(tg_clone(x))); }

static tg_tensor *(*const elus[])(tg_tensor *) = {tg_elu, elu_between_clones};

START_TEST(elu_has_its_gradient)
{
    tg_tensor *gradient = tg_grad(elus[_i], points(), TG_VECTOR(5, 50, 500, 5000));
    ASSERT_SHAPE(gradient, TG_FLOAT32, TG_DIMS(4));
    ASSERT_CLOSE(gradient, 0, 1e-3, 5, 50, 67.66764, 5000);
    ASSERT_STANDARD(tg_grad(elus[_i], points(), TG_NO_TENSOR), 1, 1, 0.1353353, 1);
}
END_TEST

START_TEST(float_ops_refuse_other_arguments)
{
    tg_tensor *wholes = LIST_OF(TG_INT32, 1, 2, 3);
    ASSERT_NULL_WITH(tg_elu(NULL), TG_ERROR_ARGUMENT, "Argument 'x' passed to 'elu' must be a Tensor");
    ASSERT_NULL_WITH(tg_elu(tg_from_data(TG_STRING, TG_NO_DIMS, (const char *[]){"q"})), TG_ERROR_DTYPE,
                     "Argument 'x' passed to 'elu' must be float32 tensor, but got string tensor");
    ASSERT_NULL_WITH(tg_elu(wholes), TG_ERROR_DTYPE,
                     "Argument 'x' passed to 'elu' must be float32 tensor, but got int32 tensor");
    ASSERT_NULL_WITH(tg_sigmoid(wholes), TG_ERROR_DTYPE, "Argument 'x' passed to 'sigmoid' must be float32");
    ASSERT_NULL_WITH(tg_tanh(wholes), TG_ERROR_DTYPE, "Argument 'x' passed to 'tanh' must be float32");
    ASSERT_NULL_WITH(tg_sqrt(wholes), TG_ERROR_DTYPE, "Argument 'x' passed to 'sqrt' must be float32");
    ASSERT_NULL_WITH(tg_softmax(wholes, -1), TG_ERROR_DTYPE,
                     "Argument 'logits' passed to 'softmax' must be float32");
}
END_TEST

START_TEST(some_activations_keep_int32)
{
    tg_tensor *x = LIST_OF(TG_INT32, -3, 2, 9);
    ASSERT_COPY(tg_relu(x), LIST_OF(TG_INT32, 0, 2, 9));
    ASSERT_COPY(tg_relu6(x), LIST_OF(TG_INT32, 0, 2, 6));
    ASSERT_COPY(tg_abs(x), LIST_OF(TG_INT32, 3, 2, 9));
    ASSERT_COPY(tg_square(x), LIST_OF(TG_INT32, 9, 4, 81));
}
END_TEST

static tg_tensor *product(tg_tensor *const *xs, void *context)
{
    (void)context;
    tg_exp(xs[0]); /* on no path to y */
    return tg_mul(xs[0], xs[1]);
}

START_TEST(grads_sum_over_broadcast_axes)
{
    tg_tensor *xs[] = {TENSOR_OF(TG_FLOAT32, TG_DIMS(2, 2), 1, 2, 3, 4), TG_VECTOR(10, 20)}, *gradients[2];
    ASSERT_OK(tg_grads(product, NULL, xs, 2, TG_NO_TENSOR, gradients));
    ASSERT_COPY(gradients[0], TENSOR_OF(TG_FLOAT32, TG_DIMS(2, 2), 10, 20, 10, 20));
    ASSERT_COPY(gradients[1], TG_VECTOR(4, 6));
}
END_TEST

START_TEST(value_and_grads_also_gives_y)
{
    tg_tensor *xs[] = {TG_VECTOR(2, 3), TG_VECTOR(-2, -3)}, *y = NULL, *gradients[2];
    ASSERT_OK(tg_value_and_grads(product, NULL, xs, 2, TG_NO_TENSOR, &y, gradients));
    ASSERT_EXACTLY(y, -4, -9);
    ASSERT_EXACTLY(gradients[0], -2, -3);
    ASSERT_EXACTLY(gradients[1], 2, 3);
}
END_TEST

static tg_tensor *square_plus_self(tg_tensor *x) { return tg_add(tg_mul(x, x), x); }
static tg_tensor *cube(tg_tensor *x) { return tg_mul(tg_mul(x, x), x); }
static tg_tensor *slope_of_cube(tg_tensor *x) { return tg_grad(cube, x, TG_NO_TENSOR); }

START_TEST(contributions_add_and_gradients_nest)
{
    ASSERT_EXACTLY(tg_grad(square_plus_self, TG_VECTOR(1, 2, 3), TG_NO_TENSOR), 3, 5, 7);
    ASSERT_EXACTLY(tg_grad(slope_of_cube, TG_VECTOR(2, 3), TG_NO_TENSOR), 12, 18);
}
END_TEST

static tg_tensor *elu_with_context(tg_tensor *x, void *context)
{
    (void)context;
    return tg_elu(x);
}

static tg_tensor *elu_of_first(tg_tensor *const *xs, void *context) { return elu_with_context(xs[0], context); }

static const struct {
    tg_dtype dtype;
    int64_t length;
    tg_status status;
    const char *message;
} bad_weights[] = {
    {TG_FLOAT32, 2, TG_ERROR_SHAPE, "must match the shape"},
    {TG_FLOAT32, 1, TG_ERROR_SHAPE, "must match the shape"}, /* it could broadcast */
    {TG_INT32, 4, TG_ERROR_DTYPE, "dy must have 'float32' dtype"},
};

START_TEST(all_four_forms_check_dy)
{
    tg_tensor *x = points(), *dy = tg_ones(bad_weights[_i].dtype, TG_DIMS(bad_weights[_i].length)), *y = x,
              *dx = x;
    tg_status status = bad_weights[_i].status;
    const char *message = bad_weights[_i].message;
    size_t tensors = tg_live_tensors(), bytes = tg_live_bytes();
    ASSERT_NULL_WITH(tg_grad(tg_elu, x, dy), status, message);
    ASSERT_NULL_WITH(tg_value_and_grad(elu_with_context, NULL, x, dy, &y), status, message);
    ASSERT_FAILS_WITH(tg_grads(elu_of_first, NULL, &x, 1, dy, &dx), status, message);
    ASSERT_FAILS_WITH(tg_value_and_grads(elu_of_first, NULL, &x, 1, dy, &y, &dx), status, message);
    ck_assert(!y && !dx && tg_live_tensors() == tensors && tg_live_bytes() == bytes);
}
END_TEST

static tg_tensor *itself(tg_tensor *x) { return x; }

static tg_tensor *constant(tg_tensor *x)
{
    (void)x;
    return tg_elu(points());
}

START_TEST(an_unconnected_x_is_an_error)
{
    const char *message = "Cannot compute gradient of y=f(x) with respect to x";
    tg_tensor *xs[] = {points(), points()}, *gradients[2];
    ASSERT_NULL_WITH(tg_grad(constant, xs[0], TG_NO_TENSOR), TG_ERROR_GRADIENT, message);
    ASSERT_FAILS_WITH(tg_grads(elu_of_first, NULL, xs, 2, TG_NO_TENSOR, gradients), TG_ERROR_GRADIENT, message);
    ASSERT_EXACTLY(tg_grad(itself, xs[0], TG_VECTOR(5, 6, 7, 8)), 5, 6, 7, 8);
}
END_TEST

START_TEST(an_int32_x_is_an_error)
{
    ASSERT_NULL_WITH(tg_grad(tg_square, LIST_OF(TG_INT32, 1, 2), TG_NO_TENSOR), TG_ERROR_DTYPE,
                     "must be float32");
}
END_TEST

static tg_tensor *plus_ruleless(tg_tensor *x) { return tg_add(x, tg_activate(x, "ruleless")); }

START_TEST(a_missing_rule_does_not_cut_the_graph)
{
    ASSERT_OK(tg_register_activation(&(tg_activation_definition){"ruleless", cos}));
    ASSERT_NULL_WITH(tg_grad(plus_ruleless, points(), TG_NO_TENSOR), TG_ERROR_GRADIENT,
                     "ruleless: gradient function not found");
}
END_TEST

START_TEST(variables_have_gradients)
{
    tg_tensor *z = TG_VECTOR(1, 2), *gradients[3];
    tg_tensor *variables[] = {tg_variable(TG_VECTOR(3, 4)), tg_variable(TG_VECTOR(5, 6)),
                              tg_variable(TG_VECTOR(1, 1))};
    tg_tape_begin();
    tg_tensor *terms =
        tg_add(tg_add(tg_mul(variables[0], tg_square(z)), tg_mul(variables[1], z)), variables[2]);
    tg_tensor *loss = tg_sum(terms, TG_ALL_AXES);
    ASSERT_OK(tg_backward(loss, TG_NO_TENSOR, variables, 2, gradients));
    ASSERT_EXACTLY(loss, 38);
    ASSERT_EXACTLY(gradients[0], 1, 4);
    ASSERT_EXACTLY(gradients[1], 1, 2);

    tg_tape_begin();
    ASSERT_FAILS_WITH(tg_backward(loss, TG_NO_TENSOR, variables, 0, gradients), TG_ERROR_ARGUMENT,
                      "at least 1");
    tg_tape_begin();
    ASSERT_FAILS_WITH(tg_backward(tg_sum(variables[0], TG_ALL_AXES), TG_NO_TENSOR, variables, 2, gradients),
                      TG_ERROR_GRADIENT, "x number 1");
    for (int i = 0; i < COUNT(variables); i++) tg_dispose(variables[i]);
}
END_TEST

START_TEST(minimizing_needs_a_scalar_loss_of_all_variables)
{
    tg_tensor *variables[] = {tg_variable(TG_VECTOR(3, 4)), tg_variable(TG_VECTOR(5, 6))};
    ASSERT_NULL_WITH(tg_adam(variables, 0, 0.1), TG_ERROR_ARGUMENT, "tg_adam");
    tg_optimizer *adam = tg_adam(variables, 2, 0.1);
    tg_tape_begin();
    ASSERT_FAILS_WITH(tg_minimize(adam, tg_mul(variables[0], variables[1])), TG_ERROR_SHAPE, "scalar");
    tg_tape_begin();
    ASSERT_FAILS_WITH(tg_minimize(adam, tg_sum(variables[0], TG_ALL_AXES)), TG_ERROR_GRADIENT, "tg_minimize");
    ASSERT_EXACTLY(tg_concat(variables, 2, 0), 3, 4, 5, 6);
    tg_optimizer_free(adam);
    for (int i = 0; i < COUNT(variables); i++) tg_dispose(variables[i]);
}
END_TEST

static tg_tensor *square_forward(tg_frame *frame)
{
    return tg_frame_save(frame, frame->inputs[0]) ? NULL : tg_square(frame->inputs[0]);
}

static void size_backward(const tg_frame *frame, tg_tensor *dy, tg_tensor **gradients)
{
    gradients[0] = tg_mul(dy, tg_abs(frame->saved[0]));
}

static void context_backward(const tg_frame *frame, tg_tensor *dy, tg_tensor **gradients)
{
    (void)dy;
    gradients[0] = frame->context;
}

START_TEST(a_custom_gradient_replaces_the_inner_ops)
{
    tg_tensor *x = TG_VECTOR(-1, -2, 3);
    tg_tape_begin();
    tg_tensor *y = tg_custom_gradient(square_forward, size_backward, NULL, &x, 1);
    ASSERT_EXACTLY(y, 1, 4, 9);
    ASSERT_EXACTLY(gradient_by(y, x), 1, 2, 3);

    ASSERT_NULL_WITH(gradient_by(tg_custom_gradient(square_forward, context_backward, NULL, &x, 1), x),
                     TG_ERROR_GRADIENT, "must give a gradient for input 0");
    ASSERT_NULL_WITH(gradient_by(tg_custom_gradient(square_forward, context_backward, TG_VECTOR(1), &x, 1), x),
                     TG_ERROR_SHAPE, "must be float32[3], but got float32[1]");
    y = tg_custom_gradient(square_forward, context_backward, LIST_OF(TG_INT32, 1, 2, 3), &x, 1);
    ASSERT_NULL_WITH(gradient_by(y, x), TG_ERROR_DTYPE, "must be float32[3], but got int32[3]");
}
END_TEST

#define ASSERT_CHANGE(tensor_change, byte_change, statement)                 \
    do {                                                                     \
        size_t tensors = tg_live_tensors(), bytes = tg_live_bytes();         \
        statement;                                                           \
        ck_assert_int_eq((int)(tg_live_tensors() - tensors), tensor_change); \
        ck_assert_int_eq((int)(tg_live_bytes() - bytes), byte_change);       \
    } while (0)

START_TEST(a_buffer_counts_once_and_goes_with_its_last_user)
{
    tg_tensor *x = NULL, *clone = NULL, *column = NULL;
    ASSERT_CHANGE(1, 12, x = TG_VECTOR(1, 2, 3));
    ASSERT_CHANGE(1, 0, clone = tg_clone(x));
    ASSERT_CHANGE(1, 0, column = tg_reshape(x, TG_DIMS(3, 1)));
    ASSERT_CHANGE(-1, 0, tg_dispose(column));
    ASSERT_CHANGE(-1, 0, tg_dispose(x));
    ASSERT_CHANGE(0, 0, tg_dispose(x));
    ASSERT_NULL_WITH(tg_data(x), TG_ERROR_ARGUMENT, "Tensor is disposed");
    ASSERT_EXACTLY(clone, 1, 2, 3);
    ASSERT_CHANGE(-1, -12, tg_dispose(clone));
}
END_TEST

static tg_tensor *tidy(tg_tensor *(*f)(void))
{
    tg_scope_begin();
    return tg_scope_return(f());
}

static tg_tensor *elu_twice(void) { return tg_elu(tg_elu(points())); }
static tg_tensor *failure(void) { return tg_add(points(), TG_VECTOR(1, 2)); }

START_TEST(a_scope_frees_all_but_its_result_and_what_is_kept)
{
    ASSERT_CHANGE(1, 16, tidy(elu_twice));
    ASSERT_CHANGE(0, 0, ASSERT_NULL_WITH(tidy(failure), TG_ERROR_SHAPE, "add"));

    tg_scope_begin();
    tg_scope_begin();
    tg_tensor *kept = tg_keep(points()), *variable = tg_variable(points());
    ASSERT_CHANGE(-1, -16, tg_scope_end());
    ASSERT_CHANGE(0, 0, tg_scope_end());
    ASSERT_CHANGE(-1, -16, tg_dispose(kept));
    ASSERT_CHANGE(-1, -16, tg_dispose(variable));
}
END_TEST

static tg_tensor *square_of_disposed(tg_tensor *x)
{
    tg_tensor *h = tg_scale(x, 2), *y = tg_square(h);
    tg_dispose(h);
    return y;
}

START_TEST(the_tape_holds_what_it_needs_and_no_longer)
{
    tg_tensor *x = TG_VECTOR(1, 2), *y = NULL;
    ASSERT_CHANGE(1, 8, ASSERT_EXACTLY(tg_grad(square_of_disposed, x, TG_NO_TENSOR), 8, 16));
    ASSERT_CHANGE(2, 16, tg_value_and_grad(elu_with_context, NULL, x, TG_NO_TENSOR, &y));
    ASSERT_CHANGE(0, 0, ASSERT_NULL_WITH(tg_grad(constant, x, TG_NO_TENSOR), TG_ERROR_GRADIENT, "Cannot"));
}
END_TEST

static const struct kink {
    const char *op;
    double x, slope;
    tg_attr attrs[2];
} kinks[] = {
    {"relu", 0, 0},
    {"relu6", 0, 0},
    {"relu6", 6, 1}, /* PyTorch has 0 */
    {"leaky_relu", 0, 0.2},
    {"prelu", 0, 0.25},
    {"abs", 0, 0}, /* on purpose not the original's -1 */
    {"elu", 0, 1},
    {"selu", 0, 1.7580993},
    {"clip", -1, 1, {WITH_NUMBER("min", -1), WITH_NUMBER("max", 2)}},
    {"clip", 2, 1, {WITH_NUMBER("min", -1), WITH_NUMBER("max", 2)}},
};

START_TEST(kinks_have_the_chosen_slope)
{
    const struct kink *kink = &kinks[_i];
    tg_tensor *inputs[] = {LIST_OF(TG_FLOAT32, kink->x, NAN), tg_scalar(0.25)};
    tg_tape_begin();
    tg_tensor *y = tg_call(kink->op, inputs, tg_is_activation(kink->op) ? 1 : 2, NAMED_IN(kink->attrs));
    ASSERT_EXACTLY(tg_rows(y, 1, 1), NAN);
    ASSERT_FOR(off_standard(tg_rows(backward_by(y, inputs[0]), 0, 1), &kink->slope, 1), "%s", kink->op);
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, elu_has_its_values);
    ADD_FOR_ROWS(elu_has_its_gradient, elus);
    tcase_add_test(cases, float_ops_refuse_other_arguments);
    tcase_add_test(cases, some_activations_keep_int32);
    tcase_add_test(cases, grads_sum_over_broadcast_axes);
    tcase_add_test(cases, value_and_grads_also_gives_y);
    tcase_add_test(cases, contributions_add_and_gradients_nest);
    ADD_FOR_ROWS(all_four_forms_check_dy, bad_weights);
    tcase_add_test(cases, an_unconnected_x_is_an_error);
    tcase_add_test(cases, an_int32_x_is_an_error);
    tcase_add_test(cases, a_missing_rule_does_not_cut_the_graph);
    tcase_add_test(cases, variables_have_gradients);
    tcase_add_test(cases, minimizing_needs_a_scalar_loss_of_all_variables);
    tcase_add_test(cases, a_custom_gradient_replaces_the_inner_ops);
    tcase_add_test(cases, a_buffer_counts_once_and_goes_with_its_last_user);
    tcase_add_test(cases, a_scope_frees_all_but_its_result_and_what_is_kept);
    tcase_add_test(cases, the_tape_holds_what_it_needs_and_no_longer);
    ADD_FOR_ROWS(kinks_have_the_chosen_slope, kinks);
}
