/* The polygamma function of any order, for one double. */
#ifndef TAPEGRAD_OPS_ELEMENTWISE_POLYGAMMA_H
#define TAPEGRAD_OPS_ELEMENTWISE_POLYGAMMA_H

#include <math.h>

#include "runtime/platform/base.h"

enum { SERIES_TERMS = 7 };

/* What the function of one order needs at every x. */
struct polygamma {
    int order;
    double scale;                /* order! (-1)^(order + 1) */
    double series[SERIES_TERMS]; /* the factors of x^-2, x^-4 and so on in the asymptotic series */
    double far;                  /* from where that series is enough */
};

static inline struct polygamma polygamma_of_order(int order, bool is_float64)
{
    static const double bernoulli[SERIES_TERMS] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                                   5.0 / 66, -691.0 / 2730, 7.0 / 6};
    struct polygamma f = {order, -1, {0}, is_float64 ? 10 + 2 * order : 6 + order};
    for (int i = 1; i <= order; i++) f.scale *= -i;
    double ratio = 0.5 * (order + 1); /* (k + order - 1)! / (k! order!), for k = 2, 4 and so on */
    for (int i = 0, k = 2; i < SERIES_TERMS; i++, k += 2) {
        f.series[i] = bernoulli[i] * ratio;
        ratio *= (double)(k + order) * (k + order + 1) / ((k + 1) * (k + 2));
    }
    return f;
}

static inline double power_of(double x, int exponent)
{
    double power = 1;
    for (int i = 0; i < exponent; i++) power *= x;
    return power;
}

/* For an x above -1. Steps of 1 lead to where the series holds. */
static inline double by_steps(const struct polygamma *f, double x)
{
    double steps = 0, series = 0;
    while (x < f->far) {
        steps += power_of(1 / x, f->order + 1);
        x += 1;
    }
    double inverse = 1 / x;
    for (int i = SERIES_TERMS - 1; i >= 0; i--) series = (series + f->series[i]) * (inverse * inverse);
    double leading = f->order ? 1.0 / f->order : -log(x);
    return f->scale * (steps + power_of(inverse, f->order) * (leading + (inverse / 2 + series)));
}

/* f(x) - (-1)^order f(1 - x) has a period of 1, so it can be read off near 0. At a pole, only an odd order has
 * the same limit from both sides. */
static inline double polygamma_at(const struct polygamma *f, double x)
{
    if (!(x < 0)) return by_steps(f, x);
    double near = x - round(x), sign = f->order % 2 ? -1 : 1;
    if (near == 0 && sign > 0) return (double)NAN;
    return sign * by_steps(f, 1 - x) + (by_steps(f, near) - sign * by_steps(f, 1 - near));
}

#endif
