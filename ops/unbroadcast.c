#include "ops/unbroadcast.h"

tg_tensor *tgi_sum_to(tg_tensor *x, const tg_dims *shape)
{
    if (!x || same_shape(&value_at(x)->shape, shape)) return x;
    const tg_dims *wide = &value_at(x)->shape;
    tg_dims axes = {0};
    for (int axis = 0, added = wide->count - shape->count; axis < wide->count; axis++)
        if (axis < added || shape->at[axis - added] != wide->at[axis]) axes.at[axes.count++] = axis;
    tg_tensor *sum = tg_sum(x, axes);
    return sum && value_at(sum)->shape.count != shape->count ? tg_reshape(sum, *shape) : sum;
}
