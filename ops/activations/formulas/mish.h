#include "ops/activations/formula.h"

/* With e^x = a / b, where neither is above 1, tanh(softplus x) = n / d for n = a (a + 2 b) and d = n + 2 b b.
 */
AT(mish)
{
    vreal e = v_exp(v_minus_abs(x)), a = v_select(x < 0, e, v_splat(1)), b = v_select(x < 0, v_splat(1), e);
    vreal bb = b * b, g = a + (b + b), n = a * g, d = v_fma(a, g, bb + bb);
    vreal bend = v_clamp(x, -FAR_OUT, FAR_OUT) * (4 * bb), numerator = v_fma(g, d, v_fma(bend, a, bend * b));
    return (struct point){v_at_least(x, -FAR_OUT) * (n / d), a * numerator / (d * d)};
}

/* With t = tanh(softplus x), t' = (1 - t t) s(x), and the curvature is t' (2 + x (s(-x) - 2 t s(x))). */
CURVATURE(mish)
{
    tg_tensor *softplus = tg_softplus(x), *s = tg_sigmoid(x);
    tg_tensor *dt = tg_mul(tg_scale(sigmoid_slope(tg_scale(softplus, 2)), 4), s);
    tg_tensor *turn = tg_sub(tg_sigmoid(tg_neg(x)), tg_mul(tg_scaled_tanh(softplus, 2, 1), s));
    return tgi_chain_mul(dt, tg_shift(tg_mul(x, turn), 2));
}

ACTIVATION(mish, 0, "maximum(x, -1000) * tanh(softplus(x))", EXPONENTIAL,
           .slope = "tanh(softplus(x)) + " NEAR_X " * sigmoid(x) * " TANH_SLOPE("softplus(x)"),
           .curvature = mish_curvature)
