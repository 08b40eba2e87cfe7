/* The checks and rules that many ops share. */
#include "runtime/op/op.h"

void tg_set_debug_numerics(bool on) { tgi_thread()->checks_numerics = on; }

tg_status tgi_check_numerics(const struct value *made, enum finiteness went_in, const char *place,
                             const char *op)
{
    enum finiteness came_out = tgi_finiteness(made);
    if (came_out <= went_in) return TG_OK;
    return tg_fail(TG_ERROR_NUMERIC, "%s'%s' made %s in a tensor of shape %s", place, op,
                   came_out == HAS_NAN ? "a NaN" : "an infinity", DIMS_TEXT(&made->shape));
}

tg_status tgi_fail_shape(const struct call *call, const char *problem, int input)
{
    return tg_fail(TG_ERROR_SHAPE, "%s: %s, but '%s' has shape %s", call->who, problem,
                   input_at(call->op, input)->name, DIMS_TEXT(&call->in[input]->shape));
}

tg_status tgi_fail_shapes(const struct call *call, const char *problem, int first, int second)
{
    return tg_fail(TG_ERROR_SHAPE, "%s: %s, but '%s' has shape %s and '%s' has shape %s", call->who, problem,
                   input_at(call->op, first)->name, DIMS_TEXT(&call->in[first]->shape),
                   input_at(call->op, second)->name, DIMS_TEXT(&call->in[second]->shape));
}

tg_status tgi_equal_shapes(struct call *call)
{
    return same_shape(&call->in[0]->shape, &call->in[1]->shape)
               ? TG_OK
               : tgi_fail_shapes(call, "the shapes must be equal", 0, 1);
}

tg_status tgi_share_first_input(struct call *call)
{
    call->view_start = 0;
    return TG_OK;
}

void tgi_pass_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    if (node->wanted[0]) dx[0] = dy;
}

void tgi_zero_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    (void)node;
    (void)dy;
    (void)dx;
}
