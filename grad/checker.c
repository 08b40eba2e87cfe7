/* The gradient checker. Each order is reduced to the gradient of one real number: order 1 to that of a fixed
 * random projection of f, and order 2 to that of a projection of this gradient. */
#include <math.h>

#include "grad/backward.h"
#include "grad/function.h"
#include "runtime/tensors/scope.h"

static const char who[] = "tg_check_gradients";

enum { WIDE_DTYPES = TG_DTYPE_BIT(TG_FLOAT64) | TG_DTYPE_BIT(TG_COMPLEX128) };

struct check {
    tg_function *f;
    void *context;
    int count, varied_count;
    tg_tensor **xs;        /* wide copies */
    tg_tensor **varied;    /* those of them that have gradients */
    tg_tensor **arguments; /* scratch, as is the next */
    tg_tensor **gradients;
    tg_gradient_report worst;
};

static int64_t count_reals(const tg_tensor *x) { return (int64_t)(bytes_of(value_at(x)) / sizeof(double)); }

/* Weights between 0.5 and 1.5 in size, of either sign, that depend only on the salt. */
static tg_tensor *projection(tg_tensor *y, uint64_t salt)
{
    void *data = NULL;
    tg_tensor *weights = tgi_new_tensor(value_at(y)->dtype, &value_at(y)->shape, &data, who);
    for (int64_t i = 0; weights && i < count_reals(weights); i++) {
        salt = salt * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
        double unit = (double)(salt >> 11) * 0x1p-52 - 1;
        ((double *)data)[i] = unit + copysign(0.5, unit);
    }
    return tg_real(tg_sum(tg_mul(y, weights), TG_ALL_AXES));
}

static tg_tensor *projected_value(const struct check *check)
{
    struct thread *thread = tgi_thread();
    for (int i = 0; i < check->count; i++)
        if (!(check->arguments[i] = tgi_handle_to(thread, value_at(check->xs[i]), who))) return NULL;
    tg_tensor *y = tgi_call_function(thread, check->f, check->context, check->arguments, who);
    return y && tgi_check_tensor_dtype(value_at(y)->dtype, WIDE_DTYPES, who, "f(xs)") == TG_OK
               ? projection(y, 0)
               : NULL;
}

/* Ends a tape. Zeros for an unconnected x let the differences show a gradient that was cut. */
static tg_status backward(const struct check *check, tg_tensor *y, tg_tensor **gradients)
{
    return tgi_backward(tgi_thread(), &(struct backward_request){who, &y, (tg_tensor *[]){TG_NO_TENSOR}, 1,
                                                                 check->varied, check->varied_count, gradients,
                                                                 TG_UNCONNECTED_ZEROS, .ends_tape = true});
}

static tg_tensor *objective(const struct check *check, int order)
{
    if (order == 1) return projected_value(check);
    tg_tape_begin();
    if (backward(check, projected_value(check), check->gradients)) return NULL;
    tg_tensor *total = projection(check->gradients[0], 1);
    for (int i = 1; i < check->varied_count; i++)
        total = tg_add(total, projection(check->gradients[i], (uint64_t)i + 1));
    return total;
}

static tg_status objective_at(const struct check *check, int order, tg_tensor *x, int64_t element, double at,
                              double *result)
{
    double *elements = tg_mutable_data(x);
    if (!elements) return tg_error();
    elements[element] = at;
    tg_scope_begin();
    tg_status status = tg_read_doubles(objective(check, order), result, 1);
    tg_scope_end();
    return status;
}

static tg_status compare(struct check *check, int order, int input, const double *analytic)
{
    tg_tensor *x = check->xs[input];
    for (int64_t i = 0; i < count_reals(x); i++) {
        /* This step balances the truncation error against rounding. */
        double at = ((const double *)value_at(x)->data)[i], step = 4e-6 * fmax(1, fabs(at)), above = 0,
               below = 0;
        if (objective_at(check, order, x, i, at + step, &above) ||
            objective_at(check, order, x, i, at - step, &below))
            return tg_error();
        double *elements = tg_mutable_data(x);
        if (!elements) return tg_error();
        elements[i] = at;

        double numeric = (above - below) / ((at + step) - (at - step));
        double error = fabs(analytic[i] - numeric) / fmax(1, fabs(numeric));
        if (!isnan(check->worst.error) && !(error < check->worst.error))
            check->worst = (tg_gradient_report){order, input, i, analytic[i], numeric, error};
    }
    return TG_OK;
}

static tg_status check_order(struct check *check, int order, tg_tensor **analytic)
{
    tg_tape_begin();
    if (backward(check, objective(check, order), analytic)) return tg_error();
    for (int i = 0; i < check->count; i++)
        if (dtype_in(value_at(check->xs[i])->dtype, WIDE_DTYPES) &&
            compare(check, order, i, value_at(*analytic++)->data))
            return tg_error();
    return TG_OK;
}

static tg_status widen_inputs(struct check *check, tg_tensor *const *xs)
{
    for (int i = 0; i < check->count; i++) {
        const struct value *x = value_of(xs[i], who, "x");
        if (!x) return tg_error();
        check->xs[i] = xs[i];
        if (!dtype_in(x->dtype, DIFFERENTIABLE_DTYPES)) continue;
        check->xs[i] = tg_cast(xs[i], dtype_in(x->dtype, COMPLEX_DTYPES) ? TG_COMPLEX128 : TG_FLOAT64);
        if (!check->xs[i]) return tg_error();
        check->varied[check->varied_count++] = check->xs[i];
    }
    return check->varied_count ? TG_OK : tg_fail(TG_ERROR_DTYPE, "%s: no x is a float or complex tensor", who);
}

tg_status tg_check_gradients(tg_function *f, void *context, tg_tensor *const *xs, int count, int order,
                             double tolerance, tg_gradient_report *report)
{
    if (!f) return tgi_fail_missing(who, "f");
    if (!tgi_is_array(xs, count, who, "xs")) return tg_error();
    if (order < 1 || order > 2)
        return tg_fail(TG_ERROR_ARGUMENT, "%s: 'order' must be 1 or 2, but got %d", who, order);
    if (!(tolerance >= 0))
        return tg_fail(TG_ERROR_ARGUMENT, "%s: 'tolerance' must be at least 0, but got %g", who, tolerance);
    size_t n = (size_t)count;
    SCOPED tg_tensor **handles = tgi_alloc(5 * n, sizeof(void *), who);
    if (!handles) return TG_ERROR_MEMORY;

    struct check check = {f, context, count, 0, handles, handles + n, handles + 2 * n, handles + 3 * n, {0}};
    GUARDED guard = begin_guard(tgi_thread());
    tg_tape_pause();
    tg_status status = widen_inputs(&check, xs);
    for (int i = 1; status == TG_OK && i <= order && check.worst.error <= tolerance; i++)
        status = check_order(&check, i, handles + 4 * n);
    if (status) return status;

    const tg_gradient_report *worst = &check.worst;
    if (report) *report = *worst;
    if (worst->error <= tolerance) return TG_OK;
    return tg_fail(TG_ERROR_GRADIENT,
                   "%s: at order %d, element %lld of input %d has gradient %.9g, but differences give %.9g",
                   who, worst->order, (long long)worst->element, worst->input, worst->analytic, worst->numeric);
}
