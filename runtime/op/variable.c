/* Variables, and the ops that write them. */
#include "runtime/op/op.h"

tg_tensor *tg_variable(tg_tensor *initial)
{
    struct thread *thread = tgi_thread();
    const struct value *value = value_of(initial, __func__, "initial");
    tg_tensor *variable =
        value && check_not_captured(__func__) == TG_OK ? tgi_handle_to(thread, value, __func__) : NULL;
    if (!variable) return NULL;

    struct slot *slot = slot_at(variable);
    if (tgi_copy_elements(thread, &slot->value, __func__)) {
        tgi_dispose(thread, variable);
        return NULL;
    }
    commit_write(thread, &slot->value);
    slot->is_variable = true;
    slot->name = NULL;
    take_out_of_scope(slot);
    return variable;
}

struct value *tgi_variable_value(tg_tensor *x, const char *who, const char *argument)
{
    struct value *value = value_of(x, who, argument);
    if (!value || slot_at(x)->is_variable) return value;
    return tgi_fail_null(TG_ERROR_ARGUMENT,
                         "Argument '%s' passed to '%s' must be a variable; make one with tg_variable", argument,
                         who);
}

/* A plan may have computed the elements where they belong. */
static tg_status assign_kernel(const struct call *call)
{
    struct thread *thread = call->thread;
    struct value *to = value_at(call->inputs[0]), copy = *call->in[1];
    copy.is_weak = false;
    if (is_writable(to) && to->dtype != TG_STRING) {
        if (to->data != copy.data) memmove(to->data, copy.data, bytes_of(to));
        copy.buffer = to->buffer, copy.data = to->data;
    } else {
        copy.buffer = NULL;
        if (tgi_copy_elements(thread, &copy, call->who)) return TG_ERROR_MEMORY;
        release_value(thread, to);
    }
    *to = copy;
    commit_write(thread, to);
    return TG_OK;
}

static tg_status assign_shape(struct call *call)
{
    call->out->quantization = call->in[1]->quantization;
    return TG_OK;
}

tg_tensor *tgi_fail_assignment(const char *who)
{
    return tgi_fail_null(TG_ERROR_GRADIENT,
                         "%s: no gradient passes through an assignment; carry the value in a tensor, or "
                         "assign its tg_detach if the gradient is meant to stop there",
                         who);
}

static void refuse_gradient(const struct node *node, UNUSED tg_tensor *dy, tg_tensor **dx)
{
    if (node->wanted[1]) dx[1] = tgi_fail_assignment(node->who);
}

static void pass_to_second(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    if (node->wanted[1]) dx[1] = dy;
}

#define ASSIGNS                                                    \
    INPUTS({"variable", ALL_DTYPES, 0}, {"value", ALL_DTYPES, 0}), \
        .flags = OP_WRITES_INPUTS | OP_TELLS_PATHS, .shape = assign_shape, .kernel = assign_kernel
const struct op tgi_assign_op = {"assign", ASSIGNS, .gradient = refuse_gradient};
const struct op tgi_replace_op = {"replace", ASSIGNS, .gradient = pass_to_second};

tg_status tg_assign(tg_tensor *variable, tg_tensor *value)
{
    struct value *to = tgi_variable_value(variable, __func__, "variable");
    const struct value *from = to ? value_of(value, __func__, "value") : NULL;
    if (!from || tgi_check_tensor_dtype(from->dtype, TG_DTYPE_BIT(to->dtype), __func__, "value"))
        return tg_error();
    if (!same_shape(&to->shape, &from->shape))
        return tg_fail(TG_ERROR_SHAPE, "%s: 'value' has shape %s, but the variable has shape %s", __func__,
                       DIMS_TEXT(&from->shape), DIMS_TEXT(&to->shape));
    return tgi_act(&tgi_assign_op, __func__, (tg_tensor *[]){variable, value}, 2, NULL, 1);
}
