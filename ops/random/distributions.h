/* From words to numbers whose bits are the same everywhere. Those of libm and of the vector targets differ in
 * the last place between machines; this uses only what IEEE 754 rounds exactly, in a fixed order. */
#ifndef TAPEGRAD_OPS_RANDOM_DISTRIBUTIONS_H
#define TAPEGRAD_OPS_RANDOM_DISTRIBUTIONS_H

#include <math.h>

#include "ops/random/stream.h"

/* `lowest` and `highest` are the dtype's numbers at the ends of the range. */
static inline double uniform_from(uint64_t word, double low, double high, double lowest, double highest)
{
    double u = fraction_of(word),
           x = UNFUSED(low * (1 - u)) + UNFUSED(high * u); /* high - low could overflow */
    x = x > highest ? highest : x;
    return x < lowest ? lowest : x;
}

/* ---- Classes ---- */

/* For an x of at most 0, to 2e-16 (1 - x) relative, or 0 below 1e-304. Taylor's series around a multiple of
 * ln 2. */
static inline double reproducible_exp(double x)
{
    if (x < -700) return 0;
    int exponent = (int)(UNFUSED(x * M_LOG2E) - 0.5);
    double rest = x - UNFUSED(exponent * M_LN2), series = 1;
    for (int power = 13; power > 0; power--) series = 1 + UNFUSED(series * rest * (1.0 / power));
    return ldexp(series, exponent);
}

/* Turns logits into the running sums of their weights. False if they make no distribution. */
static inline bool accumulate_weights(double *row, int64_t classes)
{
    double largest = -HUGE_VAL, sum = 0;
    for (int64_t i = 0; i < classes; i++)
        if (row[i] > largest || isnan(row[i])) largest = row[i];
    if (!isfinite(largest)) return false;
    for (int64_t i = 0; i < classes; i++) row[i] = sum += reproducible_exp(row[i] - largest);
    return true;
}

/* The first class whose sum is above the word's share of the total. One with no weight is never the first. */
static inline int32_t class_for(uint64_t word, const double *sums, int64_t classes)
{
    double share = fraction_of(word) * sums[classes - 1];
    int64_t first = 0, last = classes - 1;
    while (first < last) {
        int64_t middle = (first + last) / 2;
        if (sums[middle] > share)
            last = middle;
        else
            first = middle + 1;
    }
    return (int32_t)first;
}

#endif
