/* The kernel registry, and activations that users register. */
#include <math.h>

#include "tests/helpers/support.h"

static const tg_kernel *kernel_of(const char *op, tg_dtype dtype, const char *alias)
{
    const tg_kernel *kernel = NULL;
    ck_assert_int_eq(tg_find_kernels(op, tg_target(), dtype, NULL, alias, &kernel, 1), 1);
    return kernel;
}

START_TEST(every_activation_has_a_kernel_for_each_target_and_float_dtype)
{
    int targets = 0, activations = 0;
    while (tg_target_name(targets)) targets++;
    for (int i = 0; i < tg_op_count(); i++) activations += tg_is_activation(tg_op_name(i));
    int each = targets * COUNT(every_float_dtype), all = activations * each;
    ck_assert_int_eq(tg_find_kernels(NULL, NULL, TG_NO_DTYPE, NULL, "def", NULL, 0), all);
    ck_assert_int_eq(tg_find_kernels(NULL, "portable", TG_FLOAT16, "NHWC", "def", NULL, 0), activations);

    const tg_kernel *found[3] = {NULL};
    ck_assert_int_eq(tg_find_kernels("gelu", NULL, TG_NO_DTYPE, NULL, NULL, found, 2), each);
    ck_assert(found[1] && !found[2]);
    ck_assert_int_eq(tg_find_kernels("add", NULL, TG_NO_DTYPE, NULL, NULL, NULL, 0), 0);
}
END_TEST

/* Past one piece of the 16-bit kernels, from an address that no vector is aligned to, and not an element more.
 */
START_TEST(a_kernel_on_buffers_matches_its_op)
{
    enum { LENGTH = 1033 };
    tg_dtype dtype = every_float_dtype[_i];
    const tg_kernel *kernel = kernel_of("scaled_tanh", dtype, "def");
    tg_tensor *whole = drawn_tensor(dtype, TG_DIMS(LENGTH + 2), -3, 3), *x = tg_rows(whole, 1, LENGTH);
    tg_tensor *dy = drawn_tensor(dtype, TG_DIMS(LENGTH), -1, 1), *out = tg_fill(dtype, TG_DIMS(LENGTH + 2), 9);
    void *inside = (char *)tg_mutable_data(out) + tg_dtype_size(dtype);
    tg_attr alpha = tg_number_attr("alpha", 3); /* beta is left to its default */

    ASSERT_OK(tg_kernel_run(kernel, TG_DIMS(LENGTH), tg_data(x), inside, (double[]){3}, 1));
    ASSERT_COPY(out, tg_pad(tg_scaled_tanh(x, 3, 1), TG_DIMS(1), TG_DIMS(1), 9));
    ASSERT_OK(
        tg_kernel_run_gradient(kernel, TG_DIMS(LENGTH), tg_data(x), tg_data(dy), inside, (double[]){3}, 1));
    ASSERT_COPY(out,
                tg_pad(tg_activation_gradient(x, dy, "scaled_tanh", &alpha, 1), TG_DIMS(1), TG_DIMS(1), 9));
    ASSERT_OK(tg_kernel_run(kernel, TG_DIMS(3, 0), NULL, NULL, NULL, 0));
}
END_TEST

START_TEST(running_a_kernel_checks_its_parameters)
{
    float x = 1;
    ASSERT_FAILS_WITH(tg_kernel_run(kernel_of("relu", TG_FLOAT32, "def"), TG_NO_DIMS, &x, &x, (double[]){1}, 1),
                      TG_ERROR_ARGUMENT, "has 0 parameters, but got 1");
    ASSERT_FAILS_WITH(tg_kernel_run(kernel_of("clip", TG_FLOAT32, "def"), TG_NO_DIMS, &x, &x, (double[]){1}, 1),
                      TG_ERROR_ARGUMENT, "has 2 parameters, but got 1");
    ASSERT_FAILS_WITH(tg_kernel_run(kernel_of("celu", TG_FLOAT32, "def"), TG_NO_DIMS, &x, &x, (double[]){0}, 1),
                      TG_ERROR_ARGUMENT, "must not be 0");
    ASSERT_FAILS_WITH(tg_kernel_run(kernel_of("relu", TG_FLOAT32, "def"), TG_DIMS(-1), &x, &x, NULL, 0),
                      TG_ERROR_SHAPE, "negative length");
}
END_TEST

