/* Ops that give or take bools. */
#include <complex.h>
#include <math.h>

#include "ops/elementwise/arithmetic.h"
#include "ops/elementwise/elementwise.h"
#include "ops/registry.h"
#include "ops/unbroadcast.h"

#define TEST(name, summary, dtypes, loop)                                         \
    static const struct op name##_op = {#name, summary, INPUTS({"x", dtypes, 0}), \
                                        ELEMENTWISE(dtypes, 0, loop, CHEAP, .result = GIVES_BOOL)}

#define ON_BOOLS(loop) ELEMENTWISE(BOOL_DTYPE, 0, NO_REAL_LOOP, CHEAP, .bools = (loop))
#define CONNECTIVE(name, summary, loop)                                                                     \
    static const struct op name##_op = {#name, summary, INPUTS({"a", BOOL_DTYPE, 0}, {"b", BOOL_DTYPE, 0}), \
                                        ON_BOOLS(loop)}

#define RELATION(name, summary, dtypes, ...)                        \
    static const struct op name##_op = {                            \
        #name, summary, INPUTS({"a", dtypes, 0}, {"b", dtypes, 0}), \
        ELEMENTWISE_BY(adapt_relation, dtypes, 0, __VA_ARGS__, .result = GIVES_BOOL)}

BINARY_LOOP(whole_equal, int64_t, a == b)
BINARY_LOOP(whole_not_equal, int64_t, a != b)
BINARY_LOOP(whole_less, int64_t, a < b)
BINARY_LOOP(whole_less_equal, int64_t, a <= b)
BINARY_LOOP(whole_greater, int64_t, a > b)
BINARY_LOOP(whole_greater_equal, int64_t, a >= b)
BINARY_LOOP(complex_equal, double complex, a == b)
BINARY_LOOP(complex_not_equal, double complex, a != b)
UNARY_LOOP(bool_not, uint8_t, x == 0)
BINARY_LOOP(bool_and, uint8_t, (a != 0) & (b != 0))
BINARY_LOOP(bool_or, uint8_t, (a | b) != 0)
BINARY_LOOP(bool_xor, uint8_t, (a != 0) != (b != 0))

static tg_tensor *compare_in(const struct call *call, tg_dtype dtype)
{
    return run_binary(call->op, cast_if_other(call->inputs[0], dtype), cast_if_other(call->inputs[1], dtype));
}

/* Doubles hold all integers but the large int64s. Rounding those keeps their order, unless it makes them equal
 * to the scalar, which is then a whole number itself. None may round up to 2^63, which no int64 holds. */
static tg_tensor *compare_with_scalar(const struct call *call)
{
    int scalar = call->in[1]->is_weak;
    if (call->in[!scalar]->dtype != TG_INT64) return compare_in(call, TG_FLOAT64);
    tg_tensor *rounded[] = {tg_cast(call->inputs[0], TG_FLOAT64), tg_cast(call->inputs[1], TG_FLOAT64)};
    rounded[!scalar] = tg_clip(rounded[!scalar], -HUGE_VAL, nextafter(0x1p63, 0));
    tg_tensor *is_tie = tg_equal(rounded[0], rounded[1]);
    return tg_logical_or(tg_logical_and(is_tie, compare_in(call, TG_INT64)),
                         tg_logical_and(tg_logical_not(is_tie), run_binary(call->op, rounded[0], rounded[1])));
}

static tg_tensor *adapt_relation(struct call *call)
{
    for (int i = 0; i < 2; i++)
        if (call->in[i]->is_weak && dtype_in(call->in[1 - i]->dtype, WHOLE_DTYPES))
            return tgi_run_formula(call, compare_with_scalar);
    return tgi_promote(call);
}

TEST(is_nan, "whether x is NaN", FLOAT_DTYPES, LOOP_IS_NAN);
TEST(is_inf, "whether x is infinite", FLOAT_DTYPES, LOOP_IS_INF);
TEST(is_finite, "whether x is neither", FLOAT_DTYPES, LOOP_IS_FINITE);

