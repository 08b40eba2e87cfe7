/* Running sums and products. Floats accumulate in double. */
#include "ops/attrs.h"
#include "ops/elements/convert.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/promote.h"
#include "ops/reductions/reduce.h"
#include "ops/registry.h"
#include "runtime/platform/pool.h"

struct scan {
    int axis;
    bool exclusive, reverse;
};

static const struct attr scan_attrs[] = {AXIS_ATTR(scan, 0), NUMBER_ATTR(scan, exclusive, 0),
                                         NUMBER_ATTR(scan, reverse, 0)};

static tg_status scan_shape(struct call *call)
{
    call->out->dtype = total_dtype(call->out->dtype);
    return tgi_resolve_axis(&((struct scan *)call->attrs)->axis, &call->out->shape, call->who);
}

/* The recurrence is h[i] = b[i] + a[i] h[i - 1], or with a[i - 1] if exclusive. It is the gradient of cumprod
 * without a division, and its own gradient is the other form, run the other way. */
enum scan_kind { RUNNING_SUM, RUNNING_PRODUCT, RECURRENCE };

/* What the loops are compiled for. */
struct variant {
    enum scan_kind kind;
    tg_dtype dtype;
};

struct job {
    struct variant variant;
    const void *x, *b;
    void *y;
    int64_t width, gap, slab; /* each slab holds `width` lines, which start `gap` apart */
    int64_t first, stride, steps;
    int64_t delay; /* how far x is read behind y */
    bool is_abreast;
};

/* Only the member for the dtype counts. A union would pass reals through the integer registers. */
struct total {
    double real;
    uint64_t whole;
};

ALWAYS_INLINE struct total term_at(const void *x, int64_t at, tg_dtype dtype)
{
    return dtype_in(dtype, REAL_DTYPES) ? (struct total){.real = real_at(x, at, dtype)}
                                        : (struct total){.whole = (uint64_t)whole_at(x, at, dtype)};
}

ALWAYS_INLINE struct total store(void *y, int64_t at, tg_dtype dtype, struct total total)
{
    if (dtype == TG_INT32)
        ((uint32_t *)y)[at] = (uint32_t)total.whole;
    else if (dtype == TG_INT64)
        ((uint64_t *)y)[at] = total.whole;
    else
        set_real_at(y, at, dtype, total.real);
    return total;
}

ALWAYS_INLINE struct total combined(struct variant variant, struct total a, struct total b)
{
    return variant.kind == RUNNING_SUM ? (struct total){a.real + b.real, a.whole + b.whole}
                                       : (struct total){a.real * b.real, a.whole * b.whole};
}

ALWAYS_INLINE struct total starting_total(struct variant variant)
{
    return (struct total){variant.kind == RUNNING_PRODUCT, variant.kind == RUNNING_PRODUCT};
}

/* The recurrence starts from 0, so that any `a` will do for its first step, which has none behind it. */
ALWAYS_INLINE int64_t delay_at(enum scan_kind kind, const struct job *job, int64_t step)
{
    return kind == RECURRENCE && step == 0 ? 0 : job->delay;
}

ALWAYS_INLINE struct total take_step(struct variant variant, const struct job *job, int64_t step, int64_t at,
                                     struct total total)
{
    struct total x = term_at(job->x, at - delay_at(variant.kind, job, step), variant.dtype),
                 next = combined(variant, total, x);
    if (variant.kind == RECURRENCE)
        next.real = real_at(job->b, at, variant.dtype) + (x.real == 0 || total.real == 0 ? 0 : next.real);
    return store(job->y, at, variant.dtype, next);
}

/* Two float32 terms cannot overflow a double, so they are joined first, and the total is waited for half as
 * often. */
ALWAYS_INLINE void scan_alone(struct variant variant, const struct job *job, int64_t at)
{
    struct total total = starting_total(variant);
    int64_t step = 0;
    for (; variant.dtype == TG_FLOAT32 && variant.kind != RECURRENCE && step + 2 <= job->steps;
         step += 2, at += 2 * job->stride) {
        struct total a = term_at(job->x, at - job->delay, TG_FLOAT32),
                     b = term_at(job->x, at + job->stride - job->delay, TG_FLOAT32);
        store(job->y, at, TG_FLOAT32, combined(variant, total, a));
        total = store(job->y, at + job->stride, TG_FLOAT32, combined(variant, total, combined(variant, a, b)));
    }
    for (; step < job->steps; step++, at += job->stride) total = take_step(variant, job, step, at, total);
}

