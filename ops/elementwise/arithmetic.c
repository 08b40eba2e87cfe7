#include "ops/elementwise/arithmetic.h"

#include <complex.h>
#include <math.h>

#include "ops/elements/convert.h"
#include "ops/elementwise/elementwise.h"
#include "ops/registry.h"
#include "ops/unbroadcast.h"

enum {
    REAL_OR_WHOLE = REAL_DTYPES | WHOLE_DTYPES,
    REAL_OR_COMPLEX = REAL_DTYPES | COMPLEX_DTYPES,
};

#define OPERANDS(dtypes, flags) INPUTS({"a", dtypes, flags}, {"b", dtypes, flags})

/* ---- Integers, which wrap as unsigned ones do, and complex numbers ---- */

UNARY_LOOP(whole_neg, uint64_t, 0 - x)
UNARY_LOOP(whole_sign, int64_t, (x > 0) - (x < 0))
BINARY_LOOP(whole_add, uint64_t, a + b)
BINARY_LOOP(whole_sub, uint64_t, a - b)
BINARY_LOOP(whole_mul, uint64_t, (a * b))
BINARY_LOOP(whole_squared_difference, uint64_t, (a - b) * (a - b))
BINARY_LOOP(whole_pow, int64_t, whole_power(a, b))
BINARY_LOOP(whole_maximum, int64_t, max64(a, b))
BINARY_LOOP(whole_minimum, int64_t, min64(a, b))
BINARY_LOOP(whole_quotient, int64_t, whole_floor_div(a, b))
BINARY_LOOP(whole_remainder, int64_t, whole_mod(a, b))
BINARY_LOOP(int32_add, uint32_t, a + b)
BINARY_LOOP(int32_sub, uint32_t, a - b)
BINARY_LOOP(int32_mul, uint32_t, (a * b))
BINARY_LOOP(int32_maximum, int32_t, a > b ? a : b)
BINARY_LOOP(int32_minimum, int32_t, a < b ? a : b)

/* C's own operators follow Annex G at infinities, NaNs and zeros, and scale to avoid overflow. */
UNARY_LOOP(complex_neg, double complex, -x)
BINARY_LOOP(complex_add, double complex, a + b)
BINARY_LOOP(complex_sub, double complex, a - b)
BINARY_LOOP(complex_div, double complex, a / b)

/* What the vector loops leave is multiplied here, since beside them GCC would contract it against its flags. */
static void complex_mul(const void *const *in, void *out, int64_t count)
{
    const double complex *a = in[0], *b = in[1];
    for (int64_t i = 0; (i = elementwise_loops(TG_FLOAT64)->complex_mul(in, out, i, count)) < count; i++)
        ((double complex *)out)[i] = a[i] * b[i];
}

static void complex64_mul(const void *const *in, void *out, int64_t count)
{
    const float complex *a = in[0], *b = in[1];
    for (int64_t i = 0; (i = elementwise_loops(TG_FLOAT32)->complex_mul(in, out, i, count)) < count; i++)
        ((float complex *)out)[i] = (float complex)((double complex)a[i] * (double complex)b[i]);
}

static tg_status check_divisors(const struct call *call)
{
    const struct value *b = call->in[1];
    for (int64_t i = 0; call->out->size > 0 && dtype_in(b->dtype, WHOLE_DTYPES) && i < b->size; i++)
        if (whole_at(b->data, i, b->dtype) == 0)
            return tg_fail(TG_ERROR_ARGUMENT, "%s: integer division by zero at element %lld of 'b'", call->who,
                           (long long)i);
    return TG_OK;
}

/* ---- Gradient rules ---- */

static void neg_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    (void)node;
    *dx = tg_neg(dy);
}

static void add_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    if (node->wanted[0]) dx[0] = sum_to_input(node, 0, dy);
    if (node->wanted[1]) dx[1] = sum_to_input(node, 1, dy);
}

static void sub_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    if (node->wanted[0]) dx[0] = sum_to_input(node, 0, dy);
    if (node->wanted[1]) dx[1] = tg_neg(sum_to_input(node, 1, dy));
}

