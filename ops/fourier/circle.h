/* Roots of unity. Each is the product of two from short tables, so that n of them cost about 2 sqrt(n) sines,
 * and a transform need keep no table from one call to the next. */
#ifndef TAPEGRAD_OPS_FOURIER_CIRCLE_H
#define TAPEGRAD_OPS_FOURIER_CIRCLE_H

#include "runtime/platform/base.h"

struct root {
    double re, im;
};

struct circle {
    int fine_bits;
    struct root table[]; /* the first 2^fine_bits roots, and then every 2^fine_bits-th */
};

/* The powers of e^(sign 2 pi i / count), to be freed with tgi_free. */
struct circle *tgi_new_circle(int64_t count, int sign, const char *who);

/* For a power from 0 up to but without count. */
static inline struct root root_at(const struct circle *circle, int64_t power)
{
    int64_t fine_count = INT64_C(1) << circle->fine_bits;
    struct root a = circle->table[power & (fine_count - 1)],
                b = circle->table[fine_count + (power >> circle->fine_bits)];
    return (struct root){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

#endif
