/* Activations that users register as plain C functions. */
#include "ops/activations/activation.h"
#include "ops/elements/convert.h"
#include "ops/elementwise/elementwise.h"
#include "ops/registry.h"
#include "runtime/platform/text.h"

struct function {
    tg_element_function *of_element;
    tg_array_function *of_array;
};

static bool exists(const struct function *f) { return f->of_element || f->of_array; }

/* The second derivative is an activation too, with no name in the registry and no derivative of its own. */
struct user_activation {
    struct activation activation, second;
    struct kernel_set kernels, second_kernels;
    struct function orders[4];
    char names[]; /* f, and then f'' */
};

/* For up to a piece of doubles, in float32 or float64. */
static void apply(const struct function *f, tg_dtype dtype, const void *x, void *y, int64_t count)
{
    tg_dtype own = f->of_array && (dtype == TG_FLOAT32 || !f->of_element) ? TG_FLOAT32 : TG_FLOAT64;
    union piece piece;
    tgi_convert(&piece, own, x, dtype, count);
    if (own == TG_FLOAT32) f->of_array(piece.floats, piece.floats, (size_t)count);
    for (int64_t i = 0; own == TG_FLOAT64 && i < count; i++) piece.doubles[i] = f->of_element(piece.doubles[i]);
    tgi_convert(y, dtype, &piece, own, count);
}

/* dy is NULL for the value, which is orders[0]. The slope is orders[1]. */
static void run(const struct function *orders, tg_dtype dtype, const void *x, const void *dy, void *result,
                size_t count)
{
    for (int64_t at = 0; at < (int64_t)count; at += PIECE_DOUBLES) {
        union piece slopes;
        int64_t length = min64((int64_t)count - at, PIECE_DOUBLES);
        void *out = element_at(result, at, dtype);
        apply(&orders[dy != NULL], dtype, const_element_at(x, at, dtype), dy ? &slopes : out, length);
        if (dy) chain_mul_elements(dtype, const_element_at(dy, at, dtype), &slopes, out, length);
    }
}

#define USER_LOOPS(suffix, dtype)                                                                \
    static void forward_##suffix(const void *x, void *y, size_t count, const double *parameters, \
                                 void *context)                                                  \
    {                                                                                            \
        (void)parameters;                                                                        \
        run(context, dtype, x, NULL, y, count);                                                  \
    }                                                                                            \
    static void gradient_##suffix(const void *x, const void *dy, void *dx, size_t count,         \
                                  const double *parameters, void *context)                       \
    {                                                                                            \
        (void)parameters;                                                                        \
        run(context, dtype, x, dy, dx, count);                                                   \
    }

USER_LOOPS(32, TG_FLOAT32)
USER_LOOPS(64, TG_FLOAT64)

static struct loop_set user_loops(const struct activation *activation, int target, tg_dtype dtype)
{
    (void)target;
    struct loop_set loops = dtype == TG_FLOAT64 ? (struct loop_set){forward_64, gradient_64}
                                                : (struct loop_set){forward_32, gradient_32};
    if (!exists((const struct function *)activation->context + 1)) loops.gradient = NULL;
    return loops;
}

static tg_tensor *user_curvature(tg_tensor *x, tg_tensor *slope, const struct activation_use *use)
{
    (void)slope;
    struct activation_use second = with_defaults(&((const struct user_activation *)use->activation)->second);
    return tgi_run(&second.activation->op, &x, 1, &second);
}

static void define(struct activation *activation, const char *name, struct kernel_set *kernels,
                   struct function *orders)
{
    static const struct input input = {"x", FLOAT_DTYPES | QUANTIZED_DTYPES, INPUT_SAVED};
    *activation = (struct activation){ACTIVATION_OP(activation, name, "", &input, 0),
                                      .kernels = kernels,
                                      .loops = user_loops,
                                      .context = orders,
                                      .index = -1,
                                      .work = orders->of_array ? 1 : 5};
}

static void third_derivative(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    (void)dy;
    *dx = tgi_fail_null(TG_ERROR_GRADIENT,
                        "%s: gradient function not found: the activation has no third derivative", node->who);
}

tg_status tgi_register_functions(const tg_activation_definition *definition, const char *who)
{
    tg_activation_definition given = *definition;
    if (!given.value && !given.values)
        return tg_fail(TG_ERROR_ARGUMENT, "%s: '%s' needs 'value' or 'values', or a 'formula'", who,
                       given.name);
    struct user_activation *user = tgi_alloc(1, sizeof *user + 2 * (strlen(given.name) + sizeof "''"), who);
    if (!user) return TG_ERROR_MEMORY;

    *user = (struct user_activation){.orders = {{given.value, given.values},
                                                {given.derivative, given.derivatives},
                                                {given.second_derivative, given.second_derivatives}}};
    char *second_name = user->names;
    const char *name = keep_text(&second_name, given.name);
    stpcpy(stpcpy(second_name, name), "''");
    define(&user->activation, name, &user->kernels, &user->orders[0]);
    define(&user->second, second_name, &user->second_kernels, &user->orders[2]);
    user->second.op.gradient = third_derivative;
    user->second.op.flags &= ~(unsigned)OP_REUSES_DY;
    if (exists(&user->orders[2])) user->activation.curvature = user_curvature;
    if (tgi_register(&user->activation.op, who) == TG_OK) return TG_OK;
    tgi_free(user);
    return tg_error();
}
