/* The bar, on a clock that the tests set. */
#include "extras/report/progress.h"

#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "runtime/platform/object.h"
#include "tests/extras/report/capture.h"

static void step_at(tg_progress *progress, double loss, double seconds)
{
    ASSERT_OK(tgi_progress_step_at(tgi_object_of(progress, PROGRESS_OBJECT, "step", "progress"), loss, seconds,
                                   "step"));
}

START_TEST(a_file_gets_a_line_every_ten_seconds_and_at_the_end)
{
    FILE *stream = begin_capture();
    tg_progress *progress = tg_progress_new(stream, "epoch 1", 500);
    for (int i = 1; i <= 500; i++) step_at(progress, i, i / 20.0);
    tg_progress_free(progress);
    fclose(stream);
    ck_assert_str_eq(captured, "epoch 1  200/500  loss 150.5  20 steps/s  0:15 left\n"
                               "epoch 1  400/500  loss 350.5  20 steps/s  0:05 left\n"
                               "epoch 1  500/500  loss 450.5  20 steps/s  0:25 taken\n");
}
END_TEST

START_TEST(slow_loops_show_hours)
{
    FILE *stream = begin_capture();
    tg_progress *progress = tg_progress_new(stream, "slow", 187);
    step_at(progress, NAN, 20);
    tg_progress_free(progress);
    fclose(stream);
    ck_assert_str_eq(captured, "slow  1/187  loss nan  0.05 steps/s  1:02:00 left\n");
}
END_TEST

static const struct label {
    const char *given, *shown;
} labels[] = {
    {"100% %s", "100% %s"},
    {"a\033[2J\n\t\177", "a?[2J???"},
    {"é € 😀", "é € 😀"},
    {"\xc2\x9b", "??"},             /* a control character */
    {"\xc0\xaf", "??"},             /* overlong */
    {"\xed\xa0\x80", "???"},        /* a surrogate */
    {"\xef\xbf\xbf", "???"},        /* not a character */
    {"\xf4\x90\x80\x80", "????"},   /* past the last */
    {"\xff\x80 \xe2\x82", "?? ??"}, /* stray bytes, and a character cut short */
    {"123456789 123456789 123456789 123456789 123456789 123456789éé",
     "123456789 123456789 123456789 123456789 123456789 123456789é"},
};

START_TEST(labels_are_made_safe)
{
    FILE *stream = begin_capture();
    tg_progress *progress = tg_progress_new(stream, labels[_i].given, 1);
    ASSERT_OK(tg_progress_step(progress, 1));
    tg_progress_free(progress);
    fclose(stream);
    ASSERT_CAPTURED("  1/1  loss 1.000");
    *strstr(captured, "  1/1") = '\0';
    ck_assert_str_eq(captured, labels[_i].shown);
}
END_TEST

static const struct terminal {
    const char *name;
    unsigned short columns;
    int steps; /* of 4 */
    const char *shown;
} terminals[] = {
    {"xterm", 0, 4,
     "\rfit [==========>         ] 2/4  loss 1.500  16 steps/s  0:00 left\033[K"
     "\rfit [====================] 4/4  loss 2.500  16 steps/s  0:00 taken\033[K\n"},
    {"xterm", 56, 3, "\rfit [=====>    ] 2/4  loss 1.500  16 steps/s  0:00 left\033[K\n"},
    {"xterm", 20, 2, "\rfit 2/4  loss 1.500\033[K\n"},
    {"dumb", 80, 4, "fit  4/4  loss 2.500  16 steps/s  0:00 taken\n"},
};

/* Returns a new pseudo-terminal, and gives the end from which its screen is read. */
static FILE *open_terminal(unsigned short columns, int *screen)
{
    *screen = posix_openpt(O_RDWR | O_NOCTTY);
    ck_assert(*screen >= 0 && grantpt(*screen) == 0 && unlockpt(*screen) == 0);
    int terminal = open(ptsname(*screen), O_WRONLY | O_NOCTTY);
    struct termios mode;
    ck_assert_int_eq(tcgetattr(terminal, &mode), 0);
    cfmakeraw(&mode);
    ck_assert_int_eq(tcsetattr(terminal, TCSANOW, &mode), 0);
    ck_assert_int_eq(ioctl(terminal, TIOCSWINSZ, &(struct winsize){.ws_col = columns}), 0);
    return fdopen(terminal, "w");
}

START_TEST(a_terminal_gets_one_line_that_fits)
{
    const struct terminal *terminal = &terminals[_i];
    setenv("TERM", terminal->name, true);
    int screen = -1;
    FILE *stream = open_terminal(terminal->columns, &screen);
    tg_progress *progress = tg_progress_new(stream, "fit", 4);
    for (int i = 1; i <= terminal->steps; i++) step_at(progress, i, i / 16.0);
    tg_progress_free(progress);
    fclose(stream);

    char shown[512] = "";
    FILE *reader = fdopen(screen, "r");
    ck_assert_uint_gt(fread(shown, 1, sizeof shown - 1, reader), 0);
    fclose(reader);
    ck_assert_str_eq(shown, terminal->shown);
}
END_TEST

START_TEST(misuse_and_a_refusing_stream_are_errors)
{
    FILE *stream = read_only_stream();
    ASSERT_NULL_WITH(tg_progress_new(NULL, "", 1), TG_ERROR_ARGUMENT, "'stream'");
    ASSERT_NULL_WITH(tg_progress_new(stream, NULL, 1), TG_ERROR_ARGUMENT, "'label'");
    ASSERT_NULL_WITH(tg_progress_new(stream, "", 0), TG_ERROR_ARGUMENT, "'steps'");
    ASSERT_FAILS_WITH(tg_progress_step(NULL, 0), TG_ERROR_ARGUMENT, "'progress'");
    tg_progress *progress = tg_progress_new(stream, "", 1);
    ASSERT_FAILS_WITH(tg_progress_step(progress, 0), TG_ERROR_FILE, "tg_progress_step");
    ASSERT_FAILS_WITH(tg_progress_step(progress, 0), TG_ERROR_ARGUMENT, "already done");
    tg_progress_free(progress);
    tg_progress_free(NULL);
    fclose(stream);
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, a_file_gets_a_line_every_ten_seconds_and_at_the_end);
    tcase_add_test(cases, slow_loops_show_hours);
    ADD_FOR_ROWS(labels_are_made_safe, labels);
    ADD_FOR_ROWS(a_terminal_gets_one_line_that_fits, terminals);
    tcase_add_test(cases, misuse_and_a_refusing_stream_are_errors);
}
