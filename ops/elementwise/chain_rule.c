/* The products and quotients of the chain rule. A dy of zero means that the result did not use an element, so
 * nothing may come of it, at any order: a masked NaN stays masked. */
#include <complex.h>
#include <math.h>

#include "ops/elementwise/arithmetic.h"
#include "ops/elementwise/elementwise.h"
#include "ops/registry.h"
#include "ops/unbroadcast.h"

static inline bool is_number(double complex z) { return !isnan(creal(z)) && !isnan(cimag(z)); }

BINARY_LOOP(complex_chain_mul, double complex, a == 0 || (b == 0 && is_number(a)) ? 0 : a * b)
BINARY_LOOP(complex_chain_mul_either, double complex, a == 0 || b == 0 ? 0 : a * b)
BINARY_LOOP(complex_chain_div, double complex, a == 0 ? 0 : a / b)

static const struct op chain_mul_either_op;

/* The product of two gradients, either of which stops the other with a zero. */
static tg_tensor *chain_mul_either(tg_tensor *a, tg_tensor *b)
{
    return run_binary(&chain_mul_either_op, a, b);
}

static void chain_mul_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    if (node->wanted[1]) dx[1] = sum_to_input(node, 1, chain_mul_either(dy, tgi_conjugate(node->inputs[0])));
    if (node->wanted[0])
        dx[0] = sum_to_input(node, 0, tgi_chain_mul_in_place(dy, tgi_conjugate(node->inputs[1])));
}

static void chain_mul_either_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    for (int i = 0; i < 2; i++)
        if (node->wanted[i])
            dx[i] = sum_to_input(node, i, chain_mul_either(dy, tgi_conjugate(node->inputs[1 - i])));
}

static void chain_div_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    tg_tensor *da = tgi_chain_div(dy, tgi_conjugate(node->inputs[1]));
    if (node->wanted[0]) dx[0] = sum_to_input(node, 0, da);
    if (node->wanted[1])
        dx[1] = tg_neg(sum_to_input(node, 1, chain_mul_either(da, tgi_conjugate(node->output))));
}

static tg_tensor *is_zero(tg_tensor *x) { return tg_equal(x, tg_scalar(0)); }

static tg_tensor *chain_mul_formula(const struct call *call)
{
    tg_tensor *dy = call->inputs[0], *factor = call->inputs[1];
    tg_tensor *stops_number = tg_logical_and(is_zero(factor), tg_equal(dy, dy));
    return except_where(tg_logical_or(is_zero(dy), stops_number), tg_mul(dy, factor));
}

static tg_tensor *chain_mul_either_formula(const struct call *call)
{
    tg_tensor *a = call->inputs[0], *b = call->inputs[1];
    return except_where(tg_logical_or(is_zero(a), is_zero(b)), tg_mul(a, b));
}

static tg_tensor *chain_div_formula(const struct call *call)
{
    return except_where(is_zero(call->inputs[0]), tg_div(call->inputs[0], call->inputs[1]));
}

static tg_tensor *chain_mul_beside_formula(const struct call *call)
{
    tg_tensor *factor = call->inputs[1], *x = call->inputs[2];
    tg_tensor *hides_nan = tg_logical_and(is_zero(factor), tg_is_nan(x));
    return tgi_chain_mul(call->inputs[0], tg_where(hides_nan, x, factor));
}

#define FACTORS INPUTS({"a", NUMERIC_DTYPES, INPUT_SAVED}, {"b", NUMERIC_DTYPES, INPUT_SAVED})

const struct op tgi_chain_mul_op = {
    "chain_mul", FACTORS,
    ELEMENTWISE(REAL_DTYPES | COMPLEX_DTYPES, 0, LOOP_CHAIN_MUL, CHEAP, NULL, complex_chain_mul),
    .gradient = chain_mul_gradient, .formula = chain_mul_formula};
static const struct op chain_mul_either_op = {
    "chain_mul_either", FACTORS,
    ELEMENTWISE(REAL_DTYPES | COMPLEX_DTYPES, 0, LOOP_CHAIN_MUL_EITHER, CHEAP, NULL, complex_chain_mul_either),
    .gradient = chain_mul_either_gradient, .formula = chain_mul_either_formula};
static const struct op chain_mul_beside_op = {
    "chain_mul_beside",
    INPUTS({"a", FLOAT_DTYPES, INPUT_SAVED}, {"b", FLOAT_DTYPES, INPUT_SAVED}, {"x", FLOAT_DTYPES, 0}),
    ELEMENTWISE(REAL_DTYPES, 0, LOOP_CHAIN_MUL_BESIDE, CHEAP), .gradient = chain_mul_gradient,
    .formula = chain_mul_beside_formula};
static const struct op chain_div_op = {
    "chain_div", INPUTS({"a", NUMERIC_DTYPES, 0}, {"b", NUMERIC_DTYPES, INPUT_SAVED}),
    ELEMENTWISE(REAL_DTYPES | COMPLEX_DTYPES, OP_SAVES_OUTPUT, LOOP_CHAIN_DIV, CHEAP, NULL, complex_chain_div),
    .gradient = chain_div_gradient, .formula = chain_div_formula};

const struct op *const tgi_chain_rule_ops[] = {&tgi_chain_mul_op, &chain_mul_either_op, &chain_mul_beside_op,
                                               &chain_div_op, NULL};

tg_tensor *tgi_chain_mul(tg_tensor *dy, tg_tensor *factor) { return run_binary(&tgi_chain_mul_op, dy, factor); }
tg_tensor *tgi_chain_div(tg_tensor *dy, tg_tensor *divisor) { return run_binary(&chain_div_op, dy, divisor); }

tg_tensor *tgi_chain_mul_in_place(tg_tensor *dy, tg_tensor *factor)
{
    return tgi_run_in_place(&tgi_chain_mul_op, (tg_tensor *[]){dy, factor}, 2, NULL);
}

tg_tensor *tgi_chain_mul_beside(tg_tensor *dy, tg_tensor *factor, tg_tensor *x, bool is_in_place)
{
    const struct op *op =
        dtype_in(value_at(x)->dtype, COMPLEX_DTYPES) ? &tgi_chain_mul_op : &chain_mul_beside_op;
    return (is_in_place ? tgi_run_in_place : tgi_run)(op, (tg_tensor *[]){dy, factor, x}, op->input_count,
                                                      NULL);
}
