/* Element-wise ops on floats against libm, and on complex numbers against their definitions. */
#include <float.h>
#include <math.h>

#include "tests/helpers/support.h"

/* Zeros, halves, the ends of domains, and where exponentials and squares overflow in each precision. */
static const double sizes[] = {0,    1e-30, 1e-7,  0.1,   0.5, 0.999, 1,    1.5,   2,       2.5,      3,  10.25,
                               88.5, 89.2,  709.5, 710.2, 1e9, 1e19,  3e38, 1e160, DBL_MAX, INFINITY, NAN};

static tg_tensor *signed_sizes(tg_dtype dtype)
{
    tg_tensor *positive = list_from(dtype, sizes, COUNT(sizes));
    return tg_concat((tg_tensor *[]){positive, tg_neg(positive)}, 2, 0);
}

/* Rounded as the dtype overflows and underflows. */
static const char *wrong_rounded(tg_tensor *y, const double *expected, tg_dtype dtype)
{
    double smallest = dtype == TG_FLOAT16 ? 0x1p-24 : dtype == TG_FLOAT64 ? DBL_MIN : (double)FLT_MIN;
    double tolerance = dtype == TG_FLOAT32   ? 2 * (double)FLT_EPSILON
                       : dtype == TG_FLOAT64 ? 2 * DBL_EPSILON
                                             : tolerance_in(dtype);
    return wrong_tensor(y, tensor_from(dtype, tg_shape(y), expected), tolerance, smallest);
}

#define OF_ONE(name, expression) \
    static double name##_of(double x) { return expression; }
OF_ONE(rsqrt, 1 / sqrt(x))
OF_ONE(reciprocal, 1 / x)
OF_ONE(neg, -x)
OF_ONE(sign, isnan(x) ? x : (x > 0) - (x < 0))
OF_ONE(is_nan, isnan(x) != 0)
OF_ONE(is_inf, isinf(x) != 0)
OF_ONE(is_finite, isfinite(x) != 0)

static const struct {
    const char *op;
    double (*expected)(double x);
} unary[] = {
    {"exp", exp},          {"expm1", expm1},
    {"log", log},          {"log1p", log1p},
    {"rsqrt", rsqrt_of},   {"reciprocal", reciprocal_of},
    {"sin", sin},          {"cos", cos},
    {"tan", tan},          {"asin", asin},
    {"acos", acos},        {"atan", atan},
    {"sinh", sinh},        {"cosh", cosh},
    {"asinh", asinh},      {"acosh", acosh},
    {"atanh", atanh},      {"erf", erf},
    {"floor", floor},      {"ceil", ceil},
    {"round", rint},       {"neg", neg_of},
    {"sign", sign_of},     {"is_nan", is_nan_of},
    {"is_inf", is_inf_of}, {"is_finite", is_finite_of},
    {"log2", log2},        {"log10", log10},
};

START_TEST(functions_of_one_float_match_libm)
{
    for (int d = 0; d < COUNT(every_float_dtype); d++) {
        tg_tensor *x = signed_sizes(every_float_dtype[d]);
        const double *xs = elements_of(x);
        double expected[2 * COUNT(sizes)];
        for (int i = 0; i < COUNT(expected); i++) expected[i] = unary[_i].expected(xs[i]);
        ASSERT_FOR(wrong_rounded(tg_call(unary[_i].op, &x, 1, NULL, 0), expected, every_float_dtype[d]),
                   "%s in %s", unary[_i].op, tg_dtype_name(every_float_dtype[d]));
    }
}
END_TEST

#define OF_TWO(name, expression) \
    static double name##_of(double a, double b) { return expression; }
