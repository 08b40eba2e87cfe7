/* From gradients to new weights. All that can fail comes before the first write. */
#include <float.h>

#include "ops/data/convert.h"
#include "runtime/platform/float_mode.h"
#include "runtime/platform/pool.h"
#include "train/optimizers/optimizer.h"

/* ---- Looking at the gradients ---- */

double tgi_dot(const double *a, const double *b, int64_t count)
{
    enum { CHAINS = 8 }; /* independent sums, which the compiler can keep in vectors */
    double sums[CHAINS] = {0}, total = 0;
    int64_t i = 0;
    for (; i + CHAINS <= count; i += CHAINS)
        for (int j = 0; j < CHAINS; j++) sums[j] += a[i + j] * b[i + j];
    for (; i < count; i++) total += a[i] * b[i];
    for (int j = 0; j < CHAINS; j++) total += sums[j];
    return total;
}

/* In float64, which the squares of an exploding float32 gradient cannot overflow. */
static double sum_of_squares(const struct value *value)
{
    tg_dtype dtype = part_dtype(value->dtype);
    union piece piece;
    double sum = 0;
    for (int64_t i = 0, reals = reals_in(value); i < reals; i += PIECE_DOUBLES) {
        int64_t count = min64(PIECE_DOUBLES, reals - i);
        tgi_convert(piece.doubles, TG_FLOAT64, element_at(value->data, i, dtype), dtype, count);
        sum += tgi_dot(piece.doubles, piece.doubles, count);
    }
    return sum;
}

static double clipping_scale(const struct optimizer *optimizer)
{
    if (isinf(optimizer->clip_norm)) return 1;
    double sum = 0;
    for (int i = 0; i < optimizer->count; i++)
        if (optimizer->gradients[i] != TG_NO_TENSOR) sum += sum_of_squares(value_at(optimizer->gradients[i]));
    return sqrt(sum) <= optimizer->clip_norm ? 1 : optimizer->clip_norm / sqrt(sum);
}

tg_status tgi_check_connected(const struct optimizer *optimizer, const char *who)
{
    for (int i = 0; !optimizer->skips_unconnected && i < optimizer->count; i++)
        if (optimizer->gradients[i] == TG_NO_TENSOR)
            return tg_fail(TG_ERROR_GRADIENT,
                           "%s: the loss does not depend on variable number %d, of shape %s; if that is meant, "
                           "call tg_optimizer_set_skip_unconnected",
                           who, i, DIMS_TEXT(&value_at(optimizer->variables[i])->shape));
    return TG_OK;
}

tg_status tgi_check_finite(const struct optimizer *optimizer, const char *who)
{
    for (int i = 0; optimizer->requires_finite && i < optimizer->count; i++) {
        if (optimizer->gradients[i] == TG_NO_TENSOR) continue;
        const struct value *gradient = value_at(optimizer->gradients[i]);
        enum finiteness worst = tgi_finiteness(gradient);
        if (worst != ALL_FINITE)
            return tg_fail(TG_ERROR_NUMERIC, "%s: the gradient of variable number %d, of shape %s, holds %s",
                           who, i, DIMS_TEXT(&gradient->shape), worst == HAS_NAN ? "a NaN" : "an infinity");
    }
    return TG_OK;
}

/* ---- Updating one variable ---- */

struct job {
    enum rule rule;
    const struct coefficients *coefficients;
    struct update_arrays arrays;
    tg_dtype dtype; /* of the reals that the loop works on */
    const struct value *variable, *gradient;
};

static inline struct update_arrays arrays_from(const struct job *job, int64_t first)
{
    struct update_arrays arrays = {element_at(job->arrays.weights, first, job->dtype),
                                   element_at(job->gradient->data, first, part_dtype(job->gradient->dtype))};
    for (int i = 0; i < MOMENT_COUNT; i++)
        if (job->arrays.moments[i]) arrays.moments[i] = element_at(job->arrays.moments[i], first, job->dtype);
    return arrays;
}

static void update_range(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const struct job *job = context;
    struct update_arrays arrays = arrays_from(job, begin);
    update_loops(job->dtype)->update(job->rule, job->coefficients, &arrays, end - begin);
}

/* A weight that is not the rounding of its float32 copy was written from outside, so the copy yields. */
static void refresh_copy(float *copy, const uint16_t *weights, tg_dtype dtype, int64_t count)
{
    uint16_t rounded[PIECE_FLOATS];
    tgi_convert(rounded, dtype, copy, TG_FLOAT32, count);
    if (memcmp(rounded, weights, (size_t)count * sizeof *weights) == 0) return;

    union piece widened;
    tgi_convert(widened.floats, TG_FLOAT32, weights, dtype, count);
    for (int64_t i = 0; i < count; i++)
        if (rounded[i] != weights[i]) copy[i] = widened.floats[i];
}

