/* bench [--inputs FILE.npz] [PREFIX...]
 *
 * Times the cases whose names start so, or all, and prints a line for each row. TAPEGRAD_THREADS sets the
 * threads. With --inputs it takes turns with compare.py: it saves each row's tensors there, and after each line
 * it reads a character, which is 'a' for the same row again. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "bench/bench.h"

#define BATCH_SECONDS 0.002
#define TURN_SECONDS 0.02

static char **prefixes;
static const char *inputs_path;
static tg_generator *generator;

bool is_wanted(const char *name)
{
    for (char **prefix = prefixes; *prefix; prefix++)
        if (strncmp(name, *prefix, strlen(*prefix)) == 0) return true;
    return !*prefixes;
}

tg_tensor *add_tensor(struct tensors *tensors, const char *role, tg_tensor *x)
{
    if (tensors->count == MOST_TENSORS) abort();
    tensors->roles[tensors->count] = role;
    return tensors->at[tensors->count++] = x;
}

tg_tensor *random_tensor(tg_dtype dtype, tg_dims shape, double low, double high)
{
    tg_tensor *x = tg_random_uniform(generator, TG_FLOAT64, shape, low, high);
    if (dtype == TG_COMPLEX64 || dtype == TG_COMPLEX128)
        x = tg_complex(x, tg_random_uniform(generator, TG_FLOAT64, shape, low, high));
    return tg_cast(x, dtype);
}

tg_tensor *random_indices(tg_dims shape, int64_t limit)
{
    return tg_random_integers(generator, TG_INT64, shape, 0, limit);
}

/* ---- Timing ---- */

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

double seconds_per_call(const struct row *row)
{
    tg_tensor *const *inputs = row->tensors ? row->tensors->at : NULL, *outputs[MOST_OUTPUTS];
    double best = HUGE_VAL, end = now() + TURN_SECONDS;
    for (long count = 1; now() < end;) {
        double start = now();
        for (long i = 0; i < count; i++) {
            tg_scope_begin();
            row->step(inputs, outputs, row->context);
            tg_scope_end();
        }
        double seconds = now() - start;
        best = fmin(best, seconds / (double)count);
        if (seconds < BATCH_SECONDS) count *= 2;
    }
    return best;
}

static double seconds_on_one_thread(const struct row *row)
{
    int threads = tg_threads();
    tg_set_threads(1);
    double seconds = seconds_per_call(row);
    tg_set_threads(threads);
    return seconds;
}

/* ---- Reporting ---- */

static void save_tensors(const struct tensors *tensors)
{
    char texts[MOST_TENSORS][NAME_SIZE];
    const char *names[MOST_TENSORS];
    for (int i = 0; i < tensors->count; i++) {
        snprintf(texts[i], NAME_SIZE, "%s.%d", tensors->roles[i], i);
        names[i] = texts[i];
    }
    tg_save_named(inputs_path, names, tensors->at, tensors->count);
}

/* The Euclidean norm, which depends on no layout. */
static double size_of_output(const struct row *row)
{
    tg_tensor *outputs[MOST_OUTPUTS];
    tg_scope_begin();
    row->step(row->tensors->at, outputs, row->context);
    double size = sqrt(tg_item(tg_sum(tg_square(tg_cast(tg_abs(*outputs), TG_FLOAT64)), TG_ALL_AXES)));
    tg_scope_end();
    return size;
}

static void print_as_json(const tg_attr *attrs, int count)
{
    putchar('{');
    for (const tg_attr *attr = attrs; attr - attrs < count; attr++) {
        printf("%s\"%s\": ", attr == attrs ? "" : ", ", attr->name);
        if (attr->kind == TG_ATTR_NUMBER) printf("%g", attr->as.number);
        if (attr->kind == TG_ATTR_TEXT) printf("\"%s\"", attr->as.text);
        if (attr->kind != TG_ATTR_DIMS) continue;
        for (int i = 0; i < attr->as.dims.count; i++)
            printf("%c%lld", i == 0 ? '[' : ',', (long long)attr->as.dims.at[i]);
        putchar(']');
    }
    putchar('}');
}

void measure(const struct row *row)
{
    if (inputs_path && row->twin) save_tensors(row->tensors);
    double size = size_of_output(row);
    do {
        tg_reset_peak_bytes();
        double seconds = seconds_per_call(row), alone = tg_threads() > 1 ? seconds_on_one_thread(row) : seconds;
        printf("%s\t%s\t%.4g\t%.4g\t", row->name, row->variant ? row->variant : "", seconds * 1e6, alone * 1e6);
        if (row->print_note) row->print_note(row, seconds);
        printf("\t%.7g\t%s\t", size, row->twin ? row->twin : "");
        print_as_json(row->attrs, row->attr_count);
        putchar('\n');
        fflush(stdout);
    } while (inputs_path && getchar() == 'a');
}

static tg_status run_program(tg_tensor *const *inputs, tg_tensor **outputs, void *program)
{
    return tg_run(program, inputs, outputs);
}

void measure_with_compiled(struct row row, int input_count, int output_count)
{
    measure(&row);
    tg_program *program = tg_compile(row.step, row.context, input_count, output_count);
    row.variant = "compiled";
    row.step = run_program;
    row.context = program;
    measure(&row);
    tg_program_free(program);
}

int main(int argc, char **argv)
{
    if (argc > 2 && strcmp(argv[1], "--inputs") == 0) inputs_path = argv[2];
    prefixes = argv + (inputs_path ? 3 : 1);
    tg_set_error_handler(tg_abort_on_error, NULL);
    generator = tg_generator_new(1);
    printf("Tapegrad %s (%s, %s)\n", tg_version(), tg_target(), tg_allocator());
    bench_training();
    bench_transforms();
    bench_science();
    bench_solvers();
    bench_exported();
    bench_activations();
    bench_products();
    bench_families();
    bench_cliffs();
    bench_scaling();
    tg_generator_free(generator);
    return 0;
}
