/* What a companion library needs to know of tracing. */
#ifndef TAPEGRAD_PROGRAM_TRACE_TRACED_H
#define TAPEGRAD_PROGRAM_TRACE_TRACED_H

#include "runtime/platform/base.h"

/* Whether this thread's ops are being traced, so that their results have no elements to read. */
COMPANION_API bool tgi_is_traced(void);

/* While they are, calls f as one op would be, so that a run which finds the same call again skips it. What f
 * does must follow from its operands and the object, a handle, and it may reach no other tensor from outside.
 */
COMPANION_API tg_status tgi_trace_as_one(tg_step_function *f, void *object, tg_tensor *const *operands,
                                         int count, tg_tensor **outputs, int output_count);

#endif