static void update_16_bit_range(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const struct job *job = context;
    tg_dtype dtype = job->variable->dtype;
    union piece gradient;
    for (int64_t i = begin; i < end; i += PIECE_FLOATS) {
        int64_t count = min64(PIECE_FLOATS, end - i);
        uint16_t *weights = element_at(job->variable->data, i, dtype);
        struct update_arrays arrays = arrays_from(job, i);
        refresh_copy(arrays.weights, weights, dtype, count);
        tgi_convert(gradient.floats, TG_FLOAT32, arrays.gradient, job->gradient->dtype, count);
        arrays.gradient = gradient.floats;
        update_loops(job->dtype)->update(job->rule, job->coefficients, &arrays, count);
        tgi_convert(weights, dtype, arrays.weights, TG_FLOAT32, count);
    }
}

static inline void *data_of(const struct state *state)
{
    return state->tensor ? value_at(state->tensor)->data : NULL;
}

/* An epsilon that the loop's dtype flushed to 0, or rounded to infinity, would make a NaN. */
static double normal_epsilon(double epsilon, tg_dtype dtype)
{
    double lowest = dtype == TG_FLOAT32 ? (double)FLT_MIN : DBL_MIN;
    double highest = dtype == TG_FLOAT32 ? (double)FLT_MAX : DBL_MAX;
    return epsilon < lowest ? lowest : epsilon > highest ? highest : epsilon;
}

static void update_variable(const struct optimizer *optimizer, int index, struct coefficients coefficients)
{
    enum { GRAIN = 64 }; /* whole vectors and cache lines */
    const double nanoseconds_per_real = 0.5;
    const struct state *state = optimizer->members[index].state;
    const struct value *variable = value_at(optimizer->variables[index]);
    void *copy = data_of(&state[FLOAT32_COPY]);
    tg_dtype dtype = part_dtype(state_dtype(variable->dtype));
    coefficients.epsilon = normal_epsilon(coefficients.epsilon, dtype);
    struct job job = {optimizer->method.rule,
                      &coefficients,
                      {.weights = copy ? copy : variable->data},
                      dtype,
                      variable,
                      value_at(optimizer->gradients[index])};
    for (int i = 0; i < MOMENT_COUNT; i++) job.arrays.moments[i] = data_of(&state[i]);
    parallel_for(copy ? update_16_bit_range : update_range, &job, reals_in(variable), GRAIN,
                 nanoseconds_per_real);
}

/* ---- Updating all ---- */

static void update_variables(struct thread *thread, struct optimizer *optimizer,
                             const struct coefficients *common)
{
    const struct method *method = &optimizer->method;
    struct coefficients coefficients = *common;
    int64_t adjusted_for = 0; /* unless some were skipped, all variables are at one step */
    for (int i = 0; i < optimizer->count; i++) {
        if (optimizer->gradients[i] == TG_NO_TENSOR) continue;
        int64_t step = ++optimizer->members[i].steps;
        if (method->adjust && step != adjusted_for) {
            coefficients = *common;
            method->adjust(method, (double)step, &coefficients);
            adjusted_for = step;
        }
        update_variable(optimizer, i, coefficients);
        commit_write(thread, value_at(optimizer->variables[i]));
    }
    optimizer->steps++;
}

tg_status tgi_update(struct optimizer *optimizer, const char *who)
{
    struct thread *thread = tgi_thread();
    if (optimizer->method.search)
        return tg_fail(TG_ERROR_ARGUMENT, "%s: %s evaluates the loss itself, so it needs tg_minimize_function",
                       who, optimizer->method.name);
    if (tgi_check_connected(optimizer, who) || tgi_check_finite(optimizer, who)) return tg_error();
    for (int i = 0; i < optimizer->count; i++)
        if (optimizer->gradients[i] != TG_NO_TENSOR &&
            prepare_write(thread, value_at(optimizer->variables[i]), who))
            return tg_error();

    struct coefficients common = optimizer->method.coefficients;
    common.scale = clipping_scale(optimizer);
    common.limit = optimizer->clip_value;
    common.shrinkage = 1;
    common.rate = tgi_learning_rate(optimizer);

    /* The moments of a weight whose gradient has died decay for ever, and subnormal numbers are slow. */
    float_mode hosts = get_float_mode();
    set_float_mode(hosts | FLUSH_SUBNORMALS);
    update_variables(thread, optimizer, &common);
    set_float_mode(hosts);
    return TG_OK;
}
