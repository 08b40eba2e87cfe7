#include "ops/activations/formula.h"

AT(thresholded_relu)
{
    return (struct point){v_unless(x <= (real)p.alpha, x), v_slope_where(x, x > (real)p.alpha, 1)};
}

ACTIVATION(thresholded_relu, 1, "x <= alpha ? 0 : x", ALGEBRAIC, .slope = "x > alpha ? 1 : 0", ALPHA(1),
           .curvature = flat, .kinks = "0 at alpha")
