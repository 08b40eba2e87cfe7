/* Measures every activation on all 2^32 float32 inputs, and prints the table that docs/accuracy.tsv keeps.
 *
 *     sweep [--stride N] [NAME...]
 */
#include <stdlib.h>
#include <unistd.h>

#include "ops/registry.h"
#include "runtime/platform/pool.h"
#include "tests/accuracy/measure.h"

enum { PARTS = 256 };
#define PART_PATTERNS ((UINT64_C(1) << 32) / PARTS)

struct sweep {
    const struct activation *activation;
    uint64_t stride;
    struct errors parts[PARTS];
    _Atomic int done;
};

static void sweep_parts(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    struct sweep *sweep = context;
    for (int64_t part = begin; part < end; part++) {
        uint64_t first = (uint64_t)part * PART_PATTERNS;
        sweep->parts[part] =
            sweep->stride == 1
                ? measure_every_float32(sweep->activation, first, first + PART_PATTERNS)
                : measure(sweep->activation, TG_FLOAT32, first, first + PART_PATTERNS, sweep->stride);
        int done = ++sweep->done;
        if (isatty(STDERR_FILENO))
            fprintf(stderr, "%s %d%%\033[K\r", sweep->activation->op.name, 100 * done / PARTS);
    }
}

static bool holds_bounds(const struct activation *activation, uint64_t stride)
{
    struct sweep sweep = {activation, stride};
    tgi_run_on_workers(sweep_parts, &sweep, PARTS, 1, tg_threads());
    struct errors worst = {{0}, {0}};
    for (int part = 0; part < PARTS; part++) keep_worst(&worst, sweep.parts[part]);

    if (isatty(STDERR_FILENO)) fputs("\033[K", stderr);
    printf("%s\t%s\t%.2f\t%.9g\t%.2f\t%.9g\n", activation->op.name, tg_target(), worst.value.error,
           worst.value.at, worst.slope.error, worst.slope.at);
    fflush(stdout);
    return is_within(worst, bounds_for(TG_FLOAT32));
}

static bool is_asked_for(const char *name, char **names)
{
    for (char **asked = names; *asked; asked++)
        if (same_text(*asked, name)) return true;
    return !*names;
}

int main(int argc, char **argv)
{
    bool has_stride = argc > 2 && same_text(argv[1], "--stride");
    long stride = has_stride ? strtol(argv[2], NULL, 10) : 1;
    char **names = argv + (has_stride ? 3 : 1);
    bool is_valid = stride > 0;
    for (char **name = names; *name; name++) is_valid &= tg_is_activation(*name);
    if (!is_valid) {
        fprintf(stderr, "usage: %s [--stride N] [ACTIVATION...]\n", argv[0]);
        return 2;
    }

    int passed = 0, failed = 0;
    puts("activation\ttarget\tvalue_ulp\tat\tslope_ulp\tat");
    for (const struct op *const *op = tgi_activation_ops; *op; op++) {
        if (!is_asked_for((*op)->name, names)) continue;
        if (holds_bounds(activation_of(*op), (uint64_t)stride))
            passed++;
        else
            failed++;
    }
    fprintf(stderr, "%d passed, %d failed\n", passed, failed);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
