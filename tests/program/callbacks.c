/* Users' activations, ops and gradients in a program. */
#include <math.h>

#include "tests/program/running.h"

static int calls, forward_calls;
static tg_tensor *w;

static double cube(double x) { return x * x * x; }
static double cube_derivative(double x) { return 3 * x * x; }

static tg_tensor *cubed(tg_tensor *x) { return tg_activate(x, "cube"); }
STEP(slope_of_cube, tg_grad(cubed, *x, TG_NO_TENSOR))

START_TEST(a_registered_activation_is_replayed)
{
    ASSERT_OK(tg_register_activation(&(tg_activation_definition){"cube", cube, cube_derivative}));
    tg_program *program = tg_compile(slope_of_cube, NULL, 1, 1);
    for (int i = 1; i < 4; i++) ASSERT_EXACTLY(run_on(program, TG_VECTOR(i, -2)), 3 * i * i, 12);
    tg_program_free(program);
}
END_TEST

static void twice_the_input(const void *x, void *y, size_t count, const double *parameters, void *context)
{
    (void)parameters, (void)context;
    for (size_t i = 0; i < count; i++) ((float *)y)[i] = 2 * ((const float *)x)[i];
}

static void twice_dy(const void *x, const void *dy, void *dx, size_t count, const double *parameters,
                     void *context)
{
    (void)x;
    twice_the_input(dy, dx, count, parameters, context);
}

STEP(slope_of_tanh, tg_grad(tg_tanh, *x, TG_NO_TENSOR))

START_TEST(a_kernel_that_is_selected_later_is_used)
{
    tg_program *program = tg_compile(slope_of_tanh, NULL, 1, 1);
    tg_tensor *x = tg_zeros(TG_FLOAT32, TG_DIMS(1000));
    ASSERT_COPY(run_on(program, x), tg_ones_like(x));
    tg_kernel kernel = {"tanh", tg_target(), TG_FLOAT32, "any", "twice", twice_the_input, twice_dy};
    ASSERT_OK(tg_register_kernel(&kernel));
    ASSERT_OK(tg_select_kernel(&kernel));
    ASSERT_COPY(run_on(program, x), tg_fill(TG_FLOAT32, TG_DIMS(1000), 2));
    tg_program_free(program);
}
END_TEST

/* x^power, by hand. Its gradient is dy itself where the first element is 1, and zeros where that is 0. */
static tg_tensor *power_forward(tg_frame *frame)
{
    forward_calls++;
    ck_assert_str_eq(frame->attrs[1].as.text, "by hand");
    tg_tensor *y = tg_zeros_like(frame->inputs[0]), *slope = tg_zeros_like(y);
    const float *x = tg_data(frame->inputs[0]);
    float *values = tg_mutable_data(y), *slopes = tg_mutable_data(slope);
    double power = frame->attrs[0].as.number;
    if (*x < 0) return tg_fail(TG_ERROR_NUMERIC, "power: negative"), NULL;
    for (int i = 0; i < tg_size(y); i++)
        values[i] = (float)pow(x[i], power), slopes[i] = (float)(power * pow(x[i], power - 1));
    return tg_frame_save(frame, slope) || tg_frame_save(frame, frame->inputs[0]) ? NULL : y;
}

static void power_backward(const tg_frame *frame, tg_tensor *dy, tg_tensor **gradients)
{
    float first = *(const float *)tg_data(frame->saved[1]);
    *gradients = first == 400 ? NULL
                 : first == 0 ? TG_NO_TENSOR
                 : first == 1 ? dy
                              : tg_mul(dy, frame->saved[0]);
}

static double power = 3;

static tg_tensor *powered(tg_tensor *x)
{
    char how[] = "by hand";
    return tg_mul(
        tg_call("power", &x, 1, (tg_attr[]){tg_number_attr("power", power), tg_text_attr("how", how)}, 2), w);
}

STEP(slope_of_power, tg_grad(powered, *x, TG_NO_TENSOR))

static tg_program *power_program(void)
{
    const tg_attr attrs[] = {tg_number_attr("power", 2), tg_text_attr("how", "")};
    ASSERT_OK(tg_register_op(
        &(tg_op_definition){"power", (const char *[]){"x"}, 1, 0, attrs, 2, power_forward, power_backward}));
    w = TG_VECTOR(1, 10);
    return tg_compile(slope_of_power, NULL, 1, 1);
}

START_TEST(an_op_that_reads_elements_is_called_again_whatever_it_did_first)
{
    static const double firsts[] = {2, 1, 0}, expected[][2] = {{12, 270}, {1, 10}, {0, 0}};
    tg_program *program = power_program();
    for (int i = 0; i < 4; i++) {
        int row = (_i + i) % 3;
        ASSERT_EXACTLY(run_on(program, TG_VECTOR(firsts[row], 3)), expected[row][0], expected[row][1]);
    }
    ck_assert_int_eq(forward_calls, 4);
    ck_assert_ptr_nonnull(strstr(printed(program), "simply calls"));
    tg_program_free(program);
}
END_TEST

