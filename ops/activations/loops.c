/* The loops of the built-in activations. */
#include "ops/activations/formula.h"

typedef struct point formula(vreal x, struct parameters p);

/* Two vectors a turn give the CPU independent work while it waits on a long formula. */
ALWAYS_INLINE void forward(formula *at, bool is_long, const real *x, real *y, int64_t count,
                           const double *parameters)
{
    struct parameters p = {parameters[0], parameters[1]};
    int64_t i = 0;
    for (; is_long && i + 2 * LANES <= count; i += 2 * LANES) {
        vreal first = at(v_load(x + i), p).value, second = at(v_load(x + i + LANES), p).value;
        v_store(y + i, first);
        v_store(y + i + LANES, second);
    }
    for (; i < count; i += LANES) v_store_up_to(y + i, at(v_load_up_to(x + i, count - i), p).value, count - i);
}

ALWAYS_INLINE void gradient(formula *at, bool is_long, const real *x, const real *dy, real *dx, int64_t count,
                            const double *parameters)
{
    struct parameters p = {parameters[0], parameters[1]};
    int64_t i = 0;
    for (; is_long && i + 2 * LANES <= count; i += 2 * LANES) {
        vreal first = v_chain(v_load(dy + i), at(v_load(x + i), p).slope);
        vreal second = v_chain(v_load(dy + i + LANES), at(v_load(x + i + LANES), p).slope);
        v_store(dx + i, first);
        v_store(dx + i + LANES, second);
    }
    for (; i < count; i += LANES)
        v_store_up_to(dx + i,
                      v_chain(v_load_up_to(dy + i, count - i), at(v_load_up_to(x + i, count - i), p).slope),
                      count - i);
}

#define IS_LONG(traits) (PRECISION == 32 && ((traits)&EXPONENTIAL))

#define ACTIVATION(name, arguments, text, traits, ...)                                         \
    static void name##_forward(const void *x, void *y, size_t count, const double *parameters, \
                               UNUSED void *context)                                           \
    {                                                                                          \
        forward(name##_at, IS_LONG(traits), x, y, (int64_t)count, parameters);                 \
    }                                                                                          \
    static void name##_gradient(const void *x, const void *dy, void *dx, size_t count,         \
                                const double *parameters, UNUSED void *context)                \
    {                                                                                          \
        gradient(name##_at, IS_LONG(traits), x, dy, dx, (int64_t)count, parameters);           \
    }
#include "ops/activation_formulas.h"

#define LOOP_PAIR(name) {name##_forward, name##_gradient},
DEFINE_LOOPS(activation) = {{FOR_EACH_ACTIVATION(LOOP_PAIR)}};
