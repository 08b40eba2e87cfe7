/* The one convolution core. Images, filter and outputs are tied by one sum of products, so each follows from
 * the other two, and the three ops that say so are all of each other's gradients. */
#ifndef TAPEGRAD_OPS_IMAGES_CONVOLVE_H
#define TAPEGRAD_OPS_IMAGES_CONVOLVE_H

#include "ops/activations/activation.h"
#include "ops/images/window.h"

struct convolution {
    struct activation_use use; /* first, for tgi_run_fused; its activation may be NULL */
    struct window window;
    int64_t out_channels;
    int64_t groups; /* the filter is [taps..., channels / groups, out_channels] */
};

/* From images, or from outputs, with a filter and an optional bias. Their shapes must fit the convolution. */
extern const struct op tgi_convolve_op, tgi_convolve_back_op;

enum role { IMAGES, FILTER, OUTPUTS };

struct convolution_operands {
    void *data[3]; /* by role; none is empty */
    const void *bias;
    tg_dtype dtype;
    bool filter_is_packed; /* only for the outputs, in one group */
};

/* Fills the result's role from the two others. */
tg_status tgi_convolve(const struct convolution *convolution, enum role result,
                       const struct convolution_operands *operands, const char *who);

#endif
