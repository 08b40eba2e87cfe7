/* One copy of the coefficients for all targets. A compiler that saw them would store a whole vector of each. */
#ifndef TAPEGRAD_OPS_ELEMENTWISE_POLYNOMIALS_H
#define TAPEGRAD_OPS_ELEMENTWISE_POLYNOMIALS_H

#include "runtime/platform/base.h"

INTERNAL const struct polynomials_32 {
    float log[9], sine[4], cosine[4], atan[9], near_erf[7], far_erf[7], erfc[11];
} tgi_polynomials_32;

INTERNAL const struct polynomials_64 {
    double log[21], sine[7], cosine[7], atan[20], near_erf[13], far_erf[18], erfc[24];
} tgi_polynomials_64;

#endif
