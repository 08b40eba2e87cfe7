/* What an update rule is given, and how that follows from the step count and the gradients' norm. */
#ifndef TAPEGRAD_TRAIN_OPTIMIZERS_COEFFICIENTS_H
#define TAPEGRAD_TRAIN_OPTIMIZERS_COEFFICIENTS_H

#include <float.h>
#include <math.h>

#include "runtime/platform/base.h"

/* The arrays that a rule may keep for each variable. */
enum moment {
    FIRST_MOMENT,  /* a running mean of gradients, or SGD's velocity */
    SECOND_MOMENT, /* a running measure of their size */
    EXTRA_MOMENT,  /* AMSGrad's largest second moment, RMSProp's velocity, Adadelta's mean squared step */
    MOMENT_COUNT
};

/* A moment that the method does without is NULL. */
struct update_arrays {
    void *weights;
    const void *gradient;
    void *moments[MOMENT_COUNT];
};

/* A running mean becomes keep * mean + take * sample. */
struct mixture {
    double keep, take;
};

struct coefficients {
    /* A rule sees the gradient as clamp(scale * (prescale * gradient), limit) + weight_decay * weight. The
     * factor for a huge gradient would be too small for one real. */
    double prescale, scale, limit, weight_decay;
    /* A weight becomes shrinkage * weight - rate * the rule's direction. */
    double shrinkage, rate;
    struct mixture first, second;
    double epsilon;
    double momentum; /* of RMSProp's velocity; in SGD, non-zero only for Nesterov's look ahead */
    /* Only for the adjustments: */
    double rate_decay;
    bool decouples_decay; /* weight decay shrinks the weights instead of adding to the gradient */
};

/* For an exponent that counts steps. On a microcontroller, pow takes 4 KB. */
static inline double counted_power(double base, int64_t count)
{
    double power = count & 1 ? base : 1;
    for (uint64_t left = (uint64_t)count / 2; left > 0; left /= 2) {
        base *= base;
        power *= left & 1 ? base : 1;
    }
    return power;
}

/* ---- The learning rate. It is a function of the step count alone, so a resumed run continues it. ---- */

struct schedule {
    double base_rate;
    int64_t warmup_steps, cosine_steps, decay_steps;
    double final_factor, decay_factor;
};

static inline double scheduled_rate(const struct schedule *schedule, int64_t steps)
{
    double rate = schedule->base_rate;
    if (steps < schedule->warmup_steps) return rate * (double)(steps + 1) / (double)schedule->warmup_steps;
    steps -= schedule->warmup_steps;
    if (schedule->cosine_steps) {
        double progress = fmin((double)steps / (double)schedule->cosine_steps, 1);
        rate *= schedule->final_factor + (1 - schedule->final_factor) * (1 + cos(M_PI * progress)) / 2;
    }
    if (schedule->decay_steps) rate *= counted_power(schedule->decay_factor, steps / schedule->decay_steps);
    return rate;
}

/* ---- Clipping by the norm, given the sum of the squares of the gradients' elements, each times a factor ----
 */

/* The factor starts as 1. If float64's squares have left its range, one way or the other, this sets another. */
static inline bool must_sum_again(double *factor, double sum, double limit)
{
    if (*factor != 1 || !(sum > DBL_MAX || (sum < 0x1p-900 && limit < 0x1p-440))) return false;
    *factor = sum > 1 ? 0x1p-600 : 0x1p600;
    return true;
}

/* False if an element was not finite. */
static inline bool clip_by_norm(struct coefficients *c, double factor, double sum, double limit)
{
    double norm = sqrt(sum);
    if (norm > limit * factor) {
        double scale = limit / norm;
        c->prescale = scale * factor < 0x1p-64 ? 0x1p-64 : 1;
        c->scale = scale * (factor / c->prescale);
    }
    return sum <= DBL_MAX;
}

/* ---- Adjustments, of coefficients that hold the scheduled rate, for a variable's step, counted from 1 ---- */

typedef void adjustment(struct coefficients *c, int64_t step);

/* The velocity starts as the first gradient, undampened. */
static inline void adjust_sgd(struct coefficients *c, int64_t step)
{
    if (step == 1) c->first.take = 1;
}

/* How much of a running mean is not its start. Soon that rounds to 1. */
static inline double share_of_samples(struct mixture mixture, int64_t step)
{
    return mixture.take * (double)step > 40 ? 1 : 1 - counted_power(mixture.keep, step);
}

static inline void adjust_adamax(struct coefficients *c, int64_t step)
{
    c->rate /= share_of_samples(c->first, step);
}

/* The second moment's bias correction moves into the rate and epsilon, which spares the loop a product. */
static inline void adjust_adam(struct coefficients *c, int64_t step)
{
    double correction = sqrt(share_of_samples(c->second, step));
    if (c->decouples_decay) {
        c->shrinkage = 1 - c->rate * c->weight_decay;
        c->weight_decay = 0;
    }
    c->epsilon *= correction;
    c->rate *= correction;
    adjust_adamax(c, step);
}

static inline void adjust_adagrad(struct coefficients *c, int64_t step)
{
    c->rate /= 1 + (double)(step - 1) * c->rate_decay;
}

struct group {
    double rate_factor, weight_decay;
};

/* The coefficients of one step, for all variables and for the last. It starts as zeros but for the first two.
 */
struct adjuster {
    adjustment *adjust; /* or NULL */
    struct coefficients common, own;
    int64_t step;
    struct group group;
};

/* Most variables are at the step, and in the group, of the one before. */
static inline bool is_adjusted_for(const struct adjuster *last, int64_t step, double rate_factor,
                                   double weight_decay)
{
    return step == last->step && rate_factor == last->group.rate_factor &&
           weight_decay == last->group.weight_decay;
}

static inline const struct coefficients *coefficients_for(struct adjuster *last, int64_t step,
                                                          double rate_factor, double weight_decay)
{
    if (is_adjusted_for(last, step, rate_factor, weight_decay)) return &last->own;
    last->step = step;
    last->group = (struct group){rate_factor, weight_decay};
    last->own = last->common;
    last->own.rate *= rate_factor;
    last->own.weight_decay = weight_decay;
    if (last->adjust) last->adjust(&last->own, step);
    return &last->own;
}

#endif
