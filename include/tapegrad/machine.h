/* What the library runs on. */
#ifndef TAPEGRAD_MACHINE_H
#define TAPEGRAD_MACHINE_H

#include "base.h"

TG_BEGIN_DECLARATIONS

/* The library's version, as "major.minor.patch". */
TG_API const char *tg_version(void);

/* The instruction set in use: "portable", "avx2", "avx512" or "neon". The default is the best that the CPU
 * has. TAPEGRAD_TARGET asks for another. */
TG_API const char *tg_target(void);

/* Changes it for the process, between ops. Fails if this CPU lacks the target. */
TG_API tg_status tg_set_target(const char *target);

/* The targets that this CPU has, from "portable" upwards; NULL past the last. */
TG_API const char *tg_target_name(int index);

/* How many threads a large op may use. */
TG_API int tg_threads(void);

/* Sets that number for the process; at most 256. 0 means the cores that any thread of this
 * process may use, but no more than its container's CPU quota, rounded up. That is the default unless
 * TAPEGRAD_THREADS gives another. */
TG_API tg_status tg_set_threads(int count);

TG_END_DECLARATIONS

#endif
