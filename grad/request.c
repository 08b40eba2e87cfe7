#include "grad/request.h"

struct value *tgi_describe_xs(const struct backward_request *request, struct value few[FEW_XS])
{
    const char *who = request->who;
    if (!is_given(request->xs, who, "xs") || !is_given(request->gradients, who, "gradients")) return NULL;
    if (request->count < 1)
        return tgi_fail_null(TG_ERROR_ARGUMENT, "%s: 'count' must be at least 1, but got %d", who,
                             request->count);
    if ((unsigned)request->unconnected > TG_UNCONNECTED_NO_TENSOR)
        return tgi_fail_null(TG_ERROR_ARGUMENT, "%s: 'unconnected' is not a tg_unconnected", who);

    struct value *xs = request->count <= FEW_XS ? few : tgi_alloc((size_t)request->count, sizeof *xs, who);
    for (int i = 0; xs && i < request->count; i++) {
        const struct value *x = differentiable_value(request->xs[i], who, "x");
        if (!x) {
            if (xs != few) tgi_free(xs);
            return NULL;
        }
        xs[i] = *x;
    }
    return xs;
}

tg_status tgi_fail_dy(const struct value *y, const tg_tensor *handle, const char *who)
{
    const struct value *dy = optional_value_of(handle, who, "dy");
    if (!dy) return tg_error();
    if (!same_shape(&dy->shape, &y->shape))
        return tg_fail(TG_ERROR_SHAPE, "%s: the shape of dy, %s, must match the shape of y, %s", who,
                       DIMS_TEXT(&dy->shape), DIMS_TEXT(&y->shape));
    return tg_fail(TG_ERROR_DTYPE, "%s: dy must have '%s' dtype, as y has, but has '%s'", who,
                   tg_dtype_name(y->dtype), tg_dtype_name(dy->dtype));
}