static void mul_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    for (int i = 0; i < 2; i++) {
        if (!node->wanted[i]) continue;
        bool is_last_use = i == 1 || !node->wanted[1];
        dx[i] = sum_to_input(
            node, i,
            tgi_chain_mul_beside(dy, tgi_conjugate(node->inputs[1 - i]), node->inputs[i], is_last_use));
    }
}

/* db = -da y, which unlike -dy a / (b b) does not overflow on the way. */
static void finish_division_gradient(const struct node *node, tg_tensor *da, tg_tensor **dx)
{
    if (node->wanted[0]) dx[0] = sum_to_input(node, 0, da);
    if (node->wanted[1]) dx[1] = tg_neg(sum_to_input(node, 1, tgi_chain_mul(da, tgi_conjugate(node->output))));
}

static void div_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    finish_division_gradient(node, tgi_chain_div(dy, tgi_conjugate(node->inputs[1])), dx);
}

static void div_no_nan_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    tg_tensor *b = node->inputs[1];
    finish_division_gradient(node, tgi_chain_div(except_where(tg_equal(b, tg_scalar(0)), dy), b), dx);
}

static void mod_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    if (node->wanted[0]) dx[0] = sum_to_input(node, 0, dy);
    if (node->wanted[1])
        dx[1] =
            tg_neg(sum_to_input(node, 1, tgi_chain_mul(dy, tg_floor_div(node->inputs[0], node->inputs[1]))));
}

static void pow_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    tg_tensor *a = node->inputs[0], *b = node->inputs[1];
    if (node->wanted[0])
        dx[0] = sum_to_input(node, 0, tgi_chain_mul(dy, tgi_chain_mul(b, tg_pow(a, tg_shift(b, -1)))));
    if (!node->wanted[1]) return;
    /* Where ln a does not exist the gradient is 0. Putting 1 for a keeps NaN out of higher orders too. */
    tg_tensor *zero = tg_scalar(0);
    tg_tensor *is_flat =
        tg_logical_or(tg_less(a, zero), tg_logical_and(tg_equal(a, zero), tg_greater_equal(b, zero)));
    tg_tensor *base = tg_where(is_flat, tg_scalar(1), a);
    dx[1] = sum_to_input(node, 1, tgi_chain_mul(dy, tgi_chain_mul(tg_pow(base, b), tg_log(base))));
}

/* A NaN wins too, so its gradient must not be a zero that stops it. */
static void share_between(const struct node *node, tg_tensor *b_wins, tg_tensor *dy, tg_tensor **dx)
{
    tg_tensor *is_b = tg_logical_or(b_wins, tg_is_nan(node->inputs[1]));
    if (node->wanted[0]) dx[0] = sum_to_input(node, 0, except_where(is_b, dy));
    if (node->wanted[1]) dx[1] = sum_to_input(node, 1, only_where(is_b, dy));
}

static void maximum_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    share_between(node, tg_less(node->inputs[0], node->inputs[1]), dy, dx);
}

static void minimum_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    share_between(node, tg_greater(node->inputs[0], node->inputs[1]), dy, dx);
}

static void squared_difference_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    sub_gradient(node, tg_scale(tgi_chain_mul(dy, tg_sub(node->inputs[0], node->inputs[1])), 2), dx);
}

static void atan2_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    tg_tensor *a = node->inputs[0], *b = node->inputs[1], *radius = tgi_hypot(a, b);
    tg_tensor *turn = tgi_chain_div(dy, radius);
    if (node->wanted[0]) dx[0] = sum_to_input(node, 0, tgi_chain_mul(turn, tgi_chain_div(b, radius)));
    if (node->wanted[1]) dx[1] = tg_neg(sum_to_input(node, 1, tgi_chain_mul(turn, tgi_chain_div(a, radius))));
}

/* Equal infinities share the gradient, as any other tie does. */
static void logaddexp_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    tg_tensor *a = node->inputs[0], *b = node->inputs[1];
    tg_tensor *lead = except_where(tg_logical_and(tg_equal(a, b), tg_is_inf(a)), tg_sub(a, b));
    if (node->wanted[0]) dx[0] = sum_to_input(node, 0, tgi_chain_mul(dy, tg_sigmoid(lead)));
    if (node->wanted[1]) dx[1] = sum_to_input(node, 1, tgi_chain_mul(dy, tg_sigmoid(tg_neg(lead))));
}

