/* The logarithm of the gamma function and its derivatives. Number n + 1 is the polygamma function of order n.
 */
#include "ops/attrs.h"
#include "ops/elements/convert.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/elementwise/elementwise.h"
#include "ops/elementwise/polygamma.h"
#include "ops/registry.h"
#include "runtime/platform/pool.h"

/* digamma has no attributes. */
struct polygamma_order {
    int order;
};

static int order_of(const struct op *op, const void *attrs) { return op->attrs_size ? *(const int *)attrs : 0; }

static void polygamma_range(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const struct call *call = context;
    tg_dtype dtype = call->out->dtype;
    struct polygamma f = polygamma_of_order(order_of(call->op, call->attrs), dtype == TG_FLOAT64);
    for (int64_t first = begin; first < end; first += PIECE_DOUBLES) {
        union piece piece;
        int64_t length = min64(end - first, PIECE_DOUBLES);
        tgi_read_elements(piece.doubles, TG_FLOAT64, call->in[0], first, length);
        for (int64_t i = 0; i < length; i++) piece.doubles[i] = polygamma_at(&f, piece.doubles[i]);
        tgi_convert(element_at(call->out->data, first, dtype), dtype, piece.doubles, TG_FLOAT64, length);
    }
}

static tg_status polygamma_kernel(const struct call *call)
{
    struct call context = *call;
    parallel_for(polygamma_range, &context, call->out->size, PIECE_DOUBLES, 10 * COSTLY);
    return TG_OK;
}

static const struct op polygamma_op;

static void polygamma_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    int next = order_of(node->op, node->attrs) + 1;
    *dx = tgi_chain_mul(dy, tgi_run(&polygamma_op, node->inputs, 1, &next));
}

static void lgamma_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    *dx = tgi_chain_mul(dy, tg_digamma(node->inputs[0]));
}

#define POLYGAMMA                                                                                   \
    INPUTS({"x", FLOAT_DTYPES, INPUT_SAVED}), .flags = OP_ELEMENTWISE | OP_READS_HALVES,            \
                                              COMPUTES_IN(REAL_DTYPES), .kernel = polygamma_kernel, \
                                              .gradient = polygamma_gradient

static const struct op lgamma_op = {"lgamma", "ln |gamma(x)|", INPUTS({"x", FLOAT_DTYPES, INPUT_SAVED}),
                                    ELEMENTWISE(REAL_DTYPES, 0, LOOP_LGAMMA, 5 * COSTLY),
                                    .gradient = lgamma_gradient};
static const struct op digamma_op = {"digamma", "the slope of lgamma; NaN at a negative whole number",
                                     POLYGAMMA};
static const struct op polygamma_op = {"polygamma", POLYGAMMA,
                                       ATTR_ROWS(polygamma_order, INNER_ATTR(polygamma_order, order))};

const struct op *const tgi_gamma_ops[] = {&lgamma_op, &digamma_op, &polygamma_op, NULL};

tg_tensor *tg_lgamma(tg_tensor *x) { return run_unary(&lgamma_op, x); }
tg_tensor *tg_digamma(tg_tensor *x) { return run_unary(&digamma_op, x); }