/* Lines go side by side if many are neighbours, or if they are short. */
enum { FEWEST_NEIGHBOURS = 8, SHORT_LINE = 8, MOST_ABREAST = PIECE_DOUBLES };

ALWAYS_INLINE void scan_abreast(struct variant variant, const struct job *job, int64_t at, int64_t count)
{
    union piece totals;
    tg_dtype wide = dtype_in(variant.dtype, REAL_DTYPES) ? TG_FLOAT64 : TG_INT64;
    ROLLED
    for (int64_t j = 0; j < count; j++) store(&totals, j, wide, starting_total(variant));
    for (int64_t step = 0; step < job->steps; step++, at += job->stride) {
        ROLLED
        for (int64_t j = 0; j < count; j++)
            store(&totals, j, wide,
                  take_step(variant, job, step, at + j * job->gap, term_at(&totals, j, wide)));
    }
}

/* The job is a copy, so that no store can be taken to change it. */
ALWAYS_INLINE void scan_lines(struct variant variant, struct job job, int64_t begin, int64_t end)
{
    int64_t place = begin % job.width, start = begin / job.width * job.slab + job.first;
    for (int64_t line = begin, count = 1; line < end; line += count) {
        if (job.is_abreast) {
            count = min64(min64(end - line, job.width - place), MOST_ABREAST);
            scan_abreast(variant, &job, start + place * job.gap, count);
        } else {
            scan_alone(variant, &job, start + place * job.gap);
        }
        if ((place += count) < job.width) continue;
        place = 0;
        start += job.slab;
    }
}

ALWAYS_INLINE void scan_in(tg_dtype dtype, const struct job *job, int64_t begin, int64_t end)
{
    if (job->variant.kind == RUNNING_SUM)
        scan_lines((struct variant){RUNNING_SUM, dtype}, *job, begin, end);
    else if (job->variant.kind == RUNNING_PRODUCT)
        scan_lines((struct variant){RUNNING_PRODUCT, dtype}, *job, begin, end);
    else if (dtype_in(dtype, REAL_DTYPES))
        scan_lines((struct variant){RECURRENCE, dtype}, *job, begin, end);
}

static void scan_range(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const struct job *job = context;
    switch (job->variant.dtype) {
    case TG_FLOAT32: scan_in(TG_FLOAT32, job, begin, end); break;
    case TG_FLOAT64: scan_in(TG_FLOAT64, job, begin, end); break;
    case TG_INT32: scan_in(TG_INT32, job, begin, end); break;
    default: scan_in(TG_INT64, job, begin, end);
    }
}

static struct job plan(const struct call *call)
{
    const struct scan *attrs = call->attrs;
    struct around_axis x = around_axis(&call->out->shape, attrs->axis);
    int64_t stride = attrs->reverse ? -x.inner : x.inner;
    return (struct job){{*(const enum scan_kind *)call->op->family, call->out->dtype},
                        .x = call->in[0]->data,
                        .b = call->in[call->count - 1]->data,
                        .y = call->out->data,
                        .width = x.inner > 1 ? x.inner : x.outer,
                        .gap = x.inner > 1 ? 1 : x.length,
                        .slab = x.length * x.inner,
                        .first = attrs->reverse ? (x.length - 1) * x.inner : 0,
                        .stride = stride,
                        .steps = x.length,
                        .delay = attrs->exclusive ? stride : 0,
                        .is_abreast = x.inner > 1 ? x.inner >= FEWEST_NEIGHBOURS : x.length <= SHORT_LINE};
}

static tg_status scan_kernel(const struct call *call)
{
    const struct value *x = call->in[0], *out = call->out;
    struct job job = plan(call);
    int64_t lines = out->size / job.steps;
    void *widened = NULL;
    if (x->dtype != out->dtype) {
        if (!(job.x = widened = tgi_alloc((size_t)x->size, dtype_size(out->dtype), call->who)))
            return TG_ERROR_MEMORY;
        tgi_convert(widened, out->dtype, x->data, x->dtype, x->size);
    }
    if (job.delay && job.variant.kind != RECURRENCE) { /* each line's first result has no terms */
        tgi_fill(out->data, out->dtype, out->size, job.variant.kind == RUNNING_PRODUCT);
        job.first += job.stride;
        job.steps--;
    }
    parallel_for(scan_range, &job, lines, job.is_abreast ? MOST_ABREAST / 8 : 1, 0.8 * (double)job.steps);
    tgi_free(widened);
    return TG_OK;
}

