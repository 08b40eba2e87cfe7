/* Softmax's loops run on a few rows at a time, so the logarithms never leave the cache. The gradient finds the
 * probabilities again, which saves keeping an array as large as the logits. */
#include <math.h>

#include "ops/attrs.h"
#include "ops/elements/convert.h"
#include "ops/elements/reals.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/fused.h"
#include "ops/indexing/indexing.h"
#include "ops/losses/losses.h"
#include "ops/softmax/softmax.h"
#include "runtime/platform/pool.h"

/* Where the label's probability is nearer to 1 than this, the difference would cancel, so it is found as the
 * sum of the other probabilities. */
#define SURE 0x1p-6

/* The rows go in parts that depend on the shape alone. */
struct job {
    struct loss attrs;
    const struct value *logits, *labels, *dy;
    tg_dtype dtype;
    int64_t classes, part_rows, parts;
    double share; /* of each row in a mean or a sum */
    const struct loss_loops *loops;
    void *result, *scratch;
    double *sums; /* of the parts */
};

/* Rows that are ignored have class -1. */
static inline int64_t class_of(const struct value *labels, int64_t row, double ignore_label)
{
    int64_t label = whole_at(labels->data, row, labels->dtype);
    return !isnan(ignore_label) && (double)label == ignore_label ? -1 : label;
}

static tg_status class_cross_entropy_shape(struct call *call)
{
    bool keeps_rows = ((const struct loss *)call->attrs)->reduction == TG_REDUCE_NONE;
    call->out->shape = keeps_rows ? call->in[1]->shape : TG_NO_DIMS;
    return TG_OK;
}

static tg_status check_labels(const struct call *call, const struct value *logits, const struct value *labels)
{
    int64_t classes = last_length(&logits->shape);
    if (dtype_in(labels->dtype, INDEX_DTYPES) && tgi_are_in_range(labels, classes)) return TG_OK;
    for (int64_t row = 0; row < labels->size; row++) {
        int64_t label = whole_at(labels->data, row, labels->dtype);
        if ((label < 0 || label >= classes) &&
            (double)label != ((const struct loss *)call->attrs)->ignore_label)
            return tg_fail(TG_ERROR_SHAPE, "%s: element %lld of 'labels' is %lld, outside the range [0, %lld)",
                           call->who, (long long)row, (long long)label, (long long)classes);
    }
    return TG_OK;
}

static tg_status class_cross_entropy_check(const struct call *call)
{
    return check_labels(call, call->in[0], call->in[1]);
}

ALWAYS_INLINE struct job job_for(const struct value *logits, const struct value *labels,
                                 const struct loss *attrs)
{
    enum { PART_ELEMENTS = 4096 };
    struct job job = {*attrs,
                      logits,
                      labels,
                      .dtype = logits->dtype,
                      .classes = last_length(&logits->shape),
                      .part_rows = labels->size,
                      .parts = 1,
                      .share = 1,
                      .loops = loss_loops(logits->dtype)};
    if (logits->size > PART_ELEMENTS) {
        job.part_rows = max64(PART_ELEMENTS / job.classes, 1);
        job.parts = divide_up(labels->size, job.part_rows);
    }
    int64_t counted = labels->size;
    for (int64_t row = 0; !isnan(attrs->ignore_label) && row < labels->size; row++)
        counted -= class_of(labels, row, attrs->ignore_label) < 0;
    if (attrs->reduction == TG_REDUCE_MEAN) job.share = counted > 0 ? 1 / (double)counted : (double)NAN;
    return job;
}

static int workers_for(const struct job *job) { return tgi_workers_for(job->parts, (double)job->logits->size); }

/* Runs a loop on a part's rows, and returns how many those are. */
ALWAYS_INLINE int64_t run_softmax(const struct job *job, enum softmax_loop loop, int64_t first, void *result,
                                  double scale)
{
    int64_t rows = min64(job->part_rows, job->labels->size - first);
    const void *logits = element_at(job->logits->data, first * job->classes, job->dtype);
    if (rows > 0 && job->classes > 0)
        softmax_loops(job->dtype)
            ->at[loop](&(struct softmax_work){logits, logits, result, rows, job->classes, 1, scale});
    return rows;
}

ALWAYS_INLINE double loss_of(const struct job *job, const void *logarithms, int64_t label)
{
    double smoothing = job->attrs.label_smoothing, own = real_at(logarithms, label, job->dtype);
    if (smoothing == 0) return 0 - own;
    return -smoothing * job->loops->sum(logarithms, job->classes, 1 / (double)job->classes) -
           (smoothing < 1 ? (1 - smoothing) * own : 0);
}

