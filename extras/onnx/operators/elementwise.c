/* Operators that work on each element alone. */
#include <float.h>

#include "extras/onnx/operators/operator.h"

static tg_tensor *run_unary(struct use *use) { return use->row->unary(use->in[0]); }

static tg_tensor *run_binary(struct use *use)
{
    tg_tensor *y = use->in[0];
    for (int i = 1; i < use->count; i++) y = use->row->binary(y, use->in[i]);
    return y;
}

/* ---- Arithmetic ---- */

static tg_tensor *is_negative(tg_tensor *x) { return tg_less(x, tg_scalar(0)); }

/* C's, which has the sign of a. */
static tg_tensor *truncated_remainder(tg_tensor *a, tg_tensor *b)
{
    if (is_float(tg_dtype_of(a))) return tg_mul(tg_sign(a), tg_mod(tg_abs(a), tg_abs(b)));
    tg_tensor *rest = tg_mod(a, b);
    tg_tensor *differs = tg_logical_xor(is_negative(a), is_negative(b));
    return tg_where(tg_logical_and(differs, tg_cast(rest, TG_BOOL)), tg_sub(rest, b), rest);
}

static tg_tensor *quotient(tg_tensor *a, tg_tensor *b)
{
    return is_float(tg_dtype_of(a)) ? tg_div(a, b) : tg_floor_div(tg_sub(a, truncated_remainder(a, b)), b);
}

static tg_tensor *run_mod(struct use *use)
{
    return (int_of(use, "fmod", 0) ? truncated_remainder : tg_mod)(use->in[0], use->in[1]);
}

static tg_tensor *run_pow(struct use *use)
{
    tg_tensor *x = use->in[0], *power = use->in[1];
    if (use->is_known[1] && rank_of(power) == 0 && tgi_onnx_number(use, 1, 0) == 2) return tg_square(x);
    return like_first(use, tg_pow(is_float(tg_dtype_of(power)) ? as_float(x) : x, power));
}

static tg_tensor *run_mean(struct use *use) { return tg_div(run_binary(use), tg_scalar(use->count)); }

static tg_tensor *run_where(struct use *use) { return tg_where(use->in[0], use->in[1], use->in[2]); }

static tg_tensor *run_is_inf(struct use *use)
{
    bool finds_low = int_of(use, "detect_negative", 1), finds_high = int_of(use, "detect_positive", 1);
    if (finds_low && finds_high) return tg_is_inf(use->in[0]);
    if (!finds_low && !finds_high) return tg_zeros(TG_BOOL, tg_shape(use->in[0]));
    return tg_equal(use->in[0], tg_scalar(finds_low ? -HUGE_VAL : HUGE_VAL));
}

/* ---- Copies ---- */

static tg_tensor *run_cast(struct use *use)
{
    return in_dtype(use->in[0], tgi_onnx_dtype_of_type(int_of(use, "to", 0)));
}

static tg_tensor *run_cast_like(struct use *use) { return in_dtype(use->in[0], tg_dtype_of(use->in[1])); }

static tg_tensor *run_dropout(struct use *use)
{
    if (tgi_onnx_number(use, 2, 0) != 0 && tgi_onnx_number(use, 1, 0.5) != 0)
        return tgi_onnx_refuse(use, TG_ERROR_ARGUMENT, "training mode is not supported");
    if (use->out_count > 1)
        use->out[1] = tg_ones(use->opset < 10 ? tg_dtype_of(use->in[0]) : TG_BOOL, tg_shape(use->in[0]));
    return use->in[0];
}

/* ---- Activations ---- */

static tg_tensor *clipped(tg_tensor *x, double min, double max)
{
    if (min == 0 && max == 6) return tg_relu6(x);
    return tg_clip(x, fmin(min, max), max);
}

static tg_tensor *run_clip_by_attributes(struct use *use)
{
    return clipped(use->in[0], float_of(use, "min", (double)-FLT_MAX), float_of(use, "max", (double)FLT_MAX));
}

