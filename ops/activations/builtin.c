/* The ops and typed functions of the built-in activations. */
#include "ops/activations/formula.h"
#include "ops/activations/texts.h"
#include "ops/registry.h"

static struct kernel_set kernel_sets[ACTIVATION_COUNT];

static inline tg_tensor *run_with(const struct activation *activation, tg_tensor *x, int count, double alpha,
                                  double beta)
{
    struct activation_use use = with_defaults(activation);
    if (count > 0) use.parameters[0] = alpha;
    if (count > 1) use.parameters[1] = beta;
    return tgi_run(&activation->op, &x, 1, &use);
}

// NOLINTBEGIN(bugprone-macro-parentheses): it takes the * of a declaration for a product
#define TYPED_FUNCTION_0(name) \
    tg_tensor *tg_##name(tg_tensor *x) { return run_with(&name##_activation, x, 0, 0, 0); }
#define TYPED_FUNCTION_1(name) \
    tg_tensor *tg_##name(tg_tensor *x, double alpha) { return run_with(&name##_activation, x, 1, alpha, 0); }
#define TYPED_FUNCTION_2(name)                                    \
    tg_tensor *tg_##name(tg_tensor *x, double alpha, double beta) \
    {                                                             \
        return run_with(&name##_activation, x, 2, alpha, beta);   \
    }
// NOLINTEND(bugprone-macro-parentheses)

#define DTYPES_FOR(traits)                                                              \
    (FLOAT_DTYPES | QUANTIZED_DTYPES | ((traits)&TAKES_INTEGERS ? INTEGER_DTYPES : 0) | \
     ((traits)&TAKES_COMPLEX ? COMPLEX_DTYPES : 0))

#define ACTIVATION(name, arguments, formula, traits, ...)                                                      \
    TABLE_OF(struct loop_set, name##_activation)                                                               \
    static struct loop_set name##_loop_set(UNUSED const struct activation *activation, int target,             \
                                           tg_dtype dtype)                                                     \
    {                                                                                                          \
        return *name##_activation_table[target][dtype == TG_FLOAT64];                                          \
    }                                                                                                          \
    static const struct input name##_input = {                                                                 \
        "x", DTYPES_FOR(traits), (traits) & (SAME_SLOPE_AT_OUTPUT | SAME_SLOPE_EVERYWHERE) ? 0 : INPUT_SAVED}; \
    static const struct activation name##_activation = {                                                       \
        ACTIVATION_OP(&name##_activation, #name, formula, &name##_input,                                       \
                      (traits)&SAME_SLOPE_AT_OUTPUT ? OP_SAVES_OUTPUT : 0),                                    \
        .kernels = &kernel_sets[name##_index],                                                                 \
        .loops = name##_loop_set,                                                                              \
        .index = name##_index,                                                                                 \
        .work = (traits)&EXPONENTIAL ? 0.4 : 0.12,                                                             \
        __VA_ARGS__};                                                                                          \
    TYPED_FUNCTION_##arguments(name)
#include "ops/activations/activation_formulas.h"

#define OP_OF(name) &name##_activation.op,
const struct op *const tgi_activation_ops[] = {FOR_EACH_ACTIVATION(OP_OF) NULL};

tg_tensor *tg_elu_with(tg_tensor *x, double alpha) { return run_with(&elu_activation, x, 1, alpha, 0); }

const char *tgi_activation_formula(const char *name, bool is_slope)
{
    for (const struct op *const *op = tgi_activation_ops; *op; op++)
        if (same_text((*op)->name, name)) return is_slope ? activation_of(*op)->slope : (*op)->summary;
    return NULL;
}
