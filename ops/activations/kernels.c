/* The kernel registry. */
#include "ops/activations/activation.h"
#include "ops/elements/convert.h"
#include "ops/registry.h"
#include "runtime/platform/text.h"

static const char own_alias[] = "def", any_layout[] = "any";

/* Kernels that users registered, in a list that only grows, so readers need no lock. */
struct added_kernel {
    tg_kernel kernel;
    struct added_kernel *_Atomic next;
    char texts[];
};
static struct added_kernel *_Atomic first_added;

/* A 16-bit kernel converts pieces for the float32 one. Its context is itself, in its activation's set. */
static const tg_kernel *float32_kernel_beside(const tg_kernel *half) { return half - float_index(half->dtype); }

static void forward_halves(const void *x, void *y, size_t count, const double *parameters, void *context)
{
    const tg_kernel *half = context, *wide = float32_kernel_beside(half);
    for (int64_t at = 0; at < (int64_t)count; at += PIECE_FLOATS) {
        union piece piece;
        int64_t length = min64((int64_t)count - at, PIECE_FLOATS);
        tgi_convert(&piece, TG_FLOAT32, (const uint16_t *)x + at, half->dtype, length);
        wide->forward(&piece, &piece, (size_t)length, parameters, wide->context);
        tgi_convert((uint16_t *)y + at, half->dtype, &piece, TG_FLOAT32, length);
    }
}

static void gradient_halves(const void *x, const void *dy, void *dx, size_t count, const double *parameters,
                            void *context)
{
    const tg_kernel *half = context, *wide = float32_kernel_beside(half);
    for (int64_t at = 0; at < (int64_t)count; at += PIECE_FLOATS) {
        union piece points, weights;
        int64_t length = min64((int64_t)count - at, PIECE_FLOATS);
        tgi_convert(&points, TG_FLOAT32, (const uint16_t *)x + at, half->dtype, length);
        tgi_convert(&weights, TG_FLOAT32, (const uint16_t *)dy + at, half->dtype, length);
        wide->gradient(&points, &weights, &weights, (size_t)length, parameters, wide->context);
        tgi_convert((uint16_t *)dx + at, half->dtype, &weights, TG_FLOAT32, length);
    }
}

COLD static void make_own_kernels(const struct activation *activation, int target)
{
    struct kernel_set *set = activation->kernels;
    tgi_lock();
    for (int i = 0; i < FLOAT_DTYPE_COUNT && !set->selected[target][i]; i++) {
        tg_dtype dtype = (tg_dtype)(TG_FLOAT32 + i);
        struct loop_set loops = activation->loops(activation, target, dtype);
        tg_kernel *kernel = &set->own[target][i];
        *kernel = (tg_kernel){activation->op.name, tg_target_name(target), dtype,          any_layout,
                              own_alias,           loops.forward,          loops.gradient, activation->context};
        set->both[target][i] = dtype_in(dtype, REAL_DTYPES) ? loops.both : NULL;
        if (dtype_in(dtype, HALF_DTYPES)) {
            kernel->forward = forward_halves;
            kernel->gradient = loops.gradient ? gradient_halves : NULL;
            kernel->context = kernel;
        }
        set->selected[target][i] = kernel;
    }
    tgi_unlock();
}

const tg_kernel *tgi_own_kernel(const struct activation *activation, int target, tg_dtype dtype)
{
    if (!activation->kernels->selected[target][float_index(dtype)]) make_own_kernels(activation, target);
    return &activation->kernels->own[target][float_index(dtype)];
}

struct search {
    tg_kernel key;
    const tg_kernel **found;
    int capacity, count;
};

static bool is_open_or(const char *asked, const char *text) { return !asked || same_text(asked, text); }

static bool matches(const tg_kernel *key, const tg_kernel *kernel)
{
    return is_open_or(key->op, kernel->op) && is_open_or(key->target, kernel->target) &&
           (key->dtype == TG_NO_DTYPE || key->dtype == kernel->dtype) &&
           is_open_or(key->alias, kernel->alias) &&
           (is_open_or(key->layout, kernel->layout) || same_text(kernel->layout, any_layout));
}

static void consider(struct search *search, const tg_kernel *kernel)
{
    if (!matches(&search->key, kernel)) return;
    if (search->count < search->capacity) search->found[search->count] = kernel;
    search->count++;
}

static void consider_own_kernels(struct search *search, const struct activation *activation)
{
    for (int target = 0; activation && tg_target_name(target); target++)
        for (int i = 0; i < FLOAT_DTYPE_COUNT; i++)
            consider(search, tgi_own_kernel(activation, target, (tg_dtype)(TG_FLOAT32 + i)));
}

int tg_find_kernels(const char *op, const char *target, tg_dtype dtype, const char *layout, const char *alias,
                    const tg_kernel **kernels, int capacity)
{
    if (!tgi_is_array(kernels, capacity, __func__, "kernels")) return -1;
    struct search search = {{op, target, dtype, layout, alias}, kernels, capacity, 0};
    if (op) consider_own_kernels(&search, activation_of(tgi_find_op(op)));
    for (int i = 0; !op && tgi_op_at(i); i++) consider_own_kernels(&search, activation_of(tgi_op_at(i)));
    for (const struct added_kernel *added = first_added; added; added = added->next)
        consider(&search, &added->kernel);
    return search.count;
}

