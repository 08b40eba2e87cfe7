/* Convolutions as layers, and the flatten that follows them. */
#include "nn/layer.h"

enum { MOST_AXES = 3 };

/* Makes a list of one number, or of one for each axis, into one with `repeats` numbers for each axis. Any other
 * list is the op's to judge. */
static tg_dims for_each_axis(tg_dims list, int axes, int repeats)
{
    if (list.count != 1 && list.count != axes) return list;
    tg_dims spread = {axes * repeats};
    for (int i = 0; i < spread.count; i++) spread.at[i] = list.at[list.count == 1 ? 0 : i / repeats];
    return spread;
}

/* Turns the size of a filter into its shape. */
static tg_status find_filter_shape(tg_dims *size, int axes, int64_t split, int64_t whole, int64_t groups,
                                   const char *who)
{
    if (tgi_check_dims(size, who, "size")) return tg_error();
    *size = for_each_axis(*size, axes, 1);
    if (size->count != axes)
        return tg_fail(TG_ERROR_SHAPE, "%s: 'size' must have one length or %d, but got %s", who, axes,
                       DIMS_TEXT(size));
    for (int i = 0; i < axes; i++)
        if (!tgi_is_size(size->at[i], who, "size")) return tg_error();
    if (!tgi_is_size(groups, who, "groups")) return tg_error();
    if (split % groups || whole % groups)
        return tg_fail(TG_ERROR_SHAPE, "%s: %lld groups must divide both %lld and %lld channels", who,
                       (long long)groups, (long long)split, (long long)whole);
    size->at[size->count++] = split / groups;
    size->at[size->count++] = whole;
    return TG_OK;
}

static tg_tensor *convolution(tg_model *model, const char *name, tg_tensor *x, int64_t channels, tg_dims shape,
                              const tg_nn_conv_options *given, bool is_transposed, const char *who)
{
    struct layer layer;
    tg_nn_conv_options options = given ? *given : (tg_nn_conv_options){0};
    const struct value *value = tgi_layer_input(x, FLOAT_DTYPES, 3, who, "x");
    if (!value || !tgi_is_size(channels, who, "channels")) return NULL;
    int axes = value->shape.count - 2;
    if (axes > MOST_AXES)
        return tgi_fail_null(TG_ERROR_SHAPE, "%s: 'x' must be [batch, 1 to 3 lengths, in], but has shape %s",
                             who, DIMS_TEXT(&value->shape));
    int64_t in = last_length(&value->shape), groups = options.groups ? options.groups : 1;
    if (find_filter_shape(&shape, axes, is_transposed ? channels : in, is_transposed ? in : channels, groups,
                          who) ||
        !tgi_begin_layer(&layer, is_transposed ? CONV_TRANSPOSE : CONV, model, name, who))
        return NULL;
    OPEN_LAYER open = &layer;

    double bound = tgi_usual_bound(&shape);
    tg_tensor *filter = layer_weight(&layer, "weight", shape, bound);
    tg_tensor *bias = layer_bias(&layer, "bias", channels, bound, options.no_bias);
    if (!filter || !bias) return end_layer(&layer, NULL);
    tg_conv_options spread = {.strides = for_each_axis(options.strides, axes, 1),
                              .dilations = for_each_axis(options.dilations, axes, 1),
                              .padding = for_each_axis(options.padding, axes, 2),
                              .output_padding = for_each_axis(options.output_padding, axes, 1),
                              .activation = options.activation,
                              .attrs = options.attrs,
                              .attr_count = options.attr_count,
                              .groups = groups};
    return end_layer(&layer, (is_transposed ? tg_conv_transpose : tg_conv)(x, filter, bias, &spread));
}

tg_tensor *tg_nn_conv(tg_model *model, const char *name, tg_tensor *x, int64_t channels, int64_t size,
                      int64_t stride, int64_t padding)
{
    tg_nn_conv_options options = {.strides = TG_DIMS(stride), .padding = TG_DIMS(padding)};
    return convolution(model, name, x, channels, TG_DIMS(size), &options, false, __func__);
}

tg_tensor *tg_nn_conv_with(tg_model *model, const char *name, tg_tensor *x, int64_t channels, tg_dims size,
                           const tg_nn_conv_options *options)
{
    return convolution(model, name, x, channels, size, options, false, __func__);
}

tg_tensor *tg_nn_conv_transpose(tg_model *model, const char *name, tg_tensor *x, int64_t channels, int64_t size,
                                int64_t stride, int64_t padding)
{
    tg_nn_conv_options options = {.strides = TG_DIMS(stride), .padding = TG_DIMS(padding)};
    return convolution(model, name, x, channels, TG_DIMS(size), &options, true, __func__);
}

tg_tensor *tg_nn_conv_transpose_with(tg_model *model, const char *name, tg_tensor *x, int64_t channels,
                                     tg_dims size, const tg_nn_conv_options *options)
{
    return convolution(model, name, x, channels, size, options, true, __func__);
}

tg_tensor *tg_nn_flatten(tg_tensor *x)
{
    const struct value *value = tgi_layer_input(x, ALL_DTYPES, 2, __func__, "x");
    if (!value) return NULL;
    const tg_dims *shape = &value->shape;
    int64_t batch = shape->at[0], places = product_of(shape, 1, shape->count - 1),
            channels = last_length(shape);
    GUARDED formula = tgi_begin_formula(__func__);
    tg_tensor *y = tg_swap_axes(tg_reshape(x, TG_DIMS(batch, places, channels)), 1, 2);
    y = tg_reshape(y, TG_DIMS(batch, channels * places));
    tgi_end_formula(formula, &y, 1);
    return y;
}
