#include "ops/activations/formula.h"

AT(hard_shrink)
{
    vmask is_inside = v_abs(x) <= (real)p.alpha;
    return (struct point){v_unless(is_inside, x), v_slope_where(x, ~is_inside, 1)};
}

ACTIVATION(hard_shrink, 1, "x if |x| > alpha, else 0", ALGEBRAIC, ALPHA(0.5), .curvature = flat,
           .kinks = "0 at both")
