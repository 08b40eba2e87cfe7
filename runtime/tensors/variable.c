#include "runtime/tensors/scope.h"
#include "runtime/tensors/tensor.h"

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

static tg_status assign(const struct action *action)
{
    struct thread *thread = tgi_thread();
    const struct value *from = action->in[0];
    struct value *to = value_of(*(tg_tensor *const *)action->attrs, action->who, "variable");
    if (!to) return tg_error();
    struct value copy = *from;
    if (is_writable(to) && to->dtype != TG_STRING) {
        copy.buffer = to->buffer;
        copy.data = memmove(to->data, from->data, bytes_of(from));
    } else {
        copy.buffer = NULL;
        if (tgi_copy_elements(thread, &copy, action->who)) return TG_ERROR_MEMORY;
        release_value(thread, to);
    }
    *to = copy;
    commit_write(thread, to);
    return TG_OK;
}

const struct action_type tgi_assign_action = {"assign", assign};

tg_status tg_assign(tg_tensor *variable, tg_tensor *value)
{
    struct thread *thread = tgi_thread();
    struct value *to = tgi_variable_value(variable, __func__, "variable");
    const struct value *from = to ? value_of(value, __func__, "value") : NULL;
    if (!from || tgi_check_tensor_dtype(from->dtype, TG_DTYPE_BIT(to->dtype), __func__, "value"))
        return tg_error();
    if (!same_shape(&to->shape, &from->shape))
        return tg_fail(TG_ERROR_SHAPE, "%s: 'value' has shape %s, but the variable has shape %s", __func__,
                       DIMS_TEXT(&from->shape), DIMS_TEXT(&to->shape));

    if (tell(thread, USES_TENSOR, __func__, value)) return tg_error();
    return tgi_act(thread, &(struct action){&tgi_assign_action, __func__, &variable, sizeof(void *), &from, 1,
                                            .written = &variable, .written_count = 1});
}
