#include "ops/activations/formula.h"

AT(hard_swish)
{
    vreal ramp = v_select(x >= 3, v_splat(1), (x + (real)1.5) * (real)(1.0 / 3));
    return (struct point){v_select(x >= 3, x, v_unless(x <= -3, x * (x + 3) * (real)(1.0 / 6))),
                          v_unless(x <= -3, ramp)};
}

CURVATURE(hard_swish)
{
    return only_where(tg_less(tg_abs(x), tg_scalar(3)), tg_scale(tg_ones_like(x), 1.0 / 3));
}

ACTIVATION(hard_swish, 0, "maximum(x, -3) * (relu6(x + 3) / 6)", ALGEBRAIC,
           .slope = "x <= -3 ? 0 : x >= 3 ? 1 : x / 3 + 0.5", .curvature = hard_swish_curvature,
           .kinks = "0 at -3, 1 at 3")