static gradient_rule cumsum_gradient, cumprod_gradient, recurrence_gradient;

#define SCAN(kind)                                                              \
    ATTRS(scan, scan_attrs), COMPUTES_IN(REAL_DTYPES | WHOLE_DTYPES),           \
        .traits = WORKS_ALONG_AXES, .shape = scan_shape, .kernel = scan_kernel, \
        .family = (const enum scan_kind[])                                      \
    {                                                                           \
        kind                                                                    \
    }

static const struct op cumsum_op = {"cumsum", "running sums; int32 for bool and uint8",
                                    INPUTS({"x", ORDERED_DTYPES, 0}), SCAN(RUNNING_SUM),
                                    .gradient = cumsum_gradient};
static const struct op cumprod_op = {"cumprod",
                                     "running products; int32 for bool and uint8",
                                     INPUTS({"x", ORDERED_DTYPES, INPUT_SAVED}),
                                     SCAN(RUNNING_PRODUCT),
                                     .flags = OP_SAVES_OUTPUT,
                                     .gradient = cumprod_gradient};
static const struct op recurrence_op = {
    "recurrence", INPUTS({"a", REAL_DTYPES, INPUT_SAVED}, {"b", REAL_DTYPES, 0}), SCAN(RECURRENCE),
    .flags = OP_SAVES_OUTPUT, .gradient = recurrence_gradient};

static void cumsum_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    const struct scan *attrs = node->attrs;
    *dx = tg_cumsum_with(dy, attrs->axis, attrs->exclusive, !attrs->reverse);
}

/* Each element moved one step on in the given direction, with `first` coming in. */
static tg_tensor *delayed(const struct node *node, tg_tensor *x, bool reverse, double first)
{
    int axis = ((const struct scan *)node->attrs)->axis;
    tg_dims none = {.count = node->out->shape.count}, one = none;
    one.at[axis] = 1;
    return tg_slice(tg_pad(x, reverse ? none : one, reverse ? one : none, first), reverse ? one : none,
                    node->out->shape);
}

/* The gradient of b in a recurrence whose a is the node's first input. */
static tg_tensor *adjoint(const struct node *node, tg_tensor *dy)
{
    const struct scan *attrs = node->attrs;
    return tgi_run(&recurrence_op, (tg_tensor *[]){node->inputs[0], dy}, 2,
                   &(struct scan){attrs->axis, !attrs->exclusive, !attrs->reverse});
}

/* The gradient of a, where `before` is what the recurrence starts from. */
static tg_tensor *factor_gradient(const struct node *node, tg_tensor *db, double before)
{
    const struct scan *attrs = node->attrs;
    return attrs->exclusive ? tgi_chain_mul(delayed(node, db, !attrs->reverse, 0), node->output)
                            : tgi_chain_mul(db, delayed(node, node->output, attrs->reverse, before));
}

static void cumprod_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    *dx = factor_gradient(node, adjoint(node, dy), 1);
}

static void recurrence_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    dx[1] = adjoint(node, dy);
    if (node->wanted[0]) dx[0] = factor_gradient(node, dx[1], 0);
}

const struct op *const tgi_scan_ops[] = {&cumsum_op, &cumprod_op, &recurrence_op, NULL};

tg_tensor *tg_cumsum_with(tg_tensor *x, int axis, bool exclusive, bool reverse)
{
    return tgi_run(&cumsum_op, &x, 1, &(struct scan){axis, exclusive, reverse});
}

tg_tensor *tg_cumprod_with(tg_tensor *x, int axis, bool exclusive, bool reverse)
{
    return tgi_run(&cumprod_op, &x, 1, &(struct scan){axis, exclusive, reverse});
}

tg_tensor *tg_cumsum(tg_tensor *x, int axis) { return tg_cumsum_with(x, axis, false, false); }
tg_tensor *tg_cumprod(tg_tensor *x, int axis) { return tg_cumprod_with(x, axis, false, false); }
