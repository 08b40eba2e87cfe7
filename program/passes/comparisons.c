/* Integers are compared with a tg_scalar as doubles. If that is a whole constant they need no converting, and
 * can then share a nest with float32. */
#include "ops/activations/activation.h"
#include "ops/elements/convert.h"
#include "ops/elementwise/elementwise.h"
#include "ops/registry.h"
#include "program/passes/passes.h"

static bool is_comparison(const struct step *step)
{
    if (!is_fixed_kernel(step) || step->op->kernel != tgi_elementwise_kernel) return false;
    enum real_loop loop = ((const struct elementwise *)step->op->family)->real;
    return loop >= LOOP_EQUAL && loop <= LOOP_GREATER_EQUAL;
}

/* The integers of which the term is a cast, perhaps clipped on either side of the number; or NO_TERM. */
static int integers_behind(const struct trace *trace, int term, double number)
{
    const struct step *step = tgi_producer(trace, term, tgi_builtin_op("clip"));
    const struct activation_use *clip = step ? step->attrs : NULL;
    if (clip && clip->parameters[0] < number && number < clip->parameters[1]) term = *step->in;
    step = tgi_producer(trace, term, &tgi_cast_op);
    return step && dtype_in(value_in(trace, *step->in)->dtype, INTEGER_DTYPES) ? *step->in : NO_TERM;
}

static tg_status fold_side(struct trace *trace, struct step *step, int side, const char *who)
{
    struct term scalar = trace->terms[step->in[side]];
    if (scalar.origin != CONSTANT || scalar.value.size != 1 || scalar.value.dtype != TG_FLOAT64) return TG_OK;
    double number = *(const double *)scalar.value.data;
    int integers = fabs(number) < 0x1p53 ? integers_behind(trace, step->in[!side], number) : NO_TERM;
    if (integers == NO_TERM) return TG_OK;
    tg_dtype dtype = scalar.value.dtype = value_in(trace, integers)->dtype;
    union {
        int32_t narrow;
        int64_t wide;
    } whole;
    tgi_fill(&whole, dtype, 1, number);
    if ((double)whole_at(&whole, 0, dtype) != number) return TG_OK;
    int constant = tgi_add_term(trace, &scalar.value, CONSTANT, who);
    if (constant == NO_TERM || tgi_make_constant(trace, constant, &whole, who)) return TG_ERROR_MEMORY;
    trace->terms[constant].varies = scalar.varies;
    step->in[side] = constant, step->in[!side] = integers;
    return TG_OK;
}

tg_status tgi_fold_comparisons(struct trace *trace, const char *who)
{
    for (struct step *step = trace->steps; step < end_of_steps(trace); step++)
        if (is_comparison(step) && (fold_side(trace, step, 0, who) || fold_side(trace, step, 1, who)))
            return TG_ERROR_MEMORY;
    return TG_OK;
}
