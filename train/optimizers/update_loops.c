#include "train/optimizers/update_loops.h"

#include "ops/simd/vector.h"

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

/* Each rule updates its moments and returns the direction of the step. */
typedef vreal rule_function(const struct lanes *at, vreal gradient);

ALWAYS_INLINE vreal sgd(const struct lanes *at, vreal gradient)
{
    if (!at->moments[FIRST_MOMENT]) return gradient;
    vreal velocity = mix(at, FIRST_MOMENT, at->first, gradient);
    return at->has_momentum ? v_fma(at->momentum, velocity, gradient) : velocity;
}

ALWAYS_INLINE vreal adam(const struct lanes *at, vreal gradient)
{
    vreal mean = mix(at, FIRST_MOMENT, at->first, gradient);
    vreal square = mix(at, SECOND_MOMENT, at->second, gradient * gradient);
    if (at->moments[EXTRA_MOMENT]) square = store(at, EXTRA_MOMENT, v_max(load(at, EXTRA_MOMENT), square));
    return mean / (v_sqrt(square) + at->epsilon);
}

ALWAYS_INLINE vreal adamax(const struct lanes *at, vreal gradient)
{
    vreal size = v_max(at->second.keep * load(at, SECOND_MOMENT), v_abs(gradient) + at->epsilon);
    return mix(at, FIRST_MOMENT, at->first, gradient) / store(at, SECOND_MOMENT, size);
}

ALWAYS_INLINE vreal rmsprop(const struct lanes *at, vreal gradient)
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

ALWAYS_INLINE vreal adadelta(const struct lanes *at, vreal gradient)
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
        v_splat(c->epsilon),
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

#define UPDATE_LOOP(rule)                                                                                    \
    static void rule##_loop(const struct coefficients *c, const struct update_arrays *arrays, int64_t count) \
    {                                                                                                        \
        update(rule, c, arrays, count);                                                                      \
    }

UPDATE_LOOP(sgd)
UPDATE_LOOP(adam)
UPDATE_LOOP(adamax)
UPDATE_LOOP(rmsprop)
UPDATE_LOOP(adadelta)

static void (*const loops[RULE_COUNT])(const struct coefficients *, const struct update_arrays *,
                                       int64_t) = {[SGD_RULE] = sgd_loop,
                                                   [ADAM_RULE] = adam_loop,
                                                   [ADAMAX_RULE] = adamax_loop,
                                                   [RMSPROP_RULE] = rmsprop_loop,
                                                   [ADADELTA_RULE] = adadelta_loop};

/* The elements after the last whole vector are updated in a copy. */
static void update_all(enum rule rule, const struct coefficients *c, const struct update_arrays *arrays,
                       int64_t count)
{
    int64_t left = count % LANES, whole = count - left;
    if (whole > 0) loops[rule](c, arrays, whole);
    if (left == 0) return;

    real weights[LANES], gradient[LANES], moments[MOMENT_COUNT][LANES];
    struct update_arrays copy = {weights, gradient};
    v_store(weights, v_load_part((const real *)arrays->weights + whole, left));
    v_store(gradient, v_load_part((const real *)arrays->gradient + whole, left));
    for (int i = 0; i < MOMENT_COUNT; i++) {
        if (!arrays->moments[i]) continue;
        v_store(moments[i], v_load_part((const real *)arrays->moments[i] + whole, left));
        copy.moments[i] = moments[i];
    }
    loops[rule](c, &copy, LANES);
    v_store_part((real *)arrays->weights + whole, v_load(weights), left);
    for (int i = 0; i < MOMENT_COUNT; i++)
        if (arrays->moments[i]) v_store_part((real *)arrays->moments[i] + whole, v_load(moments[i]), left);
}

DEFINE_LOOPS(update) = {update_all};
