/* Means, variances and logsumexp. */
#include <math.h>

#include "ops/data/convert.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/elementwise/elementwise.h"
#include "ops/reductions/reduce.h"
#include "ops/reductions/statistics.h"
#include "ops/registry.h"

/* A value's elements as one row of reals. */
static struct value flat_reals(const struct value *x)
{
    int64_t size = x->size * (dtype_in(x->dtype, COMPLEX_DTYPES) ? 2 : 1);
    return (struct value){x->data, .size = size, .dtype = part_dtype(x->dtype), .shape = TG_DIMS(size)};
}

static void divide(const struct value *x, double divisor, const struct value *quotient)
{
    double element = 0;
    struct value from = flat_reals(x), to = flat_reals(quotient),
                 scalar = {&element, .size = 1, .dtype = to.dtype};
    tgi_fill(&element, to.dtype, 1, divisor);
    tgi_combine(LOOP_DIV, &from, &scalar, &to);
}

/* Described as `like` is, with elements for tgi_free; they are NULL on failure. */
static struct value scratch_like(const struct value *like, const char *who)
{
    return (struct value){tgi_alloc((size_t)like->size, dtype_size(like->dtype), who), .size = like->size,
                          .dtype = like->dtype, .shape = like->shape};
}

/* An average along the call's axes: of x, or of its squares. */
struct average {
    const struct call *call;
    const struct value *x;
    bool squares;
};

static tg_status sum_terms(struct average average, double divisor, const struct value *sums)
{
    const char *who = average.call->who;
    axis_set reduced = ((const struct reduction *)average.call->attrs)->reduced;
    if (!average.squares && divisor == 1) return tgi_reduce(COMBINE_SUM, average.x, reduced, sums, who);
    struct value terms = scratch_like(average.x, who);
    if (!terms.data) return TG_ERROR_MEMORY;
    const struct value *root = divisor == 1 ? average.x : &terms;
    if (divisor != 1) divide(average.x, average.squares ? sqrt(divisor) : divisor, &terms);
    if (average.squares) tgi_combine(LOOP_MUL, root, root, &terms);
    tg_status status = tgi_reduce(COMBINE_SUM, &terms, reduced, sums, who);
    tgi_free(terms.data);
    return status;
}

static void replace_non_finite(struct value reals, const void *others)
{
    float *floats = reals.data;
    double *doubles = reals.data;
    for (int64_t i = 0; i < reals.size; i++) {
        if (reals.dtype == TG_FLOAT32 && !isfinite(floats[i])) floats[i] = ((const float *)others)[i];
        if (reals.dtype == TG_FLOAT64 && !isfinite(doubles[i])) doubles[i] = ((const double *)others)[i];
    }
}

/* A sum can overflow where the average does not. Such results, and no others, come from terms divided first. */
static tg_status find_average(struct average average, const struct value *out)
{
    double count = (double)average.x->size / (double)out->size;
    if (sum_terms(average, 1, out)) return tg_error();
    divide(out, count, out);
    if (count == 0 || tgi_finiteness(out) == ALL_FINITE) return TG_OK;
    struct value careful = scratch_like(out, average.call->who);
    tg_status status = careful.data ? sum_terms(average, count, &careful) : TG_ERROR_MEMORY;
    if (status == TG_OK) replace_non_finite(flat_reals(out), careful.data);
    tgi_free(careful.data);
    return status;
}

static tg_status mean_kernel(const struct call *call)
{
    return find_average((struct average){call, call->in[0], false}, call->out);
}

static tg_status mean_square_kernel(const struct call *call)
{
    return find_average((struct average){call, call->in[0], true}, call->out);
}

/* Centres twice, as tgi_centered does. */
static tg_status variance_kernel(const struct call *call)
{
    const struct value *x = call->in[0];
    struct value centered = scratch_like(x, call->who), means = *call->out;
    means.shape = tgi_kept_shape(&x->shape, ((const struct reduction *)call->attrs)->reduced);
    tg_status status = centered.data ? TG_OK : TG_ERROR_MEMORY;
    for (int pass = 0; pass < 2 && x->size > 0 && status == TG_OK; pass++, x = &centered)
        if ((status = find_average((struct average){call, x, false}, &means)) == TG_OK)
            tgi_combine(LOOP_SUB, x, &means, &centered);
    if (status == TG_OK) status = find_average((struct average){call, &centered, true}, call->out);
    tgi_free(centered.data);
    return status;
}

/* What each of the terms of an average gets. */
static tg_tensor *share_of(const struct node *node, tg_tensor *dy, double factor)
{
    double count =
        (double)tgi_reduced_count(&node->in[0].shape, ((const struct reduction *)node->attrs)->reduced);
    return tgi_with_reduced_axes(node, tg_div(dy, tg_scalar(count / factor)));
}

static void mean_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    *dx = tg_broadcast_to(share_of(node, dy, 1), node->in[0].shape);
}

