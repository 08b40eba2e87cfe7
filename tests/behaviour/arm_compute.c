/* The fourteen activation functions of the Arm Compute Library, on floats and on quantized codes. */
#include <math.h>

#include "tests/behaviour/standard.h"

enum function {
    IDENTITY,
    ABS,
    LINEAR,
    LOGISTIC,
    RELU,
    BOUNDED_RELU,
    LU_BOUNDED_RELU,
    LEAKY_RELU,
    SOFT_RELU,
    ELU,
    SQRT,
    SQUARE,
    TANH,
    HARD_SWISH
};

static const struct {
    const char *op, *a, *b; /* our names for it and its parameters */
    double expected[5];     /* at -4, -1, 0, 0.25 and 4, with a = 0.5 and b = -0.25 */
} functions[] = {
    [IDENTITY] = {"identity", NULL, NULL, {-4, -1, 0, 0.25, 4}},
    [ABS] = {"abs", NULL, NULL, {4, 1, 0, 0.25, 4}},
    [LINEAR] = {"linear", "alpha", "beta", {-2.25, -0.75, -0.25, -0.125, 1.75}},
    [LOGISTIC] = {"sigmoid", NULL, NULL, {0.01798621, 0.2689414, 0.5, 0.5621765, 0.9820138}},
    [RELU] = {"relu", NULL, NULL, {0, 0, 0, 0.25, 4}},
    [BOUNDED_RELU] = {"bounded_relu", "alpha", NULL, {0, 0, 0, 0.25, 0.5}},
    [LU_BOUNDED_RELU] = {"clip", "max", "min", {-0.25, -0.25, 0, 0.25, 0.5}},
    [LEAKY_RELU] = {"leaky_relu", "alpha", NULL, {-2, -0.5, 0, 0.25, 4}},
    [SOFT_RELU] = {"softplus", NULL, NULL, {0.01814993, 0.3132617, 0.6931472, 0.8259394, 4.01815}},
    [ELU] = {"elu", "alpha", NULL, {-0.4908422, -0.3160603, 0, 0.25, 4}},
    [SQRT] = {"sqrt", NULL, NULL, {NAN, NAN, 0, 0.5, 2}},
    [SQUARE] = {"square", NULL, NULL, {16, 1, 0, 0.0625, 16}},
    [TANH] = {"scaled_tanh", "alpha", "beta", {0.3807971, 0.1224593, 0, -0.03120937, -0.3807971}},
    [HARD_SWISH] = {"hard_swish", NULL, NULL, {0, -0.3333333, 0, 0.1354167, 4}},
};

static double formula(enum function function, double x, double a, double b)
{
    switch (function) {
    case IDENTITY: return x;
    case ABS: return fabs(x);
    case LINEAR: return a * x + b;
    case LOGISTIC: return 1 / (1 + exp(-x));
    case RELU: return fmax(x, 0);
    case BOUNDED_RELU: return fmin(fmax(x, 0), a);
    case LU_BOUNDED_RELU: return fmin(fmax(x, b), a);
    case LEAKY_RELU: return x > 0 ? x : a * x;
    case SOFT_RELU: return log1p(exp(x));
    case ELU: return x > 0 ? x : a * expm1(x);
    case SQRT: return sqrt(x);
    case SQUARE: return x * x;
    case TANH: return a * tanh(b * x);
    default: return x * fmin(fmax(x + 3, 0), 6) / 6;
    }
}

struct quantization {
    double scale; /* 0 leaves it open */
    int offset;
};

struct use {
    enum function function;
    double a, b;
    struct quantization out;
    bool is_in_place;
};

static tg_tensor *apply(struct use use, tg_tensor *x)
{
    tg_attr attrs[4];
    int count = 0;
    if (functions[use.function].a) attrs[count++] = tg_number_attr(functions[use.function].a, use.a);
    if (functions[use.function].b) attrs[count++] = tg_number_attr(functions[use.function].b, use.b);
    if (use.out.scale > 0) {
        attrs[count++] = tg_number_attr("out_scale", use.out.scale);
        attrs[count++] = tg_number_attr("out_offset", use.out.offset);
    }
    return (use.is_in_place ? tg_activate_in_place : tg_activate_with)(x, functions[use.function].op, attrs,
                                                                       count);
}

START_TEST(each_function_has_its_values)
{
    struct use use = {(enum function)_i, 0.5, -0.25};
    ASSERT_FOR(off_standard(apply(use, TG_VECTOR(-4, -1, 0, 0.25, 4)), functions[_i].expected, 5), "%s",
               functions[_i].op);
    ASSERT_EXACTLY(apply(use, TG_VECTOR(NAN)), NAN);
}
END_TEST

