/* How much of the machine the process may use. */
#ifndef TAPEGRAD_RUNTIME_PLATFORM_CORES_H
#define TAPEGRAD_RUNTIME_PLATFORM_CORES_H

#include <sched.h>

#include "runtime/platform/base.h"

/* The cores that any of the process's threads may run on: Linux keeps no such set for a process. Empty if the
 * machine has more cores than a set holds. */
cpu_set_t tgi_process_cores(void);

/* The cores' worth of time that the process's control groups allow, rounded up, or INT64_MAX. `root` is the
 * directory that holds proc/ and sys/. */
int64_t tgi_cpu_quota(const char *root);

#endif
