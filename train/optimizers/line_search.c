#include "train/optimizers/line_search.h"

#include <math.h>

#include "runtime/platform/float_mode.h"

/* The minimum of the cubic through two points, held to a range; the range's middle if there is none. */
static double cubic_minimum(const struct point *a, const struct point *b, double lowest, double highest)
{
    struct host_floats host = hide_exceptions();
    double span = b->distance - a->distance;
    double bend = a->slope + b->slope - 3 * (b->loss - a->loss) / span;
    double root = copysign(sqrt(bend * bend - a->slope * b->slope), span);
    /* Volatile, so that it is found before the host's traps return. */
    volatile double minimum = b->distance - span * (b->slope + root - bend) / (b->slope - a->slope + 2 * root);
    restore_floats(host);
    return isnan(minimum) ? (lowest + highest) / 2 : fmin(fmax(minimum, lowest), highest);
}

static bool falls_enough(const struct line_search *search, const struct point *point)
{
    return point->loss <= search->start.loss + 1e-4 * point->distance * search->start.slope;
}

static bool is_flat_enough(const struct line_search *search, const struct point *point)
{
    return fabs(point->slope) <= -0.9 * search->start.slope;
}

/* The points that are still needed. The trial's gradient goes where neither of the others has its own. */
struct bracket {
    struct point low, high, trial;
};

static tg_status try_distance(struct line_search *search, struct bracket *bracket, double distance)
{
    double **room = search->gradients;
    while (*room == bracket->low.gradient || *room == bracket->high.gradient) room++;
    bracket->trial = (struct point){distance, .gradient = *room};
    search->evaluations_left--;
    return search->evaluate(search->context, &bracket->trial);
}

static void set_ends(struct bracket *bracket, struct point a, struct point b)
{
    bracket->low = a.loss <= b.loss ? a : b;
    bracket->high = a.loss <= b.loss ? b : a;
}

/* Goes further and further, until a good point lies between the two ends, or is both of them. */
static tg_status widen(struct line_search *search, struct bracket *bracket, double distance)
{
    const struct point *last = &bracket->low, *trial = &bracket->trial;
    for (int tries = 0;; tries++) {
        if (try_distance(search, bracket, distance)) return tg_error();
        if (search->evaluations_left < 0) {
            set_ends(bracket, search->start, *trial);
            return TG_OK;
        }
        bool is_too_far = !falls_enough(search, trial) || (tries > 1 && trial->loss >= last->loss);
        bool is_good = !is_too_far && is_flat_enough(search, trial);
        if (is_good || is_too_far || trial->slope >= 0) {
            set_ends(bracket, is_good ? *trial : *last, *trial);
            return TG_OK;
        }
        distance = cubic_minimum(last, trial, distance + 0.01 * (distance - last->distance), 10 * distance);
        bracket->low = *trial;
    }
}

/* A trial within a tenth of an end gains little, so it is allowed only once in a row. */
static double distance_between(const struct bracket *bracket, bool *was_near_end)
{
    double left = fmin(bracket->low.distance, bracket->high.distance);
    double right = fmax(bracket->low.distance, bracket->high.distance), margin = 0.1 * (right - left);
    double distance = cubic_minimum(&bracket->low, &bracket->high, left, right);
    double gap = fmin(right - distance, distance - left);
    *was_near_end = gap > 0 && gap < margin && !*was_near_end;
    return *was_near_end ? distance : fmin(fmax(distance, left + margin), right - margin);
}

/* Closes in, and leaves the best point at the low end. */
static tg_status narrow(struct line_search *search, struct bracket *bracket)
{
    const struct point *low = &bracket->low, *high = &bracket->high, *trial = &bracket->trial;
    bool was_near_end = false;
    while (search->evaluations_left >= 0 && fabs(high->distance - low->distance) > search->resolution) {
        if (try_distance(search, bracket, distance_between(bracket, &was_near_end))) return tg_error();
        if (!falls_enough(search, trial) || trial->loss >= low->loss)
            set_ends(bracket, *low, *trial);
        else if (is_flat_enough(search, trial))
            set_ends(bracket, *trial, *trial);
        else
            *bracket =
                (struct bracket){*trial, trial->slope * (high->distance - low->distance) >= 0 ? *low : *high};
    }
    return TG_OK;
}

tg_status tgi_search_line(struct line_search *search, double first_distance, struct point *result)
{
    struct bracket bracket = {search->start, search->start};
    if (widen(search, &bracket, first_distance) || narrow(search, &bracket)) return tg_error();
    *result = bracket.low;
    return TG_OK;
}
