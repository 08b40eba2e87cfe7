#include "ops/elementwise/elementwise.h"
#include "ops/simd/vector.h"

#define UNARY(name, expression)                                       \
    static void name(const void *const *in, void *out, int64_t count) \
    {                                                                 \
        const real *xs = in[0];                                       \
        for (int64_t i = 0; i < count; i += LANES) {                  \
            vreal x = v_load_up_to(xs + i, count - i);                \
            v_store_up_to((real *)out + i, (expression), count - i);  \
        }                                                             \
    }

#define BINARY(name, expression)                                                            \
    static void name(const void *const *in, void *out, int64_t count)                       \
    {                                                                                       \
        const real *as = in[0], *bs = in[1];                                                \
        for (int64_t i = 0; i < count; i += LANES) {                                        \
            vreal a = v_load_up_to(as + i, count - i), b = v_load_up_to(bs + i, count - i); \
            v_store_up_to((real *)out + i, (expression), count - i);                        \
        }                                                                                   \
    }

/* The few ops that training spends time in get a loop that need not watch for the end at every vector. */
ALWAYS_INLINE void run_unrolled(vreal (*combine)(vreal, vreal), const void *const *in, real *out, int64_t count)
{
    const real *a = in[0], *b = in[1];
    int64_t i = 0;
    for (; i + 4 * LANES <= count; i += 4 * LANES)
#pragma GCC unroll 4
        for (int64_t at = 0; at < 4 * LANES; at += LANES)
            v_store(out + i + at, combine(v_load(a + i + at), v_load(b + i + at)));
    for (; i < count; i += LANES)
        v_store_up_to(out + i, combine(v_load_up_to(a + i, count - i), v_load_up_to(b + i, count - i)),
                      count - i);
}

static void add_loop(const void *const *in, void *out, int64_t count) { run_unrolled(v_add, in, out, count); }
static void mul_loop(const void *const *in, void *out, int64_t count) { run_unrolled(v_mul, in, out, count); }

/* The plain products are right unless one is NaN, and one test finds that for four vectors. */
static void chain_mul_loop(const void *const *in, void *out, int64_t count)
{
    const real *a = in[0], *b = in[1];
    int64_t i = 0;
    for (; i + 4 * LANES <= count; i += 4 * LANES) {
        vreal products[4];
#pragma GCC unroll 4
        for (int v = 0; v < 4; v++) products[v] = v_load(a + i + v * LANES) * v_load(b + i + v * LANES);
        if (v_any(~(v_are_numbers(products[0], products[1]) & v_are_numbers(products[2], products[3])))) break;
#pragma GCC unroll 4
        for (int v = 0; v < 4; v++) v_store((real *)out + i + v * LANES, products[v]);
    }
    for (; i < count; i += LANES)
        v_store_up_to((real *)out + i, v_chain(v_load_up_to(a + i, count - i), v_load_up_to(b + i, count - i)),
                      count - i);
}

#ifdef SLEEF
/* Some of SLEEF's functions hold only up to a size, past which libm takes over. */
ALWAYS_INLINE vreal v_up_to(double limit, vreal fast, real (*libm)(real), vreal x)
{
    vmask is_beyond = v_abs(x) > (real)limit;
    return v_any(is_beyond) ? v_select(is_beyond, v_each(libm, x), fast) : fast;
}
#define MATH(name, x) SLEEF(name, u10)(x)
#define MATH_UP_TO(limit, name, x) v_up_to(limit, MATH(name, x), LIBM(name), x)
#define MATH_OF_PAIR(name, accuracy, a, b) SLEEF(name, accuracy)(a, b)
#else
#define MATH(name, x) v_each(LIBM(name), x)
#define MATH_UP_TO(limit, name, x) MATH(name, x)
#define MATH_OF_PAIR(name, accuracy, a, b) v_each_pair(LIBM(name), a, b)
#endif

#define LARGE BY_PRECISION(1e18, 1e150)
#define LARGE_EXPONENT BY_PRECISION(88.0, 709.0)

