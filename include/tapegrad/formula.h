/* Formulas, written as on paper.
 *
 *     v = TG_MATH(v + h * (u - 9.8 * sin(angle)) / mass, v, h, u, angle, mass);
 *     loss = TG_MATH(mean((tanh(x @ net->w + b) - y)^2), x, net->w, b, y);
 *
 * From tightest to loosest: calls and x[2]; ^ (a power, to the right); unary - and !; * / @; + -; comparisons,
 * which do not chain; &&; ||; c ? a : b. So -x^2 is -(x^2). A call names any op or activation, and takes its
 * inputs and then attributes by name: sum(x, axes = 1), elu(x, alpha = 2); a list is written (0, 2). pi and inf
 * are known. Numbers act as tg_scalar's do, and no locale changes them.
 *
 * A mistake is TG_ERROR_ARGUMENT with the formula and the place in it. An operand that the formula does not use
 * is a mistake too, and so are more than 4096 characters, 64 levels of nesting or 64 operands. An op that fails
 * keeps its status, and its message gains the place.
 *
 * A formula is parsed once, and its element-wise parts and their gradients run fused, with no tg_compile. */
#ifndef TAPEGRAD_FORMULA_H
#define TAPEGRAD_FORMULA_H

#include "base.h"

TG_BEGIN_DECLARATIONS

typedef struct tg_operand {
    const char *name; /* an identifier, or several joined by . or -> */
    bool is_number;
    tg_tensor *tensor;
    double number;
} tg_operand;

/* The formula's value, as a new tensor. The texts need last only for the call. */
TG_API tg_tensor *tg_math(const char *formula, const tg_operand *operands, int count);

/* The same with the operands' names in one text, such as "x, net->w", in place of their own. */
TG_API tg_tensor *tg_math_with(const char *formula, const char *names, const tg_operand *operands, int count);

/* tg_math of the formula's own text, with 1 to 16 tensors or numbers under the names that they have in C. A
 * name may be a macro's. */
#ifdef __cplusplus
#define TG_MATH(formula, ...) tg_math_of(#formula, #__VA_ARGS__, __VA_ARGS__)

extern "C++" {
inline tg_operand tg_operand_of(tg_tensor *tensor) { return {nullptr, false, tensor, 0}; }

template <typename Number, typename = decltype(static_cast<double>(Number()))>
tg_operand tg_operand_of(Number number)
{
    return {nullptr, true, nullptr, static_cast<double>(number)};
}

template <typename... Values>
tg_tensor *tg_math_of(const char *formula, const char *names, const Values &...values)
{
    const tg_operand operands[] = {tg_operand_of(values)...};
    return tg_math_with(formula, names, operands, static_cast<int>(sizeof...(values)));
}
}
#else
/* clang-format off */
#define TG_MATH(formula, ...) \
    TG_MATH_OF(#formula, #__VA_ARGS__, \
               TG_MATH_COUNT(__VA_ARGS__, 16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0), __VA_ARGS__)

#define TG_MATH_COUNT(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, count, ...) count
#define TG_MATH_OF(formula, names, count, ...) \
    tg_math_with(formula, names, (const tg_operand[]){TG_MATH_LIST(count)(__VA_ARGS__)}, count)
#define TG_MATH_LIST(count) TG_MATH_##count
#define TG_MATH_1(x)                                                    \
    {NULL, _Generic((x), tg_tensor *: false, default: true),            \
     _Generic((x), tg_tensor *: (x), default: NULL), (double)_Generic((x), tg_tensor *: 0, default: (x))}
#define TG_MATH_2(x, ...) TG_MATH_1(x), TG_MATH_1(__VA_ARGS__)
#define TG_MATH_3(x, ...) TG_MATH_1(x), TG_MATH_2(__VA_ARGS__)
#define TG_MATH_4(x, ...) TG_MATH_1(x), TG_MATH_3(__VA_ARGS__)
#define TG_MATH_5(x, ...) TG_MATH_1(x), TG_MATH_4(__VA_ARGS__)
#define TG_MATH_6(x, ...) TG_MATH_1(x), TG_MATH_5(__VA_ARGS__)
#define TG_MATH_7(x, ...) TG_MATH_1(x), TG_MATH_6(__VA_ARGS__)
#define TG_MATH_8(x, ...) TG_MATH_1(x), TG_MATH_7(__VA_ARGS__)
#define TG_MATH_9(x, ...) TG_MATH_1(x), TG_MATH_8(__VA_ARGS__)
#define TG_MATH_10(x, ...) TG_MATH_1(x), TG_MATH_9(__VA_ARGS__)
#define TG_MATH_11(x, ...) TG_MATH_1(x), TG_MATH_10(__VA_ARGS__)
#define TG_MATH_12(x, ...) TG_MATH_1(x), TG_MATH_11(__VA_ARGS__)
#define TG_MATH_13(x, ...) TG_MATH_1(x), TG_MATH_12(__VA_ARGS__)
#define TG_MATH_14(x, ...) TG_MATH_1(x), TG_MATH_13(__VA_ARGS__)
#define TG_MATH_15(x, ...) TG_MATH_1(x), TG_MATH_14(__VA_ARGS__)
#define TG_MATH_16(x, ...) TG_MATH_1(x), TG_MATH_15(__VA_ARGS__)
/* clang-format on */
#endif

TG_END_DECLARATIONS

#endif
