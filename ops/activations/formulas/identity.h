#include "ops/activations/formula.h"

AT(identity) { return (struct point){x, v_splat(1)}; }

OF_INTEGER(identity) { return x; }

SLOPE_FROM_OUTPUT(identity) { return tg_ones_like(y); }

ACTIVATION(identity, 0, "x", TAKES_INTEGERS | SAME_SLOPE_AT_OUTPUT, .slope = "1", .curvature = flat,
           .slope_from_output = identity_slope_from_output, .of_integer = identity_of_integer)
