/* Functions of one tensor. */
#include <complex.h>
#include <math.h>

#include "ops/elementwise/arithmetic.h"
#include "ops/elementwise/elementwise.h"
#include "ops/registry.h"

UNARY_LOOP(complex_exp, double complex, cexp(x))
UNARY_LOOP(complex_log, double complex, clog(x))
UNARY_LOOP(complex_reciprocal, double complex, __builtin_complex(1.0, 0.0) / x)

static tg_tensor *one_minus(tg_tensor *x) { return tg_linear(x, -1, 1); }

/* 1 - x x, in factors, which keep their digits near 1 and -1. */
static tg_tensor *one_minus_square(tg_tensor *x) { return tg_mul(one_minus(x), tg_shift(x, 1)); }

static tg_tensor *over_one_plus_square(tg_tensor *dy, tg_tensor *x)
{
    tg_tensor *root = tgi_hypot(x, tg_scalar(1));
    return tgi_chain_div(tgi_chain_div(dy, root), root);
}

static tg_tensor *bell(tg_tensor *x, double peak) { return tg_scale(tg_exp(tg_neg(tg_square(x))), peak); }

enum { FROM_X = 0, FROM_Y = OP_SAVES_OUTPUT };

/* Defines the op and its rule, which is an expression in dy and in x or y. */
#define FUNCTION(name, summary, dtypes, saved, rule, ...)                               \
    static void name##_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx) \
    {                                                                                   \
        __attribute__((unused)) tg_tensor *x = node->inputs[0], *y = node->output;      \
        *dx = (rule);                                                                   \
    }                                                                                   \
    static const struct op name##_op = {                                                \
        #name, summary, INPUTS({"x", dtypes, (saved) == FROM_X ? INPUT_SAVED : 0}),     \
        ELEMENTWISE((dtypes) & ~HALF_DTYPES, saved, __VA_ARGS__), .gradient = name##_gradient}

FUNCTION(exp, "e^x", DIFFERENTIABLE_DTYPES, FROM_Y, tgi_chain_mul(dy, tgi_conjugate(y)), LOOP_EXP, COSTLY, NULL,
         complex_exp);
FUNCTION(expm1, "e^x - 1", FLOAT_DTYPES, FROM_X, tgi_chain_mul(dy, tg_exp(x)), LOOP_EXPM1, COSTLY);
FUNCTION(log, "ln x", DIFFERENTIABLE_DTYPES, FROM_X, tgi_chain_div(dy, tgi_conjugate(x)), LOOP_LOG, COSTLY,
         NULL, complex_log);
FUNCTION(log1p, "ln(1 + x)", FLOAT_DTYPES, FROM_X, tgi_chain_div(dy, tg_shift(x, 1)), LOOP_LOG1P, COSTLY);
FUNCTION(rsqrt, "1 / sqrt(x)", FLOAT_DTYPES, FROM_Y,
         tgi_chain_mul(tgi_chain_mul(tgi_chain_mul(dy, tg_scale(y, -0.5)), y), y), LOOP_RSQRT, 2 * CHEAP);
FUNCTION(reciprocal, "1 / x", DIFFERENTIABLE_DTYPES, FROM_Y,
         tgi_chain_mul(tgi_chain_mul(tg_neg(dy), tgi_conjugate(y)), tgi_conjugate(y)), LOOP_RECIPROCAL, CHEAP,
         NULL, complex_reciprocal);
FUNCTION(sin, "sin x", FLOAT_DTYPES, FROM_X, tgi_chain_mul(dy, tg_cos(x)), LOOP_SIN, COSTLY);
FUNCTION(cos, "cos x", FLOAT_DTYPES, FROM_X, tgi_chain_mul(dy, tg_neg(tg_sin(x))), LOOP_COS, COSTLY);
FUNCTION(tan, "tan x", FLOAT_DTYPES, FROM_Y, tgi_chain_mul(dy, tg_shift(tg_square(y), 1)), LOOP_TAN, COSTLY);
FUNCTION(asin, "asin x", FLOAT_DTYPES, FROM_X, tgi_chain_div(dy, tg_sqrt(one_minus_square(x))), LOOP_ASIN,
         COSTLY);
FUNCTION(acos, "acos x", FLOAT_DTYPES, FROM_X, tgi_chain_div(tg_neg(dy), tg_sqrt(one_minus_square(x))),
         LOOP_ACOS, COSTLY);
FUNCTION(atan, "atan x", FLOAT_DTYPES, FROM_X, over_one_plus_square(dy, x), LOOP_ATAN, COSTLY);
FUNCTION(sinh, "sinh x", FLOAT_DTYPES, FROM_X, tgi_chain_mul(dy, tg_cosh(x)), LOOP_SINH, COSTLY);
FUNCTION(cosh, "cosh x", FLOAT_DTYPES, FROM_X, tgi_chain_mul(dy, tg_sinh(x)), LOOP_COSH, COSTLY);
FUNCTION(asinh, "asinh x", FLOAT_DTYPES, FROM_X, tgi_chain_div(dy, tgi_hypot(x, tg_scalar(1))), LOOP_ASINH,
         COSTLY);
