/* Promotion, casts, 16-bit rounding and integer arithmetic. */
#include <math.h>

#include "tests/helpers/support.h"

#define B TG_BOOL
#define U8 TG_UINT8
#define I32 TG_INT32
#define I64 TG_INT64
#define F16 TG_FLOAT16
#define B16 TG_BFLOAT16
#define F32 TG_FLOAT32
#define F64 TG_FLOAT64
#define C64 TG_COMPLEX64
#define C128 TG_COMPLEX128

/* The lower half of torch.promote_types. Bool promotes to anything, so the first column names the rows. */
static const tg_dtype promoted[][10] = {
    {B},
    {U8, U8},
    {I32, I32, I32},
    {I64, I64, I64, I64},
    {F16, F16, F16, F16, F16},
    {B16, B16, B16, B16, F32, B16},
    {F32, F32, F32, F32, F32, F32, F32},
    {F64, F64, F64, F64, F64, F64, F64, F64},
    {C64, C64, C64, C64, C64, C64, C64, C128, C64},
    {C128, C128, C128, C128, C128, C128, C128, C128, C128, C128},
};

START_TEST(mixed_dtypes_promote)
{
    for (int j = 0; j <= _i; j++) {
        tg_tensor *pair[] = {tg_ones(promoted[_i][0], TG_DIMS(1)), tg_zeros(promoted[j][0], TG_DIMS(1))};
        ASSERT_COPY(tg_add(pair[0], pair[1]), tg_ones(promoted[_i][j], TG_DIMS(1)));
        ASSERT_COPY(tg_add(pair[1], pair[0]), tg_ones(promoted[_i][j], TG_DIMS(1)));
        ASSERT_COPY(tg_concat(pair, 2, 0), tg_cast(TG_VECTOR(1, 0), promoted[_i][j]));
    }
}
END_TEST

START_TEST(each_gradient_has_the_dtype_of_its_x)
{
    tg_tensor *half = LIST_OF(F16, 3), *wide = LIST_OF(C128, 5, 7);
    tg_tape_begin();
    ASSERT_COPY(gradient_by(tg_mul(half, wide), half), LIST_OF(F16, 5));
    ASSERT_COPY(gradient_by(tg_mul(half, wide), wide), LIST_OF(C128, 3, 0));
}
END_TEST

START_TEST(a_scalar_follows_the_other_operand)
{
    ASSERT_COPY(tg_mul(LIST_OF(F64, 1), tg_scalar(0.1)), LIST_OF(F64, 0.1));
    ASSERT_COPY(tg_mul(tg_clone(tg_scalar(1e300)), LIST_OF(C128, 0, 1)), LIST_OF(C128, 0, 1e300));
    ASSERT_COPY(tg_mul(LIST_OF(F16, 3), tg_scalar(2)), LIST_OF(F16, 6));
    ASSERT_COPY(tg_mul(LIST_OF(I32, 3), tg_scalar(0.5)), LIST_OF(F32, 1.5));
    ASSERT_SHAPE(tg_add(tg_scalar(1), tg_scalar(2)), F32, TG_NO_DIMS);
    ASSERT_EXACTLY(tg_cast(tg_scalar(0.1), F64), 0.1);
    ASSERT_SHAPE(tg_add(LIST_OF(F16, 1), tg_neg(tg_scalar(2))), F16,
                 TG_DIMS(1)); /* as does what scalars make */
    tg_tensor *y = LIST_OF(F64, 1);
    ASSERT_EXACTLY(tg_add(y, tg_mul(tg_scale(tg_scalar(0.1), 0.5), y)), 1 + 0.1 * 0.5);
    ASSERT_EXACTLY(tg_mul(tg_square(tg_scalar(1.05e-34)), y), 1.05e-34 * 1.05e-34);
    ASSERT_EXACTLY(tg_mul(tg_square(tg_scalar(2e30)), y), 2e30 * 2e30);
}
END_TEST

START_TEST(results_of_whole_numbers_have_their_dtypes)
{
    tg_tensor *bytes = LIST_OF(U8, 200, 100), *truths = LIST_OF(B, 1, 1);
    ASSERT_COPY(tg_sum(bytes, TG_ALL_AXES), tg_fill(I32, TG_NO_DIMS, 300));
    ASSERT_COPY(tg_prod(bytes, TG_ALL_AXES), tg_fill(I32, TG_NO_DIMS, 20000));
    ASSERT_COPY(tg_cumsum(truths, 0), LIST_OF(I32, 1, 2));
    ASSERT_COPY(tg_sum(truths, TG_NO_DIMS), LIST_OF(I32, 1, 1));
    ASSERT_COPY(tg_max(bytes, TG_ALL_AXES), tg_fill(U8, TG_NO_DIMS, 200));
    ASSERT_COPY(tg_mean(bytes, TG_ALL_AXES), tg_scalar(150));
    ASSERT_COPY(tg_div(bytes, LIST_OF(I64, 400)), LIST_OF(F32, 0.5, 0.25));
}
END_TEST

