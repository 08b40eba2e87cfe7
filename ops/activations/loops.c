/* The loops of the built-in activations. */
#include "ops/activations/formula.h"
#include "ops/elementwise/elementwise.h"
#include "ops/simd/prefetch.h"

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

ALWAYS_INLINE void prefetch_turn(enum outputs outputs, struct arrays arrays, int64_t i, int vectors)
{
    prefetch_vectors(arrays.x + i, vectors);
    if (outputs & GRADIENT) prefetch_vectors(arrays.dy + i, vectors);
    if (outputs & VALUE) prefetch_vectors(arrays.y + i, vectors);
    if (outputs & (SLOPE | GRADIENT)) prefetch_vectors(arrays.slope + i, vectors);
}

/* Unrolling costs space, so it goes to the loops that training spends its time in. A costly activation's
 * gradient is not one: it mostly comes from the slope that was kept with its value. */
ALWAYS_INLINE int vectors_a_turn(unsigned traits, enum outputs outputs)
{
    bool is_costly = traits & EXPONENTIAL;
    if (!FAVOURS_SPEED || (is_costly && outputs == GRADIENT)) return 1;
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
        if (gains_from_prefetch(count - i)) prefetch_turn(outputs, arrays, i + ELEMENTS_AHEAD, vectors);
        struct point points[4];
#pragma GCC unroll 4
        for (int v = 0; v < vectors; v++) points[v] = at(v_load(arrays.x + i + v * LANES), p);
#pragma GCC unroll 4
        for (int v = 0; v < vectors; v++) store_point(outputs, arrays, i + v * LANES, points[v], LANES);
    }
    for (; i < count; i += LANES)
        store_point(outputs, arrays, i, at(v_load_up_to(arrays.x + i, count - i), p), count - i);
}

/* Where size counts for more, a costly activation's gradient borrows the loop that gives value and slope. */
UNUSED NEVER_INLINE static void gradient_from(value_and_slope_loop *both, const real *x, const real *dy,
                                              real *dx, int64_t count, const double *parameters)
{
    real values[256], slopes[COUNT(values)];
    for (int64_t at = 0; at < count; at += COUNT(slopes)) {
        int64_t length = min64(count - at, COUNT(slopes));
        both(x + at, values, slopes, length, parameters);
        chain_mul_elements(REAL_DTYPE, dy + at, slopes, dx + at, length);
    }
}

#define ACTIVATION(name, arguments, text, traits, ...)                                                         \
    static void name##_forward(const void *x, void *y, size_t count, const double *parameters,                 \
                               UNUSED void *context)                                                           \
    {                                                                                                          \
        run(name##_at, traits, VALUE, (struct arrays){x, .y = y}, (int64_t)count, parameters);                 \
    }                                                                                                          \
    static inline void name##_both(const void *x, void *y, void *slope, int64_t count,                         \
                                   const double *parameters)                                                   \
    {                                                                                                          \
        run(name##_at, traits, VALUE | SLOPE, (struct arrays){x, NULL, y, slope}, count, parameters);          \
    }                                                                                                          \
    static void name##_gradient(const void *x, const void *dy, void *dx, size_t count,                         \
                                const double *parameters, UNUSED void *context)                                \
    {                                                                                                          \
        if (!FAVOURS_SPEED && ((traits)&EXPONENTIAL))                                                          \
            gradient_from(name##_both, x, dy, dx, (int64_t)count, parameters);                                 \
        else                                                                                                   \
            run(name##_at, traits, GRADIENT, (struct arrays){x, dy, .slope = dx}, (int64_t)count, parameters); \
    }                                                                                                          \
    DEFINE_ENTRY(struct loop_set, name##_activation) = {name##_forward, name##_gradient,                       \
                                                        (traits)&EXPONENTIAL ? name##_both : NULL};
#include "ops/activations/activation_formulas.h"
