/* Running an op by name. */
#include "ops/attrs.h"
#include "ops/registry.h"

tg_status tgi_check_input_count(const struct op *op, int count)
{
    if (op->inputs[0].flags & INPUT_REPEATS)
        return count > 0
                   ? TG_OK
                   : tg_fail(TG_ERROR_ARGUMENT, "%s: takes at least one input, but got %d", op->name, count);
    int fewest = op->input_count;
    while (op->inputs[fewest - 1].flags & INPUT_OPTIONAL) fewest--;
    if (count >= fewest && count <= op->input_count) return TG_OK;
    if (fewest == op->input_count)
        return tg_fail(TG_ERROR_ARGUMENT, "%s: takes %d input%s, but got %d", op->name, fewest,
                       fewest > 1 ? "s" : "", count);
    return tg_fail(TG_ERROR_ARGUMENT, "%s: takes %d to %d inputs, but got %d", op->name, fewest,
                   op->input_count, count);
}

tg_tensor *tg_call(const char *op, tg_tensor *const *inputs, int input_count, const tg_attr *attrs,
                   int attr_count)
{
    if (!tgi_is_array(inputs, input_count, __func__, "inputs")) return NULL;
    if (tg_error() != TG_OK && contains(inputs, input_count, NULL)) return NULL;
    if (!is_given(op, __func__, "op")) return NULL;
    const struct op *found = tgi_find_op(op);
    if (!found) return tgi_fail_null(TG_ERROR_ARGUMENT, "%s: unknown op '%s'", __func__, op);

    union any_attrs fields;
    memset(&fields, 0, found->attrs_size);
    if (tgi_check_input_count(found, input_count) || tgi_parse_attrs(found, attrs, attr_count, op, &fields))
        return NULL;
    if (found->inputs[0].flags & INPUT_REPEATS) return tgi_run(found, inputs, input_count, &fields);

    tg_tensor *all[MOST_INPUTS];
    for (int i = 0; i < found->input_count; i++) all[i] = i < input_count ? inputs[i] : TG_NO_TENSOR;
    return tgi_run(found, all, found->input_count, &fields);
}
