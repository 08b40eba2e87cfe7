#include "train/optimizers/update_loops.h"

#include "train/optimizers/rules.h"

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
