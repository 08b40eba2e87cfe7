/* An optimizer's lifetime, and the settings that all methods share. */
#include "train/optimizers/optimizer.h"

#include <float.h>

#include "ops/elements/convert.h"
#include "runtime/memory/id_map.h"

bool tgi_is_in_range(double value, enum range range, const char *who, const char *argument)
{
    static const struct {
        double lowest, highest;
        const char *text;
    } ranges[] = {
        [NOT_NEGATIVE] = {0, DBL_MAX, "finite and at least 0"},
        [POSITIVE] = {DBL_MIN, DBL_MAX, "finite and above 0"},
        [BELOW_ONE] = {0, 1 - DBL_EPSILON / 2, "at least 0 and below 1"},
        [UP_TO_ONE] = {0, 1, "from 0 to 1"},
        [LIMIT] = {DBL_MIN, HUGE_VAL, "above 0, or INFINITY for none"},
    };
    if (value >= ranges[range].lowest && value <= ranges[range].highest) return true;
    tg_fail(TG_ERROR_ARGUMENT, "%s: '%s' must be %s, but got %g", who, argument, ranges[range].text, value);
    return false;
}

HOT bool tgi_has_live_variables(const struct optimizer *optimizer, const char *who)
{
    if (!optimizer) return false;
    for (int i = 0; i < optimizer->count; i++) {
        if (LIKELY(live_slot(optimizer->variables[i]))) continue;
        tg_fail(TG_ERROR_ARGUMENT, "%s: variable number %d of the optimizer was disposed", who, i);
        return false;
    }
    return true;
}

struct optimizer *tgi_optimizer_of_call(const struct call *call)
{
    struct optimizer *optimizer =
        optimizer_in_step(((const struct optimizer_attrs *)call->attrs)->optimizer, call->who);
    return tgi_has_live_variables(optimizer, call->who) ? optimizer : NULL;
}

static tg_status check_distinct(tg_tensor *const *variables, int count, const char *who)
{
    struct id_map seen = {0};
    tg_status status = TG_OK;
    for (int i = 0; status == TG_OK && i < count; i++)
        status =
            tgi_look_up(&seen, (uintptr_t)variables[i]) < 0
                ? tgi_map(&seen, (uintptr_t)variables[i], i, who)
                : tg_fail(TG_ERROR_ARGUMENT, "%s: number %d of 'variables' repeats an earlier one", who, i);
    tgi_free(seen.places);
    return status;
}

static tg_status check_variables(tg_tensor *const *variables, int count, const char *who)
{
    if (!is_made(variables, who, "variables")) return tg_error();
    if (count < 1) return tg_fail(TG_ERROR_ARGUMENT, "%s: 'count' must be at least 1, but got %d", who, count);
    for (int i = 0; i < count; i++) {
        const struct value *value = tgi_variable_value(variables[i], who, "variables");
        if (!value || tgi_check_tensor_dtype(value->dtype, DIFFERENTIABLE_DTYPES, who, "variables"))
            return tg_error();
    }
    return check_distinct(variables, count, who);
}

tg_status tgi_make_state(struct state *state, const char *name, tg_dtype dtype, const tg_dims *shape,
                         double initial, const char *who)
{
    void *data;
    tg_tensor *tensor = tgi_new_tensor(dtype, shape, &data, who);
    if (!tensor) return tg_error();
    tgi_fill(data, part_dtype(dtype), reals_in(value_at(tensor)), initial);
    *state = (struct state){name, tensor};
    return status_of(tg_keep(tensor));
}

static tg_status make_member(struct member *member, const struct method *method, const struct value *variable,
                             const char *who)
{
    tg_dtype dtype = state_dtype(variable->dtype);
    member->group = (struct group){1, method->coefficients.weight_decay};
    for (int i = 0; i < MOMENT_COUNT; i++) {
        const char *name = method->moment_names[i];
        double initial = i == SECOND_MOMENT ? method->initial_second_moment : 0;
        if (name && tgi_make_state(&member->state[i], name, dtype, &variable->shape, initial, who))
            return tg_error();
    }
    if (dtype == variable->dtype || method->search) return TG_OK;
    /* The first step fills the copy, as it does after any write to the variable. */
    return tgi_make_state(&member->state[FLOAT32_COPY], "float32_copy", dtype, &variable->shape, 0, who);
}

