/* Watching a training loop. These write only to the stream that they are given, and fail with TG_ERROR_FILE if
 * that refuses. Text is UTF-8 and is copied; its control characters and invalid bytes show as '?'. One thread
 * at a time may use a bar or a plot. */
#ifndef TAPEGRAD_PROGRESS_H
#define TAPEGRAD_PROGRESS_H

#include <stdio.h>

#include "base.h"

TG_BEGIN_DECLARATIONS

/* ---- A progress bar ----
 *     epoch 1 [=========>          ] 235/469  loss 0.4812  910 steps/s  0:01 left
 *
 * A terminal gets one line, redrawn at most ten times a second. Any other stream gets a plain line at the last
 * step, and one every ten seconds until then. The loss shown is the mean of the latest 100 steps. */
typedef struct tg_progress tg_progress;

/* A bar for that many steps, whose clock starts now. It shows up to 60 characters of label. It belongs to the
 * caller, and stream must outlive it. NULL on failure. */
TG_API tg_progress *tg_progress_new(FILE *stream, const char *label, int64_t steps);

/* Counts a step, even if the stream then refuses. The last one ends the line, and one past the last is an
 * error. */
TG_API tg_status tg_progress_step(tg_progress *progress, double loss);

/* Ends the line if the loop stopped early. Silent on NULL or a second time. */
TG_API void tg_progress_free(tg_progress *progress);

/* ---- Loss curves ---- */
typedef struct tg_plot tg_plot;

/* An empty plot, which belongs to the caller. NULL on failure. */
TG_API tg_plot *tg_plot_new(const char *title);

/* Adds a point to the curve with that label, which is begun if it is new; there can be 8. A curve's steps must
 * rise, from 0 or more. A loss that is not finite leaves a gap, marked with a cross. */
TG_API tg_status tg_plot_add(tg_plot *plot, const char *label, int64_t step, double loss);

/* Writes the curves so far as SVG. Points that share a column of pixels are drawn as their mean. The scale is
 * logarithmic if the losses are positive and span a factor of more than 100. There is room for 70 characters of
 * the title and 20 of a label. */
TG_API tg_status tg_plot_write_svg(FILE *stream, const tg_plot *plot);

/* Silent on NULL or a second time. */
TG_API void tg_plot_free(tg_plot *plot);

TG_END_DECLARATIONS

#endif
