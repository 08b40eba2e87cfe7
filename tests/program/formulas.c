/* tg_math: what the grammar means, what a mistake says, and that a fused run is the same function. */
#include <math.h>
#include <pthread.h>
#include <stdlib.h>

#include "program/formula/blocks.h"
#include "program/tracing/cache.h"
#include "tests/helpers/allocator.h"
#include "tests/program/running.h"

#define BLOCK ((int64_t)BLOCK_LENGTH)

/* Those of A = 2, B = 3 and C = 5 that the text names, as numbers or as tensors. */
static tg_tensor *with_abc(const char *text, bool are_numbers)
{
    static const char *const names[] = {"A", "B", "C"};
    static const double values[] = {2, 3, 5};
    tg_operand operands[3];
    int count = 0;
    for (int i = 0; i < 3; i++)
        if (strstr(text, names[i]))
            operands[count++] =
                (tg_operand){names[i], are_numbers, tg_fill(TG_FLOAT64, TG_NO_DIMS, values[i]), values[i]};
    return tg_math(text, operands, count);
}

static const struct {
    const char *text;
    double value;
} meanings[] = {{"A + B * C", 17},
                {"(A + B) * C", 25},
                {"A - B - C", -6},
                {"A / B / C", 2.0 / 15},
                {"A / B * C", 10.0 / 3},
                {"-A^2", -4},
                {"A^B^2", 512},
                {"A^-B", 0.125},
                {"A^-2", 0.25},
                {"B^5", 243},
                {"A^17", 131072},
                {"A^0 + A^1", 3},
                {"(-A)^3", -8},
                {"4^0.5 * A", 4},
                {"2^B", 8},
                {"A - -B", 5},
                {"--A", 2},
                {"7 - A", 5},
                {"A - 7", -5},
                {"7 / A", 3.5},
                {"A * 0", 0},
                {"A + 1 < B * 2", 1},
                {"A <= 2", 1},
                {"A >= B", 0},
                {"A == 2", 1},
                {"A != 2", 0},
                {"A > B && B > C || C > A", 1},
                {"C > A || A > B && B > C", 1},
                {"!(A > B)", 1},
                {"A > B ? 1 : B > C ? 2 : C", 5},
                {"A < B ? B < C ? A : B : C", 2},
                {"A * pi", 6.283185307179586},
                {"A - inf", -HUGE_VAL},
                {"A * 0.1", 0.2},
                {"(A > 1) - (B > 1) - (C > 1)", -1},
                {".5e1 + A * 1. + 0x10", 23},
                {"\tmaximum( A ,B )\n", 3},
                {"linear(A, beta = -1, alpha = 2 * 3)", 11},
                {"sum(stack(A, B, C, A, B, C, A, B, C))", 30},
                {"stack(A, B, C)[1]^2", 9},
                {"-stack(A, B, C)[-1]", -5},
                {"A", 2},
                {"1.5", 1.5}};

START_TEST(the_grammar_means_what_it_does_on_paper)
{
    for (int i = 0; i < 2 * COUNT(meanings); i++) {
        tg_tensor *y = with_abc(meanings[i / 2].text, i % 2);
        ASSERT_FOR(wrong_values(tg_cast(y, TG_FLOAT64), &meanings[i / 2].value, 1, 1e-15, 0), "%s, %d",
                   meanings[i / 2].text, i % 2);
    }
}
END_TEST

