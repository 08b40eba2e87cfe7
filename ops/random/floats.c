/* Random floats, and the initial weights made of them. */
#include <float.h>

#include "ops/data/convert.h"
#include "ops/random/generator.h"
#include "ops/random/reproducible_math.h"
#include "runtime/platform/pool.h"
#include "runtime/tensors/tensor.h"

enum distribution { UNIFORM, NORMAL, TRUNCATED_NORMAL };

struct draw {
    enum distribution distribution;
    double low, high, lowest, highest; /* uniform: the range asked for, and the dtype's numbers at its ends */
    double mean, deviation;            /* normal */
    struct generator stream;
    tg_dtype dtype;
    void *data;
};

/* Marsaglia's polar method, which needs no sine. */
static double standard_normal(uint64_t word, double limit)
{
    for (struct generator own = {word};;) {
        double u = 2 * fraction_of(next_word(&own)) - 1, v = 2 * fraction_of(next_word(&own)) - 1;
        double square = u * u + v * v;
        if (square >= 1 || square == 0) continue;
        double z = u * sqrt(-2 * reproducible_log(square) / square);
        if (fabs(z) <= limit) return z;
    }
}

static double number_for(const struct draw *draw, uint64_t word)
{
    if (draw->distribution != UNIFORM)
        return draw->mean +
               draw->deviation * standard_normal(word, draw->distribution == NORMAL ? HUGE_VAL : 2);
    double u = fraction_of(word), x = draw->low * (1 - u) + draw->high * u; /* high - low could overflow */
    return x < draw->lowest ? draw->lowest : x > draw->highest ? draw->highest : x;
}

static void draw_range(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const struct draw *draw = context;
    for (int64_t first = begin; first < end; first += PIECE_DOUBLES) {
        union piece piece;
        int64_t length = min64(end - first, PIECE_DOUBLES);
        for (int64_t i = 0; i < length; i++)
            piece.doubles[i] = number_for(draw, word_at(draw->stream, first + i));
        tgi_convert(element_at(draw->data, first, draw->dtype), draw->dtype, piece.doubles, TG_FLOAT64, length);
    }
}

static tg_tensor *drawn(tg_generator *generator, tg_dtype dtype, const tg_dims *shape, struct draw *draw,
                        const char *who)
{
    struct generator *stream = generator_of(generator, who);
    if (!stream) return NULL;
    tg_tensor *x = tgi_new_tensor(dtype, shape, &draw->data, who);
    if (!x) return NULL;
    draw->stream = *stream;
    draw->dtype = dtype;
    parallel_for(draw_range, draw, value_at(x)->size, PIECE_DOUBLES, draw->distribution == UNIFORM ? 2 : 25);
    skip_words(stream, value_at(x)->size);
    return x;
}

static const struct format {
    int digits, min_exponent; /* as in <float.h> */
    double largest;
} formats[] = {
    [TG_FLOAT32] = {FLT_MANT_DIG, FLT_MIN_EXP, (double)FLT_MAX},
    [TG_FLOAT64] = {DBL_MANT_DIG, DBL_MIN_EXP, DBL_MAX},
    [TG_FLOAT16] = {11, -13, 65504},
    [TG_BFLOAT16] = {8, FLT_MIN_EXP, 0x1.fep127},
};

/* The largest number of the format that is not above x. */
static double rounded_down(double x, const struct format *format)
{
    int exponent = 0;
    frexp(x, &exponent);
    int last_place = (int)max64(exponent, format->min_exponent) - format->digits;
    return ldexp(floor(ldexp(x, -last_place)), last_place);
}

