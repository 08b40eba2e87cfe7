/* The update rules, each as one pass over weights, gradient and state. */
#ifndef TAPEGRAD_TRAIN_OPTIMIZERS_RULES_H
#define TAPEGRAD_TRAIN_OPTIMIZERS_RULES_H

#include "ops/simd/vector.h"
#include "train/optimizers/coefficients.h"

struct vmixture {
    vreal keep, take;
};

/* What a rule works with: the coefficients, and the place in the moments of the vector at hand. */
struct lanes {
    struct vmixture first, second;
    vreal epsilon, momentum;
    bool has_momentum;
    real *moments[MOMENT_COUNT];
    int64_t index;
};

ALWAYS_INLINE vreal load(const struct lanes *at, enum moment moment)
{
    return v_load(at->moments[moment] + at->index);
}

ALWAYS_INLINE vreal store(const struct lanes *at, enum moment moment, vreal x)
{
    v_store(at->moments[moment] + at->index, x);
    return x;
}

/* Mixes a sample into a moment, and returns the result. */
ALWAYS_INLINE vreal mix(const struct lanes *at, enum moment moment, struct vmixture mixture, vreal sample)
{
    return store(at, moment, v_fma(mixture.keep, load(at, moment), mixture.take * sample));
}

/* Each rule updates its moments and returns the direction of the step. None is ALWAYS_INLINE, which a call
 * through a pointer may not reach at -Og. */
typedef vreal rule_function(const struct lanes *at, vreal gradient);

static inline vreal sgd(const struct lanes *at, vreal gradient)
{
    if (!at->moments[FIRST_MOMENT]) return gradient;
    vreal velocity = mix(at, FIRST_MOMENT, at->first, gradient);
    return at->has_momentum ? v_fma(at->momentum, velocity, gradient) : velocity;
}

static inline vreal adam(const struct lanes *at, vreal gradient)
{
    vreal mean = mix(at, FIRST_MOMENT, at->first, gradient);
    vreal square = mix(at, SECOND_MOMENT, at->second, gradient * gradient);
    if (at->moments[EXTRA_MOMENT]) square = store(at, EXTRA_MOMENT, v_max(load(at, EXTRA_MOMENT), square));
    return mean / (v_sqrt(square) + at->epsilon);
}

static inline vreal adamax(const struct lanes *at, vreal gradient)
{
    vreal size = v_max(at->second.keep * load(at, SECOND_MOMENT), v_abs(gradient) + at->epsilon);
    return mix(at, FIRST_MOMENT, at->first, gradient) / store(at, SECOND_MOMENT, size);
}

static inline vreal rmsprop(const struct lanes *at, vreal gradient)
{
    vreal square = mix(at, SECOND_MOMENT, at->second, gradient * gradient);
    if (at->moments[FIRST_MOMENT]) {
        vreal mean = mix(at, FIRST_MOMENT, at->second, gradient);
        square = v_at_least(square - mean * mean, 0); /* a steady gradient's variance can round below zero */
    }
    vreal direction = gradient / (v_sqrt(square) + at->epsilon);
    if (!at->moments[EXTRA_MOMENT]) return direction;
    return store(at, EXTRA_MOMENT, v_fma(at->momentum, load(at, EXTRA_MOMENT), direction));
}

static inline vreal adadelta(const struct lanes *at, vreal gradient)
{
    vreal square = mix(at, SECOND_MOMENT, at->second, gradient * gradient);
    vreal direction = v_sqrt((load(at, EXTRA_MOMENT) + at->epsilon) / (square + at->epsilon)) * gradient;
    mix(at, EXTRA_MOMENT, at->second, direction * direction);
    return direction;
}

ALWAYS_INLINE struct vmixture splat_mixture(struct mixture mixture)
{
    return (struct vmixture){v_splat(mixture.keep), v_splat(mixture.take)};
}

/* For whole vectors. The tests on settings, here and in the rules, go the same way throughout, so they cost
 * next to nothing. */
ALWAYS_INLINE void update(rule_function *rule, const struct coefficients *c, const struct update_arrays *arrays,
                          int64_t count)
{
    struct lanes at = {
        splat_mixture(c->first),
        splat_mixture(c->second),
        /* One that became 0 or infinite would make a NaN. */
        v_clamp(v_splat(c->epsilon), BY_PRECISION((double)FLT_MIN, DBL_MIN),
                BY_PRECISION((double)FLT_MAX, DBL_MAX)),
        v_splat(c->momentum),
        c->momentum != 0,
        {arrays->moments[FIRST_MOMENT], arrays->moments[SECOND_MOMENT], arrays->moments[EXTRA_MOMENT]},
        0};
    vreal prescale = v_splat(c->prescale), scale = v_splat(c->scale), limit = v_splat(c->limit),
          weight_decay = v_splat(c->weight_decay);
    vreal shrinkage = v_splat(c->shrinkage), rate = v_splat(c->rate);
    bool is_adjusted = c->prescale != 1 || c->scale != 1 || c->limit < HUGE_VAL || c->weight_decay != 0;
    real *weights = arrays->weights;
    const real *gradients = arrays->gradient;

    for (; at.index < count; at.index += LANES) {
        vreal weight = v_load(weights + at.index);
        vreal gradient = v_load(gradients + at.index);
        if (is_adjusted)
            gradient = v_fma(weight_decay, weight, v_min(limit, v_max(-limit, scale * (prescale * gradient))));
        v_store(weights + at.index, v_fma(-rate, rule(&at, gradient), shrinkage * weight));
    }
}

#endif