/* With few classes the work on each row's label is most of all, so the usual kind of job is compiled apart. */
static inline bool is_usual(const struct job *job)
{
    return job->dtype == TG_FLOAT32 && job->attrs.reduction != TG_REDUCE_NONE &&
           job->attrs.label_smoothing == 0 && isnan(job->attrs.ignore_label);
}

ALWAYS_INLINE struct job as_usual(const struct job *job)
{
    struct job usual = *job;
    usual.dtype = TG_FLOAT32,
    usual.attrs = (struct loss){.reduction = TG_REDUCE_SUM, .ignore_label = (double)NAN};
    return usual;
}

ALWAYS_INLINE void find_losses_of(struct job copy, int64_t begin, int64_t end, int worker)
{
    const struct job *job = &copy;
    void *logarithms = element_at(job->scratch, worker * job->part_rows * job->classes, job->dtype);
    for (int64_t part = begin; part < end; part++) {
        int64_t first = part * job->part_rows, rows = run_softmax(job, LOG_SOFTMAX, first, logarithms, 1);
        double sum = 0;
        for (int64_t i = 0; i < rows; i++) {
            int64_t label = class_of(job->labels, first + i, job->attrs.ignore_label);
            double loss =
                label < 0 ? 0 : loss_of(job, element_at(logarithms, i * job->classes, job->dtype), label);
            if (job->attrs.reduction == TG_REDUCE_NONE) set_real_at(job->result, first + i, job->dtype, loss);
            sum += loss * job->share;
        }
        job->sums[part] = sum;
    }
}

static void find_losses(void *context, int64_t begin, int64_t end, int worker)
{
    const struct job *job = context;
    if (is_usual(job))
        find_losses_of(as_usual(job), begin, end, worker);
    else
        find_losses_of(*job, begin, end, worker);
}

static tg_status class_cross_entropy_kernel(const struct call *call)
{
    struct job job = job_for(call->in[0], call->in[1], call->attrs);
    int workers = workers_for(&job);
    int64_t room = round_up(workers * job.part_rows * job.classes, 2);
    if (!(job.scratch = tgi_alloc(as_size(room + 2 * job.parts), dtype_size(job.dtype), call->who)))
        return TG_ERROR_MEMORY;
    job.sums = element_at(job.scratch, room, job.dtype);
    if (job.attrs.reduction == TG_REDUCE_NONE) job.result = call->out->data;
    tgi_run_on_workers(find_losses, &job, job.parts, 1, workers);
    double total = isnan(job.share) ? job.share : 0;
    for (int64_t part = 0; part < job.parts; part++) total += job.sums[part];
    if (!job.result) set_real_at(call->out->data, 0, job.dtype, total);
    tgi_free(job.scratch);
    return TG_OK;
}

/* Takes 1 from the label's place in a row of probabilities, all of which are scaled. */
ALWAYS_INLINE void subtract_label(const struct job *job, void *row, int64_t label, double scale)
{
    enum { FEW_CLASSES = 16 }; /* are summed sooner than a vector could be loaded after that write */
    double difference = real_at(row, label, job->dtype) - scale;
    if (fabs(difference) < SURE * fabs(scale)) {
        if (job->classes > FEW_CLASSES) set_real_at(row, label, job->dtype, 0);
        difference = job->classes > FEW_CLASSES ? job->loops->sum(row, job->classes, -1) : 0;
        for (int64_t i = 0; job->classes <= FEW_CLASSES && i < job->classes; i++)
            difference -= i == label ? 0 : real_at(row, i, job->dtype);
    }
    set_real_at(row, label, job->dtype, difference);
}

