#include "runtime/platform/target.h"

#include <stdlib.h>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "runtime/platform/error.h"

#define QUOTED(unused, target) #target,
static const char *const names[TARGET_COUNT] = {FOR_EACH_TARGET(QUOTED, )};

_Atomic int tgi_chosen_target = -1;

static bool cpu_has(const char *target)
{
#if defined(__x86_64__)
    /* Not __builtin_cpu_supports, which needs a library that some toolchains lack. */
    const unsigned basics = bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C;
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0, needed = bit_AVX2, registers = 0x06, saved = 0;
#ifndef TAPEGRAD_EMULATE_AVX512
    if (same_text(target, "avx512"))
        needed |= bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | (unsigned)bit_AVX512VL, registers = 0xE6;
#endif
    if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || (ecx & basics) != basics) return false;
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(edx) : "c"(0)); /* the registers that the system saves */
    if ((saved & registers) != registers || !__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) ||
        (ebx & needed) != needed)
        return false;
#endif
    (void)target;
    return true;
}

static int best_target(void)
{
    static _Atomic int known = -1;
    if (known >= 0) return known;
    int best = TARGET_COUNT - 1;
    while (best > portable_target && !cpu_has(names[best])) best--;
    known = best;
    return best;
}

int tgi_target_named(const char *name)
{
    for (int target = 0; target < TARGET_COUNT && target <= best_target(); target++)
        if (same_text(names[target], name)) return target;
    return -1;
}

int tgi_choose_target(void)
{
    const char *asked = getenv("TAPEGRAD_TARGET");
    int target = asked ? tgi_target_named(asked) : -1, unchosen = -1;
    if (target < 0) target = best_target();
    return atomic_compare_exchange_strong(&tgi_chosen_target, &unchosen, target) ? target : unchosen;
}

const char *tg_target(void) { return names[current_target()]; }

const char *tg_target_name(int index) { return index >= 0 && index <= best_target() ? names[index] : NULL; }

tg_status tg_set_target(const char *target)
{
    if (!is_given(target, __func__, "target")) return TG_ERROR_ARGUMENT;
    int index = tgi_target_named(target);
    if (index < 0)
        return tg_fail(TG_ERROR_ARGUMENT, "%s: on this CPU, this build has no target '%s'; its best is '%s'",
                       __func__, target, names[best_target()]);
    tgi_chosen_target = index;
    return TG_OK;
}

const char *tg_version(void) { return TAPEGRAD_VERSION; }
