/* What the benchmarks share. Each prints rows of name, microseconds and a note, separated by tabs. */
#ifndef TAPEGRAD_BENCH_BENCH_H
#define TAPEGRAD_BENCH_BENCH_H

#include <tapegrad.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* Whether the command line asks for a row. */
bool is_wanted(const char *name);

/* The fastest of nine batches of about 20 ms, after a warm-up. Each call has a scope of its own. */
double seconds_per_call(void (*call)(void *context), void *context);

void print_row(const char *name, double seconds, const char *note_format, ...)
    __attribute__((format(printf, 3, 4)));

/* Uniform between -limit and limit. */
tg_tensor *random_tensor(tg_dtype dtype, tg_dims shape, double limit);
tg_tensor *random_classes(int64_t count, int64_t classes);

/* Of one core, in float32. */
double peak_flops(void);

void bench_activations(void);
void bench_products(void);
void bench_training(void);
void bench_cliffs(void);
void bench_scaling(void);

#endif
