#include "ops/losses/losses.h"

#include <math.h>

#include "ops/attrs.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/promote.h"
#include "ops/reductions/statistics.h"
#include "ops/registry.h"
#include "runtime/platform/pool.h"

static tg_status parse_reduction(const struct attr *attr, const tg_attr *value, void *field,
                                 struct given_attrs *given)
{
    static const char *const names[] = {
        [TG_REDUCE_MEAN] = "mean", [TG_REDUCE_SUM] = "sum", [TG_REDUCE_NONE] = "none"};
    if (tgi_check_attr_kind(attr, value, given->who)) return TG_ERROR_ARGUMENT;
    for (int i = 0; i < COUNT(names); i++) {
        *(tg_reduction *)field = (tg_reduction)i;
        if (same_text(names[i], value->as.text)) return TG_OK;
    }
    return tg_fail(TG_ERROR_ARGUMENT, "%s: attribute 'reduction' must be 'mean', 'sum' or 'none', but got '%s'",
                   given->who, value->as.text);
}

static const struct attr loss_attrs[] = {TEXT_ATTR(loss, reduction, parse_reduction, "mean")};
static const struct attr huber_attrs[] = {NUMBER_ATTR(loss, delta, 1),
                                          TEXT_ATTR(loss, reduction, parse_reduction, "mean")};
static const struct attr cross_entropy_attrs[] = {TEXT_ATTR(loss, reduction, parse_reduction, "mean"),
                                                  NUMBER_ATTR(loss, ignore_label, (double)NAN),
                                                  NUMBER_ATTR(loss, label_smoothing, 0)};

/* A loss's family. Both give NULL with the error set. */
struct loss_formula {
    tg_tensor *(*terms)(const struct call *call); /* for each element or row */
    tg_tensor *(*mean)(const struct call *call);  /* only where a term can overflow though the mean does not */
};

static bool has_classes(const struct call *call)
{
    return call->op->inputs[1].flags & INPUT_INDEXES && dtype_in(call->in[1]->dtype, INTEGER_DTYPES);
}

static tg_status softmax_cross_entropy_shape(struct call *call)
{
    const struct loss *attrs = call->attrs;
    double ignored = attrs->ignore_label;
    if (!(attrs->label_smoothing >= 0 && attrs->label_smoothing <= 1))
        return tg_fail(TG_ERROR_ARGUMENT, "%s: 'label_smoothing' must be from 0 to 1, but got %g", call->who,
                       attrs->label_smoothing);
    if (!isnan(ignored) && !(fabs(ignored) < 0x1p53 && ignored == floor(ignored)))
        return tg_fail(TG_ERROR_ARGUMENT,
                       "%s: 'ignore_label' must be a whole number below 2^53 in size, but got %g", call->who,
                       ignored);
    if (!isnan(ignored) && !has_classes(call))
        return tg_fail(TG_ERROR_DTYPE, "%s: 'ignore_label' needs integer 'labels', but they are %s", call->who,
                       tg_dtype_name(call->in[1]->dtype));
    tg_dims rows = call->in[0]->shape;
    if (rows.count == 0) return tgi_fail_shape(call, "there must be an axis of classes", 0);
    if (!has_classes(call)) return tgi_equal_shapes(call);
    rows.count--;
    if (same_shape(&rows, &call->in[1]->shape)) return TG_OK;
    return tgi_fail_shapes(call, "integer labels must hold one class for each row", 0, 1);
}

static tg_tensor *softmax_cross_entropy_terms(const struct call *call)
{
    double smoothing = ((const struct loss *)call->attrs)->label_smoothing;
    tg_tensor *labels = call->inputs[1];
    if (smoothing > 0)
        labels =
            tg_linear(labels, 1 - smoothing, smoothing / (double)max64(last_length(&call->in[0]->shape), 1));
    return tg_neg(tg_sum(tgi_chain_mul(labels, tg_log_softmax(call->inputs[0], -1)), TG_DIMS(-1)));
}

/* softplus(-|x|) + (side - label) x, where the side is 1 for a positive x and else 0. That holds for either
 * side, so it can be a constant, and there is no kink. Nothing cancels in the value or in the label's gradient,
 * and a label on its own side silences even an infinite logit. */
