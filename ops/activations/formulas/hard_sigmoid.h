#include "ops/activations/formula.h"

/* The slope goes by where the kinks are, because the rounded value can reach 1 a little early. */
AT(hard_sigmoid)
{
    double at_zero = -p.beta / p.alpha, at_one = (1 - p.beta) / p.alpha;
    vmask is_inside =
        (x >= (real)(p.alpha > 0 ? at_zero : at_one)) & (x <= (real)(p.alpha > 0 ? at_one : at_zero));
    return (struct point){v_clamp(v_scale(x, p.alpha) + (real)p.beta, 0, 1),
                          v_slope_where(x, is_inside, p.alpha)};
}

ACTIVATION(hard_sigmoid, 2, "minimum(maximum(alpha * x + beta, 0), 1)", ALGEBRAIC,
           .slope = "alpha * x + beta >= 0 && alpha * x + beta <= 1 ? alpha : 0", ALPHA(0.2), BETA(0.5),
           .curvature = flat, .kinks = "alpha at both")
