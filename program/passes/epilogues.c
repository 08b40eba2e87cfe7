/* Lets a product add its bias and apply its activation while its result is in cache. */
#include "ops/activations/activation.h"
#include "ops/registry.h"
#include "program/passes/passes.h"

static bool is_plain_product(const struct trace *trace, const struct step *step)
{
    const struct value *b = value_in(trace, step->in[1]);
    return b->shape.count == 2 && dtype_in(b->dtype, REAL_DTYPES) && trace->terms[*step->out].readers == 1 &&
           !*(const bool *)tgi_attr_field(step->op, step->attrs, "transpose_a") &&
           !*(const bool *)tgi_attr_field(step->op, step->attrs, "transpose_b");
}

/* Turns `step` into the product as a dense layer, which gives the step's result. */
static tg_status make_affine(struct trace *trace, struct step *step, struct step *product, int bias,
                             const struct op *affine)
{
    int *in =
        store_array(&trace->storage, 3, sizeof(int), (int[]){product->in[0], product->in[1], bias}, step->who);
    void *attrs = in ? tgi_store(&trace->storage, affine->attrs_size, NULL, step->who) : NULL;
    if (!attrs) return TG_ERROR_MEMORY;
    struct step fused = {affine, product->who, attrs, in, step->out, 3, 1, NOT_A_VIEW, step->traced};
    product->op = NULL;
    *step = fused;
    return TG_OK;
}

static tg_status fold_bias(struct trace *trace, struct step *sum, const struct op *matmul,
                           const struct op *affine)
{
    for (int i = 0; i < 2; i++) {
        struct step *product = tgi_producer(trace, sum->in[i], matmul);
        if (product && is_plain_product(trace, product) &&
            same_shape(&value_in(trace, sum->in[1 - i])->shape,
                       &TG_DIMS(value_in(trace, product->in[1])->shape.at[1])))
            return make_affine(trace, sum, product, sum->in[1 - i], affine);
    }
    return TG_OK;
}

static tg_status fold_activation(struct trace *trace, struct step *activation, const struct op *matmul,
                                 const struct op *affine)
{
    const struct term *x = &trace->terms[*activation->in];
    if (x->step == NO_STEP || x->readers > 1 || activation->result_count > 1 ||
        !dtype_in(x->value.dtype, REAL_DTYPES))
        return TG_OK;
    struct step *layer = tgi_producer(trace, *activation->in, trace->steps[x->step].op);
    if (layer && layer->op == matmul && is_plain_product(trace, layer) &&
        make_affine(trace, layer, layer, NO_TERM, affine))
        return TG_ERROR_MEMORY;
    if (!layer || !(layer->op->traits & TAKES_ACTIVATION) ||
        ((const struct activation_use *)layer->attrs)->activation)
        return TG_OK;
    memcpy(layer->attrs, activation->attrs, sizeof(struct activation_use));
    trace->terms[*activation->out].step = x->step;
    *layer->out = *activation->out;
    activation->op = NULL;
    return TG_OK;
}

tg_status tgi_fold_epilogues(struct trace *trace, UNUSED const char *who)
{
    const struct op *matmul = tgi_builtin_op("matmul"), *affine = tgi_builtin_op("affine"),
                    *add = tgi_builtin_op("add");
    for (int index = 0; index < trace->step_count; index++) {
        struct step *step = &trace->steps[index];
        if (!is_fixed_kernel(step)) continue;
        if (step->op == add           ? fold_bias(trace, step, matmul, affine)
            : activation_of(step->op) ? fold_activation(trace, step, matmul, affine)
                                      : TG_OK)
            return TG_ERROR_MEMORY;
    }
    return TG_OK;
}
