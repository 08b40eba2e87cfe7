/* Random floats, and the initial weights made of them. */
#include <float.h>

#include "ops/elements/convert.h"
#include "ops/random/draws.h"
#include "ops/registry.h"
#include "runtime/platform/pool.h"

struct job {
    const struct call *call;
    draw_loop *loop;
};

static void draw_range(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const struct job *job = context;
    const struct value *out = job->call->out;
    for (int64_t first = begin; first < end; first += PIECE_DOUBLES) {
        union piece piece;
        int64_t length = min64(end - first, PIECE_DOUBLES);
        struct generator stream = stream_in(job->call->in[0]);
        skip_words(&stream, first);
        job->loop(job->call->attrs, stream, piece.doubles, length);
        tgi_convert(element_at(out->data, first, out->dtype), out->dtype, piece.doubles, TG_FLOAT64, length);
    }
}

static tg_status uniform_kernel(const struct call *call)
{
    parallel_for(draw_range, &(struct job){call, draw_loops(TG_FLOAT64)->uniform}, call->out->size,
                 PIECE_DOUBLES, 1);
    return TG_OK;
}

static tg_status normal_kernel(const struct call *call)
{
    parallel_for(draw_range, &(struct job){call, draw_loops(TG_FLOAT64)->normal}, call->out->size,
                 PIECE_DOUBLES, 6);
    return TG_OK;
}

static const struct op uniform_op = {"random_uniform",
                                     DRAWS(uniform, INNER_ATTR(uniform, low), INNER_ATTR(uniform, high),
                                           INNER_ATTR(uniform, lowest), INNER_ATTR(uniform, highest)),
                                     .kernel = uniform_kernel};
static const struct op normal_op = {
    "random_normal",
    DRAWS(normal, INNER_ATTR(normal, mean), INNER_ATTR(normal, deviation), INNER_ATTR(normal, limit)),
    .kernel = normal_kernel};

const struct op *const tgi_random_float_ops[] = {&uniform_op, &normal_op, NULL};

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
    struct uniform draw = {{dtype, *shape},
                           low,
                           high,
                           -rounded_down(-low, format),
                           rounded_down(nextafter(high, -HUGE_VAL), format)};
    if (!(low >= -format->largest && high <= format->largest && draw.lowest <= draw.highest))
        return tgi_fail_null(TG_ERROR_ARGUMENT,
                             "%s: 'low' and 'high' must be in the range of %s, with one of its numbers from "
                             "the first up to but without the second, but got %.9g and %.9g",
                             who, tg_dtype_name(dtype), low, high);
    return run_draw(&uniform_op, &draw.drawn, generator, who);
}

static tg_tensor *normal(tg_generator *generator, struct normal draw, const char *who)
{
    if (tgi_check_dtype(draw.drawn.dtype, FLOAT_DTYPES, who)) return NULL;
    if (!isfinite(draw.mean) || !isfinite(draw.deviation) || draw.deviation < 0)
        return tgi_fail_null(
            TG_ERROR_ARGUMENT,
            "%s: 'mean' must be finite, and 'deviation' finite and at least 0, but got %g and %g", who,
            draw.mean, draw.deviation);
    return run_draw(&normal_op, &draw.drawn, generator, who);
}

tg_tensor *tg_random_uniform(tg_generator *generator, tg_dtype dtype, tg_dims shape, double low, double high)
{
    return uniform(generator, dtype, &shape, low, high, __func__);
}

tg_tensor *tg_random_normal(tg_generator *generator, tg_dtype dtype, tg_dims shape, double mean,
                            double deviation)
{
    return normal(generator, (struct normal){{dtype, shape}, mean, deviation, DBL_MAX}, __func__);
}

tg_tensor *tg_random_truncated_normal(tg_generator *generator, tg_dtype dtype, tg_dims shape, double mean,
                                      double deviation)
{
    return normal(generator, (struct normal){{dtype, shape}, mean, deviation, 2}, __func__);
}

