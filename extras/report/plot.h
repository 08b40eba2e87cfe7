/* What a plot holds: plot.c gathers it, and plot_svg.c draws it. */
#ifndef TAPEGRAD_EXTRAS_REPORT_PLOT_H
#define TAPEGRAD_EXTRAS_REPORT_PLOT_H

#include "runtime/platform/object.h"
#include "runtime/tensors/watcher.h"

enum { MAX_CURVES = 8 };

struct point {
    int64_t step;
    double loss;
};

struct curve {
    char *label; /* as it was given */
    struct point *points;
    size_t count, capacity; /* at least 1 */
};

struct plot {
    struct curve curves[MAX_CURVES];
    int count;
    char title[];
};

static inline struct plot *plot_of(const tg_plot *plot, const char *who)
{
    return check_not_captured(who) ? NULL : tgi_object_of(plot, PLOT_OBJECT, who, "plot");
}

#endif
