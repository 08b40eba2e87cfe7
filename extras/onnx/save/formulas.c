/* Element-wise ops, activations and their slopes, as formulas in ONNX's operators. */
#include "extras/onnx/save/writer.h"

/* ---- Evaluating ---- */

struct formula {
    struct writer *writer;
    const char *next;
    tg_dtype dtype;
    const int *ids;
};

struct word {
    char text[24];
};

/* Returns the mark that follows it. */
static char take_word(struct formula *formula, struct word *word)
{
    formula->next += strspn(formula->next, " ");
    size_t length = strcspn(formula->next, "(),[]");
    tgi_format(word->text, sizeof word->text, "%.*s", (int)length, formula->next);
    formula->next += length;
    return *formula->next;
}

static int evaluate_leaf(const struct formula *formula, const char *word)
{
    if (word[0] >= 'a' && word[0] <= 'c' && !word[1]) return formula->ids[word[0] - 'a'];
    bool is_name = attr_of(formula->writer, word).name;
    tg_tensor *number = tg_scalar(is_name ? number_of(formula->writer, word) : tgi_parse_double(word, NULL));
    return constant_id(formula->writer, tg_cast(number, formula->dtype));
}

static int evaluate(struct formula *formula)
{
    struct word op, names[2];
    char mark = take_word(formula, &op);
    if (mark != '(' && mark != '[') return evaluate_leaf(formula, op.text);
    struct new_node node = {op.text};
    for (int i = 0; i < COUNT(names) && mark != '('; i++) {
        formula->next++;
        if ((mark = take_word(formula, &names[i])) == ']') mark = *++formula->next;
        node.settings[i] = float_setting(names[i].text, number_of(formula->writer, names[i].text));
    }
    for (int i = 0; i < COUNT(node.in) && *formula->next++ != ')'; i++) node.in[i] = evaluate(formula);
    /* Mod takes floats only as C does. */
    if (same_text(op.text, "Mod") && is_float(formula->dtype)) node.settings[0] = int_setting("fmod", 1);
    return tgi_onnx_emit(formula->writer, &node);
}

int tgi_onnx_evaluate(struct writer *writer, const char *formula, tg_dtype dtype, const int ids[3])
{
    return evaluate(&(struct formula){writer, formula, dtype, ids});
}

