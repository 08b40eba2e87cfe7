/* It needs only the public API, so libtapegrad-onnx compiles its own copy, and one of sink.c. */
#ifndef TAPEGRAD_EXTRAS_FILES_STREAMS_SYSTEM_ERROR_H
#define TAPEGRAD_EXTRAS_FILES_STREAMS_SYSTEM_ERROR_H

#include "runtime/platform/base.h"

/* Fails for the errno of a system call: "who: cannot verb path: cause". */
COLD tg_status tgi_fail_system(const char *who, const char *verb, const char *path);

#endif
