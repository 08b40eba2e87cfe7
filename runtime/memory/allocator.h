/* Where memory comes from: jemalloc, the system or the host. */
#ifndef TAPEGRAD_RUNTIME_MEMORY_ALLOCATOR_H
#define TAPEGRAD_RUNTIME_MEMORY_ALLOCATOR_H

#include "runtime/platform/base.h"

const tg_allocator_definition *tgi_allocator(void);

#endif
