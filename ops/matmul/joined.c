#include "ops/matmul/joined.h"

#include "ops/elementwise/elementwise.h"
#include "ops/matmul/packing.h"

static const struct value left_out;

static inline const struct value *or_left_out(const struct value *value) { return value ? value : &left_out; }

static inline void describe_joined(const struct call *call, struct ready_product *ready)
{
    static const float one_float = 1;
    static const double one_double = 1;
    const struct joined_product *attrs = call->attrs;
    const struct value *const *in = call->in;
    struct product *p = &ready->product;
    *p = (struct product){call->out->dtype,
                          attrs->m,
                          attrs->n,
                          attrs->k,
                          row_major(NULL, attrs->transpose_a ? attrs->m : attrs->k, attrs->transpose_a),
                          row_major(NULL, attrs->transpose_b ? attrs->k : attrs->n, attrs->transpose_b),
                          .c_stride = attrs->n};
    if (attrs->b_is_packed) mark_packed(p);
    ready->rows = *p, ready->rows.m = 1, ready->rows.bias = in[JOINED_ROW];
    ready->rows.a = (struct matrix){p->dtype == TG_FLOAT32 ? (const void *)&one_float : &one_double};
    ready->rows_loop = small_loops(p->dtype)->choose(&ready->rows);
    p->accumulates = in[JOINED_SUM], p->factor = in[JOINED_FACTOR];
    ready->factor = or_left_out(in[JOINED_FACTOR]), ready->row = or_left_out(in[JOINED_ROW]);
}

/* The choice of a loop asks only whether there is a bias or a factor, so any pointer stands for those. */
COLD bool tgi_make_product_ready(const struct call *call, struct ready_product *ready)
{
    struct product *p = &ready->product;
    bool is_joined = call->op == &tgi_joined_product_op;
    ready->factor = &left_out;
    if (is_joined)
        describe_joined(call, ready);
    else if (!tgi_find_product(call, p))
        return false;
    int first = is_joined || p->accumulates;
    ready->sum = call->in[0], ready->a = call->in[first], ready->b = call->in[first + 1];
    p->bias = !first && call->count == 3 ? call->in[2] : NULL;
    ready->bias = or_left_out(p->bias);
    ready->loop = small_loops(p->dtype)->choose(p);
    return true;
}

NEVER_INLINE static tg_status multiply_in_general(struct product *p, const char *who)
{
    const void *factor = p->factor;
    p->factor = NULL;
    if (tgi_multiply(p, who)) return tg_error();
    if (factor) chain_mul_elements(p->dtype, p->c, factor, p->c, p->m * p->n);
    return TG_OK;
}

HOT tg_status tgi_run_ready_product(const struct call *call)
{
    struct ready_product *ready = call->attrs;
    struct product *p = &ready->product;
    p->a.data = ready->a->data, p->b.data = ready->b->data, p->c = call->out->data;
    p->bias = ready->bias->data, p->factor = ready->factor->data;
    /* What is packed is so for the target of the moment. */
    if (RARELY(p->b_is_packed)) ready->loop = small_loops(p->dtype)->choose(p);
    if (RARELY(p->accumulates)) { /* only the small loops for packed weights read a sum where it lies */
        bool reads_sum = p->b_is_packed && ready->loop;
        p->sum = reads_sum ? ready->sum->data : NULL;
        if (!reads_sum && p->c != ready->sum->data) memcpy(p->c, ready->sum->data, bytes_of(call->out));
    }
    if (!multiply_small(ready->loop, p) && multiply_in_general(p, call->who)) return tg_error();
    if (call->result_count == 1) return TG_OK;

    p = &ready->rows;
    p->b.data = ready->b->data, p->c = call->out[1].data, p->bias = ready->row->data;
    return multiply_small(ready->rows_loop, p) ? TG_OK : tgi_multiply(p, call->who);
}

static const struct attr joined_attrs[] = {INNER_ATTR(joined_product, m),
                                           INNER_ATTR(joined_product, n),
                                           INNER_ATTR(joined_product, k),
                                           NUMBER_ATTR(joined_product, transpose_a, 0),
                                           NUMBER_ATTR(joined_product, transpose_b, 0),
                                           INNER_ATTR(joined_product, b_is_packed)};

const struct op tgi_joined_product_op = {"joined_product", INPUTS({"operands", REAL_DTYPES, INPUT_OPTIONAL}),
                                         ATTRS(joined_product, joined_attrs), .traits = WORKS_IN_PLACE};