enum distribution { UNIFORM, NORMAL };

/* Mean 0, and variance 2 over the sum of the fans. */
static tg_tensor *weights_for_fans(tg_generator *generator, struct drawn drawn, int64_t fan_in, int64_t fan_out,
                                   enum distribution distribution, const char *who)
{
    if (fan_in < 0 || fan_out < 0)
        return tgi_fail_null(TG_ERROR_ARGUMENT, "%s: '%s' must not be negative, but got %lld", who,
                             fan_in < 0 ? "fan_in" : "fan_out", (long long)(fan_in < 0 ? fan_in : fan_out));
    double variance = 2 / fmax((double)fan_in + (double)fan_out, 1), limit = sqrt(3 * variance);
    return distribution == UNIFORM ? uniform(generator, drawn.dtype, &drawn.shape, -limit, limit, who)
                                   : normal(generator, (struct normal){drawn, 0, sqrt(variance), DBL_MAX}, who);
}

enum fans { FAN_IN, BOTH_FANS };

static tg_tensor *weights_for_shape(tg_generator *generator, struct drawn drawn, enum fans fans,
                                    enum distribution distribution, const char *who)
{
    const tg_dims *shape = &drawn.shape;
    int64_t size = 0;
    if (tgi_check_shape(shape, who, &size)) return NULL;
    if (shape->count < 2)
        return tgi_fail_null(TG_ERROR_SHAPE, "%s: 'shape' must end with the inputs and the outputs, but got %s",
                             who, DIMS_TEXT(shape));
    int in = shape->count - 2;
    int64_t window = product_of(shape, 0, in);
    return weights_for_fans(generator, drawn, window * shape->at[in],
                            fans == BOTH_FANS ? window * last_length(shape) : 0, distribution, who);
}

tg_tensor *tg_glorot_uniform(tg_generator *generator, tg_dtype dtype, tg_dims shape)
{
    return weights_for_shape(generator, (struct drawn){dtype, shape}, BOTH_FANS, UNIFORM, __func__);
}

tg_tensor *tg_glorot_normal(tg_generator *generator, tg_dtype dtype, tg_dims shape)
{
    return weights_for_shape(generator, (struct drawn){dtype, shape}, BOTH_FANS, NORMAL, __func__);
}

tg_tensor *tg_he_uniform(tg_generator *generator, tg_dtype dtype, tg_dims shape)
{
    return weights_for_shape(generator, (struct drawn){dtype, shape}, FAN_IN, UNIFORM, __func__);
}

tg_tensor *tg_he_normal(tg_generator *generator, tg_dtype dtype, tg_dims shape)
{
    return weights_for_shape(generator, (struct drawn){dtype, shape}, FAN_IN, NORMAL, __func__);
}

tg_tensor *tg_glorot_uniform_with(tg_generator *generator, tg_dtype dtype, tg_dims shape, int64_t fan_in,
                                  int64_t fan_out)
{
    return weights_for_fans(generator, (struct drawn){dtype, shape}, fan_in, fan_out, UNIFORM, __func__);
}

tg_tensor *tg_glorot_normal_with(tg_generator *generator, tg_dtype dtype, tg_dims shape, int64_t fan_in,
                                 int64_t fan_out)
{
    return weights_for_fans(generator, (struct drawn){dtype, shape}, fan_in, fan_out, NORMAL, __func__);
}

tg_tensor *tg_he_uniform_with(tg_generator *generator, tg_dtype dtype, tg_dims shape, int64_t fan_in)
{
    return weights_for_fans(generator, (struct drawn){dtype, shape}, fan_in, 0, UNIFORM, __func__);
}

tg_tensor *tg_he_normal_with(tg_generator *generator, tg_dtype dtype, tg_dims shape, int64_t fan_in)
{
    return weights_for_fans(generator, (struct drawn){dtype, shape}, fan_in, 0, NORMAL, __func__);
}
