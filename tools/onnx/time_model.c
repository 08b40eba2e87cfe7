/* time_model MODEL.onnx [PINNED_INPUT...]
 *
 * Prints the best time in seconds of a compiled run on one thread, and saves the first output in result.npy. */
#include <math.h>
#include <time.h>

#include "with_inputs.h"

enum { ROUNDS = 10 };
#define SECONDS_PER_ROUND 0.05

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static double seconds_per_run(const struct loaded *it, long runs)
{
    double start = now();
    for (long i = 0; i < runs; i++) {
        tg_tensor *outputs[MOST_PORTS];
        tg_scope_begin();
        tg_run(it->program, it->inputs, outputs);
        tg_scope_end();
    }
    return (now() - start) / (double)runs;
}

int main(int argc, char **argv)
{
    tg_set_threads(1);
    struct loaded it = load_or_exit(argc, argv);
    seconds_per_run(&it, 2);
    double best = seconds_per_run(&it, 2);
    for (int round = 0; round < ROUNDS; round++)
        best = fmin(best, seconds_per_run(&it, (long)ceil(SECONDS_PER_ROUND / best)));
    printf("%g\n", best);
    tg_tensor *outputs[MOST_PORTS];
    tg_run(it.program, it.inputs, outputs);
    tg_save("result.npy", *outputs);
    unload(&it);
    return EXIT_SUCCESS;
}
