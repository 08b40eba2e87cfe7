#include "nn/write_steps.h"

#include "ops/elements/convert.h"

enum { CACHE, STEPS, POSITIONS };
enum { STEP_AXIS = 2 };

static int64_t position_at(const struct call *call, int64_t step)
{
    return whole_at(call->in[POSITIONS]->data, step, call->in[POSITIONS]->dtype);
}

static tg_status check_positions(const struct call *call)
{
    int64_t places = call->in[CACHE]->shape.at[STEP_AXIS];
    for (int64_t i = 0; i < call->in[POSITIONS]->size; i++)
        if (position_at(call, i) < 0 || position_at(call, i) >= places)
            return tg_fail(TG_ERROR_SHAPE, "%s: position %lld is outside the cache's %lld places", call->who,
                           (long long)position_at(call, i), (long long)places);
    return TG_OK;
}

static tg_status write_steps(const struct call *call)
{
    const struct value *cache = call->out;
    struct around_axis places = around_axis(&cache->shape, STEP_AXIS);
    int64_t count = call->in[POSITIONS]->size;
    bool begins = false;
    for (int64_t i = 0; i < count; i++) begins |= position_at(call, i) == 0;
    if (begins)
        memset(cache->data, 0, bytes_of(cache));
    else if (cache->data != call->in[CACHE]->data)
        memcpy(cache->data, call->in[CACHE]->data, bytes_of(cache));
    for (int64_t head = 0; head < places.outer; head++)
        for (int64_t i = 0; i < count; i++)
            memcpy(element_at(cache->data, (head * places.length + position_at(call, i)) * places.inner,
                              cache->dtype),
                   element_at(call->in[STEPS]->data, (head * count + i) * places.inner, cache->dtype),
                   (size_t)places.inner * dtype_size(cache->dtype));
    return TG_OK;
}

static inline tg_tensor *counting(int64_t count) { return tg_range(TG_INT64, 0, (double)count, 1); }

/* Each place takes the last step that names it. The first gather refuses what the check does. */
static tg_tensor *write_steps_formula(const struct call *call)
{
    int64_t count = call->in[POSITIONS]->size;
    if (count == 0) return tg_clone(call->inputs[CACHE]);
    tg_tensor *places = counting(call->in[CACHE]->shape.at[STEP_AXIS]), *zero = tg_zeros(TG_INT64, TG_NO_DIMS);
    tg_tensor *positions = tg_gather(places, call->inputs[POSITIONS], 0);
    tg_tensor *is_at = tg_equal(tg_expand_dims(places, 1), positions);
    tg_tensor *written =
        tg_gather(call->inputs[STEPS], tg_max(tg_where(is_at, counting(count), zero), TG_DIMS(1)), STEP_AXIS);
    tg_tensor *old =
        tg_where(tg_any(tg_equal(positions, zero), TG_ALL_AXES), tg_scalar(0), call->inputs[CACHE]);
    return tg_where(tg_any_with(is_at, TG_DIMS(1), true), written, old);
}

static const struct op write_steps_op = {
    "attention_cache",
    INPUTS({"cache", FLOAT_DTYPES, 0}, {"steps", FLOAT_DTYPES, 0}, {"positions", INDEX_DTYPES, INPUT_INDEXES}),
    .traits = WORKS_IN_PLACE,
    .check = check_positions,
    .kernel = write_steps,
    .formula = write_steps_formula};

tg_tensor *tgi_cache_steps(tg_tensor *cache, tg_tensor *steps, tg_tensor *positions)
{
    return tgi_run_in_place(&write_steps_op, (tg_tensor *[]){cache, steps, positions}, 3, NULL);
}
