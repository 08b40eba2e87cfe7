#include "ops/activations/formula.h"

AT(linear)
{
    return (struct point){v_fma(p.alpha == 0 ? v_clamp(x, -1, 1) : x, v_splat(p.alpha), v_splat(p.beta)),
                          v_splat(p.alpha)};
}

SLOPE_FROM_OUTPUT(linear) { return tg_scale(tg_ones_like(y), parameters[0]); }

ACTIVATION(linear, 2, "alpha * x + beta", SAME_SLOPE_EVERYWHERE, .slope = "alpha", ALPHA(1), BETA(0),
           .curvature = flat, .slope_from_output = linear_slope_from_output)
