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
