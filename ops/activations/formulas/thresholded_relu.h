#include "ops/activations/formula.h"

AT(thresholded_relu)
{
    return (struct point){v_unless(x <= (real)p.alpha, x), v_slope_where(x, x > (real)p.alpha, 1)};
}

ACTIVATION(thresholded_relu, 1, "x if x > alpha, else 0", ALGEBRAIC, ALPHA(1), .curvature = flat,
           .kinks = "0 at alpha")
