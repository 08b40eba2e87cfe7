#include "ops/activations/formula.h"

AT(bounded_relu) { return bounded_relu_point(x, p.alpha); }

ACTIVATION(bounded_relu, 1, "min(max(x, 0), alpha)", ALGEBRAIC, ALPHA(6), .curvature = flat,
           .kinks = "0 at 0, 1 at alpha")
