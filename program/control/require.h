/* Failing for a reason that only a run can know, from inside a plan too. */
#ifndef TAPEGRAD_PROGRAM_CONTROL_REQUIRE_H
#define TAPEGRAD_PROGRAM_CONTROL_REQUIRE_H

#include "runtime/op/op.h"

/* Sets the error, with a message that is made of the numbers, and returns it. */
typedef tg_status explanation(const char *who, const double *numbers);

/* A step that fails unless a bool scalar holds. The numbers are up to MOST_INPUTS scalars of any real dtype. */
tg_status tgi_require(tg_tensor *holds, explanation *explain, tg_tensor *const *numbers, int count);

#endif