START_TEST(numbers_follow_the_formulas_tensors)
{
    tg_tensor *x = LIST_OF(TG_FLOAT64, 0, 2), *half = LIST_OF(TG_FLOAT16, 0, 2), *i = LIST_OF(TG_INT32, 1, 0),
              *large = LIST_OF(TG_INT64, 16777218);
    tg_tensor *many = tg_fill(TG_FLOAT64, TG_DIMS(10 * BLOCK), 2);
    double tenth = 0.1;
    ASSERT_EXACTLY(TG_MATH((x > 1 ? 0.1 : 0.2) * 1, x), 0.2, 0.1);
    ASSERT_EXACTLY(TG_MATH((x > 1) * tenth + 0 * x, x, tenth), 0, 0.1);
    ASSERT_EXACTLY(TG_MATH(((many > 1) * tenth + 0 * many)[-1], many, tenth), 0.1);
    ASSERT_SHAPE(TG_MATH(half * (half > 1 ? 1 : 0.1), half), TG_FLOAT16, TG_DIMS(2));
    ASSERT_EXACTLY(TG_MATH(x[-2 * i + i + 1], x, i), 0, 2);
    ASSERT_EXACTLY(TG_MATH(large + 1, large), 16777219);
    ASSERT_EXACTLY(TG_MATH(i / 2 + i * 4e9 * 0, i), 0.5, 0);
    ASSERT_SHAPE(TG_MATH(i * 2.0, i), TG_FLOAT32, TG_DIMS(2));
}
END_TEST

static const struct {
    const char *text, *message;
} mistakes[] = {
    {"", "tg_math: expected a value, at column 1 of \"\""},
    {"A +", "expected a value, at column 4 of \"A +\""},
    {"A B", "expected an operator, at column 3"},
    {"2A", "expected an operator, at column 2"},
    {"A ** 2", "a power is written ^, at column 4"},
    {"(A + B", "expected an operator or ')', at column 7"},
    {"A + B)", "expected an operator, at column 6"},
    {"A[1", "or ']', at column 4"},
    {"A > 1 ? B", "or ':', at column 10"},
    {"A > 1 ? : B", "expected a value, at column 9"},
    {"A < B < C", "do not chain"},
    {"A + \xcf\x80", "expected a value, at column 5"},
    {"A + sine(B)", "unknown function 'sine' (the nearest is 'sin'), at column 5 of \"A + sine(B)\""},
    {"sofplus(A)", "'softplus'"},
    {"A + BB", "unknown name 'BB' (the nearest is 'B'), at column 5"},
    {"A * pie", "nearest is 'pi'"},
    {"A * true", "unknown name 'true'"},
    {"1 + sin(A, B)", "sin: takes 1 input, but got 2, at column 5"},
    {"concat()", "at least one input"},
    {"elu(A, alfa = 2)", "unknown attribute 'alfa'; 'elu' takes alpha"},
    {"elu(A, alpha = 2, alpha = 3)", "twice"},
    {"elu(alpha = 2, A)", "expected an attribute"},
    {"elu(A, alpha = B)", "attribute 'alpha' takes numbers, but got a tensor, at column 1"},
    {"sum(A, axes = (0, B))", "attribute 'axes' takes numbers"},
    {"sum(A, axes = 0.5)", "whole numbers"},
    {"sum(A, axes = (0, 1, 2, 3, 4, 5, 6, 7, 8))", "at most 8"},
    {"clip(A)", "'min' is missing"},
    {"A + (1, 2)", "a list can only be an attribute, at column 5"},
    {"A + \"B\"", "a text can only be an attribute"},
    {"cast(A, dtype = \"int32)", "no closing quote"},
    {"stack(A, B)[0.5]", "an index must be a whole number, but is 0.5, at column 12"},
    {"cast(A, dtype = \"B\")", "must be float32"}};

static void count_call(UNUSED tg_status status, UNUSED const char *message, void *count) { ++*(int *)count; }

START_TEST(a_mistake_is_told_once_with_its_place)
{
    int count = 0;
    tg_set_error_handler(count_call, &count);
    for (int i = 0; i < COUNT(mistakes); i++) {
        ck_assert_msg(!with_abc(mistakes[i].text, false), "%s", mistakes[i].text);
        ASSERT_FOR(wrong_error(TG_ERROR_ARGUMENT, mistakes[i].message), "%s", mistakes[i].text);
        ck_assert_int_eq(count, i + 1);
    }
    tg_set_error_handler(NULL, NULL);
}
END_TEST

