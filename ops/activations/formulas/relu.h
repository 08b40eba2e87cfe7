#include "ops/activations/formula.h"

AT(relu) { return (struct point){v_at_least(x, 0), v_slope_where(x, x > 0, 1)}; }

OF_INTEGER(relu) { return max64(x, 0); }

SLOPE_FROM_OUTPUT(relu) { return tg_step(y, 0); }

ACTIVATION(relu, 0, "maximum(x, 0)", TAKES_INTEGERS | SAME_SLOPE_AT_OUTPUT, .slope = "x > 0 ? 1 : 0",
           .curvature = flat, .slope_from_output = relu_slope_from_output, .of_integer = relu_of_integer,
           .kinks = "0 at 0")
