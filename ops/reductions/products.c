#include "ops/reductions/products.h"

#include "ops/elements/convert.h"
#include "ops/elements/strided.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/elementwise/elementwise.h"
#include "ops/reductions/reduce.h"

/* From running products on both sides: dividing would fail at a zero. */
void tgi_prod_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    const struct reduction *attrs = node->attrs;
    tg_tensor *x = node->inputs[0];
    *dx = tgi_with_reduced_axes(node, dy);
    for (int axis = 0; axis < node->in[0].shape.count; axis++) {
        if (!has_axis(attrs->reduced, axis)) continue;
        tg_tensor *before = tg_cumprod_with(x, axis, true, false),
                  *after = tg_cumprod_with(x, axis, true, true);
        *dx = tgi_chain_mul(*dx, tg_where(tg_is_nan(after), after, tgi_chain_mul(before, after)));
        x = tg_prod_with(x, TG_DIMS(axis), true);
    }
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

/* The rule's way, for one result. `room` holds two doubles for each factor. */
static void multiply_others(const struct node *node, int64_t result, double dy, void *dx, double *room)
{
    const struct value *x = &node->in[0];
    int64_t count = x->size / node->out->size;
    void *factors = room + count;
    struct strided view;
    view_factors(&view, x, ((const struct reduction *)node->attrs)->reduced, result);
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
tg_status tgi_prod_gradient_kernel(const struct node *node, const struct value *dy, void *const *dx)
{
    const struct value *x = &node->in[0];
    if (x->size == 0) return TG_OK;
    struct value y = *node->out, weights = *dy, gradient = *x;
    y.shape = weights.shape = tgi_kept_shape(&x->shape, ((const struct reduction *)node->attrs)->reduced);
    gradient.data = *dx;
    tgi_combine(LOOP_DIV_NO_NAN, &y, x, &gradient);
    tgi_combine(LOOP_CHAIN_MUL, &weights, &gradient, &gradient);

    double *room = NULL;
    for (int64_t i = 0; i < y.size; i++) {
        if (is_normal_at(y.data, i, y.dtype)) continue;
        if (!room && !(room = tgi_alloc((size_t)(x->size / y.size), 2 * sizeof *room, node->who)))
            return TG_ERROR_MEMORY;
        multiply_others(node, i, real_at(dy->data, i, dy->dtype), *dx, room);
    }
    tgi_free(room);
    return TG_OK;
}