OF_TWO(add, a + b)
OF_TWO(sub, a - b)
OF_TWO(mul, (a * b))
OF_TWO(div, a / b)
OF_TWO(div_no_nan, b == 0 ? 0 : a / b)
OF_TWO(maximum, isnan(a) || a > b ? a : b)
OF_TWO(minimum, isnan(a) || a < b ? a : b)
OF_TWO(squared_difference, (a - b) * (a - b))
OF_TWO(mod, fmod(a, b) != 0 && (a < 0) != (b < 0) ? fmod(a, b) + b : fmod(a, b))
OF_TWO(equal, a == b)
OF_TWO(not_equal, a != b)
OF_TWO(less, a < b)
OF_TWO(less_equal, a <= b)
OF_TWO(greater, a > b)
OF_TWO(greater_equal, a >= b)

static const struct {
    const char *op;
    double (*expected)(double a, double b);
} binary[] = {
    {"add", add_of},
    {"sub", sub_of},
    {"mul", mul_of},
    {"div", div_of},
    {"div_no_nan", div_no_nan_of},
    {"pow", pow},
    {"maximum", maximum_of},
    {"minimum", minimum_of},
    {"squared_difference", squared_difference_of},
    {"mod", mod_of},
    {"atan2", atan2},
    {"equal", equal_of},
    {"not_equal", not_equal_of},
    {"less", less_of},
    {"less_equal", less_equal_of},
    {"greater", greater_of},
    {"greater_equal", greater_equal_of},
};

START_TEST(functions_of_two_floats_match_libm)
{
    enum { POINTS = 2 * COUNT(sizes) };
    for (int d = 0; d < COUNT(every_float_dtype); d++) {
        tg_tensor *x = signed_sizes(every_float_dtype[d]), *pair[] = {tg_expand_dims(x, 1), x};
        const double *xs = elements_of(x);
        double expected[POINTS * POINTS];
        for (int i = 0; i < COUNT(expected); i++)
            expected[i] = binary[_i].expected(xs[i / POINTS], xs[i % POINTS]);
        ASSERT_FOR(wrong_rounded(tg_call(binary[_i].op, pair, 2, NULL, 0), expected, every_float_dtype[d]),
                   "%s in %s", binary[_i].op, tg_dtype_name(every_float_dtype[d]));
    }
}
END_TEST

static const double exponents[] = {2, 3, 1, -1, -2, 0.5, -0.5, 0, 1.5};

START_TEST(a_power_by_a_scalar_matches_libm)
{
    for (int d = 0; d < COUNT(every_float_dtype); d++) {
        tg_tensor *x = signed_sizes(every_float_dtype[d]);
        const double *xs = elements_of(x);
        double expected[2 * COUNT(sizes)];
        for (int i = 0; i < COUNT(expected); i++) expected[i] = pow(xs[i], exponents[_i]);
        ASSERT_FOR(wrong_rounded(tg_pow(x, tg_scalar(exponents[_i])), expected, every_float_dtype[d]), "in %s",
                   tg_dtype_name(every_float_dtype[d]));
    }
}
END_TEST

START_TEST(a_long_half_power_has_no_negative_zero_and_takes_minus_infinity)
{
    tg_tensor *x = tg_pad(tg_tile(TG_VECTOR(-0.0, 4), TG_DIMS(70)), TG_DIMS(0), TG_DIMS(70), -INFINITY);
    tg_tensor *expected = tg_pad(tg_tile(TG_VECTOR(INFINITY, 0.5), TG_DIMS(70)), TG_DIMS(0), TG_DIMS(70), 0);
    ASSERT_COPY(tg_reciprocal(tg_pow(x, tg_scalar(0.5))), expected);
}
END_TEST

START_TEST(logaddexp_neither_overflows_nor_cancels)
{
    tg_dtype dtype = _i ? TG_FLOAT64 : TG_FLOAT32;
    tg_tensor *a = LIST_OF(dtype, 1000, 0, -INFINITY, -INFINITY, INFINITY, NAN),
              *b = LIST_OF(dtype, 1000, -30, 2, -INFINITY, INFINITY, 1);
    tg_tape_begin();
    tg_tensor *y = tg_logaddexp(a, b);
    ASSERT_CLOSE(y, 1e-6, 0, 1000 + M_LN2, exp(-30), 2, -INFINITY, INFINITY, NAN);
    ASSERT_CLOSE(backward_by(y, b), 1e-6, 0, 0.5, exp(-30), 1, 0.5, 0.5, NAN);
}
END_TEST

