/* Functions of single elements. Those of a few instructions are written out, to the same bits as their kernels
 * give, and the rest are calls. */
#include "ops/elementwise/elementwise.h"
#include "ops/registry.h"
#include "program/loops/builder.h"

static int is_number(struct builder *builder, int x) { return of_two(builder, DO_EQUAL, x, x); }

static int zero_where(struct builder *builder, int condition, int x)
{
    return either(builder, condition, tgi_number(builder, 0), x);
}

static int sign_of(struct builder *builder, int x)
{
    int zero = tgi_number(builder, 0);
    int if_not_positive = either(builder, of_two(builder, DO_LESS, x, zero), tgi_number(builder, -1), x);
    return either(builder, of_two(builder, DO_LESS, zero, x), tgi_number(builder, 1), if_not_positive);
}

/* ---- The chain rule ---- */

static bool is_ordinary(const struct builder *builder, int x)
{
    return isfinite(known_number(builder, x)) && known_number(builder, x) != 0;
}

static int expected_number(struct builder *builder, int x)
{
    struct expression *expected = &builder->nest->expressions[x];
    if (expected->opcode == DO_NEG) expected = &builder->nest->expressions[*expected->operands];
    if (isnan(known_number(builder, x))) expected->expects_number = true;
    return x;
}

int tgi_lower_chain_product(struct builder *builder, int dy, int factor)
{
    int product = of_two(builder, DO_MUL, dy, factor);
    if (is_ordinary(builder, dy) || is_ordinary(builder, factor)) return product;
    if (builder->expects_numbers) return expected_number(builder, product);
    int stops_number = of_two(builder, DO_AND, equals(builder, factor, 0), is_number(builder, dy));
    return zero_where(builder, of_two(builder, DO_OR, equals(builder, dy, 0), stops_number), product);
}

static int chain_product_beside(struct builder *builder, int dy, int factor, int x)
{
    if (is_ordinary(builder, factor) || x == factor || !isnan(known_number(builder, x)))
        return tgi_lower_chain_product(builder, dy, factor);
    if (builder->expects_numbers)
        expected_number(builder, x);
    else
        factor = either(builder, is_number(builder, x), factor,
                        either(builder, equals(builder, factor, 0), x, factor));
    return tgi_lower_chain_product(builder, dy, factor);
}

static int chain_product_of_either(struct builder *builder, int a, int b)
{
    int product = of_two(builder, DO_MUL, a, b);
    if (builder->expects_numbers) return expected_number(builder, product);
    int is_first_zero = equals(builder, a, 0);
    return zero_where(builder, of_two(builder, DO_OR, is_first_zero, equals(builder, b, 0)), product);
}

static int inverse_of(struct builder *builder, int x)
{
    return of_two(builder, DO_DIV, tgi_number(builder, 1), x);
}

/* One that is far from overflow and underflow, so that a product with it differs from the quotient by rounding.
 */
static int ordinary_inverse_of(struct builder *builder, int x)
{
    int inverse = inverse_of(builder, x), spread = of_one(builder, DO_ABS, of_two(builder, DO_ADD, x, inverse));
    of_one(builder, DO_EXPECT,
           of_two(builder, DO_LESS, spread,
                  tgi_number(builder, builder->nest->dtype == TG_FLOAT32 ? 0x1p120 : 0x1p1000)));
    return inverse;
}

static int chain_quotient(struct builder *builder, int dy, int divisor)
{
    if (is_awaited_gradient(builder, dy) && !builder->nest->expressions[divisor].is_gradient)
        return expected_number(builder, of_two(builder, DO_MUL, dy, ordinary_inverse_of(builder, divisor)));
    int quotient = of_two(builder, DO_DIV, dy, divisor);
    if (is_ordinary(builder, dy) || is_ordinary(builder, divisor)) return quotient;
    return builder->expects_numbers ? expected_number(builder, quotient)
                                    : zero_where(builder, equals(builder, dy, 0), quotient);
}

/* ---- Element-wise ops ---- */

static int square_of(struct builder *builder, int x) { return of_two(builder, DO_MUL, x, x); }

static int power_of(struct builder *builder, const struct op *op, int x, int exponent)
{
    double known = known_number(builder, exponent);
    if (fabs(known) == 0.5) {
        int root = of_one(builder, DO_ABS, of_one(builder, DO_SQRT, x));
        root = either(builder, equals(builder, x, -HUGE_VAL), tgi_number(builder, HUGE_VAL), root);
        return known < 0 ? inverse_of(builder, root) : root;
    }
    if (known == 3) return of_two(builder, DO_MUL, square_of(builder, x), x);
    if (fabs(known) != 1 && fabs(known) != 2)
        return tgi_add_call(builder, DO_CALL, (struct callee){op}, x, exponent);
    int base = known < 0 ? inverse_of(builder, x) : x;
    return fabs(known) == 2 ? square_of(builder, base) : base;
}

static int against_infinity(struct builder *builder, enum opcode relation, int x)
{
    int size = of_one(builder, DO_ABS, x);
    return of_two(builder, relation, size, tgi_number(builder, HUGE_VAL));
}