FUNCTION(acosh, "acosh x", FLOAT_DTYPES, FROM_X,
         tgi_chain_div(tgi_chain_div(dy, tg_sqrt(tg_shift(x, -1))), tg_sqrt(tg_shift(x, 1))), LOOP_ACOSH,
         COSTLY);
FUNCTION(atanh, "atanh x", FLOAT_DTYPES, FROM_X, tgi_chain_div(dy, one_minus_square(x)), LOOP_ATANH, COSTLY);
FUNCTION(erf, "the error function", FLOAT_DTYPES, FROM_X, tgi_chain_mul(dy, bell(x, M_2_SQRTPI)), LOOP_ERF,
         COSTLY);
FUNCTION(erfc, "1 - erf x, without cancellation", FLOAT_DTYPES, FROM_X, tgi_chain_mul(dy, bell(x, -M_2_SQRTPI)),
         LOOP_ERFC, COSTLY);

#define LOGARITHM(base, loop, unit)                                                          \
    static void log##base##_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx) \
    {                                                                                        \
        *dx = tgi_chain_div(tg_scale(dy, unit), node->inputs[0]);                            \
    }                                                                                        \
    static tg_tensor *log##base##_formula(const struct call *call)                           \
    {                                                                                        \
        return tg_scale(tg_log(call->inputs[0]), unit);                                      \
    }                                                                                        \
    static const struct op log##base##_op = {"log" #base,                                    \
                                             "the logarithm to base " #base,                 \
                                             INPUTS({"x", FLOAT_DTYPES, INPUT_SAVED}),       \
                                             ELEMENTWISE(REAL_DTYPES, 0, loop, COSTLY),      \
                                             .gradient = log##base##_gradient,               \
                                             .formula = log##base##_formula}

LOGARITHM(2, LOOP_LOG2, M_LOG2E);
LOGARITHM(10, LOOP_LOG10, M_LOG10E);

#define ROUNDING(name, summary, loop)                                                   \
    static const struct op name##_op = {#name, summary, INPUTS({"x", FLOAT_DTYPES, 0}), \
                                        ELEMENTWISE(REAL_DTYPES, 0, loop, CHEAP),       \
                                        .gradient = tgi_zero_gradient}

ROUNDING(floor, "the whole number at or below x", LOOP_FLOOR);
ROUNDING(ceil, "the whole number at or above x", LOOP_CEIL);
ROUNDING(round, "the nearest whole number; halves go to the even one", LOOP_ROUND);

const struct op *const tgi_math_ops[] = {
    &exp_op,   &expm1_op, &log_op,  &log1p_op, &log2_op, &log10_op, &rsqrt_op, &reciprocal_op, &sin_op,
    &cos_op,   &tan_op,   &asin_op, &acos_op,  &atan_op, &sinh_op,  &cosh_op,  &asinh_op,      &acosh_op,
    &atanh_op, &erf_op,   &erfc_op, &floor_op, &ceil_op, &round_op, NULL};

tg_tensor *tg_exp(tg_tensor *x) { return run_unary(&exp_op, x); }
tg_tensor *tg_expm1(tg_tensor *x) { return run_unary(&expm1_op, x); }
tg_tensor *tg_log(tg_tensor *x) { return run_unary(&log_op, x); }
tg_tensor *tg_log1p(tg_tensor *x) { return run_unary(&log1p_op, x); }
tg_tensor *tg_log2(tg_tensor *x) { return run_unary(&log2_op, x); }
tg_tensor *tg_log10(tg_tensor *x) { return run_unary(&log10_op, x); }
tg_tensor *tg_rsqrt(tg_tensor *x) { return run_unary(&rsqrt_op, x); }
tg_tensor *tg_reciprocal(tg_tensor *x) { return run_unary(&reciprocal_op, x); }
tg_tensor *tg_sin(tg_tensor *x) { return run_unary(&sin_op, x); }
tg_tensor *tg_cos(tg_tensor *x) { return run_unary(&cos_op, x); }
tg_tensor *tg_tan(tg_tensor *x) { return run_unary(&tan_op, x); }
tg_tensor *tg_asin(tg_tensor *x) { return run_unary(&asin_op, x); }
tg_tensor *tg_acos(tg_tensor *x) { return run_unary(&acos_op, x); }
tg_tensor *tg_atan(tg_tensor *x) { return run_unary(&atan_op, x); }
tg_tensor *tg_sinh(tg_tensor *x) { return run_unary(&sinh_op, x); }
tg_tensor *tg_cosh(tg_tensor *x) { return run_unary(&cosh_op, x); }
tg_tensor *tg_asinh(tg_tensor *x) { return run_unary(&asinh_op, x); }
tg_tensor *tg_acosh(tg_tensor *x) { return run_unary(&acosh_op, x); }
tg_tensor *tg_atanh(tg_tensor *x) { return run_unary(&atanh_op, x); }
tg_tensor *tg_erf(tg_tensor *x) { return run_unary(&erf_op, x); }
tg_tensor *tg_erfc(tg_tensor *x) { return run_unary(&erfc_op, x); }
tg_tensor *tg_floor(tg_tensor *x) { return run_unary(&floor_op, x); }
tg_tensor *tg_ceil(tg_tensor *x) { return run_unary(&ceil_op, x); }
tg_tensor *tg_round(tg_tensor *x) { return run_unary(&round_op, x); }
