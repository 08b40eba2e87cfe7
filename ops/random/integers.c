/* Random integers, permutations and classes. */
#include "ops/elements/convert.h"
#include "ops/random/distributions.h"
#include "ops/random/draws.h"
#include "ops/registry.h"

static bool holds(tg_dtype dtype, int64_t x)
{
    return dtype == TG_INT64 || (dtype == TG_INT32 ? x == (int32_t)x : x == (uint8_t)x);
}

static tg_status integers_kernel(const struct call *call)
{
    const struct integers *range = call->attrs;
    const struct value *out = call->out;
    struct generator stream = stream_in(call->in[0]);
    uint64_t choices = (uint64_t)range->high - (uint64_t)range->low;
    for (int64_t first = 0; first < out->size; first += PIECE_DOUBLES) {
        union piece piece;
        int64_t length = min64(out->size - first, PIECE_DOUBLES);
        for (int64_t i = 0; i < length; i++)
            piece.wholes[i] = (int64_t)((uint64_t)range->low + number_below(next_word(&stream), choices));
        tgi_convert(element_at(out->data, first, out->dtype), out->dtype, piece.wholes, TG_INT64, length);
    }
    return TG_OK;
}

static const struct op integers_op = {"random_integers",
                                      DRAWS(integers, INNER_ATTR(integers, low), INNER_ATTR(integers, high)),
                                      .kernel = integers_kernel};

tg_tensor *tg_random_integers(tg_generator *generator, tg_dtype dtype, tg_dims shape, int64_t low, int64_t high)
{
    if (!generator_of(generator, __func__) || tgi_check_dtype(dtype, INTEGER_DTYPES, __func__)) return NULL;
    if (low >= high || !holds(dtype, low) || !holds(dtype, high - 1))
        return tgi_fail_null(TG_ERROR_ARGUMENT,
                             "%s: 'low' must be below 'high', and what lies between must fit %s, but got %lld "
                             "and %lld",
                             __func__, tg_dtype_name(dtype), (long long)low, (long long)high);
    struct integers attrs = {{dtype, shape}, low, high};
    return run_draw(&integers_op, &attrs.drawn, generator, __func__);
}

static bool is_count(int64_t count, const char *who)
{
    if (count < 0)
        tg_fail(TG_ERROR_ARGUMENT, "%s: 'count' must not be negative, but got %lld", who, (long long)count);
    return count >= 0;
}

static tg_status permutation_kernel(const struct call *call)
{
    const struct value *out = call->out;
    int64_t *order =
        out->dtype == TG_INT64 ? out->data : tgi_alloc((size_t)out->size, sizeof *order, call->who);
    if (!order) return TG_ERROR_MEMORY;
    tgi_permute(stream_in(call->in[0]), order, out->size);
    if (out->dtype == TG_INT64) return TG_OK;
    tgi_convert(out->data, out->dtype, order, TG_INT64, out->size);
    tgi_free(order);
    return TG_OK;
}

static const struct op permutation_op = {"random_permutation", DRAWS(drawn, ), .kernel = permutation_kernel};

tg_tensor *tg_random_permutation(tg_generator *generator, tg_dtype dtype, int64_t count)
{
    if (!generator_of(generator, __func__) || tgi_check_dtype(dtype, INTEGER_DTYPES, __func__) ||
        !is_count(count, __func__))
        return NULL;
    if (count > 0 && !holds(dtype, count - 1))
        return tgi_fail_null(TG_ERROR_ARGUMENT, "%s: the numbers below 'count' must fit %s, but got %lld",
                             __func__, tg_dtype_name(dtype), (long long)count);
    return run_draw(&permutation_op, &(struct drawn){dtype, TG_DIMS(count)}, generator, __func__);
}

static tg_status categorical_kernel(const struct call *call)
{
    const struct value *logits = call->in[0];
    int64_t classes = last_length(&logits->shape), count = last_length(&call->out->shape);
    int32_t *drawn = call->out->data;
    double *sums = tgi_alloc((size_t)classes, sizeof *sums, call->who);
    tg_status status = status_of(sums);
    struct generator stream = stream_in(call->in[1]);
    for (int64_t row = 0; !status && row < logits->size / classes; row++) {
        tgi_read_elements(sums, TG_FLOAT64, logits, row * classes, classes);
        if (accumulate_weights(sums, classes))
            for (int64_t i = 0; i < count; i++) *drawn++ = class_for(next_word(&stream), sums, classes);
        else
            status = tg_fail(TG_ERROR_NUMERIC, "%s: row %lld of 'logits' has a NaN, +inf or nothing but -inf",
                             call->who, (long long)row);
    }
    tgi_free(sums);
    return status;
}

static const struct op categorical_op = {
    "random_categorical",          INPUTS({"logits", FLOAT_DTYPES, 0}, STREAM_INPUT(0)),
    ATTR_ROWS(drawn, DRAWN_ATTRS), .traits = MAY_FAIL,
    .shape = drawn_shape,          .kernel = categorical_kernel};

const struct op *const tgi_random_integer_ops[] = {&integers_op, &permutation_op, &categorical_op, NULL};

tg_tensor *tg_random_categorical(tg_generator *generator, tg_tensor *logits, int64_t count)
{
    const struct value *value = value_of(logits, __func__, "logits");
    if (!value || !generator_of(generator, __func__) || !is_count(count, __func__) ||
        tgi_check_tensor_dtype(value->dtype, FLOAT_DTYPES, __func__, "logits"))
        return NULL;
    tg_dims shape = value->shape;
    if (shape.count == 0 || last_length(&shape) < 1 || last_length(&shape) > INT32_MAX)
        return tgi_fail_null(TG_ERROR_SHAPE,
                             "%s: the last axis must have 1 to 2^31 - 1 classes, but 'logits' has shape %s",
                             __func__, DIMS_TEXT(&shape));
    shape.at[shape.count - 1] = count;
    int64_t size = 0;
    if (tgi_check_shape(&shape, __func__, &size)) return NULL;
    return tgi_run_drawing(&categorical_op, (tg_tensor *[]){logits, NULL}, 1, &(struct drawn){TG_INT32, shape},
                           generator, size, __func__);
}
