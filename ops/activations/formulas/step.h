#include "ops/activations/formula.h"

AT(step) { return (struct point){v_keep_nan(x, v_select(x > 0, v_splat(1), v_splat(p.alpha))), v_splat(0)}; }

ACTIVATION(step, 1, "x > 0 ? 1 : x <= 0 ? alpha : x", SAME_SLOPE_AT_OUTPUT, .slope = "0", ALPHA(0),
           .curvature = flat, .kinks = "0 at 0")
