#include "ops/activations/formula.h"

AT(square) { return (struct point){x * x, x + x}; }

OF_INTEGER(square) { return (int64_t)((uint64_t)x * (uint64_t)x); }

CURVATURE(square) { return tg_scalar(2); }

ACTIVATION(square, 0, "x * x", TAKES_INTEGERS | TAKES_COMPLEX, .slope = "2 * x", .curvature = square_curvature,
           .of_integer = square_of_integer, .of_complex = tgi_complex_square)
