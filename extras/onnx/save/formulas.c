/* Element-wise ops, activations and their slopes, as formulas in ONNX's operators. Where ONNX has an operator
 * of the same name and a row does without it, ONNX Runtime's loses a NaN, a limit or the digits of a small
 * result. */
#include "extras/onnx/save/writer.h"

/* The inputs from `first` on are cast to the dtype. Images stay as they are held. */
static struct symbol apply(struct writer *writer, const char *text, int first, tg_dtype dtype, tg_dtype gives)
{
    const tg_program_entry *entry = writer->entry;
    struct formula formula = {text, dtype};
    int rank = entry->shape.count;
    bool is_image = false;
    for (int i = 0; i < COUNT(formula.ids); i++)
        is_image |= input_of(writer, i).is_channels_first && input_of(writer, i).shape.count == rank;
    for (int i = 0; i < COUNT(formula.ids); i++) {
        struct symbol x = i < first ? input_of(writer, i) : tgi_onnx_cast(writer, input_of(writer, i), dtype);
        formula.ids[i] =
            is_image ? tgi_onnx_id(writer, tgi_onnx_channels_first(writer, x, rank)) : plain_id(writer, x);
    }
    formula.settings[0] = float_setting("alpha", number_of(writer, "alpha"));
    return result(writer, tgi_onnx_evaluate(writer, &formula), gives, is_image);
}

static struct symbol number(struct writer *writer, const char *formula)
{
    tg_dtype dtype = arithmetic_dtype(writer->entry->dtype);
    return apply(writer, formula, 0, dtype, dtype);
}

static struct symbol test(struct writer *writer, const char *formula)
{
    return apply(writer, formula, 0, arithmetic_dtype(input_of(writer, 0).dtype), TG_BOOL);
}

static struct symbol logic(struct writer *writer, const char *formula)
{
    return apply(writer, formula, 0, TG_BOOL, TG_BOOL);
}

static struct symbol choice(struct writer *writer, const char *formula)
{
    tg_dtype dtype = arithmetic_dtype(writer->entry->dtype);
    return apply(writer, formula, 1, dtype, dtype);
}

/* An alpha of 0 gives 0 at an infinite x too. */
static struct symbol sloped(struct writer *writer, const char *formula)
{
    char flat[32];
    tgi_format(flat, sizeof flat, "flat_%s(a)", writer->entry->op);
    return number(writer, number_of(writer, "alpha") == 0 ? flat : formula);
}

static struct symbol slope(struct writer *writer, const char *times_dy)
{
    char name[32], formula[64];
    tgi_format(name, sizeof name, "%s'", attr_of(writer, "activation").as.text);
    if (!find_translation(tgi_onnx_formulas, name, arithmetic_dtype(writer->entry->dtype)))
        return tgi_onnx_cannot_be(writer, "saved for that activation");
    tgi_format(formula, sizeof formula, "%s(%s(a), b)", input_of(writer, 1).id ? times_dy : "identity", name);
    return number(writer, formula);
}

/* By squaring, so that it wraps. Pow goes by way of a double. */
static struct symbol whole_power(struct writer *writer, const char *truncated)
{
    struct symbol base = number(writer, "a");
    int exponent = number(writer, "b").id, square = base.id, rest = exponent;
    int power = EVALUATE(writer, "1", base.dtype);
    for (size_t bit = 1; bit < 8 * tg_dtype_size(base.dtype); bit++) {
        if (bit > 1) square = EVALUATE(writer, "Mul(a, a)", base.dtype, {square});
        if (bit > 1) rest = EVALUATE(writer, "Div(a, 2)", base.dtype, {rest});
        power = EVALUATE(writer, "Where(Equal(Mod(c, 2), 0), a, Mul(a, b))", base.dtype, {power, square, rest});
    }
    base.id = EVALUATE(writer, truncated, base.dtype, {base.id, exponent, power});
    return base;
}

/* Cast is undefined for a float that the integers lack. */
static struct symbol cast(struct writer *writer, UNUSED const char *text)
{
    struct symbol x = input_of(writer, 0);
    tg_dtype to = writer->entry->dtype, whole = arithmetic_dtype(to);
    if (!is_float(x.dtype) || is_float(to) || to == TG_BOOL) return x;
    x = numbers_of(writer, 0);
    int id = tgi_onnx_id(writer, x), limits[2], passes[2];
    for (int is_high = 0; is_high < 2; is_high++) {
        tg_tensor *limit = tg_cast(tg_cast(tg_scalar(is_high ? HUGE_VAL : -HUGE_VAL), to), whole);
        limits[is_high] = constant_id(writer, limit);
        passes[is_high] = EMIT(writer, is_high ? "GreaterOrEqual" : "LessOrEqual",
                               {id, constant_id(writer, tg_cast(limit, x.dtype))});
    }
    x.id = EVALUATE(writer, "Where(Or(Or(b, c), IsNaN(a)), 0, a)", x.dtype, {id, passes[0], passes[1]});
    x.constant = NULL;
    x = tgi_onnx_cast(writer, x, whole);
    for (int i = 0; i < 2; i++) x.id = EMIT(writer, "Where", {passes[i], limits[i], x.id});
    return x;
}