static const struct whole_case {
    const char *op;
    tg_dtype dtype;
    int64_t a, b, expected;
} whole_cases[] = {
    /* Overflow wraps. */
    {"add", I32, INT32_MAX, 1, INT32_MIN},
    {"add", I64, INT64_MAX, 1, INT64_MIN},
    {"sub", U8, 1, 2, 255},
    {"mul", I32, 65536, 65537, 65536},
    {"mul", I64, INT64_MAX, 2, -2},
    {"pow", I32, 3, 21, 1870418611},
    {"pow", U8, 2, 8, 0},
    {"squared_difference", U8, 1, 21, 144},
    {"floor_div", I32, INT32_MIN, -1, INT32_MIN},
    {"floor_div", I64, INT64_MIN, -1, INT64_MIN}, /* the CPU's division traps */
    {"mod", I64, INT64_MIN, -1, 0},
    /* Division rounds down. */
    {"floor_div", I32, -7, 2, -4},
    {"floor_div", I32, 7, -2, -4},
    {"floor_div", I32, -6, 2, -3},
    {"mod", I32, -7, 2, 1},
    {"mod", I32, 7, -2, -1},
    /* A negative power truncates. */
    {"pow", I32, 2, -1, 0},
    {"pow", I32, 1, -5, 1},
    {"pow", I32, -1, -3, -1},
    {"pow", I32, 0, 0, 1},
    /* Nothing passes through a double. */
    {"maximum", I64, INT64_MAX - 1, INT64_MAX - 2, INT64_MAX - 1},
    {"minimum", I64, INT64_MIN + 2, INT64_MIN + 1, INT64_MIN + 1},
    {"less", I64, INT64_MAX - 1, INT64_MAX, 1},
    {"equal", I64, INT64_MAX - 1, INT64_MAX, 0},
};

static tg_tensor *whole(tg_dtype dtype, int64_t value)
{
    return tg_cast(tg_from_data(I64, TG_NO_DIMS, &value), dtype);
}

static int64_t whole_in(tg_tensor *x)
{
    int64_t value = 0;
    ASSERT_OK(tg_read(x, I64, &value, 1));
    return value;
}

START_TEST(integer_arithmetic_is_exact)
{
    const struct whole_case *row = &whole_cases[_i];
    tg_tensor *pair[] = {whole(row->dtype, row->a), whole(row->dtype, row->b)};
    ck_assert_int_eq(whole_in(tg_call(row->op, pair, 2, NULL, 0)), row->expected);
}
END_TEST

static const struct comparison {
    tg_dtype dtype;
    int64_t whole;
    double scalar;
    int64_t order; /* the sign of whole - scalar, or 2 for none */
} comparisons[] = {
    {I64, 20240100, 20240101, -1},
    {I64, 20240101, 20240101, 0},
    {I32, 16777217, 16777216, 1},
    {I32, INT32_MAX, 0x1p31, -1},
    {U8, 3, 3 + 1e-12, -1},
    {U8, 0, 256, -1},
    {B, 1, 1 - 1e-12, 1},
    {I64, 2, 2.5, -1},
    {I64, (INT64_C(1) << 53) + 1, 0x1p53, 1},
    {I64, -(INT64_C(1) << 60) - 1, -0x1p60, -1},
    {I64, INT64_C(1) << 60, 0x1p60, 0},
    {I64, INT64_MAX, 0x1p63, -1},
    {I64, INT64_MIN, -0x1p63, 0},
    {I64, INT64_MIN, -INFINITY, 1},
    {I64, 0, NAN, 2},
};

START_TEST(an_integer_is_compared_exactly_with_a_scalar)
{
    const struct comparison *row = &comparisons[_i];
    tg_tensor *x = whole(row->dtype, row->whole), *scalar = tg_scalar(row->scalar);
    for (int sign = 1; sign >= -1; sign -= 2) {
        tg_tensor *a = sign > 0 ? x : scalar, *b = sign > 0 ? scalar : x;
        bool is_less = row->order == -sign, is_equal = row->order == 0, is_greater = row->order == sign;
        ASSERT_COPY(tg_equal(a, b), whole(B, is_equal));
        ASSERT_COPY(tg_not_equal(a, b), whole(B, !is_equal));
        ASSERT_COPY(tg_less(a, b), whole(B, is_less));
        ASSERT_COPY(tg_less_equal(a, b), whole(B, is_less || is_equal));
        ASSERT_COPY(tg_greater(a, b), whole(B, is_greater));
        ASSERT_COPY(tg_greater_equal(a, b), whole(B, is_greater || is_equal));
    }
}
END_TEST

