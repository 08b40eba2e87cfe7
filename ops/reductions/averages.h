/* The kernel of means, variances, deviations and Euclidean norms. */
#ifndef TAPEGRAD_OPS_REDUCTIONS_AVERAGES_H
#define TAPEGRAD_OPS_REDUCTIONS_AVERAGES_H

#include "ops/reductions/reduce.h"

/* The steps, in order; the sum comes after the squares. Complex numbers take none but the division. */
struct average {
    bool centres, squares;
    double divisor;
    bool takes_root;
};

/* Of the input of a call whose attributes start with a struct reduction. A result overflows or vanishes only if
 * its true value does, and its bits do not depend on any other result's elements. */
tg_status tgi_find_average(const struct call *call, struct average average);

static inline double terms_of(const struct call *call)
{
    return (double)call->in[0]->size / (double)call->out->size;
}

#endif