static tg_tensor *uniform(tg_generator *generator, tg_dtype dtype, const tg_dims *shape, double low,
                          double high, const char *who)
{
    if (tgi_check_dtype(dtype, FLOAT_DTYPES, who)) return NULL;
    const struct format *format = &formats[dtype];
    struct draw draw = {UNIFORM, low, high, -rounded_down(-low, format),
                        rounded_down(nextafter(high, -HUGE_VAL), format)};
    if (!(low >= -format->largest && high <= format->largest && draw.lowest <= draw.highest))
        return tgi_fail_null(TG_ERROR_ARGUMENT,
                             "%s: 'low' and 'high' must be in the range of %s, with one of its numbers from "
                             "the first up to but without the second, but got %.9g and %.9g",
                             who, tg_dtype_name(dtype), low, high);
    return drawn(generator, dtype, shape, &draw, who);
}

static tg_tensor *normal(tg_generator *generator, tg_dtype dtype, const tg_dims *shape, struct draw draw,
                         const char *who)
{
    if (tgi_check_dtype(dtype, FLOAT_DTYPES, who)) return NULL;
    if (!isfinite(draw.mean) || !isfinite(draw.deviation) || draw.deviation < 0)
        return tgi_fail_null(
            TG_ERROR_ARGUMENT,
            "%s: 'mean' must be finite, and 'deviation' finite and at least 0, but got %g and %g", who,
            draw.mean, draw.deviation);
    return drawn(generator, dtype, shape, &draw, who);
}

tg_tensor *tg_random_uniform(tg_generator *generator, tg_dtype dtype, tg_dims shape, double low, double high)
{
    return uniform(generator, dtype, &shape, low, high, __func__);
}

tg_tensor *tg_random_normal(tg_generator *generator, tg_dtype dtype, tg_dims shape, double mean,
                            double deviation)
{
    return normal(generator, dtype, &shape, (struct draw){NORMAL, .mean = mean, .deviation = deviation},
                  __func__);
}

tg_tensor *tg_random_truncated_normal(tg_generator *generator, tg_dtype dtype, tg_dims shape, double mean,
                                      double deviation)
{
    return normal(generator, dtype, &shape,
                  (struct draw){TRUNCATED_NORMAL, .mean = mean, .deviation = deviation}, __func__);
}

enum fans { FAN_IN, BOTH_FANS };

/* Mean 0, and variance 2 over the fans. */
static tg_tensor *initial_weights(tg_generator *generator, tg_dtype dtype, const tg_dims *shape, enum fans fans,
                                  enum distribution distribution, const char *who)
{
    int64_t size = 0;
    if (tgi_check_shape(shape, who, &size)) return NULL;
    if (shape->count < 2)
        return tgi_fail_null(TG_ERROR_SHAPE, "%s: 'shape' must end with the inputs and the outputs, but got %s",
                             who, DIMS_TEXT(shape));
    int in = shape->count - 2;
    int64_t fan = product_of(shape, 0, in) * (shape->at[in] + (fans == BOTH_FANS ? last_length(shape) : 0));
    double variance = 2.0 / (double)max64(fan, 1), limit = sqrt(3 * variance);
    return distribution == UNIFORM
               ? uniform(generator, dtype, shape, -limit, limit, who)
               : normal(generator, dtype, shape, (struct draw){NORMAL, .deviation = sqrt(variance)}, who);
}

tg_tensor *tg_glorot_uniform(tg_generator *generator, tg_dtype dtype, tg_dims shape)
{
    return initial_weights(generator, dtype, &shape, BOTH_FANS, UNIFORM, __func__);
}

tg_tensor *tg_glorot_normal(tg_generator *generator, tg_dtype dtype, tg_dims shape)
{
    return initial_weights(generator, dtype, &shape, BOTH_FANS, NORMAL, __func__);
}

tg_tensor *tg_he_uniform(tg_generator *generator, tg_dtype dtype, tg_dims shape)
{
    return initial_weights(generator, dtype, &shape, FAN_IN, UNIFORM, __func__);
}

tg_tensor *tg_he_normal(tg_generator *generator, tg_dtype dtype, tg_dims shape)
{
    return initial_weights(generator, dtype, &shape, FAN_IN, NORMAL, __func__);
}
