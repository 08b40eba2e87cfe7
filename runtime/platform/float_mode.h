/* The thread's floating-point mode. It is the host's: whoever changes it restores it. */
#ifndef TAPEGRAD_RUNTIME_PLATFORM_FLOAT_MODE_H
#define TAPEGRAD_RUNTIME_PLATFORM_FLOAT_MODE_H

#include <stdint.h>

typedef uint64_t float_mode;

#if defined(__x86_64__)
enum { FLUSH_SUBNORMALS = 0x8040 }; /* MXCSR's flush-to-zero and denormals-are-zero */

static inline float_mode get_float_mode(void) { return __builtin_ia32_stmxcsr(); }
static inline void set_float_mode(float_mode mode) { __builtin_ia32_ldmxcsr((unsigned)mode); }
#elif defined(__aarch64__)
enum { FLUSH_SUBNORMALS = 1 << 24 }; /* FPCR's FZ */

static inline float_mode get_float_mode(void)
{
    float_mode mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

static inline void set_float_mode(float_mode mode)
{
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}
#else
enum { FLUSH_SUBNORMALS = 0 };

static inline float_mode get_float_mode(void) { return 0; }
static inline void set_float_mode(float_mode mode) { (void)mode; }
#endif

#endif
