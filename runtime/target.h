/* The instruction sets that kernels are compiled for, and the one in use. */
#ifndef TAPEGRAD_RUNTIME_TARGET_H
#define TAPEGRAD_RUNTIME_TARGET_H

#include <stdatomic.h>

#include "runtime/base.h"

#if defined(__x86_64__)
enum target { TARGET_PORTABLE, TARGET_AVX2, TARGET_AVX512, TARGET_COUNT };
#define FOR_EACH_TARGET(apply, name) apply(name, portable) apply(name, avx2) apply(name, avx512)
#elif defined(__aarch64__)
enum target { TARGET_PORTABLE, TARGET_NEON, TARGET_COUNT };
#define FOR_EACH_TARGET(apply, name) apply(name, portable) apply(name, neon)
#else
enum target { TARGET_PORTABLE, TARGET_COUNT };
#define FOR_EACH_TARGET(apply, name) apply(name, portable)
#endif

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
