/* Convolution, pooling and resizing, on float images of [batch, height, width, channels]. A bias may be
 * TG_NO_TENSOR. */
#ifndef TAPEGRAD_IMAGES_H
#define TAPEGRAD_IMAGES_H

#include "base.h"
#include "registry.h"

TG_BEGIN_DECLARATIONS

/* Strides and dilations are TG_DIMS(down, across), or TG_NO_DIMS for the default. Padding is one of these two,
 * or TG_DIMS(top, bottom, left, right). Images with a depth, [batch, depth, height, width, channels], take its
 * numbers first. */
#define TG_PADDING_VALID TG_NO_DIMS          /* none */
#define TG_PADDING_SAME TG_DIMS_COUNTING(-3) /* ceil(length / stride) results; an odd rest goes last */

/* activation(x * filter + bias), for filter [height, width, in, out]. attrs holds the activation's parameters.
 */
TG_API tg_tensor *tg_conv2d(tg_tensor *x, tg_tensor *filter, tg_tensor *bias, tg_dims padding,
                            const char *activation);
TG_API tg_tensor *tg_conv2d_with(tg_tensor *x, tg_tensor *filter, tg_tensor *bias, tg_dims strides,
                                 tg_dims dilations, tg_dims padding, const char *activation,
                                 const tg_attr *attrs, int attr_count);

/* The same for filter [depth, height, width, in, out]. */
TG_API tg_tensor *tg_conv3d(tg_tensor *x, tg_tensor *filter, tg_tensor *bias, tg_dims padding,
                            const char *activation);

/* A field left at zero, or NULL for all of them, is the default. */
typedef struct tg_conv_options {
    tg_dims strides, dilations, padding;
    tg_dims output_padding; /* of tg_conv_transpose alone: lengthens each axis of the result at its end */
    const char *activation;
    const tg_attr *attrs; /* the activation's parameters */
    int attr_count;
    int64_t groups; /* each part of the channels out sees only its part of the channels in */
} tg_conv_options;

/* Any convolution, for x [batch, 1 to 3 lengths, in] and filter [as many lengths, in / groups, out]. */
TG_API tg_tensor *tg_conv(tg_tensor *x, tg_tensor *filter, tg_tensor *bias, const tg_conv_options *options);

/* Its transpose, for filter [lengths, out / groups, in]. A length n becomes (n - 1) stride + (taps - 1)
 * dilation + 1 less the padding on both sides, or n stride with TG_PADDING_SAME. */
TG_API tg_tensor *tg_conv_transpose(tg_tensor *x, tg_tensor *filter, tg_tensor *bias,
                                    const tg_conv_options *options);

/* Filters each channel on its own, with filter [height, width, in, multiplier]. */
TG_API tg_tensor *tg_depthwise_conv2d(tg_tensor *x, tg_tensor *filter, tg_dims strides, tg_dims dilations,
                                      tg_dims padding);
TG_API tg_tensor *tg_depthwise_conv2d_with(tg_tensor *x, tg_tensor *filter, tg_tensor *bias,
                                           const tg_conv_options *options);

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
TG_API tg_tensor *tg_max_pool3d(tg_tensor *x, tg_dims window, tg_dims strides, tg_dims padding);
TG_API tg_tensor *tg_avg_pool3d(tg_tensor *x, tg_dims window, tg_dims strides, tg_dims padding);

/* The largest x + filter of each window, for filter [height, width, channels]. Padding is not counted, and the
 * first of a tie gets the gradient. */
TG_API tg_tensor *tg_dilation2d(tg_tensor *x, tg_tensor *filter, tg_dims strides, tg_dims dilations,
                                tg_dims padding);

typedef enum tg_resize_method {
    TG_RESIZE_BILINEAR, /* between the centres of pixels */
    TG_RESIZE_NEAREST   /* pixel i is the old floor(i old / new) */
} tg_resize_method;

/* To size TG_DIMS(height, width), by default bilinearly. With align_corners, the corner pixels stay where they
 * are, and the nearest pixel is found by rounding. */
TG_API tg_tensor *tg_resize(tg_tensor *x, tg_dims size);
TG_API tg_tensor *tg_resize_with(tg_tensor *x, tg_dims size, tg_resize_method method, bool align_corners);

/* Local response normalization: x / (bias + alpha s)^beta, where s is the sum of the squares of the channels
 * within radius. */
TG_API tg_tensor *tg_lrn(tg_tensor *x, int64_t radius, double bias, double alpha, double beta);

/* Makes an image of each place in a block of TG_DIMS(height, width), with the batch varying fastest, and back.
 * The block must divide the images. Any dtype will do. */
TG_API tg_tensor *tg_space_to_batch(tg_tensor *x, tg_dims block);
TG_API tg_tensor *tg_batch_to_space(tg_tensor *x, tg_dims block);

TG_END_DECLARATIONS

#endif
