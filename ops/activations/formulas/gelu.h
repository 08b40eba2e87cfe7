#include "ops/activations/formula.h"

/* (1 + tanh(u / 2)) / 2 = s(u), which does not cancel in the left tail. u = x (GELU_LINEAR + GELU_CUBIC x x).
 */
#define GELU_LINEAR (M_2_SQRTPI * M_SQRT2)
#define GELU_CUBIC (GELU_LINEAR * 0.044715)

AT(gelu)
{
    vreal near = v_clamp(x, -FAR_OUT, FAR_OUT);
    return gated_point(x, near * v_fma(near * near, v_splat(GELU_CUBIC), v_splat(GELU_LINEAR)),
                       near * v_fma(near * near, v_splat(3 * GELU_CUBIC), v_splat(GELU_LINEAR)));
}

/* s'(u) (2 u' + x u'' - x u' u' tanh(u / 2)) */
CURVATURE(gelu)
{
    tg_tensor *near = tg_clip(x, -FAR_OUT, FAR_OUT), *square = tg_square(near);
    tg_tensor *u = tg_mul(near, tg_linear(square, GELU_CUBIC, GELU_LINEAR)),
              *du = tg_linear(square, 3 * GELU_CUBIC, GELU_LINEAR);
    tg_tensor *turn = tg_mul(tg_mul(near, tg_square(du)), tg_scaled_tanh(u, 1, 0.5));
    return tg_mul(sigmoid_slope(u), tg_sub(tg_linear(square, 12 * GELU_CUBIC, 2 * GELU_LINEAR), turn));
}

#define GELU_GATE "sqrt(8 / pi) * x * (1 + 0.044715 * x * x)"
#define GELU_GATE_TIMES_SLOPE "sqrt(8 / pi) * " NEAR_X " * (1 + 3 * 0.044715 * square(" NEAR_X "))"

ACTIVATION(gelu, 0, "maximum(x, -1000) * sigmoid(" GELU_GATE ")", EXPONENTIAL,
           .slope = "sigmoid(" GELU_GATE ") * (1 + sigmoid(-" GELU_GATE ") * " GELU_GATE_TIMES_SLOPE ")",
           .curvature = gelu_curvature)