START_TEST(operands_are_checked)
{
    tg_tensor *x = TG_VECTOR(1, 2), *y = TG_VECTOR(1, 2, 3), *all[] = {x}, *gone = tg_clone(x);
    tg_dispose(gone);
    ASSERT_NULL_WITH(TG_MATH(x + 1, x, y), TG_ERROR_ARGUMENT, "'y' is not used, in \"x + 1\"");
    ASSERT_NULL_WITH(TG_MATH(x * x, x, x), TG_ERROR_ARGUMENT, "'x' is given twice");
    ASSERT_NULL_WITH(TG_MATH(all[0], all[0]), TG_ERROR_ARGUMENT, "but one is 'all[0]'");
    ASSERT_NULL_WITH(TG_MATH(x + gone, x, gone), TG_ERROR_ARGUMENT, "'gone'");
    ASSERT_NULL_WITH(TG_MATH(sin(x + y), x, y), TG_ERROR_SHAPE, "has shape [3], at column 7");
    ASSERT_NULL_WITH(TG_MATH(x && x, x), TG_ERROR_DTYPE, "at column 3");
    ASSERT_NULL_WITH(tg_math("x", &(tg_operand){NULL, .tensor = x}, 1), TG_ERROR_ARGUMENT,
                     "operand 0 has no name");
    ASSERT_NULL_WITH(tg_math("x + y", &(tg_operand){"x, y", .tensor = x}, 1), TG_ERROR_ARGUMENT,
                     "1 operands for 2 names");
    tg_tensor *failed = tg_at(x, 7);
    ASSERT_NULL_WITH(TG_MATH(failed + , failed), TG_ERROR_SHAPE, "tg_at");
}
END_TEST

static char *repeated(const char *start, const char *middle, const char *end, int count)
{
    char *text = (char *)zeroed_doubles(count * (int64_t)strlen(start) + 8), *next = text;
    for (int i = 0; i < count; i++) next = stpcpy(next, start);
    next = stpcpy(next, middle);
    for (int i = 0; i < count; i++) next = stpcpy(next, end);
    return text;
}

START_TEST(limits_hold_to_the_last_character)
{
    tg_operand x = {"x", .tensor = tg_ones(TG_FLOAT32, TG_DIMS(3 * BLOCK))}, many[65];
    ASSERT_EXACTLY(tg_at(tg_math(repeated("x+", "x ", "", 2047), &x, 1), -1), 2048);
    ASSERT_NULL_WITH(tg_math(repeated("x+", "x", "", 2048), &x, 1), TG_ERROR_ARGUMENT,
                     "more than 4096 characters");
    ASSERT_NULL_WITH(tg_math(repeated("x+", "y", "+x", 1000), &x, 1), TG_ERROR_ARGUMENT,
                     "column 2001 of \"...+x+x");
    static const char *const nestings[][2] = {{"(", ")"}, {"abs(", ")"}, {"-", ""}, {"x^", ""}, {"x>0?x:", ""}};
    for (int i = 0; i < COUNT(nestings); i++) {
        ASSERT_EXACTLY(tg_abs(tg_at(tg_math(repeated(nestings[i][0], "x", nestings[i][1], 64), &x, 1), 0)), 1);
        ASSERT_NULL_WITH(tg_math(repeated(nestings[i][0], "x", nestings[i][1], 65), &x, 1), TG_ERROR_ARGUMENT,
                         "64 levels");
    }
    char names[COUNT(many)][8], text[512] = "0";
    for (int i = 0; i < COUNT(many); i++) {
        snprintf(names[i], sizeof names[i], "x%d", i);
        many[i] = (tg_operand){names[i], .tensor = tg_scale(x.tensor, i)};
        if (i < 64) snprintf(text + strlen(text), 8, "+x%d", i);
    }
    ASSERT_EXACTLY(tg_at(tg_math(text, many, 64), 5), 2016);
    ASSERT_NULL_WITH(tg_math(text, many, 65), TG_ERROR_ARGUMENT, "more than 64 operands");
}
END_TEST

