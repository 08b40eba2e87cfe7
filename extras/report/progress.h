/* The progress bar with its clock laid open, so that tests need not wait. */
#ifndef TAPEGRAD_EXTRAS_REPORT_PROGRESS_H
#define TAPEGRAD_EXTRAS_REPORT_PROGRESS_H

#include "runtime/platform/base.h"

struct bar; /* the object behind a tg_progress */

/* tg_progress_step, that many seconds after the bar was made. */
tg_status tgi_progress_step_at(struct bar *bar, double loss, double seconds, const char *who);

#endif
