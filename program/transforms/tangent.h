/* Forward mode. TG_NO_TENSOR stands for a tangent of zeros. */
#ifndef TAPEGRAD_PROGRAM_TRANSFORMS_TANGENT_H
#define TAPEGRAD_PROGRAM_TRANSFORMS_TANGENT_H

#include "program/trace/step_function.h"
#include "runtime/op/op.h"

/* Calls the function, and sets its outputs and then their tangents, in the current scope. One that follows from
 * no x that moves is NULL. */
tg_status tgi_find_tangents(const struct step_function *function, tg_tensor *const *xs,
                            tg_tensor *const *tangents, tg_tensor **outputs);

/* The rule of a loop, as struct op has it. */
tg_status tgi_loop_tangent(const struct call *call, tg_tensor **in, tg_tensor **out);

#endif
