#include "ops/elementwise/functions.h"
#include "ops/elementwise/operators.h"
#include "ops/elementwise/rows.h"

#define UNARY(name, expression)                                                                   \
    static void name(const struct row_operand *in, void *out, UNUSED int64_t rows, int64_t count) \
    {                                                                                             \
        const real *xs = in->first;                                                               \
        for (int64_t i = 0; i < count; i += LANES) {                                              \
            vreal x = v_load_up_to(xs + i, count - i);                                            \
            v_store_up_to((real *)out + i, (expression), count - i);                              \
        }                                                                                         \
    }

#define FORMULA(name, expression) \
    ALWAYS_INLINE vreal name##_of(vreal a, UNUSED vreal b, UNUSED vreal c) { return (expression); }

/* These define name_row, and all but the ROWs define name_loop. */
#define INLINED(name, operands, expression, quick)                                                  \
    FORMULA(name, expression)                                                                       \
    ALWAYS_INLINE void name##_row(const struct cursor *in, real *out, int64_t columns)              \
    {                                                                                               \
        run_row(name##_of, quick, operands, in, out, columns);                                      \
    }                                                                                               \
    static void name##_loop(const struct row_operand *in, void *out, int64_t rows, int64_t columns) \
    {                                                                                               \
        for_each_row(name##_row, operands, in, out, rows, columns);                                 \
    }
#define ROW(name, expression) QUICK_ROW(name, expression, NULL)
#define QUICK_ROW(name, expression, quick)                                      \
    FORMULA(name, expression)                                                   \
    static void name##_row(const struct cursor *in, real *out, int64_t columns) \
    {                                                                           \
        run_row(name##_of, quick, 2, in, out, columns);                         \
    }
#define BINARY(name, expression)                                                                    \
    ROW(name, expression)                                                                           \
    static void name##_loop(const struct row_operand *in, void *out, int64_t rows, int64_t columns) \
    {                                                                                               \
        call_for_each_row(in, out, rows, columns, name##_row);                                      \
    }
#define COMMON_BINARY(name, expression) INLINED(name, 2, expression, name##_of)

/* v_each and v_each_pair out of line, since each copy would be larger than the loop around it. */
NEVER_INLINE static vreal v_by_libm(real (*f)(real), vreal x) { return v_each(f, x); }
NEVER_INLINE static vreal v_pair_by_libm(real (*f)(real, real), vreal a, vreal b)
{
    return v_each_pair(f, a, b);
}

#ifdef SLEEF
#define MATH(name, x) SLEEF(name, u10)(x)
#define MATH_OF_PAIR(name, accuracy, a, b) SLEEF(name, accuracy)(a, b)
#else
#define MATH(name, x) v_by_libm(LIBM(name), x)
#define MATH_OF_PAIR(name, accuracy, a, b) v_pair_by_libm(LIBM(name), a, b)
#endif

#ifdef HAS_FMA
/* The body of a function that computes `general` only if a lane needs it. */
#define RETURN_ESTIMATE(formula, general)                                       \
    struct estimate estimate = formula;                                         \
    if (__builtin_expect(!v_any(estimate.is_beyond), 1)) return estimate.value; \
    return v_select(estimate.is_beyond, general, estimate.value)
#else
#define RETURN_ESTIMATE(formula, general) return general
#endif

#define ESTIMATED(name, formula, general)                                         \
    ALWAYS_INLINE vreal name##_of(vreal x) { RETURN_ESTIMATE(formula, general); } \
    UNARY(name##_loop, name##_of(x))
#define OWN_MATH(name) ESTIMATED(name, name##_estimate(x), MATH(name, x))

/* Some of SLEEF's functions hold only for some x, and leave the rest to libm. */
#ifdef SLEEF
#define MATH_UNLESS(is_beyond, name, by_libm) \
    ESTIMATED(name, ((struct estimate){MATH(name, x), is_beyond}), v_by_libm(by_libm, x))
#else
#define MATH_UNLESS(is_beyond, name, by_libm) UNARY(name##_loop, v_by_libm(by_libm, x))
#endif
#define MATH_UP_TO(limit, name) MATH_UNLESS(v_abs(x) > (real)(limit), name, LIBM(name))

#define LARGE_EXPONENT BY_PRECISION(88.0, 709.0)

ALWAYS_INLINE vmask v_is_inf(vreal x) { return v_abs(x) == (real)INFINITY; }

/* SLEEF's overflows a little early. */
static inline vreal v_pow(vreal a, vreal b)
{
    vreal power = MATH_OF_PAIR(pow, u10, a, b);
    return v_any(v_is_inf(power)) ? v_select(v_is_inf(power), v_pair_by_libm(LIBM(pow), a, b), power) : power;
}

/* Unlike sqrt, pow gives no -0, and takes -inf for +inf. */
ALWAYS_INLINE vreal v_half_power(vreal a) { return v_abs(v_sqrt(v_select(a == -(real)INFINITY, -a, a))); }

/* The remainder with the sign of a. */
static inline vreal v_fmod(vreal a, vreal b)
{
    vmask is_ordinary =
        ((v_abs(a / b) < (real)LARGE) & (v_abs(b) < (real)LARGE) & (v_abs(b) > (real)SMALL)) | (b == 0);
    if (v_any(~is_ordinary)) return v_pair_by_libm(LIBM(fmod), a, b);
    return MATH_OF_PAIR(fmod, , a, b);
}

ALWAYS_INLINE vreal v_hypot(vreal a, vreal b)
{
    RETURN_ESTIMATE(hypot_estimate(a, b), MATH_OF_PAIR(hypot, u05, a, b));
}

static real log_gamma(real x) { return (real)log_gamma_of((double)x); }

/* musl's gives a number for some negative x. */
static real area_cosine(real x) { return x < 1 ? (real)NAN : LIBM(acosh)(x); }

/* MinGW's erfcf loses digits in the tail. */
static real wide_erfc(real x) { return (real)erfc((double)x); }

OWN_MATH(exp)
OWN_MATH(log)
OWN_MATH(log2)
OWN_MATH(log10)
OWN_MATH(sin)
OWN_MATH(cos)
OWN_MATH(tan)
OWN_MATH(atan)
OWN_MATH(erf)
ESTIMATED(log1p, log1p_estimate(x), v_by_libm(LIBM(log1p), x))
ESTIMATED(erfc, erfc_estimate(x), v_by_libm(wide_erfc, x))
MATH_UNLESS((x < 0) | (x > (real)LARGE), lgamma, log_gamma)
MATH_UP_TO(LARGE_EXPONENT, expm1)
MATH_UP_TO(LARGE_EXPONENT, sinh)
MATH_UP_TO(LARGE_EXPONENT, cosh)
MATH_UP_TO(LARGE, asinh)
MATH_UNLESS(v_abs(x) > (real)LARGE, acosh, area_cosine)

UNARY(rsqrt_loop, 1 / v_sqrt(x))
UNARY(reciprocal_loop, 1 / x)

static value_and_slope_loop sine_and_cosine_loop;

NEVER_INLINE static void sine_and_cosine_apart(const real *x, real *sines, real *cosines, int64_t count)
{
    int64_t done = 0;
    for (; count > LANES && done + LANES <= count; done += LANES)
        sine_and_cosine_loop(x + done, sines + done, cosines + done, LANES, NULL);
    cos_loop(&(struct row_operand){x + done}, cosines + done, 1, count - done);
    sin_loop(&(struct row_operand){x + done}, sines + done, 1, count - done);
}

/* A simulation's next step waits for one vector, so that case has no loop, and no call to spill registers for.
 */
NEVER_INLINE static void sine_and_cosine_loop(const void *x, void *sines, void *cosines, int64_t count,
                                              UNUSED const double *parameters)
{
#ifdef HAS_FMA
    if (count == LANES) {
        struct estimate sine = sin_estimate(v_load(x)), cosine = cos_estimate(v_load(x));
        if (LIKELY(!v_any(sine.is_beyond))) {
            v_store(sines, sine.value), v_store(cosines, cosine.value);
            return;
        }
    }
#endif
    sine_and_cosine_apart(x, sines, cosines, count);
}

UNARY(asin_loop, MATH(asin, x))
UNARY(acos_loop, MATH(acos, x))
UNARY(atanh_loop, MATH(atanh, x))
UNARY(floor_loop, v_floor(x))
UNARY(ceil_loop, v_ceil(x))
UNARY(round_loop, v_round(x))
UNARY(neg_loop, -x)
UNARY(sign_loop, v_sign(x))
UNARY(is_nan_loop, v_truth(v_is_nan(x)))
UNARY(is_inf_loop, v_truth(v_is_inf(x)))
UNARY(is_finite_loop, v_truth(v_abs(x) < (real)INFINITY))

COMMON_BINARY(add, a + b)
COMMON_BINARY(sub, a - b)
COMMON_BINARY(mul, (a * b))
FORMULA(mul_keeping_nan, v_keep_nan(c, (a * b)))
INLINED(chain_mul, 2, v_chain(a, b), mul_of)
INLINED(chain_mul_either, 2, v_chain_either(a, b), mul_of)
INLINED(chain_mul_beside, 3, v_chain_beside(a, b, c), mul_keeping_nan_of)
BINARY(div, a / b)
BINARY(div_no_nan, v_div_no_nan(a, b))
BINARY(chain_div, v_chain_div(a, b))
COMMON_BINARY(maximum, v_maximum(a, b))
COMMON_BINARY(minimum, v_minimum(a, b))
BINARY(squared_difference, v_square(a - b))
BINARY(floor_div, v_floor_div(v_fmod(a, b), a, b))
BINARY(mod, v_mod(v_fmod(a, b), b))
BINARY(atan2, MATH_OF_PAIR(atan2, u10, a, b))
BINARY(hypot, v_hypot(a, b))
BINARY(logaddexp, v_logaddexp(a, b))
BINARY(equal, v_truth(a == b))
BINARY(not_equal, v_truth(a != b))
BINARY(less, v_truth(a < b))
BINARY(less_equal, v_truth(a <= b))
BINARY(greater, v_truth(a > b))
BINARY(greater_equal, v_truth(a >= b))
INLINED(where, 3, v_select(a != 0, b, c), NULL)

ROW(any_power, v_pow(a, b))
ROW(first_power, a)
QUICK_ROW(square, (a * a), square_of)
QUICK_ROW(cube, (a * a * a), cube_of)
FORMULA(root_unless_negative, v_sqrt(a + 0))
QUICK_ROW(root, v_half_power(a), root_unless_negative_of)
ROW(inverse, 1 / a)
ROW(inverse_square, v_square(1 / a))
ROW(inverse_root, 1 / v_half_power(a))

/* The usual exponents need no logarithm, if a whole row shares one. */
static void pow_row(const struct cursor *in, real *out, int64_t columns)
{
    static const struct {
        double exponent;
        row_loop *loop;
    } usual[] = {{2, square_row},          {1, first_power_row}, {3, cube_row},           {0.5, root_row},
                 {-0.5, inverse_root_row}, {-1, inverse_row},    {-2, inverse_square_row}};
    row_loop *loop = any_power_row;
    for (int i = 0; !in[1].moves && i < COUNT(usual); i++)
        if ((double)*in[1].at == usual[i].exponent) loop = usual[i].loop;
    loop(in, out, columns);
}

static void pow_loop(const struct row_operand *in, void *out, int64_t rows, int64_t columns)
{
    call_for_each_row(in, out, rows, columns, pow_row);
}

/* For float32, what rounding the first product lost is put back (Kahan), so that a sum which cancels keeps its
 * digits. */
ALWAYS_INLINE vreal v_complex_product(vreal a, vreal b)
{
    vmask is_real = (v_lane_numbers() & 1) == 0;
    vreal other = v_exchange(a, 1), reals = v_select(is_real, a, other),
          imaginaries = v_select(is_real, -other, a);
    vreal turned = v_exchange(b, 1), first = imaginaries * turned;
    return PRECISION == 64 ? reals * b + first : v_fma(reals, b, first) - v_fma(-imaginaries, turned, first);
}

/* A product is right unless it has a NaN. Its bits do not depend on its place, which threads would change. */
static int64_t multiply_complex(const void *const *in, void *out, int64_t first, int64_t count)
{
    if (PRECISION == 32 && !FAVOURS_SPEED) return first;
    const real *as = in[0], *bs = in[1];
    for (int64_t at = 2 * first, left = 2 * count - at; left > 0; at += LANES, left -= LANES) {
        vreal product = v_complex_product(v_load_up_to(as + at, left), v_load_up_to(bs + at, left));
        if (v_any_nan(product, product)) {
            int64_t good = 0;
            while (!isnan(product[good]) && !isnan(product[good + 1])) good += 2;
            v_store_part((real *)out + at, product, good);
            return (at + good) / 2;
        }
        v_store_up_to((real *)out + at, product, left);
    }
    return count;
}

DEFINE_ENTRY(rows_entry, LOOP_EXP) = exp_loop;
DEFINE_ENTRY(rows_entry, LOOP_EXPM1) = expm1_loop;
DEFINE_ENTRY(rows_entry, LOOP_LOG) = log_loop;
DEFINE_ENTRY(rows_entry, LOOP_LOG1P) = log1p_loop;
DEFINE_ENTRY(rows_entry, LOOP_LOG2) = log2_loop;
DEFINE_ENTRY(rows_entry, LOOP_LOG10) = log10_loop;
DEFINE_ENTRY(rows_entry, LOOP_RSQRT) = rsqrt_loop;
DEFINE_ENTRY(rows_entry, LOOP_RECIPROCAL) = reciprocal_loop;
DEFINE_ENTRY(rows_entry, LOOP_SIN) = sin_loop;
DEFINE_ENTRY(rows_entry, LOOP_COS) = cos_loop;
DEFINE_ENTRY(slope_entry, sine_and_cosine) = sine_and_cosine_loop;
DEFINE_ENTRY(rows_entry, LOOP_TAN) = tan_loop;
DEFINE_ENTRY(rows_entry, LOOP_ASIN) = asin_loop;
DEFINE_ENTRY(rows_entry, LOOP_ACOS) = acos_loop;
DEFINE_ENTRY(rows_entry, LOOP_ATAN) = atan_loop;
DEFINE_ENTRY(rows_entry, LOOP_SINH) = sinh_loop;
DEFINE_ENTRY(rows_entry, LOOP_COSH) = cosh_loop;
DEFINE_ENTRY(rows_entry, LOOP_ASINH) = asinh_loop;
DEFINE_ENTRY(rows_entry, LOOP_ACOSH) = acosh_loop;
DEFINE_ENTRY(rows_entry, LOOP_ATANH) = atanh_loop;
DEFINE_ENTRY(rows_entry, LOOP_ERF) = erf_loop;
DEFINE_ENTRY(rows_entry, LOOP_ERFC) = erfc_loop;
DEFINE_ENTRY(rows_entry, LOOP_LGAMMA) = lgamma_loop;
DEFINE_ENTRY(rows_entry, LOOP_FLOOR) = floor_loop;
DEFINE_ENTRY(rows_entry, LOOP_CEIL) = ceil_loop;
DEFINE_ENTRY(rows_entry, LOOP_ROUND) = round_loop;
DEFINE_ENTRY(rows_entry, LOOP_NEG) = neg_loop;
DEFINE_ENTRY(rows_entry, LOOP_SIGN) = sign_loop;
DEFINE_ENTRY(rows_entry, LOOP_IS_NAN) = is_nan_loop;
DEFINE_ENTRY(rows_entry, LOOP_IS_INF) = is_inf_loop;
DEFINE_ENTRY(rows_entry, LOOP_IS_FINITE) = is_finite_loop;
DEFINE_ENTRY(rows_entry, LOOP_WHERE) = where_loop;
DEFINE_ENTRY(rows_entry, LOOP_ADD) = add_loop;
DEFINE_ENTRY(rows_entry, LOOP_SUB) = sub_loop;
DEFINE_ENTRY(rows_entry, LOOP_MUL) = mul_loop;
DEFINE_ENTRY(rows_entry, LOOP_DIV) = div_loop;
DEFINE_ENTRY(rows_entry, LOOP_DIV_NO_NAN) = div_no_nan_loop;
DEFINE_ENTRY(rows_entry, LOOP_CHAIN_MUL) = chain_mul_loop;
DEFINE_ENTRY(rows_entry, LOOP_CHAIN_MUL_EITHER) = chain_mul_either_loop;
DEFINE_ENTRY(rows_entry, LOOP_CHAIN_MUL_BESIDE) = chain_mul_beside_loop;
DEFINE_ENTRY(rows_entry, LOOP_CHAIN_DIV) = chain_div_loop;
DEFINE_ENTRY(rows_entry, LOOP_MAXIMUM) = maximum_loop;
DEFINE_ENTRY(rows_entry, LOOP_MINIMUM) = minimum_loop;
DEFINE_ENTRY(rows_entry, LOOP_SQUARED_DIFFERENCE) = squared_difference_loop;
DEFINE_ENTRY(rows_entry, LOOP_FLOOR_DIV) = floor_div_loop;
DEFINE_ENTRY(rows_entry, LOOP_MOD) = mod_loop;
DEFINE_ENTRY(rows_entry, LOOP_ATAN2) = atan2_loop;
DEFINE_ENTRY(rows_entry, LOOP_HYPOT) = hypot_loop;
DEFINE_ENTRY(rows_entry, LOOP_LOGADDEXP) = logaddexp_loop;
DEFINE_ENTRY(rows_entry, LOOP_EQUAL) = equal_loop;
DEFINE_ENTRY(rows_entry, LOOP_NOT_EQUAL) = not_equal_loop;
DEFINE_ENTRY(rows_entry, LOOP_LESS) = less_loop;
DEFINE_ENTRY(rows_entry, LOOP_LESS_EQUAL) = less_equal_loop;
DEFINE_ENTRY(rows_entry, LOOP_GREATER) = greater_loop;
DEFINE_ENTRY(rows_entry, LOOP_GREATER_EQUAL) = greater_equal_loop;
DEFINE_ENTRY(rows_entry, LOOP_POW) = pow_loop;

DEFINE_LOOPS(elementwise) = {multiply_complex};
