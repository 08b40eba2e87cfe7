/* Ops that give or take bools. */
#include <complex.h>

#include "ops/elementwise/arithmetic.h"
#include "ops/elementwise/elementwise.h"
#include "ops/registry.h"
#include "ops/unbroadcast.h"

#define TEST(name, summary, dtypes, loop)                                         \
    static const struct op name##_op = {#name, summary, INPUTS({"x", dtypes, 0}), \
                                        ELEMENTWISE(dtypes, 0, loop, CHEAP, .result = GIVES_BOOL)}

#define RELATION(name, summary, dtypes, ...)                                                        \
    static const struct op name##_op = {#name, summary, INPUTS({"a", dtypes, 0}, {"b", dtypes, 0}), \
                                        ELEMENTWISE(dtypes, 0, __VA_ARGS__, .result = GIVES_BOOL)}

BINARY_LOOP(whole_equal, int64_t, a == b)
BINARY_LOOP(whole_not_equal, int64_t, a != b)
BINARY_LOOP(whole_less, int64_t, a < b)
BINARY_LOOP(whole_less_equal, int64_t, a <= b)
BINARY_LOOP(whole_greater, int64_t, a > b)
BINARY_LOOP(whole_greater_equal, int64_t, a >= b)
BINARY_LOOP(complex_equal, double complex, a == b)
BINARY_LOOP(complex_not_equal, double complex, a != b)

TEST(is_nan, "whether x is NaN", FLOAT_DTYPES, LOOP_IS_NAN);
TEST(is_inf, "whether x is infinite", FLOAT_DTYPES, LOOP_IS_INF);
TEST(is_finite, "whether x is neither", FLOAT_DTYPES, LOOP_IS_FINITE);
TEST(logical_not, "not x", BOOL_DTYPE, LOOP_NOT);

RELATION(equal, "a == b", NUMERIC_DTYPES, LOOP_EQUAL, CHEAP, whole_equal, complex_equal);
RELATION(not_equal, "a != b", NUMERIC_DTYPES, LOOP_NOT_EQUAL, CHEAP, whole_not_equal, complex_not_equal);
RELATION(less, "a < b", ORDERED_DTYPES, LOOP_LESS, CHEAP, whole_less);
RELATION(less_equal, "a <= b", ORDERED_DTYPES, LOOP_LESS_EQUAL, CHEAP, whole_less_equal);
RELATION(greater, "a > b", ORDERED_DTYPES, LOOP_GREATER, CHEAP, whole_greater);
RELATION(greater_equal, "a >= b", ORDERED_DTYPES, LOOP_GREATER_EQUAL, CHEAP, whole_greater_equal);
RELATION(logical_and, "a and b", BOOL_DTYPE, LOOP_MUL, CHEAP);
RELATION(logical_or, "a or b", BOOL_DTYPE, LOOP_MAXIMUM, CHEAP);
RELATION(logical_xor, "a or b, but not both", BOOL_DTYPE, LOOP_NOT_EQUAL, CHEAP);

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
