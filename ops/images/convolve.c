/* The three ops of the convolution core. */
#include "ops/images/convolve.h"

#include "ops/matmul/packing.h"
#include "ops/registry.h"
#include "ops/unbroadcast.h"

/* Which role an op computes, and which its two inputs have. */
struct roles {
    enum role result, inputs[2];
};

static const struct op packed_op;

static tg_status convolution_kernel(const struct call *call)
{
    const struct roles *roles = call->op->family;
    const struct convolution *convolution = call->attrs;
    const struct value *out = call->out;
    const void *bias = call->count > 2 && call->in[2] ? call->in[2]->data : NULL;
    if (call->in[0]->size == 0 || call->in[1]->size == 0) {
        int64_t n = last_length(&out->shape);
        struct product nothing = {out->dtype,
                                  out->size / n,
                                  n,
                                  0,
                                  {out->data},
                                  {out->data},
                                  out->data,
                                  n,
                                  .bias = bias,
                                  .use = convolution->use.activation ? &convolution->use : NULL};
        return tgi_multiply(&nothing, call->who);
    }
    struct convolution_operands operands = {
        .bias = bias, .dtype = out->dtype, .filter_is_packed = call->op == &packed_op};
    operands.data[roles->result] = out->data;
    for (int i = 0; i < 2; i++) operands.data[roles->inputs[i]] = call->in[i]->data;
    return tgi_convolve(convolution, roles->result, &operands, call->who);
}

static tg_status convolution_shape(struct call *call)
{
    struct convolution *convolution = call->attrs;
    struct window *w = &convolution->window;
    w->images = call->in[0]->shape.at[0];
    switch (((const struct roles *)call->op->family)->result) {
    case IMAGES: call->out->shape = input_shape(w); break;
    case OUTPUTS: call->out->shape = output_shape(w, convolution->out_channels); break;
    case FILTER:
        call->out->shape.count = w->rank + 2;
        for (int i = 0; i < w->rank; i++) call->out->shape.at[i] = w->axes[WINDOW_AXES - w->rank + i].taps;
        call->out->shape.at[w->rank] = w->channels / convolution->groups;
        call->out->shape.at[w->rank + 1] = convolution->out_channels;
    }
    return TG_OK;
}

static const struct attr convolution_attrs[] = {
    INNER_ACTIVATION_ATTR(convolution, use), MADE_WINDOW_ATTRS(convolution, window),
    INNER_ATTR(convolution, out_channels), INNER_ATTR(convolution, groups)};

static gradient_rule convolution_gradient;

#define COMPUTES(...)                                                                                        \
    ATTRS(convolution, convolution_attrs), .shape = convolution_shape, .kernel = convolution_kernel,         \
                                           .gradient = convolution_gradient, .family = &(const struct roles) \
    {                                                                                                        \
        __VA_ARGS__                                                                                          \
    }

#define FILTERED_INPUTS                                                           \
    INPUTS({"x", REAL_DTYPES, INPUT_SAVED}, {"filter", REAL_DTYPES, INPUT_SAVED}, \
           {"bias", REAL_DTYPES, INPUT_OPTIONAL})

const struct op tgi_convolve_op = {"convolve", FILTERED_INPUTS,
                                   .traits = WORKS_PER_SAMPLE | IS_BILINEAR | TAKES_ACTIVATION,
                                   COMPUTES(OUTPUTS, {IMAGES, FILTER})};
const struct op tgi_convolve_back_op = {"convolve_back", FILTERED_INPUTS,
                                        .traits = WORKS_PER_SAMPLE | IS_BILINEAR | TAKES_ACTIVATION,
                                        COMPUTES(IMAGES, {OUTPUTS, FILTER})};
static const struct op filter_op = {"convolve_for_filter",
                                    INPUTS({"x", REAL_DTYPES, INPUT_SAVED}, {"dy", REAL_DTYPES, INPUT_SAVED}),
                                    .traits = IS_BILINEAR, COMPUTES(FILTER, {IMAGES, OUTPUTS})};

/* With dy in the result's role, an input's gradient is the op that computes that input's role. */
static void convolution_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    static const struct op *const ops[] = {
        [IMAGES] = &tgi_convolve_back_op, [FILTER] = &filter_op, [OUTPUTS] = &tgi_convolve_op};
    const struct roles *roles = node->op->family;
    struct convolution convolution = *(const struct convolution *)node->attrs;
    tg_tensor *by_role[3];
    by_role[roles->result] = dy;
    for (int i = 0; i < 2; i++) by_role[roles->inputs[i]] = node->inputs[i];

    if (node->count > 2 && node->wanted[2]) dx[2] = sum_to_input(node, 2, dy);
    for (int i = 0; i < 2; i++) {
        const struct op *op = ops[roles->inputs[i]];
        const enum role *needs = ((const struct roles *)op->family)->inputs;
        if (node->wanted[i])
            dx[i] = tgi_run(op, (tg_tensor *[]){by_role[needs[0]], by_role[needs[1]], TG_NO_TENSOR},
                            op->input_count, &convolution);
    }
}

static const struct op packed_op = {"packed_convolve",
                                    FILTERED_INPUTS,
                                    ATTRS(convolution, convolution_attrs),
                                    .traits = TAKES_ACTIVATION,
                                    .shape = convolution_shape,
                                    .kernel = convolution_kernel,
                                    .family = &(const struct roles){OUTPUTS, {IMAGES, FILTER}}};

struct packed_form tgi_packed_convolution(const struct call *call)
{
    const struct convolution *c = call->attrs;
    if (call->op != &tgi_convolve_op || c->groups > 1 || call->out->size == 0) return (struct packed_form){0};
    return tgi_packed_form(&packed_op, &(struct product){call->out->dtype, output_pixels(&c->window),
                                                         c->out_channels, call->in[1]->size / c->out_channels,
                                                         .b = row_major(NULL, c->out_channels, false)});
}

const struct op *const tgi_convolve_ops[] = {&tgi_convolve_op, &tgi_convolve_back_op, &filter_op, &packed_op,
                                             NULL};