#define GRAVITY 9.5

static int next_number(int *count) { return ++*count; }

START_TEST(the_macro_takes_names_as_c_has_them)
{
    enum { ROW = 1 };
    struct {
        tg_tensor *w;
        float h;
    } net = {TENSOR_OF(TG_FLOAT64, TG_DIMS(2, 2), 1, 2, 3, 4), 0.5F}, *p = &net;
    int calls = 0;
    int64_t pi = 3;
    tg_tensor *x = p->w, *ids = LIST_OF(TG_INT32, 1, 1, 0);
    ASSERT_EXACTLY(TG_MATH((x @ p->w)[ROW] * net.h + GRAVITY - pi, x, p->w, ROW, net.h, GRAVITY, pi), 14, 17.5);
    ASSERT_EXACTLY(tg_math("p -> w[0] [1]", &(tg_operand){"p->w", .tensor = x}, 1), 2);
    ASSERT_EXACTLY(TG_MATH(x[ids], x, ids), 3, 4, 3, 4, 1, 2);
    ASSERT_EXACTLY(TG_MATH(sum(x, axes = ROW) + sum(x, axes = (0, ROW)) + sum(x, axes = 0), x, ROW), 17, 23);
    ASSERT_SHAPE(TG_MATH(cast(mean(x, axes = (0, -1), keep_dims = true), dtype = "int32"), x), TG_INT32,
                                   TG_DIMS(1, 1));
    ASSERT_EXACTLY(TG_MATH(dense(-x, x, activation = "leaky_relu", alpha = net.h)[0], x, net.h), -3.5, -5);
    ASSERT_EXACTLY(TG_MATH(einsum(x, equation = "ii"), x), 5);
#define NEXT next_number(&calls)
    ASSERT_EXACTLY(TG_MATH(NEXT * NEXT, NEXT), 1);
    int a = 1, b = 2, c = 3, d = 4, e = 5, f = 6, g = 7, h = 8, i = 9, j = 10, k = 11, l = 12, m = 13, n = 14,
        o = 15;
    ASSERT_EXACTLY(TG_MATH(a + b + c + d + e + f + g + h + i + j + k + l + m + n + o + x[0], a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, x), 121, 122);
}
END_TEST

START_TEST(numbers_act_as_scalars_do)
{
    tg_tensor *half = LIST_OF(TG_FLOAT16, 3), *whole = LIST_OF(TG_INT32, 3),
              *z = tg_complex(TG_VECTOR(1), TG_VECTOR(2));
    ASSERT_COPY(TG_MATH(half * 0.1, half), tg_mul(half, tg_scalar(0.1)));
    ASSERT_COPY(TG_MATH(whole^2 + 1, whole), TG_VECTOR(10));
    ASSERT_EXACTLY(TG_MATH(1 - z^2, z), 4, -4);
    ASSERT_EXACTLY(tg_mul(LIST_OF(TG_FLOAT64, 1), TG_MATH(sqrt(GRAVITY), GRAVITY)), sqrt(GRAVITY));
}
END_TEST

static tg_tensor *reads_formula(tg_frame *frame)
{
    tg_release_cache();
    tg_tensor *x = *frame->inputs;
    return TG_MATH(x + 100, x);
}

START_TEST(the_text_decides_and_not_its_address)
{
    tg_operand x = {"x", .tensor = TG_VECTOR(2)};
    char text[32];
    for (int i = 0; i < 2500; i++) {
        snprintf(text, sizeof text, "x * %d", i % 1200);
        ASSERT_EXACTLY(tg_math(text, &x, 1), 2 * (i % 1200));
    }
    ASSERT_EXACTLY(tg_math("ceil(x) * 2", &x, 1), 4);
    ASSERT_OK(tg_register_op(&(tg_op_definition){"ceil", (const char *[]){"x"}, 1, .forward = reads_formula}));
    ASSERT_EXACTLY(tg_math("ceil(x) * 2", &x, 1), 204);
}
END_TEST

