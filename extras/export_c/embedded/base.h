/* What exported code asks of its compiler. It stands in for the library's base.h. */
#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <string.h>

/* The formulas count on each operation being done as written, and rounded to its own type. */
#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || defined(_M_FP_FAST) || \
    (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "build this file without -ffast-math, its parts and -Ofast, or add -fno-fast-math"
#elif FLT_EVAL_METHOD < 0 || FLT_EVAL_METHOD == 1 || FLT_EVAL_METHOD == 2
#error "build this file without excess precision: on x86, with -msse2 -mfpmath=sse"
#elif defined(__clang__) && __clang_major__ >= 13
#pragma clang fp reassociate(off)
#endif
typedef char needs_64_bit_constants_and_32_bit_int[sizeof(1.0) == 8 && sizeof(int) >= 4 ? 1 : -1];

/* The files below are whole, so not all of their functions are called. */
#if defined(__GNUC__) || defined(__clang__)
#pragma GCC diagnostic ignored "-Wunused-function"
#define UNUSED __attribute__((unused))
#else
#define UNUSED
#endif

/* For speed, a kernel has its functions inside it, fitted to its sizes, and stays apart from the others. */
#if defined(__GNUC__) && defined(__OPTIMIZE__) && !defined(__OPTIMIZE_SIZE__)
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define ALIGNED __attribute__((aligned(64)))
/* A root that sets no errno can be vectorized. */
float(sqrtf)(float) __attribute__((const));
double(sqrt)(double) __attribute__((const));
#if defined(__AVX512F__) && __GNUC__ >= 8 && !defined(__clang__)
#define KERNEL static __attribute__((noinline, target("prefer-vector-width=512")))
#else
#define KERNEL static __attribute__((noinline))
#endif
#else
#define ALWAYS_INLINE static inline
#define ALIGNED
#define KERNEL static
#endif

#ifndef M_LN2
#define M_PI 3.141592653589793
#define M_LN2 0.6931471805599453
#define M_LOG2E 1.4426950408889634
#define M_SQRT2 1.4142135623730951
#define M_SQRT1_2 0.7071067811865476
#define M_2_SQRTPI 1.1283791670955126
#endif

#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

static inline double UNFUSED(double product)
{
#if defined(__GNUC__) && defined(__SSE2_MATH__)
    __asm__("" : "+x"(product)); /* which spares a trip through memory */
    return product;
#else
    volatile double kept = product;
    return kept;
#endif
}

static inline int64_t min64(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t max64(int64_t a, int64_t b) { return a > b ? a : b; }
