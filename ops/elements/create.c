/* Tensors made from a rule. */
#include <math.h>

#include "ops/elements/convert.h"
#include "runtime/op/op.h"

static inline tg_tensor *new_numeric(tg_dtype dtype, const tg_dims *shape, void **data, const char *who)
{
    return tgi_check_dtype(dtype, NUMERIC_DTYPES, who) ? NULL : tgi_new_tensor(dtype, shape, data, who);
}

static tg_tensor *filled(tg_dtype dtype, const tg_dims *shape, double value, const char *who)
{
    void *data = NULL;
    tg_tensor *x = new_numeric(dtype, shape, &data, who);
    if (x) tgi_fill(data, dtype, value_at(x)->size, value);
    return x;
}

/* A traced function makes no large array for what a plan can fill by itself. */
static tg_tensor *uniform(tg_dtype dtype, const tg_dims *shape, double value, const char *who)
{
    enum { FEW = 16 };
    int64_t size = 0;
    if (shape->count == 0 || !tgi_thread()->tracer) return filled(dtype, shape, value, who);
    if (tgi_check_shape(shape, who, &size)) return NULL;
    if (size <= FEW) return filled(dtype, shape, value, who);
    GUARDED formula = tgi_begin_formula(who);
    tg_tensor *element = filled(dtype, &TG_NO_DIMS, value, who),
              *x = element ? tg_broadcast_to(element, *shape) : NULL;
    tgi_end_formula(formula, &x, 1);
    return x;
}

tg_tensor *tg_zeros(tg_dtype dtype, tg_dims shape) { return uniform(dtype, &shape, 0, __func__); }

tg_tensor *tg_ones(tg_dtype dtype, tg_dims shape) { return uniform(dtype, &shape, 1, __func__); }

tg_tensor *tg_fill(tg_dtype dtype, tg_dims shape, double value)
{
    return uniform(dtype, &shape, value, __func__);
}

static tg_tensor *progression(tg_dtype dtype, double start, double step, int64_t count, const char *who)
{
    void *data = NULL;
    tg_tensor *x = new_numeric(dtype, &TG_DIMS(count), &data, who);
    for (int64_t first = 0; x && first < count; first += PIECE_DOUBLES) {
        union piece piece;
        int64_t length = min64(count - first, PIECE_DOUBLES);
        for (int64_t i = 0; i < length; i++) piece.doubles[i] = fma((double)(first + i), step, start);
        tgi_convert(element_at(data, first, dtype), dtype, piece.doubles, TG_FLOAT64, length);
    }
    return x;
}

tg_tensor *tg_range(tg_dtype dtype, double start, double stop, double step)
{
    if (!isfinite(start) || !isfinite(stop) || !isfinite(step) || step == 0)
        return tgi_fail_null(TG_ERROR_ARGUMENT,
                             "%s: start, stop and step must be finite and step not 0, but got %g, %g and %g",
                             __func__, start, stop, step);
    double count = fmin(fmax(ceil((stop - start) / step), 0), 2.0 * (double)MAX_ELEMENTS);
    double last = fma(count - 1, step, start); /* which rounding can bring to stop */
    if (count > 0 && (step > 0 ? last >= stop : last <= stop)) count--;
    return progression(dtype, start, step, (int64_t)count, __func__);
}

tg_tensor *tg_linspace(tg_dtype dtype, double start, double stop, int64_t count)
{
    if (!isfinite(start) || !isfinite(stop))
        return tgi_fail_null(TG_ERROR_ARGUMENT, "%s: start and stop must be finite, but got %g and %g",
                             __func__, start, stop);
    /* Halving is exact, and keeps the difference finite. */
    double step = count > 1 ? (stop / 2 - start / 2) / (double)(count - 1) * 2 : 0;
    tg_tensor *x = progression(dtype, start, isfinite(step) ? step : 0, count, __func__);
    if (x && count > 1) tgi_fill(element_at(value_at(x)->data, count - 1, dtype), dtype, 1, stop);
    return x;
}

tg_tensor *tg_eye(tg_dtype dtype, int64_t rows, int64_t columns)
{
    tg_tensor *x = filled(dtype, &TG_DIMS(rows, columns), 0, __func__);
    for (int64_t i = 0; x && i < min64(rows, columns); i++)
        tgi_fill(element_at(value_at(x)->data, i * columns + i, dtype), dtype, 1, 1);
    return x;
}
