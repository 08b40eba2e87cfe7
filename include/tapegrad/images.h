/* Convolution and pooling, on float images of [batch, height, width, channels]. A bias may be TG_NO_TENSOR. */
#ifndef TAPEGRAD_IMAGES_H
#define TAPEGRAD_IMAGES_H

#include "base.h"
#include "registry.h"

TG_BEGIN_DECLARATIONS

/* Strides and dilations are TG_DIMS(down, across), or TG_NO_DIMS for the default. Padding is one of these two,
 * or TG_DIMS(top, bottom, left, right). */
#define TG_PADDING_VALID TG_NO_DIMS          /* none */
#define TG_PADDING_SAME TG_DIMS_COUNTING(-3) /* ceil(length / stride) results; an odd rest goes last */

/* activation(x * filter + bias), for filter [height, width, in, out]. attrs holds the activation's parameters.
 */
TG_API tg_tensor *tg_conv2d(tg_tensor *x, tg_tensor *filter, tg_tensor *bias, tg_dims padding,
                            const char *activation);
TG_API tg_tensor *tg_conv2d_with(tg_tensor *x, tg_tensor *filter, tg_tensor *bias, tg_dims strides,
                                 tg_dims dilations, tg_dims padding, const char *activation,
                                 const tg_attr *attrs, int attr_count);

/* Filters each channel on its own, with filter [height, width, in, multiplier]. */
TG_API tg_tensor *tg_depthwise_conv2d(tg_tensor *x, tg_tensor *filter, tg_dims strides, tg_dims dilations,
                                      tg_dims padding);

/* The transpose of the convolution that takes an image of the given shape to x, with filter [height, width,
 * out, in]. */
TG_API tg_tensor *tg_conv2d_transpose(tg_tensor *x, tg_tensor *filter, tg_dims shape, tg_dims strides,
                                      tg_dims padding);

/* For x [batch, width, in] and filter [width, in, out]. Explicit padding is TG_DIMS(left, right). */
TG_API tg_tensor *tg_conv1d(tg_tensor *x, tg_tensor *filter, int64_t stride, int64_t dilation, tg_dims padding);

/* The largest or the mean element of each window; padding is not counted. Strides default to the window.
 * The first of a tie gets the gradient. */
TG_API tg_tensor *tg_max_pool(tg_tensor *x, tg_dims window);
TG_API tg_tensor *tg_max_pool_with(tg_tensor *x, tg_dims window, tg_dims strides, tg_dims padding);
TG_API tg_tensor *tg_avg_pool(tg_tensor *x, tg_dims window);
TG_API tg_tensor *tg_avg_pool_with(tg_tensor *x, tg_dims window, tg_dims strides, tg_dims padding);

TG_END_DECLARATIONS

#endif
