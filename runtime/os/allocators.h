/* The allocators that the process may have. They give blocks aligned to 64 bytes. */
#ifndef TAPEGRAD_RUNTIME_OS_ALLOCATORS_H
#define TAPEGRAD_RUNTIME_OS_ALLOCATORS_H

#include "runtime/platform/base.h"

extern const tg_allocator_definition tgi_system_allocator;

/* NULL unless the program links it. */
const tg_allocator_definition *tgi_jemalloc(void);

#endif