/* Rows around a turn of vectors, patterns that make no matrix, and enough for threads to split a row. */
static const tg_dims broadcasts[][2] = {
    {DIMS_OF(5, 131), DIMS_OF(131)},
    {DIMS_OF(5, 131), DIMS_OF(5, 1)},
    {DIMS_OF(7, 1), DIMS_OF(1, 67)},
    {DIMS_OF(9, 11), DIMS_OF(9, 1)},
    {DIMS_OF(9, 12), DIMS_OF(9, 1)},
    {DIMS_OF(3, 1, 4, 17), DIMS_OF(4, 17)},
    {DIMS_OF(3, 4, 17), DIMS_OF(3, 1, 17)},
    {DIMS_OF(3, 4, 17), DIMS_OF(4, 1)},
    {DIMS_OF(4097), DIMS_OF(1)},
    {DIMS_OF(131), DIMS_OF(1, 1)},
    {DIMS_OF(701, 151), DIMS_OF(701, 1)},
    {DIMS_OF(3, 35001), DIMS_OF(35001)},
};

START_TEST(broadcasting_repeats_either_operand)
{
    ASSERT_OK(tg_set_threads(2));
    tg_dtype dtype = _i % 2 ? TG_FLOAT64 : TG_FLOAT32;
    tg_tensor *a = tg_round(drawn_tensor(dtype, broadcasts[_i / 2][0], -1000, 1000)),
              *b = tg_round(drawn_tensor(dtype, broadcasts[_i / 2][1], -1000, 1000)),
              *difference = tg_sub(a, b);
    int64_t size = tg_size(difference);
    const double *as = elements_of(tg_broadcast_to(a, tg_shape(difference))),
                 *bs = elements_of(tg_broadcast_to(b, tg_shape(difference)));
    double *expected = zeroed_doubles(size);
    for (int64_t i = 0; i < size; i++) expected[i] = as[i] - bs[i];
    ASSERT_NOTHING_WRONG(wrong_values(difference, expected, size, 0, 0));
    ASSERT_NOTHING_WRONG(wrong_values(tg_neg(tg_sub(b, a)), expected, size, 0, 0));
    for (int64_t i = 0; i < size; i++) expected[i] = fmax(as[i], bs[i]);
    ASSERT_NOTHING_WRONG(wrong_values(tg_maximum(a, b), expected, size, 0, 0));
    ASSERT_NOTHING_WRONG(wrong_values(tg_where(tg_less(a, b), b, a), expected, size, 0, 0));
}
END_TEST

START_TEST(floor_div_rounds_the_exact_quotient_down)
{
    /* 1 / 0.1 rounds up to 10, though 0.1 is stored a little too large. */
    tg_tensor *a = TG_VECTOR(7, -7, 7, -7, 6, 1, 1, -1, 1e30),
              *b = TG_VECTOR(2, 2, -2, -2, -3, 0.1, 0, INFINITY, 1e-30);
    ASSERT_EXACTLY(tg_floor_div(a, b), 3, -4, -4, 3, -2, 9, INFINITY, -1, INFINITY);
}
END_TEST

START_TEST(logic_follows_its_tables)
{
    tg_tensor *a = LIST_OF(TG_BOOL, 0, 0, 1, 1), *b = LIST_OF(TG_BOOL, 0, 1, 0, 1);
    ASSERT_COPY(tg_logical_and(a, b), LIST_OF(TG_BOOL, 0, 0, 0, 1));
    ASSERT_COPY(tg_logical_or(a, b), LIST_OF(TG_BOOL, 0, 1, 1, 1));
    ASSERT_COPY(tg_logical_xor(a, b), LIST_OF(TG_BOOL, 0, 1, 1, 0));
    ASSERT_COPY(tg_logical_not(a), LIST_OF(TG_BOOL, 1, 1, 0, 0));
}
END_TEST