RELATION(equal, "a == b", NUMERIC_DTYPES, LOOP_EQUAL, CHEAP, whole_equal, complex_equal);
RELATION(not_equal, "a != b", NUMERIC_DTYPES, LOOP_NOT_EQUAL, CHEAP, whole_not_equal, complex_not_equal);
RELATION(less, "a < b", ORDERED_DTYPES, LOOP_LESS, CHEAP, whole_less);
RELATION(less_equal, "a <= b", ORDERED_DTYPES, LOOP_LESS_EQUAL, CHEAP, whole_less_equal);
RELATION(greater, "a > b", ORDERED_DTYPES, LOOP_GREATER, CHEAP, whole_greater);
RELATION(greater_equal, "a >= b", ORDERED_DTYPES, LOOP_GREATER_EQUAL, CHEAP, whole_greater_equal);

CONNECTIVE(logical_and, "a and b", bool_and);
CONNECTIVE(logical_or, "a or b", bool_or);
CONNECTIVE(logical_xor, "a or b, but not both", bool_xor);
static const struct op logical_not_op = {"logical_not", "not x", INPUTS({"x", BOOL_DTYPE, 0}),
                                         ON_BOOLS(bool_not)};

static void whole_where(const void *const *in, void *out, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        ((int64_t *)out)[i] = ((const int64_t *)in[((const int64_t *)in[0])[i] ? 1 : 2])[i];
}

static void complex_where(const void *const *in, void *out, int64_t count)
{
    const double complex *truths = in[0];
    for (int64_t i = 0; i < count; i++)
        ((double complex *)out)[i] = ((const double complex *)in[truths[i] != 0 ? 1 : 2])[i];
}

static void where_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    if (node->wanted[1]) dx[1] = sum_to_input(node, 1, only_where(node->inputs[0], dy));
    if (node->wanted[2]) dx[2] = sum_to_input(node, 2, except_where(node->inputs[0], dy));
}

static const struct op where_op = {
    "where", "a where the condition holds, else b",
    INPUTS({"condition", BOOL_DTYPE, INPUT_SAVED | INPUT_INDEXES}, {"a", NUMERIC_DTYPES, 0},
           {"b", NUMERIC_DTYPES, 0}),
    ELEMENTWISE(NUMERIC_BUT_HALVES, 0, LOOP_WHERE, 2 * CHEAP, whole_where, complex_where),
    .gradient = where_gradient};

tg_tensor *tg_where(tg_tensor *condition, tg_tensor *a, tg_tensor *b)
{
    return tgi_run(&where_op, (tg_tensor *[]){condition, a, b}, 3, NULL);
}

const struct op *const tgi_logic_ops[] = {
    &is_nan_op,     &is_inf_op,      &is_finite_op,   &equal_op,         &not_equal_op,
    &less_op,       &less_equal_op,  &greater_op,     &greater_equal_op, &logical_and_op,
    &logical_or_op, &logical_xor_op, &logical_not_op, &where_op,         NULL};

tg_tensor *tg_is_nan(tg_tensor *x) { return run_unary(&is_nan_op, x); }
tg_tensor *tg_is_inf(tg_tensor *x) { return run_unary(&is_inf_op, x); }
tg_tensor *tg_is_finite(tg_tensor *x) { return run_unary(&is_finite_op, x); }
tg_tensor *tg_logical_not(tg_tensor *x) { return run_unary(&logical_not_op, x); }
tg_tensor *tg_equal(tg_tensor *a, tg_tensor *b) { return run_binary(&equal_op, a, b); }
tg_tensor *tg_not_equal(tg_tensor *a, tg_tensor *b) { return run_binary(&not_equal_op, a, b); }
tg_tensor *tg_less(tg_tensor *a, tg_tensor *b) { return run_binary(&less_op, a, b); }
tg_tensor *tg_less_equal(tg_tensor *a, tg_tensor *b) { return run_binary(&less_equal_op, a, b); }
tg_tensor *tg_greater(tg_tensor *a, tg_tensor *b) { return run_binary(&greater_op, a, b); }
tg_tensor *tg_greater_equal(tg_tensor *a, tg_tensor *b) { return run_binary(&greater_equal_op, a, b); }
tg_tensor *tg_logical_and(tg_tensor *a, tg_tensor *b) { return run_binary(&logical_and_op, a, b); }
tg_tensor *tg_logical_or(tg_tensor *a, tg_tensor *b) { return run_binary(&logical_or_op, a, b); }
tg_tensor *tg_logical_xor(tg_tensor *a, tg_tensor *b) { return run_binary(&logical_xor_op, a, b); }
