/* A product copies its second matrix into the order in which tiles read it, or else pays for the strides. With
 * few rows that is up to half of its time, which a program saves by packing weights once, if it runs several
 * times before they change. */
#ifndef TAPEGRAD_OPS_MATMUL_PACKING_H
#define TAPEGRAD_OPS_MATMUL_PACKING_H

#include "ops/matmul/gemm.h"

/* `op` gives the call's very bits from the call's attributes and inputs, but for the second input, which has
 * gone through `pack`. That takes no attributes, keeps the shape, and orders the elements for the current
 * target. Neither op has a gradient. Both are NULL if packing would gain nothing. */
struct packed_form {
    const struct op *op, *pack;
};

/* For the call of any kernel. These read only its op, attributes and shapes. */
struct packed_form tgi_packed_product(const struct call *call);
struct packed_form tgi_packed_convolution(const struct call *call);

/* For those two: the form with this op, if the product gains by it. */
struct packed_form tgi_packed_form(const struct op *op, const struct product *product);

static inline void mark_packed(struct product *product)
{
    product->b = row_major(product->b.data, product->k, true);
    product->b_is_packed = true;
}

#endif
