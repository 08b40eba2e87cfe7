/* A logarithm and an exponential whose bits are the same everywhere. Those of libm and of the vector targets
 * differ in the last place between machines; these use only what IEEE 754 rounds exactly, and the build fuses
 * nothing. */
#ifndef TAPEGRAD_OPS_RANDOM_REPRODUCIBLE_MATH_H
#define TAPEGRAD_OPS_RANDOM_REPRODUCIBLE_MATH_H

#include <math.h>

/* For a finite x above 0, to 1e-15 relative. With x = m 2^e and m near 1, ln m = 2 atanh((m - 1) / (m + 1)). */
static inline double reproducible_log(double x)
{
    int exponent = 0;
    double m = frexp(x, &exponent);
    if (m < M_SQRT1_2) {
        m *= 2;
        exponent--;
    }
    double s = (m - 1) / (m + 1), series = 0;
    for (int power = 21; power > 0; power -= 2) series = series * (s * s) + 1.0 / power;
    return exponent * M_LN2 + 2 * s * series;
}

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
