/* Random integers, permutations and classes. */
#include "ops/data/convert.h"
#include "ops/random/generator.h"
#include "ops/random/reproducible_math.h"
#include "runtime/tensors/tensor.h"

static bool holds(tg_dtype dtype, int64_t x)
{
    return dtype == TG_INT64 || (dtype == TG_INT32 ? x == (int32_t)x : x == (uint8_t)x);
}

tg_tensor *tg_random_integers(tg_generator *generator, tg_dtype dtype, tg_dims shape, int64_t low, int64_t high)
{
    struct generator *stream = generator_of(generator, __func__);
    if (!stream || tgi_check_dtype(dtype, INTEGER_DTYPES, __func__)) return NULL;
    if (low >= high || !holds(dtype, low) || !holds(dtype, high - 1))
        return tgi_fail_null(TG_ERROR_ARGUMENT,
                             "%s: 'low' must be below 'high', and what lies between must fit %s, but got %lld "
                             "and %lld",
                             __func__, tg_dtype_name(dtype), (long long)low, (long long)high);
    void *data = NULL;
    tg_tensor *x = tgi_new_tensor(dtype, &shape, &data, __func__);
    uint64_t choices = (uint64_t)high - (uint64_t)low;
    for (int64_t first = 0; x && first < value_at(x)->size; first += PIECE_DOUBLES) {
        union piece piece;
        int64_t length = min64(value_at(x)->size - first, PIECE_DOUBLES);
        for (int64_t i = 0; i < length; i++)
            piece.wholes[i] = (int64_t)((uint64_t)low + tgi_number_below(next_word(stream), choices));
        tgi_convert(element_at(data, first, dtype), dtype, piece.wholes, TG_INT64, length);
    }
    return x;
}

static bool is_count(int64_t count, const char *who)
{
    if (count < 0)
        tg_fail(TG_ERROR_ARGUMENT, "%s: 'count' must not be negative, but got %lld", who, (long long)count);
    return count >= 0;
}

tg_tensor *tg_random_permutation(tg_generator *generator, tg_dtype dtype, int64_t count)
{
    struct generator *stream = generator_of(generator, __func__);
    if (!stream || tgi_check_dtype(dtype, INTEGER_DTYPES, __func__) || !is_count(count, __func__)) return NULL;
    if (count > 0 && !holds(dtype, count - 1))
        return tgi_fail_null(TG_ERROR_ARGUMENT, "%s: the numbers below 'count' must fit %s, but got %lld",
                             __func__, tg_dtype_name(dtype), (long long)count);
    void *data = NULL;
    tg_tensor *x = tgi_new_tensor(dtype, &TG_DIMS(count), &data, __func__);
    if (!x) return NULL;
    int64_t *order = dtype == TG_INT64 ? data : tgi_alloc((size_t)count, sizeof *order, __func__);
    if (!order) {
        tg_dispose(x);
        return NULL;
    }
    tgi_permute(*stream, order, count);
    skip_words(stream, count);
    if (dtype != TG_INT64) {
        tgi_convert(data, dtype, order, TG_INT64, count);
        tgi_free(order);
    }
    return x;
}

/* Turns logits into the running sums of their weights. False if they make no distribution. */
static bool accumulate_weights(double *row, int64_t classes)
{
    double largest = -HUGE_VAL, sum = 0;
    for (int64_t i = 0; i < classes; i++)
        if (row[i] > largest || isnan(row[i])) largest = row[i];
    if (!isfinite(largest)) return false;
    for (int64_t i = 0; i < classes; i++) row[i] = sum += reproducible_exp(row[i] - largest);
    return true;
}

/* The first class whose sum is above the word's share of the total. One with no weight is never the first. */
static int32_t class_for(uint64_t word, const double *sums, int64_t classes)
{
    double share = fraction_of(word) * sums[classes - 1];
    int64_t first = 0, last = classes - 1;
    while (first < last) {
        int64_t middle = (first + last) / 2;
        if (sums[middle] > share)
            last = middle;
        else
            first = middle + 1;
    }
    return (int32_t)first;
}

static tg_status draw_classes(struct generator *generator, const struct value *logits, int64_t count,
                              int32_t *drawn, const char *who)
{
    int64_t classes = last_length(&logits->shape);
    double *sums = tgi_alloc((size_t)classes, sizeof *sums, who);
    tg_status status = status_of(sums);
    struct generator stream = *generator;
    for (int64_t row = 0; !status && row < logits->size / classes; row++) {
        tgi_read_elements(sums, TG_FLOAT64, logits, row * classes, classes);
        if (accumulate_weights(sums, classes))
            for (int64_t i = 0; i < count; i++) *drawn++ = class_for(next_word(&stream), sums, classes);
        else
            status = tg_fail(TG_ERROR_NUMERIC, "%s: row %lld of 'logits' has a NaN, +inf or nothing but -inf",
                             who, (long long)row);
    }
    if (!status) *generator = stream;
    tgi_free(sums);
    return status;
}

tg_tensor *tg_random_categorical(tg_generator *generator, tg_tensor *logits, int64_t count)
{
    const struct value *value = value_of(logits, __func__, "logits");
    struct generator *stream = value ? generator_of(generator, __func__) : NULL;
    if (!stream || !is_count(count, __func__) ||
        tgi_check_tensor_dtype(value->dtype, FLOAT_DTYPES, __func__, "logits"))
        return NULL;
    tg_dims shape = value->shape;
    if (shape.count == 0 || last_length(&shape) < 1 || last_length(&shape) > INT32_MAX)
        return tgi_fail_null(TG_ERROR_SHAPE,
                             "%s: the last axis must have 1 to 2^31 - 1 classes, but 'logits' has shape %s",
                             __func__, DIMS_TEXT(&shape));
    shape.at[shape.count - 1] = count;
    void *drawn = NULL;
    tg_tensor *classes = tgi_new_tensor(TG_INT32, &shape, &drawn, __func__);
    if (classes && draw_classes(stream, value, count, drawn, __func__) == TG_OK) return classes;
    tg_dispose(classes);
    return NULL;
}
