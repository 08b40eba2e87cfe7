/* Reading and setting the learning rate. */
#include <math.h>

#include "train/optimizers/optimizer.h"

double tgi_learning_rate(const struct optimizer *optimizer)
{
    return scheduled_rate(&optimizer->schedule, optimizer->steps);
}

double tg_optimizer_learning_rate(const tg_optimizer *optimizer)
{
    const struct optimizer *self = optimizer_of(optimizer, __func__);
    return self ? tgi_learning_rate(self) : (double)NAN;
}

int64_t tg_optimizer_steps(const tg_optimizer *optimizer)
{
    const struct optimizer *self = optimizer_of(optimizer, __func__);
    return self ? self->steps : -1;
}

tg_status tg_optimizer_set_learning_rate(tg_optimizer *optimizer, double learning_rate)
{
    struct optimizer *self = optimizer_of(optimizer, __func__);
    if (!self || !tgi_is_in_range(learning_rate, NOT_NEGATIVE, __func__, "learning_rate")) return tg_error();
    self->schedule.base_rate = learning_rate;
    return TG_OK;
}

static bool can_schedule(int64_t steps, const char *who)
{
    return tgi_is_in_range((double)steps, NOT_NEGATIVE, who, "steps");
}

tg_status tg_optimizer_set_warmup(tg_optimizer *optimizer, int64_t steps)
{
    struct optimizer *self = optimizer_of(optimizer, __func__);
    if (!self || !can_schedule(steps, __func__)) return tg_error();
    self->schedule.warmup_steps = steps;
    return TG_OK;
}

tg_status tg_optimizer_set_cosine_decay(tg_optimizer *optimizer, int64_t steps, double final_factor)
{
    struct optimizer *self = optimizer_of(optimizer, __func__);
    if (!self || !can_schedule(steps, __func__) ||
        !tgi_is_in_range(final_factor, UP_TO_ONE, __func__, "final_factor"))
        return tg_error();
    self->schedule.cosine_steps = steps;
    self->schedule.final_factor = final_factor;
    return TG_OK;
}

tg_status tg_optimizer_set_step_decay(tg_optimizer *optimizer, int64_t steps, double factor)
{
    struct optimizer *self = optimizer_of(optimizer, __func__);
    if (!self || !can_schedule(steps, __func__) || !tgi_is_in_range(factor, UP_TO_ONE, __func__, "factor"))
        return tg_error();
    self->schedule.decay_steps = steps;
    self->schedule.decay_factor = factor;
    return TG_OK;
}