static tg_tensor *run_clip(struct use *use)
{
    tg_tensor *x = use->in[0];
    /* With fixed bounds it is an activation, which a compiled product or convolution takes in. */
    if (use->is_known[1] && use->is_known[2] && is_float(tg_dtype_of(x)))
        return clipped(x, tgi_onnx_number(use, 1, -HUGE_VAL), tgi_onnx_number(use, 2, HUGE_VAL));
    if (is_present(use->in[1])) x = tg_maximum(x, tg_reshape(use->in[1], TG_NO_DIMS));
    return is_present(use->in[2]) ? tg_minimum(x, tg_reshape(use->in[2], TG_NO_DIMS)) : x;
}

static tg_tensor *run_celu(struct use *use) { return tg_celu(use->in[0], float_of(use, "alpha", 1)); }
static tg_tensor *run_elu(struct use *use) { return tg_elu_with(use->in[0], float_of(use, "alpha", 1)); }

static tg_tensor *run_gelu(struct use *use)
{
    return (text_is(use, "approximate", "tanh") ? tg_gelu : tg_gelu_erf)(use->in[0]);
}

static tg_tensor *run_hard_sigmoid(struct use *use)
{
    return tg_hard_sigmoid(use->in[0], float_of(use, "alpha", 0.2), float_of(use, "beta", 0.5));
}

static tg_tensor *run_leaky_relu(struct use *use)
{
    return tg_leaky_relu(use->in[0], float_of(use, "alpha", 0.01));
}

static tg_tensor *run_selu(struct use *use)
{
    if (use->attribute_count == 0) return tg_selu(use->in[0]);
    return tg_scale(tg_elu_with(use->in[0], float_of(use, "alpha", 1.6732632423543772)),
                    float_of(use, "gamma", 1.0507009873554805));
}

static tg_tensor *run_swish(struct use *use)
{
    double alpha = float_of(use, "alpha", 1);
    return alpha == 1 ? tg_swish(use->in[0]) : tg_mul(use->in[0], tg_sigmoid(tg_scale(use->in[0], alpha)));
}

static tg_tensor *run_thresholded_relu(struct use *use)
{
    return tg_thresholded_relu(use->in[0], float_of(use, "alpha", 1));
}

#define UNARY(name, since, function)                                         \
    {                                                                        \
        name, since, 1, 1, "", run_unary, FOLLOWS_FIRST, .unary = (function) \
    }
#define BINARY(name, since, function)                                      \
    {                                                                      \
        name, since, 2, 2, "", run_binary, ALL_ALIKE, .binary = (function) \
    }

