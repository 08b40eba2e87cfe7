/* What a companion library needs of tracing. */
#ifndef TAPEGRAD_PROGRAM_TRACE_TRACED_H
#define TAPEGRAD_PROGRAM_TRACE_TRACED_H

#include "runtime/platform/base.h"

/* While it is traced, the results of its ops have no elements to read. */
typedef tg_status pure_function(void *object, bool is_traced, tg_tensor *const *operands, tg_tensor **outputs);

/* To a tracer the call is like one op, so a run that finds it again skips it. What f does must follow from its
 * operands, the object, which is a handle, and the version. It may reach no other tensor from outside. */
COMPANION_API tg_status tgi_call_as_one(pure_function *f, void *object, int version, tg_tensor *const *operands,
                                        int count, tg_tensor **outputs, int output_count);

/* What a tracer sees. */
extern const struct op tgi_whole_call_op;

#endif