START_TEST(short_forms_and_copies_have_their_values)
{
    tg_tensor *x = TG_VECTOR(1, -2);
    ASSERT_COPY(tg_add_n((tg_tensor *[]){x, x, TG_VECTOR(10, 20), x, x, x, x, x, x, x}, 10), TG_VECTOR(19, 2));
    ASSERT_COPY(tg_scale(LIST_OF(TG_INT32, 3), 0.5), TG_VECTOR(1.5));
    ASSERT_COPY(tg_shift(LIST_OF(TG_COMPLEX64, 1, 2), 3), LIST_OF(TG_COMPLEX64, 4, 2));
    ASSERT_COPY(tg_scale(LIST_OF(TG_FLOAT16, 0x1p-10), 0x1p20),
                LIST_OF(TG_FLOAT16, 1024)); /* the factor is no float16 */
    ASSERT_EXACTLY(tg_shift(x, NAN), NAN, NAN);
    ASSERT_EXACTLY(tg_zeros_like(TG_VECTOR(NAN)), 0);
    ASSERT_EXACTLY(tg_ones_like(LIST_OF(TG_COMPLEX64, 5, 5)), 1, 0);
}
END_TEST

START_TEST(a_detached_weight_is_unconnected_and_does_not_decay)
{
    tg_tensor *weights[] = {tg_variable(TG_VECTOR(1)), tg_variable(TG_VECTOR(2)), tg_variable(TG_VECTOR(3))};
    tg_optimizer *adamw = tg_adamw(weights, 3, 1);
    ASSERT_OK(tg_optimizer_set_skip_unconnected(adamw, true));
    tg_tape_begin();
    tg_tensor *product = tg_mul(tg_mul(weights[0], tg_detach(weights[1])), tg_stop_gradient(weights[2]));
    ASSERT_EXACTLY(gradient_by(product, weights[0]), 6);
    ASSERT_NULL_WITH(gradient_by(product, weights[1]), TG_ERROR_GRADIENT, "no recorded op leads");
    ASSERT_EXACTLY(gradient_by(tg_mul(weights[1], tg_detach(weights[1])), weights[1]), 2);
    ASSERT_OK(tg_minimize(adamw, tg_sum(product, TG_ALL_AXES)));
    ASSERT_EXACTLY(weights[1], 2);
    ck_assert_double_lt(tg_item(weights[2]), 3);
    tg_optimizer_free(adamw);
    for (int i = 0; i < COUNT(weights); i++) tg_dispose(weights[i]);
}
END_TEST

static const struct corner {
    const char *op;
    double a, b, da, db;
    const char *why;
} corners[] = {
    {"maximum", 2, 2, 1, 0, "a tie goes to a"},
    {"minimum", 2, 2, 1, 0, "a tie goes to a"},
    {"pow", 0, 2, 0, 0, "0 ln 0 is 0"},
    {"pow", -2, 3, 12, 0, "ln a does not exist"},
    {"pow", 0, 0, 0, 0, "a constant, though 0 to the -1 is infinite"},
    {"div_no_nan", 3, 0, 0, 0, "b is 0"},
    {"div", 1e30, 1e30, 1e-30, -1e-30, "b b overflows"},
    {"div", 1e-30, 1e-30, 1e30, -1e30, "b b underflows"},
    {"atan2", 3e30, 4e30, 1.6e-31, -1.2e-31, "a a + b b overflows"},
    {"atan2", 0, 0, 0, 0, "the origin"},
    {"mod", -7, 2, 1, 4, "the quotient is rounded down"},
    {"prelu", 0, 0.25, 0.25, 0, "the kink"},
    {"mean_absolute_error", 2, 2, 0, 0, "an error of 0"},
};

START_TEST(gradients_hold_in_the_corners)
{
    const struct corner *row = &corners[_i];
    tg_tensor *xs[] = {tg_scalar(row->a), tg_scalar(row->b)}, *gradients[2];
    tg_tape_begin();
    ASSERT_OK(tg_backward(tg_call(row->op, xs, 2, NULL, 0), TG_NO_TENSOR, xs, 2, gradients));
    ASSERT_FOR(wrong_values(tg_stack(gradients, 2, 0), (double[]){row->da, row->db}, 2, 1e-6, 0), "%s: %s",
               row->op, row->why);
}
END_TEST

