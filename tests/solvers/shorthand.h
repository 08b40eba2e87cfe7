#ifndef TAPEGRAD_TESTS_SOLVERS_SHORTHAND_H
#define TAPEGRAD_TESTS_SOLVERS_SHORTHAND_H

#include <math.h>

#include "tests/helpers/support.h"

#define UNUSED __attribute__((unused))

#define DOUBLES(...) LIST_OF(TG_FLOAT64, __VA_ARGS__)
#define STACK(...) tg_stack((tg_tensor *[]){__VA_ARGS__}, COUNT(((tg_tensor *[]){__VA_ARGS__})), 0)

static inline tg_tensor *number(double value) { return tg_fill(TG_FLOAT64, TG_NO_DIMS, value); }

#endif
