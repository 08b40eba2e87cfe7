#include "ops/activations/formula.h"

AT(clip)
{
    return (struct point){v_clamp(x, p.alpha, p.beta),
                          v_slope_where(x, (x >= (real)p.alpha) & (x <= (real)p.beta), 1)};
}

/* The bounds are cast to integers. */
OF_INTEGER(clip) { return min64(max64(x, saturated_int64(parameters[0])), saturated_int64(parameters[1])); }

ACTIVATION(clip, 2, "minimum(maximum(x, min), max)", TAKES_INTEGERS, .slope = "x >= min && x <= max ? 1 : 0",
           PARAMETER(0, "min", -1, true), PARAMETER(1, "max", 1, true), .curvature = flat,
           .of_integer = clip_of_integer, .kinks = "1 at both")
