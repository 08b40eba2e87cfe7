/* From gradients to new weights. All that can fail comes before the first write. */
#include "ops/elements/convert.h"
#include "ops/elements/reals.h"
#include "runtime/platform/float_mode.h"
#include "runtime/platform/pool.h"
#include "train/optimizers/optimizer.h"

#define WORK_PER_REAL 0.5

/* ---- Updating one variable ---- */

struct job {
    enum rule rule;
    const struct coefficients *coefficients;
    struct update_arrays arrays;
    tg_dtype dtype; /* of the reals that the loop works on */
    const struct value *variable, *gradient, *rows;
};

/* `place` is where the gradient has the variable's element `first`. */
static inline void find_arrays(struct update_arrays *arrays, const struct job *job, int64_t first,
                               int64_t place)
{
    arrays->weights = element_at(job->arrays.weights, first, job->dtype);
    arrays->gradient = element_at(job->gradient->data, place, part_dtype(job->gradient->dtype));
    for (int i = 0; i < MOMENT_COUNT; i++)
        arrays->moments[i] = element_if_given(job->arrays.moments[i], first, job->dtype);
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

static void update_part(const struct job *job, int64_t first, int64_t place, int64_t length)
{
    tg_dtype dtype = job->variable->dtype;
    struct update_run run = {.length = length};
    if (!dtype_in(dtype, HALF_DTYPES)) {
        find_arrays(&run.arrays, job, first, place);
        update_loops(job->dtype)->update(job->rule, job->coefficients, &run, 1);
        return;
    }
    union piece gradient;
    for (int64_t i = 0; i < length; i += PIECE_FLOATS) {
        int64_t count = min64(PIECE_FLOATS, length - i);
        uint16_t *weights = element_at(job->variable->data, first + i, dtype);
        find_arrays(&run.arrays, job, first + i, place + i);
        refresh_copy(run.arrays.weights, weights, dtype, count);
        tgi_convert(gradient.floats, TG_FLOAT32, run.arrays.gradient, job->gradient->dtype, count);
        run.arrays.gradient = gradient.floats, run.length = count;
        update_loops(job->dtype)->update(job->rule, job->coefficients, &run, 1);
        tgi_convert(weights, dtype, run.arrays.weights, TG_FLOAT32, count);
    }
}

static void update_range(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    update_part(context, begin, begin, end - begin);
}

static void update_rows(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const struct job *job = context;
    const int64_t *rows = job->rows->data, width = reals_in(job->gradient) / job->rows->size;
    for (int64_t i = begin; i < end; i++)
        if (rows[i] >= 0) update_part(job, rows[i] * width, i * width, width);
}

static inline void *data_of(const struct state *state)
{
    return state->tensor ? value_at(state->tensor)->data : NULL;
}

NEVER_INLINE static void update_variable(const struct optimizer *optimizer, gradient_list gradients, int index,
                                         const struct coefficients *coefficients)
{
    enum { GRAIN = 64 }; /* whole vectors and cache lines */
    const struct state *state = optimizer->members[index].state;
    const struct value *variable = value_at(optimizer->variables[index]);
    void *copy = data_of(&state[FLOAT32_COPY]);
    tg_dtype dtype = part_dtype(state_dtype(variable->dtype));
    struct job job = {optimizer->method.rule,
                      coefficients,
                      {.weights = copy ? copy : variable->data},
                      dtype,
                      variable,
                      gradients[index],
                      gradients[optimizer->count + index]};
    for (int i = 0; i < MOMENT_COUNT; i++) job.arrays.moments[i] = data_of(&state[i]);
    if (!job.rows)
        parallel_for(update_range, &job, reals_in(variable), GRAIN, WORK_PER_REAL);
    else if (job.rows->size > 0)
        parallel_for(update_rows, &job, job.rows->size, 1,
                     WORK_PER_REAL * (double)reals_in(job.gradient) / (double)job.rows->size);
}

/* ---- Updating all ---- */

/* Small variables of one dtype and the same coefficients share a call of the loop. */
struct queue {
    tg_dtype dtype;
    int count;
    struct update_run runs[16];
};

static inline void flush(struct queue *queue, enum rule rule, const struct coefficients *coefficients)
{
    if (queue->count > 0) update_loops(queue->dtype)->update(rule, coefficients, queue->runs, queue->count);
    queue->count = 0;
}

static void update_variables(struct thread *thread, struct optimizer *optimizer, gradient_list gradients,
                             struct adjuster *adjuster)
{
    enum rule rule = optimizer->method.rule;
    struct queue queue;
    queue.dtype = TG_NO_DTYPE, queue.count = 0;
    for (int i = 0; i < optimizer->count; i++) {
        if (!gradients[i]) continue;
        struct member *member = &optimizer->members[i];
        struct value *variable = value_at(optimizer->variables[i]);
        struct group group = member->group;
        if (!is_adjusted_for(adjuster, ++member->steps, group.rate_factor, group.weight_decay) ||
            variable->dtype != queue.dtype || queue.count == COUNT(queue.runs)) {
            flush(&queue, rule, &adjuster->own);
            coefficients_for(adjuster, member->steps, group.rate_factor, group.weight_decay);
            queue.dtype = variable->dtype;
        }
        const struct state *state = member->state;
        if (dtype_in(variable->dtype, REAL_DTYPES) && !gradients[optimizer->count + i] &&
            variable->size < (int64_t)(PARALLEL_WORK / WORK_PER_REAL))
            queue.runs[queue.count++] =
                (struct update_run){{variable->data,
                                     gradients[i]->data,
                                     {data_of(&state[FIRST_MOMENT]), data_of(&state[SECOND_MOMENT]),
                                      data_of(&state[EXTRA_MOMENT])}},
                                    variable->size};
        else
            update_variable(optimizer, gradients, i, &adjuster->own);
        commit_write(thread, variable);
    }
    flush(&queue, rule, &adjuster->own);
    optimizer->steps++;
}

HOT tg_status tgi_update(struct optimizer *optimizer, gradient_list gradients, const char *who)
{
    struct thread *thread = own_thread();
    if (optimizer->method.search)
        return tg_fail(TG_ERROR_ARGUMENT, "%s: %s evaluates the loss itself, so it needs tg_minimize_function",
                       who, optimizer->method.name);
    if (tgi_check_connected(optimizer, gradients, who) || tgi_check_finite(optimizer, gradients, who))
        return tg_error();
    for (int i = 0; i < optimizer->count; i++)
        if (gradients[i] && prepare_write(thread, value_at(optimizer->variables[i]), who)) return tg_error();

    struct adjuster adjuster = {optimizer->method.adjust, optimizer->method.coefficients};
    adjuster.common.limit = optimizer->clip_value;
    adjuster.common.shrinkage = 1;
    adjuster.common.rate = tgi_learning_rate(optimizer);

    struct host_floats host = hide_exceptions();
    tg_status status = tgi_find_clipping_scale(optimizer, gradients, &adjuster.common, who);
    /* The moments of a weight whose gradient has died decay for ever, and subnormal numbers are slow. */
    set_float_mode(without_traps(host.mode) | FLUSH_SUBNORMALS);
    if (status == TG_OK) update_variables(thread, optimizer, gradients, &adjuster);
    restore_floats(host);
    return status;
}
