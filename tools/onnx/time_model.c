/* time_model MODEL.onnx INPUT.npy OUTPUT.npy
 *
 * Prints the best time in seconds of a compiled run on one thread, and saves the output. */
#include <math.h>
#include <stdlib.h>
#include <tapegrad.h>
#include <tapegrad/onnx.h>
#include <time.h>

enum { ROUNDS = 10 };
#define SECONDS_PER_ROUND 0.05

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static tg_status infer(tg_tensor *const *inputs, tg_tensor **outputs, void *model)
{
    return tg_onnx_run(model, inputs, outputs);
}

static double seconds_per_run(tg_program *program, tg_tensor *x, long runs)
{
    double start = now();
    for (long i = 0; i < runs; i++) {
        tg_tensor *y = NULL;
        tg_run(program, &x, &y);
        tg_dispose(y);
    }
    return (now() - start) / (double)runs;
}

int main(int argc, char **argv)
{
    if (argc != 4) return EXIT_FAILURE;
    tg_set_error_handler(tg_abort_on_error, NULL);
    tg_set_threads(1);
    tg_scope_begin();
    tg_onnx *model = tg_onnx_load(argv[1]);
    tg_program *program = tg_compile(infer, model, 1, 1);
    tg_tensor *x = tg_load(argv[2]), *y = NULL;
    seconds_per_run(program, x, 2);
    double best = seconds_per_run(program, x, 2);
    for (int round = 0; round < ROUNDS; round++)
        best = fmin(best, seconds_per_run(program, x, (long)ceil(SECONDS_PER_ROUND / best)));
    printf("%g\n", best);
    tg_run(program, &x, &y);
    tg_save(argv[3], y);
    tg_program_free(program);
    tg_onnx_free(model);
    tg_scope_end();
    return EXIT_SUCCESS;
}
