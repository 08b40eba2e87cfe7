/* The float or double that PRECISION names. */
#ifndef TAPEGRAD_OPS_SIMD_REAL_H
#define TAPEGRAD_OPS_SIMD_REAL_H

#include <stdint.h>

#if PRECISION == 32
typedef float real;
typedef int32_t real_mask;
typedef uint32_t real_bits;
#define REAL_DTYPE TG_FLOAT32
#define BY_PRECISION(for_32, for_64) for_32
#define LIBM(name) name##f
#else
typedef double real;
typedef int64_t real_mask;
typedef uint64_t real_bits;
#define REAL_DTYPE TG_FLOAT64
#define BY_PRECISION(for_32, for_64) for_64
#define LIBM(name) name
#endif

#endif
