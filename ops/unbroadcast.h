/* The gradient of a broadcast. */
#ifndef TAPEGRAD_OPS_UNBROADCAST_H
#define TAPEGRAD_OPS_UNBROADCAST_H

#include "runtime/op/op.h"

/* Undoes a broadcast: sums x down to the shape. May return x itself. */
tg_tensor *tgi_sum_to(tg_tensor *x, const tg_dims *shape);

static inline tg_tensor *sum_to_input(const struct node *node, int input, tg_tensor *gradient)
{
    return tgi_sum_to(gradient, &node->in[input].shape);
}

static inline tg_tensor *reshaped_if_other(tg_tensor *x, tg_dims shape)
{
    return x && !same_shape(&value_at(x)->shape, &shape) ? tg_reshape(x, shape) : x;
}

#endif