START_TEST(the_corners_hold)
{
    ASSERT_EXACTLY(tg_softplus(TG_VECTOR(100)), 100); /* e^x overflows */
    ASSERT_EXACTLY(tg_softplus(LIST_OF(TG_FLOAT16, 100)), 100);
    ASSERT_EXACTLY(apply((struct use){LU_BOUNDED_RELU, 1, 2}, TG_VECTOR(0, 3)), 1, 1); /* a wins */
    ASSERT_NULL_WITH(tg_activate(TG_VECTOR(1), "SOFT_RELU"), TG_ERROR_ARGUMENT,
                     "unknown activation 'SOFT_RELU'");
}
END_TEST

static void sweep_floats(struct use use, tg_dtype dtype)
{
    enum { POINTS = 3 * 1361 };
    bool is_exponential = use.function == LOGISTIC || use.function == SOFT_RELU;
    double reach = is_exponential ? 40 : 255;
    if (dtype == TG_FLOAT16 && (is_exponential || use.function == SQUARE)) reach = 10;
    tg_tensor *x =
        tg_reshape(tg_linspace(dtype, use.function == SQRT ? 0 : -reach, reach, POINTS), TG_DIMS(3, -1));
    const double *stored = elements_of(x);
    double *expected = zeroed_doubles(POINTS);
    for (int i = 0; i < POINTS; i++) expected[i] = formula(use.function, stored[i], use.a, use.b);

    tg_tensor *y = apply(use, x);
    ASSERT_SHAPE(y, dtype, TG_DIMS(3, POINTS / 3));
    ASSERT_FOR(off_standard(y, expected, POINTS), "%s in %s", functions[use.function].op, tg_dtype_name(dtype));
    ck_assert((y == x) == use.is_in_place);
}

START_TEST(each_function_holds_over_a_sweep)
{
    for (int variant = 0; variant < 8; variant++) {
        double parameter = variant & 1 ? 1 : 0.5;
        sweep_floats((struct use){(enum function)_i, parameter, parameter, .is_in_place = variant & 2},
                     variant & 4 ? TG_FLOAT16 : TG_FLOAT32);
    }
}
END_TEST

static tg_tensor *from_codes(tg_dtype dtype, tg_tensor *codes, struct quantization quantization)
{
    const double *given = elements_of(codes);
    void *stored = zeroed_doubles(tg_size(codes));
    for (int64_t i = 0; i < tg_size(codes); i++) {
        if (dtype == TG_QINT16)
            ((int16_t *)stored)[i] = (int16_t)given[i];
        else
            ((uint8_t *)stored)[i] = (uint8_t)(int)given[i];
    }
    return tg_from_codes(dtype, tg_shape(codes), stored, quantization.scale, quantization.offset);
}

static tg_tensor *codes_of(tg_tensor *x)
{
    const void *stored = tg_data(x);
    ck_assert_msg(stored, "%s", tg_error_message());
    tg_dtype dtype = tg_dtype_of(x);
    double *codes = zeroed_doubles(tg_size(x));
    for (int64_t i = 0; i < tg_size(x); i++)
        codes[i] = dtype == TG_QINT16  ? ((const int16_t *)stored)[i]
                   : dtype == TG_QINT8 ? ((const int8_t *)stored)[i]
                                       : ((const uint8_t *)stored)[i];
    return tg_from_doubles(tg_shape(x), codes);
}

/* clang-format off */
static const struct quantized_case {
    tg_dtype dtype;
    int count;
    struct quantization in;
    struct use use;
    double codes[6], expected[6];
} quantized_cases[] = {
    {TG_QUINT8, 5, {0.1, 128}, {LOGISTIC, 0, 0, {0x1p-8, 0}}, {0, 118, 128, 138, 255}, {0, 69, 128, 187, 255}},
    {TG_QUINT8, 5, {0.1, 128}, {TANH, 1, 1, {0x1p-7, 128}}, {0, 118, 128, 138, 255}, {0, 31, 128, 225, 255}},
    {TG_QINT8, 5, {0.1, 0}, {LOGISTIC, 0, 0, {0x1p-8, -128}}, {-128, -10, 0, 10, 127}, {-128, -59, 0, 59, 127}},
    {TG_QINT8, 5, {0.1, 0}, {TANH, 1, 1, {0x1p-7, 0}}, {-128, -10, 0, 10, 127}, {-128, -97, 0, 97, 127}},
    {TG_QINT16, 5, {0x1p-12, 0}, {LOGISTIC, 0, 0, {0x1p-15, 0}}, {-32768, -4096, 0, 4096, 32767},
     {11, 8813, 16384, 23955, 32757}},
    {TG_QINT16, 5, {0x1p-12, 0}, {TANH, 1, 1, {0x1p-15, 0}}, {-32768, -4096, 0, 4096, 32767},
     {-32768, -24956, 0, 24956, 32767}},
    /* The input's quantization is the default. */
    {TG_QUINT8, 5, {0.5, 10}, {RELU}, {0, 9, 10, 11, 255}, {10, 10, 10, 11, 255}},
    /* Ties go away from zero, before the offset is added. */
    {TG_QUINT8, 5, {0.5, 10}, {LEAKY_RELU, 0.5}, {5, 7, 9, 10, 255}, {7, 8, 9, 10, 255}},
    {TG_QINT8, 6, {1, 0}, {IDENTITY, 0, 0, {2, 3}}, {-128, -5, -1, 1, 5, 127}, {-61, 0, 2, 4, 6, 67}},
    /* Results saturate. */
    {TG_QINT8, 4, {1, 0}, {LINEAR, 2, 0}, {-128, -64, 1, 64}, {-128, -128, 2, 127}},
};
/* clang-format on */

