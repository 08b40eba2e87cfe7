#include <math.h>

#include "ops/attrs.h"
#include "ops/promote.h"
#include "ops/registry.h"

struct attention {
    bool causal;
};

static const struct attr attention_attrs[] = {NUMBER_ATTR(attention, causal, tgi_parse_flag, 0)};

static int64_t steps_of(const struct value *x) { return x->shape.at[x->shape.count - 2]; }

static tg_status attention_shape(struct call *call)
{
    tg_dims batch = {0};
    for (int i = 0; i < call->count; i++) {
        tg_dims own = call->in[i]->shape;
        if (own.count < 2) return tgi_fail_shape(call, "the shape must be [..., steps, d]", i);
        own.count -= 2;
        if (!tgi_broadcast_shapes(&batch, &own))
            return tgi_fail_shapes(call, "the batch axes must broadcast", i - 1, i);
    }
    if (last_length(&call->in[0]->shape) != last_length(&call->in[1]->shape))
        return tgi_fail_shapes(call, "the last axes must be equal", 0, 1);
    return steps_of(call->in[1]) == steps_of(call->in[2])
               ? TG_OK
               : tgi_fail_shapes(call, "the steps must be equal", 1, 2);
}

static tg_tensor *attention_compose(const struct call *call)
{
    /* Scaling q first keeps the products from overflowing early. */
    double depth = (double)max64(last_length(&call->in[0]->shape), 1);
    tg_tensor *scores =
        tg_matmul_with(tg_scale(call->inputs[0], 1 / sqrt(depth)), call->inputs[1], false, true);
    if (((const struct attention *)call->attrs)->causal) {
        tg_tensor *is_seen =
            tg_band_part(tg_ones(TG_BOOL, TG_DIMS(steps_of(call->in[0]), steps_of(call->in[1]))), -1, 0);
        scores = tg_where(is_seen, scores, tg_scalar(-HUGE_VAL));
    }
    return tg_matmul(tg_softmax_in_place(scores, -1, 1), call->inputs[2]);
}

static const struct op attention_op = {
    "attention",
    "softmax(q k' / sqrt(d)) v over [..., steps, d]; if causal, step i sees steps 0 to i",
    INPUTS({"q", FLOAT_DTYPES, 0}, {"k", FLOAT_DTYPES, 0}, {"v", FLOAT_DTYPES, 0}),
    ATTRS(attention, attention_attrs),
    COMPUTES_IN(REAL_DTYPES),
    .shape = attention_shape,
    .compose = attention_compose};

const struct op *const tgi_attention_ops[] = {&attention_op, NULL};

tg_tensor *tg_attention(tg_tensor *q, tg_tensor *k, tg_tensor *v, bool causal)
{
    return tgi_run(&attention_op, (tg_tensor *[]){q, k, v}, 3, &(struct attention){causal});
}
