/* What the benchmarks share. */
#ifndef TAPEGRAD_BENCH_BENCH_H
#define TAPEGRAD_BENCH_BENCH_H

#include <tapegrad.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

enum { MOST_TENSORS = 64, MOST_ATTRS = 4, MOST_OUTPUTS = 4, NAME_SIZE = 96 };

/* All that a row computes from, its inputs first. Each has a role, by which a peer gives it its own layout. */
struct tensors {
    tg_tensor *at[MOST_TENSORS];
    const char *roles[MOST_TENSORS];
    int count;
};

tg_tensor *add_tensor(struct tensors *tensors, const char *role, tg_tensor *x);

struct row {
    const char *name;    /* group/case */
    const char *variant; /* another way to run the case, or NULL */
    const char *twin;    /* the op or model that the peers run, or NULL */
    const tg_attr *attrs;
    int attr_count;
    const struct tensors *tensors;
    tg_step_function *step; /* the peers must match the size of its first output */
    void *context;
    void (*print_note)(const struct row *row, double seconds); /* may be NULL */
};

/* Whether the command line asks for a case. */
bool is_wanted(const char *name);

void measure(const struct row *row);

/* The row, and then its step as a program with that many inputs and outputs. Only the first output is compared.
 */
void measure_with_compiled(struct row row, int input_count, int output_count);

/* The fastest batch of calls in about 20 ms. Each call has a scope of its own. */
double seconds_per_call(const struct row *row);

tg_tensor *random_tensor(tg_dtype dtype, tg_dims shape, double low, double high);
tg_tensor *random_indices(tg_dims shape, int64_t limit);

/* Of one core, in float32. */
double peak_flops(void);

void bench_training(void);
void bench_exported(void);
void bench_transforms(void);
void bench_science(void);
void bench_solvers(void);
void bench_activations(void);
void bench_products(void);
void bench_families(void);
void bench_cliffs(void);
void bench_scaling(void);

#endif
