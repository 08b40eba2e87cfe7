/* The sums and products of runs.h, in vectors where those pay. */
#ifndef TAPEGRAD_OPS_LINEAR_ALGEBRA_LONG_RUNS_H
#define TAPEGRAD_OPS_LINEAR_ALGEBRA_LONG_RUNS_H

#include "ops/simd/dispatch.h"

struct runs_loops {
    double (*dot)(const void *x, const void *y, int64_t length);
    void (*add_multiple)(void *x, double factor, const void *y, int64_t length);
    void (*rotate)(void *x, void *y, double cosine, double sine, int64_t length);
};
DECLARE_LOOPS(runs)

/* Up to this length, a plain loop is over before a call and its vectors have begun. */
enum { SHORT_RUN = 8 };

ALWAYS_INLINE double dot(const double *x, const double *y, int64_t length)
{
    if (length > SHORT_RUN) return runs_loops(TG_FLOAT64)->dot(x, y, length);
    double sum = 0;
    for (int64_t i = 0; i < length; i++) sum += x[i] * y[i];
    return sum;
}

/* x += factor y */
ALWAYS_INLINE void add_multiple(double *x, double factor, const double *y, int64_t length)
{
    if (length > SHORT_RUN)
        runs_loops(TG_FLOAT64)->add_multiple(x, factor, y, length);
    else
        for (int64_t i = 0; i < length; i++) x[i] += factor * y[i];
}

/* x, y = cosine x + sine y, cosine y - sine x */
ALWAYS_INLINE void rotate(double *x, double *y, double cosine, double sine, int64_t length)
{
    if (length > SHORT_RUN) {
        runs_loops(TG_FLOAT64)->rotate(x, y, cosine, sine, length);
        return;
    }
    for (int64_t i = 0; i < length; i++) {
        double old = x[i];
        x[i] = cosine * old + sine * y[i];
        y[i] = cosine * y[i] - sine * old;
    }
}

#endif
