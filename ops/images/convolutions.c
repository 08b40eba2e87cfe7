/* The convolutions that users call, each a way into the one core. */
#include "ops/images/convolve.h"
#include "ops/promote.h"
#include "ops/registry.h"

struct conv {
    struct activation_use activation; /* first, for tgi_run_with_activation */
    tg_dims strides, dilations, padding, output_padding, shape;
    int64_t groups, stride, dilation;
};

#define STRIDES(...) DIMS_ATTR(conv, strides, STAYS, __VA_ARGS__)
#define DILATIONS(...) DIMS_ATTR(conv, dilations, STAYS, __VA_ARGS__)
#define PADDING TEXT_ATTR(conv, padding, tgi_parse_padding, "valid")
#define ACTIVATION ACTIVATION_ATTR(conv)
#define GROUPS NUMBER_ATTR(conv, groups, 1)

static const struct attr conv_attrs[] = {STRIDES(0), DILATIONS(0), PADDING, ACTIVATION, GROUPS};
static const struct attr conv2d_attrs[] = {STRIDES(2, {1, 1}), DILATIONS(2, {1, 1}), PADDING, ACTIVATION,
                                           GROUPS};
static const struct attr conv3d_attrs[] = {STRIDES(3, {1, 1, 1}), DILATIONS(3, {1, 1, 1}), PADDING, ACTIVATION,
                                           GROUPS};
static const struct attr depthwise_conv2d_attrs[] = {STRIDES(2, {1, 1}), DILATIONS(2, {1, 1}), PADDING,
                                                     ACTIVATION};
static const struct attr conv_transpose_attrs[] = {
    STRIDES(0), DILATIONS(0), PADDING, DIMS_ATTR(conv, output_padding, STAYS, 0), ACTIVATION, GROUPS};
static const struct attr conv2d_transpose_attrs[] = {REQUIRED_DIMS_ATTR(conv, shape, STAYS), STRIDES(2, {1, 1}),
                                                     PADDING};
static const struct attr conv1d_attrs[] = {NUMBER_ATTR(conv, stride, 1), NUMBER_ATTR(conv, dilation, 1),
                                           PADDING};

static tg_tensor *fail_shapes(const struct call *call, const char *problem, int first, int second)
{
    tgi_fail_shapes(call, problem, first, second);
    return NULL;
}

static bool have_rank(const struct call *call, int rank)
{
    return rank >= 1 && rank <= WINDOW_AXES && call->in[0]->shape.count == rank + 2 &&
           call->in[1]->shape.count == rank + 2;
}

static int64_t filter_channels(const struct call *call, bool are_last)
{
    const tg_dims *filter = &call->in[1]->shape;
    return filter->at[filter->count - 2 + are_last];
}

static tg_status check_groups(const struct call *call, int64_t groups)
{
    if (groups < 1 || groups > INT32_MAX)
        return tg_fail(TG_ERROR_ARGUMENT, "%s: 'groups' must be from 1 to %d, but got %lld", call->who,
                       INT32_MAX, (long long)groups);
    if (filter_channels(call, true) % groups == 0) return TG_OK;
    return tg_fail(TG_ERROR_SHAPE,
                   "%s: the last axis of 'filter' must divide into %lld groups, but it has shape %s", call->who,
                   (long long)groups, DIMS_TEXT(&call->in[1]->shape));
}

static struct window_attrs window_attrs_of(const struct call *call)
{
    const struct conv *attrs = call->attrs;
    return (struct window_attrs){attrs->strides, attrs->dilations, attrs->padding};
}

/* Adds the call's bias and activation. */
static tg_tensor *run_core(const struct op *op, const struct call *call, tg_tensor *x, tg_tensor *filter,
                           struct convolution *convolution)
{
    int64_t channels = op == &tgi_convolve_op ? convolution->out_channels : convolution->window.channels;
    tg_tensor *inputs[] = {x, filter, call->count > 2 ? call->inputs[2] : TG_NO_TENSOR};
    if (call->op->input_count == 2) return tgi_run(op, inputs, 3, convolution);
    if (call->in[2] && !same_shape(&call->in[2]->shape, &TG_DIMS(channels)))
        return fail_shapes(call, "there must be one bias for each channel out", 1, 2);
    convolution->use = ((const struct conv *)call->attrs)->activation;
    struct call planned = *call;
    planned.inputs = inputs;
    planned.attrs = convolution;
    return tgi_run_fused(op, &planned);
}

/* The shapes are known to fit the groups. */
static tg_tensor *convolve(const struct call *call, tg_tensor *filter, int64_t groups)
{
    if (!filter) return NULL;
    const tg_dims *shape = &value_at(filter)->shape;
    struct convolution c = {.out_channels = last_length(shape), .groups = groups};
    struct window_attrs attrs = window_attrs_of(call);
    if (tgi_make_window(&c.window, &call->in[0]->shape, shape->at, &attrs, call->who)) return NULL;
    tg_tensor *x = call->inputs[0];
    /* Groups of one channel in and several out are depthwise, once each channel is repeated. */
    if (groups > 1 && groups == c.window.channels && c.out_channels > groups) {
        tg_dims repeated = input_shape(&c.window);
        repeated.at[repeated.count++] = c.out_channels / groups;
        c.groups = c.window.channels = c.out_channels;
        x = tg_reshape(tg_broadcast_to(tg_expand_dims(x, -1), repeated), input_shape(&c.window));
    }
    return run_core(&tgi_convolve_op, call, x, filter, &c);
}

