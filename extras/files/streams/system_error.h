#ifndef TAPEGRAD_EXTRAS_FILES_STREAMS_SYSTEM_ERROR_H
#define TAPEGRAD_EXTRAS_FILES_STREAMS_SYSTEM_ERROR_H

#include "runtime/platform/base.h"

/* Fails for the errno of a system call: "who: cannot verb path: cause". */
COMPANION_API COLD tg_status tgi_fail_system(const char *who, const char *verb, const char *path);

#endif
