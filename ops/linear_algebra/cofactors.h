/* A determinant and its derivatives of any order, for one matrix of any rank and scale. */
#ifndef TAPEGRAD_OPS_LINEAR_ALGEBRA_COFACTORS_H
#define TAPEGRAD_OPS_LINEAR_ALGEBRA_COFACTORS_H

#include <math.h>

#include "ops/linear_algebra/matrices.h"

/* A product that keeps a power of two apart once it is far from 1, so that nothing overflows on the way. */
struct scaled {
    double number;
    int exponent;
};

static inline struct scaled scaled_times(struct scaled x, double factor)
{
    if (isnormal(x.number * factor) || !isfinite(x.number) || !isfinite(factor))
        return (struct scaled){x.number * factor, x.exponent};
    int own = 0, factors = 0;
    double number = frexp(x.number, &own) * frexp(factor, &factors);
    return (struct scaled){number, x.exponent + own + factors};
}

/* The doubles of the worker's scratch that either function needs. */
static inline int64_t cofactor_space(int64_t n, int directions) { return (directions + 2) * n * n + 6 * n; }

/* Of that matrix of the call's first input. */
struct scaled tgi_careful_determinant(const struct worker *worker, int64_t index);

/* Fills that matrix of the result with the first input's cofactors, differentiated once along each of so many
 * further inputs. Past two of them, each multiplies the cost by n. */
void tgi_careful_cofactors(const struct worker *worker, int64_t index, int directions);

#endif
