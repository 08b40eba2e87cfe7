#include "tests/accuracy/measure.h"

#include <float.h>

#include "ops/elements/convert.h"
#include "ops/elements/half.h"
#include "tests/accuracy/reference.h"

enum { BATCH = 1021 }; /* a prime, so that every lane and the tail see all kinds of input */

struct format {
    int fraction_bits, lowest_exponent;
    double largest;
};

static const struct format formats[] = {
    [TG_FLOAT32] = {23, -126, (double)FLT_MAX},
    [TG_FLOAT64] = {52, -1022, DBL_MAX},
    [TG_FLOAT16] = {10, -14, 65504},
    [TG_BFLOAT16] = {7, -126, 0x1.fep127},
};

struct errors bounds_for(tg_dtype dtype)
{
    double wide = 1e-12 / DBL_EPSILON;
    return dtype == TG_FLOAT32   ? (struct errors){{4}, {8}}
           : dtype == TG_FLOAT64 ? (struct errors){{wide}, {wide}}
                                 : (struct errors){{1}, {1}};
}

void keep_worst(struct errors *worst, struct errors other)
{
    if (other.value.error > worst->value.error) worst->value = other.value;
    if (other.slope.error > worst->slope.error) worst->slope = other.slope;
}

static double ulp_of(double x, const struct format *format)
{
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    int64_t exponent =
        max64((int64_t)(bits >> 52 & 0x7FF) - 1023, format->lowest_exponent) - format->fraction_bits;
    bits = (uint64_t)(max64(exponent, -1022) + 1023) << 52;
    memcpy(&x, &bits, sizeof x);
    return x;
}

static double error_of(double got, double truth, double allowance, const struct format *format)
{
    if (got == truth || (isnan(got) && isnan(truth))) return 0;
    if (isinf(got) && fabs(truth) > format->largest && (got > 0) == (truth > 0)) return 0;
    double distance = fabs(got - truth);
    if (fabs(truth) < NEGLIGIBLE && distance <= NEGLIGIBLE) return 0;
    return isfinite(distance) ? (distance - allowance) / ulp_of(truth, format) : HUGE_VAL;
}

struct subject {
    const struct reference *reference;
    struct activation_use use;
    tg_dtype dtype;
};

static void call_kernel(const struct subject *subject, tg_dtype dtype, const double *x, double *values,
                        double *slopes, int count)
{
    double stored[BATCH], ones[BATCH], result[BATCH];
    const tg_kernel *kernel = selected_kernel(subject->use.activation, dtype);
    tgi_convert(stored, dtype, x, TG_FLOAT64, count);
    tgi_fill(ones, dtype, count, 1);
    kernel->forward(stored, result, (size_t)count, subject->use.parameters, kernel->context);
    tgi_convert(values, TG_FLOAT64, result, dtype, count);
    kernel->gradient(stored, ones, result, (size_t)count, subject->use.parameters, kernel->context);
    tgi_convert(slopes, TG_FLOAT64, result, dtype, count);
}

static struct truth truth_at(const struct subject *subject, double x)
{
    if (subject->reference) return subject->reference->at(x);
    struct truth truth;
    call_kernel(subject, TG_FLOAT64, &x, &truth.value, &truth.slope, 1);
    return truth;
}

static struct truth allowance_at(const struct subject *subject, double x, struct truth truth)
{
    const struct reference *reference = subject->reference;
    if (!reference || (!reference->value_is_sensitive && !reference->slope_is_sensitive))
        return (struct truth){0, 0};
    double step = 4 * ulp_of(x, &formats[subject->dtype == TG_FLOAT64 ? TG_FLOAT64 : TG_FLOAT32]);
    struct truth above = reference->at(x + step), below = reference->at(x - step);
    return (struct truth){
        reference->value_is_sensitive ? fmax(fabs(above.value - truth.value), fabs(below.value - truth.value))
                                      : 0,
        reference->slope_is_sensitive ? fmax(fabs(above.slope - truth.slope), fabs(below.slope - truth.slope))
                                      : 0};
}

static void measure_batch(const struct subject *subject, const double *x, int count, struct errors *worst)
{
    const struct format *format = &formats[subject->dtype];
    double values[BATCH], slopes[BATCH];
    call_kernel(subject, subject->dtype, x, values, slopes, count);
    for (int i = 0; i < count; i++) {
        struct truth truth = truth_at(subject, x[i]);
        if (error_of(values[i], truth.value, 0, format) <= worst->value.error &&
            error_of(slopes[i], truth.slope, 0, format) <= worst->slope.error)
            continue;
        struct truth allowance = allowance_at(subject, x[i], truth);
        keep_worst(worst, (struct errors){{error_of(values[i], truth.value, allowance.value, format), x[i]},
                                          {error_of(slopes[i], truth.slope, allowance.slope, format), x[i]}});
    }
}

