#include "ops/activations/formula.h"

AT(scaled_tanh)
{
    struct point inner = tanh_point(v_scale(x, p.beta));
    return (struct point){inner.value * (real)p.alpha, inner.slope * (real)(p.alpha * p.beta)};
}

CURVATURE(scaled_tanh) { return tg_mul(slope, tg_scaled_tanh(x, -2 * use->parameters[1], use->parameters[1])); }

SLOPE_FROM_OUTPUT(scaled_tanh)
{
    double alpha = parameters[0], beta = parameters[1];
    return alpha == 0 ? tg_zeros_like(y) : tg_mul(tg_linear(y, -beta / alpha, beta), tg_shift(y, alpha));
}

ACTIVATION(scaled_tanh, 2, "alpha * tanh(beta * x)", EXPONENTIAL,
           .slope = "alpha * beta * " TANH_SLOPE("beta * x"), ALPHA(1), BETA(1),
           .curvature = scaled_tanh_curvature, .slope_from_output = scaled_tanh_slope_from_output)