/* Loops that are nothing like the activation, so that their use shows. */
static void add_context(const void *x, void *y, size_t count, const double *parameters, void *context)
{
    for (size_t i = 0; i < count; i++)
        ((float *)y)[i] = ((const float *)x)[i] + *(float *)context + (float)parameters[0];
}

static void times_context(const void *x, const void *dy, void *dx, size_t count, const double *parameters,
                          void *context)
{
    (void)x;
    (void)parameters;
    for (size_t i = 0; i < count; i++) ((float *)dx)[i] = ((const float *)dy)[i] * *(float *)context;
}

static tg_kernel marked_kernel(const char *op, const char *layout, const char *alias)
{
    static float hundred = 100;
    return (tg_kernel){op, tg_target(), TG_FLOAT32, layout, alias, add_context, NULL, &hundred};
}

static tg_tensor *shrunk(tg_tensor *x) { return tg_soft_shrink(x, 1); }

START_TEST(a_selected_gradient_loop_is_used_at_every_size)
{
    tg_kernel kernel = *kernel_of("softplus", TG_FLOAT32, "def");
    kernel.alias = "steep";
    kernel.gradient = times_context;
    kernel.context = marked_kernel("softplus", "any", "steep").context;
    ASSERT_OK(tg_register_kernel(&kernel));
    ASSERT_OK(tg_select_kernel(&kernel));
    ASSERT_EXACTLY(tg_min(tg_grad(tg_softplus, tg_zeros(TG_FLOAT32, TG_DIMS(1000)), TG_NO_TENSOR), TG_ALL_AXES),
                   100);
    ASSERT_OK(tg_select_kernel(kernel_of("softplus", TG_FLOAT32, "def")));
}
END_TEST

START_TEST(in_place_keeps_the_dtype)
{
    tg_tensor *x = LIST_OF(TG_COMPLEX64, 3, 4);
    ASSERT_NULL_WITH(tg_activate_in_place(x, "abs", NULL, 0), TG_ERROR_DTYPE, "cannot take its place");
    ASSERT_EXACTLY(tg_activate_in_place(x, "square", NULL, 0), -7, 24);
}
END_TEST

START_TEST(ops_use_the_selected_kernel)
{
    char alias[] = "plain";
    tg_kernel plain = marked_kernel("soft_shrink", "any", alias),
              full = marked_kernel("soft_shrink", "any", "full");
    full.gradient = times_context;
    ASSERT_OK(tg_register_kernel(&plain));
    ASSERT_OK(tg_register_kernel(&full));
    alias[0] = '\0'; /* it was copied */
    tg_tensor *x = TG_VECTOR(0.5, 3);
    ASSERT_EXACTLY(shrunk(x), 0, 2);

    const tg_kernel *found = kernel_of("soft_shrink", TG_FLOAT32, "plain");
    ASSERT_OK(tg_select_kernel(found));
    ASSERT_EXACTLY(shrunk(x), 101.5, 104);
    ASSERT_EXACTLY(tg_dense(x, tg_eye(TG_FLOAT32, 2, 2), TG_NO_TENSOR, "soft_shrink"), 101, 103.5);
    ASSERT_EXACTLY(shrunk(tg_cast(x, TG_FLOAT64)), 0, 2);
    ASSERT_EXACTLY(tg_grad(shrunk, x, TG_NO_TENSOR), 0, 1);
    float one = 1;
    ASSERT_FAILS_WITH(tg_kernel_run_gradient(found, TG_NO_DIMS, &one, &one, &one, NULL, 0), TG_ERROR_GRADIENT,
                      "gradient function not found");

    ASSERT_OK(tg_select_kernel(kernel_of("soft_shrink", TG_FLOAT32, "full")));
    ASSERT_EXACTLY(tg_grad(shrunk, x, TG_NO_TENSOR), 100, 100);
    ASSERT_OK(tg_select_kernel(kernel_of("soft_shrink", TG_FLOAT32, "def")));
    ASSERT_EXACTLY(shrunk(x), 0, 2);
}
END_TEST

