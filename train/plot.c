#include "train/plot.h"

#include "runtime/error.h"
#include "runtime/memory.h"

tg_plot *tg_plot_new(const char *title)
{
    if (!is_given(title, __func__, "title")) return NULL;
    size_t size = strlen(title) + 1;
    tg_plot *plot = tgi_alloc(1, sizeof *plot + size, __func__);
    if (!plot) return NULL;
    *plot = (tg_plot){.count = 0};
    memcpy(plot->title, title, size);
    return plot;
}

void tg_plot_free(tg_plot *plot)
{
    for (int i = 0; plot && i < plot->count; i++) {
        tgi_free(plot->curves[i].label);
        tgi_free(plot->curves[i].points);
    }
    tgi_free(plot);
}

static tg_status add_point(struct curve *curve, struct point point, const char *who)
{
    int64_t last = curve->count ? curve->points[curve->count - 1].step : -1;
    if (point.step <= last)
        return tg_fail(TG_ERROR_ARGUMENT, "%s: 'step' must be above %lld on this curve, but got %lld", who,
                       (long long)last, (long long)point.step);
    if (curve->count == curve->capacity) {
        struct point *points = tgi_grow(curve->points, &curve->capacity, curve->count + 1, sizeof *points, who);
        if (!points) return TG_ERROR_MEMORY;
        curve->points = points;
    }
    curve->points[curve->count++] = point;
    return TG_OK;
}

tg_status tg_plot_add(tg_plot *plot, const char *label, int64_t step, double loss)
{
    if (!is_made(plot, __func__, "plot") || !is_given(label, __func__, "label")) return tg_error();
    struct point point = {step, loss};
    for (int i = 0; i < plot->count; i++)
        if (same_text(plot->curves[i].label, label)) return add_point(&plot->curves[i], point, __func__);

    if (plot->count == MAX_CURVES)
        return tg_fail(TG_ERROR_ARGUMENT, "%s: 'label' is new, but the plot already has its %d curves",
                       __func__, MAX_CURVES);
    struct curve curve = {tgi_copy_text(label, __func__)};
    if (!curve.label || add_point(&curve, point, __func__)) {
        tgi_free(curve.label);
        return tg_error();
    }
    plot->curves[plot->count++] = curve;
    return TG_OK;
}