/* ---- Fused. f = x sin(a x) + w e^-x, whose derivatives are worked out by hand. ---- */

static const int64_t lengths[] = {3, BLOCK - 1, 4 * BLOCK, 5 * BLOCK + 1, 40 * BLOCK - 1};

static double frequency;

static tg_tensor *wave(tg_tensor *const *xs, UNUSED void *context)
{
    tg_tensor *x = xs[0], *w = xs[1];
    return TG_MATH(x * sin(frequency * x) + w * exp(-x), x, frequency, w);
}

static tg_tensor *lone_wave(tg_tensor *x)
{
    return TG_MATH(x * sin(frequency * x) + 2 * exp(-x), x, frequency);
}
static tg_tensor *lone_slope(tg_tensor *x) { return tg_grad(lone_wave, x, TG_NO_TENSOR); }

enum quantity { VALUE, BY_X, BY_W, TWICE_BY_X };

static tg_tensor *by_hand(enum quantity quantity, tg_tensor *xs, tg_tensor *ws)
{
    const double *x = elements_of(xs), *w = elements_of(tg_broadcast_to(ws, tg_shape(xs))), a = frequency;
    double *y = zeroed_doubles(tg_size(xs));
    for (int64_t i = 0; i < tg_size(xs); i++) {
        double s = sin(a * x[i]), c = cos(a * x[i]), e = exp(-x[i]);
        y[i] = (double[]){x[i] * s + w[i] * e, s + a * x[i] * c - w[i] * e, e,
                          2 * a * c - a * a * x[i] * s + w[i] * e}[quantity];
    }
    return tensor_from(TG_FLOAT64, tg_shape(xs), y);
}

#define ASSERT_LIKE(y, expected) ASSERT_NOTHING_WRONG(wrong_tensor(y, expected, tolerance, tolerance))

START_TEST(values_and_gradients_are_right_at_any_length_and_broadcast)
{
    tg_dtype dtype = _i % 2 ? TG_FLOAT64 : TG_FLOAT32;
    double tolerance = _i % 2 ? 1e-12 : 2e-5;
    int64_t length = lengths[_i / 2];
    frequency = draw_between(0.5, 2);
    tg_tensor *x = drawn_tensor(dtype, TG_DIMS(length, 2), -2, 2), *dy = drawn_tensor(dtype, tg_shape(x), 0, 1),
              *two = tg_scalar(2);
    ASSERT_LIKE(lone_wave(x), by_hand(VALUE, x, two));
    ASSERT_LIKE(tg_grad(lone_wave, x, dy), tg_mul(dy, by_hand(BY_X, x, two)));
    ASSERT_LIKE(tg_grad(lone_slope, x, dy), tg_mul(dy, by_hand(TWICE_BY_X, x, two)));

    tg_tensor *ws[] = {drawn_tensor(dtype, tg_shape(x), -1, 1), LIST_OF(dtype, 0.5, -3),
                       tg_fill(dtype, TG_DIMS(1, 1), 3), two};
    for (int i = 0; i < COUNT(ws); i++) {
        tg_tensor *xs[] = {x, ws[i]}, *y = NULL, *gradients[2], *by_w = tg_mul(dy, by_hand(BY_W, x, ws[i]));
        ASSERT_OK(tg_value_and_grads(wave, NULL, xs, 2, dy, &y, gradients));
        ASSERT_SHAPE(y, dtype, tg_shape(x));
        ASSERT_LIKE(y, by_hand(VALUE, x, ws[i]));
        ASSERT_LIKE(gradients[0], tg_mul(dy, by_hand(BY_X, x, ws[i])));
        if (i > 0) by_w = tg_reshape(tg_sum(by_w, i == 1 ? TG_DIMS(0) : TG_ALL_AXES), tg_shape(ws[i]));
        ASSERT_NOTHING_WRONG(wrong_tensor(gradients[1], by_w, ws[i] == two ? 2e-5 : tolerance, tolerance));
        ASSERT_LIKE(tg_value_and_tangent(wave, NULL, xs, 2, (tg_tensor *[]){dy, TG_NO_TENSOR}, NULL),
                    gradients[0]);
    }
}
END_TEST

