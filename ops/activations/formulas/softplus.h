#include "ops/activations/formula.h"

AT(softplus) { return softplus_point(x); }

CURVATURE(softplus) { return tg_mul(slope, tg_sigmoid(tg_neg(x))); }

SLOPE_FROM_OUTPUT(softplus) { return tg_neg(tg_expm1(tg_neg(y))); }

ACTIVATION(softplus, 0, "log1p(exp(x))", EXPONENTIAL, .slope = "sigmoid(x)", .curvature = softplus_curvature,
           .slope_from_output = softplus_slope_from_output)