const struct operator_row tgi_onnx_elementwise[] = {
    UNARY("Abs", 1, tg_abs),
    UNARY("Acos", 7, tg_acos),
    UNARY("Acosh", 9, tg_acosh),
    UNARY("Asin", 7, tg_asin),
    UNARY("Asinh", 9, tg_asinh),
    UNARY("Atan", 7, tg_atan),
    UNARY("Atanh", 9, tg_atanh),
    UNARY("Ceil", 1, tg_ceil),
    UNARY("Cos", 7, tg_cos),
    UNARY("Cosh", 9, tg_cosh),
    UNARY("Erf", 9, tg_erf),
    UNARY("Exp", 1, tg_exp),
    UNARY("Floor", 1, tg_floor),
    UNARY("HardSwish", 14, tg_hard_swish),
    UNARY("IsNaN", 9, tg_is_nan),
    UNARY("Log", 1, tg_log),
    UNARY("Mish", 18, tg_mish),
    UNARY("Neg", 1, tg_neg),
    UNARY("Not", 1, tg_logical_not),
    UNARY("Reciprocal", 1, tg_reciprocal),
    UNARY("Relu", 1, tg_relu),
    UNARY("Round", 11, tg_round),
    UNARY("Sigmoid", 1, tg_sigmoid),
    UNARY("Sign", 9, tg_sign),
    UNARY("Sin", 7, tg_sin),
    UNARY("Sinh", 9, tg_sinh),
    UNARY("Softplus", 1, tg_softplus),
    UNARY("Softsign", 1, tg_softsign),
    UNARY("Sqrt", 1, tg_sqrt),
    UNARY("Tan", 7, tg_tan),
    UNARY("Tanh", 1, tg_tanh),
    BINARY("Add", 1, tg_add),
    BINARY("And", 1, tg_logical_and),
    BINARY("Div", 1, quotient),
    BINARY("Equal", 1, tg_equal),
    BINARY("Greater", 1, tg_greater),
    BINARY("GreaterOrEqual", 12, tg_greater_equal),
    BINARY("Less", 1, tg_less),
    BINARY("LessOrEqual", 12, tg_less_equal),
    BINARY("Mul", 1, tg_mul),
    BINARY("Or", 1, tg_logical_or),

    BINARY("Sub", 1, tg_sub),
    BINARY("Xor", 1, tg_logical_xor),
    {"PRelu", 7, 2, 2, "", run_binary, ALL_ALIKE, .parameters = 1 << 1, .binary = tg_prelu},
    {"Max", 1, 1, ANY_COUNT, "", run_binary, ALL_ALIKE, .binary = tg_maximum},
    {"Min", 1, 1, ANY_COUNT, "", run_binary, ALL_ALIKE, .binary = tg_minimum},
    {"Sum", 1, 1, ANY_COUNT, "", run_binary, ALL_ALIKE, .binary = tg_add},
    {"Mean", 1, 1, ANY_COUNT, "", run_mean, ALL_ALIKE, .binary = tg_add},
    {"Mod", 10, 2, 2, "fmod:i=0|1", run_mod, ALL_ALIKE},
    {"Pow", 1, 2, 2, "", run_pow, ALL_ALIKE},
    {"Where", 9, 3, 3, "", run_where, ALL_ALIKE},
    {"IsInf", 10, 1, 1, "detect_negative:i detect_positive:i", run_is_inf, FOLLOWS_FIRST},
    {"Identity", 1, 1, 1, "", run_unary, FOLLOWS_FIRST, .first = EITHER, .unary = tg_clone},
    {"Cast", 6, 1, 1, "to:e! saturate:i round_mode:s", run_cast, FOLLOWS_FIRST},
    {"CastLike", 15, 2, 2, "saturate:i round_mode:s", run_cast_like, FOLLOWS_FIRST, .describes = 1 << 1},
    {"Dropout", 7, 1, 3, "ratio:f seed:i", run_dropout, FOLLOWS_FIRST, 1, .reads = 3 << 1},
    {"Clip", 6, 1, 1, "min:f max:f", run_clip_by_attributes, FOLLOWS_FIRST},
    {"Clip", 11, 1, 3, "", run_clip, FOLLOWS_FIRST},
    {"Celu", 12, 1, 1, "alpha:f", run_celu, FOLLOWS_FIRST},
    {"Elu", 1, 1, 1, "alpha:f", run_elu, FOLLOWS_FIRST},
    {"Gelu", 20, 1, 1, "approximate:s=none|tanh", run_gelu, FOLLOWS_FIRST},
    {"HardSigmoid", 1, 1, 1, "alpha:f beta:f", run_hard_sigmoid, FOLLOWS_FIRST},
    {"LeakyRelu", 1, 1, 1, "alpha:f", run_leaky_relu, FOLLOWS_FIRST},
    {"Selu", 6, 1, 1, "alpha:f gamma:f", run_selu, FOLLOWS_FIRST},
    {"Swish", 24, 1, 1, "alpha:f", run_swish, FOLLOWS_FIRST},
    {"ThresholdedRelu", 10, 1, 1, "alpha:f", run_thresholded_relu, FOLLOWS_FIRST},
    {NULL},
};
