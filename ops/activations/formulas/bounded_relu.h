#include "ops/activations/formula.h"

AT(bounded_relu) { return bounded_relu_point(x, p.alpha); }

ACTIVATION(bounded_relu, 1, "minimum(maximum(x, 0), alpha)", ALGEBRAIC, .slope = "x > 0 && x <= alpha ? 1 : 0",
           ALPHA(6), .curvature = flat, .kinks = "0 at 0, 1 at alpha")
