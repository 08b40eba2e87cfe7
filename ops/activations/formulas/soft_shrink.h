#include "ops/activations/formula.h"

AT(soft_shrink)
{
    vmask is_inside = v_abs(x) <= (real)p.alpha;
    return (struct point){v_unless(is_inside, x - v_times_sign(v_splat(p.alpha), x)),
                          v_slope_where(x, ~is_inside, 1)};
}

static inline const char *soft_shrink_objection(const double *parameters)
{
    return parameters[0] < 0 ? "'alpha' must not be negative" : NULL;
}

ACTIVATION(soft_shrink, 1, "x - minimum(maximum(x, -alpha), alpha)", ALGEBRAIC,
           .slope = "abs(x) > alpha ? 1 : 0", ALPHA(0.5), .curvature = flat, .objection = soft_shrink_objection,
           .kinks = "0 at both")
