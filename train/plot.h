/* What a plot holds: plot.c gathers it, and plot_svg.c draws it. */
#ifndef TAPEGRAD_TRAIN_PLOT_H
#define TAPEGRAD_TRAIN_PLOT_H

#include "runtime/base.h"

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

struct tg_plot {
    struct curve curves[MAX_CURVES];
    int count;
    char title[];
};

#endif