static tg_tensor *sigmoid_cross_entropy_terms(const struct call *call)
{
    tg_tensor *logits = call->inputs[0];
    tg_tape_pause();
    tg_tensor *side = tg_step(logits, 0), *flip = tg_linear(side, -2, 1);
    tg_tape_resume();
    return tg_add(tg_softplus(tg_mul(logits, flip)), tgi_chain_mul(tg_sub(side, call->inputs[1]), logits));
}

static tg_tensor *mean_squared_error_terms(const struct call *call)
{
    return tg_squared_difference(call->inputs[0], call->inputs[1]);
}

static tg_tensor *mean_squared_error_mean(const struct call *call)
{
    return tgi_mean_square(tg_sub(call->inputs[0], call->inputs[1]), TG_ALL_AXES, false);
}

static tg_tensor *mean_absolute_error_terms(const struct call *call)
{
    return tg_abs(tg_sub(call->inputs[0], call->inputs[1]));
}

static double delta_in(const void *attrs) { return ((const struct loss *)attrs)->delta; }

static void huber_range(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const struct call *call = context;
    tg_dtype dtype = call->out->dtype;
    loss_loops(dtype)->huber(element_at(call->out->data, begin, dtype),
                             element_at(call->in[0]->data, begin, dtype), end - begin, delta_in(call->attrs));
}

static tg_status huber_kernel(const struct call *call)
{
    struct call context = *call;
    parallel_for(huber_range, &context, call->out->size, 1024, 0.2);
    return TG_OK;
}

static void huber_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    *dx = tgi_chain_mul_in_place(dy, tg_clip(node->inputs[0], -delta_in(node->attrs), delta_in(node->attrs)));
}

/* The part of the error up to delta is squared, and the rest counts linearly. */
static tg_tensor *huber_formula(const struct call *call)
{
    double delta = delta_in(call->attrs);
    return tg_add(tg_scale(tg_square(tg_clip(call->inputs[0], -delta, delta)), 0.5),
                  tgi_chain_mul(tg_soft_shrink(tg_abs(call->inputs[0]), delta),
                                tg_fill(call->out->dtype, TG_NO_DIMS, delta)));
}

const struct op tgi_huber_terms_op = {"huber_terms",
                                      INPUTS({"errors", REAL_DTYPES, INPUT_SAVED}),
                                      ATTR_ROWS(loss, INNER_ATTR(loss, delta)),
                                      .kernel = huber_kernel,
                                      .gradient = huber_gradient,
                                      .formula = huber_formula};

static tg_tensor *huber_loss_terms(const struct call *call)
{
    double delta = delta_in(call->attrs);
    if (!(delta > 0))
        return tgi_fail_null(TG_ERROR_ARGUMENT, "huber_loss: 'delta' must be above 0, but got %g", delta);
    tg_tensor *errors = tg_sub(call->inputs[0], call->inputs[1]);
    return tgi_run(&tgi_huber_terms_op, &errors, 1, call->attrs);
}

static tg_tensor *loss_compose(const struct call *call)
{
    tg_reduction reduction = ((const struct loss *)call->attrs)->reduction;
    if ((unsigned)reduction > TG_REDUCE_NONE)
        return tgi_fail_null(TG_ERROR_ARGUMENT, "%s: 'reduction' is not a tg_reduction", call->who);
    if (has_classes(call)) return tgi_run(&tgi_class_cross_entropy_op, call->inputs, call->count, call->attrs);
    const struct loss_formula *formula = call->op->family;
    if (formula->mean && reduction == TG_REDUCE_MEAN) return formula->mean(call);
    tg_tensor *terms = formula->terms(call);
    return reduction == TG_REDUCE_NONE  ? terms
           : reduction == TG_REDUCE_SUM ? tg_sum(terms, TG_ALL_AXES)
                                        : tg_mean(terms, TG_ALL_AXES);
}

