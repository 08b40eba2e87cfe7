#include "ops/activations/formula.h"

AT(leaky_relu)
{
    return (struct point){v_select(x > 0, x, v_scale(x, p.alpha)),
                          v_keep_nan(x, v_select(x > 0, v_splat(1), v_splat(p.alpha)))};
}

SLOPE_FROM_OUTPUT(leaky_relu) { return parameters[0] < 0 ? TG_NO_TENSOR : tg_step(y, parameters[0]); }

ACTIVATION(leaky_relu, 1, "x > 0 ? x : alpha * x", ALGEBRAIC, .slope = "x > 0 ? 1 : alpha", ALPHA(0.2),
           .curvature = flat, .slope_from_output = leaky_relu_slope_from_output, .kinks = "alpha at 0")
