/* The vector code of the transforms. Counts and strides are of complex numbers unless they say otherwise. */
#ifndef TAPEGRAD_OPS_FOURIER_FOURIER_LOOPS_H
#define TAPEGRAD_OPS_FOURIER_FOURIER_LOOPS_H

#include "ops/fourier/circle.h"
#include "ops/simd/dispatch.h"

/* Past this, Bluestein's method beats a radix of the prime's own. */
enum { LARGEST_RADIX = 61 };

/* A mixed-radix transform. */
struct stages {
    int64_t length;
    int sign;          /* of the exponent */
    const void *roots; /* all `length` of them */
    uint8_t radices[64];
};

/* Element i of line j lies at i step + j stride. One of the two is 1. */
struct spacing {
    int64_t step, stride;
};

/* Transforms of lines that go side by side through the lanes of vectors. */
struct sweep {
    const struct stages *stages;
    const void *from;
    void *to;
    struct spacing from_spacing, to_spacing;
    double scale;
    /* Unless these are NULL, result i of line j is multiplied by a root's power i j in place of the scale. That
     * is the product of the powers for the line's lane, [length, width], and for its vector's first line,
     * [lines / width, length]. */
    const void *lane_roots, *vector_roots;
};

struct fourier_loops {
    int64_t width; /* complex numbers in a vector */

    /* Does the lines from begin, a multiple of width, up to end. Scratch holds 2 length vectors. */
    void (*sweep)(const struct sweep *sweep, int64_t begin, int64_t end, void *scratch);

    /* The circle's powers 0, step, 2 step... and 0, 1, 4, 9... modulo 2 count. */
    void (*list_roots)(void *to, int64_t count, const struct circle *circle, int64_t step);
    void (*list_chirp)(void *to, int64_t count, const struct circle *circle);

    void (*multiply)(void *to, const void *a, const void *b, int64_t count, bool conjugates_a);

    /* Between the transform of 2 half reals, taken as `half` complex numbers, and their half + 1 frequencies:
     * towards those if the sign is negative. It has half / 2 + width roots of order 2 half, and can work in
     * place. */
    void (*untangle)(void *to, const void *from, int64_t half, const void *roots, int sign,
                     double inner_weight);

    /* Between reals and complex numbers. */
    void (*add_imaginary_parts)(void *to, const void *from, int64_t count);
    void (*drop_imaginary_parts)(void *to, const void *from, int64_t count);

    /* Copies frequencies, all but the first of them weighted. */
    void (*weigh)(void *to, const void *from, int64_t count, double inner_weight);
};
DECLARE_LOOPS(fourier)

#endif