#define LOSS(name, summary, table, shape_rule, mean, ...)         \
    static const struct op name##_op = {#name,                    \
                                        summary,                  \
                                        INPUTS(__VA_ARGS__),      \
                                        ATTRS(loss, table),       \
                                        COMPUTES_IN(REAL_DTYPES), \
                                        .shape = (shape_rule),    \
                                        .compose = loss_compose,  \
                                        .family = &(const struct loss_formula){name##_terms, mean}}
#define ERRORS \
    {"predictions", FLOAT_DTYPES, 0}, { "targets", ORDERED_DTYPES, 0 }

LOSS(softmax_cross_entropy,
     "-sum(label ln softmax(logits)) for each row; labels are classes, or floats shaped like logits",
     cross_entropy_attrs, softmax_cross_entropy_shape, NULL, {"logits", FLOAT_DTYPES, 0},
     {"labels", FLOAT_DTYPES | INTEGER_DTYPES, INPUT_INDEXES});
LOSS(sigmoid_cross_entropy, "-label ln s(logit) - (1 - label) ln s(-logit)", loss_attrs, tgi_equal_shapes, NULL,
     {"logits", FLOAT_DTYPES, 0}, {"labels", ORDERED_DTYPES, 0});
LOSS(mean_squared_error, "e^2 for each error e", loss_attrs, tgi_equal_shapes, mean_squared_error_mean, ERRORS);
LOSS(mean_absolute_error, "|e| for each error e", loss_attrs, tgi_equal_shapes, NULL, ERRORS);
LOSS(huber_loss, "e^2 / 2 up to |e| = delta, then delta (|e| - delta / 2)", huber_attrs, tgi_equal_shapes, NULL,
     ERRORS);

const struct op *const tgi_loss_ops[] = {&softmax_cross_entropy_op,
                                         &sigmoid_cross_entropy_op,
                                         &mean_squared_error_op,
                                         &mean_absolute_error_op,
                                         &huber_loss_op,
                                         &tgi_class_cross_entropy_op,
                                         &tgi_huber_terms_op,
                                         NULL};

static tg_tensor *run_loss(const struct op *op, tg_tensor *a, tg_tensor *b, tg_reduction reduction,
                           double delta)
{
    return tgi_run(op, (tg_tensor *[]){a, b}, 2, &(struct loss){reduction, delta, (double)NAN});
}

tg_tensor *tg_softmax_cross_entropy(tg_tensor *logits, tg_tensor *labels)
{
    return tg_softmax_cross_entropy_with(logits, labels, TG_REDUCE_MEAN);
}

tg_tensor *tg_softmax_cross_entropy_with(tg_tensor *logits, tg_tensor *labels, tg_reduction reduction)
{
    return run_loss(&softmax_cross_entropy_op, logits, labels, reduction, 0);
}

tg_tensor *tg_softmax_cross_entropy_with_options(tg_tensor *logits, tg_tensor *labels,
                                                 const tg_cross_entropy_options *options)
{
    tg_cross_entropy_options known = {0};
    if (tg_error() && (!logits || !labels)) return NULL;
    if (options) known = *options;
    struct loss attrs = {known.reduction, 0, known.has_ignore_label ? (double)known.ignore_label : (double)NAN,
                         known.label_smoothing};
    return tgi_run(&softmax_cross_entropy_op, (tg_tensor *[]){logits, labels}, 2, &attrs);
}

tg_tensor *tg_sigmoid_cross_entropy(tg_tensor *logits, tg_tensor *labels)
{
    return tg_sigmoid_cross_entropy_with(logits, labels, TG_REDUCE_MEAN);
}

tg_tensor *tg_sigmoid_cross_entropy_with(tg_tensor *logits, tg_tensor *labels, tg_reduction reduction)
{
    return run_loss(&sigmoid_cross_entropy_op, logits, labels, reduction, 0);
}

tg_tensor *tg_mean_squared_error(tg_tensor *predictions, tg_tensor *targets)
{
    return tg_mean_squared_error_with(predictions, targets, TG_REDUCE_MEAN);
}

tg_tensor *tg_mean_squared_error_with(tg_tensor *predictions, tg_tensor *targets, tg_reduction reduction)
{
    return run_loss(&mean_squared_error_op, predictions, targets, reduction, 0);
}

tg_tensor *tg_mean_absolute_error(tg_tensor *predictions, tg_tensor *targets)
{
    return tg_mean_absolute_error_with(predictions, targets, TG_REDUCE_MEAN);
}

tg_tensor *tg_mean_absolute_error_with(tg_tensor *predictions, tg_tensor *targets, tg_reduction reduction)
{
    return run_loss(&mean_absolute_error_op, predictions, targets, reduction, 0);
}

tg_tensor *tg_huber_loss(tg_tensor *predictions, tg_tensor *targets, double delta)
{
    return run_loss(&huber_loss_op, predictions, targets, TG_REDUCE_MEAN, delta);
}

tg_tensor *tg_huber_loss_with(tg_tensor *predictions, tg_tensor *targets, double delta, tg_reduction reduction)
{
    return run_loss(&huber_loss_op, predictions, targets, reduction, delta);
}
