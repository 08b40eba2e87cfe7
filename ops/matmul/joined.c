#include "ops/matmul/joined.h"

#include "ops/elementwise/elementwise.h"
#include "ops/matmul/packing.h"

static inline const void *data_if_given(const struct value *value) { return value ? value->data : NULL; }

static tg_status joined_kernel(const struct call *call)
{
    const struct joined_product *attrs = call->attrs;
    const struct value *const *in = call->in, *out = call->out;
    struct product p;
    memset(&p, 0, sizeof p);
    p.dtype = out->dtype, p.m = attrs->m, p.n = p.c_stride = attrs->n, p.k = attrs->k, p.c = out->data;
    p.a = row_major(in[JOINED_A]->data, attrs->transpose_a ? p.m : p.k, attrs->transpose_a);
    p.b = row_major(in[JOINED_B]->data, attrs->transpose_b ? p.k : p.n, attrs->transpose_b);
    if (attrs->b_is_packed) mark_packed(&p);
    p.accumulates = in[JOINED_SUM];
    if (p.accumulates && p.c != in[JOINED_SUM]->data) memcpy(p.c, in[JOINED_SUM]->data, bytes_of(out));
    const void *factor = p.factor = data_if_given(in[JOINED_FACTOR]);
    if (!small_loops(p.dtype)->multiply(&p)) {
        p.factor = NULL;
        if (tgi_multiply(&p, call->who)) return tg_error();
        if (factor) chain_mul_elements(p.dtype, p.c, factor, p.c, out->size);
    }
    if (call->result_count == 1) return TG_OK;

    static const float one_float = 1;
    static const double one_double = 1;
    p.m = 1, p.a = (struct matrix){p.dtype == TG_FLOAT32 ? (const void *)&one_float : &one_double};
    p.c = out[1].data, p.accumulates = false, p.bias = data_if_given(in[JOINED_ROW]);
    return tgi_multiply(&p, call->who);
}

static const struct attr joined_attrs[] = {INNER_ATTR(joined_product, m),
                                           INNER_ATTR(joined_product, n),
                                           INNER_ATTR(joined_product, k),
                                           NUMBER_ATTR(joined_product, transpose_a, 0),
                                           NUMBER_ATTR(joined_product, transpose_b, 0),
                                           INNER_ATTR(joined_product, b_is_packed)};

const struct op tgi_joined_product_op = {"joined_product", INPUTS({"operands", REAL_DTYPES, INPUT_OPTIONAL}),
                                         ATTRS(joined_product, joined_attrs), .traits = WORKS_IN_PLACE,
                                         .kernel = joined_kernel};