static tg_tensor *convolve_in_groups(const struct call *call, int rank, const char *problem)
{
    int64_t groups = ((const struct conv *)call->attrs)->groups;
    if (!have_rank(call, rank)) return fail_shapes(call, problem, 0, 1);
    if (check_groups(call, groups)) return NULL;
    int64_t channels = last_length(&call->in[0]->shape);
    if (channels % groups != 0 || channels / groups != filter_channels(call, false))
        return fail_shapes(call, groups == 1 ? problem : "the filter must have the channels in of one group", 0,
                           1);
    return convolve(call, call->inputs[1], groups);
}

static tg_tensor *conv_compose(const struct call *call)
{
    return convolve_in_groups(call, call->in[0]->shape.count - 2,
                              "the shapes must be [batch, 1 to 3 lengths, in] and [as many lengths, in, out]");
}

static tg_tensor *conv1d_compose(const struct call *call)
{
    struct conv *attrs = call->attrs;
    if (attrs->stride < 1 || attrs->dilation < 1)
        return tgi_fail_null(TG_ERROR_ARGUMENT,
                             "%s: 'stride' and 'dilation' must be at least 1, but got %lld and %lld", call->who,
                             (long long)attrs->stride, (long long)attrs->dilation);
    attrs->strides = TG_DIMS(attrs->stride);
    attrs->dilations = TG_DIMS(attrs->dilation);
    attrs->groups = 1;
    return convolve_in_groups(call, 1, "the shapes must be [batch, width, in] and [width, in, out]");
}

#define FLAT_SHAPES "the shapes must be [batch, height, width, in] and [height, width, in, out]"

static tg_tensor *conv2d_compose(const struct call *call) { return convolve_in_groups(call, 2, FLAT_SHAPES); }

static tg_tensor *conv3d_compose(const struct call *call)
{
    return convolve_in_groups(
        call, 3, "the shapes must be [batch, depth, height, width, in] and [depth, height, width, in, out]");
}

static tg_tensor *depthwise_conv2d_compose(const struct call *call)
{
    const int64_t *filter = call->in[1]->shape.at;
    if (!have_rank(call, 2) || call->in[0]->shape.at[3] != filter[2])
        return fail_shapes(call, FLAT_SHAPES, 0, 1);
    return convolve(
        call, tg_reshape(call->inputs[1], TG_DIMS(filter[0], filter[1], filter[2] > 0, filter[2] * filter[3])),
        max64(filter[2], 1));
}

static tg_tensor *conv_transpose_compose(const struct call *call)
{
    const struct conv *attrs = call->attrs;
    const tg_dims *x = &call->in[0]->shape;
    if (!have_rank(call, x->count - 2) || last_length(x) != filter_channels(call, true))
        return fail_shapes(
            call, "the shapes must be [batch, 1 to 3 lengths, in] and [as many lengths, out, in]", 0, 1);
    struct convolution c = {.out_channels = last_length(x), .groups = attrs->groups};
    struct window_attrs given = window_attrs_of(call);
    int64_t size = 0;
    if (check_groups(call, c.groups) ||
        tgi_check_shape(&TG_DIMS(c.groups, filter_channels(call, false)), call->who, &size) ||
        tgi_make_window_back(&c.window, x, call->in[1]->shape.at, &given, &attrs->output_padding, call->who))
        return NULL;
    c.window.channels = size;
    return run_core(&tgi_convolve_back_op, call, call->inputs[0], call->inputs[1], &c);
}

static tg_tensor *conv2d_transpose_compose(const struct call *call)
{
    const struct conv *attrs = call->attrs;
    const tg_dims *shape = &attrs->shape, *filter = &call->in[1]->shape;
    int64_t size = 0;
    if (tgi_check_shape(shape, call->who, &size)) return NULL;
    if (shape->count == 4 && filter->count == 4 && shape->at[3] == filter->at[2]) {
        struct convolution c = {.out_channels = filter->at[3], .groups = 1};
        struct window_attrs given = {attrs->strides, TG_NO_DIMS, attrs->padding};
        if (tgi_make_window(&c.window, shape, filter->at, &given, call->who)) return NULL;
        tg_dims outputs = output_shape(&c.window, c.out_channels);
        if (same_shape(&outputs, &call->in[0]->shape))
            return run_core(&tgi_convolve_back_op, call, call->inputs[0], call->inputs[1], &c);
    }
    return tgi_fail_null(
        TG_ERROR_SHAPE,
        "%s: 'x' has shape %s, which is not what a filter of shape %s makes of images of shape %s", call->who,
        DIMS_TEXT(&call->in[0]->shape), DIMS_TEXT(filter), DIMS_TEXT(shape));
}

