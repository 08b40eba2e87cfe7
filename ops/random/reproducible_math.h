/* An exponential whose bits are the same everywhere. Those of libm and of the vector targets differ in the last
 * place between machines; this uses only what IEEE 754 rounds exactly, and the build fuses nothing. */
#ifndef TAPEGRAD_OPS_RANDOM_REPRODUCIBLE_MATH_H
#define TAPEGRAD_OPS_RANDOM_REPRODUCIBLE_MATH_H

#include <math.h>

/* For an x of at most 0, to 2e-16 (1 - x) relative, or 0 below 1e-304. Taylor's series around a multiple of
 * ln 2. */
static inline double reproducible_exp(double x)
{
    if (x < -700) return 0;
    int exponent = (int)(x * M_LOG2E - 0.5);
    double rest = x - exponent * M_LN2, series = 1;
    for (int power = 13; power > 0; power--) series = 1 + series * rest * (1.0 / power);
    return ldexp(series, exponent);
}

#endif