START_TEST(such_an_op_can_fail_and_its_attributes_can_change)
{
    tg_program *program = power_program();
    ASSERT_EXACTLY(run_on(program, TG_VECTOR(2, 3)), 12, 270);
    ASSERT_NULL_WITH(run_on(program, TG_VECTOR(-1, 3)), TG_ERROR_NUMERIC, "power: negative");
    ASSERT_NULL_WITH(run_on(program, TG_VECTOR(400, 3)), TG_ERROR_GRADIENT, "power");
    ASSERT_EXACTLY(run_on(program, TG_VECTOR(2, 1)), 12, 30);
    power = 2;
    ASSERT_EXACTLY(run_on(program, TG_VECTOR(2, 3)), 4, 60);
    tg_program_free(program);
}
END_TEST

static tg_tensor *positives(tg_frame *frame)
{
    return tg_rows(frame->inputs[0], 0,
                   (int64_t)tg_item(tg_sum(tg_greater(frame->inputs[0], tg_scalar(0)), TG_ALL_AXES)));
}

static tg_tensor *rounded(tg_frame *frame)
{
    return tg_scale(tg_round(frame->inputs[0]), *(double *)frame->context);
}
static tg_tensor *by_first(tg_frame *frame)
{
    return tg_scale(frame->inputs[0], *(double *)frame->context * *(const float *)tg_data(frame->inputs[0]));
}

static void straight_through(const tg_frame *frame, tg_tensor *dy, tg_tensor **gradients)
{
    (void)frame;
    *gradients = dy;
}

static tg_tensor *square_of_rounded(tg_tensor *x)
{
    return tg_square(tg_custom_gradient(rounded, straight_through, &(double){2}, &x, 1));
}

STEP(estimating, tg_grad(square_of_rounded, *x, TG_NO_TENSOR))
STEP(with_short_lived_context, tg_custom_gradient(by_first, straight_through, &(double){2}, x, 1))
STEP(changing_shape, tg_custom_gradient(positives, straight_through, NULL, x, 1))

START_TEST(a_gradient_made_of_ops_is_replayed_as_those)
{
    tg_program *program = tg_compile(estimating, NULL, 1, 1);
    for (int i = 0; i < 3; i++) ASSERT_EXACTLY(run_on(program, TG_VECTOR(i + 0.25)), 4 * i);
    ck_assert_ptr_null(strstr(printed(program), "simply calls"));
    tg_program_free(program);
}
END_TEST

START_TEST(a_context_that_may_be_gone_is_never_used_again)
{
    tg_program *program = tg_compile(with_short_lived_context, NULL, 1, 1);
    for (int i = 1; i < 4; i++) ASSERT_EXACTLY(run_on(program, TG_VECTOR(i, 1)), 2 * i * i, 2 * i);
    ck_assert_ptr_nonnull(strstr(
        printed(program), "Every run simply calls the function, because 'tg_custom_gradient' reads elements"));
    tg_program_free(program);
}
END_TEST

START_TEST(a_result_may_change_its_shape)
{
    tg_program *program = tg_compile(changing_shape, NULL, 1, 1);
    ASSERT_EXACTLY(run_on(program, TG_VECTOR(1, -1)), 1);
    ASSERT_EXACTLY(run_on(program, TG_VECTOR(2, -1)), 2);
    ASSERT_EXACTLY(run_on(program, TG_VECTOR(1, 1)), 1, 1);
    tg_program_free(program);
}
END_TEST

static tg_tensor *count_by_hand(tg_frame *frame)
{
    ++*(float *)tg_mutable_data(w);
    return frame->inputs[0];
}

static tg_tensor *count_before(tg_tensor *x)
{
    tg_tensor *before = tg_clone(w);
    return tg_add(tg_custom_gradient(count_by_hand, straight_through, NULL, &x, 1), before);
}

STEP(counting, count_before(*x))

START_TEST(a_callback_that_writes_a_variable_by_hand_leaves_its_clones_alone)
{
    w = TG_VECTOR(0);
    tg_program *program = tg_compile(counting, NULL, 1, 1);
    for (int i = 0; i < 3; i++) ASSERT_EXACTLY(run_on(program, TG_VECTOR(0)), i);
    tg_program_free(program);
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, a_callback_that_writes_a_variable_by_hand_leaves_its_clones_alone);
    tcase_add_test(cases, a_registered_activation_is_replayed);
    tcase_add_test(cases, a_kernel_that_is_selected_later_is_used);
    tcase_add_loop_test(cases, an_op_that_reads_elements_is_called_again_whatever_it_did_first, 0, 3);
    tcase_add_test(cases, such_an_op_can_fail_and_its_attributes_can_change);
    tcase_add_test(cases, a_gradient_made_of_ops_is_replayed_as_those);
    tcase_add_test(cases, a_context_that_may_be_gone_is_never_used_again);
    tcase_add_test(cases, a_result_may_change_its_shape);
}
