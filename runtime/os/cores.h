/* How much of the machine the process may use. */
#ifndef TAPEGRAD_RUNTIME_OS_CORES_H
#define TAPEGRAD_RUNTIME_OS_CORES_H

#include "runtime/os/threads.h"

/* By the process's affinity and quota, where the system has those. */
int64_t tgi_usable_cores(void);

#if !defined(_WIN32) && !defined(__wasi__)
/* A new thread starts with the cores of the one that made it, which may be pinned. */
void tgi_give_all_cores(pthread_t thread);
#endif

/* On Linux: the cores' worth of time that the process's control groups allow, rounded up, or INT64_MAX. `root`
 * is the directory that holds proc/ and sys/. */
int64_t tgi_cpu_quota(const char *root);

#endif
