/* Products in a plan, which makes the same call many times. So it chooses a small product's loop only once, and
 * joins to it the cheap steps that a gradient puts around it, each of which would take longer to call than to
 * do. */
#ifndef TAPEGRAD_OPS_MATMUL_JOINED_H
#define TAPEGRAD_OPS_MATMUL_JOINED_H

#include "ops/matmul/gemm.h"

/* The first result is a b, plus the sum or else chained with the factor. A second is the sum of b's rows, plus
 * the row. All inputs but a and b may be left out. It has no gradient, and runs only as a ready product. */
enum { JOINED_SUM, JOINED_A, JOINED_B, JOINED_FACTOR, JOINED_ROW, JOINED_INPUTS };
extern const struct op tgi_joined_product_op;

struct joined_product {
    int m, n, k;
    bool transpose_a, transpose_b, b_is_packed;
};

/* These say whether the call of any kernel is one product of reals; and whether a shallow one, with no bias.
 * They read no elements. */
bool tgi_find_product(const struct call *call, struct product *product);
bool tgi_can_join(const struct call *call, struct joined_product *attrs);

/* A call with all worked out but where its elements are. */
struct ready_product {
    struct product product, rows; /* for each result */
    small_loop *loop, *rows_loop;
    const struct value *sum, *a, *b, *bias, *factor, *row;
};

/* False if the call is no product. Its values and attributes must stay where they are. */
bool tgi_make_product_ready(const struct call *call, struct ready_product *ready);

/* The kernel for that call, with the ready product as its attributes. */
tg_status tgi_run_ready_product(const struct call *call);

#endif