static tg_status register_marked(const char *op, const char *layout, const char *alias)
{
    tg_kernel kernel = marked_kernel(op, layout, alias);
    return tg_register_kernel(&kernel);
}

START_TEST(a_key_must_be_new_and_whole)
{
    ASSERT_OK(register_marked("step", "NCHW", "tiled"));
    ASSERT_OK(register_marked("step", "NHWC", "tiled"));
    ck_assert_int_eq(tg_find_kernels("step", NULL, TG_FLOAT32, "NHWC", "tiled", NULL, 0), 1);
    ck_assert_int_eq(tg_find_kernels("step", NULL, TG_FLOAT32, "CHWN", "tiled", NULL, 0), 0);
    ASSERT_FAILS_WITH(register_marked("step", "any", "tiled"), TG_ERROR_ARGUMENT, "'tiled' is taken");
    ASSERT_FAILS_WITH(register_marked("step", "NCHW", "def"), TG_ERROR_ARGUMENT, "'def' is taken");
    ASSERT_FAILS_WITH(register_marked("add", "any", "new"), TG_ERROR_ARGUMENT, "is not an activation");
    ASSERT_FAILS_WITH(register_marked("step", NULL, "new"), TG_ERROR_ARGUMENT,
                      "needs an op, a target, a layout");

    tg_kernel kernel = marked_kernel("step", "any", "new");
    ASSERT_FAILS_WITH(tg_select_kernel(&kernel), TG_ERROR_ARGUMENT, "no registered kernel 'new'");
    kernel.dtype = TG_INT32;
    ASSERT_FAILS_WITH(tg_register_kernel(&kernel), TG_ERROR_DTYPE, "but got int32");
    kernel.target = "abacus";
    ASSERT_FAILS_WITH(tg_register_kernel(&kernel), TG_ERROR_ARGUMENT, "no target 'abacus'");
}
END_TEST

/* ---- Users' activations: the sine, which the library also has as an op ---- */

static double minus_sin(double x) { return -sin(x); }

#define OF_ARRAY(name, function)                                                 \
    static void name(const float *x, float *y, size_t count)                     \
    {                                                                            \
        for (size_t i = 0; i < count; i++) y[i] = (float)function((double)x[i]); \
    }
OF_ARRAY(sines, sin)
OF_ARRAY(cosines, cos)
OF_ARRAY(minus_sines, minus_sin)

#define DEFINITION(...) \
    {                   \
        __VA_ARGS__     \
    }

static const tg_activation_definition sines_three_ways[] = {
    DEFINITION("by_element", sin, cos, minus_sin),
    DEFINITION("by_array", NULL, NULL, NULL, sines, cosines, minus_sines),
    DEFINITION("by_both", sin, cos, minus_sin, sines, cosines, minus_sines),
};

static void check_sine(const char *name, tg_dtype dtype, double tolerance)
{
    tg_tensor *x = drawn_tensor(dtype, TG_DIMS(4001, 3), -3, 3), *wide = tg_cast(x, TG_FLOAT64),
              *eye = tg_eye(dtype, 3, 3);
    tg_tensor *results[] = {tg_activate(x, name), tg_call(name, &x, 1, NULL, 0),
                            tg_dense(x, eye, TG_NO_TENSOR, name),
                            tg_activate_in_place(tg_clone(x), name, NULL, 0)};
    for (int i = 0; i < COUNT(results); i++) {
        ASSERT_SHAPE(results[i], dtype, tg_shape(x));
        ASSERT_FOR(wrong_tensor(results[i], tg_sin(wide), 0, tolerance), "way %d in %s", i,
                   tg_dtype_name(dtype));
    }
    tg_tape_begin();
    ASSERT_NOTHING_WRONG(wrong_tensor(backward_by(tg_activate(x, name), x), tg_cos(wide), 0, tolerance));
    tg_tape_begin();
    tg_tensor *slope = gradient_by(tg_dense(x, eye, TG_NO_TENSOR, name), x), *curvature = gradient_by(slope, x);
    ASSERT_NOTHING_WRONG(wrong_tensor(slope, tg_cos(wide), 0, tolerance));
    ASSERT_NOTHING_WRONG(wrong_tensor(curvature, tg_neg(tg_sin(wide)), 0, tolerance));
    ASSERT_NULL_WITH(backward_by(curvature, x), TG_ERROR_GRADIENT, "has no third derivative");
}

