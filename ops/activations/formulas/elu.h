#include "ops/activations/formula.h"

AT(elu)
{
    struct exponential e = v_exponential(x);
    return (struct point){v_select(x >= 0, x, v_expm1_of(e) * (real)p.alpha),
                          v_select(x >= 0, v_splat(1), v_exp_of(e) * (real)p.alpha)};
}

CURVATURE(elu) { return below_zero(x, slope); }

SLOPE_FROM_OUTPUT(elu)
{
    if (parameters[0] <= 0) return TG_NO_TENSOR;
    return tg_where(tg_greater_equal(y, tg_scalar(0)), tg_scalar(1), tg_shift(y, parameters[0]));
}

ACTIVATION(elu, 0, "x > 0 ? x : alpha * expm1(x)", EXPONENTIAL, .slope = "x >= 0 ? 1 : alpha * exp(x)",
           ALPHA(1), .curvature = elu_curvature, .slope_from_output = elu_slope_from_output, .kinks = "1 at 0")
