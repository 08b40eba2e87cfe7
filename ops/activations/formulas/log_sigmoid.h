#include "ops/activations/formula.h"

AT(log_sigmoid)
{
    struct point mirrored = softplus_point(-x);
    return (struct point){-mirrored.value, mirrored.slope};
}

CURVATURE(log_sigmoid) { return tg_neg(tg_mul(slope, tg_sigmoid(x))); }

SLOPE_FROM_OUTPUT(log_sigmoid) { return tg_neg(tg_expm1(y)); }

ACTIVATION(log_sigmoid, 0, "-softplus(-x)", EXPONENTIAL, .slope = "sigmoid(-x)",
           .curvature = log_sigmoid_curvature, .slope_from_output = log_sigmoid_slope_from_output)
