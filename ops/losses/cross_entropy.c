/* Softmax's loops run on a few rows at a time, so the logarithms never leave the cache. Unless they are few,
 * the gradient finds the probabilities again, which saves keeping an array as large as the logits. */
#include <math.h>

#include "ops/attrs.h"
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

enum { PART_ELEMENTS = 4096 };

/* The rows go in parts that depend on the shape alone. */
struct job {
    struct labelled_rows rows;
    tg_dtype dtype;
    int64_t part_rows, parts;
    const struct loss_loops *loops;
    const struct value *dy, *memo;
    void *scratch;
    double *sums; /* of the parts */
};

static inline bool are_short(int64_t classes) { return classes > 0 && classes <= FEW_CLASSES; }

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

HOT static tg_status class_cross_entropy_check(const struct call *call)
{
    return check_labels(call, call->in[0], call->in[1]);
}

static inline bool keeps_slopes(const struct value *logits)
{
    return logits->size <= PART_ELEMENTS && are_short(last_length(&logits->shape));
}

static bool describe_slopes(const struct call *call, struct value *memo)
{
    describe_like(memo, call->in[0]);
    if (!keeps_slopes(memo)) memo->shape = TG_DIMS(0), memo->size = 0;
    return true;
}

ALWAYS_INLINE struct job job_for(const struct value *logits, const struct value *labels,
                                 const struct loss *attrs)
{
    struct job job = {{attrs, logits, labels, last_length(&logits->shape), 1},
                      logits->dtype,
                      labels->size,
                      1,
                      loss_loops(logits->dtype)};
    if (logits->size > PART_ELEMENTS) {
        job.part_rows = max64(PART_ELEMENTS / job.rows.classes, 1);
        if (are_short(job.rows.classes)) job.part_rows = round_up(job.part_rows, 16); /* whole vectors */
        job.parts = divide_up(labels->size, job.part_rows);
    }
    int64_t counted = labels->size;
    for (int64_t row = 0; !isnan(attrs->ignore_label) && row < labels->size; row++)
        counted -= class_of(labels, row, attrs->ignore_label) < 0;
    if (attrs->reduction == TG_REDUCE_MEAN) job.rows.share = counted > 0 ? 1 / (double)counted : (double)NAN;
    return job;
}

static inline int workers_for(const struct job *job)
{
    return job->parts > 1 ? tgi_workers_for(job->parts, (double)job->rows.logits->size) : 1;
}

static inline int64_t end_of_part(const struct job *job, int64_t first)
{
    return min64(first + job->part_rows, job->rows.labels->size);
}

static void run_softmax(const struct job *job, enum softmax_loop loop, int64_t first, void *result,
                        double scale)
{
    int64_t rows = end_of_part(job, first) - first, classes = job->rows.classes;
    const void *logits = element_at(job->rows.logits->data, first * classes, job->dtype);
    if (rows > 0 && classes > 0)
        softmax_loops(job->dtype)
            ->at[loop](&(struct softmax_work){logits, logits, result, rows, classes, 1, scale});
}

static inline double loss_of(const struct job *job, const void *logarithms, int64_t label)
{
    double smoothing = job->rows.attrs->label_smoothing, own = real_at(logarithms, label, job->dtype);
    if (smoothing == 0) return 0 - own;
    return -smoothing * job->loops->sum(logarithms, job->rows.classes, 1 / (double)job->rows.classes) -
           (smoothing < 1 ? (1 - smoothing) * own : 0);
}

static double sum_long_rows(const struct job *job, int64_t first, void *logarithms)
{
    const struct labelled_rows *rows = &job->rows;
    run_softmax(job, LOG_SOFTMAX, first, logarithms, 1);
    double sum = 0;
    for (int64_t row = first; row < end_of_part(job, first); row++) {
        int64_t label = class_of(rows->labels, row, rows->attrs->ignore_label);
        double loss =
            label < 0 ? 0
                      : loss_of(job, element_at(logarithms, (row - first) * rows->classes, job->dtype), label);
        if (rows->losses) set_real_at(rows->losses, row, job->dtype, loss);
        sum += loss * rows->share;
    }
    return sum;
}

static void find_losses(void *context, int64_t begin, int64_t end, int worker)
{
    const struct job *job = context;
    for (int64_t part = begin, first = begin * job->part_rows; part < end; part++, first += job->part_rows)
        job->sums[part] =
            are_short(job->rows.classes)
                ? job->loops->cross_entropy(&job->rows, first, end_of_part(job, first))
                : sum_long_rows(
                      job, first,
                      element_at(job->scratch, worker * job->part_rows * job->rows.classes, job->dtype));
}

