/* Drawing a plot as SVG. */
#include <math.h>

#include "extras/report/label.h"
#include "extras/report/plot.h"
#include "runtime/platform/error.h"
#include "runtime/platform/text.h"

/* In pixels. The curves lie between LEFT, RIGHT, TOP and BOTTOM, and the legend to the right of them. */
enum { WIDTH = 840, HEIGHT = 440, LEFT = 80, RIGHT = 640, TOP = 50, BOTTOM = 390, LEGEND_LINE = 20 };
enum { TITLE_CHARACTERS = 70, LABEL_CHARACTERS = 20 };

/* Okabe and Ito's palette, which colour-blind readers can tell apart, with grey for its faint yellow. */
static const char colours[MAX_CURVES][8] = {"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                            "#e69f00", "#56b4e9", "#000000", "#999999"};

/* Marks around a path's current point, for a gap and for a point that no line would show. */
#define CROSS "m-4-4l8 8m0-8l-8 8"
#define DIAMOND "m0-3l3 3-3 3-3-3z"

/* From the tick first * tick to the tick last * tick, which are powers of ten if it is logarithmic. */
struct axis {
    double tick, first, last;
    bool is_logarithmic;
};

struct canvas {
    FILE *stream;
    struct axis steps, losses;
};

TG_FORMATS(2, 3) static void print(const struct canvas *canvas, const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    tgi_format_list(text, sizeof text, format, arguments);
    va_end(arguments);
    fputs(text, canvas->stream);
}

/* Ends a text element that has been begun. */
static void print_label(const struct canvas *canvas, const char *label, int limit)
{
    char text[TITLE_CHARACTERS * UTF8_BYTES + 1];
    tgi_copy_printable(text, label, limit);
    for (const char *c = text; *c; c++) print(canvas, strchr("<>&\"'", *c) ? "&#%d;" : "%c", *c);
    print(canvas, "</text>\n");
}

/* Correctly rounded, which pow is not everywhere. */
static double power_of_ten(int exponent)
{
    char text[16];
    tgi_format(text, sizeof text, "1e%d", exponent);
    return tgi_parse_double(text, NULL);
}

/* Up to eight ticks of 1, 2 or 5 times a power of ten, no finer than finest, that enclose low and high. */
static struct axis axis_around(double low, double high, double finest)
{
    double rough = fmax(high / 6 - low / 6, finest), power = power_of_ten((int)floor(log10(rough)));
    double tick = power * (rough <= power ? 1 : rough <= 2 * power ? 2 : rough <= 5 * power ? 5 : 10);
    double first = floor(low / tick);
    return (struct axis){tick, first, fmax(ceil(high / tick), first + 1), false};
}

static void choose_axes(struct canvas *canvas, const struct plot *plot)
{
    double first = HUGE_VAL, last = 0, low = HUGE_VAL, high = -HUGE_VAL;
    for (const struct curve *curve = plot->curves; curve < plot->curves + plot->count; curve++) {
        first = fmin(first, (double)curve->points[0].step);
        last = fmax(last, (double)curve->points[curve->count - 1].step);
        for (const struct point *point = curve->points; point < curve->points + curve->count; point++) {
            if (!isfinite(point->loss)) continue;
            low = fmin(low, point->loss);
            high = fmax(high, point->loss);
        }
    }
    if (low > high) low = high = 0;
    bool is_logarithmic = low > 0 && high > 100 * low;
    /* No ticks are so fine that their numbers would read the same. */
    double size = fmax(fabs(low), fabs(high));
    canvas->steps = axis_around(fmin(first, last), last, fmax(1, 1e-8 * last));
    canvas->losses = is_logarithmic ? axis_around(log10(low), log10(high), 1)
                                    : axis_around(low, high, size > 1e-300 ? 1e-3 * size : 1);
    canvas->losses.is_logarithmic = is_logarithmic;
}

/* In pixels, for a place that is counted in ticks. */
static double pixel_of(const struct axis *axis, double ticks, double start, double end)
{
    return start + (ticks - axis->first) / (axis->last - axis->first) * (end - start);
}

static double x_of(const struct canvas *canvas, const struct point *point)
{
    return pixel_of(&canvas->steps, (double)point->step / canvas->steps.tick, LEFT, RIGHT);
}

static double y_of(const struct canvas *canvas, double loss)
{
    const struct axis *axis = &canvas->losses;
    return pixel_of(axis, (axis->is_logarithmic ? log10(loss) : loss) / axis->tick, BOTTOM, TOP);
}

static void draw_axes(const struct canvas *canvas)
{
    const struct axis *steps = &canvas->steps, *losses = &canvas->losses;
    for (int i = 0; i <= (int)(steps->last - steps->first); i++) {
        double x = pixel_of(steps, steps->first + i, LEFT, RIGHT);
        print(canvas,
              "<path d=\"M%.1f %dV%d\" stroke=\"#ddd\"/>"
              "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%.9g</text>\n",
              x, TOP, BOTTOM, x, BOTTOM + 18, (steps->first + i) * steps->tick);
    }
    for (int i = 0; i <= (int)(losses->last - losses->first); i++) {
        double y = pixel_of(losses, losses->first + i, BOTTOM, TOP), at = (losses->first + i) * losses->tick;
        double loss = losses->is_logarithmic ? pow(10, at) : at;
        if (at != 0 && !isnormal(loss)) continue; /* the outermost ticks can lie beyond the doubles */
        print(canvas,
              "<path d=\"M%d %.1fH%d\" stroke=\"#ddd\"/><text x=\"%d\" y=\"%.1f\" "
              "text-anchor=\"end\">%g</text>\n",
              LEFT, y, RIGHT, LEFT - 8, y + 4, loss);
    }
    print(canvas,
          "<text x=\"%d\" y=\"%d\" text-anchor=\"middle\">step</text>\n"
          "<text transform=\"translate(18 %d) rotate(-90)\" text-anchor=\"middle\">loss</text>\n",
          (LEFT + RIGHT) / 2, BOTTOM + 38, (TOP + BOTTOM) / 2);
}

/* The points that share a column of pixels. */
struct column {
    double x, loss; /* their means */
    size_t end;     /* the index after them */
    bool is_gap;    /* one of them is not finite */
};

static struct column column_from(const struct canvas *canvas, const struct curve *curve, size_t first)
{
    struct column column = {.end = first};
    double pixel = floor(x_of(canvas, &curve->points[first]));
    while (column.end < curve->count && floor(x_of(canvas, &curve->points[column.end])) == pixel) {
        const struct point *point = &curve->points[column.end++];
        double weight = 1 / (double)(column.end - first); /* a running mean, which cannot overflow */
        column.x = column.x * (1 - weight) + x_of(canvas, point) * weight;
        column.loss = column.loss * (1 - weight) + point->loss * weight;
    }
    column.is_gap = !isfinite(column.loss);
    return column;
}

static void draw_curve(const struct canvas *canvas, const struct curve *curve, int index)
{
    print(canvas,
          "<path fill=\"none\" stroke=\"%s\" stroke-width=\"1.5\" stroke-linecap=\"round\" "
          "stroke-linejoin=\"round\" d=\"",
          colours[index]);
    for (struct column column = {.is_gap = true}; column.end < curve->count;) {
        bool follows_gap = column.is_gap, is_first = column.end == 0;
        column = column_from(canvas, curve, column.end);
        if (column.is_gap) {
            if (!follows_gap || is_first) print(canvas, "M%.1f %d" CROSS, column.x, TOP);
            continue;
        }
        bool is_alone =
            follows_gap && (column.end == curve->count || column_from(canvas, curve, column.end).is_gap);
        print(canvas, "%c%.1f %.1f%s", follows_gap ? 'M' : 'L', column.x, y_of(canvas, column.loss),
              is_alone ? DIAMOND : "");
    }
    int y = TOP + 8 + index * LEGEND_LINE;
    print(canvas, "M%d %dh20\"/>\n<text x=\"%d\" y=\"%d\">", RIGHT + 16, y, RIGHT + 42, y + 4);
    print_label(canvas, curve->label, LABEL_CHARACTERS);
}

tg_status tg_plot_write_svg(FILE *stream, const tg_plot *plot)
{
    const struct plot *self = plot_of(plot, __func__);
    if (!self || !is_given(stream, __func__, "stream")) return tg_error();
    struct canvas canvas = {stream};
    choose_axes(&canvas, self);
    print(&canvas,
          "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" viewBox=\"0 0 %d %d\" "
          "font-family=\"sans-serif\" font-size=\"12\">\n"
          "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n<text x=\"%d\" y=\"%d\" font-size=\"16\">",
          WIDTH, HEIGHT, WIDTH, HEIGHT, LEFT, TOP - 20);
    print_label(&canvas, self->title, TITLE_CHARACTERS);
    draw_axes(&canvas);
    for (int i = 0; i < self->count; i++) draw_curve(&canvas, &self->curves[i], i);
    print(&canvas, "</svg>\n");
    return tgi_finish_stream(stream, __func__);
}
