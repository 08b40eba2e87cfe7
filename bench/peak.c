/* One core's float32 arithmetic peak, from independent multiply-adds on its widest vectors. */
#include <string.h>

#include "bench/bench.h"

enum { CHAINS = 12, ROUNDS = 100000 };

static volatile float sink = 0.5F;

#define PEAK_LOOP(name, bytes, ...)                                                                        \
    __VA_ARGS__ static double name(void)                                                                   \
    {                                                                                                      \
        typedef float vector __attribute__((vector_size(bytes)));                                          \
        vector sums[CHAINS], factor = sink + (vector){0};                                                  \
        for (int i = 0; i < CHAINS; i++) sums[i] = factor + (float)i;                                      \
        for (int round = 0; round < ROUNDS; round++)                                                       \
            _Pragma("GCC unroll 12") for (int i = 0; i < CHAINS; i++) sums[i] = sums[i] * factor + factor; \
        for (int i = 1; i < CHAINS; i++) sums[0] += sums[i];                                               \
        static vector result;                                                                              \
        *(volatile vector *)&result = sums[0];                                                             \
        return 2.0 * CHAINS * ROUNDS * (bytes) / sizeof(float);                                            \
    }

PEAK_LOOP(narrow, 16, )
#ifdef __x86_64__
PEAK_LOOP(avx2, 32, __attribute__((target("avx2,fma"))))
PEAK_LOOP(avx512, 64, __attribute__((target("avx512f"))))
#endif

static tg_status run_widest_loop(tg_tensor *const *inputs, tg_tensor **outputs, void *operations)
{
    (void)inputs;
    (void)outputs;
    double (*loop)(void) = narrow;
#ifdef __x86_64__
    if (strcmp(tg_target(), "portable") != 0) loop = strcmp(tg_target(), "avx2") == 0 ? avx2 : avx512;
#endif
    *(double *)operations = loop();
    return TG_OK;
}

double peak_flops(void)
{
    double operations = 0,
           seconds = seconds_per_call(&(struct row){.step = run_widest_loop, .context = &operations});
    return operations / seconds;
}
