#ifndef TAPEGRAD_RUNTIME_TENSORS_TRACED_H
#define TAPEGRAD_RUNTIME_TENSORS_TRACED_H

#include "runtime/platform/base.h"

/* Whether this thread's ops are being traced, so that their results have no elements to read. */
COMPANION_API bool tgi_is_traced(void);

#endif
