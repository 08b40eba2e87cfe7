#include "ops/reductions/wholes.h"

#include "ops/promote.h"
#include "ops/reductions/reduce.h"

/* Two float64 tensors whose sum is exactly a third: its multiples of 2^32, and the rest. */
struct parts {
    tg_tensor *high, *low;
};

static struct parts parts_of(tg_tensor *x)
{
    tg_tensor *wide = tg_cast(x, TG_FLOAT64), *unit = tg_fill(TG_INT64, TG_NO_DIMS, 0x1p32);
    if (!x || value_at(x)->dtype != TG_INT64) return (struct parts){tg_zeros(TG_FLOAT64, TG_NO_DIMS), wide};
    tg_tensor *units = tg_cast(tg_div(wide, unit), TG_INT64);
    return (struct parts){tg_mul(tg_cast(units, TG_FLOAT64), unit),
                          tg_cast(tg_sub(x, tg_mul(units, unit)), TG_FLOAT64)};
}

tg_tensor *tgi_wide_difference(tg_tensor *a, tg_tensor *b)
{
    struct parts first = parts_of(a), second = parts_of(b);
    return tg_add(tg_sub(first.high, second.high), tg_sub(first.low, second.low));
}

static tg_tensor *statistic_of(const struct call *call, tg_tensor *wide)
{
    return tg_cast(tgi_run(call->op, &wide, 1, call->attrs), TG_FLOAT32);
}

static tg_tensor *run_widened(const struct call *call)
{
    return statistic_of(call, tg_cast(call->inputs[0], TG_FLOAT64));
}

static tg_tensor *run_shifted(const struct call *call)
{
    tg_tensor *x = call->inputs[0],
              *least = tg_min_with(x, ((const struct reduction *)call->attrs)->axes, true);
    return statistic_of(call, tgi_wide_difference(x, least));
}

/* Each part is summed exactly, and cancels against the other before the division rounds. */
static tg_tensor *run_on_parts(const struct call *call)
{
    const struct reduction *attrs = call->attrs;
    struct parts parts = parts_of(call->inputs[0]);
    tg_tensor *high = tg_sum_with(parts.high, attrs->axes, attrs->keep_dims);
    tg_tensor *sum = tg_add(high, tg_sum_with(parts.low, attrs->axes, attrs->keep_dims));
    if (!sum) return NULL;
    int64_t count = call->in[0]->size / value_at(sum)->size;
    return tg_cast(tg_div(sum, tg_scalar((double)count)), TG_FLOAT32);
}

/* float64 holds every integer but those of int64. */
static tg_tensor *adapt(struct call *call, tg_tensor *(*run_int64)(const struct call *call))
{
    const struct value *x = call->in[0];
    if (!dtype_in(x->dtype, WHOLE_DTYPES)) return tgi_promote(call);
    return tgi_run_formula(call, x->dtype == TG_INT64 && x->size > 0 ? run_int64 : run_widened);
}

tg_tensor *tgi_adapt_statistic(struct call *call) { return adapt(call, run_widened); }
tg_tensor *tgi_adapt_spread(struct call *call) { return adapt(call, run_shifted); }
tg_tensor *tgi_adapt_mean(struct call *call) { return adapt(call, run_on_parts); }