static void mean_square_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    *dx = tgi_chain_mul(node->inputs[0], share_of(node, dy, 2));
}

static void variance_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    tg_tensor *centered = tgi_centered(node->inputs[0], ((const struct reduction *)node->attrs)->axes);
    *dx = tgi_chain_mul_in_place(centered, share_of(node, dy, 2));
}

/* Twice, because the first mean is rounded to the spacing of a large offset, and the second removes what
 * that leaves. The first can count as a constant, since the second takes out any. */
tg_tensor *tgi_centered(tg_tensor *x, tg_dims axes)
{
    tg_tape_pause();
    tg_tensor *offset = tg_mean_with(x, axes, true);
    tg_tape_resume();
    tg_tensor *near_zero = tg_sub(x, offset);
    return tg_sub(near_zero, tg_mean_with(near_zero, axes, true));
}

/* Any constant shift gives the same result; the largest element keeps the exponentials in range. */
static tg_tensor *logsumexp_compose(const struct call *call)
{
    const struct reduction *attrs = call->attrs;
    tg_tensor *x = call->inputs[0];
    tg_tape_pause();
    tg_tensor *largest = call->in[0]->size ? tg_max_with(x, attrs->axes, true) : tg_scalar(0);
    tg_tensor *shift = only_where(tg_is_finite(largest), largest);
    tg_tape_resume();
    tg_tensor *sum = tg_sum_with(tg_exp(tg_sub(x, shift)), attrs->axes, true);
    return tg_reshape(tg_add(tg_log(sum), shift), call->out->shape);
}

#define STATISTIC(name, summary, dtypes, input_flags, ...)                         \
    static const struct op name##_op = {#name,                                     \
                                        summary,                                   \
                                        INPUTS({"x", dtypes, input_flags}),        \
                                        ATTRS(reduction, tgi_reduction_attrs),     \
                                        COMPUTES_IN(REAL_DTYPES | COMPLEX_DTYPES), \
                                        .shape = tgi_reduction_shape,              \
                                        __VA_ARGS__}

STATISTIC(mean, "the mean; float32 for integers, NaN for nothing", NUMERIC_DTYPES, 0, .kernel = mean_kernel,
          .gradient = mean_gradient);
STATISTIC(variance, "the variance, dividing by n", ORDERED_DTYPES, INPUT_SAVED, .kernel = variance_kernel,
          .gradient = variance_gradient);
STATISTIC(logsumexp, "ln(sum(e^x))", ORDERED_DTYPES, 0, .compose = logsumexp_compose);
STATISTIC(mean_square, NULL, FLOAT_DTYPES, INPUT_SAVED, .kernel = mean_square_kernel,
          .gradient = mean_square_gradient);

const struct op *const tgi_statistics_ops[] = {&mean_op, &variance_op, &logsumexp_op, &mean_square_op, NULL};

tg_tensor *tg_mean(tg_tensor *x, tg_dims axes) { return run_reduction(&mean_op, x, axes, false); }
tg_tensor *tg_variance(tg_tensor *x, tg_dims axes) { return run_reduction(&variance_op, x, axes, false); }
tg_tensor *tg_logsumexp(tg_tensor *x, tg_dims axes) { return run_reduction(&logsumexp_op, x, axes, false); }

tg_tensor *tg_mean_with(tg_tensor *x, tg_dims axes, bool keep_dims)
{
    return run_reduction(&mean_op, x, axes, keep_dims);
}

tg_tensor *tg_variance_with(tg_tensor *x, tg_dims axes, bool keep_dims)
{
    return run_reduction(&variance_op, x, axes, keep_dims);
}

tg_tensor *tg_logsumexp_with(tg_tensor *x, tg_dims axes, bool keep_dims)
{
    return run_reduction(&logsumexp_op, x, axes, keep_dims);
}

tg_tensor *tgi_mean_square(tg_tensor *x, tg_dims axes, bool keep_dims)
{
    return run_reduction(&mean_square_op, x, axes, keep_dims);
}

tg_status tg_moments(tg_tensor *x, tg_dims axes, bool keep_dims, tg_tensor **mean, tg_tensor **variance)
{
    tg_tensor *results[2] = {NULL, NULL};
    const struct value *value = value_of(x, __func__, "x");
    axis_set reduced = 0;
    if (value && is_given(mean, __func__, "mean") && is_given(variance, __func__, "variance") &&
        tgi_check_tensor_dtype(value->dtype, ORDERED_DTYPES, __func__, "x") == TG_OK &&
        tgi_resolve_axes(&axes, &value->shape, __func__, &reduced) == TG_OK) {
        struct formula formula = tgi_begin_formula(__func__);
        results[0] = tg_mean_with(x, axes, keep_dims);
        results[1] = tg_variance_with(x, axes, keep_dims);
        tgi_end_formula(formula, results, 2);
    }
    if (mean) *mean = results[0];
    if (variance) *variance = results[1];
    return status_of(results[0]);
}
