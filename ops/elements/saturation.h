/* From a real to the narrow integers, by the rules of tg_cast. */
#ifndef TAPEGRAD_OPS_ELEMENTS_SATURATION_H
#define TAPEGRAD_OPS_ELEMENTS_SATURATION_H

#include "ops/simd/vector.h"

static inline int32_t saturated_int32(real x)
{
    return isnan(x) ? 0 : x >= (real)0x1p31 ? INT32_MAX : x <= (real)-0x1p31 ? INT32_MIN : (int32_t)x;
}

static inline uint8_t saturated_uint8(real x) { return (uint8_t)(x >= UINT8_MAX ? UINT8_MAX : x > 0 ? x : 0); }

#endif