static tg_tensor *logaddexp_formula(const struct call *call)
{
    tg_tensor *a = call->inputs[0], *b = call->inputs[1];
    tg_tensor *gap = tg_abs(except_where(tg_equal(a, b), tg_sub(a, b)));
    return tg_add(tg_maximum(a, b), tg_softplus(tg_neg(gap)));
}

static tg_tensor *hypot_formula(const struct call *call)
{
    tg_tensor *a = tg_abs(call->inputs[0]), *b = tg_abs(call->inputs[1]), *larger = tg_maximum(a, b);
    tg_tensor *ratio = tg_where(tg_equal(a, b), tg_scalar(1), tg_div(tg_minimum(a, b), larger));
    return tg_mul(larger, tg_sqrt(tg_shift(tg_square(ratio), 1)));
}

static void hypot_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    for (int i = 0; i < 2; i++)
        if (node->wanted[i])
            dx[i] = sum_to_input(node, i, tgi_chain_mul(dy, tgi_chain_div(node->inputs[i], node->output)));
}

/* ---- The ops ---- */

static const struct op neg_op = {"neg", "-x", INPUTS({"x", NUMERIC_DTYPES & ~BOOL_DTYPE, 0}),
                                 ELEMENTWISE(NUMERIC_BUT_HALVES, 0, LOOP_NEG, CHEAP, whole_neg, complex_neg),
                                 .gradient = neg_gradient};
static const struct op sign_op = {"sign", "-1, 0 or 1", INPUTS({"x", FLOAT_DTYPES | INTEGER_DTYPES, 0}),
                                  ELEMENTWISE(REAL_OR_WHOLE, 0, LOOP_SIGN, CHEAP, whole_sign),
                                  .gradient = tgi_zero_gradient};
static const struct op add_op = {
    "add", "a + b", OPERANDS(NUMERIC_DTYPES, 0),
    ELEMENTWISE(NUMERIC_BUT_HALVES, 0, LOOP_ADD, CHEAP, whole_add, complex_add, .int32 = int32_add),
    .gradient = add_gradient};
static const struct op sub_op = {
    "sub", "a - b", OPERANDS(NUMERIC_DTYPES, 0),
    ELEMENTWISE(NUMERIC_BUT_HALVES, 0, LOOP_SUB, CHEAP, whole_sub, complex_sub, .int32 = int32_sub),
    .gradient = sub_gradient};
static const struct op mul_op = {"mul", "a b", OPERANDS(NUMERIC_DTYPES, INPUT_SAVED),
                                 ELEMENTWISE(NUMERIC_BUT_HALVES, 0, LOOP_MUL, CHEAP, whole_mul, complex_mul,
                                             .int32 = int32_mul, .complex64 = complex64_mul),
                                 .gradient = mul_gradient};
static const struct op div_op = {
    "div", "a / b; integers give float32", INPUTS({"a", NUMERIC_DTYPES, 0}, {"b", NUMERIC_DTYPES, INPUT_SAVED}),
    ELEMENTWISE(REAL_OR_COMPLEX, OP_SAVES_OUTPUT, LOOP_DIV, CHEAP, NULL, complex_div),
    .gradient = div_gradient};
static const struct op div_no_nan_op = {"div_no_nan", "a / b, but 0 where b is 0",
                                        INPUTS({"a", ORDERED_DTYPES, 0}, {"b", ORDERED_DTYPES, INPUT_SAVED}),
                                        ELEMENTWISE(REAL_DTYPES, OP_SAVES_OUTPUT, LOOP_DIV_NO_NAN, CHEAP),
                                        .gradient = div_no_nan_gradient};
static const struct op floor_div_op = {"floor_div",
                                       "a / b, rounded down; an integer b of 0 is an error",
                                       OPERANDS(ORDERED_DTYPES, 0),
                                       .check = check_divisors,
                                       ELEMENTWISE(REAL_OR_WHOLE, 0, LOOP_FLOOR_DIV, COSTLY, whole_quotient),
                                       .gradient = tgi_zero_gradient};