/* A row's gradient is its weight times the probabilities less the smoothed label. */
ALWAYS_INLINE void find_gradients_of(struct job job, int64_t begin, int64_t end)
{
    bool has_own_weights = job.attrs.reduction == TG_REDUCE_NONE;
    double smoothing = job.attrs.label_smoothing, ignore_label = job.attrs.ignore_label;
    double common = has_own_weights ? 1 : real_at(job.dy->data, 0, job.dtype) * job.share;
    for (int64_t first = begin * job.part_rows; first < end * job.part_rows; first += job.part_rows) {
        void *dx = element_at(job.result, first * job.classes, job.dtype);
        int64_t rows = run_softmax(&job, SOFTMAX, first, dx, common);
        for (int64_t i = 0; i < rows; i++, dx = element_at(dx, job.classes, job.dtype)) {
            int64_t label = class_of(job.labels, first + i, ignore_label);
            double own = has_own_weights ? real_at(job.dy->data, first + i, job.dtype) : 1,
                   weight = own * common;
            if (label < 0 || weight == 0) {
                memset(dx, 0, (size_t)job.classes * dtype_size(job.dtype));
                continue;
            }
            subtract_label(&job, dx, label, common);
            if (smoothing == 0 && !has_own_weights) continue;
            job.loops->rescale(dx, job.classes, own, weight * smoothing / (double)job.classes);
            set_real_at(dx, label, job.dtype, real_at(dx, label, job.dtype) + weight * smoothing);
        }
    }
}

static void find_gradients(void *context, int64_t begin, int64_t end, UNUSED int worker)
{
    const struct job *job = context;
    if (is_usual(job))
        find_gradients_of(as_usual(job), begin, end);
    else
        find_gradients_of(*job, begin, end);
}

/* The loss checks these labels too, but a plan may come here first. */
static tg_status backward_kernel(const struct call *call)
{
    if (check_labels(call, call->in[FORWARD_INPUTS], call->in[FORWARD_INPUTS + 1])) return tg_error();
    struct job job = job_for(call->in[FORWARD_INPUTS], call->in[FORWARD_INPUTS + 1], call->attrs);
    job.dy = call->in[DY];
    job.result = call->out->data;
    tgi_run_on_workers(find_gradients, &job, job.parts, 1, workers_for(&job));
    return TG_OK;
}

static tg_tensor *class_cross_entropy_formula(const struct call *call)
{
    const struct loss *attrs = call->attrs;
    tg_tensor *logits = call->inputs[0], *labels = tg_expand_dims(tg_cast(call->inputs[1], TG_INT64), -1);
    tg_tensor *counts = isnan(attrs->ignore_label)
                            ? TG_NO_TENSOR
                            : tg_not_equal(labels, tg_fill(TG_INT64, TG_NO_DIMS, attrs->ignore_label));
    double classes = (double)last_length(&call->in[0]->shape), smoothing = attrs->label_smoothing;
    tg_dtype dtype = call->in[0]->dtype;

    /* one_hot refuses the labels that the check does, also where only this formula runs. */
    tg_tensor *picks =
        counts == TG_NO_TENSOR ? labels : tg_where(counts, labels, tg_zeros(TG_INT64, TG_NO_DIMS));
    tg_tensor *shares = classes > 0 ? tg_reshape(tg_one_hot(picks, (int64_t)classes, dtype), call->in[0]->shape)
                                    : tg_zeros_like(logits);
    if (smoothing > 0) shares = tg_linear(shares, 1 - smoothing, smoothing / fmax(classes, 1));
    if (counts != TG_NO_TENSOR) {
        shares = only_where(counts, shares);
        logits = only_where(counts, logits);
    }
    tg_tensor *terms = tg_neg(tg_sum(tgi_chain_mul(shares, tg_log_softmax(logits, -1)), TG_DIMS(-1)));
    if (attrs->reduction == TG_REDUCE_NONE) return terms;
    if (attrs->reduction == TG_REDUCE_SUM) return tg_sum(terms, TG_ALL_AXES);
    tg_tensor *mean = tg_mean(terms, TG_ALL_AXES);
    return counts == TG_NO_TENSOR ? mean : tg_div(mean, tg_mean(tg_cast(counts, dtype), TG_ALL_AXES));
}

static const struct attr loss_attrs[] = {INNER_ATTR(loss, reduction), INNER_ATTR(loss, ignore_label),
                                         INNER_ATTR(loss, label_smoothing)};

static const struct op backward_op = {"class_cross_entropy_backward", ATTRS(loss, loss_attrs),
                                      .traits = MAY_FAIL,
                                      BACKWARD(tgi_class_cross_entropy_op, backward_kernel)};
const struct op tgi_class_cross_entropy_op = {
    "class_cross_entropy",
    INPUTS({"logits", REAL_DTYPES, INPUT_SAVED}, {"labels", INTEGER_DTYPES, INPUT_SAVED | INPUT_INDEXES}),
    ATTRS(loss, loss_attrs),
    .shape = class_cross_entropy_shape,
    .check = class_cross_entropy_check,
    FUSED(class_cross_entropy, backward_op)};
