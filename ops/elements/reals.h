#ifndef TAPEGRAD_OPS_ELEMENTS_REALS_H
#define TAPEGRAD_OPS_ELEMENTS_REALS_H

#include "runtime/platform/base.h"

/* Of a float32 or float64 array. */
static inline double real_at(const void *data, int64_t index, tg_dtype dtype)
{
    return dtype == TG_FLOAT32 ? (double)((const float *)data)[index] : ((const double *)data)[index];
}

#endif
