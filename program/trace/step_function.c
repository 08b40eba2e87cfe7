#include "program/trace/step_function.h"

#include "runtime/tensors/scope.h"

tg_status tgi_check_step_inputs(const struct step_function *function, tg_tensor *const *inputs,
                                tg_tensor **outputs)
{
    const char *who = function->who;
    if (!tgi_is_array(inputs, function->input_count, who, "inputs") ||
        !tgi_is_array(outputs, function->output_count, who, "outputs"))
        return tg_error();
    for (int i = 0; i < function->input_count; i++)
        if (inputs[i] != TG_NO_TENSOR && !value_of(inputs[i], who, "inputs")) return tg_error();
    return TG_OK;
}

static tg_tensor *handed_out(tg_tensor *output, int index, const char *who)
{
    if (output == TG_NO_TENSOR) return output;
    if (live_slot(output)) return tg_clone(output);
    if (!output && tg_error() != TG_OK) return NULL;
    return tgi_fail_null(TG_ERROR_ARGUMENT, "%s: 'f' must set output %d to a tensor, but left %s", who, index,
                         output ? "one that is disposed, or never was one" : "NULL");
}

tg_status tgi_call_step(const struct step_function *function, tg_tensor *const *inputs, tg_tensor **outputs)
{
    struct thread *thread = tgi_thread();
    int count = function->output_count;
    tgi_clear_results(outputs, count);
    begin_scope(thread);
    struct fence outer = raise_fence(thread);
    tg_status status = function->f(inputs, outputs, function->context);
    lower_fence(thread, outer);
    if (status != TG_OK && status != tg_error())
        tg_fail(status, "%s: 'f' failed with status %d", function->who, (int)status);
    for (int i = 0; status == TG_OK && i < count; i++)
        status = status_of(outputs[i] = handed_out(outputs[i], i, function->who));
    tgi_end_scope(thread, outputs, status ? 0 : count);
    return status ? tgi_clear_results(outputs, count) : TG_OK;
}
