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

struct symbol tgi_onnx_activation(struct writer *writer, const char *formula)
{
    return number(writer, formula);
}

/* A slope that is constant takes x's shape, and one that is in pieces keeps a NaN. */
static struct symbol slope(struct writer *writer, UNUSED const char *text)
{
    const char *own = tgi_activation_formula(attr_of(writer, "activation").as.text, true);
    char formula[LONGEST_ROW];
    tgi_format(formula, sizeof formula, "%s(%s(a, %s), b)", input_of(writer, 1).id ? "times_dy" : "identity",
               !strchr(own, 'x')  ? "spread"
               : strchr(own, '?') ? "or_nan"
                                  : "second",
               own);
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
    {"second", NULL, "b"},
    {"spread", NULL, "Where(IsNaN(a), b, b)"},
    {"or_nan", NULL, "Where(IsNaN(a), a, b)"},
    {"finite_or", NULL, "Where(is_finite(a), a, b)"},
    {"by_kind", NULL, "Where(Equal(a, 1), b, Where(Equal(a, 0), -inf, nan))"},
    {"half_exp", NULL, "square_halved(Exp(Mul(a, 0.5)))"},
    {"square_halved", NULL, "Mul(a, Mul(a, 0.5))"},
    {"times_dy", NULL, "Where(Or(Equal(b, 0), And(Equal(a, 0), Equal(b, b))), 0, Mul(a, b))"},

    {"near", NULL, "Clip(a, -1000, 1000)"},
    {"flat_linear", NULL, "linear(near(a))"},
    {"flat_hard_sigmoid", NULL, "hard_sigmoid(near(a))"},
    {"flat_leaky_relu", NULL, "Relu(a)"},

    /* The integers a, but the run fails where b is true: no operator asserts, but Gather checks its indices. */
    {"unless", NULL, "Add(a, Gather(list_of(0), flag(b)))"},
    {"below", NULL, "unless(a, Or(Less(a, 0), GreaterOrEqual(a, b)))"},

    /* Whether C's remainder a, of a division by b, has the wrong sign. */
    {"falls_short", NULL, "And(not_equal(a, 0), Xor(Less(a, 0), Less(b, 0)))"},
    {"floored_rest", NULL, "Where(falls_short(a, b), Add(a, b), a)"},
    {"floored_quotient", NULL, "Sub(Round(Div(Sub(a, c), b)), flag(falls_short(c, b)))"},
    /* A division by 0 traps, and so may one by -1. */
    {"divisor", NULL, "unless(Where(Equal(a, -1), 1, a), Equal(a, 0))"},
    {"whole_quotient", NULL, "Sub(Div(a, b), flag(falls_short(Sub(a, Mul(Div(a, b), b)), b)))"},

    /* ---- The activations that ONNX has. The others, and all slopes, bring their own formulas. ---- */

    {"linear", sloped, "Add(Mul(a, alpha), beta)"},
    {"abs", number, "Abs(a)"},
    {"sqrt", number, "Sqrt(a)"},
    {"relu", number, "Relu(a)"},
    {"relu6", number, "Clip(a, 0, 6)"},
    {"bounded_relu", number, "Clip(a, 0, alpha)"},
    {"clip", number, "Clip(a, min, max)"},
    {"leaky_relu", sloped, "LeakyRelu_(a)"},
    {"hard_sigmoid", sloped, "Clip(linear(a), 0, 1)"},
    {"tanh", number, "Tanh(a)"},
    {"softplus", number, "Softplus(a)"},
    {"activation_gradient", slope},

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
