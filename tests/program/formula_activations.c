/* Activations by formula. The snake is x + sin(a x)^2 / a, and its derivatives are worked out by hand. */
#include <math.h>

#include "ops/activations/activation.h"
#include "ops/registry.h"
#include "tests/program/running.h"

#define A 1.5

static void register_snake(void)
{
    char formula[] = "x + sin(a * x)^2 / a", name[] = "a";
    if (tg_is_activation("snake")) return;
    ASSERT_OK(tg_register_activation(&(tg_activation_definition){
        "snake", .formula = formula, .attrs = (tg_attr[]){tg_number_attr(name, 0.5)}, .attr_count = 1}));
    *formula = *name = '?';
}

static tg_tensor *by_hand(int order, tg_tensor *xs, double a)
{
    const double *x = elements_of(xs);
    double *y = zeroed_doubles(tg_size(xs));
    for (int64_t i = 0; i < tg_size(xs); i++) {
        double u = 2 * a * x[i];
        y[i] =
            (double[]){x[i] + (1 - cos(u)) / (2 * a), 1 + sin(u), 2 * a * cos(u), -4 * a * a * sin(u)}[order];
    }
    return tensor_from(TG_FLOAT64, tg_shape(xs), y);
}

static const tg_attr attrs[] = {WITH_NUMBER("a", A)};

static tg_tensor *snake(tg_tensor *x) { return tg_activate_with(x, "snake", attrs, 1); }
static tg_tensor *first(tg_tensor *x) { return tg_grad(snake, x, TG_NO_TENSOR); }
static tg_tensor *second(tg_tensor *x) { return tg_grad(first, x, TG_NO_TENSOR); }

#define ASSERT_LIKE(y, expected) ASSERT_NOTHING_WRONG(wrong_tensor(y, expected, tolerance, tolerance))

START_TEST(every_order_follows_in_every_dtype)
{
    register_snake();
    tg_dtype dtype = every_float_dtype[_i / 2];
    double tolerance = 4 * tolerance_in(dtype);
    tg_tensor *x = drawn_tensor(dtype, TG_DIMS(_i % 2 ? 9000 : 7), -1, 1);
    ASSERT_SHAPE(snake(x), dtype, tg_shape(x));
    ASSERT_LIKE(tg_activate(x, "snake"), by_hand(0, x, 0.5));
    ASSERT_LIKE(snake(x), by_hand(0, x, A));
    ASSERT_LIKE(first(x), by_hand(1, x, A));
    ASSERT_LIKE(second(x), by_hand(2, x, A));
    ASSERT_LIKE(tg_grad(second, x, TG_NO_TENSOR), by_hand(3, x, A));
    ASSERT_LIKE(tg_activation_gradient(x, x, "snake", attrs, 1), tg_mul(x, by_hand(1, x, A)));
}
END_TEST

static tg_model *model;

/* Each is the snake of x [1, length, 1]. */
static tg_tensor *by_way(tg_tensor *x, void *way)
{
    tg_tensor *one = tg_ones(TG_FLOAT32, TG_DIMS(1, 1)), *filter = tg_expand_dims(one, 0);
    tg_conv_options options = {.activation = "snake", .attrs = attrs, .attr_count = 1};
    double a = A;
    switch (*(int *)way) {
    case 0: return tg_call("snake", &x, 1, attrs, 1);
    case 1: return tg_activate_in_place(tg_clone(x), "snake", attrs, 1);
    case 2: return tg_dense_with(x, one, TG_NO_TENSOR, "snake", attrs, 1);
    case 3: return tg_conv(x, filter, TG_NO_TENSOR, &options);
    case 4: return tg_conv_transpose(x, filter, TG_NO_TENSOR, &options);
    case 5: return TG_MATH(snake(x, a = a), x, a);
    case 6: return TG_MATH(snake(2 * x, a = 0.75) / 2, x);
    case 7:
        return tg_nn_dense_with(
            model, "dense", x, 1, "snake",
            TG_OPTIONS(tg_nn_dense_options, .no_bias = true, .attrs = attrs, .attr_count = 1));
    default:
        return tg_nn_conv_with(model, "conv", x, 1, TG_DIMS(1),
                               TG_OPTIONS(tg_nn_conv_options, .activation = "snake", .no_bias = true,
                                          .attrs = attrs, .attr_count = 1));
    }
}

