#include "ops/activations/formula.h"

AT(abs) { return (struct point){v_abs(x), v_sign(x)}; }

OF_INTEGER(abs) { return x < 0 ? (int64_t)(0 - (uint64_t)x) : x; }

ACTIVATION(abs, 0, "x < 0 ? -x : x", TAKES_INTEGERS | TAKES_COMPLEX, .slope = "sign(x)", .curvature = flat,
           .of_integer = abs_of_integer, .of_complex = tgi_complex_abs, .kinks = "0 at 0")
