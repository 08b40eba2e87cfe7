/* The functions that have formulas of their own, against wider libm and known values. */
#include <float.h>
#include <math.h>

#include "tests/helpers/support.h"

enum { POINTS = 4001 };

static const struct sweep {
    const char *op;
    long double (*expected)(long double x);
    double low, high, ulps;
} sweeps[] = {
    {"exp", expl, -87, 88, 2},    {"log", logl, 0, 1e30, 2},      {"log", logl, 0.5, 2, 2},
    {"log2", log2l, 0, 1e30, 2},  {"log2", log2l, 0.5, 2, 2},     {"log10", log10l, 0, 1e30, 2},
    {"log10", log10l, 0.5, 2, 2}, {"log1p", log1pl, -1, 4, 2},    {"sin", sinl, -10, 10, 2},
    {"sin", sinl, -2e5, 2e5, 2},  {"cos", cosl, -10, 10, 2},      {"cos", cosl, -1e13, 1e13, 2},
    {"tan", tanl, -100, 100, 4},  {"atan", atanl, -8, 8, 2},      {"erf", erfl, -6.5, 6.5, 2},
    {"erfc", erfcl, -4, 9.1, 6},  {"lgamma", lgammal, 3, 1e6, 4},
};

/* Half of the points are spread evenly, and the others over the powers of two. */
START_TEST(functions_keep_their_bounds)
{
    const struct sweep *row = &sweeps[_i / 2];
    tg_dtype dtype = _i % 2 ? TG_FLOAT64 : TG_FLOAT32;
    double *points = zeroed_doubles(POINTS);
    for (int i = 0; i < POINTS; i++)
        points[i] = fmax(ldexp(draw_between(row->low, row->high), i % 2 ? 0 : -(int)draw_below(110)), row->low);
    tg_tensor *x = list_from(dtype, points, POINTS);
    const double *xs = elements_of(x), *ys = elements_of(tg_call(row->op, &x, 1, NULL, 0));
    for (int i = 0; i < POINTS; i++) {
        long double expected = row->expected(xs[i]);
        int digits = dtype == TG_FLOAT64 ? DBL_MANT_DIG : FLT_MANT_DIG;
        long double allowed = expected == 0 ? 0 : ldexpl(row->ulps, ilogbl(expected) + 1 - digits);
        ck_assert_msg(fabsl(ys[i] - expected) <= allowed, "%s(%a) gave %a, not %La", row->op, xs[i], ys[i],
                      expected);
    }
}
END_TEST

START_TEST(erfc_falls_through_the_subnormal_numbers)
{
    ASSERT_CLOSE(tg_erfc(TG_VECTOR(9.5, 11, INFINITY, -INFINITY, NAN)), 0, 0x1p-149, erfc(9.5), 0, 0, 2, NAN);
    ASSERT_CLOSE(tg_erfc(LIST_OF(TG_FLOAT64, 20, 27, 28)), 1e-15, 0x1p-1074, erfc(20), erfc(27), 0);
}
END_TEST

/* A double's root, rounded again, is the float's. The stride meets every exponent, zero and a NaN. */
START_TEST(square_roots_are_rounded_correctly)
{
    enum { COUNT_OF_FLOATS = 1 << 16 };
    float *floats = (void *)zeroed_doubles(COUNT_OF_FLOATS / 2);
    double *expected = zeroed_doubles(COUNT_OF_FLOATS);
    for (uint32_t i = 0; i < COUNT_OF_FLOATS; i++) {
        uint32_t bits = i % 100 ? i * 32749 : 0;
        memcpy(&floats[i], &bits, sizeof bits);
        expected[i] = (double)(float)sqrt((double)floats[i]);
    }
    ASSERT_NOTHING_WRONG(wrong_values(tg_sqrt(tg_from_floats(TG_DIMS(COUNT_OF_FLOATS), floats)), expected,
                                      COUNT_OF_FLOATS, 0, 0));
    /* The roots of these lie closest to a midpoint. */
    ASSERT_EXACTLY(tg_sqrt(TG_VECTOR(0x1.000002p0, 0x1.fffffep1, FLT_MAX)), 1, 0x1.fffffep0, 0x1.fffffep63);
    ASSERT_EXACTLY(
        tg_sqrt(LIST_OF(TG_FLOAT64, 0x1.0000000000001p0, DBL_MAX, 0x1.d407bb3641da5p0, 0x1.ffffffffffffdp1)), 1,
        0x1.fffffffffffffp511, sqrt(0x1.d407bb3641da5p0), sqrt(0x1.ffffffffffffdp1));
}
END_TEST

