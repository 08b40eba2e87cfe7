/* Every registered activation: its value, and its value with its gradient. */
#include <string.h>

#include "bench/bench.h"

struct subject {
    const char *name;
    tg_tensor *x, *dy;
};

static tg_tensor *activate(tg_tensor *x, void *context)
{
    const char *name = ((const struct subject *)context)->name;
    return strcmp(name, "clip") == 0 ? tg_clip(x, -1, 1) : tg_activate(x, name);
}

static void forward(void *context) { activate(((const struct subject *)context)->x, context); }

static void gradient(void *context)
{
    const struct subject *subject = context;
    tg_value_and_grad(activate, context, subject->x, subject->dy, NULL);
}

static void time_both(const char *op, int64_t size)
{
    for (int with_gradient = 0; with_gradient < 2; with_gradient++) {
        char name[96];
        snprintf(name, sizeof name, "%s/%s/%lld", with_gradient ? "grad" : "forward", op, (long long)size);
        if (!is_wanted(name)) continue;
        tg_scope_begin();
        struct subject subject = {op, random_tensor(TG_FLOAT32, TG_DIMS(size), 6),
                                  random_tensor(TG_FLOAT32, TG_DIMS(size), 1)};
        double seconds = seconds_per_call(with_gradient ? gradient : forward, &subject);
        print_row(name, seconds, "%.2f ns an element", seconds * 1e9 / (double)size);
        tg_scope_end();
    }
}

void bench_activations(void)
{
    time_both("elu", 4);
    for (int i = 0; i < tg_op_count(); i++)
        if (tg_is_activation(tg_op_name(i))) time_both(tg_op_name(i), 1 << 16);
    time_both("elu", 1 << 22);
    time_both("gelu", 1 << 22);
}
