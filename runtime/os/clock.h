#ifndef TAPEGRAD_RUNTIME_OS_CLOCK_H
#define TAPEGRAD_RUNTIME_OS_CLOCK_H

/* On a clock that never goes back. */
double tgi_seconds(void);

#endif
