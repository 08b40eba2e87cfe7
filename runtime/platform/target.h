/* The instruction sets that kernels are compiled for, and the one in use. */
#ifndef TAPEGRAD_RUNTIME_PLATFORM_TARGET_H
#define TAPEGRAD_RUNTIME_PLATFORM_TARGET_H

#include <stdatomic.h>

#include "runtime/platform/base.h"

#ifdef HAS_TARGET_AVX2
#define IF_AVX2(text) text
#else
#define IF_AVX2(text)
#endif
#ifdef HAS_TARGET_AVX512
#define IF_AVX512(text) text
#else
#define IF_AVX512(text)
#endif
#ifdef HAS_TARGET_NEON
#define IF_NEON(text) text
#else
#define IF_NEON(text)
#endif

/* Those that this build has. A CPU that has one has all before it. */
#define FOR_EACH_TARGET(apply, name) \
    apply(name, portable) IF_AVX2(apply(name, avx2)) IF_AVX512(apply(name, avx512)) IF_NEON(apply(name, neon))

#define TARGET_INDEX(unused, target) target##_target,
enum { FOR_EACH_TARGET(TARGET_INDEX, ) TARGET_COUNT };

INTERNAL _Atomic int tgi_chosen_target; /* -1 before the first use */
COLD int tgi_choose_target(void);

static inline int current_target(void)
{
    int target = atomic_load_explicit(&tgi_chosen_target, memory_order_relaxed);
    return target >= 0 ? target : tgi_choose_target();
}

/* -1 unless this CPU has a target of that name. */
int tgi_target_named(const char *name);

#endif
