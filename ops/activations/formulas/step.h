#include "ops/activations/formula.h"

AT(step) { return (struct point){v_keep_nan(x, v_select(x > 0, v_splat(1), v_splat(p.alpha))), v_splat(0)}; }

ACTIVATION(step, 1, "1 if x > 0, else alpha", SAME_SLOPE_AT_OUTPUT, ALPHA(0), .curvature = flat,
           .kinks = "0 at 0")
