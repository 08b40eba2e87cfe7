#include "tests/host/calls/arguments.h"

static tg_tensor *itself(tg_tensor *z, void *context)
{
    (void)context;
    return z;
}

static tg_tensor *growth(tg_tensor *const *t_and_y, void *context) { return itself(t_and_y[1], context); }

static tg_tensor *pair(void) { return floats(TG_DIMS(2)); }

#define OPTIONS (&(tg_solver_options){positive(1e-3), amount(9)})

void call_solvers(void)
{
    CALL(tg_solve_ode, GIVEN(growth), NULL, pair(), pair(),
         &(tg_ode_options){EITHER(TG_ODE_RUNGE_KUTTA, (tg_ode_method)7, "7"), positive(1e-3), positive(1e-3),
                           positive(1), amount(9)});
    CALL(tg_find_root, GIVEN(itself), NULL, pair(), OPTIONS);
    CALL(tg_least_squares, GIVEN(itself), NULL, pair(), OPTIONS);
    CALL(tg_conjugate_gradient, GIVEN(itself), NULL, pair(), OPTIONS);
}