static int calls;
STEP(slope_step, lone_slope(*x))
STEP(drift, lone_wave(*x))

START_TEST(formulas_compile_map_and_scan)
{
    double tolerance = 1e-12;
    tg_tensor *x = drawn_tensor(TG_FLOAT64, TG_DIMS(2, 4 * BLOCK), -2, 2), *y = NULL, *two = tg_scalar(2);
    tg_program *program = tg_compile(slope_step, NULL, 1, 1);
    for (int i = 1; i < 5; i++) {
        frequency = i;
        ASSERT_LIKE(run_on(program, x), by_hand(BY_X, x, two));
    }
    tg_program_free(program);
    ASSERT_OK(tg_vmap(slope_step, NULL, &x, NULL, 1, &y, 1));
    ASSERT_LIKE(y, by_hand(BY_X, x, two));
    y = x, frequency = 0.25;
    ASSERT_OK(tg_scan(drift, NULL, &y, 1, NULL, 0, NULL, 0, TG_OPTIONS(tg_scan_options, .length = 2)));
    ASSERT_LIKE(y, by_hand(VALUE, by_hand(VALUE, x, two), two));
}
END_TEST

START_TEST(neither_a_length_nor_a_number_costs_a_plan)
{
    tg_release_cache();
    for (int64_t length = 4 * BLOCK; length < 9 * BLOCK; length += 777) {
        frequency = (double)length;
        tg_tensor *x = tg_ones(TG_FLOAT32, length % 2 ? TG_DIMS(length) : TG_DIMS(2, length));
        ck_assert_ptr_nonnull(lone_slope(x));
        ck_assert_int_eq(tgi_cache_of_loops()->count, 2); /* the value, and that with its slope */
    }
}
END_TEST

START_TEST(a_fused_run_stores_nothing_between_its_ops)
{
    tg_tensor *x = tg_ones(TG_FLOAT32, TG_DIMS(1 << 18));
    size_t before = tg_live_bytes();
    tg_reset_peak_bytes();
    ck_assert_ptr_nonnull(lone_wave(x));
    ck_assert_uint_lt(tg_peak_bytes() - before, 3 << 19);
}
END_TEST

START_TEST(a_fused_run_keeps_the_rules_of_its_ops)
{
    tg_tensor *x = tg_tile(TG_VECTOR(-4, 0, 4, NAN), TG_DIMS(4 * BLOCK)), *w = tg_ones_like(x),
              *gradient = NULL;
    tg_tape_begin();
    tg_tensor *masked = TG_MATH(x > 0 ? sqrt(x) * 2 : 0, x),
                                *gated = TG_MATH((x > 0) * w * 3, x, w), *flat = TG_MATH(x * 2 > 1 ? 1 : 0, x);
    ASSERT_NULL_WITH(gradient_by(gated, x), TG_ERROR_GRADIENT, "no recorded op leads");
    ASSERT_NULL_WITH(gradient_by(flat, x), TG_ERROR_GRADIENT, "no recorded op leads");
    ASSERT_OK(tg_backward(masked, TG_NO_TENSOR, &x, 1, &gradient));
    ASSERT_EXACTLY(tg_rows(gradient, 0, 4), 0, 0, 0.5, 0);

    tg_tensor *whole = tg_cast(x, TG_INT32), *half = tg_cast(x, TG_BFLOAT16),
              *codes = tg_quantize(x, TG_QINT8, 1, 0);
    ASSERT_COPY(TG_MATH(whole * whole - whole, whole), tg_sub(tg_mul(whole, whole), whole));
    ASSERT_COPY(TG_MATH(sin(half) * 0.3, half), tg_mul(tg_sin(half), tg_scalar(0.3)));
    ASSERT_COPY(TG_MATH(relu(abs(codes)), codes), tg_abs(codes));
    ASSERT_NULL_WITH(TG_MATH(exp(x) + sin(whole) * 2, x, whole), TG_ERROR_DTYPE, "at column 10");
    ASSERT_NULL_WITH(TG_MATH(floor_div(whole, whole - whole), whole), TG_ERROR_ARGUMENT, "division by zero");
    tg_set_debug_numerics(true);
    ASSERT_NULL_WITH(TG_MATH(exp(w) + sqrt(-w) * 2, w), TG_ERROR_NUMERIC, "'sqrt' made a NaN");
    tg_set_debug_numerics(false);
}
END_TEST