START_TEST(a_users_activation_works_everywhere)
{
    const tg_activation_definition *definition = &sines_three_ways[_i];
    ck_assert(!tg_is_activation(definition->name));
    ASSERT_OK(tg_register_activation(definition));
    ck_assert_str_eq(tg_op_name(tg_op_count() - 1), definition->name);
    ck_assert(kernel_of(definition->name, TG_BFLOAT16, "def")->gradient != NULL);
    for (int d = 0; d < COUNT(every_float_dtype); d++) {
        tg_dtype dtype = every_float_dtype[d];
        check_sine(definition->name, dtype,
                   tolerance_in(dtype == TG_FLOAT64 && !definition->value ? TG_FLOAT32 : dtype));
    }
    ASSERT_EXACTLY(tg_activate(tg_quantize(TG_VECTOR(1, -2), TG_QINT8, 0.125, 0), definition->name), 0.875,
                   -0.875);
}
END_TEST

START_TEST(an_order_that_was_left_out_is_an_error)
{
    static const tg_activation_definition definitions[] = {DEFINITION("no_slope", sin),
                                                           DEFINITION("no_curvature", sin, cos)};
    for (int i = 0; i < COUNT(definitions); i++) ASSERT_OK(tg_register_activation(&definitions[i]));
    tg_tensor *x = LIST_OF(TG_FLOAT16, 0);
    ASSERT_NULL_WITH(tg_activation_gradient(x, x, "no_slope", NULL, 0), TG_ERROR_GRADIENT, "has no derivative");
    ASSERT_NULL_WITH(tg_activation_gradient_from_output(x, x, "no_curvature", NULL, 0), TG_ERROR_GRADIENT,
                     "does not decide");
    tg_tape_begin();
    tg_tensor *slope = gradient_by(tg_activate(x, "no_curvature"), x);
    ASSERT_EXACTLY(slope, 1);
    ASSERT_NULL_WITH(gradient_by(slope, x), TG_ERROR_GRADIENT, "has no second derivative");
}
END_TEST

static const struct {
    tg_activation_definition definition;
    const char *message;
} bad_definitions[] = {
    {DEFINITION("identity", sin), "the name 'identity' is taken"},
    {DEFINITION("two words", sin), "letters, digits and underscores"},
    {DEFINITION("", sin), "letters, digits and underscores"},
    {DEFINITION("valueless", NULL, cos), "needs 'value' or 'values'"},
};

START_TEST(a_bad_definition_registers_nothing)
{
    int count = tg_op_count();
    ASSERT_FAILS_WITH(tg_register_activation(&bad_definitions[_i].definition), TG_ERROR_ARGUMENT,
                      bad_definitions[_i].message);
    ck_assert_int_eq(tg_op_count(), count);
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, every_activation_has_a_kernel_for_each_target_and_float_dtype);
    ADD_FOR_ROWS(a_kernel_on_buffers_matches_its_op, every_float_dtype);
    tcase_add_test(cases, running_a_kernel_checks_its_parameters);
    tcase_add_test(cases, ops_use_the_selected_kernel);
    tcase_add_test(cases, a_selected_gradient_loop_is_used_at_every_size);
    tcase_add_test(cases, in_place_keeps_the_dtype);
    tcase_add_test(cases, a_key_must_be_new_and_whole);
    ADD_FOR_ROWS(a_users_activation_works_everywhere, sines_three_ways);
    tcase_add_test(cases, an_order_that_was_left_out_is_an_error);
    ADD_FOR_ROWS(a_bad_definition_registers_nothing, bad_definitions);
}