START_TEST(integers_are_not_rounded_on_the_way_to_a_float32_result)
{
    tg_tensor *dates = LIST_OF(_i ? I64 : I32, 20240101, 20240103);
    ASSERT_COPY(tg_sub(dates, tg_scalar(20240100)), TG_VECTOR(1, 3));
    ASSERT_COPY(tg_shift(dates, -20240100.5), TG_VECTOR(0.5, 2.5));
    ASSERT_COPY(tg_mod(dates, tg_scalar(100)), TG_VECTOR(1, 3));
    ASSERT_COPY(tg_squared_difference(tg_scalar(20240101), dates), TG_VECTOR(0, 4));
    ASSERT_COPY(tg_div(LIST_OF(I32, 16777217), LIST_OF(_i ? I64 : I32, 97)), TG_VECTOR(172961));
}
END_TEST

START_TEST(integer_functions_wrap_but_bounds_saturate)
{
    ck_assert_int_eq(whole_in(tg_abs(whole(I64, INT64_MIN))), INT64_MIN);
    ck_assert_int_eq(whole_in(tg_neg(whole(I32, INT32_MIN))), INT32_MIN);
    ck_assert_int_eq(whole_in(tg_square(whole(U8, 17))), 33);
    ck_assert_int_eq(whole_in(tg_relu(whole(I64, INT64_MAX - 1))), INT64_MAX - 1);
    ck_assert_int_eq(whole_in(tg_clip(whole(I64, INT64_MAX - 1), -INFINITY, INFINITY)), INT64_MAX - 1);
    ck_assert_int_eq(whole_in(tg_clip(whole(U8, 7), 300, 400)), 255);
    ck_assert_int_eq(whole_in(tg_sum(tg_fill(I32, TG_DIMS(2), INT32_MAX), TG_ALL_AXES)), -2);
}
END_TEST

START_TEST(a_float_cast_to_an_integer_truncates_and_saturates)
{
    tg_tensor *x = LIST_OF(every_float_dtype[_i], 2.75, -2.75, -0.5, 256, INFINITY, -INFINITY, NAN);
    ASSERT_EXACTLY(tg_cast(x, U8), 2, 0, 0, 255, 255, 0, 0);
    ASSERT_EXACTLY(tg_cast(x, I32), 2, -2, 0, 256, INT32_MAX, INT32_MIN, 0);
    ASSERT_EXACTLY(tg_cast(x, I64), 2, -2, 0, 256, 0x1p63, -0x1p63, 0);
    ASSERT_EXACTLY(tg_cast(x, B), 1, 1, 1, 1, 1, 1, 1);
}
END_TEST

START_TEST(other_casts_follow_their_rules)
{
    ck_assert_int_eq(whole_in(tg_cast(TG_VECTOR(0x1p31), I32)), INT32_MAX);
    ck_assert_int_eq(whole_in(tg_cast(TG_VECTOR(0x1p63), I64)), INT64_MAX);
    ASSERT_EXACTLY(tg_cast(LIST_OF(I64, 0x1p32 + 5, 0x1p31), I32), 5, INT32_MIN);
    ASSERT_EXACTLY(tg_cast(LIST_OF(I32, 257, -1), U8), 1, 255);
    ASSERT_EXACTLY(tg_cast(LIST_OF(I64, 0x1p32, 0), B), 1, 0);
    ASSERT_EXACTLY(tg_cast(LIST_OF(F64, 1e-300, -0.0), B), 1, 0);
    ASSERT_EXACTLY(tg_cast(LIST_OF(C64, 1.5, 2, 0, 3), F32), 1.5, 0);
    ASSERT_EXACTLY(tg_cast(LIST_OF(C64, 0, 3, 0, 0), B), 1, 0);
    ASSERT_EXACTLY(tg_cast(LIST_OF(B16, 0x1p20, 1.5), F16), INFINITY, 1.5);
}
END_TEST

static const struct format {
    tg_dtype dtype;
    int fraction_bits, bias, infinity;
} formats[] = {{F16, 10, 15, 0x7C00}, {B16, 7, 127, 0x7F80}};

/* The code of infinity gives the power of two at which it starts. */
static double value_of_code(const struct format *format, int code)
{
    int exponent = code >> format->fraction_bits, one = 1 << format->fraction_bits;
    return ldexp(exponent ? one + code % one : code,
                 (exponent ? exponent : 1) - format->bias - format->fraction_bits);
}

