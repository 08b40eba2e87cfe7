#include "ops/elements/convert.h"
#include "runtime/tensors/tensor.h"

enum { NO_CLASS = -1 };

/* The class that a row stands for. A single number is class 1 above the threshold. */
static int64_t class_of(const struct value *scores, int64_t row, double threshold, double *room)
{
    int64_t classes = last_length(&scores->shape), best = 0;
    tgi_read_elements(room, TG_FLOAT64, scores, row * classes, classes);
    for (int64_t i = 0; i < classes; i++) {
        if (isnan(room[i])) return NO_CLASS;
        if (room[i] > room[best]) best = i;
    }
    return classes == 1 ? room[0] > threshold : best;
}

static tg_status check_arguments(const struct value *logits, const struct value *labels, const char *who)
{
    if (tgi_check_tensor_dtype(logits->dtype, FLOAT_DTYPES, who, "logits") ||
        tgi_check_tensor_dtype(labels->dtype, ORDERED_DTYPES, who, "labels"))
        return TG_ERROR_DTYPE;
    if (logits->shape.count < 2 || logits->size == 0)
        return tg_fail(TG_ERROR_SHAPE, "%s: there must be rows and classes, but 'logits' has shape %s", who,
                       DIMS_TEXT(&logits->shape));
    if (same_shape(&logits->shape, &labels->shape)) return TG_OK;
    tg_dims rows = logits->shape;
    rows.count--;
    if (!same_shape(&rows, &labels->shape))
        return tg_fail(
            TG_ERROR_SHAPE,
            "%s: there must be a label for each row or for each logit, but 'logits' has shape %s and "
            "'labels' has shape %s",
            who, DIMS_TEXT(&logits->shape), DIMS_TEXT(&labels->shape));
    return tgi_check_tensor_dtype(labels->dtype, WHOLE_DTYPES, who, "labels");
}

static double fraction_right(const struct value *logits, const struct value *labels, double *room,
                             const char *who)
{
    int64_t length = last_length(&logits->shape), rows = logits->size / length, right = 0;
    int64_t classes = max64(length, 2);
    /* Integers [rows, 1] are classes too, so that they are checked. */
    bool has_classes = labels->size == rows && dtype_in(labels->dtype, WHOLE_DTYPES);
    for (int64_t row = 0; row < rows; row++) {
        int64_t label =
            has_classes ? whole_at(labels->data, row, labels->dtype) : class_of(labels, row, 0.5, room);
        if (has_classes && (label < 0 || label >= classes)) {
            tg_fail(TG_ERROR_SHAPE, "%s: 'labels' must be from 0 to %lld, but row %lld has %lld", who,
                    (long long)classes - 1, (long long)row, (long long)label);
            return (double)NAN;
        }
        right += label != NO_CLASS && label == class_of(logits, row, 0, room);
    }
    return (double)right / (double)rows;
}

double tg_accuracy(tg_tensor *logits, tg_tensor *labels)
{
    const struct value *scores = elements_to_read(logits, __func__, "logits");
    const struct value *truth = scores ? elements_to_read(labels, __func__, "labels") : NULL;
    if (!truth || check_arguments(scores, truth, __func__)) return (double)NAN;
    double *room = tgi_alloc((size_t)last_length(&scores->shape), sizeof *room, __func__);
    double accuracy = room ? fraction_right(scores, truth, room, __func__) : (double)NAN;
    tgi_free(room);
    return accuracy;
}