/* Reads a caller's kernel, and finds the activation that it is for. */
static const struct activation *read_kernel(tg_kernel *kernel, const tg_kernel *given, const char *who)
{
    if (!is_given(given, who, "kernel")) return NULL;
    *kernel = *given;
    if (!kernel->op || !kernel->target || !kernel->layout || !kernel->alias || !kernel->forward)
        return tgi_fail_null(TG_ERROR_ARGUMENT,
                             "%s: 'kernel' needs an op, a target, a layout, an alias and a forward loop", who);
    const struct activation *activation = activation_of(tgi_find_op(kernel->op));
    if (!activation)
        return tgi_fail_null(TG_ERROR_ARGUMENT, "%s: the kernel's op '%s' is not an activation with loops", who,
                             kernel->op);
    if (tgi_target_named(kernel->target) < 0)
        return tgi_fail_null(TG_ERROR_ARGUMENT, "%s: this CPU has no target '%s'", who, kernel->target);
    return tgi_check_dtype(kernel->dtype, FLOAT_DTYPES, who) ? NULL : activation;
}

static tg_status call_kernel(const tg_kernel *given, tg_dims shape, const void *x, const void *dy, void *result,
                             const double *parameters, int count, bool is_gradient, const char *who)
{
    tg_kernel kernel;
    int64_t size = 0;
    const struct activation *activation = read_kernel(&kernel, given, who);
    if (!activation || tgi_check_shape(&shape, who, &size) ||
        !tgi_is_array(parameters, count, who, "parameters") || !tgi_is_array(x, size, who, "x") ||
        !tgi_is_array(result, size, who, is_gradient ? "dx" : "y") ||
        (is_gradient && !tgi_is_array(dy, size, who, "dy")))
        return tg_error();
    int most = parameter_count(activation);
    if (count > most || (count < most && activation->attrs[count].is_required))
        return tg_fail(TG_ERROR_ARGUMENT, "%s: '%s' has %d parameters, but got %d", who, kernel.op, most,
                       count);
    if (is_gradient && !kernel.gradient)
        return tg_fail(TG_ERROR_GRADIENT, "%s: gradient function not found in kernel '%s' of '%s'", who,
                       kernel.alias, kernel.op);

    struct activation_use use = with_defaults(activation);
    for (int i = 0; i < count; i++) use.parameters[i] = parameters[i];
    if (tgi_check_parameters(&use, who)) return TG_ERROR_ARGUMENT;
    if (size > 0 && is_gradient) kernel.gradient(x, dy, result, (size_t)size, use.parameters, kernel.context);
    if (size > 0 && !is_gradient) kernel.forward(x, result, (size_t)size, use.parameters, kernel.context);
    return TG_OK;
}

tg_status tg_kernel_run(const tg_kernel *kernel, tg_dims shape, const void *x, void *y,
                        const double *parameters, int parameter_count)
{
    return call_kernel(kernel, shape, x, NULL, y, parameters, parameter_count, false, __func__);
}

tg_status tg_kernel_run_gradient(const tg_kernel *kernel, tg_dims shape, const void *x, const void *dy,
                                 void *dx, const double *parameters, int parameter_count)
{
    return call_kernel(kernel, shape, x, dy, dx, parameters, parameter_count, true, __func__);
}

tg_status tg_register_kernel(const tg_kernel *kernel)
{
    tg_kernel given;
    const struct activation *activation = read_kernel(&given, kernel, __func__);
    struct added_kernel *added =
        activation ? tgi_alloc(1, sizeof *added + strlen(given.layout) + strlen(given.alias) + 2, __func__)
                   : NULL;
    if (!added) return tg_error();
    char *room = added->texts;
    added->kernel = given;
    added->kernel.op = activation->op.name;
    added->kernel.target = tg_target_name(tgi_target_named(given.target));
    added->kernel.layout = keep_text(&room, given.layout);
    added->kernel.alias = keep_text(&room, given.alias);
    atomic_init(&added->next, NULL);

    bool is_taken = same_text(given.alias, own_alias);
    tgi_lock();
    struct added_kernel *_Atomic *end = &first_added;
    for (; *end; end = &(*end)->next)
        is_taken |= matches(&given, &(*end)->kernel) || matches(&(*end)->kernel, &given);
    if (!is_taken) *end = added;
    tgi_unlock();
    if (!is_taken) return TG_OK;
    tgi_free(added);
    return tg_fail(TG_ERROR_ARGUMENT, "%s: the alias '%s' is taken for '%s' on %s in %s", __func__, given.alias,
                   given.op, given.target, tg_dtype_name(given.dtype));
}

_Atomic bool tgi_has_selected_kernel;

tg_status tg_select_kernel(const tg_kernel *kernel)
{
    tg_kernel key;
    const tg_kernel *found = NULL;
    const struct activation *activation = read_kernel(&key, kernel, __func__);
    if (!activation) return tg_error();
    if (tg_find_kernels(key.op, key.target, key.dtype, key.layout, key.alias, &found, 1) == 0)
        return tg_fail(TG_ERROR_ARGUMENT, "%s: '%s' has no registered kernel '%s'", __func__, key.op,
                       key.alias);
    tgi_has_selected_kernel = true;
    activation->kernels->selected[tgi_target_named(key.target)][float_index(key.dtype)] = found;
    return TG_OK;
}
