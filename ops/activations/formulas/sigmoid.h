#include "ops/activations/formula.h"

AT(sigmoid)
{
    struct logistic s = v_logistic(x);
    return (struct point){s.value, s.slope};
}

/* 1 - 2 s(x) = -tanh(x / 2) */
CURVATURE(sigmoid) { return tg_mul(slope, tg_scaled_tanh(x, -1, 0.5)); }

SLOPE_FROM_OUTPUT(sigmoid) { return tg_mul(y, tg_linear(y, -1, 1)); }

ACTIVATION(sigmoid, 0, "1 / (1 + exp(-x))", EXPONENTIAL, .slope = "sigmoid(x) * sigmoid(-x)",
           .curvature = sigmoid_curvature, .slope_from_output = sigmoid_slope_from_output)