static tg_status value_and_slope(tg_tensor *const *x, tg_tensor **y, void *way)
{
    y[0] = by_way(*x, way), y[1] = tg_value_and_grad(by_way, way, *x, TG_NO_TENSOR, NULL);
    return tg_error();
}

START_TEST(it_works_wherever_a_built_in_one_does)
{
    register_snake();
    double tolerance = 2e-6;
    int way = _i / 2;
    model = tg_model_new(1);
    tg_tensor *x = drawn_tensor(TG_FLOAT32, TG_DIMS(1, _i % 2 ? 9000 : 5, 1), -1, 1), *y[2];
    ck_assert_ptr_nonnull(by_way(x, &way));
    if (way >= 7) ASSERT_OK(tg_assign(*tg_model_trainable(model), tg_ones_like(*tg_model_trainable(model))));
    tg_program *program = tg_compile(value_and_slope, &way, 1, 2);
    for (int run = 0; run < 3; run++) {
        ASSERT_OK(run ? tg_run(program, &x, y) : value_and_slope(&x, y, &way));
        ASSERT_LIKE(y[0], by_hand(0, x, A));
        ASSERT_LIKE(y[1], by_hand(1, x, A));
    }
    tg_program_free(program);
    tg_model_free(model);
}
END_TEST

static tg_status define(const char *name, const char *formula, const tg_attr *list, int count)
{
    return tg_register_activation(
        &(tg_activation_definition){name, .formula = formula, .attrs = list, .attr_count = count});
}

START_TEST(it_takes_codes_scalars_and_four_attributes)
{
    const tg_attr four[] = {WITH_NUMBER("a", 1), WITH_NUMBER("b", 2), WITH_NUMBER("c", 3), WITH_NUMBER("d", 4)};
    ASSERT_OK(define("cubic", "((a * x + b) * x + c) * x + d", four, 4));
    ASSERT_OK(define("gate", "x > 0 ? 1 : 0.1", NULL, 0));
    ASSERT_OK(tg_register_activation(&(tg_activation_definition){"by_c", sin}));
    ASSERT_OK(define("nesting", "cubic(x, d = 0) + by_c(x * 0)", NULL, 0));
    ASSERT_EXACTLY(tg_activate_with(TG_VECTOR(2), "cubic", &(tg_attr)WITH_NUMBER("d", -1), 1), 21);
    ASSERT_EXACTLY(tg_at(tg_activate(tg_fill(TG_FLOAT32, TG_DIMS(20000), 2), "nesting"), 0), 22);
    ASSERT_EXACTLY(tg_activate(LIST_OF(TG_FLOAT64, -1, 1), "gate"), 0.1, 1);
    ASSERT_EXACTLY(tg_cast(tg_activate(tg_scalar(-1), "gate"), TG_FLOAT64), 0.1);
    ASSERT_EXACTLY(tg_activation_gradient(TG_VECTOR(-1, 1), TG_VECTOR(1, 1), "gate", NULL, 0), 0, 0);
    tg_tensor *codes = tg_activate_with(tg_quantize(TG_VECTOR(-1, 2), TG_QINT8, 0.5, 0), "cubic",
                                        &(tg_attr)WITH_NUMBER("out_scale", 2), 1);
    ASSERT_SHAPE(codes, TG_QINT8, TG_DIMS(2));
    ASSERT_EXACTLY(codes, 2, 26);
    ASSERT_NULL_WITH(tg_activate(LIST_OF(TG_INT32, 1), "cubic"), TG_ERROR_DTYPE, "cubic");
    ASSERT_NULL_WITH(tg_activate_with(TG_VECTOR(1), "cubic", &(tg_attr)WITH_NUMBER("e", 1), 1),
                     TG_ERROR_ARGUMENT, "takes a, b, c, d");
    ASSERT_NULL_WITH(tg_activation_gradient_from_output(TG_VECTOR(1), TG_VECTOR(1), "cubic", NULL, 0),
                     TG_ERROR_GRADIENT, "does not decide");
}
END_TEST

