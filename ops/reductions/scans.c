/* Running sums and products. Floats accumulate in double. */
#include "ops/attrs.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/promote.h"
#include "ops/reductions/lines.h"
#include "ops/registry.h"

struct scan {
    int axis;
    bool exclusive, reverse;
};

static const struct attr scan_attrs[] = {NUMBER_ATTR(scan, axis, tgi_parse_int, 0),
                                         NUMBER_ATTR(scan, exclusive, tgi_parse_flag, 0),
                                         NUMBER_ATTR(scan, reverse, tgi_parse_flag, 0)};

static tg_status scan_shape(struct call *call)
{
    call->out->dtype = total_dtype(call->out->dtype);
    return tgi_resolve_axis(&((struct scan *)call->attrs)->axis, &call->out->shape, call->who);
}

ALWAYS_INLINE void scan_line(const struct line *line, bool multiplies)
{
    const struct scan *attrs = line->call->attrs;
    union number total =
        line->is_real ? (union number){.real = multiplies} : (union number){.whole = multiplies};
    for (int64_t step = 0; step < line->length; step++) {
        int64_t i = attrs->reverse ? line->length - 1 - step : step;
        union number before = total, x = line->in[0][i];
        if (line->is_real)
            total.real = multiplies ? total.real * x.real : total.real + x.real;
        else
            total.whole = (int64_t)(multiplies ? (uint64_t)total.whole * (uint64_t)x.whole
                                               : (uint64_t)total.whole + (uint64_t)x.whole);
        line->out[i] = attrs->exclusive ? before : total;
    }
}

static void sum_line(const struct line *line) { scan_line(line, false); }
static void prod_line(const struct line *line) { scan_line(line, true); }

/* h[i] = b[i] + a[i] h[i - 1], or with a[i - 1] if exclusive. This is the gradient of cumprod without a
 * division, and its own gradient is the other form, run the other way. */
static void recurrence_line(const struct line *line)
{
    const struct scan *attrs = line->call->attrs;
    double h = 0, earlier_a = 0;
    for (int64_t step = 0; step < line->length; step++) {
        int64_t i = attrs->reverse ? line->length - 1 - step : step;
        double a = attrs->exclusive ? earlier_a : line->in[0][i].real;
        line->out[i].real = h = line->in[1][i].real + (a == 0 || h == 0 ? 0 : a * h);
        earlier_a = line->in[0][i].real;
    }
}

struct scan_family {
    line_task *task;
};

static tg_status scan_kernel(const struct call *call)
{
    return tgi_for_each_line(call, ((const struct scan *)call->attrs)->axis,
                             ((const struct scan_family *)call->op->family)->task, 2);
}

static gradient_rule cumsum_gradient, cumprod_gradient, recurrence_gradient;

#define SCAN(line_task)                                                                   \
    ATTRS(scan, scan_attrs), COMPUTES_IN(REAL_DTYPES | WHOLE_DTYPES),                     \
        .shape = scan_shape, .kernel = scan_kernel, .family = &(const struct scan_family) \
    {                                                                                     \
        line_task                                                                         \
    }

static const struct op cumsum_op = {"cumsum", "running sums; int32 for bool and uint8",
                                    INPUTS({"x", ORDERED_DTYPES, 0}), SCAN(sum_line),
                                    .gradient = cumsum_gradient};
static const struct op cumprod_op = {"cumprod",
                                     "running products; int32 for bool and uint8",
                                     INPUTS({"x", ORDERED_DTYPES, INPUT_SAVED}),
                                     SCAN(prod_line),
                                     .flags = OP_SAVES_OUTPUT,
                                     .gradient = cumprod_gradient};
static const struct op recurrence_op = {
    "recurrence", INPUTS({"a", REAL_DTYPES, INPUT_SAVED}, {"b", REAL_DTYPES, 0}), SCAN(recurrence_line),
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
