/* The sizes at which an op starts to use the pool, where a second thread is most likely to cost more than it
 * gives. */
#include <math.h>

#include "bench/bench.h"

struct scaling {
    const char *op;
    int input_count;
    int64_t smallest, largest; /* sides of the square inputs */
    tg_tensor *inputs[2];
};

static void call(void *context)
{
    const struct scaling *scaling = context;
    tg_call(scaling->op, scaling->inputs, scaling->input_count, NULL, 0);
}

/* The thread counts take turns, so that a slow spell of the machine touches both. */
static double speedup(struct scaling *scaling, int threads, double *seconds)
{
    double alone = HUGE_VAL;
    *seconds = HUGE_VAL;
    for (int turn = 0; turn < 2; turn++) {
        tg_set_threads(1);
        alone = fmin(alone, seconds_per_call(call, scaling));
        tg_set_threads(threads);
        *seconds = fmin(*seconds, seconds_per_call(call, scaling));
    }
    return alone / *seconds;
}

void bench_scaling(void)
{
    static const struct scaling ops[] = {{"add", 2, 256, 1024},      {"elu", 1, 128, 512},
                                         {"sum", 1, 256, 1024},      {"softmax", 1, 128, 512},
                                         {"transpose", 1, 181, 724}, {"matmul", 2, 64, 256}};
    for (int i = 0, threads = tg_threads(); threads > 1 && i < COUNT(ops); i++) {
        struct scaling scaling = ops[i];
        for (int64_t side = scaling.smallest; side <= scaling.largest; side = side * 7 / 5) {
            char name[96];
            snprintf(name, sizeof name, "scaling/%s/%lldx%lld", scaling.op, (long long)side, (long long)side);
            if (!is_wanted(name)) continue;
            for (int j = 0; j < scaling.input_count; j++)
                scaling.inputs[j] = random_tensor(TG_FLOAT32, TG_DIMS(side, side), 6);
            double seconds = 0, gain = speedup(&scaling, threads, &seconds);
            print_row(name, seconds, "%.2f times as fast as one thread", gain);
        }
    }
}
