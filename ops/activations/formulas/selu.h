#include "ops/activations/formula.h"

#define SELU_SCALE 1.0507009873554805
#define SELU_DEPTH (SELU_SCALE * 1.6732632423543772)

AT(selu)
{
    struct exponential e = v_exponential(x);
    return (struct point){v_select(x > 0, x * (real)SELU_SCALE, v_expm1_of(e) * (real)SELU_DEPTH),
                          v_select(x > 0, v_splat(SELU_SCALE), v_exp_of(e) * (real)SELU_DEPTH)};
}

CURVATURE(selu) { return except_where(tg_greater(x, tg_scalar(0)), slope); }

SLOPE_FROM_OUTPUT(selu)
{
    return tg_where(tg_greater(y, tg_scalar(0)), tg_scalar(SELU_SCALE), tg_shift(y, SELU_DEPTH));
}

ACTIVATION(selu, 0, "x > 0 ? 1.0507009873554805 * x : 1.7580993408473768 * expm1(x)", EXPONENTIAL,
           .slope = "x > 0 ? 1.0507009873554805 : 1.7580993408473768 * exp(x)", .curvature = selu_curvature,
           .slope_from_output = selu_slope_from_output, .kinks = "1.7580993 at 0")