START_TEST(complex_ops_have_their_values)
{
    tg_dtype dtype = _i ? TG_COMPLEX128 : TG_COMPLEX64, part = _i ? TG_FLOAT64 : TG_FLOAT32;
    tg_tensor *z = LIST_OF(dtype, 3, 4), *w = LIST_OF(dtype, 1, -2);
    ASSERT_COPY(tg_complex(LIST_OF(part, 3), LIST_OF(part, 4)), z);
    ASSERT_COPY(tg_real(z), LIST_OF(part, 3));
    ASSERT_COPY(tg_imag(z), LIST_OF(part, 4));
    ASSERT_COPY(tg_abs(z), LIST_OF(part, 5));
    ASSERT_NEAR(tg_angle(LIST_OF(dtype, 0, 2, -1, 0, -1, -0.0)), M_PI / 2, M_PI, -M_PI);
    ASSERT_EXACTLY(tg_conj(z), 3, -4);
    ASSERT_EXACTLY(tg_neg(z), -3, -4);
    ASSERT_EXACTLY(tg_add(z, w), 4, 2);
    ASSERT_EXACTLY(tg_sub(z, w), 2, 6);
    ASSERT_EXACTLY(tg_mul(z, w), 11, -2);
    ASSERT_EXACTLY(tg_square(z), -7, 24);
    ASSERT_NEAR(tg_sqrt(z), 2, 1);
    ASSERT_NEAR(tg_reciprocal(z), 0.12, -0.16);
    ASSERT_NEAR(tg_exp(w), M_E * cos(2), -M_E * sin(2));
    ASSERT_NEAR(tg_log(z), log(5), atan2(4, 3));
    ASSERT_EXACTLY(tg_mean(LIST_OF(dtype, 1, 2, 3, 6), TG_ALL_AXES), 2, 4);
    ASSERT_EXACTLY(tg_equal(LIST_OF(dtype, 3, 4, 3, 5, 2, 4), z), 1, 0, 0);
    ASSERT_EXACTLY(tg_not_equal(LIST_OF(dtype, 3, 4, 3, NAN), z), 0, 1);
    ASSERT_EXACTLY(tg_complex(LIST_OF(part, 1), LIST_OF(part, INFINITY)), 1,
                   INFINITY); /* 1 + inf i has a NaN */
}
END_TEST

/* By Annex G of C, an infinity times a number other than zero is infinite, though the plain product is NaN. */
START_TEST(a_long_complex_product_keeps_an_infinity)
{
    tg_dtype dtype = _i ? TG_COMPLEX128 : TG_COMPLEX64;
    tg_tensor *z = tg_tile(LIST_OF(dtype, 3, 4, -1, 2), TG_DIMS(9)), *w = LIST_OF(dtype, 1, -2);
    ASSERT_COPY(tg_mul(z, w), tg_tile(LIST_OF(dtype, 11, -2, 3, 4), TG_DIMS(9)));
    tg_tensor *mixed = tg_concat((tg_tensor *[]){z, LIST_OF(dtype, INFINITY, INFINITY), z}, 3, 0);
    ASSERT_EXACTLY(tg_rows(tg_mul(mixed, LIST_OF(dtype, 2, 0)), 17, 3), -2, 4, INFINITY, INFINITY, 6, 8);
}
END_TEST

/* (4097 + 4096i)^2 = 8193 + 33562624i, though float32 cannot hold 4097^2. */
START_TEST(a_long_complex_product_keeps_what_cancels_or_nearly_overflows)
{
    tg_tensor *z = tg_tile(LIST_OF(TG_COMPLEX64, 4097, 4096, 4096, 4097), TG_DIMS(19));
    ASSERT_COPY(tg_mul(z, z), tg_tile(LIST_OF(TG_COMPLEX64, 8193, 33562624, -8193, 33562624), TG_DIMS(19)));
    z = tg_tile(LIST_OF(TG_COMPLEX64, 0x1p70, 0x1p70), TG_DIMS(19));
    ASSERT_COPY(tg_mul(z, z), tg_tile(LIST_OF(TG_COMPLEX64, 0, INFINITY), TG_DIMS(19)));
}
END_TEST