static tg_status sum_parts(struct job *job, double *total, const char *who)
{
    int workers = workers_for(job);
    int64_t room = round_up(workers * job->part_rows * job->rows.classes, 2);
    if (!(job->scratch = tgi_alloc(as_size(room + 2 * job->parts), dtype_size(job->dtype), who)))
        return TG_ERROR_MEMORY;
    job->sums = element_at(job->scratch, room, job->dtype);
    tgi_run_on_workers(find_losses, job, job->parts, 1, workers);
    for (int64_t part = 0; part < job->parts; part++) *total += job->sums[part];
    tgi_free(job->scratch);
    return TG_OK;
}

HOT static tg_status class_cross_entropy_kernel(const struct call *call)
{
    struct job job = job_for(call->in[0], call->in[1], call->attrs);
    if (job.rows.attrs->reduction == TG_REDUCE_NONE) job.rows.losses = call->out->data;
    double total = isnan(job.rows.share) ? job.rows.share : 0;
    if (keeps_slopes(job.rows.logits)) {
        job.rows.slopes = result_data(call, 1);
        total += job.loops->cross_entropy(&job.rows, 0, job.rows.labels->size);
    } else if (sum_parts(&job, &total, call->who)) {
        return TG_ERROR_MEMORY;
    }
    if (!job.rows.losses) set_real_at(call->out->data, 0, job.dtype, total);
    return TG_OK;
}

/* Takes 1 from the label's place in a row of probabilities, all of which are scaled. */
static inline void subtract_label(const struct job *job, void *row, int64_t label, double scale)
{
    double difference = real_at(row, label, job->dtype) - scale;
    if (fabs(difference) < SURE * fabs(scale)) {
        set_real_at(row, label, job->dtype, 0);
        difference = job->loops->sum(row, job->rows.classes, -1);
    }
    set_real_at(row, label, job->dtype, difference);
}

/* A row's gradient is its weight times the probabilities less the smoothed label. What all weights have in
 * common is there already, as is the label of a short row. */
static inline void finish_row(const struct job *job, int64_t row, double common)
{
    const struct loss *attrs = job->rows.attrs;
    tg_dtype dtype = job->dtype;
    int64_t classes = job->rows.classes, label = class_of(job->rows.labels, row, attrs->ignore_label);
    void *dx = element_at(job->rows.slopes, row * classes, dtype);
    double own = attrs->reduction == TG_REDUCE_NONE ? real_at(job->dy->data, row, dtype) : 1,
           weight = own * common;
    if (label < 0 || weight == 0) {
        memset(dx, 0, (size_t)classes * dtype_size(dtype));
        return;
    }
    if (!are_short(classes)) subtract_label(job, dx, label, common);
    if (attrs->label_smoothing == 0 && attrs->reduction != TG_REDUCE_NONE) return;
    job->loops->rescale(dx, dx, classes, own, weight * attrs->label_smoothing / (double)classes);
    set_real_at(dx, label, dtype, real_at(dx, label, dtype) + weight * attrs->label_smoothing);
}

HOT static void find_gradients(void *context, int64_t begin, int64_t end, UNUSED int worker)
{
    const struct job *job = context;
    const struct labelled_rows *rows = &job->rows;
    bool has_own_weights = rows->attrs->reduction == TG_REDUCE_NONE, is_short = are_short(rows->classes);
    double common = has_own_weights ? 1 : real_at(job->dy->data, 0, job->dtype) * rows->share;
    bool is_plain = is_short && !has_own_weights && common != 0 && rows->attrs->label_smoothing == 0 &&
                    isnan(rows->attrs->ignore_label);
    for (int64_t first = begin * job->part_rows; first < end * job->part_rows; first += job->part_rows) {
        void *dx = element_at(rows->slopes, first * rows->classes, job->dtype);
        int64_t last = end_of_part(job, first);
        if (is_short && !job->memo) job->loops->cross_entropy(rows, first, last);
        if (is_short)
            job->loops->rescale(dx, job->memo ? job->memo->data : dx, (last - first) * rows->classes, common,
                                0);
        else
            run_softmax(job, SOFTMAX, first, dx, common);
        for (int64_t row = first; !is_plain && row < last; row++) finish_row(job, row, common);
    }
}

/* The loss checks these labels too, but without its memo a plan may come here first. */
HOT static tg_status backward_kernel(const struct call *call)
{
    struct job job = job_for(call->in[FORWARD_INPUTS], call->in[FORWARD_INPUTS + 1], call->attrs);
    job.dy = call->in[DY], job.rows.slopes = call->out->data;
    if (call->in[MEMO] && call->in[MEMO]->size > 0) job.memo = call->in[MEMO];
    if (!job.memo && check_labels(call, job.rows.logits, job.rows.labels)) return tg_error();
    if (job.parts == 1)
        find_gradients(&job, 0, 1, 0);
    else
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
    .flags = OP_SKIPS_RESULTS,
    .check = class_cross_entropy_check,
    .memo = describe_slopes,
    FUSED(class_cross_entropy, backward_op)};
