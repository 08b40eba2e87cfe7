#include "ops/activations/formula.h"

AT(tanh) { return tanh_point(x); }

CURVATURE(tanh) { return tg_mul(slope, tg_scale(tg_tanh(x), -2)); }

SLOPE_FROM_OUTPUT(tanh) { return tg_mul(tg_linear(y, -1, 1), tg_shift(y, 1)); }

ACTIVATION(tanh, 0, "sinh(x) / cosh(x)", EXPONENTIAL, .slope = TANH_SLOPE("x"), .curvature = tanh_curvature,
           .slope_from_output = tanh_slope_from_output)
