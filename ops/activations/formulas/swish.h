#include "ops/activations/formula.h"

AT(swish) { return gated_point(x, x, v_clamp(x, -FAR_OUT, FAR_OUT)); }

/* s'(x) (2 - x tanh(x / 2)) */
CURVATURE(swish) { return tgi_chain_mul(sigmoid_slope(x), tg_shift(tg_mul(x, tg_scaled_tanh(x, -1, 0.5)), 2)); }

ACTIVATION(swish, 0, "maximum(x, -1000) * sigmoid(x)", EXPONENTIAL,
           .slope = "sigmoid(x) * (1 + " NEAR_X " * sigmoid(-x))", .curvature = swish_curvature)
