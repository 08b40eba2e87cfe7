/* The logarithm of the gamma function and its derivatives. Number n + 1 is the polygamma function of order n.
 */
#include "ops/attrs.h"
#include "ops/elements/convert.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/elementwise/elementwise.h"
#include "ops/registry.h"
#include "runtime/platform/pool.h"

enum { SERIES_TERMS = 7 };

/* What the function of one order needs at every x. */
struct polygamma {
    int order;
    double scale;                /* order! (-1)^(order + 1) */
    double series[SERIES_TERMS]; /* the factors of x^-2, x^-4 and so on in the asymptotic series */
    double far;                  /* from where that series is enough */
};

static struct polygamma polygamma_of_order(int order, bool is_float64)
{
    static const double bernoulli[SERIES_TERMS] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                                   5.0 / 66, -691.0 / 2730, 7.0 / 6};
    struct polygamma f = {order, -1, .far = is_float64 ? 10 + 2 * order : 6 + order};
    for (int i = 1; i <= order; i++) f.scale *= -i;
    double ratio = 0.5 * (order + 1); /* (k + order - 1)! / (k! order!), for k = 2, 4 and so on */
    for (int i = 0, k = 2; i < SERIES_TERMS; i++, k += 2) {
        f.series[i] = bernoulli[i] * ratio;
        ratio *= (double)(k + order) * (k + order + 1) / ((k + 1) * (k + 2));
    }
    return f;
}

static inline double power_of(double x, int exponent)
{
    double power = 1;
    for (int i = 0; i < exponent; i++) power *= x;
    return power;
}

/* For an x above -1. Steps of 1 lead to where the series holds. */
static inline double by_steps(const struct polygamma *f, double x)
{
    double steps = 0, series = 0;
    while (x < f->far) {
        steps += power_of(1 / x, f->order + 1);
        x += 1;
    }
    double inverse = 1 / x;
    for (int i = SERIES_TERMS - 1; i >= 0; i--) series = (series + f->series[i]) * (inverse * inverse);
    double leading = f->order ? 1.0 / f->order : -log(x);
    return f->scale * (steps + power_of(inverse, f->order) * (leading + (inverse / 2 + series)));
}

/* f(x) - (-1)^order f(1 - x) has a period of 1, so it can be read off near 0. At a pole, only an odd order has
 * the same limit from both sides. */
static inline double polygamma_at(const struct polygamma *f, double x)
{
    if (!(x < 0)) return by_steps(f, x);
    double near = x - round(x), sign = f->order % 2 ? -1 : 1;
    if (near == 0 && sign > 0) return (double)NAN;
    return sign * by_steps(f, 1 - x) + (by_steps(f, near) - sign * by_steps(f, 1 - near));
}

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
