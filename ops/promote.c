#include "ops/promote.h"

static inline bool promotes(const struct call *call, int i)
{
    return is_promoted(input_at(call->op, i), call->in[i]);
}

/* TG_NO_DTYPE, with the error set, if there is none. */
static tg_dtype common_dtype(const struct call *call)
{
    tg_dtype common = TG_NO_DTYPE;
    bool has_weak = false;
    for (int i = 0; i < call->count; i++) {
        if (!promotes(call, i)) continue;
        if (call->in[i]->is_weak && (call->op->flags & OP_ELEMENTWISE)) {
            has_weak = true;
            continue;
        }
        tg_dtype dtype = call->in[i]->dtype, both = common ? tgi_promote_dtypes(common, dtype) : dtype;
        if (!both)
            tg_fail(TG_ERROR_DTYPE, "%s: '%s' is a %s tensor, which does not mix with %s", call->who,
                    input_at(call->op, i)->name, tg_dtype_name(dtype), tg_dtype_name(common));
        if (!(common = both)) return TG_NO_DTYPE;
    }
    return has_weak && !dtype_in(common, DIFFERENTIABLE_DTYPES) ? TG_FLOAT32 : common;
}

static bool can_compute_in(const struct call *call, tg_dtype dtype)
{
    bool reads_halves = (call->op->flags & OP_READS_HALVES) && !keeps_derivatives(call->thread);
    return dtype_in(dtype, call->op->native_dtypes | (reads_halves ? HALF_DTYPES : 0));
}

/* An element-wise op that makes float32 of nothing but integers and scalars. float32 would round those first.
 */
static bool needs_doubles(const struct call *call, tg_dtype computed)
{
    if (computed != TG_FLOAT32 || !(call->op->flags & OP_ELEMENTWISE)) return false;
    dtype_set strong = 0;
    for (int i = 0; i < call->count; i++)
        if (promotes(call, i) && !call->in[i]->is_weak) strong |= TG_DTYPE_BIT(call->in[i]->dtype);
    return (strong & (TG_DTYPE_BIT(TG_INT32) | TG_DTYPE_BIT(TG_INT64))) && !(strong & FLOAT_DTYPES);
}

static tg_tensor *run_promoted(const struct call *call)
{
    tg_dtype common = common_dtype(call), computed = can_compute_in(call, common) ? common : TG_FLOAT32;
    bool is_widened = needs_doubles(call, computed);
    if (is_widened) computed = TG_FLOAT64;
    SCOPED tg_tensor **inputs = tgi_alloc((size_t)call->count, sizeof(void *), call->who);
    if (!inputs) return NULL;
    bool is_half = dtype_in(common, HALF_DTYPES);
    for (int i = 0; i < call->count; i++) {
        inputs[i] = call->inputs[i];
        if (promotes(call, i))
            inputs[i] = cast_if_other(is_half ? cast_if_other(inputs[i], common) : inputs[i], computed);
    }
    tg_tensor *first = tgi_run_with_inputs(call, inputs), **results = call->results ? call->results : &first;
    for (int i = 0; first && (is_widened || is_half) && i < call->result_count; i++)
        if (results[i] != TG_NO_TENSOR && value_at(results[i])->dtype == (is_widened ? TG_FLOAT64 : TG_FLOAT32))
            results[i] = tg_cast(results[i], is_widened ? TG_FLOAT32 : common);
    return *results;
}

bool tgi_is_on_weak_scalars(const struct call *call)
{
    for (int i = 0; i < call->count; i++)
        if (promotes(call, i) ? !call->in[i]->is_weak : call->in[i] && call->in[i]->shape.count > 0)
            return false;
    return is_pointwise(call->op) && call->result_count == 1;
}

tg_tensor *tgi_run_on_doubles(const struct call *call)
{
    tg_tensor *inputs[MOST_INPUTS];
    for (int i = 0; i < call->count; i++)
        inputs[i] = promotes(call, i) ? tg_cast(call->inputs[i], TG_FLOAT64) : call->inputs[i];
    tg_tensor *y = tgi_run_with_inputs(call, inputs);
    tg_dtype dtype = y ? value_at(y)->dtype : TG_NO_DTYPE;
    return dtype == TG_FLOAT64 ? weakened(y) : dtype == TG_COMPLEX128 ? tg_cast(y, TG_COMPLEX64) : y;
}

tg_tensor *tgi_promote(struct call *call)
{
    if (tgi_is_on_weak_scalars(call)) return tgi_run_formula(call, tgi_run_on_doubles);
    tg_dtype common = common_dtype(call);
    if (!common) return NULL;
    bool is_ready = can_compute_in(call, common);
    for (int i = 0; i < call->count; i++)
        if (promotes(call, i) && call->in[i]->dtype != common) is_ready = false;
    return is_ready ? tgi_run_unadapted(call) : tgi_run_formula(call, run_promoted);
}
