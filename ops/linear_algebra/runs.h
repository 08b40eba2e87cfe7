/* Runs of float64 elements, on which the decompositions and the cofactors spend their time. */
#ifndef TAPEGRAD_OPS_LINEAR_ALGEBRA_RUNS_H
#define TAPEGRAD_OPS_LINEAR_ALGEBRA_RUNS_H

#include <math.h>

#include "ops/linear_algebra/long_runs.h"

/* Unlike fmax and fmin, one instruction. They give a if b is NaN. */
static inline double larger(double a, double b) { return b > a ? b : a; }
static inline double smaller(double a, double b) { return b < a ? b : a; }

ALWAYS_INLINE double times_power(double x, int exponent) { return exponent ? ldexp(x, exponent) : x; }

static inline void swap_runs(double *x, double *y, int64_t length)
{
    for (int64_t i = 0; i < length; i++) {
        double kept = x[i];
        x[i] = y[i];
        y[i] = kept;
    }
}

/* Runs of one length that follow each other: the rows of a matrix, or its columns. */
struct runs {
    double *at;
    int64_t count, length;
};

ALWAYS_INLINE double *run_at(struct runs runs, int64_t index) { return runs.at + index * runs.length; }

static inline void set_identity(struct runs runs)
{
    memset(runs.at, 0, (size_t)(runs.count * runs.length) * sizeof *runs.at);
    for (int64_t i = 0; i < runs.count; i++) run_at(runs, i)[i] = 1;
}

/* Takes them from the start of some scratch space. */
static inline struct runs take_runs(double **space, int64_t count, int64_t length)
{
    *space += count * length;
    return (struct runs){*space - count * length, count, length};
}

#endif
