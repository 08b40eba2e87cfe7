/* Where y rests, or a parameter of 0 hides a term, y's error says nothing of a derivative's. So when one may be
 * asked for, steps must also follow a probe: y's derivative along one arbitrary change of y0 and the
 * parameters. */
#ifndef TAPEGRAD_SOLVERS_ODE_PROBE_H
#define TAPEGRAD_SOLVERS_ODE_PROBE_H

#include "solvers/ode_methods.h"

struct ode_probe {
    const struct closure *f;
    const struct ode_method *method;
    tg_tensor **xs, **tangents; /* of y, and of what f takes */
    int count;
};

/* Gives the probe at y0, whose elements have about those sizes. */
tg_tensor *tgi_begin_probe(struct ode_probe *probe, tg_tensor *sizes);
void tgi_end_probe(const struct ode_probe *probe);

/* What a step does to it: only the change and the error are set. */
struct ode_step tgi_step_probe(const struct ode_probe *probe, struct ode_point from, tg_tensor *h,
                               tg_tensor *along);

#endif
