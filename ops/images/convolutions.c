/* The convolutions that users call, each a way into the one core. */
#include "ops/images/convolve.h"
#include "ops/promote.h"
#include "ops/registry.h"

struct conv {
    struct activation_use activation; /* first, for tgi_run_with_activation */
    tg_dims shape, strides, dilations, padding;
    int64_t stride, dilation;
};

#define STRIDES DIMS_ATTR(conv, strides, 2, {1, 1})
#define DILATIONS DIMS_ATTR(conv, dilations, 2, {1, 1})
#define PADDING TEXT_ATTR(conv, padding, tgi_parse_padding, "valid")

static const struct attr conv2d_attrs[] = {STRIDES, DILATIONS, PADDING,
                                           TEXT_ATTR(conv, activation, tgi_parse_activation, "identity")};
static const struct attr depthwise_conv2d_attrs[] = {STRIDES, DILATIONS, PADDING};
static const struct attr conv2d_transpose_attrs[] = {REQUIRED_ATTR(conv, shape, tgi_parse_dims, TG_ATTR_DIMS),
                                                     STRIDES, PADDING};
static const struct attr conv1d_attrs[] = {NUMBER_ATTR(conv, stride, tgi_parse_int64, 1),
                                           NUMBER_ATTR(conv, dilation, tgi_parse_int64, 1), PADDING};

static tg_status plan(struct convolution *convolution, const struct call *call, const tg_dims *images,
                      const tg_dims *filter)
{
    const struct conv *attrs = call->attrs;
    *convolution = (struct convolution){.use = attrs->activation, .out_channels = filter->at[3]};
    return tgi_make_window(&convolution->window, images, filter->at[0], filter->at[1],
                           &(struct window_attrs){attrs->strides, attrs->dilations, attrs->padding}, call->who);
}

static tg_status plan_forward(struct convolution *convolution, const struct call *call)
{
    const tg_dims *x = &call->in[0]->shape, *filter = &call->in[1]->shape;
    if (x->count == 4 && filter->count == 4 && x->at[3] == filter->at[2])
        return plan(convolution, call, x, filter);
    tgi_fail_shapes(call, "the shapes must be [batch, height, width, in] and [height, width, in, out]", 0, 1);
    return TG_ERROR_SHAPE;
}

static tg_tensor *convolve(tg_tensor *x, tg_tensor *filter, struct convolution *convolution)
{
    return tgi_run(&tgi_convolve_op, (tg_tensor *[]){x, filter, TG_NO_TENSOR}, 3, convolution);
}

static tg_tensor *conv2d_compose(const struct call *call)
{
    struct convolution convolution;
    if (plan_forward(&convolution, call)) return NULL;
    if (call->in[2] && !same_shape(&call->in[2]->shape, &TG_DIMS(convolution.out_channels))) {
        tgi_fail_shapes(call, "there must be one bias for each channel out", 1, 2);
        return NULL;
    }
    struct call planned = *call;
    planned.attrs = &convolution;
    return tgi_run_fused(&tgi_convolve_op, &planned);
}

/* A multiplier is the same as repeating each channel. */
static tg_tensor *depthwise_conv2d_compose(const struct call *call)
{
    struct convolution convolution;
    struct window *window = &convolution.window;
    if (plan_forward(&convolution, call)) return NULL;
    tg_dims repeated = input_shape(window);
    tgi_insert_axis(&repeated, 4, convolution.out_channels);
    convolution.is_depthwise = true;
    convolution.out_channels = window->channels *= convolution.out_channels;
    return convolve(
        tg_reshape(tg_broadcast_to(tg_expand_dims(call->inputs[0], -1), repeated), input_shape(window)),
        tg_reshape(call->inputs[1], TG_DIMS(window->down.taps, window->across.taps, window->channels, 1)),
        &convolution);
}

static tg_tensor *conv2d_transpose_compose(const struct call *call)
{
    const tg_dims *shape = &((const struct conv *)call->attrs)->shape, *filter = &call->in[1]->shape;
    struct convolution convolution;
    int64_t size = 0;
    if (tgi_check_shape(shape, call->who, &size)) return NULL;
    if (shape->count == 4 && filter->count == 4 && shape->at[3] == filter->at[2]) {
        if (plan(&convolution, call, shape, filter)) return NULL;
        tg_dims outputs = output_shape(&convolution.window, convolution.out_channels);
        if (same_shape(&outputs, &call->in[0]->shape))
            return tgi_run(&tgi_convolve_back_op, call->inputs, 2, &convolution);
    }
    return tgi_fail_null(
        TG_ERROR_SHAPE,
        "%s: 'x' has shape %s, which is not what a filter of shape %s makes of images of shape %s", call->who,
        DIMS_TEXT(&call->in[0]->shape), DIMS_TEXT(filter), DIMS_TEXT(shape));
}

