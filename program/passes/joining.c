/* Gives a small product the steps beside it that no nest has taken: the slope or the sum that its result meets,
 * and the gradient of a bias, which sums the rows that the gradient of the weights reads. */
#include "ops/elementwise/arithmetic.h"
#include "ops/matmul/joined.h"
#include "ops/reductions/reduce.h"
#include "ops/registry.h"
#include "program/passes/passes.h"

static inline bool is_joinable(const struct trace *trace, const struct step *step, struct joined_product *attrs)
{
    if (!is_fixed_kernel(step) || step->is_steady || step->count > MOST_INPUTS || step->result_count != 1)
        return false;
    const struct value *in[MOST_INPUTS];
    struct value out;
    struct call call = tgi_call_of(step, &trace->terms->value, sizeof *trace->terms, in, &out);
    return tgi_can_join(&call, attrs);
}

static inline bool is_small(struct joined_product attrs) { return max64(attrs.m, attrs.k) * attrs.n <= 8192; }

/* The same product, with room for more inputs and a second result. */
static tg_status make_joined(struct trace *trace, struct step *step, const struct joined_product *attrs)
{
    const int *factors = step->in + step->count - 2;
    int terms[] = {
        step->count > 2 ? *step->in : NO_TERM, factors[0], factors[1], NO_TERM, NO_TERM, *step->out, NO_TERM};
    int *lists = store_array(&trace->storage, COUNT(terms), sizeof(int), terms, step->who);
    void *kept = lists ? tgi_store(&trace->storage, sizeof *attrs, attrs, step->who) : NULL;
    if (!kept) return TG_ERROR_MEMORY;
    step->op = &tgi_joined_product_op, step->attrs = kept;
    step->in = lists, step->out = lists + JOINED_INPUTS, step->count = JOINED_INPUTS;
    return TG_OK;
}

/* The step that makes one input for this step alone, if the other is like it and is there by then. */
static struct step *feeder_of(const struct trace *trace, const struct step *step, int input)
{
    const struct term *term = &trace->terms[step->in[input]], *other = &trace->terms[step->in[1 - input]];
    return term->readers == 1 && other->step < term->step && is_described_alike(&term->value, &other->value)
               ? &trace->steps[term->step]
               : NULL;
}

static void hand_over(struct trace *trace, struct step *from, struct step *to, int result)
{
    to->out[result] = *from->out;
    trace->terms[*from->out].step = (int)(to - trace->steps);
    from->op = NULL;
}

static tg_status join_slope(struct trace *trace, struct step *chain)
{
    struct step *product = feeder_of(trace, chain, 0);
    struct joined_product attrs;
    if (!product || product->count > 2 || !is_joinable(trace, product, &attrs) || !is_small(attrs))
        return TG_OK;
    if (make_joined(trace, product, &attrs)) return TG_ERROR_MEMORY;
    product->in[JOINED_FACTOR] = chain->in[1];
    hand_over(trace, chain, product, 0);
    return TG_OK;
}

/* Only with packed weights is a sum read where it lies. Else it would first be copied. */
static tg_status join_sum(struct trace *trace, struct step *add)
{
    for (int i = 0; add->op && i < 2; i++) {
        struct step *product = feeder_of(trace, add, i);
        struct joined_product attrs;
        if (!product || !is_joinable(trace, product, &attrs) || !attrs.b_is_packed) continue;
        if (make_joined(trace, product, &attrs)) return TG_ERROR_MEMORY;
        product->in[JOINED_SUM] = add->in[1 - i];
        hand_over(trace, add, product, 0);
    }
    return TG_OK;
}

static bool have_same_place(const struct trace *trace, int a, int b)
{
    return trace->terms[a].root == trace->terms[b].root && trace->terms[a].offset == trace->terms[b].offset &&
           value_in(trace, a)->size == value_in(trace, b)->size;
}

static tg_status join_rows(struct trace *trace, struct step *sum)
{
    axis_set reduced = ((const struct reduction *)sum->attrs)->reduced;
    struct step *product = sum + 1;
    while (product < end_of_steps(trace) && (!product->op || (is_view(product) && *product->in != *sum->out)))
        product++;
    struct joined_product attrs;
    if ((reduced & (reduced + 1)) != 0 || product == end_of_steps(trace) ||
        !is_joinable(trace, product, &attrs) || !is_small(attrs) || attrs.transpose_b || attrs.b_is_packed ||
        value_in(trace, *sum->out)->size != attrs.n ||
        !have_same_place(trace, *sum->in, product->in[product->count - 1]))
        return TG_OK;
    for (int i = 0; i < product->count; i++)
        if (trace->terms[product->in[i]].root == *sum->out) return TG_OK;
    if (make_joined(trace, product, &attrs)) return TG_ERROR_MEMORY;
    product->result_count = 2;
    hand_over(trace, sum, product, 1);
    return TG_OK;
}

static void join_row(struct trace *trace, struct step *add)
{
    for (int i = 0; add->op && i < 2; i++) {
        struct step *product = feeder_of(trace, add, i);
        if (!product || product->op != &tgi_joined_product_op || product->out[1] != add->in[i] ||
            product->in[JOINED_ROW] != NO_TERM)
            continue;
        product->in[JOINED_ROW] = add->in[1 - i];
        hand_over(trace, add, product, 1);
    }
}

tg_status tgi_join_products(struct trace *trace, UNUSED const char *who)
{
    const struct op *sum = tgi_builtin_op("sum"), *add = tgi_builtin_op("add");
    for (struct step *step = trace->steps; step < end_of_steps(trace); step++) {
        if (!is_fixed_kernel(step) || step->is_steady) continue;
        if (step->op == add) join_row(trace, step);
        if (step->op == &tgi_chain_mul_op ? join_slope(trace, step)
            : step->op == add             ? join_sum(trace, step)
            : step->op == sum             ? join_rows(trace, step)
                                          : TG_OK)
            return TG_ERROR_MEMORY;
    }
    return TG_OK;
}
