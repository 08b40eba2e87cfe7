#include "train/progress.h"

#include <math.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "runtime/error.h"
#include "runtime/memory.h"
#include "runtime/text.h"
#include "train/label.h"

enum { RECENT_LOSSES = 100, LABEL_CHARACTERS = 60, WIDEST_BAR = 20, NARROWEST_BAR = 5, LINE_BYTES = 512 };

#define SECONDS_BETWEEN_REDRAWS 0.1
#define SECONDS_BETWEEN_LINES 10.0

struct tg_progress {
    FILE *stream;
    bool is_terminal, is_line_open;
    int64_t steps, done;
    double start;    /* on the monotonic clock */
    double shown_at; /* in seconds since then */
    double losses[RECENT_LOSSES];
    char label[LABEL_CHARACTERS * UTF8_BYTES + 1];
};

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static bool can_redraw(FILE *stream)
{
    const char *terminal = getenv("TERM");
    return isatty(fileno(stream)) && !(terminal && same_text(terminal, "dumb"));
}

tg_progress *tg_progress_new(FILE *stream, const char *label, int64_t steps)
{
    if (!is_given(stream, __func__, "stream") || !is_given(label, __func__, "label")) return NULL;
    if (steps < 1)
        return tgi_fail_null(TG_ERROR_ARGUMENT, "%s: 'steps' must be at least 1, but got %lld", __func__,
                             (long long)steps);
    tg_progress *progress = tgi_alloc(1, sizeof *progress, __func__);
    if (!progress) return NULL;
    *progress = (tg_progress){stream, can_redraw(stream), .steps = steps, .start = now()};
    tgi_copy_printable(progress->label, label, LABEL_CHARACTERS);
    return progress;
}

void tg_progress_free(tg_progress *progress)
{
    if (progress && progress->is_line_open) {
        fputc('\n', progress->stream);
        fflush(progress->stream);
    }
    tgi_free(progress);
}

static void append_duration(char *line, double seconds)
{
    long whole = lround(fmin(seconds, INT32_MAX));
    if (whole >= 3600)
        tgi_append(line, LINE_BYTES, "%ld:%02ld:%02ld", whole / 3600, whole / 60 % 60, whole % 60);
    else
        tgi_append(line, LINE_BYTES, "%ld:%02ld", whole / 60, whole % 60);
}

static void append_figures(char *line, const tg_progress *progress)
{
    int64_t recent = min64(progress->done, RECENT_LOSSES), left = progress->steps - progress->done;
    double loss = 0, rate = (double)progress->done / fmax(progress->shown_at, 1e-9);
    for (int64_t i = 0; i < recent; i++) loss += progress->losses[i] / (double)recent;
    tgi_append(line, LINE_BYTES, "%lld/%lld  loss %#.4g  %.*f steps/s  ", (long long)progress->done,
               (long long)progress->steps, loss, rate < 10 ? 2 : 0, rate);
    append_duration(line, left ? (double)left / rate : progress->shown_at);
    tgi_append(line, LINE_BYTES, left ? " left" : " taken");
}

static int columns_of(FILE *terminal)
{
    struct winsize size = {0};
    return ioctl(fileno(terminal), TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

/* A line that wrapped could not be redrawn, so the bar shrinks to fit, and then the line is cut. */
static void redraw(const tg_progress *progress, const char *figures)
{
    int room = columns_of(progress->stream) - 1;
    int width =
        (int)min64(room - (int)(strlen(progress->label) + strlen(" [] ") + strlen(figures)), WIDEST_BAR);
    char line[LINE_BYTES] = "";
    tgi_append(line, sizeof line, "%s ", progress->label);
    if (width >= NARROWEST_BAR) {
        int filled = (int)((double)progress->done / (double)progress->steps * width);
        tgi_append(line, sizeof line, "[%.*s%-*s] ", filled, "====================", width - filled,
                   filled < width ? ">" : "");
    }
    tgi_append(line, sizeof line, "%s", figures);
    tgi_copy_printable(line, line, room);
    fprintf(progress->stream, "\r%s\033[K%s", line, progress->is_line_open ? "" : "\n");
}

tg_status tgi_progress_step_at(tg_progress *progress, double loss, double seconds, const char *who)
{
    if (progress->done == progress->steps)
        return tg_fail(TG_ERROR_ARGUMENT, "%s: all %lld steps of 'progress' are already done", who,
                       (long long)progress->steps);
    progress->losses[progress->done++ % RECENT_LOSSES] = loss;
    bool is_last = progress->done == progress->steps;
    double interval = progress->is_terminal ? SECONDS_BETWEEN_REDRAWS : SECONDS_BETWEEN_LINES;
    if (!is_last && seconds - progress->shown_at < interval) return TG_OK;

    progress->shown_at = seconds;
    progress->is_line_open = progress->is_terminal && !is_last;
    char figures[LINE_BYTES] = "";
    append_figures(figures, progress);
    if (progress->is_terminal)
        redraw(progress, figures);
    else
        fprintf(progress->stream, "%s  %s\n", progress->label, figures);
    return tgi_finish_stream(progress->stream, who);
}

tg_status tg_progress_step(tg_progress *progress, double loss)
{
    if (!is_made(progress, __func__, "progress")) return tg_error();
    return tgi_progress_step_at(progress, loss, now() - progress->start, __func__);
}