static double input_of(uint64_t pattern, tg_dtype dtype)
{
    if (dtype == TG_FLOAT16) return (double)float_of_float16((uint16_t)pattern);
    if (dtype == TG_BFLOAT16) return (double)float_of_bfloat16((uint16_t)pattern);
    return (double)float_of_bits((uint32_t)pattern) * (dtype == TG_FLOAT64 ? 1 + M_PI * 1e-8 : 1);
}

struct errors measure(const struct activation *activation, tg_dtype dtype, uint64_t first, uint64_t end,
                      uint64_t stride)
{
    struct subject subject = {reference_for(activation->op.name), with_defaults(activation), dtype};
    struct errors worst = {{0}, {0}};
    for (uint64_t pattern = first; pattern < end;) {
        double x[BATCH];
        int count = 0;
        for (; count < BATCH && pattern < end; pattern += stride) {
            x[count] = input_of(pattern, dtype);
            count += isfinite(x[count]) != 0;
        }
        if (count > 0) measure_batch(&subject, x, count, &worst);
    }
    return worst;
}

/* Over a run of neighbouring floats, the truth is nearly always a straight line to within RESOLUTION. Checking
 * a run against that line costs a fraction of calling libm for each input; a run that is bent, or that holds an
 * error which may be the worst so far, is measured input by input. */
enum { RUN = 128 };
#define RESOLUTION 0.004 /* ULP */

#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
__attribute__((target_clones("avx2", "default")))
#endif
static bool
is_near_line(const float *got, double first, double step, double limit)
{
    int64_t misses = 0;
    for (int i = 0; i < RUN; i++) misses += !(fabs((double)got[i] - (first + step * i)) <= limit);
    return misses == 0;
}

static bool holds_nothing_worse(const float *got, double first, double middle, double last, double worst,
                                double allowance)
{
    const struct format *format = &formats[TG_FLOAT32];
    double step = (last - first) / (RUN - 1), smallest = fmin(fabs(first), fabs(last));
    if (!(smallest <= format->largest)) { /* NaN, or an overflow */
        const char *bytes = (const char *)got;
        return memcmp(bytes, bytes + sizeof *got, (RUN - 1) * sizeof *got) == 0 &&
               error_of((double)*got, first, 0, format) == 0 && error_of((double)*got, last, 0, format) == 0;
    }

    double ulp = first * last < 0 ? 0 : ulp_of(smallest, format),
           bend = fabs(first + step * (RUN >> 1) - middle);
    bool is_negligible = fmax(fabs(first), fabs(last)) < NEGLIGIBLE / 2 && bend < NEGLIGIBLE / 8;
    if (!is_negligible && !(bend <= RESOLUTION / 2 * ulp)) return false;
    return is_near_line(got, first, step,
                        is_negligible ? NEGLIGIBLE / 2 : (worst + RESOLUTION) * ulp + allowance * 0.999);
}

struct errors measure_every_float32(const struct activation *activation, uint64_t first, uint64_t end)
{
    struct subject subject = {reference_for(activation->op.name), with_defaults(activation), TG_FLOAT32};
    const tg_kernel *kernel = selected_kernel(activation, TG_FLOAT32);
    struct errors worst = {{0}, {0}};
    float x[RUN], ones[RUN], values[RUN], slopes[RUN];
    tgi_fill(ones, TG_FLOAT32, RUN, 1);
    for (uint64_t start = first; start < end; start += RUN) {
        for (uint32_t i = 0; i < RUN; i++) x[i] = float_of_bits((uint32_t)start + i);
        if (!isfinite(x[0])) continue;
        kernel->forward(x, values, RUN, subject.use.parameters, kernel->context);
        kernel->gradient(x, ones, slopes, RUN, subject.use.parameters, kernel->context);
        struct truth a = truth_at(&subject, (double)x[0]), b = truth_at(&subject, (double)x[RUN >> 1]),
                     c = truth_at(&subject, (double)x[RUN - 1]);
        struct truth allowance = allowance_at(&subject, (double)x[RUN >> 1], b);
        if (holds_nothing_worse(values, a.value, b.value, c.value, worst.value.error, allowance.value) &&
            holds_nothing_worse(slopes, a.slope, b.slope, c.slope, worst.slope.error, allowance.slope))
            continue;
        double wide[RUN];
        tgi_convert(wide, TG_FLOAT64, x, TG_FLOAT32, RUN);
        measure_batch(&subject, wide, RUN, &worst);
    }
    return worst;
}
