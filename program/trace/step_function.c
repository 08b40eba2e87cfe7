#include "program/trace/step_function.h"

#include "grad/function.h"
#include "runtime/tensors/scope.h"

HOT tg_status tgi_check_step_inputs(const struct step_function *function, tg_tensor *const *inputs,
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

static inline const char *name_of(const struct step_function *function)
{
    return function->name ? function->name : "f";
}

static tg_status check_output(const struct step_function *function, const tg_tensor *output, int index)
{
    if (output == TG_NO_TENSOR || live_slot(output)) return TG_OK;
    if (!output && tg_error() != TG_OK) return tg_error();
    return tg_fail(TG_ERROR_ARGUMENT, "%s: '%s' must set output %d to a tensor, but left %s", function->who,
                   name_of(function), index, output ? "one that is disposed, or never was one" : "NULL");
}

static inline tg_status call(const struct step_function *function, tg_tensor *const *inputs,
                             tg_tensor **outputs)
{
    FENCED fence = raise_fence(own_thread());
    return function->f(inputs, outputs, function->context);
}

HOT tg_status tgi_call_fenced(const struct step_function *function, tg_tensor *const *inputs,
                              tg_tensor **outputs)
{
    ON_EXIT(tgi_restore_error) struct earlier_error earlier;
    tgi_set_error_aside(&earlier);
    for (int i = 0; i < function->output_count; i++) outputs[i] = NULL;
    tg_status status = call(function, inputs, outputs);
    if (status != TG_OK && status != tg_error())
        tg_fail(status, "%s: '%s' failed with status %d", function->who, name_of(function), (int)status);
    for (int i = 0; status == TG_OK && i < function->output_count; i++)
        status = check_output(function, outputs[i], i);
    return status;
}

tg_status tgi_call_step(const struct step_function *function, tg_tensor *const *inputs, tg_tensor **outputs)
{
    int count = function->output_count;
    GUARDED scope = begin_guard(tgi_thread());
    tg_status status = tgi_call_fenced(function, inputs, outputs);
    for (int i = 0; status == TG_OK && i < count; i++)
        if (outputs[i] != TG_NO_TENSOR) status = status_of(outputs[i] = tg_clone(outputs[i]));
    tgi_end_scope(scope.thread, outputs, status ? 0 : count);
    return status ? tgi_clear_results(outputs, count) : TG_OK;
}

tg_status tgi_call_for_one(tg_tensor *const *inputs, tg_tensor **outputs, void *context)
{
    const struct one_output *function = context;
    return status_of(*outputs = tgi_checked_result(function->f(inputs, function->context), function->who, "f"));
}
