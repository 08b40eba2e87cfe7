#include "ops/activations/formula.h"

AT(softsign)
{
    vreal finite = v_clamp(x, -1e30, 1e30), share = 1 / (1 + v_abs(x));
    return (struct point){finite / (1 + v_abs(finite)), share * share};
}

CURVATURE(softsign) { return tg_div(tg_mul(slope, tg_sign(x)), tg_linear(tg_abs(x), -0.5, -0.5)); }

SLOPE_FROM_OUTPUT(softsign) { return tg_square(tg_linear(tg_abs(y), -1, 1)); }

ACTIVATION(softsign, 0, "is_inf(x) ? sign(x) : x / (1 + abs(x))", ALGEBRAIC,
           .slope = "square(1 / (1 + abs(x)))", .curvature = softsign_curvature,
           .slope_from_output = softsign_slope_from_output)
