#include "train/optimizers/update_loops.h"

#include "train/optimizers/rules.h"

typedef void update_loop(const struct coefficients *c, const struct update_run *runs, int count);

/* For the whole vectors of each run. With a copy of the coefficients, they become vectors once for all. */
#define UPDATE_LOOP(rule)                                                                              \
    static void rule##_loop(const struct coefficients *c, const struct update_run *runs, int count)    \
    {                                                                                                  \
        const struct coefficients copy = *c;                                                           \
        for (int i = 0; i < count; i++) update(rule, &copy, &runs[i].arrays, runs[i].length & -LANES); \
    }

UPDATE_LOOP(sgd)
UPDATE_LOOP(adam)
UPDATE_LOOP(adamax)
UPDATE_LOOP(rmsprop)
UPDATE_LOOP(adadelta)

/* The elements after the last whole vector are updated in a copy. */
static void update_rest(update_loop *loop, const struct coefficients *c, const struct update_run *run)
{
    const struct update_arrays *arrays = &run->arrays;
    int64_t whole = run->length & -LANES, left = run->length - whole;
    real weights[LANES], gradient[LANES], moments[MOMENT_COUNT][LANES];
    struct update_run copy = {{weights, gradient}, LANES};
    v_store(weights, v_load_part((const real *)arrays->weights + whole, left));
    v_store(gradient, v_load_part((const real *)arrays->gradient + whole, left));
    for (int i = 0; i < MOMENT_COUNT; i++) {
        if (!arrays->moments[i]) continue;
        v_store(moments[i], v_load_part((const real *)arrays->moments[i] + whole, left));
        copy.arrays.moments[i] = moments[i];
    }
    loop(c, &copy, 1);
    v_store_part((real *)arrays->weights + whole, v_load(weights), left);
    for (int i = 0; i < MOMENT_COUNT; i++)
        if (arrays->moments[i]) v_store_part((real *)arrays->moments[i] + whole, v_load(moments[i]), left);
}

static void update_all(enum rule rule, const struct coefficients *c, const struct update_run *runs, int count)
{
    static update_loop *const loops[RULE_COUNT] = {[SGD_RULE] = sgd_loop,
                                                   [ADAM_RULE] = adam_loop,
                                                   [ADAMAX_RULE] = adamax_loop,
                                                   [RMSPROP_RULE] = rmsprop_loop,
                                                   [ADADELTA_RULE] = adadelta_loop};
    loops[rule](c, runs, count);
    for (int i = 0; i < count; i++)
        if (runs[i].length % LANES) update_rest(loops[rule], c, &runs[i]);
}

DEFINE_LOOPS(update) = {update_all};
