#include "ops/activations/formula.h"

#define NORMAL_PEAK (M_2_SQRTPI * M_SQRT1_2 / 2)

/* Everything follows from the left tail at -|x|, where nothing cancels: f(x) = x + f(-x) and f'(x) = 1 -
 * f'(-x). */
AT(gelu_erf)
{
    vreal a = v_at_most(v_abs(x), FAR_OUT), bell = v_exp(a * a * (real)-0.5), tail = v_normal_tail(a, bell);
    vreal left_slope = v_fma(a * (real)-NORMAL_PEAK, bell, tail);
    return (struct point){v_fma(-a, tail, v_at_least(x, 0)), v_select(x < 0, left_slope, 1 - left_slope)};
}

CURVATURE(gelu_erf)
{
    tg_tensor *square = tg_square(x);
    return tgi_chain_mul(tg_exp(tg_scale(square, -0.5)), tg_linear(square, -NORMAL_PEAK, 2 * NORMAL_PEAK));
}

#define NORMAL_CDF "((1 + erf(x / sqrt(2))) / 2)"

ACTIVATION(gelu_erf, 0, "maximum(x, -1000) * " NORMAL_CDF, EXPONENTIAL,
           .slope = NORMAL_CDF " + " NEAR_X " * exp(-x * x / 2) / sqrt(2 * pi)",
           .curvature = gelu_erf_curvature)
