/* A small product together with the cheap steps that a gradient puts around it, each of which would take longer
 * to call than to do. Only plans make one, and it has no gradient. */
#ifndef TAPEGRAD_OPS_MATMUL_JOINED_H
#define TAPEGRAD_OPS_MATMUL_JOINED_H

#include "runtime/op/op.h"

/* The first result is a b, plus the sum or else chained with the factor. A second is the sum of b's rows, plus
 * the row. All inputs but a and b may be left out. */
enum { JOINED_SUM, JOINED_A, JOINED_B, JOINED_FACTOR, JOINED_ROW, JOINED_INPUTS };
extern const struct op tgi_joined_product_op;

struct joined_product {
    int m, n, k;
    bool transpose_a, transpose_b, b_is_packed;
};

/* Whether the call is one small product of reals with no bias. Reads only its op, attributes and shapes. */
bool tgi_can_join(const struct call *call, struct joined_product *attrs);

#endif