START_TEST(a_complex_product_does_not_depend_on_its_place)
{
    tg_tensor *z =
        tg_complex(drawn_tensor(TG_FLOAT32, TG_DIMS(50), -1, 1), drawn_tensor(TG_FLOAT32, TG_DIMS(50), -1, 1));
    tg_tensor *after_nan = tg_concat((tg_tensor *[]){LIST_OF(TG_COMPLEX64, NAN, 0), z}, 2, 0);
    tg_tensor *squares = tg_mul(after_nan, after_nan);
    for (int i = 0; i < 50; i++) ASSERT_COPY(tg_at(squares, 1 + i), tg_mul(tg_at(z, i), tg_at(z, i)));
    ASSERT_COPY(tg_rows(squares, 1, 50), tg_mul(z, z));
}
END_TEST

START_TEST(a_complex_gradient_is_by_the_real_part_plus_i_by_the_imaginary)
{
    tg_tensor *z = LIST_OF(TG_COMPLEX64, 3, 4, 0, 0);
    tg_tape_begin();
    ASSERT_NEAR(gradient_by(tg_abs(z), z), 0.6, 0.8, 0, 0);
    ASSERT_EXACTLY(gradient_by(tg_imag(z), z), 0, 1, 0, 1);
    ASSERT_EXACTLY(gradient_by(tg_real(tg_square(z)), z), 6, -8, 0, 0);
}
END_TEST

START_TEST(float64_softplus_is_right_to_a_few_ulp)
{
    tg_tensor *x = drawn_tensor(TG_FLOAT64, TG_DIMS(20000), _i ? -40 : -2, 0);
    double *expected = zeroed_doubles(tg_size(x));
    const double *xs = elements_of(x);
    for (int64_t i = 0; i < tg_size(x); i++) expected[i] = log1p(exp(xs[i]));
    ASSERT_NOTHING_WRONG(wrong_values(tg_softplus(x), expected, tg_size(x), 3 * 0x1p-52, 0));
}
END_TEST

void add_tests(TCase *cases)
{
    ADD_FOR_ROWS(functions_of_one_float_match_libm, unary);
    ADD_FOR_ROWS(functions_of_two_floats_match_libm, binary);
    ADD_FOR_ROWS(a_power_by_a_scalar_matches_libm, exponents);
    tcase_add_test(cases, a_long_half_power_has_no_negative_zero_and_takes_minus_infinity);
    tcase_add_loop_test(cases, logaddexp_neither_overflows_nor_cancels, 0, 2);
    tcase_add_loop_test(cases, float64_softplus_is_right_to_a_few_ulp, 0, 2);
    tcase_add_loop_test(cases, broadcasting_repeats_either_operand, 0, 2 * COUNT(broadcasts));
    tcase_add_test(cases, floor_div_rounds_the_exact_quotient_down);
    tcase_add_test(cases, logic_follows_its_tables);
    tcase_add_test(cases, short_forms_and_copies_have_their_values);
    tcase_add_test(cases, a_detached_weight_is_unconnected_and_does_not_decay);
    ADD_FOR_ROWS(gradients_hold_in_the_corners, corners);
    tcase_add_loop_test(cases, complex_ops_have_their_values, 0, 2);
    tcase_add_loop_test(cases, a_long_complex_product_keeps_an_infinity, 0, 2);
    tcase_add_test(cases, a_long_complex_product_keeps_what_cancels_or_nearly_overflows);
    tcase_add_test(cases, a_complex_product_does_not_depend_on_its_place);
    tcase_add_test(cases, a_complex_gradient_is_by_the_real_part_plus_i_by_the_imaginary);
}
