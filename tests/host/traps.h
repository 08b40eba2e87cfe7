/* The floating-point exceptions that numerical hosts turn into SIGFPE. Most Arm CPUs cannot, and only raise the
 * flags. */
#ifndef TAPEGRAD_TESTS_HOST_TRAPS_H
#define TAPEGRAD_TESTS_HOST_TRAPS_H

#include <fenv.h>

enum { TRAPPED = FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW };

static inline void begin_trapping(void)
{
    feclearexcept(FE_ALL_EXCEPT);
    feenableexcept(TRAPPED);
}

/* Returns the flags that were raised. */
static inline int end_trapping(void)
{
    fedisableexcept(TRAPPED);
    return fetestexcept(TRAPPED);
}

#endif