START_TEST(a_wrong_definition_is_refused_at_once)
{
    const tg_attr five[] = {WITH_NUMBER("a", 1), WITH_NUMBER("b", NAN), WITH_TEXT("c", ""),
                            WITH_NUMBER("out_scale", 1), WITH_NUMBER("x", 1)};
    ASSERT_FAILS_WITH(
        define("bad", "x * y", NULL, 0), TG_ERROR_ARGUMENT,
        "tg_register_activation: unknown name 'y' (the nearest is 'x'), at column 5 of \"x * y\"");
    ASSERT_FAILS_WITH(define("bad", "x - mean(x)", NULL, 0), TG_ERROR_ARGUMENT,
                      "each element alone, but 'mean' does not, at column 5");
    ASSERT_FAILS_WITH(define("bad", "x[0]", NULL, 0), TG_ERROR_ARGUMENT, "each element alone");
    ASSERT_FAILS_WITH(define("bad", "x ? 1 : 2", NULL, 0), TG_ERROR_DTYPE, "at column 3");
    ASSERT_FAILS_WITH(define("bad", "1", NULL, 0), TG_ERROR_ARGUMENT, "'x' is not used");
    ASSERT_FAILS_WITH(define("bad", "x", five, 1), TG_ERROR_ARGUMENT, "'a' is not used");
    ASSERT_FAILS_WITH(define("bad", "x", five, 5), TG_ERROR_ARGUMENT, "at most 4");
    ASSERT_FAILS_WITH(define("bad", "x * b", five + 1, 1), TG_ERROR_ARGUMENT, "'b' must have a number");
    ASSERT_FAILS_WITH(define("bad", "x * c", five + 2, 1), TG_ERROR_ARGUMENT, "'c' must have a number");
    ASSERT_FAILS_WITH(define("bad", "x * out_scale", five + 3, 1), TG_ERROR_ARGUMENT, "already");
    ASSERT_FAILS_WITH(define("bad", "x", five + 4, 1), TG_ERROR_ARGUMENT, "twice");
    ASSERT_FAILS_WITH(tg_register_activation(&(tg_activation_definition){"bad", sin, .formula = "x"}),
                      TG_ERROR_ARGUMENT, "not both");
    ASSERT_FAILS_WITH(
        tg_register_activation(&(tg_activation_definition){"bad", sin, .attrs = five, .attr_count = 1}),
        TG_ERROR_ARGUMENT, "not both");
    ck_assert(!tg_is_activation("bad"));
    register_snake();
    ASSERT_FAILS_WITH(define("snake", "x", NULL, 0), TG_ERROR_ARGUMENT, "taken");
}
END_TEST

/* In x and those of the parameters that it names. */
static tg_tensor *by_text(const char *formula, tg_tensor *x, const tg_attr *parameters, int count)
{
    char text[512];
    snprintf(text, sizeof text, "zeros_like(x) + (%s)", formula);
    tg_operand operands[1 + MOST_PARAMETERS] = {{"x", .tensor = x}}, *next = operands + 1;
    for (int i = 0; i < count; i++)
        if (strstr(text, parameters[i].name))
            *next++ = (tg_operand){parameters[i].name,
                                   .tensor = tg_fill(TG_FLOAT64, TG_NO_DIMS, parameters[i].as.number)};
    return tg_math(text, operands, (int)(next - operands));
}

START_TEST(the_formulas_of_a_built_in_one_are_its_kernels)
{
    const struct activation *activation = activation_of(tgi_activation_ops[_i]);
    const char *name = activation->op.name;
    int count = parameter_count(activation);
    tg_attr parameters[MOST_PARAMETERS];
    for (int i = 0; i < count; i++) parameters[i] = tg_number_attr(activation->attrs[i].name, 0.25 + 0.25 * i);
    tg_tensor *x = tg_range(TG_FLOAT64, same_text(name, "sqrt") ? 0 : -8, 8, 0.25);
    ASSERT_FOR(wrong_tensor(by_text(activation->op.summary, x, parameters, count),
                            tg_activate_with(x, name, parameters, count), 1e-13, 1e-14),
               "%s", name);
    ASSERT_FOR(wrong_tensor(by_text(activation->slope, x, parameters, count),
                            tg_activation_gradient(x, tg_ones_like(x), name, parameters, count), 1e-13, 1e-14),
               "%s'", name);
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_loop_test(cases, every_order_follows_in_every_dtype, 0, 2 * COUNT(every_float_dtype));
    tcase_add_loop_test(cases, it_works_wherever_a_built_in_one_does, 0, 2 * 9);
    tcase_add_test(cases, it_takes_codes_scalars_and_four_attributes);
    tcase_add_loop_test(cases, the_formulas_of_a_built_in_one_are_its_kernels, 0, ACTIVATION_COUNT);
    tcase_add_test(cases, a_wrong_definition_is_refused_at_once);
}
