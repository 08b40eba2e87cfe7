#include "ops/activations/formula.h"

AT(hard_shrink)
{
    vmask is_inside = v_abs(x) <= (real)p.alpha;
    return (struct point){v_unless(is_inside, x), v_slope_where(x, ~is_inside, 1)};
}

ACTIVATION(hard_shrink, 1, "abs(x) <= alpha ? 0 : x", ALGEBRAIC, .slope = "abs(x) > alpha ? 1 : 0", ALPHA(0.5),
           .curvature = flat, .kinks = "0 at both")
