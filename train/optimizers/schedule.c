/* The learning rate. It is a function of the step count alone, so a resumed run continues its schedule. */
#include <math.h>

#include "train/optimizers/optimizer.h"

static double rate_after(const struct schedule *schedule, int64_t steps)
{
    double rate = schedule->base_rate;
    if (steps < schedule->warmup_steps) return rate * (double)(steps + 1) / (double)schedule->warmup_steps;
    steps -= schedule->warmup_steps;
    if (schedule->cosine_steps) {
        double progress = fmin((double)steps / (double)schedule->cosine_steps, 1);
        rate *= schedule->final_factor + (1 - schedule->final_factor) * (1 + cos(M_PI * progress)) / 2;
    }
    if (schedule->decay_steps) {
        int64_t decays = steps / schedule->decay_steps;
        rate *= pow(schedule->decay_factor, (double)decays);
    }
    return rate;
}

double tg_optimizer_learning_rate(const tg_optimizer *optimizer)
{
    return is_made(optimizer, __func__, "optimizer") ? rate_after(&optimizer->schedule, optimizer->steps)
                                                     : (double)NAN;
}

int64_t tg_optimizer_steps(const tg_optimizer *optimizer)
{
    return is_made(optimizer, __func__, "optimizer") ? optimizer->steps : -1;
}

tg_status tg_optimizer_set_learning_rate(tg_optimizer *optimizer, double learning_rate)
{
    if (!is_made(optimizer, __func__, "optimizer") ||
        !tgi_is_in_range(learning_rate, NOT_NEGATIVE, __func__, "learning_rate"))
        return tg_error();
    optimizer->schedule.base_rate = learning_rate;
    return TG_OK;
}

static bool can_schedule(const tg_optimizer *optimizer, int64_t steps, const char *who)
{
    return is_made(optimizer, who, "optimizer") && tgi_is_in_range((double)steps, NOT_NEGATIVE, who, "steps");
}

tg_status tg_optimizer_set_warmup(tg_optimizer *optimizer, int64_t steps)
{
    if (!can_schedule(optimizer, steps, __func__)) return tg_error();
    optimizer->schedule.warmup_steps = steps;
    return TG_OK;
}

tg_status tg_optimizer_set_cosine_decay(tg_optimizer *optimizer, int64_t steps, double final_factor)
{
    if (!can_schedule(optimizer, steps, __func__) ||
        !tgi_is_in_range(final_factor, UP_TO_ONE, __func__, "final_factor"))
        return tg_error();
    optimizer->schedule.cosine_steps = steps;
    optimizer->schedule.final_factor = final_factor;
    return TG_OK;
}

tg_status tg_optimizer_set_step_decay(tg_optimizer *optimizer, int64_t steps, double factor)
{
    if (!can_schedule(optimizer, steps, __func__) || !tgi_is_in_range(factor, UP_TO_ONE, __func__, "factor"))
        return tg_error();
    optimizer->schedule.decay_steps = steps;
    optimizer->schedule.decay_factor = factor;
    return TG_OK;
}