ALWAYS_INLINE vreal v_truth(vmask mask) { return v_if(mask, v_splat(1)); }
ALWAYS_INLINE vmask v_is_inf(vreal x) { return v_abs(x) == (real)INFINITY; }

/* SLEEF's overflows a little early. */
static inline vreal v_pow(vreal a, vreal b)
{
    vreal power = MATH_OF_PAIR(pow, u10, a, b);
    return v_any(v_is_inf(power)) ? v_select(v_is_inf(power), v_each_pair(LIBM(pow), a, b), power) : power;
}

/* The remainder with the sign of a. */
static inline vreal v_fmod(vreal a, vreal b)
{
    vmask is_ordinary =
        ((v_abs(a / b) < (real)LARGE) & (v_abs(b) < (real)LARGE) & (v_abs(b) > (real)(1 / LARGE))) | (b == 0);
    if (v_any(~is_ordinary)) return v_each_pair(LIBM(fmod), a, b);
    return MATH_OF_PAIR(fmod, , a, b);
}

ALWAYS_INLINE vmask v_signs_differ(vreal rest, vreal b) { return (rest != 0) & ((rest < 0) ^ (b < 0)); }

static inline vreal v_mod(vreal a, vreal b)
{
    vreal rest = v_fmod(a, b);
    return rest + v_if(v_signs_differ(rest, b), b);
}

/* From the exact remainder, because a / b may round up to a whole number. */
static inline vreal v_floor_div(vreal a, vreal b)
{
    vreal rest = v_fmod(a, b);
    vreal quotient = v_round((a - rest) / b) - v_truth(v_signs_differ(rest, b));
    return v_select(v_is_nan(rest), a / b, quotient);
}

ALWAYS_INLINE vreal v_chain_div(vreal a, vreal b) { return v_unless((a == 0) & (b == 0), a / b); }
ALWAYS_INLINE vreal v_square(vreal x) { return x * x; }

UNARY(exp_loop, MATH(exp, x))
UNARY(expm1_loop, MATH_UP_TO(LARGE_EXPONENT, expm1, x))
UNARY(log_loop, MATH(log, x))
UNARY(log1p_loop, MATH_UP_TO(LARGE, log1p, x))
UNARY(rsqrt_loop, 1 / v_sqrt(x))
UNARY(reciprocal_loop, 1 / x)
UNARY(sin_loop, MATH(sin, x))
UNARY(cos_loop, MATH(cos, x))
UNARY(tan_loop, MATH(tan, x))
UNARY(asin_loop, MATH(asin, x))
UNARY(acos_loop, MATH(acos, x))
UNARY(atan_loop, MATH(atan, x))
UNARY(sinh_loop, MATH_UP_TO(LARGE_EXPONENT, sinh, x))
UNARY(cosh_loop, MATH_UP_TO(LARGE_EXPONENT, cosh, x))
UNARY(asinh_loop, MATH_UP_TO(LARGE, asinh, x))
UNARY(acosh_loop, MATH_UP_TO(LARGE, acosh, x))
UNARY(atanh_loop, MATH(atanh, x))
UNARY(erf_loop, MATH(erf, x))
UNARY(floor_loop, v_floor(x))
UNARY(ceil_loop, v_ceil(x))
UNARY(round_loop, v_round(x))
UNARY(neg_loop, -x)
UNARY(sign_loop, v_sign(x))
UNARY(is_nan_loop, v_truth(v_is_nan(x)))
UNARY(is_inf_loop, v_truth(v_is_inf(x)))
UNARY(is_finite_loop, v_truth(v_abs(x) < (real)INFINITY))
UNARY(not_loop, 1 - x)

