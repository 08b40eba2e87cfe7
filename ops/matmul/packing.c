#include "ops/matmul/packing.h"

#include "ops/registry.h"

static const struct op pack_op, pack_transposed_op;

/* Every axis but the last counts rows. */
static tg_status pack_kernel(const struct call *call)
{
    const struct value *x = call->in[0];
    bool is_transposed = call->op == &pack_transposed_op;
    int64_t columns = last_length(&x->shape), rows = x->size / columns;
    gemm_loops(x->dtype)->pack(call->out->data, row_major(x->data, columns, is_transposed),
                               is_transposed ? columns : rows, is_transposed ? rows : columns);
    return TG_OK;
}

static const struct op pack_op = {"pack", INPUTS({"x", REAL_DTYPES, 0}), .kernel = pack_kernel};
static const struct op pack_transposed_op = {"pack_transposed", INPUTS({"x", REAL_DTYPES, 0}),
                                             .kernel = pack_kernel};

const struct op *const tgi_packing_ops[] = {&pack_op, &pack_transposed_op, NULL};

struct packed_form tgi_packed_form(const struct op *op, const struct product *p)
{
    enum { MOST_ROWS = 512 }; /* with more, the gain is not worth a second copy of the weights */
    if (!dtype_in(p->dtype, REAL_DTYPES) || p->m <= THIN_SIDE || p->m > MOST_ROWS || p->k < 2 ||
        p->n < gemm_loops(p->dtype)->tile_columns)
        return (struct packed_form){0};
    if (p->b.column_stride != 1) return (struct packed_form){op, &pack_transposed_op};
    bool is_spread_out = p->n > gemm_loops(p->dtype)->tile_columns &&
                         p->k * p->n * (int64_t)dtype_size(p->dtype) > UNPACKED_BYTES;
    return is_spread_out ? (struct packed_form){op, &pack_op} : (struct packed_form){0};
}