tg_optimizer *tgi_new_optimizer(const struct method *method, tg_tensor *const *variables, int count,
                                double learning_rate, const char *who)
{
    if (check_variables(variables, count, who) || check_not_captured(who) ||
        !tgi_is_in_range(learning_rate, NOT_NEGATIVE, who, "learning_rate"))
        return NULL;
    size_t bytes = sizeof(struct optimizer) + (size_t)count * (sizeof(struct member) + 5 * sizeof(void *));
    struct optimizer *optimizer = tgi_alloc(1, bytes, who);
    if (!optimizer) return NULL;

    memset(optimizer, 0, bytes);
    optimizer->method = *method;
    optimizer->schedule.base_rate = learning_rate;
    optimizer->clip_norm = optimizer->clip_value = HUGE_VAL;
    optimizer->holders = 1;
    optimizer->count = count;
    optimizer->variables = memcpy(optimizer->members + count, variables, (size_t)count * sizeof(void *));
    optimizer->gradients = optimizer->variables + count;
    optimizer->rows = optimizer->gradients + count;
    optimizer->values = (void *)(optimizer->rows + count);
    for (int i = 0; i < count; i++) optimizer->rows[i] = TG_NO_TENSOR;
    tg_status status = TG_OK;
    for (int i = 0; !status && i < count; i++)
        status = make_member(&optimizer->members[i], method, value_at(variables[i]), who);
    tg_optimizer *handle = optimizer->handle =
        status ? NULL : tgi_publish_object(optimizer, OPTIMIZER_OBJECT, who);
    if (!handle) tgi_release_optimizer(optimizer);
    return handle;
}

static void free_states(struct state *states)
{
    for (int i = 0; i < STATE_COUNT; i++) tg_dispose(states[i].tensor);
}

void tgi_release_optimizer(struct optimizer *optimizer)
{
    if (!optimizer || --optimizer->holders > 0) return;
    for (int i = 0; i < optimizer->count; i++) {
        tg_dispose(optimizer->members[i].sum);
        free_states(optimizer->members[i].state);
    }
    free_states(optimizer->shared_state);
    tgi_free(optimizer);
}

void tg_optimizer_free(tg_optimizer *optimizer)
{
    tgi_release_optimizer(tgi_retire_object(optimizer, OPTIMIZER_OBJECT, __func__, "optimizer"));
}

tg_tensor *const *tg_optimizer_variables(const tg_optimizer *optimizer, int *count)
{
    const struct optimizer *self = optimizer_in_step(optimizer, __func__);
    if (!self || !is_given(count, __func__, "count")) return NULL;
    *count = self->count;
    return self->variables;
}

static tg_status check_clipping(const struct optimizer *optimizer, double limit, const char *who)
{
    if (!tgi_is_in_range(limit, LIMIT, who, "limit")) return tg_error();
    if (!optimizer->method.search || isinf(limit)) return TG_OK;
    return tg_fail(TG_ERROR_ARGUMENT, "%s: %s cannot clip, because its line search needs true gradients", who,
                   optimizer->method.name);
}

tg_status tg_optimizer_set_clip_norm(tg_optimizer *optimizer, double limit)
{
    struct optimizer *self = optimizer_of(optimizer, __func__);
    if (!self || check_clipping(self, limit, __func__)) return tg_error();
    self->clip_norm = limit;
    return TG_OK;
}

tg_status tg_optimizer_set_clip_value(tg_optimizer *optimizer, double limit)
{
    struct optimizer *self = optimizer_of(optimizer, __func__);
    if (!self || check_clipping(self, limit, __func__)) return tg_error();
    self->clip_value = limit;
    return TG_OK;
}

tg_status tg_optimizer_set_skip_unconnected(tg_optimizer *optimizer, bool on)
{
    struct optimizer *self = optimizer_of(optimizer, __func__);
    if (!self) return tg_error();
    self->skips_unconnected = on;
    return TG_OK;
}

tg_status tg_optimizer_set_require_finite(tg_optimizer *optimizer, bool on)
{
    struct optimizer *self = optimizer_of(optimizer, __func__);
    if (!self) return tg_error();
    self->requires_finite = on;
    return TG_OK;
}

tg_status tg_optimizer_set_lazy(tg_optimizer *optimizer, bool on)
{
    struct optimizer *self = optimizer_of(optimizer, __func__);
    if (!self) return tg_error();
    if (on && self->method.search)
        return tg_fail(TG_ERROR_ARGUMENT, "%s: %s cannot be lazy, because its steps span all variables",
                       __func__, self->method.name);
    self->is_lazy = on;
    return TG_OK;
}
