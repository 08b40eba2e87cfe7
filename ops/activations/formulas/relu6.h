#include "ops/activations/formula.h"

AT(relu6) { return bounded_relu_point(x, 6); }

OF_INTEGER(relu6) { return min64(max64(x, 0), 6); }

ACTIVATION(relu6, 0, "minimum(maximum(x, 0), 6)", TAKES_INTEGERS, .slope = "x > 0 && x <= 6 ? 1 : 0",
           .curvature = flat, .of_integer = relu6_of_integer, .kinks = "0 at 0, 1 at 6")