BINARY(sub_loop, a - b)
BINARY(div_loop, a / b)
BINARY(div_no_nan_loop, v_unless(b == 0, a / b))
BINARY(chain_div_loop, v_chain_div(a, b))
BINARY(pow_loop, v_pow(a, b))
BINARY(maximum_loop, v_maximum(a, b))
BINARY(minimum_loop, v_minimum(a, b))
BINARY(squared_difference_loop, v_square(a - b))
BINARY(floor_div_loop, v_floor_div(a, b))
BINARY(mod_loop, v_mod(a, b))
BINARY(atan2_loop, MATH_OF_PAIR(atan2, u10, a, b))
BINARY(hypot_loop, MATH_OF_PAIR(hypot, u05, a, b))
BINARY(equal_loop, v_truth(a == b))
BINARY(not_equal_loop, v_truth(a != b))
BINARY(less_loop, v_truth(a < b))
BINARY(less_equal_loop, v_truth(a <= b))
BINARY(greater_loop, v_truth(a > b))
BINARY(greater_equal_loop, v_truth(a >= b))

static void where_loop(const void *const *in, void *out, int64_t count)
{
    const real *truths = in[0], *as = in[1], *bs = in[2];
    for (int64_t i = 0; i < count; i += LANES) {
        vreal a = v_load_up_to(as + i, count - i), b = v_load_up_to(bs + i, count - i);
        v_store_up_to((real *)out + i, v_select(v_load_up_to(truths + i, count - i) != 0, a, b), count - i);
    }
}

DEFINE_LOOPS(elementwise) = {{
    [LOOP_EXP] = exp_loop,
    [LOOP_EXPM1] = expm1_loop,
    [LOOP_LOG] = log_loop,
    [LOOP_LOG1P] = log1p_loop,
    [LOOP_RSQRT] = rsqrt_loop,
    [LOOP_RECIPROCAL] = reciprocal_loop,
    [LOOP_SIN] = sin_loop,
    [LOOP_COS] = cos_loop,
    [LOOP_TAN] = tan_loop,
    [LOOP_ASIN] = asin_loop,
    [LOOP_ACOS] = acos_loop,
    [LOOP_ATAN] = atan_loop,
    [LOOP_SINH] = sinh_loop,
    [LOOP_COSH] = cosh_loop,
    [LOOP_ASINH] = asinh_loop,
    [LOOP_ACOSH] = acosh_loop,
    [LOOP_ATANH] = atanh_loop,
    [LOOP_ERF] = erf_loop,
    [LOOP_FLOOR] = floor_loop,
    [LOOP_CEIL] = ceil_loop,
    [LOOP_ROUND] = round_loop,
    [LOOP_NEG] = neg_loop,
    [LOOP_SIGN] = sign_loop,
    [LOOP_IS_NAN] = is_nan_loop,
    [LOOP_IS_INF] = is_inf_loop,
    [LOOP_IS_FINITE] = is_finite_loop,
    [LOOP_ADD] = add_loop,
    [LOOP_SUB] = sub_loop,
    [LOOP_MUL] = mul_loop,
    [LOOP_DIV] = div_loop,
    [LOOP_DIV_NO_NAN] = div_no_nan_loop,
    [LOOP_CHAIN_MUL] = chain_mul_loop,
    [LOOP_CHAIN_DIV] = chain_div_loop,
    [LOOP_POW] = pow_loop,
    [LOOP_MAXIMUM] = maximum_loop,
    [LOOP_MINIMUM] = minimum_loop,
    [LOOP_SQUARED_DIFFERENCE] = squared_difference_loop,
    [LOOP_FLOOR_DIV] = floor_div_loop,
    [LOOP_MOD] = mod_loop,
    [LOOP_ATAN2] = atan2_loop,
    [LOOP_HYPOT] = hypot_loop,
    [LOOP_EQUAL] = equal_loop,
    [LOOP_NOT_EQUAL] = not_equal_loop,
    [LOOP_LESS] = less_loop,
    [LOOP_LESS_EQUAL] = less_equal_loop,
    [LOOP_GREATER] = greater_loop,
    [LOOP_GREATER_EQUAL] = greater_equal_loop,
    [LOOP_WHERE] = where_loop,
    [LOOP_NOT] = not_loop,
}};