static const struct op mod_op = {"mod",
                                 "the remainder of floor_div, with the sign of b",
                                 OPERANDS(ORDERED_DTYPES, INPUT_SAVED),
                                 .check = check_divisors,
                                 ELEMENTWISE(REAL_OR_WHOLE, 0, LOOP_MOD, COSTLY, whole_remainder),
                                 .gradient = mod_gradient};
static const struct op pow_op = {
    "pow", "a to the power b; b's gradient is 0 for a < 0; a negative integer power truncates",
    OPERANDS(ORDERED_DTYPES, INPUT_SAVED), ELEMENTWISE(REAL_OR_WHOLE, 0, LOOP_POW, 2 * COSTLY, whole_pow),
    .gradient = pow_gradient};
static const struct op maximum_op = {
    "maximum", "the larger; a tie sends the gradient to a", OPERANDS(ORDERED_DTYPES, INPUT_SAVED),
    ELEMENTWISE(REAL_OR_WHOLE, 0, LOOP_MAXIMUM, CHEAP, whole_maximum, .int32 = int32_maximum),
    .gradient = maximum_gradient};
static const struct op minimum_op = {
    "minimum", "the smaller; a tie sends the gradient to a", OPERANDS(ORDERED_DTYPES, INPUT_SAVED),
    ELEMENTWISE(REAL_OR_WHOLE, 0, LOOP_MINIMUM, CHEAP, whole_minimum, .int32 = int32_minimum),
    .gradient = minimum_gradient};
static const struct op squared_difference_op = {
    "squared_difference", "(a - b)^2", OPERANDS(ORDERED_DTYPES, INPUT_SAVED),
    ELEMENTWISE(REAL_OR_WHOLE, 0, LOOP_SQUARED_DIFFERENCE, CHEAP, whole_squared_difference),
    .gradient = squared_difference_gradient};
static const struct op atan2_op = {"atan2", "the angle of the point (b, a); integers give float32",
                                   OPERANDS(ORDERED_DTYPES, INPUT_SAVED),
                                   ELEMENTWISE(REAL_DTYPES, 0, LOOP_ATAN2, COSTLY), .gradient = atan2_gradient};
static const struct op logaddexp_op = {"logaddexp",
                                       "ln(e^a + e^b), without overflow",
                                       OPERANDS(FLOAT_DTYPES, INPUT_SAVED),
                                       ELEMENTWISE(REAL_DTYPES, 0, LOOP_LOGADDEXP, COSTLY),
                                       .gradient = logaddexp_gradient,
                                       .formula = logaddexp_formula};
static const struct op hypot_op = {"hypot", OPERANDS(FLOAT_DTYPES, INPUT_SAVED),
                                   ELEMENTWISE(REAL_DTYPES, OP_SAVES_OUTPUT, LOOP_HYPOT, COSTLY),
                                   .gradient = hypot_gradient, .formula = hypot_formula};

static tg_status check_alike(const struct call *call)
{
    for (int i = 1; i < call->count; i++) {
        if (tgi_check_tensor_dtype(call->in[i]->dtype, TG_DTYPE_BIT(call->in[0]->dtype), call->who, "xs"))
            return TG_ERROR_DTYPE;
        if (!same_shape(&call->in[0]->shape, &call->in[i]->shape))
            return tgi_fail_shapes(call, "the shapes must be equal", 0, i);
    }
    return TG_OK;
}

static tg_status add_n_shape(struct call *call) { return check_alike(call); }

static tg_tensor *add_n_adapt(struct call *call) { return check_alike(call) ? NULL : tgi_promote(call); }

static tg_tensor *add_n_compose(const struct call *call)
{
    tg_tensor *sum = tg_clone(call->inputs[0]);
    for (int i = 1; i < call->count; i++) sum = tgi_add_in_place(sum, call->inputs[i]);
    return sum;
}

static const struct op add_n_op = {"add_n",
                                   "the sum of tensors of one shape and dtype",
                                   INPUTS({"xs", NUMERIC_DTYPES, INPUT_REPEATS}),
                                   .native_dtypes = NUMERIC_BUT_HALVES,
                                   .adapt = add_n_adapt,
                                   .shape = add_n_shape,
                                   .compose = add_n_compose};

