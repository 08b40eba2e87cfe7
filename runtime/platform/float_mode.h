/* The thread's floating-point mode. It is the host's: whoever changes it restores it. */
#ifndef TAPEGRAD_RUNTIME_PLATFORM_FLOAT_MODE_H
#define TAPEGRAD_RUNTIME_PLATFORM_FLOAT_MODE_H

#include <stdint.h>

typedef uint64_t float_mode;

/* Vector code computes lanes that it then discards, and passes through infinity on purpose. Between
 * hide_exceptions and restore_floats nothing traps, and afterwards the host finds its own mode, and no flag for
 * an invalid operation, a division by zero or an overflow that it did not raise. */
struct host_floats {
    float_mode mode;
    uint64_t flags; /* where they are not part of the mode */
};

#if defined(__SSE2_MATH__)
enum { FLUSH_SUBNORMALS = 0x8040 }; /* MXCSR's flush-to-zero and denormals-are-zero */

static inline float_mode get_float_mode(void) { return __builtin_ia32_stmxcsr(); }
static inline void set_float_mode(float_mode mode) { __builtin_ia32_ldmxcsr((unsigned)mode); }

static inline float_mode without_traps(float_mode mode) { return mode | 0x1F80; }

static inline struct host_floats hide_exceptions(void)
{
    float_mode mode = get_float_mode();
    if (__builtin_expect(mode != without_traps(mode), 0)) set_float_mode(without_traps(mode));
    return (struct host_floats){mode};
}

/* To write the register is quick while that changes nothing, so the flag that all arithmetic raises stays. */
static inline void restore_floats(struct host_floats host)
{
    enum { INEXACT = 0x20 };
    set_float_mode(host.mode | INEXACT);
}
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

static inline float_mode without_traps(float_mode mode) { return mode & ~(float_mode)0x9F00; }

static inline struct host_floats hide_exceptions(void)
{
    struct host_floats host = {get_float_mode()};
    __asm__ volatile("mrs %0, fpsr" : "=r"(host.flags) : : "memory");
    if (host.mode != without_traps(host.mode)) set_float_mode(without_traps(host.mode));
    return host;
}

static inline void restore_floats(struct host_floats host)
{
    __asm__ volatile("msr fpsr, %0" : : "r"(host.flags) : "memory");
    if (get_float_mode() != host.mode) set_float_mode(host.mode);
}
#elif defined(__arm__) && defined(__ARM_FP)
enum { FLUSH_SUBNORMALS = 1 << 24 }; /* FPSCR's FZ. That register holds the flags too */

static inline float_mode get_float_mode(void) { return __builtin_arm_get_fpscr(); }
static inline void set_float_mode(float_mode mode) { __builtin_arm_set_fpscr((unsigned)mode); }

static inline float_mode without_traps(float_mode mode) { return mode & ~(float_mode)0x9F00; }

static inline struct host_floats hide_exceptions(void)
{
    float_mode mode = get_float_mode();
    if (mode != without_traps(mode)) set_float_mode(without_traps(mode));
    return (struct host_floats){mode};
}

static inline void restore_floats(struct host_floats host) { set_float_mode(host.mode); }
#else
enum { FLUSH_SUBNORMALS = 0 };

static inline float_mode get_float_mode(void) { return 0; }
static inline void set_float_mode(float_mode mode) { (void)mode; }
static inline float_mode without_traps(float_mode mode) { return mode; }
static inline struct host_floats hide_exceptions(void) { return (struct host_floats){0}; }
static inline void restore_floats(struct host_floats host) { (void)host; }
#endif

#endif