/* Images of height 1. */
static tg_tensor *conv1d_compose(const struct call *call)
{
    struct conv *attrs = call->attrs;
    tg_dims x = call->in[0]->shape, filter = call->in[1]->shape, *padding = &attrs->padding;
    if (x.count != 3 || filter.count != 3 || x.at[2] != filter.at[1]) {
        tgi_fail_shapes(call, "the shapes must be [batch, width, in] and [width, in, out]", 0, 1);
        return NULL;
    }
    if (padding->count > 0 && padding->count != 2)
        return tgi_fail_null(TG_ERROR_ARGUMENT,
                             "conv1d: 'padding' must be valid, same or [left, right], but got %s",
                             DIMS_TEXT(padding));
    if (attrs->stride < 1 || attrs->dilation < 1)
        return tgi_fail_null(TG_ERROR_ARGUMENT,
                             "conv1d: 'stride' and 'dilation' must be at least 1, but got %lld and %lld",
                             (long long)attrs->stride, (long long)attrs->dilation);
    if (padding->count == 2) *padding = TG_DIMS(0, 0, padding->at[0], padding->at[1]);
    attrs->strides = TG_DIMS(1, attrs->stride);
    attrs->dilations = TG_DIMS(1, attrs->dilation);
    tgi_insert_axis(&x, 1, 1);
    tgi_insert_axis(&filter, 0, 1);

    struct convolution convolution;
    if (plan(&convolution, call, &x, &filter)) return NULL;
    return tg_squeeze(
        convolve(tg_reshape(call->inputs[0], x), tg_reshape(call->inputs[1], filter), &convolution),
        TG_DIMS(1));
}

#define CONVOLUTION(name, summary, ...)                                           \
    static const struct op name##_op = {                                          \
        #name,                                                                    \
        summary,                                                                  \
        INPUTS({"x", FLOAT_DTYPES, 0}, {"filter", FLOAT_DTYPES, 0}, __VA_ARGS__), \
        ATTRS(conv, name##_attrs),                                                \
        COMPUTES_IN(REAL_DTYPES),                                                 \
        .compose = name##_compose}

CONVOLUTION(conv2d, "activation(x * filter + bias), for filter [height, width, in, out]",
            {"bias", FLOAT_DTYPES, INPUT_OPTIONAL});
CONVOLUTION(depthwise_conv2d, "each channel filtered alone, for filter [height, width, in, multiplier]", );
CONVOLUTION(conv2d_transpose,
            "the transpose of conv2d, for filter [height, width, out, in]; shape is the result's", );
CONVOLUTION(conv1d, "for x [batch, width, in] and filter [width, in, out]", );

const struct op *const tgi_convolution_ops[] = {&conv2d_op, &depthwise_conv2d_op, &conv2d_transpose_op,
                                                &conv1d_op, NULL};

tg_tensor *tg_conv2d(tg_tensor *x, tg_tensor *filter, tg_tensor *bias, tg_dims padding, const char *activation)
{
    return tg_conv2d_with(x, filter, bias, TG_NO_DIMS, TG_NO_DIMS, padding, activation, NULL, 0);
}

tg_tensor *tg_conv2d_with(tg_tensor *x, tg_tensor *filter, tg_tensor *bias, tg_dims strides, tg_dims dilations,
                          tg_dims padding, const char *activation, const tg_attr *attrs, int attr_count)
{
    struct conv conv = {.strides = strides, .dilations = dilations, .padding = padding};
    return tgi_run_with_activation(&conv2d_op, (tg_tensor *[]){x, filter, bias}, activation, attrs, attr_count,
                                   &conv.activation);
}

tg_tensor *tg_depthwise_conv2d(tg_tensor *x, tg_tensor *filter, tg_dims strides, tg_dims dilations,
                               tg_dims padding)
{
    return tgi_run(&depthwise_conv2d_op, (tg_tensor *[]){x, filter}, 2,
                   &(struct conv){.strides = strides, .dilations = dilations, .padding = padding});
}

tg_tensor *tg_conv2d_transpose(tg_tensor *x, tg_tensor *filter, tg_dims shape, tg_dims strides, tg_dims padding)
{
    return tgi_run(&conv2d_transpose_op, (tg_tensor *[]){x, filter}, 2,
                   &(struct conv){.shape = shape, .strides = strides, .padding = padding});
}

tg_tensor *tg_conv1d(tg_tensor *x, tg_tensor *filter, int64_t stride, int64_t dilation, tg_dims padding)
{
    return tgi_run(&conv1d_op, (tg_tensor *[]){x, filter}, 2,
                   &(struct conv){.stride = stride, .dilation = dilation, .padding = padding});
}
