/* The loops of the built-in activations. */
#include "ops/activations/formula.h"

typedef struct point formula(vreal x, struct parameters p);

/* What a loop reads and writes. */
struct arrays {
    const real *x, *dy;
    real *y, *slope;
};

enum outputs { VALUE = 1, SLOPE = 2, GRADIENT = 4 };

ALWAYS_INLINE void store_point(enum outputs outputs, struct arrays to, int64_t i, struct point point,
                               int64_t count)
{
    if (outputs & GRADIENT) point.slope = v_chain(v_load_up_to(to.dy + i, count), point.slope);
    if (outputs & VALUE) v_store_up_to(to.y + i, point.value, count);
    if (outputs & (SLOPE | GRADIENT)) v_store_up_to(to.slope + i, point.slope, count);
}

/* Unrolling costs space, so it goes to the loops that training spends its time in. A costly activation's
 * gradient is not one: it mostly comes from the slope that was kept with its value. */
ALWAYS_INLINE int vectors_a_turn(unsigned traits, enum outputs outputs)
{
#ifdef SLEEF
    bool is_common = PRECISION == 32;
#else
    bool is_common = false;
#endif
    bool is_costly = traits & EXPONENTIAL;
    if (!is_common || (is_costly && outputs == GRADIENT)) return 1;
    return is_costly && VECTOR_BYTES <= 32 ? 4 : 2;
}

/* Several vectors a turn give the CPU independent work while it waits on a long formula. */
ALWAYS_INLINE void run(formula *at, unsigned traits, enum outputs outputs, struct arrays arrays, int64_t count,
                       const double *parameters)
{
    struct parameters p = {parameters[0], parameters[1]};
    const int vectors = vectors_a_turn(traits, outputs);
    int64_t i = 0;
    for (; vectors > 1 && i + vectors * LANES <= count; i += vectors * LANES) {
        struct point points[4];
#pragma GCC unroll 4
        for (int v = 0; v < vectors; v++) points[v] = at(v_load(arrays.x + i + v * LANES), p);
#pragma GCC unroll 4
        for (int v = 0; v < vectors; v++) store_point(outputs, arrays, i + v * LANES, points[v], LANES);
    }
    for (; i < count; i += LANES)
        store_point(outputs, arrays, i, at(v_load_up_to(arrays.x + i, count - i), p), count - i);
}

#define ACTIVATION(name, arguments, text, traits, ...)                                                     \
    static void name##_forward(const void *x, void *y, size_t count, const double *parameters,             \
                               UNUSED void *context)                                                       \
    {                                                                                                      \
        run(name##_at, traits, VALUE, (struct arrays){x, .y = y}, (int64_t)count, parameters);             \
    }                                                                                                      \
    static void name##_gradient(const void *x, const void *dy, void *dx, size_t count,                     \
                                const double *parameters, UNUSED void *context)                            \
    {                                                                                                      \
        run(name##_at, traits, GRADIENT, (struct arrays){x, dy, .slope = dx}, (int64_t)count, parameters); \
    }                                                                                                      \
    static inline void name##_both(const void *x, void *y, void *slope, int64_t count,                     \
                                   const double *parameters)                                               \
    {                                                                                                      \
        run(name##_at, traits, VALUE | SLOPE, (struct arrays){x, NULL, y, slope}, count, parameters);      \
    }                                                                                                      \
    enum { name##_is_costly = ((traits)&EXPONENTIAL) != 0 };
#include "ops/activations/activation_formulas.h"

#define LOOP_SET(name) {name##_forward, name##_gradient, name##_is_costly ? name##_both : NULL},
DEFINE_LOOPS(activation) = {{FOR_EACH_ACTIVATION(LOOP_SET)}};
