/* The gradient of weights that a loop uses in each step is a long sum of shallow products, each of which reads
 * and writes all of it. One deep product of their joined operands is quicker, and can use the other threads. */
#include "ops/matmul/joined.h"
#include "program/passes/passes.h"

enum { LEAST_BYTES = 32 << 10, SHALLOW = 64, FEWEST_TERMS = 4, MOST_TERMS = 128, MOST_KEPT_BYTES = 4 << 20 };

/* Its operands can be computed where the join wants them. */
static bool is_shallow_term(const struct trace *trace, const struct step *step)
{
    struct product p;
    if (!tgi_product_in(trace, step, &p) || !p.accumulates || step->is_steady || p.k == 0 || p.k > SHALLOW ||
        bytes_of(value_in(trace, *step->out)) < LEAST_BYTES)
        return false;
    for (int i = 1; i < step->count; i++)
        if (root_of(trace, step->in[i])->origin != COMPUTED || root_of(trace, step->in[i])->is_steady)
            return false;
    return true;
}

static inline size_t bytes_read(const struct trace *trace, const struct step *step)
{
    return bytes_of(value_in(trace, step->in[1])) + bytes_of(value_in(trace, step->in[2]));
}

/* The sum's latest term comes first, which is the order in which the loop ran. */
static tg_status deepen(struct trace *trace, int last)
{
    int steps[MOST_TERMS], operands[MOST_TERMS], count = 0;
    size_t bytes = 0;
    for (int index = last; count < MOST_TERMS && index != NO_STEP &&
                           is_shallow_term(trace, &trace->steps[index]) &&
                           (bytes += bytes_read(trace, &trace->steps[index])) <= MOST_KEPT_BYTES;) {
        const struct term *sum = &trace->terms[*trace->steps[steps[count++] = index].in];
        index = sum->readers == 1 ? sum->step : NO_STEP;
    }
    if (count < FEWEST_TERMS) return TG_OK;
    int *in = trace->steps[last].in;
    for (int side = 1; side <= 2; side++) {
        for (int i = 0; i < count; i++) operands[i] = trace->steps[steps[i]].in[side];
        if ((in[side] = tgi_insert_join(trace, last, operands, count)) == NO_TERM) return TG_ERROR_MEMORY;
    }
    *in = *trace->steps[steps[count - 1]].in;
    for (int i = 1; i < count; i++) trace->steps[steps[i]].op = NULL;
    return TG_OK;
}

tg_status tgi_deepen_products(struct trace *trace, const char *who)
{
    int count = trace->step_count;
    for (int index = count - 1; index >= 0; index--)
        if (deepen(trace, index)) return TG_ERROR_MEMORY;
    return tgi_order_steps(trace, count, who);
}
