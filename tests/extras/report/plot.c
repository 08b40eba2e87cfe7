/* The curves lie from x = 80 to 640, and from y = 390 up to 50. */
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "tests/extras/report/capture.h"

/* Writes the plot to captured, and frees it. */
static void draw(tg_plot *plot)
{
    FILE *stream = begin_capture();
    ASSERT_OK(tg_plot_write_svg(stream, plot));
    fclose(stream);
    tg_plot_free(plot);
    ASSERT_CAPTURED("</svg>\n");
    ck_assert_msg(!strstr(captured, "nan") && !strstr(captured, "inf"), "%.3000s", captured);
}

static const struct drawing {
    double losses[3]; /* at steps 0, 1 and 2 */
    const char *path, *tick;
} drawings[] = {
    {{4, 1, 0}, "d=\"M80.0 50.0L360.0 305.0L640.0 390.0M", ">3<"},
    {{-2, 2, 0}, "d=\"M80.0 390.0L360.0 50.0L640.0 220.0M", ">-1<"},
    {{1, 1e-1, 1e-4}, "d=\"M80.0 50.0L360.0 135.0L640.0 390.0M", ">0.001<"},
    {{4, NAN, 0}, "d=\"M80.0 50.0m0-3l3 3-3 3-3-3zM360.0 50m-4-4l8 8m0-8l-8 8M640.0 390.0m0-3", ">3<"},
    {{INFINITY, NAN, -INFINITY}, "d=\"M80.0 50m-4-4l8 8m0-8l-8 8M656", ">1<"},
    {{5, 5, 5}, "d=\"M80.0 390.0L360.0 390.0L640.0 390.0M", ">5.005<"},
    {{-DBL_MAX, 0, DBL_MAX}, "L360.0 220.0", ">1e+308<"},
    {{DBL_TRUE_MIN, 1, DBL_MAX}, "L360.0 220.0", ">1e+200<"},
};

START_TEST(points_land_where_the_axes_say)
{
    tg_plot *plot = tg_plot_new("");
    for (int step = 0; step < 3; step++) ASSERT_OK(tg_plot_add(plot, "", step, drawings[_i].losses[step]));
    draw(plot);
    ASSERT_CAPTURED(drawings[_i].path);
    ASSERT_CAPTURED(drawings[_i].tick);
}
END_TEST

START_TEST(a_long_curve_is_drawn_as_its_means)
{
    tg_plot *plot = tg_plot_new("");
    for (int step = 0; step < 1000000; step++) tg_plot_add(plot, "", step, step % 2);
    draw(plot);
    int lines = 0;
    for (char *at = strchr(captured, 'L'); at; at = strchr(at, 'L'), lines++) {
        ck_assert_double_eq_tol(strtod(at + 1, &at), 81.5 + lines, 0.11);
        ck_assert_double_eq_tol(strtod(at, &at), 220, 0.11);
    }
    ck_assert_int_eq(lines, 559);
}
END_TEST

START_TEST(labels_are_escaped_and_cut)
{
    tg_plot *plot = tg_plot_new("<b>&\"'\001\xff é %s");
    ASSERT_OK(tg_plot_add(plot, "]]></text>", 0, 1));
    ASSERT_OK(tg_plot_add(plot, "123456789 123456789&&", INT64_MAX, 1));
    draw(plot);
    ASSERT_CAPTURED(">&#60;b&#62;&#38;&#34;&#39;?? é %s</text>");
    ASSERT_CAPTURED(">]]&#62;&#60;/text&#62;</text>");
    ASSERT_CAPTURED(">123456789 123456789&#38;</text>");
}
END_TEST

START_TEST(an_empty_plot_has_axes)
{
    draw(tg_plot_new("nothing yet"));
    ASSERT_CAPTURED(">nothing yet<");
    ASSERT_CAPTURED(">step<");
}
END_TEST

START_TEST(misuse_and_a_refusing_stream_are_errors)
{
    ASSERT_NULL_WITH(tg_plot_new(NULL), TG_ERROR_ARGUMENT, "'title'");
    tg_plot *plot = tg_plot_new("");
    ASSERT_FAILS_WITH(tg_plot_add(NULL, "a", 0, 1), TG_ERROR_ARGUMENT, "'plot'");
    ASSERT_FAILS_WITH(tg_plot_add(plot, NULL, 0, 1), TG_ERROR_ARGUMENT, "'label'");
    ASSERT_FAILS_WITH(tg_plot_add(plot, "never begun", -1, 1), TG_ERROR_ARGUMENT, "'step'");
    for (char label[] = "a"; label[0] <= 'h'; label[0]++) ASSERT_OK(tg_plot_add(plot, label, 5, 1));
    ASSERT_FAILS_WITH(tg_plot_add(plot, "i", 5, 1), TG_ERROR_ARGUMENT, "8 curves");
    ASSERT_FAILS_WITH(tg_plot_add(plot, "h", 5, 1), TG_ERROR_ARGUMENT, "above 5");
    ASSERT_FAILS_WITH(tg_plot_write_svg(NULL, plot), TG_ERROR_ARGUMENT, "'stream'");
    FILE *stream = read_only_stream();
    ASSERT_FAILS_WITH(tg_plot_write_svg(stream, plot), TG_ERROR_FILE, "tg_plot_write_svg");
    fclose(stream);
    tg_plot_free(plot);
    tg_plot_free(NULL);
}
END_TEST

void add_tests(TCase *cases)
{
    ADD_FOR_ROWS(points_land_where_the_axes_say, drawings);
    tcase_add_test(cases, a_long_curve_is_drawn_as_its_means);
    tcase_add_test(cases, labels_are_escaped_and_cut);
    tcase_add_test(cases, an_empty_plot_has_axes);
    tcase_add_test(cases, misuse_and_a_refusing_stream_are_errors);
}