START_TEST(quantized_cases_match_exactly)
{
    const struct quantized_case *row = &quantized_cases[_i];
    tg_tensor *y =
        apply(row->use, from_codes(row->dtype, list_from(TG_INT32, row->codes, row->count), row->in));
    ASSERT_SHAPE(y, row->dtype, TG_DIMS(row->count));
    ASSERT_NOTHING_WRONG(wrong_values(codes_of(y), row->expected, row->count, 0, 0));

    struct quantization got, expected = row->use.out.scale > 0 ? row->use.out : row->in;
    ASSERT_OK(tg_quantization_of(y, &got.scale, &got.offset));
    ck_assert(got.scale == expected.scale && got.offset == expected.offset);
}
END_TEST

static const struct code_sweep {
    tg_dtype dtype;
    int lowest, highest;
    struct quantization in, out;
} code_sweeps[] = {
    {TG_QUINT8, 0, 255, {0.0625, 100}, {0.03125, 50}},
    {TG_QINT8, -128, 127, {0.0625, -9}, {0.03125, 7}},
    {TG_QINT16, -32768, 32767, {0x1p-12, 0}, {0x1p-13, 0}},
};

START_TEST(each_function_is_within_a_code_on_all_codes)
{
    for (const struct code_sweep *row = code_sweeps; row < code_sweeps + COUNT(code_sweeps); row++) {
        int count = row->highest - row->lowest + 1;
        double *expected = zeroed_doubles(count);
        for (int i = 0; i < count; i++) {
            double y =
                formula((enum function)_i, (row->lowest + i - row->in.offset) * row->in.scale, 0.5, -0.25);
            expected[i] = fmin(fmax((isnan(y) ? 0 : round(y / row->out.scale)) + row->out.offset, row->lowest),
                               row->highest);
        }
        tg_tensor *x = from_codes(row->dtype, tg_range(TG_INT32, row->lowest, row->highest + 1, 1), row->in);
        ASSERT_FOR(wrong_values(codes_of(apply((struct use){(enum function)_i, 0.5, -0.25, row->out}, x)),
                                expected, count, 0, 1),
                   "%s in %s", functions[_i].op, tg_dtype_name(row->dtype));
    }
}
END_TEST

START_TEST(quantizing_rounds_away_from_zero_and_saturates)
{
    tg_tensor *x = TG_VECTOR(-1.25, -0.25, 0.25, 1.25, 1e30, -INFINITY, NAN);
    ASSERT_EXACTLY(codes_of(tg_quantize(x, TG_QUINT8, 0.5, 11)), 8, 10, 12, 14, 255, 0, 11);
    ASSERT_EXACTLY(codes_of(tg_quantize(x, TG_QINT8, 0.5, -1)), -4, -2, 0, 2, 127, -128, -1);
    ASSERT_EXACTLY(codes_of(tg_quantize(x, TG_QINT16, 0.5, 0)), -3, -1, 1, 3, 32767, -32768, 0);
    ASSERT_EXACTLY(codes_of(tg_quantize(TG_VECTOR(0.49999997), TG_QINT8, 1, 0)), 0); /* adding 0.5f gives 1 */
    ASSERT_COPY(tg_dequantize(tg_quantize(x, TG_QUINT8, 0.5, 11)),
                TG_VECTOR(-1.5, -0.5, 0.5, 1.5, 122, -5.5, 0));
}
END_TEST

void add_tests(TCase *cases)
{
    ADD_FOR_ROWS(each_function_has_its_values, functions);
    tcase_add_test(cases, the_corners_hold);
    ADD_FOR_ROWS(each_function_holds_over_a_sweep, functions);
    ADD_FOR_ROWS(quantized_cases_match_exactly, quantized_cases);
    ADD_FOR_ROWS(each_function_is_within_a_code_on_all_codes, functions);
    tcase_add_test(cases, quantizing_rounds_away_from_zero_and_saturates);
}
