#include "solvers/ode_probe.h"

/* Sines that are the golden angle apart follow no pattern in which a problem's terms would cancel. */
static tg_tensor *scattered(tg_tensor *sizes, int phase)
{
    tg_tensor *angles = tg_linear(tg_range(TG_FLOAT64, 0, (double)tg_size(sizes), 1), 2.39996, 1 + phase);
    return tg_mul(sizes, tg_cast(tg_reshape(tg_sin(angles), tg_shape(sizes)), tg_dtype_of(sizes)));
}

tg_tensor *tgi_begin_probe(struct ode_probe *probe, tg_tensor *sizes)
{
    const struct closure *f = probe->f;
    probe->count = 1 + f->routine->trace.input_count - f->argument_count;
    if (!sizes || !(probe->xs = tgi_alloc((size_t)probe->count, 2 * sizeof(void *), f->who))) return NULL;
    probe->tangents = probe->xs + probe->count;
    for (int i = 1; i < probe->count; i++) {
        tg_tensor *x = probe->xs[i] = f->taken[i - 1];
        probe->tangents[i] = TG_NO_TENSOR;
        if (!dtype_in(tg_dtype_of(x), FLOAT_DTYPES)) continue;
        tg_tensor *size = TG_MATH(is_finite(x) && x != 0 ? abs(x) : 1, x);
        if (!size || !(probe->tangents[i] = scattered(size, i))) return NULL;
    }
    return scattered(sizes, 0);
}

void tgi_end_probe(const struct ode_probe *probe) { tgi_free(probe->xs); }

struct trial {
    const struct ode_probe *probe;
    tg_tensor *t, *h;
};

static tg_tensor *change_and_errors(tg_tensor *const *xs, void *context)
{
    const struct trial *self = context;
    struct closure f = *self->probe->f;
    f.taken = xs + 1;
    struct ode_step step =
        self->probe->method->step(&f, (struct ode_point){self->t, *xs, slope_at(&f, self->t, *xs)}, self->h);
    return tg_concat((tg_tensor *[]){tg_expand_dims(step.change, 0), step.error}, 2, 0);
}

struct ode_step tgi_step_probe(const struct ode_probe *probe, struct ode_point from, tg_tensor *h,
                               tg_tensor *along)
{
    if (!h || !from.t) return (struct ode_step){0};
    *probe->xs = from.y, *probe->tangents = along;
    tg_tensor *rows = tg_value_and_tangent(change_and_errors, &(struct trial){probe, from.t, h}, probe->xs,
                                           probe->count, probe->tangents, NULL);
    return (struct ode_step){tg_at(rows, 0), .error = tg_slice(rows, TG_DIMS(1, 0), TG_DIMS(-1, -1))};
}
