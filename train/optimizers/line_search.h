/* A search along a line for a point that meets the strong Wolfe conditions (Nocedal and Wright, Numerical
 * Optimization, algorithms 3.5 and 3.6), with the constants and safeguards that PyTorch chooses. */
#ifndef TAPEGRAD_TRAIN_OPTIMIZERS_LINE_SEARCH_H
#define TAPEGRAD_TRAIN_OPTIMIZERS_LINE_SEARCH_H

#include "runtime/platform/base.h"

struct point {
    double distance, loss, slope; /* a point where anything is not finite has an infinite loss */
    double *gradient;
};

enum { SEARCH_GRADIENTS = 3 }; /* for both ends of a bracket, and a trial */

struct line_search {
    tg_status (*evaluate)(void *context, struct point *point); /* fills in all but the distance */
    void *context;
    struct point start;
    double *gradients[SEARCH_GRADIENTS];
    double resolution;    /* distances closer than this are not worth telling apart */
    int evaluations_left; /* counts down, and is overdrawn by at most one */
};

/* Tries first_distance first. If evaluations run out, the result is the best point known, which may be the
 * start. Fails only if an evaluation does. */
tg_status tgi_search_line(struct line_search *search, double first_distance, struct point *result);

#endif
