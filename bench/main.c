/* bench [PREFIX...]: the rows whose names start so, or all. TAPEGRAD_THREADS sets the threads. */
#include <math.h>
#include <stdarg.h>
#include <string.h>
#include <time.h>

#include "bench/bench.h"

static char **prefixes;
static tg_generator *generator;

bool is_wanted(const char *name)
{
    for (char **prefix = prefixes; *prefix; prefix++)
        if (strncmp(name, *prefix, strlen(*prefix)) == 0) return true;
    return !*prefixes;
}

static double time_calls(void (*call)(void *), void *context, long count)
{
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (long i = 0; i < count; i++) {
        tg_scope_begin();
        call(context);
        tg_scope_end();
    }
    clock_gettime(CLOCK_MONOTONIC, &end);
    return (double)(end.tv_sec - start.tv_sec) + 1e-9 * (double)(end.tv_nsec - start.tv_nsec);
}

double seconds_per_call(void (*call)(void *context), void *context)
{
    long count = 1;
    time_calls(call, context, 2);
    while (time_calls(call, context, count) < 0.014) count *= 2;
    double best = HUGE_VAL;
    for (int batch = 0; batch < 9; batch++) best = fmin(best, time_calls(call, context, count));
    return best / (double)count;
}

void print_row(const char *name, double seconds, const char *note_format, ...)
{
    va_list arguments;
    va_start(arguments, note_format);
    printf("%s\t%.4g\t", name, seconds * 1e6);
    vprintf(note_format, arguments);
    putchar('\n');
    fflush(stdout);
    va_end(arguments);
}

tg_tensor *random_tensor(tg_dtype dtype, tg_dims shape, double limit)
{
    return tg_cast(tg_random_uniform(generator, TG_FLOAT64, shape, -limit, limit), dtype);
}

tg_tensor *random_classes(int64_t count, int64_t classes)
{
    return tg_random_integers(generator, TG_INT32, TG_DIMS(count), 0, classes);
}

int main(int argc, char **argv)
{
    (void)argc;
    prefixes = argv + 1;
    tg_set_error_handler(tg_abort_on_error, NULL);
    tg_set_threads(tg_threads()); /* for OpenBLAS */
    generator = tg_generator_new(1);
    printf("threads\t%d\t%s, %s\n", tg_threads(), tg_target(), tg_allocator());
    void (*const groups[])(void) = {bench_activations, bench_products, bench_training, bench_cliffs,
                                    bench_scaling};
    for (int i = 0; i < COUNT(groups); i++) {
        tg_scope_begin();
        groups[i]();
        tg_scope_end();
    }
    tg_generator_free(generator);
    return 0;
}