/* The inputs from `first` on are cast to the dtype. Images stay as they are held. */
static struct symbol apply(struct writer *writer, const char *formula, int first, tg_dtype dtype,
                           tg_dtype gives)
{
    int rank = writer->entry->shape.count, ids[3] = {0};
    bool is_image = false;
    for (int i = 0; i < COUNT(ids); i++)
        is_image |= input_of(writer, i).is_channels_first && input_of(writer, i).shape.count == rank;
    for (int i = 0; i < COUNT(ids); i++) {
        struct symbol x = i < first ? input_of(writer, i) : tgi_onnx_cast(writer, input_of(writer, i), dtype);
        ids[i] = is_image ? tgi_onnx_id(writer, tgi_onnx_channels_first(writer, x, rank)) : plain_id(writer, x);
    }
    return result(writer, tgi_onnx_evaluate(writer, formula, dtype, ids), gives, is_image);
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

/* ---- Formulas that share parts ---- */

#define SLOPE_OF_SIGMOID(x) "Mul(Sigmoid(" x "), Sigmoid(Neg(" x ")))"
#define SLOPE_OF_TANH(x) "Mul(4, " SLOPE_OF_SIGMOID("Mul(2, " x ")") ")"
#define NORMAL_CDF "Mul(0.5, Add(1, Erf(Mul(a, 0.7071067811865476))))"
#define GELU_GATE "Mul(a, Add(1.5957691216057308, Mul(0.07135481627260025, Mul(a, a))))"
#define HARD_LINE "Add(Mul(a, alpha), beta)"
#define REST \
    "Where(And(Not(Equal(Mod(a, b), 0)), Xor(Less(Mod(a, b), 0), Less(b, 0))), Add(Mod(a, b), b), Mod(a, b))"

static struct symbol floor_quotient(struct writer *writer, const char *formula)
{
    struct symbol y = number(writer, formula);
    if (is_float(y.dtype)) y.id = EMIT(writer, "Round", {y.id});
    return y;
}

/* At a kink, each has the library's slope. */
static const struct slope {
    const char *activation, *formula;
} slopes[] = {
    {"identity", "Where(IsNaN(a), a, 1)"},
    {"linear", "Where(IsNaN(a), a, alpha)"},
    {"abs", "Sign(a)"},
    {"square", "Add(a, a)"},
    {"sqrt", "Div(0.5, Sqrt(a))"},
    {"relu", "Where(Greater(a, 0), 1, 0)"},
    {"relu6", "Where(And(Greater(a, 0), LessOrEqual(a, 6)), 1, 0)"},
    {"bounded_relu", "Where(And(Greater(a, 0), LessOrEqual(a, alpha)), 1, 0)"},
    {"clip", "Where(And(GreaterOrEqual(a, min), LessOrEqual(a, max)), 1, 0)"},
    {"leaky_relu", "Where(Greater(a, 0), 1, alpha)"},
    {"thresholded_relu", "Where(Greater(a, alpha), 1, 0)"},
    {"step", "Where(IsNaN(a), a, 0)"},
    {"elu", "Where(GreaterOrEqual(a, 0), 1, Mul(alpha, Exp(a)))"},
    {"celu", "Where(Greater(a, 0), 1, Exp(Div(a, alpha)))"},
    {"selu", "Where(Greater(a, 0), 1.0507009873554805, Mul(1.7580993408473768, Exp(a)))"},
    {"sigmoid", SLOPE_OF_SIGMOID("a")},
    {"log_sigmoid", "Sigmoid(Neg(a))"},
    {"hard_sigmoid", "Where(And(GreaterOrEqual(" HARD_LINE ", 0), LessOrEqual(" HARD_LINE ", 1)), alpha, 0)"},
    {"tanh", SLOPE_OF_TANH("a")},
    {"scaled_tanh", "Mul(Mul(alpha, beta), " SLOPE_OF_TANH("Mul(a, beta)") ")"},
    {"softplus", "Sigmoid(a)"},
    {"softsign", "Pow(Add(Abs(a), 1), -2)"},
    {"swish", "Mul(Sigmoid(a), Add(1, Mul(a, Sigmoid(Neg(a)))))"},
    {"hard_swish", "Where(LessOrEqual(a, -3), 0, Where(GreaterOrEqual(a, 3), 1, Add(Div(a, 3), 0.5)))"},
    {"mish", "Add(Tanh(Softplus(a)), Mul(Mul(a, Sigmoid(a)), " SLOPE_OF_TANH("Softplus(a)") "))"},
    {"gelu", "Add(Sigmoid(" GELU_GATE "), Mul(" SLOPE_OF_SIGMOID(
                 GELU_GATE) ", Mul(a, Add(1.5957691216057308, Mul(0.21406444881780073, Mul(a, a))))))"},
    {"gelu_erf", "Add(" NORMAL_CDF ", Mul(Mul(a, 0.3989422804014327), Exp(Mul(-0.5, Mul(a, a)))))"},
    {"soft_shrink", "Where(Greater(Abs(a), alpha), 1, 0)"},
    {"hard_shrink", "Where(Greater(Abs(a), alpha), 1, 0)"},
};

static struct symbol slope(struct writer *writer, const char *times_dy)
{
    for (int i = 0; i < COUNT(slopes); i++) {
        if (!same_text(slopes[i].activation, attr_of(writer, "activation").as.text)) continue;
        char formula[512];
        tgi_format(formula, sizeof formula, "%s(%s, b)", times_dy, slopes[i].formula);
        return number(writer, input_of(writer, 1).id ? formula : slopes[i].formula);
    }
    return tgi_onnx_cannot_write(writer);
}

const struct translation tgi_onnx_formulas[] = {
    {"activation_gradient", slope, "Mul"},
    {"identity", number, "a"},
    {"linear", number, HARD_LINE},
    {"abs", number, "Abs(a)"},
    {"square", number, "Mul(a, a)"},
    {"sqrt", number, "Sqrt(a)"},
    {"relu", number, "Relu(a)"},
    {"relu6", number, "Clip(a, 0, 6)"},
    {"bounded_relu", number, "Clip(a, 0, alpha)"},
    {"clip", number, "Clip(a, min, max)"},
    {"leaky_relu", number, "LeakyRelu[alpha](a)"},
    {"thresholded_relu", number, "ThresholdedRelu[alpha](a)"},
    {"step", number, "Where(Greater(a, 0), 1, alpha)"},
    {"elu", number, "Elu[alpha](a)"},
    {"celu", number, "Where(Greater(a, 0), a, Mul(alpha, Sub(Exp(Div(a, alpha)), 1)))"},
    {"selu", number, "Selu(a)"},
    {"sigmoid", number, "Sigmoid(a)"},
    {"log_sigmoid", number, "Neg(Softplus(Neg(a)))"},
    {"hard_sigmoid", number, "HardSigmoid[alpha, beta](a)"},
    {"tanh", number, "Tanh(a)"},
    {"scaled_tanh", number, "Mul(alpha, Tanh(Mul(a, beta)))"},
    {"softplus", number, "Softplus(a)"},
    {"softsign", number, "Softsign(a)"},
    {"swish", number, "Mul(a, Sigmoid(a))"},
    {"hard_swish", number, "HardSwish(a)"},
    {"mish", number, "Mish(a)"},
    {"gelu", number, "Mul(a, Sigmoid(" GELU_GATE "))"},
    {"gelu_erf", number, "Mul(a, " NORMAL_CDF ")"},
    {"soft_shrink", number, "Sub(a, Clip(a, Neg(alpha), alpha))"},
    {"hard_shrink", number, "Where(LessOrEqual(Abs(a), alpha), 0, a)"},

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
    {"erf", number, "Erf(a)"},
    {"floor", number, "Floor(a)"},
    {"ceil", number, "Ceil(a)"},
    {"round", number, "Round(a)"},

    {"neg", number, "Neg(a)"},
    {"sign", number, "Sign(a)"},
    {"add", number, "Add(a, b)"},
    {"sub", number, "Sub(a, b)"},
    {"mul", number, "Mul(a, b)"},
    {"div", number, "Div(a, b)"},
    {"div_no_nan", number, "Where(Equal(b, 0), 0, Div(a, b))"},
    {"floor_div", floor_quotient, "Div(Sub(a, " REST "), b)"},
    {"mod", number, REST},
    {"pow", number, "Pow(a, b)"},
    {"maximum", number, "Max(a, b)"},
    {"minimum", number, "Min(a, b)"},
    {"squared_difference", number, "Mul(Sub(a, b), Sub(a, b))"},

    {"is_nan", test, "IsNaN(a)"},
    {"is_inf", test, "Equal(Abs(a), inf)"},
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
