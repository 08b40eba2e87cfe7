/* Activations with a learned or a computed factor. */
#include <math.h>

#include "ops/attrs.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/promote.h"
#include "ops/registry.h"
#include "ops/shapes/joining.h"

static tg_status prelu_shape(struct call *call)
{
    return tgi_broadcast_shapes(&call->out->shape, &call->in[1]->shape)
               ? TG_OK
               : tgi_fail_shapes(call, "the shapes must broadcast", 0, 1);
}

/* The slope of clip is 1 at its bound, and relu's is 0, which makes prelu's alpha at 0. */
static tg_tensor *prelu_compose(const struct call *call)
{
    tg_tensor *x = call->inputs[0];
    return tg_add(tg_relu(x), tgi_chain_mul(tg_clip(x, -HUGE_VAL, 0), call->inputs[1]));
}

static const struct op prelu_op = {"prelu",
                                   "x if x > 0, else alpha x; alpha broadcasts",
                                   INPUTS({"x", FLOAT_DTYPES, 0}, {"alpha", FLOAT_DTYPES, 0}),
                                   .flags = OP_ELEMENTWISE,
                                   COMPUTES_IN(REAL_DTYPES),
                                   .shape = prelu_shape,
                                   .compose = prelu_compose};

struct glu {
    int axis;
};

static const struct attr glu_attrs[] = {AXIS_ATTR(glu, -1)};

static tg_status glu_shape(struct call *call)
{
    int *axis = &((struct glu *)call->attrs)->axis;
    if (tgi_resolve_axis(axis, &call->out->shape, call->who)) return tg_error();
    if (call->out->shape.at[*axis] % 2) return tgi_fail_shape(call, "the axis must have an even length", 0);
    call->out->shape.at[*axis] /= 2;
    return TG_OK;
}

static tg_tensor *glu_compose(const struct call *call)
{
    int axis = ((const struct glu *)call->attrs)->axis;
    int64_t half = call->out->shape.at[axis];
    return tg_mul(tgi_slice_along(call->inputs[0], axis, 0, half),
                  tg_sigmoid(tgi_slice_along(call->inputs[0], axis, half, half)));
}

static const struct op glu_op = {"glu",
                                 "the first half of an axis times the sigmoid of the second",
                                 INPUTS({"x", FLOAT_DTYPES, 0}),
                                 ATTRS(glu, glu_attrs),
                                 COMPUTES_IN(REAL_DTYPES),
                                 .shape = glu_shape,
                                 .compose = glu_compose};

const struct op *const tgi_gated_ops[] = {&prelu_op, &glu_op, NULL};

tg_tensor *tg_prelu(tg_tensor *x, tg_tensor *alpha)
{
    return tgi_run(&prelu_op, (tg_tensor *[]){x, alpha}, 2, NULL);
}

tg_tensor *tg_glu(tg_tensor *x, int axis) { return tgi_run(&glu_op, &x, 1, &(struct glu){axis}); }
