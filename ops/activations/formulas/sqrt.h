#include "ops/activations/formula.h"

AT(sqrt)
{
    vreal root = v_sqrt(x);
    return (struct point){root, v_splat(0.5) / v_abs(root)};
}

CURVATURE(sqrt) { return tg_div(tg_scale(slope, -0.5), x); }

SLOPE_FROM_OUTPUT(sqrt) { return tg_div(tg_scalar(0.5), y); }

ACTIVATION(sqrt, 0, "x^0.5", TAKES_COMPLEX, .slope = "0.5 / sqrt(x)", .curvature = sqrt_curvature,
           .slope_from_output = sqrt_slope_from_output, .of_complex = tgi_complex_sqrt)
