#include "runtime/tensors/shape.h"

#include "runtime/platform/text.h"

struct dims_text tgi_dims_text(const tg_dims *dims)
{
    struct dims_text list = {"["};
    for (int i = 0; i < dims->count && i < TG_MAX_RANK; i++)
        tgi_append(list.text, sizeof list.text, "%s%lld", i ? ", " : "", (long long)dims->at[i]);
    tgi_append(list.text, sizeof list.text, "]");
    return list;
}

void tgi_insert_axis(tg_dims *shape, int axis, int64_t length)
{
    for (int i = shape->count++; i > axis; i--) shape->at[i] = shape->at[i - 1];
    shape->at[axis] = length;
}

void tgi_remove_axis(tg_dims *shape, int axis)
{
    shape->count--;
    for (int i = axis; i < shape->count; i++) shape->at[i] = shape->at[i + 1];
}

tg_status tgi_check_dims(const tg_dims *dims, const char *who, const char *argument)
{
    if (dims->count >= 0 && dims->count <= TG_MAX_RANK) return TG_OK;
    if (dims->count == FAILED_DIMS && tg_error() != TG_OK) return tg_error();
    return tg_fail(TG_ERROR_SHAPE, "%s: '%s' must have 0 to %d entries, but its count is %d", who, argument,
                   TG_MAX_RANK, dims->count);
}

tg_status tgi_check_shape(const tg_dims *shape, const char *who, int64_t *size)
{
    if (shape->count < 0 || shape->count > TG_MAX_RANK) return tgi_check_dims(shape, who, "shape");
    int64_t product = 1;
    bool is_empty = false;
    for (int i = 0; i < shape->count; i++) {
        int64_t length = shape->at[i];
        if (length < 0)
            return tg_fail(TG_ERROR_SHAPE, "%s: shape %s has a negative length", who, DIMS_TEXT(shape));
        if (length == 0)
            is_empty = true;
        else if (__builtin_mul_overflow(product, length, &product) || product > MAX_ELEMENTS)
            return tg_fail(TG_ERROR_SHAPE, "%s: shape %s has too many elements", who, DIMS_TEXT(shape));
    }
    *size = is_empty ? 0 : product;
    return TG_OK;
}

static tg_status resolve_below(int64_t axis, int limit, const tg_dims *shape, const char *who, int *resolved)
{
    if (axis < -limit || axis >= limit)
        return tg_fail(TG_ERROR_SHAPE, "%s: axis %lld is out of range for shape %s", who, (long long)axis,
                       DIMS_TEXT(shape));
    *resolved = (int)(axis < 0 ? axis + limit : axis);
    return TG_OK;
}

tg_status tgi_resolve_axis(int *axis, const tg_dims *shape, const char *who)
{
    return resolve_below(*axis, shape->count, shape, who, axis);
}

tg_status tgi_resolve_new_axis(int *axis, const tg_dims *shape, const char *who)
{
    if (shape->count == TG_MAX_RANK)
        return tg_fail(TG_ERROR_SHAPE, "%s: shape %s has no room for another axis; the most is %d", who,
                       DIMS_TEXT(shape), TG_MAX_RANK);
    return resolve_below(*axis, shape->count + 1, shape, who, axis);
}

tg_status tgi_resolve_axes(const tg_dims *axes, const tg_dims *shape, const char *who, axis_set *set)
{
    if (axes->count == TG_ALL_AXES.count) {
        *set = (1U << shape->count) - 1;
        return TG_OK;
    }
    if (tgi_check_dims(axes, who, "axes")) return tg_error();
    *set = 0;
    for (int i = 0; i < axes->count; i++) {
        int axis = 0;
        if (resolve_below(axes->at[i], shape->count, shape, who, &axis)) return tg_error();
        if (has_axis(*set, axis))
            return tg_fail(TG_ERROR_SHAPE, "%s: axes %s name axis %d of shape %s twice", who, DIMS_TEXT(axes),
                           axis, DIMS_TEXT(shape));
        *set |= 1U << axis;
    }
    return TG_OK;
}

bool tgi_broadcast_shapes(tg_dims *shape, const tg_dims *other)
{
    const tg_dims *shorter = shape->count < other->count ? shape : other;
    tg_dims both = shorter == shape ? *other : *shape;
    int64_t *lengths = both.at + (both.count - shorter->count);
    for (int i = 0; i < shorter->count; i++) {
        if (lengths[i] == 1)
            lengths[i] = shorter->at[i];
        else if (shorter->at[i] != 1 && shorter->at[i] != lengths[i])
            return false;
    }
    *shape = both;
    return true;
}

bool tgi_broadcasts_to(const tg_dims *from, const tg_dims *to)
{
    tg_dims both = *to;
    return tgi_broadcast_shapes(&both, from) && same_shape(&both, to);
}