int tgi_lower_function(struct builder *builder, const struct op *op, const int *in)
{
    int a = in[0], b = in[1];
    switch (((const struct elementwise *)op->family)->real) {
    case LOOP_ADD: return of_two(builder, DO_ADD, a, b);
    case LOOP_SUB: return of_two(builder, DO_SUB, a, b);
    case LOOP_MUL: return of_two(builder, DO_MUL, a, b);
    case LOOP_DIV: return of_two(builder, DO_DIV, a, b);
    case LOOP_MAXIMUM: return of_two(builder, DO_MAX, a, b);
    case LOOP_MINIMUM: return of_two(builder, DO_MIN, a, b);
    case LOOP_NEG: return of_one(builder, DO_NEG, a);
    case LOOP_SIGN: return sign_of(builder, a);
    case LOOP_RECIPROCAL: return inverse_of(builder, a);
    case LOOP_RSQRT: return inverse_of(builder, of_one(builder, DO_SQRT, a));
    case LOOP_POW: return power_of(builder, op, a, b);
    case LOOP_SQUARED_DIFFERENCE: return square_of(builder, of_two(builder, DO_SUB, a, b));
    case LOOP_DIV_NO_NAN:
        a = of_two(builder, DO_DIV, a, b);
        return zero_where(builder, equals(builder, b, 0), a);
    case LOOP_CHAIN_MUL: return tgi_lower_chain_product(builder, a, b);
    case LOOP_CHAIN_MUL_BESIDE: return chain_product_beside(builder, a, b, in[2]);
    case LOOP_CHAIN_MUL_EITHER: return chain_product_of_either(builder, a, b);
    case LOOP_CHAIN_DIV: return chain_quotient(builder, a, b);
    case LOOP_IS_NAN: return of_one(builder, DO_NOT, is_number(builder, a));
    case LOOP_IS_INF: return against_infinity(builder, DO_EQUAL, a);
    case LOOP_IS_FINITE: return against_infinity(builder, DO_LESS, a);
    case LOOP_EQUAL: return of_two(builder, DO_EQUAL, a, b);
    case LOOP_NOT_EQUAL: return of_one(builder, DO_NOT, of_two(builder, DO_EQUAL, a, b));
    case LOOP_LESS: return of_two(builder, DO_LESS, a, b);
    case LOOP_LESS_EQUAL: return of_two(builder, DO_LESS_EQUAL, a, b);
    case LOOP_GREATER: return of_two(builder, DO_LESS, b, a);
    case LOOP_GREATER_EQUAL: return of_two(builder, DO_LESS_EQUAL, b, a);
    case LOOP_WHERE: return either(builder, a, b, in[2]);
    case LOOP_FLOOR:
        if (builder->kind != QUICK_NEST) break;
        return of_one(builder, DO_FLOOR, a);
    case LOOP_COS:
        if (builder->kind != QUICK_NEST) break;
        return tgi_add_call(builder, DO_SLOPE, (struct callee){tgi_builtin_op("sin")}, a, b);
    default: break;
    }
    return tgi_add_call(builder, DO_CALL, (struct callee){op}, a, b);
}

/* ---- Activations ---- */

static int call_activation(struct builder *builder, enum opcode opcode, const struct activation_use *use, int x)
{
    struct callee callee = {&use->activation->op};
    memcpy(callee.parameters, use->parameters, sizeof callee.parameters);
    return tgi_add_call(builder, opcode, callee, x, NO_OPERAND);
}

static int line_at(struct builder *builder, const struct activation_use *use, int x)
{
    double offset = use->parameters[1];
    if (use->parameters[0] == 0) return call_activation(builder, DO_CALL, use, x);
    int factor = tgi_number(builder, use->parameters[0]);
    if (offset == 0 && signbit(offset)) return of_two(builder, DO_MUL, x, factor);
    int term = tgi_number(builder, offset);
    return use->parameters[0] == 1 ? of_two(builder, DO_ADD, x, term)
                                   : tgi_operate(builder, DO_FMA, x, factor, term);
}

int tgi_lower_activation(struct builder *builder, const struct activation_use *use, int x)
{
    switch (use->activation->index) {
    case identity_index: return x;
    case linear_index: return line_at(builder, use, x);
    case square_index: return square_of(builder, x);
    case sqrt_index: return of_one(builder, DO_SQRT, x);
    case abs_index: return of_one(builder, DO_ABS, x);
    case relu_index: return of_two(builder, DO_MAX, tgi_number(builder, 0), x);
    case clip_index:
        x = of_two(builder, DO_MAX, tgi_number(builder, use->parameters[0]), x);
        return of_two(builder, DO_MIN, tgi_number(builder, use->parameters[1]), x);
    default: return call_activation(builder, DO_CALL, use, x);
    }
}

static int relu_slope(struct builder *builder, int x)
{
    int zero = tgi_number(builder, 0), one = tgi_number(builder, 1);
    int if_not_positive = either(builder, is_number(builder, x), zero, x);
    return either(builder, of_two(builder, DO_LESS, zero, x), one, if_not_positive);
}

int tgi_lower_slope(struct builder *builder, const struct activation_use *use, int x)
{
    switch (use->activation->index) {
    case identity_index: return tgi_number(builder, 1);
    case linear_index: return tgi_number(builder, use->parameters[0]);
    case square_index: return of_two(builder, DO_ADD, x, x);
    case sqrt_index:
        x = of_one(builder, DO_ABS, of_one(builder, DO_SQRT, x));
        return of_two(builder, DO_DIV, tgi_number(builder, 0.5), x);
    case abs_index: return sign_of(builder, x);
    case relu_index: return relu_slope(builder, x);
    case softplus_index:
        return tgi_add_call(builder, DO_CALL, (struct callee){tgi_builtin_op("sigmoid")}, x, NO_OPERAND);
    default: return call_activation(builder, DO_SLOPE, use, x);
    }
}
