#include "extras/report/plot.h"

#include "runtime/memory/memory.h"
#include "runtime/platform/error.h"

tg_plot *tg_plot_new(const char *title)
{
    if (!is_given(title, __func__, "title")) return NULL;
    size_t size = strlen(title) + 1;
    struct plot *self = tgi_alloc(1, sizeof *self + size, __func__);
    if (!self) return NULL;
    *self = (struct plot){.count = 0};
    memcpy(self->title, title, size);
    tg_plot *plot = tgi_publish_object(self, PLOT_OBJECT, __func__);
    if (!plot) tgi_free(self);
    return plot;
}

void tg_plot_free(tg_plot *plot)
{
    struct plot *self = tgi_retire_object(plot, PLOT_OBJECT, __func__, "plot");
    for (int i = 0; self && i < self->count; i++) {
        tgi_free(self->curves[i].label);
        tgi_free(self->curves[i].points);
    }
    tgi_free(self);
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
    struct plot *self = plot_of(plot, __func__);
    if (!self || !is_given(label, __func__, "label")) return tg_error();
    struct point point = {step, loss};
    for (int i = 0; i < self->count; i++)
        if (same_text(self->curves[i].label, label)) return add_point(&self->curves[i], point, __func__);

    if (self->count == MAX_CURVES)
        return tg_fail(TG_ERROR_ARGUMENT, "%s: 'label' is new, but the plot already has its %d curves",
                       __func__, MAX_CURVES);
    struct curve curve = {tgi_copy_text(label, __func__)};
    if (!curve.label || add_point(&curve, point, __func__)) {
        tgi_free(curve.label);
        return tg_error();
    }
    self->curves[self->count++] = curve;
    return TG_OK;
}
