/* One step of each method for ordinary differential equations. */
#ifndef TAPEGRAD_SOLVERS_ODE_METHODS_H
#define TAPEGRAD_SOLVERS_ODE_METHODS_H

#include "solvers/solver.h"

/* All have y's dtype. */
struct ode_point {
    tg_tensor *t, *y, *slope;
};

enum { MOST_BENDS = 3 };

/* At a share s of the step, y has grown by s (change + (1 - s) (bends[0] + s (bends[1] + (1 - s) bends[2]))).
 */
struct ode_step {
    tg_tensor *change, *bends[MOST_BENDS], *end_slope;
    tg_tensor *error;    /* rows of estimates, if the method adapts */
    tg_tensor *is_stiff; /* whether stability held the step short, if the method can tell */
};

struct ode_method {
    struct ode_step (*step)(struct closure *f, struct ode_point from, tg_tensor *h); /* h may be 0 */
    int bend_count;
    int error_order; /* the power of h in the estimate; 0 if there is none */
    bool tells_stiffness;
};

/* By tg_ode_method. */
extern const struct ode_method tgi_ode_methods[TG_ODE_RUNGE_KUTTA + 1];

static inline tg_tensor *slope_at(struct closure *f, tg_tensor *t, tg_tensor *y)
{
    return tgi_apply((tg_tensor *[]){t, y}, f);
}

#endif