static const char *const keep_the_sign_of_zero[] = {
    "sin",   "tan",  "asin", "atan",  "sinh", "tanh",  "asinh",    "atanh",       "erf",     "expm1",
    "log1p", "sqrt", "sign", "floor", "ceil", "round", "softsign", "scaled_tanh", "identity"};

START_TEST(zero_keeps_its_sign)
{
    for (int d = 0; d < COUNT(every_float_dtype); d++) {
        tg_tensor *zeros = tg_tile(LIST_OF(every_float_dtype[d], 0, -0.0), TG_DIMS(35));
        const double *ys = elements_of(tg_call(keep_the_sign_of_zero[_i], &zeros, 1, NULL, 0));
        for (int i = 0; i < tg_size(zeros); i++)
            ck_assert_msg(ys[i] == 0 && !signbit(ys[i]) == !(i % 2), "%s gave %g at %d in %s",
                          keep_the_sign_of_zero[_i], ys[i], i, tg_dtype_name(every_float_dtype[d]));
    }
}
END_TEST

#define EULER 0.57721566490153286
#define ZETA_3 1.2020569031595943

START_TEST(gamma_functions_have_their_known_values)
{
    tg_dtype dtype = _i ? TG_FLOAT64 : TG_FLOAT32;
    double error = _i ? 1e-13 : 1e-6, at_half = -EULER - 2 * M_LN2, square = M_PI * M_PI;
    tg_tensor *x = LIST_OF(dtype, 1, 0.5, -0.5, 4), *poles = LIST_OF(dtype, 0, -3, INFINITY, NAN);
    ASSERT_CLOSE(tg_lgamma(x), error, 0, 0, log(M_PI) / 2, log(4 * M_PI) / 2, log(6));
    ASSERT_EXACTLY(tg_lgamma(poles), INFINITY, INFINITY, INFINITY, NAN);
    ASSERT_EXACTLY(tg_digamma(poles), -INFINITY, NAN, INFINITY, NAN);
    ASSERT_CLOSE(tg_digamma(LIST_OF(dtype, 0x1p40)), error, 0, 40 * M_LN2 - 0x1p-41);

    tg_tape_begin();
    tg_tensor *first = gradient_by(tg_lgamma(x), x), *second = gradient_by(first, x);
    ASSERT_CLOSE(first, error, 0, -EULER, at_half, at_half + 2, 11.0 / 6 - EULER);
    ASSERT_CLOSE(second, error, 0, square / 6, square / 2, square / 2 + 4, square / 6 - 49.0 / 36);
    ASSERT_CLOSE(gradient_by(second, x), error, 0, -2 * ZETA_3, -14 * ZETA_3, 16 - 14 * ZETA_3,
                 251.0 / 108 - 2 * ZETA_3);
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_loop_test(cases, functions_keep_their_bounds, 0, 2 * COUNT(sweeps));
    tcase_add_test(cases, erfc_falls_through_the_subnormal_numbers);
    tcase_add_test(cases, square_roots_are_rounded_correctly);
    ADD_FOR_ROWS(zero_keeps_its_sign, keep_the_sign_of_zero);
    tcase_add_loop_test(cases, gamma_functions_have_their_known_values, 0, 2);
}