#define CONVOLUTION(name, summary, ...)                                           \
    static const struct op name##_op = {                                          \
        #name,                                                                    \
        summary,                                                                  \
        INPUTS({"x", FLOAT_DTYPES, 0}, {"filter", FLOAT_DTYPES, 0}, __VA_ARGS__), \
        ATTRS(conv, name##_attrs),                                                \
        COMPUTES_IN(REAL_DTYPES),                                                 \
        .compose = name##_compose}
#define BIAS                                 \
    {                                        \
        "bias", FLOAT_DTYPES, INPUT_OPTIONAL \
    }

CONVOLUTION(conv2d, "activation(x * filter + bias), for filter [height, width, in / groups, out]", BIAS);
CONVOLUTION(depthwise_conv2d, "each channel filtered alone, for filter [height, width, in, multiplier]", BIAS);
CONVOLUTION(conv2d_transpose,
            "the transpose of conv2d, for filter [height, width, out, in]; shape is the result's", );
CONVOLUTION(conv1d, "for x [batch, width, in] and filter [width, in, out]", );
CONVOLUTION(conv3d, "conv2d with depth first, for filter [depth, height, width, in / groups, out]", BIAS);
CONVOLUTION(conv, "conv2d for images with 1 to 3 axes between batch and channels", BIAS);
CONVOLUTION(conv_transpose,
            "the transpose of conv, for filter [lengths..., out / groups, in]; works out its own shape", BIAS);

const struct op *const tgi_convolution_ops[] = {&conv2d_op,           &depthwise_conv2d_op,
                                                &conv2d_transpose_op, &conv1d_op,
                                                &conv3d_op,           &conv_op,
                                                &conv_transpose_op,   NULL};

static tg_tensor *run_with_options(const struct op *op, tg_tensor *x, tg_tensor *filter, tg_tensor *bias,
                                   const tg_conv_options *given)
{
    tg_tensor *inputs[] = {x, filter, bias};
    tg_conv_options options = given ? *given : (tg_conv_options){0};
    if (options.output_padding.count && op != &conv_transpose_op)
        return tgi_fail_null(TG_ERROR_ARGUMENT, "%s: only a transposed convolution takes 'output_padding'",
                             op->name);
    if (options.groups && op == &depthwise_conv2d_op)
        return tgi_fail_null(TG_ERROR_ARGUMENT, "%s: takes no 'groups', since each channel is one", op->name);
    struct conv conv = {.strides = options.strides,
                        .dilations = options.dilations,
                        .padding = options.padding,
                        .output_padding = options.output_padding,
                        .groups = options.groups ? options.groups : 1};
    return tgi_run_with_activation(op, inputs, options.activation ? options.activation : "identity",
                                   options.attrs, options.attr_count, &conv.activation);
}

tg_tensor *tg_conv(tg_tensor *x, tg_tensor *filter, tg_tensor *bias, const tg_conv_options *options)
{
    return run_with_options(&conv_op, x, filter, bias, options);
}

tg_tensor *tg_conv_transpose(tg_tensor *x, tg_tensor *filter, tg_tensor *bias, const tg_conv_options *options)
{
    return run_with_options(&conv_transpose_op, x, filter, bias, options);
}

tg_tensor *tg_conv2d(tg_tensor *x, tg_tensor *filter, tg_tensor *bias, tg_dims padding, const char *activation)
{
    return tg_conv2d_with(x, filter, bias, TG_NO_DIMS, TG_NO_DIMS, padding, activation, NULL, 0);
}

tg_tensor *tg_conv2d_with(tg_tensor *x, tg_tensor *filter, tg_tensor *bias, tg_dims strides, tg_dims dilations,
                          tg_dims padding, const char *activation, const tg_attr *attrs, int attr_count)
{
    struct conv conv = {.strides = strides, .dilations = dilations, .padding = padding, .groups = 1};
    return tgi_run_with_activation(&conv2d_op, (tg_tensor *[]){x, filter, bias}, activation, attrs, attr_count,
                                   &conv.activation);
}

tg_tensor *tg_conv3d(tg_tensor *x, tg_tensor *filter, tg_tensor *bias, tg_dims padding, const char *activation)
{
    struct conv conv = {.padding = padding, .groups = 1};
    return tgi_run_with_activation(&conv3d_op, (tg_tensor *[]){x, filter, bias}, activation, NULL, 0,
                                   &conv.activation);
}

tg_tensor *tg_depthwise_conv2d(tg_tensor *x, tg_tensor *filter, tg_dims strides, tg_dims dilations,
                               tg_dims padding)
{
    return tg_depthwise_conv2d_with(x, filter, TG_NO_TENSOR, &(tg_conv_options){strides, dilations, padding});
}

tg_tensor *tg_depthwise_conv2d_with(tg_tensor *x, tg_tensor *filter, tg_tensor *bias,
                                    const tg_conv_options *options)
{
    return run_with_options(&depthwise_conv2d_op, x, filter, bias, options);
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