START_TEST(every_16_bit_code_is_read_exactly)
{
    const struct format *format = &formats[_i];
    uint16_t *codes = (void *)zeroed_doubles(65536 / 4);
    double *expected = zeroed_doubles(65536);
    for (int code = 0; code < 65536; code++) {
        int size = code & 0x7FFF;
        codes[code] = (uint16_t)code;
        expected[code] = size < format->infinity    ? value_of_code(format, size)
                         : size == format->infinity ? HUGE_VAL
                                                    : (double)NAN;
        if (code != size) expected[code] = -expected[code];
    }
    tg_tensor *x = tg_from_data(format->dtype, TG_DIMS(65536), codes);
    ASSERT_NOTHING_WRONG(wrong_values(x, expected, 65536, 0, 0));
    ASSERT_NOTHING_WRONG(wrong_values(tg_cast(x, F32), expected, 65536, 0, 0));
    ASSERT_NOTHING_WRONG(wrong_values(tg_cast(tg_cast(x, F32), format->dtype), expected, 65536, 0, 0));
}
END_TEST

/* A double just off a midpoint lands on it if it is rounded to float32 on the way. */
START_TEST(every_midpoint_rounds_to_even_and_its_neighbours_to_nearest)
{
    const struct format *format = &formats[_i / 2];
    tg_dtype from = _i % 2 ? F64 : F32;
    int64_t count = INT64_C(3) * format->infinity;
    double *x = zeroed_doubles(count), *expected = zeroed_doubles(count);
    for (int i = 0; i < count; i++) {
        int code = i / 3, side = i % 3 - 1, nearest = code + (side ? side > 0 : code % 2);
        double middle = (value_of_code(format, code) + value_of_code(format, code + 1)) / 2,
               towards = side ? side * HUGE_VAL : middle;
        x[i] = from == F64 ? nextafter(middle, towards) : (double)nextafterf((float)middle, (float)towards);
        expected[i] = nearest == format->infinity ? HUGE_VAL : value_of_code(format, nearest);
    }
    tg_tensor *source = list_from(from, x, count);
    ASSERT_NOTHING_WRONG(wrong_values(tg_cast(source, format->dtype), expected, count, 0, 0));
    ASSERT_NOTHING_WRONG(wrong_values(tg_neg(tg_cast(tg_neg(source), format->dtype)), expected, count, 0, 0));
}
END_TEST

START_TEST(int32_arithmetic_wraps_in_rows_and_broadcasts)
{
    tg_tensor *a = tg_tile(TENSOR_OF(I32, TG_DIMS(1, 3), INT32_MAX, INT32_MIN, 65537), TG_DIMS(11, 1));
    tg_tensor *row = LIST_OF(I32, 1, 2, 65536), *b = _i ? row : tg_broadcast_to(row, tg_shape(a));
    ASSERT_EXACTLY(tg_rows(tg_add(a, b), 10, 1), INT32_MIN, INT32_MIN + 2, 131073);
    ASSERT_EXACTLY(tg_rows(tg_sub(a, b), 10, 1), INT32_MAX - 1, INT32_MAX - 1, 1);
    ASSERT_EXACTLY(tg_rows(tg_mul(a, b), 10, 1), INT32_MAX, 0, 65536);
    ASSERT_EXACTLY(tg_rows(tg_maximum(a, b), 10, 1), INT32_MAX, 2, 65537);
    ASSERT_EXACTLY(tg_rows(tg_minimum(a, b), 10, 1), 1, INT32_MIN, 65536);
}
END_TEST

void add_tests(TCase *cases)
{
    ADD_FOR_ROWS(mixed_dtypes_promote, promoted);
    tcase_add_test(cases, each_gradient_has_the_dtype_of_its_x);
    tcase_add_test(cases, a_scalar_follows_the_other_operand);
    tcase_add_test(cases, results_of_whole_numbers_have_their_dtypes);
    ADD_FOR_ROWS(integer_arithmetic_is_exact, whole_cases);
    ADD_FOR_ROWS(an_integer_is_compared_exactly_with_a_scalar, comparisons);
    tcase_add_loop_test(cases, integers_are_not_rounded_on_the_way_to_a_float32_result, 0, 2);
    tcase_add_test(cases, integer_functions_wrap_but_bounds_saturate);
    ADD_FOR_ROWS(a_float_cast_to_an_integer_truncates_and_saturates, every_float_dtype);
    tcase_add_test(cases, other_casts_follow_their_rules);
    ADD_FOR_ROWS(every_16_bit_code_is_read_exactly, formats);
    tcase_add_loop_test(cases, every_midpoint_rounds_to_even_and_its_neighbours_to_nearest, 0,
                        2 * COUNT(formats));
    tcase_add_loop_test(cases, int32_arithmetic_wraps_in_rows_and_broadcasts, 0, 2);
}