START_TEST(a_refused_allocation_is_an_error_and_no_leak)
{
    tg_tensor *x = tg_ones(TG_FLOAT32, TG_DIMS(4 * BLOCK + 1)), *xs[] = {x, TG_VECTOR(1)}, *gradients[2];
    use_counting_allocator();
    long blocks = -1;
    for (long allowed = -1, has_refused = true; has_refused; allowed++) {
        tg_scope_begin();
        refuse_allocation_after(allowed);
        bool has_failed = _i ? !lone_slope(x) : tg_grads(wave, NULL, xs, 2, TG_NO_TENSOR, gradients) != TG_OK;
        has_refused = stop_refusing() || allowed < 0;
        if (has_failed) ASSERT_ERROR(TG_ERROR_MEMORY, "memory");
        tg_error_clear(); /* a pass may do without what it was refused */
        tg_scope_end();
        tg_release_cache();
        if (allowed < 0) blocks = blocks_alive();
        ck_assert_int_le(blocks_alive(), blocks);
    }
}
END_TEST

static void *slope_in_thread(void *x) { return lone_slope(x); }

START_TEST(threads_give_the_same_bits)
{
    frequency = 1.5;
    tg_tensor *x = drawn_tensor(TG_FLOAT32, TG_DIMS(64 * BLOCK + 5), -2, 2);
    tg_set_threads(1);
    tg_tensor *expected = lone_slope(x);
    tg_set_threads(3);
    pthread_t threads[2];
    for (int i = 0; i < COUNT(threads); i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, slope_in_thread, x), 0);
    for (int i = 0; i < COUNT(threads); i++) {
        void *slope = NULL;
        pthread_join(threads[i], &slope);
        ASSERT_COPY(slope, expected);
        tg_dispose(slope);
    }
    tg_set_threads(0);
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, the_grammar_means_what_it_does_on_paper);
    tcase_add_test(cases, numbers_follow_the_formulas_tensors);
    tcase_add_test(cases, a_mistake_is_told_once_with_its_place);
    tcase_add_test(cases, operands_are_checked);
    tcase_add_test(cases, limits_hold_to_the_last_character);
    tcase_add_test(cases, the_macro_takes_names_as_c_has_them);
    tcase_add_test(cases, numbers_act_as_scalars_do);
    tcase_add_test(cases, the_text_decides_and_not_its_address);
    tcase_add_loop_test(cases, values_and_gradients_are_right_at_any_length_and_broadcast, 0,
                        2 * COUNT(lengths));
    tcase_add_test(cases, formulas_compile_map_and_scan);
    tcase_add_test(cases, neither_a_length_nor_a_number_costs_a_plan);
    tcase_add_test(cases, a_fused_run_stores_nothing_between_its_ops);
    tcase_add_test(cases, a_fused_run_keeps_the_rules_of_its_ops);
    tcase_add_loop_test(cases, a_refused_allocation_is_an_error_and_no_leak, 0, 2);
    tcase_add_test(cases, threads_give_the_same_bits);
}