const struct op *const tgi_arithmetic_ops[] = {&neg_op,
                                               &sign_op,
                                               &add_op,
                                               &sub_op,
                                               &mul_op,
                                               &div_op,
                                               &div_no_nan_op,
                                               &floor_div_op,
                                               &mod_op,
                                               &pow_op,
                                               &maximum_op,
                                               &minimum_op,
                                               &squared_difference_op,
                                               &atan2_op,
                                               &logaddexp_op,
                                               &add_n_op,
                                               &hypot_op,
                                               NULL};

tg_tensor *tg_neg(tg_tensor *x) { return run_unary(&neg_op, x); }
tg_tensor *tg_sign(tg_tensor *x) { return run_unary(&sign_op, x); }
tg_tensor *tg_add(tg_tensor *a, tg_tensor *b) { return run_binary(&add_op, a, b); }
tg_tensor *tg_sub(tg_tensor *a, tg_tensor *b) { return run_binary(&sub_op, a, b); }
tg_tensor *tg_mul(tg_tensor *a, tg_tensor *b) { return run_binary(&mul_op, a, b); }
tg_tensor *tg_div(tg_tensor *a, tg_tensor *b) { return run_binary(&div_op, a, b); }
tg_tensor *tg_div_no_nan(tg_tensor *a, tg_tensor *b) { return run_binary(&div_no_nan_op, a, b); }
tg_tensor *tg_floor_div(tg_tensor *a, tg_tensor *b) { return run_binary(&floor_div_op, a, b); }
tg_tensor *tg_mod(tg_tensor *a, tg_tensor *b) { return run_binary(&mod_op, a, b); }
tg_tensor *tg_pow(tg_tensor *a, tg_tensor *b) { return run_binary(&pow_op, a, b); }
tg_tensor *tg_maximum(tg_tensor *a, tg_tensor *b) { return run_binary(&maximum_op, a, b); }
tg_tensor *tg_minimum(tg_tensor *a, tg_tensor *b) { return run_binary(&minimum_op, a, b); }
tg_tensor *tg_squared_difference(tg_tensor *a, tg_tensor *b)
{
    return run_binary(&squared_difference_op, a, b);
}
tg_tensor *tg_atan2(tg_tensor *a, tg_tensor *b) { return run_binary(&atan2_op, a, b); }
tg_tensor *tg_logaddexp(tg_tensor *a, tg_tensor *b) { return run_binary(&logaddexp_op, a, b); }
tg_tensor *tg_add_n(tg_tensor *const *xs, int count) { return tgi_run_on_list(&add_n_op, xs, count, NULL); }
tg_tensor *tgi_hypot(tg_tensor *a, tg_tensor *b) { return run_binary(&hypot_op, a, b); }

tg_tensor *tgi_add_in_place(tg_tensor *a, tg_tensor *b)
{
    return tgi_run_in_place(&add_op, (tg_tensor *[]){a, b}, 2, NULL);
}

NEVER_INLINE static tg_tensor *with_scalar(const struct op *op, tg_tensor *x, double number, const char *who)
{
    const struct value *value = value_of(x, who, "x");
    if (!value || tgi_check_tensor_dtype(value->dtype, NUMERIC_DTYPES, who, "x")) return NULL;
    tg_tensor *scalar = tg_scalar(number), *result = run_binary(op, x, scalar);
    tg_dispose(scalar);
    return result;
}

/* Floats take tg_linear, which needs no tensor for the number and does not round it to 16 bits. But it
 * refuses NaN, and takes 0 times infinity for 0. Adding -0 keeps the sign of a zero. */
ALWAYS_INLINE tg_tensor *with_number(const struct op *op, tg_tensor *x, double number, const char *who)
{
    const struct slot *slot = live_slot(x);
    if (RARELY(!slot || !dtype_in(slot->value.dtype, FLOAT_DTYPES) || !islessgreater(number, 0)))
        return with_scalar(op, x, number, who);
    return op == &mul_op ? tg_linear(x, number, -0.0) : tg_linear(x, 1, number);
}

tg_tensor *tg_scale(tg_tensor *x, double factor) { return with_number(&mul_op, x, factor, __func__); }
tg_tensor *tg_shift(tg_tensor *x, double term) { return with_number(&add_op, x, term, __func__); }