const struct translation tgi_onnx_formulas[] = {
    /* ---- Operators that ONNX Runtime lacks in a dtype, or gets wrong there ---- */

    {"Cos", NULL, "Sub(1, Mul(2, square(Sin(Mul(a, 0.5)))))", DOUBLES},
    {"Tan", NULL, "Div(Sin(a), Cos(a))", DOUBLES},
    {"Cosh", NULL, "Add(half_exp(a), half_exp(Neg(a)))", DOUBLES},
    {"Sinh", NULL, "Mul(Tanh(a), Cosh(a))", DOUBLES},
    {"Softplus", NULL, "Add(Relu(a), log1p(Exp(Neg(Abs(a)))))", DOUBLES},
    {"LeakyRelu", NULL, "Where(Greater(a, 0), a, Mul(a, alpha))", DOUBLES},
    {"Relu", NULL, "Max(a, 0)", DOUBLES | WHOLES},
    {"Clip", NULL, "Min(Max(a, b), c)", WHOLES},
    {"Max", NULL, "Where(Less(a, b), b, a)", WHOLES},
    {"Min", NULL, "Where(Less(b, a), b, a)", WHOLES},
    {"Sign", NULL, "Where(Less(a, 0), -1, flag(Greater(a, 0)))", WHOLES},
    {"IsNaN", NULL, "Less(a, a)", WHOLES},

    /* These stand in where an operand is nearly neutral. */
    {"exact_Add", NULL, "Sum(a, b)"},
    {"exact_Sub", NULL, "Sum(a, Neg(b))"},
    {"exact_Mul", NULL, "Mul(Neg(a), Neg(b))"},
    {"exact_Div", NULL, "Div(Neg(a), Neg(b))"},

    /* ---- Parts of other formulas ---- */

    {"flag", NULL, "Where(a, 1, 0)"},
    {"or_nan", NULL, "Where(IsNaN(a), a, b)"},
    {"finite_or", NULL, "Where(is_finite(a), a, b)"},
    {"by_kind", NULL, "Where(Equal(a, 1), b, Where(Equal(a, 0), -inf, nan))"},
    {"half_exp", NULL, "square_halved(Exp(Mul(a, 0.5)))"},
    {"square_halved", NULL, "Mul(a, Mul(a, 0.5))"},
    {"times_dy", NULL, "Where(Or(Equal(b, 0), And(Equal(a, 0), Equal(b, b))), 0, Mul(a, b))"},

    /* Past 1000, a smooth activation has reached its asymptotes. Limiting x to it keeps products finite. */
    {"near", NULL, "Clip(a, -1000, 1000)"},
    {"gated", NULL, "Mul(Max(a, -1000), b)"},
    {"gelu_gate", NULL, "Mul(a, Add(1.5957691216057308, Mul(0.07135481627260025, square(a))))"},
    {"gelu_slope", NULL,
     "Add(sigmoid(b), Mul(sigmoid'(b), Mul(a, Add(1.5957691216057308, Mul(0.21406444881780073, square(a))))))"},
    {"mish_slope", NULL, "Add(Tanh(b), Mul(Mul(near(a), sigmoid(a)), tanh'(b)))"},
    {"normal_cdf", NULL, "Mul(0.5, Add(1, Erf(Mul(a, 0.7071067811865476))))"},
    {"flat_linear", NULL, "linear(near(a))"},
    {"flat_hard_sigmoid", NULL, "hard_sigmoid(near(a))"},
    {"flat_leaky_relu", NULL, "Relu(a)"},

    /* The integers a, but the run fails where b is true: no operator asserts, but Gather checks its indices. */
    {"unless", NULL, "Add(a, Gather([0], flag(b)))"},
    {"below", NULL, "unless(a, Or(Less(a, 0), GreaterOrEqual(a, b)))"},

    /* Whether C's remainder a, of a division by b, has the wrong sign. */
    {"falls_short", NULL, "And(not_equal(a, 0), Xor(Less(a, 0), Less(b, 0)))"},
    {"floored_rest", NULL, "Where(falls_short(a, b), Add(a, b), a)"},
    {"floored_quotient", NULL, "Sub(Round(Div(Sub(a, c), b)), flag(falls_short(c, b)))"},
    /* A division by 0 traps, and so may one by -1. */
    {"divisor", NULL, "unless(Where(Equal(a, -1), 1, a), Equal(a, 0))"},
    {"whole_quotient", NULL, "Sub(Div(a, b), flag(falls_short(Sub(a, Mul(Div(a, b), b)), b)))"},

    /* ---- Activations ---- */

    {"identity", number, "a"},
    {"linear", sloped, "Add(Mul(a, alpha), beta)"},
    {"abs", number, "Abs(a)"},
    {"square", number, "Mul(a, a)"},
    {"sqrt", number, "Sqrt(a)"},
    {"relu", number, "Relu(a)"},
    {"relu6", number, "Clip(a, 0, 6)"},
    {"bounded_relu", number, "Clip(a, 0, alpha)"},
    {"clip", number, "Clip(a, min, max)"},
    {"leaky_relu", sloped, "LeakyRelu*(a)"},
    {"thresholded_relu", number, "Where(LessOrEqual(a, alpha), 0, a)"},
    {"step", number, "or_nan(a, Where(Greater(a, 0), 1, alpha))"},
    {"elu", number, "Where(Greater(a, 0), a, Mul(alpha, expm1(a)))"},
    {"celu", number, "Where(Greater(a, 0), a, Mul(alpha, expm1(Div(a, alpha))))"},
    {"selu", number, "Where(Greater(a, 0), Mul(1.0507009873554805, a), Mul(1.7580993408473768, expm1(a)))"},
    {"sigmoid", number, "Reciprocal(Add(1, Exp(Neg(a))))"},
    {"log_sigmoid", number, "Neg(Softplus(Neg(a)))"},
    {"hard_sigmoid", sloped, "Clip(linear(a), 0, 1)"},
    {"tanh", number, "Tanh(a)"},
    {"scaled_tanh", number, "Mul(alpha, Tanh(Mul(a, beta)))"},
    {"softplus", number, "Softplus(a)"},
    {"softsign", number, "Div(Clip(a, -1e30, 1e30), Add(1, Min(Abs(a), 1e30)))"},
    {"swish", number, "gated(a, sigmoid(a))"},
    {"hard_swish", number, "gated(a, Clip(Div(Add(a, 3), 6), 0, 1))"},
    {"mish", number, "gated(a, Tanh(Softplus(a)))"},
    {"gelu", number, "gated(a, sigmoid(gelu_gate(a)))"},
    {"gelu_erf", number, "gated(a, normal_cdf(a))"},
    {"soft_shrink", number, "Sub(a, Clip(a, Neg(alpha), alpha))"},
    {"hard_shrink", number, "Where(LessOrEqual(Abs(a), alpha), 0, a)"},

    /* ---- Their slopes. At a kink, each has the library's. ---- */

    {"activation_gradient", slope, "times_dy"},
    {"identity'", NULL, "Where(IsNaN(a), 1, 1)"},
    {"linear'", NULL, "Where(IsNaN(a), alpha, alpha)"},
    {"abs'", NULL, "Sign(a)"},
    {"square'", NULL, "Add(a, a)"},
    {"sqrt'", NULL, "Div(0.5, Sqrt(a))"},
    {"relu'", NULL, "or_nan(a, flag(Greater(a, 0)))"},
    {"relu6'", NULL, "or_nan(a, flag(And(Greater(a, 0), LessOrEqual(a, 6))))"},
    {"bounded_relu'", NULL, "or_nan(a, flag(And(Greater(a, 0), LessOrEqual(a, alpha))))"},
    {"clip'", NULL, "or_nan(a, flag(And(GreaterOrEqual(a, min), LessOrEqual(a, max))))"},
    {"leaky_relu'", NULL, "step(a)"},
    {"thresholded_relu'", NULL, "or_nan(a, flag(Greater(a, alpha)))"},
    {"step'", NULL, "Where(IsNaN(a), 0, 0)"},
    {"elu'", NULL, "Where(GreaterOrEqual(a, 0), 1, Mul(alpha, Exp(a)))"},
    {"celu'", NULL, "Where(Greater(a, 0), 1, Exp(Div(a, alpha)))"},
    {"selu'", NULL, "Where(Greater(a, 0), 1.0507009873554805, Mul(1.7580993408473768, Exp(a)))"},
    {"sigmoid'", NULL, "Mul(sigmoid(a), sigmoid(Neg(a)))"},
    {"log_sigmoid'", NULL, "sigmoid(Neg(a))"},
    {"hard_sigmoid'", NULL,
     "or_nan(a, Where(And(GreaterOrEqual(linear(a), 0), LessOrEqual(linear(a), 1)), alpha, 0))"},
    {"tanh'", NULL, "Mul(4, sigmoid'(Add(a, a)))"},
    {"scaled_tanh'", NULL, "Mul(beta, Mul(alpha, tanh'(Mul(a, beta))))"},
    {"softplus'", NULL, "sigmoid(a)"},
    {"softsign'", NULL, "square(Reciprocal(Add(Abs(a), 1)))"},
    {"swish'", NULL, "Mul(sigmoid(a), Add(1, Mul(near(a), sigmoid(Neg(a)))))"},
    {"hard_swish'", NULL, "Where(LessOrEqual(a, -3), 0, Where(GreaterOrEqual(a, 3), 1, Add(Div(a, 3), 0.5)))"},
    {"mish'", NULL, "mish_slope(a, Softplus(a))"},
    {"gelu'", NULL, "gelu_slope(near(a), gelu_gate(a))"},
    {"gelu_erf'", NULL, "Add(normal_cdf(a), Mul(Mul(near(a), 0.3989422804014327), Exp(Mul(-0.5, square(a)))))"},
    {"soft_shrink'", NULL, "or_nan(a, flag(Greater(Abs(a), alpha)))"},
    {"hard_shrink'", NULL, "soft_shrink'(a)"},

    /* ---- Functions ---- */

    {"cast", cast},
    {"exp", number, "Exp(a)"},
    {"expm1", number, "Mul(Tanh(Mul(a, 0.5)), Add(Exp(a), 1))"},
    {"log", number, "Log(a)"},
    {"log1p", number,
     "Where(Less(Abs(a), 1), Where(Equal(Add(a, 1), 1), a, Div(Mul(a, Log(Add(a, 1))), Sub(Add(a, 1), 1))), "
     "Log(Add(a, 1)))"},
    {"rsqrt", number, "Reciprocal(Sqrt(a))"},
    {"reciprocal", number, "Reciprocal(a)"},
    {"sin", number, "Sin(a)"},
    {"cos", number, "Cos(a)"},
    {"tan", number, "Tan(a)"},
    {"asin", number, "Asin(a)"},
    {"acos", number, "Acos(a)"},
    {"atan", number, "Atan(a)"},
    {"sinh", number, "Sinh(a)"},
    {"cosh", number, "Cosh(a)"},
    {"asinh", number, "Asinh(a)"},
    {"acosh", number, "Acosh(a)"},
    {"atanh", number, "Atanh(a)"},
    {"erf", number, "or_nan(a, Erf(a))"},
    {"floor", number, "Floor(a)"},
    {"ceil", number, "Ceil(a)"},
    {"round", number, "Round(a)"},

    /* ---- Arithmetic ---- */

    {"neg", number, "Neg(a)"},
    {"sign", number, "Sign(a)"},
    {"add", number, "Add(a, b)"},
    {"sub", number, "Sub(a, b)"},
    {"mul", number, "Mul(a, b)"},
    {"div", number, "Div(a, b)"},
    {"div_no_nan", number, "Where(Equal(b, 0), 0, Div(a, b))"},
    {"floor_div", number, "Where(Equal(b, -1), Neg(a), whole_quotient(a, divisor(b)))", WHOLES},
    {"floor_div", number, "finite_or(floored_quotient(a, b, Mod(a, b)), Div(a, b))"},
    {"mod", number, "Mod(a, divisor(b))", WHOLES},
    {"mod", number, "floored_rest(Mod(a, b), b)"},
    {"pow", whole_power, "Where(And(Less(b, 0), not_equal(Abs(a), 1)), 0, c)", WHOLES},
    {"pow", number, "Pow(a, b)"},
    {"maximum", number, "Max(a, b)"},
    {"minimum", number, "Min(a, b)"},
    {"squared_difference", number, "square(Sub(a, b))"},

    /* ---- Logic ---- */

    {"is_nan", test, "IsNaN(a)"},
    {"is_inf", test, "Less(a, a)", WHOLES},
    {"is_inf", test, "Equal(Abs(a), inf)"},
    {"is_finite", test, "Equal(a, a)", WHOLES},
    {"is_finite", test, "Less(Abs(a), inf)"},
    {"equal", test, "Equal(a, b)"},
    {"not_equal", test, "Not(Equal(a, b))"},
    {"less", test, "Less(a, b)"},
    {"less_equal", test, "LessOrEqual(a, b)"},
    {"greater", test, "Greater(a, b)"},
    {"greater_equal", test, "GreaterOrEqual(a, b)"},
    {"logical_and", logic, "And(a, b)"},
    {"logical_or", logic, "Or(a, b)"},
    {"logical_xor", logic, "Xor(a, b)"},
    {"logical_not", logic, "Not(a)"},
    {"where", choice, "Where(a, b, c)"},
    {NULL},
};
