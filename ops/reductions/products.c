#include "ops/reductions/products.h"

#include "ops/elements/convert.h"
#include "ops/elements/strided.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/elementwise/elementwise.h"
#include "ops/fused.h"
#include "ops/reductions/reduce.h"

/* From running products on both sides: dividing would fail at a zero. */
static tg_tensor *backward_formula(const struct call *call)
{
    const struct reduction *attrs = call->attrs;
    tg_tensor *x = call->inputs[0],
              *dx = tg_reshape(call->inputs[2], tgi_kept_shape(&call->in[0]->shape, attrs->reduced));
    for (int axis = 0; axis < call->in[0]->shape.count; axis++) {
        if (!has_axis(attrs->reduced, axis)) continue;
        tg_tensor *before = tg_cumprod_with(x, axis, true, false),
                  *after = tg_cumprod_with(x, axis, true, true);
        dx = tgi_chain_mul(dx, tg_where(tg_is_nan(after), after, tgi_chain_mul(before, after)));
        x = tg_prod_with(x, TG_DIMS(axis), true);
    }
    return dx;
}

static inline bool is_normal_at(const void *data, int64_t index, tg_dtype dtype)
{
    return dtype == TG_FLOAT32 ? isnormal(((const float *)data)[index])
                               : isnormal(((const double *)data)[index]);
}

/* A zero beats an infinity, which may be only an overflow, but not a NaN. */
static inline double times(double a, double b)
{
    return (a == 0 && isinf(b)) || (b == 0 && isinf(a)) ? 0 : a * b;
}

/* The factors of one result. */
static void view_factors(struct strided *view, const struct value *x, axis_set reduced, int64_t result)
{
    start_view(view, x->dtype);
    for (int axis = 0; axis < x->shape.count; axis++)
        if (has_axis(reduced, axis)) add_view_axis(view, x->shape.at[axis], stride_of(&x->shape, axis));
    for (int axis = x->shape.count - 1; axis >= 0; axis--) {
        if (has_axis(reduced, axis)) continue;
        view->start += result % x->shape.at[axis] * stride_of(&x->shape, axis);
        result /= x->shape.at[axis];
    }
}

/* The formula's way, for one result. `room` holds two doubles for each factor. */
static void multiply_others(const struct call *call, int64_t result, double dy, void *dx, double *room)
{
    const struct value *x = call->in[0];
    int64_t count = x->size / call->in[1]->size;
    void *factors = room + count;
    struct strided view;
    view_factors(&view, x, ((const struct reduction *)call->attrs)->reduced, result);
    tgi_gather_view(factors, x->data, &view);
    double before = 1, after = 1;
    for (int64_t i = 0; i < count; i++) {
        room[i] = before;
        before = times(before, real_at(factors, i, x->dtype));
    }
    for (int64_t i = count - 1; i >= 0; i--) {
        room[i] = dy == 0 ? 0 : times(dy, times(room[i], after));
        after = times(after, real_at(factors, i, x->dtype));
    }
    tgi_convert(factors, x->dtype, room, TG_FLOAT64, count);
    tgi_scatter_view(dx, &view, factors);
}

/* A product that is a normal number has no zero among its factors, and can be divided by each. */
static tg_status backward_kernel(const struct call *call)
{
    const struct value *x = call->in[0], *dy = call->in[2];
    struct value y = *call->in[1], weights = *dy, gradient = *call->out;
    y.shape = weights.shape = tgi_kept_shape(&x->shape, ((const struct reduction *)call->attrs)->reduced);
    COMBINE(LOOP_DIV_NO_NAN, &y, x, &gradient);
    COMBINE(LOOP_CHAIN_MUL, &weights, &gradient, &gradient);

    double *room = NULL;
    for (int64_t i = 0; i < y.size; i++) {
        if (is_normal_at(y.data, i, y.dtype)) continue;
        if (!room && !(room = tgi_alloc((size_t)(x->size / y.size), 2 * sizeof *room, call->who)))
            return TG_ERROR_MEMORY;
        multiply_others(call, i, real_at(dy->data, i, dy->dtype), gradient.data, room);
    }
    tgi_free(room);
    return TG_OK;
}

static tg_status backward_shape(struct call *call)
{
    struct reduction *attrs = call->attrs;
    return tgi_resolve_axes(&attrs->axes, &call->in[0]->shape, call->who, &attrs->reduced);
}

static const struct op backward_op = {
    "prod_backward",
    INPUTS({"x", REAL_DTYPES, INPUT_SAVED}, {"y", REAL_DTYPES, INPUT_SAVED}, {"dy", REAL_DTYPES, INPUT_SAVED}),
    ATTRS(reduction, tgi_reduction_attrs),
    .shape = backward_shape,
    .kernel = backward_kernel,
    .formula = backward_formula,
    .gradient = tgi_gradient_of_formula};

void tgi_prod_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    struct reduction attrs = *(const struct reduction *)node->attrs;
    *dx = tgi_run(&backward_op, (tg_tensor *[]){node->inputs[0], node->output, dy}, 3, &attrs);
}
