/* Measuring an activation's error, in units in the last place (ULP) of the true result. */
#ifndef TAPEGRAD_TESTS_ACCURACY_MEASURE_H
#define TAPEGRAD_TESTS_ACCURACY_MEASURE_H

#include "ops/activations/activation.h"

/* A true result smaller than this needs only that absolute accuracy. */
#define NEGLIGIBLE 1e-35

struct worst {
    double error, at;
};

struct errors {
    struct worst value, slope;
};

/* The bounds for a dtype. For float64 they are 1e-12 of the result. */
struct errors bounds_for(tg_dtype dtype);

static inline bool is_within(struct errors errors, struct errors bounds)
{
    return errors.value.error <= bounds.value.error && errors.slope.error <= bounds.slope.error;
}

void keep_worst(struct errors *worst, struct errors other);

/* The worst errors of the current target's kernel over the finite inputs among the bit patterns first,
 * first + stride, ... below end. The patterns are the dtype's own, or float32's for float64, where they are
 * moved off the float32 grid. */
struct errors measure(const struct activation *activation, tg_dtype dtype, uint64_t first, uint64_t end,
                      uint64_t stride);

/* The same for float32 with a stride of 1, to within 0.01 ULP and much faster. Both ends are multiples of 128.
 */
struct errors measure_every_float32(const struct activation *activation, uint64_t first, uint64_t end);

#endif
