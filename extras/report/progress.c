#include "extras/report/progress.h"

#include <math.h>

#include "extras/report/label.h"
#include "runtime/memory/memory.h"
#include "runtime/os/clock.h"
#include "runtime/os/terminal.h"
#include "runtime/platform/error.h"
#include "runtime/platform/object.h"
#include "runtime/platform/text.h"
#include "runtime/tensors/watcher.h"

enum { RECENT_LOSSES = 100, LABEL_CHARACTERS = 60, WIDEST_BAR = 20, NARROWEST_BAR = 5, LINE_BYTES = 512 };

#define SECONDS_BETWEEN_REDRAWS 0.1
#define SECONDS_BETWEEN_LINES 10.0

struct bar {
    FILE *stream;
    bool is_terminal, is_line_open;
    int64_t steps, done;
    double start;    /* on the monotonic clock */
    double shown_at; /* in seconds since then */
    double losses[RECENT_LOSSES];
    char label[LABEL_CHARACTERS * UTF8_BYTES + 1];
};

tg_progress *tg_progress_new(FILE *stream, const char *label, int64_t steps)
{
    if (!is_given(stream, __func__, "stream") || !is_given(label, __func__, "label")) return NULL;
    if (steps < 1)
        return tgi_fail_null(TG_ERROR_ARGUMENT, "%s: 'steps' must be at least 1, but got %lld", __func__,
                             (long long)steps);
    struct bar *bar = tgi_alloc(1, sizeof *bar, __func__);
    if (!bar) return NULL;
    *bar = (struct bar){stream, tgi_terminal_columns(stream) > 0, .steps = steps, .start = tgi_seconds()};
    tgi_copy_printable(bar->label, label, LABEL_CHARACTERS);
    tg_progress *progress = tgi_publish_object(bar, PROGRESS_OBJECT, __func__);
    if (!progress) tgi_free(bar);
    return progress;
}

void tg_progress_free(tg_progress *progress)
{
    struct bar *bar = tgi_retire_object(progress, PROGRESS_OBJECT, __func__, "progress");
    if (bar && bar->is_line_open) {
        fputc('\n', bar->stream);
        fflush(bar->stream);
    }
    tgi_free(bar);
}

static void append_duration(char *line, double seconds)
{
    long whole = lround(fmin(seconds, INT32_MAX));
    if (whole >= 3600)
        tgi_append(line, LINE_BYTES, "%ld:%02ld:%02ld", whole / 3600, whole / 60 % 60, whole % 60);
    else
        tgi_append(line, LINE_BYTES, "%ld:%02ld", whole / 60, whole % 60);
}

static void append_figures(char *line, const struct bar *bar)
{
    int64_t recent = min64(bar->done, RECENT_LOSSES), left = bar->steps - bar->done;
    double loss = 0, rate = (double)bar->done / fmax(bar->shown_at, 1e-9);
    for (int64_t i = 0; i < recent; i++) loss += bar->losses[i] / (double)recent;
    tgi_append(line, LINE_BYTES, "%lld/%lld  loss %#.4g  %.*f steps/s  ", (long long)bar->done,
               (long long)bar->steps, loss, rate < 10 ? 2 : 0, rate);
    append_duration(line, left ? (double)left / rate : bar->shown_at);
    tgi_append(line, LINE_BYTES, left ? " left" : " taken");
}

/* A line that wrapped could not be redrawn, so the bar shrinks to fit, and then the line is cut. */
static void redraw(const struct bar *bar, const char *figures)
{
    int room = (int)max64(tgi_terminal_columns(bar->stream) - 1, 0);
    int width = (int)min64(room - (int)(strlen(bar->label) + strlen(" [] ") + strlen(figures)), WIDEST_BAR);
    char line[LINE_BYTES] = "";
    tgi_append(line, sizeof line, "%s ", bar->label);
    if (width >= NARROWEST_BAR) {
        int filled = (int)((double)bar->done / (double)bar->steps * width);
        tgi_append(line, sizeof line, "[%.*s%-*s] ", filled, "====================", width - filled,
                   filled < width ? ">" : "");
    }
    tgi_append(line, sizeof line, "%s", figures);
    tgi_copy_printable(line, line, room);
    fprintf(bar->stream, "\r%s\033[K%s", line, bar->is_line_open ? "" : "\n");
}

tg_status tgi_progress_step_at(struct bar *bar, double loss, double seconds, const char *who)
{
    if (bar->done == bar->steps)
        return tg_fail(TG_ERROR_ARGUMENT, "%s: all %lld steps of 'progress' are already done", who,
                       (long long)bar->steps);
    bar->losses[bar->done++ % RECENT_LOSSES] = loss;
    bool is_last = bar->done == bar->steps;
    double interval = bar->is_terminal ? SECONDS_BETWEEN_REDRAWS : SECONDS_BETWEEN_LINES;
    if (!is_last && seconds - bar->shown_at < interval) return TG_OK;

    bar->shown_at = seconds;
    bar->is_line_open = bar->is_terminal && !is_last;
    char figures[LINE_BYTES] = "";
    append_figures(figures, bar);
    if (bar->is_terminal)
        redraw(bar, figures);
    else
        fprintf(bar->stream, "%s  %s\n", bar->label, figures);
    return tgi_finish_stream(bar->stream, who);
}

tg_status tg_progress_step(tg_progress *progress, double loss)
{
    struct bar *bar =
        check_not_captured(__func__) ? NULL : tgi_object_of(progress, PROGRESS_OBJECT, __func__, "progress");
    if (!bar) return tg_error();
    return tgi_progress_step_at(bar, loss, tgi_seconds() - bar->start, __func__);
}
